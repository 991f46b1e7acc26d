"""Instructions that speak of their neighbours, and so must stay beside them."""

from gfxflow.isa.instruction import Instruction
from gfxflow.isa.instructions import Instructions

LONGEST_GROUP = 64
_GWS = "ds_gws_"
_HINTS = ("s_clause", "s_delay_alu")
_NOT_COUNTED = ("s_delay_alu", "s_set_vgpr_msb", "s_waitcnt_depctr")


def group_length(head: Instruction) -> int:
    """Return how many of the instructions after it an instruction speaks of."""
    if head.op.startswith(_GWS):  # its wait must follow at once
        return 1
    if head.op not in _HINTS:
        return 0
    immediate = head.operands["imm"].value or 0
    if head.op == "s_clause":
        return (immediate & 0x3F) + 1
    return 1 + (immediate >> 4 & 7)  # instskip leads to the second delayed instruction


def group_heads(code: Instructions) -> tuple[list[int], list[int]]:
    """Return the heads that only help with speed, so that a nop may stand for one; and the rest.

    Among the first is the message that gives a wave's VGPRs back just before it ends.
    """
    messages = [at for at in code.with_op("s_sendmsg") if "DEALLOC_VGPRS" in code.at(at).text]
    needed = code.with_op(*(op for op in code.op_names if op.startswith(_GWS)))
    return sorted([*code.with_op(*_HINTS), *messages]), needed


def group_end(code: Instructions, head: int, length: int) -> int:
    """Return the index past a group. What the hardware may not count is not counted."""
    index = head + 1
    while length and index < len(code):
        length -= code.at(index).op not in _NOT_COUNTED
        index += 1
    return index
