"""The integer functions that scalar and vector operations share."""

from gfxflow.semantics.expressions import Expr, Op, constant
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
    "bfm_b32": lambda width, at: (constant(1) << width) - 1 << at,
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
    }


COMPARISONS: dict[str, Function] = {
    f"{name}_{kind}{width}": relation
    for kind, less in (("u", Expr.ult), ("i", Expr.slt))
    for name, relation in _relations(less).items()
    for width in (32, 64)
}


def with_carry(a: Expr, b: Expr, *carry: Expr) -> tuple[Expr, Expr]:
    """Return a sum and the carry out of it."""
    terms = (a, b, *carry)
    return Expr(Op.ADDC if carry else Op.ADD, 32, terms), Expr(Op.CARRY, 1, terms)


def with_borrow(a: Expr, b: Expr, *borrow: Expr) -> tuple[Expr, Expr]:
    terms = (a, b, *borrow)
    return Expr(Op.SUBB if borrow else Op.SUB, 32, terms), Expr(Op.BORROW, 1, terms)


def bit_field(word: Expr, start: Expr, width: Expr, *, signed: bool) -> Expr:
    """Return ``width`` bits of a word from ``start`` on. Both count modulo 32."""
    shifted = word.sar(start) if signed else word >> start
    if width.constant is None:
        # Up and down by 32 less the width. That would leave a width of 0 whole.
        rest = constant(32) - width
        field = (shifted << rest).sar(rest) if signed else shifted << rest >> rest
        return width.bits(0, 5).eq(0).select(constant(0), field)
    if not (count := width.constant % 32):
        return constant(0)
    inside = start.constant is not None and start.constant % 32 + count <= 32
    field = word.bits((start.constant or 0) % 32, count) if inside else shifted.bits(0, count)
    return field.sext(32) if signed else field.zext(32)
