"""What each wait waits for."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from gfxflow.checks.code.loads import Loads
from gfxflow.checks.code.region import Region
from gfxflow.isa.hazards.kinds import Kind
from gfxflow.isa.waits import counted_by
from gfxflow.machine.operations import Counter

_NOT_FOLLOWED = {Counter.EXPORT, Counter.TRANSLATION}


class Wait(NamedTuple):
    """One counter of a wait instruction. Instructions are given by their indices."""

    index: int
    counter: str
    count: int
    awaited: dict[int, int] | None
    """With the fewest instructions between each and the wait. None if that is not followed."""

    @property
    def distance(self) -> int | None:
        return min(self.awaited.values()) if self.awaited else None


def waits_among(region: Region, indices: Collection[int]) -> Iterator[Wait]:
    loads, first = Loads(region, []), region.first
    for at in region.where(region.of_kind(Kind.PAUSE)).tolist():
        if at + first not in indices:
            continue
        for counter, count in region.pauses[region.cases.item(at)].counts.items():
            awaited: dict[int, int] = {}
            for number, queue in enumerate(loads.queues):
                if queue.counter == counter and (queue.in_order or not count):
                    for load in loads.behind(at, number):
                        if load.younger >= count:
                            awaited.setdefault(load.at + first, load.distance)
            is_followed = _NOT_FOLLOWED.isdisjoint(counted_by(counter, region.traits))
            yield Wait(at + first, counter, count, awaited if is_followed else None)
