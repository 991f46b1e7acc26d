"""The operators of `semantics`, on patterns."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial

from gfxflow.checks.cost.lanes import patterns as p
from gfxflow.checks.cost.lanes.patterns import ALL_BITS, Irregular, LanePattern, Value
from gfxflow.semantics.expressions import Expr, Op
from gfxflow.semantics.folding import OPERATORS, applied

_BIT_BY_BIT = (Op.AND, Op.OR, Op.XOR, Op.NOT, Op.TABLE)
_WITH_NUMBER = (Op.EXTRACT, Op.INSERT, Op.TABLE)


def apply(expr: Expr, args: Sequence[Value]) -> Value:
    """Return the value of an operator that works on each lane by itself."""
    number = expr.value if expr.op in _WITH_NUMBER else 0
    return operate(expr.op, expr.width, tuple([a.width for a in expr.args]), tuple(args), number)


def word_of(value: Value, number: int, width: int) -> Value:
    return value if width == 32 else operate(Op.EXTRACT, 32, (width,), (value,), 32 * number)


@lru_cache(maxsize=1 << 14)
def operate(
    op: Op, width: int, widths: tuple[int, ...], args: tuple[Value, ...], number: int = 0
) -> Value:
    if op is Op.SELECT and isinstance(choice := args[0], LanePattern) and choice.is_uniform:
        known = choice.constant
        return p.joined(args[1], args[2], width) if known is None else args[2 - known]
    if irregular := p.worst(args):
        return irregular
    values = [each for each in args if isinstance(each, LanePattern)]
    shape = Expr(op, width, tuple(Expr(Op.UNKNOWN, each) for each in widths), number)
    is_sure = all(each.sure == ALL_BITS for each in values)
    is_integer = op in OPERATORS or op in (*_WITH_NUMBER, Op.CONCAT)
    if is_sure and is_integer and not any(each.shared for each in values):
        lanes = [applied(shape, list(lane)) for lane in p.by_lane(values)]
        return p.made(0, lanes, ALL_BITS, width)
    if (found := _by_rule(shape, values)) is not None and found is not Irregular.VARYING:
        return found
    if all(len(each.offsets) == 1 for each in values):
        return LanePattern(p.ones(width), sure=ALL_BITS * is_sure)
    return Irregular.VARYING


def _by_rule(expr: Expr, values: list[LanePattern]) -> Value | None:
    if not values:
        return None
    a, width, old, op = values[0], expr.width, expr.args[0].width, expr.op
    count = values[-1].constant
    match op:
        case Op.ADD | Op.SUB | Op.ADDC | Op.SUBB:
            for term, arg in zip(values[1:], expr.args[1:], strict=True):
                term = p.widened(term, arg.width, width) if arg.width < width else term
                is_taken = op in (Op.SUB, Op.SUBB)
                a = p.added(a, p.scaled(term, -1, width) if is_taken else term, width)
            return a
        case Op.MUL:
            return p.multiplied(a, values[1], width)
        case Op.SHL if count is not None:
            return p.scaled(a, 1 << count % width, width)
        case Op.SHR | Op.SAR if count is not None:
            return p.shifted_right(a, count % width, width, op is Op.SAR)
        case Op.ZEXT | Op.SEXT:
            return p.widened(a, old, width, op is Op.SEXT)
        case Op.EXTRACT:
            part = p.shifted_right(a, expr.value, old)
            return p.made(*part, width) if isinstance(part, LanePattern) else part
        case Op.CONCAT:
            whole, low = LanePattern(0), 0
            for value, arg in zip(values, expr.args, strict=True):
                part = p.scaled(p.widened(value, arg.width, width), 1 << low, width)
                whole, low = p.added(whole, part, width), low + arg.width
            return whole
        case Op.CARRY | Op.BORROW if any(len(each.offsets) > 1 for each in values):
            return p.unless_wrapping(values[:2], old, old - 2, width)
        case Op.ULT | Op.SLT if p.compares_alike(a, values[1], old):
            return p.uniform(1)
    if op in _BIT_BY_BIT:
        return p.bit_by_bit(partial(_on_lane, expr), values, width, op is Op.AND)
    return None


def _on_lane(expr: Expr, *numbers: int) -> int:
    return applied(expr, list(numbers))
