"""An ELF file's tables in full, as readelf lists them, read through pyelftools.

pyelftools trusts every size and offset, so each table first passes the bounds of `structures`. Its
names are used too: they spell bytes that are not UTF-8 as the rest of gfxflow does.
"""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf import enums
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection, RelrRelocationSection
from elftools.elf.sections import NoteSection, StringTableSection, SymbolTableSection

from gfxflow.binary.elf import structures as elf
from gfxflow.binary.elf.image import Image
from gfxflow.binary.elf.metadata import unpack_map
from gfxflow.binary.elf.relocations import RelocationType, relocation_tables
from gfxflow.binary.records import located, signed, text
from gfxflow.errors import FormatError

_FLAGS = dict(zip((0, 1, 2, *range(4, 12), 21, 31), "WAXMSILOGTCRE", strict=True))  # by bit
_LLVM_SECTION_TYPES = {0x6FFF4C03: "LLVM_ADDRSIG", 0x6FFF4C0B: "LLVM_OFFLOADING"}
_RESERVED_SECTIONS = {elf.SHN_ABS: "ABS", 0xFFF2: "COMMON", 0xFF00: "AMDGPU_LDS"}
_RELOCATION_TYPES = {kind.value: f"R_AMDGPU_{kind.name}" for kind in RelocationType}
_NOTE_NUMBERS: dict[str, Any] = {**enums.ENUM_NOTE_N_TYPE, **enums.ENUM_CORE_NOTE_N_TYPE}
_NOTE_TYPES = {
    "AMDGPU": {32: "NT_AMDGPU_METADATA"},
    "AMD": {
        1: "NT_AMD_HSA_CODE_OBJECT_VERSION",
        2: "NT_AMD_HSA_HSAIL",
        3: "NT_AMD_HSA_ISA_VERSION",
        10: "NT_AMD_HSA_METADATA",
        11: "NT_AMD_HSA_ISA_NAME",
        12: "NT_AMD_PAL_METADATA",
    },
    "GNU": {number: name for name, number in _NOTE_NUMBERS.items() if name.startswith("NT_GNU")},
}


class SectionRow(NamedTuple):
    name: str
    type: str
    flags: str
    address: int | None
    offset: int
    size: int
    alignment: int
    link: int
    info: int


class SymbolRow(NamedTuple):
    name: str
    address: int | None
    size: int
    type: str
    binding: str
    visibility: str
    section: str | None
    value: int | None  # of an absolute symbol
    table: str


class RelocationRow(NamedTuple):
    address: int | None
    type: str
    symbol: str | None
    addend: int | None  # None where it is stored in the place
    section: str | None
    offset: int | None  # within that section
    table: str


class NoteRow(NamedTuple):
    section: str
    owner: str
    type: str
    size: int
    value: Mapping[Any, Any] | str | bytes


class _Document(dict[Any, Any]):
    """Unpacked metadata. A table shows only its keys, since the whole can be megabytes."""

    def __str__(self) -> str:
        return ", ".join(map(str, self))


def list_sections(image: Image) -> list[SectionRow]:
    """Every section, the null one included, so that a row's number is the section's index."""
    with _reading(image, "the section table") as file:
        return [file.section_row(index) for index in range(len(image.elf.sections))]


def list_symbols(image: Image) -> list[SymbolRow]:
    """The symbols of both tables, without their null entries."""
    with _reading(image, "a symbol table") as file:
        return [row for rows in file.symbol_tables().values() for row in rows[1:]]


def list_relocations(image: Image) -> list[RelocationRow]:
    with _reading(image, "a relocation table") as file:
        tables = list(relocation_tables(image.elf))
        symbols = file.symbol_tables() if tables else {}
        return [row for table in tables for row in file.relocation_rows(table, symbols)]


def list_notes(image: Image) -> list[NoteRow]:
    with _reading(image, "a note") as file:
        indices = file.indices(elf.SHT_NOTE)
        if sum(len(image.elf.contents(image.elf.sections[i])) for i in indices) > len(image.data):
            raise FormatError("the note sections overlap")
        return [row for index in indices for row in file.note_rows(index)]


@contextmanager
def _reading(image: Image, what: str) -> Iterator["_Reader"]:
    with located(image.source):
        try:
            yield _Reader(image)
        except (ELFError, ConstructError, OverflowError) as error:
            raise FormatError(f"{what} is damaged: {error}") from None


class _Reader:
    def __init__(self, image: Image) -> None:
        self._image, self._sections = image, image.elf.sections
        self._file = ELFFile(io.BytesIO(image.data))
        self._index_of = {id(section): index for index, section in enumerate(self._sections)}

    def indices(self, kind: int) -> list[int]:
        return [index for index, section in enumerate(self._sections) if section.sh_type == kind]

    def _header(self, index: int) -> Any:
        """`ELFFile.get_section` would also parse a section's contents, and those that it links."""
        layout = self._file.structs.Elf_Shdr
        self._file.stream.seek(self._file["e_shoff"] + index * layout.sizeof())
        return layout.parse_stream(self._file.stream)

    def _arguments(self, index: int) -> tuple[Any, str, ELFFile]:
        return self._header(index), self._sections[index].name, self._file

    def section_row(self, index: int) -> SectionRow:
        header = self._header(index)
        return SectionRow(
            self._sections[index].name,
            _LLVM_SECTION_TYPES.get(header.sh_type) or _name(header.sh_type),
            "".join(letter for bit, letter in _FLAGS.items() if header.sh_flags >> bit & 1),
            self._image.section_addresses.get(index),
            header.sh_offset,
            header.sh_size,
            header.sh_addralign,
            header.sh_link,
            header.sh_info,
        )

    def symbol_tables(self) -> dict[int, list[SymbolRow]]:
        """The rows of each table, by its section's index."""
        kinds = self.indices(elf.SHT_SYMTAB), self.indices(elf.SHT_DYNSYM)
        if any(len(indices) > 1 for indices in kinds):
            raise FormatError("there are several symbol tables of one type")
        return {index: list(self._symbol_rows(index)) for indices in kinds for index in indices}

    def _symbol_rows(self, index: int) -> Iterator[SymbolRow]:
        checked = self._image.elf.symbols(index)
        link = self._sections[index].sh_link
        if not self._image.elf.contents(self._sections[link]):
            raise FormatError(f"the string table of {self._sections[index].name} is empty")
        strings = StringTableSection(*self._arguments(link))
        table = SymbolTableSection(*self._arguments(index), strings)
        if table.num_symbols() != len(checked.name):
            raise FormatError(f"{table.name} has entries of {table['sh_entsize']} bytes")
        rows = zip(table.iter_symbols(), checked.name, checked.section, strict=True)
        for symbol, name, home in rows:
            kind, section = _name(symbol["st_info"]["type"]), None
            if home > 0:
                section = self._image.elf.section(home, f"symbol {name}").name
            elif home:
                section = _RESERVED_SECTIONS.get(-home) or _name(-home)
            yield SymbolRow(
                name or (section or "" if kind == "SECTION" else ""),
                self._address(home, symbol["st_value"]),
                symbol["st_size"],
                "AMDGPU_HSA_KERNEL" if kind == "LOOS" else kind,
                _name(symbol["st_info"]["bind"]),
                _name(symbol["st_other"]["visibility"]),
                section,
                signed(symbol["st_value"], 64) if home == -elf.SHN_ABS and kind != "FILE" else None,
                table.name,
            )

    def _address(self, home: int, value: int) -> int | None:
        """Where a symbol's value or a relocation's offset points, if its section is allocated."""
        if (start := self._image.section_addresses.get(home)) is None:
            return None
        return start + value if self._image.relocatable else value

    def relocation_rows(
        self, table: elf.SectionHeader, symbols: Mapping[int, list[SymbolRow]]
    ) -> Iterator[RelocationRow]:
        packed = table.sh_type == elf.SHT_RELR
        reader = RelrRelocationSection if packed else RelocationSection
        section = reader(*self._arguments(self._index_of[id(table)]))
        if table.sh_size % section["sh_entsize"]:
            raise FormatError(f"{table.name} ends in the middle of an entry")
        named = symbols.get(table.sh_link, [])
        for relocation in section.iter_relocations():
            entry = relocation.entry
            kind = RelocationType.RELATIVE64 if packed else entry["r_info_type"]
            if (number := entry.get("r_info_sym", 0)) >= max(len(named), 1):
                raise FormatError(f"{table.name} refers to symbol {number} of {len(named)}")
            address, home, offset = self._place(table, entry["r_offset"])
            yield RelocationRow(
                address,
                _RELOCATION_TYPES.get(kind) or _name(kind),
                named[number].name if number else None,
                entry.get("r_addend"),
                home,
                offset,
                table.name,
            )

    def _place(
        self, table: elf.SectionHeader, r_offset: int
    ) -> tuple[int | None, str | None, int | None]:
        """The address, the section and the offset in it of what a relocation changes."""
        if r_offset >= elf.ADDRESS_LIMIT:
            raise FormatError(f"a relocation of {table.name} lies outside the address space")
        if not self._image.relocatable and table.sh_flags & elf.SHF_ALLOC:
            if found := self._image.section_at(r_offset):
                return r_offset, found.name, r_offset - found.address
            return r_offset, None, None
        home = self._image.elf.section(table.sh_info, table.name)
        offset = r_offset if self._image.relocatable else r_offset - home.sh_addr
        if not 0 <= offset < elf.ADDRESS_LIMIT:
            raise FormatError(f"a relocation of {table.name} lies outside {home.name}")
        return self._address(table.sh_info, r_offset), home.name, offset

    def note_rows(self, index: int) -> Iterator[NoteRow]:
        checked = list(elf.iter_notes(self._image.elf.contents(self._sections[index])))
        section = NoteSection(*self._arguments(index))
        # pyelftools passes over a last note that is only a header.
        for note, (name, *_) in zip(section.iter_notes(), checked, strict=False):
            # It also gives a type GNU's name, whoever the owner is.
            owner, number = text(name), _NOTE_NUMBERS.get(note["n_type"], note["n_type"])
            kind = _NOTE_TYPES.get(owner, {}).get(number) or _name(number)
            value = note["n_desc"] if isinstance(note["n_desc"], str) else note["n_descdata"]
            if kind == "NT_AMDGPU_METADATA":
                with suppress(FormatError):  # `check` reports it, and the bytes show why
                    value = _Document(unpack_map(note["n_descdata"], "a metadata note"))
            yield NoteRow(section.name, owner, kind, note["n_descsz"], value)


def _name(value: str | int) -> str:
    """A constant without its prefix; pyelftools leaves one that it does not know a number."""
    return value.partition("_")[2] if isinstance(value, str) else f"{value:#x}"
