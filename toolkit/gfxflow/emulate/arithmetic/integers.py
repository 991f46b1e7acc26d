"""The integer operators.

A value of one bit is an array of bool, one of up to 32 bits of uint32, and one of up to 64 bits of
uint64. The bits above its width are 0.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gfxflow.semantics.expressions import Expr, Op

Array: TypeAlias = NDArray[Any]
Operator: TypeAlias = Callable[..., Array]

_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)


def dtype_of(width: int) -> type[np.generic]:
    return np.bool_ if width == 1 else np.uint32 if width <= 32 else np.uint64


def as_signed(value: Array, width: int) -> Array:
    """Return the same bits as int32 or int64."""
    size = 32 if width <= 32 else 64
    signed: Any = np.int32 if size == 32 else np.int64
    spare = size - width
    extended: Array = value.astype(signed) << spare >> spare if spare else value.view(signed)
    return extended


def cut(value: Array, width: int) -> Array:
    """Return the low bits of any integer array, as a value of that width."""
    if width == 1:
        return (value & 1).astype(np.bool_)
    value = value.astype(dtype_of(width), copy=False)
    return value if width in (32, 64) else value & (1 << width) - 1


def joined(words: Sequence[Array]) -> Array:
    if len(words) == 1:
        return words[0]
    low, high = words if words[0].shape == words[1].shape else np.broadcast_arrays(*words)
    pair = low.astype("<u8", order="C")
    pair.view("<u4")[..., 1::2] = high
    return pair


def split(value: Array) -> list[Array]:
    if value.dtype != np.uint64:
        return [value.astype(np.uint32, copy=False)]
    words = np.ascontiguousarray(value, "<u8").view("<u4")
    return [words[..., ::2], words[..., 1::2]]


def integer_operator(expr: Expr) -> Operator:
    """Return the function of its operands' values that an expression stands for."""
    width, inner = expr.width, expr.args[0].width
    if (plain := _PLAIN.get(expr.op)) is not None:
        return plain
    if (wrapping := _WRAPPING.get(expr.op)) is not None:
        return wrapping if width in (32, 64) else lambda *args: cut(wrapping(*args), width)
    if (on_signed := _SIGNED.get(expr.op)) is not None:
        return lambda a, b: cut(on_signed(as_signed(a, inner), as_signed(b, inner)), width)
    low: int = expr.value
    match expr.op:
        case Op.NOT:
            return np.invert if width in (1, 32, 64) else lambda a: a ^ (1 << width) - 1
        case Op.SHL:
            return lambda a, count: cut(a << _count(count, a, width), width)
        case Op.SHR:
            return lambda a, count: a >> _count(count, a, width)
        case Op.SAR:
            return partial(_shift_signed, width)
        case Op.EXTRACT:
            return lambda a: cut(a >> low if low else a, width)
        case Op.INSERT:
            kept = (1 << width) - 1 ^ (1 << expr.args[1].width) - 1 << low
            return lambda a, part: a & kept | part.astype(a.dtype, copy=False) << low
        case Op.CONCAT:
            return partial(_concatenate, [arg.width for arg in expr.args], dtype_of(width))
        case Op.ZEXT:
            return lambda a: a.astype(dtype_of(width), copy=False)
        case Op.SEXT:
            return lambda a: cut(as_signed(a, inner), width)
        case Op.TABLE:
            return lambda *args: cut(_by_table(expr.value, args), width)
        case Op.LEADING_ZEROS:
            return partial(_leading_zeros, inner)
    raise ValueError(f"{expr.op} is no integer operator")


def _count(count: Array, shifted: Array, width: int) -> Array:
    return (count & width - 1).astype(shifted.dtype, copy=False)


def _shift_signed(width: int, a: Array, count: Array) -> Array:
    signed = as_signed(a, width)
    return cut(signed >> _count(count, signed, width), width)


def _concatenate(widths: list[int], dtype: type[np.generic], *parts: Array) -> Array:
    if widths == [32, 32]:
        return joined(parts)
    whole: Array = parts[-1].astype(dtype)
    for part, width in zip(parts[-2::-1], widths[-2::-1], strict=True):
        whole = whole << width | part
    return whole


def _by_table(table: int, args: Sequence[Array]) -> Array:
    """Split on the first operand, and stop where the rest of the table is constant."""
    rows = 1 << len(args)
    if table in (0, (1 << rows) - 1):
        return np.full((1, 1), 0xFFFFFFFF * (table & 1), np.uint32)
    unset, is_set = table & (1 << rows // 2) - 1, table >> rows // 2
    otherwise = _by_table(unset, args[1:])
    if unset == is_set:
        return otherwise
    chosen: Array = otherwise ^ args[0] & (otherwise ^ _by_table(is_set, args[1:]))
    return chosen


def _carry(a: Array, b: Array, *carry: Array) -> Array:
    total: Array = a + b
    return (total < a) | (total + carry[0] < total) if carry else total < a


def _borrow(a: Array, b: Array, *borrow: Array) -> Array:
    return (a < b) | ((a == b) & borrow[0]) if borrow else a < b


def _leading_zeros(width: int, a: Array) -> Array:
    smeared = reduce(lambda bits, by: bits | bits >> by, (1, 2, 4, 8, 16, 32), a)
    return (width - np.bitwise_count(smeared)).astype(np.uint32)


def _reverse(a: Array) -> Array:
    return _REVERSED_BYTES[a.byteswap().copy().view(np.uint8)].view(a.dtype)


_PLAIN: dict[Op, Operator] = {
    Op.AND: np.bitwise_and,
    Op.OR: np.bitwise_or,
    Op.XOR: np.bitwise_xor,
    Op.UMIN: np.minimum,
    Op.UMAX: np.maximum,
    Op.EQ: np.equal,
    Op.ULT: np.less,
    Op.CARRY: _carry,
    Op.BORROW: _borrow,
    Op.COUNT_ONES: lambda a: np.bitwise_count(a).astype(np.uint32),
    Op.REVERSE: _reverse,
}
_WRAPPING: dict[Op, Operator] = {
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.ADDC: lambda a, b, carry: a + b + carry,
    Op.SUBB: lambda a, b, borrow: a - b - borrow,
}
_SIGNED: dict[Op, Operator] = {Op.SMIN: np.minimum, Op.SMAX: np.maximum, Op.SLT: np.less}
