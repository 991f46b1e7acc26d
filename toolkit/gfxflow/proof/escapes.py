"""Which code addresses escape, and so become entries.

From each get-PC and each link, the locations that may hold the address's low half are followed
forwards. Where one is stored, handed to outside code or read by an operation that loses it, the
reaching values say which addresses those are. A high half alone identifies no address.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple, TypeGuard

from gfxflow.isa.instruction import AccessKind, Control
from gfxflow.proof import calls, context, frames, sinks
from gfxflow.proof.arithmetic import compute, substitute
from gfxflow.proof.effects import (
    RETURN_ADDRESS,
    Effect,
    Rule,
    in_lane,
    is_argument,
    location_in_lane,
)
from gfxflow.proof.paths import CALLS
from gfxflow.proof.procedures import NO_LINK, Procedure
from gfxflow.proof.sinks import Origin
from gfxflow.proof.solver import Rows, Steps
from gfxflow.proof.values import (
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

_FULL, _INDEXED = AccessKind.FULL, AccessKind.INDEXED


class Holder(NamedTuple):
    location: Location
    origin: Origin
    data: Value = 0
    """For `Origin.DATA`, the low half that is held."""


class Exit(NamedTuple):
    site: int
    holder: Holder


def sources(procedure: Procedure) -> Steps[Rows]:
    """Follow every address that a procedure forms."""
    analysis = procedure.analysis
    procedure.waiting.append(analysis.solver.current)
    indices = analysis.get_pc_indices
    for first, last in procedure.runs:
        for index in indices[bisect_left(indices, first) : bisect_right(indices, last)]:
            yield from _follow_get_pc(procedure, index)
    if procedure.link not in (None, NO_LINK):
        for _, held in (yield (_passed_in, procedure, Holder(procedure.link, Origin.LINK))):
            _hand_to_callers(procedure, Holder(held.location, Origin.SPENT))
    return {}


def _follow_get_pc(procedure: Procedure, index: int) -> Steps[None]:
    """Follow a get-PC's result. Most get a constant added at once, which tells code from data."""
    analysis = procedure.analysis
    register = analysis.code.at(index).operands["dst"].register
    following = analysis.paths.next_after(index)
    if register is None or following is None:
        return
    holder = Holder(register, Origin.FORMED)
    use, *others = [*procedure.walk_on([following], analysis.marks.touching(register))] or [None]
    if use and not others and not analysis.paths.control[use] and procedure.has_reached(use):
        low, _ = halves_of(analysis.paths.address_after(index))
        for effect in (yield from context.effects_at(procedure, use)):
            value = effect.scalars.get(register)
            if _is_sum(value) and list(inputs_of(value)) == [register]:
                index, address = use, substitute(value, {register: low}, None)
                if not sinks.exposed_code(analysis.memory, address):
                    holder = Holder(register, Origin.DATA, address)
    analysis.solver.schedule((_formed, procedure, index, holder))


def _formed(procedure: Procedure, index: int, holder: Holder) -> Steps[Rows]:
    """Follow an address that no caller knows of, from after an instruction on."""
    for index_of_exit, returned in (yield from _onwards(procedure, index, holder)):
        for caller in _hand_to_callers(procedure, returned):
            if caller is None:
                _hand_over(procedure, index_of_exit, returned)
    return {}


def _hand_to_callers(procedure: Procedure, holder: Holder) -> Rows:
    solver = procedure.analysis.solver
    callers = solver.read(procedure.callers)
    for caller in callers:
        if caller is not None:
            solver.schedule((_formed, *caller, holder))
    return callers


def _passed_in(procedure: Procedure, holder: Holder) -> Steps[Rows]:
    """Where an address that a procedure is entered with is held when it returns."""
    return (yield from _from_points(procedure, [procedure.entry], holder))


def _onwards(procedure: Procedure, index: int, holder: Holder) -> Steps[Rows]:
    paths = procedure.analysis.paths
    points = paths.branches_out_of(index, index, index - 1) if paths.control[index] else []
    if (following := paths.next_after(index)) is not None:
        points.append(following)
    return (yield from _from_points(procedure, points, holder))


def _from_points(procedure: Procedure, points: list[int], holder: Holder) -> Steps[Rows]:
    exits: Rows = {}
    for index in procedure.walk_on(points, procedure.analysis.marks.touching(holder.location)):
        if not _only_overwrites(procedure, index, holder.location):
            exits.update((yield (_meeting, procedure, index, holder)))
    return exits


def _only_overwrites(procedure: Procedure, index: int, location: Location) -> bool:
    if type(location) is not int:
        return False
    instruction = procedure.analysis.code.at(index)
    return any(
        w.kind is _FULL and w.register <= location < w.register + w.count
        for w in instruction.writes
    ) and not any(
        r.kind is _INDEXED or r.register <= location < r.register + r.count
        for r in instruction.reads
    )


def _meeting(procedure: Procedure, index: int, holder: Holder) -> Steps[Rows]:
    """The exits that an address reaches from an instruction that may do something with it."""
    if not procedure.has_reached(index):  # it follows a call that is not known to return
        procedure.waiting.append(procedure.analysis.solver.current)
        return {}
    control = procedure.analysis.paths.control[index]
    holders: Rows = {}
    if control in CALLS:
        holders = yield from _at_call(procedure, index, holder)
    elif not control or control == Control.CONDITIONAL:
        for effect in (yield from context.effects_at(procedure, index)):
            holders.update((yield from _at_effect(procedure, index, effect, holder)))
    elif control == Control.JUMP:
        return (yield from _at_jump(procedure, index, holder))
    else:
        _read(procedure, index, holder)
    exits: Rows = {}
    for later in holders:
        exits.update((yield from _onwards(procedure, index, later)))
    return exits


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


def _at_jump(procedure: Procedure, index: int, holder: Holder) -> Steps[Rows]:
    solver = procedure.analysis.solver
    location = holder.location
    is_target = _is_target(procedure, index, location)
    if is_target:
        holder = Holder(location, Origin.SPENT)
    targets = solver.read(procedure.sites[index])
    exits = yield from _from_points(procedure, [t for t in targets if t is not None], holder)
    ways_out = solver.read(procedure.exits)
    leaves = (index, True) in ways_out
    if leaves and location == RETURN_ADDRESS and not is_target:
        # Outside code returns there.
        procedure.analysis.sinks.append((sinks.returned_to, procedure, index))
    elif leaves or None in targets:
        _hand_over(procedure, index, holder)
    if (leaves or (index, False) in ways_out) and type(location) is not Slot:
        exits[Exit(index, holder)] = None
    return exits


def _at_call(procedure: Procedure, index: int, holder: Holder) -> Steps[Rows]:
    solver = procedure.analysis.solver
    location = holder.location
    link = calls.link_of(procedure, index)
    if holder.origin is Origin.DATA or (link is not None and location in (link, link + 1)):
        return {}
    holders: Rows = {}
    for callee in solver.read(procedure.sites[index]):
        if type(location) is Slot:
            if callee is None or solver.read(callee.exits):
                holders[holder] = None
        elif callee is None:
            if location == RETURN_ADDRESS and not _is_target(procedure, index, location):
                procedure.analysis.sinks.append((sinks.returned_to, procedure, index))
            elif not _is_target(procedure, index, location):
                _hand_over(procedure, index, holder)
            if calls.outside_effect(procedure, link).rule(location) is None:
                holders[holder] = None
        else:
            exits = yield (_passed_in, callee, holder)
            holders.update((returned, None) for _, returned in exits)
    if type(location) is Slot:
        formed = holder.origin is Origin.FORMED and location.lane == PICKED
        if formed and (yield from frames.is_stack_argument(procedure, index, location)):
            _read(procedure, index, holder)
    elif holder not in holders and (yield from _lingers(procedure, index, holder)):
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
    if lane_of(output) == PICKED and lane_of(location) != PICKED:
        if holder.origin is not Origin.FORMED:
            _read(procedure, index, holder)
            return None
        if not (yield sink):
            return None
    if type(location) is Slot:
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
    writers, _, _ = procedure.walk_back(index, analysis.marks.writing(terms), False)
    for writer in writers:
        if not analysis.paths.control[writer]:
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
