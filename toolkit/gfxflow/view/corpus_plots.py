"""The charts of a scan's summaries. Each takes the table that it draws."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gfxflow.view.picture import Picture
from gfxflow.view.plots import chart
from gfxflow.view.text import printable, shorten
from gfxflow.view.theme import colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 48
MOST_COLUMNS = 10

_LABEL_WIDTH = 44
_OUTCOME_HUES = {
    "proven": "green",
    "assumed": "yellow",
    "unresolved": "red",
    "unsupported": "muted",
    "error": "purple",
}
_HUES = ("blue", "amber", "green", "purple", "red")
_SERIES_HUES = (*_HUES, *(f"{hue}wash" for hue in _HUES))


def outcomes_plot(title: str, table: pd.DataFrame) -> Picture:
    return _stacked(title, table, _OUTCOME_HUES, "share of code objects", as_shares=True)


def shares_plot(title: str, table: pd.DataFrame) -> Picture:
    hues = dict(zip(table.columns, cycle(_SERIES_HUES), strict=False))
    return _stacked(title, table, hues, "share of instructions", as_shares=True)


def sizes_plot(title: str, table: pd.DataFrame) -> Picture:
    hues = dict(zip(table.columns, (*_HUES, "muted"), strict=False))
    return _stacked(title, table, hues, "bytes", unit="B")


def reasons_plot(title: str, table: pd.DataFrame) -> Picture:
    hues = [_OUTCOME_HUES[outcome] for outcome in table["outcome"]]
    labels = list(map("{} ({})".format, table["reason"], table["outcome"]))
    return _bars(title, labels, list(table["objects"]), hues, "code objects")


def kernels_plot(title: str, table: pd.DataFrame) -> Picture:
    names = zip(table["demangled"], table["target"], strict=True)
    labels = [f"{shorten(name, _LABEL_WIDTH)}  {target}" for name, target in names]
    return _bars(title, labels, list(table["code_size"]), ["blue"] * len(table), "bytes of code")


def spread_plot(title: str, table: pd.DataFrame) -> Picture:
    """A box for the middle half of each group, and a line from its least to its most."""
    title, table = _heaviest(title, table, table["kernels"])

    def draw(axes: "Axes") -> None:
        rows = np.arange(len(table))
        axes.hlines(rows, table["min"], table["max"], color=colour("muted"), lw=1, label="range")
        box: dict[str, Any] = {"color": colour("bluewash"), "edgecolor": colour("blue")}
        width = table["75%"] - table["25%"]
        axes.barh(rows, width, 0.6, table["25%"], zorder=2, label="middle half", **box)
        axes.plot(table["median"], rows, "o", color=colour("blue"), ms=4, label="median")
        axes.plot(table["95%"], rows, "x", color=colour("amber"), ms=5, label="95%")
        axes.use_sticky_edges = False
        _count_along(axes, "")
        _legend(axes, 4)

    return _rows_chart(title, _labels(table.index), draw)


def grid_plot(title: str, table: pd.DataFrame) -> Picture:
    """Counts in cells. Under columns that are numbers, a bar gives the share of the row."""
    title, table = _heaviest(title, table, table.sum(axis="columns"))
    named = any(isinstance(column, str) for column in table.columns)
    if named and len(table.columns) > MOST_COLUMNS:
        title += f" ({MOST_COLUMNS} of {len(table.columns):,} columns)"
        table = table[table.sum().nlargest(MOST_COLUMNS).index]

    def draw(axes: "Axes") -> None:
        counts = table.to_numpy()
        for row, column in zip(*np.nonzero(counts), strict=True):
            share = counts[row, column] / counts[row].sum()
            axes.barh(row, 0.92, 0.84, column - 0.46, color=colour("bluewash"))
            if not named:
                axes.barh(row + 0.34, 0.92 * share, 0.16, column - 0.46, color=colour("blue"))
            axes.text(column, row, f"{counts[row, column]:,}", ha="center", va="center", size=8)
        labels = _labels(table.columns, 110 // max(len(table.columns), 3))
        axes.set_xticks(range(len(labels)), labels)
        axes.set_xlim(-0.5, len(labels) - 0.5)
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.spines[["left", "bottom"]].set_visible(False)

    return _rows_chart(title, _labels(table.index), draw)


def _stacked(
    title: str,
    table: pd.DataFrame,
    hues: Mapping[str, str],
    label: str,
    *,
    unit: str = "",
    as_shares: bool = False,
) -> Picture:
    title, table = _heaviest(title, table, table.sum(axis="columns"))
    totals = table.sum(axis="columns").to_numpy()

    def draw(axes: "Axes") -> None:
        from matplotlib.ticker import EngFormatter, PercentFormatter

        left = np.zeros(len(table))
        used = [column for column in table.columns if table[column].any()]
        for column in used:
            widths = table[column].to_numpy() / (np.maximum(totals, 1) if as_shares else 1)
            look: dict[str, Any] = {"color": colour(hues[column]), "label": column, "lw": 0.5}
            edge, rows = colour(hues[column].removesuffix("wash")), np.flatnonzero(widths)
            bars = axes.barh(rows, widths[rows], 0.72, left[rows], edgecolor=edge, **look)
            for bar in bars:
                bar.sticky_edges.x[:] = [0]
            left += widths
        spelled = EngFormatter(unit, places=1) if unit else "{:,}".format
        _write_totals(axes, left, [spelled(total) for total in totals])
        _count_along(axes, label)
        if as_shares:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
            axes.set_xticks(np.linspace(0, 1, 6))
        elif unit:
            axes.xaxis.set_major_formatter(EngFormatter(unit))
        if used:
            _legend(axes, len(used))

    return _rows_chart(title, _labels(table.index), draw)


def _bars(
    title: str, labels: Sequence[str], values: Sequence[int], hues: Sequence[str], label: str
) -> Picture:
    if len(values) > MOST_ROWS:
        title += f" (the first {MOST_ROWS} of {len(values):,})"
    labels, values, hues = labels[:MOST_ROWS], values[:MOST_ROWS], hues[:MOST_ROWS]

    def draw(axes: "Axes") -> None:
        axes.barh(range(len(values)), values, 0.72, color=list(map(colour, hues)))
        _write_totals(axes, values, [f"{value:,}" for value in values])
        _count_along(axes, label)

    return _rows_chart(title, list(map(printable, labels)), draw)


def _rows_chart(title: str, labels: Sequence[str], draw: "Callable[[Axes], None]") -> Picture:
    def framed(axes: "Axes") -> None:
        if not labels:
            axes.text(0.5, 0.5, "none", ha="center", va="center", color=colour("muted"))
            axes.set_axis_off()
            return
        draw(axes)
        axes.set_yticks(range(len(labels)), labels)
        axes.set_ylim(len(labels) - 0.4, -0.6)
        axes.tick_params(axis="y", length=0)

    return chart(title, framed, (9, 1.5 + 0.21 * len(labels)))


def _heaviest(
    title: str, table: pd.DataFrame, weights: "pd.Series[Any]"
) -> tuple[str, pd.DataFrame]:
    if len(table) <= MOST_ROWS:
        return title, table
    kept = table.index.isin(weights.nlargest(MOST_ROWS).index)
    return f"{title} (the {MOST_ROWS} largest of {len(table):,})", table[kept]


def _labels(names: Iterable[object], width: int = _LABEL_WIDTH) -> list[str]:
    return [shorten(str(name), width) for name in names]


def _write_totals(axes: "Axes", ends: Iterable[float], texts: Sequence[str]) -> None:
    for row, (end, text) in enumerate(zip(ends, texts, strict=True)):
        look: dict[str, Any] = {"va": "center", "size": 8, "color": colour("muted")}
        axes.annotate(text, (end, row), (4, 0), textcoords="offset points", **look)
    axes.set_xmargin(0.09)


def _count_along(axes: "Axes", label: str) -> None:
    from matplotlib.ticker import MaxNLocator, StrMethodFormatter

    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.set_xlabel(label)
    axes.grid(axis="x")


def _legend(axes: "Axes", columns: int) -> None:
    spacing: dict[str, Any] = {"handlelength": 1.2, "columnspacing": 1.2, "handletextpad": 0.5}
    axes.figure.legend(loc="outside lower center", ncols=columns, **spacing)
