"""Which operations can be bitwise, so that such code is found without decoding the rest."""

import re
from functools import cache

from gfxflow.isa.instruction import Instruction
from gfxflow.semantics.rules.arithmetic import LOGIC

_LOGIC = "|".join((*LOGIC, "bfi", "or3", "xor3", "and_or", "lshl_or", "bitop[23]"))
# Writing half of a register merges it with the other half, under a mask.
_BITWISE = re.compile(rf"[sv]_({_LOGIC})_b\d+$|v_mov_b16|\w+_load_\w+_d16|v_dual")
_TABLE = re.compile("v_bitop|v_dual")


@cache
def bitwise_ops(ops: tuple[str, ...]) -> list[int]:
    """Return the positions of the operations whose result may be a bitwise function."""
    return [number for number, op in enumerate(ops) if _BITWISE.match(op)]


@cache
def comparison_ops(ops: tuple[str, ...]) -> list[int]:
    """Return the positions of the operations that write a lane mask, and nothing else."""
    return [number for number, op in enumerate(ops) if op.startswith("v_cmp_")]


@cache
def table_ops(ops: tuple[str, ...]) -> list[int]:
    """Return the positions of the operations that may hold a truth table, if only in a part."""
    found = [number for number, op in enumerate(ops) if _TABLE.match(op)]
    return found if any(ops[number].startswith("v_bitop") for number in found) else []


def truth_table(instruction: Instruction) -> int | None:
    """Return the truth table that an instruction holds, with its first source as the top bit."""
    if not instruction.op.startswith("v_bitop"):
        return None
    table = instruction.modifiers.get("bitop3", 0)
    if "src2" in instruction.operands:
        return table
    return sum((table >> 2 * row & 1) << row for row in range(4))  # dual issue reads it as 0
