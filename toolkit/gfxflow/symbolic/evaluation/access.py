"""Loads and stores."""

from __future__ import annotations

import re
from functools import partial

from gfxflow.isa.instruction import Instruction
from gfxflow.isa.modifiers import CACHE_POLICY
from gfxflow.symbolic.algebra.normal import summands
from gfxflow.symbolic.algebra.terms import Op, Term, Trait, parts_of
from gfxflow.symbolic.evaluation.entry import (
    KERNARG,
    PRIVATE_BASE,
    RUNTIME_POINTERS,
    SCRATCH_RESOURCE,
    STACK,
    private_base,
)
from gfxflow.symbolic.evaluation.memory import Undecided
from gfxflow.symbolic.evaluation.state import FLAT_SCRATCH_BASE, State, with_half

LANE_ID = "lane"
_ACCESS = re.compile(
    r"(?P<space>s|global|flat|scratch|buffer)_(?P<direction>load|store)_"
    r"(?P<type>[us]?(?:byte|short)|[ui](?:8|16)|dword(?:x\d+)?|b96)(?P<half>_d16)?(?P<high>_hi)?"
)
_UNDERSTOOD = frozenset({*CACHE_POLICY, "offen", "scale_offset"})
_NARROW_SIZES = dict.fromkeys(("byte", "ubyte", "sbyte", "u8", "i8"), 1)
_NARROW_SIZES |= dict.fromkeys(("short", "ushort", "sshort", "u16", "i16"), 2)
_LANE_SHIFT = 52
_QUEUED_PRIVATE_BASE = ("queue", 0x44, 4)


def access(state: State, instruction: Instruction) -> dict[int, Term] | None:
    """Carry out a plain load or store and return the registers written; ``None`` for others."""
    match = _ACCESS.fullmatch(instruction.op)
    if match is None or not _UNDERSTOOD.issuperset(instruction.modifiers):
        return None
    space, kind, is_load = match["space"], match["type"], match["direction"] == "load"
    if space == "s" and not is_load:
        return None
    operand = instruction.operands["dst" if is_load else "data"]
    size = _NARROW_SIZES.get(kind, 4)
    address, on_stack = _locate(state, instruction, space, size * operand.count)
    places = [address + 4 * n for n in range(operand.count)]

    if is_load:
        read = partial(_load_from_stack if on_stack else _load, state)
        words = [read(place, size) for place in places]
        if kind in ("sbyte", "sshort", "i8", "i16"):
            words = [words[0].signed(8 * size).low()]
        if match["half"]:
            # Where memory may have ECC, the other half may be cleared.
            keeps = (10, 0, 0) <= state.version < (12, 5, 0)
            old = state.value(operand) if keeps else state.terms.unknown("half of a register")
            words = [with_half(old, words[0], high=bool(match["high"]))]
        return state.assign(operand, words)
    for place, word in zip(places, state.words(operand), strict=True):
        value = word >> 16 if match["high"] else word
        if on_stack:
            state.stack.store(
                place, size, state.masked(value, partial(state.stack.load, place, size))
            )
        elif Trait.OPAQUE in place.traits:
            raise Undecided("stores to an address that is not followed")
        elif state.runs_entry_lanes():
            state.memory.store(place, size, value)
        else:
            raise Undecided("stores under a changed exec mask")
    return {}


def _load_from_stack(state: State, address: Term, size: int) -> Term:
    return state.while_active(state.stack.load(address, size))


def _load(state: State, address: Term, size: int) -> Term:
    address = state.normal.address(address)
    offset, parts = summands(address)
    bases = [atom.value for factor, atom in parts if factor == 1 and atom.op is Op.INPUT]
    if state.arguments is not None and KERNARG in bases:
        if len(parts) == 1:
            return state.arguments.read(offset, size)
        return state.terms.make(Op.APPLY, (address,), (KERNARG, size), (0, (1 << 8 * size) - 1))
    if len(parts) == 1 and bases and bases[0] in RUNTIME_POINTERS:
        if (bases[0], offset, size) == _QUEUED_PRIVATE_BASE:
            return private_base(state.terms)
        return state.terms.load(address, size)
    return state.memory.load(address, size)


def _locate(state: State, instruction: Instruction, space: str, size: int) -> tuple[Term, bool]:
    """Return an access's address, and whether that is on the stack."""
    operands, terms = instruction.operands, state.terms
    part = {
        role: state.value(operands[role]) if role in operands else terms.of(0)
        for role in ("vaddr", "saddr", "base", "soffset")
    }
    scale = size if "scale_offset" in instruction.modifiers else 1
    offset = instruction.offset
    if space == "s":
        return part["base"] + part["soffset"] * scale + offset, False
    if space == "buffer":
        if not _is_scratch_resource(state, state.words(operands["resource"])):
            raise Undecided("goes through a buffer resource")
        per_lane = part["soffset"] >> state.wave_size.bit_length() - 1
        return _in_frame(state, per_lane + part["vaddr"] + offset), True
    if space == "scratch":
        return _in_frame(state, part["saddr"] + part["vaddr"] * scale + offset), True

    index = part["vaddr"].signed() if "saddr" in operands and state.is_gfx125 else part["vaddr"]
    address = state.normal.address(part["saddr"] + index * scale + offset)
    if space == "global" or Trait.PRIVATE not in address.traits:
        return address, False
    apertures = {PRIVATE_BASE: 1 << 32, FLAT_SCRATCH_BASE: 1, LANE_ID: 1 << _LANE_SHIFT}
    constant, parts = summands(address)
    aperture = [(f, a) for f, a in parts if a.op is Op.INPUT and apertures.get(a.value) == f]
    if sorted(atom.value for _, atom in aperture) not in (
        [PRIVATE_BASE],
        [LANE_ID, FLAT_SCRATCH_BASE],
    ):
        raise Undecided("may reach the stack through a pointer")
    return _in_frame(state, terms.sum(constant, [p for p in parts if p not in aperture])), True


def _in_frame(state: State, address: Term) -> Term:
    base, _ = state.stack.split(address)
    is_kernel = state.arguments is not None
    inputs = [part for part in parts_of([base]) if part.op is not Op.SUM]
    names = [part.value if part.op is Op.INPUT else None for part in inputs]
    if not (state.any_frame or (base.constant == 0 if is_kernel else names == [STACK])):
        raise Undecided("reaches private memory at an address that is not a frame offset")
    return address


def _is_scratch_resource(state: State, words: list[Term]) -> bool:
    names = [word.value if word.op is Op.INPUT else None for word in words]
    if state.arguments is not None:
        return names[2:] == [f"{SCRATCH_RESOURCE}[2]", f"{SCRATCH_RESOURCE}[3]"]
    return names == ["s0", "s1", "s2", "s3"]
