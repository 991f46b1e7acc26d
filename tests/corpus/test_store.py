"""Stored scans: verified when read, replaced in one step, and readable for ever."""

import json
import os
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import gfxflow
from gfxflow.corpus import manifest, store
from gfxflow.corpus.schema import TABLES, arrow_schema
from tests.corpus.builds import contents, tree

# Written by gfxflow 0.1.0. It is never made anew: every release must open it as it is.
FORMAT_1 = Path(__file__).with_name("format-1")


@pytest.fixture
def copy(stored, tmp_path):
    return Path(shutil.copytree(stored, tmp_path / "copy"))


def edit_manifest(folder, seal=False, **changes):
    content = json.loads((folder / "manifest.json").read_text()) | changes
    if seal:
        del content["checksum"]
    data = manifest.sealed(content) if seal else json.dumps(content).encode()
    (folder / "manifest.json").write_bytes(data)


def test_a_scan_of_format_1_opens(corpus):
    old = gfxflow.Corpus.read(FORMAT_1)
    assert old.manifest["version"] == 1
    assert old.objects.set_index("name").outcome["loose/assumed.co"] == "assumed"
    for table in ("objects", "functions", "kernels", "sites", "problems", "opcodes", "findings"):
        assert len(getattr(old, table)) == old.manifest["tables"][table]["rows"] > 0
    assert old.outcomes().to_numpy().sum() == 12
    assert gfxflow.compare(old, corpus).transitions.to_numpy().sum() == 11


def test_no_column_of_format_1_is_dropped_or_retyped(stored):
    for path in FORMAT_1.glob("*.parquet"):
        promised, written = pq.read_schema(path), pq.read_schema(stored / path.name)
        assert list(written)[: len(promised)] == list(promised)
        assert written.equals(arrow_schema(path.stem))


@pytest.mark.parametrize("table", TABLES)
def test_a_changed_or_missing_table_is_named(table, copy):
    path = copy / f"{table}.parquet"
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    for damaged in (data, data[:-1]):
        path.write_bytes(damaged)
        with pytest.raises(gfxflow.FormatError, match=f"{table}.parquet: damaged or edited"):
            gfxflow.Corpus.read(copy)
    path.unlink()
    with pytest.raises(gfxflow.Error, match=f"{table}.parquet: cannot read: No such file"):
        gfxflow.Corpus.read(copy)


def test_a_newer_format_is_refused_by_name_and_not_replaced(copy, run):
    edit_manifest(copy, version=2, tables=None)
    before = contents(copy)
    with pytest.raises(gfxflow.UnsupportedError, match="gfxflow-scan format version 2"):
        gfxflow.Corpus.read(copy)
    for arguments in (["compare", copy, copy], ["scan", "sample:tour", "-o", copy]):
        status, _, err = run(*arguments)
        assert status == 2 and "format version 2" in err
    assert contents(copy) == before


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"outcomes": {}}, "does not match its checksum"),
        ({"version": "1"}, "no format version"),
        ({"format": "other"}, "not the manifest of a gfxflow scan"),
        ({"seal": True, "tables": {"objects": 1}}, "`tables` is missing or malformed"),
        ({"seal": True, "inputs": [None]}, "`inputs` is missing or malformed"),
    ],
)
def test_an_edited_manifest_is_refused(changes, complaint, copy):
    edit_manifest(copy, **changes)
    with pytest.raises(gfxflow.FormatError, match=f"manifest.json: .*{complaint}"):
        gfxflow.Corpus.read(copy)


@pytest.mark.parametrize("data", [b"", b"[]", b"\xff\xfe{", b"[" * 100_000])
def test_a_manifest_that_is_none_is_refused(data, copy):
    (copy / "manifest.json").write_bytes(data)
    with pytest.raises(gfxflow.FormatError, match=r"manifest\.json: "):
        gfxflow.Corpus.read(copy)


def test_a_sealed_table_of_the_wrong_kind_is_refused(copy):
    tables = json.loads((copy / "manifest.json").read_text())["tables"]
    shutil.copy(copy / "opcodes.parquet", copy / "objects.parquet")
    edit_manifest(copy, seal=True, tables=tables | {"objects": tables["opcodes"]})
    with pytest.raises(gfxflow.FormatError, match="does not have the columns"):
        gfxflow.compare(copy, copy)


def test_what_is_no_scan_is_refused(tmp_path):
    tree(tmp_path, {"file": b"x", "begun/.gfxflow/journal": b""})
    cases = {"": "no manifest.json", "file": "not a scan", "no": "No such", "begun": "not finished"}
    for name, complaint in cases.items():
        with pytest.raises(gfxflow.Error, match=complaint):
            gfxflow.Corpus.read(tmp_path / name)


@pytest.mark.parametrize("name", ["manifest.json", "objects.parquet"])
def test_somebody_elses_file_is_not_replaced(name, tmp_path):
    with pytest.raises(gfxflow.Error, match=f"{name}: will not replace it"):
        gfxflow.scan("sample:tour", tree(tmp_path, {name: b'{"mine": 1}'}))
    assert os.listdir(tmp_path) == [name]


def test_a_place_that_cannot_be_written_is_an_error(tmp_path):
    tree(tmp_path, {"file": b"x"})
    for out in ("file", "file/below"):
        with pytest.raises(gfxflow.Error, match=f"{out}: cannot write"):
            gfxflow.scan("sample:tour", tmp_path / out)


def test_two_scans_cannot_share_a_folder(tmp_path):
    with store.destination(tmp_path), pytest.raises(gfxflow.Error, match="another scan"):
        gfxflow.scan("sample:tour", tmp_path)


def test_saving_writes_the_same_files_beside_any_others(corpus, stored, tmp_path):
    corpus.save(tree(tmp_path, {"notes.txt": b"mine"}))
    assert contents(tmp_path) == contents(stored) | {"notes.txt": b"mine"}
    assert not (tmp_path / store.WORK).exists()


def test_a_corpus_outlives_its_folder(copy, corpus):
    opened = gfxflow.Corpus.read(copy)
    shutil.rmtree(copy)
    assert opened.sites.equals(corpus.sites)


@pytest.mark.parametrize("had_one", [True, False])
def test_the_folder_holds_a_whole_scan_at_every_step(had_one, corpus, tmp_path, monkeypatch):
    """A copy taken before each step is what a kill at that moment would leave."""
    old, out, moments = gfxflow.Corpus.read(FORMAT_1), tmp_path / "out", []
    if had_one:
        old.save(out)

    def watched(function):
        def call(*arguments, **options):
            moments.append(Path(shutil.copytree(out, tmp_path / str(len(moments)))))
            return function(*arguments, **options)

        return call

    with monkeypatch.context() as patch:
        for name in ("fsync", "rename", "replace", "rmdir"):
            patch.setattr(os, name, watched(getattr(os, name)))
        corpus.save(out)
    seen = []
    for moment in moments:
        try:
            seen.append(gfxflow.Corpus.read(moment).manifest)
        except gfxflow.FormatError as error:
            assert "has not finished" in str(error) and not contents(moment)
            seen.append(None)
        old.save(moment)
        assert contents(moment) == contents(FORMAT_1)
    turn = seen.index(corpus.manifest)
    assert 0 < turn < len(seen) - len(TABLES)
    assert seen == [old.manifest if had_one else None] * turn + [corpus.manifest] * len(seen[turn:])


def test_a_full_disk_leaves_the_older_scan(copy, stored, monkeypatch, in_process):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(gfxflow.Error, match="cannot write: No space left"):
        gfxflow.scan("sample:tour", copy, jobs=1)
    assert contents(copy) == contents(stored)
