"""The direct control flow of an object, arranged for walks that skip most instructions.

A stretch is a run of instructions that fall through, ending at one that does not simply do so.
Conditional branches stay inside stretches, so that a walk pays for a branch only if it leaves the
part being searched. A skip is an unconditional branch forwards, as at the end of a "then" part.
Walks pass over skips too where that changes nothing; the other ends of stretches are barriers.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gfxflow.flow.arrays import indices_at
from gfxflow.isa.instruction import Control
from gfxflow.isa.instructions import Instructions

NOWHERE = -1  # as `indices_at` gives it

CALLS = frozenset({Control.CALL.value, Control.INDIRECT_CALL.value})
SITES = (*CALLS, Control.JUMP, Control.OTHER_JUMP)
_IS_SITE = np.isin(np.arange(len(Control)), SITES)


class Paths:
    def __init__(self, code: Instructions, section_ends: Iterable[int]) -> None:
        self._code = code
        self.control = np.ascontiguousarray(code.control).data
        self.address = np.ascontiguousarray(code.address).data
        special = (code.control != 0).nonzero()[0]
        control = code.control[special]
        self.site_indices: list[int] = special[_IS_SITE.take(control)].tolist()
        self._calls = special[control == Control.CALL]

        is_direct = (control == Control.BRANCH) | (control == Control.CONDITIONAL)
        self._sources = sources = special[is_direct]
        self._target_addresses = code.branch_targets(sources)
        self._targets = indices_at(code, self._target_addresses)
        self._source_list: list[int] = sources.tolist()
        self._target_list: list[int] = self._targets.tolist()

        lasts = np.searchsorted(code.address, np.fromiter(section_ends, np.int64)) - 1
        self._section_lasts = frozenset(lasts.tolist())
        is_skip = (control[is_direct] == Control.BRANCH) & (self._targets > sources)
        is_skip &= lasts.take(lasts.searchsorted(sources)) != sources
        is_barrier = control != Control.CONDITIONAL
        is_barrier[is_direct.nonzero()[0][is_skip]] = False
        self.barriers = sorted({*special[is_barrier].tolist(), *self._section_lasts})
        self._skips: list[int] = sources[is_skip].tolist()
        self._skip_targets: list[int] = self._targets[is_skip].tolist()
        self.ends = sorted(self.barriers + self._skips)
        self._ends = np.array(self.ends, np.int64)
        self._ways: dict[tuple[int, int], tuple[int, list[int]]] = {}

        # The earliest point from which the code after a skip is sure to be reached.
        forward = (self._targets > sources).nonzero()[0]
        feeders = np.full(len(self._skips) + 1, NOWHERE)
        after_skips = np.append(sources[is_skip] + 1, len(code))
        fed = after_skips.searchsorted(self._targets[forward])
        exact = after_skips[fed] == self._targets[forward]
        feeders[fed[exact]] = sources[forward[exact]]
        self._feeders: list[int] = feeders.tolist()

    def next_after(self, index: int) -> int | None:
        """Return the instruction that follows one in its section."""
        return None if index in self._section_lasts else index + 1

    def address_after(self, index: int) -> int:
        return self.address[index] + self._code.size.item(index)

    @cached_property
    def call_targets(self) -> dict[int, int]:
        """The address that each direct call names."""
        targets = self._code.branch_targets(self._calls)
        return dict(zip(self._calls.tolist(), targets.tolist(), strict=True))

    def branches_out_of(self, first: int, last: int, within: int) -> list[int]:
        """Return where the branches in ``[first, last]`` go, if not into ``[first, within]``."""
        start = bisect_left(self._source_list, first)
        targets = self._target_list[start : bisect_right(self._source_list, last, start)]
        if not targets or (min(targets) >= first and max(targets) <= within):
            return []
        return [t for t in targets if (t < first or t > within) and t != NOWHERE]

    @cached_property
    def _by_target(self) -> tuple[list[int], list[int]]:
        order = np.argsort(self._targets, kind="stable")
        return self._targets[order].tolist(), self._sources[order].tolist()

    def _branches_into(self, first: int, last: int) -> list[int]:
        """Return the branches into ``[first, last]``."""
        targets, sources = self._by_target
        start = bisect_left(targets, first)
        return sources[start : bisect_right(targets, last, start)]

    @cached_property
    def landings(self) -> bytes:
        """A byte for each instruction: 1 where a branch lands, or a stretch starts."""
        marked = np.zeros(len(self._code) + 1, np.bool_)
        marked[self._targets] = True
        marked[self._ends + 1] = True
        return marked.tobytes()

    def ways_into(self, first: int, top: int) -> tuple[int, list[int]]:
        """Return from where on, but not before ``first``, every point leads on to ``top``.

        Also return the branches that come into those points from elsewhere.
        """
        if (known := self._ways.get((first, top))) is None:
            bottom = self._last_skip_over(first, top) + 1
            sources = [s for s in self._branches_into(bottom, top) if s < bottom or s >= top]
            known = self._ways[first, top] = bottom, sources
        return known

    def _last_skip_over(self, first: int, point: int) -> int:
        """Return the last skip from ``first`` on that passes over a point, or ``first - 1``."""
        start = bisect_left(self._skips, first)
        stop = bisect_left(self._skips, point, start)
        if start < stop and max(self._skip_targets[start:stop]) > point:
            while self._skip_targets[stop - 1] <= point:
                stop -= 1
            return self._skips[stop - 1]
        return first - 1

    def flood(self, reached: dict[int, int], start: int) -> Iterator[tuple[int, int, bool]]:
        """Extend ``reached``, each stretch's first reached instruction, along direct flow.

        Yield the first and last of each run that is reached, and whether its last is new.
        """
        ends, skips, feeders = self.ends, self._skips, self._feeders
        pending = [start]
        while pending:
            first = pending.pop()
            stretch = bisect_left(ends, first)
            if (before := reached.get(stretch)) is not None:
                if first < before:
                    reached[stretch] = first
                    pending += self.branches_out_of(first, before - 1, ends[stretch])
                    yield first, before - 1, False
                continue
            reached[stretch] = first
            skip, end = bisect_left(skips, first), ends[stretch]
            while (
                skip < len(skips)
                and skips[skip] == end
                and feeders[skip] >= first
                and stretch + 1 not in reached
            ):
                skip, stretch = skip + 1, stretch + 1
                reached[stretch], end = end + 1, ends[stretch]
            pending += self.branches_out_of(first, end, end)
            yield first, end, True

    def reached_branches(
        self, reached: dict[int, int]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.bool_]]:
        """Return the index, target address and validity of each direct branch that is reached."""
        firsts = np.full(len(self.ends), len(self._code), np.int64)
        firsts[list(reached)] = list(reached.values())
        live = self._sources >= firsts[self._ends.searchsorted(self._sources)]
        return self._sources[live], self._target_addresses[live], self._targets[live] != NOWHERE
