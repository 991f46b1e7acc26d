"""Waits, uniformity, accesses, live values and loops, on code small enough to work out by hand."""

import pandas as pd
import pytest

import gfxflow
from gfxflow.checks.cost import analysis
from tests.patch.programs import function, kernel, label


def at_site(obj, table):
    rows = getattr(obj.function("k"), table)().set_index("address")
    return rows.loc[label(obj)].replace({pd.NA: None})


def awaited(body, target="gfx942"):
    """Each wait's counter, the positions of its loads, and its distance."""
    fn = function(body, target).function("snippet")
    position = {address: n for n, address in enumerate(fn.instructions().address)}
    return [
        (w.counter, [position[a] for a in w.waits_for], None if w.distance is pd.NA else w.distance)
        for w in fn.waits().itertuples()
    ]


LOAD = "global_load_dword v{}, v[0:1], off\n"


def test_a_wait_covers_all_but_the_youngest():
    loads = "".join(map(LOAD.format, (2, 3, 4)))
    body = f"{loads}s_waitcnt vmcnt(1)\ns_nop 0\ns_waitcnt vmcnt(0)\ns_waitcnt vmcnt(0)"
    assert awaited(body) == [("vmcnt", [0, 1], 1), ("vmcnt", [2], 2), ("vmcnt", [], None)]


def test_a_wait_covers_the_load_of_the_turn_before():
    body = f"{LOAD.format(2)}top: {LOAD.format(3)}s_waitcnt vmcnt(1)\ns_cbranch_scc1 top"
    assert awaited(body) == [("vmcnt", [0, 1], 1)]


def test_only_a_count_of_zero_covers_a_scalar_load():
    body = "s_load_dword s4, s[0:1], 0\nds_read_b32 v1, v0\nds_read_b32 v2, v0\n"
    found = awaited(body + "s_waitcnt lgkmcnt(1)\ns_waitcnt lgkmcnt(0)")
    assert found == [("lgkmcnt", [1], 1), ("lgkmcnt", [0, 2], 1)]


def test_each_counter_has_its_row():
    body = f"{LOAD.format(2)}ds_load_b32 v3, v0\ns_wait_loadcnt_dscnt 0"
    assert awaited(body, "gfx1201") == [("dscnt", [1], 0), ("loadcnt", [0], 1)]


NARROW = "v_cmp_gt_u32 vcc, 7, v0\ns_and_saveexec_b64 s[4:5], vcc\n"
RESTORE = "s_or_b64 exec, exec, s[4:5]\n"
SPILL = "v_writelane_b32 v7, s4, 0\nv_writelane_b32 v7, s5, 1\ns_mov_b64 s[4:5], -1\n"
SPILL += "v_readlane_b32 s4, v7, 0\nv_readlane_b32 s5, v7, 1\n"
COUNTING = "s_mov_b64 s[4:5], 0\ntop: v_add_u32 v1, 1, v1\n{}v_cmp_gt_u32 vcc, v1, v0\n"
COUNTING += "s_or_b64 s[4:5], vcc, s[4:5]\ns_andn2_b64 exec, exec, s[4:5]\ns_cbranch_execnz top\n"
ALIKE = "v_cmp_gt_u32 vcc, 7, v1\ns_and_saveexec_b64 s[4:5], vcc\n"
ELSE = "s_xor_b64 s[4:5], exec, s[4:5]\ns_cbranch_execz else\n{}\nelse: "
FLIP = "s_andn2_saveexec_b64 s[4:5], s[4:5]\n"
FLIP_IN_TWO = "s_or_saveexec_b64 s[4:5], s[4:5]\ns_xor_b64 exec, exec, s[4:5]\n"
EITHER = ELSE.format("v_mov_b32 v1, 3") + FLIP + "s_cbranch_execz end\nv_mov_b32 v1, {}\nend: "
CHOICE = "site: v_cndmask_b32 v3, 1, 2, s[6:7]"
COPY = "site: v_mov_b32 v3, v1\n"


@pytest.mark.parametrize(
    ("body", "is_uniform"),
    [
        (COPY, True),
        (f"v_add_u32 v1, v1, v0\n{COPY}", False),
        (f"v_add_u32 v1, v1, v0\nv_sub_u32 v1, v1, v0\n{COPY}", True),
        (f"v_lshrrev_b32 v1, 6, v0\n{COPY}", True),
        (f"v_lshrrev_b32 v1, 5, v0\n{COPY}", False),
        (f"{NARROW}v_mov_b32 v1, 9\n{COPY}{RESTORE}", True),
        (f"{NARROW}v_mov_b32 v1, 9\n{RESTORE}{COPY}", False),
        (f"{NARROW}v_mov_b32 v4, 9\n{RESTORE}{COPY}", True),
        (f"{NARROW}v_mov_b32 v4, 9\n{SPILL}{RESTORE}{COPY}", True),
        (f"{NARROW}v_mov_b32 v1, 9\n{SPILL}{RESTORE}{COPY}", False),
        (f"{ALIKE}v_mov_b32 v1, 9\n{RESTORE}{COPY}", True),
        (f"{ALIKE}v_mov_b32 v1, v0\n{RESTORE}{COPY}", False),
        (f"v_mov_b32 v2, v0\n{ALIKE}v_mov_b32 v2, 9\n{RESTORE}site: v_mov_b32 v3, v2", False),
        (f"{ALIKE}{ELSE.format('')}{FLIP}site: s_cbranch_execz 0", True),
        (f"{ALIKE}{ELSE.format('')}{FLIP_IN_TWO}site: s_cbranch_execz 0", True),
        (f"{NARROW}{ELSE.format('')}{FLIP}site: s_cbranch_execz 0", False),
        (f"{NARROW}{ELSE.format('')}{FLIP_IN_TWO}site: s_cbranch_execz 0", False),
        (f"{ALIKE}{EITHER.format(4)}{RESTORE}{COPY}", True),
        (f"{ALIKE}{EITHER.format('v0')}{RESTORE}{COPY}", False),
        (f"{NARROW}{EITHER.format(4)}{RESTORE}{COPY}", False),
        (f"s_mov_b64 exec, -1\n{COPY}", False),
        (f"s_cbranch_scc0 site\nv_mov_b32 v1, 9\n{COPY}", True),
        (COUNTING.format(COPY) + RESTORE, True),
        (COUNTING.format("") + RESTORE + COPY, False),
        (f"ds_read_b32 v1, v1\n{COPY}", True),
        (f"global_atomic_add v1, v1, v1, s[2:3] sc0\n{COPY}", None),
        (f"scratch_store_dword off, v1, off\nscratch_load_dword v1, off, off\n{COPY}", True),
        (f"{NARROW}site: s_cbranch_execz 0", False),
        (f"v_cmp_eq_u32 s[6:7], 0, v1\n{NARROW}{RESTORE}{CHOICE}", True),
        (f"{NARROW}v_cmp_eq_u32 s[6:7], 0, v1\n{RESTORE}{CHOICE}", False),
        (f"{NARROW}s_cselect_b64 s[6:7], -1, 0\n{RESTORE}{CHOICE}", True),
        ("v_cmp_gt_u32 vcc, 64, v0\ns_and_saveexec_b64 s[4:5], vcc\nsite: s_cbranch_execz 0", True),
    ],
)
def test_uniformity(body, is_uniform):
    assert at_site(kernel(f"v_mov_b32 v1, s2\n{body}"), "uniformity").uniform == is_uniform


def test_exec_hi_is_no_part_of_a_wave32():
    body = "v_cmpx_gt_u32 16, v0\ns_mov_b32 exec_hi, 0\nsite: s_cbranch_execz 0"
    assert not at_site(kernel(body, "gfx1100"), "uniformity").uniform


@pytest.mark.parametrize(("between", "is_uniform"), [("", True), ("s_add_u32 s0, s0, 256", False)])
def test_a_stack_slot_lasts_as_long_as_its_resource(between, is_uniform):
    slot = "off, s[0:3], s32 offset:4"
    body = (
        f"v_mov_b32 v1, 0\nbuffer_store_dword v1, {slot}\n{between}\nbuffer_load_dword v2, {slot}"
    )
    assert function(body, "gfx900").function("snippet").uniformity().uniform.iloc[-2] == is_uniform


def test_what_a_caller_passes_is_not_known():
    table = function("v_mov_b32 v1, v0\nv_mov_b32 v2, s4").function("snippet").uniformity()
    assert table.uniform.tolist() == [pd.NA, True, pd.NA]


@pytest.mark.parametrize(
    ("index", "stride", "coalescing", "conflicts"),
    [
        ("v_lshlrev_b32 v3, 2, v0", 4, 1, 1),
        ("v_mov_b32 v3, s2", 0, 1, 1),
        ("v_mul_u32_u24 v3, 12, v0", 12, 1 / 3, 1),
        ("v_lshlrev_b32 v3, 3, v0", 8, 1 / 2, 2),
        ("v_lshlrev_b32 v3, 7, v0", 128, 1 / 16, 32),
        ("v_sub_u32 v3, s2, v2", -4, 1, 1),
        ("v_and_b32 v3, 15, v0\nv_lshlrev_b32 v3, 7, v3", None, 1 / 16, 8),
        ("v_mul_lo_u32 v3, s2, v0", None, None, None),
    ],
)
def test_strides_and_what_follows_from_them(index, stride, coalescing, conflicts):
    far = at_site(kernel(f"{index}\nsite: global_load_dword v1, v3, s[2:3]"), "memory")
    near = at_site(kernel(f"{index}\nsite: ds_read_b32 v1, v3"), "memory")
    assert (far.space, far.access, far.width, far.stride) == ("global", "load", 4, stride)
    assert (near.space, near.stride) == ("lds", stride)
    assert (far.coalescing, near.conflicts) == (coalescing, conflicts)


def test_a_stride_is_not_known_where_the_workgroups_shape_is_not():
    body = "v_and_b32 v3, 0x3ff, v0\nsite: ds_read_u8 v1, v3"
    assert at_site(kernel(body), "memory").stride == 1
    planar = kernel(body, directives=".amdhsa_system_vgpr_workitem_id 1")
    assert at_site(planar, "memory").stride is None


def test_live_values_have_their_nearest_write_and_read():
    body = "v_mov_b32 v1, 1\ns_cbranch_scc0 site\nv_mov_b32 v1, 2\nsite: s_nop 0\n"
    obj = function(body + "v_add_u32 v0, v1, v0")
    fn = obj.function("snippet")
    first, _, second, _, use, _ = fn.instructions().address
    live = fn.live(hex(label(obj))).set_index("register")
    assert live.loc["v1"].tolist() == [second, use, (first, second), "v_mov_b32_e32 v1, 2"]
    assert live.loc["v0"].tolist() == [None, use, (), None]
    with pytest.raises(gfxflow.SelectionError, match="no reachable instruction"):
        fn.live(first + 1)


def test_live_values_are_those_that_pressure_counts(tour):
    fn = tour.function("matmul")
    peak = fn.pressure().peak
    files = fn.live(peak.address).register.str[0].value_counts()
    assert (files["s"], files["v"]) == (peak.sgprs, peak.vgprs)
    assert fn.report().resources["peak_address"] == peak.address


def test_a_loops_bound_leaves_out_what_a_turn_may_skip():
    body = "top: ds_read_b64 v[2:3], v0\ns_cbranch_scc0 on\n" + "v_mov_b32 v1, 0\n" * 9
    (loop,) = function(body + "on: s_cbranch_vccz top").function("snippet").loops().itertuples()
    assert (loop.instructions, loop.cycles, loop.lds_bytes, loop.valu_cycles) == (12, 3, 8, 0)
    assert loop.common_ops[0] == "v_mov_b32 (9)"


def test_past_the_limit_the_rest_is_still_given(monkeypatch):
    monkeypatch.setattr(analysis, "MAX_INSTRUCTIONS", 100)
    fn = gfxflow.load("sample:spilling").function("matmul")
    assert "Left out: waits, since it has over 100" in str(report := fn.report())
    assert report.findings.code[0] == "spills"
    with pytest.warns(UserWarning, match="left out"):
        assert fn.memory().stride.isna().all()
    with pytest.raises(gfxflow.UnsupportedError, match="left out"):
        fn.waits()


def test_nothing_is_claimed_past_an_unresolved_jump():
    fn = kernel("v_mov_b32 v1, 0\ns_cbranch_scc0 1\ns_setpc_b64 s[2:3]").function("k")
    with pytest.warns(UserWarning, match="unresolved"):
        assert fn.uniformity().uniform.isna().all()
