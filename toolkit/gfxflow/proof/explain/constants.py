"""The values that instructions write, where the analysis knows them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from gfxflow.flow.program import Program
from gfxflow.isa.instruction import Control
from gfxflow.machine.registers import EXEC_LO, VGPR0
from gfxflow.proof.explain.wording import value_text
from gfxflow.proof.result import ProofResult
from gfxflow.proof.solver.analysis import Analysis
from gfxflow.proof.solver.domain.effects import OVERWRITTEN, in_lane
from gfxflow.proof.solver.domain.values import PICKED, Row, Unknown, Value, is_symbolic
from gfxflow.proof.solver.engine import Rows, Steps, ask, key_of
from gfxflow.proof.solver.equations import calls, context
from gfxflow.proof.solver.inert import follow_inert
from gfxflow.proof.solver.procedures import Procedure

MAX_EVALUATIONS = 30_000
MAX_VALUES = 4


def known_values(
    program: Program, result: ProofResult, addresses: Iterable[int]
) -> Mapping[tuple[int, int], str]:
    """Return in words what some instructions write, by address and register.

    A register is listed if it gets one of a few constants or addresses on every path. Once
    `MAX_EVALUATIONS` are spent, the remaining instructions are left out.
    """
    code = program.instructions
    indices = {
        index: address
        for address in addresses
        if (index := code.index_of(address)) is not None and code.control[index] == Control.NONE
    }
    if not indices:
        return {}
    with result.equations.borrowed() as analysis:
        return _known_values(analysis, indices)


def _known_values(analysis: Analysis, indices: Mapping[int, int]) -> dict[tuple[int, int], str]:
    first, last = min(indices), max(indices)
    follow_inert(analysis, first, last)
    procedures = [
        procedure
        for procedure in analysis.procedures.values()
        if any(start <= last and first < stop for start, stop in procedure.runs())
    ]
    known: dict[tuple[int, int], str] = {}
    with analysis.further_questions(MAX_EVALUATIONS):
        for index, address in indices.items():
            if analysis.limits.is_exhausted:
                break
            known |= {(address, r): text for r, text in _known_at(procedures, index)}
    return known


def _known_at(procedures: list[Procedure], index: int) -> Iterator[tuple[int, str]]:
    values: dict[int, list[Value]] = defaultdict(list)
    for procedure in procedures:
        if procedure.has_reached(index):
            for written in procedure.solver.solve(key_of(_written, procedure, index)).rows:
                values[written.register].append(written.value)
    for register, found in values.items():
        texts = sorted(set(map(value_text, found)))
        if Unknown not in map(type, found) and len(texts) <= MAX_VALUES:
            yield register, " | ".join(texts)


class _Written(NamedTuple):
    register: int
    value: Value


def _written(procedure: Procedure, index: int) -> Steps[list[_Written]]:
    found = []
    for effect in (yield from context.effects_at(procedure, index)):
        rules = {r: v for r, v in effect.scalars.items() if r < EXEC_LO}
        rules |= {r: in_lane(v, PICKED) for r, v in effect.vectors.items() if r >= VGPR0}
        for register, rule in rules.items():
            values: Rows[Row] = {(rule,): None}
            if effect.loads:
                values = {(OVERWRITTEN,): None}
            elif is_symbolic(rule):
                values = yield from ask(_values_of, procedure, index, rule)
            found += [_Written(register, value) for (value,) in values]
    return found


def _values_of(procedure: Procedure, index: int, rule: Value) -> Steps[Rows[Row]]:
    rows = yield from calls.in_active_lane(procedure, index, (rule,))
    return (yield from calls.concrete(procedure, rows))
