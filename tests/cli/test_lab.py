import json

import pytest

import gfxflow
from gfxflow import samples
from gfxflow.cli import jupyter
from tools.refresh_notebooks import NOTEBOOKS


def test_the_tour_is_copied_and_a_users_changes_are_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    first = jupyter.prepare(tmp_path / "tour", None)
    assert first.read_bytes() == NOTEBOOKS[0].read_bytes()
    assert sorted(path.name for path in first.parent.iterdir()) == [path.name for path in NOTEBOOKS]
    first.write_text("my notes")
    assert jupyter.prepare(first.parent, None).read_text() == "my notes"


def test_a_file_with_an_odd_name_is_loaded_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / 'it\'s "mine".co').write_bytes(samples.path("order-1").read_bytes())
    notebook = jupyter.prepare(tmp_path / "tour", 'it\'s "mine".co')
    monkeypatch.chdir(notebook.parent)
    assert cells_run(notebook)["obj"].data == samples.path("order-1").read_bytes()


def cells_run(notebook):
    names = {}
    for cell in json.loads(notebook.read_text())["cells"]:
        exec(cell["source"], names)
    return names


def test_a_file_opens_on_its_summary_and_its_worst_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    notebook = jupyter.prepare(tmp_path, "sample:spilling")
    (summary,) = json.loads(notebook.read_text())["cells"][0]["outputs"]
    assert "30 registers" in summary["data"]["text/html"]
    assert cells_run(notebook)["explorer"].function.demangled.startswith("matmul")


def test_each_target_has_its_own_notebook(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    for target in "gfx1100", "gfx1250":
        names = cells_run(jupyter.prepare(tmp_path, "sample:tour", target))
        assert set(names["kernels"].target) == {target}
    with pytest.raises(gfxflow.SelectionError, match="choose from gfx942"):
        jupyter.prepare(tmp_path, "sample:tour", "gfx90a")


def test_a_file_without_kernels_opens_too(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    names = cells_run(jupyter.prepare(tmp_path, "sample:bitop3-O2"))
    assert names["explorer"].function.name == "select_bits"
