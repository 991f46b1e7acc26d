"""The solver's reading of an instruction's meaning: a rule for each 32-bit location.

What it cannot follow becomes unknown, and the registers that went into that are ``unfollowed``.
"""

from __future__ import annotations

from typing import NamedTuple

from gfxflow.machine.operations import STACK_SPACES, Space
from gfxflow.machine.registers import EXEC_LO, SCC, VGPR0, span
from gfxflow.proof.solver.domain.arithmetic import SIGN_OF_HIGH, compute
from gfxflow.proof.solver.domain.effects import LOADED, OVERWRITTEN, Effect, Store, shifted
from gfxflow.proof.solver.domain.values import (
    BITWISE,
    EACH,
    PICKED,
    WORD,
    Entry,
    FramePlace,
    Lane,
    Slot,
    Unknown,
    Value,
    deferred,
    halves_of,
    is_load,
    is_lossless,
    is_sum,
)
from gfxflow.semantics.assignments import (
    Address,
    Bytes,
    HardwareField,
    LaneMask,
    Meaning,
    OneLane,
    Registers,
    SomeOf,
)
from gfxflow.semantics.expressions import Expr, Op
from gfxflow.semantics.folding import OPERATORS
from gfxflow.semantics.modes import Setting

Words = list[Value]

_FOLLOWED = OPERATORS.keys() - {Op.SEXT, Op.COUNT_ONES, Op.LEADING_ZEROS, Op.REVERSE}
_CARRIES = (Op.CARRY, Op.BORROW)
_AND_TABLE = 0b1000


class Lookups(NamedTuple):
    """What an instruction's rules depend on, as far as it is known."""

    next_pc: int | None = None
    lane: int | None = None
    """The value of the register that names a lane."""
    frame: FramePlace | None = None
    """Where its stack address points, before its offset is added."""


class _NotFollowed(Exception):
    pass


def lower(meaning: Meaning, setting: Setting, lookups: Lookups, blank: Unknown) -> Effect:
    """Return an instruction's effect. ``blank`` stands for each value that it does not give."""
    lowering = _Lowering(setting, lookups)
    effect = lowering.effect
    effect.unfollowed = effect.may_copy = meaning.opaque_reads
    effect.reads_idle_lanes = meaning.reads_idle_lanes
    for place, value, masked in meaning.assignments:
        match place:
            case Registers():
                lowering.assign(place, value, blank)
            case LaneMask():
                lowering.assign_mask(place, value)
            case OneLane():
                lowering.assign_lane(place, value)
            case SomeOf(registers):
                effect.spoil(registers, blank, masked)
            case Bytes(address):
                lowering.store(address, value)
            case HardwareField():
                lowering.give_up(value)
    return effect


def words_of(expr: Expr, setting: Setting, lookups: Lookups) -> Words:
    """Return an expression in terms of the locations before its instruction, lowest word first."""
    try:
        return _Lowering(setting, lookups).words(expr)
    except _NotFollowed:
        return [OVERWRITTEN] * (expr.width // 32)


def lane_register(meaning: Meaning) -> int | None:
    """Return the register that names the lane which an instruction reads or writes."""
    for place, value, _ in meaning.assignments:
        lane = place.lane if type(place) is OneLane else value.op is Op.IN_LANE and value.args[1]
        if lane and lane.op is Op.READ:
            return int(lane.value)
    return None


def stack_address(meaning: Meaning) -> Address | None:
    """Return an instruction's address if that may be a frame's: one for all lanes."""
    for place, value, _ in meaning.assignments:
        address = place.address if type(place) is Bytes else value.op is Op.LOAD and value.value
        if address and address.space in STACK_SPACES and address.index is None:
            return address
    return None


class _Lowering:
    def __init__(self, setting: Setting, lookups: Lookups) -> None:
        self.effect = Effect()
        self._setting, self._lookups = setting, lookups

    def give_up(self, *exprs: Expr, copies: bool = False) -> None:
        for part in (part for expr in exprs for part in expr.parts()):
            if part.op is Op.READ:
                registers = span(part.value, -(-part.width // 32))
                self.effect.unfollowed |= registers
                self.effect.may_copy |= registers if copies else 0
            elif part.op is Op.IN_LANE:
                self.effect.reads_idle_lanes = True

    def assign(self, place: Registers, value: Expr, blank: Unknown) -> None:
        effect = self.effect
        if place.first == SCC:
            # A comparison reveals no address. Only a carry is of use, to the upper half of a sum.
            effect.scalars[SCC] = self._carry(value)
            return
        words = self._followed(value) or [blank] * place.count
        for register, word in enumerate(words, place.first):
            if register < VGPR0:
                effect.scalars[register] = word
            elif is_load(word) or (is_lossless(word) and not is_sum(word)):
                effect.vectors[register] = word
            else:  # following all vector arithmetic would mean following most of a kernel
                effect.vectors[register], effect.addressing[register] = blank, word
                self.give_up(value)
        if value.op is Op.INSERT:  # the rest of the register survives
            effect.maybe_written |= span(place.first)

    def assign_mask(self, place: LaneMask, bit: Expr) -> None:
        for word, register in enumerate(range(place.first, place.first + place.count)):
            active = deferred(Op.AND, Entry(EXEC_LO + word), OVERWRITTEN)
            self.effect.scalars[register] = OVERWRITTEN if bit.op in _CARRIES else active
        if bit.op is Op.CARRY:
            self.effect.addressing[place.first] = self._carry(bit)

    def assign_lane(self, place: OneLane, value: Expr) -> None:
        try:
            lane = Lane(place.register, self._lane(place.lane))
            (self.effect.lanes[lane],) = self.words(value)
        except _NotFollowed:
            self.effect.spoil(span(place.register), OVERWRITTEN, masked=False)
            self.give_up(value, copies=True)
            self.give_up(place.lane)

    def store(self, address: Address, value: Expr) -> None:
        self.give_up(*address.parts)
        words: Words = []
        if (place := self._in_frame(address)) is None:
            self.give_up(value, copies=True)
            return
        if place.offsets[0] % 4 or value.width % 32 or value.op is Op.UNKNOWN:
            self.give_up(value, copies=True)
        else:
            words = self._followed(value)
        self.effect.store = Store(*place, value.width // 8, tuple(words))

    def words(self, expr: Expr, lane: int = EACH) -> Words:
        """Return an expression's words. A narrower one is padded with zeros."""
        op, args, count = expr.op, expr.args, -(-expr.width // 32)
        match op:
            case Op.CONSTANT:
                return [expr.value >> 32 * n & WORD for n in range(count)]
            case Op.READ if expr.value >= VGPR0:
                return [Entry(Lane(expr.value + n, lane)) for n in range(count)]
            case Op.READ if expr.value <= SCC:
                return [Entry(expr.value + n) for n in range(count)]
            case Op.PC if self._lookups.next_pc is not None:
                return [*halves_of(self._lookups.next_pc)]
            case Op.MASK_BIT if args[0].op is Op.READ:
                return [Entry(Lane(args[0].value, EACH))]
            case Op.IN_LANE:
                return self.words(args[0], self._lane(args[1]))
            case Op.FIRST_LANE:
                self.effect.picks_lane = True
                return self.words(args[0], PICKED)
            case Op.LOAD if not expr.width % 32:
                return self._load(expr.value, count)
            case Op.ZEXT:
                return [*self.words(args[0]), 0][:count]
            case Op.SEXT if not expr.width % 32:
                return self._sign_extended(args[0])[:count]
            case Op.EXTRACT:
                return [self._field(expr)]
            case Op.CONCAT if all(arg.width % 32 == 0 for arg in args):
                return [word for arg in args for word in self.words(arg)]
            case Op.SELECT:
                (flag,), *arms = map(self.words, args)
                return [compute(op, (flag, *pair)) for pair in zip(*arms, strict=True)]
            case Op.TABLE if (expr.value, len(args), expr.width) == (_AND_TABLE, 2, 32):
                op = Op.AND
        if op not in _FOLLOWED or args[0].width % 32:
            raise _NotFollowed
        operands = list(map(self.words, args))
        if args[0].width == 32 or op in BITWISE:
            return [compute(op, column) for column in zip(*operands, strict=True)]
        return _on_pairs(op, *operands)

    def _followed(self, expr: Expr) -> Words:
        try:
            return self.words(expr)
        except _NotFollowed:
            self.give_up(expr, copies=expr.op is Op.IN_LANE)
            return []

    def _carry(self, bit: Expr) -> Value:
        if bit.op not in _CARRIES or len(bit.args) > 2:
            return OVERWRITTEN
        try:
            return self.words(bit)[0]
        except _NotFollowed:
            return OVERWRITTEN

    def _lane(self, selector: Expr) -> int:
        lane = self._lookups.lane if selector.constant is None else selector.constant
        wave_size = self._setting.wave_size
        if lane is None or (lane & 32 and not wave_size):
            raise _NotFollowed
        return lane % (wave_size or 64)

    def _field(self, expr: Expr) -> Value:
        word, start = divmod(expr.value, 32)
        if start + expr.width > 32:
            raise _NotFollowed
        source = self.words(expr.args[0])[word]
        source = compute(Op.SHR, (source, start)) if start else source
        if start + expr.width == 32:
            return source
        return compute(Op.AND, (source, (1 << expr.width) - 1))

    def _sign_extended(self, part: Expr) -> Words:
        is_low_half = part.op is Op.EXTRACT and (part.value, part.width) == (0, 16)
        if is_low_half and self._setting.traits.pc_bits == 48:
            word = compute(SIGN_OF_HIGH, self.words(part.args[0])[:1])
        else:
            word, rest = self.words(part)[0], 32 - part.width
            word = compute(Op.SAR, (compute(Op.SHL, (word, rest)), rest)) if rest else word
        return [word, compute(Op.SAR, (word, 31))]

    def _in_frame(self, address: Address) -> FramePlace | None:
        if (place := self._lookups.frame) is None:
            return None
        return FramePlace(place.frame, shifted(place.offsets, address.offset))

    def _load(self, address: Address, count: int) -> Words:
        """A load gives known words only from a frame, or from read-only data."""
        if address.space in STACK_SPACES:
            self.give_up(*address.parts)
            if (place := self._in_frame(address)) is None or place.offsets[0] % 4:
                may_be_stack = (
                    address.resource is None or not self._setting.traits.architected_scratch
                )
                self.effect.loads_stack_elsewhere = may_be_stack and address.index is None
                return [LOADED] * count
            slots = (Slot(place.frame, shifted(place.offsets, 4 * n), EACH) for n in range(count))
            return list(map(Entry, slots))
        base = self.words(address.base)
        index = 0 if address.index is None else self.words(address.index)[0]
        if address.scale > 1:
            index = compute(Op.MUL, (index, address.scale))
        self.effect.loads = address.space is not Space.SCALAR
        return [deferred(Op.LOAD, *base, index, address.offset + 4 * n) for n in range(count)]


def _on_pairs(op: Op, a: Words, b: Words, *_: Words) -> Words:
    """Split a 64-bit sum or shift as a compiler would, so that the carry shows."""
    if op in (Op.ADD, Op.SUB):
        upper, out = (Op.ADDC, Op.CARRY) if op is Op.ADD else (Op.SUBB, Op.BORROW)
        return [compute(op, (a[0], b[0])), compute(upper, (a[1], b[1], compute(out, (a[0], b[0]))))]
    if op is not Op.SHL or type(by := b[0]) is not int or by % 64 > 31:
        raise _NotFollowed
    if not by % 64:
        return a
    crossing = compute(Op.SHR, (a[0], 32 - by % 64))
    return [compute(op, (a[0], by)), compute(Op.OR, (compute(op, (a[1], by)), crossing))]
