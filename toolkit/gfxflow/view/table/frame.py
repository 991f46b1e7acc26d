"""The DataFrame and the Series that carry the marks of address columns."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Self, TypeVar

import pandas as pd

from gfxflow.view.table import export, html, plain
from gfxflow.view.table.marks import (
    AddressMark,
    AddressMarks,
    Key,
    collected,
    holds_addresses,
    inherited,
    labels_of,
    marks_of,
    relabelled,
    without,
)
from gfxflow.view.text import is_address_column

Frame = TypeVar("Frame", bound="Table")


class _Marked:
    """The hooks by which pandas lets a subclass follow its operations."""

    _marks: AddressMarks

    def __finalize__(self, other: Any, method: str | None = None, **options: Any) -> Self:
        marks = inherited(self, other, method)
        super().__finalize__(other, method, **options)  # type: ignore[misc]
        self._marks = marks
        return self

    @property
    def _constructor_sliced(self) -> Callable[..., Any]:
        return self._maker(Column)

    @property
    def _constructor_expanddim(self) -> Callable[..., Any]:
        return self._maker(Table)

    def _maker(self, kind: Callable[..., Any]) -> Callable[..., Any]:
        """New values have no mark until pandas says whence they came. A group's key keeps its."""

        def make(*arguments: Any, **options: Any) -> Any:
            made = kind(*arguments, **options)
            if marks := marks_of(self):
                made._marks = without(marks, labels_of(made))
                if arguments and isinstance(arguments[0], dict):
                    made._marks |= collected(arguments[0])
            return made

        return make

    def to_json(self, *arguments: Any, **options: Any) -> Any:
        """As in pandas. Bytes are written in hexadecimal."""
        return export.for_json(self).to_json(*arguments, **options)


class Column(_Marked, pd.Series):
    """A Series from a `Table`."""

    _metadata = [*pd.Series._metadata, "_marks"]  # type: ignore[attr-defined]  # noqa: RUF012

    @property
    def _constructor(self) -> Callable[..., Any]:
        return self._maker(Column)

    def __repr__(self) -> str:
        return plain.series_text(self)

    def __add__(self, other: Any) -> Any:
        return self._moved(super().__add__, other)

    def __radd__(self, other: Any) -> Any:
        return self._moved(super().__radd__, other)

    def __iadd__(self, other: Any) -> Any:
        return self._moved(super().__iadd__, other)  # type: ignore[misc]

    def __sub__(self, other: Any) -> Any:
        return self._moved(super().__sub__, other, from_either=False)

    def __isub__(self, other: Any) -> Any:
        return self._moved(super().__isub__, other, from_either=False)  # type: ignore[misc]

    def _moved(self, operate: Callable[[Any], Any], other: Any, from_either: bool = True) -> Any:
        """An address and a distance give an address. Two addresses give a plain number."""
        left, right = (holds_addresses(side, Key.VALUES, side) for side in (self, other))
        result = operate(other)
        if isinstance(result, Column):
            result._marks = without(marks_of(result), ())
            if left != right and (left or from_either):
                result._marks = {**result._marks, Key.VALUES: AddressMark.on(result)}
        return result


class Table(_Marked, pd.DataFrame):
    """A DataFrame whose addresses show in hexadecimal."""

    _metadata = ["_marks"]  # noqa: RUF012

    @property
    def _constructor(self) -> Callable[..., Any]:
        return self._maker(Table)

    def __setattr__(self, name: str, value: Any) -> None:
        old = labels_of(self) if name == "columns" and marks_of(self) else None
        super().__setattr__(name, value)
        if name == "_marks":  # pandas 2 keeps the Series that it has given out
            vars(self).get("_item_cache", {}).clear()
        if old is not None:
            self._marks = relabelled(self._marks, old, labels_of(self))

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)
        if isinstance(key, str | int):
            self._mark([key], marks_of(value).get(Key.VALUES))

    def pivot(self, **options: Any) -> Any:
        result = super().pivot(**options)
        if isinstance(values := options.get("values"), str) and isinstance(result, Table):
            result._mark(labels_of(result), marks_of(self).get(values))
        return result

    def to_parquet(self, *arguments: Any, **options: Any) -> Any:
        """As in pandas. A column that Parquet has no type for is written as text."""
        return export.for_parquet(self).to_parquet(*arguments, **options)

    def __repr__(self) -> str:
        return plain.frame_text(self)

    def _repr_html_(self) -> str | None:
        return html.notebook_html(self)

    def _mark(self, labels: Sequence[Hashable], mark: AddressMark | None) -> None:
        marked = dict.fromkeys(labels, mark) if mark else {}
        self._marks = {**without(marks_of(self), labels), **marked}


def with_addresses(frame: Frame) -> Frame:
    """Mark the address columns of a new table of gfxflow's, whose column names are its own."""
    for label in filter(is_address_column, frame.columns):
        frame._mark([label], AddressMark.on(frame[label]))
    return frame


def table(records: Iterable[Mapping[str, object]], columns: Sequence[str]) -> Table:
    """Build a table from records. A gap is None or, among counts, NA: no integer turns float."""
    rows = list(records)
    made = Table({column: _series(column, [row[column] for row in rows]) for column in columns})
    return with_addresses(made)


def _series(column: str, values: list[Any]) -> pd.Series[Any]:
    kinds = set(map(type, values))
    if values and type(None) not in kinds:
        try:
            return pd.Series(values)
        except UnicodeEncodeError:  # a path that is not UTF-8 fits no Arrow string
            return pd.Series(values, dtype=object)
    counts = kinds == {int, type(None)} and not is_address_column(column)
    return pd.Series(values, dtype="Int64" if counts else object)
