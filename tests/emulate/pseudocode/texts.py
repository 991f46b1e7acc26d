"""AMD's pseudocode, as the tinygrad wheel holds it, and where the manuals' prose corrects it."""

import re
from functools import cache
from importlib import import_module

MANUALS = {"gfx950": "cdna", "gfx1151": "rdna3", "gfx1201": "rdna4"}

UNUSABLE = {
    r"v_div_(scale|fmas|fixup)_f(32|64)|v_trig_preop": "the text is known to be off",
    r"v_(mfma|wmma)|ds_swizzle": "the text is a sketch",
    r"s_(wait|sleep|trap|delay|barrier|nop|setprio|prefetch|buffer_prefetch)": "no value changes",
}
"""By the start of a mnemonic. Other tests hold these."""

# Each has the opcodes, a pattern in their text, and what takes its place.
_CORRECTIONS = [
    # The prose gives these exactly, where the text would round or wrap a step on the way.
    (r"s_(c?branch|call).*", r"signext\(SIMM16.i16 \* 16'4\)", "signext(SIMM16.i16) * 4"),
    (r"._rndne_.*", r"(D0.\w+) = floor\((S0.\w+).*", r"\1 = nearest_even(\2)"),
    (r"v_cvt_(nearest|rpi)_.*", r"floor\(S0.f32 \+ 0.5F\)", "nearest_up(S0.f32)"),
    (r"v_ldexp_.*", r"(S0.\w+) \* .*(S1.\w+).*", r"ldexp(\1, \2)"),
    (r"v_sin_.*", r"sin\((S0.\w+).*", r"sine_of_turns(\1)"),
    (r"v_cos_.*", r"cos\((S0.\w+).*", r"cosine_of_turns(\1)"),
    (r"v_(s_)?rsq_.*", r"\S+ / sqrt\(", "rsqrt("),
    # Unless a zero's sign counts in these tests, the second of each pair could never hold.
    (r"v_m(in|ax)_f\d+", r"(64'F\(S\d\.f\d+\)|S\d\.f64) == \+0\.0", r"\g<0> && !sign(\1)"),
    (r"v_m(in|ax)_f\d+", r"(64'F\(S\d\.f\d+\)|S\d\.f64) == -0\.0", r"\g<0> && sign(\1)"),
    # The notes below the text add these.
    (r"v_fract_.*", r"= (.*)", r"= below_one(\1)"),
    (r"v_frexp_exp_.*", r"isNAN\((64'F\(S0.\w+\)|S0.f64)\)", r"\g<0> || \1 == 0.0"),
    (r"v_cvt_off_f32_i4", r".+", "D0.f32 = ldexp(i32_to_f32(signext(S0[3 : 0])), -4)"),
    (r"ds_b?permute_b32", "% 32;", "% 32 + (i & 32);"),
    # The other manuals move the mask to its field.
    (r"s_setreg.*", r"mask = \(mask & 32'I\(writeable[^;]*;", "mask = mask << offset.u32;"),
    # The chapter on float atomics says how they treat a NaN, and that they flush only to compare.
    (r".*_(min|max)(_rtn)?_(f\d+)", r"src < tmp \? src : tmp", "least(tmp, src)"),
    (r".*_(min|max)(_rtn)?_(f\d+)", r"src > tmp \? src : tmp", "most(tmp, src)"),
    (
        r"ds_cmp.*_f\d+",
        r"src = (\w+)\.f(.*)MEM\[\w+\]\.f(\d+) = tmp == cmp \? src : tmp",
        r"src = \1.b\2if tmp == cmp then MEM[ADDR].b\3 = src endif",
    ),
    (r"ds_.*_rtn_f\d+", r"(.*RETURN_DATA)\.f(\d+) = tmp.*", r"held = MEM[ADDR].b\2; \1 = held"),
    # No manual says how a dot product rounds, and their orders differ. We add singles in turn.
    (r"v_dot2_(b?f16)_\1", r"(S\d(\[[^]]*\])?\.b?f16)", r"32'F(\1)"),
    (r"v_dot2_f32_bf16", r"tmp = (32.*)tmp \+= S2.f32;", r"tmp = S2.f32; tmp += \1"),
    (r"v_(dual_)?dot[24].*_b?f.*", r"tmp \+= ([^;*]*) \* ([^;]*);", r"tmp = fma(\1, \2, tmp);"),
    # These name what nothing defines, or a field of the encoding, or give a wrong type.
    (r"v_bitop3_.*", r"TTBL = [^;]*;(.*)\bD0?\.", r"\1D0."),
    (r"v_cvt_(pk_)?f32_[fb][pf]8", r"SDWA_SRC0_SEL[^=]*== \w+\.b\d", "0"),
    (r"v_mad[am]k_f16", "SIMM16", "SIMM32"),
    (r"v_pk_mov_b32", r"(S\d)\.u32", r"\1.u64"),
    (r"v_\w+rev_[bi]16", r"S0\[3", "S0.u16[3"),
    (r"v_cmpx?_class_f16", r"S1\.u32", "S1.u16"),
    (r"v_align.*", r"S2\.u32", "S2.u16"),
    (r"v_ashr_pk_.*", r"D0\[15 : 0\]", "D0.b16"),
    (r"v_cvt_pk_[iu]16_f32", r"v_cvt_([iu]16)_f32", r"f32_to_\1"),
    (r"global_.*_addtid.*", r"SGPR_ADDR.* \+ (64'B)", r"ADDR + \1"),
]


@cache
def _texts(target):
    found = import_module(f"tinygrad.runtime.autogen.amd.{MANUALS[target]}.str_pcode").PCODE
    return {re.sub(r"_E(32|64)$", "", key.name).lower(): text for key, text in found.items()}


def opcode_of(instruction):
    return re.sub(r"_e(32|64)$", "", instruction.mnemonic)


def is_usable(opcode):
    return not any(re.match(pattern, opcode) for pattern in UNUSABLE)


@cache
def text_of(target, opcode):
    """Return None where there is none."""
    if (text := _texts(target).get(opcode)) is None:
        return None
    text = re.sub(r"//.*", "", text)
    for opcodes, wrong, right in _CORRECTIONS:
        if re.fullmatch(opcodes, opcode):
            text = re.sub(wrong, right, text, flags=re.DOTALL)
    return text


def called_text(target, opcode):
    """CDNA's text calls a few opcodes that only RDNA 4 has."""
    return text_of(target, opcode) or text_of("gfx1201", opcode)
