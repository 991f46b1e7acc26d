"""An instruction's meaning, with the registers and the lanes that it takes."""

from __future__ import annotations

from collections import defaultdict
from enum import IntEnum

from gfxflow.isa.instruction import Instruction
from gfxflow.machine import registers as reg
from gfxflow.machine.operations import Space
from gfxflow.raising.refusals import LiftReason, Unraisable
from gfxflow.semantics.assignments import (
    Assignment,
    Atomic,
    Bytes,
    GridBarrier,
    LaneMask,
    Meaning,
    OneLane,
    Registers,
    SomeOf,
)
from gfxflow.semantics.coherence import fence_of
from gfxflow.semantics.expressions import Expr, Op, read
from gfxflow.semantics.footprint import has_two_indices
from gfxflow.semantics.meaning import meaning_of
from gfxflow.semantics.modes import INDEX_BITS, Setting

_OTHER_LANES = (Op.IN_LANE, Op.FIRST_LANE, Op.FROM_LANE, Op.MATRIX)
_INDEX_MASK = 0xFF  # the bits of m0 that GPR indexing adds
_MOST_IN_A_ROW = 4


class Runners(IntEnum):
    """The lanes that may run an instruction's IR."""

    ANY = 0  # it changes nothing but its own lane's registers
    ACTIVE = 1
    ALL = 2


class RaisedEffects:
    """Raises `Unraisable` unless the meaning is exact. The numbers are sets of registers."""

    def __init__(self, instruction: Instruction, setting: Setting, meaning: Meaning) -> None:
        if meaning.side_effect or meaning.opaque_reads:
            raise _opaque()
        self.assignments, self.events = meaning.assignments, meaning.events
        self.fence = fence_of(instruction, setting.traits)
        self.runners = Runners.ALL if self.events or self.fence else Runners.ANY
        self.reads = 0
        self.wide_reads = 0
        """The vectors that it may read in idle lanes."""
        self.bit_reads: set[LaneMask] = set()
        """The masks of which a lane reads its own bit. These are not among ``reads``."""
        self.writes = self.masked_writes = 0
        self.spaces: set[Space] = set()
        self.stored: set[Space] = set()
        self.hardware: set[object] = set()
        self.is_atomic = False
        self._seen: set[tuple[Expr, bool]] = set()
        for each in self.assignments:
            self._note(each)
        del self._seen
        self.is_scalar = not any(each.masked for each in self.assignments)

    def _need(self, runners: Runners) -> None:
        self.runners = max(self.runners, runners)

    def _note(self, assignment: Assignment) -> None:
        place, value, is_masked = assignment
        self._read(value, not is_masked)
        match place:
            case SomeOf():
                raise _opaque()
            case Registers(first, count) | LaneMask(first, count):
                self._write(reg.span(first, count), is_masked)
            case OneLane(register, lane):
                self._read(lane, True)
                self._read(read(register), True)
                self._write(reg.span(register), False)
            case GridBarrier():
                self._need(Runners.ALL)
            case Bytes(address) | Atomic(address):
                if not is_masked:
                    raise Unraisable(LiftReason.SCALAR_STORE, "LLVM has no scalar store")
                self._need(Runners.ACTIVE)
                self.spaces.add(address.space)
                self.stored.add(address.space)
                for part in address.parts:
                    self._read(part, False)
        if type(place) is Atomic:
            self.is_atomic = True
            self._write(reg.span(place.old.first, place.old.count) if place.old else 0, True)

    def _write(self, registers: int, is_masked: bool) -> None:
        self.writes |= registers
        if is_masked:
            self.masked_writes |= registers & reg.VECTORS
        elif registers & reg.VECTORS:
            self._need(Runners.ALL)

    def _read(self, expr: Expr, in_any_lane: bool) -> None:
        op, args = expr.op, expr.args
        if op is Op.READ:
            registers = reg.span(expr.value, max(expr.width // 32, 1))
            self.reads |= registers
            if in_any_lane and registers & reg.VECTORS:
                self.wide_reads |= registers
                self._need(Runners.ALL)
            return
        if (expr, in_any_lane) in self._seen:
            return
        self._seen.add((expr, in_any_lane))
        if op is Op.APPLY or (op is Op.UNKNOWN and not args):
            raise _opaque()
        if op is Op.MASK_BIT and args[0].op is Op.READ and not in_any_lane:
            self.bit_reads.add(LaneMask(args[0].value, args[0].width // 32))
            return
        if op in _OTHER_LANES:
            self._need(Runners.ALL)
        elif op is Op.TO_LANE:
            self._need(Runners.ACTIVE)
        elif op is Op.LOAD:
            self.spaces.add(expr.value.space)
            self._need(Runners.ALL if expr.value.space is Space.SCALAR else Runners.ACTIVE)
        elif op is Op.HARDWARE:
            self.hardware.add(expr.value)
        for n, arg in enumerate(args):
            self._read(arg, in_any_lane or (op in _OTHER_LANES and (not n or op is Op.MATRIX)))


def by_any_index(instruction: Instruction, setting: Setting, granted: int) -> Meaning:
    """Return the meaning of an instruction whose m0 is not known, as a choice among all."""
    is_indexing = setting.mode.value & INDEX_BITS
    if has_two_indices(instruction) and not is_indexing:
        raise Unraisable(LiftReason.MODE, "it takes two indices from m0, which is not known")
    index = read(reg.M0) & _INDEX_MASK if is_indexing else read(reg.M0)
    cases: dict[int, dict[int, Expr]] = defaultdict(dict)
    for last in range(_INDEX_MASK + 1 if is_indexing else reg.VGPR_COUNT + 1):
        meaning = meaning_of(instruction, setting._replace(m0=last))
        effects = RaisedEffects(instruction, setting, meaning)
        for place, value, _ in meaning.assignments:
            if type(place) is not Registers or effects.runners is Runners.ACTIVE:
                raise Unraisable(LiftReason.MODE, "its operands depend on m0, which is not known")
            for register, word in enumerate(_within(value, granted).fields(32), place.first):
                if granted >> register & 1:
                    cases[register][last] = word
        if not meaning.assignments or (effects.reads | effects.writes) & ~granted:
            break
    index = index.with_(Op.UMIN, last)
    return Meaning(
        tuple(
            Assignment(Registers(r), _chosen(index, sorted(each.items()), r, last), r >= reg.VGPR0)
            for r, each in cases.items()
        )
    )


def _within(expr: Expr, granted: int) -> Expr:
    """A VGPR past the allocation reads the first."""
    if expr.op is Op.READ and expr.value >= reg.VGPR0:
        is_inside = not reg.span(expr.value, expr.width // 32) & ~granted
        return expr if is_inside else read(reg.VGPR0, expr.width // 32)
    return Expr(expr.op, expr.width, tuple(_within(a, granted) for a in expr.args), expr.value)


def _chosen(index: Expr, cases: list[tuple[int, Expr]], register: int, last: int) -> Expr:
    def among(cases: list[tuple[int, Expr]]) -> Expr:
        if len(cases) == 1:
            return cases[0][1]
        half = len(cases) // 2
        return index.ult(cases[half][0]).select(among(cases[:half]), among(cases[half:]))

    if len(cases) > _MOST_IN_A_ROW:
        known = dict(cases)
        return among([(n, known.get(n) or read(register)) for n in range(last + 1)])
    value = read(register)
    for number, case in cases:
        value = index.eq(number).select(case, value)
    return value


def _opaque() -> Unraisable:
    return Unraisable(LiftReason.OPAQUE, "gfxflow does not know exactly what it does")
