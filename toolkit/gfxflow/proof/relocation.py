"""Whether a range of instructions may move to a trampoline."""

from __future__ import annotations

from dataclasses import dataclass

from gfxflow.flow.program import Program
from gfxflow.isa.instruction import Control, Instruction
from gfxflow.isa.instructions import Instructions
from gfxflow.proof.result import ProofResult
from gfxflow.proof.sites import Verdict

_LONGEST_GROUP = 64
_NOT_COUNTED = ("s_delay_alu", "s_set_vgpr_msb")
_READING_PC = ("s_getpc_b64", "s_prefetch_inst_pc_rel", "s_prefetch_data_pc_rel", "s_trap")


@dataclass(frozen=True, slots=True)
class Relocation:
    """True if the instructions may move, which holds under ``assumptions``."""

    allowed: bool
    reason: str
    assumptions: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.allowed


def can_relocate(program: Program, result: ProofResult, start: int, end: int) -> Relocation:
    """Say whether the instructions in ``[start, end)`` may move, and why."""
    if obstacle := _obstacle(program, result, start, end):
        return Relocation(False, obstacle)
    return Relocation(True, "control enters the range only at its start", result.assumptions)


def _obstacle(program: Program, result: ProofResult, start: int, end: int) -> str | None:
    code = program.instructions
    if result.verdict is Verdict.UNRESOLVED:
        return "the object is unresolved, so control may land anywhere"
    if end <= start:
        return "the range is empty"
    section, first = program.image.section_at(start), code.index_of(start)
    if section is None or first is None:
        return f"no instruction starts at {start:#x}"
    limit = section.address + section.size
    if end > limit or (end < limit and code.index_of(end) is None):
        return f"no instruction of the section ends at {end:#x}"
    inside = result.protected[result.protected.searchsorted(start, side="right") :][:1]
    if len(inside) and inside[0] < end:
        return f"control may enter at {inside[0]:#x}"

    stop = int(code.address.searchsorted(end))
    for index in range(first, stop):
        instruction, address = code.at(index), code.address[index]
        if instruction.control != Control.NONE:
            return f"{instruction.mnemonic} at {address:#x} changes control flow"
        if instruction.op in _READING_PC:
            return f"{instruction.mnemonic} at {address:#x} reads the PC"
        if result.analysis.memory.is_opaque(int(address), instruction.size):
            return f"the loader patches {instruction.mnemonic} at {address:#x}"
    for index in range(max(first - 2 * _LONGEST_GROUP, 0), stop):
        head = code.at(index)
        if (length := _group_length(head)) and _group_end(code, index, length) > first:
            return f"the range overlaps the {head.mnemonic} group at {code.address[index]:#x}"
    return None


def _group_length(head: Instruction) -> int:
    """Return how many of the instructions after it a scheduling instruction speaks of."""
    if head.op not in ("s_clause", "s_delay_alu"):
        return 0
    immediate = head.operands["imm"].value or 0
    if head.op == "s_clause":
        return (immediate & 0x3F) + 1
    return 1 + (immediate >> 4 & 7)  # instskip leads to the second delayed instruction


def _group_end(code: Instructions, head: int, length: int) -> int:
    """Return the index past a group. What the hardware may not count is not counted."""
    index = head + 1
    while length and index < len(code):
        length -= code.at(index).op not in _NOT_COUNTED
        index += 1
    return index
