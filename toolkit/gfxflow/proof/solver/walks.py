"""The walks of `Procedure` where there is more than one way to go."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from gfxflow.proof.solver.def_use import MarkSet
from gfxflow.proof.solver.engine import Rows
from gfxflow.proof.solver.paths import ENTRY, INTERRUPTING

if TYPE_CHECKING:
    from gfxflow.proof.solver.procedures import Procedure

_MANY_WRITERS, _MANY_SOURCES = 16, 64
_STEPS_PER_EVALUATION = 16  # as the limit of work counts them
_MAX_MARK_SETS = 256  # whose steps are remembered


class Step(NamedTuple):
    """A run of instructions that a walk back passes at once."""

    bottom: int
    is_stopped: bool
    """Whether control falls into the run from an instruction at which the walk stops."""
    sources: Sequence[int]
    """The branches into the run."""


def back_all_ways(
    procedure: Procedure,
    point: int,
    marks: MarkSet,
    also: Sequence[int],
    idle: Rows | None,
    rest: list[int] | None,
) -> Sequence[int]:
    analysis = procedure.analysis
    spanned, bounds = analysis.paths.spanned, procedure.bounds
    may_leap = not (also or procedure.jumps_to) and idle is None
    if len(analysis.steps_back) > _MAX_MARK_SETS:
        analysis.steps_back.clear()
    steps = analysis.steps_back.setdefault(marks, {}) if not also else {}
    writers: Rows = {}
    at_entry = incomplete = False
    covered: dict[int, int] = {}
    pending, work = [point], 0
    while pending:
        if rest is not None and len(writers) >= _MANY_WRITERS:
            rest += pending
            break
        top = pending.pop()
        if not bisect_right(bounds, top) & 1:
            incomplete = True
            continue
        if may_leap and not spanned[top]:
            top = _leap_back(procedure, top, marks)
        if (step := steps.get(top)) is None:
            step = steps[top] = _step_back(procedure, top, marks, also)
        bottom, is_stopped, sources = step
        if covered.get(bottom, -1) >= top:
            continue
        if rest is not None and len(sources) > _MANY_SOURCES and covered:
            rest.append(top)
            continue
        work += 1 + len(sources)
        covered[bottom] = top
        if is_stopped:
            if not bisect_right(bounds, stop := bottom - 1) & 1:
                incomplete = True
            elif idle is not None and analysis.code.at(stop).op == "s_cbranch_execnz":
                idle[stop] = None
            else:
                writers[stop] = None
        at_entry = at_entry or bottom <= procedure.entry <= top
        for source in sources:
            if source in analysis.writing_branches:
                incomplete = True
                if procedure.has_reached(source):
                    writers[source] = None
            elif idle is not None and source in analysis.exec_zero_branches:
                idle[source] = None
            else:
                pending.append(source)
        if procedure.jumps_to:
            pending += jumps_into(procedure, bottom, top)
    analysis.solver.evaluations += work // _STEPS_PER_EVALUATION
    if incomplete:
        procedure.waiting.append(analysis.solver.current)
    return (ENTRY, *writers) if at_entry else tuple(writers)


def _step_back(procedure: Procedure, top: int, marks: MarkSet, also: Sequence[int]) -> Step:
    paths = procedure.analysis.paths
    position = bisect_left(paths.barriers, top)
    first = paths.barriers[position - 1] + 1 if position else 0
    stop = procedure.analysis.marks.last(marks, first, top)
    if position := bisect_left(also, top):
        stop = max(stop, also[position - 1])
    bottom, sources = paths.ways_into(stop + 1, top)
    is_stopped = bottom == stop + 1 and (stop >= first or paths.resumes_after(stop))
    return Step(bottom, is_stopped, sources)


def _leap_back(procedure: Procedure, top: int, marks: MarkSet) -> int:
    """Return the first point that all ways to an unspanned one pass, with no stop since."""
    paths = procedure.analysis.paths
    first = paths.interruptions[bisect_left(paths.interruptions, top) - 1] + 1
    first = max(first, procedure.bounds[bisect_right(procedure.bounds, top) - 1])
    first = max(first, procedure.entry) if procedure.entry <= top else first
    return paths.spanned.find(0, procedure.analysis.marks.last(marks, first, top) + 1, top + 1)


def jumps_into(procedure: Procedure, first: int, last: int) -> list[int]:
    landings = procedure.landings
    found = landings[bisect_left(landings, first) : bisect_left(landings, last + 1)]
    sources = [source for landing in found for source in procedure.jumps_to[landing]]
    solver = procedure.analysis.solver
    for source in sources:
        solver.read(procedure.sites[source])  # for its assumptions
    return sources


def on_all_ways(
    procedure: Procedure, points: list[int], marks: MarkSet, covered: dict[int, int]
) -> Sequence[int]:
    analysis = procedure.analysis
    paths, barriers = analysis.paths, analysis.paths.barriers
    stops: Rows = {}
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
        if stop <= end or paths.control[end] in INTERRUPTING:
            if bisect_right(procedure.bounds, last) & 1:
                stops[last] = None
            else:  # it follows a call that is not known to return
                procedure.waiting.append(analysis.solver.current)
    return tuple(stops)
