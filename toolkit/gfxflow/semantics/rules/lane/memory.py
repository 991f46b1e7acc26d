"""Loads and stores."""

import re
from collections.abc import Callable
from functools import cache

from gfxflow.isa.modifiers import CACHE_POLICY
from gfxflow.machine.operations import STACK_SPACES, Space, operation
from gfxflow.semantics.assignments import Address, Assignment, Bytes
from gfxflow.semantics.expressions import Expr, constant, unknown, unsure
from gfxflow.semantics.operands import NoRule, Operands, Rule
from gfxflow.semantics.rules.arithmetic import extended

DATA = r"(?P<type>[us]?(byte|short)|[uib](8|16)|dword(x\d+)?|b\d+)(?P<half>_d16)?(?P<high>_hi)?"
"""The end of an operation's name, which says what it moves."""
_ACCESS = re.compile(rf"(s|global|flat|scratch|buffer)_(load|store)_{DATA}")
_NARROW_SIZES = dict.fromkeys(("byte", "ubyte", "sbyte", "u8", "i8", "b8"), 1)
_NARROW_SIZES |= dict.fromkeys(("short", "ushort", "sshort", "u16", "i16", "b16"), 2)
_SIGNED = ("sbyte", "sshort", "i8", "i16")
_LARGEST_STORE = 128

Locator = Callable[[Operands, int], Address]
"""Gives the address of an access of so many bytes."""


@cache
def rule_for(op: str) -> Rule | None:
    match = _ACCESS.fullmatch(op)
    return match and moving(match, address_of)


def moving(name: re.Match[str], locate: Locator) -> Rule:
    """Return the rule of the load or store whose name ends in `DATA`."""
    half, high = bool(name["half"]), bool(name["high"])

    def load(o: Operands) -> list[Assignment]:
        if "dst" not in o:
            raise NoRule
        value = loaded(o, name["type"], 16 if half else o.width("dst"), locate)
        if half:
            old, keeps = o.whole("dst"), o.setting.traits.d16_keeps_other_half
            value = (old if keeps else unsure(old)).with_bits(16 * high, value)
        return o.write(value)

    def store(o: Operands) -> list[Assignment]:
        size = _NARROW_SIZES.get(name["type"]) or o.width("data") // 8
        value = o.whole("data").bits(16 * high, 8 * size)
        address = locate(o, size)
        return [Assignment(Bytes(address), value, masked=address.space is not Space.SCALAR)]

    return load if operation(name.string).loads else store


def loaded(o: Operands, kind: str, width: int, locate: Locator) -> Expr:
    size = _NARROW_SIZES.get(kind) or width // 8
    return extended(locate(o, size).load(8 * size), width, signed=kind in _SIGNED)


def unknown_store(o: Operands) -> list[Assignment]:
    """Return where a store with no rule may hit the stack, unless that differs by lane."""
    facts = operation(o.instruction.op)
    if not (facts.stores and facts.space in STACK_SPACES) or "vaddr" in o:
        return []
    # A block store leaves holes, and its registers may be fewer than the bytes that it spans.
    whole = "data" in o and "block" not in o.instruction.op
    size = o.width("data") // 8 if whole else _LARGEST_STORE
    return [Assignment(Bytes(address_of(o, size)), unknown(8 * size), masked=True)]


def address_of(o: Operands, size: int) -> Address:
    def part(role: str) -> Expr | None:
        return o.whole(role) if role in o else None

    traits, space = o.setting.traits, operation(o.instruction.op).space
    o.unapplied -= CACHE_POLICY
    offset, scale = o.instruction.offset, size if o.modifier("scale_offset") else 1
    match space:
        case Space.SCALAR if o.width("base") > 64:
            resource, index = o.whole("base"), part("soffset")
            alignment = min(size, 4)
            return Address(
                space, constant(0), index, offset, alignment=alignment, resource=resource
            )
        case Space.SCALAR:
            base, index = o.whole("base"), part("soffset")
            return Address(space, base, index, offset, scale, alignment=min(size, 4))
        case Space.BUFFER:
            words = o.whole("vaddr").fields(32) if "vaddr" in o else []
            index = words[-1] if o.modifier("offen") else None
            record = words[0] if o.modifier("idxen") else None
            base = part("soffset") or constant(0)
            return Address(space, base, index, offset, resource=o.whole("resource"), record=record)
        case Space.SCRATCH:
            return Address(space, part("saddr") or constant(0), part("vaddr"), offset, scale)
        case Space.FLAT if offset and traits.flat_offset_bug:
            raise NoRule  # whether the offset counts depends on the memory that is meant
        case Space.LDS if "vaddr" in o:
            return Address(space, o.whole("vaddr"), None, offset)
        case Space.GLOBAL | Space.FLAT if "vaddr" not in o:
            raise NoRule
        case Space.GLOBAL | Space.FLAT if "saddr" in o:
            signed = traits.signed_vector_offset
            return Address(space, o.whole("saddr"), o.whole("vaddr"), offset, scale, signed)
        case Space.GLOBAL | Space.FLAT:
            return Address(space, o.whole("vaddr"), None, offset)
    raise NoRule
