"""How many slots must lie around and between the instructions of a text.

Any instruction of the surrounding code is taken to stand right next to the text, and each operand
to be the one that a hazard is about. That costs a few nops, and needs no search along paths.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache, reduce
from operator import or_
from typing import NamedTuple, TypeAlias

from gfxflow.checks.code.region import Region
from gfxflow.isa.hazards.kinds import Kind, wait_states
from gfxflow.isa.hazards.rules import MATRIX_RULES, RULES, Side, Touch
from gfxflow.isa.hazards.table import hazard_table
from gfxflow.isa.instructions import Instructions
from gfxflow.machine import registers as reg
from gfxflow.patch.texts.assembling import Assembled

ByRule: TypeAlias = tuple[int, ...]


class Sides(NamedTuple):
    """The registers through which some code may start each hazard, and may end it."""

    firsts: ByRule
    seconds: ByRule


class Spacing:
    def __init__(self, code: Instructions, texts: Iterable[Sequence[Assembled]]) -> None:
        table, self._traits = hazard_table(code.processor), code.traits
        known = ((rule, table.needs(name)) for name, rule in (RULES | MATRIX_RULES).items())
        distances = [(rule, int(needs.max())) for rule, needs in known if needs is not None]
        self._rules, self._needs = [rule for rule, _ in distances], [n for _, n in distances]
        self._longest, self._texts = max(self._needs, default=0), texts
        self._sides, self.around = cache(self._sides_of), cache(self._around)
        self._in_texts = cache(self._seconds_in_texts)

    def gaps(self, steps: Sequence[Assembled], around: Sides | None) -> list[int]:
        """Return the slots to add before each step, and after the last."""
        gaps, clock = [], 0
        started = [(around.firsts, 0)] if around else []

        def lacking(seconds: ByRule) -> int:
            due = (
                ended + need
                for firsts, ended in started
                for first, second, need in zip(firsts, seconds, self._needs, strict=True)
                if first & second
            )
            return max(max(due, default=0) - clock, 0)

        for step in steps:
            sides = self._sides(step.sort.kinds, *step.touches[:2])
            gaps.append(lacking(sides.seconds))
            clock += gaps[-1] + self._slots(step)
            started = [each for each in started if each[1] + self._longest > clock]
            started.append((sides.firsts, clock))
        started = [each for each in started if not around or each[0] is not around.firsts]
        return [*gaps, lacking(around.seconds) if around else 0]

    def _slots(self, step: Assembled) -> int:
        if self._traits.counts_wait_states:
            return wait_states(step.instruction)
        return bool(step.sort.kinds & Kind.VALU)

    def _sides_of(self, kinds: Kind, reads: int, writes: int) -> Sides:
        touched = {Touch.READS: reads, Touch.WRITES: writes, Touch.ONLY_RUNS: reg.EVERYTHING}

        def registers(side: Side) -> int:
            is_on_side = kinds.value & side.kinds.value and not kinds.value & side.unless.value
            return touched[side.touch] & side.registers if is_on_side else 0

        return Sides(
            tuple(registers(rule.first) for rule in self._rules),
            tuple(registers(rule.second) for rule in self._rules),
        )

    def _seconds_in_texts(self) -> ByRule:
        cases = {(step.sort.kinds, *step.touches[:2]) for steps in self._texts for step in steps}
        rows = [(0,) * len(self._rules), *(self._sides(*case).seconds for case in cases)]
        return tuple(reduce(or_, column) for column in zip(*rows, strict=True))

    def _around(self, region: Region) -> Sides:
        @cache
        def registers(side: Side) -> int:
            marks = region.on_side(side)
            found: int = reduce(or_, region.sets_on_side(side, marks)[marks].tolist(), 0)
            return found

        seconds = (registers(rule.second) for rule in self._rules)
        return Sides(
            tuple(registers(rule.first) for rule in self._rules),
            tuple(map(or_, seconds, self._in_texts())),
        )
