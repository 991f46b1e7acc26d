"""Terms over unbounded integers: what one work-item computes from its inputs.

Nothing wraps unless ``low`` says so, which lets a 64-bit sum made of two halves and a carry cancel
to the same linear form as one made in a single instruction.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from enum import Flag, IntEnum, auto
from typing import Any

WORD = 2**32 - 1


class TermOp(IntEnum):
    """The comments give the meaning, in terms of ``args`` and ``value``."""

    CONSTANT = auto()  # value
    INPUT = auto()  # the input named value
    SUM = auto()  # value[0] + sum(value[1][i] * args[i])
    PRODUCT = auto()  # args[0] * args[1]
    SHIFT = auto()  # floor(args[0] / 2**value)
    LOW = auto()  # args[0] mod 2**value
    POWER = auto()  # 2**args[0]
    SHIFT_BY = auto()  # floor(args[0] / 2**args[1])
    TABLE = auto()  # each bit from value[i], where i is spelled by that bit of the args
    SELECT = auto()  # args[1] if args[0] else args[2]
    IS_ZERO = auto()  # args[0] == 0
    IS_NEGATIVE = auto()  # args[0] < 0
    LOAD = auto()  # value bytes at args[0] mod 2**64, as memory was at the entry
    APPLY = auto()  # some function, named value, of the args
    BALLOT = auto()  # half of a lane mask whose bit for this lane is args[0]
    LANES = auto()  # the VGPR args[0] with args[1] in lane value
    UNKNOWN = auto()  # anything; value says why


class Trait(Flag):
    """What holds for a term if it holds for any of its parts."""

    __hash__ = object.__hash__  # Flag's own is slow

    NONE = 0
    VARYING = auto()  # may differ between the lanes of a wave
    UNINTERPRETED = auto()  # can be compared, but not evaluated
    OPAQUE = auto()  # says nothing about the value
    PRIVATE = auto()  # depends on where the stack is


class Term:
    """A node, shared by all equal terms of its ``Terms``. Its value is in ``[least, most]``."""

    __slots__ = ("args", "least", "most", "number", "op", "terms", "traits", "value")

    def __init__(
        self, terms: Terms, op: TermOp, args: tuple[Term, ...], value: Any, bounds: tuple[int, int]
    ) -> None:
        self.terms, self.op, self.args, self.value = terms, op, args, value
        self.least, self.most = bounds
        self.number = len(terms._known)
        traits = _OWN_TRAITS[op]
        for arg in args:
            traits = _UNIONS[traits][arg.traits]
        self.traits: Trait = traits

    @property
    def constant(self) -> int | None:
        return self.least if self.least == self.most else None

    def __add__(self, other: Term | int) -> Term:
        return self.terms.sum(0, [(1, self), (1, self.terms.of(other))])

    def __sub__(self, other: Term | int) -> Term:
        return self.terms.sum(0, [(1, self), (-1, self.terms.of(other))])

    def __mul__(self, other: Term | int) -> Term:
        other = self.terms.of(other)
        for factor, rest in ((self, other), (other, self)):
            if factor.constant is not None:
                return self.terms.sum(0, [(factor.constant, rest)])
        corners = [a * b for a in (self.least, self.most) for b in (other.least, other.most)]
        return self.terms.make(TermOp.PRODUCT, (self, other), None, (min(corners), max(corners)))

    def __lshift__(self, count: Term | int) -> Term:
        count = self.terms.of(count)
        return self * self.terms.make(
            TermOp.POWER, (count,), None, (1 << count.least, 1 << count.most)
        )

    def __rshift__(self, count: Term | int) -> Term:
        count = self.terms.of(count)
        corners = [a >> b for a in (self.least, self.most) for b in (count.least, count.most)]
        bounds = min(corners), max(corners)
        if count.constant is None:
            return self.terms.make(TermOp.SHIFT_BY, (self, count), None, bounds)
        return (
            self.terms.make(TermOp.SHIFT, (self,), count.constant, bounds)
            if count.constant
            else self
        )

    def low(self, bits: int = 32) -> Term:
        if 0 <= self.least < self.most < 1 << bits:
            return self
        if self.least >> bits == self.most >> bits:
            return self - (self.least >> bits << bits)
        return self.terms.make(TermOp.LOW, (self,), bits, (0, (1 << bits) - 1))

    def signed(self, bits: int = 32) -> Term:
        """Read the low bits as two's complement."""
        low = self.low(bits)
        value = low - (low >> bits - 1) * (1 << bits)
        value.narrow(-1 << bits - 1, (1 << bits - 1) - 1)
        return value

    def narrow(self, least: int, most: int) -> None:
        """Record bounds that hold for all inputs."""
        self.least, self.most = max(self.least, least), min(self.most, most)

    def is_zero(self) -> Term:
        possible, certain = self.least <= 0 <= self.most, self.constant == 0
        return self.terms.make(TermOp.IS_ZERO, (self,), None, (int(certain), int(possible)))

    def is_negative(self) -> Term:
        bounds = int(self.most < 0), int(self.least < 0)
        return self.terms.make(TermOp.IS_NEGATIVE, (self,), None, bounds)

    def negated(self) -> Term:
        """Return the opposite of a 0 or 1."""
        return self.terms.sum(1, [(-1, self)])

    def select(self, then: Term | int, otherwise: Term | int) -> Term:
        """Choose by this term, which is 0 or 1."""
        then, otherwise = self.terms.of(then), self.terms.of(otherwise)
        if self.constant is not None or then is otherwise:
            return then if self.constant else otherwise
        bounds = min(then.least, otherwise.least), max(then.most, otherwise.most)
        return self.terms.make(TermOp.SELECT, (self, then, otherwise), None, bounds)


_OWN_TRAITS = dict.fromkeys(TermOp, Trait.NONE) | {
    TermOp.APPLY: Trait.UNINTERPRETED,
    TermOp.BALLOT: Trait.OPAQUE,
    TermOp.LANES: Trait.OPAQUE | Trait.VARYING,
    TermOp.UNKNOWN: Trait.OPAQUE | Trait.VARYING,
}
# Looking a union up is ten times as quick as Flag's arithmetic.
_COMBINATIONS = [Trait(bits) for bits in range(1 << len(Trait))]
_UNIONS = {a: {b: a | b for b in _COMBINATIONS} for a in _COMBINATIONS}


class Terms:
    """Makes terms, each once. A term's ``number`` is above those of its arguments."""

    def __init__(self) -> None:
        self._known: dict[tuple[TermOp, tuple[Term, ...], Any], Term] = {}

    def __len__(self) -> int:
        return len(self._known)

    def discard(self) -> None:
        """Free the terms without waiting for a collection of cycles. Make none after this."""
        self._known.clear()

    def make(self, op: TermOp, args: tuple[Term, ...], value: Any, bounds: tuple[int, int]) -> Term:
        if bounds[0] == bounds[1]:
            op, args, value = TermOp.CONSTANT, (), bounds[0]
        key = op, args, value
        if (term := self._known.get(key)) is None:
            term = self._known[key] = Term(self, op, args, value, bounds)
        return term

    def of(self, value: Term | int) -> Term:
        return (
            value if isinstance(value, Term) else self.make(TermOp.CONSTANT, (), 0, (value, value))
        )

    def input(self, name: str, most: int = WORD, traits: Trait = Trait.NONE) -> Term:
        term = self.make(TermOp.INPUT, (), name, (0, most))
        if term.op is TermOp.INPUT:
            term.traits = _UNIONS[term.traits][traits]
        return term

    def unknown(self, why: str) -> Term:
        return self.make(TermOp.UNKNOWN, (), (why, len(self)), (0, WORD))

    def load(self, address: Term, size: int) -> Term:
        return self.make(TermOp.LOAD, (address,), size, (0, (1 << 8 * size) - 1))

    def sum(self, constant: int, parts: Iterable[tuple[int, Term]]) -> Term:
        factors, args = [], []
        least = most = 0
        for factor, term in parts:
            low, high = term.least, term.most
            if low == high:
                constant += factor * low
            elif factor:
                factors.append(factor)
                args.append(term)
                least += factor * (low if factor > 0 else high)
                most += factor * (high if factor > 0 else low)
        if factors == [1] and not constant:
            return args[0]
        bounds = constant + least, constant + most
        return self.make(TermOp.SUM, tuple(args), (constant, tuple(factors)), bounds)

    def table(self, rows: Sequence[int], args: Sequence[Term]) -> Term:
        """Return a bitwise function of 32-bit words; the first is the top bit of a row's index."""
        constants = [arg.constant for arg in args if arg.constant is not None]
        if len(constants) == len(args):
            return self.of(apply_table(rows, constants))
        return self.make(TermOp.TABLE, tuple(args), tuple(rows), (0, WORD))


def table_of(function: Callable[..., int], count: int) -> tuple[int, ...]:
    """Return the rows of a bitwise function of ``count`` words.

    >>> [row & 1 for row in table_of(lambda a, b: a & ~b, 2)]
    [0, 0, 1, 0]
    """
    return tuple(function(*row_inputs(row, count)) & WORD for row in range(1 << count))


def row_inputs(row: int, count: int) -> list[int]:
    """Return the words, all zeros or all ones, that select a row in every bit."""
    return [WORD * (row >> shift & 1) for shift in reversed(range(count))]


def apply_table(rows: Sequence[Any], words: Sequence[Any]) -> Any:
    """Look up each bit of some words, which may be integers or a solver's bit vectors."""
    for word in reversed(words):
        rows = [rows[i] & ~word | rows[i + 1] & word for i in range(0, len(rows), 2)]
    return rows[0]


def by_age(term: Term) -> int:
    return term.number


def parts_of(
    roots: Iterable[Term], done: Container[Term] = (), closed: Container[TermOp] = ()
) -> list[Term]:
    """Return some terms and all that they are made of, arguments first.

    Terms in ``done`` are left out with their parts, and ``closed`` operations are not opened.
    """
    found: set[Term] = set()
    work = list(roots)
    while work:
        term = work.pop()
        if term not in found and term not in done:
            found.add(term)
            if term.op not in closed:
                work += term.args
    return sorted(found, key=by_age)


def rebuild(term: Term, args: Sequence[Term]) -> Term:
    """Return the same operation on other arguments, whose values lie in the same bounds."""
    match term.op:
        case TermOp.PRODUCT:
            return args[0] * args[1]
        case TermOp.SHIFT_BY:
            return args[0] >> args[1]
        case TermOp.POWER:
            return term.terms.of(1) << args[0]
        case TermOp.SELECT:
            return args[0].select(args[1], args[2])
        case TermOp.IS_ZERO:
            return args[0].is_zero()
        case TermOp.IS_NEGATIVE:
            return args[0].is_negative()
    return term.terms.make(term.op, tuple(args), term.value, (term.least, term.most))
