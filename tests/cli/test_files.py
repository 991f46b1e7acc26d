"""Pipes, `extract`, outputs that must not replace an input, and the status when writing fails."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

import gfxflow
from gfxflow.binary import blobs
from tests.binary import builders as b

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs links, pipes and /dev/full")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    Path("in/a.co").write_bytes(b.code_object())
    Path("p.zip").write_bytes(b.zipped({"a.co": b.code_object()}))


def shell(line, **options):
    command = line.replace("gfxflow", f"'{sys.executable}' -m gfxflow")
    return subprocess.run(command, shell=True, capture_output=True, text=True, **options)


@pytest.mark.parametrize(
    "line",
    [
        *(f"{name} in/a.co -o in/a.co" for name in ("ls", "kernels", "prove", "check", "bitwise")),
        "disasm in/a.co -o in/../in/./a.co",
        "disasm in/a.co -o missing/../in/a.co",
        "disasm soft.svg -o in/a.co",
        "cfg in/a.co -o soft.svg",
        "disasm in/a.co -o hard",
        "disasm p.zip::a.co -o p.zip",
        "ls in -o in/a.co",
        "ls in -o hard",
        "diff p.zip in/a.co -o in/a.co",
        "compare in in -o in/a.co",
        "scan p.zip -o p.zip",
        "extract p.zip -o p.zip",
    ],
)
def test_an_output_never_replaces_an_input(run, line):
    os.symlink("in/a.co", "soft.svg")
    os.link("in/a.co", "hard")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    status, _, err = run(*line.split())
    assert (status, err.count("\n")) == (2, 1) and "will not replace it" in err
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_other_outputs_are_written(run):
    Path("old").write_text("old")
    assert run("ls", "in", "-o", "old").status == run("ls", "in", "-o", "in/new").status == 0
    assert Path("old").read_text() == Path("in/new").read_text()


def test_the_archive_behind_a_host_is_an_input(run):
    Path("lib.so").write_bytes(b.kpack_host("lib.so", "a.kpack"))
    Path("a.kpack").write_bytes(b.kpack({"lib.so#0": {"gfx900": b.code_object()}}))
    assert "will not replace" in run("ls", "lib.so", "-o", "a.kpack").err
    with pytest.raises(gfxflow.Error, match="will not replace"):
        gfxflow.load("lib.so").save("a.kpack")


def test_save():
    obj = gfxflow.load("p.zip::a.co")
    os.chdir("in")
    obj.save("p.zip")
    assert Path("p.zip").read_bytes() == b.code_object()
    with pytest.raises(gfxflow.Error, match="will not replace"):
        obj.save("../p.zip")


def test_extract_keeps_every_name_inside_the_folder(run):
    names = ["../../up", "/abs/olute", "..", "a/b", "a_b", "A_B", "c:\\d", "\n-x", "n" * 999]
    members = {name: b.code_object() + bytes([n]) for n, name in enumerate(names)}
    Path("p.zip").write_bytes(b.zipped(members | {"cut.co": b.code_object()[:99]}))
    status, out, err = run("extract", "p.zip", "-o", "deep/out", "--json")
    assert status == 2 and "cut.co" in err
    files = [Path(row["file"]) for row in json.loads(out)]
    assert [file.read_bytes() for file in files] == list(members.values())
    assert set(files) == set(Path("deep/out").iterdir())
    assert len({file.name.lower() for file in files}) == len(names)


def test_extract_selects_and_replaces_only_its_own(run):
    assert run("extract", "sample:tour", "-t", "gfx942", "-f", "relu", "-o", "out").status == 0
    (file,) = Path("out").iterdir()
    assert file.read_bytes() == gfxflow.load("sample:tour", "gfx942").data
    file.unlink()
    file.symlink_to("../elsewhere")
    assert "not a regular file" in run("extract", "sample:tour", "-o", "out").err
    assert not Path("elsewhere").exists()
    assert "it is an input" in run("extract", "in/a.co", "-o", "in").err


def test_standard_input():
    assert shell("cat p.zip | gfxflow ls -").stdout.endswith(" -::a.co\n")
    assert "s_endpgm" in shell("echo s_endpgm | gfxflow disasm - -t gfx900").stdout
    assert "will not replace" in shell("gfxflow ls - -o p.zip < p.zip").stderr
    assert "not a pipe or a file" in shell("gfxflow ls - <&-").stderr


def piped(data):
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[data], daemon=True).start()
    return "pipe"


def test_a_named_pipe():
    assert gfxflow.load(piped(Path("p.zip").read_bytes()) + "::a.co").data == b.code_object()


def test_standard_output_is_appended_to():
    shell("echo earlier > in/log; gfxflow ls in -o /dev/stdout >> in/log")
    assert Path("in/log").read_text().startswith("earlier\ntarget")


@pytest.mark.parametrize(
    "line", ["ls in >&-", "ls in >/dev/full", "ls in -o /dev/stdout >&-", "--version >/dev/full"]
)
def test_a_failed_write_is_status_2_with_one_line(line):
    done = shell(f"gfxflow {line}")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def test_a_failed_message_keeps_the_status():
    assert shell("gfxflow ls nothing 2>/dev/full").returncode == 2


def test_no_room_for_temporary_files(run, monkeypatch):
    monkeypatch.setattr(blobs, "SPILL_FROM_SIZE", 9)
    Path("k.s").write_text("s_endpgm")
    for source in ("k.s", piped(b.code_object())):
        with monkeypatch.context() as patch:
            patch.setattr(tempfile, "tempdir", "p.zip")
            status, _, err = run("ls", source, "-t", "gfx900")
        assert (status, err.count("\n")) == (2, 1) and f"{source}: cannot write a temp" in err
