"""`missing-wait`. The right answers are llc 22's, or those of a public report."""

import pytest

import gfxflow
from tests.checks.code.marked import messages

ERROR = "; error missing-wait"
LOAD = "global_load_dword v{}, v[0:1], off\n"
LOAD11 = "global_load_b32 v{}, v[0:1], off\n"


def waits(text, target="gfx942"):
    return messages(text, target, ("missing-wait",))


@pytest.mark.parametrize(
    ("target", "load", "wait"),
    [
        ("gfx803", "flat_load_dword v2, v[0:1]", "s_waitcnt vmcnt(0)"),
        ("gfx900", "global_load_dword v2, v[0:1], off", "s_waitcnt vmcnt(0)"),
        ("gfx942", "ds_read_b32 v2, v0", "s_waitcnt lgkmcnt(0)"),
        ("gfx942", "global_atomic_add v2, v[0:1], v3, off sc0", "s_waitcnt vmcnt(0)"),
        ("gfx1030", "buffer_load_dword v2, off, s[0:3], 0", "s_waitcnt vmcnt(0)"),
        ("gfx1100", "scratch_load_b32 v2, v0, off", "s_waitcnt vmcnt(0)"),
        ("gfx1100", "ds_bpermute_b32 v2, v0, v1", "s_waitcnt lgkmcnt(0)"),
        ("gfx1201", "global_load_b32 v2, v[0:1], off", "s_wait_loadcnt 0"),
        ("gfx1201", "ds_load_b32 v2, v0", "s_wait_dscnt 0"),
        ("gfx1250", "global_load_b32 v2, v[0:1], off", "s_wait_loadcnt 0"),
    ],
)
@pytest.mark.parametrize("use", ["v_not_b32 v3, v2", "v_mov_b32 v2, 0"])
def test_the_finding_names_the_load_and_a_wait_that_cures_it(target, load, wait, use):
    (message,) = waits(f"{load}\n{use} {ERROR}", target)
    assert f"`{load}` at 0x" in message
    assert message.endswith(f"it needs {wait}")
    waits(f"{load}\n{wait}\n{use}", target)


def test_a_count_that_is_off_by_one():  # rocm-libraries#3635
    reads = "".join(f"ds_read_b32 v{n}, v0\n" for n in (2, 3, 4, 5))
    (message,) = waits(f"{reads}s_waitcnt lgkmcnt(4)\nv_not_b32 v6, v2 {ERROR}", "gfx950")
    assert message.endswith("lgkmcnt(3)")
    waits(f"{reads}s_waitcnt lgkmcnt(3)\nv_not_b32 v6, v2", "gfx950")


def test_only_one_of_two_paths_is_short():  # rocm-libraries#3017
    text = "ds_read_b32 v2, v0\ns_cbranch_scc1 .Ljoin\nds_read_b32 v3, v0\n.Ljoin: "
    waits(f"{text}s_waitcnt lgkmcnt(1)\nv_not_b32 v6, v2 {ERROR}")
    waits(f"{text}ds_read_b32 v4, v0\ns_waitcnt lgkmcnt(1)\nv_not_b32 v6, v2")


def test_a_load_that_the_next_iteration_uses():  # rocm-libraries#3003
    loop = ".Lloop: {}v_add_f32 v3, v3, v2 {}\nds_read_b32 v2, v0\ns_cbranch_scc1 .Lloop"
    waits(loop.format("", ERROR))
    waits(loop.format("s_waitcnt lgkmcnt(0)\n", ""))


def test_lds_is_read_after_a_tensor_load_of_the_last_iteration():  # rocm-libraries#7839
    loop = ".Lloop: {}ds_load_b32 v2, v0 {}\ns_wait_dscnt 0\n"
    loop += "tensor_load_to_lds s[0:3], s[4:11]\ns_cbranch_scc1 .Lloop"
    (message,) = waits(loop.format("", "; warning missing-wait"), "gfx1250")
    assert message.endswith("s_wait_tensorcnt 0")
    waits(loop.format("s_wait_tensorcnt 0\n", ""), "gfx1250")


def test_a_release_that_may_overtake_its_write_back():  # llvm#178316
    text = "buffer_wbl2 sc1\n{}global_store_dword v[0:1], v2, off sc1 {}"
    waits(text.format("", "; warning missing-wait"))
    waits(text.format("s_waitcnt vmcnt(0)\n", ""))


def test_a_fence_in_a_loop_that_has_lost_its_wait():  # llvm#220357
    loop = ".Lloop: global_atomic_add v[0:1], v2, off {}\nbuffer_wbl2 sc1\n{}s_cbranch_scc1 .Lloop"
    waits(loop.format("; warning missing-wait", ""))
    waits(loop.format("", "s_waitcnt vmcnt(0)\n"))


@pytest.mark.parametrize(
    ("target", "wait"), [("gfx942", "s_waitcnt lgkmcnt({})"), ("gfx1201", "s_wait_kmcnt {}")]
)
def test_scalar_loads_finish_in_any_order(target, wait):
    loads = "s_load_dword s4, s[0:1], 0\ns_load_dword s5, s[0:1], 4\n"
    waits(f"{loads}{wait.format(1)}\ns_mov_b32 s6, s4 {ERROR}", target)
    waits(f"{loads}{wait.format(0)}\ns_mov_b32 s6, s4", target)


def test_a_younger_scalar_load_does_not_push_an_lds_read_out():
    text = "ds_read_b32 v2, v0\ns_load_dword s4, s[0:1], 0\n"
    waits(f"{text}s_waitcnt lgkmcnt(1)\nv_not_b32 v3, v2 {ERROR}")


@pytest.mark.parametrize(("target", "mark"), [("gfx942", ""), ("gfx1030", ERROR)])
def test_stores_count_with_loads_only_up_to_gfx9(target, mark):
    text = LOAD.format(2) + "global_store_dword v[0:1], v3, off\ns_waitcnt vmcnt(1)\n"
    waits(f"{text}v_not_b32 v4, v2 {mark}", target)


@pytest.mark.parametrize(("target", "mark"), [("gfx1100", ""), ("gfx1201", ERROR)])
def test_a_load_may_overwrite_a_like_load_up_to_gfx11(target, mark):
    waits(LOAD11.format(2) + LOAD11.format(2).strip() + f" {mark}", target)


@pytest.mark.parametrize(("younger", "mark"), [(14, ERROR), (15, "")])
def test_a_full_counter_finishes_its_oldest_load(younger, mark):
    waits("ds_read_b32 v2, v0\n" + "ds_write_b32 v0, v1\n" * younger + f"v_not_b32 v3, v2 {mark}")


def test_a_flat_load_needs_both_counters():
    text = "flat_load_dword v2, v[0:1]\n{}\nv_not_b32 v3, v2 {}"
    (message,) = waits(text.format("", ERROR))
    assert message.endswith("s_waitcnt vmcnt(0) lgkmcnt(0)")
    waits(text.format("s_waitcnt vmcnt(0)", "; warning missing-wait"))
    waits(text.format("s_waitcnt vmcnt(0) lgkmcnt(0)", ""))


def test_the_other_half_of_a_d16_load_is_free():
    load = "ds_load_u16_d16_hi v2, v0\n"
    waits(f"{load}v_add_f16 v3.l, v2.l, v2.l", "gfx1100")
    waits(f"{load}v_add_f16 v3.l, v2.h, v2.l {ERROR}", "gfx1100")


def test_a_register_of_another_bank_is_another_register():
    load = "s_set_vgpr_msb 0x40\nds_load_b32 v2, v0\n"
    waits(f"{load}s_set_vgpr_msb 0\nv_not_b32 v3, v2", "gfx1250")
    (message,) = waits(f"{load}s_set_vgpr_msb 1\nv_not_b32 v3, v2 {ERROR}", "gfx1250")
    assert "reads v258" in message


def test_xcnt_protects_an_address():
    text = "global_store_b32 v[0:1], v2, off\n{}\nv_mov_b32 v0, 0 {}"
    (message,) = waits(text.format("", ERROR), "gfx1250")
    assert message.endswith("s_wait_xcnt 0")
    for drain in ("s_wait_xcnt 0", "s_load_b32 s4, s[0:1], 0", "s_cbranch_scc1 0"):
        waits(text.format(drain, ""), "gfx1250")


def test_a_finished_store_cannot_fault():
    text = "flat_store_b32 v[0:1], v2\nglobal_load_b32 v3, v[4:5], off\ns_wait_storecnt {}\n"
    waits(f"{text.format(0)}v_mov_b32 v2, 0\nv_mov_b32 v4, 0 {ERROR}", "gfx1250")
    waits(f"{text.format(1)}v_mov_b32 v2, 0 {ERROR}", "gfx1250")


def test_a_load_is_followed_into_a_callee_and_out_of_it():
    text = (
        "{}s_call_b64 s[30:31], .Lf\nv_not_b32 v4, v2 {}\ns_endpgm\n.Lf: {}\ns_setpc_b64 s[30:31]"
    )
    waits(text.format(LOAD.format(2), "", f"v_not_b32 v3, v2 {ERROR}"))
    waits(text.format("", ERROR, LOAD.format(2)))
    waits(text.format(LOAD.format(2), "", "s_waitcnt vmcnt(0)"))


def test_a_load_comes_back_only_to_its_own_caller():
    call = "s_call_b64 s[30:31], .Lf\n"
    text = f"{call}v_not_b32 v4, v2\n{LOAD.format(2)}{call}s_waitcnt vmcnt(0)\nv_not_b32 v4, v2\n"
    waits(f"{text}s_endpgm\n.Lf: s_setpc_b64 s[30:31]")


def test_a_function_that_others_call_must_wait_before_it_returns():
    text = (
        f".globl f\n.type f,@function\nf: s_waitcnt 0\n{LOAD.format(0)}s_setpc_b64 s[30:31] {ERROR}"
    )
    assert "returns v0" in waits(text)[0]


def test_a_function_with_no_wait_at_its_entry_gets_a_note():
    (row,) = gfxflow.assemble("v_not_b32 v0, v0\ns_endpgm", "gfx942").check(code=True).itertuples()
    assert (row.severity, row.code) == ("note", "missing-wait")


def test_a_flood_is_counted():

    text = "s_waitcnt 0\n" + "ds_read_b32 v2, v0\nv_not_b32 v3, v2\n" * 130 + "s_endpgm"
    found = gfxflow.assemble(text, "gfx942").check(code=True)
    assert len(found) == 100
    assert found.message.iloc[-1].endswith("(30 more follow in this function)")
