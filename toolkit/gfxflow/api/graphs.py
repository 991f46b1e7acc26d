"""networkx graphs that draw themselves."""

from __future__ import annotations

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self, TypeVar

import networkx as nx
import numpy as np

from gfxflow.api.selection import best_matches, parse_address, selector
from gfxflow.binary.names import demangle, demangle_all
from gfxflow.checks.findings import NOT_CHECKED
from gfxflow.errors import SelectionError, Severity
from gfxflow.flow.structure import calls, cfg, loops
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.flow.structure.loops import hottest_first
from gfxflow.flow.structure.mix import CATEGORIES, categories
from gfxflow.proof.result import ProofResult
from gfxflow.symbolic.notes import formula_notes
from gfxflow.view import graphs
from gfxflow.view.annotations import Annotations
from gfxflow.view.cfg import cfg_scene
from gfxflow.view.picture import Picture, picture
from gfxflow.view.scene import Scene
from gfxflow.view.text import count, listed, printable, shorten

if TYPE_CHECKING:
    from gfxflow.api.annotations import Annotator
    from gfxflow.checks.code.checker import CodeChecker

    _DiGraph = nx.DiGraph[Any]
else:
    _DiGraph = nx.DiGraph

Kind = TypeVar("Kind", bound="Graph")


class Graph(_DiGraph):
    """A `networkx.DiGraph` that draws itself, as do its copies and subgraphs."""

    def draw(self, *, unfold: bool = False) -> Picture:
        """Return the picture. A big graph is folded or cut, and says so, unless ``unfold``."""
        try:
            return picture(self._scene(unfold), self)
        except KeyError:  # a user has added nodes or edges that lack the usual attributes
            return picture(graphs.plain_scene(self, unfold=unfold), self)

    def save(self, path: str | os.PathLike[str], *, unfold: bool = False) -> None:
        """Write the picture, or the whole graph as ``.graphml`` or ``.json``.

        A picture is ``.svg``, ``.png``, ``.html`` or ``.dot``.
        """
        self.draw(unfold=unfold).save(path)

    def around(self, node: Any, size: int = 15) -> Self:
        """Return the ``size`` nodes nearest to one, along edges in either direction."""
        if node not in self:
            raise self._refusal(f"no node {hex(node) if isinstance(node, int) else repr(node)}")
        name = f"{node:#x}" if isinstance(node, int) else shorten(demangle(str(node)))
        part = self._part(graphs.nearest(self, [node], size), f"around {name}")
        part.graph.setdefault("focus", node)
        return part

    def __repr__(self) -> str:
        name = shorten(self.graph.get("demangled") or self.graph.get("source", ""))
        size = f"{count(len(self), 'node')}, {count(self.number_of_edges(), 'edge')}"
        return f"<{type(self).__name__} of {name}: {size}>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return self.draw()._repr_mimebundle_()

    def _scene(self, unfold: bool) -> Scene:
        return graphs.plain_scene(self, unfold=unfold)

    def _part(self, nodes: Iterable[Any], description: str) -> Self:
        """Copy some nodes in the graph's own order; a subgraph view may use that of a set."""
        kept = set(nodes)
        part = type(self)()
        part.graph.update(self.graph, part=description)
        part.add_nodes_from((node, data) for node, data in self.nodes(data=True) if node in kept)
        part.add_edges_from(e for e in self.edges(list(part), data=True) if e[1] in kept)
        return part

    def _refusal(self, message: str) -> SelectionError:
        places = [self.graph.get("source"), shorten(self.graph.get("demangled", ""))]
        return SelectionError(printable(": ".join([*filter(None, places), message])))


class CallGraph(Graph):
    def around(self, node: Any, size: int = 15) -> Self:
        node = selector(node)
        if node not in self:
            matches = best_matches(str(node), [(name, name) for name in self])
            if len(matches) != 1:
                raise self._refusal(f"{len(matches):,} functions match {node!r}")
            node = matches[0]
        return super().around(node, size)

    def _scene(self, unfold: bool) -> Scene:
        return graphs.call_scene(self, unfold=unfold)


class ControlFlowGraph(Graph):
    """The blocks of a function, named by address, and the typed edges between them."""

    _annotator: Annotator | None = None  # not in ``graph``, which users read and files hold

    def copy(self, as_view: bool = False) -> Self:
        return self._handed_on(super().copy(as_view))

    def around(self, node: int | str, size: int = 15) -> Self:
        """Return the ``size`` blocks nearest to an address, and mark its instruction."""
        address = parse_address(node, self.graph["source"])
        block = self._block_at(address)
        blocks = nx.subgraph_view(self, filter_node=lambda other: isinstance(other, int))
        part = self._excerpt(graphs.nearest(blocks, [block], size), f"around {address:#x}")
        addresses = self.nodes[block]["addresses"]
        part.graph["focus"] = addresses[bisect_right(addresses, address) - 1]
        return part

    def loop(self, address: int | str | None = None) -> Self:
        """Return the innermost loop that holds an address.

        Without one, return the hottest loop as far as code alone can tell: the longest of those
        that are nested deepest.
        """
        ranked = hottest_first([loop for h, loop in self.graph["loops"].items() if h in self])
        if not ranked:
            raise self._refusal(
                "there is no loop, or it was unrolled; draw around an address instead"
            )
        chosen = ranked[0]
        if address is not None:
            address = parse_address(address, self.graph["source"])
            header = self.nodes[self._block_at(address)]["loop"]
            if header is None:
                headers = listed((hex(loop.header) for loop in ranked), 12)
                raise self._refusal(f"{address:#x} is in no loop; choose from {headers}")
            chosen = self.graph["loops"][header]
        return self._excerpt(chosen.blocks, f"the loop at {chosen.header:#x}")

    def _scene(self, unfold: bool) -> Scene:
        return cfg_scene(self, unfold=unfold)

    @property
    def _annotations(self) -> Annotations:
        annotator = self._own_annotator()
        return annotator.annotations if annotator else Annotations()

    def _own_annotator(self) -> Annotator | None:
        """A subgraph is a view, which networkx links to its graph by ``_graph``."""
        base = getattr(self, "_graph", None)
        return base._own_annotator() if isinstance(base, ControlFlowGraph) else self._annotator

    def _handed_on(self, other: Self) -> Self:
        other._annotator = self._own_annotator()
        return other

    def _part(self, nodes: Iterable[Any], description: str) -> Self:
        return self._handed_on(super()._part(nodes, description))

    def _block_at(self, address: int) -> int:
        if (block := self._holder(address)) is None:
            raise self._refusal(f"no block holds {address:#x}")
        return block

    def _holder(self, address: int) -> int | None:
        blocks = (node for node in self if isinstance(node, int))
        return next((b for b in blocks if b <= address < self.nodes[b]["end"]), None)

    def _excerpt(self, blocks: Iterable[int], description: str) -> Self:
        """Return some blocks, with nodes of kind ``elsewhere`` for the blocks next to them."""
        kept = sorted(block for block in blocks if block in self)
        exits = [head for block in kept for head in self.succ[block] if isinstance(head, str)]
        part = self._part([*kept, *exits], description)
        for block in kept:
            for word, neighbours in (("from", self.pred[block]), ("to", self.succ[block])):
                for other, edge in neighbours.items():
                    if other not in part:
                        stub = f"{word}:{other:#x}"
                        part.add_node(stub, kind="elsewhere", label=hex(other), address=other)
                        part.add_edge(*((block, stub) if word == "to" else (stub, block)), **edge)
        return part


class DataflowGraph(Graph):
    """Instructions, named by address, with an edge from each write to the reads that may see it."""

    def backward_slice(self, address: int | str | None = None, register: str | None = None) -> Self:
        """Return what an instruction, a register, or a register at an instruction depends on."""
        return self._slice("backward", address, register)

    def forward_slice(self, address: int | str | None = None, register: str | None = None) -> Self:
        """Return what depends on an instruction, a register, or a register at an instruction."""
        return self._slice("forward", address, register)

    def _slice(self, way: str, address: int | str | None, register: str | None) -> Self:
        from gfxflow.flow.registers import dataflow

        if isinstance(address, str) and register is None and not address.lower().startswith("0x"):
            address, register = None, address
        at = None if address is None else parse_address(address, self.graph["source"])
        take = dataflow.forward_slice if way == "forward" else dataflow.backward_slice
        part = take(self, at, register)
        origin = " at ".join(
            filter(None, [register and str(register), None if at is None else hex(at)])
        )
        part.graph.update(part=f"{way} slice from {origin}", focus=at)
        return part

    def _scene(self, unfold: bool) -> Scene:
        return graphs.dataflow_scene(self, unfold=unfold)


class Explanation(Graph):
    """The values that reach a site, from their sources to the site. Printing it gives words."""

    @property
    def sentences(self) -> tuple[str, ...]:
        """The verdict and its grounds, in plain words."""
        return tuple(self.graph["sentences"])

    def __str__(self) -> str:
        return "\n".join(map(printable, self.sentences))

    def _steps(self) -> list[dict[str, Any]]:
        """Return the nodes' attributes in the order that values flow, loops aside."""
        position = {node: index for index, node in enumerate(self)}
        cycles = nx.condensation(self)
        members = {n: sorted(cycles.nodes[n]["members"], key=position.__getitem__) for n in cycles}
        order = nx.lexicographical_topological_sort(cycles, lambda n: position[members[n][0]])
        return [self.nodes[node] for cycle in order for node in members[cycle]]

    def _scene(self, unfold: bool) -> Scene:
        scene = graphs.evidence_scene(self, unfold=unfold)
        scene.notes[:0] = self.sentences
        return scene


class ValueGraph(Graph):
    """All sites, named by address, and the definitions and links that their values come from."""

    def provenance(self, address: int | str) -> Self:
        """Return one site with its ancestors."""
        site = parse_address(address, self.graph["source"])
        if site not in self:
            raise self._refusal(f"no node {site:#x}")
        return self._part({site, *nx.ancestors(self, site)}, f"provenance of {site:#x}")

    def _scene(self, unfold: bool) -> Scene:
        return graphs.value_scene(self, unfold=unfold)


def _adopt(kind: type[Kind], graph: nx.DiGraph[Any], layout: Layout, name: str = "") -> Kind:
    """Give a graph that nothing else holds its drawing class; a copy would double the cost."""
    graph.__class__ = kind
    assert isinstance(graph, kind)
    image = layout.program.image
    graph.graph.update(source=image.source, target=str(image.target), demangled=demangle(name))
    return graph


def _demangle_labels(graph: nx.DiGraph[Any]) -> None:
    labels = {node: data["label"] for node, data in graph.nodes(data=True) if data["label"]}
    for node, text in zip(labels, demangle_all(labels.values()), strict=True):
        graph.nodes[node]["demangled"] = text


def control_flow_graph(
    layout: Layout, result: ProofResult, function: FunctionSpan
) -> ControlFlowGraph:
    graph = cfg.control_flow_graph(layout, function)
    blocks = [data for _, data in graph.nodes(data=True) if data["kind"] == "block"]
    verdicts = {site.address: site.verdict.value for site in result.sites}
    run = 0
    for position, block in enumerate(blocks, 1):
        # Columns are made for each run of adjacent blocks, and then cut up.
        if position < len(blocks) and blocks[position]["start"] == block["stop"]:
            continue
        start, stop = blocks[run]["start"], block["stop"]
        names = np.array(CATEGORIES, dtype=object)[categories(layout.code, slice(start, stop))]
        addresses = tuple(layout.code.address[start:stop].tolist())
        texts, kinds = tuple(layout.texts(start, stop)), tuple(names.tolist())
        notes = formula_notes(layout.code, start, stop, with_operands=True)
        lines = layout.program.image.lines
        places = lines.places(layout.code.address[start:stop]) if lines.files else None
        for member in blocks[run:position]:
            if notes:
                member["formulas"] = tuple(map(notes.get, range(member["start"], member["stop"])))
            own = slice(member["start"] - start, member["stop"] - start)
            member.update(addresses=addresses[own], text=texts[own], categories=kinds[own])
            if places:
                member["lines"] = places[own]
            member.update(verdict=verdicts.get(member["site"]), loop=None)
        run = position
    _demangle_labels(graph)
    cyclic = any(edge["back"] for _, _, edge in graph.edges(data=True))
    found = loops.loops(layout, graph) if cyclic else ()
    graph.graph["loops"] = {loop.header: loop for loop in found}
    for header, loop in graph.graph["loops"].items():
        for address in loop.blocks:
            graph.nodes[address]["loop"] = header
    return _adopt(ControlFlowGraph, graph, layout, function.name)


def mark_findings(
    graph: ControlFlowGraph, checker: CodeChecker, function: FunctionSpan
) -> ControlFlowGraph:
    """Give the blocks that have any their errors and warnings, the worst first."""
    if not checker.is_quick_for(function):
        graph.graph["unchecked"] = True
        return graph
    found = [
        f
        for f in checker.findings_in(function)
        if f.severity is not Severity.NOTE and f.code != NOT_CHECKED
    ]
    starts = sorted(node for node in graph if isinstance(node, int))
    for finding in sorted(found, key=lambda each: each.severity):
        block = graph.nodes[starts[bisect_right(starts, finding.address) - 1]]
        block["findings"] = (*block.get("findings", ()), finding)
    return graph


def dominator_tree(graph: ControlFlowGraph) -> Graph:
    return Graph(loops.dominator_tree(graph), title="Dominators")


def call_graph(layout: Layout) -> Graph:
    graph = calls.call_graph(layout)
    _demangle_labels(graph)
    return _adopt(CallGraph, graph, layout)


def dataflow_graph(layout: Layout, result: ProofResult, function: FunctionSpan) -> DataflowGraph:
    from gfxflow.flow.registers import dataflow
    from gfxflow.machine.registers import register_name
    from gfxflow.proof.explain.constants import known_values

    graph = dataflow.dataflow_graph(layout, function)
    nx.set_node_attributes(graph, {node: {"values": {}} for node in graph})
    addresses = [node for node in graph if isinstance(node, int)]
    known = known_values(layout.program, result, addresses)
    for (address, register), value in sorted(known.items()):
        graph.nodes[address]["values"][register_name(register)] = value
    return _adopt(DataflowGraph, graph, layout, function.name)


def value_graph(layout: Layout, solved: ProofResult, confirmed: ProofResult) -> ValueGraph:
    """Derive the graph afresh, so that a proof need not hold it and a user may change it."""
    from gfxflow.proof.confirmation import witness_of
    from gfxflow.proof.graph.budget import GivenUp
    from gfxflow.proof.graph.provenance import provenance_graph
    from gfxflow.proof.graph.terms import Mark

    code = layout.code
    graph: nx.DiGraph[int | str] = nx.DiGraph()
    if solved.sites:
        with suppress(GivenUp):
            graph = provenance_graph(
                code, witness_of(layout.program, solved, slices_all=True).possible()
            )
    for site in confirmed.sites:
        if site.address not in graph:
            text = code.at(bisect_left(code.address.data, site.address)).text
            values = () if site.confirmed else (Mark.UNKNOWN,)
            graph.add_node(
                site.address, kind="site", address=site.address, text=text, values=values
            )
        graph.nodes[site.address].update(
            site_kind=site.kind.value, verdict=site.verdict.value, confirmed=site.confirmed
        )
    for _, data in graph.nodes(data=True):
        data["function"] = layout.function_name_at(data["address"])
    return _adopt(ValueGraph, graph, layout)


def explanation(layout: Layout, result: ProofResult, address: int) -> Explanation:
    from gfxflow.proof.explain.evidence import explain

    evidence = explain(layout.program, result, address)
    graph, function = evidence.graph, layout.function_at(address)
    verdict = result.sites[
        bisect_left(result.sites, address, key=lambda site: site.address)
    ].verdict
    graph.graph.update(sentences=evidence.sentences, verdict=verdict.value, focus=address)
    return _adopt(Explanation, graph, layout, function.name if function else "")
