"""Host programs, libraries and objects (ELF, PE and COFF), and the sections that hold GPU code."""

import struct
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from gfxflow.binary.blobs import Blob
from gfxflow.binary.containers import bundles, kpack
from gfxflow.binary.containers.parts import Part, attempt, device_part
from gfxflow.binary.elf import structures as elf
from gfxflow.binary.records import fields, span, text
from gfxflow.errors import FormatError

# A linked PE file cuts section names to eight characters.
HIP_SECTION = ".hip_fatbin"
FAT_BINARIES = (HIP_SECTION, ".hip_fat", ".llvm.offloading", ".llvm.of")
_KPACK_REFERENCES = (".rocm_kpack_ref", ".rocm_kp", ".kpackrf")
# The linker's and the debugger's tables. Debug information may repeat a constant's bytes.
_TABLES = (".debug_", ".zdebug_", ".rela.", ".symtab", ".strtab", ".dynsym", ".dynstr", ".eh_frame")
_ENTRY_PREFIX = bundles.BUNDLE_MAGIC.decode()  # -fgpu-rdc objects have a section for each entry

_COFF_MACHINES = (b"\x64\x86", b"\x64\xaa")  # x86-64 and ARM64
_BIG_OBJECT_START, _BIG_OBJECT_ID = b"\0\0\xff\xff", bytes.fromhex("c7a1bad1eebaa94b")
_COFF_SECTION = struct.Struct("<8sI4xII16x")
_MAX_COFF_NAME = 256


class HostSection(NamedTuple):
    """`offset` is None where the file does not store the section's bytes."""

    name: str
    offset: int | None
    size: int


def is_coff(head: bytes) -> bool:
    """Whether a file starts as a PE file or a COFF object does. An object has no real magic."""
    if head.startswith(b"MZ") and len(head) >= 64:
        signature = head[int.from_bytes(head[60:64], "little") :][:4]
        return signature == b"PE\0\0" or (len(signature) < 4 and b"\0" in head[60:64])
    if head.startswith(_BIG_OBJECT_START):
        return head[12:20] == _BIG_OBJECT_ID
    return head.startswith(_COFF_MACHINES) and head[16:18] == b"\0\0"


def sections(data: memoryview) -> list[HostSection]:
    if data[:4] != elf.MAGIC:
        return list(_coff_sections(data))
    return [
        HostSection(s.name, None if s.sh_type == elf.SHT_NOBITS else s.sh_offset, s.sh_size)
        for s in elf.Elf(data).sections
    ]


def kpack_reference(blob: Blob, found: list[HostSection]) -> kpack.KpackReference | None:
    for name, offset, size in found:
        if name in _KPACK_REFERENCES and offset is not None:
            return kpack.read_reference(span(blob.read(), offset, size, f"section {name}"))
    return None


def parts(blob: Blob, found: list[HostSection]) -> Iterator[Part]:
    """The host's bundles, numbered from 0 in the order of the file."""
    numbers = count()
    for name, offset, size in found:
        if name in FAT_BINARIES and size:
            if offset is None:
                raise FormatError(
                    f"{name} has no bytes, as in a split debug file: the code is elsewhere, "
                    "in the library or program itself"
                )
            yield from bundles.numbered_parts(blob.slice(offset, size, f"section {name}"), numbers)
        elif name.startswith(_ENTRY_PREFIX) and offset is not None and size:
            offload_id = name.removeprefix(_ENTRY_PREFIX)
            if not offload_id.startswith("host-"):
                yield device_part(offload_id, attempt(blob.slice, offset, size, "the section"))


def other_spans(found: list[HostSection], file_size: int) -> Iterator[tuple[int, int]]:
    """The (start, stop) of all that is neither read by `parts` nor a table, in order."""
    passed_over = sorted(
        (offset, offset + size)
        for name, offset, size in found
        if offset is not None
        and (name in FAT_BINARIES or name.startswith((_ENTRY_PREFIX, *_TABLES)))
    )
    position = 0
    for start, stop in [*passed_over, (file_size, file_size)]:
        if position < (start := min(start, file_size)):
            yield position, start
        position = max(position, stop)


def _coff_sections(data: memoryview) -> Iterator[HostSection]:
    start, linked = 0, bytes(data[:2]) == b"MZ"
    if linked:
        start = fields("<I", data, 60, "the DOS header")[0] + 4
        if bytes(data[start - 4 : start]) != b"PE\0\0":
            raise FormatError("the PE signature is missing")
    if data[:4] == _BIG_OBJECT_START:
        total, symbols, symbol_count = fields("<44xIII", data, 0, "the COFF header")
        table, strings = 56, symbols + 20 * symbol_count
    else:
        total, symbols, symbol_count, extra = fields("<2xH4xIIH2x", data, start, "the COFF header")
        table, strings = start + 20 + extra, symbols + 18 * symbol_count
    rows = span(data, table, total * _COFF_SECTION.size, "the section table")
    for name, virtual_size, size, offset in _COFF_SECTION.iter_unpack(rows):
        name = name.rstrip(b"\0")
        if name.startswith(b"/") and name[1:].isdigit():
            name = bytes(data[strings + int(name[1:]) :][:_MAX_COFF_NAME]).partition(b"\0")[0]
        if linked and virtual_size:
            size = min(size, virtual_size) or virtual_size  # the stored size is rounded up
        yield HostSection(text(name), offset or None, size)
