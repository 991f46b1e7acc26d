"""The statistics, against SQL over the stored files, and their plots."""

import sys

import duckdb
import pandas as pd
import pytest

import gfxflow
from tests.corpus.builds import built, tree
from tests.programs import svg_texts

SUMMARIES = "outcomes reasons instruction_mix resources occupancy largest_kernels coverage sizes"


@pytest.fixture(scope="module")
def sql(stored):
    database = duckdb.connect()
    for path in stored.glob("*.parquet"):
        database.sql(f"CREATE VIEW {path.stem} AS FROM '{path}'")
    return lambda query: database.sql(query).fetchall()


def cells(table):
    return {(row, column, n) for column in table for row, n in table[column].items() if n}


@pytest.mark.parametrize("by", ["target", "package"])
def test_the_grouped_counts(by, corpus, sql):
    group = f"coalesce({by}, 'unknown')"
    once = f"(SELECT DISTINCT sha256, {by} FROM objects)"
    queries = {
        "outcomes": f"SELECT {group}, outcome, count(*) FROM objects",
        "instruction_mix": f"SELECT {by}, category, sum(count) FROM {once} NATURAL JOIN opcodes"
        " WHERE category != 'padding'",
        "occupancy": f"SELECT {by}, occupancy, count(*) FROM {once} NATURAL JOIN kernels",
    }
    for name, query in queries.items():
        assert cells(getattr(corpus, name)(by)) == set(sql(f"{query} GROUP BY ALL")), name
    sizes = corpus.sizes(by)
    query = f"SELECT {group}, coalesce(sum(size), 0), coalesce(sum(code_size), 0) FROM objects"
    found = zip(sizes.index, sizes.sum(axis="columns"), sizes["code"], strict=True)
    assert set(found) == set(sql(f"{query} GROUP BY ALL"))
    spread = corpus.resources("sgprs", by)[["kernels", "min", "median", "max"]]
    query = f"SELECT {by}, count(*), min(sgprs), quantile_disc(sgprs, 0.5), max(sgprs) FROM {once}"
    assert set(spread.itertuples()) == set(sql(f"{query} NATURAL JOIN kernels GROUP BY ALL"))


def test_coverage_lists_targets_from_the_oldest(corpus, sql):
    query = "SELECT target, package, count(*) FROM objects WHERE target IS NOT NULL GROUP BY ALL"
    assert cells(corpus.coverage()) == set(sql(query))
    targets = list(corpus.coverage().index)
    assert targets.index("gfx700") < targets.index("gfx942") < targets.index("gfx1100")


def test_the_largest_kernels(corpus, sql):
    largest = corpus.largest_kernels(3)
    query = "SELECT code_size FROM kernels WHERE code_size IS NOT NULL ORDER BY 1 DESC LIMIT 3"
    assert [(size,) for size in largest.code_size] == sql(query)
    first = largest.iloc[0]
    assert gfxflow.load(first["source"]).function(first["name"]).demangled == first["demangled"]


def test_reasons_are_ranked(tmp_path, in_process):
    files = {"a": built("error"), "b": built("unresolved"), "c": built("unresolved")}
    reasons = gfxflow.scan(tree(tmp_path, files | {"d": built("assumed")}), jobs=1).reasons()
    assert reasons.to_numpy().tolist() == [
        ["unset-register", "unresolved", 2, 2, str(tmp_path / "b")],
        ["damaged", "error", 1, 0, str(tmp_path / "a")],
    ]


@pytest.mark.parametrize("name", SUMMARIES.split())
def test_a_summary_is_a_dataframe_that_plots_itself(name, corpus, tmp_path, in_process):
    table = getattr(corpus, name)()
    assert isinstance(table, pd.DataFrame) and isinstance(table.head(), gfxflow.Summary)
    bundle = table._repr_mimebundle_()
    label = "unset-register" if name == "reasons" else "gfx942"
    assert any(label in text for text in svg_texts(bundle["image/svg+xml"]))
    nothing = getattr(gfxflow.scan(tree(tmp_path, {"text": b"x"})), name)()
    assert nothing.empty and "none" in svg_texts(nothing.draw().svg)


def test_many_and_hostile_packages_stay_text(tmp_path, in_process):
    names = ["<b>$\\x{$", *(f"p{n}" for n in range(60))]
    tree(tmp_path, dict.fromkeys(names, built("proven")))
    corpus = gfxflow.scan([tmp_path / name for name in names], jobs=1)
    texts = svg_texts(corpus.outcomes("package").draw().svg)
    assert names[0] in texts and "Outcomes by package (the 48 largest of 61)" in texts
    assert "&lt;b&gt;$" in corpus._repr_html_() and "<b>$" not in corpus._repr_html_()


def test_without_matplotlib_the_table_shows(corpus, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert corpus.outcomes()._repr_mimebundle_() == {}
    with pytest.raises(gfxflow.UnsupportedError, match="`lab` extra"):
        corpus.outcomes().draw()


def test_a_wrong_choice_lists_the_right_ones(corpus):
    with pytest.raises(gfxflow.SelectionError, match="choose from target, package"):
        corpus.outcomes("colour")
    with pytest.raises(gfxflow.SelectionError, match="choose from vgprs"):
        corpus.resources("name")
