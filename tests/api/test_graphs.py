import pickle

import networkx as nx
import pytest

import gfxflow
from tests.programs import address_of, big_function, drawn_addresses, svg_texts


def test_a_cfg_holds_every_instruction_once(tour):
    matmul = tour.function("matmul")
    graph = matmul.cfg()
    assert isinstance(graph, nx.DiGraph)
    held = [
        pair
        for _, b in graph.nodes(data=True)
        for pair in zip(b["addresses"], b["text"], strict=True)
    ]
    table = matmul.instructions()
    assert held == list(zip(table.address, table.text, strict=True))
    assert drawn_addresses(graph.draw().svg) == set(table.address)


@pytest.mark.parametrize("target", ["gfx942", "gfx1100", "gfx1250"])
def test_the_call_graph_is_the_sources(target):
    graph = gfxflow.load("sample:tour", target).call_graph()
    name = {node: text.partition("(")[0] for node, text in graph.nodes(data="demangled")}
    assert {(name[a], name[b]) for a, b in graph.edges} == {
        ("lengths", "length"),
        ("length", "square"),
        ("activate", "relu"),
        ("activate", "softsign"),
        ("validate", "report_fault"),
    }


def test_a_part_of_the_call_graph_is_chosen_by_a_short_name(tour):
    near = pickle.loads(pickle.dumps(tour)).call_graph().around("square")
    assert set(near) == {tour.function(name).name for name in ("square", "length", "lengths")}


def test_a_picture_marks_sites_callees_and_back_edges(tour):
    texts = svg_texts(tour.function("activate").cfg().draw().svg)
    assert {"✓ proven", "relu(float)", "softsign(float)", "call"} <= set(texts)
    assert "back edge" not in texts
    assert "back edge" in svg_texts(tour.function("saxpy").cfg().draw().svg)


def test_copies_of_a_graph_draw_the_same(tour):
    graph = tour.function("saxpy").cfg()
    for copy in (graph.copy(), graph.subgraph(graph), pickle.loads(pickle.dumps(graph))):
        assert copy._scene(False) == graph._scene(False)


def test_a_graph_that_a_user_has_changed_still_draws(tour):
    saxpy = tour.function("saxpy")
    for graph in (saxpy.cfg(), saxpy.dataflow(), tour.call_graph(), gfxflow.Graph()):
        graph.add_edge("mine", saxpy.address)
        assert {"mine", hex(saxpy.address)} <= set(svg_texts(graph.draw().svg))


def test_the_hottest_loop_is_the_inner_product(tour):
    matmul = tour.function("matmul")
    loops = matmul.loops()
    assert list(loops.depth) == [2, 2, 1]
    assert list(loops.parent) == [loops.header[2], loops.header[2], None]
    assert loops.instructions[0] > loops.instructions[1]
    inner = matmul.cfg().loop()
    assert [node for node in inner if isinstance(node, int)] == [loops.header[0]]
    assert {kind for _, kind in inner.nodes(data="kind")} == {"block", "elsewhere"}
    assert set(matmul.cfg().loop(loops.header[2])) > {loops.header[0], loops.header[1]}


def test_a_missing_loop_is_explained(tour):
    with pytest.raises(gfxflow.SelectionError, match=r"relu.*there is no loop"):
        tour.function("relu").cfg().loop()
    saxpy = tour.function("saxpy")
    with pytest.raises(gfxflow.SelectionError, match="is in no loop; choose from 0x"):
        saxpy.cfg().loop(saxpy.address)


def test_dominators_agree_with_networkx(tour):
    matmul = tour.function("matmul")
    expected = nx.immediate_dominators(matmul.cfg(), matmul.address)
    tree = matmul.dominators()
    assert set(tree.edges) == {(a, b) for b, a in expected.items() if a != b}
    assert hex(matmul.address) in svg_texts(tree.draw().svg)


def test_a_big_graph_says_what_is_folded():
    function = big_function()
    graph = function.cfg()
    scene = graph._scene(False)
    assert len(graph) > 200 > 50 > len(scene.boxes)
    assert sorted(block for box in scene.boxes for block in box.blocks) == sorted(graph)
    hidden = sum(len(box.blocks) for box in scene.boxes if len(box.blocks) > 1)
    svg = graph.draw().svg
    assert f"Folded: {hidden} blocks" in " ".join(svg_texts(svg))
    assert address_of(function, "v_mul_f32") in drawn_addresses(svg)  # in the hottest loop
    rows = [row for box in graph._scene(True).boxes for row in box.rows]
    assert [row.address for row in rows] == list(function.instructions().address)


@pytest.mark.parametrize("occurrence", [0, 1, 300, 598, 599])
def test_a_neighbourhood_shows_its_instruction_even_in_a_long_block(occurrence):
    function = big_function()
    address = address_of(function, "v_sub_f32", occurrence)
    scene = function.cfg().around(address, size=5)._scene(False)
    rows = [row for box in scene.boxes for row in box.rows]
    assert [row.address for row in rows if row.note == "◀"] == [address]
    assert sum(len(box.blocks) for box in scene.boxes) == 5
    folded = sum(int(row.text.split()[1]) for row in rows if row.address is None)
    assert f"{folded} instructions inside 1 long block" in scene.notes[0]


def test_dataflow_has_known_values_and_slices():
    text = "s_mov_b32 s0, 5\ns_mov_b32 s1, 7\ns_add_u32 s2, s0, 1\nv_mov_b32 v0, s2\ns_endpgm"
    function = gfxflow.assemble(text, "gfx942").function("snippet")
    five, seven, add, move, _ = function.instructions().address
    graph = function.dataflow()
    assert graph.nodes[add]["values"] == {"s2": "6"}
    assert set(graph.backward_slice(move)) == set(graph.backward_slice("v0")) == {five, add, move}
    assert set(graph.forward_slice(hex(seven))) == {seven}
    assert {"s2 = 6", "s0"} <= set(svg_texts(graph.forward_slice(five).draw().svg))


def test_a_big_dataflow_graph_says_what_is_left_out():
    scene = big_function().dataflow()._scene(False)
    assert len(scene.boxes) <= 100
    assert any("Left out" in note and "nodes" in note for note in scene.notes)


def test_pressure_marks_its_peak():
    text = "v_mov_b32 v1, 1\nv_mov_b32 v2, 2\nv_mov_b32 v3, 3\nv_fma_f32 v1, v1, v2, v3\n"
    function = gfxflow.assemble(text + "ds_write_b32 v1, v1\ns_endpgm", "gfx942").function(
        "snippet"
    )
    pressure = function.pressure()
    assert list(pressure.vgprs) == [0, 1, 2, 3, 1, 0]
    assert pressure.peak.address == address_of(function, "v_fma_f32")
    label = f"peak at {pressure.peak.address:#x}: v_fma_f32 v1, v1, v2, v3"
    assert label in svg_texts(pressure.draw().svg)
    assert pressure.draw().svg == function.pressure().draw().svg
    assert type(pressure.head(2)) is not gfxflow.Pressure


def test_an_explanation_is_a_graph_with_words(tour):
    activate = tour.function("activate")
    call = address_of(activate, "s_swappc_b64")
    explanation = tour.proof().explain(call)
    sources = {address_of(activate, "s_getpc_b64", n) for n in (0, 1)}
    assert sources <= nx.ancestors(explanation, call)
    assert sources | {call} <= drawn_addresses(explanation.draw().svg)
    assert f"{tour.function('relu').address:#x}" in str(explanation)
    with pytest.raises(gfxflow.SelectionError, match=f"{call:#x}"):
        tour.proof().explain(call + 1)


def test_the_sites_table_holds_plain_values():
    sites = list(gfxflow.load("sample:fallthrough").proof().sites.itertuples())
    assert [(s.function, s.kind, s.verdict) for s in sites] == [
        ("entry", "call", "assumed"),
        ("entry", "call", "assumed"),
        ("helper", "return", "unresolved"),
    ]
    assert (sites[0].reason, sites[0].blocker, sites[1].external) == (None, None, ("log_value",))
    assert (type(sites[2].reason), sites[2].blocker) == (str, sites[1].address)
