"""The status of each function: where its code differs, whether its results do."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate

from gfxflow.checks.findings import NOT_CHECKED
from gfxflow.diffing.alignment import Change, Only, align, have_one_shape, lines_of
from gfxflow.diffing.comparison import Pair
from gfxflow.diffing.fingerprints import Placement
from gfxflow.diffing.matching import Placed
from gfxflow.errors import Severity
from gfxflow.machine.registers import VGPR0
from gfxflow.symbolic.status import Judgement, Status

SMALL_PAIR = 1_000
"""The instructions, in both builds together, of a function that is quick to evaluate."""
SMALL_PAIRS_BUDGET = 500_000
"""The small functions are all evaluated if they have no more instructions than this."""
BUDGET = 10_000
"""The instructions of other functions that one comparison evaluates, the shortest first."""
ALIGNED_BUDGET = 50_000
"""The instructions of functions with unchanged operations that are compared row by row."""
_MOST_SETTINGS = 3
_ADDRESS = re.compile(r" at 0x\w+")

Opener = Callable[[int, str], Placement]
"""Gives the code object with some source in the first build (0) or the second (1)."""


def judge_pairs(
    pairs: Sequence[Pair], open_object: Opener, registers: Sequence[int] | None, *, thorough: bool
) -> list[Judgement]:
    """Return a judgement for each pair. ``registers`` are the results that the user named."""
    judgements = [_on_sight(pair) for pair in pairs]
    waiting = sorted((_length(pairs[at]), at) for at, found in enumerate(judgements) if not found)
    small = [length for length, _ in waiting if length <= SMALL_PAIR]
    budget = BUDGET + (sum(small) if sum(small) <= SMALL_PAIRS_BUDGET else 0)
    for length, position in () if thorough else waiting:
        budget -= length
        if budget < 0:
            reason = "there is too much code to evaluate; name this function, or ask for thorough"
            judgements[position] = Judgement(Status.CHANGED, reason)
    alike = sorted((_length(pair), at) for at, pair in enumerate(pairs) if _has_same_ops(pair))
    totals = zip(accumulate(length for length, _ in alike), alike, strict=True)
    aligned = {at for total, (_, at) in totals if thorough or total <= ALIGNED_BUDGET}
    # In the builds' own order, so that each code object is opened once.
    results = []
    for position, (pair, found) in enumerate(zip(pairs, judgements, strict=True)):
        judgement = found or _evaluate(pair, open_object, registers)
        if position in aligned:
            judgement = replace(judgement, only=_only(pair, open_object))
        results.append(judgement)
    return results


def judge_by_runs(
    pair: Pair, undecided: Judgement, open_object: Opener, registers: Sequence[int] | None
) -> Judgement:
    """Run both builds of a function that is left ``changed``."""
    from gfxflow.diffing.running.judging import judge_by_running
    from gfxflow.diffing.running.trials import Build

    def build(side: int, placed: Placed | None) -> Build:
        assert placed is not None
        layout, each = open_object(side, placed.source).layout, placed.print
        return Build(layout, each.function, next(iter(each.kernels), None), registers or [VGPR0])

    known = [side.print.dynamic_lds for side in (pair.before, pair.after) if side]
    lds = max((size for size in known if size is not None), default=None)
    return judge_by_running((build(0, pair.before), build(1, pair.after)), undecided, lds)


def _has_same_ops(pair: Pair) -> bool:
    if not (pair.before and pair.after) or set(pair.differences) - {"descriptor"} != {"code"}:
        return False
    return pair.before.print.ops == pair.after.print.ops


def _only(pair: Pair, open_object: Opener) -> str | None:
    before, after = (
        lines_of(open_object(side, placed.source), placed.print.function) if placed else []
        for side, placed in enumerate((pair.before, pair.after))
    )
    if not have_one_shape(before, after):
        return None
    kinds = {row.only for row in align(before, after) if row.change is not Change.SAME}
    return "+".join(kind for kind in Only if kind in kinds) or None


def _on_sight(pair: Pair) -> Judgement | None:
    if pair.before is None or pair.after is None:
        return Judgement(Status.ADDED if pair.before is None else Status.REMOVED)
    if not pair.differences:
        return Judgement(Status.IDENTICAL)
    is_straight = pair.before.print.is_straight and pair.after.print.is_straight
    if is_straight and ("code" in pair.differences or pair.differences == ("descriptor",)):
        return None
    if "code" not in pair.differences:
        return Judgement(Status.CHANGED, _what_else_differs(pair))
    return Judgement(Status.CHANGED, "it has branches or calls")


def _what_else_differs(pair: Pair) -> str:
    fields = [change.field for change in pair.settings]
    named = ", ".join(fields[:_MOST_SETTINGS]) + ", …" * (len(fields) > _MOST_SETTINGS)
    causes = {
        "data": "the data that it points at",
        "descriptor": "its descriptor or metadata" + f" ({named})" * bool(named),
        "callees": "the code that it leads to",
    }
    what = " and ".join(causes[difference] for difference in pair.differences)
    return f"its instructions are the same, but not {what}"


def _length(pair: Pair) -> int:
    return sum(side.print.resources.instructions for side in (pair.before, pair.after) if side)


def _gained_mistake(pair: Pair, open_object: Opener) -> str | None:
    """An evaluation trusts the waits and the spacing, so it cannot tell that they have gone."""
    old, new = (
        open_object(side, placed.source).checker().findings_in(placed.print.function)
        if placed
        else []
        for side, placed in enumerate((pair.before, pair.after))
    )
    known = Counter(_ADDRESS.sub("", finding.message) for finding in old)
    if any(finding.severity is Severity.NOTE for finding in old):  # it had no wait at its entry
        new = [finding for finding in new if finding.severity is not Severity.NOTE]
    for finding in new:
        known[text := _ADDRESS.sub("", finding.message)] -= 1
        if known[text] < 0 and finding.code != NOT_CHECKED:
            return f"it has gained `{finding.code}` at {finding.address:#x}: {finding.message}"
    return None


def _evaluate(pair: Pair, open_object: Opener, registers: Sequence[int] | None) -> Judgement:
    from gfxflow.symbolic.equivalence import judge
    from gfxflow.symbolic.evaluation.outcome import Subject

    def subject(side: int, placed: Placed | None) -> Subject:
        assert placed is not None
        placement, function = open_object(side, placed.source), placed.print.function
        return Subject(placement.layout, function, placement.pointers(function))

    found = judge(subject(0, pair.before), subject(1, pair.after), registers)
    if found.status is Status.EQUIVALENT and (gained := _gained_mistake(pair, open_object)):
        return Judgement(Status.CHANGED, gained)
    if found.reason and "code" not in pair.differences:
        return replace(found, reason=f"{_what_else_differs(pair)}; {found.reason}")
    return found
