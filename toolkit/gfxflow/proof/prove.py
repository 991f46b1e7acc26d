"""The proof of one code object: solve its equations, then give each site its verdict."""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from gfxflow.binary.image import SymbolKind
from gfxflow.flow.program import Program
from gfxflow.flow.transfers import CALLER, SiteKind, Transfer, Transfers
from gfxflow.proof import escapes, sinks
from gfxflow.proof.analysis import Analysis
from gfxflow.proof.discovery import BACK_TO_CALLER, Destination, destinations, enter
from gfxflow.proof.effects import RETURN_ADDRESS
from gfxflow.proof.paths import CALLS
from gfxflow.proof.procedures import NO_LINK, Procedure
from gfxflow.proof.result import (
    Assumption,
    Problem,
    ProblemCode,
    ProofResult,
    Reason,
    Site,
    Verdict,
    assumption_names,
)
from gfxflow.proof.values import Low

Exposed = int | sinks.Continuation


def prove(program: Program) -> ProofResult:
    """Bound the destinations of every call, return and indirect jump, as docs/proofs.md says."""
    with _collector_paused():
        analysis = Analysis(program)
        _solve(analysis)
        return _conclude(analysis)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The equations are millions of live objects, which the collector would scan in vain."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _solve(analysis: Analysis) -> None:
    image, solver, memory = analysis.image, analysis.solver, analysis.memory
    kernels = {kernel.entry for kernel in image.kernels}
    preloading = {k.preload_entry for k in image.kernels if k.preload_entry is not None}
    for address in sorted(kernels | preloading):
        enter(analysis, address, None)
        solver.run()
    exposed: list[Exposed] = [*memory.exposed_by_data()]
    exposed += [
        symbol.address
        for symbol in image.symbols
        if symbol.exported
        and symbol.kind is not SymbolKind.OBJECT
        and symbol.address not in kernels
        and image.is_code(symbol.address)
    ]
    entered: set[Exposed] = set()
    followed = 0
    while True:
        for place in dict.fromkeys(place for place in exposed if place not in entered):
            if isinstance(place, sinks.Continuation):
                enter(analysis, place.address, NO_LINK)
            else:
                enter(analysis, place, RETURN_ADDRESS)
            solver.run()
        entered.update(exposed)
        while followed < len(analysis.procedures):
            procedures = list(analysis.procedures.values())[followed:]
            followed += len(procedures)
            for procedure in procedures:
                if procedure.link is not None or analysis.get_pc_indices:
                    solver.solve((escapes.sources, procedure))
        exposed = list(_escaped(analysis))
        if entered.issuperset(exposed):
            return


def _escaped(analysis: Analysis) -> Iterator[Exposed]:
    # A variable on the stack, such as an object's vtable pointer, can be read through its address.
    # So a slot counts as a spill only if it is reloaded, and all who could read it are known.
    variables = [
        key
        for key, slot in analysis.stack_sinks.items()
        if analysis.leaves or slot not in analysis.reloaded
    ]
    # A sink is read only once it has settled, since a later row can void it.
    for key in dict.fromkeys(analysis.sinks + variables):
        rows = analysis.solver.solve(key).rows
        if sinks.UNCERTAIN not in rows:
            yield from rows
    for low in analysis.dropped:
        exposed = sinks.exposed_code(analysis.memory, Low(low))
        yield from (address for address in exposed if analysis.code.index_of(address) is not None)


@dataclass
class _Answers:
    """What the procedures that reach a site say of it."""

    destinations: dict[Destination, None] = field(default_factory=dict)
    assumptions: int = 0
    continues: bool = False


def _gather(analysis: Analysis) -> dict[int, _Answers]:
    paths = analysis.paths
    answers: dict[int, _Answers] = defaultdict(_Answers)
    for procedure in analysis.procedures.values():
        for index, callees in procedure.sites.items():
            node = analysis.solver.nodes[destinations, procedure, index]
            answer = answers[index]
            answer.assumptions |= node.assumptions
            for destination in node.rows:
                if destination == BACK_TO_CALLER:
                    _add_continuations(procedure, answer)
                else:
                    answer.destinations[destination] = None
            if paths.control[index] in CALLS and any(
                c is None or c.exits.rows for c in callees.rows
            ):
                answer.continues = paths.next_after(index) is not None
                if not answer.continues:
                    answer.destinations[Destination(reason=Reason.CONTINUATION, blocker=index)] = (
                        None
                    )
    return answers


def _add_continuations(procedure: Procedure, answer: _Answers) -> None:
    paths = procedure.analysis.paths
    answer.assumptions |= procedure.callers.assumptions
    for caller in procedure.callers.rows:
        if caller is None:
            answer.assumptions |= Assumption.CALLING_CONVENTION.value
            destination = Destination(external=CALLER, from_link=True)
        elif (following := paths.next_after(caller[1])) is None:
            destination = Destination(reason=Reason.CONTINUATION, blocker=caller[1], from_link=True)
        else:
            destination = Destination(paths.address[following], from_link=True)
        answer.destinations[destination] = None


def _site(analysis: Analysis, index: int, answer: _Answers | None) -> Site:
    paths = analysis.paths
    found = answer.destinations if answer else {}
    if paths.control[index] in CALLS:
        kind = SiteKind.CALL
    elif any(d.from_link for d in found) or (
        # With no known value to go by, the pair that the convention returns through decides.
        all(d.reason for d in found) and _reads_return_address(analysis, index)
    ):
        kind = SiteKind.RETURN
    else:
        kind = SiteKind.JUMP
    if answer is None:
        return Site(paths.address[index], kind, Verdict.UNREACHABLE)
    external = {d.external for d in found if d.external is not None}
    site = Site(
        paths.address[index],
        kind,
        Verdict.ASSUMED if answer.assumptions else Verdict.PROVEN,
        tuple(sorted({d.target for d in found if d.target is not None})),
        tuple(sorted(external, key=lambda place: (isinstance(place, str), place))),
        assumption_names(answer.assumptions),
    )
    if failure := next((d for d in found if d.reason), None):
        blocker = paths.address[index if failure.blocker is None else failure.blocker]
        return replace(
            site, verdict=Verdict.UNRESOLVED, assumptions=(), reason=failure.reason, blocker=blocker
        )
    return site


def _reads_return_address(analysis: Analysis, index: int) -> bool:
    instruction = analysis.code.at(index)
    return (
        instruction.op == "s_setpc_b64" and instruction.operands["src0"].register == RETURN_ADDRESS
    )


def _conclude(analysis: Analysis) -> ProofResult:
    paths = analysis.paths
    reached: dict[int, int] = {}
    for procedure in analysis.procedures.values():
        for stretch, first in procedure.reached.items():
            if first < reached.get(stretch, first + 1):
                reached[stretch] = first
    branches, targets, valid = paths.reached_branches(reached)
    problems = analysis.problems | {
        Problem(paths.address[index], ProblemCode.BRANCH, f"no instruction starts at {target:#x}")
        for index, target in zip(branches[~valid].tolist(), targets[~valid].tolist(), strict=True)
    }

    if analysis.solver.evaluations > analysis.max_evaluations:
        message = "the analysis reached its limit of work, so escapes may have been missed"
        problems.add(Problem(paths.address[0], ProblemCode.TOO_COMPLEX, message))

    answers = _gather(analysis)
    if problems or any(d.reason for answer in answers.values() for d in answer.destinations):
        verdict = Verdict.UNRESOLVED
        for answer in answers.values():
            answer.assumptions |= Assumption.OPEN_OBJECT.value
    else:
        assumed = any(answer.assumptions for answer in answers.values())
        verdict = Verdict.ASSUMED if assumed else Verdict.PROVEN
    sites = {index: _site(analysis, index, answers.get(index)) for index in paths.site_indices}

    entries = sorted({paths.address[index] for index, _ in analysis.procedures})
    landings = [target for site in sites.values() for target in site.targets]
    landings += [paths.address[index + 1] for index, answer in answers.items() if answer.continues]
    transfers = {
        site.address: Transfer(
            site.kind, site.targets, site.external, site.reason is None, answers[index].continues
        )
        for index, site in sites.items()
        if index in answers
    }
    protected = np.sort(np.concatenate([targets[valid], np.array(entries + landings, np.int64)]))
    return ProofResult(
        verdict,
        tuple(sites.values()),
        tuple(sorted(problems)),
        protected[np.diff(protected, prepend=-1) != 0],
        Transfers(transfers, tuple(entries)),
        tuple(sorted({name for site in sites.values() for name in site.assumptions})),
        analysis,
    )
