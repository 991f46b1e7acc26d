"""One build of a function, run on given inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gfxflow.binary.elf.image import Kernel
from gfxflow.diffing.running.inputs import CallInputs, KernelInputs
from gfxflow.emulate.arithmetic.integers import Array
from gfxflow.emulate.execution.memory import OBJECT_BASE
from gfxflow.emulate.execution.waves import GlobalAccess
from gfxflow.emulate.launch import functions
from gfxflow.emulate.launch.kernels import KernelRun, Launch
from gfxflow.emulate.launch.runs import Conditions, RunState
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.machine import registers as reg
from gfxflow.semantics.floats import FloatFormat


class Produced(NamedTuple):
    """A buffer, or registers with each lane's side by side."""

    data: Array
    """Its bytes."""
    dtype: str | None = None
    address: int | None = None


class TrialOutcome(NamedTuple):
    results: Mapping[str, Produced]
    executed: frozenset[int]
    formats: frozenset[FloatFormat]
    """Those that it computed in."""
    log: Sequence[GlobalAccess]


class Build(NamedTuple):
    layout: Layout
    function: FunctionSpan
    kernel: Kernel | None
    registers: Sequence[int]
    """Where a device function returns."""

    @property
    def lanes(self) -> int:
        if self.kernel:
            return self.kernel.wave_size
        return self.layout.program.lanes_at(self.function.address)

    def run(
        self, inputs: KernelInputs | CallInputs, conditions: Conditions, title: str
    ) -> TrialOutcome:
        """Raises `RunError`."""
        if isinstance(inputs, CallInputs):
            return self._call(inputs, conditions, title)
        assert self.kernel
        values = inputs.values()
        x, y, z = inputs.block
        launch = Launch((inputs.grid, 1, 1), (x, y, z), inputs.launch(values)["args"], inputs.lds)
        ready = KernelRun(self.layout.program, self.kernel, launch, conditions, title)
        ready.run()
        results = {
            field.name: Produced(
                v.view(np.uint8), field.dtype, ready.state.buffers.address_of(v, "")
            )
            for field, v in values.items()
            if isinstance(v, np.ndarray)
        }
        return _outcome(results, ready.state)

    def _call(self, inputs: CallInputs, conditions: Conditions, title: str) -> TrialOutcome:
        program, address = self.layout.program, self.function.address
        batch, state = functions.call(program, address, inputs.launch(), {}, conditions, title)
        words = [
            batch.vector(r)[0] if r >= reg.VGPR0 else batch.scalars[r, 0].repeat(inputs.lanes)
            for r in self.registers
        ]
        name = ", ".join(map(reg.register_name, self.registers))
        return _outcome({name: Produced(np.stack(words, axis=1).ravel().view(np.uint8))}, state)

    def share_reached(self, executed: set[int]) -> float:
        """Return the share of the function's blocks that start at one of these addresses."""
        starts = self.layout.blocks.start
        own = starts[(starts >= self.function.start) & (starts < self.function.stop)]
        return float(np.isin(self.layout.code.address[own], list(executed)).mean())

    def last_store(self, log: Sequence[GlobalAccess], address: int) -> str | None:
        """Describe the instruction that wrote a byte last."""
        for touch in reversed(log):
            if touch.writes and len(items := touch.items[address - touch.addresses < touch.size]):
                at = touch.pc - OBJECT_BASE
                index = self.layout.code.index_of(at)
                text = "" if index is None else f" ({self.layout.texts(index, index + 1)[0]})"
                return f"{at:#x}{text}, in work-item {items[-1]}"
        return None


def _outcome(results: Mapping[str, Produced], state: RunState) -> TrialOutcome:
    steps = (visit.step for visit in state.progress.visits.values() if visit.step)
    formats = frozenset(format for step in steps for format in step.formats)
    return TrialOutcome(results, frozenset(state.profile()), formats, state.log or ())
