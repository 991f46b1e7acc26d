"""Lane masks and single lanes, as one work-item sees them."""

from __future__ import annotations

from collections.abc import Sequence

from gfxflow.symbolic.algebra.normal import Normalizer
from gfxflow.symbolic.algebra.terms import WORD, Term, TermOp, Terms, Trait, parts_of

_LEAVES = frozenset(TermOp) - {TermOp.TABLE, TermOp.SELECT}


class Masks:
    """Turns the words of a lane mask into this lane's bit, and back.

    Unless ``thorough``, a condition that may vary between lanes is not searched for a constant.
    """

    def __init__(self, terms: Terms, normal: Normalizer, *, thorough: bool) -> None:
        self._terms, self._normal, self._thorough = terms, normal, thorough
        self._bits: dict[Term, Term] = {}
        self._mixed: dict[tuple[Term, ...], Term] = {}

    def ballot(self, bit: Term, count: int) -> list[Term]:
        """Return the words of a mask of which only this lane's bit is known."""
        terms = self._terms
        return [terms.make(TermOp.BALLOT, (bit,), len(terms), (0, WORD)) for _ in range(count)]

    def bit(self, words: Sequence[Term]) -> Term:
        bits = tuple(dict.fromkeys(self._bit_of(word) for word in words))
        if len(bits) == 1:
            return bits[0]
        if bits not in self._mixed:
            self._mixed[bits] = self._unknown()
        return self._mixed[bits]

    def decided(self, term: Term) -> Term:
        """Return a constant if the term is one in normal form, and else the term."""
        if not self._thorough and Trait.VARYING in term.traits:
            return term
        form = self._normal(term)
        return term if form.constant is None else form

    def _bit_of(self, word: Term) -> Term:
        for part in parts_of([word], done=self._bits, closed=_LEAVES):
            self._bits[part] = self.decided(self._combine(part))
        return self._bits[word]

    def _combine(self, word: Term) -> Term:
        if word.constant in (0, WORD):
            return self._terms.of(word.least & 1)
        if word.op is TermOp.BALLOT:
            return word.args[0]
        if word.op is TermOp.SELECT:
            return word.args[0].select(*(self._bits[arg] for arg in word.args[1:]))
        if word.op is TermOp.TABLE and all(row in (0, WORD) for row in word.value):
            rows = [self._terms.of(row & 1) for row in word.value]
            for bit in (self._bits[arg] for arg in reversed(word.args)):
                rows = [bit.select(rows[i + 1], rows[i]) for i in range(0, len(rows), 2)]
            return rows[0]
        return self._unknown()

    def _unknown(self) -> Term:
        return self._terms.unknown("a lane mask that is not followed").low(1)


def with_lane(vector: Term, lane: int, value: Term) -> Term:
    """Return a VGPR after ``v_writelane``: its lanes can be read back, and nothing else."""
    return vector.terms.make(TermOp.LANES, (vector, value), lane, (0, WORD))


def lane_of(vector: Term, lane: int) -> Term:
    while vector.op is TermOp.LANES:
        if vector.value == lane:
            return vector.args[1]
        vector = vector.args[0]
    return vector.terms.unknown("another lane's value")


def without_lanes(vector: Term) -> Term:
    """Return what is known of a value once some of its lanes may have changed or been left out."""
    return (
        vector.terms.unknown("a VGPR that holds spilled SGPRs")
        if vector.op is TermOp.LANES
        else vector
    )
