"""Walks through a procedure, to the nearest instructions that matter.

The equation that makes a walk is evaluated again when a new jump, or new code, may change it.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from gfxflow.isa.instruction import Control
from gfxflow.proof.solver.code.def_use import MarkSet
from gfxflow.proof.solver.code.paths import ENTRY, INTERRUPTING, Stretch
from gfxflow.proof.solver.engine import Rows
from gfxflow.proof.solver.procedures import Procedure

_JUMP = Control.JUMP.value
_BRANCHES = (Control.BRANCH.value, Control.CONDITIONAL.value)
_NEAR = 16
_MANY_WRITERS, _MANY_SOURCES, _MANY_SITES, _LONG_WALK = 16, 64, 32, 16
_STEPS_PER_EVALUATION = 16  # as the limit of work counts them
_MAX_MARK_SETS = 256  # whose steps are remembered


def back(
    procedure: Procedure,
    point: int,
    marks: MarkSet,
    also: Sequence[int] = (),
    idle: Rows[int] | None = None,
    rest: list[int] | None = None,
) -> Sequence[int]:
    """Walk back from just before an instruction to the nearest marked ones, calls and `ENTRY`.

    The instructions in ``also``, which is sorted, count as marked. With ``idle``, the walk
    also stops at the branches that lead here only if exec is zero, and puts them there. With
    ``rest``, a walk that has found many may end, and leave there the points to go on from.
    """
    facts = procedure.facts
    paths = facts.paths
    procedure.walkers.append(procedure.solver.current)
    if idle is not None:
        marks += facts.def_use.exec_not_zero
    elif not (also or procedure.jumps_to):
        # Most walks have but one way: between branches, or a few instructions back.
        if paths.spanned[point]:
            first = max(point - _NEAR, 0)
            first = max(paths.landings.rfind(1, first, point + 1), first)
            stop = facts.def_use.last(marks, first, point)
            is_alone = stop >= first
        else:
            position = bisect_left(barriers := paths.barriers, point)
            first = barriers[position - 1] + 1 if position else 0
            stop = facts.def_use.last(marks, first, point)
            is_alone = not paths.spanned[stop]
        if is_alone:
            if stop < procedure.entry <= point:
                if stop < first and not paths.resumes_after(stop):
                    return (ENTRY,)
            elif bisect_right(procedure.bounds, stop) & 1 and (
                stop >= first or paths.resumes_after(stop)
            ):
                return (stop,)
    return _back_all_ways(procedure, point, marks, also, idle, rest)


def only_writer(procedure: Procedure, point: int, marks: MarkSet) -> int | None:
    """Return the instruction that `back` gives, if it gives one and nothing else."""
    rest: list[int] = []
    writers = back(procedure, point, marks, rest=rest)
    return writers[0] if len(writers) == 1 and writers[0] != ENTRY and not rest else None


def is_straight(procedure: Procedure, first: int, last: int) -> bool:
    """Whether a run with no branches is reached, and is entered only at its first."""
    procedure.walkers.append(procedure.solver.current)
    return not (
        first < procedure.entry <= last
        or not procedure.has_reached(first)
        or procedure.facts.paths.ways_into(first + 1, last)[1]
        or (procedure.jumps_to and _jumps_into(procedure, first + 1, last))
    )


def on(
    procedure: Procedure, origin: int, marks: MarkSet, covered: dict[int, int] | None = None
) -> Sequence[int]:
    """Walk on from after an instruction to the nearest marked ones, sites and unknown words.

    The walk passes over all skips, so it may also stop where no path from here leads. Walks
    that share ``covered`` may leave out what the earlier ones have found.
    """
    facts = procedure.facts
    paths = facts.paths
    barriers, spanned = paths.barriers, paths.spanned
    points = _successors(procedure, origin)
    if len(points) == 1 and not spanned[first := points[0]]:  # mostly there is but one way
        end = barriers[bisect_left(barriers, first)]
        stop = facts.def_use.first(marks, first, end)
        if (
            not spanned[stop]
            and (stop < end or paths.control[end] in INTERRUPTING)
            and bisect_right(procedure.bounds, stop) & 1
        ):
            return (stop,)
    return _on_all_ways(procedure, points, marks, {} if covered is None else covered)


def _successors(procedure: Procedure, origin: int) -> list[int]:
    if origin == ENTRY:
        return [procedure.entry]
    paths = procedure.facts.paths
    control = paths.control[origin]
    if control == _JUMP:
        return [to for to in procedure.solver.read(procedure.sites[origin]) if type(to) is int]
    points = paths.branches_out_of(origin, origin, origin - 1) if control in _BRANCHES else []
    return points if origin in paths.section_lasts else [*points, origin + 1]


def _back_all_ways(
    procedure: Procedure,
    point: int,
    marks: MarkSet,
    also: Sequence[int],
    idle: Rows[int] | None,
    rest: list[int] | None,
) -> Sequence[int]:
    facts = procedure.facts
    spanned, bounds = facts.paths.spanned, procedure.bounds
    may_leap = not (also or procedure.jumps_to) and idle is None
    may_stop = len(procedure.sites) > _MANY_SITES
    if len(facts.steps_back) > _MAX_MARK_SETS:
        facts.steps_back.clear()
    steps = facts.steps_back.setdefault(marks, {}) if not also else {}
    writers: Rows[int] = {}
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
        if may_stop and work > _LONG_WALK and rest is not None and _is_waypoint(top):
            rest.append(top)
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
            elif idle is not None and stop in facts.branches_if_active:
                idle[stop] = None
            else:
                writers[stop] = None
        at_entry = at_entry or bottom <= procedure.entry <= top
        for source in sources:
            if source in facts.writing_branches:
                incomplete = True
                if procedure.has_reached(source):
                    writers[source] = None
            elif idle is not None and source in facts.branches_if_idle:
                idle[source] = None
            else:
                pending.append(source)
        if procedure.jumps_to:
            pending += _jumps_into(procedure, bottom, top)
    procedure.solver.evaluations += work // _STEPS_PER_EVALUATION
    if incomplete:
        procedure.waiting.append(procedure.solver.current)
    return (ENTRY, *writers) if at_entry else tuple(writers)


def _is_waypoint(index: int) -> bool:
    """Pick one point in 16, with no period. Long walks end there, so that sites share the rest."""
    return not (index * 0x9E3779B1 >> 20) % 16


def _step_back(procedure: Procedure, top: int, marks: MarkSet, also: Sequence[int]) -> Stretch:
    paths = procedure.facts.paths
    position = bisect_left(paths.barriers, top)
    first = paths.barriers[position - 1] + 1 if position else 0
    stop = procedure.facts.def_use.last(marks, first, top)
    if position := bisect_left(also, top):
        stop = max(stop, also[position - 1])
    bottom, sources = paths.ways_into(stop + 1, top)
    is_stopped = bottom == stop + 1 and (stop >= first or paths.resumes_after(stop))
    return Stretch(bottom, is_stopped, sources)


def _leap_back(procedure: Procedure, top: int, marks: MarkSet) -> int:
    """Return the first point that all ways to an unspanned one pass, with no stop since."""
    paths = procedure.facts.paths
    first = paths.interruptions[bisect_left(paths.interruptions, top) - 1] + 1
    first = max(first, procedure.bounds[bisect_right(procedure.bounds, top) - 1])
    first = max(first, procedure.entry) if procedure.entry <= top else first
    return paths.spanned.find(0, procedure.facts.def_use.last(marks, first, top) + 1, top + 1)


def _jumps_into(procedure: Procedure, first: int, last: int) -> list[int]:
    landings = procedure.landings
    found = landings[bisect_left(landings, first) : bisect_left(landings, last + 1)]
    sources = [source for landing in found for source in procedure.jumps_to[landing]]
    solver = procedure.solver
    for source in sources:
        solver.read(procedure.sites[source])  # for its assumptions
    return sources


def _on_all_ways(
    procedure: Procedure, points: list[int], marks: MarkSet, covered: dict[int, int]
) -> Sequence[int]:
    facts = procedure.facts
    paths, barriers = facts.paths, facts.paths.barriers
    stops: Rows[int] = {}
    while points:
        first = points.pop()
        end = barriers[bisect_left(barriers, first)]
        stop = facts.def_use.first(marks, first, end + 1)
        last = stop if stop < end else end
        done = covered.get(last, stop + 1)
        if done <= first:
            continue
        covered[last] = first
        if stop > first:
            points += paths.branches_out_of(first, (done if done < stop else stop) - 1, last)
        if stop <= end or paths.control[end] in INTERRUPTING:
            if bisect_right(procedure.bounds, last) & 1:
                stops[last] = None
            else:  # it follows a call that is not known to return
                procedure.waiting.append(procedure.solver.current)
    return tuple(stops)
