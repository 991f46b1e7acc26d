"""The control flow of a whole object, into callees and back, as arrays over its blocks."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gfxflow.flow.arrays import Indices, indices_at
from gfxflow.flow.structure.blocks import NO_BLOCK
from gfxflow.flow.structure.layout import Layout
from gfxflow.flow.transfers import SiteKind


class Supergraph:
    """An edge leads from ``sources[n]`` to ``targets[n]``. Only reachable blocks have any."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        blocks = layout.blocks
        self.continuation = np.full(len(blocks), NO_BLOCK, np.int64)
        """Of a block that ends in a call."""
        self.returns, self.leaves = np.zeros((2, len(blocks)), np.bool_)
        """Whether a block ends in a return; and whether its site may lead to outside code."""
        following, jumps, places = blocks.next.copy(), list[int](), list[int]()
        for index, site in layout.sites.items():
            block = blocks.block_of(index)
            self.returns[block] = site.kind is SiteKind.RETURN
            self.leaves[block] = bool(site.external) or not site.resolved
            if site.kind is SiteKind.CALL:
                self.continuation[block] = following[block]
                following[block] = following[block] if self.leaves[block] else NO_BLOCK
            jumps += [block] * len(site.targets)
            places += site.targets
        every = np.arange(len(blocks))
        sources = np.concatenate([every, every, np.array(jumps, np.int64)])
        targets = np.concatenate([following, blocks.taken, self.blocks_at(places)])
        order = np.flatnonzero(targets != NO_BLOCK)
        order = order[sources[order].argsort(kind="stable")]
        self.sources, self.targets = sources[order], targets[order]
        kept = self.is_reachable[self.sources]
        self.sources, self.targets = self.sources[kept], self.targets[kept]

    def blocks_at(self, addresses: list[int] | tuple[int, ...]) -> Indices:
        indices = indices_at(self._layout.code, addresses)
        found: Indices = self._layout.blocks.start.searchsorted(indices, "right") - 1
        return found

    @cached_property
    def entries(self) -> Indices:
        found = self.blocks_at(self._layout.transfers.entries)
        return np.extract(found != NO_BLOCK, found)

    @cached_property
    def is_reachable(self) -> NDArray[np.bool_]:
        count = len(self._layout.blocks)
        starts, targets = (
            self.sources.searchsorted(np.arange(count + 1)).tolist(),
            self.targets.tolist(),
        )
        seen, pending = bytearray(count), self.entries.tolist()
        while pending:
            if not seen[block := pending.pop()]:
                seen[block] = True
                pending += targets[starts[block] : starts[block + 1]]
        return np.frombuffer(seen, np.bool_)

    @cached_property
    def _cuts(self) -> Indices:
        """The blocks before which no edge passes, and the end."""
        count = len(self._layout.blocks) + 1
        low, high = np.sort([self.sources, self.targets], axis=0) + 1
        crossing = np.bincount(low, minlength=count) - np.bincount(high, minlength=count)
        return np.flatnonzero(crossing.cumsum() == 0)

    def closed_around(self, first: int, last: int) -> range:
        """Return the fewest blocks in a row that hold these, and that no edge enters or leaves."""
        low, high = self._cuts.searchsorted([first, last], "right").tolist()
        return range(int(self._cuts[low - 1]), int(self._cuts[high]))

    def closed_runs(self, instructions: int) -> Iterator[range]:
        """Cut all the blocks into such rows, of about so many instructions where edges allow."""
        blocks, first = self._layout.blocks, 0
        while first < len(blocks):
            last = blocks.block_of(int(blocks.start[first]) + instructions)
            yield (run := self.closed_around(first, last))
            first = run.stop
