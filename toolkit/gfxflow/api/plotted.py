"""Tables that a notebook shows as a plot."""

import os
from collections.abc import Iterable

from gfxflow.errors import Error
from gfxflow.view.picture import Picture
from gfxflow.view.table import Table
from gfxflow.view.text import listed, printable


class PlottedTable(Table):
    _table_follows = False  # whether a notebook shows the table below the plot

    def draw(self) -> Picture:
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the plot as ``.svg``, ``.png`` or ``.html``."""
        self.draw().save(path)

    def _require(self, columns: Iterable[object]) -> None:
        if missing := [str(column) for column in columns if column not in self.columns]:
            raise Error(printable(f"cannot plot the table without its columns {listed(missing)}"))

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        try:
            return self.draw()._repr_mimebundle_()
        except Error:  # no Matplotlib, or a column was dropped
            return {}

    def _ipython_display_(self) -> None:
        """Plot and table are two outputs: in one, the table's HTML would hide the picture."""
        from IPython.display import display

        outputs = []
        if plot := self._repr_mimebundle_():
            outputs.append(
                {**plot, "text/plain": repr(self.draw() if self._table_follows else self)}
            )
        if self._table_follows or not plot:
            forms = {"text/plain": repr(self), "text/html": self._repr_html_()}
            outputs.append({kind: text for kind, text in forms.items() if text})
        display(*outputs, raw=True)  # type: ignore[no-untyped-call]
