"""Running a kernel, or calling a function, on the emulator."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gfxflow.api.records import Records
from gfxflow.emulate.execution.waves import Batch
from gfxflow.emulate.launch import functions
from gfxflow.emulate.launch.kernels import KernelRun, Launch, Triple
from gfxflow.emulate.launch.runs import Conditions, Executed
from gfxflow.errors import Error, RunError
from gfxflow.machine import registers as reg
from gfxflow.machine.register_names import parse_registers
from gfxflow.view.text import count, printable, shorten

if TYPE_CHECKING:
    import pandas as pd

    from gfxflow.api.explorer import Explorer
    from gfxflow.api.function import Function
    from gfxflow.api.graphs import ControlFlowGraph

_LOADS = ("early", "late")
_HOTTEST_ROWS = 8


class Run:
    """What a kernel did on the emulator. Its results are in the arrays that it was given."""

    def __init__(self, function: Function, lanes: int, executed: Mapping[int, Executed]) -> None:
        self._function, self._lanes, self._executed = function, lanes, executed

    @property
    def steps(self) -> int:
        """How many instructions ran, counting each once for each wave."""
        return sum(each.waves for each in self._executed.values())

    @property
    def profile(self) -> pd.DataFrame:
        """A row for each instruction that ran: how often, and with how many lanes on average."""
        return self._profile.frame()

    def cfg(self, function: Function | str | int | None = None) -> ControlFlowGraph:
        """Return the graph of the kernel, or of a function that it calls, shaded by the profile."""
        owner = self._function._owner
        graph = (self._function if function is None else owner.function(function)).cfg()
        graph.graph.update(hottest=0, lanes=self._lanes)
        for _, block in graph.nodes(data=True):
            if block["kind"] == "block":
                ran = [self._executed.get(at, Executed(0, 0)) for at in block["addresses"]]
                block["executions"] = [each.waves for each in ran]
                block["active_lanes"] = [each.mean_lanes for each in ran]
                graph.graph["hottest"] = max(graph.graph["hottest"], *block["executions"])
        return graph

    def explore(self) -> Explorer:
        """Return the interactive view, open at the kernel and shaded by the profile."""
        from gfxflow.api.explorer import Explorer

        explorer = Explorer(self._function._owner, self._function, self)
        explorer.shade = "executions"
        return explorer

    def __repr__(self) -> str:
        return f"<Run of {shorten(self._function.demangled)}: {count(self.steps, 'step')}>"

    def _repr_html_(self) -> str:
        from gfxflow.view import page

        lanes = sum(each.lanes for each in self._executed.values())
        facts = {
            "steps": self.steps,
            "instructions reached": len(self._executed),
            "active lanes, on average": f"{lanes / self.steps:.1f}",
        }
        rows = sorted(self._profile.rows, key=lambda row: -row["executions"])
        table = Records(self._profile.columns, rows)
        return page.card(
            "run",
            self._function.demangled,
            table.html(_HOTTEST_ROWS, "address executions active_lanes text"),
            facts=facts,
            hint="run.profile  ·  run.cfg()  ·  run.explore()",
        )

    @cached_property
    def _profile(self) -> Records:
        layout = self._function._owner._layout
        rows = []
        for address, executed in self._executed.items():
            index, function = layout.code.index_of(address), layout.function_at(address)
            text = (
                None
                if index is None
                else layout.code.texts(index, index + 1, banks=layout.banks)[0]
            )
            rows.append(
                (address, function and function.name, executed.waves, executed.mean_lanes, text)
            )
        return Records.of("address function executions active_lanes text", rows)


class WaveRegisters(Mapping[str, Any]):
    """A wave's registers after a call, by name: ``after["v0"]``, ``after.s4``, ``after["v[0:1]"]``.

    A vector register is an array of uint32 with an item for each lane, and a pair of them one of
    uint64. A scalar register, or several, is an int.
    """

    def __init__(self, batch: Batch, steps: int) -> None:
        self._batch = batch
        self.steps = steps
        """How many instructions ran."""

    def __getitem__(self, name: str) -> Any:
        try:
            registers = parse_registers(name)
        except Error:
            raise KeyError(name) from None
        if registers[0] < reg.VGPR0:
            words = self._batch.scalars[list(registers), 0, 0].tolist()
            return sum(word << 32 * n for n, word in enumerate(words))
        lanes = np.stack([self._batch.vector(register)[0] for register in registers], axis=1)
        return lanes if len(registers) > 2 else lanes.view(f"<u{4 * len(registers)}")[:, 0]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self:
            raise AttributeError(name)
        return self[name]

    def __iter__(self) -> Iterator[str]:
        """The scalar registers, and the vector ones that were used."""
        special = ("vcc", "exec", "m0", "scc")
        yield from (*map(reg.register_name, range(reg.SGPR_COUNT)), *special)
        yield from map(reg.register_name, self._batch.vectors_used())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return (
            f"<WaveRegisters after {count(self.steps, 'step')}: v0 = {self['v0'][:4].tolist()} ...>"
        )


def run_kernel(
    function: Function,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    args: Sequence[object],
    lds: int,
    variables: Mapping[str, object] | None,
    loads: str,
    max_steps: int | None,
) -> Run:
    program, checks = function._owner._program, _Checks(function)
    kernels = program.image.kernels_at(function.address)
    if not kernels:
        raise checks.error("it is no kernel, as it has no descriptor; call() runs a function")
    kernel = next((each for each in kernels if each.name == function.name), kernels[0])
    if not isinstance(args, tuple | list):
        raise checks.error("args is a tuple with an item for each argument, such as (array,)")
    launch = Launch(
        checks.triple("grid", grid),
        checks.triple("block", block),
        args,
        checks.number("lds", lds, least=0),
        checks.variables(variables),
    )
    ready = KernelRun(program, kernel, launch, checks.conditions(loads, max_steps), checks.title)
    return Run(function, kernel.wave_size, ready.run())


def call_function(
    function: Function,
    registers: Mapping[str, object],
    variables: Mapping[str, object] | None,
    loads: str,
    max_steps: int | None,
) -> WaveRegisters:
    checks = _Checks(function)
    batch, state = functions.call(
        function._owner._program,
        function.address,
        registers,
        checks.variables(variables),
        checks.conditions(loads, max_steps),
        checks.title,
    )
    return WaveRegisters(batch, state.progress.steps)


class _Checks:
    """Turns what a user passed into what the emulator takes."""

    def __init__(self, function: Function) -> None:
        self.title = function._where

    def error(self, cause: str) -> RunError:
        return RunError(printable(f"{self.title}: {cause}"))

    def number(self, name: str, value: Any, least: int = 1) -> int:
        try:
            number = operator.index(value)
        except TypeError:
            number = least - 1
        if number < least:
            raise self.error(f"{name} takes whole numbers from {least} on, and was given {value!r}")
        return number

    def triple(self, name: str, value: Any) -> Triple:
        sizes = list(value) if isinstance(value, tuple | list) else [value]
        if not 1 <= len(sizes) <= 3:
            raise self.error(f"{name} has one to three sizes, and was given {len(sizes)}")
        x, y, z = (self.number(name, size) for size in [*sizes, 1, 1][:3])
        return x, y, z

    def variables(self, given: Any) -> Mapping[str, object]:
        if given is not None and not isinstance(given, Mapping):
            raise self.error("variables is a dict from each one's name to its value")
        return given or {}

    def conditions(self, loads: str, max_steps: int | None) -> Conditions:
        if loads not in _LOADS:
            raise self.error(f"loads is {' or '.join(_LOADS)}, and was given {loads!r}")
        most = None if max_steps is None else self.number("max_steps", max_steps)
        return Conditions(late_loads=loads == "late", max_steps=most)
