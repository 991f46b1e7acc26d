"""What an instruction does to each location, as rules over what the locations held before."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

from gfxflow.isa.instruction import Access, AccessKind, Instruction
from gfxflow.machine.abi import ARGUMENTS, CallingConvention
from gfxflow.machine.registers import (
    AGPR0,
    FLAT_SCRATCH_HI,
    FLAT_SCRATCH_LO,
    REGISTER_COUNT,
    SCC,
    VGPR0,
    VGPR_BANK_SIZE,
)
from gfxflow.proof.sites import Reason
from gfxflow.proof.solver.domain.values import (
    EACH,
    MODES,
    PICKED,
    WORD,
    Deferred,
    Entry,
    Frame,
    Lane,
    Location,
    Slot,
    Unknown,
    Value,
    deferred,
    is_bitwise,
)

OVERWRITTEN = Unknown(Reason.OVERWRITTEN)
INDEXED = Unknown(Reason.INDEXED)
_LOADED = Unknown(Reason.MEMORY)
_CLOBBERED = Unknown(Reason.OUTSIDE_CLOBBER)


class Rule(NamedTuple):
    value: Value
    masked: bool = False
    """Whether only the lanes that exec enables take the value."""


Applied: TypeAlias = tuple[list[Rule | None], tuple[Value, ...], tuple[int, ...]]


class Store(NamedTuple):
    """Bytes of stack that are written. ``words`` are their values, where they are whole words."""

    frame: Frame
    offsets: tuple[int, int]
    size: int
    words: tuple[Value, ...]


@dataclass(eq=False)
class Effect:
    """The rules of one instruction. A location with no rule keeps its value."""

    scalars: dict[int, Value] = field(default_factory=dict)
    vectors: dict[int, Value] = field(default_factory=dict)
    """What each active lane of a vector register, or each bit of a mask, becomes."""
    addressing: dict[int, Value] = field(default_factory=dict)
    """Like ``vectors``, for arithmetic that is followed only on the way to a load."""
    lanes: dict[Lane, Value] = field(default_factory=dict)
    spoiled: dict[int, Value] = field(default_factory=dict)
    """Vector registers of which any lane may change, whatever exec is."""
    store: Store | None = None
    loads: bool = False
    """Whether ``vectors`` are loaded from an address that may be that of a table."""
    picks_lane: bool = False
    """Whether a scalar is read from the first active lane."""
    unfollowed: set[int] = field(default_factory=set)
    """Registers that are read to an end that no rule describes."""
    maybe_written: set[int] = field(default_factory=set)
    """Registers that become unknown although their old value may well survive."""
    _applied: dict[tuple[Location, ...], Applied] = field(default_factory=dict)
    _rules: dict[Location, Rule | None] = field(default_factory=dict)

    @cached_property
    def combines_masks(self) -> bool:
        """Whether a scalar result is a bitwise function with no constant operand."""
        return any(
            is_bitwise(value) and int not in map(type, value.arguments)
            for value in self.scalars.values()
        )

    @property
    def moves_stack(self) -> bool:
        return FLAT_SCRATCH_LO in self.scalars or FLAT_SCRATCH_HI in self.scalars

    def rule(self, location: Location) -> Rule | None:
        try:
            return self._rules[location]
        except KeyError:
            rule = self._rules[location] = self._find_rule(location)
            return rule

    def applied_to(self, locations: tuple[Location, ...]) -> Applied:
        """Return some locations' rules, their new values, and the lanes in which exec decides."""
        if (applied := self._applied.get(locations)) is None:
            rules = list(map(self.rule, locations))
            pairs = list(zip(locations, rules, strict=True))
            values = tuple([Entry(place) if rule is None else rule.value for place, rule in pairs])
            lanes = [
                place.lane
                for place, rule in pairs
                if rule and rule.masked and not isinstance(place, int)
            ]
            applied = self._applied[locations] = rules, values, tuple(dict.fromkeys(lanes))
        return applied

    def _find_rule(self, location: Location) -> Rule | None:
        if isinstance(location, int):
            return Rule(self.scalars[location]) if location in self.scalars else None
        if isinstance(location, Slot):
            return self._slot_rule(location)
        register, lane = location
        if register < VGPR0:
            if register in self.vectors:
                return Rule(in_lane(self.vectors[register], lane), masked=True)
            written = register in self.scalars or register + 1 in self.scalars
            return Rule(OVERWRITTEN) if written else None
        if register in self.vectors:
            return Rule(in_lane(self.vectors[register], lane), masked=True)
        if register in self.spoiled:
            return Rule(self.spoiled[register])
        if location in self.lanes:
            return Rule(self.lanes[location])
        if lane == PICKED and any(written.register == register for written in self.lanes):
            return Rule(OVERWRITTEN)
        return None

    def _slot_rule(self, slot: Slot) -> Rule | None:
        if self.moves_stack:
            return None if slot.frame.resource else Rule(OVERWRITTEN)
        store = self.store
        if store is None or store.frame != slot.frame:
            return None
        distances = {at - start for at, start in zip(slot.offsets, store.offsets, strict=True)}
        if not any(-4 < distance < store.size for distance in distances):
            return None
        word, rest = divmod(distances.pop(), 4)
        if distances or rest or word >= len(store.words):
            # Other lanes' bytes lie between a lane's words, so a stray store may hit them too.
            return Rule(OVERWRITTEN)
        return Rule(in_lane(store.words[word], slot.lane), masked=True)

    def outputs(self) -> Iterator[tuple[Location, Value]]:
        """Yield each written location with its value; vector ones are in lane `EACH`."""
        yield from self.scalars.items()
        yield from self.lanes.items()
        for register, value in self.vectors.items():
            yield Lane(register, EACH), value
        if (store := self.store) is not None:
            for word, value in enumerate(store.words):
                yield Slot(store.frame, shifted(store.offsets, 4 * word), EACH), value


@dataclass(eq=False)
class OutsideEffect(Effect):
    """What outside code may do under the calling convention, having been left a link."""

    link: int | None = None
    convention: CallingConvention = field(kw_only=True)

    def _find_rule(self, location: Location) -> Rule | None:
        if isinstance(location, Slot):
            return None
        register = location if isinstance(location, int) else location.register
        if register in MODES:
            return Rule(0)
        if self.link is not None and register - self.link in (0, 1):
            return Rule(_CLOBBERED)
        if location in self.convention.stack_resource:
            # The stack's buffer resource survives, but serves only to tell frames apart.
            return Rule(deferred("kept", Entry(location)))
        if self.convention.clobbered >> register & 1 or register in self.convention.stack_resource:
            return Rule(_CLOBBERED, masked=register >= VGPR0)
        return None


def is_argument(location: Location) -> bool:
    """Whether the calling convention passes arguments and results in a location."""
    if isinstance(location, Slot):
        return False
    return bool(ARGUMENTS >> (location if isinstance(location, int) else location.register) & 1)


def shifted(offsets: tuple[int, int], narrow: int, wide: int | None = None) -> tuple[int, int]:
    return offsets[0] + narrow, offsets[1] + (narrow if wide is None else wide)


def in_lane(value: Value, lane: int) -> Value:
    """Return a vector rule's value for one lane."""
    if type(value) is Entry:
        return Entry(location_in_lane(value.location, lane))
    if type(value) is Deferred:
        return value._replace(arguments=tuple(in_lane(a, lane) for a in value.arguments))
    return value


def location_in_lane(location: Location, lane: int) -> Location:
    if isinstance(location, int) or location.lane != EACH:
        return location
    return location._replace(lane=lane)


class Operands:
    """An instruction's operands as values, under one setting of the VGPR banks."""

    def __init__(self, instruction: Instruction, banks: int | None, wave_size: int) -> None:
        self.instruction = instruction
        self.wave_size = wave_size
        self.banks = banks

    def of_part(self, part: Instruction) -> Operands:
        return Operands(part, self.banks, self.wave_size)

    def __contains__(self, role: str) -> bool:
        return role in self.instruction.operands

    def register(self, role: str) -> int | None:
        operand = self.instruction.operands.get(role)
        if operand is None or operand.register is None:
            return None
        return self._banked(operand.register, operand.bank_shift)[0]

    def count(self, role: str) -> int:
        return self.instruction.operands[role].count

    def word(self, role: str, word: int = 0, lane: int = EACH) -> Value:
        """Return 32 bits of an operand: a constant, or an `Entry` of its register."""
        operand = self.instruction.operands[role]
        register = self.register(role)
        if register is None:
            return OVERWRITTEN if operand.value is None else operand.value >> 32 * word & WORD
        if register >= VGPR0:
            return Entry(Lane(register + word, lane))
        return Entry(register + word) if register < SCC else OVERWRITTEN

    def registers(self, access: Access, reach: tuple[int, ...] | None = None) -> list[int]:
        """Return what an access may touch. ``reach`` holds the values that m0 may have."""
        firsts = self._banked(access.register, access.bank_shift)
        if access.kind is AccessKind.INDEXED:
            file = range(VGPR0, REGISTER_COUNT) if access.register >= VGPR0 else range(SCC)
            firsts = [first + step for first in firsts for step in reach or ()]
            if not firsts or max(firsts) + access.count > min(file.stop, file.start + 256):
                return list(file)
        return [first + word for first in firsts for word in range(access.count)]

    def _banked(self, register: int, shift: int | None) -> list[int]:
        if shift is None or not VGPR0 <= register < AGPR0:
            return [register]
        banks = range(4) if self.banks is None else [self.banks >> shift & 3]
        return [register + bank * VGPR_BANK_SIZE for bank in banks]


# These, and transposing loads, may write lanes that exec does not enable.
_IGNORING_EXEC = ("v_mfma", "v_smfmac", "v_wmma", "v_swmmac", "v_writelane")


def unknown_effect(operands: Operands, reach: tuple[int, ...] | None = None) -> Effect:
    """Return the effect of an instruction of which only the reads and writes are known."""
    instruction = operands.instruction
    effect = Effect()
    words = instruction.op.split("_")
    any_lane = instruction.op.startswith(_IGNORING_EXEC) or any(
        word.rstrip("0123456789") == "tr" for word in words
    )
    loads = "load" in words or "read" in words or "atomic" in words
    for access in instruction.writes:
        value = INDEXED if access.kind is AccessKind.INDEXED else _LOADED if loads else OVERWRITTEN
        for register in operands.registers(access, reach):
            if access.kind is not AccessKind.FULL or any_lane:
                effect.maybe_written.add(register)
            if register < VGPR0:
                effect.scalars[register] = value
            else:
                (effect.spoiled if any_lane else effect.vectors)[register] = value
    for access in instruction.reads:
        effect.unfollowed.update(operands.registers(access, reach))
    return effect
