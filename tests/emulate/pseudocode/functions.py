"""The functions that the pseudocode calls and does not define. Each takes the arithmetic first."""

import math
import re
from fractions import Fraction
from functools import cache, partial

from tests.emulate.pseudocode.values import (
    F64,
    FORMATS,
    Float,
    Int,
    decoded,
    nan,
    saturated,
    wrapped,
)


def truth(condition):
    return Int(int(condition), 1)


def _to_whole(round_off, arithmetic, x):
    if not math.isfinite(x.value):
        return x
    return arithmetic.exactly(math.copysign(round_off(x.value), x.value), x.format)


def _exponent(_, x):
    """A denormal has the exponent that it would have if it were normalised."""
    if x.exponent or not x.value:
        return Int(x.exponent, signed=True)
    return Int(math.frexp(x.value)[1] - 1 + x.format.bias, signed=True)


def scaled(arithmetic, x, power):
    if not (x.value and math.isfinite(x.value)):
        return x
    top, bottom = x.value.as_integer_ratio()
    shift = min(abs(power.value), 4096)  # past this, every format overflows or underflows
    ratio = (top << shift, bottom) if power.value > 0 else (top, bottom << shift)
    return arithmetic.rounded(*ratio, x.format)


def _approximate(function, arithmetic, *operands):
    """The host's doubles are far nearer than the error that the manuals allow."""
    return arithmetic.exactly(function(*(x.value for x in operands)), operands[-1].format)


def _pow(base, x):
    return base ** min(max(x, -500), 500) if math.isfinite(x) else base**x


def _log2(x):
    return -math.inf if x == 0 else math.log2(x) if x > 0 else math.nan


def _inverse_root(x):
    return math.copysign(math.inf, x) if x == 0 else x**-0.5 if x > 0 else math.nan


def _sine(quarters, turns):
    """Return the sine of so many turns and quarter turns, which are reduced exactly."""
    if not math.isfinite(turns):
        return math.nan
    if not (turns or quarters):
        return turns
    phase = (Fraction(turns) + Fraction(quarters + 1, 4)) % 1
    return math.sin(math.tau * (min(phase, 1 - phase) - Fraction(1, 4)))


def _sign_extended(_, x, width):
    return Int(wrapped(x.value, width.value, True) if width.value else 0, x.width, True)


def _below_one(_, x):
    return decoded(x.bits - (x.value == 1), x.format)


def _extreme(sign, _, *both):
    """A signalling NaN wins, and a quiet one loses."""
    if any(x.is_signalling for x in both):
        return nan(both[0].format)
    return max(both, key=lambda x: (not x.is_nan, sign * x.value, -sign * x.is_negative))


def _lowest_one(_, x):
    return Int((x.value & -x.value).bit_length() - 1)


_FUNCTIONS = {
    "abs": lambda _, x: decoded(x.bits % x.format.sign, x.format),
    "sign": lambda _, x: truth(x.is_negative),
    "exponent": _exponent,
    "mantissa": lambda a, x: a.exactly(math.frexp(x.value)[0], x.format),
    "isNAN": lambda _, x: truth(x.is_nan),
    "isSignalNAN": lambda _, x: truth(x.is_signalling),
    "isQuietNAN": lambda _, x: truth(x.is_nan and not x.is_signalling),
    "cvtToQuietNAN": lambda _, x: decoded(x.bits | 1 << x.format.fraction - 1, x.format),
    "floor": partial(_to_whole, math.floor),
    "trunc": partial(_to_whole, math.trunc),
    "nearest_even": partial(_to_whole, round),
    "nearest_up": partial(_to_whole, lambda x: math.floor(Fraction(x) + Fraction(1, 2))),
    "below_one": _below_one,
    "least": partial(_extreme, -1),
    "most": partial(_extreme, 1),
    "fma": lambda a, x, y, z: a.fma(x.value, y.value, z.value, x.format),
    "ldexp": scaled,
    "pow": partial(_approximate, _pow),
    "log2": partial(_approximate, _log2),
    "sqrt": partial(_approximate, lambda x: math.sqrt(x) if x >= 0 else math.nan),
    "rsqrt": partial(_approximate, _inverse_root),
    "sine_of_turns": partial(_approximate, partial(_sine, 0)),
    "cosine_of_turns": partial(_approximate, partial(_sine, 1)),
    "signext": lambda _, x: Int(wrapped(x.value, x.width, True), 64, True),
    "signext_from_bit": _sign_extended,
    "count_ones": lambda _, x: Int(x.bits.bit_count()),
    "s_ff1_i32_b32": _lowest_one,
    "s_ff1_i32_b64": _lowest_one,
    "nop": lambda *_: None,
    "s_nop": lambda *_: None,
    "HwRegWriteMask": lambda *_: Int(0xFFFFFFFF),
}


def _to_integer(width, signed, _, x):
    value = x.value
    if isinstance(x, Float):
        value = 0 if x.is_nan else math.trunc(min(max(value, -1e30), 1e30))
    return Int(saturated(value, width, signed), width, signed)


def _to_norm(signed, _, x):
    value = 0 if x.is_nan else min(max(x.value, -signed), 1)
    return Int(round(Fraction(value) * (0x7FFF if signed else 0xFFFF)), 16, signed)


def converted(format, arithmetic, x):
    """A cast keeps a NaN's kind, as the text tests for it on doubles."""
    if isinstance(x, Float) and x.format == format:
        return x
    if isinstance(x, Float) and x.is_signalling and format == F64:
        return decoded(F64.largest + 2, F64)
    return arithmetic.exactly(x.value, format)


@cache
def function_named(name):
    """Return None for a name that the text itself defines."""
    if name in _FUNCTIONS:
        return _FUNCTIONS[name]
    if not (match := re.fullmatch(r"[a-z]+\d+_to_(\w+)", name)):
        return None
    if (kind := match[1]) in FORMATS:
        format = FORMATS[kind]
        return lambda arithmetic, x: arithmetic.exactly(x.value, format)
    if kind.endswith("norm"):
        return partial(_to_norm, kind == "snorm")
    return partial(_to_integer, int(kind[1:]), kind[0] == "i")
