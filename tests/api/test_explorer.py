"""The explorer's side in Python: what it sends, how it answers, and what it saves."""

import json

import pytest
from IPython.core.formatters import DisplayFormatter

import gfxflow
from gfxflow.api.parts import WHOLE, Parts
from tests.programs import address_of, big_function, drawn_addresses, looping_function, svg_texts


def ask(explorer, **request):
    explorer._on_request(explorer, {"id": 1, **request}, [])
    return json.loads(json.dumps(explorer._answer))


def test_the_explorer_follows_its_address(tour):
    explorer = tour.explore("saxpy")
    assert (explorer.function, explorer.address) == (tour.function("saxpy"), None)
    call = address_of(tour.function("activate"), "s_swappc_b64")
    explorer.address = call
    assert explorer.function is tour.function("activate")
    (site,) = json.loads(json.dumps(explorer._facts))["sites"]
    assert [name for _, name in site["targets"]] == ["softsign(float)", "relu(float)"]
    with pytest.raises(gfxflow.SelectionError, match="no instruction starts at"):
        explorer.address = call + 1
    assert explorer.address == call
    assert "there is no picture" in ask(explorer, action="show", entry=call, part="x/9")["error"]
    with pytest.raises(Exception, match="choose from none, pressure, depth, class"):
        explorer.shade = "heat"


def test_the_explorer_opens_what_is_folded():
    function = big_function()
    explorer = function.explore()
    address = address_of(function, "v_add_f32", 20)
    assert address not in drawn_addresses(explorer._view["svg"])
    explorer.address = address
    assert address in drawn_addresses(explorer._view["svg"])


@pytest.mark.parametrize("open_rows", [10, 5_000])
def test_clicks_lead_to_every_instruction(monkeypatch, open_rows):
    monkeypatch.setattr("gfxflow.api.parts.OPEN_ROWS", open_rows)
    monkeypatch.setattr("gfxflow.view.cfg.MOST_BLOCKS", 20)
    monkeypatch.setattr("gfxflow.view.cfg.WHOLE_BLOCKS", 40)
    monkeypatch.setattr("gfxflow.view.cfg.OVERVIEW_BOXES", 8)  # so that folds hold folds
    function = looping_function()
    parts = Parts(function.cfg())
    keys = {part.key for part in parts.reachable(parts[WHOLE])}
    assert any(key.count("/") > 1 for key in keys)
    for address in function.instructions().address:
        home = parts.home(address)
        assert address in home.drawn
        assert home.key in keys
    for key in keys:  # a step back may come after the function's analysis was dropped
        assert Parts(parts.whole)[key].scene == parts[key].scene


def test_a_loop_is_drawn_whole_and_a_fold_says_what_it_holds(run, tmp_path):
    function = looping_function()
    (loop,) = function.loops().itertuples()
    assert len(drawn_addresses(function.cfg().loop().draw().svg)) == loop.instructions
    function._owner.save(tmp_path / "loop.co")
    status, out, err = run("cfg", tmp_path / "loop.co", "--loop", "hottest")
    assert (status, len(drawn_addresses(out)), err) == (0, loop.instructions, "")

    graph = function.cfg()
    folds = [box for box in graph._scene(False).boxes if len(box.blocks) > 1]
    for box in folds:
        texts = [text for block in box.blocks for text in graph.nodes[block]["text"]]
        counts = [row.text.split(" of ") for row in box.rows if " of " in row.text]
        assert counts
        assert all(int(n) == sum(text.split()[0] == op for text in texts) for n, op in counts)
    assert "⋯ 490 instructions folded: valu 100%" in svg_texts(graph.draw().svg)


def test_values_are_followed_on_demand(tour):
    explorer = tour.explore("saxpy")
    assert explorer._flows is None
    while ask(explorer, action="flows").get("working"):
        assert explorer._flows is None
    edges = set(zip(explorer._flows["writes"], explorer._flows["reads"], strict=True))
    graph = tour.function("saxpy").dataflow()
    assert edges == {(a if isinstance(a, int) else None, b) for a, b in graph.edges}
    explorer.address = tour.function("relu").address
    assert explorer._flows is None


def test_search_ranks_an_exact_name_first_and_finds_the_rest():
    def symbol(*arguments):
        return "_Z4sortI" + "".join(f"{len(name)}{name}" for name in arguments) + "Evv"

    filler = [f"Argument{n}" for n in range(70)]
    symbols = [symbol("Key", "Key"), symbol("Key"), symbol(*filler, "Needle"), "face", "surface"]
    text = "".join(
        f".globl {name}\n.type {name},@function\n{name}:\n"
        + "v_mov_b32 v0, 1.5\n" * (9 if name in (symbols[0], "surface") else 2)
        + "s_endpgm\n"
        for name in symbols
    )
    obj = gfxflow.assemble(text, "gfx942")
    explorer = obj.explore()

    def found(query):
        options = ask(explorer, action="search", query=query)["options"]
        return [option.get("entry", option.get("address")) for option in options]

    functions = [obj.function(name) for name in symbols]
    for function in functions:
        assert found(function.name)[0] == found(f" {function.demangled}\n")[0] == function.address
    assert functions[2].demangled.index("Needle") > 600
    assert found("needle SORT") == [functions[2].address]
    assert found("6needle") == [functions[2].address]
    assert found("")[:2] == [functions[0].address, functions[4].address]  # the longest
    second = functions[1].address + 8
    for query in (hex(second), f"{second:x}", str(second), hex(second + 4)):
        assert found(query) == [second]
    assert found("f" * 16) == found("f" * 99) == []


def test_the_widget_comes_with_a_still_picture(tour):
    explorer = tour.explore("saxpy")
    data = DisplayFormatter().format(explorer)[0]
    assert data["application/vnd.jupyter.widget-view+json"]["model_id"] == explorer.model_id
    assert data["text/plain"] == repr(explorer)
    assert tour.function("saxpy").cfg()._repr_mimebundle_().items() <= data.items()
    explorer.address = tour.function("matmul").pressure().peak.address
    around = explorer.function.cfg().around(explorer.address)
    assert around._repr_mimebundle_().items() <= DisplayFormatter().format(explorer)[0].items()


def test_save_refuses_an_input_and_another_format(tour, tmp_path):
    source = tmp_path / "object.html"
    tour.save(source)
    explorer = gfxflow.load(source).explore()
    for path, words in (
        (source, "it is an input"),
        (tmp_path / "page.svg", "saves as .html"),
        (tmp_path / "missing" / "page.html", "cannot write"),
    ):
        with pytest.raises(gfxflow.Error, match=words):
            explorer.save(path)
    assert (list(tmp_path.iterdir()), source.read_bytes()) == ([source], tour.data)
