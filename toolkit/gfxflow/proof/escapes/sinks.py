"""Sinks: equations for the code that gets out where a holder of an address is read."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum, auto

from gfxflow.machine.abi import RETURN_ADDRESS
from gfxflow.machine.registers import SGPR_COUNT
from gfxflow.proof.sites import NO_LINK, OutsideEntry
from gfxflow.proof.solver import walks
from gfxflow.proof.solver.code.paths import CALLS, ENTRY
from gfxflow.proof.solver.domain.arithmetic import compute
from gfxflow.proof.solver.domain.conditions import Condition, given
from gfxflow.proof.solver.domain.memory import Memory
from gfxflow.proof.solver.domain.values import (
    ENTRY_EXEC,
    PICKED,
    WORD,
    Deferred,
    Entry,
    Lane,
    Location,
    Low,
    Row,
    Unknown,
    Value,
    inputs_of,
    is_flag,
    is_load,
    is_lossless,
    is_lost,
    is_symbolic,
    lane_of,
    paired_offset,
)
from gfxflow.proof.solver.engine import Steps, ask
from gfxflow.proof.solver.equations import calls, context, reaching
from gfxflow.proof.solver.procedures import Procedure
from gfxflow.semantics.expressions import Op


class Doubt(Enum):
    HIDDEN = auto()  # a limit has hidden some of the values
    NOT_ALWAYS = auto()  # some path brings no address, which voids the sink


Exposed = list[OutsideEntry | Doubt]


def exposed_code(memory: Memory, low: Value, high: Value | None = None) -> list[OutsideEntry]:
    """Return the code that a low half gives access to. Its high half may say that it is far."""
    if type(low) is not Low:
        return []
    whole = None if high is None else paired_offset(low, high)
    addresses = memory.addresses_with_low_half(low.offset) if whole is None else [whole]
    found = (code for address in addresses for code in memory.code_exposed_by(address))
    return [OutsideEntry(code, RETURN_ADDRESS) for code in found]


def read(
    procedure: Procedure, index: int, location: Location, unless: Value | None
) -> Steps[Exposed]:
    """What escapes as an instruction reads a location, but for what its result ``unless`` keeps."""
    rows = yield from calls.in_active_lane(procedure, index, (Entry(location),))
    exposed = yield from _exposed_in(procedure, rows)
    if not exposed or (unless is not None and PICKED in map(lane_of, inputs_of(unless))):
        return exposed

    # Ask again together with what may clear the address: its high half, or the result.
    values = _with_neighbour(location) if unless is None else (Entry(location), unless)
    rows = yield from calls.concrete(
        procedure, (yield from calls.in_active_lane(procedure, index, values))
    )
    if any(type(row[0]) is Unknown for row in rows):
        return exposed
    if unless is not None:
        # A load is done with its address if what it gives is known.
        loads = is_load(unless)
        rows = {
            (a,): None for a, b in rows if (type(b) is Unknown if loads else type(b) is not Low)
        }
    return (yield from _exposed_in(procedure, rows))


def read_on_every_path(
    procedure: Procedure, index: int, location: Location, unless: Value | None
) -> Steps[Exposed]:
    """The same, if no path brings anything but an address."""
    if (yield from ask(_has_other_source, procedure, index, location)):
        return [Doubt.NOT_ALWAYS]
    rows = yield from calls.in_active_lane(procedure, index, (Entry(location),))
    if not all(type(value) is Low or is_symbolic(value) for (value,) in rows):
        return [Doubt.NOT_ALWAYS]
    if not all(type(value) is Low for (value,) in (yield from calls.concrete(procedure, rows))):
        return [Doubt.NOT_ALWAYS]
    return (yield from read(procedure, index, location, unless))


def _has_other_source(procedure: Procedure, index: int, location: Location) -> Steps[list[bool]]:
    """Has a row if copies alone lead back to something other than a get-PC or a link.

    That settles most locations without working out what they hold.
    """
    facts = procedure.facts
    earlier: list[tuple[Procedure, int, Location]] = []
    rest: list[int] = []
    for writer in walks.back(procedure, index, facts.def_use.writing((location,)), rest=rest):
        if writer == ENTRY:
            callers = () if location == procedure.link else procedure.solver.read(procedure.callers)
            if None in callers:
                return [True]
            earlier += [(caller, call, location) for caller, call in callers]
        elif facts.paths.control[writer] in CALLS:
            if location != calls.link_of(procedure, writer):
                earlier.append((procedure, writer, location))
        else:
            for effect in (yield from context.effects_at(procedure, writer)):
                rule = effect.rule(location)
                value = Entry(location) if rule is None else rule.value
                if type(value) in (int, Unknown) or effect.picks_lane or not is_lossless(value):
                    return [True]
                earlier += [(procedure, writer, p) for p in inputs_of(value) if not is_flag(p)]
    for question in (*earlier, *((procedure, point, location) for point in rest)):
        if (yield from ask(_has_other_source, *question)):
            return [True]
    return []


def read_in_any_lane(procedure: Procedure, index: int, location: Location) -> Steps[Exposed]:
    rows = yield from reaching.before(procedure, index, (location,), None)
    return (yield from _exposed_in(procedure, rows))


def returned_to(procedure: Procedure, index: int) -> Steps[Exposed]:
    """Where outside code that is jumped to returns, other than to the procedure's caller."""
    rows = yield from reaching.transformed(procedure, index, _with_neighbour(RETURN_ADDRESS), None)
    link = Entry(procedure.link) if procedure.link is not None else None
    exposed = yield from _exposed_in(procedure, (row for row in rows if row[0] != link))
    return [e._replace(link=NO_LINK) if isinstance(e, OutsideEntry) else e for e in exposed]


def computed(procedure: Procedure, index: int, value: Value) -> Steps[Exposed]:
    """The code that one result of an instruction gives access to."""
    rows = yield from calls.in_active_lane(procedure, index, (value,))
    return (yield from _exposed_in(procedure, rows))


def loaded_from(procedure: Procedure, index: int, load: Deferred) -> Steps[Exposed]:
    """The code that a load's address gives access to, unless what it loads is known."""
    low, _, by, offset = load.arguments[:4]
    displacement = offset & WORD if type(offset) is int else offset
    rows = yield from calls.in_active_lane(procedure, index, (low, by, load))
    found = yield from calls.concrete(procedure, rows)
    places = (
        compute(Op.ADD, (compute(Op.ADD, (base, step)), displacement))
        for base, step, word in found
        if type(word) is Unknown
    )
    return [entry for place in places for entry in exposed_code(procedure.facts.memory, place)]


def in_idle_lane(procedure: Procedure, index: int, location: Location) -> Steps[Exposed]:
    """The code that a location may expose in a lane that an instruction does not run for.

    Lanes that were idle on entry already are the caller's to follow.
    """
    lane = lane_of(location) or 0
    found = []
    for half in procedure.facts.mask_halves(index, lane):
        idle = Condition(lane, half)
        idle = given(idle, idle.exec, False)
        if procedure.link is not None:
            idle = given(idle, ENTRY_EXEC, True)
        rows = yield from reaching.before(procedure, index, (location,), idle)
        found += yield from _exposed_in(procedure, rows)
    return found


def _with_neighbour(location: Location) -> Row:
    if type(location) is int and location % 2 == 0 and location < SGPR_COUNT:
        return Entry(location), Entry(location + 1)
    if type(location) is Lane and location.lane < 0:
        return Entry(location), Entry(Lane(location.register + 1, location.lane))
    return (Entry(location),)


def _exposed_in(procedure: Procedure, rows: Iterable[Row]) -> Steps[Exposed]:
    memory = procedure.facts.memory
    candidates = [r for r in rows if type(r[0]) is Low or is_symbolic(r[0]) or is_lost(r[0])]
    found: Iterable[Row] = yield from calls.concrete(procedure, candidates)
    hidden = [Doubt.HIDDEN] if any(is_lost(row[0]) for row in found) else []
    return [*hidden, *(entry for row in found for entry in exposed_code(memory, *row))]
