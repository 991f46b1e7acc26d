"""Procedures: the code that is reached from one entry before control returns through its link.

Symbols play no part. Code that two entries lead to (a shared epilogue, the target of a tail
call) belongs to both procedures, and is judged in each with that procedure's values.

Equations learn about a procedure's code through its queries. Each has the equation evaluated
again if its answer may change.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING

from gfxflow.isa.instruction import Control
from gfxflow.proof.solver import walks
from gfxflow.proof.solver.def_use import MarkSet
from gfxflow.proof.solver.engine import Node, Rows
from gfxflow.proof.solver.paths import CALLS, ENTRY, INTERRUPTING

if TYPE_CHECKING:
    from gfxflow.proof.solver.analysis import Analysis


_JUMP = Control.JUMP.value
_BRANCHES = (Control.BRANCH.value, Control.CONDITIONAL.value)
_NEAR = 16


class Way(StrEnum):
    """How a jump takes control out of its procedure."""

    BACK = "back"  # through the link
    OUTSIDE = "outside"  # to outside code, which may return for the procedure
    PAST = "past"  # to an outside caller, through a link other than the procedure's own


class Procedure:
    """``link`` is the register pair that holds the return address; a kernel has none."""

    __slots__ = (
        "analysis",
        "bounds",
        "callers",
        "entry",
        "exits",
        "jumps_to",
        "landings",
        "link",
        "sites",
        "suspended",
        "waiting",
        "walkers",
    )

    def __init__(self, analysis: Analysis, entry: int, link: int | None) -> None:
        self.analysis = analysis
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

    def __repr__(self) -> str:
        return f"<Procedure {self.analysis.paths.address[self.entry]:#x}>"

    def runs(self) -> Iterator[tuple[int, int]]:
        """Yield the start and stop of each run of reached instructions."""
        return zip(self.bounds[::2], self.bounds[1::2], strict=True)

    def has_reached(self, index: int) -> bool:
        return bisect_right(self.bounds, index) & 1 == 1

    def flood(self, start: int) -> list[int]:
        """Reach all that direct flow leads to. Return the last instruction of each new run."""
        paths, bounds = self.analysis.paths, self.bounds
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

    def walk_back(
        self,
        point: int,
        marks: MarkSet,
        also: Sequence[int] = (),
        idle: Rows | None = None,
        rest: list[int] | None = None,
    ) -> Sequence[int]:
        """Walk back from just before an instruction to the nearest marked ones, calls and `ENTRY`.

        The instructions in ``also``, which is sorted, count as marked. With ``idle``, the walk
        also stops at the branches that lead here only if exec is zero, and puts them there. With
        ``rest``, a walk that has found many may end, and leave there the points to go on from.
        """
        analysis = self.analysis
        paths = analysis.paths
        self.walkers.append(analysis.solver.current)
        if idle is not None:
            marks += analysis.marks.exec_not_zero
        elif not (also or self.jumps_to):
            # Most walks have but one way: between branches, or a few instructions back.
            if paths.spanned[point]:
                first = max(point - _NEAR, 0)
                first = max(paths.landings.rfind(1, first, point + 1), first)
                stop = analysis.marks.last(marks, first, point)
                is_alone = stop >= first
            else:
                position = bisect_left(barriers := paths.barriers, point)
                first = barriers[position - 1] + 1 if position else 0
                stop = analysis.marks.last(marks, first, point)
                is_alone = not paths.spanned[stop]
            if is_alone:
                if stop < self.entry <= point:
                    if stop < first and not paths.resumes_after(stop):
                        return (ENTRY,)
                elif bisect_right(self.bounds, stop) & 1 and (
                    stop >= first or paths.resumes_after(stop)
                ):
                    return (stop,)
        return walks.back_all_ways(self, point, marks, also, idle, rest)

    def only_writer(self, point: int, marks: MarkSet) -> int | None:
        """Return the instruction that `walk_back` gives, if it gives one and nothing else."""
        rest: list[int] = []
        writers = self.walk_back(point, marks, rest=rest)
        return writers[0] if len(writers) == 1 and writers[0] != ENTRY and not rest else None

    def is_straight(self, first: int, last: int) -> bool:
        """Whether a run with no branches is reached, and is entered only at its first."""
        self.walkers.append(self.analysis.solver.current)
        return not (
            first < self.entry <= last
            or not self.has_reached(first)
            or self.analysis.paths.ways_into(first + 1, last)[1]
            or (self.jumps_to and walks.jumps_into(self, first + 1, last))
        )

    def walk_on(
        self, origin: int, marks: MarkSet, covered: dict[int, int] | None = None
    ) -> Sequence[int]:
        """Walk on from after an instruction to the nearest marked ones, sites and unknown words.

        The walk passes over all skips, so it may also stop where no path from here leads. Walks
        that share ``covered`` may leave out what the earlier ones have found.
        """
        analysis = self.analysis
        paths = analysis.paths
        barriers, spanned = paths.barriers, paths.spanned
        points = self._successors(origin)
        if len(points) == 1 and not spanned[first := points[0]]:  # mostly there is but one way
            end = barriers[bisect_left(barriers, first)]
            stop = analysis.marks.first(marks, first, end)
            if (
                not spanned[stop]
                and (stop < end or paths.control[end] in INTERRUPTING)
                and bisect_right(self.bounds, stop) & 1
            ):
                return (stop,)
        return walks.on_all_ways(self, points, marks, {} if covered is None else covered)

    def _successors(self, origin: int) -> list[int]:
        if origin == ENTRY:
            return [self.entry]
        paths = self.analysis.paths
        control = paths.control[origin]
        if control == _JUMP:
            return [to for to in self.analysis.solver.read(self.sites[origin]) if type(to) is int]
        points = paths.branches_out_of(origin, origin, origin - 1) if control in _BRANCHES else []
        return points if origin in paths.section_lasts else [*points, origin + 1]

    def marked(self, marks: MarkSet) -> Sequence[int]:
        """Return all the marked instructions."""
        self.waiting.append(self.analysis.solver.current)
        return [
            index
            for start, stop in self.runs()
            for index in self.analysis.marks.within(marks, start, stop)
        ]

    def calls(self) -> Sequence[int]:
        self.waiting.append(self.analysis.solver.current)
        control = self.analysis.paths.control
        return [index for index in self.sites if control[index] in CALLS]

    def callees(self, call: int) -> Iterable[Procedure | None]:
        """Return where a call goes. None stands for outside code."""
        return self.analysis.solver.read(self.sites[call])

    def returning_callees(self, call: int) -> Iterable[Procedure | None]:
        read = self.analysis.solver.read
        return [to for to in read(self.sites[call]) if to is None or read(to.exits)]

    def ways_out(self, jump: int) -> Sequence[Way]:
        return [to for to in self.analysis.solver.read(self.sites[jump]) if type(to) is Way]

    def exit_jumps(self) -> Iterable[int]:
        return self.analysis.solver.read(self.exits)
