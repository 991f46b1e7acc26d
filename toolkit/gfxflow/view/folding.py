"""Which blocks of a big control-flow graph are drawn as one box."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np

from gfxflow.flow.structure.loops import Loop, hottest_first

_ENTRY_BLOCKS = 3


@dataclass(frozen=True)
class Fold:
    """Blocks that share a box. ``loop`` is set when they are exactly that loop's."""

    blocks: tuple[int, ...]
    loop: Loop | None = None


def folds(graph: "nx.DiGraph[Any]", boxes: int) -> list[Fold]:
    """Divide the blocks into about ``boxes`` folds.

    The entry and the hottest loops stay open, one block to a fold. The rest is cut where the
    fewest loops and edges are severed, largest piece first.
    """
    loops: Mapping[int, Loop] = graph.graph.get("loops", {})
    order, spans = _nested_order(graph, loops)
    position = {block: index for index, block in enumerate(order)}
    cuts = {0, len(order), *range(min(_ENTRY_BLOCKS + 1, len(order)))}
    for loop in hottest_first([loops[header] for header in spans]):
        start, stop = spans[loop.header]
        if len(cuts) + stop - start <= boxes // 2:
            cuts.update(range(start, stop + 1))

    edges = [(position[a], position[b]) for a, b in graph.edges if a in position and b in position]
    crossing = _coverage([(min(edge), max(edge)) for edge in edges], len(order))
    severed = _coverage([(start, stop - 1) for start, stop in spans.values()], len(order))
    beside_loop = np.zeros(len(order) + 1)
    beside_loop[[end for span in spans.values() for end in span]] = 1
    cost = 16.0 * severed + np.log2(1 + crossing) - 2 * beside_loop

    by_span = {span: loops[header] for header, span in spans.items()}
    pieces = [(start - stop, start, stop) for start, stop in pairwise(sorted(cuts))]
    heapq.heapify(pieces)
    while pieces and len(pieces) < boxes and pieces[0][0] < -1:
        _, start, stop = heapq.heappop(pieces)
        imbalance = 3 * np.linspace(-1, 1, stop - start + 1)[1:-1] ** 2
        cut = start + 1 + int(np.argmin(cost[start + 1 : stop] + imbalance))
        heapq.heappush(pieces, (start - cut, start, cut))
        heapq.heappush(pieces, (cut - stop, cut, stop))
    bounds = sorted((start, stop) for _, start, stop in pieces)
    return [Fold(tuple(order[start:stop]), by_span.get((start, stop))) for start, stop in bounds]


def _nested_order(
    graph: "nx.DiGraph[Any]", loops: Mapping[int, Loop]
) -> tuple[list[int], dict[int, tuple[int, int]]]:
    """Order the blocks as control flows, with each loop's together; give the loops' spans."""
    members: defaultdict[int | None, list[tuple[int, bool]]] = defaultdict(list)
    for block in _flow_order(graph):
        member, header = (block, False), graph.nodes[block].get("loop")
        while header is not None and header not in members:
            members[header].append(member)
            member, header = (header, True), loops[header].parent
        members[header].append(member)

    order: list[int] = []
    spans = {}
    stack: list[tuple[int | None, int, Any]] = [(None, 0, iter(members[None]))]
    while stack:
        header, start, remaining = stack[-1]
        for address, is_loop in remaining:
            if is_loop:
                stack.append((address, len(order), iter(members[address])))
                break
            order.append(address)
        else:
            stack.pop()
            if header is not None and len(order) - start == len(loops[header].blocks):
                spans[header] = (start, len(order))
    return order, spans


def _flow_order(graph: "nx.DiGraph[Any]") -> list[int]:
    """Return the blocks in reverse postorder, and after them those that the entry misses."""

    def later_first(nodes: Iterable[Any]) -> list[int]:
        return sorted((node for node in nodes if isinstance(node, int)), reverse=True)

    blocks = later_first(graph)[::-1]
    entry = graph.graph["entry"] if graph.graph.get("entry") in graph else blocks[0]
    reached = list(nx.dfs_postorder_nodes(graph, entry, sort_neighbors=later_first))
    return list(dict.fromkeys([*reversed(reached), *blocks]))


def _coverage(ranges: Sequence[tuple[int, int]], size: int) -> "np.ndarray[Any, Any]":
    """Count, for the gap before each position, the inclusive ranges that span it."""
    bounds = np.array(ranges, dtype=np.int64).reshape(-1, 2) + 1
    opened, closed = (np.bincount(bounds[:, side], minlength=size + 1) for side in (0, 1))
    return np.cumsum(opened - closed)


def rows_per_block(lengths: Sequence[int], total: int, least: int) -> int:
    """Return the greatest cap on each length, ``least`` or more, that keeps their sum in total.

    >>> rows_per_block([5, 100, 200], 105, 8)
    50
    """
    for index, length in enumerate(sorted(lengths)):
        share = total // (len(lengths) - index)
        if length > share:
            return max(share, least)
        total -= length
    return max([least, *lengths])
