"""Procedures: the code that is reached from one entry before control returns through its link.

Symbols play no part. Code that two entries lead to (a shared epilogue, the target of a tail
call) belongs to both procedures, and is judged in each with that procedure's values.

Equations learn about a procedure's code through its queries. Each has the equation evaluated
again if its answer may change.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum

from gfxflow.proof.solver.code.def_use import MarkSet
from gfxflow.proof.solver.code.facts import CodeFacts
from gfxflow.proof.solver.code.paths import CALLS
from gfxflow.proof.solver.engine import Node
from gfxflow.proof.solver.limits import Limits


class Way(StrEnum):
    """How a jump takes control out of its procedure."""

    BACK = "back"  # through the link
    OUTSIDE = "outside"  # to outside code, which may return for the procedure
    PAST = "past"  # to an outside caller, through a link other than the procedure's own


class Procedure:
    """``link`` is the register pair that holds the return address; a kernel has none."""

    __slots__ = (
        "bounds",
        "callers",
        "entry",
        "exits",
        "facts",
        "jumps_to",
        "landings",
        "limits",
        "link",
        "relying",
        "sites",
        "solver",
        "suspended",
        "waiting",
        "walkers",
    )

    def __init__(self, facts: CodeFacts, limits: Limits, entry: int, link: int | None) -> None:
        self.facts, self.limits, self.solver = facts, limits, limits.solver
        self.entry = entry
        self.link = link
        self.bounds: list[int] = []
        """Where each run of reached instructions starts and stops, in order."""
        self.sites: dict[int, Node] = {}
        """Where each site goes: a callee or None for outside code; an instruction or a `Way`."""
        self.jumps_to: dict[int, list[int]] = {}
        self.landings: list[int] = []
        """The keys of ``jumps_to``, sorted."""
        self.callers = Node()
        """Rows are (procedure, call), or None for outside code."""
        self.exits = Node()
        """Rows are the jumps by which control may come back to a caller."""
        self.suspended: list[tuple[Procedure, int]] = []
        """Calls whose continuations are reached as soon as an exit is found."""
        self.waiting: list[Node] = []
        """Equations whose walks met code that had not been reached."""
        self.walkers: list[Node] = []
        """Equations whose walks a new jump would change."""
        self.relying: dict[int, list[Node]] = {}
        """By get-PC, the equations that count on no jump landing between it and its own jump."""

    def __repr__(self) -> str:
        return f"<Procedure {self.facts.paths.address[self.entry]:#x}>"

    def runs(self) -> Iterator[tuple[int, int]]:
        """Yield the start and stop of each run of reached instructions."""
        return zip(self.bounds[::2], self.bounds[1::2], strict=True)

    def has_reached(self, index: int) -> bool:
        return bisect_right(self.bounds, index) & 1 == 1

    def flood(self, start: int) -> list[int]:
        """Reach all that direct flow leads to. Return the last instruction of each new run."""
        paths, bounds = self.facts.paths, self.bounds
        lasts = []
        pending = [start]
        while pending:
            first = pending.pop()
            if (position := bisect_right(bounds, first)) & 1:
                continue
            following = bounds[position] if position < len(bounds) else len(paths.control)
            last = paths.end_of_run(first, following - 1)
            joins_left = position > 0 and bounds[position - 1] == first
            joins_right = position < len(bounds) and last + 1 == following
            edges = [first, last + 1][joins_left : 2 - joins_right]
            bounds[position - joins_left : position + joins_right] = edges
            pending += paths.branches_out_of(first, last, last)
            lasts.append(last)
        return lasts

    def marked(self, marks: MarkSet) -> Sequence[int]:
        """Return all the marked instructions."""
        self.waiting.append(self.solver.current)
        return [
            index
            for start, stop in self.runs()
            for index in self.facts.def_use.within(marks, start, stop)
        ]

    def calls(self) -> Sequence[int]:
        self.waiting.append(self.solver.current)
        control = self.facts.paths.control
        return [index for index in self.sites if control[index] in CALLS]

    def callees(self, call: int) -> Iterable[Procedure | None]:
        """Return where a call goes. None stands for outside code."""
        return self.solver.read(self.sites[call])

    def returning_callees(self, call: int) -> Iterable[Procedure | None]:
        read = self.solver.read
        return [to for to in read(self.sites[call]) if to is None or read(to.exits)]

    def ways_out(self, jump: int) -> Sequence[Way]:
        return [to for to in self.solver.read(self.sites[jump]) if type(to) is Way]

    def exit_jumps(self) -> Iterable[int]:
        return self.solver.read(self.exits)
