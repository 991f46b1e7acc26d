"""DPP: the lane that a first source comes from, and the lanes that are written."""

from collections.abc import Callable
from typing import NamedTuple

from gfxflow.semantics.expressions import LANE, Expr, constant

_ROW, _COLUMN = LANE & ~15, LANE & 15
_QUAD_PERMUTATIONS = 0x100


class LaneShuffle(NamedTuple):
    lane: Expr
    is_valid: Expr | None
    """Where it is not, the source is 0. None stands for every lane, in ``writes`` too."""
    writes: Expr | None

    def fetch(self, value: Expr) -> Expr:
        fetched = value.from_lane(self.lane)
        return self.is_valid.select(fetched, constant(0, value.width)) if self.is_valid else fetched


def lane_shuffle(modifier: Callable[..., int], active: Expr, wave_size: int) -> LaneShuffle | None:
    """Return what an instruction's modifiers ask for, or None if they are reserved."""
    control, rows = modifier("dpp"), modifier("row_mask", -1)
    if rows < 0:  # only DPP8 has no masks
        lane = picked_in_groups(constant(control), 8)
        return LaneShuffle(lane, None if modifier("fi") else active.from_lane(lane), None)
    if (found := _source_lane(control, wave_size)) is None:
        return None
    lane, is_valid = found
    if not modifier("fi"):
        is_valid = _both(is_valid, active.from_lane(lane))
    writes, banks = None, modifier("bank_mask")
    if rows & banks != 0xF:
        writes = (constant(rows) >> (LANE >> 4) & constant(banks) >> (_COLUMN >> 2)).bits(0, 1)
    if modifier("bound_ctrl"):
        return LaneShuffle(lane, is_valid, writes)
    return LaneShuffle(lane, None, _both(is_valid, writes))


def picked_in_groups(table: Expr, size: int) -> Expr:
    """Return the lane of its own group that a table of fields names for each lane."""
    return (
        LANE & -size | (table >> (LANE & size - 1) * (size.bit_length() - 1)).bits(0, 32) & size - 1
    )


def _both(a: Expr | None, b: Expr | None) -> Expr | None:
    return a & b if a and b else a or b


def _source_lane(control: int, wave_size: int) -> tuple[Expr, Expr | None] | None:
    """Return the lane, and whether there is one."""
    if control < _QUAD_PERMUTATIONS:
        return picked_in_groups(constant(control), 4), None
    by = control & 15
    in_rows = {
        0x10: (LANE + by, (_COLUMN + by).ult(16)),  # row_shl
        0x11: (LANE - by, ~_COLUMN.ult(by)),  # row_shr
        0x12: (_ROW | LANE - by & 15, None),  # row_ror
        0x15: (_ROW | by, None),  # row_share, or row_newbcast
        0x16: (LANE ^ by, None),  # row_xmask
    }
    others = {
        0x130: (LANE + 1, LANE.ult(wave_size - 1)),  # wave_shl
        0x134: (LANE + 1, None),  # wave_rol
        0x138: (LANE - 1, ~LANE.eq(0)),  # wave_shr
        0x13C: (LANE - 1, None),  # wave_ror
        0x140: (LANE ^ 15, None),  # row_mirror
        0x141: (LANE ^ 7, None),  # row_half_mirror
        0x142: (_ROW - 1, ~LANE.ult(16)),  # row_bcast:15
        0x143: (constant(31), ~LANE.ult(32)),  # row_bcast:31
    }
    return in_rows.get(control >> 4) or others.get(control)
