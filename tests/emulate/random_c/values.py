"""The types of random programs, and values of them that sit on edges."""

from typing import NamedTuple

import numpy as np


class Type(NamedTuple):
    kind: str  # u, i or f
    bits: int
    count: int = 1

    def __str__(self):
        return f"{self.kind}{self.bits}" + (f"x{self.count}" if self.count > 1 else "")

    @property
    def element(self):
        return Type(self.kind, self.bits)

    @property
    def unsigned(self):
        return Type("u", self.bits)

    @property
    def dtype(self):
        return np.dtype(f"{self.kind}{self.bits // 8}")

    @property
    def size(self):
        return self.bits * self.count // 8


def _types(names):
    return [Type(name[0], *map(int, name[1:].split("x"))) for name in names.split()]


# A type that is named twice is picked twice as often.
INTEGERS = _types("u8 i8 u16 i16 u32 u32 i32 i32 u64 i64")
FLOATS = _types("f16 f16 f32 f32 f32 f64 f64")
SCALARS = INTEGERS + FLOATS
VECTORS = _types("u8x4 i8x4 u16x2 i16x2 i16x4 u32x2 i32x4 u64x2 f16x2 f16x4 f32x2 f32x4 f64x2")
REGISTER_ARRAYS = _types("u32x16 f32x16 u64x8 u16x8")
U32, I32 = _types("u32 i32")


def number(rng, type):
    """Return a value of a scalar type. A NaN is quiet: C says little of the others."""
    if type.kind == "f":
        with np.errstate(all="ignore"):
            return type.dtype.type(_float(rng, np.finfo(type.dtype)))
    power = 1 << rng.randrange(type.bits + 1)
    half = 1 << type.bits - 1
    some = [rng.randint(-17, 65), power, power - 1, -power, half - rng.randrange(2)]
    some += [rng.getrandbits(type.bits), rng.getrandbits(type.bits), rng.randrange(power)]
    return type.unsigned.dtype.type(rng.choice(some) % (2 * half)).view(type.dtype)


def _float(rng, limits):
    sign, choice = rng.choice((1, -1)), rng.random()
    if choice < 0.08:
        edges = limits.max, limits.smallest_normal, limits.smallest_subnormal
        return sign * float(rng.choice([0.0, 0.0, np.inf, np.nan, *edges]))
    if choice < 0.3:
        return sign * rng.choice([0.5, 1.0, 2.0, 4.0, rng.randrange(600) / 2])
    anywhere = rng.randrange(limits.minexp - limits.nmant, limits.maxexp)
    return sign * (1 + rng.random()) * 2.0 ** (anywhere if choice < 0.5 else rng.randint(-4, 9))


def literal(rng, type):
    if type.count > 1:
        return f"({type}){{{', '.join(literal(rng, type.element) for _ in range(type.count))}}}"
    value = number(rng, type)
    if type.kind != "f":
        return f"({type}){int(value) % (1 << type.bits):#x}ul"
    if np.isfinite(value):
        return f"({type}){float(value).hex()}"
    return f"({type})" + ('__builtin_nan("")' if np.isnan(value) else "__builtin_inf()")
