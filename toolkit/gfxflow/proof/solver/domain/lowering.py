"""The rules of the instructions that the analysis follows. All others write unknowns."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from gfxflow.binary.records import signed
from gfxflow.isa.modifiers import CACHE_POLICY
from gfxflow.machine.registers import EXEC_LO, SCC, TTMP0, TTMP_COUNT, VCC_LO, VGPR0
from gfxflow.proof.solver.domain.arithmetic import compute
from gfxflow.proof.solver.domain.effects import OVERWRITTEN, Effect, Operands, unknown_effect
from gfxflow.proof.solver.domain.values import (
    EACH,
    PICKED,
    WORD,
    Deferred,
    Entry,
    Lane,
    Value,
    deferred,
)

Words: TypeAlias = list[Value]
Follower: TypeAlias = Callable[[Operands, Effect], bool | None]
"""Writes an instruction's rules into its effect, or returns False if it cannot."""

TRAP_REGISTERS = range(TTMP0, TTMP0 + TTMP_COUNT)  # a trap handler may change them at any time
_HARMLESS_MODIFIERS = frozenset({*CACHE_POLICY, "scale_offset", "bitop3"})


def _op(name: str, *arguments: Value) -> Value:
    return compute(name, arguments)


def _not(value: Value) -> Value:
    return _op("not", value)


def _write(o: Operands, effect: Effect, values: Words, role: str = "dst") -> None:
    if (first := o.register(role)) is None:
        return
    for register, value in enumerate(values, first):
        if register >= VGPR0:
            moved = type(value) is not Deferred or value.op in ("select", "load")
            (effect.vectors if moved else effect.addressing)[register] = value
        else:
            effect.scalars[register] = value


def _sources(o: Operands, word: int = 0) -> Words:
    return [o.word(role, word) for role in ("src0", "src1", "src2") if role in o]


def _wordwise(function: Callable[..., Value]) -> Follower:
    def follow(o: Operands, effect: Effect) -> None:
        _write(o, effect, [function(*_sources(o, word)) for word in range(o.count("dst"))])

    return follow


def _immediate(o: Operands) -> int:
    return signed(o.instruction.operands["imm"].value or 0, 16) & WORD


def _with_immediate(function: Callable[[Value, int], Value]) -> Follower:
    return lambda o, effect: _write(o, effect, [function(o.word("dst"), _immediate(o))])


def _conditional_move(o: Operands, effect: Effect) -> None:
    new = [o.word("src0", w) for w in range(o.count("dst"))] if "src0" in o else [_immediate(o)]
    _write(o, effect, [_op("select", Entry(SCC), v, o.word("dst", w)) for w, v in enumerate(new)])


def _with_carry(op: str, carry: str) -> Follower:
    def follow(o: Operands, effect: Effect) -> None:
        a, b = o.word("src0"), o.word("src1")
        _write(o, effect, [_op(op, a, b)])
        if "sdst" not in o:
            effect.scalars[SCC] = _op(carry, a, b)
        elif (mask := o.register("sdst")) is not None:
            effect.addressing[mask] = _op(carry, a, b)

    return follow


def _mask_bit(o: Operands) -> Value:
    register = o.register("src2") if "src2" in o else VCC_LO  # a dual select names no mask
    return OVERWRITTEN if register is None else Entry(Lane(register, EACH))


def _by_lane_mask(function: Callable[[Value, Value, Value], Value]) -> Follower:
    def follow(o: Operands, effect: Effect) -> None:
        _write(o, effect, [function(o.word("src0"), o.word("src1"), _mask_bit(o))])

    return follow


def _pair(o: Operands, role: str) -> Words:
    return [o.word(role), o.word(role, 1)]


def sum_of_pairs(a: Words, b: Words) -> Words:
    return [_op("add", a[0], b[0]), _op("addc", a[1], b[1], _op("carry", a[0], b[0]))]


def _difference(a: Words, b: Words) -> Words:
    return [_op("sub", a[0], b[0]), _op("subb", a[1], b[1], _op("borrow", a[0], b[0]))]


def _shifted(pair: Words, by: Value) -> Words:
    return pair if by == 0 else [_op("shl64_low", pair[0], by), _op("shl64_high", *pair, by)]


def _pairwise(function: Callable[[Operands], Words]) -> Follower:
    return lambda o, effect: _write(o, effect, function(o))


def _shift_and_add_pair(o: Operands, effect: Effect) -> bool:
    by = o.word("src1")
    if type(by) is not int or by > 4:  # the hardware supports no more
        return False
    _write(o, effect, sum_of_pairs(_shifted(_pair(o, "src0"), by), _pair(o, "src2")))
    return True


def _scalar_field(o: Operands, effect: Effect) -> bool:
    layout = o.word("src1")
    if type(layout) is not int or layout >> 16 & 0x7F > 31:
        return False
    _write(o, effect, [_op("field", o.word("src0"), layout & 31, layout >> 16 & 0x7F)])
    return True


def _exec_update(function: Callable[[Value, Value], Value], saves: bool) -> Follower:
    def follow(o: Operands, effect: Effect) -> None:
        old: Words = [Entry(EXEC_LO + word) for word in range(o.count("dst"))]
        new = [function(o.word("src0", word), mask) for word, mask in enumerate(old)]
        _write(o, effect, old if saves else new)
        effect.scalars.update(enumerate(new, EXEC_LO))

    return follow


def _compare(o: Operands, effect: Effect) -> None:
    """A comparison reveals no address, and clears the mask bit of each inactive lane."""
    if not o.instruction.op.startswith("v_"):
        return
    masks = [access for access in o.instruction.writes if access.register < SCC]
    for mask in masks:
        # At an unknown wave size the second word may not be written at all.
        words = mask.count if o.wave_size == 64 else 1
        for word in range(words):
            half = word + (mask.register == EXEC_LO + 1)
            effect.scalars[mask.register + word] = deferred(
                "and", Entry(EXEC_LO + half), OVERWRITTEN
            )


def _two_input_table(o: Operands, effect: Effect) -> bool:
    """Follow the half of a dual instruction that stands in for an ``and``."""
    if o.instruction.modifiers.get("bitop3") != 0x40 or "src2" in o:
        return False
    _write(o, effect, [_op("and", o.word("src0"), o.word("src1"))])
    return True


def _swap(o: Operands, effect: Effect) -> None:
    _write(o, effect, [o.word("src0")])
    _write(o, effect, [o.word("dst")], "src0")


def _read_first_lane(o: Operands, effect: Effect) -> None:
    effect.picks_lane = True
    _write(o, effect, [o.word("src0", lane=PICKED)])


def _load(o: Operands, effect: Effect) -> bool:
    """Follow a load, which gives known words only from read-only data."""
    if "dst" not in o:
        return False
    if "base" in o:
        base, index = _pair(o, "base"), o.word("soffset") if "soffset" in o else 0
    elif "saddr" in o:
        base, index = _pair(o, "saddr"), o.word("vaddr")
    else:
        base, index = _pair(o, "vaddr"), 0
    count = o.count("dst")
    if "scale_offset" in o.instruction.modifiers:
        index = _op("mul", index, 4 * count)
    offset = o.instruction.offset
    effect.loads = "base" not in o
    _write(o, effect, [deferred("load", *base, index, offset + 4 * w) for w in range(count)])
    return True


_LOGIC: dict[str, Callable[[Value, Value], Value]] = {
    "and": partial(_op, "and"),
    "or": partial(_op, "or"),
    "xor": partial(_op, "xor"),
    "andn2": lambda a, b: _op("and", a, _not(b)),
    "orn2": lambda a, b: _op("or", a, _not(b)),
    "andn1": lambda a, b: _op("and", _not(a), b),
    "orn1": lambda a, b: _op("or", _not(a), b),
    "nand": lambda a, b: _not(_op("and", a, b)),
    "nor": lambda a, b: _not(_op("or", a, b)),
    "xnor": lambda a, b: _not(_op("xor", a, b)),
}

_WORDWISE: dict[str, Callable[..., Value]] = {
    "s_mov_b32 s_mov_b64 v_mov_b32 v_mov_b64": lambda a: a,
    "v_accvgpr_read_b32 v_accvgpr_write_b32 v_accvgpr_mov_b32": lambda a: a,
    "s_not_b32 s_not_b64": _not,
    "s_add_i32 v_add_u32": partial(_op, "add"),
    "s_sub_i32 v_sub_u32": partial(_op, "sub"),
    "s_addc_u32": lambda a, b: _op("addc", a, b, Entry(SCC)),
    "s_subb_u32": lambda a, b: _op("subb", a, b, Entry(SCC)),
    "s_cselect_b32 s_cselect_b64": lambda a, b: _op("select", Entry(SCC), a, b),
    "s_sext_i32_i16": partial(_op, "sext16"),
    "s_mul_i32 v_mul_lo_u32": partial(_op, "mul"),
    "s_min_u32 v_min_u32": partial(_op, "min"),
    "s_lshl_b32": partial(_op, "shl"),
    "s_lshr_b32": partial(_op, "shr"),
    "s_ashr_i32": partial(_op, "sar"),
    "v_and_b32": _LOGIC["and"],
    "v_or_b32": _LOGIC["or"],
    "v_xor_b32": _LOGIC["xor"],
    "v_lshlrev_b32": lambda n, a: _op("shl", a, n),
    "v_lshrrev_b32": lambda n, a: _op("shr", a, n),
    "v_lshl_add_u32": lambda a, n, b: _op("add", _op("shl", a, n), b),
    "v_bfe_u32": lambda a, start, width: _op("field", a, start, _op("and", width, 31)),
}

_FOLLOWERS: dict[str, Follower] = {
    op: _wordwise(function) for ops, function in _WORDWISE.items() for op in ops.split()
} | {
    "s_movk_i32": _with_immediate(lambda _, k: k),
    "s_addk_i32": _with_immediate(partial(_op, "add")),
    "s_mulk_i32": _with_immediate(partial(_op, "mul")),
    "s_cmov_b32": _conditional_move,
    "s_cmov_b64": _conditional_move,
    "s_cmovk_i32": _conditional_move,
    "s_add_u32": _with_carry("add", "carry"),
    "s_sub_u32": _with_carry("sub", "borrow"),
    "v_add_co_u32": _with_carry("add", "carry"),
    "v_addc_co_u32": _by_lane_mask(partial(_op, "addc")),
    "v_cndmask_b32": _by_lane_mask(lambda a, b, bit: _op("select", bit, b, a)),
    "s_add_u64": _pairwise(lambda o: sum_of_pairs(_pair(o, "src0"), _pair(o, "src1"))),
    "v_add_u64": _pairwise(lambda o: sum_of_pairs(_pair(o, "src0"), _pair(o, "src1"))),
    "s_sub_u64": _pairwise(lambda o: _difference(_pair(o, "src0"), _pair(o, "src1"))),
    "s_lshl_b64": _pairwise(lambda o: _shifted(_pair(o, "src0"), o.word("src1"))),
    "v_lshlrev_b64": _pairwise(lambda o: _shifted(_pair(o, "src1"), o.word("src0"))),
    "v_lshl_add_u64": _shift_and_add_pair,
    "s_bfe_u32": _scalar_field,
    "v_swap_b32": _swap,
    "v_bitop2_b32": _two_input_table,
    "v_readfirstlane_b32": _read_first_lane,
}
for _width in ("b32", "b64"):
    for _name, _function in _LOGIC.items():
        _FOLLOWERS[f"s_{_name}_{_width}"] = _wordwise(_function)
        _FOLLOWERS[f"s_{_name}_saveexec_{_width}"] = _exec_update(_function, saves=True)
        _FOLLOWERS[f"s_{_name}_wrexec_{_width}"] = _exec_update(_function, saves=False)
for _by in (1, 2, 3, 4):
    _FOLLOWERS[f"s_lshl{_by}_add_u32"] = _wordwise(
        partial(lambda by, a, b: _op("add", _op("shl", a, by), b), _by)
    )
WHOLE_WORDS = ("dword", "dwordx2", "dwordx3", "dwordx4", "dwordx8", "dwordx16")
for _size in WHOLE_WORDS:
    for _space in ("s", "global", "flat"):
        _FOLLOWERS[f"{_space}_load_{_size}"] = _load

_COMPARISONS = ("s_cmp_", "s_cmpk_", "s_bitcmp", "v_cmp_", "v_cmpx_")


def effect_of(o: Operands) -> Effect:
    """Return the effect of an instruction that needs no address, lane or frame looked up."""
    effect = unknown_effect(o)
    unfollowed: set[int] = set()
    for part in [o.of_part(part) for part in o.instruction.parts] or [o]:
        known = len(effect.addressing)
        if not _follow(part, effect) or len(effect.addressing) > known:
            unfollowed |= unknown_effect(part).unfollowed
    effect.unfollowed = unfollowed
    return effect


def _follow(o: Operands, effect: Effect) -> bool:
    instruction = o.instruction
    if instruction.op.startswith(_COMPARISONS):
        # Under DPP some lanes may keep their bit.
        if "dpp" not in instruction.modifiers:
            _compare(o, effect)
        return True
    if any(access.register in TRAP_REGISTERS for access in instruction.writes):
        return False
    follower = _FOLLOWERS.get(instruction.op)
    if follower is None or not _HARMLESS_MODIFIERS.issuperset(instruction.modifiers):
        return False
    return follower(o, effect) is not False
