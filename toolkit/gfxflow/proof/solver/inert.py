"""Kernels with nothing to prove: control stays inside them, and they form no address.

Most kernels are such. Which of their instructions are reached matters only to a few questions, so
they are not followed until one of those is put.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable

from gfxflow.flow.program import Program
from gfxflow.proof.solver.analysis import Analysis
from gfxflow.proof.solver.code.facts import CodeFacts
from gfxflow.proof.solver.discovery import procedure_at


def inert_entries(
    program: Program, facts: CodeFacts, entries: Iterable[int]
) -> dict[int, tuple[int, int]]:
    """Return the entries that are inert, with the first and last address that each may reach."""
    address = facts.paths.address
    starts, ends = (column.tolist() for column in program.enclosures)
    firsts = [address[start] for start in starts]
    hazards = sorted(address[index] for index in (*facts.paths.hazards(), *facts.pc_relative))
    inert = {}
    for entry in entries:
        run = bisect_left(firsts, entry + 1) - 1
        if (
            run >= 0
            and entry <= ends[run]
            and bisect_left(hazards, firsts[run]) == bisect_left(hazards, ends[run] + 1)
            and (entry == firsts[run] or facts.code.index_of(entry) is not None)
        ):
            inert[entry] = firsts[run], ends[run]
    return inert


def follow_inert(analysis: Analysis, first: int, last: int) -> None:
    """Make procedures of the inert kernels that may reach an instruction in ``[first, last]``."""
    address = analysis.facts.paths.address
    for entry, (low, high) in analysis.inert.items():
        if low <= address[last] and address[first] <= high:
            procedure = procedure_at(analysis, bisect_left(address, entry), None)
            analysis.solver.add(procedure.callers, None, 0)
