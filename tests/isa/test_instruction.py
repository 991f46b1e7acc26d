"""What instructions mean, on snippets that LLVM's assembler encodes."""

import functools
from collections import defaultdict

import pytest

from gfxflow.binary.assembler import assemble
from gfxflow.binary.elf.image import Image
from gfxflow.isa.decoder import decode
from gfxflow.isa.instruction import Control
from gfxflow.isa.tables.loading import load_tables
from gfxflow.isa.waits import wait_counts
from gfxflow.machine.registers import range_name
from gfxflow.machine.targets import TargetId

SNIPPETS = defaultdict(dict)


def cases(*rows):
    """Parametrize a test by (target, text, expected), so that each target assembles once."""
    for target, text, _ in rows:
        SNIPPETS[target][text] = None
    return pytest.mark.parametrize(("target", "text", "expected"), rows)


@functools.cache
def assembled(target):
    image = Image(assemble("\n".join(SNIPPETS[target]), target), "snippets")
    code = decode(target, [(s.address, s.data) for s in image.code_sections]).with_wave_sizes(32)
    return {text: code.at(index) for index, text in enumerate(SNIPPETS[target])}


def show(operand):
    if operand.register is not None:
        return range_name(operand.register, operand.count)
    return operand.name or operand.value


@cases(
    ("gfx803", "v_add_u32 v0, vcc, v1, v2", "v_add_co_u32"),
    ("gfx942", "v_add_u32 v0, v1, v2", "v_add_u32"),
    ("gfx942", "v_mad_f16 v0, v1, v2, v3", "v_mad_f16"),
    ("gfx803", "v_mad_f16 v0, v1, v2, v3", "v_mad_legacy_f16"),
    ("gfx1030", "v_add_co_ci_u32 v0, vcc_lo, v1, v2, vcc_lo row_shr:1", "v_addc_co_u32"),
    ("gfx1100", "v_add_nc_u32_e64 v0, v1, v2", "v_add_u32"),
    ("gfx1100", "s_and_not1_b64 s[0:1], s[2:3], exec", "s_andn2_b64"),
    ("gfx1201", "s_add_co_ci_u32 s0, s1, s2", "s_addc_u32"),
    ("gfx1201", "buffer_load_b32 v0, off, s[0:3], null", "buffer_load_dword"),
    ("gfx1250", "s_set_pc_i64 s[30:31]", "s_setpc_b64"),
    ("gfx1250", "s_add_nc_u64 s[0:1], s[0:1], -8", "s_add_u64"),
    ("gfx1250", "s_load_b64 s[0:1], s[2:3], -0x10", "s_load_dwordx2"),
)
def test_one_operation_has_one_name(target, text, expected):
    assert assembled(target)[text].op == expected


@pytest.mark.parametrize("target", ["gfx803", "gfx950", "gfx1030", "gfx1151", "gfx1201", "gfx1250"])
def test_all_encodings_of_a_mnemonic_share_an_op(target):
    ops = defaultdict(set)
    for op, rows in load_tables(target).generation.records["ops"]:
        for mnemonic, *_ in rows:
            stem = mnemonic.replace("*", op).split()[0].removesuffix("_dpp").removesuffix("_sdwa")
            ops[stem.removesuffix("_e32").removesuffix("_e64")].add(op.replace("_lds", ""))
    assert {stem: names for stem, names in ops.items() if len(names) > 1} == {}


@cases(
    ("gfx942", "s_branch 0", Control.BRANCH),
    ("gfx942", "s_cbranch_execz 0", Control.CONDITIONAL),
    ("gfx1030", "s_subvector_loop_end s0, 0", Control.CONDITIONAL),
    ("gfx1250", "s_call_i64 s[30:31], 0", Control.CALL),
    ("gfx1250", "s_swap_pc_i64 s[30:31], s[0:1]", Control.INDIRECT_CALL),
    ("gfx1250", "s_add_pc_i64 0x100", Control.JUMP),
    ("gfx942", "s_rfe_b64 s[0:1]", Control.OTHER_JUMP),
    ("gfx942", "s_cbranch_join s0", Control.OTHER_JUMP),
    ("gfx942", "s_cbranch_i_fork s[0:1], 0", Control.OTHER_JUMP),
    ("gfx1030", "s_code_end", Control.END),
    ("gfx1030", "v_illegal", Control.END),
    ("gfx1030", "s_trap 2", Control.END),
    ("gfx1030", "s_trap 3", Control.NONE),
    ("gfx1100", "s_trap 2", Control.NONE),
    ("gfx1150", "s_trap 2", Control.END),
)
def test_control(target, text, expected):
    assert assembled(target)[text].control == expected


@cases(
    ("gfx942", "s_mov_b64 s[0:1], -2", {"dst": "s[0:1]", "src0": 2**64 - 2}),
    ("gfx942", "s_mov_b64 s[0:1], 1.0", {"dst": "s[0:1]", "src0": 0x3FF << 52}),
    ("gfx942", "s_mov_b64 s[0:1], 0x80000000", {"dst": "s[0:1]", "src0": 2**31}),
    (
        "gfx942",
        "s_ashr_i64 s[0:1], 0x80000000, 1",
        {"dst": "s[0:1]", "src0": 2**64 - 2**31, "src1": 1},
    ),
    ("gfx942", "s_mov_b64 vcc, src_shared_base", {"dst": "vcc", "src0": "src_shared_base"}),
    ("gfx942", "s_addk_i32 s1, 0xfff0", {"dst": "s1", "src0": "s1", "imm": 0xFFF0}),
    ("gfx942", "s_set_gpr_idx_on s1, gpr_idx(SRC0,DST)", {"src0": "s1", "src1": 9}),
    ("gfx942", "v_rcp_f64 v[0:1], 3.0", {"dst": "v[0:1]", "src0": 0x4008 << 48}),
    ("gfx942", "v_add_f16 v0, 1.0, v1", {"dst": "v0", "src0": 0x3C00, "src1": "v1"}),
    (
        "gfx942",
        "v_fmamk_f32 v0, v1, 0x1234, v2",
        {"dst": "v0", "src0": "v1", "src1": 0x1234, "src2": "v2"},
    ),
    ("gfx942", "v_cmp_eq_u32 vcc, 0, v1", {"dst": "vcc", "src0": 0, "src1": "v1"}),
    (
        "gfx942",
        "v_cndmask_b32 v0, 0, v1, vcc",
        {"dst": "v0", "src0": 0, "src1": "v1", "src2": "vcc"},
    ),
    (
        "gfx942",
        "v_add_co_u32 v0, s[2:3], v1, s4",
        {"dst": "v0", "sdst": "s[2:3]", "src0": "v1", "src1": "s4"},
    ),
    ("gfx942", "v_accvgpr_write_b32 a3, v1", {"dst": "a3", "src0": "v1"}),
    ("gfx942", "scratch_store_dword off, v1, s32", {"data": "v1", "saddr": "s32"}),
    (
        "gfx942",
        "global_atomic_add v0, v[2:3], v1, off sc0",
        {"dst": "v0", "vaddr": "v[2:3]", "data": "v1"},
    ),
    (
        "gfx942",
        "buffer_atomic_add v0, off, s[0:3], 0 sc0",
        {"dst": "v0", "data": "v0", "resource": "s[0:3]", "soffset": 0},
    ),
    ("gfx1030", "s_mov_b32 m0, null", {"dst": "m0", "src0": 0}),
    ("gfx1100", "s_mov_b32 m0, null", {"dst": "m0", "src0": 0}),
    ("gfx1030", "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 4), 0x99", {"imm": 0x1801, "src0": 0x99}),
    ("gfx1250", "s_mov_b64 s[0:1], 0x123456789", {"dst": "s[0:1]", "src0": 0x123456789}),
    ("gfx1250", ".long 0xbe804bff, 0xffffff00 ; s_add_pc_i64", {"src0": 2**64 - 256}),
)
def test_operands(target, text, expected):
    operands = assembled(target)[text].operands
    assert {role: show(operand) for role, operand in operands.items()} == expected


@cases(
    ("gfx942", "s_movreld_b32 s4, s1", "s4 INDEXED"),
    ("gfx1030", "v_movreld_b32 v4, v1", "v4 INDEXED"),
    ("gfx1030", "v_swaprel_b32 v4, v1", "v4 INDEXED, v1 INDEXED"),
    ("gfx942", "s_cmov_b64 s[0:1], 0", "s[0:1] CONDITIONAL"),
    ("gfx942", "s_bitset0_b32 s0, 1", "s0 PARTIAL"),
    ("gfx942", "s_or_saveexec_b64 s[0:1], -1", "s[0:1], exec, scc"),
    ("gfx942", "s_setreg_b32 hwreg(HW_REG_MODE), s0", "mode PARTIAL"),
    ("gfx1030", "s_subvector_loop_begin s0, 0", "s0 CONDITIONAL, exec CONDITIONAL"),
    ("gfx942", "v_cmpx_eq_u32 vcc, 0, v1", "vcc, exec"),
    ("gfx1030", "v_cmp_eq_u32 vcc_lo, 0, v1", "vcc_lo"),
    ("gfx942", "v_swap_b32 v0, v1", "v0, v1"),
    ("gfx942", "v_writelane_b32 v0, s1, 2", "v0 PARTIAL"),
    ("gfx942", "global_load_short_d16_hi v0, v[2:3], off", "v0 PARTIAL"),
    ("gfx1201", "buffer_load_d16_i8 v0, off, s[0:3], null", "v0 PARTIAL"),
    ("gfx803", "v_add_f16 v0, v1, v2", "v0"),
    ("gfx1030", "v_add_f16 v0, v1, v2", "v0 PARTIAL"),
    ("gfx942", "v_mov_b32_sdwa v0, v1 dst_sel:BYTE_0 dst_unused:UNUSED_PRESERVE", "v0 PARTIAL"),
    ("gfx942", "v_mov_b32_sdwa v0, v1 dst_sel:BYTE_0 dst_unused:UNUSED_PAD", "v0"),
    ("gfx942", "v_mov_b32 v0, v1 row_shr:1", "v0 CONDITIONAL"),
    ("gfx942", "v_mov_b32 v0, v1 row_shr:1 bound_ctrl:1", "v0"),
    ("gfx1030", "buffer_load_dword v[0:1], off, s[0:3], 0 tfe", "v[0:1]"),
    ("gfx1030", "image_load v[0:2], v4, s[0:7] dmask:0x5 dim:1D tfe", "v[0:2]"),
    ("gfx1030", "image_load v0, v4, s[0:7] dmask:0x1 dim:1D lwe", "v0, v[0:1] CONDITIONAL"),
    ("gfx1100", "s_add_u32 null, s0, s1", "scc"),
)
def test_writes(target, text, expected):
    shown = (
        range_name(write.register, write.count) + (f" {write.kind.name}" if write.kind else "")
        for write in assembled(target)[text].writes
    )
    assert ", ".join(shown) == expected


@cases(
    ("gfx942", "v_mov_b32_e64 v0, v1", ({}, 0)),
    (
        "gfx942",
        "v_fma_f32 v0, -v1, |v2|, -v3 clamp mul:2",
        ({"neg": 5, "abs": 2, "clamp": 1, "omod": 1}, 0),
    ),
    (
        "gfx942",
        "buffer_load_dword v0, v1, s[0:3], 0 offen offset:8 sc0 nt",
        ({"offen": 1, "sc0": 1, "nt": 1}, 8),
    ),
    ("gfx942", "scratch_load_dword v0, off, s32 offset:-4", ({}, -4)),
    (
        "gfx942",
        "v_pk_add_f16 v0, v1, v2 op_sel:[0,1] neg_lo:[1,0]",
        ({"op_sel": 2, "neg_lo": 1}, 0),
    ),
    (
        "gfx942",
        "v_mov_b32_sdwa v0, v1 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT src0_sel:WORD_1",
        ({"sdwa": 1, "dst_sel": 1, "dst_unused": 1, "src0_sel": 5}, 0),
    ),
    ("gfx1201", "global_load_b32 v0, v[2:3], off scope:SCOPE_DEV", ({"scope": 2}, 0)),
    ("gfx942", "ds_read2_b32 v[0:1], v2 offset1:3", ({"offset1": 3}, 0)),
    ("gfx1250", "s_load_b64 s[0:1], s[2:3], -0x10", ({}, -16)),
    ("gfx1250", "v_bitop3_b32 v0, v1, v2, v3 bitop3:0x80", ({"bitop3": 128}, 0)),
    ("gfx1100", "v_mov_b32 v0, v1 dpp8:[7,6,5,4,3,2,1,0]", ({"dpp": 0o1234567}, 0)),
)
def test_modifiers_and_offset(target, text, expected):
    found = assembled(target)[text]
    assert (found.modifiers, found.offset) == expected


@cases(
    ("gfx1100", "v_mov_b32 v0, v1 dpp8:[0,0,2,0,0,0,0,0]", 0o200),
    ("gfx1100", "v_fma_mix_f32 v0, v1, v2, v3 quad_perm:[1,0,3,2]", 0b10_11_00_01),
)
def test_dpp_controls_that_llvm_takes_for_constants(target, text, expected):
    assert assembled(target)[text].modifiers["dpp"] == expected


@cases(("gfx1250", "v_dual_mov_b32 v0, s1 :: v_dual_add_nc_u32 v3, 0x1234, v5", None))
def test_a_vopd_has_two_parts(target, text, expected):
    found = assembled(target)[text]
    assert [(part.op, [show(o) for o in part.operands.values()]) for part in found.parts] == [
        ("v_mov_b32", ["v0", "s1"]),
        ("v_add_u32", ["v3", 0x1234, "v5"]),
    ]
    assert [(write.register, write.bank_shift) for write in found.writes] == [(256, 6), (259, 6)]


def test_a_half_is_named():
    found = decode("gfx1250", [(0, bytes.fromhex("8038067e"))]).at(0)
    assert (found.text, found.operands["dst"].half) == ("v_mov_b16_e32 v3.l, 0", 0)


@cases(
    ("gfx803", "s_waitcnt vmcnt(3) lgkmcnt(0)", {"vmcnt": 3, "lgkmcnt": 0}),
    ("gfx942", "s_waitcnt vmcnt(40)", {"vmcnt": 40}),
    ("gfx1030", "s_waitcnt expcnt(1) lgkmcnt(33)", {"expcnt": 1, "lgkmcnt": 33}),
    ("gfx1100", "s_waitcnt vmcnt(17) lgkmcnt(2)", {"vmcnt": 17, "lgkmcnt": 2}),
    ("gfx1100", "s_waitcnt_vscnt null, 5", {"vscnt": 5}),
    ("gfx1030", "s_waitcnt_vscnt s1, 5", {}),
    ("gfx1201", "s_wait_loadcnt_dscnt 0x302", {"loadcnt": 3, "dscnt": 2}),
    ("gfx1201", "s_wait_alu 0xfffe", {}),
    ("gfx1250", "s_wait_xcnt 1", {"xcnt": 1}),
    ("gfx1250", "s_nop 1", {}),
)
def test_wait_counts(target, text, expected):
    assert wait_counts(assembled(target)[text], TargetId(target).traits) == expected
