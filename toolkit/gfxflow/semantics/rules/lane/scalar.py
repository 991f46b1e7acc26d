"""Scalar integer operations, and writes of exec and of hardware registers."""

from collections.abc import Callable
from functools import partial

from gfxflow.machine.hardware_registers import MODE_REGISTER
from gfxflow.machine.registers import EXEC_LO, SCC
from gfxflow.semantics.assignments import Assignment, HardwareField, Registers
from gfxflow.semantics.expressions import Expr, Op, concat, constant, read, unsure
from gfxflow.semantics.operands import (
    Function,
    NoRule,
    Operands,
    Rule,
    computing,
    for_each,
    rules_of,
    set_scc,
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
    with_borrow,
    with_carry,
)

_WIDTHS = ("b32", "b64")


def _with_flag(function: Callable[..., tuple[Expr, Expr]]) -> Rule:
    def rule(o: Operands) -> list[Assignment]:
        value, flag = function(*o.sources())
        return [*o.write(value), set_scc(flag)]

    return rule


def _flagging_nonzero(function: Function) -> Rule:
    return _with_flag(lambda *sources: (value := function(*sources), ~value.eq(0)))


def _comparing(function: Function) -> Rule:
    return lambda o: [set_scc(function(*o.sources()))]


def _comparing_immediate(relation: Function, *, signed: bool) -> Rule:
    extend = Expr.sext if signed else Expr.zext
    return lambda o: [set_scc(relation(o.whole("src0"), extend(o.immediate(), 32)))]


def _with_immediate(function: Function) -> Rule:
    return lambda o: o.write(function(o.whole("dst"), o.immediate().sext(32)))


def _updating_exec(function: Function, *, saves: bool) -> Rule:
    def rule(o: Operands) -> list[Assignment]:
        words = o.width("src0") // 32
        old = read(EXEC_LO, words)
        new = function(o.whole("src0"), old)
        if (o.register("dst") or 0) >= EXEC_LO:
            raise NoRule  # two writes of exec
        update = Assignment(Registers(EXEC_LO, words), new)
        return [*o.write(old if saves else new), update, set_scc(~new.eq(0))]

    return rule


def _picking(function: Function, picks_first: Function) -> Rule:
    return _with_flag(lambda a, b: (function(a, b), picks_first(a, b)))


def _setting_bit(function: Function) -> Rule:
    return lambda o: o.write(
        function(o.whole("dst"), constant(1, o.width("dst")) << o.whole("src0"))
    )


def _signed_sum(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    return (total := a + b), overflows(a, b, total)


def _add_immediate(o: Operands) -> list[Assignment]:
    total, flag = _signed_sum(o.whole("dst"), o.immediate().sext(32))
    return [*o.write(total), set_scc(flag)]


def _add_shifted(count: int, a: Expr, b: Expr) -> tuple[Expr, Expr]:
    total, carry = with_carry(a << count, b)
    return total, carry | ~(a >> 32 - count).eq(0)


def _absolute(a: Expr) -> Expr:
    return a.with_(Op.SMAX, constant(0) - a)


def _busy_quads(mask: Expr) -> list[Expr]:
    return [~quad.eq(0) for quad in mask.fields(4)]


def _scalar_field(word: Expr, layout: Expr, *, signed: bool) -> Expr:
    start = layout if layout.constant is None else constant(layout.constant % word.width)
    count = layout.bits(16, 7).zext(32)
    field = bit_field(word, start, count, signed=signed)
    too_wide = unsure(word.sar(start) if signed else word >> start)
    if count.constant is None:
        return count.ult(word.width).select(field, too_wide)
    return field if count.constant < word.width else too_wide


def set_hardware_field(o: Operands) -> list[Assignment]:
    field = HardwareField.named_by(o.immediate().value)
    return [Assignment(field, o.whole("src0").bits(0, field.width))]


def _get_hardware_field(o: Operands) -> list[Assignment]:
    field = HardwareField.named_by(o.immediate().value)
    return o.write(Expr(Op.HARDWARE, field.width, (), field).zext(32))


def _setting_mode(low: int) -> Rule:
    return lambda o: [Assignment(HardwareField(MODE_REGISTER, low, 4), o.immediate().bits(0, 4))]


_PLAIN: dict[str, Function] = {
    **{f"s_{name}": function for name, function in SHARED.items()},
    "s_mul_i32": lambda a, b: a * b,
    "s_cselect_b32 s_cselect_b64": lambda a, b: read(SCC).select(a, b),
    "s_sext_i32_i8": lambda a: a.bits(0, 8).sext(32),
    "s_sext_i32_i16": lambda a: a.bits(0, 16).sext(32),
    "s_pack_ll_b32_b16": lambda a, b: concat(a.bits(0, 16), b.bits(0, 16)),
    "s_pack_lh_b32_b16": lambda a, b: concat(a.bits(0, 16), b.bits(16, 16)),
    "s_pack_hl_b32_b16": lambda a, b: concat(a.bits(16, 16), b.bits(0, 16)),
    "s_pack_hh_b32_b16": lambda a, b: concat(a.bits(16, 16), b.bits(16, 16)),
    "s_brev_b32 s_brev_b64": reverse,
    "s_ff1_i32_b32 s_ff1_i32_b64": first_one,
    "s_ff0_i32_b32 s_ff0_i32_b64": lambda a: first_one(~a),
    "s_flbit_i32_b32 s_flbit_i32_b64": first_one_from_top,
    "s_flbit_i32 s_flbit_i32_i64": first_unlike_sign,
    "s_bitreplicate_b64_b32": lambda a: concat(*[bit.sext(2) for bit in a.fields(1)]),
}
_PICKING = {"min_u32": "lt_u32", "min_i32": "lt_i32", "max_u32": "ge_u32", "max_i32": "ge_i32"}
"""SCC says that the first operand was picked."""
_NONZERO: dict[str, Function] = {
    **{f"s_{name}_{width}": function for name, function in LOGIC.items() for width in _WIDTHS},
    "s_lshl_b32 s_lshl_b64": lambda a, n: a << n,
    "s_lshr_b32 s_lshr_b64": lambda a, n: a >> n,
    "s_ashr_i32 s_ashr_i64": lambda a, n: a.sar(n),
    "s_abs_i32": _absolute,
    "s_absdiff_i32": lambda a, b: _absolute(a - b),
    "s_bfe_u32 s_bfe_u64": partial(_scalar_field, signed=False),
    "s_bfe_i32 s_bfe_i64": partial(_scalar_field, signed=True),
    "s_bcnt1_i32_b32 s_bcnt1_i32_b64": count_ones,
    "s_bcnt0_i32_b32 s_bcnt0_i32_b64": lambda a: count_ones(~a),
    "s_wqm_b32 s_wqm_b64": lambda a: concat(*[quad.sext(4) for quad in _busy_quads(a)]),
    "s_quadmask_b32 s_quadmask_b64": lambda a: concat(*_busy_quads(a)).zext(a.width),
}
_COMPARING: dict[str, Function] = {
    **{f"s_cmp_{name}": relation for name, relation in COMPARISONS.items()},
    "s_bitcmp0_b32 s_bitcmp0_b64": lambda a, n: ~(a >> n).bits(0, 1),
    "s_bitcmp1_b32 s_bitcmp1_b64": lambda a, n: (a >> n).bits(0, 1),
}
_IMMEDIATE: dict[str, Function] = {
    "s_movk_i32": lambda _, k: k,
    "s_mulk_i32": lambda old, k: old * k,
    "s_cmovk_i32": lambda old, k: read(SCC).select(k, old),
}

RULES: dict[str, Rule] = {
    **rules_of(computing, _PLAIN),
    **rules_of(_flagging_nonzero, _NONZERO),
    **rules_of(_comparing, _COMPARING),
    **rules_of(_with_immediate, _IMMEDIATE),
    **{
        f"s_cmpk_{name}": _comparing_immediate(relation, signed=name.endswith("i32"))
        for name, relation in COMPARISONS.items()
    },
    **{
        f"s_{name}_{kind}_{width}": _updating_exec(function, saves=kind == "saveexec")
        for name, function in LOGIC.items()
        for kind in ("saveexec", "wrexec")
        for width in _WIDTHS
    },
    **{f"s_lshl{n}_add_u32": _with_flag(partial(_add_shifted, n)) for n in (1, 2, 3, 4)},
    **{f"s_{name}": _picking(SHARED[name], COMPARISONS[test]) for name, test in _PICKING.items()},
    **for_each(("s_bitset0_b32", "s_bitset0_b64"), _setting_bit(LOGIC["andn2"])),
    **for_each(("s_bitset1_b32", "s_bitset1_b64"), _setting_bit(LOGIC["or"])),
    "s_add_i32": _with_flag(_signed_sum),
    "s_sub_i32": _with_flag(lambda a, b: (rest := a - b, overflows(rest, b, a))),
    "s_addk_i32": _add_immediate,
    "s_add_u32": _with_flag(with_carry),
    "s_sub_u32": _with_flag(with_borrow),
    "s_addc_u32": _with_flag(lambda a, b: with_carry(a, b, read(SCC))),
    "s_subb_u32": _with_flag(lambda a, b: with_borrow(a, b, read(SCC))),
    **for_each(
        ("s_cmov_b32", "s_cmov_b64"),
        lambda o: o.write(read(SCC).select(o.whole("src0"), o.whole("dst"))),
    ),
    **for_each(("s_setreg_b32", "s_setreg_imm32_b32"), set_hardware_field),
    "s_getreg_b32": _get_hardware_field,
    "s_round_mode": _setting_mode(0),
    "s_denorm_mode": _setting_mode(4),
}
