"""What a proof says."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock

from gfxflow.flow.arrays import Indices
from gfxflow.flow.transfers import Transfers
from gfxflow.proof.sites import OutsideEntry, Problem, Site, Verdict
from gfxflow.proof.solver.analysis import Analysis
from gfxflow.proof.solver.protected import protected_addresses


class SolvedEquations:
    """Lends the solved analysis to one question at a time, since asking changes it for a while."""

    def __init__(self, analysis: Analysis, solve: Callable[[], Analysis]) -> None:
        self._idle, self._solve, self._lock = [analysis], solve, Lock()

    @contextmanager
    def borrowed(self) -> Iterator[Analysis]:
        """One that a failure or Ctrl-C left half way is not taken back, but solved afresh."""
        with self._lock:
            analysis = self._idle.pop() if self._idle else self._solve()
            yield analysis
            self._idle.append(analysis)


@dataclass(frozen=True, eq=False)
class ProofResult:
    verdict: Verdict
    sites: tuple[Site, ...]
    problems: tuple[Problem, ...]
    transfers: Transfers
    assumptions: tuple[str, ...]
    """All that the reachable sites assume."""
    entries: tuple[OutsideEntry, ...]
    """Kernel entries, exported code and addresses that escape."""
    code_read_as_data: frozenset[int]
    """The addresses of the words of code that a load is known to read."""
    evaluations: int
    """How much work the solver did."""
    equations: SolvedEquations = field(repr=False)
    """For evidence and further questions."""

    @cached_property
    def protected(self) -> Indices:
        with self.equations.borrowed() as analysis:
            return protected_addresses(analysis, self.transfers)
