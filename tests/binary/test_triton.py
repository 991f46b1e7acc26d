import json
import pickle
import shutil

import pytest

import gfxflow
from tests.programs import kernel_source, one_kernel

LAUNCH = json.dumps({"num_warps": 4, "triton_version": "3.5.0", "shared": 32768, "name": "k"})
GATE = ["--fail-if", "occupancy < 2"]


@pytest.fixture
def entry(tmp_path):
    (folder := tmp_path / "cache" / "ABC").mkdir(parents=True)
    (folder / "k.hsaco").write_bytes(one_kernel().data)
    (folder / "k.amdgcn").write_text(kernel_source())
    (folder / "k.json").write_text(LAUNCH)
    return folder


def launches(source, **options):
    return gfxflow.open(source).kernels(**options)[["dynamic_lds", "occupancy"]].values.tolist()


def test_an_entry_is_one_kernel_with_the_lds_of_its_json(entry, tmp_path):
    archives = [shutil.make_archive(tmp_path / "a", kind, entry) for kind in ("zip", "gztar")]
    files = [entry / "k.hsaco", entry / "k.amdgcn", f"{archives[0]}::k.hsaco"]
    for source in (entry.parent, *archives, *files):
        assert launches(source) == [[32768, 2]], source
    assert launches(entry, lds=0) == [[0, 8]]
    assert gfxflow.open(entry).summary().compilers == {"Triton 3.5.0": 1}


def test_assembly_that_is_not_the_binary_s_is_listed(entry):
    (entry / "k.amdgcn").write_text(kernel_source(target="gfx950"))
    assert gfxflow.open(entry).targets == ["gfx942", "gfx950"]


def test_the_json_is_found_from_another_folder_or_process(entry, monkeypatch):
    monkeypatch.chdir(entry)
    binary = gfxflow.open("k.hsaco")
    monkeypatch.chdir(entry.parent)
    assert pickle.loads(pickle.dumps(binary[0])).kernels().dynamic_lds.item() == 32768


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_json_may_have_been_saved_on_windows(entry, encoding):
    (entry / "k.json").write_text(LAUNCH, encoding)
    assert launches(entry) == [[32768, 2]]


@pytest.mark.parametrize(
    "text", [LAUNCH[:-9], f"// a\n{LAUNCH}", LAUNCH.replace("32768", '"32768"')]
)
def test_no_gate_passes_on_damaged_json(entry, run, text):
    (entry / "k.json").write_text(text)
    status, _, err = run("kernels", entry, *GATE)
    assert status == 2 and "k.hsaco: the LDS that a launch adds is not counted" in err
    assert run("check", entry, "--fail-on", "warning").status == 1
    assert run("kernels", entry, "--lds", 0, *GATE).status == 0
    with pytest.warns(UserWarning, match="not counted"):
        assert gfxflow.open(entry).summary().unread == {"partly damaged": 1}


def test_only_triton_s_json_is_an_input(entry, run):
    command = ["kernels", entry / "k.hsaco", *GATE, "--json", "-o", entry / "k.json"]
    assert run(*command).status == 2 and (entry / "k.json").read_text() == LAUNCH
    (entry / "k.json").write_text("")
    assert [run(*command) for _ in range(2)] == [(0, "", "")] * 2


@pytest.fixture
def other(entry, tmp_path):
    return shutil.copytree(entry, tmp_path / "other" / "ABC")


def test_diff_counts_the_lds_of_the_launch(entry, other, run):
    (other / "k.json").write_text(LAUNCH.replace("32768", "65536"))
    diff = gfxflow.diff(entry, other)
    row = diff.functions.iloc[0]
    assert (diff.verdict, row.changes) == ("changed", "lds 32768 → 65536, occupancy 2 → 1")
    assert row.settings == "dynamic LDS 32768 → 65536"
    assert "Triton 3.5.0" in diff.markdown()
    assert "occupancy 2 → 1" in run("diff", entry, other, "-f", "k").out
    assert run("diff", entry, other, "--fail-on", "occupancy").status == 1
    assert run("diff", other, entry, "--fail-on", "occupancy").status == 0


def test_entries_with_the_same_code_are_paired_by_their_launch(entry, tmp_path):
    for folder, size in {"a/1": "1024", "a/2": "2048", "b/3": "2048", "b/4": "1024"}.items():
        copy = shutil.copytree(entry, tmp_path / folder)
        (copy / "k.json").write_text(LAUNCH.replace("32768", size))
    assert gfxflow.diff(tmp_path / "a", tmp_path / "b").verdict == "identical"


def test_diff_passes_no_gate_on_a_launch_that_it_lacks(entry, other, run):
    (other / "k.json").write_text(LAUNCH[:-9])
    status, _, err = run("diff", entry, other, "--fail-on", "changed")
    assert status == 2 and "k.hsaco: the JSON beside it cannot be read" in err
    (other / "k.json").unlink()
    diff = gfxflow.diff(entry, other)
    assert diff.verdict == "identical" and "dynamic LDS of 1 kernel" in diff.notes[0]
    assert diff.functions.lds_change.tolist() == [0]
    for narrowed in ([], ["-f", "k"]):
        status, _, err = run("diff", entry, other, *narrowed, "--fail-on", "lds")
        assert status == 1 and "dynamic LDS is not known" in err


def test_either_form_of_an_entry_is_the_same_kernel(entry, other, run, tmp_path):
    (other / "k.hsaco").unlink()
    assert gfxflow.diff(entry, other).functions.status.tolist() == ["identical"]
    (other / "k.amdgcn").write_text(kernel_source(granted=256))
    for folder, out in ((entry, "before"), (other, "after")):
        gfxflow.scan(folder, tmp_path / out, jobs=1)
    report = run("compare", tmp_path / "before", tmp_path / "after").out
    assert "0 added, 0 removed; 1 matched, 1 with other bytes" in report
