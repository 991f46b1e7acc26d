"""Writes to half of a VGPR that end the life of the whole."""

from __future__ import annotations

from collections.abc import Sequence

from gfxflow.isa.instruction import Instruction
from gfxflow.machine.registers import EXEC, VGPRS
from gfxflow.semantics.footprint import Footprint
from gfxflow.semantics.idioms import operand_halves


def finish_half_writes(instructions: Sequence[Instruction], steps: list[Footprint]) -> None:
    """Let a write to one half kill a register whose other half the block overwrites unread.

    Otherwise a register that is filled half by half would seem to keep its old value.
    """
    if not any(step.writes & ~step.kills & VGPRS for step in steps):
        return
    dead = {"l": 0, "h": 0}
    for position in reversed(range(len(steps))):
        instruction, step = instructions[position], steps[position]
        halves = operand_halves(instruction)
        written = step.writes & VGPRS
        half = halves.get("dst") if written.bit_count() == 1 else None
        if half:
            other = dead["l" if half == "h" else "h"]
            steps[position] = step._replace(kills=step.kills | written & other)
        sources = [
            halves.get(role)
            for role, operand in instruction.operands.items()
            if role != "dst" and VGPRS >> (operand.register or 0) & 1
        ]
        for name in dead:
            is_read = any(source in (None, name) for source in sources) or not halves
            dead[name] |= step.kills | written * (half == name)
            dead[name] &= 0 if step.writes & EXEC else ~(step.reads * is_read)
