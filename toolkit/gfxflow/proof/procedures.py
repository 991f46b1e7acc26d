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
from typing import TYPE_CHECKING, NamedTuple

from gfxflow.isa.instruction import Control
from gfxflow.proof.marks import MarkSet
from gfxflow.proof.paths import CALLS
from gfxflow.proof.solver import Node, Rows

if TYPE_CHECKING:
    from gfxflow.proof.analysis import Analysis

NO_LINK = -2  # the link of a call that discards its continuation: no register's number
ENTRY = -1  # in place of an instruction's index: the procedure's entry

_JUMP = Control.JUMP.value
_RESUMING = frozenset({*CALLS, Control.INVALID.value, Control.OTHER_JUMP.value})
_STOPPING = _RESUMING | {_JUMP}
_BRANCHES = (Control.BRANCH.value, Control.CONDITIONAL.value)
_NEAR = 16
_MAX_MARK_SETS = 256  # whose steps are remembered


class Way(StrEnum):
    """How a jump takes control out of its procedure."""

    BACK = "back"  # through the link
    OUTSIDE = "outside"  # to outside code, which may return for the procedure
    PAST = "past"  # to an outside caller, through a link other than the procedure's own


class Step(NamedTuple):
    """A run of instructions that a walk back passes at once."""

    bottom: int
    is_stopped: bool
    """Whether control falls into the run from an instruction at which the walk stops."""
    sources: Sequence[int]
    """The branches into the run."""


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
        self, point: int, marks: MarkSet, also: Sequence[int] = (), idle: Rows | None = None
    ) -> Sequence[int]:
        """Walk back from just before an instruction to the nearest marked ones, calls and `ENTRY`.

        The instructions in ``also``, which is sorted, count as marked. With ``idle``, the walk
        also stops at the branches that lead here only if exec is zero, and puts them there.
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
                    if stop < first and not self._resumes_after(stop):
                        return (ENTRY,)
                elif bisect_right(self.bounds, stop) & 1 and (
                    stop >= first or self._resumes_after(stop)
                ):
                    return (stop,)
        return self._walk_back_all_ways(point, marks, also, idle)

    def any_writer(self, point: int, marks: MarkSet) -> int | None:
        """Return one of the instructions that `walk_back` gives, at far less cost than all."""
        self.walkers.append(self.analysis.solver.current)
        writers = self._walk_back_all_ways(point, marks, (), None, first_only=True)
        return next((writer for writer in writers if writer != ENTRY), None)

    def _walk_back_all_ways(
        self,
        point: int,
        marks: MarkSet,
        also: Sequence[int],
        idle: Rows | None,
        first_only: bool = False,
    ) -> Sequence[int]:
        analysis = self.analysis
        spanned, bounds = analysis.paths.spanned, self.bounds
        may_leap = not (also or self.jumps_to) and idle is None
        if len(analysis.steps_back) > _MAX_MARK_SETS:
            analysis.steps_back.clear()
        steps = analysis.steps_back.setdefault(marks, {}) if not also else {}
        writers: Rows = {}
        at_entry = incomplete = False
        covered: dict[int, int] = {}
        pending = [point]
        while pending and not (first_only and writers):
            top = pending.pop()
            if not bisect_right(bounds, top) & 1:
                incomplete = True
                continue
            if may_leap and not spanned[top]:
                top = self._leap_back(top, marks)
            if (step := steps.get(top)) is None:
                step = steps[top] = self._step_back(top, marks, also)
            bottom, is_stopped, sources = step
            if covered.get(bottom, -1) >= top:
                continue
            covered[bottom] = top
            if is_stopped:
                if not bisect_right(bounds, stop := bottom - 1) & 1:
                    incomplete = True
                elif idle is not None and analysis.code.at(stop).op == "s_cbranch_execnz":
                    idle[stop] = None
                else:
                    writers[stop] = None
            at_entry = at_entry or bottom <= self.entry <= top
            for source in sources:
                if source in analysis.writing_branches:
                    incomplete = True
                    if self.has_reached(source):
                        writers[source] = None
                elif idle is not None and source in analysis.exec_zero_branches:
                    idle[source] = None
                else:
                    pending.append(source)
            if self.jumps_to:
                pending += self._jumps_into(bottom, top)
        if incomplete:
            self.waiting.append(analysis.solver.current)
        return (ENTRY, *writers) if at_entry else tuple(writers)

    def _step_back(self, top: int, marks: MarkSet, also: Sequence[int]) -> Step:
        paths = self.analysis.paths
        position = bisect_left(paths.barriers, top)
        first = paths.barriers[position - 1] + 1 if position else 0
        stop = self.analysis.marks.last(marks, first, top)
        if position := bisect_left(also, top):
            stop = max(stop, also[position - 1])
        bottom, sources = paths.ways_into(stop + 1, top)
        is_stopped = bottom == stop + 1 and (stop >= first or self._resumes_after(stop))
        return Step(bottom, is_stopped, sources)

    def _leap_back(self, top: int, marks: MarkSet) -> int:
        """Return the first point that all ways to an unspanned one pass, with no stop since."""
        paths = self.analysis.paths
        first = paths.interruptions[bisect_left(paths.interruptions, top) - 1] + 1
        first = max(first, self.bounds[bisect_right(self.bounds, top) - 1])
        first = max(first, self.entry) if self.entry <= top else first
        return paths.spanned.find(0, self.analysis.marks.last(marks, first, top) + 1, top + 1)

    def _resumes_after(self, barrier: int) -> bool:
        paths = self.analysis.paths
        return (
            barrier >= 0
            and paths.control[barrier] in _RESUMING
            and barrier not in paths.section_lasts
        )

    def _jumps_into(self, first: int, last: int) -> list[int]:
        landings = self.landings
        found = landings[bisect_left(landings, first) : bisect_left(landings, last + 1)]
        sources = [source for landing in found for source in self.jumps_to[landing]]
        solver = self.analysis.solver
        for source in sources:
            solver.read(self.sites[source])  # for its assumptions
        return sources

    def is_straight(self, first: int, last: int) -> bool:
        """Whether a run with no branches is reached, and is entered only at its first."""
        self.walkers.append(self.analysis.solver.current)
        return not (
            first < self.entry <= last
            or not self.has_reached(first)
            or self.analysis.paths.ways_into(first + 1, last)[1]
            or (self.jumps_to and self._jumps_into(first + 1, last))
        )

    def walk_on(self, origin: int, marks: MarkSet) -> Sequence[int]:
        """Walk on from after an instruction to the nearest marked ones, sites and unknown words.

        The walk passes over all skips, so it may also stop where no path from here leads.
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
                and (stop < end or paths.control[end] in _STOPPING)
                and bisect_right(self.bounds, stop) & 1
            ):
                return (stop,)
        stops: Rows = {}
        covered: dict[int, int] = {}
        while points:
            first = points.pop()
            end = barriers[bisect_left(barriers, first)]
            stop = analysis.marks.first(marks, first, end + 1)
            done = covered.get(stop, stop + 1)
            if done <= first:
                continue
            covered[stop] = first
            last = stop if stop < end else end
            if stop > first:
                points += paths.branches_out_of(first, (done if done < stop else stop) - 1, last)
            if stop <= end or paths.control[end] in _STOPPING:
                if bisect_right(self.bounds, last) & 1:
                    stops[last] = None
                else:  # it follows a call that is not known to return
                    self.waiting.append(analysis.solver.current)
        return tuple(stops)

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
