"""The jumps whose destination is formed just ahead of them, from the PC and constants.

Patched code has a great many. Reading them off is far quicker than a slice for each.
"""

from typing import NamedTuple

from gfxflow.binary.records import signed
from gfxflow.flow.program import Program
from gfxflow.isa.instruction import Instruction
from gfxflow.isa.instructions import Instructions
from gfxflow.machine import registers as reg

_LONGEST = 7
_WORD = 0xFFFFFFFF
_STEPS = ("s_getpc_b64", "s_add_u32", "s_addc_u32")


class FormedJump(NamedTuple):
    """It holds provided that control enters the code from ``first`` to the jump only there."""

    first: int
    target: int


def formed_jumps(program: Program) -> dict[int, FormedJump]:
    """Return those that lead to an instruction, by index.

    >>> import gfxflow
    >>> code = "s_getpc_b64 s[0:1]\\ns_add_u32 s0, s0, 12\\ns_addc_u32 s1, s1, 0\\n"
    >>> code += "s_setpc_b64 s[0:1]\\ns_endpgm"
    >>> formed_jumps(Program(gfxflow.assemble(code, "gfx942")._image))
    {3: FormedJump(first=0, target=4)}
    """
    code, examples = program.instructions, dict[tuple[int, int], Instruction]()
    jumps = () if program.image.opaque else code.with_op("s_setpc_b64")
    return {index: found for index in jumps if (found := _formed(code, index, examples))}


def _formed(
    code: Instructions, jump: int, examples: dict[tuple[int, int], Instruction]
) -> FormedJump | None:
    pair, wanted, distance = code.at(jump).operands["src0"].register, len(_STEPS) - 1, 0
    if pair is None or pair > reg.VCC_LO:
        return None
    for index in range(jump - 1, max(jump - _LONGEST, 0) - 1, -1):
        word, literal = code.words_at(index)
        # Sums that differ only in their literal are decoded once.
        step = examples.get(key := (word, code.size_at(index))) or code.at(index)
        if step.op in _STEPS:
            examples[key] = step
        if step.op == "s_waitcnt_depctr":
            continue
        if step.op not in _STEPS or (written := step.operands["dst"].register) is None:
            return None
        if wanted == 2 and step.op == "s_add_u32" and written not in (pair, pair + 1):
            continue
        if step.op != _STEPS[wanted] or written != pair + (wanted == 2):
            return None
        if not wanted:
            target = code.index_of(signed(code.address.item(index) + step.size + distance, 64))
            is_whole = code.address.item(jump) - code.address.item(index) == sum(
                map(code.size_at, range(index, jump))
            )
            return FormedJump(index, target) if target is not None and is_whole else None
        addend = step.operands["src1"]
        if step.operands["src0"].register != written or addend.value is None:
            return None
        wanted -= 1
        distance |= (literal if step.size > 4 else addend.value & _WORD) << 32 * wanted
    return None
