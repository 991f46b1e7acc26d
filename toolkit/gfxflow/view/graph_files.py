"""A graph with all its attributes, in the formats that other programs read."""

import io
import json
from collections.abc import Callable, Mapping
from typing import Any

import networkx as nx

from gfxflow.view.serial import json_value
from gfxflow.view.text import printable


def node_link_json(graph: "nx.DiGraph[Any]") -> bytes:
    """Return what `networkx.node_link_graph` reads."""
    return f"{json.dumps(json_value(nx.node_link_data(graph, edges='edges')))}\n".encode()


def graphml(graph: "nx.DiGraph[Any]") -> bytes:
    """Return GraphML. It has no null and no lists: None is left out, and the rest is JSON text."""
    flat: nx.DiGraph[str] = nx.DiGraph()
    flat.graph.update(_attributes(graph.graph))
    names = {}
    for node, data in graph.nodes(data=True):
        name = str(_scalar(node))
        while name in flat:  # 16 and "16" are two nodes
            name += "'"
        names[node] = name
        flat.add_nodes_from([(name, _attributes(data))])
    flat.add_edges_from((names[a], names[b], _attributes(d)) for a, b, d in graph.edges(data=True))
    stream = io.BytesIO()
    nx.write_graphml_xml(flat, stream)
    return stream.getvalue()


def _attributes(data: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(_scalar(key)): _scalar(value) for key, value in data.items() if value is not None}


def _scalar(value: Any) -> str | int | float:
    value = json_value(value)
    if isinstance(value, str):
        return printable(value)  # XML cannot hold control characters
    if isinstance(value, float) or (isinstance(value, int) and -(1 << 63) <= value < 1 << 63):
        return value
    return json.dumps(value)


GRAPH_FORMATS: Mapping[str, Callable[[Any], bytes]] = {".graphml": graphml, ".json": node_link_json}
