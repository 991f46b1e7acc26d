"""A scan's statistics as tables that plot themselves."""

import os

import pandas as pd

from gfxflow.errors import Error
from gfxflow.view import corpus_plots
from gfxflow.view.picture import Picture
from gfxflow.view.table import Table

_PLOTS = {
    "grid": corpus_plots.grid_plot,
    "kernels": corpus_plots.kernels_plot,
    "outcomes": corpus_plots.outcomes_plot,
    "reasons": corpus_plots.reasons_plot,
    "shares": corpus_plots.shares_plot,
    "sizes": corpus_plots.sizes_plot,
    "spread": corpus_plots.spread_plot,
}


class Summary(Table):
    """A DataFrame of statistics. A notebook shows its plot, with the table folded below.

    A selection from it is an ordinary table.
    """

    def draw(self) -> Picture:
        """Plot the table. Needs the ``lab`` extra."""
        return _PLOTS[self.attrs["plot"]](self.attrs["title"], self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the plot as ``.svg`` or ``.html``."""
        self.draw().save(path)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        try:
            bundle = self.draw()._repr_mimebundle_()
        except (Error, KeyError):  # no Matplotlib, or a column was dropped: the table shows
            return {}
        table = f"<details><summary>Table</summary>{self._repr_html_()}</details>"
        return {**bundle, "text/html": bundle["text/html"] + table}


def summary(table: pd.DataFrame, plot: str, title: str) -> Summary:
    made = Summary(table)
    made.attrs = {"plot": plot, "title": title}
    return made
