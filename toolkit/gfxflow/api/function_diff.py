"""One function in two builds."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from gfxflow.api.builds import OpenBuild
from gfxflow.api.records import Records
from gfxflow.binary.names import demangle
from gfxflow.diffing.alignment import AlignedRow, Change, align, lines_of
from gfxflow.diffing.comparison import Pair
from gfxflow.diffing.resources import changes_text, mix_change
from gfxflow.symbolic.status import Counterexample, Judgement
from gfxflow.view import diff as view
from gfxflow.view.text import listed, printable, shorten

if TYPE_CHECKING:
    import pandas as pd

    from gfxflow.api.function import Function
    from gfxflow.api.graphs import ControlFlowGraph
    from gfxflow.view.picture import Picture

_MOST_SETTINGS = 12


class FunctionDiff:
    """A function's status with its grounds, and its two versions side by side."""

    def __init__(
        self, builds: tuple[OpenBuild, OpenBuild], pair: Pair, judgement: Judgement
    ) -> None:
        self._sides = list(zip(builds, (pair.before, pair.after), strict=True))
        self._pair, self._judgement = pair, judgement

    @property
    def name(self) -> str:
        return self._pair.latest.print.function.name

    @property
    def target(self) -> str:
        return self._pair.target

    @property
    def status(self) -> str:
        """``identical``, ``equivalent``, ``different``, ``changed``, ``added`` or ``removed``."""
        return self._judgement.status.value

    @property
    def reason(self) -> str | None:
        """For a ``changed`` function, why nothing was decided."""
        return self._judgement.reason

    @property
    def results(self) -> tuple[str, ...]:
        """The registers and stores that ``equivalent`` or ``different`` speaks of."""
        return self._judgement.results

    @property
    def assumptions(self) -> tuple[str, ...]:
        return self._judgement.assumptions

    @property
    def counterexample(self) -> Counterexample | None:
        """For a ``different`` function, inputs on which a result differs, and both formulas."""
        return self._judgement.counterexample

    @property
    def before(self) -> Function | None:
        return self._function(0)

    @property
    def after(self) -> Function | None:
        return self._function(1)

    def instructions(self) -> pd.DataFrame:
        """Return the instructions aligned; ``change`` is same, changed, added or removed.

        ``only`` is registers, offset or destination for a row that differs in nothing else.
        """
        return self._instruction_records().frame()

    def cfgs(self) -> tuple[ControlFlowGraph | None, ControlFlowGraph | None]:
        """Return both graphs. A block's ``changed`` has the addresses that are not the same."""
        return self._cfg(0), self._cfg(1)

    def draw(self, *, unfold: bool = False) -> Picture:
        """Return both control-flow graphs in one picture, with the changed blocks marked."""
        return view.side_by_side(demangle(self.name), self.cfgs(), unfold=unfold)

    def save(self, path: str | os.PathLike[str], *, unfold: bool = False) -> None:
        """Write the two graphs as ``.svg``, or as ``.html`` together with the instructions."""
        if Path(path).suffix.lower() != ".html":
            self.draw(unfold=unfold).save(path)
            return
        from gfxflow.api.diff_cards import function_diff_card
        from gfxflow.files import atomic_write

        card = function_diff_card(self, None)
        page = view.html_page(demangle(self.name), card, self.cfgs(), unfold=unfold)
        with atomic_write(path) as stream:
            stream.write(page.encode())

    def __repr__(self) -> str:
        return f"<FunctionDiff {shorten(demangle(self.name))} on {self.target}: {self.status}>"

    def __str__(self) -> str:
        return self._text(colour=False)

    def _repr_html_(self) -> str:
        from gfxflow.api.diff_cards import function_diff_card

        return function_diff_card(self, view.MOST_ROWS)

    def _text(self, *, colour: bool) -> str:
        heading = f"{shorten(demangle(self.name), 100)} on {self.target}: {self.status}"
        sources = " → ".join(placed.source for _, placed in self._sides if placed)
        sentences = [*self._sentences(), f"Source: {sources}"]
        lines = [heading, *(f"  {printable(sentence)}" for sentence in sentences), ""]
        return "\n".join([*lines, *view.text_lines(self._rows, colour=colour)])

    def _sentences(self) -> list[str]:
        sentences = view.judgement_sentences(self._judgement)
        old, new = self._pair.costs
        if old and new:
            mix = ", ".join(f"{name} {change:+,}" for name, change in mix_change(old, new).items())
            labelled = (
                ("Renamed from", demangle(self._pair.old_name or "")),
                ("Resources", changes_text(old, new)),
                ("Descriptor and metadata", listed(map(str, self._pair.settings), _MOST_SETTINGS)),
                ("Instruction mix", mix),
                ("Hottest loop", self._loop_change),
            )
            sentences += [f"{label}: {text}." for label, text in labelled if text]
        return sentences + view.mark_sentences(self._rows)

    @cached_property
    def _loop_change(self) -> str:
        from gfxflow.api.loop_changes import loop_change

        before, after = self.before, self.after
        if before is None or after is None or self.status == "identical":
            return ""
        return loop_change(before._cost, after._cost)

    @cached_property
    def _rows(self) -> list[AlignedRow]:
        before, after = (
            lines_of(build.placement(placed.source), placed.print.function) if placed else []
            for build, placed in self._sides
        )
        return align(before, after)

    def _instruction_records(self) -> Records:
        fields = ("address", "text", "note")
        rows = [
            (
                row.change.value,
                *(line and getattr(line, f) for line in row[1:] for f in fields),
                row.only and row.only.value,
            )
            for row in self._rows
        ]
        columns = [f"{field}_{when}" for when in ("before", "after") for field in fields]
        return Records.of(" ".join(["change", *columns, "only"]), rows)

    def _function(self, side: int) -> Function | None:
        build, placed = self._sides[side]
        return build.object(placed.source)._function(placed.print.function) if placed else None

    def _cfg(self, side: int) -> ControlFlowGraph | None:
        if (function := self._function(side)) is None:
            return None
        lines = [(row.change, row.after if side else row.before) for row in self._rows]
        changed = {line.address for change, line in lines if line and change is not Change.SAME}
        graph = function.cfg()
        for _, block in graph.nodes(data=True):
            if block["kind"] == "block":
                block["changed"] = tuple(at for at in block["addresses"] if at in changed)
        return graph
