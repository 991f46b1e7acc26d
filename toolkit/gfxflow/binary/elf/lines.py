"""Source lines from DWARF 2 to 5.

The line program is run here because with pyelftools', loading a -g build and making one `cfg()`
takes 2.3 times as long for 5 kernels and 7 times for 300, imports aside. The tests keep it as the
oracle.
"""

import ntpath
import posixpath
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gfxflow.binary import compression
from gfxflow.binary.blobs import InMemory, Packed
from gfxflow.binary.elf import relocations
from gfxflow.binary.elf import structures as elf
from gfxflow.binary.records import fields, span, text
from gfxflow.errors import Error, FormatError, UnsupportedError

if TYPE_CHECKING:
    from gfxflow.binary.elf.image import Image

NO_FILE = -1
MAX_PATH_SIZE = 4096

_CODECS = {1: compression.zlib_stream, 2: compression.zstd}  # ELFCOMPRESS_*
_DWARF64 = 0xFFFFFFFF
_EXTENDED, _COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE = range(5)
_CONST_ADD_PC, _FIXED_ADVANCE_PC = 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2
_PATH, _DIRECTORY_INDEX = 1, 2
_FORM_STRING, _FORM_BLOCK, _FORM_UDATA = 0x08, 0x09, 0x0F
_FORM_SIZES = {0x0B: 1, 0x05: 2, 0x06: 4, 0x07: 8, 0x1E: 16}
_FORM_SECTIONS = {0x0E: ".debug_str", 0x1F: ".debug_line_str"}

_Row = tuple[int, int, int]  # address, file, line


@dataclass(frozen=True, eq=False)
class LineTable:
    """Rows by address; each holds until the next. `faults` says what could not be read."""

    address: NDArray[np.int64]
    file: NDArray[np.int64]
    line: NDArray[np.int64]
    files: tuple[str, ...]
    faults: tuple[str, ...]

    def at(self, addresses: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The index into `files`, or `NO_FILE`, and the line (0 for none) of each address."""
        rows = self.address.searchsorted(addresses, side="right") - 1
        rows = rows.clip(0)
        return self.file[rows], self.line[rows]

    def places(self, addresses: NDArray[np.int64]) -> tuple[str | None, ...]:
        """Each address's place in short, as `kernel.hip:12`."""
        files, lines = (column.tolist() for column in self.at(addresses))
        return tuple(
            None if file == NO_FILE else f"{ntpath.basename(self.files[file])}:{line}"
            for file, line in zip(files, lines, strict=True)
        )


def read_lines(image: "Image") -> LineTable:
    """The object's line table: empty without DWARF, and as much as is sound if it is damaged."""
    sections = _DebugSections(image)
    files: dict[str, int] = {}
    sequences: list[NDArray[np.int64]] = []
    faults = []
    try:
        for offset, unit in _units(sections[".debug_line"]):
            try:
                header = _Header(unit, sections)
                numbers = [files.setdefault(p, len(files)) if p else NO_FILE for p in header.paths]
                for rows in _sequences(unit, header, numbers):
                    # The linker moves the rows of a function that it dropped to address 0 or -1.
                    if image.is_code(rows[0][0]):
                        sequences.append(np.array(rows, dtype=np.int64))
            except Error as error:
                faults.append(f"the line table at .debug_line+{offset:#x}: {error}")
    except Error as error:
        faults.append(f".debug_line: {error}")
    sequences.sort(key=lambda rows: int(rows[0, 0]))
    table = np.concatenate([np.array([[-1, NO_FILE, 0]], dtype=np.int64), *sequences])
    address, file, line = table[table[:, 0].argsort(kind="stable")].T.copy()
    return LineTable(address, file, line, tuple(files), tuple(faults))


class _DebugSections(dict[str, bytes]):
    """Sections by name, unpacked and relocated when first needed; empty if missing."""

    def __init__(self, image: "Image") -> None:
        self._image = image

    def __missing__(self, name: str) -> bytes:
        self[name] = b""  # so that a damaged section is unpacked only once
        file = self._image.elf
        if (section := file.named(name)) is None:
            return b""
        data = file.contents(section)
        if section.sh_flags & elf.SHF_COMPRESSED:
            method, size = fields("<I4xQ8x", data, 0, "the compression header")
            if method not in _CODECS:
                raise UnsupportedError(f"{name} has the unknown compression type {method}")
            data = Packed(InMemory(bytes(data[24:])), _CODECS[method], size).read()
        if self._image.relocatable:
            index = file.sections.index(section)
            addresses = self._image.section_addresses
            data = memoryview(relocations.for_debugger(file, index, data, addresses))
        self[name] = bytes(data)
        return self[name]


class _Cursor:
    def __init__(self, data: bytes, offset_size: int) -> None:
        self.data, self.offset_size, self.position = data, offset_size, 0

    def take(self, size: int) -> bytes:
        self.position += size
        if self.position > len(self.data):
            raise FormatError("it is truncated")
        return self.data[self.position - size : self.position]

    def integer(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def leb128(self, signed: bool = False) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.take(1)[0]
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (0x80 << shift if signed and byte & 0x40 else 0)
        raise FormatError("a number is longer than 64 bits")

    def string(self) -> str:
        end = self.data.find(0, self.position)
        size = (end if end >= 0 else len(self.data)) - self.position
        return text(self.take(size + 1)[: min(size, MAX_PATH_SIZE)])


def _units(data: bytes) -> Iterator[tuple[int, _Cursor]]:
    offset = 0
    while offset < len(data):
        (size,), start, offset_size = fields("<I", data, offset, "a unit's length"), offset + 4, 4
        if size == _DWARF64:
            (size,), start, offset_size = fields("<Q", data, start, "a length"), start + 8, 8
        if size:
            yield offset, _Cursor(bytes(span(data, start, size, "a unit")), offset_size)
        offset = start + size


class _Header:
    """Reading it leaves the cursor at the unit's program. `paths` is indexed by file number."""

    def __init__(self, unit: _Cursor, sections: _DebugSections) -> None:
        version = unit.integer(2)
        if not 2 <= version <= 5:
            raise UnsupportedError(f"DWARF version {version} is not supported")
        unit.take(2 if version == 5 else 0)
        program = unit.integer(unit.offset_size) + unit.position
        self.step = unit.integer(1)
        unit.take(2 if version >= 4 else 1)
        self.line_base, self.line_range, self.opcode_base = struct.unpack("bBB", unit.take(3))
        if not (self.line_range and self.opcode_base):
            raise FormatError("its line range or opcode base is 0")
        self.operand_counts = b"\0" + unit.take(self.opcode_base - 1)
        if version == 5:
            folders = [path for path, _ in _entries(unit, sections)]
            folders[1:] = [posixpath.join(folders[0], folder) for folder in folders[1:]]
            names = list(_entries(unit, sections))
        else:
            folders, names = ["", *iter(unit.string, "")], [("", 0)]
            for name in iter(unit.string, ""):
                names.append((name, unit.leb128()))
                unit.leb128(), unit.leb128()  # time and size
        if not unit.position <= program <= len(unit.data):
            raise FormatError("its header's length is wrong")
        if any(folder >= len(folders) for _, folder in names):
            raise FormatError("a file is in a directory that is not listed")
        self.paths = [posixpath.join(folders[folder], name) for name, folder in names]
        unit.position = program


def _entries(unit: _Cursor, sections: _DebugSections) -> Iterator[tuple[str, int]]:
    """The (path, directory number) pairs of a DWARF 5 directory or file table."""
    layout = [(unit.leb128(), unit.leb128()) for _ in range(unit.integer(1))]
    for _ in range(unit.leb128()):
        entry = {content: _value(unit, form, sections) for content, form in layout}
        path, folder = entry.get(_PATH), entry.get(_DIRECTORY_INDEX, 0)
        if not (isinstance(path, str) and isinstance(folder, int)):
            raise FormatError("a file or directory has no path")
        yield path, folder


def _value(unit: _Cursor, form: int, sections: _DebugSections) -> int | str | bytes:
    if form in _FORM_SIZES:
        return unit.integer(_FORM_SIZES[form])
    if form in _FORM_SECTIONS:
        strings, offset = sections[_FORM_SECTIONS[form]], unit.integer(unit.offset_size)
        if offset >= len(strings):
            raise FormatError(f"a name lies outside {_FORM_SECTIONS[form]}")
        return text(strings[offset : offset + MAX_PATH_SIZE].partition(b"\0")[0])
    if form == _FORM_STRING:
        return unit.string()
    if form == _FORM_UDATA:
        return unit.leb128()
    if form == _FORM_BLOCK:
        return unit.take(unit.leb128())
    raise UnsupportedError(f"form {form:#x} is not supported")


def _sequences(unit: _Cursor, header: _Header, files: list[int]) -> Iterator[list[_Row]]:
    """Run the line program. A sequence's last row marks its end."""
    rows: list[_Row] = []
    address, file, line = 0, 1, 1
    data, opcode_base, line_range = unit.data, header.opcode_base, header.line_range
    while unit.position < len(data):
        opcode = data[unit.position]
        unit.position += 1
        if opcode >= opcode_base or opcode == _COPY:
            if opcode >= opcode_base:
                address += (opcode - opcode_base) // line_range * header.step
                line += header.line_base + (opcode - opcode_base) % line_range
            if file >= len(files) or not 0 <= line < 1 << 32:
                raise FormatError(f"a row has file {file} and line {line}")
            rows.append((address, files[file] if line else NO_FILE, line))
        elif opcode == _EXTENDED:
            body = unit.take(unit.leb128()) or b"\0"
            if body[0] == _SET_ADDRESS:
                address = int.from_bytes(body[1:9], "little")
            elif body[0] == _END_SEQUENCE:
                rows.append((address, NO_FILE, 0))
                if rows[0][0] < address and max(rows)[0] < elf.ADDRESS_LIMIT:
                    yield rows
                rows, address, file, line = [], 0, 1, 1
        elif opcode == _ADVANCE_PC:
            address += unit.leb128() * header.step
        elif opcode == _ADVANCE_LINE:
            line += unit.leb128(signed=True)
        elif opcode == _SET_FILE:
            file = unit.leb128()
        elif opcode == _CONST_ADD_PC:
            address += (255 - opcode_base) // line_range * header.step
        elif opcode == _FIXED_ADVANCE_PC:
            address += unit.integer(2)
        else:
            for _ in range(header.operand_counts[opcode]):
                unit.leb128()
    if rows:
        raise FormatError("its last sequence has no end")
