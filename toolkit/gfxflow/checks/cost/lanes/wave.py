"""What is known of a wave's lanes at one point, and how an instruction's meaning changes it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from gfxflow.checks.cost.lanes.operators import apply, operate, word_of
from gfxflow.checks.cost.lanes.patterns import Irregular, LanePattern, Value, joined, ones, uniform
from gfxflow.flow.registers.masks import LaneSets
from gfxflow.machine import registers as reg
from gfxflow.machine.operations import Space
from gfxflow.semantics.assignments import Assignment, Bytes, LaneMask, OneLane, Registers, SomeOf
from gfxflow.semantics.expressions import Expr, Op, read, unknown

ANY_WORD = uniform(32)
LAST_SPLIT = -1
"""The key of the bit by which exec was last narrowed."""

_LOGIC = (Op.AND, Op.OR, Op.XOR, Op.NOT)
_SETTLING = {Op.AND: LanePattern(0, (0,)), Op.OR: LanePattern(0, (1,))}
_MASK_OPS = (*_LOGIC, Op.READ, Op.CONSTANT, Op.SELECT)
_ACROSS_LANES = (Op.FROM_LANE, Op.TO_LANE, Op.MATRIX)
_WITHIN_EXEC = {count: read(reg.EXEC_LO, count) & unknown(32 * count) for count in (1, 2)}
_SHARED_MEMORY = (Space.SCALAR, Space.GLOBAL, Space.LDS)


class Activity(Enum):
    """Whether exec has lanes."""

    NONE = auto()
    SOME = auto()
    ANY = auto()


class StackPlace(NamedTuple):
    bases: int
    offset: int
    size: int


class WaveState(NamedTuple):
    """A scalar that is not among the values is any number. A vector that is not is irregular."""

    values: Mapping[int, LanePattern]
    unknown: int
    """The irregular vectors of which it is not known that they vary."""
    bits: Mapping[int, Value]
    """By a mask's first register, its bit in each lane. That holds as a vector's pattern does."""
    masks: Mapping[int, int]
    stack: Mapping[int, LanePattern]
    stack_bases: int = 0
    """The scalars that its offsets count from."""
    activity: Activity = Activity.ANY

    def among(self, live: int) -> WaveState:
        """Dropping what is dead saves time. With no lanes on, no write ends a vector's life."""
        live |= reg.VECTORS * (self.activity is Activity.NONE)
        live |= reg.EXEC | -1 << reg.REGISTER_COUNT
        return self._replace(
            values={place: each for place, each in self.values.items() if live >> place & 1},
            bits={r: bit for r, bit in self.bits.items() if r == LAST_SPLIT or live >> r & 1},
            masks={place: each for place, each in self.masks.items() if live >> place & 1},
        )

    def join(self, other: WaveState) -> WaveState:
        stack = _joined(self.stack, other.stack) if self.stack_bases == other.stack_bases else {}
        return WaveState(
            _joined(self.values, other.values),
            self.unknown | other.unknown,
            {r: joined(bit, other.bits[r], 1) for r, bit in self.bits.items() if r in other.bits},
            {r: facts & other.masks[r] for r, facts in self.masks.items() if r in other.masks},
            stack,
            self.stack_bases,
            self.activity if self.activity is other.activity else Activity.ANY,
        )


def _joined(a: Mapping[int, LanePattern], b: Mapping[int, LanePattern]) -> dict[int, LanePattern]:
    both = ((place, joined(value, b[place])) for place, value in a.items() if place in b)
    return {place: value for place, value in both if isinstance(value, LanePattern)}


class Places:
    """Numbers what else holds a value, on from the registers."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self.lanes: dict[int, set[int]] = defaultdict(set)

    def lane(self, register: int, lane: int) -> int:
        self.lanes[register].add(place := self._number((register, lane)))
        return place

    def stack_word(self, offset: int) -> int:
        return self._number(("stack", offset))

    def bit(self, mask: int) -> int:
        return self._number(("bit", mask))

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, reg.REGISTER_COUNT + len(self._numbers))


class Wave:
    def __init__(self, state: WaveState, places: Places, size: int) -> None:
        self._places, self._size, self.halves = places, size, size // 32
        self._values, self._unknown, self._bits = (
            dict(state.values),
            state.unknown,
            dict(state.bits),
        )
        self._masks = LaneSets(state.masks, self.halves)
        self._stack, self._bases = dict(state.stack), state.stack_bases
        self.activity = state.activity

    def state(self) -> WaveState:
        registers = self._values, self._unknown, self._bits, self._masks.settled()
        return WaveState(*registers, self._stack, self._bases, self.activity)

    def copy(self) -> Wave:
        return Wave(self.state(), self._places, self._size)

    def narrowing(self, write: Assignment) -> Value | None:
        """Return which lanes a write of all of exec leaves on, unless it may add others."""
        if type(write.place) is LaneMask:
            return self.evaluate(write.value)
        words = {reg.EXEC_LO + half: (write.value, half) for half in range(self.halves)}
        return None if self._masks.keeps_and_adds(words)[1] else self._bit(write.value)

    def stay_together(self) -> None:
        self._bits[LAST_SPLIT] = uniform(1)

    @property
    def last_split(self) -> Value:
        return self._bits.get(LAST_SPLIT, Irregular.VARYING)

    def register(self, register: int) -> Value:
        if not reg.VGPR0 <= register < reg.REGISTER_COUNT:
            return self._values.get(register, ANY_WORD)
        if (value := self._values.get(register)) and self._masks.holds_for_exec(register):
            return value
        return Irregular.UNKNOWN if self._unknown >> register & 1 else Irregular.VARYING

    def evaluate(self, expr: Expr) -> Value:
        op, width = expr.op, expr.width
        match op:
            case Op.CONSTANT:
                return LanePattern(0, (expr.value,))
            case Op.READ if width <= 32:
                return self.register(expr.value) if width == 32 else uniform(width)
            case Op.READ:
                words = tuple(map(self.register, range(expr.value, expr.value + width // 32)))
                return operate(Op.CONCAT, width, (32,) * len(words), words)
            case Op.LANE:
                return LanePattern(0, tuple(range(self._size)))
            case Op.MASK_BIT:
                return self._bit(expr.args[0])
            case Op.COUNT_BELOW:
                return self._count_below(expr)
            case Op.PC | Op.HARDWARE | Op.IN_LANE | Op.FIRST_LANE:
                return uniform(width)
            case Op.UNKNOWN:
                return Irregular.UNKNOWN
        if op in _ACROSS_LANES:
            return Irregular.VARYING
        args = []
        for arg in expr.args:
            args.append(self.evaluate(arg))
            if args[-1] is Irregular.VARYING and (op is not Op.SELECT or len(args) == 1):
                return Irregular.VARYING
        value = apply(expr, args)
        if (
            op is Op.LOAD
            and isinstance(value, LanePattern)
            and expr.value.space not in _SHARED_MEMORY
        ):
            return Irregular.UNKNOWN  # one address may mean other memory in each lane
        return value

    def run(self, assignments: Sequence[Assignment], slot: StackPlace | None) -> list[Value]:
        """Return the values that are written. ``slot`` is where on the stack, if that is known."""
        vectors: dict[int, Value] = {}
        scalars: dict[int, Value] = {}
        masks: dict[int, tuple[Expr, int]] = {}
        bits: dict[int, Value] = {}
        shown: list[Value] = []
        for place, value, is_masked in assignments:
            value = self._from_lane(value)
            match place:
                case Registers(first, count) if first >= reg.VGPR0:
                    words = self._reloaded(slot, count) if slot else self._words(value)
                    vectors.update(
                        enumerate(words if is_masked else [Irregular.VARYING] * count, first)
                    )
                case Registers(first, count):
                    is_mask = count == 2 and value.op in _LOGIC
                    words = [ANY_WORD] * count if is_mask else self._words(value)
                    scalars.update(enumerate(words, first))
                    if value.op in _MASK_OPS and 32 <= value.width <= 64:
                        masks |= {first + n: (value, n) for n in range(count)}
                        bits |= {first: self._bit(value)} if count == self.halves else {}
                case LaneMask(first, count):
                    narrowed = _WITHIN_EXEC[count]
                    scalars |= dict.fromkeys(range(first, first + count), ANY_WORD)
                    masks |= {first + n: (narrowed, n) for n in range(count)}
                    shown.append(bit := self.evaluate(value))
                    bits |= {first: bit} if count == self.halves else {}
                case OneLane(register, lane) if lane.constant is not None:
                    kept = self._places.lane(register, lane.constant % self._size)
                    scalars[kept], masks[kept] = self.evaluate(value), (value, 0)
                    self._values.pop(register, None)
                    shown.append(Irregular.VARYING)
                case OneLane(register):
                    vectors[register] = Irregular.VARYING
                case SomeOf(registers):
                    scalars |= dict.fromkeys(reg.members(registers & ~reg.VECTORS), ANY_WORD)
                    vectors |= dict.fromkeys(
                        reg.members(registers & reg.VECTORS), Irregular.UNKNOWN
                    )
                case Bytes() if slot:
                    self._store(slot, self._words(value))
        for register, word in vectors.items():
            self.set_vector(register, word)
        if scalars:
            shown += self._set_scalars(scalars, masks, bits)
        return [*shown, *vectors.values()]

    def set_vector(self, register: int, value: Value) -> None:
        if register in self._places.lanes:
            self.forget_scalars(self._places.lanes[register])
        if isinstance(value, LanePattern):
            self._values[register] = value
            self._masks.write_vector(register)
        else:
            self._values.pop(register, None)
        if self._unknown or value is Irregular.UNKNOWN:
            self._unknown = (
                self._unknown & ~(1 << register) | (value is Irregular.UNKNOWN) << register
            )

    def forget_scalars(self, places: Iterable[int]) -> None:
        """None of them may be exec."""
        for place in places:
            self._drop(place)
            self._masks.forget(place)

    def forget_stack(self) -> None:
        self._stack = {}

    def call(self, registers: int) -> None:
        """A callee leaves exec as it found it, by the calling convention."""
        self.forget_scalars(reg.members(registers & ~reg.VECTORS & ~reg.EXEC))
        for register in reg.members(registers & reg.VECTORS):
            self.set_vector(register, Irregular.UNKNOWN)
        self._bits[LAST_SPLIT] = Irregular.UNKNOWN
        self.forget_stack()

    def _drop(self, place: int) -> None:
        self._values.pop(place, None)
        for first in range(max(place + 1 - self.halves, 0), place + 1):
            self._bits.pop(first, None)
        if self._bases >> place & 1:
            self.forget_stack()

    def _set_scalars(
        self, scalars: dict[int, Value], masks: dict[int, tuple[Expr, int]], bits: dict[int, Value]
    ) -> list[Value]:
        """Return the bit by which the lanes are split, if exec is written."""
        split: list[Value] = []
        halves = scalars.keys() & range(reg.EXEC_LO, reg.EXEC_LO + self.halves)
        for first, bit in bits.items():
            if isinstance(bit, LanePattern):
                made, _ = masks[first]
                arms = made.args[1:] if made.op is Op.SELECT else (made,)
                is_whole = all(arm.op is Op.CONSTANT for arm in arms)
                self._masks.write_vector(self._places.bit(first), in_all_lanes=is_whole)
        masks = {p: word for p, word in masks.items() if halves or self._masks.is_followed(word[0])}
        if halves:
            masks = dict.fromkeys(halves, (unknown(), 0)) | masks
            keeps, adds = self._masks.keeps_and_adds(masks)
            bit = Irregular.VARYING if adds else bits.get(reg.EXEC_LO, Irregular.VARYING)
            split.append(uniform(1) if keeps else bit)
        if masks:
            self._masks.assign(masks)
        for place, value in scalars.items():
            self._drop(place)
            if place not in masks:
                self._masks.forget(place)
            if isinstance(value, LanePattern) and value.is_uniform and value != ANY_WORD:
                self._values[place] = value
        self._bits |= {first: bit for first, bit in bits.items() if isinstance(bit, LanePattern)}
        if split:
            self._bits[LAST_SPLIT] = split[0]
        return split

    def _words(self, value: Expr) -> list[Value]:
        count = value.width // 32
        if count <= 1:
            return [self.evaluate(value)]
        if value.op is Op.READ:
            return [self.register(value.value + n) for n in range(count)]
        if value.op is Op.CONCAT and not any(part.width % 32 for part in value.args):
            return [word for part in value.args for word in self._words(part)]
        whole = self.evaluate(value)
        words = [word_of(whole, n, value.width) for n in range(count)]
        if value.op is Op.ADD and isinstance(whole, Irregular):
            # Compilers take the low half of a wide sum, and leave its upper addend unset.
            words[0] = operate(Op.ADD, 32, (32, 32), tuple(self._words(a)[0] for a in value.args))
        return words

    def _from_lane(self, value: Expr) -> Expr:
        if value.op is Op.IN_LANE and value.args[0].op is Op.READ:
            register, lane = value.args[0].value, value.args[1].constant
            if lane is not None and register >= reg.VGPR0:
                return read(self._places.lane(register, lane % self._size))
        return value

    def _bit(self, mask: Expr) -> Value:
        if mask.op in _LOGIC:
            bits = tuple(map(self._bit, mask.args))
            if (settling := _SETTLING.get(mask.op)) and settling in bits:
                return settling
            if Irregular.VARYING in bits:
                return Irregular.VARYING
            return operate(mask.op, 1, (1,) * len(bits), bits)
        if mask.op is Op.SELECT:
            return joined(self._bit(mask.args[1]), self._bit(mask.args[2]), 1)
        if mask.op is Op.READ and mask.value == reg.EXEC_LO:
            return LanePattern(0, (1,))
        is_kept = mask.op is Op.READ and mask.value in self._bits
        if is_kept and self._masks.holds_for_exec(self._places.bit(mask.value)):
            return self._bits[mask.value]
        is_known = mask.op is Op.CONSTANT or (mask.op is Op.READ and mask.value in self._values)
        whole = self.evaluate(mask) if is_known else None
        if isinstance(whole, LanePattern) and whole.constant in (0, ones(mask.width)):
            return (
                LanePattern(0, (whole.offsets[0] & 1,))
                if mask.width >= self._size
                else Irregular.VARYING
            )
        return Irregular.VARYING

    def _count_below(self, expr: Expr) -> Value:
        mask = self.evaluate(expr.args[0])
        if not isinstance(mask, LanePattern) or mask.constant is None:
            return Irregular.VARYING
        lanes = mask.constant << 32 * expr.value
        counts = tuple((lanes & ones(lane)).bit_count() for lane in range(self._size))
        return LanePattern(0, counts if any(counts) else (0,))

    def _slots(self, slot: StackPlace) -> list[int]:
        starts = range(slot.offset & -4, slot.offset + slot.size, 4)
        return [self._places.stack_word(start) for start in starts]

    def _reloaded(self, slot: StackPlace, count: int) -> list[Value]:
        if slot.bases != self._bases or slot.offset % 4 or slot.size != 4 * count:
            return [Irregular.UNKNOWN] * count
        return [
            self._stack[place]
            if place in self._stack and self._masks.holds_for_exec(place)
            else Irregular.VARYING
            for place in self._slots(slot)
        ]

    def _store(self, slot: StackPlace, words: list[Value]) -> None:
        if slot.bases != self._bases:
            self._stack, self._bases = {}, slot.bases
        is_whole = not slot.offset % 4 and slot.size == 4 * len(words)
        for number, place in enumerate(self._slots(slot)):
            self._stack.pop(place, None)
            if is_whole and isinstance(word := words[number], LanePattern):
                self._stack[place] = word
                self._masks.write_vector(place)
