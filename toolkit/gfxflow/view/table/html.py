"""A table as HTML. pandas spells the numbers, and its options set the limits.

Its own HTML will not do: a sanitised export turns ``th`` and ``style`` into text, and drops the
spans that keep cells under their headings.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd

from gfxflow.view import page
from gfxflow.view.portable import portable
from gfxflow.view.scene import STATUS_HUES, Hue
from gfxflow.view.table.plain import cut, ends, readable
from gfxflow.view.text import count, escape, listed
from gfxflow.view.theme import VERDICT_SIGNS, stylesheet

# A column's name chooses only how its text is set and cut, never how a number is spelled.
_CODE_COLUMNS = frozenset({"text", "op", "sha256", "formula", "text_before", "text_after"})
_PROSE_COLUMNS = frozenset({"message", "error", "detail", "changes", "inputs"})
_STATE_COLUMNS = frozenset({"verdict", "outcome", "severity", "status"})
_KEY_COLUMNS = frozenset({"vgpr_spills", "scratch", "occupancy_limit", "message"})
_STATE_HUES = {**STATUS_HUES, "error": Hue.RED, "warning": Hue.AMBER}

_DEFAULT_WIDTH = 50  # pandas' display.max_colwidth
_CROWDED = 12  # columns, past which symbols are cut short and headings may take two lines
_GAP = "<td>...</td>"


def notebook_html(frame: pd.DataFrame) -> str | None:
    if not pd.get_option("display.notebook_repr_html"):
        return None
    sheet = f"<style>{stylesheet('card.css')}</style>"
    return portable(f'<div class="gf gf-scroll">{sheet}{to_html(frame)}</div>')


def to_html(frame: pd.DataFrame, rows: int | None = None, *, index: bool = True) -> str:
    """Return as much of a table as pandas would show or, for a card, its first ``rows`` rows."""
    is_card = rows is not None
    kept_rows = _rows(len(frame)) if rows is None else list(range(min(rows, len(frame))))
    shown = readable(frame, kept_rows)
    labels = shown.columns.tolist()
    kept = list(range(len(labels))) if is_card else _columns(labels)
    columns = [_column(shown, position, is_card) for position in kept]
    height = shown.columns.nlevels
    if len(kept) < len(labels):
        columns.insert(_first_gap(kept), [_GAP] * (height + len(shown)))
    levels = _index(shown) if index else []
    lines = [list(line) for line in zip(*levels, *columns, strict=True)]
    if not is_card and len(shown) < len(frame):
        lines.insert(height + _first_gap(kept_rows), [_GAP] * (len(levels) + len(columns)))
    body = "".join(f"<tr>{''.join(line)}</tr>\n" for line in lines)
    extent = [
        f"{part:,} of {count(whole, noun)}"
        for part, whole, noun in (
            (len(shown), len(frame), "row"),
            (len(kept), len(labels), "column"),
        )
        if part < whole
    ]
    note = ", ".join(extent) if len(frame) else "no rows"
    return f'<table class="gf-table">{body}</table>' + (note and f"<small>{note}</small>")


def _rows(length: int) -> list[int]:
    most = pd.get_option("display.max_rows")
    if not most or length <= most:
        return list(range(length))
    return ends(length, max(min(pd.get_option("display.min_rows") or most, most) // 2, 1))


def _columns(labels: Sequence[Hashable]) -> list[int]:
    """Leave out the middle, as pandas does, but cut after the columns that matter if they fit."""
    most, total = pd.get_option("display.max_columns"), len(labels)
    if not most or total <= most:
        return list(range(total))
    keys = [position + 1 for position, label in enumerate(labels[:most]) if label in _KEY_COLUMNS]
    first = max(most // 2, 1, *keys)
    return [*range(first), *range(total - min(most // 2, most - first), total)]


def _first_gap(positions: list[int]) -> int:
    return next((n for n, position in enumerate(positions) if n != position), len(positions))


def _index(shown: pd.DataFrame) -> list[list[str]]:
    """Return a column of cells for each level. The last one also names the levels of headings."""
    columns = []
    for number, name in enumerate(shown.index.names):
        is_last = number == shown.index.nlevels - 1
        above = [_name(level) * is_last for level in shown.columns.names]
        own = _name(name)
        above[-1] = f"{own} ↓ {above[-1]} →" if own and above[-1] else own or above[-1]
        texts = _texts(pd.Series(shown.index.get_level_values(number)), is_card=False)
        cells = list(map(_hover, texts, cut(name, texts, _width())))
        heads = [
            f'<td class="gf-text gf-heading"><strong>{escape(text)}</strong></td>' for text in above
        ]
        columns.append(
            heads + [f'<td class="gf-text"><strong>{cell}</strong></td>' for cell in cells]
        )
    return columns


def _name(label: Hashable) -> str:
    return "" if label is None else str(label)


def _column(shown: pd.DataFrame, position: int, is_card: bool) -> list[str]:
    label, values = shown.columns[position], shown.iloc[:, position]
    texts = _texts(values, is_card)
    width, crowded = _width(), shown.shape[1] > _CROWDED
    if width == _DEFAULT_WIDTH:  # until the user sets one, each kind of text has its own
        width = _own_width(label, shown.columns[position + 1 :][:1].tolist(), crowded)
    short = cut(label, texts, width)
    style = _style(label, values, short, crowded)
    heads = label if isinstance(shown.columns, pd.MultiIndex) else [label]
    side = "gf-number" if style == "gf-number" else "gf-left"
    cells = [f'<td class="{side} gf-heading">{_heading(str(h), crowded)}</td>' for h in heads]
    for text, part, missing in zip(texts, short, values.isna(), strict=True):
        is_state = label in _STATE_COLUMNS and text.isalpha() and not missing
        content = _badge(part) if is_state else _hover(text, part)
        cells.append(f'<td class="{style}{" gf-missing" * missing}">{content}</td>')
    return cells


def _texts(values: pd.Series[Any], is_card: bool) -> list[str]:
    if values.dtype.kind == "O" or values.empty:
        texts = list(map(_text, values))
    else:
        lines = values.to_frame().to_string(index=False, header=False).splitlines()
        texts = [line.strip() for line in lines]
    gaps = values.isna()
    return ["" if is_card and gap else text for text, gap in zip(texts, gaps, strict=True)]


def _text(value: object) -> str:
    if isinstance(value, tuple | list):
        return listed(map(_text, value))
    if isinstance(value, float):
        return _texts(pd.Series([value]), is_card=False)[0]
    return str(value)


def _width() -> int | None:
    width: int | None = pd.get_option("display.max_colwidth")
    return width


def _own_width(label: Hashable, following: Sequence[Hashable], crowded: bool) -> int | None:
    if label in _PROSE_COLUMNS or str(label).startswith(("text", "field")):
        return None
    if label == "sha256" or (crowded and following == ["demangled"]):
        return 10
    return 26 if crowded and label == "source" else _DEFAULT_WIDTH


def _style(label: Hashable, values: pd.Series[Any], texts: list[str], crowded: bool) -> str:
    if values.dtype.kind != "O":
        return "gf-number"
    longest = max(map(len, texts), default=0)
    if label in _CODE_COLUMNS or any(text.startswith("0x") for text in texts):
        return "gf-text gf-code"
    if label in _PROSE_COLUMNS and longest > 40:
        return "gf-prose"
    if (14 if crowded else 24) < longest <= _DEFAULT_WIDTH:
        return "gf-name" if longest > 30 else "gf-name gf-narrow"
    return "gf-text"


def _heading(text: str, crowded: bool) -> str:
    if not (crowded and "_" in text):
        return f"<strong>{escape(text)}</strong>"
    # Unlike a zero-width space, these breaks leave a copied name as it is.
    words = "".join(f"<span>{escape(word)}</span>" for word in re.split("(?<=_)", text))
    return f'<strong title="{escape(text)}">{words}</strong>'


def _badge(text: str) -> str:
    if text in VERDICT_SIGNS:
        return page.verdict_badge(text)
    return page.badge(text, _STATE_HUES.get(text, Hue.GREY))


def _hover(whole: str, short: str) -> str:
    if short == whole:
        return escape(short)
    return f'<abbr title="{escape(whole)}">{escape(short)}</abbr>'
