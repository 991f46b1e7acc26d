"""The status of each function: where its code differs, whether its results do."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gfxflow.diffing.comparison import Pair
from gfxflow.diffing.fingerprints import Placement
from gfxflow.diffing.matching import Placed
from gfxflow.symbolic.status import Judgement, Status

SMALL_PAIR = 1_000
"""The instructions, in both builds together, of a function that is quick to evaluate."""
SMALL_PAIRS_BUDGET = 500_000
"""The small functions are all evaluated if they have no more instructions than this."""
BUDGET = 10_000
"""The instructions of other functions that one comparison evaluates, the shortest first."""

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
    # In the builds' own order, so that each code object is opened once.
    return [
        found or _evaluate(pair, open_object, registers)
        for pair, found in zip(pairs, judgements, strict=True)
    ]


def _on_sight(pair: Pair) -> Judgement | None:
    if pair.before is None or pair.after is None:
        return Judgement(Status.ADDED if pair.before is None else Status.REMOVED)
    if not pair.differences:
        return Judgement(Status.IDENTICAL)
    is_straight = pair.before.print.is_straight and pair.after.print.is_straight
    if is_straight and ("code" in pair.differences or pair.differences == ("descriptor",)):
        return None
    if "code" not in pair.differences:
        causes = {
            "data": "the data that it points at",
            "descriptor": "its descriptor or metadata",
            "callees": "the code that it leads to",
        }
        what = " and ".join(causes[difference] for difference in pair.differences)
        return Judgement(Status.CHANGED, f"its instructions are the same, but not {what}")
    return Judgement(Status.CHANGED, "it has branches or calls")


def _length(pair: Pair) -> int:
    return sum(side.print.resources.instructions for side in (pair.before, pair.after) if side)


def _evaluate(pair: Pair, open_object: Opener, registers: Sequence[int] | None) -> Judgement:
    from gfxflow.symbolic.equivalence import judge
    from gfxflow.symbolic.evaluation.outcome import Subject

    def subject(side: int, placed: Placed | None) -> Subject:
        assert placed is not None
        placement, function = open_object(side, placed.source), placed.print.function
        return Subject(placement.layout, function, placement.pointers(function))

    return judge(subject(0, pair.before), subject(1, pair.after), registers)
