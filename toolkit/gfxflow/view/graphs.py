"""The scenes of call graphs, dataflow and value graphs, evidence and any other graph."""

from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import Any

import networkx as nx

from gfxflow.binary.names import demangle
from gfxflow.view.cfg import STROKES
from gfxflow.view.scene import VERDICT_HUES, Arrow, Box, BoxRow, Hue, Scene, Stroke
from gfxflow.view.text import clip, count, listed, printable, shorten

MOST_NODES = 100
EDGES_PER_NODE = 4  # Graphviz's time follows the edges

Node = Mapping[str, Any]

_FUNCTION_HUES = {
    "kernel": Hue.BLUE,
    "exported": Hue.GREEN,
    "external": Hue.AMBER,
    "unknown": Hue.RED,
}
_ROLE_HUES = {"source": Hue.BLUE, "call": Hue.PURPLE, "entry": Hue.BLUE, "blocker": Hue.RED}
_CARRIED = Stroke("against address order", Hue.AMBER, "dashed")
_BLAMED = Stroke("path of the unknown value", Hue.RED, "bold")
_TEXT_WIDTH = 64


def nearest(graph: "nx.DiGraph[Any]", starts: Iterable[Any], limit: int) -> list[Any]:
    """Return up to ``limit`` nodes, breadth first along edges either way from each start."""
    found: dict[Any, None] = {}
    undirected = graph.to_undirected(as_view=True)
    for start in starts:
        if len(found) >= limit:
            break
        if start not in found:
            found[start] = None
            edges = nx.bfs_edges(undirected, start, sort_neighbors=lambda ns: sorted(ns, key=str))
            found.update(dict.fromkeys(head for _, head in islice(edges, limit - len(found))))
    return list(found)


def call_scene(graph: "nx.DiGraph[Any]", *, unfold: bool = False) -> Scene:
    def box(node: Any, data: Node) -> Box:
        name, kind = data.get("demangled") or data["label"], data["kind"]
        badge = kind if kind in ("kernel", "exported", "external") else ""
        style = "outside" if kind in ("external", "unknown") else ""
        hue = _FUNCTION_HUES.get(kind, Hue.GREY)
        return Box(node, shorten(name, 48), (), badge, hue, style, name, data.get("address"))

    def arrow(tail: Any, head: Any, data: Node) -> Arrow:
        stroke = STROKES["call"] if data["kind"] == "call" else Stroke("tail call", Hue.BLUE)
        return Arrow(tail, head, stroke, f"{len(data['sites'])} sites" * (len(data["sites"]) > 1))

    linked = [node for node in graph if graph.degree(node)]
    scene = _scene(graph, "Call graph", "function")
    scene.sideways = True
    if unfold or len(graph) <= MOST_NODES // 4:
        return _fill(scene, graph, list(graph), box, arrow, unfold)
    if len(linked) < len(graph):
        alone = count(len(graph) - len(linked), "function")
        scene.notes.append(f"Left out: {alone} with no call in or out.")
    return _fill(scene, graph, linked, box, arrow, unfold)


def dataflow_scene(graph: "nx.DiGraph[Any]", *, unfold: bool = False) -> Scene:
    focus = graph.graph.get("focus")

    def box(node: Any, data: Node) -> Box:
        if data["kind"] == "input":
            return Box(node, data["text"], badge="input", hue=Hue.BLUE)
        if data["kind"] == "join":
            return Box(node, data["text"], badge="join")
        hue = Hue.PURPLE if node == focus else Hue.GREY
        return Box(node, rows=_rows(data), hue=hue, address=node)

    def arrow(tail: Any, head: Any, data: Node) -> Arrow:
        back = isinstance(tail, int) and isinstance(head, int) and tail >= head
        return Arrow(tail, head, _CARRIED if back else Stroke(), clip(data["label"], 24), back)

    scene = _scene(graph, "Dataflow", "node")
    linked = [node for node in graph if graph.degree(node) or node == focus]
    if len(linked) < len(graph):
        alone = count(len(graph) - len(linked), "instruction")
        scene.notes.append(f"Left out: {alone} with no register in or out.")
    linked.sort(key=lambda node: node != focus)
    return _fill(scene, graph, linked, box, arrow, unfold)


def evidence_scene(graph: "nx.DiGraph[Any]", *, unfold: bool = False) -> Scene:
    verdict, focus = graph.graph["verdict"], graph.graph["focus"]

    def box(node: Any, data: Node) -> Box:
        role: str = data["role"]
        if role == "join":
            return Box(node, data["text"])
        hue = VERDICT_HUES[verdict] if role == "site" else _ROLE_HUES.get(role, Hue.GREY)
        title = {"step": "", "blocker": "to blame"}.get(role, role)
        badge = verdict if role == "site" else ""
        return Box(node, title, _rows(data), badge, hue, address=data.get("address"))

    def arrow(tail: Any, head: Any, data: Node) -> Arrow:
        stroke = _BLAMED if data["blamed"] else Stroke()
        return Arrow(tail, head, stroke, clip(data["locations"], 32))

    scene = _scene(graph, f"Evidence for {focus:#x}", "node")
    nodes = sorted(graph, key=lambda node: graph.nodes[node]["role"] not in ("site", "blocker"))
    return _fill(scene, graph, nodes, box, arrow, unfold)


def value_scene(graph: "nx.DiGraph[Any]", *, unfold: bool = False) -> Scene:
    def box(node: Any, data: Node) -> Box:
        kind, address = data["kind"], data["address"]
        name = demangle(data["function"] or "")
        if kind == "entry":
            return Box(node, f"entry of {shorten(name, 32)}", tip=name, address=address)
        # Elsewhere the values would only repeat those of the sites that they lead to.
        shown = kind == "site" or not graph.in_degree(node)
        values = listed(map(str, data["values"])) if shown and data["values"] else ""
        rows = _rows({**data, "values": values and f"→ {values}"})
        if kind != "site":
            hue = Hue.PURPLE if kind in ("link", "call") else Hue.BLUE if shown else Hue.GREY
            return Box(node, "link" * (kind == "link"), rows, hue=hue, address=address)
        title = f"{data['site_kind']} in {shorten(name, 28)}" if name else data["site_kind"]
        badge = data["verdict"] + ", not confirmed" * (not data["confirmed"])
        return Box(node, title, rows, badge, VERDICT_HUES[data["verdict"]], "", name, address)

    def arrow(tail: Any, head: Any, data: Node) -> Arrow:
        return Arrow(tail, head, label=clip(data["locations"], 32))

    def rank(node: Any) -> tuple[bool, bool]:
        return graph.nodes[node]["kind"] != "site", bool(graph.nodes[node].get("confirmed"))

    scene = _scene(graph, "Reaching values", "node")
    scene.sideways = not (graph and nx.is_weakly_connected(graph))  # many short chains stack up
    return _fill(scene, graph, sorted(graph, key=rank), box, arrow, unfold)


def plain_scene(graph: "nx.DiGraph[Any]", *, unfold: bool = False) -> Scene:
    """Describe any graph by its nodes' names alone, with its roots marked."""

    def box(node: Any, _: Node) -> Box:
        name = hex(node) if isinstance(node, int) else str(node)
        return Box(node, shorten(name), hue=Hue.GREY if graph.in_degree(node) else Hue.BLUE)

    nodes = sorted(graph, key=graph.in_degree)
    scene = _scene(graph, graph.graph.get("title", "Graph"), "node")
    return _fill(scene, graph, nodes, box, lambda tail, head, _: Arrow(tail, head), unfold)


def _rows(data: Node) -> tuple[BoxRow, ...]:
    text = printable(data["text"])
    rows = [
        BoxRow(clip(text, _TEXT_WIDTH), data.get("address"), tip=text * (len(text) > _TEXT_WIDTH))
    ]
    values = data.get("values")
    if isinstance(values, Mapping):
        values = ", ".join(f"{register} = {value}" for register, value in values.items())
    if values:
        tip = values * (len(values) > _TEXT_WIDTH)
        tone = "dim" if data.get("role") == "blocker" else "value"
        rows.append(BoxRow(clip(printable(values), _TEXT_WIDTH), tone=tone, tip=tip))
    return tuple(rows)


def _scene(graph: "nx.DiGraph[Any]", kind: str, noun: str) -> Scene:
    name = graph.graph.get("demangled", "")
    facts = [graph.graph.get("target"), graph.graph.get("part")]
    facts += [count(len(graph), noun), count(graph.number_of_edges(), "edge")]
    title = f"{kind}: {shorten(name)}" if name else kind
    return Scene(title, " · ".join(filter(None, facts)), tip=name)


def _fill(
    scene: Scene,
    graph: "nx.DiGraph[Any]",
    nodes: list[Any],
    box: Callable[[Any, Node], Box],
    arrow: Callable[[Any, Any, Node], Arrow],
    unfold: bool,
) -> Scene:
    """Add ``nodes`` and their edges or, if they are too many, those nearest the first."""
    kept = set(nodes if unfold else nearest(graph, nodes, MOST_NODES))
    ordered = [node for node in graph if node in kept]
    scene.boxes += [box(node, graph.nodes[node]) for node in ordered]
    edges = [edge for edge in graph.out_edges(ordered, data=True) if edge[1] in kept]
    drawn = edges if unfold else edges[: MOST_NODES * EDGES_PER_NODE]
    scene.arrows += [arrow(*edge) for edge in drawn]
    if len(kept) < len(nodes) or len(drawn) < len(edges):
        hidden = count(len(nodes) - len(kept), "node")
        cut = count(graph.number_of_edges() - len(drawn), "edge")
        scene.notes.append(f"Left out: {hidden} and {cut}. Draw a part of the graph, or unfold.")
    return scene
