"""Vector loads from tables.

Following all vector arithmetic would mean following most of a kernel. So a load's address is
worked out only from the few instructions that lead straight to it, which is where compilers mask
an index and add it to a table's address.
"""

from __future__ import annotations

from gfxflow.isa.instruction import Control
from gfxflow.machine.registers import EXEC_HI, EXEC_LO
from gfxflow.proof.sites import Reason
from gfxflow.proof.solver import walks
from gfxflow.proof.solver.domain.arithmetic import BOUNDING, bounded_results, substitute
from gfxflow.proof.solver.domain.conditions import Condition, given
from gfxflow.proof.solver.domain.effects import Effect, in_lane
from gfxflow.proof.solver.domain.values import (
    PICKED,
    Deferred,
    Entry,
    Lane,
    Location,
    Row,
    Unknown,
    Value,
    inputs_of,
    lane_of,
)
from gfxflow.proof.solver.engine import Rows, Steps
from gfxflow.proof.solver.equations import context, reaching
from gfxflow.proof.solver.procedures import Procedure
from gfxflow.semantics.expressions import Op

_MAX_STEPS = 12
_MAX_ALTERNATIVES = 256


def loaded(
    procedure: Procedure, index: int, values: Row, condition: Condition | None
) -> Steps[Rows[Row]]:
    """Like `reaching.transformed`, for the values that a vector load gives an active lane."""
    facts = procedure.facts
    is_loaded = [type(value) is Deferred and value.op is Op.LOAD for value in values]
    lanes = {lane_of(location) for value in values for location in inputs_of(value)}
    if not facts.memory.has_pointers or not lanes <= {None, PICKED}:
        unknown = Unknown(Reason.MEMORY, index)
        values = tuple(unknown if load else v for v, load in zip(values, is_loaded, strict=True))
        return (yield from reaching.transformed(procedure, index, values, condition))

    alternatives = [
        tuple(
            value._replace(arguments=(*value.arguments, index))
            if load and type(value) is Deferred
            else value
            for value, load in zip(values, is_loaded, strict=True)
        )
    ]
    point = index
    for _ in range(_MAX_STEPS):
        inputs = tuple(dict.fromkeys(p for row in alternatives for v in row for p in inputs_of(v)))
        if set(map(lane_of, inputs)) - {None} != {PICKED}:
            break
        marks = facts.def_use.writing((*inputs, EXEC_LO, EXEC_HI))
        writer = walks.only_writer(procedure, point, marks)
        if writer is None or facts.paths.control[writer] != Control.NONE:
            break
        effects = yield from context.effects_at(procedure, writer)
        if len(effects) != 1 or not _is_plain(effects[0]):
            break
        earlier = _before(effects[0], inputs, alternatives)
        if len(earlier) > _MAX_ALTERNATIVES:
            break
        alternatives, point = earlier, writer
    if condition is not None and point != index:
        # Exec is the same all along, but the other masks need not be.
        condition = given(Condition(condition.lane, condition.half), condition.exec, True)
    rows: Rows[Row] = {}
    for row in alternatives:
        rows.update((yield from reaching.transformed(procedure, point, row, condition)))
    return rows


def _is_plain(effect: Effect) -> bool:
    writes_exec = EXEC_LO in effect.scalars or EXEC_HI in effect.scalars
    return not (writes_exec or effect.picks_lane or effect.lanes or effect.store)


def _before(effect: Effect, inputs: tuple[Location, ...], alternatives: list[Row]) -> list[Row]:
    """Restate values in terms of what an instruction reads, with a row for each bounded index."""
    known: dict[Location, Value] = {}
    for place in inputs:
        rule = effect.rule(place)
        if type(place) is Lane and place.lane == PICKED and place.register in effect.addressing:
            known[place] = in_lane(effect.addressing[place.register], PICKED)
        else:
            known[place] = Entry(place) if rule is None else rule.value
    cases = [known]
    for place, value in known.items():
        if type(value) is Deferred and value.op in BOUNDING:
            options = bounded_results(value.op, value.arguments) or ()
            cases = [case | {place: option} for case in cases for option in options] or cases
    return [tuple(substitute(v, case, None) for v in row) for row in alternatives for case in cases]
