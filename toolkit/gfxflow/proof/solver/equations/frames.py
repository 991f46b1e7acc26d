"""Stack slots: which one a scratch or buffer instruction names, and which a callee may write."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from gfxflow.binary.records import signed
from gfxflow.machine.abi import STACK_POINTER
from gfxflow.proof.solver.domain.arithmetic import KEPT
from gfxflow.proof.solver.domain.effects import Effect, shifted
from gfxflow.proof.solver.domain.lowering import Lookups, words_of
from gfxflow.proof.solver.domain.values import (
    EACH,
    PICKED,
    Deferred,
    Entry,
    Frame,
    FramePlace,
    Slot,
    Value,
    inputs_of,
    is_symbolic,
)
from gfxflow.proof.solver.engine import Steps, ask, key_of
from gfxflow.proof.solver.equations import context, reaching
from gfxflow.proof.solver.procedures import Procedure
from gfxflow.semantics.assignments import Address
from gfxflow.semantics.expressions import Op
from gfxflow.semantics.modes import Setting

_MAX_PLACES = 4  # an address with more values walks an array: it is no known frame offset
_MAX_GROWTHS = 6
_MAX_SLOTS_ASKED = 8
_RESOURCE = tuple(map(Entry, range(4)))


class Extent(NamedTuple):
    """Offsets of a frame, from ``start`` up to ``stop``, that a procedure may store to."""

    frame: Frame | None  # None for every frame
    start: float
    stop: float


def _unwrapped(value: Value) -> Value:
    return value.arguments[0] if type(value) is Deferred and value.op == KEPT else value


def _is_stack_resource(resource: Iterable[Value]) -> bool:
    """Whether some words are those that came in s[0:3], but for an offset added to their base."""
    words = tuple(map(_unwrapped, resource))
    base = (
        word.arguments[0] if type(word) is Deferred and word.op in (Op.ADD, Op.ADDC) else word
        for word in words[:2]
    )
    return (*base, *words[2:]) == _RESOURCE


def _place_of(resource: Iterable[Value], pointer: Value, wave_size: int) -> FramePlace | None:
    """Split a stack pointer into its frame and a constant, in bytes of one lane."""
    words = tuple(map(_unwrapped, resource))
    if not (type(pointer) is int or is_symbolic(pointer)):
        return None
    if any(type(name) is not int for v in (*words, pointer) for name in inputs_of(v)):
        return None
    if words and not _is_stack_resource(words):  # another buffer need not keep lanes apart
        return None
    base, constant = pointer, 0
    if type(pointer) is int:
        base, constant = 0, pointer
    elif (
        type(pointer) is Deferred
        and pointer.op is Op.ADD
        and type(k := pointer.arguments[1]) is int
    ):
        base, constant = pointer.arguments[0], k
    constant = signed(constant)
    if not words:
        return FramePlace(Frame((), base), (constant, constant))
    narrow, wide = wave_size or 32, wave_size or 64
    if constant % (4 * wide):
        return None
    return FramePlace(Frame(words, base), (constant // narrow, constant // wide))


def places(
    procedure: Procedure, index: int, resource: tuple[Value, ...], pointer: Value
) -> Steps[Iterable[FramePlace | None]]:
    """What a stack address, given in terms of the registers before an instruction, may be."""
    pointers = yield from reaching.transformed(procedure, index, (pointer,), None)
    if len(pointers) > _MAX_PLACES:
        return [None]
    resources = yield from reaching.transformed(procedure, index, resource, None)
    wave_size = procedure.facts.wave_size(index)
    found = dict.fromkeys(_place_of(r, p, wave_size) for (p,) in pointers for r in resources)
    return found if len(found) <= _MAX_PLACES else [None]


def places_of(
    procedure: Procedure, index: int, address: Address, setting: Setting
) -> Steps[Iterable[FramePlace | None]]:
    """Return what the address of a scratch or buffer access may be; None for no frame's."""
    (pointer,) = words_of(address.base, setting, Lookups())
    resource = () if address.resource is None else words_of(address.resource, setting, Lookups())
    if resource and setting.traits.architected_scratch:
        return [None]
    found = yield from ask(places, procedure, index, tuple(resource), pointer)
    if resource and any(found) and (yield from ask(_given_no_stack, procedure)):
        return [None]
    return found


def _given_no_stack(procedure: Procedure) -> Steps[list[bool]]:
    """Has a row if a procedure may be entered with some other buffer in place of the stack."""
    for caller in procedure.solver.read(procedure.callers):
        if caller is None:
            if procedure.link is None and not procedure.facts.has_stack_resource(procedure.entry):
                return [True]
            continue
        outer, call = caller
        passed = yield from reaching.transformed(outer, call, _RESOURCE, None)
        if not all(map(_is_stack_resource, passed)) or (yield from ask(_given_no_stack, outer)):
            return [True]
    return []


class _Write(NamedTuple):
    at: int
    effect: Effect | None  # None while the address is not known yet


def _stack_writes(procedure: Procedure) -> Steps[list[_Write]]:
    """The instructions of a procedure that store at a known frame offset, or move the stack."""
    writes = []
    for index in procedure.marked(procedure.facts.def_use.stack_writes):
        effects = yield from context.effects_at(procedure, index)
        writes += [_Write(index, e) for e in effects if e.store or e.moves_stack]
        if not effects:
            writes.append(_Write(index, None))
    return writes


def stores_to(procedure: Procedure, slot: Slot) -> Steps[Iterable[int] | None]:
    """Return the instructions of a procedure that may write a slot; None if not known yet.

    A walk that passed over a store would bring a value that could never be taken back.
    """
    key = key_of(_stores_to, procedure, slot.frame, slot.offsets)
    stores = yield key
    is_current = procedure.solver.is_current
    return stores if is_current(key) and is_current(key_of(_stack_writes, procedure)) else None


def _stores_to(procedure: Procedure, frame: Frame, offsets: tuple[int, int]) -> Steps[list[int]]:
    slot = Slot(frame, offsets, EACH)
    writes = yield from ask(_stack_writes, procedure)
    return [at for at, effect in writes if effect is None or effect.rule(slot)]


def footprint(procedure: Procedure) -> Steps[Iterable[Extent]]:
    """What a procedure and its callees may write at known offsets from its entry values."""
    node = procedure.solver.current
    extents: list[Extent] = []
    for _, effect in (yield from ask(_stack_writes, procedure)):
        if effect and effect.store:
            _, offsets, size, _ = store = effect.store
            extents.append(Extent(store.frame, min(offsets), max(offsets) + size))
        elif effect:
            extents.append(Extent(None, -inf, inf))
    for index in procedure.calls():
        for callee in procedure.callees(index):
            if callee is not None:
                extents += yield from ask(footprint_at_call, procedure, index, callee)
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
    for frame, start, stop in _hulls((yield from ask(footprint, callee))).values():
        if frame is None:
            extents.append(Extent(None, start, stop))
            continue
        for place in (yield from ask(places, procedure, index, *frame)):
            if place is not None:
                low, high = min(place.offsets), max(place.offsets)
                extents.append(Extent(place.frame, start + low, stop + high))
    return extents


def survives_call(procedure: Procedure, index: int, callee: Procedure, slot: Slot) -> Steps[bool]:
    low, high = min(slot.offsets), max(slot.offsets) + 4
    return not any(
        frame in (None, slot.frame) and start < high and low < stop
        for frame, start, stop in (yield from ask(footprint_at_call, procedure, index, callee))
    )


def slot_in_caller(procedure: Procedure, index: int, slot: Slot) -> Steps[list[Slot | None]]:
    """Return what a slot that a callee reads, such as an argument, is in its caller's terms."""
    # Under recursion each slot asked for leads to another, one frame further up.
    is_argument = slot.lane == PICKED and min(slot.offsets) >= 0
    if not (
        is_argument and procedure.limits.admits(("slots", procedure, index), slot, _MAX_SLOTS_ASKED)
    ):
        return [None]
    return [
        place and Slot(place.frame, shifted(slot.offsets, *place.offsets), slot.lane)
        for place in (yield from ask(places, procedure, index, *slot.frame))
    ]


def is_stack_argument(procedure: Procedure, index: int, slot: Slot) -> Steps[bool]:
    """Whether a slot lies at or above the stack pointer of a call."""
    resource = tuple(map(Entry, range(len(slot.frame.resource))))
    return any(
        place is not None and place.frame == slot.frame and max(slot.offsets) >= min(place.offsets)
        for place in (yield from ask(places, procedure, index, resource, Entry(STACK_POINTER)))
    )
