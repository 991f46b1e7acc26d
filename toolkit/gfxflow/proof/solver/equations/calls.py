"""Values across calls: a callee's summary on the way in, its callers' values on the way out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import product

from gfxflow.machine.abi import RETURN_ADDRESS, calling_convention
from gfxflow.machine.registers import EXEC_LO
from gfxflow.proof.sites import NO_LINK, Assumption, Reason
from gfxflow.proof.solver.domain.arithmetic import substitute
from gfxflow.proof.solver.domain.conditions import Condition, given, rewritten
from gfxflow.proof.solver.domain.effects import OVERWRITTEN, Effect, OutsideEffect
from gfxflow.proof.solver.domain.values import (
    ANY,
    ENTRY_EXEC,
    PICKED,
    WAVE_MODE,
    Entry,
    Foreign,
    Location,
    Locations,
    Row,
    Slot,
    Unknown,
    Value,
    halves_of,
    inputs_of,
    lane_of,
)
from gfxflow.proof.solver.engine import Rows, Steps, ask
from gfxflow.proof.solver.equations import frames, reaching
from gfxflow.proof.solver.procedures import Procedure, Way
from gfxflow.semantics.footprint import TRAP_REGISTERS

_ACTIVE_LANES = Assumption.ACTIVE_LANES.value


def outside_effect(procedure: Procedure, link: int | None) -> Effect:
    facts = procedure.facts
    if (key := (OutsideEffect, link)) not in facts.effects:
        convention = calling_convention(facts.code.traits)
        facts.effects[key] = OutsideEffect(link=link, convention=convention)
    return facts.effects[key]


def link_of(procedure: Procedure, index: int) -> int | None:
    """Return the first register of the pair into which a call writes its continuation."""
    register = procedure.facts.code.at(index).operands["dst"].register
    return None if register is None or TRAP_REGISTERS >> register & 1 else register


def after_call(
    procedure: Procedure, index: int, locations: Locations, condition: Condition | None
) -> Steps[Rows[Row]]:
    rows: Rows[Row] = {}
    for callee in procedure.returning_callees(index):
        if callee is None:
            link = link_of(procedure, index)
            rows.update((yield from _through_outside(procedure, index, link, locations, condition)))
        else:
            rows.update(
                (yield from _through_callee(procedure, index, callee, locations, condition))
            )
    return rows


def _through_outside(
    procedure: Procedure,
    index: int,
    link: int | None,
    locations: Locations,
    condition: Condition | None,
) -> Steps[Rows[Row]]:
    if condition is not None or any(location != WAVE_MODE for location in locations):
        procedure.solver.assumed |= Assumption.CALLING_CONVENTION.value
    effect = outside_effect(procedure, link)
    return (yield from reaching.through(procedure, index, effect, locations, condition))


def summary(
    callee: Procedure, locations: Locations, condition: Condition | None
) -> Steps[Iterable[Row]]:
    """What some locations hold when a procedure returns, in terms of its entry values."""
    solver = callee.solver
    rows = yield from _at_exits(callee, locations, condition)
    if solver.assumed & _ACTIVE_LANES and PICKED in map(lane_of, locations):
        # The lane that the callee picked need not be the one that its caller asks about.
        return {tuple(OVERWRITTEN if _reads_picked(v) else v for v in row): None for row in rows}
    return rows


def _at_exits(
    callee: Procedure, locations: Locations, condition: Condition | None
) -> Steps[Rows[Row]]:
    rows: Rows[Row] = {}
    for index in callee.exit_jumps():
        ways = callee.ways_out(index)
        if Way.BACK in ways:
            rows.update((yield from reaching.before(callee, index, locations, condition)))
        if Way.OUTSIDE in ways:
            rows.update((yield from _through_outside(callee, index, None, locations, condition)))
    return rows


def _reads_picked(value: Value) -> bool:
    return any(lane_of(location) == PICKED for location in inputs_of(value))


def _keeps(procedure: Procedure, index: int, callee: Procedure, location: Location) -> Steps[bool]:
    if type(location) is Slot:
        return (yield from frames.survives_call(procedure, index, callee, location))
    if location == ENTRY_EXEC:
        return True
    rows = yield from ask(summary, callee, (location,), None)
    return len(rows) <= 1 and all(row == (Entry(location),) for row in rows)


def _keeps_exec(callee: Procedure, like: Condition) -> Steps[bool]:
    """Whether a lane is active when a procedure returns exactly if it was on entry."""
    lane = Condition(ANY, like.half)
    for bit in (False, True):
        flipped = given(given(lane, lane.exec, bit), ENTRY_EXEC, not bit)
        if (yield from ask(summary, callee, (), flipped)):
            return False
    return True


def _link_values(procedure: Procedure, index: int, callee: Procedure) -> dict[Location, Value]:
    if callee.link is None or callee.link == NO_LINK:
        return {}
    continuation = procedure.facts.paths.address_after(index)
    return dict(enumerate(halves_of(continuation, link=True), callee.link))


def _through_callee(
    procedure: Procedure,
    index: int,
    callee: Procedure,
    locations: Locations,
    condition: Condition | None,
) -> Steps[Rows[Row]]:
    link = _link_values(procedure, index, callee)
    changed = []
    for location in locations:
        if not (yield from _keeps(procedure, index, callee, location)):
            changed.append(location)
    cases: list[tuple[Condition | None, Condition | None]] = [(None, None)]
    if condition is not None:
        keeps_exec = yield from _keeps_exec(callee, condition)
        sources: list[Value] = []
        for variable in condition.variables:
            if variable == condition.exec:
                kept = keeps_exec
            else:
                kept = variable not in link and (
                    yield from _keeps(procedure, index, callee, variable)
                )
            sources.append(Entry(variable) if kept else OVERWRITTEN)
        condition = rewritten(condition._replace(same_exec=False), tuple(sources))
        cases = [(condition, None)]
        if keeps_exec and condition.lane in map(lane_of, changed):
            # A callee leaves alone the lanes that it is not run for.
            lane = Condition(condition.lane, condition.half)
            cases = [
                (given(condition, lane.exec, bit), given(lane, lane.exec, bit))
                for bit in (False, True)
            ]

    asked = tuple(location for location in changed if type(location) is not Slot)
    rows: Rows[Row] = {}
    for outer, inner in cases:
        for results in (yield from ask(summary, callee, asked, inner)) if asked else [()]:
            for row in (yield from _in_caller(procedure, index, results, link)):
                known = link | dict.fromkeys(changed, OVERWRITTEN)
                known.update(zip(asked, row, strict=True))
                values = tuple([known[p] if p in known else Entry(p) for p in locations])
                if any(map(_reads_picked, row)) and PICKED not in map(lane_of, asked):
                    rows.update((yield from _picked_by_callee(procedure, index, locations, values)))
                else:
                    rows.update((yield from reaching.transformed(procedure, index, values, outer)))
    return rows


def _picked_by_callee(
    procedure: Procedure, index: int, locations: Locations, values: Row
) -> Steps[Rows[Row]]:
    """A callee picks among the lanes that it is called for, whichever its caller asks about."""
    if PICKED in map(lane_of, locations):
        return {(Unknown(Reason.OVERWRITTEN, index),) * len(values): None}
    return (yield from in_active_lane(procedure, index, values))


def _in_caller(
    procedure: Procedure, index: int, values: Row, link: Mapping[Location, Value]
) -> Steps[list[Row]]:
    """Restate values from a callee's entry to just before its call."""
    if not values:
        return [values]
    inputs = dict.fromkeys(location for value in values for location in inputs_of(value))
    choices: list[Iterable[Value]] = []
    for location in inputs:
        if type(location) is Slot:
            slots = yield from frames.slot_in_caller(procedure, index, location)
            choices.append([Entry(slot) if slot else Unknown(Reason.MEMORY) for slot in slots])
        else:
            choices.append([link.get(location, Entry(location))])
    memory = procedure.facts.memory
    return [
        tuple(substitute(value, dict(zip(inputs, choice, strict=True)), memory) for value in values)
        for choice in product(*choices)
    ]


def concrete(procedure: Procedure, rows: Iterable[Row]) -> Steps[Rows[Row]]:
    """Replace entry values in some rows by those that the procedure's callers pass."""
    memory = procedure.facts.memory
    found: Rows[Row] = {}
    for row in rows:
        inputs = tuple(dict.fromkeys(location for value in row for location in inputs_of(value)))
        if not inputs:
            found[row] = None
            continue
        passed_rows = yield from ask(arguments, procedure, inputs)
        procedure.solver.evaluations += len(passed_rows) // 4
        for passed in passed_rows:
            known = dict(zip(inputs, passed, strict=True))
            found[tuple(_blamed(substitute(v, known, memory), procedure) for v in row)] = None
    return found


def _blamed(value: Value, procedure: Procedure) -> Value:
    if type(value) is Unknown and value.blocker is None:
        return Unknown(value.reason, procedure.entry)
    return value


def arguments(procedure: Procedure, locations: Locations) -> Steps[Rows[Row]]:
    """What some locations hold when a procedure is entered, over all who enter it."""
    solver = procedure.solver
    rows: Rows[Row] = {}
    for caller in solver.read(procedure.callers):
        if caller is None:
            rows[tuple(_from_outside(procedure, location) for location in locations)] = None
        else:
            outer, call = caller
            rows.update((yield from ask(passed_by, outer, call, procedure, locations)))
    return rows


def passed_by(
    caller: Procedure, index: int, callee: Procedure, locations: Locations
) -> Steps[Rows[Row]]:
    """What some locations hold as one call enters its callee."""
    link = _link_values(caller, index, callee)
    rows: Rows[Row] = {}
    for values in (yield from _in_caller(caller, index, tuple(map(Entry, locations)), link)):
        rows.update((yield from in_active_lane(caller, index, values)))
    return (yield from concrete(caller, rows))


def in_active_lane(procedure: Procedure, index: int, values: Row) -> Steps[Rows[Row]]:
    """Like `reaching.transformed`, for a picked lane that is active at the instruction."""
    if not any(map(_reads_picked, values)):
        return (yield from reaching.transformed(procedure, index, values, None))
    rows: Rows[Row] = {}
    for half in procedure.facts.mask_halves(index, PICKED):
        active = given(Condition(PICKED, half), EXEC_LO + half, True)
        rows.update((yield from reaching.transformed(procedure, index, values, active)))
    return rows


def _from_outside(procedure: Procedure, location: Location) -> Value:
    if location == WAVE_MODE:
        return 0
    if procedure.link is None:
        return Unknown(Reason.UNSET, procedure.entry)
    if procedure.link == RETURN_ADDRESS and location in (RETURN_ADDRESS, RETURN_ADDRESS + 1):
        procedure.solver.assumed |= Assumption.CALLING_CONVENTION.value
        return Foreign(None, int(location != RETURN_ADDRESS))
    return Unknown(Reason.OUTSIDE_ARGUMENT, procedure.entry)
