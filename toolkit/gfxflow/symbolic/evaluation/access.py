"""Loads and stores: which memory an address means, and what is there."""

from __future__ import annotations

from typing import NamedTuple

from gfxflow.machine.abi import QUEUE_APERTURES, SCRATCH_LANE_SHIFT, calling_convention
from gfxflow.machine.operations import Space
from gfxflow.machine.registers import register_name
from gfxflow.semantics.assignments import Address
from gfxflow.symbolic.algebra.normal import summands
from gfxflow.symbolic.algebra.terms import Term, TermOp, Trait, parts_of
from gfxflow.symbolic.evaluation.entry import (
    FLAT_SCRATCH_BASE,
    KERNARG,
    LANE_ID,
    PRIVATE_BASE,
    RUNTIME_POINTERS,
    SCRATCH_RESOURCE,
    STACK,
    private_base,
)
from gfxflow.symbolic.evaluation.memory import Undecided
from gfxflow.symbolic.evaluation.state import State

_QUEUED_PRIVATE_BASE = ("queue", QUEUE_APERTURES + 4, 4)
_ALIGNED_POINTERS = (KERNARG, *RUNTIME_POINTERS)


class Location(NamedTuple):
    address: Term
    on_stack: bool


def locate(
    state: State, address: Address, base: Term, index: Term, resource: list[Term]
) -> Location:
    """Return where an access goes, given the values of its address's parts."""
    index, offset = index * address.scale, address.offset & -address.alignment
    if address.alignment > 1:
        base = _aligned(state, base, address.alignment, is_pointer=True)
        index = _aligned(state, index, address.alignment, is_pointer=False)
    if address.space is Space.BUFFER:
        if not _is_scratch_resource(state, resource):
            raise Undecided("goes through a buffer resource")
        state.stack.reach_through(resource)
        return _in_frame(state, (base >> state.wave_size.bit_length() - 1) + index + offset)
    if address.space is Space.SCRATCH:
        return _in_frame(state, base + index + offset)
    total = state.normal.address(base + index + offset)
    if address.space is Space.FLAT and Trait.PRIVATE in total.traits:
        return _in_frame(state, _without_aperture(total))
    return Location(total, on_stack=False)


def load(state: State, location: Location, size: int) -> list[Term]:
    """Return the words at a location; of fewer than 4 bytes, one."""
    read = _load_from_stack if location.on_stack else _load
    return [read(state, location.address + at, min(size, 4)) for at in range(0, size, 4)]


def store(state: State, location: Location, size: int, words: list[Term]) -> None:
    size = min(size, 4)
    for n, word in enumerate(words):
        address = location.address + 4 * n
        if location.on_stack:
            old = word if state.active.constant == 1 else state.stack.load(address, size)
            state.stack.store(address, size, state.masked(word, old))
        elif Trait.OPAQUE in address.traits:
            raise Undecided("stores to an address that is not followed")
        elif state.runs_entry_lanes():
            state.memory.store(address, size, word)
        else:
            raise Undecided("stores under a changed exec mask")


def _aligned(state: State, part: Term, alignment: int, *, is_pointer: bool) -> Term:
    """Drop the low bits of one part of an address."""
    bits = alignment.bit_length() - 1
    constant, parts = summands(state.normal.residue(part, bits))
    loose = [
        (f, a) for f, a in parts if a.op is not TermOp.INPUT or a.value not in _ALIGNED_POINTERS
    ]
    if loose and is_pointer:
        state.scalar_pointers[state.terms.sum(0, loose), alignment] = None
        if state.trusts_alignment:
            loose = []
    return part - state.terms.sum(constant, loose).low(bits)


def _load_from_stack(state: State, address: Term, size: int) -> Term:
    return state.while_active(state.stack.load(address, size))


def _load(state: State, address: Term, size: int) -> Term:
    address = state.normal.address(address)
    offset, parts = summands(address)
    bases = [atom.value for factor, atom in parts if factor == 1 and atom.op is TermOp.INPUT]
    if state.arguments is not None and KERNARG in bases:
        if len(parts) == 1:
            return state.arguments.read(offset, size)
        return state.terms.make(TermOp.APPLY, (address,), (KERNARG, size), (0, (1 << 8 * size) - 1))
    if len(parts) == 1 and bases and bases[0] in RUNTIME_POINTERS:
        if (bases[0], offset, size) == _QUEUED_PRIVATE_BASE:
            return private_base(state.terms)
        return state.terms.load(address, size)
    return state.memory.load(address, size)


def _without_aperture(address: Term) -> Term:
    """Return the offset into the stack that a flat address means."""
    apertures = {PRIVATE_BASE: 1 << 32, FLAT_SCRATCH_BASE: 1, LANE_ID: 1 << SCRATCH_LANE_SHIFT}
    constant, parts = summands(address)
    aperture = [(f, a) for f, a in parts if a.op is TermOp.INPUT and apertures.get(a.value) == f]
    if sorted(atom.value for _, atom in aperture) not in (
        [PRIVATE_BASE],
        [LANE_ID, FLAT_SCRATCH_BASE],
    ):
        raise Undecided("may reach the stack through a pointer")
    return address.terms.sum(constant, [part for part in parts if part not in aperture])


def _in_frame(state: State, address: Term) -> Location:
    if state.is_from_entry:
        base, _ = state.stack.split(address)
        inputs = [part for part in parts_of([base]) if part.op is not TermOp.SUM]
        names = [part.value if part.op is TermOp.INPUT else None for part in inputs]
        if not (names == [STACK] if state.arguments is None else base.constant == 0):
            raise Undecided("reaches private memory at an address that is not a frame offset")
    return Location(address, on_stack=True)


def _is_scratch_resource(state: State, words: list[Term]) -> bool:
    names = [word.value if word.op is TermOp.INPUT else None for word in words]
    if state.arguments is not None:
        return names[2:] == [f"{SCRATCH_RESOURCE}[2]", f"{SCRATCH_RESOURCE}[3]"]
    return names == list(map(register_name, calling_convention(state.traits).stack_resource))
