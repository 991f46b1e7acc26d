"""The direct control flow of an object, arranged for walks that skip most instructions.

A skip is an unconditional branch forwards, as at the end of a "then" part. Walks pass over skips
and conditional branches, and pay for one only if it leaves or enters the part being searched. All
other instructions that do not simply fall through are barriers.

A branch spans the instructions that it may pass over or repeat, itself included. No branch leaves
or enters the code between two instructions that are not spanned.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxflow.flow.arrays import Indices, indices_at
from gfxflow.isa.instruction import Control
from gfxflow.isa.instructions import Instructions

NOWHERE = -1  # as `indices_at` gives it
ENTRY = -1  # in a walk, in place of an instruction: the entry of the procedure

CALLS = frozenset({Control.CALL.value, Control.INDIRECT_CALL.value})
SITES = CALLS | {Control.JUMP.value, Control.OTHER_JUMP.value}
INTERRUPTING = SITES | {Control.INVALID.value}
_RESUMING = INTERRUPTING - {Control.JUMP.value}
_IS_SITE = np.isin(np.arange(len(Control)), list(SITES))
_BRANCH, _CONDITIONAL, _END = Control.BRANCH.value, Control.CONDITIONAL.value, Control.END.value


class Stretch(NamedTuple):
    """A run of instructions that a walk back passes at once."""

    bottom: int
    is_stopped: bool
    """Whether control falls into the run from an instruction at which the walk stops."""
    sources: Sequence[int]
    """The branches into the run."""


class Paths:
    """``decided`` gives the control of the conditional branches that have one arm.

    Long columns are buffers, which are searched like lists but hold no objects.
    """

    def __init__(
        self, code: Instructions, section_ends: Iterable[int], decided: Mapping[int, Control]
    ) -> None:
        self._code = code
        self._control = code.control
        special, flow_targets = code.flow_changes, code.flow_targets
        if decided:
            self._control = code.control.copy()
            self._control[list(decided)] = list(decided.values())
            kept = self._control.take(special) != 0
            special, flow_targets = special[kept], flow_targets[kept]
        self.control = self._control.data
        self.address = code.address.data
        self._special = special
        self._controls = control = self._control.take(special)
        self.site_indices: list[int] = special[_IS_SITE.take(control)].tolist()

        direct = (control <= _CONDITIONAL).nonzero()[0]
        self._sources, self._target_addresses = special.take(direct), flow_targets.take(direct)
        self._targets = indices_at(code, self._target_addresses)
        self._source_list, self._target_list = self._sources.data, self._targets.data
        self.section_lasts = frozenset(bisect_left(self.address, end) - 1 for end in section_ends)

    def next_after(self, index: int) -> int | None:
        """Return the instruction that follows one in its section."""
        return None if index in self.section_lasts else index + 1

    def resumes_after(self, barrier: int) -> bool:
        """Whether control may come to the instruction after a barrier from that barrier."""
        return (
            barrier >= 0
            and self.control[barrier] in _RESUMING
            and barrier not in self.section_lasts
        )

    def address_after(self, index: int) -> int:
        return self.address[index] + self._code.size_at(index)

    @cached_property
    def _skips(self) -> tuple[Indices, Indices]:
        sources, targets = self._sources, self._targets
        lasts = np.array(sorted(self.section_lasts), np.int64)
        is_skip = (self._control.take(sources) == _BRANCH) & (targets > sources)
        is_skip &= lasts.take(lasts.searchsorted(sources)) != sources
        # A patcher's branches are followed by code that has nothing to do with them.
        crosses = lasts.searchsorted(sources) != lasts.searchsorted(targets)
        is_skip &= ~(crosses | np.isin(sources + 1, targets[crosses]))
        return sources[is_skip], targets[is_skip]

    @cached_property
    def barriers(self) -> Sequence[int]:
        is_barrier = self._controls != _CONDITIONAL
        is_barrier[self._special.searchsorted(self._skips[0])] = False
        return array("q", sorted({*self._special[is_barrier].tolist(), *self.section_lasts}))

    @cached_property
    def interruptions(self) -> list[int]:
        """The sites and undecodable words, after -1."""
        control = self._controls
        return [-1, *self._special[(control > _CONDITIONAL) & (control != _END)].tolist()]

    @cached_property
    def spanned(self) -> bytes:
        """A byte for each instruction: 1 where a branch spans it."""
        valid = self._targets != NOWHERE
        sources, targets = self._sources[valid], self._targets[valid]
        starts = np.sort(np.minimum(sources, targets), kind="stable")
        stops = np.sort(np.maximum(sources + 1, targets), kind="stable")
        apart = (starts[1:] > stops[:-1]).nonzero()[0]
        inner = np.column_stack([stops.take(apart), starts.take(apart + 1)]).reshape(-1)
        edges = np.concatenate([[0], starts[:1], inner, stops[-1:], [len(self._code) + 1]])
        return (np.arange(len(edges) - 1) & 1).astype(np.uint8).repeat(np.diff(edges)).tobytes()

    @cached_property
    def landings(self) -> bytearray:
        """A byte for each instruction: 1 where a branch lands, or none can fall in."""
        landings = bytearray(len(self._code) + 1)
        marked = np.frombuffer(landings, np.bool_)
        marked[self._targets] = True
        marked[self._special[self._controls != _CONDITIONAL] + 1] = True
        marked[[last + 1 for last in self.section_lasts]] = True
        return landings

    def branches_out_of(self, first: int, last: int, within: int) -> list[int]:
        """Return where the branches in ``[first, last]`` go, if not into ``[first, within]``."""
        spanned = self.spanned
        if not (spanned[first] or spanned[within]):
            return []
        if (cut := spanned.find(0, first, last)) < 0:
            return self._targets_outside(first, last, within)
        last_cut = spanned.rfind(0, cut, last + 1)
        found = self._targets_outside(first, cut, cut) if spanned[first] else []
        return found + self._targets_outside(last_cut, last, within) if spanned[within] else found

    def _targets_outside(self, first: int, last: int, within: int) -> list[int]:
        start = bisect_left(self._source_list, first)
        targets = self._target_list[start : bisect_right(self._source_list, last, start)]
        return [t for t in targets if (t < first or t > within) and t != NOWHERE]

    @cached_property
    def _by_target(self) -> tuple[memoryview, memoryview]:
        order = np.argsort(self._targets, kind="stable")
        return self._targets.take(order).data, self._sources.take(order).data

    def _branches_into(self, first: int, last: int) -> Sequence[int]:
        """Return the branches into ``[first, last]``."""
        targets, sources = self._by_target
        start = bisect_left(targets, first)
        return sources[start : bisect_right(targets, last, start)]

    def ways_into(self, first: int, top: int) -> tuple[int, Sequence[int]]:
        """Return from where on, but not before ``first``, every point leads on to ``top``.

        Also return the branches that come into those points from elsewhere.
        """
        if not (self.spanned[first - 1] or self.spanned[top]):
            return first, ()
        bottom = self._last_skip_over(first, top) + 1
        return bottom, [s for s in self._branches_into(bottom, top) if s < bottom or s >= top]

    def _last_skip_over(self, first: int, point: int) -> int:
        """Return the last skip from ``first`` on that passes over a point, or ``first - 1``."""
        skips, targets = self._skips[0].data, self._skips[1].data
        earliest = max(first, self.spanned.rfind(0, first, point))
        position = bisect_left(skips, point) - 1
        while position >= 0 and (skip := skips[position]) >= earliest:
            if targets[position] > point:
                return skip
            position -= 1
        return first - 1

    @cached_property
    def _gaps(self) -> tuple[memoryview, memoryview, Sequence[int]]:
        """Where control does not fall through, and for each the last branch to jump just past it.

        Also where every run ends: at a gap with no such feeder, an interruption or a section's end.
        """
        gaps = self._special[(self._controls == _BRANCH) | (self._controls == _END)]
        forward = (self._targets > self._sources).nonzero()[0]
        landings, after_gaps = self._targets.take(forward), np.append(gaps + 1, len(self._code) + 1)
        fed = after_gaps.searchsorted(landings)
        exact = after_gaps.take(fed) == landings
        feeders = np.full(len(gaps), NOWHERE)
        feeders[fed[exact]] = self._sources.take(forward[exact])
        stops = [*self.interruptions, *gaps[feeders == NOWHERE].tolist(), *self.section_lasts]
        return gaps.data, feeders.data, array("q", sorted(stops))

    def end_of_run(self, first: int, limit: int) -> int:
        """Return how far, up to a limit, branches and falling through reach every instruction."""
        gaps, feeders, stops = self._gaps
        last = min(stops[bisect_left(stops, first)], limit)
        if self.spanned[first]:  # so a gap may be fed only from before
            doubtful = self.spanned.find(0, first, last) % (last + 1)
            position = bisect_left(gaps, first)
            while position < len(gaps) and (gap := gaps[position]) < doubtful:
                if feeders[position] < first:
                    return int(gap)
                position += 1
        return last

    def hazards(self) -> list[int]:
        """Return where direct flow may go astray: a bad branch or word, a site, a section's end."""
        astray = self._sources[self._targets == NOWHERE].tolist()
        control = self.control
        lasts = (last for last in self.section_lasts if last >= 0)
        falling = [last for last in lasts if control[last] not in (_BRANCH, _END)]
        return [*self.interruptions[1:], *astray, *falling]

    def _branches_in(self, runs: Iterable[tuple[int, int]]) -> NDArray[np.bool_]:
        bounds = self._sources.searchsorted(np.array(list(runs), np.int64).reshape(-1, 2))
        size = len(self._sources) + 1
        depth = np.bincount(bounds[:, 0], minlength=size) - np.bincount(bounds[:, 1], None, size)
        return depth[:-1].cumsum() > 0

    def branch_targets_in(self, runs: Iterable[tuple[int, int]]) -> Indices:
        """Return the addresses of the instructions that the branches in some runs go to."""
        return self._target_addresses.compress(self._branches_in(runs) & (self._targets != NOWHERE))

    def bad_branches_in(self, runs: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
        """Return each branch in some runs that leads to no instruction, with its target address."""
        if not (bad := self._targets == NOWHERE).any():
            return []
        bad &= self._branches_in(runs)
        found = zip(self._sources[bad].tolist(), self._target_addresses[bad].tolist(), strict=True)
        return list(found)
