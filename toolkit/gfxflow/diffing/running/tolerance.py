"""Which bytes of a result differ by more than two right builds may."""

from collections.abc import Collection, Sequence

import numpy as np

from gfxflow.emulate.arithmetic.integers import Array
from gfxflow.emulate.arithmetic.rounding import layout_of
from gfxflow.emulate.execution.memory import is_own_address
from gfxflow.semantics.floats import FloatFormat

RELATIVE = {64: 1e-6, 32: 1e-3, 16: 2e-2, 8: 0.3}
"""By a format's width."""
SPREADS = 100
"""How many times the effect of rounding up or down a difference must be."""


def candidate_formats(dtype: str | None, computed: Collection[FloatFormat]) -> list[FloatFormat]:
    """Return the formats that a result may be in. bf16 is often made by integer arithmetic."""
    if dtype:
        return [format for format in FloatFormat if format.dtype == dtype]
    may_hold = {*computed, *[FloatFormat.BF16] * (FloatFormat.F32 in computed)}
    return [format for format in FloatFormat if format in may_hold and format.width in RELATIVE]


def beyond_nans(before: Array, after: Array, formats: Collection[FloatFormat]) -> Array:
    """Return a flag for each byte, for builds that must differ in no more than a NaN's bits."""
    differs = _unlike(before, after)
    for format in (each for each in formats if len(differs) % (each.width // 8) == 0):
        dtype = layout_of(format).dtype
        differs &= ~(np.isnan(before.view(dtype)) & np.isnan(after.view(dtype))).repeat(
            dtype.itemsize
        )
    return differs


def _unlike(before: Array, after: Array) -> Array:
    differs: Array = before != after
    if len(differs) % 8 == 0:  # each build has its own addresses for its code, data and stack
        differs &= ~(is_own_address(before.view("<u8")) & is_own_address(after.view("<u8"))).repeat(
            8
        )
    return differs


def beyond_tolerance(
    before: Sequence[Array], after: Sequence[Array], formats: Collection[FloatFormat]
) -> Array:
    """Return a flag for each byte. A side's first item is its result, and the rest are the same
    under other roundings.
    """
    differs = _unlike(before[0], after[0])
    if not formats:  # an integer that rounding bears on has no tolerance to be held to
        for side in before, after:
            for other in side[1:]:
                differs &= (other.view("<u4") == side[0].view("<u4")).repeat(4)
    for format in (each for each in formats if len(differs) % (each.width // 8) == 0):
        dtype = layout_of(format).dtype
        with np.errstate(all="ignore"):
            old, new = (np.stack(side).view(dtype).astype(np.float64) for side in (before, after))
            spread = np.ptp(old, axis=0) + np.ptp(new, axis=0)
            size = np.maximum(np.abs(old[0]), np.abs(new[0]))
            # This is false where a value is a NaN or infinite, of which compilers may assume none.
            is_far = np.abs(old[0] - new[0]) > RELATIVE[format.width] * size + SPREADS * spread
        differs &= is_far.repeat(dtype.itemsize)
    return differs
