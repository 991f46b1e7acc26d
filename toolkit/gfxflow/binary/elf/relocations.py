"""What relocations do to a code object: the loader's in a linked file, the linker's in a `.o`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from gfxflow.binary.elf import structures as elf
from gfxflow.binary.records import Buffer, align_up, span
from gfxflow.errors import FormatError, UnsupportedError


class RelocationType(IntEnum):
    """The R_AMDGPU_* types."""

    NONE = 0
    ABS32_LO = 1
    ABS32_HI = 2
    ABS64 = 3
    REL32 = 4
    REL64 = 5
    ABS32 = 6
    GOTPCREL = 7
    GOTPCREL32_LO = 8
    GOTPCREL32_HI = 9
    REL32_LO = 10
    REL32_HI = 11
    RELATIVE64 = 13
    REL16 = 14


POINTER_SIZE = 8
_SIZES: dict[int, int] = dict.fromkeys(RelocationType, 4) | {
    RelocationType.ABS64: 8,
    RelocationType.REL64: 8,
    RelocationType.RELATIVE64: 8,
    RelocationType.REL16: 2,
}
_ABSOLUTE = {
    RelocationType.ABS32_LO,
    RelocationType.ABS32_HI,
    RelocationType.ABS32,
    RelocationType.ABS64,
}
_THROUGH_GOT = {RelocationType.GOTPCREL, RelocationType.GOTPCREL32_LO, RelocationType.GOTPCREL32_HI}
_RELATIVE = {
    RelocationType.REL16,
    RelocationType.REL32,
    RelocationType.REL32_LO,
    RelocationType.REL32_HI,
    RelocationType.REL64,
    *_THROUGH_GOT,
}
_HIGH_HALF = {RelocationType.ABS32_HI, RelocationType.REL32_HI, RelocationType.GOTPCREL32_HI}
_RANGE_CHECKED = {RelocationType.REL16, RelocationType.REL32, RelocationType.GOTPCREL}
_PACKED_TABLES = {0x60000001: "Android", 0x60000002: "Android", 0x40000014: "CREL"}
_ADDRESS_MASK = (1 << 64) - 1
_PAGE = 0x1000


@dataclass
class Relocated:
    """The fields of `Image` that relocations decide."""

    pointers: dict[int, int | str] = field(default_factory=dict)
    opaque: list[tuple[int, int]] = field(default_factory=list)
    opaque_targets: set[int] = field(default_factory=set)
    imports: dict[int, str] = field(default_factory=dict)
    patched: dict[int, bytearray] = field(default_factory=dict)  # by section index
    got: tuple[int, int] = (0, 0)  # address and size


class _Symbol(NamedTuple):
    name: str
    value: int
    section: int


def at_load(file: elf.Elf, read: Callable[[int, int], Buffer | None]) -> Relocated:
    """What the loader writes into a linked file, whose bytes `read(address, size)` gives."""
    writes: list[tuple[int, int, int | str | None]] = []
    symbols = cache(file.symbols)
    for table in relocation_tables(file):
        if not table.sh_flags & elf.SHF_ALLOC:
            continue  # kept by --emit-relocs, and applied already
        for address, kind, index, addend in file.relocations(table, RelocationType.RELATIVE64):
            if kind == RelocationType.NONE:
                continue
            if addend is None and (stored := read(address, POINTER_SIZE)) is not None:
                addend = int.from_bytes(stored, "little")
            value: int | str | None = None
            if addend is not None and kind == RelocationType.RELATIVE64:
                value = addend & _ADDRESS_MASK
            elif addend is not None and kind == RelocationType.ABS64 and index:
                symbol = _symbol(symbols(table.sh_link), index, table)
                if symbol.section > 0:
                    value = (symbol.value + addend) & _ADDRESS_MASK
                elif symbol.section == elf.SHN_UNDEF and addend == 0:
                    value = symbol.name
            writes.append((address, _SIZES.get(kind, POINTER_SIZE), value))
    return _classify(writes, Relocated())


def at_link(file: elf.Elf, addresses: Mapping[int, int], end: int) -> Relocated:
    """Link a `.o` whose sections lie at `addresses` (by index), all below `end`."""
    symbols = cache(file.symbols)
    rows = [
        (table.sh_info, offset, kind, _symbol(symbols(table.sh_link), index, table), addend)
        for table in relocation_tables(file)
        if table.sh_info in addresses
        for offset, kind, index, addend in file.relocations(table, RelocationType.RELATIVE64)
        if kind != RelocationType.NONE
    ]
    got = align_up(end + 1, _PAGE)
    slots = _number({row[3] for row in rows if row[2] in _THROUGH_GOT}, got, POINTER_SIZE)
    result = Relocated(got=(got, len(slots) * POINTER_SIZE))
    defined = {-elf.SHN_ABS, *addresses}
    undefined = {row[3] for row in rows if row[3].section not in defined}
    imports = _number(undefined, align_up(sum(result.got), _PAGE) + _PAGE, _PAGE)
    result.imports = {address: symbol.name for symbol, address in imports.items()}

    def pointer(symbol: _Symbol, addend: int) -> int | str | None:
        if symbol.section in addresses:
            return (addresses[symbol.section] + symbol.value + addend) & _ADDRESS_MASK
        return symbol.name if symbol in imports and addend == 0 else None

    writes = [(slot, POINTER_SIZE, pointer(symbol, 0)) for symbol, slot in slots.items()]
    for home, offset, kind, symbol, addend in rows:
        section, size = file.sections[home], _SIZES.get(kind, POINTER_SIZE)
        stored = span(file.contents(section), offset, size, f"a relocation in {section.name}")
        if addend is None:
            addend = int.from_bytes(stored, "little", signed=True)
        place = addresses[home] + offset
        value = None
        if kind in _ABSOLUTE and symbol.section == -elf.SHN_ABS:
            value = symbol.value + addend
        elif kind in _THROUGH_GOT:
            value = slots[symbol] + addend - place
        elif kind in _RELATIVE and isinstance(to := imports.get(symbol, pointer(symbol, 0)), int):
            value = to + addend - place
        if value is not None and (encoded := _encode(kind, value)) is not None:
            if home not in result.patched:
                result.patched[home] = bytearray(file.contents(section))
            result.patched[home][offset : offset + size] = encoded
        else:
            target = pointer(symbol, addend)
            if kind != RelocationType.ABS64 and isinstance(target, int):
                result.opaque_targets.add(target)
            writes.append((place, size, target if kind == RelocationType.ABS64 else None))
    return _classify(writes, result)


def for_debugger(file: elf.Elf, home: int, data: Buffer, addresses: Mapping[int, int]) -> bytearray:
    """The `data` of a `.o`'s debug section `home`, with its addresses and offsets filled in."""
    patched, symbols = bytearray(data), cache(file.symbols)
    for table in (table for table in relocation_tables(file) if table.sh_info == home):
        for offset, kind, index, addend in file.relocations(table, RelocationType.RELATIVE64):
            if kind in (RelocationType.ABS32, RelocationType.ABS64):
                symbol = _symbol(symbols(table.sh_link), index, table)
                stored = span(data, offset, _SIZES[kind], f"a relocation of {table.name}")
                value = int.from_bytes(stored, "little") if addend is None else addend
                value += addresses.get(symbol.section, 0) + symbol.value
                patched[offset : offset + len(stored)] = _encode(kind, value) or stored
    return patched


def relocation_tables(file: elf.Elf) -> Iterator[elf.SectionHeader]:
    """The sections that hold relocations; they lie within the file."""
    total = 0
    for section in file.sections:
        if packing := _PACKED_TABLES.get(section.sh_type):
            raise UnsupportedError(f"{packing} relocations ({section.name}) are not supported")
        if section.sh_type in (elf.SHT_REL, elf.SHT_RELA, elf.SHT_RELR) and section.sh_size:
            total += len(file.contents(section))
            if total > len(file.data):
                raise FormatError("the relocation tables overlap")
            yield section


def _symbol(table: elf.SymbolTable, index: int, user: elf.SectionHeader) -> _Symbol:
    if index >= len(table.name):
        raise FormatError(f"{user.name} refers to symbol {index} of {len(table.name)}")
    section = table.section[index] if index else -elf.SHN_ABS
    return _Symbol(table.name[index], table.value[index], section)


def _number(symbols: set[_Symbol], start: int, step: int) -> dict[_Symbol, int]:
    return {symbol: start + n * step for n, symbol in enumerate(sorted(symbols))}


def _encode(kind: int, value: int) -> bytes | None:
    bits = 8 * _SIZES[kind]
    if kind == RelocationType.REL16:
        value = (value - 4) // 4  # a branch counts words from the instruction after it
    elif kind in _HIGH_HALF:
        value >>= 32
    if kind in _RANGE_CHECKED and not -(1 << bits - 1) <= value < 1 << bits - 1:
        return None
    return (value & (1 << bits) - 1).to_bytes(bits // 8, "little")


def _classify(writes: list[tuple[int, int, int | str | None]], result: Relocated) -> Relocated:
    """Sort load-time writes into pointers and opaque bytes. Writes that overlap are opaque."""
    writes.sort(key=lambda write: write[:2])
    reach = 0
    for n, (address, size, value) in enumerate(writes):
        overlaps = address < reach or (n + 1 < len(writes) and writes[n + 1][0] < address + size)
        reach = max(reach, address + size)
        if value is None or overlaps:
            result.opaque.append((address, size))
        else:
            result.pointers[address] = value
    return result
