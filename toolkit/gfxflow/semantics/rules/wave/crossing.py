"""Permutations of lanes."""

from functools import partial

from gfxflow.semantics.assignments import Assignment
from gfxflow.semantics.dpp import picked_in_groups
from gfxflow.semantics.expressions import LANE, Expr, Op, concat, constant
from gfxflow.semantics.operands import Function, Operands, Rule
from gfxflow.semantics.rules.arithmetic import reverse

_FFT, _ROTATE, _QUADS = 0xE000, 0xC000, 0x8000


def _if_active(o: Operands, value: Expr, lane: Expr, otherwise: Expr | None = None) -> Expr:
    return o.is_active().from_lane(lane).select(value.from_lane(lane), otherwise or constant(0))


def _addressed_lane(o: Operands) -> Expr:
    return o.whole("vaddr") + o.instruction.offset >> 2


def _gathered_lane(o: Operands) -> Expr:
    lane = _addressed_lane(o)
    return LANE & 32 | lane & 31 if o.setting.traits.permutes_in_halves else lane


def _swizzle(o: Operands) -> list[Assignment]:
    pattern = o.modifier("swizzle")
    keep = pattern & 31
    if pattern >= _FFT:
        lane = reverse(LANE) >> 27 + keep.bit_count() | LANE & keep if keep < 31 else LANE
    elif pattern >= _ROTATE:
        by = pattern >> 5 & 31
        lane = LANE & keep | LANE + (-by if pattern >> 10 & 1 else by) & ~keep
    elif pattern >= _QUADS:
        lane = picked_in_groups(constant(pattern), 4)
    else:
        lane = (LANE & keep | pattern >> 5 & 31) ^ pattern >> 10
    return o.write(_if_active(o, o.whole("vaddr"), LANE & 32 | lane & 31))


def _in_rows(crosses: bool, o: Operands) -> list[Assignment]:
    """``op_sel`` says whether idle lanes are read, and whether one that is not gives 0."""
    value, *table = o.sources()
    lane = picked_in_groups(concat(*table), 16) if table[1:] else LANE & ~15 | table[0] & 15
    lane, flags = lane ^ 16 * crosses, o.modifier("op_sel")
    if flags & 1:
        return o.write(value.from_lane(lane))
    return o.write(_if_active(o, value, lane, None if flags & 2 else o.whole("dst")))


def _other_half(o: Operands) -> list[Assignment]:
    return o.write(o.whole("src0").from_lane(LANE ^ 32)) if o.setting.wave_size == 64 else []


def _swap(distance: int, o: Operands) -> list[Assignment]:
    """The destination's upper lanes of each pair of groups change with the source's lower ones."""
    o.unapplied -= {"fi", "bound_ctrl"}
    first, second, is_lower = o.whole("dst"), o.whole("src0"), (LANE & distance).eq(0)
    return [
        *o.write(is_lower.select(first, second.from_lane(LANE ^ distance))),
        *o.write(is_lower.select(first.from_lane(LANE ^ distance), second), "src0"),
    ]


def _in_groups(pick: Function, o: Operands) -> list[Assignment]:
    """``pick`` gives a place in a lane's group. A lane for which that is outside reads itself."""
    value, by, size = o.sources()
    place = LANE & size - 1
    picked = pick(place, by, size)
    return o.write(value.from_lane(picked.ult(size).select(LANE - place + picked, LANE)))


def _xor_in_groups(o: Operands) -> list[Assignment]:
    """A lane may read from an earlier group, but not from a later one."""
    value, mask, size = o.sources()
    return o.write(value.from_lane((LANE | size - 1).ult(LANE ^ mask).select(LANE, LANE ^ mask)))


def _beyond_group(by: Expr, size: Expr) -> Expr:
    return by.with_(Op.UMIN, size)


RULES: dict[str, Rule] = {
    "ds_bpermute_b32": lambda o: o.write(_if_active(o, o.whole("data"), _gathered_lane(o))),
    "ds_bpermute_fi_b32": lambda o: o.write(o.whole("data").from_lane(_gathered_lane(o))),
    "ds_permute_b32": lambda o: o.write(o.whole("data").with_(Op.TO_LANE, _gathered_lane(o))),
    "ds_swizzle_b32": _swizzle,
    "v_permlane16_b32": partial(_in_rows, False),
    "v_permlane16_var_b32": partial(_in_rows, False),
    "v_permlanex16_b32": partial(_in_rows, True),
    "v_permlanex16_var_b32": partial(_in_rows, True),
    "v_permlane64_b32": _other_half,
    "v_permlane16_swap_b32": partial(_swap, 16),
    "v_permlane32_swap_b32": partial(_swap, 32),
    "v_permlane_bcast_b32": partial(_in_groups, lambda _, by, size: by & size - 1),
    "v_permlane_up_b32": partial(_in_groups, lambda at, by, size: at - _beyond_group(by, size)),
    "v_permlane_down_b32": partial(_in_groups, lambda at, by, size: at + _beyond_group(by, size)),
    "v_permlane_xor_b32": _xor_in_groups,
}
