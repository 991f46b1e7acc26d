"""Procedures: the code that is reached from one entry before control returns through its link.

Symbols play no part. Code that two entries lead to (a shared epilogue, the target of a tail
call) belongs to both procedures, and is judged in each with that procedure's values.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from gfxflow.isa.instruction import Control
from gfxflow.proof.marks import EXEC_NOT_ZERO
from gfxflow.proof.paths import CALLS
from gfxflow.proof.solver import Node, Rows

if TYPE_CHECKING:
    from gfxflow.proof.analysis import Analysis

NO_LINK = -2  # the link of a call that discards its continuation: no register's number

_RESUMING = frozenset({*CALLS, Control.INVALID, Control.OTHER_JUMP})
_STOPPING = _RESUMING | {Control.JUMP}
_NEAR = 16


class Procedure:
    """``link`` is the register pair that holds the return address; a kernel has none."""

    __slots__ = (
        "analysis",
        "callers",
        "entry",
        "exits",
        "jumps_to",
        "landings",
        "link",
        "reached",
        "runs",
        "sites",
        "suspended",
        "waiting",
        "walkers",
    )

    def __init__(self, analysis: Analysis, entry: int, link: int | None) -> None:
        self.analysis = analysis
        self.entry = entry
        self.link = link
        self.reached: dict[int, int] = {}
        """The first reached instruction of each stretch."""
        self.runs: list[tuple[int, int]] = []
        """The same as disjoint runs, each a first and a last instruction."""
        self.sites: dict[int, Node] = {}
        """Where each site goes: a callee, an instruction, or None for outside code."""
        self.jumps_to: dict[int, list[int]] = {}
        self.landings: list[int] = []
        """The keys of ``jumps_to``, sorted."""
        self.callers = Node()
        """Rows are (procedure, call), or None for outside code."""
        self.exits = Node()
        """Rows are (site, whether control goes back by way of outside code)."""
        self.suspended: list[tuple[Procedure, int]] = []
        """Calls whose continuations are reached as soon as an exit is found."""
        self.waiting: list[Node] = []
        """Equations whose walks met code that had not been reached."""
        self.walkers: list[Node] = []
        """Equations whose walks a new jump would change."""

    def __repr__(self) -> str:
        return f"<Procedure {self.analysis.paths.address[self.entry]:#x}>"

    def has_reached(self, index: int) -> bool:
        return self.reached.get(bisect_left(self.analysis.paths.ends, index), index + 1) <= index

    def walk_back(
        self, point: int, marks: Iterable[int], by_lane: bool, also: Sequence[int] = ()
    ) -> tuple[Rows, Rows, bool]:
        """Walk back from just before an instruction to the nearest marked ones and calls.

        The instructions in ``also``, which is sorted, count as marked. Return the instructions at
        which the walk stopped; with ``by_lane``, the branches that lead here only if exec is zero;
        and whether it came to the entry.
        """
        analysis = self.analysis
        paths, ops = analysis.paths, analysis.ops
        self.walkers.append(analysis.solver.current)
        if not (by_lane or also or self.jumps_to):
            # Most writers are a few instructions back, with no other way in between.
            straight = max(paths.landings.rfind(1, max(point - _NEAR, 0), point + 1), point - _NEAR)
            stop = analysis.marks.last(marks, max(straight, 0), point)
            if (
                stop >= max(straight, 0)
                and not stop < self.entry <= point
                and self.has_reached(stop)
            ):
                return {stop: None}, {}, False

        barriers = paths.barriers
        writers: Rows = {}
        idle: Rows = {}
        at_entry = incomplete = False
        if by_lane:
            marks = (*marks, EXEC_NOT_ZERO)
        covered: dict[int, int] = {}
        pending = [point]
        while pending:
            top = pending.pop()
            if not self.has_reached(top):
                incomplete = True
                continue
            position = bisect_left(barriers, top)
            first = barriers[position - 1] + 1 if position else 0
            stop = analysis.marks.last(marks, first, top)
            if also and (position := bisect_left(also, top)):
                stop = max(stop, also[position - 1])
            bottom, sources = paths.ways_into(stop + 1, top)
            if covered.get(bottom, -1) >= top:
                continue
            covered[bottom] = top
            if bottom == stop + 1 and (stop >= first or self._resumes_after(stop)):
                if not self.has_reached(stop):
                    incomplete = True
                elif by_lane and ops[stop] == analysis.exec_not_zero:
                    idle[stop] = None
                else:
                    writers[stop] = None
            at_entry = at_entry or bottom <= self.entry <= top
            for source in sources:
                if ops[source] in analysis.writing_branches:
                    incomplete = True
                    if self.has_reached(source):
                        writers[source] = None
                elif by_lane and ops[source] == analysis.exec_zero:
                    idle[source] = None
                else:
                    pending.append(source)
            if self.jumps_to:
                pending += self._jumps_into(bottom, top)
        if incomplete:
            self.waiting.append(analysis.solver.current)
        return writers, idle, at_entry

    def _resumes_after(self, barrier: int) -> bool:
        paths = self.analysis.paths
        return (
            barrier >= 0 and paths.control[barrier] in _RESUMING and bool(paths.next_after(barrier))
        )

    def _jumps_into(self, first: int, last: int) -> list[int]:
        landings = self.landings
        found = landings[bisect_left(landings, first) : bisect_left(landings, last + 1)]
        sources = [source for landing in found for source in self.jumps_to[landing]]
        solver = self.analysis.solver
        for source in sources:
            solver.read(self.sites[source])  # for its assumptions
        return sources

    def walk_on(self, points: list[int], marks: Iterable[int]) -> Rows:
        """Walk on from some instructions to the nearest marked ones, sites and unknown words.

        The walk passes over all skips, so it may also stop where no path from here leads.
        """
        paths = self.analysis.paths
        barriers = paths.barriers
        stops: Rows = {}
        covered: dict[int, int] = {}
        while points:
            first = points.pop()
            end = barriers[bisect_left(barriers, first)]
            stop = self.analysis.marks.first(marks, first, end + 1)
            done = covered.get(stop, stop + 1)
            if done <= first:
                continue
            covered[stop] = first
            last = min(stop, end)
            if stop > first:
                points += paths.branches_out_of(first, min(done, stop) - 1, last)
            if stop <= end or paths.control[end] in _STOPPING:
                stops[last] = None
        return stops
