"""What the integer instructions compute, for one lane.

A function takes the source operands at their full width, and its result is cut to the width of
the destination.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeAlias

from gfxflow.symbolic.algebra.terms import WORD, Term, table_of

Function: TypeAlias = Callable[..., Term]

_LOGIC: dict[str, Callable[..., int]] = {
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "andn1": lambda a, b: ~a & b,
    "andn2": lambda a, b: a & ~b,
    "orn1": lambda a, b: ~a | b,
    "orn2": lambda a, b: a | ~b,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
    "not": lambda a: ~a,
    "bfi": lambda a, b, c: a & b | ~a & c,
    "or3": lambda a, b, c: a | b | c,
    "xor3": lambda a, b, c: a ^ b ^ c,
    "and_or": lambda a, b, c: a & b | c,
}
LOGIC = {name: table_of(f, f.__code__.co_argcount) for name, f in _LOGIC.items()}
"""Truth tables, by the middle of an operation's name."""


ON_HALVES = {f"v_{name}_b16": LOGIC[name] for name in ("and", "or", "xor", "not")}
ON_HALVES |= {"v_mov_b16": (0, WORD), "v_bitop3_b16": ()}
"""The same for 16-bit operations; a bitop3 brings its own."""


def bitop3_rows(immediate: int) -> tuple[int, ...]:
    return tuple(WORD * (immediate >> row & 1) for row in range(8))


def _logic(name: str, *words: Term) -> Term:
    return words[0].terms.table(LOGIC[name], [word.low() for word in words])


def _less(a: Term, b: Term) -> Term:
    return (a - b).is_negative()


def _field(word: Term, offset: Term, width: Term) -> Term:
    shifted = word >> offset
    return (
        shifted - (shifted >> width << width)
        if width.constant is None
        else shifted.low(width.least)
    )


def _signed_field(word: Term, offset: Term, width: Term) -> Term:
    if width.constant:
        return (word.signed() >> offset).signed(width.constant)
    field = _field(word.signed(), offset, width)
    return field - (field * 2 >> width << width)


def _permute(a: Term, b: Term, selectors: Term) -> Term:
    if selectors.constant is None:
        return a.terms.unknown("v_perm_b32 with a variable selector")
    both, parts = (a << 32) + b, []
    for position, selector in enumerate(selectors.constant.to_bytes(4, "little")):
        if selector < 8:
            byte = (both >> 8 * selector).low(8)
        elif selector < 12:
            byte = (both >> 16 * (selector - 8) + 15).low(1) * 0xFF
        else:
            byte = a.terms.of(0 if selector == 12 else 0xFF)
        parts.append((1 << 8 * position, byte))
    return a.terms.sum(0, parts)


def _add_shifted(a: Term, count: Term, b: Term) -> Term:
    if count.constant is None or count.constant > 4:
        return a.terms.unknown("v_lshl_add_u64 by more than 4")
    return (a << count) + b


_SHARED: dict[str, Function] = {
    "add_u64": lambda a, b: a + b,
    "sub_u64": lambda a, b: a - b,
    "mul_u64": lambda a, b: a * b,
    "mul_hi_u32": lambda a, b: a * b >> 32,
    "mul_hi_i32": lambda a, b: a.signed() * b.signed() >> 32,
}

PLAIN: dict[str, Function] = {
    **{f"{unit}_{name}": function for name, function in _SHARED.items() for unit in "sv"},
    "s_mul_i32": lambda a, b: a * b,
    "s_sext_i32_i8": lambda a: a.signed(8),
    "s_sext_i32_i16": lambda a: a.signed(16),
    "s_bfm_b32": lambda a, b: (a.terms.of(1) << a.low(5)) - 1 << b.low(5),
    "s_pack_ll_b32_b16": lambda a, b: a.low(16) + (b.low(16) << 16),
    "v_add_u32": lambda a, b: a + b,
    "v_add_i32": lambda a, b: a + b,
    "v_add_nc_u64": lambda a, b: a + b,
    "v_sub_u32": lambda a, b: a - b,
    "v_sub_i32": lambda a, b: a - b,
    "v_sub_nc_u64": lambda a, b: a - b,
    "v_subrev_u32": lambda a, b: b - a,
    "v_add3_u32": lambda a, b, c: a + b + c,
    "v_xad_u32": lambda a, b, c: _logic("xor", a, b) + c,
    "v_mul_lo_u32": lambda a, b: a * b,
    "v_mul_u32_u24": lambda a, b: a.low(24) * b.low(24),
    "v_mul_i32_i24": lambda a, b: a.signed(24) * b.signed(24),
    "v_mul_hi_u32_u24": lambda a, b: a.low(24) * b.low(24) >> 32,
    "v_mad_u32": lambda a, b, c: a * b + c,
    "v_mad_u32_u24": lambda a, b, c: a.low(24) * b.low(24) + c,
    "v_mad_i32_i24": lambda a, b, c: a.signed(24) * b.signed(24) + c,
    "v_mad_u64_u32": lambda a, b, c: a * b + c,
    "v_mad_nc_u64_u32": lambda a, b, c: a * b + c,
    "v_mad_i64_i32": lambda a, b, c: a.signed() * b.signed() + c,
    "v_mad_nc_i64_i32": lambda a, b, c: a.signed() * b.signed() + c,
    "v_lshlrev_b32": lambda n, a: a << n.low(5),
    "v_lshrrev_b32": lambda n, a: a >> n.low(5),
    "v_ashrrev_i32": lambda n, a: a.signed() >> n.low(5),
    "v_lshlrev_b64": lambda n, a: a << n.low(6),
    "v_lshrrev_b64": lambda n, a: a >> n.low(6),
    "v_ashrrev_i64": lambda n, a: a.signed(64) >> n.low(6),
    "v_lshl_add_u32": lambda a, n, b: (a << n.low(5)) + b,
    "v_lshl_add_u64": _add_shifted,
    "v_add_lshl_u32": lambda a, b, n: a + b << n.low(5),
    "v_lshl_or_b32": lambda a, n, b: _logic("or", a << n.low(5), b),
    "v_alignbit_b32": lambda a, b, n: (a << 32) + b >> n.low(5),
    "v_bfe_u32": lambda a, at, n: _field(a, at.low(5), n.low(5)),
    "v_bfe_i32": lambda a, at, n: _signed_field(a, at.low(5), n.low(5)),
    "v_bfm_b32": lambda a, b: (a.terms.of(1) << a.low(5)) - 1 << b.low(5),
    "v_perm_b32": _permute,
    "v_min_u32": lambda a, b: _less(a, b).select(a, b),
    "v_max_u32": lambda a, b: _less(a, b).select(b, a),
    "v_min_i32": lambda a, b: _less(a.signed(), b.signed()).select(a, b),
    "v_max_i32": lambda a, b: _less(a.signed(), b.signed()).select(b, a),
}
"""Any other register that one of these writes becomes unknown."""


def _scalar_field(signed: bool) -> Function:
    def function(word: Term, shape: Term) -> Term:
        offset, width = shape.low(5), (shape >> 16).low(7)
        if width.most > 32:
            return word.terms.unknown("s_bfe with a variable width")
        return (_signed_field if signed else _field)(word, offset, width)

    return function


NONZERO_TO_SCC: dict[str, Function] = {
    "s_lshl_b32": lambda a, n: a << n.low(5),
    "s_lshr_b32": lambda a, n: a >> n.low(5),
    "s_ashr_i32": lambda a, n: a.signed() >> n.low(5),
    "s_lshl_b64": lambda a, n: a << n.low(6),
    "s_lshr_b64": lambda a, n: a >> n.low(6),
    "s_ashr_i64": lambda a, n: a.signed(64) >> n.low(6),
    "s_bfe_u32": _scalar_field(signed=False),
    "s_bfe_i32": _scalar_field(signed=True),
}

PLAIN |= {
    "s_add_i32": PLAIN["v_add_u32"],
    "s_sub_i32": PLAIN["v_sub_u32"],
    **{f"s_{name}": PLAIN[f"v_{name}"] for name in ("min_u32", "max_u32", "min_i32", "max_i32")},
    **{f"s_lshl{n}_add_u32": lambda a, b, n=n: (a << n) + b for n in (1, 2, 3, 4)},
}

WITH_CARRY: dict[str, tuple[int, int, bool]] = {
    "s_add_u32": (1, 1, False),
    "s_addc_u32": (1, 1, True),
    "s_sub_u32": (1, -1, False),
    "s_subb_u32": (1, -1, True),
    "v_add_co_u32": (1, 1, False),
    "v_addc_co_u32": (1, 1, True),
    "v_sub_co_u32": (1, -1, False),
    "v_subb_co_u32": (1, -1, True),
    "v_subrev_co_u32": (-1, 1, False),
    "v_subbrev_co_u32": (-1, 1, True),
}
"""The signs of the two sources, and whether a carry or borrow comes in."""

COMPARISON = re.compile(r"[sv]_cmp_(eq|lg|ne|lt|le|gt|ge)_([iu])(32|64)")


def compare(relation: str, kind: str, bits: int, a: Term, b: Term) -> Term:
    """Return 1 where an integer comparison holds, else 0."""
    if relation in ("eq", "lg", "ne"):
        equal = (a - b).is_zero()
        return equal if relation == "eq" else equal.negated()
    if kind == "i":
        a, b = a.signed(bits), b.signed(bits)
    less = _less(a, b) if relation in ("lt", "ge") else _less(b, a)
    return less if relation in ("lt", "gt") else less.negated()


COPIES = frozenset(
    {"s_mov_b32", "s_mov_b64", "v_mov_b32", "v_mov_b64"}
    | {"v_accvgpr_read_b32", "v_accvgpr_write_b32", "v_accvgpr_mov_b32"}
)

PURE = re.compile(
    r"[sv]_(pk_)?(add|sub|mul|mad|mac|fma|min|max|med3|cvt(?!_scale_)|rcp|rsq|sqrt|exp|log|sin|cos|tanh|fract"
    r"|floor|ceil|trunc|rndne|ldexp|frexp|div_fixup|dot|sad|bcnt|ffb|ff[01]|flbit|bfrev|brev|abs"
    r"|pack|lshl|lshr|ashr|align|cmp_)\w*"
)
"""Operations that are not modelled, but give a lane one result for one set of operands."""

SAME_OPERATION = {f"v_{name}_f32": "v_fma_f32" for name in ("fmac", "fmamk", "fmaak")}
SAME_OPERATION["v_fmac_f64"] = "v_fma_f64"

IDLE = re.compile(r"s_(wait_|waitcnt|nop|delay_alu|clause|setprio|sleep|set_vgpr_msb)\w*|v_nop")
"""Operations that change no value."""
