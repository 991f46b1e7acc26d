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
