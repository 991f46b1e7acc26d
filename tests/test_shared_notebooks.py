"""A notebook on its way to a colleague: exported with sanitising, or opened without trust."""

import re
from pathlib import Path

import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display
from IPython.utils.capture import capture_output
from nbconvert import HTMLExporter
from playwright.sync_api import expect
from traitlets.config import Config

import gfxflow
from tests.test_browser import browser, lab, page, pytestmark  # noqa: F401

NAME = "a$b$c"
PICTURES = 5


def notebook_of(things, folder):
    """Return a notebook with what IPython shows for each thing."""
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(folder))
    cells = []
    try:
        for thing in things:
            with capture_output() as shown:
                display(thing)
            outputs = [nbformat.v4.new_output("display_data", o.data) for o in shown.outputs]
            cells.append(nbformat.v4.new_code_cell("", outputs=outputs))
    finally:
        shell.restore_sys_module_state()
        InteractiveShell.clear_instance()
    kernel = {"name": "python3", "display_name": "Python 3"}
    return nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})


@pytest.fixture(scope="module")
def notebook(tour, tmp_path_factory):
    corpus = gfxflow.Corpus.read(Path(__file__).parent / "corpus" / "format-1")
    changed = gfxflow.diff("sample:bitop3-O0", "sample:bitop3-O2").function("select_bits")
    tables = [
        gfxflow.open("sample:tour").kernels(),
        corpus.kernels,
        gfxflow.load("sample:bad-descriptor").check(),
        tour.functions().head(1).assign(name=NAME),
        tour.proof().sites.groupby(["kind", "verdict"])[["address"]].agg(["min", "count"]),
    ]
    relu = tour.function("relu")
    pictures = [relu.cfg(), relu.pressure(), corpus.outcomes(), changed.draw(), relu.explore()]
    things = [*tables, tour, relu, tour.proof(), changed, *pictures]
    return notebook_of(things, tmp_path_factory.mktemp("ipython"))


def assert_whole(page, tour):  # noqa: F811
    images = page.locator(".jp-OutputArea-output img")
    expect(images).to_have_count(PICTURES)
    assert all(images.evaluate_all("all => all.map(i => i.naturalWidth > 200)"))
    text = "\n".join(page.locator(".jp-OutputArea-output").all_text_contents())
    assert not re.search(r"</?(style|th|tbody|thead|p|small|svg|details)\b|[{};]color", text)
    assert f"{tour.function('saxpy').address:#x}" in text and NAME in text
    widths = page.locator("table.gf-table").evaluate_all(
        "all => all.map(table => new Set([...table.rows].map(row => row.cells.length)).size)"
    )
    assert widths == [1] * 8


def test_the_sanitised_export_keeps_pictures_and_tables(notebook, page, tour, tmp_path):  # noqa: F811
    offline = dict.fromkeys(("mathjax_url", "require_js_url"), "data:,")
    html, _ = HTMLExporter(sanitize_html=True, **offline).from_notebook_node(notebook)
    (tmp_path / "export.html").write_text(html, "utf-8")
    page.goto((tmp_path / "export.html").as_uri())
    assert_whole(page, tour)
    expect(page.locator(".tex2jax_ignore", has_text=NAME)).to_have_count(1)


@pytest.mark.sweep
def test_an_untrusted_notebook_keeps_pictures_and_tables(notebook, lab, page, tour):  # noqa: F811
    nbformat.write(notebook, Path(lab["root_dir"], "sent.ipynb"))
    page.set_viewport_size({"width": 1366, "height": 9000})
    page.goto(f"{lab['url']}lab/tree/sent.ipynb?token={lab['token']}")
    expect(page.locator('.jp-OutputArea-output img[src^="data:image/png"]')).to_have_count(PICTURES)
    assert_whole(page, tour)
    assert page.locator("mjx-container").count() == 0
    outputs = page.locator(".jp-OutputArea-output")
    for number, heading in enumerate(["vgpr_spills", "vgpr_spills", "message"]):
        output = outputs.nth(number)
        cell, frame = (
            output.locator("td", has_text=heading).first.bounding_box(),
            output.bounding_box(),
        )
        assert cell["x"] + cell["width"] <= frame["x"] + frame["width"], heading
