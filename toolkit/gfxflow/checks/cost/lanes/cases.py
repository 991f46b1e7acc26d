"""A wave that takes a uniform branch by way of exec: with all its lanes, or with none.

The two cases are followed apart until lanes come back, so a value that such code writes is the old
one or the new one in all lanes together.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from gfxflow.checks.cost.lanes.patterns import LanePattern, ones
from gfxflow.checks.cost.lanes.wave import Activity, Wave, WaveState
from gfxflow.machine import registers as reg
from gfxflow.semantics.assignments import Assignment, LaneMask, Registers, SomeOf
from gfxflow.semantics.expressions import Expr, Op, constant


class ExecCases(NamedTuple):
    busy: WaveState | None = None
    idle: WaveState | None = None

    @classmethod
    def of(cls, states: Iterable[WaveState]) -> ExecCases:
        each = (cls(idle=s) if s.activity is Activity.NONE else cls(s) for s in states)
        return reduce(cls.join, each, cls())

    def join(self, other: ExecCases) -> ExecCases:
        return ExecCases(
            *(a.join(b) if a and b else a or b for a, b in zip(self, other, strict=True))
        )

    def given(self, *, is_idle: bool) -> ExecCases:
        """Return the cases that agree with what a branch on exec has found."""
        if not is_idle:
            return ExecCases(self.busy)
        return (
            ExecCases(idle=self.idle) if self.busy and self.busy.activity is Activity.SOME else self
        )


def outcomes(
    wave: Wave, assignments: Sequence[Assignment]
) -> Iterator[tuple[Wave, Sequence[Assignment], Activity]]:
    """Yield each way that a write of exec can go: the wave, what it does, and its lanes then."""
    if wave.activity is Activity.NONE:
        assignments = without_lanes(assignments, wave.halves)
    whole = (Registers(reg.EXEC_LO, wave.halves), LaneMask(reg.EXEC_LO, wave.halves))
    write = next((each for each in assignments if each.place in whole), None)
    if write and type(write.place) is Registers and write.value.constant == 0:
        yield wave, assignments, Activity.NONE
        return
    bit = write and wave.activity is not Activity.NONE and wave.narrowing(write)
    if not (isinstance(bit, LanePattern) and bit.is_uniform):
        yield wave, assignments, Activity.ANY
        return
    others = [each for each in assignments if each is not write]
    if bit.constant != 1:
        yield wave.copy(), [*others, _cleared(reg.EXEC_LO, wave.halves)], Activity.NONE
    if bit.constant != 0:
        yield wave, others, wave.activity if bit.constant else Activity.SOME


def without_lanes(assignments: Sequence[Assignment], halves: int) -> list[Assignment]:
    """Return what is left of an instruction when exec is 0."""
    return [
        _cleared(place.first, place.count)
        if type(place) is LaneMask
        else Assignment(place, _with_exec_empty(value, halves))
        for place, value, is_masked in assignments
        if not is_masked or type(place) in (LaneMask, SomeOf)
    ]


def _cleared(first: int, count: int) -> Assignment:
    return Assignment(Registers(first, count), constant(0, 32 * count))


def _with_exec_empty(value: Expr, halves: int) -> Expr:
    if value.op is Op.READ and value.value == reg.EXEC_LO and value.width == 32 * halves:
        return constant(0, value.width)
    if value.op not in (Op.AND, Op.OR, Op.XOR, Op.NOT):
        return value
    args = tuple(_with_exec_empty(each, halves) for each in value.args)
    full = ones(value.width)
    if value.op is Op.NOT:
        return ~args[0] if args[0].constant is None else constant(~args[0].constant, value.width)
    for fixed, other in (args, args[::-1]):
        if fixed.constant == (full if value.op is Op.AND else 0):
            return other
        if value.op is not Op.XOR and fixed.constant in (0, full):
            return fixed
    return Expr(value.op, value.width, args)
