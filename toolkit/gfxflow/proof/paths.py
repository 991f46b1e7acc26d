"""The direct control flow of an object, arranged for walks that skip most instructions.

A stretch is a run of instructions that fall through, ending at one that does not simply do so.
Conditional branches stay inside stretches, so that a walk pays for a branch only if it leaves
the part being searched.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from gfxflow.isa.instruction import Control
from gfxflow.isa.instructions import Instructions

NOWHERE = -1

CALLS = (Control.CALL, Control.INDIRECT_CALL)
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

        calls = special[control == Control.CALL]
        self._call_targets = dict(
            zip(calls.tolist(), code.branch_targets(calls).tolist(), strict=True)
        )

        last = np.searchsorted(code.address, np.fromiter(section_ends, np.int64)) - 1
        self._section_lasts = frozenset(last.tolist())
        stops = special[control != Control.CONDITIONAL].tolist()
        self.ends: list[int] = sorted({*stops, *self._section_lasts} - {-1})
        self._ends = np.array(self.ends, np.int64)

        self._sources = special[(control == Control.BRANCH) | (control == Control.CONDITIONAL)]
        self._target_addresses = code.branch_targets(self._sources)
        found = np.searchsorted(code.address, self._target_addresses).clip(max=len(code) - 1)
        self._targets = np.where(code.address[found] == self._target_addresses, found, NOWHERE)
        self.sources: list[int] = self._sources.tolist()
        self.targets: list[int] = self._targets.tolist()
        # Only sites walk backwards, and most objects have none.
        self._landings: list[int] = []
        self._origins: list[int] = []

    def next_after(self, index: int) -> int | None:
        """Return the instruction that follows one in its section."""
        return None if index in self._section_lasts else index + 1

    def call_target(self, index: int) -> int:
        return self._call_targets[index]

    def address_after(self, index: int) -> int:
        return self.address[index] + int(self._code.size[index])

    def branches_out_of(self, first: int, last: int, within: int) -> list[int]:
        """Return where the branches in ``[first, last]`` go, if not into ``[first, within]``."""
        start = bisect_left(self.sources, first)
        stop = bisect_right(self.sources, last, start)
        return [t for t in self.targets[start:stop] if not first <= t <= within and t != NOWHERE]

    def branches_into(self, first: int, last: int) -> list[int]:
        """Return the branches into ``[first, last]``."""
        if not self._landings and self.sources:
            order = np.argsort(self._targets, kind="stable")
            self._landings = self._targets[order].tolist()
            self._origins = self._sources[order].tolist()
        start = bisect_left(self._landings, first)
        stop = bisect_right(self._landings, last, start)
        return self._origins[start:stop]

    def flood(self, reached: dict[int, int], start: int) -> Iterator[int]:
        """Extend ``reached``, each stretch's first reached instruction, along direct flow.

        Yield the last instruction of each stretch that is reached for the first time.
        """
        pending = [start]
        while pending:
            first = pending.pop()
            stretch = bisect_left(self.ends, first)
            end = self.ends[stretch]
            before = reached.get(stretch)
            if before is not None and before <= first:
                continue
            reached[stretch] = first
            pending += self.branches_out_of(first, end if before is None else before - 1, end)
            if before is None:
                yield end

    def reached_branches(
        self, reached: dict[int, int]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.bool_]]:
        """Return the index, target address and validity of each direct branch that is reached."""
        firsts = np.full(len(self.ends), len(self._code), np.int64)
        firsts[list(reached)] = list(reached.values())
        live = self._sources >= firsts[np.searchsorted(self._ends, self._sources)]
        return self._sources[live], self._target_addresses[live], self._targets[live] != NOWHERE
