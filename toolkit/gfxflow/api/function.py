"""One function of a code object."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from gfxflow.api.records import Records
from gfxflow.api.selection import parse_address
from gfxflow.binary.names import demangle
from gfxflow.errors import SelectionError, UnsupportedError
from gfxflow.view.text import printable, shorten

if TYPE_CHECKING:
    import pandas as pd

    from gfxflow.api.bitwise import FormulaCheck
    from gfxflow.api.code_object import CodeObject
    from gfxflow.api.explorer import Explorer
    from gfxflow.api.graphs import ControlFlowGraph, DataflowGraph, Graph
    from gfxflow.api.lifting import Lifted
    from gfxflow.api.pressure import Pressure
    from gfxflow.api.report import Report
    from gfxflow.api.running import Run, WaveRegisters
    from gfxflow.checks.cost.analysis import CostAnalysis
    from gfxflow.flow.structure import functions
    from gfxflow.symbolic.chains import Chain


class Function:
    """A kernel or a device function. Each graph that it returns is the caller's to change."""

    def __init__(self, owner: CodeObject, function: functions.FunctionSpan) -> None:
        self._owner = owner
        self._function = function

    @property
    def name(self) -> str:
        """The symbol's own name, or ``sub_1a00`` for a function without one."""
        return self._function.name

    @property
    def demangled(self) -> str:
        return demangle(self.name)

    @property
    def address(self) -> int:
        return self._function.address

    @property
    def size(self) -> int:
        """The length of the listing, in bytes."""
        return self._function.size

    @property
    def kind(self) -> str:
        """``kernel``, ``exported``, ``local`` or ``unnamed``."""
        return self._function.kind.value

    def instructions(self) -> pd.DataFrame:
        """Return a row for each instruction."""
        from gfxflow.api.instructions import instruction_table

        return instruction_table(self._owner._layout, self._function.start, self._function.stop)

    def cfg(self) -> ControlFlowGraph:
        """Return the control-flow graph, with the edges that the proof found.

        Its picture marks what ``check(code=True)`` finds.
        """
        from gfxflow.api.annotations import Annotator
        from gfxflow.api.graphs import mark_findings

        graph = self._plain_cfg()
        graph._annotator = Annotator(self)
        return mark_findings(graph, self._owner._checker, self._function)

    def dataflow(self) -> DataflowGraph:
        """Return the graph from each write of a register to the reads that may see it."""
        from gfxflow.api.graphs import dataflow_graph

        return dataflow_graph(self._owner._layout, self._owner._result, self._function)

    def dominators(self) -> Graph:
        """Return the tree in which each reachable block hangs from its immediate dominator."""
        from gfxflow.api.graphs import dominator_tree

        return dominator_tree(self._plain_cfg())

    def loops(self) -> pd.DataFrame:
        """Return a row for each loop, with its mix and its cost; the deepest and longest first."""
        from gfxflow.api.costs import with_costs

        return with_costs(self._loop_records(), self._cost).frame()

    def report(self, run: Run | None = None, *, lds: int | None = None) -> Report:
        """Return its resources, its loops by weight, and what most likely makes it slow.

        Weights come from the profile of ``run``, if there is one. ``lds`` is what a launch adds.
        """
        from gfxflow.api.report import Report

        return Report(self, run, lds)

    def waits(self) -> pd.DataFrame:
        """Return a row for each counter of each wait, with the operations that it waits for."""
        from gfxflow.api.costs import wait_records

        if why := self._cost.without_waits:
            raise UnsupportedError(printable(f"{self._where}: its waits are left out, since {why}"))
        return wait_records(self._cost).frame()

    def uniformity(self) -> pd.DataFrame:
        """Return for each instruction whether its result, or its way on, is that of all lanes."""
        from gfxflow.api.costs import uniformity_records

        self._warn_without_lanes()
        return uniformity_records(self._cost).frame().astype({"uniform": "boolean"})

    def memory(self) -> pd.DataFrame:
        """Return a row for each access of memory and each spill, with its stride between lanes."""
        from gfxflow.api.costs import memory_records

        self._warn_without_lanes()
        types = {"width": "Int64", "stride": "Int64", "spill": "boolean"}
        types |= {"coalescing": "float64", "conflicts": "float64"}
        return memory_records(self._cost).frame().astype(types)

    def live(self, address: int | str) -> pd.DataFrame:
        """Return the registers that are live before an instruction: where made, and next used."""
        from gfxflow.api.costs import live_records

        address = parse_address(address, self._owner.source)
        index = self._owner._layout.code.index_of(address)
        if index is None or index not in self._cost.live:
            cause = f"no reachable instruction starts at {address:#x}"
            raise SelectionError(printable(f"{self._where}: {cause}"))
        return live_records(self._cost, index).frame()

    def pressure(self) -> Pressure:
        """Return the live SGPRs, VGPRs and AGPRs before each reachable instruction."""
        from gfxflow.api.pressure import pressure_table

        return pressure_table(self)

    def bitwise(self) -> pd.DataFrame:
        """Return a row for each chain of bitwise instructions, with its simplest formula."""
        from gfxflow.api.bitwise import chain_records

        return chain_records(self._chains).frame()

    def check_formula(
        self, formula: str, address: int | str | None = None, register: str | None = None
    ) -> FormulaCheck:
        """Compare a bitwise chain with a formula such as ``(a | b) & c``, on all inputs.

        ``address`` and ``register`` say where the chain ends, if the function has several.
        """
        from gfxflow.api.bitwise import check_formula

        return check_formula(self._chains, formula, address, register, self._where)

    def run(
        self,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        args: Sequence[object] = (),
        *,
        lds: int = 0,
        variables: Mapping[str, object] | None = None,
        loads: str = "early",
        max_steps: int | None = None,
    ) -> Run:
        """Run a kernel on the CPU, for ``grid`` workgroups of ``block`` work-items.

        An array among ``args`` is a buffer, and is changed in place. ``None`` is a null pointer,
        a NumPy scalar or ``bytes`` goes by value, a Python number takes its argument's size, and
        a tuple is a struct. ``lds`` is the bytes of dynamic LDS, and ``variables`` sets the
        object's own by name. With ``loads="late"``, a missing wait changes the result.
        """
        from gfxflow.api.running import run_kernel

        return run_kernel(self, grid, block, args, lds, variables, loads, max_steps)

    def call(
        self,
        *,
        variables: Mapping[str, object] | None = None,
        loads: str = "early",
        max_steps: int | None = None,
        **registers: object,
    ) -> WaveRegisters:
        """Run a device function on one wave, as in ``fn.call(v0=range(64), s4=7)``.

        A vector register takes one value or one for each lane. A value that is wider than a
        register goes on into the next, and ``(array,)`` is a pointer.
        """
        from gfxflow.api.running import call_function

        return call_function(self, registers, variables, loads, max_steps)

    def lift(self) -> Lifted:
        """Return it as LLVM IR, with all that it calls. Raises `LiftError`."""
        from gfxflow.api.lifting import lift

        return lift(self._owner, [self._function])

    def retarget(self, target: str) -> CodeObject:
        """Return a code object with this kernel alone, for another GPU. Raises `LiftError`."""
        from gfxflow.api.lifting import retarget

        return retarget(self._owner, [self._function], target)

    def explore(self) -> Explorer:
        """Return the interactive view of the code object, open at this function."""
        from gfxflow.api.explorer import Explorer

        return Explorer(self._owner, self)

    def __repr__(self) -> str:
        return f"<Function {shorten(self.demangled)} at {self.address:#x}, {self.size:,} bytes>"

    def _repr_html_(self) -> str:
        from gfxflow.api.cards import function_card

        return function_card(self)

    @property
    def _where(self) -> str:
        return f"{self._owner.source}: {shorten(self.demangled)}"

    @property
    def _cost(self) -> CostAnalysis:
        return self._owner._cost_of(self._function)

    def _warn_without_lanes(self) -> None:
        if why := self._cost.without_lanes:
            message = f"{self._where}: uniformity and strides are left out, since {why}"
            warnings.warn(printable(message), stacklevel=3)

    def _plain_cfg(self) -> ControlFlowGraph:
        from gfxflow.api.graphs import control_flow_graph

        return control_flow_graph(self._owner._layout, self._owner._result, self._function)

    @property
    def _chains(self) -> list[Chain]:
        from gfxflow.symbolic.chains import find_chains
        from gfxflow.symbolic.evaluation.outcome import Subject

        return find_chains(Subject(self._owner._layout, self._function))

    def _loop_records(self) -> Records:
        from gfxflow.flow.structure.loops import hottest_first
        from gfxflow.flow.structure.mix import CATEGORIES

        rows = [
            (
                *(loop.header, loop.depth, loop.parent, len(loop.blocks), loop.instructions),
                *(loop.reducible, *loop.mix.values()),
            )
            for loop in hottest_first(list(self._plain_cfg().graph["loops"].values()))
        ]
        columns = "header depth parent blocks instructions reducible"
        return Records.of(" ".join([columns, *CATEGORIES]), rows)
