import csv
import io
import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import gfxflow
from gfxflow import samples
from tests.programs import address_of, drawn_addresses, svg_texts

TOUR = "sample:tour::gfx942"
GFXFLOW = [sys.executable, "-m", "gfxflow"]


def test_ls_gives_the_same_rows_in_each_format(run):
    records = json.loads(run("ls", "sample:tour", "--json").out)
    assert [record["target"] for record in records] == ["gfx942", "gfx1100", "gfx1250"]
    sources = [record["source"] for record in records]
    rows = csv.DictReader(io.StringIO(run("ls", "sample:tour", "--csv").out))
    assert [row["source"] for row in rows] == sources
    assert [line.split()[-1] for line in run("ls", "sample:tour").out.splitlines()[1:]] == sources


def test_kernels_covers_every_object_that_matches(run):
    records = json.loads(run("kernels", "sample:tour", "-f", "matmul", "--json").out)
    assert [(r["target"], r["lds"]) for r in records] == [
        (target, 2 * 16 * 64 * 4) for target in ("gfx942", "gfx1100", "gfx1250")
    ]


@pytest.mark.parametrize("target", ["gfx942", "gfx1100", "gfx1250"])
def test_disasm_lists_each_instruction_with_its_address_and_bytes(run, target, monkeypatch):
    monkeypatch.setattr("gfxflow.view.listing._CHUNK", 37)
    obj = gfxflow.load("sample:tour", target)
    out = run("disasm", obj.source).out
    lines = re.findall(r"^\t(.*?) *// ([0-9A-F]{12}):((?: [0-9A-F]{8})+)", out, re.MULTILINE)
    table = obj.instructions()
    assert [(text, int(at, 16)) for text, at, _ in lines] == list(
        zip(table.text, table.address, strict=True)
    )
    words = [bytes.fromhex(word)[::-1] for _, _, encoding in lines for word in encoding.split()]
    assert b"".join(words) == obj._image.code_sections[0].data
    for function in obj.functions().itertuples():
        assert f"\n{function.address:016x} <{function.name}>:\n" in out


def test_disasm_of_a_function_names_branch_targets(run, tour):
    saxpy = tour.function("saxpy")
    out = run("disasm", TOUR, "-f", "saxpy").out
    assert out.count("\n\t") == len(saxpy.instructions())
    assert f"<{saxpy.name}+{saxpy.loops().header[0] - saxpy.address:#x}>" in out
    records = json.loads(run("disasm", TOUR, "-f", "saxpy", "--json").out)
    assert [record["address"] for record in records] == list(saxpy.instructions().address)


def test_prove_prints_a_record_for_each_object(run, tour):
    record = json.loads(run("prove", "sample:tour", "--json").out)[0]
    assert list(record) == ["source", "target", "verdict", "sites", "problems", "protected"]
    assert record["protected"] == list(tour.proof().protected)
    assert [site["address"] for site in record["sites"]] == list(tour.proof().sites.address)
    assert run("prove", "sample:tour").out.endswith("3 code objects: 3 proven\n")
    assert len(run("prove", TOUR, "-f", "length", "--csv").out.splitlines()) == 1 + 3


@pytest.mark.parametrize(
    ("source", "gate", "status"),
    [
        ("sample:fallthrough", [], 0),
        ("sample:fallthrough", ["--fail-on", "unresolved"], 1),
        ("sample:fallthrough", ["--fail-on", "assumed"], 1),
        ("sample:bitop3-O2", ["--fail-on", "unresolved"], 0),
        ("sample:bitop3-O2", ["--fail-on", "assumed"], 1),
        (TOUR, ["--fail-on", "assumed"], 0),
    ],
)
def test_the_gate(run, source, gate, status):
    assert run("prove", source, *gate).status == status


def test_a_damaged_object_never_passes_the_gate(run, tmp_path):
    with zipfile.ZipFile(tmp_path / "p.zip", "w") as archive:
        archive.writestr("a.co", samples.path("order-1").read_bytes()[:900])
        archive.write(samples.path("order-1"), "b.co")
    status, out, err = run("prove", tmp_path / "p.zip", "--fail-on", "unresolved")
    assert (status, err.count("\n")) == (2, 1)
    assert "a.co" in err
    assert "b.co: proven" in out


def test_explain_prints_and_draws(run, tour, tmp_path):
    call = address_of(tour.function("activate"), "s_swappc_b64")
    status, out, _ = run("prove", TOUR, "--explain", hex(call), "-o", tmp_path / "why.svg")
    assert status == 0
    assert out.startswith(str(tour.proof().explain(call)))
    assert out.index("s_getpc_b64 s[") < out.index("s_cselect_b32 s") < out.index("s_swappc_b64 s[")
    assert call in drawn_addresses((tmp_path / "why.svg").read_text())


def test_cfg_draws_a_function_or_a_part(run, tour):
    header = tour.function("matmul").loops().header[0]
    hottest = run("cfg", TOUR, "-f", "matmul", "--loop", "hottest").out
    assert min(drawn_addresses(hottest)) == header
    assert run("cfg", TOUR, "--loop", hex(header)).out == hottest
    around = run("cfg", TOUR, "--around", hex(tour.function("matmul").pressure().peak.address)).out
    assert "◀" in svg_texts(around)
    assert run("cfg", TOUR, "-f", "matmul", "--around", "peak").out == around


@pytest.mark.parametrize("command", ["ls", "kernels", "disasm", "cfg", "prove", "lab"])
@pytest.mark.parametrize("kind", ["missing", "empty", "truncated", "foreign", "host"])
def test_a_bad_file_gets_one_line(run, tmp_path, command, kind):
    path = tmp_path / "input"
    contents = {
        "empty": b"",
        "truncated": samples.path("tour").read_bytes()[:60],
        "foreign": b"\x89PNG\r\n\x1a\n" + bytes(100),
        "host": Path(sys.executable).read_bytes(),
    }
    if kind in contents:
        path.write_bytes(contents[kind])
    status, out, err = run(command, path)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith(f"gfxflow: {path}")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("disasm sample:tour", "gfx942, gfx1100, gfx1250"),
        ("prove sample:tour --target gfx1", "gfx942, gfx1100, gfx1250"),
        (f"cfg {TOUR}", "choose a --function from saxpy"),
        (f"cfg {TOUR} -f len", "2 functions match"),
        (f"kernels {TOUR} -f nothing", "saxpy"),
        (f"cfg {TOUR} -f relu -o x.gif", "choose from .svg, .png, .html, .dot"),
        (f"ls {TOUR} -o no/such/folder", "cannot write"),
        (f"prove {TOUR} --explain here", "not an address"),
        (f"prove {TOUR} --explain 0x1", "0x1"),
        (f"prove {TOUR} --json --csv", "exclude each other"),
        (f"prove {TOUR} --fail-on never", "'unresolved', 'assumed'"),
        ("ls sample:nothing", "fallthrough"),
        ("ls", "SOURCE"),
        ("list", "ls, kernels"),
    ],
)
def test_a_bad_request_gets_one_line(run, line, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, err = run(*line.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err
    assert list(tmp_path.iterdir()) == []


def test_a_failure_leaves_the_output_file_as_it_was(run, tmp_path):
    (path := tmp_path / "out.txt").write_text("before")
    assert run("prove", TOUR, "-f", "nothing", "-o", path).status == 2
    assert ([*tmp_path.iterdir()], path.read_text()) == ([path], "before")
    assert run("prove", TOUR, "-o", path).out == ""
    assert path.read_text() == run("prove", TOUR).out


@pytest.mark.parametrize(
    ("command", "source", "needed"),
    [
        ("prove", "sample:bad-descriptor", set()),
        ("prove", TOUR, {"networkx"}),
        ("disasm", TOUR, set()),
    ],
)
def test_a_command_imports_no_heavy_library(command, source, needed):
    line = [sys.executable, "-X", "importtime", *GFXFLOW[1:], command, source]
    report = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    imported = set(re.findall(r"\| +(\w+)$", report, re.MULTILINE))
    assert "numpy" in imported
    heavy = {"pandas", "networkx", "pyarrow", "rich", "graphviz", "matplotlib"}
    assert imported & heavy == needed


@pytest.mark.parametrize(("line", "status"), [("disasm", 0), ("prove --fail-on assumed", 141)])
def test_a_closed_pipe_is_quiet_and_passes_no_gate(line, status):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*GFXFLOW, *line.split(), TOUR], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (status, b"")


def test_output_does_not_depend_on_the_hash_seed(tmp_path):
    script = f"""
import gfxflow
from gfxflow.cli.main import main
main(["prove", "sample:tour", "--json"])
main(["cfg", "{TOUR}", "-f", "length", "-o", "page.html"])
print(open("page.html", encoding="utf-8").read().encode())
obj = gfxflow.load("{TOUR}")
print(obj.call_graph().draw().svg.encode())
"""
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=tmp_path, env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in ("1", "2")
    }
    assert len(outputs) == 1
