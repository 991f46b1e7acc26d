"""Reaching values: what some locations hold together at a point of a procedure.

A question is put backwards. The walk stops at each instruction that may write one of the
locations and asks instead about what that instruction reads, until nothing is left to ask or the
entry is reached. The answer is a set of rows in terms of the procedure's entry values. Asking
about locations together is what keeps two halves, a carry and a selector's condition in step.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from gfxflow.isa.instruction import Control
from gfxflow.machine.registers import EXEC_LO
from gfxflow.proof.sites import Assumption, Reason
from gfxflow.proof.solver import walks
from gfxflow.proof.solver.code.paths import CALLS, ENTRY
from gfxflow.proof.solver.domain.arithmetic import BOUNDING, bounded_results, compute, substitute
from gfxflow.proof.solver.domain.conditions import Condition, given, holds_at_entry, rewritten
from gfxflow.proof.solver.domain.effects import INDEXED, OVERWRITTEN, Effect, Rule
from gfxflow.proof.solver.domain.values import (
    PICKED,
    WORD,
    Carry,
    Deferred,
    Entry,
    Lane,
    Location,
    Locations,
    Row,
    Slot,
    Unknown,
    Value,
    inputs_of,
    is_bitwise,
    is_flag,
    lane_of,
)
from gfxflow.proof.solver.engine import Rows, Steps, ask
from gfxflow.proof.solver.equations import calls, context, frames, tables
from gfxflow.proof.solver.limits import MAX_ROWS
from gfxflow.proof.solver.procedures import Procedure
from gfxflow.semantics.expressions import Op
from gfxflow.semantics.modes import INDEXED_DESTINATION

MAX_LOCATIONS = 8
_MAX_CONDITIONS = 24  # at one instruction, for one lane
_MAX_WIDE_QUESTIONS = 32  # at one instruction, about more than a pair
_CONDITIONAL = Control.CONDITIONAL.value
_INLINE_SPAN = 16
_NOTHING_ASKED: Rows[Row] = {(): None}
_PRIVATE_STACK = int(Assumption.PRIVATE_STACK)


def before(
    procedure: Procedure, index: int, locations: Locations, condition: Condition | None
) -> Steps[Rows[Row]]:
    """The values of some locations just before an instruction, where a condition can hold."""
    facts = procedure.facts
    if condition is not None:
        if not condition.table:
            return {}
        place = (procedure, index, condition.lane)
        if not (condition.variables and procedure.limits.admits(place, condition, _MAX_CONDITIONS)):
            condition = None
    if condition is None and not locations:
        return _NOTHING_ASKED
    if procedure.limits.is_exhausted or (
        len(locations) > 2
        and not procedure.limits.admits(("wide", procedure, index), locations, _MAX_WIDE_QUESTIONS)
    ):
        return {(Unknown(Reason.TOO_MANY, index),) * len(locations): None}
    watched = locations if condition is None else (*locations, *condition.variables, condition.exec)
    if facts.has_indexing and (yield from _writes_are_indexed(procedure, index, watched)):
        if condition is not None:
            return (yield from before(procedure, index, locations, None))
        values = tuple(INDEXED if type(p) is Lane else Entry(p) for p in locations)
        return (yield from transformed(procedure, index, values, None))

    stores: list[int] = []
    marks = facts.def_use.writing(watched)
    for slot in watched:
        if type(slot) is Slot:
            if (found := (yield from frames.stores_to(procedure, slot))) is None:
                marks += facts.def_use.stack_writes
            else:
                stores += found
    # That exec is zero on a branch tells which write a pointer comes from. It also makes each
    # path's condition different, and is not needed to see that a lane was saved and restored.
    idle_branches: Rows[int] | None = (
        {} if condition is not None and condition.lane == PICKED else None
    )
    rest: list[int] = []
    writers = walks.back(procedure, index, marks, sorted(stores), idle_branches, rest)
    if len(writers) == 1 and not (rest or condition or procedure.solver.tracing):
        # Remembering each step of a short straight run costs more than repeating it.
        (writer,) = writers
        if writer == ENTRY:
            return dict.fromkeys((yield from at_entry(procedure, locations)))
        if index - index % _INLINE_SPAN <= writer < index and not facts.paths.control[writer]:
            return dict.fromkeys((yield from after(procedure, writer, locations, None)))
    rows: Rows[Row] = {}
    for writer in writers:
        if writer != ENTRY:
            rows.update((yield from ask(after, procedure, writer, locations, condition)))
        elif condition is None or holds_at_entry(condition):
            rows.update((yield from ask(at_entry, procedure, locations)))
    # Where each of many writers can be bypassed, their walks would all be as long as the first.
    for point in rest:
        rows.update((yield from ask(before, procedure, point, locations, condition)))
    if condition is not None:
        for branch in idle_branches or ():
            idle = given(condition, condition.exec, False)
            rows.update((yield from ask(before, procedure, branch, locations, idle)))
    return rows


def at_entry(procedure: Procedure, locations: Locations) -> Steps[Iterable[Row]]:
    """The values of some locations on entry. Being an equation lets evidence lead here."""
    yield from ()
    unset = Unknown(Reason.MEMORY, procedure.entry)
    # Only whole registers are passed on the stack, never single lanes.
    row = tuple([unset if type(p) is Slot and p.lane != PICKED else Entry(p) for p in locations])
    return _flags_spelled_out(locations, [row])


def _writes_are_indexed(procedure: Procedure, index: int, locations: Locations) -> Steps[bool]:
    if not any(type(location) is Lane for location in locations):
        return False
    modes = yield from context.possible_modes(procedure, index)
    return any(mode.possible & INDEXED_DESTINATION for mode in modes)


def after(
    procedure: Procedure, index: int, locations: Locations, condition: Condition | None
) -> Steps[Iterable[Row]]:
    """The values of some locations once an instruction, or the call that it makes, is done."""
    control = procedure.facts.paths.control[index]
    if control in CALLS:
        rows = yield from calls.after_call(procedure, index, locations, condition)
    elif control > _CONDITIONAL:
        reason = Reason.UNDECODABLE if control == Control.INVALID else Reason.UNSUPPORTED
        rows = {(Unknown(reason, index),) * len(locations): None}
    else:
        rows = {}
        for effect in (yield from context.effects_at(procedure, index)):
            rows.update((yield from through(procedure, index, effect, locations, condition)))
    return _flags_spelled_out(locations, rows)


def through(
    procedure: Procedure,
    index: int,
    effect: Effect,
    locations: Locations,
    condition: Condition | None,
) -> Steps[Rows[Row]]:
    """Return the values of some locations after one effect of an instruction."""
    rules, values, lanes = effect.applied_to(locations)
    if effect.combines_masks and not (yield from _has_constant_mask(procedure, index, values)):
        values = tuple(OVERWRITTEN if is_bitwise(value) else value for value in values)
    earlier = condition and (yield from _condition_before(procedure, index, effect, condition))
    if effect.picks_lane and any(map(_is_pick, locations, rules)):
        picked = yield from _through_pick(procedure, index, effect, locations, values, earlier)
        if procedure.link is not None:
            return picked
        # A kernel's VGPRs hold no address on entry, so the blame stops at the pick.
        unset: dict[Value, Value] = {
            v: Unknown(Reason.UNSET, index) for v in effect.scalars.values() if type(v) is Entry
        }
        return {tuple(unset.get(value, value) for value in row): None for row in picked}

    evaluate = tables.loaded if effect.loads and lanes else transformed
    for lane in lanes:
        if not (yield from _is_active(procedure, index, lane)):
            break
    else:
        return (yield from evaluate(procedure, index, values, earlier))
    if len(lanes) > 1:
        # One condition speaks of one lane, so the lanes are asked about apart.
        first = lanes[0]
        chosen = [lane_of(location) == first for location in locations]
        return (
            yield from _apart(procedure, index, effect, locations, chosen, condition, condition)
        )

    (lane,) = lanes
    untouched = tuple(
        Entry(location) if rule is not None and rule.masked else value
        for location, rule, value in zip(locations, rules, values, strict=True)
    )
    halves = procedure.facts.mask_halves(index, lane)
    rows: Rows[Row] = {}
    for case in (
        [earlier] if earlier and earlier.lane == lane else [Condition(lane, h) for h in halves]
    ):
        rows.update((yield from evaluate(procedure, index, values, given(case, case.exec, True))))
        idle = given(case, case.exec, False)
        old = yield from transformed(procedure, index, untouched, idle)
        if lane == PICKED and procedure.link is None:
            # By the active-lanes assumption the lane is not one that has never been written.
            unwritten = {value for value in untouched if value not in values}
            old = {row: None for row in old if unwritten.isdisjoint(row)}
        rows.update(old)
    return rows


def _is_pick(location: Location, rule: Rule | None) -> bool:
    return rule is not None and type(location) is int


def _through_pick(
    procedure: Procedure,
    index: int,
    effect: Effect,
    locations: Locations,
    values: Row,
    condition: Condition | None,
) -> Steps[Rows[Row]]:
    """Follow a v_readfirstlane. Two of them pick one lane only if exec is the same at both."""
    procedure.solver.assumed |= Assumption.ACTIVE_LANES.value
    if condition is not None and condition.lane == PICKED and condition.same_exec:
        return (yield from transformed(procedure, index, values, condition))
    others = [lane_of(location) == PICKED for location in locations]
    if any(others):
        return (yield from _apart(procedure, index, effect, locations, others, condition, None))
    rows: Rows[Row] = {}
    for half in procedure.facts.mask_halves(index, PICKED):
        active = given(Condition(PICKED, half, same_exec=True), EXEC_LO + half, True)
        rows.update((yield from transformed(procedure, index, values, active)))
    return rows


def _apart(
    procedure: Procedure,
    index: int,
    effect: Effect,
    locations: Locations,
    chosen: Sequence[bool],
    *conditions: Condition | None,
) -> Steps[Rows[Row]]:
    """Ask about the chosen locations and the others separately, and combine all answers."""
    answers = []
    for side, condition in zip((True, False), conditions, strict=True):
        part = tuple(place for place, c in zip(locations, chosen, strict=True) if c == side)
        answers.append((yield from through(procedure, index, effect, part, condition)))
    rows: Rows[Row] = {}
    for first, second in product(*answers):
        sides = {True: iter(first), False: iter(second)}
        rows[tuple(next(sides[c]) for c in chosen)] = None
    return rows


def _condition_before(
    procedure: Procedure, index: int, effect: Effect, condition: Condition
) -> Steps[Condition]:
    sources: list[Value] = []
    for variable in condition.variables:
        rule = effect.rule(variable)
        if rule is None:
            sources.append(Entry(variable))
        elif effect.picks_lane or (
            rule.masked and not (yield from _is_active(procedure, index, lane_of(variable) or 0))
        ):
            sources.append(OVERWRITTEN)
        else:
            sources.append(rule.value)
    if any(type(place) is Slot for source in sources for place in inputs_of(source)):
        procedure.solver.assumed |= _PRIVATE_STACK
    if condition.same_exec and (effect.rule(EXEC_LO) or effect.rule(EXEC_LO + 1)):
        condition = condition._replace(same_exec=False)
    return rewritten(condition, tuple(sources))


def _is_active(procedure: Procedure, index: int, lane: int) -> Steps[bool]:
    """Whether a lane is sure to be active because all lanes were just enabled."""
    for half in procedure.facts.mask_halves(index, lane):
        if (yield from ask(_constants_set, procedure, index, EXEC_LO + half)).keys() - {WORD}:
            return False
    return True


def _has_constant_mask(procedure: Procedure, index: int, values: Row) -> Steps[bool]:
    """Whether a bitwise operation on two registers is worth following: lane masks are not."""
    for value in filter(is_bitwise, values):
        for register in inputs_of(value):
            if None not in (yield from ask(_constants_set, procedure, index, register)):
                break
        else:
            return False
    return True


def _constants_set(procedure: Procedure, index: int, location: Location) -> Steps[list[int | None]]:
    """The constants that the last writers of a location set it to, and None for anything else."""
    found: list[int | None] = []
    rest: list[int] = []
    marks = procedure.facts.def_use.writing((location,))
    for writer in walks.back(procedure, index, marks, rest=rest):
        found += yield from _constants_by(procedure, writer, location)
        if None in found:
            return [None]
    for point in rest:
        found += yield from ask(_constants_set, procedure, point, location)
    return found


def _constants_by(procedure: Procedure, writer: int, location: Location) -> Steps[list[int | None]]:
    if writer == ENTRY or procedure.facts.paths.control[writer]:
        return [None]
    rules = [effect.rule(location) for effect in (yield from context.effects_at(procedure, writer))]
    return [rule.value if rule and type(rule.value) is int else None for rule in rules]


class _Plan(NamedTuple):
    inputs: Locations
    is_identity: bool
    reads_stack: bool
    selectors: tuple[int, ...]
    """The positions of the inputs that are a select's flag."""
    only_copies_flags: bool


@lru_cache(maxsize=1 << 14)
def _plan(values: Row) -> _Plan:
    inputs = tuple(dict.fromkeys(place for value in values for place in inputs_of(value)))
    if len(inputs) > 2:  # one order for one set, or loops would permute it
        inputs = tuple(sorted(inputs, key=lambda p: (p, "") if type(p) is int else (-1, repr(p))))
    selects = [v.arguments for v in values if type(v) is Deferred and v.op is Op.SELECT]
    flags = [arguments[0] for arguments in selects]
    selectors = tuple(
        i for i, place in enumerate(inputs) if is_flag(place) and Entry(place) in flags
    )
    is_identity = values == tuple(map(Entry, inputs))
    only_copies = all(arguments[1:] == (1, 0) for arguments in selects)
    return _Plan(inputs, is_identity, Slot in map(type, inputs), selectors, only_copies)


def transformed(
    procedure: Procedure, index: int, values: Row, condition: Condition | None
) -> Steps[Rows[Row]]:
    """Return what some values, given in terms of the locations before an instruction, may be."""
    inputs, is_identity, reads_stack, selectors, only_copies_flags = _plan(values)
    facts = procedure.facts
    if len(inputs) > MAX_LOCATIONS:
        return {(Unknown(Reason.TOO_MANY, index),) * len(values): None}
    if reads_stack:
        procedure.solver.assumed |= _PRIVATE_STACK
    found = yield from before(procedure, index, inputs, condition)
    if is_identity:
        return found
    for position in selectors:  # a carry is of use only to a select that saves it
        kinds = (Unknown, Entry, Deferred) + (Carry,) * (not only_copies_flags)
        found = dict.fromkeys(_with_both_bits(found, position, kinds))
    memory = facts.memory
    rows: Rows[Row] = {}
    for row in found:
        known = dict(zip(inputs, row, strict=True))
        results: list[Value] = []
        choices = None
        for value in values:
            if type(value) is Deferred:
                arguments = [substitute(argument, known, memory) for argument in value.arguments]
                if value.op is Op.LOAD and len(arguments) < 5:
                    arguments.append(index)  # a deferred load remembers whom to blame
                result = compute(value.op, arguments, memory)
                if value.op in BOUNDING and type(result) is not int:
                    options = bounded_results(value.op, arguments)
                    if options and len(rows) <= MAX_ROWS:
                        choices = choices or (len(results), options)
            else:
                result = known[value.location] if type(value) is Entry else value
            if type(result) is Unknown and result.blocker is None:
                result = Unknown(result.reason, index)
            results.append(result)
        if choices is None:
            rows[tuple(results)] = None
            continue
        position, options = choices
        for option in options:
            results[position] = option
            rows[tuple(results)] = None
    return rows


@lru_cache(maxsize=1 << 12)
def _flag_positions(locations: Locations) -> tuple[int, ...]:
    return tuple(position for position, location in enumerate(locations) if is_flag(location))


def _flags_spelled_out(locations: Locations, rows: Iterable[Row]) -> Iterable[Row]:
    """Give an unknown flag both its values, so that all that is selected by it stays in step."""
    for position in _flag_positions(locations):
        rows = _with_both_bits(rows, position, (Unknown, Entry))
    return rows


def _with_both_bits(rows: Iterable[Row], position: int, kinds: tuple[type, ...]) -> list[Row]:
    return [
        (*row[:position], bit, *row[position + 1 :])
        for row in rows
        for bit in ((0, 1) if type(row[position]) in kinds else (row[position],))
    ]
