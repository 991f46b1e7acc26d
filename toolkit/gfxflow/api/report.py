"""One screen on why a function may be slow."""

from __future__ import annotations

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gfxflow.api.kernels import descriptors, dynamic_lds
from gfxflow.api.records import Records
from gfxflow.checks.cost.advice import TURNS, Adviser
from gfxflow.checks.cost.headroom import headroom
from gfxflow.checks.resources import resources
from gfxflow.collector import collector_paused
from gfxflow.errors import Error
from gfxflow.machine import registers as reg
from gfxflow.machine.operations import Space
from gfxflow.view import report as view
from gfxflow.view.text import printable, shorten

if TYPE_CHECKING:
    import pandas as pd

    from gfxflow.api.function import Function
    from gfxflow.api.running import Run

_LOOP_COLUMNS = "header depth weight instructions cycles busiest matrix_share"
_LOOP_COLUMNS += " global_bytes lds_bytes scratch_bytes spills common_ops"


class Report:
    """A function's resources, its loops by weight, and ranked findings. `print` shows it."""

    @collector_paused()
    def __init__(self, function: Function, run: Run | None, lds: int | None) -> None:
        self._function, owner, cost = function, function._owner, function._cost
        code, executions = cost.layout.code, None
        if run is not None:
            if run._function._owner.sha256 != owner.sha256:
                raise owner._refusal("the run is of another code object")
            ran = run._executed
            addresses = ((index, code.address.item(index)) for index in cost.loop_of)
            executions = {index: ran[at].waves for index, at in addresses if at in ran}
            if not executions:
                raise owner._refusal(f"the run did not reach {shorten(function.demangled)}")
        adviser, kernel, savings = Adviser(cost, executions), None, {}
        added = dynamic_lds(owner, lds)
        if function.kind == "kernel":
            descriptor = descriptors(owner, function.address)[0]
            extra = added.get(descriptor.kernel.name, 0)
            kernel, savings = resources(descriptor, extra), headroom(descriptor, extra)
            kernel = kernel._replace(lds=kernel.lds + extra)
        peak, live = max(cost.live.items(), key=lambda item: _crowding(item[1]))
        self.resources: dict[str, Any] = {
            **(kernel._asdict() if kernel else {}),
            "instructions": len(cost.loop_of),
            "peak_vectors": (live & reg.VECTORS).bit_count(),
            "peak_address": code.address.item(peak),
        }
        self.headroom: dict[str, int] = savings
        """How many ``vgprs``, ``sgprs`` and bytes of ``lds`` must all go, for one more wave."""
        parts = {"waits": cost.without_waits, "uniformity and strides": cost.without_lanes}
        uses_lds = any(access.space is Space.LDS for access in cost.accesses.values())
        if kernel and uses_lds and not kernel.lds:
            parts["the LDS that a launch adds"] = "its size was not given"
        self.left_out: dict[str, str] = {part: why for part, why in parts.items() if why}
        self._weights = "the run" if run else f"{TURNS} turns of each loop"
        loops = (
            {**asdict(cost.loops[header]), **cost.loop_costs[header]._asdict(), "weight": share}
            for header, share in adviser.shares.items()
        )
        names = _LOOP_COLUMNS.split()
        self._loops = Records(names, [{name: loop[name] for name in names} for loop in loops])
        self._findings = Records.of(
            "code message loop addresses",
            [
                (each.code, each.message, each.loop, tuple(map(code.address.item, each.indices)))
                for each in adviser.ranked(kernel, view.savings_text(savings))
            ],
        )

    @property
    def loops(self) -> pd.DataFrame:
        """The heaviest first. A ``weight`` is the share of the instructions that run."""
        return self._loops.frame()

    @property
    def findings(self) -> pd.DataFrame:
        """The one that likely costs the most comes first."""
        return self._findings.frame()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as ``.html``, ``.json`` or ``.txt``."""
        makers = {".html": self._page, ".json": self._json, ".txt": self._text}
        if (make := makers.get(Path(path).suffix.lower())) is None:
            raise Error(
                printable(f"{os.fsdecode(path)}: a report is saved as .html, .json or .txt")
            )
        self._function._owner._write(path, make().encode(errors="backslashreplace"))

    def __repr__(self) -> str:
        return view.report_text(self._record())

    def _repr_html_(self) -> str:
        return view.report_card(self._record(), for_page=False)

    def _text(self) -> str:
        return f"{self}\n"

    def _page(self) -> str:
        return view.report_page(self._record())

    def _json(self) -> str:
        return json.dumps(self._record()) + "\n"

    def _record(self) -> dict[str, Any]:
        function = self._function
        return {
            "source": function._owner.source,
            "target": function._owner.target,
            "name": function.name,
            "demangled": function.demangled,
            "resources": self.resources,
            "headroom": self.headroom,
            "weights": self._weights,
            "loops": self._loops.rows,
            "findings": self._findings.rows,
            "left_out": self.left_out,
        }


def _crowding(live: int) -> tuple[int, int]:
    return (live & reg.VECTORS).bit_count(), (live & reg.SGPRS).bit_count()
