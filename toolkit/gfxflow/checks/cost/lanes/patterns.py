"""What the lanes of a wave hold: one number that they share, plus a known offset for each.

>>> item = LanePattern(shared=0x3C0, offsets=tuple(range(64)))
>>> stride_of(scaled(item, 4, 32), 32), shifted_right(item, 6, 32).is_uniform
(4, True)
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from functools import reduce
from itertools import pairwise
from operator import and_, or_
from typing import NamedTuple, TypeAlias

from gfxflow.binary.records import signed

ALL_BITS = 1 << 16


class LanePattern(NamedTuple):
    """Lane n holds ``U + offsets[n]``, cut to its width. A single offset is that of all lanes."""

    shared: int
    """The bits that U may have."""
    offsets: tuple[int, ...] = (0,)
    sure: int = ALL_BITS
    """The low bits for which that holds even where a sum wraps between two lanes."""

    @property
    def is_uniform(self) -> bool:
        return len(self.offsets) == 1 and self.sure == ALL_BITS

    @property
    def constant(self) -> int | None:
        return self.offsets[0] if self.is_uniform and not self.shared else None


class Irregular(Enum):
    VARYING = auto()
    UNKNOWN = auto()  # it comes from a caller, or from something that is not followed


Value: TypeAlias = LanePattern | Irregular


def ones(width: int) -> int:
    return (1 << width) - 1


def uniform(width: int) -> LanePattern:
    return LanePattern(ones(width))


def made(shared: int, offsets: Sequence[int], sure: int, width: int) -> LanePattern:
    mask = ones(width)
    cut = tuple([offset & mask for offset in offsets])
    is_one = cut.count(cut[0]) == len(cut)
    return LanePattern(
        shared & mask, cut[:1] if is_one else cut, ALL_BITS if sure >= width else sure
    )


def by_lane(values: Sequence[LanePattern]) -> Iterator[tuple[int, ...]]:
    lanes = max(len(value.offsets) for value in values)
    return zip(*(value.offsets * (lanes // len(value.offsets)) for value in values), strict=True)


def worst(values: Sequence[Value]) -> Irregular | None:
    return next((kind for kind in Irregular if kind in values), None)


def joined(a: Value, b: Value, width: int = 32) -> Value:
    """Return what holds for a value that is one or the other, by a choice of the whole wave."""
    if a == b:
        return a
    if not (isinstance(a, LanePattern) and isinstance(b, LanePattern)):
        return worst((a, b)) or Irregular.VARYING
    step, *others = {(y - x) & ones(width) for x, y in by_lane((a, b))}
    if others:
        return Irregular.VARYING
    shared = a.shared | b.shared | step
    if shared != a.shared or step:
        shared = -_lowest(shared)  # all at once, so that a loop is soon done
    return made(shared, a.offsets, min(a.sure, b.sure), width)


def added(a: LanePattern, b: LanePattern, width: int) -> LanePattern:
    offsets = [x + y for x, y in by_lane((a, b))]
    return made(_sum_bits(a.shared, b.shared), offsets, min(a.sure, b.sure), width)


def scaled(value: LanePattern, factor: int, width: int) -> LanePattern:
    factor &= ones(width)
    shared, step = value.shared * factor, _lowest(factor)
    if shared and factor != step:
        shared = ones(shared.bit_length()) & -_lowest(shared)
    sure = value.sure + step.bit_length() - 1 if factor else ALL_BITS
    return made(shared, [offset * factor for offset in value.offsets], sure, width)


def multiplied(a: LanePattern, b: LanePattern, width: int) -> LanePattern | None:
    for value, factor in ((a, b.constant), (b, a.constant)):
        if factor is not None:
            return scaled(value, factor, width)
    if len(a.offsets) > 1 or len(b.offsets) > 1:
        return None
    x, y = (_sum_bits(each.shared, each.offsets[0]) for each in (a, b))
    shared = ones((x * y).bit_length()) & -_lowest(x * y)
    return made(shared, (0,), min(a.sure, b.sure), width)


def widened(value: LanePattern, old: int, width: int, is_signed: bool = False) -> LanePattern:
    value = apart(value, old) or value
    if value.shared + max(value.offsets) < 1 << old - is_signed:
        return value
    first, sure = value.offsets[0], value.sure
    steps = distances(value, old)
    shared = -_lowest(value.shared | first) & ones(width if is_signed else old)
    return made(shared, steps, min(sure, old) if len(steps) > 1 else sure, width)


def shifted_right(value: LanePattern, count: int, width: int, is_signed: bool = False) -> Value:
    if not count:
        return value
    value, sign = apart(value, width) or value, 1 << width - 1
    top = value.shared + max(value.offsets)
    has_no_carry = not value.shared & ones(count) or not value.shared & reduce(or_, value.offsets)
    if has_no_carry and top < 1 << width and not (is_signed and _varying_bits(value) & sign):
        is_filled = is_signed and top >= sign
        if not is_filled or not value.shared & reduce(or_, value.offsets):
            fill = -(sign >> count) * is_filled
            offsets = [offset >> count & ~fill for offset in value.offsets]
            sure = value.sure if value.sure == ALL_BITS else max(value.sure - count, 0)
            return made(value.shared >> count | fill, offsets, sure, width)
    if value.is_uniform:
        return uniform(width)
    return unless_wrapping([value], width, count, width)


def unless_wrapping(values: Sequence[LanePattern], old: int, bit: int, width: int) -> Value:
    """Return what is made of the bits from ``bit`` up, which near lanes share but for a carry."""
    for value in values:
        if any(abs(each) >> bit for each in distances(value, old)):
            return Irregular.VARYING
    return LanePattern(ones(width), sure=0)


def bit_by_bit(
    function: Callable[..., int], values: Sequence[LanePattern], width: int, is_and: bool
) -> LanePattern | None:
    """The lanes must not differ in any bit that is not known."""
    if is_and:
        low = min(max(v.offsets).bit_length() if not v.shared else width for v in values)
        values = [made(v.shared & ones(low), [x & ones(low) for x in v.offsets], v.sure, width)
                  if v.shared else v for v in values]  # fmt: skip
    parts = [part for value in values if (part := apart(value, width))]
    if len(parts) < len(values):
        return None
    shared = reduce(or_, (part.shared for part in parts))
    if is_and:
        shared &= reduce(and_, (reduce(or_, part.offsets, part.shared) for part in parts))
    if shared & reduce(or_, map(_varying_bits, parts)):
        return None
    offsets = [function(*lane) & ~shared for lane in by_lane(parts)]
    return made(shared, offsets, min(part.sure for part in parts), width)


def compares_alike(a: LanePattern, b: LanePattern, width: int) -> bool:
    """Whether ``a < b`` comes out the same in all lanes, as for a work-item's id and 64."""
    for value, bound, is_left in ((a, b, True), (b, a, False)):
        if (part := apart(value, width)) and bound.is_uniform and part.sure == ALL_BITS:
            low = ones(_varying_bits(part).bit_length())
            is_at_edge = bound.offsets[0] & low == (0 if is_left else low)
            if is_at_edge and not bound.shared & low and low < ones(width):
                return True
    return False


def apart(value: LanePattern, width: int) -> LanePattern | None:
    """Return the same value with no bit that both U and an offset may have."""
    if not value.shared & reduce(or_, value.offsets):
        return value
    step = _lowest(value.shared)
    high = value.offsets[0] & -step
    if any(offset & -step != high for offset in value.offsets):
        return None
    offsets = [offset - high for offset in value.offsets]
    return made(_sum_bits(value.shared, high), offsets, value.sure, width)


def distances(value: LanePattern, width: int) -> list[int]:
    """Return how far each lane's number lies from the first lane's."""
    return [signed((each - value.offsets[0]) & ones(width), width) for each in value.offsets]


def stride_of(value: LanePattern, width: int) -> int | None:
    step, *others = {b - a for a, b in pairwise(distances(value, width))} or {0}
    return None if others else step


def _lowest(bits: int) -> int:
    return bits & -bits


def _sum_bits(a: int, b: int) -> int:
    return ones((a + b).bit_length()) & -_lowest(a | b) if a & b else a | b


def _varying_bits(value: LanePattern) -> int:
    return reduce(or_, value.offsets) ^ reduce(and_, value.offsets)
