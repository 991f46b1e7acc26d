"""Chains of bitwise operations as truth tables over their inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gfxflow.symbolic.algebra.terms import WORD, Op, Term, apply_table, by_age, parts_of

MAX_INPUTS = 10
"""A chain with more inputs is cut into several."""
ALL_BUT_TABLES = frozenset(Op) - {Op.TABLE}


class TruthTable(NamedTuple):
    """A bitwise function of ``inputs``, the first of which is the top bit of a row's index.

    A row is a word, since a constant in the chain gives each bit position its own function.
    """

    inputs: tuple[Term, ...]
    rows: tuple[int, ...]

    def over(self, inputs: Sequence[Term]) -> TruthTable:
        """Return the same function of other inputs; one that they lack is taken to be 0."""
        weights = {term: 1 << shift for shift, term in enumerate(reversed(self.inputs))}
        indices = [0]
        for term in inputs:
            weight = weights.get(term, 0)
            indices = [index + step for index in indices for step in (0, weight)]
        return TruthTable(tuple(inputs), tuple(self.rows[index] for index in indices))

    def depends_on(self, term: Term) -> bool:
        weight = 1 << len(self.inputs) - 1 - self.inputs.index(term)
        return any(row != self.rows[index ^ weight] for index, row in enumerate(self.rows))

    def reduced(self) -> TruthTable:
        """Return the same function of the inputs that matter."""
        return self.over([term for term in self.inputs if self.depends_on(term)])


def leaf(term: Term) -> TruthTable:
    """Return the table of a term that is not looked into."""
    return (
        TruthTable((term,), (0, WORD))
        if term.constant is None
        else TruthTable((), (term.constant,))
    )


def compose(rows: Sequence[int], operands: Sequence[TruthTable]) -> TruthTable | None:
    """Return a bitwise function of tables as one table, unless that has too many inputs."""
    inputs = list(dict.fromkeys(term for operand in operands for term in operand.inputs))
    if len(inputs) > MAX_INPUTS:
        return None
    inputs.sort(key=by_age)
    columns = [operand.over(inputs).rows for operand in operands]
    return TruthTable(
        tuple(inputs), tuple(apply_table(rows, words) for words in zip(*columns, strict=True))
    )


class Lifter:
    """Finds the truth table of the longest chain that ends in a term.

    With ``named_constants`` a constant other than 0 and -1 is one more input, so that all bit
    positions share one function, which a formula can show.
    """

    def __init__(self, *, named_constants: bool = False) -> None:
        self._named_constants = named_constants
        self._tables: dict[Term, TruthTable] = {}

    def __call__(self, term: Term) -> TruthTable:
        for part in parts_of([term], done=self._tables, closed=ALL_BUT_TABLES):
            table = None
            if part.op is Op.TABLE:
                table = compose(part.value, [self._tables[arg] for arg in part.args])
                table = table or compose(part.value, list(map(self._leaf, part.args)))
            self._tables[part] = table or self._leaf(part)
        return self._tables[term]

    def _leaf(self, term: Term) -> TruthTable:
        if self._named_constants and term.constant not in (0, WORD):
            return TruthTable((term,), (0, WORD))
        return leaf(term)
