"""All that is worked out about one function's cost, each part when it is first needed."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import networkx as nx

from gfxflow.checks.cost.accesses import DataAccess, memory_accesses
from gfxflow.checks.cost.lanes.following import LaneFacts
from gfxflow.checks.cost.loops import LoopCost, loop_cost
from gfxflow.checks.cost.traffic import Traffic, traffic_of
from gfxflow.checks.cost.waits import Wait, find_waits
from gfxflow.collector import collector_paused
from gfxflow.flow.registers.liveness import live_in
from gfxflow.flow.registers.segments import Segments
from gfxflow.flow.registers.spills import Spill, find_spills
from gfxflow.flow.registers.stack import StackSlot, stack_accesses
from gfxflow.flow.registers.summaries import segments_with_calls
from gfxflow.flow.structure.cfg import control_flow_graph
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.flow.structure.loops import Loop, loops
from gfxflow.flow.transfers import SiteKind

MAX_INSTRUCTIONS = 200_000


class CostAnalysis:
    """Instructions are given by their indices in the object, and loops by their headers."""

    def __init__(self, layout: Layout, function: FunctionSpan) -> None:
        self.layout, self.function = layout, function

    @cached_property
    def segments(self) -> Segments:
        return segments_with_calls(self.layout, self.function)

    @cached_property
    def loop_of(self) -> dict[int, int | None]:
        """The innermost loop of each reachable instruction, in ascending order."""
        inner = {block: loop.header for loop in self.loops.values() for block in loop.blocks}
        return {
            index: inner.get(address)
            for address, block in self._cfg.nodes(data=True)
            if block.get("reachable")
            for index in range(block["start"], block["stop"])
        }

    @cached_property
    def live(self) -> dict[int, int]:
        return live_in(self.layout, self.function, self.segments)

    @cached_property
    def loops(self) -> dict[int, Loop]:
        is_cyclic = any(edge["back"] for _, _, edge in self._cfg.edges(data=True))
        return {loop.header: loop for loop in loops(self.layout, self._cfg)} if is_cyclic else {}

    @cached_property
    def loop_costs(self) -> dict[int, LoopCost]:
        return {
            header: loop_cost(self.layout.code, self._cfg, loop, self.accesses, self.spills)
            for header, loop in self.loops.items()
        }

    @cached_property
    def accesses(self) -> dict[int, DataAccess]:
        return memory_accesses(self.layout, self.segments, self._stack)

    @cached_property
    def spills(self) -> dict[int, Spill | None]:
        return find_spills(self.layout, self.function, self.segments, self._stack)

    @cached_property
    def waits(self) -> list[Wait]:
        return [] if self.without_waits else find_waits(self.layout.code, self.segments)

    @property
    def uniform(self) -> Mapping[int, bool | None]:
        return self._lanes.uniform if self._lanes else {}

    @cached_property
    def traffic(self) -> dict[int, Traffic]:
        code, addresses = self.layout.code, self._lanes.addresses if self._lanes else {}
        lanes, banks = code.wave_size.item(self.function.start), code.traits.lds_banks
        return {
            index: traffic_of(access, addresses.get(index, ()), lanes, banks)
            for index, access in self.accesses.items()
        }

    @cached_property
    def without_waits(self) -> str | None:
        """Why the waits are left out, if they are."""
        is_long = len(self.loop_of) > MAX_INSTRUCTIONS
        return f"it has over {MAX_INSTRUCTIONS:,} instructions" if is_long else None

    @cached_property
    def without_lanes(self) -> str | None:
        """Why uniformity and strides are left out, if they are."""
        sites = (
            self.layout.sites.get(each.start + len(each.steps) - 1) for each in self.segments.items
        )
        if any(site and site.kind is SiteKind.JUMP and not site.resolved for site in sites):
            return "a jump in it is unresolved"
        if not self.layout.code.wave_size[self.function.start]:
            return "its wave size is not known"
        return self.without_waits

    @cached_property
    def _cfg(self) -> nx.DiGraph[Any]:
        return control_flow_graph(self.layout, self.function)

    @cached_property
    def _stack(self) -> dict[int, StackSlot | None]:
        return stack_accesses(self.layout, self.function, self.segments)

    @cached_property
    def _lanes(self) -> LaneFacts | None:
        if self.without_lanes:
            return None
        with collector_paused():
            return LaneFacts(
                self.layout, self.function, self.segments, self._stack, self.accesses, self.live
            )
