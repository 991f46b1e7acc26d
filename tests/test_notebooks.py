import re

import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

import gfxflow
from tools.refresh_notebooks import NOTEBOOKS, execute


def output_words(notebook) -> list[str]:
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    texts = (output.get("text") or output["data"]["text/plain"] for output in outputs)
    return re.findall(r"\w+", " ".join(texts))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_its_stored_outputs_are_current(path):
    assert output_words(execute(path)) == output_words(nbformat.read(path, 4)), "make notebooks"
    text = path.read_text(encoding="utf-8")
    assert "image/svg+xml" in text
    assert len(text) < 250_000
    assert not re.search(r"/(home|root|tmp|work|Users)/|site-packages", text)


@pytest.fixture
def shell(tmp_path):
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path))
    shell.run_line_magic("load_ext", "gfxflow")
    yield shell
    shell.restore_sys_module_state()
    InteractiveShell.clear_instance()


def test_the_magic_shows_graphs_and_the_proof(shell):
    with capture_output() as shown:
        shell.run_cell("%%amdgpu gfx942 obj\ns_call_b64 s[4:5], f\ns_endpgm\nf: s_setpc_b64 s[4:5]")
    assert [output.data["text/plain"] for output in shown.outputs] == [
        "<ControlFlowGraph of snippet: 3 nodes, 2 edges>",
        "<ControlFlowGraph of f: 2 nodes, 1 edge>",
        "<Proof proven: 1 call, 1 return>",
    ]
    assert isinstance(shell.user_ns["obj"], gfxflow.CodeObject)


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("%%amdgpu\ns_nop 0", "takes a target"),
        ("%%amdgpu gfx942\ns_nop 0\ns_bogus", "line 3,"),
        ("%%amdgpu gfx942\ns_nop 0\nv_mov_b32 v0, V1", "line 3, column 15: V1 is no register"),
    ],
)
def test_the_magic_explains_an_error_in_one_line(shell, cell, words):
    with capture_output() as shown:
        assert not shell.run_cell(cell).success
    (line,) = shown.stdout.splitlines()
    assert words in line


def test_an_error_reads_as_on_the_command_line(shell, run):
    with capture_output() as shown:
        shell.run_cell("import gfxflow; gfxflow.load('sample:tour')")
    assert shown.stdout == run("disasm", "sample:tour").err != ""
