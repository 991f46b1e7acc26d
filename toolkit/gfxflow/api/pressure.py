"""Register pressure as a table that plots itself."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gfxflow.api.annotations import spill_marks
from gfxflow.api.plotted import PlottedTable
from gfxflow.binary.names import demangle
from gfxflow.flow.registers import liveness
from gfxflow.view.picture import Picture
from gfxflow.view.pressure_plot import Backdrop, Band, pressure_plot
from gfxflow.view.table import with_addresses
from gfxflow.view.text import shorten

if TYPE_CHECKING:
    from gfxflow.api.function import Function
    from gfxflow.checks.cost.analysis import CostAnalysis

MOST_MARKED = 200_000  # instructions of a function whose plot has its loops and spills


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

    _function: Function | None = None  # pandas leaves it out of copies and pickles

    @property
    def peak(self) -> Peak:
        """The first instruction with the most live vector registers, and then SGPRs."""
        row = self.iloc[self._peak_position()]
        return Peak._make([*(int(row[column]) for column in Peak._fields[:-1]), row["text"]])

    def draw(self) -> Picture:
        """Plot the pressure with its peak, the loops, the spills and the steps of occupancy.

        Needs the ``lab`` extra.
        """
        self._require(Peak._fields)
        title = f"Register pressure: {shorten(self.attrs.get('function', ''))}"
        backdrop = _backdrop(self._function) if self._function else Backdrop()
        return pressure_plot(title, self, self._peak_position(), backdrop)

    def _peak_position(self) -> int:
        vectors = (self["vgprs"] + self["agprs"]).to_numpy()
        return int(np.argmax(np.where(vectors == vectors.max(), self["sgprs"], -1)))


def pressure_table(function: Function) -> Pressure:
    layout = function._owner._layout
    live = liveness.pressure(layout, function._function)
    texts = layout.texts_at(live.index.tolist())
    columns = {name: getattr(live, name) for name in Peak._fields[:-1]}
    table = with_addresses(Pressure({**columns, "text": texts}))
    table.attrs["function"] = demangle(function.name)
    table._function = function
    return table


def _backdrop(function: Function) -> Backdrop:
    from gfxflow.api.kernels import descriptors
    from gfxflow.checks.cost.headroom import vgpr_steps

    cost, span = function._cost, function._function
    code, is_kernel = cost.layout.code, function.kind == "kernel"
    steps = vgpr_steps(descriptors(function._owner, span.address)[0]) if is_kernel else {}
    plain = Backdrop(steps=steps, is_unified=code.traits.unified_vgprs)
    if span.stop - span.start > MOST_MARKED:
        return plain._replace(note="too long to mark loops and spills")
    spills = {code.address.item(at): mark for at, mark in spill_marks(cost).items()}
    return plain._replace(loops=_bands(cost), spills=spills)


def _bands(cost: CostAnalysis) -> list[Band]:
    code, bands = cost.layout.code, []
    for header, run in groupby(cost.loop_of, cost.loop_of.get):
        if header is not None:
            indices = list(run)
            stop = code.address.item(indices[-1]) + code.size.item(indices[-1])
            bands.append(Band(code.address.item(indices[0]), stop, cost.loops[header].depth))
    return bands
