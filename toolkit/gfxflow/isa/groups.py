"""Instructions that speak of their neighbours, and so must stay beside them."""

from gfxflow.isa.instruction import Instruction
from gfxflow.isa.instructions import Instructions

LONGEST_GROUP = 64
_NOT_COUNTED = ("s_delay_alu", "s_set_vgpr_msb", "s_waitcnt_depctr")


def group_length(head: Instruction) -> int:
    """Return how many of the instructions after it an instruction speaks of."""
    if head.op.startswith("ds_gws_"):  # its wait must follow at once
        return 1
    if head.op not in ("s_clause", "s_delay_alu"):
        return 0
    immediate = head.operands["imm"].value or 0
    if head.op == "s_clause":
        return (immediate & 0x3F) + 1
    return 1 + (immediate >> 4 & 7)  # instskip leads to the second delayed instruction


def group_end(code: Instructions, head: int, length: int) -> int:
    """Return the index past a group. What the hardware may not count is not counted."""
    index = head + 1
    while length and index < len(code):
        length -= code.at(index).op not in _NOT_COUNTED
        index += 1
    return index
