"""What objects show in a notebook, and that a symbol's name is only ever text."""

import csv
import io
import json
import sys
from html.parser import HTMLParser

import pygraphviz
import pytest

import gfxflow
from gfxflow.view.text import printable
from tests.programs import HOSTILE_NAMES, address_of, hostile_bytes, svg_texts


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def shown(thing) -> Page:
    bundle = thing._repr_mimebundle_() if hasattr(thing, "_repr_mimebundle_") else {}
    return Page(bundle.get("image/svg+xml") or thing._repr_html_())


def test_each_object_shows_its_facts(tour):
    length = tour.function("length")
    call = address_of(length, "s_swappc_b64")
    for thing, words in [
        (gfxflow.open("sample:tour"), ["gfx1250", "3 code objects"]),
        (tour, ["5 kernels", "matmul", "proven"]),
        (length, [hex(length.address), "2 calls", "square(float)"]),
        (length.cfg(), ["v_writelane_b32", "✓ proven"]),
        (length.instructions(), [hex(call), "s_swappc_b64"]),
        (length.pressure(), ["peak at 0x"]),
        (tour.proof(), [hex(call), "report_fault", "length(float, float)"]),
        (tour.proof().explain(call), [f"The call at {call:#x}", "s_getpc_b64"]),
    ]:
        text = shown(thing).text
        assert [word for word in words if word not in text] == [], thing


def test_addresses_are_integers_in_data_and_hexadecimal_on_display(tour):
    sites = tour.proof().sites.query("kind == 'call'").head(1)
    address, (target,) = sites.address.iloc[0], sites.targets.iloc[0]
    sites = sites[["address", "targets"]]
    for text in (repr(sites), shown(sites).text, repr(sites.set_index("address"))):
        assert hex(address) in text
        assert hex(target) in text
        assert str(address) not in text
    assert str(address) in sites.to_csv()


def test_a_long_table_shows_its_ends(tour):
    table = tour.instructions()
    for text in (repr(table), shown(table).text):
        assert f"{len(table):,} rows" in text
        assert hex(table.address.iloc[-1]) in text
    assert "valu" in shown(table.groupby(["category", "format"]).agg({"size": ["sum"]})).text


def test_a_long_name_is_shortened_and_whole_on_hover():
    name = "_ZN7library6detail6reduceI" + "".join(f"9Argument{c}" for c in "ABCDEFGHIJ") + "EEvPf"
    obj = gfxflow.assemble(f".globl {name}\n.type {name},@function\n{name}: s_endpgm", "gfx942")
    function = obj.function("reduce")
    for page in (shown(obj.functions()), shown(function)):
        assert "ArgumentJ>" not in page.text
        assert "reduce<ArgumentA, " in page.text
        assert ("title", function.demangled) in page.attributes


def test_without_matplotlib_pressure_shows_its_table(tour, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    pressure = tour.function("relu").pressure()
    assert "table" in shown(pressure).tags
    with pytest.raises(gfxflow.Error, match="`lab` extra"):
        pressure.draw()


def test_hostile_names_stay_text_in_html():
    obj = gfxflow.load(hostile_bytes())
    assert list(obj.functions().name)[1:] == HOSTILE_NAMES
    script = obj.function(HOSTILE_NAMES[0])
    things = [obj, obj.functions(), obj.proof(), obj.proof().sites, obj.call_graph()]
    things += [obj.function("main"), obj.function("main").cfg(), script, script.cfg()]
    for thing in [*things, script.dataflow(), script.pressure()]:
        page = shown(thing)
        assert HOSTILE_NAMES[0] in page.text
        assert not {"script", "img"} & set(page.tags)
        assert "\x1b" not in page.text + repr(thing)


def test_hostile_names_stay_text_in_pictures(tmp_path):
    obj = gfxflow.load(hostile_bytes())
    expected = set(map(printable, HOSTILE_NAMES))
    assert expected <= set(svg_texts(obj.call_graph().draw().svg))
    obj.call_graph().save(tmp_path / "calls.dot")
    redrawn = pygraphviz.AGraph(str(tmp_path / "calls.dot")).draw(format="svg", prog="dot")
    assert expected <= set(svg_texts(redrawn.decode()))
    formula = obj.function(HOSTILE_NAMES[4])
    assert f"Register pressure: {formula.name}" in svg_texts(formula.pressure().draw().svg)


def test_hostile_names_stay_text_in_the_commands(run, tmp_path):
    path = tmp_path / "hostile.co"
    path.write_bytes(hostile_bytes())
    for command in (["prove"], ["disasm"], ["cfg", "-f", "nothing"]):
        _, out, err = run(command[0], path, *command[1:])
        assert all(printable(name) in out + err for name in HOSTILE_NAMES)
        assert (out + err).replace("\n", "").replace("\t", "").isprintable()
    (record,) = json.loads(run("prove", path, "--json").out)
    assert {site["function"] for site in record["sites"]} == {"main", *HOSTILE_NAMES}
    cells = {
        row["function"] for row in csv.DictReader(io.StringIO(run("prove", path, "--csv").out))
    }
    assert "'=SUM(A1:A9)" in cells
    assert HOSTILE_NAMES[2] in cells
    assert run("cfg", path, "-f", "main", "-o", tmp_path / "page.html").status == 0
    assert Page((tmp_path / "page.html").read_text()).tags.count("script") == 2  # data and code
