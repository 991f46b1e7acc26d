"""The 16-bit halves of a VGPR, which LLVM takes for registers of their own."""

from gfxflow.isa.hazards.rules import Touch
from gfxflow.isa.instruction import Instruction
from gfxflow.machine import registers as reg

OTHER_HALF = "they name different halves of it, and LLVM asks for nothing then"


def are_other_halves(
    first: Instruction, touches: tuple[Touch, Touch], second: Instruction, registers: int
) -> bool:
    """Whether two instructions touch no half of these registers in common."""
    if not registers or registers & ~reg.VGPRS or first.parts or second.parts:
        return False
    return not any(
        _halves(first, touches[0], register) & _halves(second, touches[1], register)
        for register in reg.members(registers)
    )


def _halves(instruction: Instruction, touch: Touch, register: int) -> set[int]:
    in_bank = reg.VGPR0 + (register - reg.VGPR0) % reg.VGPR_BANK_SIZE
    named = {
        role: operand.half
        for role, operand in instruction.operands.items()
        if operand.register is not None and 0 <= in_bank - operand.register < operand.count
    }
    touched = [half for role, half in named.items() if (role == "dst") == (touch is Touch.WRITES)]
    if None in touched or not (touched or named.get("dst") is not None):
        return {0, 1}
    return {half for half in touched if half is not None}
