"""Vector integer operations, comparisons, and moves between lanes."""

from collections.abc import Callable
from functools import partial

from gfxflow.semantics.assignments import Assignment, OneLane
from gfxflow.semantics.expressions import Expr, Op, concat, constant, unknown
from gfxflow.semantics.operands import (
    Function,
    NoRule,
    Operands,
    Rule,
    computing,
    for_each,
    rules_of,
)
from gfxflow.semantics.rules.arithmetic import (
    COMPARISONS,
    LOGIC,
    SHARED,
    bit_field,
    with_borrow,
    with_carry,
)
from gfxflow.semantics.rules.bitwise import truth_table

_MOST_PAIR_SHIFT = 4  # v_lshl_add_u64 supports no more


def compare(o: Operands, holds: Expr) -> list[Assignment]:
    """Assign a comparison's result to its mask, and for ``v_cmpx`` to exec."""
    writes = o.write_mask(holds, "dst")
    return writes + o.write_exec(holds) if o.instruction.op.startswith("v_cmpx") else writes


def _comparing(relation: Function) -> Rule:
    return lambda o: compare(o, relation(*o.sources()))


def _carrying(function: Callable[..., tuple[Expr, Expr]], *, swapped: bool = False) -> Rule:
    def rule(o: Operands) -> list[Assignment]:
        a, b, *mask = o.sources()
        value, out = function(*((b, a) if swapped else (a, b)), *[o.mask_bit("src2") for _ in mask])
        return o.write(value) + o.write_mask(out, "sdst")

    return rule


def _on_halves(function: Function) -> Rule:
    return lambda o: o.write(function(*o.half_sources()))


def _table(o: Operands, sources: list[Expr]) -> list[Assignment]:
    o.unapplied.discard("bitop3")
    return o.write(Expr(Op.TABLE, sources[0].width, tuple(sources), truth_table(o.instruction)))


def _select(o: Operands) -> list[Assignment]:
    otherwise, then = (o.with_sign(source, n) for n, source in enumerate(o.sources()[:2]))
    return o.write(o.mask_bit("src2").select(then, otherwise))


def _packed_move(o: Operands) -> list[Assignment]:
    picked, words = o.modifier("op_sel"), []
    for n, source in enumerate(o.sources()):
        if source.op is not Op.READ and source.constant != 0:
            raise NoRule  # what a constant has in each word depends on its kind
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
    if count.constant is None:
        return count.ult(_MOST_PAIR_SHIFT + 1).select((a << count) + b, unknown(64))
    if count.constant > _MOST_PAIR_SHIFT:
        raise NoRule
    return (a << count if count.constant else a) + b


def _u24(a: Expr, width: int = 32) -> Expr:
    return a.bits(0, 24).zext(width)


def _i24(a: Expr) -> Expr:
    return a.bits(0, 24).sext(32)


_PLAIN: dict[str, Function] = {
    **{f"v_{name}": function for name, function in SHARED.items()},
    **{f"v_{name}_b32": function for name, function in LOGIC.items()},
    "v_accvgpr_read_b32 v_accvgpr_write_b32 v_accvgpr_mov_b32": lambda a: a,
    "v_bfi_b32": lambda a, b, c: a & b | ~a & c,
    "v_or3_b32": lambda a, b, c: a | b | c,
    "v_xor3_b32": lambda a, b, c: a ^ b ^ c,
    "v_and_or_b32": lambda a, b, c: a & b | c,
    "v_add_u32 v_add_i32": lambda a, b: a + b,
    "v_sub_u32 v_sub_i32": lambda a, b: a - b,
    "v_subrev_u32": lambda a, b: b - a,
    "v_add3_u32": lambda a, b, c: a + b + c,
    "v_xad_u32": lambda a, b, c: (a ^ b) + c,
    "v_mul_lo_u32": lambda a, b: a * b,
    "v_mul_u32_u24": lambda a, b: _u24(a) * _u24(b),
    "v_mul_i32_i24": lambda a, b: _i24(a) * _i24(b),
    "v_mul_hi_u32_u24": lambda a, b: (_u24(a, 64) * _u24(b, 64)).bits(32, 32),
    "v_mad_u32": lambda a, b, c: a * b + c,
    "v_mad_u32_u24": lambda a, b, c: _u24(a) * _u24(b) + c,
    "v_mad_i32_i24": lambda a, b, c: _i24(a) * _i24(b) + c,
    "v_mad_u64_u32 v_mad_nc_u64_u32": lambda a, b, c: a.zext(64) * b.zext(64) + c,
    "v_mad_i64_i32 v_mad_nc_i64_i32": lambda a, b, c: a.sext(64) * b.sext(64) + c,
    "v_lshlrev_b32 v_lshlrev_b64": lambda n, a: a << n,
    "v_lshrrev_b32 v_lshrrev_b64": lambda n, a: a >> n,
    "v_ashrrev_i32 v_ashrrev_i64": lambda n, a: a.sar(n),
    "v_lshl_add_u32": lambda a, n, b: (a << n) + b,
    "v_lshl_add_u64": _add_shifted_pair,
    "v_add_lshl_u32": lambda a, b, n: a + b << n,
    "v_lshl_or_b32": lambda a, n, b: a << n | b,
    "v_alignbit_b32": lambda a, b, n: (concat(b, a) >> n.bits(0, 5).zext(32)).bits(0, 32),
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
    "v_mov_b16": lambda a: a,
}

RULES: dict[str, Rule] = {
    **rules_of(computing, _PLAIN),
    **rules_of(_on_halves, _HALVES),
    **rules_of(_comparing, {f"v_cmp_{name} v_cmpx_{name}": f for name, f in COMPARISONS.items()}),
    **for_each(("v_add_co_u32", "v_addc_co_u32"), _carrying(with_carry)),
    **for_each(("v_sub_co_u32", "v_subb_co_u32"), _carrying(with_borrow)),
    **for_each(("v_subrev_co_u32", "v_subbrev_co_u32"), _carrying(with_borrow, swapped=True)),
    **for_each(("v_bitop3_b32", "v_bitop2_b32"), lambda o: _table(o, o.sources())),
    "v_bitop3_b16": lambda o: _table(o, o.half_sources()),
    "v_cndmask_b32": _select,
    "v_pk_mov_b32": _packed_move,
    "v_swap_b32": lambda o: o.write(o.whole("src0")) + o.write(o.whole("dst"), "src0"),
    "v_writelane_b32": _write_lane,
}
