"""The MessagePack metadata that a compiler leaves in a code object's notes."""

import struct
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from gfxflow.binary.elf import structures as elf
from gfxflow.binary.records import Buffer
from gfxflow.errors import FormatError

KERNELS = "amdhsa.kernels"
_ARGUMENTS = ".args"
_MOST_SHARED_BYTES = 1 << 14
_FORMATS = "amdhsa.printf"
_PLAIN_KEY = str | bytes | int | float | None
_NOTE = (b"AMDGPU", 32)  # NT_AMDGPU_METADATA

KernelValues: TypeAlias = Mapping[str, Mapping[str, Any]]


class Metadata(NamedTuple):
    """All notes merged, and why any was left out. `values[KERNELS]` is a list of maps."""

    values: dict[str, Any]
    faults: tuple[str, ...]


def unpack_map(data: Buffer, what: str) -> dict[Any, Any]:
    """The MessagePack map at the start of `data`."""
    import msgpack

    try:
        value = msgpack.unpackb(
            data, unicode_errors="backslashreplace", strict_map_key=False, object_pairs_hook=_map
        )
    except msgpack.ExtraData as padded:
        value = padded.unpacked
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException) as error:
        cause = str(error) or type(error).__name__
        raise FormatError(f"{what} is not valid MessagePack ({cause})") from None
    if not isinstance(value, dict):
        raise FormatError(f"{what} is not a MessagePack map")
    return value


def _map(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """A key that is a list, map or extension stays packed, as bytes have a safe hash."""
    import msgpack

    return {key if isinstance(key, _PLAIN_KEY) else msgpack.packb(key): v for key, v in pairs}


def _unpack_sharing(note: Buffer) -> dict[Any, Any] | None:
    """Unpack a note with text keys, or give None. Equal argument lists, as most are, become one."""
    import msgpack

    stream = msgpack.Unpacker(unicode_errors="backslashreplace", max_buffer_size=len(note))
    unpack = stream.unpack

    def kernel() -> dict[str, Any]:
        values = {}
        for _ in range(stream.read_map_header()):
            if (key := sys.intern(unpack())) == _ARGUMENTS:
                start = stream.tell()
                stream.skip()
                packed = bytes(note[start : stream.tell()])
                values[key] = (_shared if len(packed) < _MOST_SHARED_BYTES else _unpacked)(packed)
            else:
                values[key] = unpack()
        return values

    found = {}
    try:
        stream.feed(note)
        for _ in range(stream.read_map_header()):
            if (key := sys.intern(unpack())) == KERNELS:
                found[key] = [kernel() for _ in range(stream.read_array_header())]
            else:
                found[key] = unpack()
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException):
        return None
    return found


def _unpacked(packed: bytes) -> Any:
    import msgpack

    return msgpack.unpackb(packed, unicode_errors="backslashreplace")


_shared = lru_cache(maxsize=128)(_unpacked)


def read_metadata(file: elf.Elf) -> Metadata:
    """Merge the notes: link-time optimization leaves one for each partition."""
    values: dict[str, Any] = {KERNELS: []}
    faults: list[str] = []
    for note in _iter_notes(file, faults):
        try:
            found = _unpack_sharing(note) or unpack_map(note, "a metadata note")
        except FormatError as error:
            faults.append(str(error))
            continue
        kernels = found.pop(KERNELS, [])
        if isinstance(kernels, list) and all(isinstance(kernel, dict) for kernel in kernels):
            values[KERNELS] += kernels
        else:
            faults.append(f"{KERNELS} in a metadata note is not a list of maps")
        for key, value in found.items():
            if key == _FORMATS and isinstance(value, list) and isinstance(values.get(key), list):
                values[key] += value
            else:
                values.setdefault(key, value)
    return Metadata(values, tuple(faults))


def with_kernel_values(notes: bytes, values: KernelValues, shared: Mapping[str, Any] = {}) -> bytes:
    """Return a section of notes with new values for some kernels, given by their ``.symbol``.

    None removes a key.
    """
    parts = []
    for name, kind, desc in elf.iter_notes(notes):
        data = _with_values(bytes(desc), values, shared) if (name, kind) == _NOTE else bytes(desc)
        parts += [struct.pack("<III", len(name) + 1, len(data), kind), name + b"\0", data]
    return b"".join(part + bytes(-len(part) % 4) for part in parts)


def unlinked_with_values(
    data: bytes, values: KernelValues, shared: Mapping[str, Any] = {}
) -> bytes:
    """Return a `.o` with new values for some kernels, and ``shared`` ones for the whole object."""
    file, changed = elf.Elf(data), bytearray(data)
    for index, section in enumerate(file.sections):
        if section.sh_type == elf.SHT_NOTE:
            notes = with_kernel_values(bytes(file.contents(section)), values, shared)
            changed += bytes(-len(changed) % 8)
            at = file.header.e_shoff + index * elf.SECTION.size
            fields = list(elf.SECTION.unpack_from(data, at))
            fields[4:6] = len(changed), len(notes)  # sh_offset and sh_size
            elf.SECTION.pack_into(changed, at, *fields)
            changed += notes
    return bytes(changed)


def _with_values(note: bytes, values: KernelValues, shared: Mapping[str, Any]) -> bytes:
    import msgpack

    found = unpack_map(note, "a metadata note")
    kernels = [each for each in found.get(KERNELS, ()) if each.get(".symbol") in values]
    for kernel in kernels:
        for key, value in values[kernel[".symbol"]].items():
            kernel[key] = value
            if value is None:
                del kernel[key]
    return bytes(msgpack.packb({**found, **shared})) if kernels else note


def _iter_notes(file: elf.Elf, faults: list[str]) -> Iterator[memoryview]:
    total = 0
    for section in file.sections:
        if section.sh_type != elf.SHT_NOTE:
            continue
        try:
            data = file.contents(section)
            total += len(data)
            if total > len(file.data):
                raise FormatError("it overlaps other notes")
            yield from (note.desc for note in elf.iter_notes(data) if note[:2] == _NOTE)
        except FormatError as error:
            faults.append(f"{section.name}: {error}")
