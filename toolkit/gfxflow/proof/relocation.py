"""Whether a range of instructions may move to a trampoline."""

from __future__ import annotations

from dataclasses import dataclass

from gfxflow.flow.program import Program
from gfxflow.isa.groups import LONGEST_GROUP, group_end, group_length
from gfxflow.isa.instruction import Control
from gfxflow.isa.instructions import Instructions
from gfxflow.isa.waits import wait_counts
from gfxflow.machine.operations import Role, Unit, operation, unit_of
from gfxflow.proof.result import ProofResult
from gfxflow.proof.sites import Verdict

_EITHER_ACCESS = {Unit.LDS, Unit.VMEM}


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

    if read := [at for at in result.code_read_as_data if start <= at < end]:
        return f"the word at {min(read):#x} is read as data"

    stop = int(code.address.searchsorted(end))
    for index in range(first, stop):
        instruction, address = code.at(index), code.address[index]
        if instruction.control != Control.NONE:
            return f"{instruction.mnemonic} at {address:#x} changes control flow"
        if operation(instruction.op).role in (Role.GET_PC, Role.READS_PC):
            return f"{instruction.mnemonic} at {address:#x} reads the PC"
        if program.image.is_opaque(address, instruction.size):
            return f"the loader patches {instruction.mnemonic} at {address:#x}"
    for index in range(max(first - 2 * LONGEST_GROUP, 0), stop):
        head = code.at(index)
        if (length := group_length(head)) and group_end(code, index, length) > first:
            return f"the range overlaps the {head.mnemonic} group at {code.address[index]:#x}"
    if code.traits.lds_branch_hazard and any(
        {_nearest_access(code, point - 1, -1), _nearest_access(code, point, 1)} == _EITHER_ACCESS
        for point in (first, stop)
    ):
        return "a branch would come between an LDS and a memory instruction, which is a hazard"
    return None


def _nearest_access(code: Instructions, index: int, step: int) -> Unit | None:
    """Return the unit of the next LDS or memory instruction, unless a wait or a branch is first.

    Where there is a branch already, so is the wait that makes it safe.
    """
    while 0 <= index < len(code) and (instruction := code.at(index)).control == Control.NONE:
        if (unit := unit_of(instruction.op)) in (Unit.LDS, Unit.VMEM, Unit.SCRATCH):
            return Unit.LDS if unit is Unit.LDS else Unit.VMEM
        if wait_counts(instruction, code.traits).get("vscnt") == 0:
            break
        index += step
    return None
