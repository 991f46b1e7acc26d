"""A scan's statistics as tables that plot themselves."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from gfxflow.api.plotted import PlottedTable
from gfxflow.view import corpus_plots
from gfxflow.view.picture import Picture
from gfxflow.view.table import Table
from gfxflow.view.text import listed

_PLOTS = {
    "grid": corpus_plots.grid_plot,
    "kernels": corpus_plots.kernels_plot,
    "outcomes": corpus_plots.outcomes_plot,
    "reasons": corpus_plots.reasons_plot,
    "shares": corpus_plots.shares_plot,
    "sizes": corpus_plots.sizes_plot,
    "spread": corpus_plots.spread_plot,
}
_FIXED_COLUMNS = ("kernels", "reasons", "spread")  # the other plots take any of theirs


class Summary(PlottedTable):
    """A DataFrame of statistics. A notebook shows its plot, and the table below.

    Some of its rows are a summary too, in any order. Columns that are added stay out of the plot.
    """

    _table_follows = True

    def draw(self) -> Picture:
        """Plot the table. Needs the ``lab`` extra."""
        plot, title, own = (self.attrs[key] for key in ("plot", "title", "columns"))
        kept = [column for column in own if column in self.columns]
        self._require(kept if kept and plot not in _FIXED_COLUMNS else own)
        if kept != own:
            title += f" (without {listed(str(column) for column in own if column not in kept)})"
        return _PLOTS[plot](title, pd.DataFrame(self)[kept])

    @property
    def _constructor(self) -> Callable[..., Any]:
        return self._maker(self._derived)

    def _derived(self, *arguments: Any, **options: Any) -> Table:
        """Other figures, such as shares or MiB, would be plotted under the wrong labels."""
        made = Table(*arguments, **options)
        own = self.attrs.get("columns", [])
        rows, all_rows = _rows(made, own), _rows(self, own)
        if rows is None or all_rows is None or not rows <= all_rows:
            return made
        selection = Summary(made)
        selection.attrs = dict(self.attrs)
        return selection


def _rows(table: pd.DataFrame, columns: list[Any]) -> set[str] | None:
    if not columns or table.columns.nlevels > 1 or not set(columns) <= set(table.columns):
        return None
    return set(map(repr, pd.DataFrame(table)[columns].itertuples(index=False, name=None)))


def summary(table: pd.DataFrame, plot: str, title: str) -> Summary:
    made = Summary(table)
    made.attrs = {"plot": plot, "title": title, "columns": table.columns.tolist()}
    return made
