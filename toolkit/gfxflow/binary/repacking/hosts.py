"""An x86-64 library or program with other bundles.

HIP finds a bundle through a pointer in a wrapper, and then reads it from the file.
"""

import struct
import warnings
from collections.abc import Mapping

import numpy as np

from gfxflow.binary.containers import hosts
from gfxflow.binary.elf import structures as elf
from gfxflow.binary.elf.growing import GrowingElf
from gfxflow.binary.records import Buffer
from gfxflow.binary.repacking import bundles
from gfxflow.errors import UnsupportedError

_WRAPPERS = ".hipFatBinSegment"
_WRAPPER = struct.Struct("<4sIQ8x")
_WRAPPER_MAGIC, _POINTER_OFFSET = b"FPIH", 8
_R_X86_64_RELATIVE = 8


def fat_binary(host: memoryview) -> elf.SectionHeader:
    """Return the section with the bundles, if this kind of host can be written."""
    if host[:4] != elf.MAGIC:
        raise UnsupportedError("a Windows binary cannot be written")
    file = elf.Elf(host)
    if file.header.e_machine != elf.EM_X86_64:
        raise UnsupportedError("a host binary that is not for x86-64 cannot be written")
    if file.header.e_type == elf.ET_REL:
        raise UnsupportedError("a host's object file cannot be written, only a linked one")
    found = [each for each in file.sections if each.name in hosts.FAT_BINARIES and each.sh_size]
    if [section.name for section in found] != [hosts.HIP_SECTION]:
        raise UnsupportedError(f"only a host with one {hosts.HIP_SECTION} section can be written")
    return found[0]


def with_bundles(host: memoryview, entries: Mapping[int, Mapping[int, bytes]]) -> bytes:
    """``entries`` are by the number of their bundle."""
    section, file = fat_binary(host), elf.Elf(host)
    run = file.contents(section)
    spans = list(bundles.spans(run))
    parts: list[Buffer] = [run[offset : offset + size] for offset, size in spans]
    for number, changed in entries.items():
        parts[number] = bundles.with_entries(memoryview(parts[number]), changed)
    starts = [offset for offset, _ in spans]
    rooms = np.diff(starts, append=len(run)).tolist()
    if any(len(part) > room for part, room in zip(parts, rooms, strict=True)):
        return _moved(file, section, starts, parts)
    made = bytearray(host)
    for number in entries:
        start = section.sh_offset + starts[number]
        made[start : start + rooms[number]] = bytes(parts[number]).ljust(rooms[number], b"\0")
    return bytes(made)


def _moved(file: elf.Elf, old: elf.SectionHeader, starts: list[int], parts: list[Buffer]) -> bytes:
    """All bundles move, so that tools which go by the section's name find them, in their order."""
    grown, (run, offsets) = GrowingElf(file), bundles.joined(parts)
    if grown.unload_last(index := file.sections.index(old)):
        grown.load(index, run)
    else:
        if not grown.spare_header():
            warnings.warn(
                "a host's program headers move, and GNU strip would break it", stacklevel=1
            )
        grown.write(old.sh_addr, bytes(old.sh_size))
        index = grown.retire(index, run)
    new = grown.sections[index]
    moves = {old.sh_addr + a: new.sh_addr + b for a, b in zip(starts, offsets, strict=True)}
    pointers = _stored_pointers(file)
    for table in file.sections:
        if table.sh_type == elf.SHT_RELA and table.sh_flags & elf.SHF_ALLOC and table.sh_size:
            rows = np.frombuffer(bytearray(file.contents(table)), elf.RELA)
            is_relative = rows["r_type"] == _R_X86_64_RELATIVE
            is_inside = (rows["r_addend"] - old.sh_addr).view(np.uint64) < old.sh_size
            for row in np.flatnonzero(is_relative & is_inside).tolist():
                place, value = rows["r_offset"].item(row), rows["r_addend"].item(row)
                pointers[place], rows["r_addend"][row] = value, moves.get(value, value)
            for place in rows["r_offset"][~is_relative].tolist():
                pointers.pop(place, None)
            grown.write(table.sh_addr, rows.tobytes())
    if set(pointers.values()) != moves.keys():
        raise UnsupportedError(
            f"its bundles have outgrown {old.name}, and not all pointers to them can be found"
        )
    for place, value in pointers.items():
        grown.write(place, moves[value].to_bytes(8, "little"))  # packed relocations use this
    return grown.finish()


def _stored_pointers(file: elf.Elf) -> dict[int, int]:
    """Return what the file holds in each wrapper's pointer, by the pointer's address."""
    found = {}
    for section in (each for each in file.sections if each.name == _WRAPPERS):
        data = file.contents(section)
        for offset in range(0, len(data) - _WRAPPER.size + 1, 8):
            magic, version, pointer = _WRAPPER.unpack_from(data, offset)
            if (magic, version) == (_WRAPPER_MAGIC, 1):
                found[section.sh_addr + offset + _POINTER_OFFSET] = pointer
    return found
