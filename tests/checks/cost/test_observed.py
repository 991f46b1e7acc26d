"""What is claimed of the lanes holds on the emulator, and a false claim would be noticed."""

import numpy as np
import pandas as pd
import pytest

import gfxflow
from tests.checks.cost.observing import Verdict, judge_memory, judge_uniformity, observing
from tools import lane_facts


def observed(text):
    """Run a snippet with the lane in v0, four times that in v1 and a buffer in s[4:5]."""
    function = gfxflow.assemble(f"{text}\ns_setpc_b64 s[30:31]", "gfx942").function("snippet")
    lanes = np.arange(64, dtype=np.uint32)
    with observing() as seen:
        function.call(v0=lanes, v1=4 * lanes, s4=(np.zeros(1024, np.uint32),))
    return seen, sorted(seen)[-2]


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("v_mov_b32 v2, 7", ""),
        ("v_mov_b32 v2, v0", "value"),
        ("v_accvgpr_write_b32 a2, v0", "value"),
        ("v_writelane_b32 v2, 7, 63", "value"),
        ("v_lshlrev_b64 v[2:3], 32, v[0:1]", "value"),
        ("v_cmpx_gt_u32 vcc, 16, v0\nv_lshrrev_b32 v2, 4, v0", ""),
        ("v_cmp_gt_u32 vcc, 64, v0", ""),
        ("v_cmp_gt_u32 vcc, 63, v0", "mask"),
        ("v_add_co_u32 v2, vcc, -1, v0", "value mask"),
        ("s_mov_b64 exec, 0", ""),
        ("s_mov_b32 exec_hi, 0", "exec"),
        ("s_mov_b64 exec, 3\ns_cbranch_execz 0", "branch"),
        ("s_mov_b64 exec, 3\ns_mov_b64 exec, 7\ns_cbranch_execnz 0", ""),
        ("s_mov_b64 exec, 3\ns_cbranch_scc0 0", ""),
    ],
)
def test_a_false_claim_of_uniformity_is_caught(text, kinds):
    seen, address = observed(text)
    for claim, expected in (True, kinds.split()), (False, []), (None, []):
        table, verdict = pd.DataFrame([{"address": address, "uniform": claim}]), Verdict()
        judge_uniformity(table.assign(text=""), seen, verdict)
        assert [fault.kind for fault in verdict.faults] == expected


@pytest.mark.parametrize(
    ("text", "space", "stride"),
    [
        ("global_load_dword v1, v1, s[4:5]", "global", 4),
        ("v_sub_u32 v1, 256, v1\nglobal_store_dword v1, v0, s[4:5]", "global", -4),
        ("s_mov_b64 exec, 0x29\nglobal_atomic_add v1, v0, s[4:5]", "global", 4),
        ("v_and_b32 v1, 127, v1\nglobal_load_dword v2, v1, s[4:5]", "global", None),
        ("buffer_load_dword v2, v1, s[4:7], 0 offen", "global", 4),
        ("ds_read2_b32 v[2:3], v1 offset1:9", "lds", 4),
        ("ds_write_b32 v2, v0", "lds", 0),
    ],
)
def test_a_false_stride_is_caught(text, space, stride):
    seen, address = observed(text)
    for claim in -4, 0, 4, 8, None:
        table, verdict = pd.DataFrame([{"address": address, "stride": claim}]), Verdict()
        judge_memory(table.assign(space=space, text=""), seen, verdict)
        assert bool(verdict.faults) == (claim not in (stride, None))
        assert len(verdict.missed) == (claim is None and stride is not None)


@pytest.mark.parametrize("seed", [4, 7, 10, 16, 44])
def test_no_claim_about_a_random_program_is_false(seed):
    ((_, _, verdict),) = lane_facts.check_programs([seed])
    assert verdict.faults == []
    assert verdict.tally["ended"] and verdict.tally["claims checked"]
