"""The floating-point operators, from bits to bits."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from gfxflow.emulate.arithmetic.integers import Array, Operator, as_signed, cut
from gfxflow.emulate.arithmetic.rounding import (
    as_bits,
    as_floats,
    flushed,
    fused,
    layout_of,
    rounded,
)
from gfxflow.semantics.expressions import Expr
from gfxflow.semantics.floats import Denormals, FloatFormat, FloatMode, FloatOperation, Rounding
from gfxflow.semantics.floats import FloatFunction as F

_ONE = np.ones((1, 1))
_FARTHEST_SCALE = 4096  # any finite number overflows or underflows by then
_PI_BITS = 1200


def _turn(function: Callable[[Array], Array], turns: Array) -> Array:
    """Quarters of a turn give exactly 0 and 1."""
    part = turns - np.rint(turns)
    result = function(2 * np.pi * part)
    quarters = np.where(part == 0, 0, np.rint(result) + 0.0)
    is_quarter = (part * 4 == np.rint(part * 4)) & (part != 0)
    return np.where(turns == 0, function(turns), np.where(is_quarter, quarters, result))


_COMPARISONS: dict[F, Operator] = {
    F.LESS: np.less,
    F.AT_MOST: np.less_equal,
    F.EQUAL: np.equal,
    F.UNORDERED: lambda a, b: np.isnan(a) | np.isnan(b),
}
_OF_ONE_DOUBLE: dict[F, Operator] = {
    F.FLOOR: np.floor,
    F.CEIL: np.ceil,
    F.TRUNC: np.trunc,
    F.RNDNE: np.rint,
    F.FREXP_MANT: lambda a: np.frexp(a)[0],
    F.RCP: np.reciprocal,
    F.RSQ: lambda a: 1 / np.sqrt(a),
    F.SQRT: np.sqrt,
    F.EXP: np.exp2,
    F.LOG: np.log2,
    F.SIN: partial(_turn, np.sin),
    F.COS: partial(_turn, np.cos),
    F.TANH: np.tanh,
}
"""These are exact, or are rounded to the nearest whatever the mode."""


def float_operator(expr: Expr, mode_of: Callable[[FloatFormat], FloatMode]) -> Operator:
    """Return the function of its operands' bits that an expression stands for."""
    arithmetic, function = _Arithmetic(expr, mode_of), expr.value.function
    if function in _COMPARISONS:
        return lambda *bits: _COMPARISONS[function](*map(arithmetic.floats, bits))
    if function in _OF_ONE_DOUBLE:
        return lambda a: arithmetic.nearest(_OF_ONE_DOUBLE[function](arithmetic.doubles(a)))
    method: Operator = getattr(arithmetic, function)
    return method


class _Arithmetic:
    """One operation in one mode. The methods after the first few are named for the functions."""

    def __init__(self, expr: Expr, mode_of: Callable[[FloatFormat], FloatMode]) -> None:
        operation: FloatOperation = expr.value
        self._source, self._format = operation.source, operation.result
        self._layout = layout_of(self._format)
        self._width, self._source_width = expr.width, expr.args[0].width
        mode = mode_of(self._format)._replace(flushes_inputs=mode_of(self._source).flushes_inputs)
        if operation.denormals is not Denormals.BY_MODE:
            flushes = operation.denormals is Denormals.FLUSHED
            mode = mode._replace(flushes_inputs=flushes, flushes_outputs=flushes)
        self._mode = (
            mode if operation.rounding is None else mode._replace(rounding=operation.rounding)
        )
        self._to_nearest = mode._replace(rounding=Rounding.NEAREST)
        self._is_native = self._format.width >= 32 and self._mode.rounding is Rounding.NEAREST

    def _input(self, bits: Array) -> Array:
        return flushed(bits, self._source) if self._mode.flushes_inputs else bits

    def _output(self, bits: Array) -> Array:
        return flushed(bits, self._format) if self._mode.flushes_outputs else bits

    def floats(self, bits: Array) -> Array:
        return as_floats(self._input(bits), self._source)

    def doubles(self, bits: Array) -> Array:
        return self.floats(bits).astype(np.float64, copy=False)

    def nearest(self, value: Array) -> Array:
        return rounded(value * 1, self._format, self._to_nearest)  # the product quiets a NaN

    def _rounded(self, value: Array, scale: Array | None = None) -> Array:
        return rounded(value, self._format, self._mode, scale)

    def _fused(self, a: Array, b: Array, c: Array, scale: Array | None = None) -> Array:
        return fused(a, b, c, self._format, self._mode, scale)

    def _exponent_field(self, bits: Array) -> Array:
        return ((bits & self._layout.exponent_mask) >> self._layout.fraction_bits).astype(np.int32)

    def add(self, a: Array, b: Array) -> Array:
        if self._is_native:
            return self._rounded(self.floats(a) + self.floats(b))
        return self._fused(self.doubles(a), _ONE, self.doubles(b))

    def mul(self, a: Array, b: Array) -> Array:
        if self._is_native:
            return self._rounded(self.floats(a) * self.floats(b))
        a, b = self.doubles(a), self.doubles(b)
        return self._fused(a, b, np.where(np.signbit(a) == np.signbit(b), 0.0, -0.0))

    def fma(self, *sources: Array) -> Array:
        return self._fused(*map(self.doubles, sources))

    def ldexp(self, a: Array, exponent: Array) -> Array:
        scale = np.clip(as_signed(exponent, 32), -_FARTHEST_SCALE, _FARTHEST_SCALE)
        return self._rounded(self.doubles(a) * 1, scale)

    def convert(self, a: Array) -> Array:
        return self._rounded(self.doubles(a) * 1)

    def from_signed(self, a: Array) -> Array:
        return self._rounded(as_signed(a, self._source_width).astype(np.float64))

    def from_unsigned(self, a: Array) -> Array:
        return self._rounded(a.astype(np.float64))

    def _to_integer(self, a: Array, least: int) -> Array:
        value = np.clip(self.doubles(a), least, least + (1 << self._width) - 1)
        return cut(np.where(np.isnan(value), 0, value).astype(np.int64), self._width)

    def to_signed(self, a: Array) -> Array:
        return self._to_integer(a, -(1 << self._width - 1))

    def to_unsigned(self, a: Array) -> Array:
        return self._to_integer(a, 0)

    def fract(self, a: Array) -> Array:
        value = self.doubles(a)
        bits = self._fused(value, _ONE, -np.floor(value))
        one = as_bits(_ONE, self._format)
        return np.where(bits == one, one - 1, bits)

    def frexp_exp(self, a: Array) -> Array:
        value = self.doubles(a)
        return cut(np.where(np.isfinite(value), np.frexp(value)[1], 0), self._width)

    def classify(self, a: Array) -> Array:
        layout = self._layout
        size, infinity = a & self._format.sign - 1, layout.exponent_mask
        rank = (
            (size > 0).astype(np.uint32) + (size >> layout.fraction_bits > 0) + (size == infinity)
        )
        of_number = np.where(a & self._format.sign, 5 - rank, 6 + rank)
        return cut(np.where(size > infinity, a & layout.quiet_bit != 0, of_number), 32)

    def _pick(self, a: Array, b: Array, *, least: bool, nan_wins: bool) -> Array:
        a, b, quiet = self._input(a), self._input(b), self._layout.quiet_bit
        x, y = as_floats(a, self._format), as_floats(b, self._format)
        picks_a = np.where(x == y, np.signbit(x) == least, x < y if least else x > y)
        nan_a, nan_b = np.isnan(x), np.isnan(y)
        if not (nan_a.any() or nan_b.any()):
            return self._output(np.where(picks_a, a, b))
        wins_a, wins_b = (
            is_nan & (nan_wins | self._mode.signals & (bits & quiet == 0))
            for bits, is_nan in ((a, nan_a), (b, nan_b))
        )
        picked = np.where(wins_a | (picks_a | nan_b) & ~wins_b, a, b)
        return self._output(np.where(wins_a | wins_b | nan_a & nan_b, picked | quiet, picked))

    def min(self, a: Array, b: Array) -> Array:
        return self._pick(a, b, least=True, nan_wins=False)

    def max(self, a: Array, b: Array) -> Array:
        return self._pick(a, b, least=False, nan_wins=False)

    def minimum(self, a: Array, b: Array) -> Array:
        return self._pick(a, b, least=True, nan_wins=True)

    def maximum(self, a: Array, b: Array) -> Array:
        return self._pick(a, b, least=False, nan_wins=True)

    def clamp(self, a: Array) -> Array:
        value = as_floats(a, self._format)
        clamped = as_bits(np.where(value > 0, np.minimum(value, 1), 0), self._format)
        return clamped if self._mode.clamps_nan else np.where(np.isnan(value), a, clamped)

    def scale_output(self, a: Array, exponent: Array) -> Array:
        if not self._mode.scales_output:
            return a
        bits = flushed(self.ldexp(flushed(a, self._format), exponent), self._format)
        return np.where(bits == self._format.sign, 0, bits)

    # The manuals' text for the steps of a division does not give the IEEE quotient that they are
    # built for. These differ from it where the comments say.

    @property
    def _division_shift(self) -> int:
        return 2 * self._format.width

    def _scalings(self, divisor: Array, dividend: Array) -> tuple[Array, Array]:
        """Return by how many shifts the divisor and the dividend move."""
        d, n = self.doubles(divisor), self.doubles(dividend)
        tiny = 2.0**self._layout.least_exponent
        is_huge, underflows = np.abs(1 / d) < tiny, np.abs(n / d) < tiny
        gap = self._exponent_field(dividend) - self._exponent_field(divisor)
        is_single = self._format is FloatFormat.F32
        cases = [
            (gap >= (96 if is_single else 768), 1, 0),
            (np.abs(d) < tiny, 1, 1),
            (is_huge & underflows, -1, 0),  # the text moves this divisor up
            (is_huge, -1, -1),
            (underflows, 0, 1),
            (self._exponent_field(dividend) <= (23 if is_single else 53), 1, 1),
        ]
        conditions, of_divisor, of_dividend = zip(*cases, strict=True)
        return np.select(conditions, of_divisor), np.select(conditions, of_dividend)

    def div_scale(self, a: Array, divisor: Array, dividend: Array) -> Array:
        value, d, n = map(self.doubles, (a, divisor, dividend))
        of_divisor, of_dividend = self._scalings(divisor, dividend)
        moves = np.where(of_divisor, value == d, value == n) | (of_divisor == of_dividend)
        shifts = np.where(moves, np.where(of_divisor, of_divisor, of_dividend), 0)
        return self._rounded(
            np.where((d == 0) | (n == 0), np.nan, value), shifts * self._division_shift
        )

    def div_rescales(self, divisor: Array, dividend: Array) -> Array:
        of_divisor, of_dividend = self._scalings(divisor, dividend)
        has_no_zero = (self.floats(divisor) != 0) & (self.floats(dividend) != 0)
        rescales: Array = (of_divisor != of_dividend) & has_no_zero
        return rescales

    def div_fmas(self, a: Array, b: Array, c: Array, rescales: Array) -> Array:
        a, b, c = (as_floats(bits, self._format).astype(np.float64) for bits in (a, b, c))
        if not rescales.any():
            return self._fused(a, b, c)
        # The text always scales up, and by half as much.
        return self._fused(
            a, b, c, rescales * np.where(np.abs(c) >= 1, 1, -1) * self._division_shift
        )

    def div_fixup(self, quotient: Array, divisor: Array, dividend: Array) -> Array:
        q, d, n = map(self.doubles, (quotient, divisor, dividend))
        size, layout = np.abs(q), self._layout
        if self._format.width >= 32:
            gap = self._exponent_field(dividend) - self._exponent_field(divisor)
            size = np.where(np.isnan(q), np.inf, size)  # the text tests the divisor for this
            size = np.where(gap < layout.least_exponent - layout.fraction_bits - 1, 0, size)
        is_special = ~np.isfinite(d) | ~np.isfinite(n) | (d == 0) | (n == 0)
        signed = np.where(np.signbit(d) == np.signbit(n), size, -size)
        return self._rounded(np.where(is_special, n / d, signed))

    def trig_preop(self, a: Array, segment: Array) -> Array:
        exponent = self._exponent_field(a)
        shift = (segment & 31).astype(np.int32) * 53 + np.maximum(exponent - 1077, 0)
        scale = np.where(exponent >= 1968, 128, 0) - 53 - shift
        return rounded(_two_over_pi()[shift], self._format, self._to_nearest, scale)


@cache
def _two_over_pi() -> Array:
    """Return the 53 bits of 2 / pi that start at each place after its point."""
    precision = _PI_BITS + 64

    def arctan_of_inverse(x: int) -> int:
        terms = range(precision // 4)
        return sum((-1) ** k * ((1 << precision) // x ** (2 * k + 1) // (2 * k + 1)) for k in terms)

    pi = 16 * arctan_of_inverse(5) - 4 * arctan_of_inverse(239)
    bits = (2 << precision + _PI_BITS) // pi
    places = range(32 * 53 + 1024)
    return np.array(
        [bits << place + 53 >> _PI_BITS & (1 << 53) - 1 for place in places], np.float64
    )
