"""The filler that assemblers and linkers put between functions."""

from __future__ import annotations

from gfxflow.isa.instructions import Instructions

_FILLER_OPS = ("s_nop", "s_code_end", "v_illegal")
# What a zero word reads as on the targets where it is an instruction.
_ZERO_WORD = "v_cndmask_b32_e32 v0, s0, v0, vcc"


def padding_start(code: Instructions, start: int, stop: int) -> int:
    """Return the index at which the run of filler that ends ``[start, stop)`` begins."""
    while stop > start and is_filler(code, stop - 1):
        stop -= 1
    return stop


def is_filler(code: Instructions, index: int) -> bool:
    op = code.op_names[code.op.item(index)]
    return op in _FILLER_OPS or (_ZERO_WORD.startswith(op) and code.at(index).text == _ZERO_WORD)
