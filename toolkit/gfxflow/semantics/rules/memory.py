"""Loads and stores."""

import re
from functools import cache

from gfxflow.isa.modifiers import CACHE_POLICY
from gfxflow.machine.operations import Space, operation
from gfxflow.semantics.assignments import Address, Assignment, Bytes
from gfxflow.semantics.expressions import Expr, constant, unknown
from gfxflow.semantics.operands import NoRule, Operands, Rule

_ACCESS = re.compile(
    r"(s|global|flat|scratch|buffer)_(load|store)_"
    r"(?P<type>[us]?(byte|short)|[ui](8|16)|dword(x\d+)?|b96)(?P<half>_d16)?(?P<high>_hi)?"
)
_NARROW_SIZES = dict.fromkeys(("byte", "ubyte", "sbyte", "u8", "i8"), 1)
_NARROW_SIZES |= dict.fromkeys(("short", "ushort", "sshort", "u16", "i16"), 2)
_SIGNED = ("sbyte", "sshort", "i8", "i16")
_LARGEST_STORE = 128


@cache
def rule_for(op: str) -> Rule | None:
    if (match := _ACCESS.fullmatch(op)) is None:
        return None
    kind, half, high = match["type"], bool(match["half"]), bool(match["high"])

    def load(o: Operands) -> list[Assignment]:
        if "dst" not in o:
            raise NoRule
        size = _NARROW_SIZES.get(kind) or o.width("dst") // 8
        value = _address(o, size).load(8 * size)
        width = 16 if half else o.width("dst")
        value = value.sext(width) if kind in _SIGNED else value.zext(width)
        if half:
            old = o.whole("dst") if o.setting.traits.d16_keeps_other_half else unknown()
            value = old.with_bits(16 * high, value)
        return o.write(value)

    def store(o: Operands) -> list[Assignment]:
        size = _NARROW_SIZES.get(kind) or o.width("data") // 8
        value = o.whole("data").bits(16 * high, 8 * size)
        address = _address(o, size)
        return [Assignment(Bytes(address), value, masked=address.space is not Space.SCALAR)]

    return load if operation(op).loads else store


def unknown_store(o: Operands) -> list[Assignment]:
    """Return where a store with no rule may hit the stack, unless that differs by lane."""
    facts = operation(o.instruction.op)
    if not (facts.stores and facts.space in (Space.SCRATCH, Space.BUFFER)) or "vaddr" in o:
        return []
    # A block store leaves holes, and its registers may be fewer than the bytes that it spans.
    whole = "data" in o and "block" not in o.instruction.op
    size = o.width("data") // 8 if whole else _LARGEST_STORE
    return [Assignment(Bytes(_address(o, size)), unknown(8 * size), masked=True)]


def _address(o: Operands, size: int) -> Address:
    def part(role: str) -> Expr | None:
        return o.whole(role) if role in o else None

    traits, space = o.setting.traits, operation(o.instruction.op).space
    o.unapplied -= CACHE_POLICY
    offset, scale = o.instruction.offset, size if o.modifier("scale_offset") else 1
    match space:
        case Space.SCALAR:
            base, index = o.whole("base"), part("soffset")
            return Address(space, base, index, offset, scale, alignment=min(size, 4))
        case Space.BUFFER:
            index = part("vaddr") if o.modifier("offen") else None
            base = part("soffset") or constant(0)
            return Address(space, base, index, offset, resource=o.whole("resource"))
        case Space.SCRATCH:
            return Address(space, part("saddr") or constant(0), part("vaddr"), offset, scale)
        case Space.FLAT if offset and traits.flat_offset_bug:
            raise NoRule  # whether the offset counts depends on the memory that is meant
        case Space.GLOBAL | Space.FLAT if "saddr" in o:
            signed = traits.signed_vector_offset
            return Address(space, o.whole("saddr"), o.whole("vaddr"), offset, scale, signed)
        case Space.GLOBAL | Space.FLAT:
            return Address(space, o.whole("vaddr"), None, offset)
    raise NoRule
