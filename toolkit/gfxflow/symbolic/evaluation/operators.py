"""The term that each operator of an instruction's meaning gives, for one work-item.

A term is cut to its expression's width only where an operator needs that. Until then it is just
congruent to the value, so that the carry between the halves of a sum can cancel.
"""

from __future__ import annotations

from collections.abc import Callable

from gfxflow.machine.registers import VGPR0
from gfxflow.semantics.assignments import CLUSTER_FIELD, Address
from gfxflow.semantics.expressions import Expr, Op
from gfxflow.symbolic.algebra.terms import WORD, Term, TermOp, Trait, table_of
from gfxflow.symbolic.evaluation import access, entry
from gfxflow.symbolic.evaluation.lanes import lane_of
from gfxflow.symbolic.evaluation.logic import BITWISE, as_table
from gfxflow.symbolic.evaluation.state import State, join, split

_MERGE = table_of(lambda mask, new, old: mask & new | ~mask & old, 3)
_NEGATION = (1, (-1,))


class Evaluator:
    """The values of one instruction's expressions. ``mnemonic`` only names what is unknown."""

    def __init__(self, state: State, mnemonic: str) -> None:
        self.state, self.terms, self.mnemonic = state, state.terms, mnemonic
        self._words: dict[Expr, list[Term]] = {}

    def words(self, expr: Expr) -> list[Term]:
        """Return 32-bit words, the lowest first. Any bits above the width mean nothing."""
        if (words := self._words.get(expr)) is None:
            if (by_words := _BY_WORDS.get(expr.op)) is not None:
                words = by_words(self, expr)
            else:
                words = split(_WHOLE[expr.op](self, expr), _word_count(expr))
            self._words[expr] = words
        return words

    def congruent(self, expr: Expr) -> Term:
        """Return a term that equals the value modulo 2**width."""
        whole = _WHOLE.get(expr.op)
        return join(self.words(expr)) if whole is None else whole(self, expr)

    def unsigned(self, expr: Expr) -> Term:
        return self.congruent(expr).low(expr.width)

    def signed(self, expr: Expr) -> Term:
        if expr.op is Op.SEXT:
            return self.signed(expr.args[0])
        return self.congruent(expr).signed(expr.width)

    def unknown(self) -> Term:
        return self.terms.unknown(f"the result of {self.mnemonic}")

    def locate(self, address: Address) -> access.Location:
        index = self.terms.of(0)
        if address.index is not None:
            index = (self.signed if address.signed_index else self.unsigned)(address.index)
        resource = [] if address.resource is None else self.words(address.resource)
        return access.locate(self.state, address, self.unsigned(address.base), index, resource)


def _word_count(expr: Expr) -> int:
    return (expr.width + 31) // 32


def _unknown(values: Evaluator, expr: Expr) -> list[Term]:
    return [values.unknown() for _ in range(_word_count(expr))]


def _constant(values: Evaluator, expr: Expr) -> list[Term]:
    return [values.terms.of(expr.value >> low & WORD) for low in range(0, expr.width, 32)]


def _read(values: Evaluator, expr: Expr) -> list[Term]:
    return [values.state.read(expr.value + n) for n in range(_word_count(expr))]


def _hardware(values: Evaluator, expr: Expr) -> list[Term]:
    state, terms = values.state, values.terms
    if expr.value == CLUSTER_FIELD and state.traits.clusters and state.is_from_entry:
        state.assumptions.append("the kernel is launched without clusters")
        return [terms.of(0)]
    if (expr.value, expr.width) == (entry.PRIVATE_BASE, 64):
        return [terms.of(0), entry.private_base(terms)]
    if (expr.value, expr.width) == (entry.FLAT_SCRATCH_BASE, 64):
        return split(terms.input(expr.value, entry.last_address(state.traits), Trait.PRIVATE), 2)
    if isinstance(expr.value, str):
        return [terms.unknown(expr.value) for _ in range(_word_count(expr))]
    return _unknown(values, expr)


def _bitwise(values: Evaluator, expr: Expr) -> list[Term]:
    if expr.op is Op.NOT and expr.width == 1:
        return [values.unsigned(expr.args[0]).negated()]
    rows, sources = as_table(expr)
    columns = zip(*map(values.words, sources), strict=True)
    return [values.terms.table(rows, column) for column in columns]


def _insert(values: Evaluator, expr: Expr) -> list[Term]:
    (old,), (part,) = map(values.words, expr.args)
    mask = values.terms.of((1 << expr.args[1].width) - 1 << expr.value)
    return [values.terms.table(_MERGE, [mask, (part << expr.value).low(), old])]


def _concat(values: Evaluator, expr: Expr) -> list[Term]:
    if all(arg.width % 32 == 0 for arg in expr.args):
        return [word for arg in expr.args for word in values.words(arg)]
    parts, low = [], 0
    for arg in expr.args:
        parts.append((1 << low, values.unsigned(arg)))
        low += arg.width
    return split(values.terms.sum(0, parts), _word_count(expr))


def _select(values: Evaluator, expr: Expr) -> list[Term]:
    flag, then, otherwise = expr.args
    condition = values.state.masks.decided(values.unsigned(flag))
    if condition.constant is not None:
        return values.words(then if condition.constant else otherwise)
    # A choice by the opposite comparison, of swapped values, is to be the same term.
    while condition.op is TermOp.SUM and condition.value == _NEGATION:
        condition, then, otherwise = condition.args[0], otherwise, then
    pairs = zip(values.words(then), values.words(otherwise), strict=True)
    return [condition.select(*pair) for pair in pairs]


def _apply(values: Evaluator, expr: Expr) -> list[Term]:
    """Leave a function uninterpreted: all that is known is that it gives one result."""
    args = tuple(
        word
        for arg in expr.args
        for word in (values.words(arg) if arg.width >= 32 else [values.unsigned(arg)])
    )
    what = expr.value or (expr.op,)
    name = (*what, expr.width, *[arg.width for arg in expr.args], values.state.float_mode)
    bounds = 0, min((1 << expr.width) - 1, WORD)
    return [
        values.terms.make(TermOp.APPLY, args, (*name, n), bounds) for n in range(_word_count(expr))
    ]


def _load(values: Evaluator, expr: Expr) -> list[Term]:
    return access.load(values.state, values.locate(expr.value), expr.width // 8)


def _in_lane(values: Evaluator, expr: Expr) -> list[Term]:
    vector, lane = expr.args[0], values.unsigned(expr.args[1]).constant
    if lane is None or vector.op is not Op.READ or vector.value < VGPR0:
        return [values.unknown()]
    return [lane_of(values.state.get(vector.value), lane % values.state.wave_size)]


def _first_lane(values: Evaluator, expr: Expr) -> list[Term]:
    value = values.unsigned(expr.args[0])
    may_vary = value.traits & (Trait.VARYING | Trait.OPAQUE)
    return [values.unknown() if may_vary or not values.state.runs_entry_lanes() else value]


def _count_below(values: Evaluator, expr: Expr) -> list[Term]:
    holds_the_wave = values.state.wave_size == 32 and expr.value == 0
    if holds_the_wave and values.unsigned(expr.args[0]).constant == WORD:
        return [values.terms.input(entry.LANE_ID, 31, Trait.VARYING | Trait.PRIVATE)]
    return [values.unknown()]


_BY_WORDS: dict[Op, Callable[[Evaluator, Expr], list[Term]]] = {
    **dict.fromkeys(BITWISE, _bitwise),
    Op.CONSTANT: _constant,
    Op.READ: _read,
    Op.PC: _unknown,  # it means something else in each build
    Op.HARDWARE: _hardware,
    Op.UNKNOWN: _unknown,
    Op.INSERT: _insert,
    Op.CONCAT: _concat,
    Op.SELECT: _select,
    **dict.fromkeys((Op.APPLY, Op.FLOAT, Op.COUNT_ONES, Op.LEADING_ZEROS, Op.REVERSE), _apply),
    Op.LOAD: _load,
    Op.MASK_BIT: lambda values, expr: [values.state.masks.bit(values.words(expr.args[0]))],
    Op.IN_LANE: _in_lane,
    Op.FIRST_LANE: _first_lane,
    Op.COUNT_BELOW: _count_below,
}
"""The operators that keep the words of a wide value apart, so that a copy changes no term."""

_Whole = Callable[[Evaluator, Expr], Term]
_Reading = Callable[[Evaluator, Expr], Term]


def _on(reading: _Reading, function: Callable[..., Term]) -> _Whole:
    return lambda values, expr: function(*[reading(values, arg) for arg in expr.args])


def _total(values: Evaluator, expr: Expr, sign: int, reading: _Reading) -> Term:
    """Add or subtract two operands, and a carry if there is one."""
    a, b, *carry = expr.args
    total = values.terms.sum(0, [(1, reading(values, a)), (sign, reading(values, b))])
    return total + values.unsigned(carry[0]) * sign if carry else total


def _summing(sign: int) -> _Whole:
    return lambda values, expr: _total(values, expr, sign, Evaluator.congruent)


def _carrying(sign: int) -> _Whole:
    return lambda values, expr: (
        (_total(values, expr, sign, Evaluator.unsigned) >> expr.args[0].width) * sign
    )


def _shifting(reading: _Reading, shift: Callable[[Term, Term], Term]) -> _Whole:
    def whole(values: Evaluator, expr: Expr) -> Term:
        count = values.congruent(expr.args[1]).low(expr.width.bit_length() - 1)
        return shift(reading(values, expr.args[0]), count)

    return whole


def _picking(reading: _Reading, *, least: bool) -> _Whole:
    def whole(values: Evaluator, expr: Expr) -> Term:
        less = _less(*[reading(values, arg) for arg in expr.args])
        a, b = map(values.unsigned, expr.args)
        return less.select(a, b) if least else less.select(b, a)

    return whole


def _less(a: Term, b: Term) -> Term:
    return (a - b).is_negative()


def _sign_extended(values: Evaluator, expr: Expr) -> Term:
    (arg,) = expr.args
    return values.unsigned(arg) * ((1 << expr.width) - 1) if arg.width == 1 else values.signed(arg)


_WHOLE: dict[Op, _Whole] = {
    Op.EXTRACT: lambda values, expr: values.congruent(expr.args[0]) >> expr.value,
    Op.ZEXT: lambda values, expr: values.unsigned(expr.args[0]),
    Op.SEXT: _sign_extended,
    Op.ADD: _summing(1),
    Op.ADDC: _summing(1),
    Op.SUB: _summing(-1),
    Op.SUBB: _summing(-1),
    Op.CARRY: _carrying(1),
    Op.BORROW: _carrying(-1),
    Op.MUL: _on(Evaluator.congruent, Term.__mul__),
    Op.SHL: _shifting(Evaluator.congruent, Term.__lshift__),
    Op.SHR: _shifting(Evaluator.unsigned, Term.__rshift__),
    Op.SAR: _shifting(Evaluator.signed, Term.__rshift__),
    Op.UMIN: _picking(Evaluator.unsigned, least=True),
    Op.UMAX: _picking(Evaluator.unsigned, least=False),
    Op.SMIN: _picking(Evaluator.signed, least=True),
    Op.SMAX: _picking(Evaluator.signed, least=False),
    Op.EQ: _on(Evaluator.unsigned, lambda a, b: (a - b).is_zero()),
    Op.ULT: _on(Evaluator.unsigned, _less),
    Op.SLT: _on(Evaluator.signed, _less),
}
"""The operators that give one term, congruent to their value."""
