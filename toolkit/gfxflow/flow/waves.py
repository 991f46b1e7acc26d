"""The wave size under which each instruction runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from operator import or_

import numpy as np
from numpy.typing import NDArray

from gfxflow.binary.elf.image import Image, SymbolKind
from gfxflow.binary.elf.relocations import POINTER_SIZE
from gfxflow.flow.arrays import Indices, with_control
from gfxflow.flow.fixpoint import forward
from gfxflow.isa.instruction import FINAL, Control
from gfxflow.isa.instructions import Instructions
from gfxflow.isa.padding import padding_start
from gfxflow.semantics.pc_relative import pc_references

UNKNOWN = 0
_BOTH = 32 | 64


def wave_sizes(image: Image, code: Instructions, entries: Sequence[int]) -> int | NDArray[np.uint8]:
    """Return the wave size of all code, or of each instruction; 0 stands for unknown.

    A kernel has its descriptor's. Other code takes the size of the kernels that lead to it, by a
    branch, by falling into it or by forming its address. It is unknown where they disagree, and
    in an exported function that none of them leads to. ``entries`` are where pieces of code start.
    """
    if (fixed := image.target.only_wave_size) is not None:
        return fixed
    sizes = {kernel.wave_size for kernel in image.kernels}
    if not sizes or not len(code):
        return UNKNOWN
    kernels = {kernel.entry for kernel in image.kernels}
    exported = [
        symbol.address
        for symbol in image.symbols
        if symbol.exported and symbol.kind is SymbolKind.FUNCTION and symbol.address not in kernels
    ]
    if len(sizes) == 1 and not exported:
        return sizes.pop()

    regions = _Regions(image, code, entries)
    seeds = [(regions.at(kernel.entry), kernel.wave_size) for kernel in image.kernels]
    reached = regions.spread(seeds)
    reached = regions.spread(
        seeds + [(region, _BOTH) for region in map(regions.at, exported) if not reached[region]]
    )
    # Code that nothing is seen to lead to can only be run, through a pointer, by some kernel.
    default = sizes.pop() if len(sizes) == 1 else UNKNOWN
    by_region = [{0: default, _BOTH: UNKNOWN}.get(size, size) for size in reached]
    lengths = np.diff(regions.starts, append=len(code))
    return np.repeat(np.array(by_region, dtype=np.uint8), lengths)


class _Regions:
    """The code cut at every entry and referenced address, and which piece leads to which."""

    def __init__(self, image: Image, code: Instructions, entries: Sequence[int]) -> None:
        self._code = code
        links = [
            (reference.origin, target)
            for reference in pc_references(code)
            for target in (reference.target, *_table_at(image, reference.target))
            if image.is_code(target)
        ]
        calls = with_control(code, Control.CALL)
        links += zip(calls.tolist(), code.branch_targets(calls).tolist(), strict=True)
        cuts = np.searchsorted(code.address, [0, *entries, *(target for _, target in links)])
        self.starts: Indices = np.unique(cuts[cuts < len(code)])
        self._addresses = code.address[self.starts]

        branches = with_control(code, Control.BRANCH, Control.CONDITIONAL)
        direct = np.column_stack([branches, code.branch_targets(branches)])
        pairs = np.concatenate([direct, np.array(links, dtype=np.int64).reshape(-1, 2)])
        sources = np.searchsorted(self.starts, pairs[:, 0], side="right") - 1
        targets = np.maximum(np.searchsorted(self._addresses, pairs[:, 1], side="right") - 1, 0)
        self._successors: dict[int, set[int]] = defaultdict(set)
        for source, target in np.column_stack([sources, targets])[sources != targets].tolist():
            self._successors[source].add(target)
        bounds = self.starts.tolist()
        for region in range(len(bounds) - 1):
            if self._falls_out(bounds[region], bounds[region + 1]):
                self._successors[region].add(region + 1)

    def at(self, address: int) -> int:
        return max(int(np.searchsorted(self._addresses, address, side="right")) - 1, 0)

    def spread(self, seeds: Sequence[tuple[int, int]]) -> list[int]:
        """Return for each region the union of the seeds' bits that lead to it."""
        bits = forward(seeds, lambda at, size: [(to, size) for to in self._successors[at]], or_)
        return [bits.get(region, 0) for region in range(len(self.starts))]

    def _falls_out(self, start: int, stop: int) -> bool:
        last = max(padding_start(self._code, start, stop) - 1, start)
        closing = FINAL
        return not np.isin(self._code.control[last:stop], closing).any()


def _table_at(image: Image, address: int) -> list[int]:
    """Return what the run of relocated slots at an address points at: a GOT entry, a table."""
    targets = []
    while (target := image.pointers.get(address)) is not None:
        if isinstance(target, int):
            targets.append(target)
        section = image.section_at(address)
        if section is None or section.name == ".got":
            break
        address += POINTER_SIZE
    return targets
