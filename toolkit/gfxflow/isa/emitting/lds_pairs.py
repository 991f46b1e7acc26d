"""The two single LDS operations that do what one with two addresses does."""

import re

from gfxflow.errors import UnsupportedError
from gfxflow.isa.instruction import Instruction
from gfxflow.machine import registers as reg
from gfxflow.machine.registers import span
from gfxflow.machine.traits import Family, Traits

PAIR_GLOBS = ("ds_read2*", "ds_write2*", "ds_wrxchg2*")

_PAIR = re.compile(r"(ds_(?:read|write|wrxchg))2(st64)?((?:_rtn)?_b(32|64))")
_OFFSET_LIMIT = 1 << 16


def split_pair(pair: Instruction, banks: int, traits: Traits) -> str:
    """Return a patch's text. Both halves count on the pair's counter, so its waits still hold."""
    parts = _PAIR.fullmatch(pair.op)
    assert parts
    stride = int(parts[4]) // 8 * (64 if parts[2] else 1)
    offsets = [pair.modifiers.get(f"offset{n}", 0) * stride for n in (0, 1)]
    places = {
        role: span(reg.in_bank(o.register, banks >> (o.bank_shift or 0) & 3), o.count)
        for role, o in pair.operands.items()
        if o.register is not None
    }
    if offsets[0] == offsets[1] and places.get("data") != places.get("data1"):
        raise UnsupportedError(
            "it writes two values to one address, and AMD does not say which wins"
        )
    if offsets[0] == offsets[1] and {"dst", "data"} <= places.keys():
        raise UnsupportedError("it exchanges one address twice, and each half would see the other")
    both = places.get("dst", 0)
    low = both & both >> both.bit_count() // 2
    results = low, both & ~low
    sources = [places["vaddr"] | places.get(role, 0) for role in ("data", "data1")]
    if results[0] & sources[1] and results[1] & sources[0]:
        raise UnsupportedError("each half overwrites a source of the other")
    lines = [_moved_address(traits)] * (max(offsets) >= _OFFSET_LIMIT)
    for half in (1, 0) if results[0] & sources[1] else (0, 1):
        is_moved, offset = divmod(offsets[half], _OFFSET_LIMIT)
        operands = [("{dst.lo}", "{dst.hi}")[half]] * bool(both)
        operands += ["{v0}" if is_moved else "{vaddr}"]
        operands += [("{data}", "{data1}")[half]] * ("data" in places)
        gds = " gds" * ("gds" in pair.modifiers)
        lines.append(f"{parts[1]}{parts[3]} {', '.join(operands)} offset:{offset}{gds}")
    return "\n".join(lines)


def _moved_address(traits: Traits) -> str:
    if traits.family is Family.GFX8:
        return f"s_mov_b32 {{s0}}, {_OFFSET_LIMIT}\nv_add_u32 {{v0}}, {{pair0}}, {{s0}}, {{vaddr}}"
    addition = "v_add_nc_u32" if traits.family in Family.GFX10_UP else "v_add_u32"
    return f"{addition} {{v0}}, {_OFFSET_LIMIT}, {{vaddr}}"
