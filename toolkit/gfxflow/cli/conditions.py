"""Conditions on a table's rows, such as ``spills > 0 and 'gemm' in name``, and their order.

Python's parser gives the tree. Nothing is compiled or run: each kind of node that is allowed has
its rule here. As in SQL, what depends on a null is null.
"""

import ast
import operator
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from gfxflow.errors import SelectionError
from gfxflow.view.text import clip, printable

Row = Mapping[str, Any]

_MAX_SIZE = 1000
_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
}
_COMPARISONS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
# What those who think in C, SQL or pandas write.
_SPELLINGS = {"&&": "and", "&": "and", "||": "or", "|": "or", "!": "not", "=": "==", "<>": "!="}
_TOKEN = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|\w+|&&|\|\||<>|[<>=!]=|[&|!=]|\s""")
_NULLS = ("null", "none")
_TRUTHS = {"true": True, "false": False}
_KINDS = {str: "text", int: "a number"}


class _Term(NamedTuple):
    """``kind`` is `str`, or `int` for numbers and truths."""

    kind: type
    of: Callable[[Row], Any]


class RowCondition:
    """Called with a row, it gives True, False, or None where a null leaves it open.

    >>> spills = RowCondition("spills > 0 or name == 'k'", {"spills": int, "name": str})
    >>> [spills({"spills": None, "name": name}) for name in "jk"]
    [None, True]
    """

    def __init__(self, text: str, kinds: Mapping[str, type]) -> None:
        self.text, self._kinds = text.strip(), kinds
        self.columns: list[str] = []
        if len(text) > _MAX_SIZE:
            raise self._fault(f"it is longer than {_MAX_SIZE:,} characters")
        try:
            with warnings.catch_warnings(action="ignore"):
                self._holds = self._number(ast.parse(_as_python(text), mode="eval").body).of
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            advice = "write one as \"lds > 32 * 1024 and 'gemm' in name\""
            raise self._fault(f"it cannot be parsed; {advice}") from None

    def __call__(self, row: Row) -> bool | None:
        value = self._holds(row)
        return None if value is None else bool(value)

    def _term(self, node: ast.expr) -> _Term:
        match node:
            case ast.Constant(str() | int() | float() as value):
                return _Term(str if isinstance(value, str) else int, lambda _: value)
            case ast.Name(name) if name in _TRUTHS:
                return _Term(int, lambda _: _TRUTHS[name])
            case ast.Name(name) if name in _NULLS:
                raise self._fault("test for a null with 'is null' or 'is not null'")
            case ast.Name(name):
                if name not in self._kinds:
                    raise self._fault(_no_column(name, self._kinds))
                self.columns.append(name)
                return _Term(self._kinds[name], operator.itemgetter(name))
            case ast.BoolOp(op, values):
                if any(isinstance(value, ast.Constant) for value in values):  # as in `vgprs & 7`
                    raise self._fault("'and' and 'or' join comparisons, not single values")
                return _joined([self._number(value) for value in values], isinstance(op, ast.Or))
            case ast.UnaryOp(ast.Not() | ast.USub() as op, operand):
                negate = operator.not_ if isinstance(op, ast.Not) else operator.neg
                return _applied(negate, self._number(operand))
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return _applied(_ARITHMETIC[type(op)], self._number(left), self._number(right))
            case ast.Compare(left, ops, others):
                links = zip(ops, pairwise([left, *others]), strict=True)
                return _joined([self._compared(op, *sides) for op, sides in links], False)
        raise self._fault(f"{ast.unparse(node)} is no column, number, text or comparison")

    def _compared(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> _Term:
        first = self._term(left)
        match op, right:
            case ast.Is() | ast.IsNot(), ast.Name(name) if name in _NULLS:
                return _Term(int, lambda row: (first.of(row) is None) == isinstance(op, ast.Is))
            case ast.Is() | ast.IsNot(), _:
                raise self._fault("'is' goes with null; compare values with ==")
            case ast.NotIn(), _:
                return _applied(operator.not_, self._compared(ast.In(), left, right))
            case ast.In(), ast.Tuple(items) | ast.List(items):
                return _joined([self._compared(ast.Eq(), left, item) for item in items], True)
            case ast.In(), _:
                return _applied(operator.contains, self._as(str, right), self._as(str, left))
            case _, ast.Name(name) if first.kind is str and self._kinds.get(name) is not str:
                raise self._fault(f"text goes in quotes: '{name}'")
        return _applied(_COMPARISONS[type(op)], first, self._as(first.kind, right))

    def _number(self, node: ast.expr) -> _Term:
        return self._as(int, node)

    def _as(self, kind: type, node: ast.expr) -> _Term:
        if (term := self._term(node)).kind is not kind:
            raise self._fault(f"{ast.unparse(node)} is {_KINDS[term.kind]}, not {_KINDS[kind]}")
        return term

    def _fault(self, cause: str) -> SelectionError:
        return SelectionError(printable(f"in the condition {clip(self.text, 80)!r}: {cause}"))


def _as_python(text: str) -> str:
    """Respell operators, and put all in one line and in lower case, but for what is in quotes."""

    def respelled(token: re.Match[str]) -> str:
        if token[0] in _SPELLINGS:
            return f" {_SPELLINGS[token[0]]} "
        return token[1] or token[0].lower().strip() or " "

    return _TOKEN.sub(respelled, text).strip()


def _applied(function: Callable[..., Any], *terms: _Term) -> _Term:
    def of(row: Row) -> Any:
        values = [term.of(row) for term in terms]
        try:
            return None if None in values else function(*values)
        except ArithmeticError:
            return None

    return _Term(int, of)


def _joined(terms: list[_Term], decisive: bool) -> _Term:
    """``or`` if one true term decides it, and ``and`` if one false term does."""

    def of(row: Row) -> bool | None:
        values = [term.of(row) for term in terms]
        if any(value is not None and bool(value) == decisive for value in values):
            return decisive
        return None if None in values else not decisive

    return _Term(int, of)


class SortKey(NamedTuple):
    column: str
    descending: bool


def sort_keys(text: str, descending: Mapping[str, bool]) -> list[SortKey]:
    """Parse ``vgprs,name:desc``. ``descending`` has each column's own direction."""
    keys = []
    for part in text.split(","):
        column, _, direction = part.strip().lower().partition(":")
        if column not in descending:
            raise SelectionError(printable(f"cannot sort: {_no_column(column, descending)}"))
        if direction not in ("", "asc", "desc"):
            raise SelectionError(f"cannot sort: write {column}:asc or {column}:desc")
        keys.append(SortKey(column, direction == "desc" if direction else descending[column]))
    return keys


def in_order(rows: Iterable[Row], keys: list[SortKey]) -> list[Row]:
    """Sort rows, with nulls last. Equal ones keep their order."""
    ordered = list(rows)
    for column, descending in reversed(keys):
        known = [row for row in ordered if row[column] is not None]
        known.sort(key=operator.itemgetter(column), reverse=descending)
        ordered = known + [row for row in ordered if row[column] is None]
    return ordered


def _no_column(name: str, columns: Iterable[str]) -> str:
    import difflib

    if near := difflib.get_close_matches(name, columns):
        return f"there is no column {name!r}; did you mean {' or '.join(near)}?"
    return f"there is no column {name!r}; choose from {', '.join(columns)}"
