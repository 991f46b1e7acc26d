"""The control-flow graph of one function."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gfxflow.flow.arrays import end_address
from gfxflow.flow.structure.body import Block, EdgeKind, Exit, describe_block, function_body
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.flow.transfers import CALLER
from gfxflow.isa.padding import padding_start

if TYPE_CHECKING:
    import networkx as nx


def control_flow_graph(layout: Layout, function: FunctionSpan) -> nx.DiGraph[Any]:
    """Return the blocks of a function and the typed edges between them.

    A block's node is its address. The graph holds all that the entry leads to short of another
    function's entry, wherever it lies, and the rest of the listing as not ``reachable``. Where
    an edge leaves the function it ends in a node whose name is a string.
    """
    import networkx as nx

    body = function_body(layout, function)
    blocks = {**_unreached_blocks(layout, function, body.blocks), **body.blocks}
    code, starts = layout.code, layout.blocks.start
    addresses = {number: int(code.address[starts[number]]) for number in sorted(blocks)}

    graph: nx.DiGraph[Any] = nx.DiGraph(name=function.name, entry=function.address)
    for number, address in addresses.items():
        block, site = blocks[number], blocks[number].site
        graph.add_node(
            address,
            kind="block",
            address=address,
            end=end_address(code, block.stop - 1),
            start=block.start,
            stop=block.stop,
            label=layout.labels.get(address),
            entry=number in body.roots,
            reachable=number in body.blocks,
            site=int(code.address[block.stop - 1]) if site else None,
            site_kind=site.kind.value if site else None,
            resolved=site.resolved if site else None,
        )
    for number, address in addresses.items():
        block = blocks[number]
        for successor, kind in block.successors.items():
            if successor in addresses:
                back = (number, successor) in body.back_edges
                graph.add_edge(address, addresses[successor], kind=kind.value, back=back)
        for way_out in block.exits:
            node, attributes = _exit_node(way_out)
            graph.add_node(node, **attributes)
            if not graph.has_edge(address, node) or way_out.kind is EdgeKind.CALL:
                graph.add_edge(address, node, kind=way_out.kind.value, back=False)
            if node == "return" and block.site:
                graph.edges[address, node]["targets"] = block.site.targets
    return graph


def _unreached_blocks(
    layout: Layout, function: FunctionSpan, reached: dict[int, Block]
) -> dict[int, Block]:
    blocks, code = layout.blocks, layout.code
    found = {}
    for number in range(blocks.block_of(function.start), blocks.block_of(function.stop - 1) + 1):
        if number in reached:
            continue
        start, stop = int(blocks.start[number]), int(blocks.stop[number])
        is_own = layout.function_at(int(code.address[start])) is function
        if is_own and padding_start(code, start, stop) > start:
            found[number] = describe_block(layout, function, number)
    return found


def place_name(place: int | str) -> str:
    """Return an external destination as text."""
    return place if isinstance(place, str) else f"{place:#x}"


def _exit_node(way_out: Exit) -> tuple[str, dict[str, Any]]:
    if (callee := way_out.function) is not None:
        attributes = {"kind": "function", "label": callee.name, "address": callee.address}
        return f"function:{callee.address:#x}", attributes
    place = way_out.external
    if place is None:
        return "unknown", {"kind": "unknown", "label": "unknown", "address": None}
    if place == CALLER and way_out.kind is EdgeKind.RETURN:
        return "return", {"kind": "return", "label": "return", "address": None}
    label, address = place_name(place), place if isinstance(place, int) else None
    return f"external:{label}", {"kind": "external", "label": label, "address": address}
