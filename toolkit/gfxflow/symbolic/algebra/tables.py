"""Chains of bitwise operations as truth tables over their inputs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from struct import Struct
from typing import NamedTuple

from gfxflow.symbolic.algebra.terms import WORD, Term, TermOp, apply_table, by_age, parts_of

MAX_INPUTS = 10
"""A chain with more inputs is cut into several."""
ALL_BUT_TABLES = frozenset(TermOp) - {TermOp.TABLE}


class TruthTable(NamedTuple):
    """A bitwise function of ``inputs``, the first of which is the top bit of a row's index.

    A row is a word, since a constant in the chain gives each bit position its own function.
    """

    inputs: tuple[Term, ...]
    rows: tuple[int, ...]

    def over(self, inputs: Sequence[Term]) -> TruthTable:
        """Return the same function of other inputs; one that they lack is taken to be 0."""
        inputs = tuple(inputs)
        if inputs == self.inputs:
            return self
        places = tuple([inputs.index(term) if term in inputs else None for term in self.inputs])
        return TruthTable(inputs, _spread(self.rows, places, len(inputs)))

    def depends_on(self, term: Term) -> bool:
        weight = 1 << len(self.inputs) - 1 - self.inputs.index(term)
        return any(row != self.rows[index ^ weight] for index, row in enumerate(self.rows))

    def reduced(self) -> TruthTable:
        """Return the same function of the inputs that matter."""
        return self.over([term for term in self.inputs if self.depends_on(term)])


@lru_cache(maxsize=1024)
def _row_numbers(places: tuple[int | None, ...], count: int) -> list[int]:
    weights = {place: 1 << shift for shift, place in enumerate(reversed(places))}
    numbers = [0]
    for place in range(count):
        numbers = [number + step for number in numbers for step in (0, weights.get(place, 0))]
    return numbers


def _spread(rows: tuple[int, ...], places: tuple[int | None, ...], count: int) -> tuple[int, ...]:
    """Return the rows over ``count`` inputs, given the place among them of each old one."""
    return tuple(map(rows.__getitem__, _row_numbers(places, count)))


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
    columns = tuple([operand.over(inputs).rows for operand in operands])
    return TruthTable(tuple(inputs), _applied(tuple(rows), columns))


@lru_cache(maxsize=256)
def _applied(rows: tuple[int, ...], columns: tuple[tuple[int, ...], ...]) -> tuple[int, ...]:
    """Look all rows up at once, with each column's words side by side in one number."""
    layout = Struct(f"<{len(columns[0])}I")
    each_word = int.from_bytes(b"\1\0\0\0" * len(columns[0]), "little")
    wide = [int.from_bytes(layout.pack(*column), "little") for column in columns]
    result = apply_table([row * each_word for row in rows], wide)
    return layout.unpack(result.to_bytes(layout.size, "little"))


class Lifter:
    """Finds the truth table of the longest chain that ends in a term.

    With ``named_constants`` a constant other than 0 and -1 is one more input, so that all bit
    positions share one function, which a formula can show.
    """

    def __init__(self, *, named_constants: bool = False) -> None:
        self._named_constants = named_constants
        self._tables: dict[Term, TruthTable] = {}
        self._inputs: dict[Term, set[Term]] = {}

    def __call__(self, term: Term) -> TruthTable:
        for part in parts_of([term], done=self._tables, closed=ALL_BUT_TABLES):
            table = None
            if part.op is TermOp.TABLE:
                table = compose(part.value, [self._tables[arg] for arg in part.args])
                table = table or compose(part.value, list(map(self._leaf, part.args)))
            self._tables[part] = table or self._leaf(part)
        return self._tables[term]

    def inputs(self, term: Term) -> set[Term]:
        """Return the inputs of a term's table, without working out its rows."""
        known = self._inputs
        for part in () if term in known else parts_of([term], done=known, closed=ALL_BUT_TABLES):
            if part.op is not TermOp.TABLE:
                known[part] = set(self._leaf(part).inputs)
                continue
            known[part] = set().union(*[known[arg] for arg in part.args])
            if len(known[part]) > MAX_INPUTS:
                known[part] = {leaf for arg in part.args for leaf in self._leaf(arg).inputs}
        return known[term]

    def _leaf(self, term: Term) -> TruthTable:
        if self._named_constants and term.constant not in (0, WORD):
            return TruthTable((term,), (0, WORD))
        return leaf(term)
