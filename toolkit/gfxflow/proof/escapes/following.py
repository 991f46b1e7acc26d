"""Which code addresses escape, and so become entries.

From each get-PC and each link, the locations that may hold the address's low half are followed
forwards. Where one is stored, handed to outside code or read by an operation that loses it, the
reaching values say which addresses those are. A high half alone identifies no address.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple, TypeGuard

from gfxflow.isa.instruction import AccessKind, Control, Instruction
from gfxflow.machine.abi import RETURN_ADDRESS
from gfxflow.proof.escapes import sinks
from gfxflow.proof.escapes.sinks import Origin
from gfxflow.proof.sites import NO_LINK
from gfxflow.proof.solver.domain.arithmetic import compute, substitute
from gfxflow.proof.solver.domain.effects import Effect, Rule, in_lane, is_argument, location_in_lane
from gfxflow.proof.solver.domain.values import (
    EACH,
    INDEXING,
    PICKED,
    WORD,
    Deferred,
    Entry,
    Lane,
    Location,
    Slot,
    Unknown,
    Value,
    halves_of,
    inputs_of,
    is_flag,
    lane_of,
)
from gfxflow.proof.solver.engine import Rows, Steps
from gfxflow.proof.solver.equations import calls, context, frames
from gfxflow.proof.solver.paths import CALLS, ENTRY
from gfxflow.proof.solver.procedures import Procedure, Way

_CONDITIONAL, _JUMP = Control.CONDITIONAL.value, Control.JUMP.value
_FULL, _INDEXED = AccessKind.FULL, AccessKind.INDEXED


class Holder(NamedTuple):
    location: Location
    origin: Origin
    data: Value = 0
    """For `Origin.DATA`, the low half that is held."""


class HeldAtExit(NamedTuple):
    site: int
    holder: Holder


def sources(procedure: Procedure) -> Steps[Rows]:
    """Follow every address that is formed once outside code has entered a procedure."""
    for index, holder in (yield (_left_behind, procedure)):
        _hand_over(procedure, index, holder)
    return {}


def _left_behind(procedure: Procedure) -> Steps[Rows]:
    """The exits that are reached by addresses which no caller knows of."""
    analysis = procedure.analysis
    if analysis.is_exhausted:
        return {}
    starts: Rows = {}
    for index in procedure.calls():
        for callee in procedure.callees(index):
            if callee is not None:
                starts.update(((index, held), None) for _, held in (yield (_left_behind, callee)))
    indices = analysis.get_pc_indices
    for start, stop in procedure.runs():
        for index in indices[bisect_left(indices, start) : bisect_left(indices, stop)]:
            if (first := (yield from _formed_at(procedure, index))) is not None:
                starts[first] = None
    exits = (yield from _follow(procedure, starts)) if starts else {}
    if procedure.link not in (None, NO_LINK):
        for held in (yield (_passed_in, procedure, Holder(procedure.link, Origin.LINK))):
            # Only callers care: to outside code, its own return address is no news.
            exits[HeldAtExit(ENTRY, Holder(held.location, Origin.SPENT))] = None
    return exits


def _formed_at(procedure: Procedure, index: int) -> Steps[tuple[int, Holder] | None]:
    """Return from where on to follow a get-PC's result, and as what.

    Most get a constant added at once, which tells code from data.
    """
    analysis = procedure.analysis
    _, register, additions, target = analysis.formed[index]
    if register is None:
        return None
    address: Value | None = None
    if additions:
        if analysis.image.is_code(target):
            return additions[0], Holder(register, Origin.FORMED)
        index, address = additions[0], halves_of(target)[0]
    else:
        use, *others = procedure.walk_on(index, analysis.marks.touching(register)) or [ENTRY]
        if use != ENTRY and not others and not analysis.paths.control[use]:
            low, _ = halves_of(analysis.paths.address_after(index))
            for effect in (yield from context.effects_at(procedure, use)):
                value = effect.scalars.get(register)
                if _is_sum(value) and list(inputs_of(value)) == [register]:
                    index, address = use, substitute(value, {register: low}, None)
    if address is None or sinks.exposed_code(analysis.memory, address):
        return index, Holder(register, Origin.FORMED)
    return index, Holder(register, Origin.DATA, address)


def _passed_in(procedure: Procedure, holder: Holder) -> Steps[Iterable[Holder]]:
    """Where an address that a procedure is entered with is held when it returns."""
    return [held for _, held in (yield from _follow(procedure, [(ENTRY, holder)]))]


def _follow(procedure: Procedure, starts: Iterable[tuple[int, Holder]]) -> Steps[Rows]:
    """Return the exits that some addresses reach, each from after an instruction."""
    exits: Rows = {}
    pending = [*starts]
    left, met = set(pending), set()
    covered: dict[Holder, dict[int, int]] = defaultdict(dict)
    analysis = procedure.analysis
    for origin, holder in pending:
        if analysis.is_exhausted:
            break
        for index in _stops(procedure, origin, holder, covered[holder]):
            if (index, holder) in met:
                continue
            met.add((index, holder))
            for later in (yield from _meeting(procedure, index, holder, exits)):
                if (index, later) not in left:
                    left.add((index, later))
                    pending.append((index, later))
    analysis.solver.evaluations += (len(pending) + len(met)) // 2
    return exits


def _stops(
    procedure: Procedure, origin: int, holder: Holder, covered: dict[int, int] | None
) -> list[int]:
    """Return the next instructions that may do more with an address than overwrite it."""
    analysis = procedure.analysis
    location, register = holder.location, None
    if type(location) is int:
        register = location
    elif type(location) is Lane and holder.origin is not Origin.FORMED:  # or it may linger
        register = None if analysis.has_banks or analysis.has_indexing else location.register
    return [
        index
        for index in procedure.walk_on(origin, analysis.marks.touching(location), covered)
        if register is None or not _only_overwrites(analysis.code.at(index), register)
    ]


@lru_cache(maxsize=1 << 10)
def _only_overwrites(instruction: Instruction, register: int) -> bool:
    return any(
        w.kind is _FULL and w.register <= register < w.register + w.count
        for w in instruction.writes
    ) and not any(
        r.kind is _INDEXED or r.register <= register < r.register + r.count
        for r in instruction.reads
    )


def _meeting(procedure: Procedure, index: int, holder: Holder, exits: Rows) -> Steps[Rows]:
    """Return where an address is held after an instruction that may do something with it."""
    control = procedure.analysis.paths.control[index]
    if control in CALLS:
        return (yield from _at_call(procedure, index, holder))
    if control == _JUMP:
        return {_at_jump(procedure, index, holder, exits): None}
    holders: Rows = {}
    if not control or control == _CONDITIONAL:
        for effect in (yield from context.effects_at(procedure, index)):
            holders.update((yield from _at_effect(procedure, index, effect, holder)))
    else:
        _read(procedure, index, holder)
    return holders


def _read(procedure: Procedure, index: int, holder: Holder, unless: Value | None = None) -> None:
    if holder.origin is not Origin.DATA:
        procedure.analysis.sinks.append(
            (sinks.escaping, procedure, index, holder.location, holder.origin, unless)
        )


def _hand_over(procedure: Procedure, index: int, holder: Holder) -> None:
    location, origin, _ = holder
    # A link in a lane is where a function keeps its own.
    parked = origin is Origin.LINK and type(location) is Lane
    if origin is not Origin.SPENT and not parked and is_argument(location):
        _read(procedure, index, holder)


def _is_target(procedure: Procedure, index: int, location: Location) -> bool:
    operand = procedure.analysis.code.at(index).operands.get("src0")
    return operand is not None and operand.register == location


def _at_jump(procedure: Procedure, index: int, holder: Holder, exits: Rows) -> Holder:
    location = holder.location
    is_target = _is_target(procedure, index, location)
    if is_target:
        holder = Holder(location, Origin.SPENT)
    ways = procedure.ways_out(index)
    leaves = Way.OUTSIDE in ways
    if leaves and location == RETURN_ADDRESS and not is_target:
        # Outside code returns there.
        procedure.analysis.sinks.append((sinks.returned_to, procedure, index))
    elif leaves or Way.PAST in ways:
        _hand_over(procedure, index, holder)
    if (leaves or Way.BACK in ways) and type(location) is not Slot:
        exits[HeldAtExit(index, holder)] = None
    return holder


def _at_call(procedure: Procedure, index: int, holder: Holder) -> Steps[Rows]:
    location = holder.location
    link = calls.link_of(procedure, index)
    if link is not None and location in (link, link + 1):
        return {}
    if holder.origin is Origin.DATA:
        return {holder: None}
    holders: Rows = {}
    if type(location) is Slot:
        formed = holder.origin is Origin.FORMED and location.lane == PICKED
        if formed and (yield from frames.is_stack_argument(procedure, index, location)):
            _read(procedure, index, holder)
        return {holder: None} if procedure.returning_callees(index) else {}
    for callee in procedure.callees(index):
        if callee is None:
            if location == RETURN_ADDRESS and not _is_target(procedure, index, location):
                procedure.analysis.sinks.append((sinks.returned_to, procedure, index))
            elif not _is_target(procedure, index, location):
                _hand_over(procedure, index, holder)
            if calls.outside_effect(procedure, link).rule(location) is None:
                holders[holder] = None
        else:
            holders.update((yield (_passed_in, callee, holder)))
    if holder not in holders and (yield from _lingers(procedure, index, holder)):
        holders[holder] = None
    return holders


def _lingers(procedure: Procedure, index: int, holder: Holder) -> Steps[bool]:
    """Whether an address may survive a vector write in a lane that is inactive."""
    if holder.origin is not Origin.FORMED or type(holder.location) is int:
        return False
    return bool((yield (sinks.in_idle_lane, procedure, index, holder.location)))


def _at_effect(procedure: Procedure, index: int, effect: Effect, holder: Holder) -> Steps[Rows]:
    """Return where an address is held after an instruction, and note where it may be lost."""
    location, origin, _ = holder
    rule = effect.rule(location)
    if _loses_track(effect, holder, rule):
        _read(procedure, index, holder)
    if origin is Origin.FORMED:
        for total in filter(_is_sum, effect.addressing.values()):
            if _is_lossless(total) and _lane_taken(total, location) is not None:
                procedure.analysis.sinks.append(
                    (sinks.computed, procedure, index, in_lane(total, PICKED))
                )
    holders: Rows = {}
    for output, value in effect.outputs():
        if not is_flag(output) and (lane := _lane_taken(value, location)) is not None:
            value, output = in_lane(value, lane), location_in_lane(output, lane)
            passed = yield from _passed_on(procedure, index, effect, holder, output, value)
            if passed is not None:
                holders[Holder(output, passed, holder.data if passed is Origin.DATA else 0)] = None
    if rule is None or (
        rule.masked and holder not in holders and (yield from _lingers(procedure, index, holder))
    ):
        holders[holder] = None
    return holders


def _loses_track(effect: Effect, holder: Holder, rule: Rule | None) -> bool:
    """Whether an address may live on after an instruction in a way that no rule describes."""
    location, origin, _ = holder
    register = location.register if type(location) is Lane else location
    if register in effect.unfollowed or (INDEXING in effect.scalars and type(location) is Lane):
        return True
    if origin is not Origin.FORMED:
        return False
    if effect.picks_lane and lane_of(location) not in (None, PICKED):
        return True
    one_lane_of_all = rule is not None and not rule.masked and lane_of(location) == PICKED
    return (
        rule is not None
        and type(rule.value) is Unknown
        and (register in effect.maybe_written or one_lane_of_all)
    )


def _passed_on(
    procedure: Procedure, index: int, effect: Effect, holder: Holder, output: Location, value: Value
) -> Steps[Origin | None]:
    """Return as what an output that is made from an address holds one, if it may."""
    analysis = procedure.analysis
    location, origin, _ = holder
    if origin is Origin.DATA:
        return (yield from _from_data(procedure, index, holder, output, value))
    if not _is_lossless(value):
        if not (type(value) is Deferred and value.op in ("add", "sub", "load")):
            _read(procedure, index, holder)
            return None
        _read(procedure, index, holder, unless=value)
        if _is_load(value) and (effect.loads or not analysis.memory.has_pointers):
            return None
    elif origin is not Origin.FORMED and type(value) is Deferred and value.op == "select":
        origin = Origin.SELECTED
    sink = (sinks.escaping, procedure, index, holder.location, holder.origin, None)
    if type(value) is Deferred:
        analysis.changing_sinks.append(sink)
    if lane_of(output) == PICKED and lane_of(location) != PICKED:
        if holder.origin is not Origin.FORMED:
            _read(procedure, index, holder)
            return None
        if not (yield sink):
            return None
    if type(location) is Slot and location.lane == PICKED:
        analysis.reloaded.add((procedure, location))
    elif type(output) is Slot and output.lane == PICKED:
        analysis.stack_sinks[sink] = procedure, output
    return origin


def _from_data(
    procedure: Procedure, index: int, holder: Holder, output: Location, value: Value
) -> Steps[Origin | None]:
    """Plain data leads to code by a constant distance, or by one that is read from that data."""
    if type(output) is not int:
        return None
    if type(value) is not Deferred or value.op == "select":
        return Origin.DATA
    if value.op not in ("add", "load"):
        return None
    distance = value.arguments[-1]
    if type(distance) is int:
        reached = compute("add", (holder.data, distance & WORD))
        if not sinks.exposed_code(procedure.analysis.memory, reached):
            return None
    elif not (yield from _adds_own_word(procedure, index, holder.location, value)):
        return None
    return Origin.FORMED if (yield (sinks.computed, procedure, index, value)) else None


def _adds_own_word(procedure: Procedure, index: int, base: Location, value: Value) -> Steps[bool]:
    """Whether a sum has a term that was loaded through the other, as from a table of offsets."""
    analysis = procedure.analysis
    terms = tuple(place for place in inputs_of(value) if place != base)
    for writer in procedure.walk_back(index, analysis.marks.writing(terms)):
        if writer != ENTRY and not analysis.paths.control[writer]:
            for effect in (yield from context.effects_at(procedure, writer)):
                _, values, _ = effect.applied_to(terms)
                if any(_is_load(word) and base in inputs_of(word) for word in values):
                    return True
    return False


def _lane_taken(value: Value, location: Location) -> int | None:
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
    elif type(value) is Deferred and value.op not in ("carry", "borrow"):
        for argument in value.arguments:
            yield from _carried_inputs(argument)


def _is_lossless(value: Value) -> bool:
    if type(value) is not Deferred:
        return True
    if value.op == "add":
        return type(value.arguments[0]) is Entry and type(value.arguments[1]) is int
    return value.op == "select"


def _is_sum(value: Value | None) -> TypeGuard[Deferred]:
    return type(value) is Deferred and value.op == "add"


def _is_load(value: Value) -> bool:
    return type(value) is Deferred and value.op == "load"
