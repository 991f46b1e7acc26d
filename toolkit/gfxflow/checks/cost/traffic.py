"""What the addresses of a wave's lanes mean for the cache and for LDS, with all lanes active."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from gfxflow.checks.cost.accesses import DataAccess
from gfxflow.checks.cost.lanes.patterns import LanePattern, Value, distances, stride_of
from gfxflow.machine.operations import Space

CACHE_LINE = 64
_WORD = 4


class Traffic(NamedTuple):
    stride: int | None = None
    coalescing: float | None = None
    """The share of the cache lines' bytes that some lane asks for, at the best alignment."""
    conflicts: float | None = None
    """How many times as long the busiest bank takes as if all banks were used alike."""


def traffic_of(access: DataAccess, values: Sequence[Value], lanes: int, banks: int) -> Traffic:
    patterns = [value for value in values if isinstance(value, LanePattern) and value.sure >= 32]
    if (
        not (patterns and access.width)
        or len(patterns) < len(values)
        or access.space is Space.SCRATCH
    ):
        return Traffic()
    # The addresses of one instruction differ by a constant.
    bits, size = access.addresses[0].base.width, access.width // len(values)
    return _traffic(patterns[0], bits, size, lanes, banks * (access.space is Space.LDS))


@lru_cache(maxsize=1 << 10)
def _traffic(address: LanePattern, bits: int, size: int, lanes: int, banks: int) -> Traffic:
    stride, starts = stride_of(address, bits), set(distances(address, bits))
    starts = {start - min(starts) for start in starts}
    if banks:
        words = {(start + n) // _WORD for start in starts for n in range(0, size, _WORD)}
        busiest = max(Counter(word % banks for word in words).values())
        fewest = max(lanes * max(size, _WORD) // (_WORD * banks), 1)
        return Traffic(stride, conflicts=max(busiest / fewest, 1.0))
    wanted = {start + n for start in starts for n in range(size)}
    lines = len({byte // CACHE_LINE for byte in wanted})
    return Traffic(stride, 1.0 if lines == 1 else len(wanted) / (lines * CACHE_LINE))
