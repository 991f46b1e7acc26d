"""A plan, written into a copy of the object."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from gfxflow.binary.elf import structures as elf
from gfxflow.binary.elf.growing import PAGE, GrowingElf, NewSymbol
from gfxflow.binary.elf.metadata import with_kernel_values
from gfxflow.binary.elf.trampolines import detour_name
from gfxflow.binary.records import align_up
from gfxflow.isa.emitting.words import WORD
from gfxflow.patch import record
from gfxflow.patch.edits import Original
from gfxflow.patch.pieces import COUNTER_SIZE
from gfxflow.patch.routes.planning import Plan

_LINE = 128
_PREFETCHED = 1024  # the most that a compiler leaves after its code


def write_code(file: GrowingElf, original: Original, plan: Plan, counters: int, name: str) -> None:
    """``name`` is that of the variable for the counters."""
    size = align_up(plan.end - plan.pool, _LINE) + _PREFETCHED if plan.end > plan.pool else 0
    pool, symbols = bytearray(original.emitter.filler * (size // WORD)), []
    section = None
    if pool:
        flags = elf.SHF_ALLOC | elf.SHF_EXECINSTR
        section = file.add_section(".gfxflow.text", elf.SHT_PROGBITS, flags, _LINE)
    variable = align_up(plan.pool + size, PAGE)
    for address, piece, kind, origin in plan.placed:
        piece.fill_pointers(address, variable)
        if section and address >= plan.pool:
            home, pool[address - plan.pool : address - plan.pool + piece.size] = section, piece.data
        else:
            home = file.write(address, piece.data)
        if kind:
            symbols.append(NewSymbol(detour_name(kind, origin), home, address, piece.size))
    if section:
        file.load(section, pool)
    if counters:
        flags = elf.SHF_ALLOC | elf.SHF_WRITE
        section = file.add_section(".gfxflow.data", elf.SHT_PROGBITS, flags, COUNTER_SIZE)
        file.load(section, bytes(counters * COUNTER_SIZE))
        symbols.append(NewSymbol(name, section, variable, counters * COUNTER_SIZE, True))
    if symbols:
        file.add_symbols(symbols)


def write_metadata(file: GrowingElf, values: Mapping[str, Mapping[str, Any]]) -> None:
    """``values`` are by the symbol of a kernel's descriptor."""
    for index, row in enumerate(list(file.sections) if values else ()):
        if row.sh_type == elf.SHT_NOTE:
            old = file.contents(index)
            if (new := with_kernel_values(bytes(old), values)) != old:
                file.replace_notes(index, new)


def write_record(
    file: GrowingElf, original: Original, patchings: Sequence[record.Patching]
) -> None:
    names = [section.name for section in original.image.elf.sections]
    is_known = record.SECTION in names
    index = (
        names.index(record.SECTION)
        if is_known
        else file.add_section(record.SECTION, elf.SHT_PROGBITS)
    )
    file.contents(index)[:] = record.packed(list(patchings))
