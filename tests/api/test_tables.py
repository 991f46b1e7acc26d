"""What a table shows is what it holds, whatever pandas has done to it."""

import io
import json
import math
import pickle
import random
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import gfxflow
from gfxflow.binary.assembler import assemble
from gfxflow.view.table import Table
from tests.programs import hostile_bytes

FORMAT_1 = Path(__file__).parents[1] / "corpus" / "format-1"
CALLS_OUT = "s_mov_b64 s[0:1], 0x7000\ns_swappc_b64 s[4:5], s[0:1]\ns_setpc_b64 s[30:31]"
KEY_KINDS = ("string", "boolean")


class Grid(HTMLParser):
    """The texts of a table's cells, by row."""

    def __init__(self, table):
        super().__init__()
        self.rows, self._inside = [], False
        self.feed(table._repr_html_())

    def handle_starttag(self, tag, attributes):
        if tag == "tr":
            self.rows.append([])
        elif tag == "td":
            self.rows[-1].append("")
            self._inside = True

    def handle_endtag(self, tag):
        self._inside &= tag != "td"

    def handle_data(self, data):
        if self._inside:
            self.rows[-1][-1] += data

    def column(self, heading):
        return [row[self.rows[0].index(heading)] for row in self.rows[1:]]


@pytest.fixture(scope="module")
def tables(tour):
    """One of each kind, by the expression that makes it."""
    samples = ["sample:tour", "sample:fallthrough", "sample:bad-descriptor"]
    corpus = gfxflow.scan(samples, jobs=1, progress=False)
    names = {
        "binary": gfxflow.open("sample:tour"),
        "obj": tour,
        "fn": tour.function("matmul"),
        "external": gfxflow.assemble(CALLS_OUT, "gfx942"),
        "bad": gfxflow.load("sample:bad-descriptor"),
        "hostile": gfxflow.load(hostile_bytes()),
        "diff": gfxflow.diff("sample:bitop3-O0", "sample:bitop3-O2"),
        "same": gfxflow.diff("sample:order-1", "sample:order-2"),
        "corpus": corpus,
        "comparison": gfxflow.compare(corpus, gfxflow.Corpus.read(FORMAT_1)),
    }
    members = {
        "binary": "table() kernels() grep(category='branch') grep(calls='*') grep('none')",
        "obj": "kernels() functions() instructions() arguments() descriptors() check() sections() "
        "symbols() relocations() notes() proof().sites proof().problems",
        "fn": "instructions() loops() pressure() bitwise()",
        "external": "proof().sites",
        "bad": "check()",
        "hostile": "functions() proof().sites",
        "diff": "functions builds function('select_bits').instructions() "
        "function('select_bits').after.bitwise()",
        "same": "functions",
        "corpus": "objects functions kernels sites problems opcodes findings outcomes() reasons() "
        "coverage() sizes() instruction_mix() resources() occupancy() largest_kernels()",
        "comparison": "transitions changes kernels",
    }
    texts = [f"{owner}.{member}" for owner, listed in members.items() for member in listed.split()]
    return {text: eval(text, names) for text in texts}


# A step is given a table, one of its numeric columns, and two columns to group by.
STEPS = {
    "left merge": lambda t, v, a, b: t[[a]].merge(t.iloc[:1], how="left", on=a),
    "self merge": lambda t, v, a, b: t.head(4).merge(t.head(4), on=a),
    "outer merge": lambda t, v, a, b: t.head(3).merge(t.tail(3)[[v, a]], how="outer", on=v),
    "pivot": lambda t, v, a, b: t.drop_duplicates([a, b]).pivot(index=a, columns=b, values=v),
    "pivot table": lambda t, v, a, b: t.pivot_table(v, a, b, aggfunc="max").reset_index(),
    "shift": lambda t, v, a, b: t.shift(),
    "shifted column": lambda t, v, a, b: t.assign(previous=t[v].shift()),
    "difference": lambda t, v, a, b: t.assign(address=t[v].diff()),
    "count": lambda t, v, a, b: t.groupby(a, as_index=False).count(),
    "group sizes": lambda t, v, a, b: t.groupby([v, a]).size().to_frame("end"),
    "first": lambda t, v, a, b: t.groupby(a).first().reset_index(),
    "named": lambda t, v, a, b: t.groupby(a).agg(least=(v, "min"), entry=(v, "count")),
    "two levels": lambda t, v, a, b: t.groupby(a)[[v]].agg(["max", "nunique"]),
    "rename": lambda t, v, a, b: t.rename(columns={v: a, a: v}),
    "index": lambda t, v, a, b: t.set_index([a, v]),
    "concat": lambda t, v, a, b: pd.concat([t.tail(2), t.head(2)]),
    "melt": lambda t, v, a, b: t.melt(a, v, var_name="which", value_name=f"{v}!"),
}


def number(text):
    return int(text, 16) if "0x" in text else float(text)


def is_number(value):
    return pd.api.types.is_number(value) and not pd.api.types.is_bool(value) and value == value


def assert_shown_as_held(table, addresses):
    """Compare cell by cell. No count or size in the samples is as large as an address."""
    rows, frame = Grid(table).rows[table.columns.nlevels :], pd.DataFrame(table)
    levels = [frame.index.get_level_values(n) for n in range(frame.index.nlevels)]
    held = [list(column) for column in (*levels, *(column for _, column in frame.items()))]
    assert len(rows) == len(frame)
    in_hex = 0
    for values, texts in zip(held, zip(*rows, strict=True), strict=bool(rows)):
        pairs = [(v, text) for v, text in zip(values, texts, strict=True) if is_number(v)]
        is_address = all(value in addresses for value, _ in pairs)
        for value, text in pairs:
            assert math.isclose(number(text), value, abs_tol=1e-6), (value, text)
            assert text.startswith("0x") == is_address, (value, text)
            in_hex += is_address
    printed = set(re.findall(r"0x[0-9a-f]+", repr(table)))
    assert {text for row in rows for text in row if re.fullmatch("0x[0-9a-f]+", text)} <= printed
    return in_hex


@pytest.mark.sweep
def test_every_shown_number_is_in_the_data(tables, tour):
    addresses = set(tour.instructions().address)
    starts = [
        tables["obj.functions()"],
        tables["obj.kernels()"][["name", "address", "vgprs", "occupancy_limit", "scratch"]],
        tables["fn.instructions()"][["address", "size", "op", "category"]].head(12),
        tables["fn.instructions()"].dropna(subset="target")[["block", "target", "op", "control"]],
        tables["fn.pressure()"].head(8),
        tables["fn.loops()"][["header", "depth", "parent", "reducible", "valu"]],
        tables["obj.proof().sites"][["address", "function", "kind", "verdict", "targets"]].head(9),
        tables["corpus.functions"].query(f"sha256 == '{tour.sha256}'").drop(columns="sha256"),
    ]
    chance, used, in_hex = random.Random(14), set(), 0
    with pd.option_context("display.max_rows", None, "display.max_columns", None):
        for _ in range(70):
            table = chance.choice(starts)
            plain = pd.DataFrame(table)
            for name in chance.sample(sorted(STEPS), 3):
                labels = [label for label in table.columns if isinstance(label, str)]
                numeric = [label for label in labels if table[label].dtype.kind in "if"]
                keys = [k for k in labels if pd.api.types.infer_dtype(table[k]) in KEY_KINDS]
                if not numeric or not keys or len(set(keys) | set(numeric)) < 3:
                    break
                value, key = chance.choice(numeric), chance.choice(keys)
                other = chance.choice([k for k in keys + numeric if k not in (value, key)])
                try:
                    plain = STEPS[name](plain, value, key, other)
                except (ValueError, pd.errors.MergeError):  # such as two columns of one name
                    break
                table = STEPS[name](table, value, key, other)
                pd.testing.assert_frame_equal(pd.DataFrame(table), plain)
                in_hex += assert_shown_as_held(table, addresses)
                used.add(name)
    assert used == set(STEPS) and in_hex > 300


def test_a_count_is_no_address_even_where_it_equals_one():
    text = "s_nop 0\n" * 4
    table = gfxflow.load(assemble(text, "gfx942", link=False))
    table = table.instructions()[["address", "op", "size"]]
    assert Grid(table).column("address") == ["0x0", "0x4", "0x8", "0xc"]
    for counted in (
        table.groupby("op").count(),
        table.groupby("op").agg({"address": "nunique"}),
        table.groupby("op").address.size().to_frame("address"),
        table.pivot_table("address", "op", aggfunc="count"),
        table.assign(address=table["size"]),
        table.assign(address=table.address.diff()),
        table[["size"]].rename(columns={"size": "address"}),
    ):
        assert "0x" not in repr(counted) + counted._repr_html_()


def test_an_address_and_a_distance_make_an_address(tour):
    table = tour.functions().head(1)
    start, size = table.address.item(), table["size"].item()
    table = table.assign(stop=table.address + table["size"])
    table["length"] = table.stop - table.address
    table["address"] += 1 << 40
    grid = Grid(pickle.loads(pickle.dumps(table)))
    cells = [grid.column(name) for name in ("stop", "length", "address")]
    assert cells == [[hex(start + size)], [str(size)], [hex(start + (1 << 40))]]
    assert repr(table.stop) == f"0    {start + size:#x}\nName: stop, dtype: int64"


def test_each_table_shows_its_addresses_in_hexadecimal(tables):
    names = r"address.*|header|parent|block|blocker|loop|target"
    with pd.option_context("display.max_columns", None):
        for text, table in tables.items():
            grid = Grid(table.head(20))
            for name in filter(re.compile(names).fullmatch, map(str, table.columns)):
                for value, cell in zip(table[name], grid.column(name), strict=False):
                    assert not is_number(value) or cell == hex(value), text


def test_an_address_column_is_plain_int64(tables):
    for text in ("obj.functions()", "obj.instructions()", "fn.pressure()", "corpus.sites"):
        address = tables[text].address
        assert address.dtype == "int64" and address.dtype == np.int64
        assert type(address.values) is np.ndarray and not (address.values & 3).any()
        assert type(address.iloc[0]) is np.int64


def test_the_rest_is_left_to_pandas(tour):
    table = tour.functions().assign(total=1163044.0, share=1 / 3)
    assert Grid(table).column("total")[0] == "1163044.0"
    for options in [
        ("display.float_format", "{:,.2f}".format),
        ("display.precision", 2),
        ("display.max_colwidth", 12),
        ("display.max_columns", 4),
        ("display.max_rows", 4),
    ]:
        with pd.option_context(*options):
            plain = pd.DataFrame(table).drop(columns="address")
            assert repr(table.drop(columns="address")) == repr(plain)
            rows = re.findall(r"<tr.*?</tr>", plain._repr_html_(), re.DOTALL)
            theirs = [re.findall(r"<t[dh]>(.*?)</t[dh]>", row) for row in rows]
            ours = Grid(table.drop(columns="address")).rows
            if "colwidth" in options[0]:
                assert max(len(cell) for row in ours[1:] for cell in row) == 12
            else:
                assert [row[3:] for row in ours] == [row[3:] for row in theirs]


def test_max_colwidth_can_show_a_whole_name(tour):
    name = tour.function("lengths").demangled
    assert name not in Grid(tour.kernels()).column("demangled")
    with pd.option_context("display.max_colwidth", None):
        assert name in Grid(tour.kernels()).column("demangled")


def test_long_names_can_be_told_apart():
    names = [
        f"void library::detail::{'deeply::' * 6}sort<{kind}>(int*)" for kind in ("int", "half")
    ]
    table = Table({"demangled": names})
    for text in (repr(table), " ".join(Grid(table).column("demangled"))):
        assert "sort<int>" in text and "sort<half>" in text


def test_the_columns_that_matter_are_not_left_out(tables):
    with pd.option_context("display.max_columns", 20):
        headings = Grid(tables["binary.kernels()"]).rows[0]
    assert {"vgpr_spills", "scratch", "occupancy", "..."} <= set(headings)
    assert len(headings) == 1 + 20 + 1
    findings = tables["bad.check()"]
    assert Grid(findings).column("message") == list(findings.message)


def test_every_table_goes_to_parquet_and_json(tables):
    for text, table in tables.items():
        before = pd.DataFrame(table).copy()
        stored = pq.read_table(io.BytesIO(table.to_parquet()))
        records = json.loads(table.to_json(orient="records"))
        assert stored.num_rows == len(records) == len(table), text
        for name, column in table.items():
            if column.dtype == "int64":
                assert stored[str(name)].to_pylist() == column.tolist(), text
                assert [record[str(name)] for record in records] == column.tolist(), text
        pd.testing.assert_frame_equal(pd.DataFrame(table), before)
    sites = pd.concat([tables["external.proof().sites"], tables["obj.proof().sites"]])
    stored = pd.read_parquet(io.BytesIO(sites.to_parquet())).external
    assert {type(item) for cell in sites.external for item in cell} == {str, int}
    spelled = [[i if isinstance(i, str) else hex(i) for i in cell] for cell in sites.external]
    assert list(map(list, stored)) == spelled


def test_cells_without_a_parquet_type_become_text():
    columns = {
        "note": [{1: b"\xff"}, "id", b"\x00\xfe"],
        "empty": [{}, {}, None],
        "mixed": [("f", 5), (), None],
        "huge": [1 << 70, 1, None],
        "path": ["a\udcff", "b", None],
    }
    table = Table(columns, dtype=object)
    assert pq.read_table(io.BytesIO(table.to_parquet())).to_pydict() == {
        "note": ['{"1": "ff"}', "id", "00fe"],
        "empty": ["{}", "{}", None],
        "mixed": [["f", "5"], [], None],
        "huge": [str(1 << 70), "1", None],
        "path": ["a\\udcff", "b", None],
    }
    first = json.loads(table.to_json(orient="records"))[0]
    assert (first["note"], first["huge"], first["path"]) == ({"1": "ff"}, 1 << 70, "a\\udcff")
    assert "a\\udcff" in repr(table[["path"]]) and "a\\udcff" in table._repr_html_()


def test_scan_tables_offer_demangled_names(tables, tour):
    for name, symbols in (("functions", "name"), ("kernels", "name"), ("sites", "function")):
        table = tables[f"corpus.{name}"].query(f"sha256 == '{tour.sha256}'")
        assert list(table.demangled) == [tour.function(n).demangled for n in table[symbols]]
    assert "demangled" in tables["corpus.findings"] and "demangled" in tables["corpus.problems"]


def test_a_summary_plots_its_own_figures(tables):
    mix = tables["corpus.instruction_mix()"]
    changed = mix.assign(total=mix.sum(axis="columns"))
    assert changed.draw().svg == mix.draw().svg
    del changed["valu"]
    assert "(without valu)" in changed.draw().svg
    part = mix.sort_values("valu").tail(1)
    drawn = part.draw().svg
    assert f">{part.to_numpy().sum():,}<" in drawn
    assert [target for target in mix.index if f">{target}<" in drawn] == list(part.index)
    for other in (mix / 1000, mix // 1000, mix.T, mix.describe(), mix[["valu"]]):
        assert not isinstance(other, gfxflow.Summary)
    reasons = tables["corpus.reasons()"].copy()
    del reasons["objects"]
    with pytest.raises(gfxflow.Error, match="without its columns objects"):
        reasons.draw()


def test_a_function_is_accepted_wherever_its_name_is(tour):
    saxpy, other = tour.function("saxpy"), gfxflow.load("sample:tour", "gfx1100")
    for obj in (tour, other):
        assert obj.function(saxpy) is obj.explore(saxpy).function is obj.function("saxpy")
        assert obj.arguments(saxpy).equals(obj.arguments("saxpy"))
        assert obj.descriptors(saxpy).equals(obj.descriptors("saxpy"))
        assert obj.directives(saxpy) == obj.directives("saxpy")
    calls = gfxflow.open("sample:tour").grep
    assert calls(calls=tour.function("relu")).equals(calls(calls="relu"))
    assert list(tour.call_graph().around(saxpy, 1)) == [saxpy.name]
    assert gfxflow.load("sample:tour", "gfx1100", saxpy).sha256 == other.sha256
    assert gfxflow.diff("sample:order-1", "sample:order-2").function(saxpy).name == saxpy.name
    namesake = gfxflow.assemble(".globl sax\n.type sax,@function\nsax: s_endpgm", "gfx942")
    for select in (tour.function, tour.arguments, tour.call_graph().around):
        with pytest.raises(gfxflow.SelectionError, match="'sax'"):
            select(namesake.function("sax"))
