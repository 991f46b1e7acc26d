"""A table as pandas prints it, but with addresses in hexadecimal and no control characters."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gfxflow.view.labels import name_labels, source_labels
from gfxflow.view.table.marks import SEQUENCES, Key, holds_addresses, is_number, labels_of
from gfxflow.view.text import clip, clip_start, printable

_NAME_COLUMNS = ("demangled", "function", "function_demangled")
_LEAST_LABEL = 20  # characters


def frame_text(frame: pd.DataFrame) -> str:
    if pd.get_option("display.large_repr") == "info":
        return repr(pd.DataFrame(frame))
    shown = readable(frame, _enough_rows(len(frame)))
    width = pd.get_option("display.max_colwidth")
    for position, (label, column) in enumerate(shown.items()):
        is_named = label in (*_NAME_COLUMNS, "source") and set(map(type, column)) == {str}
        # pandas keeps a text's start, which many names share.
        if width and is_named and column.str[: width - 4].nunique() < column.nunique():
            shown.isetitem(position, np.array(cut(label, list(column), width - 1), object))
    before, found, after = repr(shown).rpartition(f"\n[{len(shown)} rows x ")
    return f"{before}\n[{len(frame)} rows x {after}" if found else after


def series_text(series: pd.Series[Any]) -> str:
    text, index = repr(pd.Series(series)), series.index
    levels = [(name, index.get_level_values(number)) for number, name in enumerate(index.names)]
    if not any(holds_addresses(series, *held) for held in [(Key.VALUES, series), *levels]):
        return text
    shown = readable(series, _enough_rows(len(series))).iloc[:, 0]
    limits = {name: pd.get_option(f"display.{name}") for name in ("max_rows", "min_rows")}
    # The last line has the name, the length and the true dtype.
    return f"{shown.to_string(**limits)}\n{text.splitlines()[-1]}"


def cut(label: Hashable, texts: list[str], width: int | None) -> list[str]:
    """Fit a column's texts to a width, keeping what tells names and sources apart."""
    if width is None or all(len(text) <= width for text in texts):
        return texts
    if width >= _LEAST_LABEL and label == "source":
        tails = [clip_start(text, width) for text in texts]
        return tails if len(set(tails)) == len(set(texts)) else source_labels(texts, width)
    if width >= _LEAST_LABEL and label in _NAME_COLUMNS:
        return name_labels(texts, width)
    return [clip(text, max(width, 1)) for text in texts]


def ends(length: int, count: int) -> list[int]:
    """Return the first and the last ``count`` positions."""
    return [*range(count), *range(length - count, length)]


def _enough_rows(length: int) -> list[int]:
    """More rows than pandas shows, so that it cuts them as it would cut the whole table."""
    most = pd.get_option("display.max_rows")
    return ends(length, most) if most and length > 2 * most else list(range(length))


def readable(data: Any, rows: list[int]) -> pd.DataFrame:
    """Return some rows as an ordinary DataFrame, in which each address is text."""
    frame = pd.DataFrame(data)
    columns = {
        position: _values(data, label, column, rows)
        for position, (label, (_, column)) in enumerate(
            zip(labels_of(data), frame.items(), strict=True)
        )
    }
    shown = pd.DataFrame(columns, index=range(len(rows)))
    shown.index = _axis(data, frame.index, rows)
    shown.columns = _axis(data, frame.columns, list(range(frame.shape[1])))
    return shown


def _axis(data: Any, axis: pd.Index[Any], positions: list[int]) -> pd.Index[Any]:
    levels = [
        _values(data, name, pd.Series(axis.get_level_values(number)), positions)
        for number, name in enumerate(axis.names)
    ]
    if isinstance(axis, pd.MultiIndex):
        return pd.MultiIndex.from_arrays(levels, names=axis.names)
    flat: pd.Index[Any] = pd.Index(levels[0], tupleize_cols=False)
    return flat.rename(axis.name)


def _values(data: Any, label: Hashable, column: pd.Series[Any], rows: list[int]) -> pd.Series[Any]:
    chosen = column.take(rows).reset_index(drop=True)
    # Objects are slow to go through, and are never the counts or sums that a few rows could hide.
    is_address = holds_addresses(data, label, chosen if column.dtype == object else column)
    if not is_address and column.dtype.kind != "O":
        return chosen
    return pd.Series([_cell(value, is_address) for value in chosen], dtype=object)


def _cell(value: Any, is_address: bool) -> Any:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, SEQUENCES):
        items = [_cell(item, is_address) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if is_address and is_number(value) and float(value).is_integer():
        return hex(int(value))
    return printable(str(value)) if isinstance(value, str | Mapping) else value
