"""Tells from a run's log whether work-items share global memory with no barrier between them.

A compiler may reorder such accesses, so two right builds may then give different results.
"""

from collections.abc import Sequence

import numpy as np

from gfxflow.emulate.arithmetic.integers import Array
from gfxflow.emulate.execution.waves import GlobalAccess


def has_race(log: Sequence[GlobalAccess]) -> bool:
    """Atomics do not race with each other."""
    written = [_bytes(touch).ravel() for touch in log if touch.writes]
    if not written:
        return False
    changed, rows = np.unique(np.concatenate(written)), []
    for touch in log:
        places = _bytes(touch)
        found = np.searchsorted(changed, places).clip(max=len(changed) - 1)
        lanes, _ = at = np.nonzero(changed[found] == places)
        flags = np.full((2, len(lanes)), [[touch.writes], [not touch.is_atomic]])
        columns = found[at], touch.groups[lanes], touch.barriers[lanes], touch.items[lanes]
        rows.append(np.vstack([*columns, flags]))
    byte, group, barriers, item, writes, is_plain = np.hstack(rows)
    return _conflict([byte], group, writes, is_plain) or _conflict(
        [byte, group, barriers], item, writes, is_plain
    )


def _bytes(touch: GlobalAccess) -> Array:
    places: Array = touch.addresses[:, None] + np.arange(touch.size, dtype=np.uint64)
    return places


def _conflict(keys: list[Array], owners: Array, writes: Array, is_plain: Array) -> bool:
    """Whether accesses with equal keys have several owners, a write, and one that is no atomic."""
    order = np.lexsort(keys)
    starts = np.flatnonzero(np.diff(np.stack(keys)[:, order], prepend=-1).any(axis=0))
    most = [np.maximum.reduceat(column[order], starts) for column in (owners, writes, is_plain)]
    is_shared = most[0] != np.minimum.reduceat(owners[order], starts)
    return bool((is_shared & most[1] & most[2]).any())
