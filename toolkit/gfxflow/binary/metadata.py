"""The MessagePack metadata that a compiler leaves in a code object's notes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from gfxflow.binary import elf
from gfxflow.binary.records import Buffer
from gfxflow.errors import FormatError

KERNELS = "amdhsa.kernels"
_FORMATS = "amdhsa.printf"
_NOTE = (b"AMDGPU", 32)  # NT_AMDGPU_METADATA


class Metadata(NamedTuple):
    """All notes merged, and why any was left out. `values[KERNELS]` is a list of maps."""

    values: dict[str, Any]
    faults: tuple[str, ...]


def unpack_map(data: Buffer, what: str) -> dict[Any, Any]:
    """The MessagePack map at the start of `data`."""
    import msgpack

    try:
        value = msgpack.unpackb(data, unicode_errors="backslashreplace")
    except msgpack.ExtraData as padded:
        value = padded.unpacked
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException) as error:
        cause = str(error) or type(error).__name__
        raise FormatError(f"{what} is not valid MessagePack ({cause})") from None
    if not isinstance(value, dict):
        raise FormatError(f"{what} is not a MessagePack map")
    return value


def read_metadata(file: elf.Elf) -> Metadata:
    """Merge the notes: link-time optimization leaves one for each partition."""
    values: dict[str, Any] = {KERNELS: []}
    faults: list[str] = []
    for note in _iter_notes(file, faults):
        try:
            found = unpack_map(note, "a metadata note")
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
