"""The loads that may be in flight at each instruction, and the instructions that run into them.

A load is done once a wait allows no more operations on its counter than have followed it in its
*queue*. Operations that finish out of order are in a queue that nothing follows them in.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from functools import cache, cached_property, reduce
from operator import or_
from typing import NamedTuple, TypeAlias

import numpy as np

from gfxflow.checks.code.following import follow
from gfxflow.checks.code.region import Region
from gfxflow.isa.hazards.kinds import Kind
from gfxflow.isa.hazards.sorts import Sort
from gfxflow.isa.waits import counted_by, counter_limits
from gfxflow.machine import registers as reg
from gfxflow.machine.abi import ARGUMENTS
from gfxflow.machine.operations import Counter
from gfxflow.machine.traits import Traits
from gfxflow.semantics.idioms import avoids_half

# Memory that an operation is still working on counts as one more register.
LDS_CONTENTS, WRITE_BACK = reg.span(reg.REGISTER_COUNT), reg.span(reg.REGISTER_COUNT + 1)
_CALL_DEPTH = 2
_TIDY_AT = 512  # entries, of which full counters have finished most


class Queue(NamedTuple):
    counter: str
    in_order: bool
    limit: int
    """So many younger operations fill the counter, and then the load is done."""


class Flavour(NamedTuple):
    """What matters about a load, besides its queues."""

    counters: tuple[Counter, ...] = ()
    is_flat: bool = False
    half: str | None = None


FROM_CALLER = Flavour()

Flying: TypeAlias = Mapping[tuple[int, int, int], int]
"""The registers being loaded, by queue, flavour and number in the queue. The last issued is 0."""


class Collision(NamedTuple):
    use: int
    queue: int
    flavour: Flavour
    younger: int
    """The count that a wait would need."""


class Issue(NamedTuple):
    counts_in: tuple[int, ...]
    joins: tuple[int, ...]
    flavour: Flavour


@cache
def queues_of(traits: Traits) -> tuple[Queue, ...]:
    return tuple(
        Queue(counter, in_order, limit)
        for counter, limit in counter_limits(traits).items()
        for in_order in (True, False)
    )


@cache
def issue_of(sort: Sort, traits: Traits) -> Issue | None:
    is_flat, queues = bool(sort.kinds & Kind.FLAT), queues_of(traits)
    counters = tuple(kind for kind in sort.counters if kind is not Counter.EXPORT)
    if is_flat and traits.global_is_flat:
        is_flat, counters = False, counters[:1]
    joins = tuple(
        number
        for kind in counters
        for number, queue in enumerate(queues)
        if kind in counted_by(queue.counter, traits)
        and queue.in_order
        == (kind is not Counter.SCALAR and not (is_flat and traits.flat_overtakes))
    )
    flavour = Flavour(counters, is_flat, sort.half if traits.d16_keeps_other_half else None)
    return Issue(tuple(n for n in joins if queues[n].in_order), joins, flavour) if joins else None


class Loads:
    """``entries`` are the blocks that outside code calls, which it may do with loads in flight."""

    def __init__(self, region: Region, entries: list[int]) -> None:
        self._region, self.queues = region, queues_of(region.traits)
        self._limits = [queue.limit for queue in self.queues]
        self.collisions: dict[Collision, int] = defaultdict(int)
        """With the registers that each is about."""

        loaded, touched = region.writes.copy(), region.reads | region.writes
        loaded[region.of_kind(Kind.LOADS_TO_LDS)] |= LDS_CONTENTS
        loaded[region.of_kind(Kind.WRITES_BACK)] |= WRITE_BACK
        touched[region.of_kind(Kind.DS) & region.of_kind(Kind.LOADS)] |= LDS_CONTENTS
        touched[region.of_kind(Kind.VMEM) & region.of_kind(Kind.STORES, Kind.SCRATCH)] |= WRITE_BACK
        self.loaded: list[int] = loaded.tolist()
        self._touched: list[int] = touched.tolist()
        issues = [issue_of(sort, region.traits) for sort in region.sorts]
        self._flavours = list(dict.fromkeys([FROM_CALLER, *(i.flavour for i in issues if i)]))
        self._flavour_numbers = {flavour: n for n, flavour in enumerate(self._flavours)}
        self._events: list[Issue | list[int] | None] = [issues[n] for n in region.sort_of.tolist()]
        """By case: what it issues, or how many operations it lets each queue hold."""
        for case, pause in region.pauses.items():
            if pause.counts:
                self._events[case] = [pause.counts.get(q.counter, q.limit) for q in self.queues]
        self._cases, self._starts, self._stops = (
            column.data for column in (region.cases, region.starts, region.stops)
        )
        self._ends_outside = (region.returns & region.leaves).data

        is_issue = np.array([issue is not None for issue in issues])[region.sort_of]
        blocks = region.blocks_of(region.where(is_issue))
        callers: Flying = {
            (number, 0, 0): ARGUMENTS
            for number, queue in enumerate(self.queues)
            if {Counter.LOAD, Counter.LDS} & {*counted_by(queue.counter, region.traits)}
            and not queue.in_order
        }
        self._states = follow(
            region, blocks, self._step, or_, dict.fromkeys(entries, callers), _CALL_DEPTH
        )

    def in_flight(self, index: int, block: int, after: bool, callers: int) -> int:
        """Return the registers that may be being loaded before an instruction, or after it.

        ``callers`` are those that an outside caller may be loading.
        """
        flying = self._run(self._entering.get(block, {}), self._starts[block], index + after)
        return (
            reduce(or_, (v if key[1] else callers for key, v in flying.items()), 0) & reg.EVERYTHING
        )

    @cached_property
    def _entering(self) -> Mapping[int, Flying]:
        merged: dict[int, dict[tuple[int, int, int], int]] = defaultdict(dict)
        for (block, _), state in self._states.items():
            for key, registers in state.items():
                merged[block][key] = merged[block].get(key, 0) | registers
        return merged

    def behind(self, index: int, queue: int) -> Iterator[tuple[int, Flavour, int]]:
        """Yield each load that may be in a queue before an instruction, and its younger operations.

        The search goes backwards, and a callee may lead it to any of its callers.
        """
        (block,) = self._region.blocks_of([index])
        pending = deque([(block, index, 0, self._limits[queue])])
        seen: dict[tuple[int, int], int] = {}
        while pending:
            block, stop, younger, done = pending.popleft()
            for at in range(stop - 1, self._starts[block] - 1, -1):
                event = self._events[self._cases[at]]
                if isinstance(event, list):
                    done = min(done, younger + event[queue])
                elif event and queue in event.joins:
                    yield at, event.flavour, younger
                    younger += queue in event.counts_in
                if younger >= done:
                    break
            else:
                for other in self._region.predecessors[block]:
                    if seen.get((other, younger), 0) < done:
                        seen[other, younger] = done
                        pending.append((other, self._stops[other], younger, done))

    def _step(self, block: int, entering: Flying) -> Flying:
        flying = self._run(entering, self._starts[block], stop := self._stops[block])
        if self._ends_outside[block]:
            for (queue, flavour, number), registers in flying.items():
                if flavour and (registers := registers & reg.EVERYTHING):
                    collision = Collision(stop - 1, queue, self._flavours[flavour], -number)
                    self.collisions[collision] |= registers
        return flying

    def _run(self, entering: Flying, start: int, stop: int) -> Flying:
        flying, issued = dict(entering), [0] * len(self.queues)
        busy = reduce(or_, flying.values(), 0)
        has_issued = False
        touched, loaded, events = self._touched, self.loaded, self._events
        for index, case in enumerate(self._cases[start:stop], start):
            if busy and touched[case] & busy:
                self._use(index, case, flying, issued)
                busy = reduce(or_, flying.values(), 0)
            if (event := events[case]) is None:
                continue
            if isinstance(event, Issue):
                has_issued = True
                for queue in event.counts_in:
                    issued[queue] += 1
                if registers := loaded[case]:
                    busy, flavour = busy | registers, self._flavour_numbers[event.flavour]
                    for queue in event.joins:
                        key = queue, flavour, issued[queue]
                        flying[key] = flying.get(key, 0) | registers
                    if len(flying) > _TIDY_AT:
                        flying = self._left(flying, issued, self._limits)
            elif flying:
                flying = self._left(flying, issued, event)
                busy = reduce(or_, flying.values(), 0)
        return self._renumbered(flying, issued) if flying and has_issued else flying

    @staticmethod
    def _left(
        flying: Flying, issued: list[int], allowed: list[int]
    ) -> dict[tuple[int, int, int], int]:
        return {k: v for k, v in flying.items() if issued[k[0]] - k[2] < allowed[k[0]]}

    def _renumbered(self, flying: Flying, issued: list[int]) -> Flying:
        """A register counts only where it is youngest, which keeps a state small."""
        found, seen, group = {}, 0, None
        for key in sorted(flying, reverse=True):
            queue, flavour, number = key
            if group != (group := (queue, flavour)):
                seen = 0
            if (number := number - issued[queue]) > -self._limits[queue] and (
                registers := flying[key] & ~seen
            ):
                found[queue, flavour, number] = registers
                seen |= registers
        return found

    def _use(
        self, index: int, case: int, flying: dict[tuple[int, int, int], int], issued: list[int]
    ) -> None:
        """A register is reported where its load is first run into, and then forgotten."""
        touched = self._touched[case]
        for key in [key for key, registers in flying.items() if registers & touched]:
            queue, flavour, younger = key[0], self._flavours[key[1]], issued[key[0]] - key[2]
            if younger < self._limits[queue]:
                if self._may_overlap(flavour, queue, index, shared := flying[key] & touched):
                    continue
                self.collisions[Collision(index, queue, flavour, younger)] |= shared
            flying[key] &= ~touched if key[1] else 0
            if not flying[key]:
                del flying[key]

    def _may_overlap(self, load: Flavour, queue: int, use: int, shared: int) -> bool:
        region, case = self._region, self._cases[use]
        event = self._events[case]
        if isinstance(event, Issue) and self.queues[queue].in_order and not load.is_flat:
            in_order = load.counters == (Counter.LDS,) or region.traits.loads_write_in_order
            only_overwrites = not shared & (region.reads[case] | ~reg.VECTORS)
            if in_order and only_overwrites and event.flavour.counters == load.counters:
                return True
        return load.half is not None and avoids_half(region.at(use), shared, load.half)
