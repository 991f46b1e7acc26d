"""From the solved equations to each site's verdict, and the problems."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator

from gfxflow.flow.transfers import CALLER, SiteKind, Transfer, Transfers
from gfxflow.machine.abi import RETURN_ADDRESS
from gfxflow.proof.result import ProofResult, SolvedEquations
from gfxflow.proof.sites import (
    Assumption,
    OutsideEntry,
    Problem,
    ProblemCode,
    Reason,
    Site,
    Verdict,
    assumption_names,
)
from gfxflow.proof.solver.analysis import Analysis
from gfxflow.proof.solver.code.paths import CALLS
from gfxflow.proof.solver.discovery import BACK_TO_CALLER, Landing, destinations
from gfxflow.proof.solver.engine import key_of
from gfxflow.proof.solver.procedures import Procedure
from gfxflow.semantics.expressions import Op
from gfxflow.semantics.meaning import plain_meaning


class _Answer:
    """What the procedures that reach a site say of it."""

    __slots__ = ("assumptions", "continues", "external", "failure", "from_link", "targets")

    def __init__(self) -> None:
        self.targets: list[int] = []
        self.external: list[int | str] = []
        self.failure: Landing | None = None
        self.from_link = self.continues = False
        self.assumptions = 0

    def add(self, destination: Landing) -> None:
        self.from_link |= destination.from_link
        if destination.target is not None:
            self.targets.append(destination.target)
        elif destination.external is not None:
            self.external.append(destination.external)
        elif destination.reason:
            self.failure = self.failure or destination


def _gather(analysis: Analysis) -> dict[int, _Answer]:
    paths, nodes = analysis.facts.paths, analysis.solver.nodes
    answers: dict[int, _Answer] = defaultdict(_Answer)
    for procedure in analysis.procedures.values():
        for index, callees in procedure.sites.items():
            node = nodes[key_of(destinations, analysis, procedure, index)]
            answer = answers[index]
            answer.assumptions |= node.assumptions
            for destination in node.rows:
                if destination is BACK_TO_CALLER:
                    _add_continuations(procedure, answer)
                else:
                    answer.add(destination)
            if paths.control[index] in CALLS and [
                callee for callee in callees.rows if callee is None or callee.exits.rows
            ]:
                answer.continues = paths.next_after(index) is not None
                if not answer.continues:
                    answer.add(Landing(reason=Reason.CONTINUATION, blocker=index))
    return answers


def _add_continuations(procedure: Procedure, answer: _Answer) -> None:
    paths = procedure.facts.paths
    answer.assumptions |= procedure.callers.assumptions
    answer.from_link = True
    for caller in procedure.callers.rows:
        if caller is None:
            answer.assumptions |= Assumption.CALLING_CONVENTION.value
            answer.external.append(CALLER)
        elif (following := paths.next_after(caller[1])) is None:
            answer.add(Landing(reason=Reason.CONTINUATION, blocker=caller[1]))
        else:
            answer.targets.append(paths.address[following])


def _kind(analysis: Analysis, index: int, answer: _Answer) -> SiteKind:
    if analysis.facts.paths.control[index] in CALLS:
        return SiteKind.CALL
    if answer.from_link:
        return SiteKind.RETURN
    # With no known value to go by, the pair that the convention returns through decides.
    jump = analysis.facts.code.at(index)
    target = plain_meaning(jump, analysis.facts.setting(index)).target
    is_usual = target is not None and (target.op, target.value) == (Op.READ, RETURN_ADDRESS)
    return (
        SiteKind.RETURN if is_usual and not (answer.targets or answer.external) else SiteKind.JUMP
    )


def _site(analysis: Analysis, index: int, answer: _Answer | None) -> Site:
    address = analysis.facts.paths.address
    if answer is None:
        return Site(address[index], _kind(analysis, index, _Answer()), Verdict.UNREACHABLE)
    kind, targets = _kind(analysis, index, answer), tuple(sorted(set(answer.targets)))
    external: tuple[int | str, ...] = ()
    if answer.external:
        external = tuple(sorted(set(answer.external), key=lambda to: (isinstance(to, str), to)))
    if failure := answer.failure:
        blame = failure.reason, address[index if failure.blocker is None else failure.blocker]
        return Site(address[index], kind, Verdict.UNRESOLVED, targets, external, (), *blame)
    verdict = Verdict.ASSUMED if answer.assumptions else Verdict.PROVEN
    names = assumption_names(answer.assumptions)
    return Site(address[index], kind, verdict, targets, external, names)


def conclude(analysis: Analysis, solve_again: Callable[[], Analysis]) -> ProofResult:
    paths = analysis.facts.paths
    problems = analysis.problems | {
        Problem(paths.address[index], ProblemCode.BRANCH, f"no instruction starts at {target:#x}")
        for index, target in paths.bad_branches_in(analysis.runs())
    }
    if analysis.limits.is_exhausted:
        message = "the analysis reached its limit of work, so escapes may have been missed"
        problems.add(Problem(paths.address[0], ProblemCode.TOO_COMPLEX, message))

    answers = _gather(analysis)
    if problems or any(answer.failure for answer in answers.values()):
        verdict = Verdict.UNRESOLVED
        for answer in answers.values():
            answer.assumptions |= Assumption.OPEN_OBJECT.value
    else:
        assumed = any(answer.assumptions for answer in answers.values())
        verdict = Verdict.ASSUMED if assumed else Verdict.PROVEN
    sites = {index: _site(analysis, index, answers.get(index)) for index in paths.site_indices}

    entries = sorted({*analysis.inert, *(paths.address[index] for index, _ in analysis.procedures)})
    transfers = {
        site.address: Transfer(
            site.kind, site.targets, site.external, site.reason is None, answers[index].continues
        )
        for index, site in sites.items()
        if index in answers
    }
    decided = {paths.address[index]: taken for index, taken in analysis.facts.decided.items()}
    return ProofResult(
        verdict,
        tuple(sites.values()),
        tuple(sorted(problems)),
        Transfers(transfers, tuple(entries), decided),
        tuple(sorted({name for site in sites.values() for name in site.assumptions})),
        tuple(_outside_entries(analysis)),
        frozenset(analysis.facts.memory.code_read),
        analysis.solver.evaluations,
        SolvedEquations(analysis, solve_again),
    )


def _outside_entries(analysis: Analysis) -> Iterator[OutsideEntry]:
    yield from (OutsideEntry(address, None) for address in analysis.inert)
    for (index, link), procedure in analysis.procedures.items():
        if None in procedure.callers.rows:
            yield OutsideEntry(analysis.facts.paths.address[index], link)
