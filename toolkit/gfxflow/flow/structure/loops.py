"""Dominators and nested loops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gfxflow.errors import UnsupportedError
from gfxflow.flow.structure.layout import Layout
from gfxflow.flow.structure.mix import instruction_mix

if TYPE_CHECKING:
    import networkx as nx

MAX_LOOP_DEPTH = 100
_OUTSIDE = -1


@dataclass(frozen=True, slots=True)
class Loop:
    """A cycle of blocks, named by address. ``blocks`` and ``mix`` include the loops inside it."""

    header: int
    blocks: tuple[int, ...]
    latches: tuple[int, ...]
    depth: int
    parent: int | None
    reducible: bool
    """Whether the header is the only way in."""
    instructions: int
    mix: Mapping[str, int]


def dominator_tree(cfg: nx.DiGraph[Any]) -> nx.DiGraph[int]:
    """Return the reachable blocks of a CFG, each below its immediate dominator.

    A function with several entries gives a forest.
    """
    import networkx as nx

    flow = _block_graph(cfg)
    tree: nx.DiGraph[int] = nx.DiGraph(**cfg.graph)
    tree.add_nodes_from((block, cfg.nodes[block]) for block in flow if block != _OUTSIDE)
    dominators = sorted(nx.immediate_dominators(flow, _OUTSIDE).items())
    tree.add_edges_from((above, block) for block, above in dominators if above != _OUTSIDE)
    return tree


def loops(layout: Layout, cfg: nx.DiGraph[Any]) -> tuple[Loop, ...]:
    """Return the loops of a CFG, each followed by those inside it.

    A loop is a strongly connected set of blocks, and its inner loops are the cycles that do not
    pass through its header. Where control flow is reducible these are the natural loops.
    """
    flow = _block_graph(cfg)
    found = []
    work: list[tuple[set[int], int | None, int]] = [(c, None, 1) for c in _cycles(flow, set(flow))]
    while work:
        members, parent, depth = work.pop()
        ways_in = [block for block in members if not members.issuperset(flow.pred[block])]
        header = min(ways_in)
        if depth > MAX_LOOP_DEPTH:
            raise UnsupportedError(
                f"{layout.program.image.source}: loops at {header:#x} are nested more than "
                f"{MAX_LOOP_DEPTH} deep"
            )
        blocks = tuple(sorted(members))
        indices = np.concatenate(
            [np.arange(cfg.nodes[block]["start"], cfg.nodes[block]["stop"]) for block in blocks]
        )
        latches = tuple(sorted(members.intersection(flow.pred[header])))
        mix = instruction_mix(layout.code, indices)
        found.append(
            Loop(header, blocks, latches, depth, parent, len(ways_in) == 1, len(indices), mix)
        )
        work += [(inner, header, depth + 1) for inner in _cycles(flow, members - {header})]
    return tuple(found)


def hottest_first(loops: Sequence[Loop]) -> list[Loop]:
    """Rank loops as a static estimate can: the deepest first, then the longest."""
    return sorted(loops, key=lambda loop: (-loop.depth, -loop.instructions, loop.header))


def _cycles(flow: nx.DiGraph[int], blocks: set[int]) -> list[set[int]]:
    """Return the strongly connected sets among ``blocks`` that hold a cycle, the last first."""
    import networkx as nx

    inner = nx.DiGraph([(a, b) for a in blocks for b in flow.succ[a] if b in blocks])
    cyclic = [
        members
        for members in nx.strongly_connected_components(inner)
        if len(members) > 1 or inner.has_edge(min(members), min(members))
    ]
    return sorted(cyclic, key=min, reverse=True)


def _block_graph(cfg: nx.DiGraph[Any]) -> nx.DiGraph[int]:
    """Return the reachable blocks, with one more node that leads to every entry."""
    import networkx as nx

    flow: nx.DiGraph[int] = nx.DiGraph()
    flow.add_nodes_from(node for node, data in cfg.nodes(data=True) if data.get("reachable"))
    flow.add_edges_from([(a, b) for a, b in cfg.edges if a in flow and b in flow])
    flow.add_edges_from(
        (_OUTSIDE, node) for node, data in cfg.nodes(data=True) if data.get("entry")
    )
    return flow
