"""The pseudocode's values: integers of any size, and floats that are rounded from exact ratios."""

import math
from dataclasses import dataclass
from typing import NamedTuple

NEAREST, UP, DOWN, TOWARD_ZERO = range(4)


class Int(NamedTuple):
    """Arithmetic never wraps. A value is cut to a width when it is given a type."""

    value: int
    width: int = 32
    signed: bool = False
    is_sum: bool = False
    """Whether + - or * made it, so that `clamp` saturates it in place of the cut."""

    @property
    def bits(self):
        return self.value & (1 << self.width) - 1


class Format(NamedTuple):
    width: int
    fraction: int
    has_infinity: bool = True

    @property
    def bias(self):
        return (1 << self.width - self.fraction - 2) - 1

    @property
    def sign(self):
        return 1 << self.width - 1

    @property
    def largest(self):
        return self.sign - (1 << self.fraction if self.has_infinity else 1) - 1


F16, F32, F64 = Format(16, 10), Format(32, 23), Format(64, 52)
FORMATS = {"f16": F16, "f32": F32, "f64": F64, "bf16": Format(16, 7)}
FORMATS |= {"fp8": Format(8, 3, has_infinity=False), "bf8": Format(8, 2)}


class Float(NamedTuple):
    """A Python float holds the value exactly, and is used to compare but never to round."""

    value: float
    format: Format
    bits: int

    @property
    def width(self):
        return self.format.width

    @property
    def is_negative(self):
        return self.bits >= self.format.sign

    @property
    def exponent(self):
        return self.bits % self.format.sign >> self.format.fraction

    @property
    def is_nan(self):
        return self.value != self.value

    @property
    def is_signalling(self):
        return self.is_nan and not self.bits >> self.format.fraction - 1 & 1


def wrapped(value, width, signed):
    value &= (1 << width) - 1
    return value - (1 << width) if signed and value >> width - 1 else value


def saturated(value, width, signed):
    least = -(1 << width - 1) if signed else 0
    return min(max(value, least), least + (1 << width) - 1)


def decoded(bits, format):
    bits &= (1 << format.width) - 1
    magnitude = bits % format.sign
    exponent, fraction = divmod(magnitude, 1 << format.fraction)
    if magnitude > format.largest:
        value = math.nan if fraction else math.inf
    else:
        whole = fraction | bool(exponent) << format.fraction
        value = math.ldexp(whole, max(exponent, 1) - format.bias - format.fraction)
    return Float(value if bits == magnitude else -value, format, bits)


def flushed(x):
    return x if x.exponent else decoded(x.bits & x.format.sign, x.format)


def nan(format):
    return decoded(format.sign - 1, format)


@dataclass
class Arithmetic:
    """What the MODE register, and an instruction's exceptions to it, say of each operation."""

    mode: int = 0x3F0
    forced_rounding: int | None = None
    saturates: bool = False

    def rounding(self, format):
        if self.forced_rounding is not None:
            return self.forced_rounding
        return self.mode >> (0 if format == F32 else 2) & 3

    def denormals(self, format):
        """Bit 0 keeps them in sources, and bit 1 in results."""
        return 3 if format.width == 8 else self.mode >> (6 if format in (F16, F64) else 4) & 3

    def source(self, bits, format):
        x = decoded(bits, format)
        return x if self.denormals(format) & 1 else flushed(x)

    def rounded(self, top, bottom, format):
        """Return the float for a ratio that is not zero."""
        is_negative, top, bottom = (top < 0) != (bottom < 0), abs(top), abs(bottom)
        power = top.bit_length() - bottom.bit_length()
        power -= (top < bottom << power) if power >= 0 else (top << -power < bottom)
        power = max(power, 1 - format.bias)
        shift = format.fraction - power
        top, bottom = (top << shift, bottom) if shift >= 0 else (top, bottom << -shift)
        steps, rest = divmod(top, bottom)
        rounding = self.rounding(format)
        goes_away = rounding == (DOWN if is_negative else UP)
        if rounding == NEAREST:
            steps += 2 * rest + steps % 2 > bottom
        else:
            steps += goes_away and rest > 0
        magnitude = (power + format.bias - 1 << format.fraction) + steps
        if magnitude > format.largest:
            is_held = self.mode >> 23 & 1 and (format == F16 or format.width == 8)
            magnitude = format.largest + ((goes_away or rounding == NEAREST) and not is_held)
        x = decoded(magnitude | format.sign * is_negative, format)
        return x if self.denormals(format) & 2 else flushed(x)

    def exactly(self, value, format):
        """Return the float for a Python number."""
        if value != value:
            return nan(format)
        if value and not math.isinf(value):
            return self.rounded(*value.as_integer_ratio(), format)
        is_held = format.width == 8 and self.mode >> 23 & 1
        magnitude = format.largest + (not is_held) if value else 0
        return decoded(magnitude | format.sign * (math.copysign(1, value) < 0), format)

    def fma(self, a, b, c, format):
        """Return a * b + c, of Python floats, rounded once."""
        if not (math.isfinite(a) and math.isfinite(b)):
            return self.exactly(a * b + c, format)
        if not math.isfinite(c):
            return self.exactly(c, format)
        (p, q), (r, s), (t, u) = a.as_integer_ratio(), b.as_integer_ratio(), c.as_integer_ratio()
        if top := p * r * u + t * q * s:
            return self.rounded(top, q * s * u, format)
        signs = math.copysign(1, a) * math.copysign(1, b) + math.copysign(1, c)
        is_negative = signs < 0 or (signs == 0 and self.rounding(format) == DOWN)
        return decoded(format.sign * is_negative, format)

    def product(self, a, b, format):
        return self.fma(a, b, math.copysign(0, a) * math.copysign(1, b), format)

    def quotient(self, a, b, format):
        if b == 0:
            return self.exactly(a * math.copysign(math.inf, b), format)
        if not (a and math.isfinite(a) and math.isfinite(b)):
            return self.exactly(a / b, format)
        (p, q), (r, s) = a.as_integer_ratio(), b.as_integer_ratio()
        return self.rounded(p * s, q * r, format)
