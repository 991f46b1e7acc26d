"""The object's data as LLVM globals, and its addresses as offsets from those.

The sections on each side of the code stay together, at their old distances. An address in code
counts from the first of these globals, and is only ever compared.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from gfxflow.binary.elf import structures as elf
from gfxflow.binary.elf.image import Image, Section
from gfxflow.binary.elf.relocations import POINTER_SIZE
from gfxflow.machine.descriptor import DESCRIPTOR_SIZE
from gfxflow.raising.ir import IrValue, IrWriter, global_name, number, pointer_type, quoted
from gfxflow.raising.refusals import LiftReason, Unraisable

DATA_PREFIX = "@gfxflow.data."
MOST_DATA_BYTES = 1 << 30
_GLOBAL = pointer_type(1)
_ALIGNMENT = 256
_DATA_TYPES = (elf.SHT_PROGBITS, elf.SHT_NOBITS, elf.SHT_INIT_ARRAY, elf.SHT_FINI_ARRAY)
_ZEROS = re.compile(rb"(\0{32,})")


class _Run(NamedTuple):
    name: str
    start: int
    stop: int
    sections: list[Section]


class DataAddress(NamedTuple):
    name: str
    offset: int

    def pointer(self) -> IrValue:
        return IrValue(_GLOBAL, f"getelementptr (i8, {_GLOBAL} {self.name}, i64 {self.offset})")

    def value(self, ir: IrWriter) -> IrValue:
        """Empty assembly hides the constant, since LLVM 22 crashes on a choice between such."""
        start = f"i64 ptrtoint ({_GLOBAL} {self.name} to i64)"
        hidden = ir.value(
            "i64", f'call i64 asm "", "=s,0"({start}) nounwind willreturn memory(none)'
        )
        return ir.binary("add", hidden, number(self.offset, 64))


class ObjectData:
    def __init__(self, image: Image) -> None:
        self._image = image
        addresses = image.section_addresses
        tables = {
            at for n, at in addresses.items() if image.elf.sections[n].sh_type not in _DATA_TYPES
        }
        sections = [s for s in image.sections if s.size and s.address not in tables]
        self._runs: list[_Run] = []
        for is_code, some in groupby(sections, lambda section: section.executable):
            if not is_code:
                run = list(some)
                start, stop = run[0].address & -_ALIGNMENT, run[-1].address + run[-1].size
                self._runs.append(_Run(f"{DATA_PREFIX}{start:x}", start, stop, run))
        self._runs = self._runs or [_Run(f"{DATA_PREFIX}0", 0, 0, [])]

    def check(self) -> None:
        image = self._image
        if unknown := [address for address, _ in image.opaque if not image.is_code(address)]:
            cause = f"the relocation at {unknown[0]:#x} is of a kind that is not carried over"
            raise Unraisable(LiftReason.RELOCATION, cause)
        if sum(run.stop - run.start for run in self._runs) > MOST_DATA_BYTES:
            cause = f"its data spans more than {MOST_DATA_BYTES >> 30} GiB, the limit"
            raise Unraisable(LiftReason.RELOCATION, cause)

    def address(self, address: int, beside: int | None = None) -> DataAddress:
        """It counts from the same global as the address ``beside`` does."""
        near = address if beside is None else beside
        run = min(self._runs, key=lambda run: max(run.start - near, near + 1 - run.stop))
        run = self._runs[0] if self._image.is_code(near) else run
        return DataAddress(run.name, address - run.start)

    @property
    def code_origin(self) -> int:
        return self._runs[0].start

    def lines(self, is_used: bool) -> Iterator[str]:
        """The host finds exported variables by name, so those come along in any case."""
        exported = [
            s for s in self._image.variables if s.exported and not self._image.is_code(s.address)
        ]
        if not (is_used or exported):
            return
        # Only code reads the GOT, and an import that nothing uses would still have to be there.
        slots = sorted(self._image.pointers.items())
        pointers = {at: to for at, to in slots if is_used or not self._is_in_got(at)}
        for name in sorted({each for each in pointers.values() if isinstance(each, str)}):
            yield f"{global_name(name)} = external addrspace(1) global i8"
        for run in self._runs:
            parts = list(self._parts(run, pointers))
            kind = "constant" if all(section.read_only for section in run.sections) else "global"
            type = f"<{{{', '.join(part.type for part in parts)}}}>"
            yield (
                f"{run.name} = private addrspace(1) externally_initialized {kind} {type} "
                f"<{{{', '.join(map(str, parts))}}}>, align {_ALIGNMENT}"
            )
        for symbol in {each.name: each for each in exported}.values():
            place = self.address(symbol.address).pointer()
            yield f"{global_name(symbol.name)} = protected alias [{symbol.size} x i8], {place}"

    def _is_in_got(self, address: int) -> bool:
        section = self._image.section_at(address)
        return section is not None and section.name == ".got"

    def _parts(self, run: _Run, pointers: Mapping[int, int | str]) -> Iterator[IrValue]:
        data = bytearray(run.stop - run.start)
        for section in run.sections:
            at = section.address - run.start
            data[at : at + len(section.data)] = section.data
        for kernel in self._image.kernels:
            if 0 <= (at := kernel.descriptor_address - run.start) <= len(data) - DESCRIPTOR_SIZE:
                data[at : at + DESCRIPTOR_SIZE] = bytes(DESCRIPTOR_SIZE)
        done = 0
        for slot, target in pointers.items():
            if done <= (at := slot - run.start) <= len(data) - POINTER_SIZE:
                yield from _arrays(data[done:at])
                yield (
                    self.address(target).pointer()
                    if isinstance(target, int)
                    else IrValue(_GLOBAL, global_name(target))
                )
                done = at + POINTER_SIZE
        yield from _arrays(data[done:])


def _arrays(data: bytearray) -> Iterator[IrValue]:
    for n, part in enumerate(_ZEROS.split(data)):
        if part:
            yield IrValue(f"[{len(part)} x i8]", "zeroinitializer" if n % 2 else f"c{quoted(part)}")
