"""The values that reach each node of a graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Set
from typing import TypeVar

import networkx as nx

Node = TypeVar("Node", bound=Hashable)
Value = TypeVar("Value", bound=Hashable)


def reaching_values(
    graph: nx.DiGraph[Node], own: Callable[[Node], frozenset[Value]]
) -> Iterator[tuple[Set[Node], frozenset[Value]]]:
    """Yield each strongly connected component with the values that it and its ancestors own.

    That is what `networkx.ancestors` would give node by node, in one pass over the condensation.
    A component that adds nothing shares its predecessor's set.

    >>> loop = nx.DiGraph([("a", "join"), ("b", "join"), ("join", "copy"), ("copy", "join")])
    >>> made = {"a": frozenset([1]), "b": frozenset([2])}
    >>> *_, (nodes, values) = reaching_values(loop, lambda node: made.get(node, frozenset()))
    >>> sorted(nodes), sorted(values)
    (['copy', 'join'], [1, 2])
    """
    cycles = nx.condensation(graph)
    found: dict[int, frozenset[Value]] = {}
    for cycle in nx.topological_sort(cycles):
        members = cycles.nodes[cycle]["members"]
        parts = [*map(own, members), *(found[earlier] for earlier in cycles.predecessors(cycle))]
        largest = max(parts, key=len)
        rest = [part for part in parts if part is not largest and not part <= largest]
        found[cycle] = largest.union(*rest) if rest else largest
        yield members, found[cycle]
