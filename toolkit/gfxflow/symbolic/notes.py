"""The formula to show beside a ``bitop3`` immediate."""

from __future__ import annotations

import numpy as np

from gfxflow.isa.instruction import Instruction, Operand
from gfxflow.isa.instructions import Instructions
from gfxflow.machine.registers import register_name

_OPS = ("v_bitop3_b32", "v_bitop3_b16")


def formula_notes(
    code: Instructions, start: int, stop: int, *, with_operands: bool = False
) -> dict[int, str]:
    """Return the formula of each bitop3 in ``[start, stop)``, by index.

    The sources are a, b and c in their order, or ``with_operands`` their registers and values.
    """
    if _OPS[0] not in code.op_names:
        return {}
    candidates = [n for n, op in enumerate(code.op_names) if op in _OPS or op.startswith("v_dual")]
    indices = start + np.flatnonzero(np.isin(code.op[start:stop], candidates))
    return {
        index: _formula(part, with_operands)
        for index in indices.tolist()
        for part in code.at(index).parts or (code.at(index),)
        if part.op.startswith("v_bitop")
    }


def _formula(instruction: Instruction, with_operands: bool) -> str:
    from gfxflow.symbolic.algebra.formula import simplest_formula

    sources = [operand for role, operand in sorted(instruction.operands.items()) if "src" in role]
    table = int(instruction.modifiers.get("bitop3", 0))
    if len(sources) == 2:  # the dual-issue form reads c as 0
        table = sum((table >> 2 * row & 1) << row for row in range(4))
    return simplest_formula(
        table, list(map(_name, sources)) if with_operands else "abc"[: len(sources)]
    )


def _name(operand: Operand) -> str:
    if operand.register is not None:
        return register_name(operand.register)
    return operand.name or hex(operand.value or 0)
