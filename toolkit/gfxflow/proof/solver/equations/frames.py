"""Stack slots: which one a scratch or buffer instruction names, and which a callee may write."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from gfxflow.binary.records import signed
from gfxflow.isa.modifiers import CACHE_POLICY
from gfxflow.machine.abi import STACK_POINTER
from gfxflow.proof.solver.def_use import STACK_LOADS
from gfxflow.proof.solver.domain.effects import Effect, Operands, Store, shifted, unknown_effect
from gfxflow.proof.solver.domain.lowering import WHOLE_WORDS
from gfxflow.proof.solver.domain.values import (
    EACH,
    PICKED,
    Deferred,
    Entry,
    Frame,
    Slot,
    Value,
    inputs_of,
    is_symbolic,
)
from gfxflow.proof.solver.engine import Steps
from gfxflow.proof.solver.equations import context, reaching
from gfxflow.proof.solver.procedures import Procedure

_MAX_PLACES = 4  # an address with more values walks an array: it is no known frame offset
_MAX_GROWTHS = 6
_MAX_SLOTS_ASKED = 8
_NARROW_STORES = {"byte": 1, "short": 2}
_LARGEST_STORE = 128
_FRAME_MODIFIERS = frozenset({*CACHE_POLICY, "scale_offset"})


class Place(NamedTuple):
    frame: Frame
    offsets: tuple[int, int]


class Extent(NamedTuple):
    """Offsets of a frame, from ``start`` up to ``stop``, that a procedure may store to."""

    frame: Frame | None  # None for every frame
    start: float
    stop: float


def _unwrapped(value: Value) -> Value:
    if type(value) is not Deferred:
        return value
    if value.op == "kept":
        return _unwrapped(value.arguments[0])
    return value


def place_of(resource: Iterable[Value], pointer: Value, wave_size: int) -> Place | None:
    """Split a stack pointer into its frame and a constant, in bytes of one lane."""
    words = tuple(map(_unwrapped, resource))
    if not all(type(v) is int or is_symbolic(v) for v in (*words, pointer)):
        return None
    if any(type(name) is not int for v in (*words, pointer) for name in inputs_of(v)):
        return None
    # Only the resource that came in s[0:3] is the stack; any other is an ordinary buffer.
    if words and 0 not in inputs_of(words[0]):
        return None
    base, constant = pointer, 0
    if type(pointer) is int:
        base, constant = 0, pointer
    elif (
        type(pointer) is Deferred and pointer.op == "add" and type(k := pointer.arguments[1]) is int
    ):
        base, constant = pointer.arguments[0], k
    constant = signed(constant)
    if not words:
        return Place(Frame((), base), (constant, constant))
    narrow, wide = wave_size or 32, wave_size or 64
    if constant % (4 * wide):
        return None
    return Place(Frame(words, base), (constant // narrow, constant // wide))


def places(
    procedure: Procedure, index: int, resource: tuple[Value, ...], pointer: Value
) -> Steps[Iterable[Place | None]]:
    """What a stack address, given in terms of the registers before an instruction, may be."""
    pointers = yield from reaching.transformed(procedure, index, (pointer,), None)
    if len(pointers) > _MAX_PLACES:
        return [None]
    resources = yield from reaching.transformed(procedure, index, resource, None)
    wave_size = procedure.analysis.wave_size(index)
    found = dict.fromkeys(place_of(r, p, wave_size) for (p,) in pointers for r in resources)
    return found if len(found) <= _MAX_PLACES else [None]


def stack_effects(
    procedure: Procedure, index: int, o: Operands, exact: bool = True
) -> Steps[list[Effect] | None]:
    """Return the effects of a scratch or buffer access, or None if it names no frame.

    Unless it is ``exact``, the registers that a store takes its data from are not known.
    """
    instruction = o.instruction
    loads = instruction.op.startswith(STACK_LOADS)
    exact = exact and _FRAME_MODIFIERS.issuperset(instruction.modifiers)
    if "vaddr" in o or (loads and not (exact and "dst" in o)):
        return None
    size = instruction.op.split("_", 2)[2] if exact else "inexact"
    buffer = "resource" in o
    resource = tuple(o.word("resource", word) for word in range(4)) if buffer else ()
    role = "soffset" if buffer else "saddr"
    effects = []
    for place in (yield (places, procedure, index, resource, o.word(role) if role in o else 0)):
        key = (instruction, o.banks, place, exact)
        if (effect := procedure.analysis.effects.get(key)) is None:
            effect = procedure.analysis.effects[key] = unknown_effect(o)
            if place is not None:
                offsets = shifted(place.offsets, instruction.offset)
                (_load if loads else _store)(o, effect, Place(place.frame, offsets), size)
        effects.append(effect)
    return effects


def _is_whole(place: Place, size: str) -> bool:
    return size in WHOLE_WORDS and place.offsets[0] % 4 == 0


def _load(o: Operands, effect: Effect, place: Place, size: str) -> None:
    first = o.register("dst")
    if first is not None and _is_whole(place, size):
        for word in range(o.count("dst")):
            slot = Slot(place.frame, shifted(place.offsets, 4 * word), EACH)
            effect.vectors[first + word] = Entry(slot)


def _store(o: Operands, effect: Effect, place: Place, size: str) -> None:
    if _is_whole(place, size):
        words = tuple(o.word("data", word) for word in range(o.count("data")))
        effect.store = Store(*place, 4 * len(words), words)
        first = o.register("data") or 0
        effect.unfollowed.difference_update(range(first, first + len(words)))
    else:
        length = (
            4 * o.count("data")
            if "data" in o and "block" not in o.instruction.op
            else _LARGEST_STORE
        )
        effect.store = Store(*place, _NARROW_STORES.get(size.split("_")[0], length), ())


class _Write(NamedTuple):
    at: int
    effect: Effect | None  # None while the address is not known yet


def _stack_writes(procedure: Procedure) -> Steps[list[_Write]]:
    """The instructions of a procedure that store at a known frame offset, or move the stack."""
    writes = []
    for index in procedure.marked(procedure.analysis.marks.stack_writes):
        effects = yield from context.effects_at(procedure, index)
        writes += [_Write(index, e) for e in effects if e.store or e.moves_stack]
        if not effects:
            writes.append(_Write(index, None))
    return writes


def stores_to(procedure: Procedure, slot: Slot) -> Steps[Iterable[int] | None]:
    """Return the instructions of a procedure that may write a slot; None if not known yet.

    A walk that passed over a store would bring a value that could never be taken back.
    """
    key = (_stores_to, procedure, slot.frame, slot.offsets)
    stores = yield key
    is_current = procedure.analysis.solver.is_current
    return stores if is_current(key) and is_current((_stack_writes, procedure)) else None


def _stores_to(procedure: Procedure, frame: Frame, offsets: tuple[int, int]) -> Steps[list[int]]:
    slot = Slot(frame, offsets, EACH)
    writes = yield (_stack_writes, procedure)
    return [at for at, effect in writes if effect is None or effect.rule(slot)]


def footprint(procedure: Procedure) -> Steps[Iterable[Extent]]:
    """What a procedure and its callees may write at known offsets from its entry values."""
    node = procedure.analysis.solver.current
    extents: list[Extent] = []
    for _, effect in (yield (_stack_writes, procedure)):
        if effect and effect.store:
            frame, offsets, size, _ = effect.store
            extents.append(Extent(frame, min(offsets), max(offsets) + size))
        elif effect:
            extents.append(Extent(None, -inf, inf))
    for index in procedure.calls():
        for callee in procedure.callees(index):
            if callee is not None:
                extents += yield (footprint_at_call, procedure, index, callee)
    hulls = _hulls(e for e in extents if e.frame is None or type(e.frame.base) is not Deferred)
    if node.growths > _MAX_GROWTHS:  # recursion pushes frames without end
        for frame, (_, low, high) in _hulls(node.rows).items():
            _, start, end = hulls.get(frame, (frame, low, high))
            hulls[frame] = Extent(
                frame, low if start >= low else -inf, high if end <= high else inf
            )
    return hulls.values()


def _hulls(extents: Iterable[Extent]) -> dict[Frame | None, Extent]:
    hulls: dict[Frame | None, Extent] = {}
    for frame, start, stop in extents:
        _, low, high = hulls.get(frame, (frame, start, stop))
        hulls[frame] = Extent(frame, min(low, start), max(high, stop))
    return hulls


def footprint_at_call(procedure: Procedure, index: int, callee: Procedure) -> Steps[list[Extent]]:
    """A callee's footprint in its caller's terms."""
    extents = []
    for frame, start, stop in _hulls((yield (footprint, callee))).values():
        if frame is None:
            extents.append(Extent(None, start, stop))
            continue
        for place in (yield (places, procedure, index, *frame)):
            if place is not None:
                low, high = min(place.offsets), max(place.offsets)
                extents.append(Extent(place.frame, start + low, stop + high))
    return extents


def survives_call(procedure: Procedure, index: int, callee: Procedure, slot: Slot) -> Steps[bool]:
    low, high = min(slot.offsets), max(slot.offsets) + 4
    return not any(
        frame in (None, slot.frame) and start < high and low < stop
        for frame, start, stop in (yield (footprint_at_call, procedure, index, callee))
    )


def slot_in_caller(procedure: Procedure, index: int, slot: Slot) -> Steps[list[Slot | None]]:
    """Return what a slot that a callee reads, such as an argument, is in its caller's terms."""
    # Under recursion each slot asked for leads to another, one frame further up.
    is_argument = slot.lane == PICKED and min(slot.offsets) >= 0
    if not (
        is_argument
        and procedure.analysis.admits(("slots", procedure, index), slot, _MAX_SLOTS_ASKED)
    ):
        return [None]
    return [
        place and Slot(place.frame, shifted(slot.offsets, *place.offsets), slot.lane)
        for place in (yield (places, procedure, index, *slot.frame))
    ]


def is_stack_argument(procedure: Procedure, index: int, slot: Slot) -> Steps[bool]:
    """Whether a slot lies at or above the stack pointer of a call."""
    resource = tuple(map(Entry, range(len(slot.frame.resource))))
    return any(
        place is not None and place.frame == slot.frame and max(slot.offsets) >= min(place.offsets)
        for place in (yield (places, procedure, index, resource, Entry(STACK_POINTER)))
    )
