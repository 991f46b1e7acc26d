"""A normal form, so that one value computed by different instructions becomes one term.

Sums are flattened and sorted, ``low`` and shifts become floor divisions, and a bitwise chain
becomes its truth table. Equal forms have equal values; unequal forms say nothing.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from gfxflow.symbolic.algebra.tables import TruthTable, compose, leaf
from gfxflow.symbolic.algebra.terms import WORD, Term, TermOp, Terms, by_age, parts_of, rebuild

_MAX_SUMMANDS = 48
"""A longer sum is not flattened into others."""
_OR = (0, WORD, WORD, WORD)
_XOR = (0, WORD, WORD, 0)


def summands(term: Term) -> tuple[int, list[tuple[int, Term]]]:
    """Return a term as a constant and a list of factors with what they multiply."""
    if term.constant is not None:
        return term.constant, []
    if term.op is TermOp.SUM and len(term.args) <= _MAX_SUMMANDS:
        return term.value[0], list(zip(term.value[1], term.args, strict=True))
    return 0, [(1, term)]


class Normalizer:
    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._forms: dict[Term, Term] = {}
        self._tables: dict[Term, TruthTable] = {}

    def __call__(self, term: Term) -> Term:
        for part in parts_of([term], done=self._forms):
            form = self._form(part, [self._forms[arg] for arg in part.args])
            form.narrow(part.least, part.most)
            self._forms[part] = form if form.constant is None else self._terms.of(form.constant)
        return self._forms[term]

    def address(self, term: Term) -> Term:
        return self.residue(term, 64)

    def residue(self, term: Term, bits: int) -> Term:
        """Return a normal form that equals ``term`` modulo 2**bits."""
        return self._residue(self(term), bits)

    def _form(self, term: Term, args: list[Term]) -> Term:
        match term.op:
            case TermOp.SUM:
                return self._sum(term.value[0], zip(term.value[1], args, strict=True))
            case TermOp.SHIFT:
                return self._shift(args[0], term.value)
            case TermOp.LOW:
                return self._low(args[0], term.value)
            case TermOp.TABLE:
                return self._bitwise(term, args)
            case TermOp.LOAD:
                return self._terms.load(self._residue(args[0], 64), term.value)
            case TermOp.SHIFT_BY if args[1].constant is not None:
                return self._shift(args[0], args[1].constant)
            case TermOp.PRODUCT:
                left, right = sorted(args, key=lambda arg: (arg.constant is None, arg.number))
                return left * right if left.constant is None else self._scale(right, left.constant)
        return rebuild(term, args) if args else term

    def _sum(self, constant: int, parts: Iterable[tuple[int, Term]]) -> Term:
        factors: Counter[Term] = Counter()
        for factor, term in parts:
            offset, inner = summands(term)
            constant += factor * offset
            for weight, atom in inner:
                factors[atom] += factor * weight
        return self._terms.sum(constant, [(factors[a], a) for a in sorted(factors, key=by_age)])

    def _scale(self, term: Term, factor: int) -> Term:
        return self._sum(0, [(factor, term)])

    def _residue(self, term: Term, bits: int) -> Term:
        """Take the multiples of 2**bits out of every factor, leaving the least in size."""
        constant, parts = summands(term)
        half = 1 << bits - 1
        reduced = [(half - (half - factor) % (2 * half), atom) for factor, atom in parts]
        return self._sum(constant % (2 * half), reduced)

    def _low(self, term: Term, bits: int) -> Term:
        low = self._sum(0, [(1, term), (-1 << bits, self._shift(term, bits))])
        low.narrow(0, (1 << bits) - 1)
        return low

    def _shift(self, term: Term, bits: int) -> Term:
        if not bits:
            return term
        if term.least >> bits == term.most >> bits:
            return self._terms.of(term.least >> bits)
        rest = self._residue(term, bits)
        constant, parts = summands(term)
        offset, remaining = summands(rest)
        left = {atom: factor for factor, atom in remaining}
        whole = [(factor - left.get(atom, 0) >> bits, atom) for factor, atom in parts]
        return self._sum(constant - offset >> bits, [*whole, (1, self._fraction(rest, bits))])

    def _fraction(self, term: Term, bits: int) -> Term:
        """Divide a sum none of whose factors is a multiple of 2**bits."""
        constant, parts = summands(term)
        if not parts:
            return term >> bits
        if twos := min(_trailing_zeros(factor) for factor, _ in parts):
            halved = [(factor >> twos, atom) for factor, atom in parts]
            return self._shift(self._sum(constant >> twos, halved), bits - twos)
        inner = [atom for factor, atom in parts if factor == 1 and atom.op is TermOp.SHIFT]
        if len(inner) != 1 or (term >> bits).constant is not None:
            return term >> bits
        # floor((floor(x / a) + y) / b) is floor((x + a * y) / (a * b)).
        (dividend,), first = inner[0].args, inner[0].value
        merged = self._sum(0, [(1 << first, term), (-1 << first, inner[0]), (1, dividend)])
        return merged >> bits + int(first)

    def _bitwise(self, term: Term, args: list[Term]) -> Term:
        operands = [
            self._tables.get(raw) or self._tables.get(form) or leaf(form)
            for raw, form in zip(term.args, args, strict=True)
        ]
        table = compose(term.value, operands) or compose(term.value, [leaf(form) for form in args])
        if table is None:
            return self._terms.table(term.value, args)
        self._tables[term] = table = table.reduced()
        if (arithmetic := self._as_arithmetic(table)) is not None:
            return arithmetic
        form = self._terms.table(table.rows, table.inputs)
        self._tables[form] = table
        return form

    def _as_arithmetic(self, table: TruthTable) -> Term | None:
        """Return the sum that a table equals: a field, a complement, or an or of separate bits."""
        if not table.inputs:
            return self._terms.of(table.rows[0])
        if len(table.inputs) == 2 and table.rows in (_OR, _XOR):
            for upper, lower in (table.inputs, table.inputs[::-1]):
                constant, parts = summands(upper)
                zeros = min(_trailing_zeros(n) for n in (constant, *(f for f, _ in parts)) if n)
                if lower.most < 1 << zeros:
                    return self._sum(0, [(1, upper), (1, lower)])
        if len(table.inputs) != 1:
            return None
        (word,), (clear, full) = table
        kept, flipped = full & ~clear, clear & ~full
        if (kept ^ kept << 1).bit_count() + (flipped ^ flipped << 1).bit_count() > 4:
            return None
        return self._sum(clear, [(1, self._masked(word, kept)), (-1, self._masked(word, flipped))])

    def _masked(self, word: Term, mask: int) -> Term:
        edges = mask ^ mask << 1
        bounds = [bit for bit in range(33) if edges >> bit & 1]
        signed = [(1 if mask >> bit & 1 == 0 else -1, bit) for bit in bounds if bit]
        field = self._sum(0, [(sign, self._low(word, bit)) for sign, bit in signed])
        field.narrow(0, mask)
        return field


def _trailing_zeros(number: int) -> int:
    return (number & -number).bit_length() - 1
