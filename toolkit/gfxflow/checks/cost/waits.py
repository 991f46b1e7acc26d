"""What each wait waits for, by the queues of the wait checker.

Unlike the checker, this follows each operation by itself, and takes a callee to wait for all.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from gfxflow.checks.code.loads import Queue, issue_of, queues_of
from gfxflow.flow.fixpoint import in_sweeps
from gfxflow.flow.registers.segments import Segments
from gfxflow.isa.hazards.kinds import Kind
from gfxflow.isa.hazards.sorts import pause_at, sort_at
from gfxflow.isa.instruction import CALLS
from gfxflow.isa.instructions import Instructions
from gfxflow.isa.waits import counted_by
from gfxflow.machine.operations import Counter

_NOT_FOLLOWED = {Counter.EXPORT, Counter.TRANSLATION}
_EXACT_VISITS = 4

_Pending: TypeAlias = Mapping[int, tuple[int, int]]
"""By operation: a bit for each number of younger ones, and the fewest instructions since it.

Those from earlier turns of a loop are kept apart, under the complement of the index.
"""
_Event: TypeAlias = tuple[int, int | None]
"""An instruction, with the count that it waits for, or None if it joins the queue."""


class Wait(NamedTuple):
    """One counter of a wait instruction. Instructions are given by their indices."""

    at: int
    counter: str
    allowed: int
    awaited: dict[int, int] | None
    """With the fewest instructions between each and the wait. None if that is not followed."""

    @property
    def distance(self) -> int | None:
        return min(self.awaited.values()) if self.awaited else None


def find_waits(code: Instructions, segments: Segments) -> list[Wait]:
    queues, waits = queues_of(code.traits), {}
    events: list[dict[int, list[_Event]]] = [defaultdict(list) for _ in queues]
    for position, segment in enumerate(segments.items):
        forms = code.forms_at(np.arange(segment.start, segment.start + len(segment.steps)))
        for at, form in enumerate(forms.tolist(), segment.start):
            sort = sort_at(code, at, form)
            if sort.counters and (issue := issue_of(sort, code.traits)):
                for number in issue.joins:
                    events[number][position].append((at, None))
            elif sort.kinds.value & Kind.PAUSE.value:
                for counter, count in pause_at(code, at).counts.items():
                    is_followed = _NOT_FOLLOWED.isdisjoint(counted_by(counter, code.traits))
                    waits[at, counter] = Wait(at, counter, count, {} if is_followed else None)
                    for number, queue in enumerate(queues):
                        if queue.counter == counter and (queue.in_order or not count):
                            events[number][position].append((at, count))
    for queue, own in zip(queues, events, strict=True):
        if {count is None for each in own.values() for _, count in each} == {True, False}:
            _follow(code, segments, queue, own, waits)
    return [waits[key] for key in sorted(waits)]


def _follow(
    code: Instructions,
    segments: Segments,
    queue: Queue,
    events: Mapping[int, Sequence[_Event]],
    waits: Mapping[tuple[int, str], Wait],
) -> None:
    full, visits = (1 << queue.limit) - 1, [0] * len(segments.items)

    def through(position: int, entering: _Pending) -> _Pending:
        segment, issued = segments.items[position], 0
        stop, visits[position] = segment.start + len(segment.steps), visits[position] + 1
        is_call = code.control.item(stop - 1) in CALLS
        if position not in events and not is_call:
            length = len(segment.steps)
            return {at: (younger, passed + length) for at, (younger, passed) in entering.items()}
        # A loop that never waits would add one count a turn.
        fill = -1 if visits[position] > _EXACT_VISITS and queue.in_order else 0
        pending = {
            at: (younger | -younger & fill, 0, segment.start - passed)
            for at, (younger, passed) in entering.items()
        }
        for index, count in events.get(position, ()):
            if count is None:
                if last := pending.get(index):
                    younger, since, _ = pending.get(~index, (0, 0, 0))
                    younger = younger << issued - since | last[0] << issued - last[1]
                    pending[~index] = younger, issued, last[2]
                issued += queue.in_order
                pending[index] = 1, issued, index + 1
                continue
            awaited = waits[index, queue.counter].awaited
            for at, (younger, since, origin) in list(pending.items()):
                if (younger := younger << issued - since & full) >> count and awaited is not None:
                    load = max(at, ~at)
                    awaited[load] = min(awaited.get(load, index - origin), index - origin)
                pending[at] = younger & (1 << count) - 1, issued, origin
                if not pending[at][0]:
                    del pending[at]
        if is_call:
            return {}
        return {
            at: (left, stop - origin)
            for at, (younger, since, origin) in pending.items()
            if (left := younger << issued - since & full)
        }

    successors = [segment.successors for segment in segments.items]
    nothing: _Pending = {}
    in_sweeps(dict.fromkeys(segments.roots, nothing), successors, through, _joined)


def _joined(a: _Pending, b: _Pending) -> _Pending:
    both = {at: (a[at][0] | b[at][0], min(a[at][1], b[at][1])) for at in a.keys() & b.keys()}
    return {**a, **b, **both}
