"""Where gfxflow adds to LLVM's facts or departs from them. Patterns match a whole `op`.

The sources are AMD's instruction set manuals and what shipped code does.
"""

import re
from typing import TypeVar

from gfxflow.isa.instruction import AccessKind, Control
from gfxflow.machine.registers import EXEC_LO, M0, MODE
from tools.isagen.llvm import Opcode

T = TypeVar("T")

# LLVM's flags do not tell these apart, miss the last two groups, and call s_code_end a return.
CONTROL = {
    r"s_branch": Control.BRANCH,
    r"s_cbranch_(?!.*fork|join).*|s_subvector_loop_.*": Control.CONDITIONAL,
    r"s_call_b64": Control.CALL,
    r"s_swappc_b64": Control.INDIRECT_CALL,
    r"s_setpc_b64|s_add_pc_i64": Control.JUMP,
    r"s_rfe_.*|s_cbranch_(._fork|join)": Control.OTHER_JUMP,
    r"s_endpgm.*|s_code_end|v_illegal": Control.END,
}

# `s_trap 2` ends the wave, except where the hardware may ignore it.
ABORT_TRAP = 2
IGNORES_ABORT_TRAP = frozenset({"gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx11-generic"})

# The first operand is written, though LLVM may give it no definition.
UNDECLARED_RESULT = r"[sv]_movrel(d|sd|sd_2)_b\d+|s_subvector_loop_.*"

# m0 displaces these operands.
INDEXED_DESTINATION = r"[sv]_movrel(d|sd|sd_2)_b\d+|v_swaprel_b32"
INDEXED_SOURCE = r"[sv]_movrel(s|sd|sd_2)_b\d+|v_swaprel_b32"

# LLVM has a plain definition where the old value, or part of it, survives.
CONDITIONAL_RESULT = r"s_cmovk?_.*|v_permlanex?16(_var)?_b32|s_subvector_loop_.*|.*_load_block"
PARTIAL_RESULT = (
    r"s_bitset[01]_.*|v_writelane_b32|v_cvt_pkaccum_u8_f32|v_(mad|fma)_mix(lo|hi)_.*"
    r"|.*_(load|read)_.*d16(_hi)?(_x|_xyz|_format_x|_format_xyz)?|.*_load_d16_.*[ub](8|16)"
    r"|v_cvt_(scalef32_)?(pk|sr|sr_pk)_(fp8|bf8|fp4)_.*|v_cvt_(scalef32|sr)_b?f16_.*"
    r"|v_ashr_pk_[iu]8_i32|v_permlane\d+_swap_b32"
)
# A 16-bit result leaves the other half alone from gfx10 on, and on gfx9 in these operations.
HALF_RESULT = (
    r"v_(?!pk_|cvt_|cmp|dot|m?q?sad|interp_p1|fma_mix|mfma|smfmac|wmma|swmmac|pack|.*_[iu]32_)\w+_(b?f|[iub])16(_\w+)?"
    r"|v_cvt_(norm_)?(b?f|[iu])16_\w+|v_dot2_b?f16_b?f16|v_sat_pk4?_[iu][48]_\w+"
)
HALF_RESULT_GFX9 = r"v_(mad|fma|div_fixup|interp_p2|m..3|m..imum3|bitop3)_.16|v_(add|sub)_i16"

# The destination is a source too, and so has that role.
ACCUMULATES = (
    r"v_(pk_)?f?mac_.*|v_dot\d(c|acc)_.*|v_s[mw]fmac_.*|v_swmmac_.*|s_(add|mul)k_i32|s_fmac_.*"
)

# A 32-bit literal is sign-extended in a signed 64-bit operand, and zero-extended otherwise.
SIGNED_64 = r".*_i64(_i32)?"

# Implicit (register, count, kind) that LLVM leaves out.
EXTRA_WRITES = {
    r"s_cbranch_._fork": [
        (EXEC_LO, 2, AccessKind.CONDITIONAL),
        (MODE, 1, AccessKind.PARTIAL),
        (0, 4, AccessKind.INDEXED),  # the branch stack
    ],
    r"s_cbranch_join": [(EXEC_LO, 2, AccessKind.CONDITIONAL), (MODE, 1, AccessKind.PARTIAL)],
    r"s_subvector_loop_.*": [(EXEC_LO, 2, AccessKind.CONDITIONAL)],
    r"s_setvskip|s_setreg_.*|s_set_vgpr_msb|s_(round|denorm)_mode|s_set_gpr_idx_(on|off)": [
        (MODE, 1, AccessKind.PARTIAL)
    ],
}
EXTRA_READS = {
    r"s_cbranch_._fork": [(EXEC_LO, 2, AccessKind.FULL)],
    r"s_cbranch_join": [(0, 4, AccessKind.INDEXED)],
    r"s_subvector_loop_.*": [(EXEC_LO, 2, AccessKind.FULL)],
    r"[sv]_movrel.*|v_swaprel_b32": [(M0, 1, AccessKind.FULL)],
}
# LLVM names all of exec in every instruction. These use a width of their own, in any wave,
EXEC_WORDS = {r"s_.*exec_b32": 1, r"s_.*exec_b64|s_subvector_loop_.*": 2}
# and these compute with a bit for each lane.
EXEC_OF_WAVE = r"v_cmpx_.*|s_cbranch_execn?z|v_readfirstlane_b32"
# Every write of MODE sets one field of it, and these set one field of m0.
PARTIAL_M0 = r"s_set_gpr_idx_.*"

# AMD's hand-written gfx1250 kernels leave unused fields at 0, where LLVM demands these bits.
NON_CANONICAL = {
    r"tensor_.*": 0x7C << 56 | 1 << 22 | 1,
    # The scale's third source, and the op_sel_hi of a product whose formats are fixed.
    r"v_wmma_(ld_)?scale.*": 0x1FF << 50 | 1 << 78 | 3 << 123,
}

# One operation has one name, though a later generation has renamed it.
RENAMED = {
    "s_add_nc_u64": "s_add_u64",
    "s_sub_nc_u64": "s_sub_u64",
    "v_add_nc_u16": "v_add_u16",
    "v_sub_nc_u16": "v_sub_u16",
    "v_add_nc_u64": "v_add_u64",
    "v_sub_nc_u64": "v_sub_u64",
    "v_max_num_f64": "v_max_f64",
    "v_min_num_f64": "v_min_f64",
    "v_dot2acc_f32_bf16": "v_dot2c_f32_bf16",
}


def implicit_writes(opcode: Opcode) -> tuple[str, ...]:
    """LLVM has a test of class write VCC even where SDWA names another destination."""
    is_named = "_CLASS_" in opcode.name and "_sdwa" in opcode.name and opcode.definitions
    return tuple(name for name in opcode.implicit_writes if not (is_named and name == "vcc"))


def exec_words(op: str, wave_size: int, wave_sizes: tuple[int, ...]) -> int:
    """Return the width of an implicit exec, on a processor that has ``wave_sizes``.

    Where exec only masks an instruction, one form serves every wave size, and lists the widest.
    """
    lanes = wave_size if matches(EXEC_OF_WAVE, op) else max(wave_sizes)
    return lookup(EXEC_WORDS, op) or lanes // 32


def is_misread(generation: str, opcode_name: str) -> bool:
    """LLVM accepts gfx9's encodings of v_fma_mix on later processors, whose hardware does not."""
    return generation != "gfx9" and matches(r"V_FMA_MIX\w+_vi", opcode_name)


def may_garble_dpp(opcode_name: str, last_word: int) -> bool:
    """In some opcodes LLVM takes a DPP control of 128 to 255 for a constant or a literal."""
    control = last_word >> 8 if "dpp8" in opcode_name else last_word >> 8 & 0x1FF
    return "dpp" in opcode_name and 128 <= control <= 255


def refuses_literals(generation: str, opcode_name: str) -> bool:
    """A 96-bit ALU encoding has no literal. LLVM reads one from its middle on gfx1250."""
    return generation == "gfx125" and matches(r"V_.*(_e96|_e64_dpp|MIX.*_dpp).*", opcode_name)


def garbles_literal(opcode_name: str, literal: int) -> bool:
    """LLVM takes a mandatory literal of 128 to 255 for the code of a constant."""
    return re.search("(MAD|FMA)[AM]K", opcode_name) is not None and 128 <= literal <= 255


def matches(pattern: str, op: str) -> bool:
    return re.fullmatch(pattern, op) is not None


def lookup(table: dict[str, T], op: str) -> T | None:
    return next((value for pattern, value in table.items() if matches(pattern, op)), None)
