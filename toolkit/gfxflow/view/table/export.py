"""A table's cells in the types that Parquet and JSON have. The table itself keeps its own."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import pandas as pd

from gfxflow.view.serial import json_value
from gfxflow.view.table.marks import holds_addresses, is_number


def for_json(data: Any) -> Any:
    if data.ndim == 1:
        return _each(pd.Series(data), _json_cell) if data.dtype == object else pd.Series(data)
    return _converted(data, lambda column: _each(column, _json_cell))


def for_parquet(frame: pd.DataFrame) -> pd.DataFrame:
    def convert(column: pd.Series[Any]) -> pd.Series[Any]:
        if _has_type(column):
            return column
        number = hex if holds_addresses(frame, column.name, column) else str
        return _each(column, lambda cell: _text_cell(cell, number))

    return _converted(frame, convert)


def _converted(frame: Any, convert: Callable[[pd.Series[Any]], pd.Series[Any]]) -> pd.DataFrame:
    result = pd.DataFrame(frame).copy(deep=False)
    result.attrs = frame.attrs
    for position, (_, column) in enumerate(pd.DataFrame(frame).items()):
        if column.dtype == object:
            result.isetitem(position, convert(column))  # type: ignore[arg-type]
    return result


def _each(column: pd.Series[Any], convert: Callable[[Any], Any]) -> pd.Series[Any]:
    """`Series.map` would turn integers with gaps into floats."""
    return pd.Series(list(map(convert, column)), column.index, dtype=object, name=column.name)


def _json_cell(cell: Any) -> Any:
    return json_value(cell, other=lambda value: value)  # pandas knows dates and the like


def _has_type(column: pd.Series[Any]) -> bool:
    import pyarrow as pa

    # Arrow would take text among bytes for bytes.
    if {str, bytes} <= set(map(type, column)):
        return False
    try:
        return "struct<>" not in str(pa.array(column, from_pandas=True).type)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        return False


def _text_cell(cell: Any, number: Callable[[int], str]) -> Any:
    if isinstance(cell, tuple | list):
        return [_text_cell(item, number) for item in cell]
    if isinstance(cell, int) and is_number(cell):
        return number(cell)
    if pd.isna(cell) is True:
        return None
    value = json_value(cell)
    return value if isinstance(value, str) else json.dumps(value)
