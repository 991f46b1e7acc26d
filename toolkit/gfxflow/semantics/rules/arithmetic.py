"""The integer functions that scalar and vector operations share."""

from gfxflow.semantics.expressions import Expr, Op, constant
from gfxflow.semantics.folding import OPERATORS
from gfxflow.semantics.operands import Function

LOGIC: dict[str, Function] = {
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "andn1": lambda a, b: ~a & b,
    "andn2": lambda a, b: a & ~b,
    "orn1": lambda a, b: ~a | b,
    "orn2": lambda a, b: a | ~b,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
    "not": lambda a: ~a,
}

SHARED: dict[str, Function] = {
    "mov_b32": lambda a: a,
    "mov_b64": lambda a: a,
    "add_u64": lambda a, b: a + b,
    "sub_u64": lambda a, b: a - b,
    "mul_u64": lambda a, b: a * b,
    "mul_hi_u32": lambda a, b: (a.zext(64) * b.zext(64)).bits(32, 32),
    "mul_hi_i32": lambda a, b: (a.sext(64) * b.sext(64)).bits(32, 32),
    "min_u32": lambda a, b: a.with_(Op.UMIN, b),
    "max_u32": lambda a, b: a.with_(Op.UMAX, b),
    "min_i32": lambda a, b: a.with_(Op.SMIN, b),
    "max_i32": lambda a, b: a.with_(Op.SMAX, b),
    "min_u64": lambda a, b: a.with_(Op.UMIN, b),
    "max_u64": lambda a, b: a.with_(Op.UMAX, b),
    "min_i64": lambda a, b: a.with_(Op.SMIN, b),
    "max_i64": lambda a, b: a.with_(Op.SMAX, b),
    "bfm_b32": lambda width, at: (constant(1) << width) - 1 << at,
    "bfm_b64": lambda width, at: (constant(1, 64) << width) - 1 << at,
}
"""By an operation's name, less its ``s_`` or ``v_``."""


def _relations(less: Function) -> dict[str, Function]:
    return {
        "eq": lambda a, b: a.eq(b),
        "lg": lambda a, b: ~a.eq(b),
        "ne": lambda a, b: ~a.eq(b),
        "lt": less,
        "gt": lambda a, b: less(b, a),
        "le": lambda a, b: ~less(b, a),
        "ge": lambda a, b: ~less(a, b),
        "f": lambda *_: constant(0, 1),
        "t": lambda *_: constant(1, 1),
    }


COMPARISONS: dict[str, Function] = {
    f"{name}_{kind}{width}": relation
    for kind, less in (("u", Expr.ult), ("i", Expr.slt))
    for name, relation in _relations(less).items()
    for width in (16, 32, 64)
}


def with_carry(a: Expr, b: Expr, *carry: Expr) -> tuple[Expr, Expr]:
    """Return a sum and the carry out of it."""
    terms = (a, b, *carry)
    return Expr(Op.ADDC if carry else Op.ADD, 32, terms), Expr(Op.CARRY, 1, terms)


def with_borrow(a: Expr, b: Expr, *borrow: Expr) -> tuple[Expr, Expr]:
    terms = (a, b, *borrow)
    return Expr(Op.SUBB if borrow else Op.SUB, 32, terms), Expr(Op.BORROW, 1, terms)


def overflows(a: Expr, b: Expr, total: Expr) -> Expr:
    """Return whether a signed sum has lost its sign."""
    return ((a ^ total) & (b ^ total)).slt(0)


def extended(value: Expr, width: int, *, signed: bool) -> Expr:
    return value.sext(width) if signed else value.zext(width)


def saturated(value: Expr, width: int, *, signed: bool) -> Expr:
    """Return the nearest to a signed value that fits a smaller width."""
    least = -(1 << width - 1) if signed else 0
    return value.with_(Op.SMAX, least).with_(Op.SMIN, least + (1 << width) - 1).bits(0, width)


def bit_field(word: Expr, start: Expr, width: Expr, *, signed: bool) -> Expr:
    """Return ``width`` bits of a word from ``start`` on. Both count modulo the word's width."""
    size, zero = word.width, constant(0, word.width)
    shifted = word.sar(start) if signed else word >> start
    if width.constant is None:
        # Up and down by what the width leaves. That would keep a width of 0 whole.
        rest = constant(size) - width
        field = (shifted << rest).sar(rest) if signed else shifted << rest >> rest
        return width.bits(0, size.bit_length() - 1).eq(0).select(zero, field)
    if not (count := width.constant % size):
        return zero
    inside = start.constant is not None and start.constant % size + count <= size
    field = word.bits((start.constant or 0) % size, count) if inside else shifted.bits(0, count)
    return extended(field, size, signed=signed)


def _of_bits(op: Op, value: Expr, width: int) -> Expr:
    if value.constant is not None:  # a compiler may make a constant so, to save its literal
        return constant(OPERATORS[op](value.width, value.constant), width)
    return Expr(op, width, (value,))


def count_ones(value: Expr) -> Expr:
    return _of_bits(Op.COUNT_ONES, value, 32)


def reverse(value: Expr) -> Expr:
    return _of_bits(Op.REVERSE, value, value.width)


def first_one_from_top(value: Expr) -> Expr:
    """Return how many bits come before it, or -1 if there is none."""
    return value.eq(0).select(constant(-1), _of_bits(Op.LEADING_ZEROS, value, 32))


def first_one(value: Expr) -> Expr:
    return first_one_from_top(reverse(value))


def first_unlike_sign(value: Expr) -> Expr:
    return first_one_from_top(value ^ value.sar(constant(value.width - 1)))
