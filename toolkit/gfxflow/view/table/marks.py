"""The mark of an address column, and how it follows the column through pandas.

An extension type would follow by itself, but programs rely on these columns being plain int64.
So the mark lies beside the data, and remembers the addresses that it was put on. pandas hands it
on to sums and means as well; it counts only while the column holds nothing but those addresses.
A mark that is lost costs little: the column shows in decimal.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

SEQUENCES = (tuple, list, np.ndarray)

# What these give is no address, or has its marks from the steps that it was made in.
_NOT_INHERITING = frozenset({"count", "diff", "nunique", "pivot_table", "rank", "rename"})


class Key(Enum):
    VALUES = "a Series' own values, whatever its name"


class AddressMark:
    """The addresses that a column was made with."""

    def __init__(self, *columns: Any) -> None:
        self._columns = columns

    @classmethod
    def on(cls, column: pd.Series[Any]) -> AddressMark:
        return cls(column.array.copy())

    @classmethod
    def union(cls, marks: Sequence[AddressMark]) -> AddressMark:
        columns = {id(column): column for mark in marks for column in mark._columns}
        return marks[0] if len(columns) == len(marks[0]._columns) else cls(*columns.values())

    def covers(self, values: pd.Series[Any] | pd.Index[Any]) -> bool:
        """Whether each number among some values is one of the addresses."""
        numbers = _numbers(values.array)
        if not (len(numbers) and len(self._sorted)):
            return False
        places = self._sorted.searchsorted(numbers)
        return bool((self._sorted.take(places, mode="clip") == numbers).all())

    @cached_property
    def _sorted(self) -> np.ndarray[Any, Any]:
        return np.sort(np.concatenate([_numbers(column) for column in self._columns]))


AddressMarks = Mapping[Hashable, AddressMark]  # by the label of a column or of an index level


def is_number(value: object) -> bool:
    is_real = isinstance(value, int | float | np.integer | np.floating)
    return is_real and not isinstance(value, bool) and value == value


def _numbers(values: Any) -> np.ndarray[Any, Any]:
    if values.dtype.kind in "iuf":
        return np.asarray(values.dropna().to_numpy())
    cells = () if isinstance(values.dtype, pd.StringDtype) else values
    items = (item for cell in cells for item in (cell if isinstance(cell, SEQUENCES) else [cell]))
    numbers = list(filter(is_number, items))
    return np.array(numbers) if numbers else np.zeros(0, np.int64)


def marks_of(data: object) -> AddressMarks:
    return getattr(data, "__dict__", {}).get("_marks") or {}


def labels_of(data: Any) -> list[Hashable]:
    return data.columns.tolist() if data.ndim == 2 else [Key.VALUES]


def holds_addresses(data: object, label: Hashable, values: Any) -> bool:
    """Whether a column or an index level of ``data`` is marked, and still has its addresses."""
    mark = marks_of(data).get(label)
    return mark is not None and mark.covers(values)


def without(marks: AddressMarks, labels: Iterable[Hashable]) -> AddressMarks:
    gone = {Key.VALUES, *labels}
    return {label: mark for label, mark in marks.items() if label not in gone}


def collected(columns: Mapping[Hashable, object]) -> AddressMarks:
    """Return the marks of a table that is made of some Series."""
    found = {label: marks_of(column).get(Key.VALUES) for label, column in columns.items()}
    return {label: mark for label, mark in found.items() if mark}


def relabelled(marks: AddressMarks, old: list[Hashable], new: list[Hashable]) -> AddressMarks:
    moved = {to: marks[label] for label, to in zip(old, new, strict=True) if label in marks}
    return {**without(marks, [*old, *new]), **moved}


def inherited(result: Any, origin: Any, method: str | None) -> AddressMarks:
    """Return the marks of what a pandas ``method`` made of ``origin``."""
    found: dict[Hashable, list[AddressMark]] = {}
    if method == "concat":  # pandas 2 calls the inputs objs
        pairs = _concatenated(result, getattr(origin, "input_objs", None) or origin.objs)
    elif method == "merge":
        pairs = _merged(result, *getattr(origin, "input_objs", None) or (origin.left, origin.right))
    elif method in _NOT_INHERITING or not marks_of(origin):
        return marks_of(result)
    else:
        pairs = _derived(result, origin, method)
    for label, mark in pairs:
        found.setdefault(label, []).append(mark)
    return {**marks_of(result), **{k: AddressMark.union(marks) for k, marks in found.items()}}


_Pairs = Iterator[tuple[Hashable, AddressMark]]


def _derived(result: Any, origin: Any, method: str | None) -> _Pairs:
    marks = marks_of(origin)
    if result.ndim <= origin.ndim:
        yield from marks.items()
    elif Key.VALUES in marks:
        yield from ((label, marks[Key.VALUES]) for label in labels_of(result))
    if result.ndim < origin.ndim and result.name in marks and result.name in origin.columns:
        yield Key.VALUES, marks[result.name]
    if method == "unstack" and origin.ndim == result.ndim == 2:
        yield from ((label, marks[label[0]]) for label in result.columns if label[0] in marks)
    if method == "melt" and set(melted := result.iloc[:, -2].unique()) <= set(marks):
        yield from ((result.columns[-1], marks[label]) for label in melted)


def _concatenated(result: Any, parts: Sequence[Any]) -> _Pairs:
    places = [(marks_of(part), label) for part in parts for label in labels_of(part)]
    labels = labels_of(result)
    side_by_side = len(places) == len(labels)  # then the columns may have been given new labels
    for part in parts:
        marks = marks_of(part)
        yield from (without(marks, labels) if side_by_side else marks).items()
    if side_by_side:
        for (marks, old), new in zip(places, labels, strict=True):
            if old in marks:
                yield new, marks[old]


def _merged(result: Any, left: Any, right: Any) -> _Pairs:
    suffixed = [label for label in labels_of(result) if label not in left and label not in right]
    for side in (left, right):
        for label, mark in marks_of(side).items():
            yield label, mark
            if label in left and label in right:
                yield from ((new, mark) for new in suffixed if str(new).startswith(str(label)))
            elif _is_numeric(result, label) and label in side and mark.covers(side[label]):
                # If it is a key, it has gained what it was matched against: addresses too.
                yield label, AddressMark.on(result[label])


def _is_numeric(frame: Any, label: Hashable) -> bool:
    column = frame.get(label)
    return isinstance(column, pd.Series) and column.dtype.kind in "iuf"
