"""What a scan holds, against the API's answers for single objects and against other readers."""

import hashlib
import io
import json
import os
import sys
import zipfile
from collections import Counter

import duckdb
import pandas as pd
import pytest

import gfxflow
from gfxflow.binary.assembler import assemble
from gfxflow.corpus.schema import DETAIL_TABLES, SIZE_COLUMNS
from tests.binary.builders import bundle, kernel_text, zipped
from tests.corpus.builds import built, contents, tree, variant
from tests.programs import HOSTILE_NAMES, hostile_bytes

WHEEL = "demo-1.0-py3-none-any.whl"


def records(table, columns):
    cells = table[list(columns)].astype(object)
    return cells.where(cells.notna(), None).to_numpy().tolist()


def test_every_path_has_its_outcome_and_reason(corpus):
    assert records(corpus.objects, ["name", "outcome", "reason"])[:7] == [
        [f"{WHEEL}::demo/lib.hsaco::amdgcnspirv", "unsupported", "spirv"],
        [f"{WHEEL}::demo/lib.hsaco::gfx900", "proven", None],
        [f"{WHEEL}::demo/lib.hsaco::gfx942", "unresolved", "unset-register"],
        ["loose/assumed.co", "assumed", "calling-convention"],
        ["loose/copy.co", "proven", None],
        ["loose/old.co", "unsupported", "unsupported-target"],
        ["loose/truncated.co", "error", "damaged"],
    ]
    assert list(corpus.objects.package[2:4]) == ["demo-1.0", "mixed"]
    counts = {"files": 7, "passed_over": 2, "objects": 11, "distinct_objects": 9}
    assert corpus.manifest["counts"] == counts
    assert Counter(corpus.manifest["outcomes"]) == Counter(corpus.objects.outcome)


def test_the_tables_agree_with_each_object_loaded_from_its_source(corpus):
    analysed = corpus.objects[corpus.objects.instructions.notna()]
    assert len(analysed) == 8
    for row in analysed.itertuples():
        obj = gfxflow.load(row.source)
        proof = obj.proof()
        assert (row.sha256, row.target, row.size) == (obj.sha256, obj.target, len(obj.data))
        assert (row.outcome, row.assumptions) == (proof.verdict, proof.assumptions)
        expected = {
            "functions": obj.functions(),
            "kernels": obj.kernels(),
            "sites": proof.sites,
            "problems": proof.problems,
            "findings": obj.check(),
        }
        own = {n: getattr(corpus, n).query(f"sha256 == '{row.sha256}'") for n in DETAIL_TABLES}
        for name, table in expected.items():
            apart = ["sha256", "external_addresses", "confirmed", "demangled"]
            apart += ["address", "line", "file"] * (name == "findings")
            columns = own[name].columns.drop(apart, errors="ignore")
            assert records(own[name], columns) == records(table, columns), name
            assert getattr(row, name) == len(table)
        counts = own["opcodes"].groupby("op")["count"].sum()
        assert counts.to_dict() == Counter(obj.instructions().op)
        mix = own["opcodes"].groupby("category")["count"].sum().drop("padding", errors="ignore")
        assert mix.sum() == obj.functions().instructions.sum()
        if set(obj.functions().kind) == {"kernel"}:
            assert dict(mix) == {c: obj.kernels()[f"{c}_count"].sum() for c in mix.index}
    assert len(corpus.findings) > 0


def test_sizes_are_those_of_the_sections(corpus, mixed):
    from elftools.elf.elffile import ELFFile

    (row,) = corpus.objects.query("name == 'samples/tour.hsaco::gfx942'").itertuples()
    elf = ELFFile(io.BytesIO(gfxflow.load(row.source).data))
    size = {section.name: section["sh_size"] for section in elf.iter_sections()}
    assert (row.code_size, row.metadata_size) == (size[".text"], size[".note"])
    assert row.symbol_size >= size[".symtab"] + size[".strtab"] + size[".dynsym"]
    assert row.data_size >= size[".rodata"]
    assert sum(getattr(row, column) for column in SIZE_COLUMNS) < row.size


def test_a_target_without_a_decoder_still_has_its_kernels(corpus):
    (row,) = corpus.objects.query("target == 'gfx700'").itertuples()
    assert (row.kernels, row.instructions) == (1, pd.NA)
    assert list(corpus.kernels.query("sha256 == @row.sha256").name) == ["k"]


def test_pandas_and_duckdb_read_the_files(stored, corpus):
    for name in ("objects", *DETAIL_TABLES):
        plain = pd.read_parquet(stored / f"{name}.parquet")
        assert list(plain.columns) == list(
            getattr(corpus, name).columns.drop("demangled", errors="ignore")
        )
        assert len(plain) == corpus.manifest["tables"][name]["rows"]
    query = f"""SELECT o.name, s.reason FROM '{stored}/objects.parquet' o
                JOIN '{stored}/sites.parquet' s USING (sha256) WHERE verdict = 'unresolved'"""
    assert duckdb.sql(query).fetchall() == [(f"{WHEEL}::demo/lib.hsaco::gfx942", "unset-register")]


def test_the_hashes_are_as_the_docs_define_them(stored, mixed):
    import pyarrow.parquet as pq

    def sha256(data):
        return hashlib.sha256(data).hexdigest()

    def of_values(values):
        texts = [json.dumps(value, separators=(",", ":"), sort_keys=True) for value in values]
        return sha256("".join(sorted(sha256(text.encode()) + "\n" for text in texts)).encode())

    manifest = json.loads((stored / "manifest.json").read_text())
    rows = {n: pq.read_table(stored / f"{n}.parquet").to_pylist() for n in manifest["tables"]}
    objects = rows.pop("objects")
    patch_columns = [key for key in objects[0] if key.startswith("patch_")]
    assert {row.pop(key) for row in objects for key in patch_columns} == {None}
    assert {row.pop("confirmed") for row in rows["sites"]} == {None}
    places = {row.pop(key) for row in rows["findings"] for key in ("address", "line", "file")}
    assert places == {None}
    files = sorted({row["name"].partition("::")[0] for row in objects})
    listing = "".join(f"{sha256((mixed / name).read_bytes())}  {name}\0" for name in files)
    left_out = ("source", "source_bytes", "package", "message")
    results = [{k: v for k, v in row.items() if k not in left_out} for row in objects]
    for name, table in rows.items():
        for key in {row["sha256"] for row in table}:
            results.append([name, key, [[*r.values()][1:] for r in table if r["sha256"] == key]])
    failed = [row for row in objects if row["outcome"] not in ("proven", "assumed")]
    assert manifest["sha256"] == {
        "inputs": sha256(listing.encode()),
        "results": of_values(results),
        "failures": of_values([row["name"], row["outcome"], row["reason"]] for row in failed),
    }
    for name, record in manifest["tables"].items():
        assert record["sha256"] == sha256((stored / f"{name}.parquet").read_bytes())


def test_the_hashes_do_not_depend_on_where_the_corpus_lies(corpus, mixed, tmp_path, in_process):
    moved = tree(tmp_path / "elsewhere", {})
    for path in mixed.rglob("*.*"):
        tree(moved, {str(path.relative_to(mixed)): path.read_bytes()})
    assert gfxflow.scan(moved, jobs=1).manifest["sha256"] == corpus.manifest["sha256"]


def test_identical_objects_are_analysed_once(tmp_path, in_process):
    same, other = built("proven"), built("assumed")
    files = {"a.co": same, "b/c.co": same, "d.zip": zipped({"e.co": same, "f.co": other})}
    corpus = gfxflow.scan(tree(tmp_path, files), jobs=1)
    assert sorted(in_process) == sorted([same, other])
    assert list(corpus.objects.name) == ["a.co", "b/c.co", "d.zip::e.co", "d.zip::f.co"]
    assert len(corpus.kernels) == 2


def test_inputs_that_overlap_give_each_path_once(tmp_path, monkeypatch, in_process):
    monkeypatch.chdir(tree(tmp_path, {"in/a.zip": zipped({"k.co": built("proven")}), "in/x": b"x"}))
    paths = ["in/a.zip::k.co", "./in/", "in", "in/a.zip", "in/x", "sample:tour::gfx942"]
    corpus = gfxflow.scan(paths, jobs=1)
    assert list(corpus.objects.source) == ["in/a.zip::k.co", "sample:tour::gfx942"]
    assert (corpus.manifest["counts"]["files"], corpus.manifest["counts"]["passed_over"]) == (2, 1)


def test_a_scan_does_not_scan_itself(tmp_path, monkeypatch, in_process):
    monkeypatch.chdir(tree(tmp_path, {"a.co": built("proven")}))
    assert list(gfxflow.scan(".", "out", 1).objects.source) == ["a.co"]
    first = contents(tmp_path / "out")
    assert gfxflow.scan(".", "out", 1).manifest["counts"]["passed_over"] == 0
    assert contents(tmp_path / "out") == first


def test_loops_pipes_and_dead_links_do_no_harm(tmp_path, in_process):
    folder = tree(tmp_path / "in", {"deep/a.co": built("proven"), "notes.txt": b"text"})
    (folder / "deep" / "up").symlink_to(folder)
    (folder / "self").symlink_to("self")
    (folder / "dead").symlink_to("nowhere")
    os.mkfifo(folder / "pipe")
    for paths in (folder, list(folder.iterdir())):
        assert list(gfxflow.scan(paths, jobs=1).objects.outcome) == ["proven"]


def test_damage_at_any_depth_is_one_row(tmp_path, in_process):
    good = built("proven")
    bad_crc = bytearray(zipped({"a.co": variant(good, 1), "b.co": good}, zipfile.ZIP_STORED))
    bad_crc[1000] ^= 1
    files = {
        "crc.zip": bytes(bad_crc),
        "cut.whl": zipped({"a.co": good})[:-30],
        "entry.hsaco": bundle({"gfx900": good, "gfx906": b"rubbish"}),
        "sections.co": good[:-600] + b"\xff" * 600,
    }
    folder = tree(tmp_path, files)
    for paths in (folder, [folder / name for name in files]):
        objects = gfxflow.scan(paths, jobs=1).objects
        errors = objects[objects.outcome == "error"]
        assert list(errors.name) == [
            "crc.zip::a.co",
            "cut.whl",
            "entry.hsaco::gfx906",
            "sections.co",
        ]
        assert set(errors.reason) == {"damaged"}
        assert not errors.message.str.contains(f"{tmp_path}|<object>").any()
        assert list(objects.outcome).count("proven") == 2


def test_a_bug_in_the_analysis_is_one_row(tmp_path, monkeypatch, in_process):
    monkeypatch.setattr("gfxflow.corpus.analysis.prove", lambda program: {}[object()])
    (row,) = gfxflow.scan(tree(tmp_path, {"a.co": built("proven")})).objects.itertuples()
    assert (row.outcome, row.reason) == ("error", "internal-error")
    assert row.message == "a bug in gfxflow: KeyError in <lambda> (test_scan.py)"


def test_rows_are_bounded_and_written_in_groups(tmp_path, monkeypatch, in_process):
    files = {f"{n}.co": built("proven", "k" * length) for n, length in enumerate((1, 2, 5000))}
    monkeypatch.setattr("gfxflow.corpus.analysis.MAX_DETAILS_SIZE", 5000)
    whole = gfxflow.scan(tree(tmp_path, files))
    assert list(whole.objects.outcome) == ["proven", "proven", "unsupported"]
    monkeypatch.setattr("gfxflow.corpus.writer._MOST_BYTES_HELD", 1)
    split = gfxflow.scan(tmp_path)
    assert split.manifest["tables"] != whole.manifest["tables"]
    assert split.manifest["sha256"] == whole.manifest["sha256"]
    assert split.sites.equals(whole.sites)


def test_problems_and_outside_targets_are_kept(tmp_path, in_process):
    bodies = {
        "far.co": "s_mov_b32 s0, 0x100\ns_mov_b32 s1, -1\ns_swappc_b64 s[30:31], s[0:1]\ns_endpgm",
        "word.co": ".long 0xffffffff\ns_endpgm",
    }
    files = {name: assemble(kernel_text(body=body), "gfx900") for name, body in bodies.items()}
    corpus = gfxflow.scan(tree(tmp_path, files), jobs=1)
    (external,) = gfxflow.load(files["far.co"]).proof().sites.external
    assert [[a % 2**64 for a in row] for row in corpus.sites.external_addresses] == [[*external]]
    assert records(corpus.problems, ["function", "code"]) == [["k", "undecodable-word"]]
    assert corpus.objects.reason[1] == "undecodable-word"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such names")
def test_hostile_names_are_stored_without_loss(tmp_path, in_process):
    names = [os.fsdecode(b"caf\xe9.co"), "caf\\xe9.co", "a\nb\x1b[2J::c|`.co", "größe.co"]
    folder = tree(tmp_path / os.fsdecode(b"\xff"), dict.fromkeys(names, hostile_bytes()))
    corpus = gfxflow.scan(folder, jobs=1)
    assert set(HOSTILE_NAMES) < set(corpus.functions.name)
    assert sorted(map(os.fsdecode, corpus.objects.source_bytes)) == sorted(
        str(folder / name) for name in names
    )
    assert gfxflow.compare(corpus, corpus).changes.empty


def test_no_code_at_all_gives_empty_tables(tmp_path, run):
    status, out, err = run("scan", tree(tmp_path / "in", {"a": b"a"}), "-o", tmp_path / "out")
    assert (status, err) == (0, "gfxflow: warning: no AMD GPU code was found\n")
    assert "0 files read, 1 passed over" in out
    assert gfxflow.Corpus.read(tmp_path / "out").objects.empty


def test_the_command_sums_up_and_gates(mixed, tmp_path, run, in_process):
    status, out, err = run("scan", mixed, "-o", tmp_path, "-j", 1)
    assert status == 0
    assert "11 code objects: " in out and "7 files read, 2 passed over; 9 distinct" in out
    assert err.startswith(f"gfxflow: {mixed}/loose/truncated.co: ") and err.count("\n") == 1
    status, out, _ = run("scan", mixed / WHEEL, "-o", tmp_path, "--json", "--fail-on", "unresolved")
    counts = {"proven": 1, "assumed": 0, "unresolved": 1, "unsupported": 1, "error": 0}
    assert (status, json.loads(out)) == (1, [{"package": "demo-1.0", "objects": 3, **counts}])
    assert run("scan", mixed / WHEEL, "-o", tmp_path, "--fail-on", "error").status == 0


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["missing.so"], "missing.so: No such file"),
        (["sample:tour::gfx9"], "there is no 'gfx9'"),
        (["sample:nope"], "no such sample"),
        (["sample:tour", "--jobs", "0"], "--jobs"),
        (["sample:tour", "--timeout", "0"], "timeout must be more than 0"),
        (["sample:tour", "--timeout", "nan"], "timeout must be more than 0"),
        (["sample:tour", "--scheduler", ""], "address is empty"),
        ([], "PATH"),
    ],
)
def test_a_bad_request_is_one_line_and_writes_nothing(arguments, complaint, tmp_path, run):
    status, out, err = run("scan", *arguments, "-o", tmp_path / "out")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert complaint in err
    assert not (tmp_path / "out").exists()


def test_a_terminal_gets_a_progress_bar(mixed, monkeypatch, in_process):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("gfxflow.view.progress._SECONDS_BETWEEN", 0)
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    gfxflow.scan(mixed, jobs=1, progress=False)
    assert terminal.getvalue() == ""
    gfxflow.scan(mixed, jobs=1)
    assert "11 objects, 8 analysed" in terminal.getvalue()


def test_a_notebook_gets_a_progress_bar_that_moves_inside_one_file(monkeypatch, in_process):
    import IPython.display

    shown = []

    class Handle:
        kernel = None

        def update(self, bundle, raw):
            shown.append(bundle["text/plain"])

    monkeypatch.setattr(IPython, "get_ipython", Handle)
    monkeypatch.setattr(IPython.display, "display", lambda *_, **__: Handle())
    monkeypatch.setattr("gfxflow.view.progress._SECONDS_BETWEEN", 0)
    gfxflow.scan("sample:tour", jobs=1)
    done = [int(text.partition("%")[0]) for text in shown[:-1]]
    assert done == sorted(done) and done[-1] == 100 and len(set(done)) >= 4
    assert shown[-1] == ""


def test_a_gate_fails_on_a_path_that_gave_nothing(tmp_path, run, in_process, monkeypatch):
    monkeypatch.chdir(tree(tmp_path, {"in/k.co": built("proven"), "i/notes": b"x", "in/k": b"x"}))

    def gated(*paths):
        status, _, err = run("scan", *paths, "-o", "out", "-j", 1, "--fail-on", "error")
        return status, [line.split(": ")[2] for line in err.splitlines()]

    assert gated("in", "in/k.co") == (0, [])
    assert gated("i") == (1, ["i"])
    assert gated("in/k.co", "in/k", "i") == (1, ["i", "in/k"])


def test_a_target_is_scanned_alone(tmp_path, run, in_process):
    folder = tree(tmp_path / "in", {"k.co": built("proven"), "cut.co": built("error")[:20]})
    corpus = gfxflow.scan(["sample:tour", folder], jobs=1, target="gfx942")
    assert list(corpus.objects.name) == ["cut.co", "sample:tour::gfx942"]
    assert len(in_process) == 1 and corpus.manifest["target"] == "gfx942"
    command = "scan", "sample:tour", folder / "k.co", "-o", tmp_path / "out", "-j", 1
    status, _, err = run(*command, "-t", "gfx942", "--fail-on", "error")
    assert status == 1 and "k.co: no code for gfx942" in err
    status, _, err = run(*command, "-t", "gfx9422")
    assert status == 2 and "choose from gfx900, gfx942, gfx1100, gfx1250" in err
