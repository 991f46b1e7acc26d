"""The object's data as an LLVM global, and its addresses as offsets from that.

A compiler may aim a get-PC far from the variable that it means, so all the sections keep their old
distances, and the code leaves a hole between them.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from gfxflow.binary.elf import structures as elf
from gfxflow.binary.elf.image import Section
from gfxflow.binary.elf.relocations import POINTER_SIZE
from gfxflow.flow.structure.layout import Layout
from gfxflow.raising.ir import PURE, IrValue, IrWriter, global_name, number, pointer_type, quoted
from gfxflow.raising.refusals import LiftReason, Unraisable
from gfxflow.semantics.pc_relative import pc_references

IMAGE = "@gfxflow.image"
MOST_DATA_BYTES = 1 << 30
_GLOBAL = pointer_type(1)
_CARRIED = (elf.SHT_PROGBITS, elf.SHT_NOBITS, elf.SHT_INIT_ARRAY, elf.SHT_FINI_ARRAY)
_ZEROS = re.compile(rb"(\0{32,})")


class _Run(NamedTuple):
    """Sections in one global."""

    name: str
    start: int
    stop: int
    sections: Sequence[Section]

    def pointer(self, address: int) -> IrValue:
        offset = address - self.start
        return IrValue(_GLOBAL, f"getelementptr (i8, {_GLOBAL} {self.name}, i64 {offset})")


class ObjectData:
    def __init__(self, layout: Layout, code_read_as_data: frozenset[int]) -> None:
        self._layout, self._code_read_as_data = layout, code_read_as_data
        image = self._image = layout.program.image
        headers = {at: image.elf.sections[n] for n, at in image.section_addresses.items()}
        tables = {at for at, header in headers.items() if header.sh_type not in _CARRIED}
        self._sections = [s for s in image.sections if s.size and s.address not in tables]
        most = max((header.sh_addralign for header in headers.values()), default=1)
        self._alignment = 1 << max(min(most, MOST_DATA_BYTES), 1).bit_length() - 1
        self._whole = self._run(IMAGE, self._sections)

    def check(self) -> None:
        image = self._image
        if unknown := [address for address, _ in image.opaque if not image.is_code(address)]:
            cause = f"the relocation at {unknown[0]:#x} is of a kind that is not carried over"
            raise Unraisable(LiftReason.RELOCATION, cause)
        if self._whole.stop - self._whole.start > MOST_DATA_BYTES:
            cause = f"its sections span more than {MOST_DATA_BYTES >> 30} GiB, the limit"
            raise Unraisable(LiftReason.RELOCATION, cause)

    @cached_property
    def unlinked(self) -> set[int]:
        """The indices of the instructions that stand for nothing until the linker has run."""
        image, whole = self._image, self._whole
        places = [address for address, _ in image.opaque if image.is_code(address)]
        found = set((self._layout.code.address.searchsorted(places, side="right") - 1).tolist())
        aimed = self._aimed.items() if image.imports else ()
        return found | {index for index, at in aimed if not whole.start <= at <= whole.stop}

    def address(self, ir: IrWriter, old: int) -> IrValue:
        """Empty assembly hides the constant, since LLVM 22 crashes on a choice between such."""
        start = f"i64 ptrtoint ({_GLOBAL} {IMAGE} to i64)"
        hidden = ir.value("i64", f'call i64 asm "", "=s,0"({start}) {PURE}')
        return ir.binary("add", hidden, number(old - self._whole.start, 64))

    def lines(self, is_used: bool) -> Iterator[str]:
        """The host finds exported variables by name, so those come along in any case."""
        image = self._image
        # Only code reads the GOT, and an import that nothing uses would still have to be there.
        slots = sorted(image.pointers.items())
        pointers = {at: to for at, to in slots if is_used or not self._is_in_got(at)}
        variables = {s.name: s for s in image.variables if s.exported or is_used}
        variables = {name: s for name, s in variables.items() if not image.is_code(s.address)}
        for name in sorted({each for each in pointers.values() if isinstance(each, str)}):
            yield f"{global_name(name)} = external addrspace(1) global i8"
        for run in [self._whole] if is_used or pointers else self._apart():
            inside = [s for s in variables.values() if run.start <= s.address < run.stop]
            if inside or is_used:
                yield self._global(run, pointers)
            for symbol in inside:
                alias = f"{'protected' if symbol.exported else 'hidden'} alias [{symbol.size} x i8]"
                yield f"{global_name(symbol.name)} = {alias}, {run.pointer(symbol.address)}"

    def _run(self, name: str, sections: Sequence[Section]) -> _Run:
        start = min((each.address for each in sections), default=0) & -self._alignment
        return _Run(name, start, max((s.address + s.size for s in sections), default=0), sections)

    def _apart(self) -> Iterator[_Run]:
        """Where nothing points into the data, no distance matters and no hole is needed."""
        for is_code, some in groupby(self._sections, lambda section: section.executable):
            if not is_code:
                sections = list(some)
                yield self._run(f"{IMAGE}.{sections[0].address:x}", sections)

    @cached_property
    def _aimed(self) -> dict[int, int]:
        return {each.origin: each.target for each in pc_references(self._layout.code)}

    @cached_property
    def _may_read_code(self) -> bool:
        """Whether anything points into the code, other than to where control goes."""
        layout, image = self._layout, self._image
        destinations = {
            *layout.entries,
            *(t for site in layout.sites.values() for t in site.targets),
        }
        destinations -= {kernel.entry for kernel in image.kernels}
        places = {*self._aimed.values(), *image.pointers.values()} - destinations
        is_aimed_at = any(isinstance(at, int) and image.is_code(at) for at in places)
        return is_aimed_at or bool(self._code_read_as_data)

    def _is_in_got(self, address: int) -> bool:
        section = self._image.section_at(address)
        return section is not None and section.name == ".got"

    def _global(self, run: _Run, pointers: Mapping[int, int | str]) -> str:
        data = bytearray(run.stop - run.start)
        for section in (
            each for each in run.sections if not each.executable or self._may_read_code
        ):
            at = section.address - run.start
            data[at : at + len(section.data)] = section.data
        parts: list[IrValue] = []
        done = 0
        for slot, to in pointers.items():
            if done <= (at := slot - run.start) <= len(data) - POINTER_SIZE:
                pointer = (
                    run.pointer(to) if isinstance(to, int) else IrValue(_GLOBAL, global_name(to))
                )
                parts += *_arrays(data[done:at]), pointer
                done = at + POINTER_SIZE
        parts += _arrays(data[done:])
        kind = "constant" if all(section.read_only for section in run.sections) else "global"
        types, values = ", ".join(part.type for part in parts), ", ".join(map(str, parts))
        head = f"{run.name} = private addrspace(1) externally_initialized {kind}"
        return f"{head} <{{{types}}}> <{{{values}}}>, align {self._alignment}"


def _arrays(data: bytearray) -> Iterator[IrValue]:
    for n, part in enumerate(_ZEROS.split(data)):
        if part:
            yield IrValue(f"[{len(part)} x i8]", "zeroinitializer" if n % 2 else f"c{quoted(part)}")
