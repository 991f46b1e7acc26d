"""Where findings on the code show: commands, scans, diffs and pictures."""

import json

import pytest

import gfxflow
from tests.programs import kernel_source, svg_texts

BODY = "ds_read_b32 v1, v0\n{}\nv_add_f32 v2, v1, v1"


@pytest.fixture
def faulty(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.s").write_text(text := kernel_source(body=BODY.format("")))
    return text.split("\n").index("v_add_f32 v2, v1, v1") + 1


def test_without_the_flag_the_closing_line_says_so(run, faulty):
    status, out, _ = run("check", "k.s", "--fail-on", "error")
    assert status == 0
    assert "the instructions were not checked" in out
    status, out, _ = run("check", "k.s", "--code", "--fail-on", "error")
    assert status == 1
    assert "missing-wait" in out
    assert "not checked" not in out


def test_a_finding_has_its_address_and_line(faulty):
    obj = gfxflow.load("k.s")
    (row,) = obj.check(code=True).itertuples()
    assert (row.kernel, row.address, row.line) == ("k", obj.function("k").address + 8, faulty)
    assert "address" not in obj.check()


def test_sarif(run, faulty):
    (report,) = json.loads(run("check", "k.s", "--code", "--sarif").out)["runs"]
    (result,) = report["results"]
    place = result["locations"][0]["physicalLocation"]
    assert (result["ruleId"], result["level"]) == ("missing-wait", "error")
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("k.s", faulty)


def test_a_scan_stores_them_and_gates_on_them(run, faulty):
    gfxflow.load("k.s").save("k.co")
    assert run("scan", "k.co", "-o", "plain", "--fail-on", "error").status == 0
    assert run("scan", "k.co", "-o", "checked", "--code", "--fail-on", "error").status == 1
    assert list(gfxflow.Corpus.read("checked").findings.code) == ["missing-wait"]


def test_a_picture_shows_them(faulty, tmp_path):
    gfxflow.load("k.s").function("k").cfg().save("k.svg")
    assert any("missing-wait" in text for text in svg_texts((tmp_path / "k.svg").read_text()))


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        (
            "global_load_dword v0, v[0:1], off\ns_waitcnt vmcnt(0)\nv_not_b32 v0, v0",
            "s_waitcnt vmcnt(0)",
            "missing-wait",
        ),
        ("v_cos_f32 v0, v0\ns_nop 0\nv_not_b32 v0, v0", "s_nop 0", "hazard"),
    ],
)
def test_a_build_that_has_gained_an_error_is_not_equivalent(before, after, code):
    def build(body):
        return gfxflow.assemble(
            f".globl f\n.type f,@function\nf: s_waitcnt 0\n{body}\ns_setpc_b64 s[30:31]", "gfx942"
        )

    good, bad = build(before), build(before.replace(after, ""))
    (row,) = gfxflow.diff(good, bad).functions.itertuples()
    assert row.status == "changed"
    assert code in row.reason
    assert list(gfxflow.diff(bad, good).functions.status) == ["equivalent"]


@pytest.mark.parametrize("sample", ["sample:tour", "sample:spilling"])
def test_compiled_code_has_no_error(sample):
    for obj in gfxflow.open(sample):
        assert "error" not in set(obj.check(code=True).severity)
