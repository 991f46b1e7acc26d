"""A linked x86-64 ELF host: its functions, and which of them mention an address."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

import capstone
import numpy as np

from gfxflow.binary.elf import structures as elf
from gfxflow.binary.records import Buffer, fields, span, text
from gfxflow.errors import FormatError, UnsupportedError

MAX_NAME_SIZE = 1 << 16

_R_64, _R_GLOB_DAT, _R_JUMP_SLOT, _R_RELATIVE = 1, 6, 7, 8
_MACHINES = {21: "ppc64le", 183: "AArch64", 243: "RISC-V", 258: "LoongArch"}
_SORTED_FRAME_INDEX = b"\x01\x1b\x03\x3b"  # version 1, and 32-bit offsets from the section
_PLT_SECTIONS = (".plt", ".iplt")
_SCAN_STEP = 1 << 22
_DISASSEMBLY_STEP, _LONGEST_INSTRUCTION = 1 << 16, 15
_RIP_RELATIVE = re.compile(r"\[rip(?: ([+-]) (\w+))?\]")
_ABSOLUTE = re.compile(r"(?:^|, |\[)(0x[0-9a-f]+)\]?$")


class HostFunction(NamedTuple):
    address: int
    end: int
    name: str


class HostInstruction(NamedTuple):
    """`operands` is in Intel syntax. `mention` is the address that one of them spells, if any."""

    address: int
    mnemonic: str
    operands: str
    mention: int | None

    @property
    def transfers(self) -> bool:
        return self.mnemonic == "call" or self.mnemonic.startswith("j")


class Host:
    def __init__(self, data: Buffer) -> None:
        if bytes(data[:4]) != elf.MAGIC:
            raise _unsupported("a PE or COFF host")
        self._file = file = elf.Elf(data)
        if (machine := file.header.e_machine) != elf.EM_X86_64:
            raise _unsupported(f"a host for {_MACHINES.get(machine, f'ELF machine {machine}')}")
        if file.header.e_type == elf.ET_REL:
            raise _unsupported("an object file that is not linked yet")
        self._fixed = file.header.e_type == elf.ET_EXEC  # then code may hold absolute addresses
        loaded = [s for s in file.sections if s.sh_flags & elf.SHF_ALLOC]
        self._stored = sorted(
            (s for s in loaded if s.sh_size and s.sh_type != elf.SHT_NOBITS),
            key=lambda section: section.sh_addr,
        )
        self._code = [s for s in self._stored if s.sh_flags & elf.SHF_EXECINSTR]
        if any(section.sh_addr >= elf.ADDRESS_LIMIT for section in self._stored):
            raise FormatError("a section lies outside the address space")
        if sum(len(file.contents(section)) for section in self._stored) > len(data):
            raise FormatError("sections overlap in the file")
        self._decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
        self._decoder.skipdata = True

    def read(self, address: int, size: int) -> memoryview:
        """Up to `size` stored bytes from an address on."""
        index = bisect_right(self._stored, address, key=lambda section: section.sh_addr) - 1
        if index < 0:
            return memoryview(b"")
        section = self._stored[index]
        return self._file.contents(section)[address - section.sh_addr :][:size]

    def string(self, address: int) -> str:
        data = self.read(address, MAX_NAME_SIZE)
        end = re.search(b"\0", data)
        return text(data[: end.start()]) if end else ""

    @cached_property
    def slots(self) -> dict[int, int | str]:
        """What the loader puts in GOT entries and other pointers: an address, or an import."""
        found: dict[int, int | str] = {}
        for table in self._stored:
            if table.sh_type not in (elf.SHT_RELA, elf.SHT_RELR):
                continue
            symbols = self._tables.get(table.sh_link)
            for address, kind, index, addend in self._file.relocations(table, _R_RELATIVE):
                if kind == _R_RELATIVE:
                    found[address] = self._stored_pointer(address) if addend is None else addend
                elif (
                    kind in (_R_64, _R_GLOB_DAT, _R_JUMP_SLOT)
                    and symbols
                    and index < len(symbols.name)
                ):
                    defined = symbols.section[index] > 0
                    found[address] = (
                        symbols.value[index] + (addend or 0) if defined else symbols.name[index]
                    )
        if self._fixed and (got := self._file.named(".got")):
            for address in range(got.sh_addr, got.sh_addr + len(self._file.contents(got)), 8):
                found.setdefault(address, self._stored_pointer(address))
        return found

    def pointer(self, address: int) -> int | str | None:
        """The pointer at an address, once the file is loaded."""
        return self.slots.get(address, self._stored_pointer(address) if self._fixed else None)

    @cached_property
    def thunks(self) -> dict[int, int | str]:
        """Where each entry of the PLT leads."""
        found = {}
        for section in self._code:
            if section.name.startswith(_PLT_SECTIONS):
                for jump in re.finditer(
                    rb"(?s)(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25(....)", self._file.contents(section)
                ):
                    offset = int.from_bytes(jump[1], "little", signed=True)
                    if to := self.slots.get(section.sh_addr + jump.end() + offset):
                        found[section.sh_addr + jump.start()] = to
        return found

    @cached_property
    def names(self) -> dict[int, str]:
        """The function symbols by address."""
        return {
            address: name
            for table in self._tables.values()
            for name, address, _, kind, _, _, home in zip(*table, strict=True)
            if kind == elf.STT_FUNC and home > 0
        }

    def starts_function(self, address: int) -> bool:
        in_code = any(0 <= address - s.sh_addr < s.sh_size for s in self._code)
        return in_code and self.function_at(address).address == address

    def function_at(self, address: int) -> HostFunction:
        """The function around an address in code. The unwind index finds it in a stripped file."""
        index = bisect_right(self._bounds, address)
        start, end = self._bounds[index - 1 : index + 1]
        return HostFunction(start, end, self.names.get(start) or f"sub_{start:x}")

    def functions_mentioning(self, addresses: Collection[int]) -> list[HostFunction]:
        """The functions with four bytes that could spell one of the addresses.

        This spares disassembling all of a large library. `instructions` tells which really do.
        """
        wanted = np.array(
            sorted(a for a in addresses if 0 <= a < elf.ADDRESS_LIMIT), dtype=np.int64
        )
        found: set[HostFunction] = set()
        for section in self._code if len(wanted) else ():
            if section.name.startswith(_PLT_SECTIONS):
                continue
            data = self._file.contents(section)
            for start in range(0, len(data) - 3, _SCAN_STEP):
                count = min(_SCAN_STEP, len(data) - 3 - start)
                words = np.ndarray(count, "<i4", data, start, strides=1).astype(np.int64)
                places = section.sh_addr + start + np.arange(count)
                for spelled in (places + 4 + words, *([words] if self._fixed else [])):
                    near = np.flatnonzero((wanted[0] <= spelled) & (spelled <= wanted[-1]))
                    hits = places[near[np.isin(spelled[near], wanted)]]
                    found.update(map(self.function_at, hits.tolist()))
        return sorted(found)

    def instructions(self, function: HostFunction) -> Iterator[HostInstruction]:
        position = function.address
        while code := bytes(self.read(position, min(function.end - position, _DISASSEMBLY_STEP))):
            cut = len(code) == _DISASSEMBLY_STEP
            stop = position + len(code) - (_LONGEST_INSTRUCTION if cut else 0)
            for address, size, mnemonic, operands in self._decoder.disasm_lite(code, position):
                mnemonic, position, mention = mnemonic.split()[-1], address + size, None
                if relative := _RIP_RELATIVE.search(operands):
                    mention = position + int((relative[1] or "") + (relative[2] or "0"), 0)
                elif (absolute := _ABSOLUTE.search(operands)) and (
                    self._fixed or operands == absolute[1]
                ):
                    mention = int(absolute[1], 0)
                yield HostInstruction(address, mnemonic, operands, mention)
                if position >= stop:
                    break
            if not cut or position < stop:
                return

    def _stored_pointer(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8), "little")

    @cached_property
    def _tables(self) -> dict[int, elf.SymbolTable]:
        indices = {section.sh_type: index for index, section in enumerate(self._file.sections)}
        wanted = (indices[kind] for kind in (elf.SHT_SYMTAB, elf.SHT_DYNSYM) if kind in indices)
        return {index: self._file.symbols(index) for index in wanted}

    @cached_property
    def _bounds(self) -> list[int]:
        bounds = {*self.names}
        for section in self._code:
            bounds |= {section.sh_addr, section.sh_addr + section.sh_size}
        index = self._file.named(".eh_frame_hdr")
        if index and bytes((data := self._file.contents(index))[:4]) == _SORTED_FRAME_INDEX:
            (count,) = fields("<I", data, 8, index.name)
            starts = np.frombuffer(span(data, 12, 8 * count, index.name), "<i4")[::2]
            bounds.update(index.sh_addr + start for start in starts.tolist())
        return sorted(bounds)


def _unsupported(what: str) -> UnsupportedError:
    return UnsupportedError(f"launchers are not supported for {what}, only for linked x86-64 ELF")
