"""A run of blocks that no edge leaves, with its edges as they will be after the edits."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from gfxflow.binary.elf.image import Kernel
from gfxflow.flow.fixpoint import spread_bits
from gfxflow.flow.structure.blocks import NO_BLOCK
from gfxflow.patch.edits import Original
from gfxflow.patch.texts.drafts import EditedSite

OUTSIDE = 1


class EditedRun:
    """Blocks are numbered from its start, and instructions as in the whole object."""

    def __init__(
        self,
        original: Original,
        blocks: range,
        entries: Sequence[tuple[int, Kernel | None]],
        sites: Iterable[EditedSite],
    ) -> None:
        self._original, graph = original, original.checker.graph
        self.blocks, self._here = blocks, slice(blocks.start, blocks.stop)
        self.starts: list[int] = original.layout.blocks.start[self._here].tolist()
        self.stop = original.layout.blocks.stop.item(blocks.stop - 1)
        self.entries = [(block - blocks.start, kernel) for block, kernel in entries]
        self.kernels = list({kernel.name: kernel for _, kernel in entries if kernel}.values())
        self.leaves = bool(graph.leaves[self._here].any())
        """Whether it may call or return to outside code."""
        bounds = graph.sources.searchsorted(np.arange(blocks.start, blocks.stop + 1))
        targets = (graph.targets[bounds[0] : bounds[-1]] - blocks.start).tolist()
        self.successors = [targets[a:b] for a, b in pairwise((bounds - bounds[0]).tolist())]
        self.lost: set[int] = set()
        """The blocks that may lead to code which is not in the run."""
        self._add_unproved_edges(sites)

    def _add_unproved_edges(self, sites: Iterable[EditedSite]) -> None:
        original, blocks = self._original, self.blocks
        columns = original.layout.blocks.taken, original.layout.blocks.next
        ways = {
            block: [column.item(block + blocks.start) for column in columns]
            for block in np.flatnonzero(~original.checker.graph.is_reachable[self._here]).tolist()
        }
        for site in sites:
            if original.controls[site.at] and (text := site.replacement):
                number = (block := self.block_of(site.at)) + blocks.start
                onward = [number + 1] * text.falls_through
                if text.leaves and (target := original.target_of(site.at)) is not None:
                    onward.append(original.layout.block_at(target) or 0)
                ways[block] = [*ways.get(block, ()), *onward]
        for block, numbers in ways.items():
            inside = [number - blocks.start for number in numbers if number in blocks]
            self.successors[block] = [*self.successors[block], *inside]
            if len(inside) < len(numbers) - numbers.count(NO_BLOCK):
                self.lost.add(block)

    def block_of(self, at: int) -> int:
        return bisect_right(self.starts, at) - 1

    @cached_property
    def owners(self) -> list[int]:
        """By block, `OUTSIDE` and a higher bit for each of ``kernels``, if they may get there.

        Code that nothing is seen to lead to is taken to be called from outside.
        """
        graph, first = self._original.checker.graph, self.blocks.start
        bits = {kernel.name: 2 << number for number, kernel in enumerate(self.kernels)}
        starts: dict[int, int] = {}
        for block, kernel in self.entries:
            starts[block] = starts.get(block, 0) | (bits[kernel.name] if kernel else OUTSIDE)
        # A return leads back only to its own caller, so a call leads to its continuation instead.
        onward, continuation = list(self.successors), graph.continuation[self._here] - first
        for block in np.flatnonzero(graph.returns[self._here]).tolist():
            onward[block] = [to for to in onward[block] if not to or continuation[to - 1] != to]
        for block in np.flatnonzero((continuation >= 0) & (continuation < len(onward))).tolist():
            onward[block] = [*onward[block], block + 1]
        return [owners or OUTSIDE for owners in spread_bits(starts, onward, [0] * len(onward))]
