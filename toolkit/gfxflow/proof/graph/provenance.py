"""The reaching-value graph as a reader wants it: one node for each instruction that matters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import networkx as nx

from gfxflow.isa.instructions import Instructions
from gfxflow.machine.register_names import format_registers
from gfxflow.machine.registers import register_name
from gfxflow.proof.graph.destinations import Derivation
from gfxflow.proof.graph.slices import Destination, Point, Purpose, SliceNode, Value
from gfxflow.proof.graph.terms import NO_LANE, Location, Mark, Register, Sought
from gfxflow.proof.graph.values import reaching_values


def provenance_graph(code: Instructions, derivation: Derivation) -> nx.DiGraph[int | str]:
    """Return a new graph of the sites that were reached, and of all that their values come from.

    Joins are left out, and so are instructions and calls that leave a value as it is. The nodes and
    their attributes are described in docs/confirmation.md.
    """
    whole = derivation.slices.graph
    nodes = [
        n for n in dict.fromkeys([*derivation.questions, *whole]) if n.purpose <= Purpose.TARGET
    ]
    sources = {
        node: [tail for tail, edge in whole.pred.get(node, {}).items() if "premise" not in edge]
        for node in nodes
    }
    names = {node: _name(code, node) for node in nodes if _matters(node, sources[node])}
    passing: nx.DiGraph[SliceNode] = nx.DiGraph()
    passing.add_nodes_from(nodes)
    passing.add_edges_from((tail, n) for n in nodes if n not in names for tail in sources[n])
    nearest = {
        node: origins
        for members, origins in reaching_values(passing, lambda n: frozenset([n] * (n in names)))
        for node in members
    }

    graph: nx.DiGraph[int | str] = nx.DiGraph()
    values: dict[int | str, set[Value]] = defaultdict(set)
    for node in sorted(names, key=lambda node: (node.index, str(names[node]))):
        name = names[node]
        kind = name.partition(":")[0] if isinstance(name, str) else "definition"
        text = "entry" if node.point is Point.ENTRY else code.at(node.index).text
        kind = "site" if node.point is Point.QUESTION else kind
        graph.add_node(name, kind=kind, address=code.address.item(node.index), text=text)
        values[name] |= derivation.questions.get(node, node.values)
    nx.set_node_attributes(graph, {name: {"values": _listed(values[name])} for name in graph})

    carried: dict[tuple[int | str, int | str], set[Location]] = defaultdict(set)
    for node, name in names.items():
        for origin in {origin for tail in sources[node] for origin in nearest[tail]}:
            words = (node if origin.point is Point.LINK else origin).sought.words
            carried[names[origin], name].update(Sought(words).locations)
    for tail, head in sorted(carried, key=str):
        graph.add_edge(tail, head, locations=_text(carried[tail, head]))
    return graph


def _matters(node: SliceNode, sources: list[SliceNode]) -> bool:
    if node.point is Point.AFTER and any(s.sought.words != node.sought.words for s in sources):
        return True
    return node.point not in (Point.AFTER, Point.JOIN) or bool(node.own - {Mark.GUARDED})


def _name(code: Instructions, node: SliceNode) -> int | str:
    address = code.address.item(node.index)
    if node.point is Point.ENTRY:
        return f"entry:{address:#x}:{_text(Sought(node.sought.words).locations)}"
    if node.point is Point.AFTER and node.index in node.procedure.onward:
        return f"call:{address:#x}"
    return address if node.point in (Point.QUESTION, Point.AFTER) else f"{node.point}:{address:#x}"


def _listed(values: set[Value]) -> tuple[Destination | Mark, ...]:
    places = [value for value in values if isinstance(value, Destination)]
    places.sort(key=lambda each: (isinstance(each.place, str), each.place, each.is_link))
    return (*places, *(mark for mark in (Mark.ARBITRARY, Mark.UNKNOWN) if mark in values))


def _text(locations: Iterable[Location]) -> str:
    scalars, others = [], set()
    for place in locations:
        if not isinstance(place, Register):
            others.add(f"stack lane {place.lane}")
        elif place.lane == NO_LANE:
            scalars.append(place.number)
        else:
            others.add(f"{register_name(place.number)} lane {place.lane}")
    return ", ".join(filter(None, [format_registers(sorted(scalars)), *sorted(others)]))
