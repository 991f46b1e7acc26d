"""The instructions of a function that access private memory, and where."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gfxflow.flow.registers.segments import Segments
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.isa.instruction import Instruction
from gfxflow.machine.abi import calling_convention
from gfxflow.machine.operations import Space, operation
from gfxflow.machine.registers import SGPRS, span
from gfxflow.semantics.idioms import is_stack_format, moved_bytes, scalar_move

_LAST_WORD = 3
"""A kernel adds its wave's offset to a resource's first words, so the last one identifies it."""


class StackSlot(NamedTuple):
    """A place in private memory, as an instruction spells it."""

    base: int | None
    """The SGPR that the offset counts from, or ``None`` for an absolute offset."""
    offset: int
    size: int
    """In bytes of one lane."""


def stack_accesses(
    layout: Layout, function: FunctionSpan, segments: Segments
) -> dict[int, StackSlot | None]:
    """Return each reachable access of private memory, by ascending index.

    Its slot is ``None`` where a VGPR is part of the address.
    """
    found: dict[int, Instruction] = {}
    buffered: dict[int, Instruction] = {}
    for index in _memory_indices(layout, segments):
        instruction = layout.code.at(index)
        is_scratch = operation(instruction.op).space is Space.SCRATCH
        (found if is_scratch else buffered)[index] = instruction
    if buffered:
        for index, holders in _resource_holders(layout, function, segments):
            resource = buffered[index].operands.get("resource") if index in buffered else None
            if resource and holders >> (resource.register or 0) + _LAST_WORD & 1:
                found[index] = buffered[index]
    return {index: _slot(layout, index, found[index]) for index in sorted(found)}


def indices_where(layout: Layout, segments: Segments, test: Callable[[str], bool]) -> list[int]:
    """Return the reachable instructions whose operation passes a test, decoding one of each."""
    code = layout.code
    indices = np.array([i for s in segments.items for i in range(s.start, s.start + len(s.steps))])
    _, examples, kinds = np.unique(code.op[indices], return_index=True, return_inverse=True)
    fits = np.array([test(code.at(index).op) for index in indices[examples].tolist()])
    found: list[int] = indices[fits[kinds]].tolist()
    return found


def _memory_indices(layout: Layout, segments: Segments) -> list[int]:
    """Return the loads and stores of the spaces that the stack can be in."""
    spaces = [Space.SCRATCH, *[Space.BUFFER] * (not layout.code.traits.architected_scratch)]

    def may_access(op: str) -> bool:
        facts = operation(op)
        return facts.space in spaces and (facts.loads or facts.stores)

    return indices_where(layout, segments, may_access)


def _resource_holders(
    layout: Layout, function: FunctionSpan, segments: Segments
) -> Iterator[tuple[int, int]]:
    """Yield each index, with the SGPRs that hold the last word of the stack's resource there."""
    kernel = layout.kernel_of(function)
    if kernel is None:
        first: int | None = calling_convention(layout.code.traits).stack_resource.start
    else:
        first = kernel.descriptor.user_sgpr_places.get("private_segment_buffer")
    may_build = kernel is not None and bool(kernel.descriptor["ENABLE_PRIVATE_SEGMENT"])
    incoming = dict.fromkeys(segments.roots, 0 if first is None else span(first + _LAST_WORD))
    for position, segment in enumerate(segments.items):
        holders = incoming.get(position, 0)
        # A callee keeps the resource, though outside code counts as writing all arguments.
        kept = segment.callee.writes
        last = segment.start + len(segment.steps) - 1
        for index, step in enumerate(segment.steps, segment.start):
            yield index, holders
            if written := step.writes & SGPRS & ~(kept if index == last else 0):
                holders = holders & ~written | _copies(layout.code.at(index), holders, may_build)
        for successor in segment.successors:
            incoming[successor] = incoming.get(successor, holders) & holders


def _copies(instruction: Instruction, holders: int, may_build: bool) -> int:
    """Return the registers that an instruction gives the last word of the stack's resource."""
    if (move := scalar_move(instruction)) is None:
        return 0
    register, source = move
    if source.register is not None:
        return (holders >> source.register & span(0, source.count)) << register
    return span(register) if may_build and is_stack_format(source.value or 0) else 0


def _slot(layout: Layout, index: int, instruction: Instruction) -> StackSlot | None:
    operands = instruction.operands
    if "vaddr" in operands:
        return None
    base, offset = operands.get("saddr") or operands.get("soffset"), instruction.offset
    if base and base.value:
        # A buffer's scalar offset counts the bytes of a whole wave.
        offset += base.value // (int(layout.code.wave_size[index]) or 32)
    return StackSlot(base.register if base else None, offset, moved_bytes(instruction))
