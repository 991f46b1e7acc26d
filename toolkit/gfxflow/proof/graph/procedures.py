"""The procedures that control reaches, their call graph, and which of them may write what."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

import networkx as nx

from gfxflow.isa.instruction import Control
from gfxflow.proof.graph.blocks import CALLS, SITES, SiteBlocks
from gfxflow.proof.graph.budget import GivenUp, StepBudget
from gfxflow.proof.sites import NO_LINK


class Start(NamedTuple):
    """The instruction at which a procedure is entered, and the first register of its link."""

    first: int
    link: int


class Onward(NamedTuple):
    """Where a site or a branch sends control in one procedure."""

    targets: tuple[int, ...] = ()
    """Instructions of this procedure or, for a call, the entries of others."""
    returns: bool = False
    """A jump goes back to the caller. A call goes on, though its callee is not yet known."""
    leaves: bool = False
    """Outside code takes over, and may return."""


Directions: TypeAlias = Callable[[Start, int], Onward | None]


@dataclass(eq=False)
class Routine:
    """All that control reaches from one start, short of entering callees. Tail calls are jumps."""

    start: Start
    predecessors: dict[int, list[int]] = field(default_factory=dict)
    """Its blocks, each with those that lead to it."""
    onward: dict[int, Onward] = field(default_factory=dict)
    callees: dict[int, list[Routine]] = field(default_factory=dict)
    callers: list[tuple[Routine, int]] = field(default_factory=list)
    exits: list[int] = field(default_factory=list)
    is_open: bool = False
    """Whether outside code, or the hardware, enters it."""


class RoutineGraph:
    """Follow control from the entries. A call goes on only once one of its callees can return.

    ``directions`` says where each site leads, and which arms a branch has if not both.
    """

    def __init__(
        self,
        blocks: SiteBlocks,
        entries: Iterable[Start],
        directions: Directions,
        budget: StepBudget,
    ) -> None:
        self.blocks, self._directions, self._budget = blocks, directions, budget
        self.graph: nx.DiGraph[Routine] = nx.DiGraph()
        self._procedures: dict[Start, Routine] = {}
        self._pending: list[tuple[Routine, int]] = []
        self._writing: dict[int, set[Routine]] = {}
        for start in entries:
            if start.first in blocks.stop:
                self._procedure(start).is_open = True
        while self._pending:
            self._leave(*self._pending.pop())

    def may_write(self, procedure: Routine, numbers: Iterable[int]) -> bool:
        """Whether a procedure, or any that it leads to, may write one of some registers."""
        return procedure not in self.graph or any(procedure in self._writers(n) for n in numbers)

    def _writers(self, number: int) -> set[Routine]:
        """Summarise all procedures for one register, callees first. A cycle shares its summary."""
        if number not in self._writing:
            self._budget.spend(len(self.graph) // 8)
            written = set(map(self.blocks.block_of, self.blocks.writers(number)))
            found = self._writing[number] = set()
            for members in self._callees_first:
                if any(
                    member in self._leaving
                    or not found.isdisjoint(self.graph[member])
                    or not written.isdisjoint(member.predecessors)
                    for member in members
                ):
                    found |= members
        return self._writing[number]

    @cached_property
    def _callees_first(self) -> list[set[Routine]]:
        cycles = nx.condensation(self.graph)
        return [cycles.nodes[cycle]["members"] for cycle in nx.topological_sort(cycles)][::-1]

    @cached_property
    def _leaving(self) -> set[Routine]:
        return {each for each in self.graph if any(way.leaves for way in each.onward.values())}

    def _procedure(self, start: Start) -> Routine:
        if start not in self._procedures:
            procedure = self._procedures[start] = Routine(start, {start.first: []})
            self.graph.add_node(procedure)
            self._pending.append((procedure, start.first))
        return self._procedures[start]

    def _reach(self, procedure: Routine, tail: int, heads: Iterable[int]) -> None:
        for head in heads:
            if head in procedure.predecessors:
                procedure.predecessors[head].append(tail)
            elif head in self.blocks.stop:
                procedure.predecessors[head] = [tail]
                self._pending.append((procedure, head))

    def _leave(self, procedure: Routine, block: int) -> None:
        self._budget.spend(1)
        last, successors = self.blocks.stop[block] - 1, self.blocks.successors
        if (onward := self._directions(procedure.start, last)) is None:
            self._reach(procedure, block, successors[block])
            return
        procedure.onward[last] = onward
        control = self.blocks.code.control.item(last)
        if control == Control.OTHER_JUMP:
            raise GivenUp
        if control in CALLS:
            link = link_of(self.blocks, last)
            starts = [Start(first, link) for first in onward.targets if first in self.blocks.stop]
            callees = procedure.callees[last] = list(map(self._procedure, starts))
            for callee in callees:
                callee.callers.append((procedure, last))
                self.graph.add_edge(procedure, callee)
            if onward.returns or onward.leaves or any(callee.exits for callee in callees):
                self._reach(procedure, block, successors[block])
            return
        self._reach(procedure, block, onward.targets)
        if control in SITES and (onward.returns or onward.leaves):
            procedure.exits.append(last)
            for caller, call in procedure.callers if len(procedure.exits) == 1 else ():
                if (calling := self.blocks.block_of(call)) is not None:
                    self._reach(caller, calling, successors[calling])


def link_of(blocks: SiteBlocks, call: int) -> int:
    """Return the first register of the pair in which a call leaves its continuation."""
    link = blocks.code.at(call).operands["dst"].register
    return NO_LINK if link is None else link
