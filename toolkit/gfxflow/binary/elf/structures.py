"""The ELF64 structures that code objects and their hosts share.

pyelftools takes 35 microseconds a symbol and longer to import than a large object takes to open,
so analyses read the headers with `struct` and the tables with NumPy, and only `listing` uses it.
Fields are named as in the gABI.
"""

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from gfxflow.binary.records import Buffer, align_up, check_span, fields, span, text
from gfxflow.errors import FormatError, UnsupportedError

if TYPE_CHECKING:
    from numpy.typing import NDArray

MAGIC = b"\x7fELF"
ELF64_LSB = b"\x02\x01"
HEADER_SIZE = 64
ADDRESS_LIMIT = 1 << 62  # leaves int64 columns room for any offset
ET_REL, ET_EXEC = 1, 2
EM_X86_64, EM_AMDGPU = 62, 224
SHT_NULL, SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_RELA, SHT_NOTE = 0, 1, 2, 3, 4, 7
SHT_NOBITS, SHT_REL, SHT_DYNSYM, SHT_SYMTAB_SHNDX, SHT_RELR = 8, 9, 11, 18, 19
SHT_HASH, SHT_INIT_ARRAY, SHT_FINI_ARRAY, SHT_GNU_HASH = 5, 14, 15, 0x6FFFFFF6
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR, SHF_COMPRESSED = 1, 2, 4, 0x800
SHN_UNDEF, SHN_LORESERVE, SHN_ABS, SHN_XINDEX = 0, 0xFF00, 0xFFF1, 0xFFFF
STT_OBJECT, STT_FUNC, STT_SECTION, STT_FILE = 1, 2, 3, 4
STB_LOCAL, STB_WEAK = 0, 2
STV_DEFAULT, STV_PROTECTED = 0, 3
PT_LOAD, PT_NOTE, PT_GNU_RELRO = 1, 4, 0x6474E552
PF_W = 2

# Names may share their tails, so a table can spell far more text than it holds.
MAX_NAME_SHARING = 64
_NAME_ALLOWANCE = 1 << 24

SECTION = struct.Struct("<IIQQQQIIQQ")
SEGMENT = struct.Struct("<IIQQQQQQ")
SYMBOL_SIZE = 24
SYMBOL = [
    ("st_name", "<u4"),
    ("st_info", "u1"),
    ("st_other", "u1"),
    ("st_shndx", "<u2"),
    ("st_value", "<u8"),
    ("st_size", "<u8"),
]
_REL = [("r_offset", "<u8"), ("r_type", "<u4"), ("r_sym", "<u4")]
RELA = [*_REL, ("r_addend", "<i8")]


class Header(NamedTuple):
    ei_osabi: int
    ei_abiversion: int
    e_type: int
    e_machine: int
    e_phoff: int
    e_shoff: int
    e_flags: int
    e_phnum: int
    e_shnum: int
    e_shstrndx: int

    def check_tables(self, file_size: int) -> None:
        """Notice a truncated file from its header alone."""
        check_span(self.e_shoff, self.e_shnum * SECTION.size, file_size, "the section table")
        check_span(self.e_phoff, self.e_phnum * SEGMENT.size, file_size, "the segment table")


class SectionHeader(NamedTuple):
    name: str
    sh_type: int
    sh_flags: int
    sh_addr: int
    sh_offset: int
    sh_size: int
    sh_link: int = 0
    sh_info: int = 0
    sh_addralign: int = 1


class ProgramHeader(NamedTuple):
    p_type: int
    p_flags: int
    p_offset: int
    p_vaddr: int
    p_paddr: int
    p_filesz: int
    p_memsz: int
    p_align: int


class SymbolTable(NamedTuple):
    """One list for each field. `section` is `st_shndx`, negated where that is a reserved index."""

    name: list[str]
    value: list[int]
    size: list[int]
    type: list[int]
    binding: list[int]
    visibility: list[int]
    section: list[int]


class Note(NamedTuple):
    name: bytes
    type: int
    desc: memoryview


def read_header(data: Buffer) -> Header:
    magic, layout, *rest = fields("<4s2sxBB7xHH12xQQI4xH2xHH", data, 0, "the ELF header")
    if magic != MAGIC:
        raise FormatError("not an ELF file")
    if layout != ELF64_LSB:
        raise UnsupportedError("only 64-bit little-endian ELF files can hold AMD GPU code")
    return Header(*rest)


def iter_notes(data: Buffer) -> Iterator[Note]:
    offset = 0
    while len(data) - offset >= 12:
        name_size, desc_size, kind = fields("<III", data, offset, "a note's header")
        name = bytes(span(data, offset + 12, name_size, "a note's name")).rstrip(b"\0")
        offset = align_up(offset + 12 + name_size, 4)
        yield Note(name, kind, span(data, offset, desc_size, "a note"))
        offset = align_up(offset + desc_size, 4)


class Elf:
    """An ELF file in a buffer. Errors do not name the file."""

    def __init__(self, data: Buffer) -> None:
        self.data = memoryview(data)
        self.header = read_header(data)

    @cached_property
    def sections(self) -> list[SectionHeader]:
        header = self.header
        if not header.e_shoff:
            return []
        # Section 0 holds the count and the names' index when they overflow the header's fields.
        first = fields(SECTION.format, self.data, header.e_shoff, "the section table")
        count = header.e_shnum or first[5]
        names_index = first[6] if header.e_shstrndx == SHN_XINDEX else header.e_shstrndx
        table = span(self.data, header.e_shoff, count * SECTION.size, "the section table")
        rows = list(SECTION.iter_unpack(table))
        if names_index >= count:
            raise FormatError(f"the section names are in section {names_index} of {count}")
        strings = span(self.data, rows[names_index][4], rows[names_index][5], "the name table")
        names = _strings(strings, [row[0] if names_index else 0 for row in rows], "a section")
        return [SectionHeader(name, *row[1:9]) for name, row in zip(names, rows, strict=True)]

    @cached_property
    def segments(self) -> list[ProgramHeader]:
        size = self.header.e_phnum * SEGMENT.size
        table = span(self.data, self.header.e_phoff, size, "the segment table")
        return [ProgramHeader(*row) for row in SEGMENT.iter_unpack(table)]

    def file_size(self) -> int:
        """Where the file ends, for one that other data follows."""
        header = self.header
        first = fields(SECTION.format, self.data, header.e_shoff, "the section table")
        size = (header.e_shnum or first[5]) * SECTION.size
        if first[1] or not size:
            raise FormatError("the section table does not start with a null section")
        rows = SECTION.iter_unpack(span(self.data, header.e_shoff, size, "the section table"))
        spans = [row[4:6] for row in rows if row[1] not in (SHT_NULL, SHT_NOBITS)]
        spans += [(segment.p_offset, segment.p_filesz) for segment in self.segments]
        spans += [(header.e_shoff, size), (header.e_phoff, header.e_phnum * SEGMENT.size)]
        return int(max(offset + length for offset, length in spans if length))

    def section(self, index: int, user: str) -> SectionHeader:
        if not 0 <= index < len(self.sections):
            raise FormatError(f"{user} refers to section {index} of {len(self.sections)}")
        return self.sections[index]

    def named(self, name: str) -> SectionHeader | None:
        return next((section for section in self.sections if section.name == name), None)

    def contents(self, section: SectionHeader) -> memoryview:
        if section.sh_type == SHT_NOBITS:
            return self.data[:0]
        return span(self.data, section.sh_offset, section.sh_size, f"section {section.name}")

    def symbols(self, index: int, placed_only: bool = False) -> SymbolTable:
        """The symbol table in section `index`; or only its symbols that lie in a section."""
        section = self.section(index, "a relocation table")
        if section.sh_type not in (SHT_SYMTAB, SHT_DYNSYM):
            raise FormatError(f"section {index} is used as a symbol table, but is not one")
        rows = self._table(section, SYMBOL)
        strings = self.contents(self.section(section.sh_link, section.name))
        homes = rows["st_shndx"].astype("i8")
        homes[homes >= SHN_LORESERVE] *= -1
        if (extended := homes == -SHN_XINDEX).any():
            homes[extended] = self._extended_indices(index, len(rows))[extended]
        if placed_only:
            rows, homes = rows[homes > 0], homes[homes > 0]
        return SymbolTable(
            _strings(strings, rows["st_name"].tolist(), f"a symbol of {section.name}"),
            rows["st_value"].tolist(),
            rows["st_size"].tolist(),
            (rows["st_info"] & 15).tolist(),
            (rows["st_info"] >> 4).tolist(),
            (rows["st_other"] & 3).tolist(),
            homes.tolist(),
        )

    def relocations(
        self, section: SectionHeader, relative: int
    ) -> list[tuple[int, int, int, int | None]]:
        """(offset, type, symbol, addend) rows. The addend is None where it is in the place.

        `relative` is the machine's type for the rows of a packed table, which do not record one.
        """
        if section.sh_type == SHT_RELR:
            return [(at, relative, 0, None) for at in _unpack(self._table(section, "<u8").tolist())]
        if section.sh_type == SHT_RELA:
            rows: list[tuple[int, int, int, int | None]] = self._table(section, RELA).tolist()
            return rows
        return [
            (at, kind, symbol, None) for at, kind, symbol in self._table(section, _REL).tolist()
        ]

    def _extended_indices(self, table: int, count: int) -> "NDArray[Any]":
        for section in self.sections:
            if section.sh_type == SHT_SYMTAB_SHNDX and section.sh_link == table:
                indices = self._table(section, "<u4")
                if len(indices) == count:
                    return indices
        raise FormatError("the table of extended section indices is missing or of the wrong size")

    def _table(self, section: SectionHeader, layout: Any) -> "NDArray[Any]":
        import numpy as np

        row, data = np.dtype(layout), self.contents(section)
        if len(data) % row.itemsize:
            raise FormatError(f"the size of {section.name} is not a multiple of {row.itemsize}")
        return np.frombuffer(data, row)


def _unpack(words: list[int]) -> Iterator[int]:
    """The addresses of packed relocations: an even word is one, an odd word a bitmap of more."""
    address = 0
    for word in words:
        bitmap, count = (word >> 1, 63) if word & 1 else (1, 1)
        address = address if word & 1 else word
        yield from (address + 8 * bit for bit in range(bitmap.bit_length()) if bitmap >> bit & 1)
        address += 8 * count


def _strings(table: Buffer, offsets: list[int], user: str) -> list[str]:
    raw = bytes(table) or b"\0"
    allowance = _NAME_ALLOWANCE + MAX_NAME_SHARING * len(raw)
    names = []
    for offset in offsets:
        end = raw.find(0, offset)
        if end < 0:
            raise FormatError(f"the name of {user} at {offset:#x} runs out of its string table")
        allowance -= end - offset
        if allowance < 0:
            raise FormatError(f"names add up to over {MAX_NAME_SHARING} times their string table")
        names.append(text(raw[offset:end]))
    return names
