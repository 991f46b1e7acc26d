"""Where an access through a buffer resource goes, and whether the resource allows it."""

from typing import NamedTuple

from gfxflow.machine.operations import Space
from gfxflow.machine.traits import Family, Traits
from gfxflow.semantics.assignments import Address
from gfxflow.semantics.expressions import LANE, Expr, constant

_ALWAYS = constant(1, 1)


class BufferAccess(NamedTuple):
    address: Expr
    in_range: Expr
    """Where it is not, a load gives 0 and a store is dropped."""


def buffer_access(address: Address, skip: int, size: int, traits: Traits) -> BufferAccess:
    """Follow ``size`` bytes, ``skip`` bytes into an access. Each word is checked by itself."""
    resource = address.resource
    assert resource is not None
    offset = constant(address.offset + skip)
    offset = offset if address.index is None else address.index + offset
    record = address.record or constant(0)
    if traits.family is Family.GFX125:
        return _wide_access(resource, record, address.base + offset, size)
    base = resource.bits(0, 64).bits(0, 48).zext(64)
    stride, records = resource.bits(32, 32).bits(16, 14).zext(32), resource.bits(64, 32)
    if address.space is Space.SCALAR:
        limit = stride.eq(0).select(records, records * stride)
        offset &= -address.alignment
        return BufferAccess(base + offset.zext(64), offset.ult(limit))
    flags, has_new_flags = resource.bits(96, 32), traits.family in Family.GFX11_UP
    swizzle = resource.bits(32, 32).bits(30, 2)
    swizzles = ~swizzle.eq(0) if has_new_flags else swizzle.bits(1, 1)
    element_bits = swizzle.eq(3).select(constant(4), constant(2)) if has_new_flags else constant(2)
    adds_lane = flags.bits(23, 1)
    record = adds_lane.select(record + LANE, record)
    spread = _swizzled(record, offset, stride, element_bits, flags.bits(21, 2).zext(32) + 3)
    inside = swizzles.select(spread, record * stride + offset)
    total = base + address.base.zext(64) + inside.zext(64)

    has_record = record.ult(records)
    if traits.family not in Family.GFX10_UP:
        checked = has_record if address.record else adds_lane.select(_ALWAYS, offset.ult(records))
        return BufferAccess(total, checked)
    structured = has_record & _fits(offset.zext(64), size, stride.zext(64))
    raw = _fits(address.base.zext(64) + offset.zext(64), size, records.zext(64))
    by_records = flags.bits(28, 1).select(has_record, structured)
    by_bytes = (swizzles & ~stride.eq(0)).select(structured, raw)
    otherwise = flags.bits(28, 1).select(by_bytes, ~records.eq(0))
    return BufferAccess(total, flags.bits(29, 1).select(otherwise, by_records))


def stack_resource(base: int, wave_size: int, traits: Traits) -> list[int]:
    """Return the words of a resource that gives each lane its own word in turn."""
    swizzles = 1 << (62 if traits.family in Family.GFX11_UP else 63)
    lanes = 1 << 23 | wave_size.bit_length() - 4 << 21
    unchecked = 2 << 28 if traits.family in Family.GFX10_UP else 0
    return [base & 0xFFFFFFFF, (base | swizzles) >> 32, 0xFFFFFFFF, lanes | unchecked]


def _fits(offset: Expr, size: int, limit: Expr) -> Expr:
    return ~limit.ult(offset + size)


def _swizzled(record: Expr, offset: Expr, stride: Expr, element: Expr, group: Expr) -> Expr:
    """``element`` and ``group`` are the logarithms of an element's bytes and a group's records."""
    whole, one = offset >> element << element, constant(1)
    row = (record >> group) * stride + whole << group
    return row + ((record & (one << group) - 1) << element) + (offset - whole)


def _wide_access(resource: Expr, record: Expr, offset: Expr, size: int) -> BufferAccess:
    """gfx1250's resource has a longer address and size, and groups of 32 records."""
    low, high = resource.bits(0, 64), resource.bits(64, 64)
    limit = high.bits(0, 38).zext(64) << 7 | low >> 57
    scale = constant(0x5320) >> high.bits(58, 2).zext(32) * 4 & 0xF
    stride = high.bits(44, 14).zext(32) << scale
    linear = record.zext(64) * stride.zext(64) + offset.zext(64)
    in_record = high.bits(61, 1).select(_fits(offset.zext(64), size, stride.zext(64)), _ALWAYS)
    swizzles = high.bits(60, 1)
    spread = _swizzled(record, offset, stride, constant(4), constant(5)).zext(64)
    return BufferAccess(
        low.bits(0, 57).zext(64) + swizzles.select(spread, linear),
        swizzles.select(_ALWAYS, _fits(linear, size, limit) & in_record),
    )
