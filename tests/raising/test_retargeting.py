"""On the emulator, retargeted code computes what its original does, or the host's build."""

import re

import numpy as np
import pytest

import gfxflow
from gfxflow.raising import functions, mending, shielding
from gfxflow.raising.refusals import Unraisable
from tests.emulate.compiling import code_object
from tests.patch.programs import kernel
from tests.raising import tangles, witness

NARROW = "v_cmp_gt_u32 vcc, 20, v0\ns_and_saveexec_b64 s[4:5], vcc\n"
RESTORE = "s_or_b64 exec, exec, s[4:5]\n"
WAIT = "s_waitcnt vmcnt(0) lgkmcnt(0)\n"
BODIES = {
    "an if": f"v_mov_b32 v1, 1\n{NARROW}v_mov_b32 v1, 2\n{RESTORE}",
    "an else": f"{NARROW}s_xor_b64 s[4:5], exec, s[4:5]\nv_mov_b32 v1, 2\n"
    f"s_andn2_saveexec_b64 s[4:5], s[4:5]\nv_mul_lo_u32 v1, v0, 3\n{RESTORE}",
    "lanes that leave a loop": "v_mov_b32 v1, 0\ns_mov_b64 s[4:5], 0\ntop: v_add_u32 v1, 7, v1\n"
    "v_cmp_gt_u32 vcc, v1, v0\ns_or_b64 s[4:5], vcc, s[4:5]\ns_andn2_b64 exec, exec, s[4:5]\n"
    f"s_cbranch_execnz top\n{RESTORE}",
    "a load that keeps idle lanes": f"v_mov_b32 v1, 5\n{NARROW}"
    f"global_load_dword v1, v2, s[2:3]\n{WAIT}{RESTORE}",
    "a lane that was not launched": "s_movk_i32 s6, 99\nv_writelane_b32 v3, s6, 63\n"
    "v_mov_b32 v4, v0\nv_readlane_b32 s7, v3, 63\nv_add_u32 v1, s7, v4",
    "an idle lane's value": f"v_add_u32 v3, 9, v0\n{NARROW}v_mov_b32 v3, 0\n"
    f"v_readlane_b32 s6, v3, 30\n{RESTORE}v_mov_b32 v1, s6",
    "the whole wave": "s_or_saveexec_b64 s[4:5], -1\nv_mbcnt_lo_u32_b32 v3, -1, 0\n"
    "v_mbcnt_hi_u32_b32 v3, -1, v3\ns_nop 4\nv_mov_b32_dpp v1, v3 wave_rol:1\n"
    "s_mov_b64 exec, s[4:5]",
    "LDS without a barrier": "ds_write_b32 v2, v0\nv_xor_b32 v3, 4, v2\nds_read_b32 v1, v3\n"
    f"v_mov_b32 v4, 0\nds_write_b32 v2, v4\n{WAIT}",
    "a barrier": f"ds_write_b32 v2, v0\n{WAIT}s_barrier\nv_sub_u32 v3, 396, v2\n"
    f"ds_read_b32 v1, v3\n{WAIT}",
    "an index": "v_mov_b32 v4, 40\nv_mov_b32 v5, 50\nv_readfirstlane_b32 s6, v0\n"
    "s_lshr_b32 s6, s6, 6\ns_set_gpr_idx_on s6, gpr_idx(SRC0)\nv_mov_b32 v1, v4\ns_set_gpr_idx_off",
    "one callee, two calls": "v_mov_b32 v1, v0\ns_call_b64 s[8:9], f\nv_add_u32 v1, 1, v1\n"
    "s_call_b64 s[8:9], f\ns_branch done\nf: v_mul_lo_u32 v1, v1, 3\ns_setpc_b64 s[8:9]\ndone:",
    "a loop with two entries": "v_readfirstlane_b32 s6, v0\ns_mov_b32 s7, 0\ns_cmp_eq_u32 s6, 0\n"
    "s_cbranch_scc1 b\na: s_mul_i32 s6, s6, 3\ns_add_u32 s7, s7, 1\ns_bitcmp1_b32 s7, 1\n"
    "s_cbranch_scc1 a\nb: s_add_u32 s6, s6, 5\ns_cmp_lt_u32 s7, 9\ns_cbranch_scc1 a\n"
    "v_mov_b32 v1, s6",
    "data among the code": "s_call_b64 s[8:9], over\n.long 0xbf800007\n"
    f"over: s_load_dword s6, s[8:9], 0\n{WAIT}v_mov_b32 v1, s6",
    "less or greater, with a NaN": "v_sub_u32 v3, 0x7f800020, v0\nv_cmp_lg_f32 s[6:7], 1.0, v3\n"
    "s_nop 4\nv_mov_b32 v1, s6",
    "denormals for a while": "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 3\n"
    "v_add_f32 v3, v0, v0\ns_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 0\n"
    "v_mul_f32 v4, 1.0, v0\nv_add_u32 v1, v3, v4",
    "an atomic that LLVM lacks": "ds_write_b32 v2, v0\nds_rsub_rtn_u32 v1, v2, v2\n"
    f"ds_read_b32 v3, v2\n{WAIT}v_add_u32 v1, v1, v3",
}
RELEASE = "__scoped_atomic_store_n(flags + x, 1, __ATOMIC_RELEASE, __MEMORY_SCOPE_DEVICE)"
NEAR_RELEASE = "__scoped_atomic_store_n(near + x, 1, __ATOMIC_RELEASE, __MEMORY_SCOPE_WRKGRP)"
RELAXED = "__scoped_atomic_fetch_add(data + x, 1, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE)"
DATA = """
const unsigned table[] = {3, 1, 4, 1, 5, 9, 2, 6};
unsigned scale = 2, zeros[8], page[1] __attribute__((aligned(4096)));
const unsigned *const both[] = {table, table + 4};
__attribute__((amdgpu_kernel)) void k(unsigned *out) {
    unsigned x = __builtin_amdgcn_workitem_id_x();
    long far = out[8] + x + 2400l;  /* the compiler aims its get-PC 9,600 bytes before `zeros` */
    zeros[far - 2400] = out[x] = scale * both[x & 1][x / 2];
    out[9] = (unsigned long)page >> out[8] & 4095;
}
"""


def stored(obj, loads="early"):
    out = np.arange(100, dtype=np.uint32) + 1000
    obj.function("k").run(1, 100, (out,), loads=loads)
    return out.tolist()


@pytest.mark.parametrize("name", BODIES)
def test_a_kernel_stores_what_it_did(name):
    old = kernel(BODIES[name])
    new = old.retarget("gfx950" if len(name) % 2 else "gfx1100")
    assert stored(new, "late") == stored(old) != list(range(1000, 1100))
    assert new.check(code=True).query("severity == 'error'").empty


def test_without_its_merges_an_if_goes_wrong(monkeypatch):
    real = functions.merging_writes
    monkeypatch.setattr(functions, "merging_writes", lambda *a: dict.fromkeys(real(*a), 0))
    old = kernel(BODIES["an if"])
    assert stored(old.retarget("gfx950")) != stored(old)


def test_a_temporary_needs_no_choice_by_exec():
    body = f"{NARROW}v_add_u32 v3, 1, v0\nv_mul_lo_u32 v1, v3, v3\n{RESTORE}"
    (choice,) = (line for line in str(kernel(body).lift()).split("\n") if "= select" in line)
    assert choice.startswith("  %v1.")


def test_the_data_comes_along_under_its_names():
    new = code_object(DATA, "gfx942", 64, ["-O2"]).retarget("gfx1201")
    out, zeros = np.zeros(10, np.uint32), np.zeros(8, np.uint32)
    new.function("k").run(1, 8, (out,), variables={"scale": 10, "zeros": zeros})
    assert out.tolist() == [*zeros, 0, 0] == [30, 50, 10, 90, 40, 20, 10, 60, 0, 0]


@pytest.mark.parametrize(("source", "target"), [("gfx942", "gfx90a"), ("gfx1250", "gfx1100")])
def test_a_kernel_keeps_its_name_its_arguments_its_lds_and_its_modes(source, target):
    old = gfxflow.load("sample:tour", target=source)
    new = old.function("matmul").retarget(target)
    assert (new.target, new.kernels().name.tolist()) == (target, [old.function("matmul").name])
    assert new.arguments().equals(old.arguments("matmul"))
    before, after = (each.descriptors("matmul").set_index("field").value for each in (old, new))
    for field in (
        "GROUP_SEGMENT_FIXED_SIZE",
        "COMPUTE_PGM_RSRC1_FLOAT_DENORM_MODE_32",
        "KERNARG_SIZE",
    ):
        assert after[field] == before[field]
    a, b = np.random.default_rng(0).integers(0, 10, (2, 64, 64)).astype(np.float32)
    c = np.zeros_like(a)
    new.function("matmul").run(1, 256, (a, b, c, 64))
    assert np.array_equal(c, a @ b)


def memory_ops(obj):
    texts = obj.instructions().text
    return " | ".join(texts[texts.str.contains("store|atomic|ds_|wb|vmcnt|vscnt")])


@pytest.mark.parametrize(
    ("source", "target", "first", "second", "pattern"),
    [
        ("gfx90a", "gfx942", "data[x] = 1", RELEASE, r"store.* sc1 .*vmcnt\(0\).*store.* sc1"),
        ("gfx90a", "gfx942", RELAXED, RELEASE, r"atomic_add.*wbl2.*vmcnt\(0\).*store.* sc1"),
        ("gfx942", "gfx950", "data[x] = 1", RELEASE, r"store.*wbl2.*vmcnt\(0\).*store.* sc1"),
        ("gfx1030", "gfx1100", "data[x] = 1", NEAR_RELEASE, r"global_store.*vscnt.*ds_store"),
    ],
)
def test_a_release_still_holds_its_store_back(source, target, first, second, pattern):
    text = f"""static __attribute__((address_space(3), loader_uninitialized)) volatile int near[64];
    __attribute__((amdgpu_kernel)) void k(int *data, int *flags) {{
        unsigned x = __builtin_amdgcn_workitem_id_x(); {first}; {second}; }}"""
    assert re.search(pattern, memory_ops(code_object(text, source, 64, ["-O2"]).retarget(target)))


def test_a_barrier_in_two_parts_stays_so_or_is_refused():
    body = "s_barrier_signal -1\ns_cbranch_scc0 0\ns_barrier_wait -1"
    old = kernel(body, "gfx1201", directives=".amdhsa_wavefront_size32 1")
    assert "s_barrier_signal" in " ".join(old.retarget("gfx1200").instructions().text)
    with pytest.raises(gfxflow.LiftError, match="barrier in two parts"):
        old.retarget("gfx1100")


@pytest.mark.parametrize("seed", [0, 2, 4])
def test_random_c_gives_the_hosts_answers(seed):
    outcome = witness.check([seed])
    assert (outcome.faults, outcome.refusals, outcome.tally.total()) == ({}, {}, 1)


@pytest.mark.parametrize("seed", [17, 268, 1303])
def test_branches_that_llvm_would_miscompile(seed, monkeypatch):
    assert tangles.survives(seed)
    monkeypatch.setattr(shielding, "_with_branches_apart", str)
    assert not tangles.survives(seed)


def test_a_wait_that_the_compiler_omits_is_patched_in():
    old = gfxflow.load("sample:tour", target="gfx942").function("matmul")
    new = old.retarget("gfx1100")
    assert len(new.patches) and new.check(code=True).query("severity == 'error'").empty


@pytest.mark.parametrize("target", ["gfx942", "gfx1100"])
def test_any_other_error_in_the_compilers_code_is_a_refusal(target):
    with pytest.raises(Unraisable, match="s_waitcnt vmcnt"):
        mending.mended(kernel("global_load_dword v1, v2, s[2:3]", target)._image)
