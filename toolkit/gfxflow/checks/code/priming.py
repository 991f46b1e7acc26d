"""The registers that an earlier instruction has made liable to a hazard."""

import numpy as np

from gfxflow.checks.code.region import Region, Sets
from gfxflow.flow.arrays import Indices
from gfxflow.flow.fixpoint import spread_bits
from gfxflow.isa.hazards.kinds import Kind
from gfxflow.isa.hazards.rules import Side
from gfxflow.machine import registers as reg

_EVEN = reg.EVERYTHING // 3


class Priming:
    """A pair of registers is primed once ``side`` has touched it, until one of ``undone_by``."""

    def __init__(self, region: Region, side: Side, undone_by: Kind) -> None:
        self._region, self._undoes = region, region.of_kind(undone_by)
        primes = region.on_side(side)
        self._pairs = region.sets_on_side(side, primes)
        self._pairs[primes] = ((self._pairs[primes] | self._pairs[primes] >> 1) & _EVEN) * 3
        last = np.full(len(region.starts), -1)
        undoing, priming = region.where(self._undoes), region.where(primes)
        np.maximum.at(last, region.block_of(undoing), undoing)
        blocks, pairs = region.block_of(priming), self._pairs[region.cases[priming]]
        self._anywhere, lasting = np.zeros((2, len(last)), object)
        np.bitwise_or.at(self._anywhere, blocks, pairs)
        stays = priming >= last[blocks]
        np.bitwise_or.at(lasting, blocks[stays], pairs[stays])
        self._entering = spread_bits({}, region.successors, lasting.tolist(), (last >= 0).tolist())
        self._anywhere |= np.array(self._entering, object)

    def at_most(self, indices: Indices) -> Sets:
        """Return what is primed somewhere in the block of each instruction."""
        return self._anywhere[self._region.block_of(indices)]

    def after(self, index: int) -> int:
        region = self._region
        (block,) = region.blocks_of([index])
        primed = self._entering[block]
        for case in region.cases[region.starts[block] : index + 1].tolist():
            primed = self._pairs[case] | (0 if self._undoes[case] else primed)
        return primed
