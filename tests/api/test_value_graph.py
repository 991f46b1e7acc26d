import json
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import pytest

import gfxflow
from tests.programs import hostile_bytes, svg_texts


def tour():
    return gfxflow.load("sample:tour", target="gfx942")


def test_the_ancestors_of_a_return_are_the_calls_that_it_returns_to():
    proof = tour().proof()
    graph, sites = proof.value_graph(), proof.sites
    assert (sites.columns[-1], sites.confirmed.dtype, sites.confirmed.all()) == (
        "confirmed",
        bool,
        True,
    )
    for site in sites.itertuples():
        places = [value.place for value in graph.nodes[site.address]["values"]]
        assert places == [*site.targets, *site.external]
        ancestors = [graph.nodes[node] for node in nx.ancestors(graph, site.address)]
        links = {data["address"] + 4 for data in ancestors if data["kind"] == "link"}
        assert links == (set(site.targets) if site.kind == "return" else set())
        assert len(graph.provenance(hex(site.address))) == len(ancestors) + 1
    with pytest.raises(gfxflow.SelectionError, match="no node 0x4"):
        graph.provenance(4)


def test_each_graph_is_the_callers_own():
    proof = tour().proof()
    with ThreadPoolExecutor(4) as threads:
        first, *others = threads.map(lambda _: proof.value_graph(), range(4))
    assert all(list(other.edges(data=True)) == list(first.edges(data=True)) for other in others)
    first.add_edge("mine", next(iter(first)))
    assert "mine" in svg_texts(first.draw().svg)
    first.clear()
    assert nx.utils.graphs_equal(proof.value_graph(), others[0])


@pytest.mark.parametrize("sample", ["sample:fallthrough", "sample:spilling", None])
def test_it_draws_and_saves(sample, tmp_path):
    graph = gfxflow.load(sample or hostile_bytes()).proof().value_graph()
    assert "Reaching values" in svg_texts(graph.draw().svg)
    for suffix in ("svg", "html", "dot"):
        graph.save(tmp_path / f"values.{suffix}")


def test_only_a_proof_pays_for_the_second_analysis(monkeypatch):
    monkeypatch.setattr("gfxflow.proof.confirmation.confirm", None)
    obj = tour()
    obj.functions(), obj.call_graph(), obj.function("saxpy").cfg()


def test_the_command_and_the_card_say_what_is_confirmed(run):
    (record,) = json.loads(run("prove", "sample:fallthrough", "--json").out)
    assert [site["confirmed"] for site in record["sites"]] == [True, True, False]
    assert "2 of 3" in gfxflow.load("sample:fallthrough").proof()._repr_html_()
