"""The formula to show beside a ``bitop3`` immediate."""

from __future__ import annotations

import numpy as np

from gfxflow.isa.instruction import Instruction, Operand
from gfxflow.isa.instructions import Instructions
from gfxflow.machine.registers import register_name
from gfxflow.semantics.rules.bitwise import table_ops, truth_table


def formula_notes(
    code: Instructions, start: int, stop: int, *, with_operands: bool = False
) -> dict[int, str]:
    """Return the formula of each bitop3 in ``[start, stop)``, by index.

    The sources are a, b and c in their order, or ``with_operands`` their registers and values.
    """
    if not (candidates := table_ops(code.op_names)):
        return {}
    indices = start + np.flatnonzero(np.isin(code.op[start:stop], candidates))
    return {
        index: _formula(part, table, with_operands)
        for index in indices.tolist()
        for part in code.at(index).parts or (code.at(index),)
        if (table := truth_table(part)) is not None
    }


def _formula(instruction: Instruction, table: int, with_operands: bool) -> str:
    from gfxflow.symbolic.algebra.formula import simplest_formula

    sources = [operand for role, operand in sorted(instruction.operands.items()) if "src" in role]
    return simplest_formula(
        table, list(map(_name, sources)) if with_operands else "abc"[: len(sources)]
    )


def _name(operand: Operand) -> str:
    if operand.register is not None:
        return register_name(operand.register)
    return operand.name or hex(operand.value or 0)
