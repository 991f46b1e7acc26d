"""A linked ELF file with more in it. Whatever was loaded stays at its address and offset."""

import struct
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np

from gfxflow.binary.elf import structures as elf
from gfxflow.binary.elf.hash_tables import gnu_table, sysv_table
from gfxflow.binary.records import Buffer, align_up, span
from gfxflow.errors import FormatError, UnsupportedError

PAGE = 0x1000
RETIRED = ".gfxflow.retired"

_SHT_DYNAMIC = 6
_DT_STRTAB, _DT_SYMTAB, _DT_STRSZ = 5, 6, 10
_HASH_TABLES = {elf.SHT_HASH: (4, sysv_table), elf.SHT_GNU_HASH: (0x6FFFFEF5, gnu_table)}
"""By section type, with the dynamic tag."""
_DYNAMIC = struct.Struct("<QQ")
_PT_INTERP, _PT_PHDR = 3, 6
_PF_X, _PF_R = 1, 4
_STB_GLOBAL = 1


@dataclass
class NewSection:
    sh_name: int
    sh_type: int
    sh_flags: int = 0
    sh_addr: int = 0
    sh_offset: int = 0
    sh_size: int = 0
    sh_link: int = 0
    sh_info: int = 0
    sh_addralign: int = 1
    sh_entsize: int = 0


class NewSymbol(NamedTuple):
    """An object is exported, and anything else is a local label."""

    name: str
    section: int
    address: int
    size: int
    is_object: bool = False


class GrowingElf:
    def __init__(self, file: elf.Elf) -> None:
        header = self._header = file.header
        if not (header.e_shnum and 0 < header.e_shstrndx < header.e_shnum < elf.SHN_LORESERVE - 16):
            raise UnsupportedError("it has too many sections to add one, or no names for them")
        self.segments = list(file.segments)
        if not (loads := [each for each in self.segments if each.p_type == elf.PT_LOAD]):
            raise UnsupportedError("it is not linked")
        table = span(file.data, header.e_shoff, header.e_shnum * elf.SECTION.size, "its sections")
        self.sections = [NewSection(*row) for row in elf.SECTION.iter_unpack(table)]
        self._unloaded = {
            index: bytearray(file.contents(section))
            for index, section in enumerate(file.sections)
            if index and not section.sh_flags & elf.SHF_ALLOC
        }
        ends = [each.p_offset + each.p_filesz for each in self.segments]
        ends += [s.sh_offset + len(file.contents(s)) for s in file.sections if s.sh_addr]
        ends.append(header.e_phoff + header.e_phnum * elf.SEGMENT.size)
        self.data = bytearray(span(file.data, 0, max(ends), "a segment"))
        self._end = max(each.p_vaddr + each.p_memsz for each in loads)

    @property
    def next_address(self) -> int:
        """Where the next new section will be loaded."""
        return align_up(self._end, PAGE)

    def section_at(self, address: int) -> int:
        for index, row in enumerate(self.sections):
            is_stored = row.sh_flags & elf.SHF_ALLOC and row.sh_type != elf.SHT_NOBITS
            if is_stored and 0 <= address - row.sh_addr < row.sh_size:
                return index
        raise FormatError(f"no section holds {address:#x}")

    def write(self, address: int, data: Buffer | bytearray) -> int:
        """Return the section that holds the address."""
        row = self.sections[index := self.section_at(address)]
        offset = row.sh_offset + address - row.sh_addr
        self.data[offset : offset + len(data)] = data
        return index

    def replace_notes(self, index: int, data: bytes) -> None:
        """Runtimes find notes by section or by segment, so both lead to the new ones."""
        old = self.sections[index]
        if index in self._unloaded:
            self._unloaded[index][:] = data
        elif len(data) == old.sh_size:
            self.write(old.sh_addr, data)
        else:
            new = self.sections[self.retire(index, data)]
            for number, segment in enumerate(self.segments):
                if segment.p_type == elf.PT_NOTE and segment.p_offset == old.sh_offset:
                    if segment.p_filesz != old.sh_size:
                        raise UnsupportedError("its notes share a segment, and so cannot grow")
                    self.segments[number] = _over(segment, new)

    def contents(self, index: int) -> bytearray:
        """Only that of a section which is not loaded may be changed through this."""
        if (found := self._unloaded.get(index)) is not None:
            return found
        row = self.sections[index]
        return self.data[row.sh_offset : row.sh_offset + row.sh_size]

    def add_section(self, name: str, kind: int, flags: int = 0, alignment: int = 1) -> int:
        """Return the number of a new, empty section. One that is to be loaded needs `load`."""
        names, index = self._unloaded[self._header.e_shstrndx], len(self.sections)
        self.sections.append(NewSection(len(names), kind, flags, sh_addralign=alignment))
        names += name.encode() + b"\0"
        if not flags & elf.SHF_ALLOC:
            self._unloaded[index] = bytearray()
        return index

    def load(self, index: int, data: Buffer | bytearray) -> None:
        """Give a section these bytes, in a segment of its own above all others."""
        row = self.sections[index]
        flags = _PF_R | _PF_X * bool(row.sh_flags & elf.SHF_EXECINSTR)
        segment = self._append(data, flags | elf.PF_W * bool(row.sh_flags & elf.SHF_WRITE))
        row.sh_addr, row.sh_offset, row.sh_size = segment.p_vaddr, segment.p_offset, len(data)

    def retire(self, index: int, data: Buffer | bytearray) -> int:
        """Load a larger table under the name of one that cannot grow, which stays as plain data."""
        old = self.sections[index]
        new = self.add_section(RETIRED, old.sh_type, old.sh_flags, old.sh_addralign)
        row = self.sections[new]
        row.sh_name, old.sh_name = old.sh_name, row.sh_name
        row.sh_link, row.sh_info, row.sh_entsize = old.sh_link, old.sh_info, old.sh_entsize
        self.load(new, data)
        old.sh_type, old.sh_link, old.sh_info = elf.SHT_PROGBITS, 0, 0
        for other in self.sections:
            other.sh_link = new if other.sh_link == index else other.sh_link
        return new

    def unload_last(self, index: int) -> bool:
        """Give up the last segment and its room, if it holds nothing but this section."""
        row, loads = self.sections[index], [s for s in self.segments if s.p_type == elf.PT_LOAD]
        last = loads[-1]
        is_alone = (last.p_vaddr, last.p_memsz) == (row.sh_addr, row.sh_size) and len(loads) > 1
        if is_alone := is_alone and row.sh_offset + row.sh_size == len(self.data):
            self.segments.remove(last)
            del self.data[row.sh_offset :]
            self._end = row.sh_addr
        return is_alone

    def spare_header(self) -> bool:
        """Drop a header that a dynamic linker does not need, to make room for a new segment's.

        The sections of a host's notes stay.
        """
        spare = [each for each in self.segments if each.p_type == elf.PT_NOTE]
        if not any(each.p_type == _PT_INTERP for each in self.segments):
            spare = spare or [each for each in self.segments if each.p_type == _PT_PHDR]
        if spare:
            self.segments.remove(max(spare, key=lambda each: each.p_align))
        return bool(spare)

    def add_symbols(self, symbols: Sequence[NewSymbol]) -> None:
        """ROCm's loader reads either table, so an object goes into both."""
        tables = {row.sh_type: index for index, row in enumerate(self.sections)}
        dynamic, objects = tables.get(elf.SHT_DYNSYM), [s for s in symbols if s.is_object]
        index = tables.get(elf.SHT_SYMTAB) or self._new_symbol_table(dynamic)
        row, table = self.sections[index], self.contents(index)
        names, labels = self.contents(row.sh_link), [s for s in symbols if not s.is_object]
        if {index, row.sh_link} - self._unloaded.keys():
            raise UnsupportedError("its .symtab is loaded, and so cannot grow")
        first_global = row.sh_info * elf.SYMBOL_SIZE
        table[first_global:first_global] = _symbol_rows(labels, names)
        table += _symbol_rows(objects, names)
        for number, user in enumerate(self.sections):
            if user.sh_type == elf.SHT_RELA and user.sh_link == index and user.sh_size:
                numbers = np.frombuffer(self.contents(number), elf.RELA)["r_sym"]
                numbers[numbers >= row.sh_info] += len(labels)
        row.sh_info += len(labels)
        if objects and dynamic:
            strings = self.sections[dynamic].sh_link
            names = self.contents(strings)
            table = self.contents(dynamic) + _symbol_rows(objects, names)
            self._retire_dynamic(strings, names, {_DT_STRTAB: "sh_addr", _DT_STRSZ: "sh_size"})
            self._retire_dynamic(dynamic, table, {_DT_SYMTAB: "sh_addr"})
            starts = np.frombuffer(table, elf.SYMBOL)["st_name"].tolist()
            texts = [bytes(names[start : names.index(0, start)]) for start in starts]
            for kind, (tag, make) in _HASH_TABLES.items():
                if number := tables.get(kind, 0):
                    self._retire_dynamic(
                        number, make(texts, self.contents(number)), {tag: "sh_addr"}
                    )

    def _retire_dynamic(self, index: int, data: bytes | bytearray, fields: dict[int, str]) -> None:
        new = self.sections[self.retire(index, data)]
        for number, row in enumerate(self.sections):
            if row.sh_type == _SHT_DYNAMIC:
                entries = _DYNAMIC.iter_unpack(self.contents(number)[: row.sh_size // 16 * 16])
                changed = [
                    (tag, getattr(new, fields[tag]) if tag in fields else v) for tag, v in entries
                ]
                self.write(row.sh_addr, b"".join(_DYNAMIC.pack(*entry) for entry in changed))

    def finish(self) -> bytes:
        """The section table comes last, as the loader takes its end for the file's."""
        header, offset = self._header, self._header.e_phoff
        if len(self.segments) > header.e_phnum:
            size = (len(self.segments) + 1) * elf.SEGMENT.size
            home = self._append(bytes(size), _PF_R)
            offset, table = home.p_offset, home._replace(p_type=_PT_PHDR, p_align=8)
            self.segments = [table if s.p_type == _PT_PHDR else s for s in self.segments]
        data = self.data
        packed = b"".join(elf.SEGMENT.pack(*segment) for segment in self.segments)
        data[offset : offset + len(packed)] = packed
        for index, contents in self._unloaded.items():
            row = self.sections[index]
            data += bytes(-len(data) % min(max(row.sh_addralign, 1), PAGE))
            row.sh_offset = len(data)
            row.sh_size = row.sh_size if row.sh_type == elf.SHT_NOBITS else len(contents)
            data += contents
        data += bytes(-len(data) % 8)
        struct.pack_into("<QQ", data, 32, offset, len(data))
        struct.pack_into("<H", data, 56, len(self.segments))
        struct.pack_into("<H", data, 60, len(self.sections))
        data += b"".join(elf.SECTION.pack(*astuple(row)) for row in self.sections)
        return bytes(data)

    def _append(self, data: Buffer | bytearray, flags: int) -> elf.ProgramHeader:
        address, size = self.next_address, len(data)
        self.data += bytes(-len(self.data) % PAGE)
        segment = elf.ProgramHeader(
            elf.PT_LOAD, flags, len(self.data), address, address, size, size, PAGE
        )
        last = max(n for n, each in enumerate(self.segments) if each.p_type == elf.PT_LOAD)
        self.segments.insert(last + 1, segment)
        self.data += data
        self._end = address + size
        return segment

    def _new_symbol_table(self, dynamic: int | None) -> int:
        """It starts as a copy of the dynamic one, since the loader would prefer it."""
        index = self.add_section(".symtab", elf.SHT_SYMTAB, alignment=8)
        row = self.sections[index]
        row.sh_link, row.sh_entsize = self.add_section(".strtab", elf.SHT_STRTAB), elf.SYMBOL_SIZE
        source = self.sections[dynamic] if dynamic else None
        row.sh_info = source.sh_info if source else 1
        self._unloaded[index] += self.contents(dynamic) if dynamic else bytes(elf.SYMBOL_SIZE)
        self._unloaded[row.sh_link] += self.contents(source.sh_link) if source else b"\0"
        return index


def _over(segment: elf.ProgramHeader, row: NewSection) -> elf.ProgramHeader:
    places = row.sh_offset, row.sh_addr, row.sh_addr, row.sh_size, row.sh_size
    return elf.ProgramHeader(segment.p_type, segment.p_flags, *places, segment.p_align)


def _symbol_rows(symbols: Sequence[NewSymbol], names: bytearray) -> bytes:
    rows = []
    for name, section, address, size, is_object in symbols:
        info = (_STB_GLOBAL << 4 | elf.STT_OBJECT) * is_object
        rows.append((len(names), info, elf.STV_PROTECTED * is_object, section, address, size))
        names += name.encode() + b"\0"
    return np.array(rows, elf.SYMBOL).tobytes()
