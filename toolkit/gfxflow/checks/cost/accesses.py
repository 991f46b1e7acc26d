"""The instructions that move data to or from memory, and how much."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from gfxflow.flow.registers.segments import Segments
from gfxflow.flow.structure.layout import Layout
from gfxflow.isa.instruction import Instruction
from gfxflow.machine.operations import Space, operation
from gfxflow.semantics.assignments import Address, Atomic, Bytes
from gfxflow.semantics.expressions import Op
from gfxflow.semantics.meaning import meaning_of
from gfxflow.semantics.modes import Setting


class DataAccess(NamedTuple):
    space: Space
    """A buffer counts as global memory, or as scratch if it is the stack."""
    loads: bool
    stores: bool
    width: int | None
    """The bytes of one lane, over all its addresses."""
    addresses: Sequence[Address]
    """Empty where the instruction has no rule."""


def memory_accesses(
    layout: Layout, segments: Segments, stack: Collection[int]
) -> dict[int, DataAccess]:
    code, found = layout.code, {}
    moves = [operation(op).loads or operation(op).stores for op in code.op_names]
    made: dict[tuple[Instruction, Setting], DataAccess] = {}
    for segment in sorted(segments.items, key=lambda each: each.start):
        start, stop = segment.start, segment.start + len(segment.steps)
        pairs = zip(code.op[start:stop].tolist(), layout.settings(start, stop), strict=True)
        for index, (op, setting) in enumerate(pairs, start):
            if moves[op]:
                if (key := (code.at(index), setting)) not in made:
                    made[key] = _access(*key)
                found[index] = (
                    made[key]._replace(space=Space.SCRATCH) if index in stack else made[key]
                )
    return found


def _access(instruction: Instruction, setting: Setting) -> DataAccess:
    facts, parts = operation(instruction.op), []
    assert facts.space
    if setting.wave_size and not setting.mode.unknown:
        for place, value, _ in meaning_of(instruction, setting).assignments:
            if isinstance(place, Atomic):
                parts.append((place.address, place.function.width))
            elif loads := {id(e): e for e in value.parts() if e.op is Op.LOAD}:
                parts += [(load.value, load.width) for load in loads.values()]
            elif isinstance(place, Bytes) and value.op is not Op.UNKNOWN:
                parts.append((place.address, value.width))
    data = instruction.operands.get("dst") or instruction.operands.get("data")
    width = sum(bits for _, bits in parts) // 8 or (4 * data.count if data else None)
    space = Space.GLOBAL if facts.space in (Space.BUFFER, Space.IMAGE) else facts.space
    return DataAccess(space, facts.loads, facts.stores, width, [each for each, _ in parts])
