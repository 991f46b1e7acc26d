import json

import numpy as np
import pytest

import gfxflow
from tests.patch.programs import kernel, label


def test_spills_in_the_main_loop_come_first():
    fn = gfxflow.load("sample:spilling").function("matmul")
    report = fn.report()
    first, main = report.findings.iloc[0], report.loops.header[0]
    assert first.message.startswith("4 spill accesses in the main loop")
    assert (
        sorted(first.addresses) == fn.memory().query(f"spill and loop == {main}").address.tolist()
    )


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("global_load_dword v1, v2, s[2:3]\nsite: s_waitcnt vmcnt(0)", "exposed-wait"),
        ("v_lshlrev_b32 v3, 7, v0\nsite: global_store_dword v3, v0, s[2:3]", "uncoalesced"),
        ("v_lshlrev_b32 v3, 7, v0\nsite: ds_write_b32 v3, v0", "bank-conflicts"),
        ("v_cmpx_gt_u32 vcc, 7, v0\nsite: s_cbranch_execz 0", "divergence"),
        ("site:" + "v_mov_b32 v1, v0\n" * 9, "copies"),
    ],
)
def test_each_finding_leads_when_it_is_all_that_a_loop_has(body, code):
    obj = kernel(f"top:\n{body}\ns_cbranch_scc0 top")
    first = obj.function("k").report().findings.iloc[0]
    assert (first.code, first.addresses[0]) == (code, label(obj))


def test_headroom_is_exactly_enough():
    def report(vgprs, lds=0):
        return kernel("s_nop 0", vgprs=vgprs).function("k").report(lds=lds)

    waves = [report(vgprs).resources["occupancy"] for vgprs in (136, 129, 128)]
    assert report(136).headroom == {"vgprs": 8} and waves == [3, 3, 4]
    assert report(8).headroom == {}
    saving = report(8, 40_000).headroom["lds"]
    waves = [report(8, 40_000 - less).resources["occupancy"] for less in (0, saving - 1, saving)]
    assert waves[0] == waves[1] < waves[2]


def test_a_run_gives_the_weights(tour):
    fn, a = tour.function("matmul"), np.zeros((64, 64), np.float32)
    run = fn.run(1, 256, (a, a.copy(), a.copy(), 64))
    report, ran = fn.report(run), run.profile.set_index("address").executions
    inside = fn.cfg().nodes[report.loops.header[0]]["addresses"]
    assert report.loops.weight[0] == pytest.approx(ran[list(inside)].sum() / run.steps)
    with pytest.raises(gfxflow.SelectionError, match="did not reach"):
        tour.function("saxpy").report(run)
    with pytest.raises(gfxflow.SelectionError, match="another code object"):
        gfxflow.load("sample:spilling").function("matmul").report(run)


def test_the_command_writes_text_json_and_html(run, tmp_path):
    command = "report", "sample:spilling", "-f", "matmul"
    text = run(*command).out
    assert len(text.splitlines()) <= 30 and max(map(len, text.splitlines())) <= 100
    record = json.loads(run(*command, "--json").out)
    assert record["findings"][0]["code"] == "spills" and record["resources"]["vgprs"] == 24
    assert run(*command, "-o", str(tmp_path / "r.html")).status == 0
    assert "4 spill accesses in the main loop" in (tmp_path / "r.html").read_text("utf-8")
    assert ".html, .json or .txt" in run(*command, "-o", str(tmp_path / "r.pdf")).err
    assert "choose a --function" in run("report", "sample:spilling").err


def test_a_name_stays_text_and_the_input_is_not_replaced(tmp_path):
    name = '"<script>x</script>"'
    source = f".globl {name}\n.type {name},@function\n{name}: s_setpc_b64 s[30:31]"
    gfxflow.assemble(source, "gfx942").save(tmp_path / "in.json")
    report = gfxflow.load(tmp_path / "in.json").function("script").report()
    report.save(tmp_path / "r.html")
    assert "<script" not in (tmp_path / "r.html").read_text("utf-8") + report._repr_html_()
    with pytest.raises(gfxflow.Error, match="input"):
        report.save(tmp_path / "in.json")
