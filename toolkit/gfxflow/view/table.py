"""DataFrames that show addresses in hexadecimal and long names in short."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gfxflow.view import page
from gfxflow.view.scene import STATUS_HUES, Hue
from gfxflow.view.text import (
    ADDRESS_COLUMNS,
    cell,
    clip,
    clip_start,
    count,
    escape,
    printable,
    shorten,
)
from gfxflow.view.theme import VERDICT_SIGNS, stylesheet

_CODE_COLUMNS = ADDRESS_COLUMNS | {"text", "op", "sha256", "formula", "text_before", "text_after"}
_PROSE_COLUMNS = frozenset({"message", "error", "detail", "changes", "inputs"})
_STATE_COLUMNS = frozenset({"verdict", "outcome", "severity", "status"})
_STATE_HUES = {**STATUS_HUES, "error": Hue.RED, "warning": Hue.AMBER}
_NAME_WIDTH = 44


class Table(pd.DataFrame):
    """A DataFrame in every way; only its display differs."""

    @property
    def _constructor(self) -> type["Table"]:
        return Table

    def __repr__(self) -> str:
        columns = {
            position: [_plain(column, value) for value in values]
            for position, (column, values) in enumerate(_excerpt(self).items())
        }
        shown = pd.DataFrame(columns, index=_excerpt(self).index, dtype=object)
        shown.columns = self.columns
        if self.index.name in ADDRESS_COLUMNS:
            shown.index = shown.index.map(lambda address: _plain(self.index.name, address))
        text = shown.to_string(line_width=pd.get_option("display.width") or None)
        return text if len(shown) == len(self) else f"{text}\n\n[{_extent(self, len(shown))}]"

    def _repr_html_(self) -> str | None:
        if self.columns.nlevels > 1 or self.index.nlevels > 1:
            return pd.DataFrame(self)._repr_html_()  # type: ignore[operator,no-any-return]
        return (
            f'<div class="gf" style="overflow-x:auto"><style>{stylesheet("card.css")}</style>'
            f"{to_html(self)}</div>"
        )


def table(records: Iterable[Mapping[str, object]], columns: Sequence[str]) -> Table:
    """Build a table from records. A gap is None or, among counts, NA: no integer turns float."""
    rows = list(records)
    return Table({column: _series(column, [row[column] for row in rows]) for column in columns})


def _series(column: str, values: list[Any]) -> "pd.Series[Any]":
    kinds = set(map(type, values))
    if values and type(None) not in kinds:
        return pd.Series(values)
    counts = kinds == {int, type(None)} and column not in ADDRESS_COLUMNS
    return pd.Series(values, dtype="Int64" if counts else object)


def to_html(frame: pd.DataFrame, rows: int | None = None, *, index: bool = True) -> str:
    """Return a table's HTML: its first ``rows`` rows, or as many as pandas would show."""
    shown = _excerpt(frame) if rows is None else frame.head(rows)
    columns = [
        (column, list(values), _alignment(column, values)) for column, values in shown.items()
    ]
    if index:
        columns.insert(0, (frame.index.name or "", list(shown.index), ""))
    head = "".join(f"<th{style}>{escape(str(column))}</th>" for column, _, style in columns)
    body = [
        "".join(
            f"<td{style}>{_html(column, values[row])}</td>" for column, values, style in columns
        )
        for row in range(len(shown))
    ]
    if rows is None and len(shown) < len(frame):
        body.insert(len(body) // 2, "<td>⋮</td>" * len(columns))
    lines = "".join(f"<tr>{line}</tr>\n" for line in body)
    extent = "" if len(shown) == len(frame) > 0 else f"<small>{_extent(frame, len(shown))}</small>"
    return (
        f'<table class="gf-table"><thead><tr>{head}</tr></thead>\n'
        f"<tbody>{lines}</tbody></table>{extent}"
    )


def _excerpt(frame: pd.DataFrame) -> pd.DataFrame:
    most = pd.get_option("display.max_rows")
    if most is None or len(frame) <= most:
        return frame
    half = max(min(pd.get_option("display.min_rows") or most, most) // 2, 1)
    return frame.take([*range(half), *range(-half, 0)])


def _extent(frame: pd.DataFrame, shown: int) -> str:
    return f"{shown} of {count(len(frame), 'row')}" if len(frame) else "no rows"


def _alignment(column: object, values: "pd.Series[Any]") -> str:
    if column in _CODE_COLUMNS:
        return ' class="gf-code"'
    if pd.api.types.is_numeric_dtype(values):
        return ' class="gf-number"'
    return ' class="gf-prose"' if column in _PROSE_COLUMNS else ""


def _whole(column: object, value: object) -> str:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    return "" if value is pd.NA else cell(column, value)


def _plain(column: object, value: object) -> str:
    text = printable(_whole(column, value))
    if column == "sha256":
        return clip(text, 13)
    if column == "source":
        return clip_start(text, 64)
    is_whole = column in _PROSE_COLUMNS or str(column).startswith(("text", "field"))
    return text if is_whole else shorten(text, _NAME_WIDTH)


def _html(column: object, value: object) -> str:
    whole, short = _whole(column, value), _plain(column, value)
    if column in _STATE_COLUMNS and whole:
        if whole in VERDICT_SIGNS:
            return page.verdict_badge(whole)
        return page.badge(short, _STATE_HUES.get(whole, Hue.GREY))
    return (
        escape(short) if short == whole else f'<span title="{escape(whole)}">{escape(short)}</span>'
    )
