"""Which registers may have been written at each instruction, and `unset-register`."""

from collections.abc import Iterable, Iterator
from functools import partial, reduce
from operator import or_

import numpy as np

from gfxflow.binary.elf.image import Kernel
from gfxflow.checks.code.mistakes import Mistake
from gfxflow.checks.code.region import Region
from gfxflow.errors import Severity
from gfxflow.flow.fixpoint import spread_bits
from gfxflow.isa.hazards.kinds import Kind, mask_operand, stack_kinds
from gfxflow.isa.hazards.rules import Touch
from gfxflow.isa.instruction import AccessKind
from gfxflow.machine import registers as reg
from gfxflow.machine.register_names import format_set
from gfxflow.semantics.uses import uses_of

_CHECKED = reg.SGPRS | reg.VECTORS | reg.VCC | reg.span(reg.SCC)
_GIVEN = reg.REGISTER_COUNT


class Written:
    """``entries`` has each block that is entered from outside, with its kernel if it has one."""

    def __init__(self, region: Region, entries: Iterable[tuple[int, Kernel | None]]) -> None:
        self._region = region
        self._by_instruction = region.writes[region.cases]
        self._by_instruction[_may_write_anything(region)] = reg.EVERYTHING
        made = np.bitwise_or.reduceat(self._by_instruction, region.starts)
        made[region.leaves] = reg.EVERYTHING
        starts: dict[int, int] = {}
        for block, kernel in entries:
            given = kernel.descriptor.initial_registers if kernel else reg.EVERYTHING
            starts[block] = starts.get(block, 0) | given << _GIVEN
        self._entering = spread_bits(starts, region.listed(*region.edges), made.tolist())

    def before(self, index: int, block: int) -> int:
        """Return what the code itself may have written."""
        earlier = self._by_instruction[self._region.starts[block] : index]
        written: int = np.bitwise_or.reduce(earlier, initial=self._entering[block] & reg.EVERYTHING)
        return written

    def unset(self, index: int, block: int) -> int:
        """Return the registers that hold nothing, on any path to an instruction that has one."""
        return _CHECKED & ~self.before(index, block) & ~(self._entering[block] >> _GIVEN)

    def unset_reads(self) -> Iterator[Mistake]:
        """A register is reported where a block first needs it."""
        region = self._region
        reads = region.reads[region.cases]
        wanted = np.bitwise_or.reduceat(reads, region.starts).tolist()
        for block in np.flatnonzero(region.is_reachable[region.starts]).tolist():
            entering = self._entering[block]
            if not (unset := _CHECKED & ~(entering | entering >> _GIVEN)) & wanted[block]:
                continue
            here = slice(region.starts.item(block), region.stops.item(block))
            pairs = zip(reads[here].tolist(), self._by_instruction[here].tolist(), strict=True)
            for index, (read, written) in enumerate(pairs, here.start):
                if read & unset:
                    missing, garbage = self._follow(index, read & unset)
                    if missing:
                        message = partial(_message, region, index, missing)
                        yield Mistake(index, "unset-register", Severity.ERROR, message)
                    written = written & ~garbage | missing
                unset &= ~written

    def _follow(self, index: int, unset: int) -> tuple[int, int]:
        """Return the unset registers that an instruction needs, or else what it makes of them.

        Compilers leave unset what does not matter: one half of an operand, a value that is only
        copied or saved, or one side of a choice.
        """
        region, kinds = self._region, self._region.kinds.item(self._region.cases[index])
        (setting,) = region.layout.settings(region.first + index, region.first + index + 1)
        if kinds & Kind.PICKS.value:
            return unset & mask_operand(region.at(index)), 0
        words, vital = uses_of(region.at(index), setting)
        spoiled = [word for word in words if word.sources & unset]
        if unset & vital:
            return unset & vital, 0
        if len(spoiled) < len(words) or kinds & (Kind.MOVES | stack_kinds(region.traits)).value:
            return 0, sum({word.made for word in spoiled})
        return unset & reduce(or_, (word.sources for word in spoiled), 0), 0


def _may_write_anything(region: Region) -> list[int]:
    writes, modes = region.ranges(Touch.WRITES), region.layout.modes
    cases = region.of_kind(Kind.UNDECODABLE)
    cases[writes.owner[writes.kind == AccessKind.INDEXED]] = True
    marks = cases[region.cases]
    if modes is not None:
        here = slice(region.first, region.first + region.size)
        marks |= modes.displaced(here)
    found: list[int] = np.flatnonzero(marks).tolist()
    return found


def _message(region: Region, index: int, registers: int) -> str:
    names = format_set(registers)
    return f"`{region.text(index)}` reads {names}, which nothing sets on any path to it"
