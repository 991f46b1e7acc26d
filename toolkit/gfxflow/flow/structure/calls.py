"""Which function calls which."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from gfxflow.flow.structure.blocks import NO_BLOCK
from gfxflow.flow.structure.body import EdgeKind, Exit, describe_block, function_body
from gfxflow.flow.structure.cfg import place_name
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.flow.transfers import SiteKind
from gfxflow.isa.instruction import Control

if TYPE_CHECKING:
    import networkx as nx

UNKNOWN_CALLEE = "<unknown>"


def call_graph(layout: Layout) -> nx.DiGraph[str]:
    """Return the functions, by name, and the calls between them.

    An edge is a ``call`` if any of its ``sites`` is one, and else a ``tail``: a jump, a branch
    or a fall into the other function's entry.
    """
    import networkx as nx

    graph: nx.DiGraph[str] = nx.DiGraph()
    names = unique_names(layout)
    for function in layout.functions:
        graph.add_node(
            names[function.address],
            kind=function.kind.value,
            label=function.name,
            address=function.address,
            size=function.size,
        )
    code = layout.code
    for caller, index, way_out in _departures(layout):
        if way_out.function is not None:
            callee = names[way_out.function.address]
        else:
            place = way_out.external
            callee = label = UNKNOWN_CALLEE if place is None else place_name(place)
            kind = "unknown" if place is None else "external"
            if callee in graph and graph.nodes[callee]["kind"] != kind:
                callee = f"{label}@{kind}"
            address = place if isinstance(place, int) else None
            graph.add_node(callee, kind=kind, label=label, address=address, size=0)
        edge = names[caller.address], callee
        if not graph.has_edge(*edge):
            graph.add_edge(*edge, kind="tail", sites=[], indirect=False)
        attributes: dict[str, Any] = graph.edges[edge]
        attributes["sites"].append(int(code.address[index]))
        attributes["indirect"] |= index in layout.sites and int(code.control[index]) != Control.CALL
        if way_out.kind is EdgeKind.CALL:
            attributes["kind"] = "call"
    for _, _, attributes in graph.edges(data=True):
        attributes["sites"] = tuple(sorted(set(attributes["sites"])))
    return graph


def unique_names(layout: Layout) -> dict[int, str]:
    """Return each function's name by address, with ``@address`` added where it is shared."""
    uses = Counter(function.name for function in layout.functions)
    return {
        f.address: f.name if uses[f.name] == 1 else f"{f.name}@{f.address:#x}"
        for f in layout.functions
    }


def _departures(layout: Layout) -> Iterator[tuple[FunctionSpan, int, Exit]]:
    """Yield each function's ways out, returns aside, with the index of the instruction."""
    blocks = layout.blocks
    walked = _functions_to_walk(layout)
    site_indices = np.array(sorted(layout.sites), dtype=np.int64)
    for position, function in enumerate(layout.functions):
        if position in walked:
            leaving = list(function_body(layout, function).blocks.values())
        else:
            low, high = site_indices.searchsorted([function.start, function.stop])
            leaving = [
                describe_block(layout, function, blocks.block_of(index))
                for index in site_indices[low:high].tolist()
                if int(layout.code.address[index]) in layout.transfers.sites
            ]
        for block in sorted(leaving, key=lambda block: block.start):
            for way_out in block.exits:
                if way_out.kind is not EdgeKind.RETURN:
                    yield function, block.stop - 1, way_out


def _functions_to_walk(layout: Layout) -> set[int]:
    """Return the positions of the functions whose proved sites may not be all their ways out.

    Walking every function would cost a Python step for each block of the object.
    """
    functions, blocks, code = layout.functions, layout.blocks, layout.code
    if not functions:
        return set()
    starts = np.array([function.start for function in functions])
    stops = np.array([function.stop for function in functions])
    owner = starts.searchsorted(blocks.start, side="right") - 1
    listed = (owner >= 0) & (blocks.start < stops[owner])
    leaves = np.zeros(len(blocks), dtype=np.bool_)
    for target in (blocks.taken, blocks.next):
        leaves |= (target != NO_BLOCK) & ((owner[target] != owner) | ~listed[target])
    for index, site in layout.sites.items():
        if site.kind is SiteKind.JUMP or int(code.address[index]) not in layout.transfers.sites:
            leaves[blocks.block_of(index)] = True
    encloses = np.flatnonzero(stops[:-1] > starts[1:])
    return {*owner[leaves & listed].tolist(), *encloses.tolist()}
