"""Locations that may hold the low half of an address, and which results take one from them."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum, auto
from typing import NamedTuple

from gfxflow.proof.solver.domain.effects import location_in_lane
from gfxflow.proof.solver.domain.values import (
    EACH,
    PICKED,
    Deferred,
    Entry,
    Location,
    Value,
    lane_of,
)
from gfxflow.semantics.expressions import Op


class Origin(IntEnum):
    """Why a location holds an address, which decides what it takes to let it escape.

    Where a value is undefined on some path, compiled code computes with whatever was left in its
    register. Addresses that control has used are left everywhere, so those are held to less.
    """

    FRESH = auto()
    """From a get-PC or a table. Any read counts."""
    USED = auto()
    """A link, or the target of a call that was made. Arithmetic counts only on every path."""
    STRAY = auto()
    """A used address that only some paths have put in a whole VGPR. No arithmetic counts."""
    STALE = auto()
    """The target of a jump or a return that was made, or a used address plus a constant. It is no
    argument, and a read counts only if every path brings it."""
    DATA = auto()
    """Of data that leads to no code. Only what is computed from it counts."""


class Holder(NamedTuple):
    location: Location
    origin: Origin
    data: Value = 0
    """For `Origin.DATA`, the low half that is held."""


def lane_taken(value: Value, location: Location) -> int | None:
    """Return the lane of a result that takes something from a location, or None."""
    held = lane_of(location)
    for source in _carried_inputs(value):
        lane = lane_of(source)
        if lane is None or held is None:
            if source == location:
                return PICKED
        elif location_in_lane(_in_each_lane(source), held) == location and (
            lane in (EACH, PICKED, held) or held == PICKED
        ):
            return held
    return None


def _in_each_lane(location: Location) -> Location:
    return location if isinstance(location, int) else location._replace(lane=EACH)


def _carried_inputs(value: Value) -> Iterator[Location]:
    """Yield the inputs of a value, but for those that only give it a carry."""
    if type(value) is Entry:
        yield value.location
    elif type(value) is Deferred and value.op not in (Op.CARRY, Op.BORROW):
        for argument in value.arguments:
            yield from _carried_inputs(argument)
