"""Numbers the distinct rows of a table by hashing, several times faster than sorting does."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gfxflow.isa.tables.fields import Ints

_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93, 0xFF51AFD7ED558CCD)
_SORT_BELOW = 1024
_SMALL = 1 << 15  # below this a sparse table saves more rounds than it costs


def hash_slots(columns: Sequence[NDArray[np.uint64]], bits: int, attempt: int = 0) -> Ints:
    """Hash each row to a number of so many bits."""
    multiplier = np.uint64(_MULTIPLIERS[attempt % len(_MULTIPLIERS)] + 2 * attempt)
    slots = columns[0] * multiplier
    for column in columns[1:]:
        slots ^= slots >> np.uint64(29)
        slots += column
        slots *= multiplier
    slots >>= np.uint64(64 - bits)
    return slots.view(np.int64)


def first_equal(columns: Sequence[NDArray[np.uint64]], attempt: int = 0) -> Ints:
    """Return for each row the index of one row that equals it: the same for all equal rows."""
    count = len(columns[0])
    if count < _SORT_BELOW or attempt == 2 * len(_MULTIPLIERS):
        return _by_sorting(columns)
    bits = count.bit_length() + (2 if count < _SMALL else -(attempt == 0))
    slots = hash_slots(columns, bits, attempt)
    table = np.empty(1 << bits, np.int32)
    table[slots] = np.arange(count, dtype=np.int32)
    equal = table.take(slots).astype(np.intp)
    differs = columns[0].take(equal) != columns[0]
    for column in columns[1:]:
        differs |= column.take(equal) != column
    if len(left := differs.nonzero()[0]):
        equal[left] = left.take(first_equal([c.take(left) for c in columns], attempt + 1))
    return equal


def _by_sorting(columns: Sequence[NDArray[np.uint64]]) -> Ints:
    order = np.lexsort(columns) if len(columns) > 1 else columns[0].argsort()
    fresh = np.zeros(len(order), bool)
    fresh[:1] = True
    for column in columns:
        ordered = column[order]
        fresh[1:] |= ordered[1:] != ordered[:-1]
    equal = np.empty_like(order)
    equal[order] = order[fresh][fresh.cumsum() - 1]
    return equal


def number(equal: Ints) -> tuple[NDArray[np.int32], Ints]:
    """Turn the result of `first_equal` into an id per row, and the index of one row per id."""
    examples = (equal == np.arange(len(equal))).nonzero()[0]
    ids = np.empty(len(equal), np.int32)
    ids[examples] = np.arange(len(examples), dtype=np.int32)
    return ids.take(equal), examples
