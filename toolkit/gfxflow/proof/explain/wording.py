"""Locations, values and reasons in words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from gfxflow.binary.records import signed
from gfxflow.flow.transfers import CALLER
from gfxflow.machine.register_names import format_registers
from gfxflow.machine.registers import REGISTER_COUNT, register_name
from gfxflow.proof.sites import Reason
from gfxflow.proof.solver.domain.values import (
    Carry,
    Deferred,
    Entry,
    Foreign,
    High,
    Lane,
    Location,
    Low,
    Row,
    Slot,
    Value,
    paired_offset,
)

REASONS = {
    Reason.UNSET: "nothing sets the register after the kernel's entry",
    Reason.OUTSIDE_ARGUMENT: "outside code passes the value in",
    Reason.OUTSIDE_CLOBBER: "outside code need not keep the register",
    Reason.OVERWRITTEN: "an instruction that is not followed writes the value",
    Reason.ARITHMETIC: "arithmetic on an address gives no known address",
    Reason.MEMORY: "the value is loaded from memory that is unknown or can change",
    Reason.INDEXED: "a write through m0 or GPR indexing may hit the register",
    Reason.UNDECODABLE: "an undecodable word keeps no value",
    Reason.TOO_MANY: "the set of values grew past its limit",
    Reason.MISMATCHED: "the two halves do not belong to one address",
    Reason.MISALIGNED: "the target is inside an instruction",
    Reason.CONTINUATION: "the call can return, but no instruction follows it",
    Reason.UNSUPPORTED: "this way of setting the PC is not followed",
    Reason.DISAGREEMENT: "the two analyses contradict each other, which is a bug in gfxflow",
}

ASSUMPTIONS = {
    "active-lanes": "the lane that v_readfirstlane picks was active when the pointer was written",
    "calling-convention": "outside code follows the calling convention",
    "fixed-symbols": "the host and the linker leave exported data and weak symbols as they are",
    "link-address": "the object is loaded where it was linked",
    "open-object": "the object's unresolved transfers behave like outside code",
    "private-stack": "no other store hits the spill slots",
}

_SHOWN = 4


def listed(items: Iterable[str], joint: str = ", ") -> str:
    """Join a few items, and count the rest.

    >>> listed("abcdef")
    'a, b, c, d and 2 more'
    """
    unique = list(dict.fromkeys(items))
    rest = len(unique) - _SHOWN
    return joint.join(unique[:_SHOWN]) + (f" and {rest} more" if rest > 0 else "")


def location_text(location: Location) -> str:
    if isinstance(location, Slot):
        base = location.frame.base
        place = f"stack[{'' if base == 0 else value_text(base)}{location.offsets[0]:+}]"
    elif isinstance(location, Lane):
        place = register_name(location.register)
    else:
        return register_name(location) if location < REGISTER_COUNT else "mode"
    return place if location.lane < 0 else f"{place} lane {location.lane}"


def locations_text(locations: Sequence[Location]) -> str:
    registers = sorted(p for p in locations if isinstance(p, int) and p < REGISTER_COUNT)
    others = sorted(location_text(p) for p in locations if p not in registers)
    return ", ".join(filter(None, [format_registers(registers), *others]))


def value_text(value: Value) -> str:
    match value:
        case int():
            return str(signed(value)) if -64 <= signed(value) <= 64 else f"{value:#x}"
        case Low(offset):
            return f"lo({offset:#x})"
        case High(offset):
            return f"hi({offset:#x})"
        case Carry():
            return "carry"
        case Foreign(name, half):
            return f"{'hi' if half else 'lo'}({name or CALLER})"
        case Entry(location):
            return f"entry {location_text(location)}"
        case Deferred(op, arguments):
            return f"{op}({', '.join(map(value_text, arguments))})"
    return "unknown"


def row_text(row: Row) -> str:
    """Return values in words, with two halves of an address as that address.

    >>> row_text((High(0x100), Low(0x100), 1))
    '0x100, 1'
    """
    words, rest = [], list(row)
    for low in row:
        for high in rest:
            if (address := paired_offset(low, high)) is not None:
                words.append(f"{address:#x}")
            elif type(low) is Foreign and (low.half, high) == (0, Foreign(low.name, 1)):
                words.append(low.name or CALLER)
            else:
                continue
            rest.remove(low)
            rest.remove(high)
            break
    return ", ".join(words + [value_text(value) for value in rest])
