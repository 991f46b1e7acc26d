"""What an instruction does to each location, as rules over what the locations held before."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

from gfxflow.machine.abi import ARGUMENTS, CallingConvention
from gfxflow.machine.registers import (
    FLAT_SCRATCH_HI,
    FLAT_SCRATCH_LO,
    VGPR0,
    members,
)
from gfxflow.proof.sites import Reason
from gfxflow.proof.solver.domain.arithmetic import KEPT
from gfxflow.proof.solver.domain.values import (
    EACH,
    PICKED,
    WAVE_MODE,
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
LOADED = Unknown(Reason.MEMORY)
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
    loads_stack_elsewhere: bool = False
    """Whether it loads, in all lanes alike, from a place on the stack that is not known."""
    picks_lane: bool = False
    """Whether a scalar is read from the first active lane."""
    starts_indexing: bool = False
    unfollowed: int = 0
    """The set of registers that are read to an end that no rule describes."""
    may_copy: int = 0
    """Those among them whose value may get somewhere unchanged, as into memory."""
    reads_idle_lanes: bool = False
    maybe_written: int = 0
    """The set of registers that become unknown although their old value may well survive."""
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

    def spoil(self, registers: int, value: Unknown, masked: bool) -> None:
        """Note that any bits of some registers may change."""
        self.maybe_written |= registers
        for register in members(registers):
            vectors = self.vectors if masked else self.spoiled
            (self.scalars if register < VGPR0 else vectors)[register] = value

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
        if register == WAVE_MODE:
            return Rule(0)
        if self.link is not None and register - self.link in (0, 1):
            return Rule(_CLOBBERED)
        if location in self.convention.stack_resource:
            # The stack's buffer resource survives, but serves only to tell frames apart.
            return Rule(deferred(KEPT, Entry(location)))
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
