"""Questions about a whole package: summary, kernels, their gates, jobs and progress."""

import gzip
import json
import os
import sys

import pytest

import gfxflow
from tests.programs import kernel_source, one_kernel


@pytest.fixture
def package(tmp_path):
    kernels = {
        "lean": {},
        "heavy": {"granted": 256, "vgpr_spill_count": 7, "sgpr_spill_count": 2},
        "tiled": {"granted": 128, "vgpr_spill_count": 3, "target": "gfx90a"},
    }
    for name, options in kernels.items():
        one_kernel(name, **options).save(tmp_path / f"{name}.co")
    return tmp_path


def names(run, *arguments):
    return [row["name"] for row in json.loads(run("kernels", *arguments, "--json").out)]


def test_a_summary_counts_and_names_the_worst(package, run):
    summary = gfxflow.open(package).summary()
    assert (summary.objects, summary.kernels, summary.targets) == (3, 3, {"gfx90a": 1, "gfx942": 2})
    assert summary.size == sum(path.stat().st_size for path in package.iterdir())
    assert (summary.spills, summary.scratch, summary.low_occupancy) == (2, 0, 1)
    assert [(k["name"], k["spills"]) for k in summary.worst["spills"]] == [
        ("heavy", 9),
        ("tiled", 3),
    ]
    assert run("summary", package).out == f"{summary}\n"
    assert json.loads(run("summary", package, "--json").out)[0]["worst"] == summary.worst
    (compiler,) = gfxflow.open("sample:spilling").summary().compilers
    assert "clang" in compiler and compiler.encode() in gfxflow.load("sample:spilling").data


def test_a_summary_says_what_it_does_not_know(package, run):
    one_kernel("written", vgpr_spill_count=None).save(package / "written.co")
    (package / "empty.hsaco").touch()
    status, out, err = run("summary", package)
    assert status == 2 and "empty.hsaco" in err
    assert "1 unreadable" in out and "2 kernels; not known for 1" in out


def test_kernels_is_one_table_to_filter_and_sort(package, run):
    assert names(run, package) == gfxflow.open(package).kernels().name.tolist()
    assert names(run, package, "--sort", "spills") == ["heavy", "tiled", "lean"]
    assert names(run, package, "--sort", "occupancy:desc", "--top", 1) == ["lean"]
    assert names(run, package, "--where", "granted > 8 and target != 'gfx942'") == ["tiled"]
    lines = run("kernels", package, "--where", "code_size > 0", "--top", 2).out.splitlines()
    assert len(lines) == 4 and "code_size" in lines[0]
    assert lines[-1] == "the first 2 of 3 that match, of 3 kernels in 3 code objects"


@pytest.mark.parametrize(
    ("options", "status", "said"),
    [
        (["--fail-if", "spills > 9"], 0, ""),
        (["--fail-if", "spills > 0", "--top", 0], 1, "2 kernels: heavy on gfx942; tiled on gfx90a"),
        (["--fail-if", "lds > 0", "--fail-if", "occupancy < 4"], 1, "1 kernel: heavy"),
        (["--fail-if", "spills > 0", "--where", "name == 'lean'"], 0, ""),
        (["--fail-if", "spills > 0", "--where", "name == 'laen'"], 2, "nothing to judge"),
        (["--fail-if", "dynamic_lds > 0"], 2, "cannot be judged, as dynamic_lds is null"),
        (["--fail-if", "lds > 0", "--where", "dynamic_lds > 0"], 0, "leaves out 3 kernels"),
        (["--fail-if", "spills > 0", "--where", "dynamic_lds > 0"], 2, "cannot be judged"),
        (["--fail-if", "spils > 0"], 2, "did you mean spills"),
        (["--fail-if", "spills > 0", "--show", "arguments"], 2, "need the resources"),
        (["--sort", "spills:up"], 2, "spills:asc or spills:desc"),
    ],
)
def test_the_gate_on_kernels(package, run, options, status, said):
    outcome = run("kernels", package, *options)
    assert outcome.status == status and said in outcome.err and bool(said) == bool(outcome.err)


@pytest.mark.parametrize(
    "gate",
    [
        ["kernels", "--fail-if", "spills > 0"],
        ["check", "--fail-on", "error"],
        ["prove", "--fail-on", "unresolved"],
    ],
    ids=lambda gate: gate[0],
)
def test_a_gate_fails_by_name_on_a_path_that_yields_nothing(run, tmp_path, gate):
    gfxflow.assemble(".data\n.long 1", "gfx942").save(path := tmp_path / "stub.co")
    status, _, err = run(*gate, path)
    assert status == 2 and f"{path}: holds no" in err
    assert run(gate[0], path).status == 0


@pytest.mark.parametrize("command", [["prove"], ["kernels", "--csv"]], ids=lambda words: words[0])
def test_jobs_change_nothing(package, run, command):
    data = bytearray(one_kernel().data)
    data[48] = 0x20  # a target that cannot be decoded
    (package / "old.co").write_bytes(data)
    (package / "empty.hsaco").touch()
    alone = run(*command, package)
    assert alone.status == 2 and "tiled" in alone.out
    assert run(*command, package, "-j", 2) == alone


def test_extract_and_diff_show_progress(package, run, monkeypatch, tmp_path_factory):
    monkeypatch.setattr("gfxflow.view.progress._QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "of 3 files" in run("extract", package, "-o", tmp_path_factory.mktemp("out")).err
    assert "of 3 code objects" in run("diff", package, package).err


def test_slow_work_shows_progress_on_a_terminal_alone(package, run, monkeypatch):
    monkeypatch.setattr("gfxflow.view.progress._QUIET_SECONDS", 0)
    quiet = run("summary", package)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    watched = run("summary", package)
    assert quiet.err == "" and "of 3 code objects" in watched.err and watched.out == quiet.out


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("x.hsaco", bytes(4096), "zeros"),
        ("x.co", b"\x7fEL", "truncated"),
        ("x.hipfb", b"__CLANG_OFF", "truncated"),
        ("x.hsaco", b"\n<!DOCTYPE html><p>Not found", "web page"),
        ("x.hsaco.gz", gzip.compress(b"", mtime=0), "empty"),
        ("x.amdgcn", b"", "empty"),
        ("x.whl", b"", "empty"),
        ("x.s", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_gate_passes_on_what_stands_for_code(package, run, name, data, cause):
    gate = ["kernels", package, "--fail-if", "scratch > 0"]
    (package / "another-language.co").write_text("define flow greeting")
    assert run(*gate).status == 0
    (package / name).write_bytes(data)
    status, _, err = run(*gate)
    assert status == 2 and name in err and cause in err


def test_compare_passes_no_gate_on_kernels_that_were_not_read(package, run, tmp_path_factory):
    before, after = (tmp_path_factory.mktemp("scan") / "out" for _ in range(2))
    run("scan", package, "-o", before, "-j", 1)
    (package / "heavy.co").write_bytes(b"")
    run("scan", package, "-o", after, "-j", 1)
    assert run("compare", before, before, "--fail-on", "spills").status == 0
    status, _, err = run("compare", before, after, "--fail-on", "spills")
    assert status == 1 and "heavy.co: the file is empty" in err


@pytest.mark.parametrize("name", ["outer.inc", "inner.inc"])
def test_what_assembly_includes_is_an_input(run, tmp_path, name):
    texts = {"k.s": f'.include "outer.inc"\n{kernel_source()}', "inner.inc": ".set size, 1\n"}
    texts["outer.inc"] = '.include "inner.inc"\n'
    for file, text in texts.items():
        (tmp_path / file).write_text(text)
    status, _, err = run("ls", tmp_path / "k.s", "-o", tmp_path / name)
    assert status == 2 and "will not replace" in err
    assert (tmp_path / name).read_text() == texts[name]


@pytest.mark.parametrize("command", ["extract", "scan"])
def test_a_dash_is_no_folder(package, run, monkeypatch, command):
    monkeypatch.chdir(package)
    assert run(command, "lean.co", "-o", "-").status == 2 and not (package / "-").exists()


def test_a_scan_says_that_it_cannot_read_a_pipe(run, tmp_path):
    reader, writer = os.pipe()
    with open(reader), open(writer, "w"):
        for source in ("-", f"/dev/fd/{reader}"):
            status, _, err = run("scan", source, "-o", tmp_path / "out")
            assert status == 2 and "cannot read a pipe" in err


@pytest.mark.parametrize("command", ["ls", "extract"])
def test_a_lone_object_must_have_the_function_too(package, run, command):
    arguments = [command, package / "lean.co", "-o", package / "out", "-f"]
    assert "no function matches 'heavy'" in run(*arguments, "heavy").err
    assert run(*arguments, "lean").status == 0
