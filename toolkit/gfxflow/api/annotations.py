"""The one source of annotations, for the listing, the graphs and the explorer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from gfxflow.machine.registers import VECTORS
from gfxflow.view.annotations import Annotation, Annotations, CostMark

if TYPE_CHECKING:
    from gfxflow.api.code_object import CodeObject
    from gfxflow.api.function import Function
    from gfxflow.checks.cost.analysis import CostAnalysis
    from gfxflow.flow.structure.functions import FunctionSpan

MOST_ANNOTATED = 30_000  # instructions of a function whose picture is annotated


def annotate(cost: CostAnalysis, without_waits: str | None = None) -> Annotations:
    """Annotate a function. ``without_waits`` is a reason to leave its waits out."""
    from gfxflow.checks.cost.advice import divergent_branches

    without_waits = without_waits or cost.without_waits
    marks, awaited = spill_marks(cost), {} if without_waits else _awaited(cost)
    marks.update(dict.fromkeys(divergent_branches(cost), CostMark.DIVERGENT))
    address = cost.layout.code.address.item
    by_address = {
        address(at): Annotation((live & VECTORS).bit_count(), marks.get(at), awaited.get(at, ()))
        for at, live in cost.live.items()
    }
    gaps = (("Waits", without_waits), ("Divergent branches", cost.without_lanes))
    notes = tuple(f"{what} are not marked, since {why}." for what, why in gaps if why)
    return Annotations(by_address, notes)


def spill_marks(cost: CostAnalysis) -> dict[int, CostMark]:
    spills = cost.spills.items()
    return {
        at: CostMark.SPILL if spill.is_store else CostMark.RELOAD for at, spill in spills if spill
    }


def _awaited(cost: CostAnalysis) -> dict[int, tuple[tuple[int, int], ...]]:
    """Join the counters of each wait."""
    found: defaultdict[int, dict[int, int]] = defaultdict(dict)
    for wait in cost.waits:
        for load, distance in (wait.awaited or {}).items():
            loads, address = found[wait.at], cost.layout.code.address.item(load)
            loads[address] = min(distance, loads.get(address, distance))
    return {
        index: tuple(sorted(loads.items(), key=lambda load: load[::-1]))
        for index, loads in found.items()
    }


class Annotator:
    """Annotates a function when one of its pictures is first drawn."""

    def __init__(self, function: Function) -> None:
        self._function = function

    @cached_property
    def annotations(self) -> Annotations:
        span = self._function._function
        if span.stop - span.start > MOST_ANNOTATED:
            note = f"Annotations are left out past {MOST_ANNOTATED:,} instructions"
            return Annotations(notes=(f"{note}: gfxflow disasm --annotate has them.",))
        is_quick = self._function._owner._checker.is_quick_for(span)
        return annotate(self._function._cost, None if is_quick else "calls link too much code")

    def __getstate__(self) -> dict[str, Any]:
        """A pickled graph takes its annotations along, and not the whole code object."""
        return {"annotations": self.annotations}


class ListingAnnotator:
    """Annotates a listing as it goes, with one function in memory at a time."""

    def __init__(
        self, owner: CodeObject, only: FunctionSpan | None, warn: Callable[[str], None]
    ) -> None:
        self._owner, self._warn = owner, warn
        self._spans = owner._layout.functions if only is None else [only]
        self._of = lru_cache(1)(self._annotate)

    def __call__(self, start: int, stop: int) -> Iterator[tuple[int, Annotation]]:
        """Yield those of the instructions ``[start, stop)``, by index."""
        addresses = self._owner._layout.code.address
        for number, span in enumerate(self._spans):
            first, last = max(start, span.start), min(stop, span.stop)
            if first < last:
                found = self._of(number).by_address
                for index, address in enumerate(addresses[first:last].tolist(), first):
                    if address in found:
                        yield index, found[address]

    def _annotate(self, number: int) -> Annotations:
        function = self._owner._function(self._spans[number])
        annotations = annotate(function._cost)
        for note in annotations.notes:
            self._warn(f"{function._where}: {note}")
        return annotations
