"""The integer operators, on numbers. This is their definition."""

from collections.abc import Callable, Mapping

from gfxflow.binary.records import signed
from gfxflow.semantics.expressions import Expr, Op

OPERATORS: Mapping[str, Callable[..., int]] = {
    Op.ADD: lambda _, a, b: a + b,
    Op.SUB: lambda _, a, b: a - b,
    Op.MUL: lambda _, a, b: a * b,
    Op.ADDC: lambda _, a, b, carry: a + b + carry,
    Op.SUBB: lambda _, a, b, borrow: a - b - borrow,
    Op.CARRY: lambda width, *terms: sum(terms) >> width,
    Op.BORROW: lambda _, a, *taken: int(a < sum(taken)),
    Op.AND: lambda _, a, b: a & b,
    Op.OR: lambda _, a, b: a | b,
    Op.XOR: lambda _, a, b: a ^ b,
    Op.NOT: lambda _, a: ~a,
    Op.SHL: lambda width, a, n: a << n % width,
    Op.SHR: lambda width, a, n: a >> n % width,
    Op.SAR: lambda width, a, n: signed(a, width) >> n % width,
    Op.COUNT_ONES: lambda _, a: a.bit_count(),
    Op.LEADING_ZEROS: lambda width, a: width - a.bit_length(),
    Op.REVERSE: lambda width, a: int(f"{a:0{width}b}"[::-1], 2),
    Op.UMIN: lambda _, a, b: min(a, b),
    Op.UMAX: lambda _, a, b: max(a, b),
    Op.SMIN: lambda width, a, b: min(signed(a, width), signed(b, width)),
    Op.SMAX: lambda width, a, b: max(signed(a, width), signed(b, width)),
    Op.EQ: lambda _, a, b: int(a == b),
    Op.ULT: lambda _, a, b: int(a < b),
    Op.SLT: lambda width, a, b: int(signed(a, width) < signed(b, width)),
    Op.SELECT: lambda _, flag, a, b: a if flag else b,
    Op.ZEXT: lambda _, a: a,
    Op.SEXT: lambda width, a: signed(a, width),
}
"""Each takes the width of its first operand, then the operands. Cut the result to its own."""


def fold(expr: Expr, leaf: Callable[[Expr], int | None]) -> int | None:
    """Return an expression's value, if ``leaf`` gives that of each part which is no arithmetic.

    >>> from gfxflow.semantics.expressions import read
    >>> fold((read(0) - 3).sar(1), lambda register: 1)
    4294967295
    """
    if expr.op is Op.CONSTANT:
        return expr.constant
    if expr.op not in OPERATORS and expr.op not in (Op.EXTRACT, Op.INSERT, Op.CONCAT, Op.TABLE):
        return leaf(expr)
    values = []
    for arg in expr.args:
        if (value := fold(arg, leaf)) is None:
            return None
        values.append(value)
    return applied(expr, values) & (1 << expr.width) - 1


def applied(expr: Expr, values: list[int]) -> int:
    match expr.op:
        case Op.EXTRACT:
            return values[0] >> int(expr.value)
        case Op.INSERT:
            low: int = expr.value
            return values[0] & ~((1 << expr.args[1].width) - 1 << low) | values[1] << low
        case Op.CONCAT:
            joined = 0
            for arg, value in zip(expr.args[::-1], values[::-1], strict=True):
                joined = joined << arg.width | value
            return joined
        case Op.TABLE:
            rows = [-(expr.value >> row & 1) for row in range(1 << len(values))]
            for word in reversed(values):
                rows = [rows[i] & ~word | rows[i + 1] & word for i in range(0, len(rows), 2)]
            return int(rows[0])
    return OPERATORS[expr.op](expr.args[0].width, *values)
