"""Register pressure as a table that plots itself."""

from typing import NamedTuple

import numpy as np

from gfxflow.api.plotted import PlottedTable
from gfxflow.binary.names import demangle
from gfxflow.flow.registers import liveness
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.view.picture import Picture
from gfxflow.view.plots import pressure_plot
from gfxflow.view.table import with_addresses
from gfxflow.view.text import shorten


class Peak(NamedTuple):
    address: int
    sgprs: int
    vgprs: int
    agprs: int
    text: str

    def __repr__(self) -> str:
        counts = f"sgprs={self.sgprs}, vgprs={self.vgprs}, agprs={self.agprs}"
        return f"Peak(address={self.address:#x}, {counts}, text={self.text!r})"


class Pressure(PlottedTable):
    """A DataFrame of live registers, a row an instruction. A notebook shows it as a plot.

    A selection from it is an ordinary table.
    """

    @property
    def peak(self) -> Peak:
        """The first instruction with the most live vector registers, and then SGPRs."""
        row = self.iloc[self._peak_position()]
        return Peak._make([*(int(row[column]) for column in Peak._fields[:-1]), row["text"]])

    def draw(self) -> Picture:
        """Plot the pressure over the addresses, with its peak marked. Needs the ``lab`` extra."""
        self._require(Peak._fields)
        title = f"Register pressure: {shorten(self.attrs.get('function', ''))}"
        return pressure_plot(title, self, self._peak_position())

    def _peak_position(self) -> int:
        vectors = (self["vgprs"] + self["agprs"]).to_numpy()
        return int(np.argmax(np.where(vectors == vectors.max(), self["sgprs"], -1)))


def pressure_table(layout: Layout, function: FunctionSpan) -> Pressure:
    live = liveness.pressure(layout, function)
    runs = np.split(live.index, np.flatnonzero(np.diff(live.index) != 1) + 1)
    texts = [text for run in runs for text in layout.texts(int(run[0]), int(run[-1]) + 1)]
    columns = {name: getattr(live, name) for name in Peak._fields[:-1]}
    table = with_addresses(Pressure({**columns, "text": texts}))
    table.attrs["function"] = demangle(function.name)
    return table
