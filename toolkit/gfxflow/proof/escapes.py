"""Which code addresses escape, and so become entries.

From each get-PC and each link, the locations that may hold the address's low half are followed
forwards. Where one is stored, handed to outside code or read by an operation that loses it, the
reaching values say which addresses those are. A high half alone identifies no address.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from enum import IntEnum, auto
from typing import NamedTuple

from gfxflow.isa.instruction import AccessKind, Control
from gfxflow.proof import calls, context, frames, sinks
from gfxflow.proof.arithmetic import substitute
from gfxflow.proof.effects import RETURN_ADDRESS, Effect, in_lane, is_argument, location_in_lane
from gfxflow.proof.paths import CALLS
from gfxflow.proof.procedures import NO_LINK, Procedure
from gfxflow.proof.solver import Rows, Steps
from gfxflow.proof.values import (
    EACH,
    INDEXING,
    PICKED,
    Deferred,
    Entry,
    Lane,
    Location,
    Slot,
    Value,
    halves_of,
    inputs_of,
    is_flag,
    lane_of,
)

_FULL, _INDEXED = AccessKind.FULL, AccessKind.INDEXED


class Origin(IntEnum):
    """Why a location holds an address, which decides what it takes to let it escape.

    Compilers read registers that are undefined on some path, and whatever was left in them is
    then read too. So a link, or the target of a jump that has been made, counts as read only
    where no path brings anything but an address.
    """

    FORMED = auto()  # from a get-PC or a table: any read counts, and so does an argument register
    LINK = auto()  # a certain read counts, and so does an argument register
    SPENT = auto()  # control has been there: only a certain read counts


class Holder(NamedTuple):
    location: Location
    origin: Origin


class Exit(NamedTuple):
    site: int
    holder: Holder


def sources(procedure: Procedure) -> Steps[Rows]:
    """Follow every address that a procedure forms."""
    analysis = procedure.analysis
    procedure.waiting.append(analysis.solver.current)
    indices = analysis.get_pc_indices
    for first, last in procedure.runs if indices else ():
        for index in indices[bisect_left(indices, first) : bisect_right(indices, last)]:
            yield from _follow_get_pc(procedure, index)
    if procedure.link not in (None, NO_LINK):
        for _, held in (yield (_passed_in, procedure, Holder(procedure.link, Origin.LINK))):
            _hand_to_callers(procedure, Holder(held.location, Origin.SPENT))
    return {}


def _follow_get_pc(procedure: Procedure, index: int) -> Steps[None]:
    """Follow a get-PC's result, unless it is at once made the address of data with no pointers."""
    analysis = procedure.analysis
    register = analysis.code.at(index).operands["dst"].register
    following = analysis.paths.next_after(index)
    if register is None or following is None:
        return
    uses = list(procedure.walk_on([following], analysis.marks.touching(register)))
    if len(uses) == 1 and not analysis.paths.control[uses[0]] and procedure.has_reached(uses[0]):
        for effect in (yield from context.effects_at(procedure, uses[0])):
            value = effect.scalars.get(register)
            if (
                type(value) is Deferred
                and value.op == "add"
                and list(inputs_of(value)) == [register]
            ):
                low, _ = halves_of(analysis.paths.address_after(index))
                if not sinks.exposed_code(
                    analysis.memory, substitute(value, {register: low}, None)
                ):
                    return
                index = uses[0]
    analysis.solver.schedule((_formed, procedure, index, Holder(register, Origin.FORMED)))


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
    certain = holder.origin is not Origin.FORMED
    procedure.analysis.sinks.append(
        (sinks.escaping, procedure, index, holder.location, certain, unless)
    )


def _hand_over(procedure: Procedure, index: int, holder: Holder) -> None:
    if holder.origin is not Origin.SPENT and is_argument(holder.location):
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
    exits = yield from _from_points(procedure, list(solver.read(procedure.sites[index])), holder)
    ways_out = solver.read(procedure.exits)
    leaves = (index, True) in ways_out
    if leaves and location == RETURN_ADDRESS and not is_target:
        # Outside code returns there.
        procedure.analysis.sinks.append((sinks.returned_to, procedure, index))
    elif leaves:
        _hand_over(procedure, index, holder)
    if (leaves or (index, False) in ways_out) and type(location) is not Slot:
        exits[Exit(index, holder)] = None
    return exits


def _at_call(procedure: Procedure, index: int, holder: Holder) -> Steps[Rows]:
    solver = procedure.analysis.solver
    location = holder.location
    link = calls.link_of(procedure, index)
    if link is not None and location in (link, link + 1):
        return {}
    holders: Rows = {}
    for callee in solver.read(procedure.sites[index]):
        if type(location) is Slot:
            if callee is None or solver.read(callee.exits):
                holders[holder] = None
        elif callee is None:
            if not _is_target(procedure, index, location):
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
    location, origin = holder
    register = location.register if type(location) is Lane else location
    if register in effect.unfollowed or (INDEXING in effect.scalars and type(location) is Lane):
        _read(procedure, index, holder)
    holders: Rows = {}
    for output, value in effect.outputs():
        if is_flag(output) or (lane := _lane_taken(value, location, output)) is None:
            continue
        value, output = in_lane(value, lane), location_in_lane(output, lane)
        if not _is_lossless(value):
            _read(procedure, index, holder, unless=value)
            if effect.loads or not _may_give_address(procedure, value):
                continue
        if lane_of(output) == PICKED and lane_of(location) != PICKED:
            if origin is not Origin.FORMED:
                _read(procedure, index, holder)
                continue
            if not (yield (sinks.escaping, procedure, index, location, False, None)):
                continue
        if type(location) is Slot:
            procedure.analysis.reloaded.add((procedure, location))
        elif type(output) is Slot and output.lane == PICKED:
            sink = (sinks.escaping, procedure, index, location, False, None)
            procedure.analysis.stack_sinks[sink] = procedure, output
        holders[Holder(output, origin)] = None
    rule = effect.rule(location)
    if rule is None or not rule.masked:
        survives = rule is None or lane_of(location) == PICKED
    else:
        survives = holder in holders or (yield from _lingers(procedure, index, holder))
    if survives:
        holders[holder] = None
    return holders


def _lane_taken(value: Value, location: Location, output: Location) -> int | None:
    """Return the lane of an output that takes something from a location, or None."""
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


def _may_give_address(procedure: Procedure, value: Value) -> bool:
    if type(value) is Deferred and value.op == "load":
        return procedure.analysis.memory.has_pointers
    return type(value) is Deferred and value.op == "add"
