"""The bitwise operators of one expression, folded into one truth table."""

from __future__ import annotations

from functools import cache

from gfxflow.semantics.expressions import Expr, Op
from gfxflow.semantics.folding import fold
from gfxflow.symbolic.algebra.terms import WORD, row_inputs

BITWISE = frozenset({Op.AND, Op.OR, Op.XOR, Op.NOT, Op.TABLE})

_Shape = int | tuple[Op, object, tuple["_Shape", ...]]
"""A source by its position, or an operator with its value and operands."""


def as_table(expr: Expr) -> tuple[tuple[int, ...], list[Expr]]:
    """Return the rows of a bitwise expression, and its sources in the order of their first use.

    >>> from gfxflow.semantics.expressions import read
    >>> rows, sources = as_table(read(5) & ~read(4))
    >>> [row & 1 for row in rows], sources
    ([0, 0, 1, 0], [s5, s4])
    """
    sources: list[Expr] = []
    shape = _shape(expr, sources)
    return _rows(shape, len(sources)), sources


def _shape(expr: Expr, sources: list[Expr]) -> _Shape:
    if expr.op in BITWISE:
        return expr.op, expr.value, tuple([_shape(arg, sources) for arg in expr.args])
    if expr not in sources:
        sources.append(expr)
    return sources.index(expr)


@cache
def _rows(shape: _Shape, count: int) -> tuple[int, ...]:
    def on(part: _Shape, words: list[int]) -> Expr:
        if isinstance(part, int):
            return Expr(Op.CONSTANT, 32, (), words[part])
        op, value, args = part
        return Expr(op, 32, tuple(on(arg, words) for arg in args), value)

    cases = (on(shape, row_inputs(row, count)) for row in range(1 << count))
    return tuple(WORD if fold(case, lambda _: None) else 0 for case in cases)
