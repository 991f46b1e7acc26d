"""The integer operators. None of them gives poison, since idle lanes run them on junk."""

from __future__ import annotations

from functools import reduce

from gfxflow.raising.ir import IrValue, IrWriter, number
from gfxflow.semantics.expressions import Expr, Op
from gfxflow.semantics.folding import applied

_BINARY = {Op.ADD: "add", Op.SUB: "sub", Op.MUL: "mul", Op.AND: "and", Op.OR: "or", Op.XOR: "xor"}
_SHIFTS = {Op.SHL: "shl", Op.SHR: "lshr", Op.SAR: "ashr"}
_COMPARISONS = {Op.EQ: "icmp eq", Op.ULT: "icmp ult", Op.SLT: "icmp slt"}
_INTRINSICS = {Op.UMIN: "umin", Op.UMAX: "umax", Op.SMIN: "smin", Op.SMAX: "smax"}
_INTRINSICS |= {Op.COUNT_ONES: "ctpop", Op.REVERSE: "bitreverse"}
_LEAVE_ALONE = (Op.ADD, Op.OR, Op.XOR)  # with 0, on either side


def integer_value(ir: IrWriter, expr: Expr, args: list[IrValue]) -> IrValue:
    op, width, a, b = expr.op, expr.width, args[0], args[-1]
    known = [arg.constant for arg in args if arg.constant is not None]
    if len(known) == len(args):
        return number(applied(expr, known), width)
    if op in _LEAVE_ALONE and 0 in known:
        return b if a.constant == 0 else a
    if op in _BINARY:
        return ir.binary(_BINARY[op], a, b)
    if op in _COMPARISONS:
        return ir.compare(_COMPARISONS[op], a, b)
    if op in _INTRINSICS:
        return ir.resized(ir.overloaded(_INTRINSICS[op], *args), width)
    if op in _SHIFTS:
        if b.constant is not None:
            return ir.binary(_SHIFTS[op], a, number(b.constant % width, width))
        return ir.binary(
            _SHIFTS[op], a, ir.binary("and", ir.resized(b, width), number(width - 1, width))
        )
    match op:
        case Op.NOT:
            return ir.binary("xor", a, number(-1, width))
        case Op.ZEXT:
            return ir.resized(a, width)
        case Op.SEXT:
            return ir.cast("sext", a, f"i{width}")
        case Op.EXTRACT:
            shifted = ir.binary("lshr", a, number(expr.value, a.width)) if expr.value else a
            return ir.resized(shifted, width)
        case Op.INSERT:
            kept = ir.binary("and", a, number(~((1 << b.width) - 1 << expr.value), width))
            part = ir.binary("shl", ir.resized(b, width), number(expr.value, width))
            return ir.binary("or", kept, part)
        case Op.LEADING_ZEROS:
            return ir.resized(ir.overloaded("ctlz", a, number(0, 1)), width)
        case Op.ADDC | Op.SUBB:
            step = "add" if op is Op.ADDC else "sub"
            return reduce(lambda x, y: ir.binary(step, x, ir.resized(y, width)), args)
        case Op.CARRY | Op.BORROW:
            return _carry(ir, "uadd" if op is Op.CARRY else "usub", args)
        case Op.TABLE:
            return _by_table(ir, expr.value, args)
    raise ValueError(f"{op} is no integer operator")


def _carry(ir: IrWriter, step: str, terms: list[IrValue]) -> IrValue:
    total, flags = terms[0], []
    name, type = f"{step}.with.overflow.{total.type}", f"{{{total.type}, i1}}"
    for term in terms[1:]:
        both = ir.call(type, name, total, ir.resized(term, total.width))
        flags.append(ir.value("i1", f"extractvalue {both}, 1"))
        if len(flags) < len(terms) - 1:
            total = ir.value(total.type, f"extractvalue {both}, 0")
    return reduce(lambda x, y: ir.binary("or", x, y), flags)


def _by_table(ir: IrWriter, table: int, args: list[IrValue]) -> IrValue:
    """Write it as a sum of products over the field of two elements."""
    count, width = len(args), args[0].width
    present = [table >> row & 1 for row in range(1 << count)]
    for bit in (1 << n for n in range(count)):
        present = [
            each ^ present[row ^ bit] if row & bit else each for row, each in enumerate(present)
        ]
    total = number(-present[0], width)
    for row in (row for row in range(1, 1 << count) if present[row]):
        factors = [arg for n, arg in enumerate(reversed(args)) if row >> n & 1]
        term = reduce(lambda x, y: ir.binary("and", x, y), factors)
        total = term if total.constant == 0 else ir.binary("xor", total, term)
    return total
