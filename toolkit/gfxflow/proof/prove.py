"""The proof of one code object: solve its equations, then give each site its verdict."""

from __future__ import annotations

from collections.abc import Container
from functools import partial

from gfxflow.binary.elf.image import Image, SymbolKind
from gfxflow.collector import collector_paused
from gfxflow.flow.program import Program
from gfxflow.machine.abi import RETURN_ADDRESS
from gfxflow.proof.escapes.following import Follower
from gfxflow.proof.result import ProofResult
from gfxflow.proof.sites import OutsideEntry
from gfxflow.proof.solver.analysis import Analysis
from gfxflow.proof.solver.code.constant_branches import Decision, constant_branches
from gfxflow.proof.solver.discovery import enter
from gfxflow.proof.solver.inert import inert_entries
from gfxflow.proof.verdicts import conclude

_ATTEMPTS = 3  # at deciding branches, before all keep both arms


def prove(program: Program) -> ProofResult:
    """Bound the destinations of every call, return and indirect jump, as docs/proofs.md says."""
    with collector_paused():
        return conclude(_solved(program), partial(_solved, program))


def _solved(program: Program) -> Analysis:
    """Take constant branches to have one arm, and start again if control enters their code."""
    analysis = Analysis(program)
    # Where control cannot go astray, it makes no difference which arm is taken.
    decisions = constant_branches(analysis.facts) if analysis.facts.paths.hazards() else {}
    for attempt in range(1, _ATTEMPTS + 2):
        analysis.facts.decide({branch: each.taken for branch, each in decisions.items()})
        _solve(program, analysis)
        if (held := _still_holding(decisions, analysis)) == decisions:
            break
        analysis, decisions = Analysis(program), held if attempt < _ATTEMPTS else {}
    return analysis


def _still_holding(decisions: dict[int, Decision], analysis: Analysis) -> dict[int, Decision]:
    if not decisions:
        return {}
    entered = {analysis.facts.code.index_of(address) for address in analysis.inert}
    for procedure in analysis.procedures.values():
        entered.update(procedure.landings, [procedure.entry])
    return {
        branch: decision
        for branch, decision in decisions.items()
        if entered.isdisjoint(range(decision.start + 1, branch + 1))
    }


def _solve(program: Program, analysis: Analysis) -> None:
    image = program.image
    kernels = {kernel.entry for kernel in image.kernels}
    starts = sorted(
        kernels | {k.preload_entry for k in image.kernels if k.preload_entry is not None}
    )
    analysis.inert = inert_entries(program, analysis.facts, starts)
    exposed = [*analysis.facts.memory.exposed_by_data(), *_exported_code(image, kernels)]
    entries = [OutsideEntry(address, None) for address in starts if address not in analysis.inert]
    entries += [OutsideEntry(address, RETURN_ADDRESS) for address in exposed]
    follower = Follower(analysis)
    entered: set[OutsideEntry] = set()
    while entries := [entry for entry in dict.fromkeys(entries) if entry not in entered]:
        entered.update(entries)
        procedures = [enter(analysis, entry) for entry in entries]
        entries = follower.escaped(filter(None, procedures))


def _exported_code(image: Image, kernels: Container[int]) -> list[int]:
    return [
        symbol.address
        for symbol in image.symbols
        if symbol.exported
        and symbol.kind is not SymbolKind.OBJECT
        and symbol.address not in kernels
        and image.is_code(symbol.address)
    ]
