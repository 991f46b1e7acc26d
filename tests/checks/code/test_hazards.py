"""`hazard`. The distances are llc 22's, or those of a public report where llc misses one."""

import pytest

from tests.binary.builders import kernel_text
from tests.checks.code.marked import messages

ERROR = "; error hazard"
LANE = "v_readfirstlane_b32 s4, v9"
DPP = "v_mov_b32_dpp v5, v0 quad_perm:[1,0,3,2]"
CMPX = "v_cmpx_eq_u32 vcc, 0, v9"
MFMA = "v_mfma_f32_32x32x8_f16 v[0:15], v[20:21], v[22:23], v[32:47]"
WMMA = "v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], v[24:31]"
READ = "v_mov_b32 v50, v0"


def hazards(text, target):
    return messages(text, target, ("hazard",))


@pytest.mark.parametrize(
    ("target", "first", "second", "needed"),
    [
        ("gfx906", LANE, "global_load_dword v1, v0, s[4:5]", 5),
        ("gfx906", LANE, "v_readlane_b32 s0, v1, s4", 4),
        ("gfx906", LANE, "v_mov_b32 v0, s4", 0),
        ("gfx942", LANE, "v_mov_b32 v0, s4", 2),
        ("gfx90a", "v_cmp_eq_u32 vcc, 0, v9", "v_div_fmas_f32 v0, v1, v2, v3", 4),
        ("gfx90a", CMPX, DPP, 5),
        ("gfx90a", CMPX, LANE, 0),
        ("gfx942", CMPX, LANE, 4),
        ("gfx803", "v_mov_b32 v0, 0", DPP, 2),
        ("gfx1030", "v_mov_b32 v0, 0", DPP, 0),
        ("gfx950", "v_mov_b32 v9, 0", LANE, 1),
        ("gfx942", "v_cos_f32 v0, v1", READ, 1),
        ("gfx942", "v_cos_f32 v0, v1", "v_sin_f32 v2, v0", 0),
        ("gfx942", "v_mov_b32_sdwa v0, v1 dst_sel:WORD_1", READ, 1),
        ("gfx90a", "global_store_dwordx4 v[0:1], v[4:7], off", "v_mov_b32 v5, 0", 1),
        ("gfx942", "global_store_dwordx4 v[0:1], v[4:7], off", "v_mov_b32 v5, 0", 2),
        ("gfx942", "global_store_dwordx2 v[0:1], v[4:5], off", "v_mov_b32 v5, 0", 0),
        ("gfx942", "s_setreg_b32 hwreg(1, 0, 2), s0", "s_getreg_b32 s1, hwreg(1)", 2),
        ("gfx942", "s_mov_b32 m0, 0", "s_movrels_b32 s0, s1", 1),
        ("gfx90a", "v_dot2_f32_f16 v0, v1, v2, v3", READ, 3),
        ("gfx950", "v_mov_b32 v0, 0", "v_permlane16_swap_b32 v0, v1", 2),
        ("gfx942", "v_mov_b32 v20, 0", MFMA, 2),
        ("gfx90a", MFMA.replace("_f16", "f16"), READ, 19),
        ("gfx942", MFMA, READ, 11),  # triton#3168
        ("gfx950", MFMA, READ, 12),
        ("gfx942", MFMA, "ds_write_b32 v50, v3", 11),
        ("gfx942", MFMA, "v_mov_b32 v33, 0", 7),
        ("gfx942", MFMA, MFMA.replace("v[32:47]", "v[0:15]"), 0),
        ("gfx942", MFMA, MFMA.replace("v[32:47]", "v[2:17]").replace("v[0:15]", "v[48:63]"), 9),
        ("gfx942", "v_mfma_f64_16x16x4_f64 v[0:7], v[20:21], v[22:23], 0", READ, 11),
        # llc 22 misses these two: llvm#222040 and llvm#218363.
        ("gfx950", "v_mfma_f32_32x32x4_2b_f16 v[0:31], v[40:41], v[42:43], 0", READ, 20),
        (
            "gfx950",
            "v_mfma_f32_16x16x32_f16 v[0:3], v[4:7], v[8:11], v[0:3]",
            "v_mfma_f32_16x16x16_f16 v[0:3], v[4:5], v[8:9], v[0:3]",
            5,
        ),
    ],
)
def test_wait_states(target, first, second, needed):
    def spaced(count, mark=""):
        return f"{first}\n" + "s_mov_b32 s20, 0\n" * count + f"{second} {mark}"

    hazards(spaced(needed), target)
    if needed:
        (message,) = hazards(spaced(needed - 1, ERROR), target)
        assert f"it needs {needed} wait state" in message
        assert message.endswith(f"and has {needed - 1}")
        assert first.split()[0] in message
        assert second.split()[0] in message


@pytest.mark.parametrize(
    ("target", "first", "second", "needed"),
    [
        ("gfx1250", "v_cos_f32 v0, v1", READ, 1),
        ("gfx1250", WMMA, READ, 4),
        ("gfx1250", WMMA, "v_mov_b32 v8, 0", 4),
        ("gfx1250", WMMA, WMMA.replace("v[0:7], v[8:15]", "v[40:47], v[0:7]"), 5),
        (
            "gfx1201",
            "v_wmma_f32_16x16x16_f16 v[0:7], v[8:11], v[12:15], v[0:7]",
            "v_wmma_f32_16x16x16_f16 v[16:23], v[0:3], v[12:15], v[16:23]",
            1,
        ),
        # llc 22 misses this one: llvm#222932.
        (
            "gfx1250",
            "v_wmma_bf16f32_16x16x32_bf16 v[0:3], v[8:15], v[16:23], v[24:31]",
            "v_mov_b32 v24, 0",
            4,
        ),
    ],
)
def test_only_vector_instructions_fill_a_slot_from_gfx10_on(target, first, second, needed):
    hazards(f"{first}\n" + "v_nop\n" * needed + second, target)
    hazards(f"{first}\n" + "v_nop\n" * (needed - 1) + f"s_nop 7\n{second} {ERROR}", target)


@pytest.mark.parametrize(
    ("target", "immune", "start", "cure", "end"),
    [
        ("gfx1010", "gfx1030", "global_load_dword v1, v0, s[4:5]", "v_nop", "s_mov_b32 s4, 0"),
        (
            "gfx1010",
            "gfx1030",
            "v_cmpx_eq_u32 0, v9",
            "v_mov_b32 v3, v3",
            "v_permlane16_b32 v0, v1, s0, s1",
        ),
        ("gfx1100", "gfx1150", "v_cos_f32 v0, v1", "s_waitcnt_depctr depctr_va_vdst(0)", READ),
        (
            "gfx1201",
            "gfx1250",
            "v_mov_b32 v0, s4\ns_mov_b32 s4, 0",
            "s_wait_alu depctr_sa_sdst(0)",
            "v_mov_b32 v1, s4",
        ),
        (
            "gfx1201",
            "gfx1250",
            f"v_mov_b32 v0, s4\n{LANE}",
            "s_wait_alu depctr_va_sdst(0)",
            "v_mov_b32 v1, s4",
        ),
    ],
)
def test_patterns(target, immune, start, cure, end):
    hazards(f"{start}\ns_nop 7\n{end} {ERROR}", target)
    hazards(f"{start}\n{cure}\n{end}", target)
    hazards(f"{start}\n{end}", immune)


def test_a_value_that_the_scalar_unit_has_replaced_is_only_a_warning():
    hazards(f"{LANE}\ns_and_b32 s4, s4, 7\nv_mov_b32 v0, s4 ; warning hazard", "gfx942")


def test_a_store_may_change_what_a_replayed_load_reads():
    text = "global_load_dword v2, v[0:1], off\nglobal_store_dword v[4:5], v3, off"
    hazards(f"{text} ; warning hazard", "gfx942:xnack+")
    hazards(text, "gfx942:xnack-")


def test_a_mask_that_is_overwritten_in_wave64():
    mask = "v_cndmask_b32 v0, v1, v2, s[4:5]"
    text = f"{mask}\ns_mov_b64 s[4:5], 0\n{{}}\ns_mov_b64 s[6:7], s[4:5] {{}}\n"
    text += (
        "v_cmp_eq_u32 s[8:9], 0, v0\nv_cndmask_b32 v0, v1, v2, s[8:9]\nv_cmp_eq_u32 s[8:9], 1, v0"
    )
    text += "\n{}\nv_cndmask_b32 v0, v1, v2, s[8:9] {}\ns_endpgm"
    waits = ("s_waitcnt_depctr depctr_sa_sdst(0)", "", "s_waitcnt_depctr depctr_va_sdst(0)", "")
    for parts in (waits, ("", ERROR, "", "; warning hazard")):
        body = text.format(*parts)
        hazards(kernel_text("k", body, ".amdhsa_wavefront_size32 0", target="gfx1100"), "gfx1100")


def test_a_link_that_was_saved_in_a_lane_is_only_a_warning():
    call = "v_writelane_b32 v0, s30, 0\ns_call_b64 s[30:31], .Lf\ns_endpgm\n"
    hazards(f"{call}.Lf: s_setpc_b64 s[30:31] ; warning hazard", "gfx1201")


@pytest.mark.parametrize(("third", "mark"), [("v2", ""), ("v6", ERROR)])
def test_only_a_sources_last_write_counts_after_a_change_of_exec(third, mark):
    body = (
        "v_mov_b32 v4, 0\nv_mov_b32 v5, 0\ns_mov_b64 exec, -1\nv_mov_b32 v2, 0\nv_mov_b32 v7, 0\n"
    )
    body += f"v_mov_b32 {third}, 0\nv_add_u32 v1, v2, v4 {mark}\ns_endpgm"
    hazards(kernel_text("k", body, ".amdhsa_wavefront_size32 0", target="gfx1100"), "gfx1100")


@pytest.mark.parametrize("target", ["gfx1100", "gfx1250"])
def test_the_other_half_of_a_register_is_only_a_warning(target):
    first = "v_rcp_f16 v0.h, s6\n"
    hazards(f"{first}v_add_f16 v1.l, v0.l, v0.l ; warning hazard", target)
    hazards(f"{first}v_add_f16 v1.l, v0.l, v0.h {ERROR}", target)
    hazards(f"{first}v_add_f32 v1, v0, v0 {ERROR}", target)


def test_the_other_half_hides_no_later_read():
    text = "v_rcp_f16 v0.h, s6\nv_add_f16 v0.l, v0.l, v0.l ; warning hazard\n"
    hazards(f"{text}v_add_f16 v1.l, v0.h, v0.h {ERROR}", "gfx1100")


def test_s_nop_counts_one_more_than_its_operand():
    hazards(f"{MFMA}\ns_nop 7\ns_nop 2\n{READ}", "gfx942")
    hazards(f"{MFMA}\ns_nop 7\ns_nop 1\n{READ} {ERROR}", "gfx942")


def test_a_hazard_across_a_block_boundary():  # llvm#202333
    text = "s_cbranch_execz .Lend\nglobal_store_dwordx4 v[0:1], v[4:7], off\n"
    hazards(f"{text}.Lend: s_or_b64 exec, exec, s[0:1]\nv_mov_b32 v4, 0 {ERROR}", "gfx950")


def test_the_shortest_path_counts():
    hazards(f"{MFMA}\ns_cbranch_scc1 .Lend\ns_nop 7\ns_nop 7\n.Lend: {READ} {ERROR}", "gfx942")


def test_a_hazard_along_a_back_edge_and_into_a_callee():
    hazards(f".Lloop: {DPP} {ERROR}\nv_mov_b32 v0, 0\ns_cbranch_scc1 .Lloop", "gfx942")
    callee = f".Lf: {READ} {ERROR}\ns_setpc_b64 s[30:31]"
    hazards(f"{MFMA}\ns_call_b64 s[30:31], .Lf\ns_endpgm\n{callee}", "gfx942")


@pytest.mark.parametrize(
    ("feature", "mark"), [(":xnack+", ERROR), ("", "; warning hazard"), (":xnack-", "")]
)
@pytest.mark.parametrize(("first", "second"), [(2, 0), (0, 2), (2, 4)])
def test_a_replayed_load_needs_its_address(feature, mark, first, second):
    loads = f"global_load_dword v{first}, v[0:1], off\nglobal_load_dword v{second}, v[4:5], off"
    hazards(f"{loads} {mark}", f"gfx942{feature}")
