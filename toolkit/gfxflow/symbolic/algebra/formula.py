"""Bitwise formulas as text: the simplest one for a truth table, and those that people type."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from gfxflow.errors import FormatError
from gfxflow.symbolic.algebra.terms import WORD, Term, Terms, table_of

MAX_FORMULA_LENGTH = 2000
_EXHAUSTIVE_INPUTS = 3
_ALL_SPLITS_INPUTS = 5
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "|": int.__or__,
    "^": int.__xor__,
    "&": int.__and__,
}
"""From the loosest to the tightest, as in C."""


class _Node(NamedTuple):
    """An input (``op`` is its number), a constant, or an operator with its operands."""

    cost: int
    op: str
    operands: tuple[_Node, ...] = ()
    used: tuple[int, ...] = ()


def simplest_formula(table: int, names: Sequence[str]) -> str:
    """Return a formula whose value for the inputs that spell ``i`` is bit ``i`` of ``table``.

    It has the fewest operators for up to three inputs, and few for more. The first name is the
    top bit of ``i``, as in ``v_bitop3``'s index 4a + 2b + c.

    >>> [simplest_formula(table, "abc") for table in (0x40, 0xA8, 0x96)]
    ['a & b & ~c', '(a | b) & c', 'a ^ b ^ c']
    """
    return _text(_simplest(table, len(names)), names)


def _text(node: _Node, names: Sequence[str], nested: bool = False) -> str:
    if node.op == "~":
        return "~" + _text(node.operands[0], names, nested=True)
    if not node.operands:
        return names[int(node.op)] if node.used else node.op
    text = f" {node.op} ".join(_text(operand, names, nested=True) for operand in node.operands)
    return f"({text})" if nested else text


def _input(number: int) -> _Node:
    return _Node(0, str(number), (), (number,))


def _not(node: _Node) -> _Node:
    return node.operands[0] if node.op == "~" else _Node(node.cost + 1, "~", (node,), node.used)


def _join(op: str, left: _Node, right: _Node) -> _Node:
    flat = [part for side in (left, right) for part in (side.operands if side.op == op else [side])]
    flat.sort(key=lambda part: part.used)
    used = tuple(number for part in flat for number in part.used)
    return _Node(left.cost + right.cost + 1, op, tuple(flat), used)


def _rank(node: _Node) -> tuple[int, int, int, int, str]:
    text = _text(node, "abcdefghijklmnop")
    return node.cost, len(node.used), text.count("^"), len(text), text


def _column(number: int, count: int) -> int:
    """Return the truth table of one input."""
    return sum(1 << row for row in range(1 << count) if row >> count - 1 - number & 1)


@cache
def _all_formulas(count: int) -> dict[int, _Node]:
    ones = (1 << (1 << count)) - 1
    levels = [{_column(number, count): _input(number) for number in range(count)}]
    best = {0: _Node(0, "0"), ones: _Node(1, "~0"), **levels[0]}
    while len(best) <= ones:
        candidates = [(table ^ ones, _not(node)) for table, node in levels[-1].items()]
        for cost in range((len(levels) + 1) // 2):
            candidates += [
                (table, _join(op, left, right))
                for first, left in levels[cost].items()
                for second, right in levels[len(levels) - 1 - cost].items()
                for op, function in _OPERATORS.items()
                if (table := function(first, second)) not in best
            ]
        level: dict[int, _Node] = {}
        for table, node in sorted(candidates, key=lambda candidate: _rank(candidate[1])):
            if table not in best:
                best[table] = level[table] = node
        levels.append(level)
    return best


@lru_cache(maxsize=1024)
def _simplest(table: int, count: int) -> _Node:
    if count <= _EXHAUSTIVE_INPUTS:
        return _all_formulas(count)[table]
    columns = [_column(number, count) for number in range(count)]
    ones = (1 << (1 << count)) - 1

    def halves(table: int, number: int) -> tuple[int, int]:
        distance, column = 1 << count - 1 - number, columns[number]
        low, high = table & ~column, table & column
        return low | low << distance, high | high >> distance

    @cache
    def search(table: int) -> _Node:
        used = [number for number in range(count) if len(set(halves(table, number))) == 2]
        if len(used) <= _EXHAUSTIVE_INPUTS:
            rows = [0]
            for number in used:
                rows = [row + step for row in rows for step in (0, 1 << count - 1 - number)]
            small = sum((table >> row & 1) << index for index, row in enumerate(rows))
            return _renumber(_all_formulas(len(used))[small], used)
        for number in used:
            low, high = halves(table, number)
            if (peeled := peel(_input(number), low, high)) is not None:
                return peeled
        splits = used if len(used) <= _ALL_SPLITS_INPUTS else used[:1]
        found = [node for n in splits for node in split(_input(n), *halves(table, n))]
        return min(found, key=_rank)

    def peel(name: _Node, low: int, high: int) -> _Node | None:
        if low == 0 or high == 0:
            return _join("&", name if high else _not(name), search(low | high))
        if ones in (low, high):
            return _join("|", name if high == ones else _not(name), search(low & high))
        return _join("^", name, search(low)) if low ^ high == ones else None

    def split(name: _Node, low: int, high: int) -> Iterator[_Node]:
        if not low & ~high:
            yield _join("|", search(low), _join("&", name, search(high)))
        elif not high & ~low:
            yield _join("|", search(high), _join("&", _not(name), search(low)))
        yield _join("^", search(low), _join("&", name, search(low ^ high)))

    return search(table)


def _renumber(node: _Node, numbers: Sequence[int]) -> _Node:
    if not node.operands:
        return _input(numbers[node.used[0]]) if node.used else node
    operands = tuple(_renumber(operand, numbers) for operand in node.operands)
    return _Node(node.cost, node.op, operands, tuple(numbers[number] for number in node.used))


_TOKEN = re.compile(r"0[xX][0-9a-fA-F]+|[0-9]+|[A-Za-z_][A-Za-z0-9_]*|\S")
_NOT = table_of(int.__invert__, 1)


def parse_formula(text: str, terms: Terms, variable: Callable[[str], Term]) -> Term:
    """Read names, 32-bit numbers, parentheses and ``~ & ^ |``, which bind as in C."""
    if len(text) > MAX_FORMULA_LENGTH:
        raise FormatError(f"the formula is longer than {MAX_FORMULA_LENGTH} characters")
    binding = {op: rank for rank, op in enumerate(["(", *_OPERATORS, "~"])}
    values: list[Term] = []
    pending: list[str] = []

    def apply_down_to(rank: int) -> None:
        while pending and binding[pending[-1]] >= rank:
            op, right = pending.pop(), values.pop()
            if op == "~":
                values.append(terms.table(_NOT, [right]))
            else:
                values.append(terms.table(table_of(_OPERATORS[op], 2), [values.pop(), right]))

    def fault(column: int, problem: str) -> FormatError:
        return FormatError(f"formula {text!r}, column {column + 1}: {problem}")

    wants_value = True
    for match in _TOKEN.finditer(text):
        token, column = match[0], match.start()
        if wants_value and token in ("(", "~"):
            pending.append(token)
        elif wants_value and token.isascii() and token[0].isdigit():
            number = int(token, 16 if token[:2].lower() == "0x" else 10)
            if number > WORD:
                raise fault(column, f"{token} does not fit in 32 bits")
            values.append(terms.of(number))
            wants_value = False
        elif wants_value and token.isascii() and token.isidentifier():
            values.append(variable(token))
            wants_value = False
        elif wants_value:
            raise fault(column, f"expected a name, a number, ~ or ( but found {token!r}")
        elif token in _OPERATORS:
            apply_down_to(binding[token])
            pending.append(token)
            wants_value = True
        elif token == ")" and "(" in pending:
            apply_down_to(1)
            pending.pop()
        else:
            raise fault(column, f"expected &, | or ^ but found {token!r}")
    if wants_value:
        raise fault(len(text), "expected a name, a number, ~ or ( but the formula ends")
    apply_down_to(1)
    if pending:
        raise fault(len(text), "a ( is not closed")
    return values[0]
