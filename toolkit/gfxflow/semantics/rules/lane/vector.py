"""Vector operations on bits, integer comparisons, and moves to and from a lane."""

from collections.abc import Callable
from functools import partial

from gfxflow.semantics.assignments import Assignment, OneLane
from gfxflow.semantics.expressions import Expr, Op, concat, constant, unsure
from gfxflow.semantics.operands import (
    SOURCES,
    Function,
    NoRule,
    Operands,
    Rule,
    computing,
    for_each,
    rules_of,
    typed,
)
from gfxflow.semantics.rules.arithmetic import (
    COMPARISONS,
    LOGIC,
    SHARED,
    bit_field,
    count_ones,
    first_one,
    first_one_from_top,
    first_unlike_sign,
    overflows,
    reverse,
    saturated,
    with_borrow,
    with_carry,
)
from gfxflow.semantics.rules.bitwise import truth_table

_MOST_PAIR_SHIFT = 4  # v_lshl_add_u64 supports no more


def compare(o: Operands, holds: Expr) -> list[Assignment]:
    """Assign a comparison's result to its mask, and for ``v_cmpx`` to exec."""
    writes = o.write_mask(holds, "dst")
    return writes + o.write_exec(holds) if o.instruction.op.startswith("v_cmpx") else writes


def _comparing(name: str, relation: Function) -> Rule:
    width = int(name[-2:])
    return lambda o: compare(o, relation(o.source(0, width), o.source(1, width)))


def _carrying(function: Callable[..., tuple[Expr, Expr]], *, swapped: bool = False) -> Rule:
    def rule(o: Operands) -> list[Assignment]:
        a, b, *mask = o.sources()
        value, out = function(*((b, a) if swapped else (a, b)), *[o.mask_bit("src2") for _ in mask])
        if o.modifier("clamp"):
            value = out.select(constant(-1 if out.op is Op.CARRY else 0), value)
        return o.write(value) + o.write_mask(out, "sdst")

    return rule


def _multiplying_wide(*, signed: bool) -> Rule:
    def rule(o: Operands) -> list[Assignment]:
        a, b, c = o.sources()
        product = a.sext(64) * b.sext(64) if signed else a.zext(64) * b.zext(64)
        total = product + c
        # Bit 64 of the exact result.
        out = (
            overflows(product, c, total) ^ total.slt(0) if signed else product.with_(Op.CARRY, c, 1)
        )
        return o.write(total) + o.write_mask(out, "sdst")

    return rule


def _halves(o: Operands) -> list[Expr]:
    return [o.source(n, 16) for n, role in enumerate(SOURCES) if role in o]


def _on_halves(function: Function) -> Rule:
    return lambda o: o.write(function(*_halves(o)))


def _table(o: Operands, sources: list[Expr]) -> list[Assignment]:
    o.unapplied.discard("bitop3")
    return o.write(Expr(Op.TABLE, sources[0].width, tuple(sources), truth_table(o.instruction)))


def _move(width: int, o: Operands) -> list[Assignment]:
    return o.write(o.with_sign(o.source(0, width), 0))


def _swap_halves(o: Operands) -> list[Assignment]:
    (first, low), (second, other) = (
        (o.whole(role), 16 * (o.instruction.operands[role].half or 0)) for role in ("dst", "src0")
    )
    changed = first.with_bits(low, second.bits(other, 16))
    if first.value == second.value:
        return o.write(changed.with_bits(other, first.bits(low, 16)))
    return o.write(changed) + o.write(second.with_bits(other, first.bits(low, 16)), "src0")


def _select(width: int, o: Operands) -> list[Assignment]:
    otherwise, then = (o.with_sign(o.source(n, width), n) for n in (0, 1))
    return o.write(o.mask_bit("src2").select(then, otherwise))


def _packed_move(o: Operands) -> list[Assignment]:
    picked, words = o.modifier("op_sel"), []
    o.unapplied.discard("op_sel_hi")  # each source gives but one word
    for n, source in enumerate(o.sources()):
        if picked >> n & 1 and source.op is not Op.READ and source.constant != 0:
            raise NoRule  # what a constant has in its upper word depends on its kind
        words.append(source.bits(32 * (picked >> n & 1), 32))
    return o.write(concat(*words))


def _write_lane(o: Operands) -> list[Assignment]:
    value, lane = o.sources()
    return [Assignment(OneLane(o.register("dst") or 0, lane), value)]


def _permute(a: Expr, b: Expr, selectors: Expr) -> Expr:
    both = concat(b, a)

    def computed_byte(selector: Expr) -> Expr:
        sign = (both >> (selector - 8) * 16 + 15).bits(0, 1).sext(8)
        fixed = selector.eq(12).select(constant(0, 8), constant(0xFF, 8))
        picked = (both >> selector * 8).bits(0, 8)
        return selector.ult(8).select(picked, selector.ult(12).select(sign, fixed))

    def byte(selector: int) -> Expr:
        if selector < 8:
            return both.bits(8 * selector, 8)
        if selector < 12:
            return both.bits(16 * (selector - 8) + 15, 1).sext(8)
        return constant(0 if selector == 12 else 0xFF, 8)

    if selectors.constant is None:
        return concat(*(computed_byte(selectors.bits(8 * n, 8).zext(32)) for n in range(4)))
    return concat(*map(byte, selectors.constant.to_bytes(4, "little")))


def _add_shifted_pair(a: Expr, count: Expr, b: Expr) -> Expr:
    too_far = unsure((a << (count & 7)) + b)
    if count.constant is None:
        return count.ult(_MOST_PAIR_SHIFT + 1).select((a << count) + b, too_far)
    if count.constant > _MOST_PAIR_SHIFT:
        return too_far
    return (a << count if count.constant else a) + b


def _aligned(a: Expr, b: Expr, count: Expr) -> Expr:
    return (concat(b, a) >> count).bits(0, 32)


def _narrowed(width: int, *parts: Expr, signed: bool) -> Expr:
    return concat(*[saturated(part, width, signed=signed) for part in parts])


def _narrowed_shifts(a: Expr, b: Expr, count: Expr, *, signed: bool) -> Expr:
    return _narrowed(8, a.sar(count), b.sar(count), signed=signed)


_PLAIN: dict[str, Function] = {
    **{f"v_{name}": function for name, function in SHARED.items()},
    **{f"v_{name}_b32": function for name, function in LOGIC.items()},
    "v_accvgpr_read_b32 v_accvgpr_write_b32 v_accvgpr_mov_b32": lambda a: a,
    "v_bfi_b32": lambda a, b, c: a & b | ~a & c,
    "v_or3_b32": lambda a, b, c: a | b | c,
    "v_xor3_b32": lambda a, b, c: a ^ b ^ c,
    "v_and_or_b32": lambda a, b, c: a & b | c,
    "v_add3_u32": lambda a, b, c: a + b + c,
    "v_xad_u32": lambda a, b, c: (a ^ b) + c,
    "v_mul_lo_u32 v_mul_lo_i32": lambda a, b: a * b,
    "v_mul_hi_u32_u24": lambda a, b: (a.bits(0, 24).zext(64) * b.bits(0, 24).zext(64)).bits(32, 32),
    "v_mul_hi_i32_i24": lambda a, b: (a.bits(0, 24).sext(64) * b.bits(0, 24).sext(64)).bits(32, 32),
    "v_mad_u32": lambda a, b, c: a * b + c,
    "v_lshlrev_b32 v_lshlrev_b64": lambda n, a: a << n,
    "v_lshrrev_b32 v_lshrrev_b64": lambda n, a: a >> n,
    "v_ashrrev_i32 v_ashrrev_i64": lambda n, a: a.sar(n),
    "v_lshl_add_u32": lambda a, n, b: (a << n) + b,
    "v_lshl_add_u64": _add_shifted_pair,
    "v_add_lshl_u32": lambda a, b, n: a + b << n,
    "v_lshl_or_b32": lambda a, n, b: a << n | b,
    "v_bfrev_b32": reverse,
    "v_bcnt_u32_b32": lambda a, b: count_ones(a) + b,
    "v_ffbh_u32": first_one_from_top,
    "v_ffbh_i32": first_unlike_sign,
    "v_ffbl_b32": first_one,
    "v_prng_b32": lambda a: a << 1 ^ a.sar(31) & 197,
    "v_cvt_pk_i16_i32": partial(_narrowed, 16, signed=True),
    "v_cvt_pk_u16_u32": lambda *words: concat(
        *[a.with_(Op.UMIN, 0xFFFF).bits(0, 16) for a in words]
    ),
    "v_sat_pk_u8_i16": lambda a: _narrowed(8, *a.fields(16), signed=False),
    "v_ashr_pk_i8_i32": partial(_narrowed_shifts, signed=True),
    "v_ashr_pk_u8_i32": partial(_narrowed_shifts, signed=False),
    "v_bfe_u32": partial(bit_field, signed=False),
    "v_bfe_i32": partial(bit_field, signed=True),
    "v_perm_b32": _permute,
    "v_readlane_b32": lambda a, lane: Expr(Op.IN_LANE, 32, (a, lane)),
    "v_readfirstlane_b32": lambda a: Expr(Op.FIRST_LANE, 32, (a,)),
    "v_mbcnt_lo_u32_b32": lambda mask, start: Expr(Op.COUNT_BELOW, 32, (mask,), 0) + start,
    "v_mbcnt_hi_u32_b32": lambda mask, start: Expr(Op.COUNT_BELOW, 32, (mask,), 1) + start,
}
_HALVES: dict[str, Function] = {
    **{f"v_{name}_b16": function for name, function in LOGIC.items()},
    "v_cvt_i32_i16": lambda a: a.sext(32),
    "v_cvt_u32_u16": lambda a: a.zext(32),
}

RULES: dict[str, Rule] = {
    **rules_of(computing, _PLAIN),
    **rules_of(_on_halves, _HALVES),
    **{
        f"v_{kind}_{name}": _comparing(name, relation)
        for name, relation in COMPARISONS.items()
        for kind in ("cmp", "cmpx")
    },
    **for_each(("v_mad_u64_u32", "v_mad_nc_u64_u32"), _multiplying_wide(signed=False)),
    **for_each(("v_mad_i64_i32", "v_mad_nc_i64_i32"), _multiplying_wide(signed=True)),
    **for_each(("v_add_co_u32", "v_addc_co_u32"), _carrying(with_carry)),
    **for_each(("v_sub_co_u32", "v_subb_co_u32"), _carrying(with_borrow)),
    **for_each(("v_subrev_co_u32", "v_subbrev_co_u32"), _carrying(with_borrow, swapped=True)),
    **for_each(("v_bitop3_b32", "v_bitop2_b32"), lambda o: _table(o, o.sources())),
    "v_bitop3_b16": lambda o: _table(o, _halves(o)),
    "v_alignbit_b32": typed(lambda a, b, n: _aligned(a, b, n.bits(0, 5).zext(32)), 32, 32, 32, 16),
    "v_alignbyte_b32": typed(
        lambda a, b, n: _aligned(a, b, n.bits(0, 2).zext(32) * 8), 32, 32, 32, 16
    ),
    "v_mov_b32": partial(_move, 32),
    "v_mov_b16": partial(_move, 16),
    "v_cndmask_b32": partial(_select, 32),
    "v_cndmask_b16": partial(_select, 16),
    "v_swap_b16": _swap_halves,
    "v_pk_mov_b32": _packed_move,
    "v_swap_b32": lambda o: o.write(o.whole("src0")) + o.write(o.whole("dst"), "src0"),
    "v_writelane_b32": _write_lane,
}
