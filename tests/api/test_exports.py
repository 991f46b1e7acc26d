"""Graphs and pictures as files for other programs."""

import json
import sys
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pytest
from PIL import Image

import gfxflow
from gfxflow.view import raster
from gfxflow.view.text import printable
from tests.programs import HOSTILE_NAMES, hostile_bytes


def test_every_graph_saves_as_graphml_and_json(tour, tmp_path):
    fn, proof = tour.function("matmul"), tour.proof()
    graphs = [fn.cfg(), fn.cfg().loop(), fn.dataflow(), fn.dominators(), tour.call_graph()]
    graphs += [proof.explain(proof.sites.address[0]), proof.value_graph()]
    graphs += gfxflow.diff("sample:bitop3-O0", "sample:bitop3-O2").function("select_bits").cfgs()
    for graph in graphs:
        graph.save(tmp_path / "g.json")
        graph.save(tmp_path / "g.graphml")
        data = nx.node_link_graph(json.loads((tmp_path / "g.json").read_text()), edges="edges")
        xml = nx.read_graphml(tmp_path / "g.graphml")
        assert (list(data), list(data.edges)) == (list(graph), list(graph.edges))
        assert set(xml.edges) == {(str(tail), str(head)) for tail, head in graph.edges}
        for node, attributes in graph.nodes(data=True):
            assert data.nodes[node].keys() == attributes.keys()
            for key, value in attributes.items():
                if isinstance(value, str | int):
                    assert xml.nodes[str(node)][key] == data.nodes[node][key] == value
                elif key in ("addresses", "text"):
                    assert json.loads(xml.nodes[str(node)][key]) == data.nodes[node][key]
                    assert data.nodes[node][key] == list(value)


def test_names_stay_text_and_nodes_stay_apart(tmp_path):
    graph = gfxflow.load(hostile_bytes()).call_graph()
    graph.add_nodes_from([16, "16", (1, 2)], weight=np.float32(0.5))
    graph.save(tmp_path / "g.graphml")
    read = nx.read_graphml(tmp_path / "g.graphml")
    assert len(read) == len(graph) and read.nodes["16"]["weight"] == 0.5
    assert set(map(printable, HOSTILE_NAMES)) <= set(read)
    assert "script" not in {
        e.tag.rpartition("}")[2] for e in ElementTree.parse(tmp_path / "g.graphml").iter()
    }
    graph.save(tmp_path / "g.json")
    nodes = json.loads((tmp_path / "g.json").read_text())["nodes"]
    assert [node["id"] for node in nodes if node["id"] in HOSTILE_NAMES] == HOSTILE_NAMES


def test_the_command_writes_a_graph(run, tour, tmp_path):
    assert run("cfg", tour.source, "-f", "saxpy", "-o", tmp_path / "g.graphml").status == 0
    assert list(nx.read_graphml(tmp_path / "g.graphml", int)) == list(tour.function("saxpy").cfg())


def test_a_png_has_the_pictures_colours_and_text(tour, tmp_path, monkeypatch):
    picture = tour.function("relu").cfg().draw()
    picture.save(tmp_path / "g.png")
    pixels = np.asarray(Image.open(tmp_path / "g.png").convert("L"))
    assert f' width="{pixels.shape[1]}" height="{pixels.shape[0]}"' in picture.svg
    assert np.median(pixels) > 240 and (pixels[15:40] < 80).sum() > 100  # paper, and the title
    monkeypatch.setattr(raster, "MOST_PIXELS", 10_000)
    tour.function("relu").cfg().save(tmp_path / "g.png")
    assert 9_000 < np.prod(Image.open(tmp_path / "g.png").size) < 10_500


def test_without_the_raster_library_a_picture_is_svg_alone(tour, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "resvg_py", None)
    picture = tour.function("relu").cfg().draw()
    assert list(picture._repr_mimebundle_()) == ["image/svg+xml"]
    with pytest.raises(gfxflow.Error, match="`lab` extra"):
        picture.save(tmp_path / "g.png")
