"""What a function's use of memory says about the order that other waves count on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import networkx as nx

from gfxflow.flow.structure.layout import Layout
from gfxflow.isa.waits import finishes_stores
from gfxflow.machine.operations import Space
from gfxflow.raising.paths.steps import RaisedBlock, RaisedStep
from gfxflow.semantics.coherence import Reach, is_coherent

_FAR = {Space.GLOBAL, Space.FLAT, Space.BUFFER, Space.SCALAR}


class MemoryHabits(NamedTuple):
    talks: bool
    """Whether it may exchange data with other workgroups while it runs."""
    releases: Mapping[int, Reach]
    """By index, the waits for its stores. A release often needs no more than one."""


def memory_habits(layout: Layout, blocks: Mapping[int, RaisedBlock]) -> MemoryHabits:
    steps = [step for block in blocks.values() for step in block.steps]
    talks = any(map(_talks, steps))
    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_edges_from((n, to) for n, block in blocks.items() for to in block.successors)
    storing = (block for block in blocks.values() if any(map(_stores, block.steps)))
    after = {to for block in storing for to in block.successors}
    after = {n for layer in nx.bfs_layers(graph, list(after)) for n in layer}
    releases: dict[int, Reach] = {}
    for number, block in blocks.items():
        releases |= dict(_releases(layout, block.steps, has_stored=number in after))
    return MemoryHabits(talks or Reach.BEYOND in releases.values(), releases)


def _talks(step: RaisedStep) -> bool:
    effects = step.effects
    if effects.fence:
        return effects.fence.reach is Reach.BEYOND
    return bool(effects.spaces & _FAR) and (effects.is_atomic or is_coherent(step.instruction))


def _stores(step: RaisedStep) -> bool:
    return bool(step.effects.stored & _FAR)


def _releases(
    layout: Layout, steps: list[RaisedStep], has_stored: bool
) -> Iterator[tuple[int, Reach]]:
    """A wait that no load or call explains, and that holds an access back, may be for anyone."""
    traits = layout.code.traits
    is_called = layout.code.address.item(steps[0].position) in layout.function_starting
    is_explained = has_stored and is_called
    for n, step in enumerate(steps):
        if finishes_stores(step.instruction, traits):
            later = (s for s in steps[n:] if s.effects.events or s.effects.spaces & _FAR)
            held = next(later, None) if has_stored and not is_explained else None
            is_far = held and not held.effects.events and not traits.keeps_stores_near
            if has_stored:
                yield step.position, Reach.BEYOND if is_far else Reach.WORKGROUP
            has_stored = is_explained = False
        has_stored |= _stores(step)
        loads = step.effects.masked_writes and step.effects.spaces - {Space.LDS}
        is_explained |= bool(loads) and not traits.store_counter
