import json

from gfxflow import samples
from gfxflow.api import lab
from tools.refresh_notebooks import NOTEBOOKS


def test_the_tour_is_copied_and_a_users_changes_are_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    first = lab.prepare(tmp_path / "tour", None)
    assert first.read_bytes() == NOTEBOOKS[0].read_bytes()
    assert sorted(path.name for path in first.parent.iterdir()) == [path.name for path in NOTEBOOKS]
    first.write_text("my notes")
    assert lab.prepare(first.parent, None).read_text() == "my notes"


def test_a_file_with_an_odd_name_is_loaded_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / 'it\'s "mine".co').write_bytes(samples.path("order-1").read_bytes())
    notebook = lab.prepare(tmp_path / "tour", 'it\'s "mine".co')
    monkeypatch.chdir(notebook.parent)
    names = {}
    for cell in json.loads(notebook.read_text())["cells"]:
        exec(cell["source"], names)
    assert names["obj"].data == samples.path("order-1").read_bytes()
