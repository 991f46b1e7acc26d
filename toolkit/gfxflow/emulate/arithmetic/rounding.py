"""Floats of any format as doubles, and exact results rounded once into any format."""

from functools import cache
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from gfxflow.emulate.arithmetic.integers import Array, dtype_of
from gfxflow.semantics.floats import FloatFormat, FloatMode, Rounding

_TO_WHOLE = {
    Rounding.NEAREST: np.rint,
    Rounding.UP: np.ceil,
    Rounding.DOWN: np.floor,
    Rounding.TO_ZERO: np.trunc,
}
_HALVES = 2.0**27 + 1  # splits a double into two parts of 26 bits
_STICKY = 120  # a term this many bits below another only matters by its sign


class FloatLayout(NamedTuple):
    dtype: np.dtype[Any]
    storage: np.dtype[Any]
    fraction_bits: int
    least_exponent: int
    """That of the smallest normal number."""
    largest: float
    exponent_mask: int

    @property
    def quiet_bit(self) -> int:
        return 1 << self.fraction_bits - 1


def dtype_named(name: str) -> np.dtype[Any]:
    return np.dtype(getattr(ml_dtypes, name, name))


@cache
def layout_of(format: FloatFormat) -> FloatLayout:
    dtype = dtype_named(format.dtype)
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    exponent_mask = format.sign - (1 << info.nmant)
    storage = np.dtype(f"u{dtype.itemsize}")
    return FloatLayout(dtype, storage, info.nmant, info.minexp, float(info.max), exponent_mask)


def flushed(bits: Array, format: FloatFormat) -> Array:
    return np.where(bits & layout_of(format).exponent_mask, bits, bits & format.sign)


def as_floats(bits: Array, format: FloatFormat) -> Array:
    """Return singles, or doubles for doubles."""
    layout = layout_of(format)
    values = bits.astype(layout.storage, copy=False).view(layout.dtype)
    return values if format.width >= 32 else values.astype(np.float32)


def as_bits(values: Array, format: FloatFormat) -> Array:
    """Encode values that the format holds exactly."""
    layout = layout_of(format)
    bits = values.astype(layout.dtype, copy=False).view(layout.storage)
    return bits.astype(dtype_of(format.width), copy=False)


def rounded(
    value: Array,
    format: FloatFormat,
    mode: FloatMode,
    scale: Array | None = None,
    residual: Array | None = None,
) -> Array:
    """Return the bits of ``value * 2**scale``. A ``residual`` has the sign of what it lacks."""
    is_native = format.width >= 32 and mode.rounding is Rounding.NEAREST and scale is None
    bits = as_bits(value if is_native else _rounded(value, format, mode, scale, residual), format)
    return flushed(bits, format) if mode.flushes_outputs else bits


def _rounded(
    value: Array, format: FloatFormat, mode: FloatMode, scale: Array | None, residual: Array | None
) -> Array:
    layout, rounding = layout_of(format), mode.rounding
    outward = np.where(value > 0, rounding is Rounding.UP, rounding is Rounding.DOWN)
    if residual is not None and rounding is not Rounding.NEAREST:
        direction = np.where(outward, value, -value)
        moves = np.sign(residual) * np.sign(direction) > 0
        value = np.where(moves, np.nextafter(value, np.copysign(np.inf, direction)), value)
    fraction, exponent = np.frexp(value)
    exponent = exponent if scale is None else exponent + scale
    last_place = np.maximum(exponent - 1, layout.least_exponent) - layout.fraction_bits
    units = np.ldexp(fraction, np.maximum(exponent - last_place, -_STICKY))
    if residual is not None and rounding is Rounding.NEAREST:
        is_tie = np.abs(units - np.trunc(units)) == 0.5
        units = np.where(is_tie, units + np.sign(residual) / 4, units)
    result: Array = np.ldexp(_TO_WHOLE[rounding](units), last_place)
    too_large = np.abs(result) > layout.largest
    if not too_large.any():
        return result
    stays_finite = mode.saturates | ~(outward | (rounding is Rounding.NEAREST))
    if format not in (FloatFormat.FP8, FloatFormat.BF8):  # where an infinity saturates too
        stays_finite = stays_finite & np.isfinite(value)
    limit = np.copysign(np.where(stays_finite, layout.largest, np.inf), value)
    return np.where(too_large, limit, result)


def fused(
    a: Array, b: Array, c: Array, format: FloatFormat, mode: FloatMode, scale: Array | None = None
) -> Array:
    """Return the bits of ``(a * b + c) * 2**scale``, for doubles that came from the format."""
    if format is not FloatFormat.F64:
        # The product is exact, and a sum rounded to odd can be rounded again without harm.
        product = a * b
        total = _signed_sum(product, c, mode)
        return rounded(_to_odd(total, _sum_error(product, c, total)), format, mode, scale)

    # Boldo and Melquiond's method, at a scale where nothing overflows or underflows.
    (a, a_exponent), (b, b_exponent), (addend, c_exponent) = map(np.frexp, (a, b, c))
    product, exponent = a * b, a_exponent + b_exponent
    exponent = np.where(c == 0, exponent, np.maximum(exponent, c_exponent - _STICKY))
    exponent = np.where(product == 0, c_exponent, exponent)
    addend = np.ldexp(addend, np.maximum(c_exponent - exponent, -2 * _STICKY))
    high = _signed_sum(product, addend, mode)
    lows = _sum_error(product, addend, high), _product_error(a, b, product)
    low = _to_odd(both := lows[0] + lows[1], _sum_error(*lows, both))
    total = np.where(np.isfinite(high) & (low != 0), high + low, high)
    exponent = exponent if scale is None else exponent + scale
    return rounded(total, format, mode, exponent, np.nan_to_num(_sum_error(high, low, total)))


def _signed_sum(a: Array, b: Array, mode: FloatMode) -> Array:
    """Terms that cancel give -0 when rounding down, and +0 otherwise."""
    total: Array = -(-a - b) if mode.rounding is Rounding.DOWN else a + b
    return total


def _sum_error(a: Array, b: Array, total: Array) -> Array:
    from_b = total - a
    error: Array = (a - (total - from_b)) + (b - from_b)
    return error


def _product_error(a: Array, b: Array, product: Array) -> Array:
    a_high, b_high = ((spread := x * _HALVES) - (spread - x) for x in (a, b))
    a_low, b_low = a - a_high, b - b_high
    error: Array = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    return error


def _to_odd(value: Array, error: Array) -> Array:
    """Return, of the two doubles around an inexact sum, the one whose last bit is set."""
    is_inexact = np.abs(error) > 0
    if not is_inexact.any():
        return value
    is_too_large = is_inexact & (np.signbit(error) != np.signbit(value))
    odd: Array = (value.view(np.int64) - is_too_large | is_inexact).view(np.float64)
    return odd
