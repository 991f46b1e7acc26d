"""One run of the solver over an object: the procedures that it has found, and their problems."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from gfxflow.flow.program import Program
from gfxflow.proof.sites import Problem
from gfxflow.proof.solver.code.facts import CodeFacts
from gfxflow.proof.solver.domain.memory import Memory
from gfxflow.proof.solver.limits import Limits
from gfxflow.proof.solver.procedures import Procedure


class Analysis:
    def __init__(self, program: Program) -> None:
        self.limits = Limits()
        self.solver = self.limits.solver
        self.facts = CodeFacts(program, Memory(program.image, self.solver.assume))
        self.limits.allow_for(len(self.facts.code), len(self.facts.paths.site_indices))
        self.procedures: dict[tuple[int, int | None], Procedure] = {}
        """By entry and link."""
        self.inert: Mapping[int, tuple[int, int]] = {}
        """Kernel entries that need not be followed, as `inert_entries` gives them."""
        self.problems: set[Problem] = set()
        self.leaves = False
        """Whether any site hands control to outside code, or is unresolved."""

    def runs(self) -> Iterator[tuple[int, int]]:
        """Yield the start and stop of each run of instructions that a procedure reaches."""
        return (run for procedure in self.procedures.values() for run in procedure.runs())

    @contextmanager
    def further_questions(self, budget: int, tracing: bool = False) -> Iterator[None]:
        """Allow more equations after the proof, and forget them, so that no answer has a past."""
        with self.solver.temporarily(tracing), self.limits.renewed(budget):
            yield
