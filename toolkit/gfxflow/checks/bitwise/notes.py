"""The formula to show beside a ``bitop3`` immediate."""

from __future__ import annotations

import numpy as np

from gfxflow.isa.instructions import Instructions

_OPS = ("v_bitop3_b32", "v_bitop3_b16")


def formula_notes(code: Instructions, start: int, stop: int) -> dict[int, str]:
    """Return the formula of each bitop3 in ``[start, stop)``, by index; a is the first source."""
    if "v_bitop3_b32" not in code.op_names:
        return {}
    candidates = [
        number for number, op in enumerate(code.op_names) if op in _OPS or op.startswith("v_dual")
    ]
    indices = (start + np.flatnonzero(np.isin(code.op[start:stop], candidates))).tolist()
    if not indices:
        return {}
    from gfxflow.checks.bitwise.formula import bitop3_formula, simplest_formula

    notes = {}
    for index in indices:
        for part in code.at(index).parts or (code.at(index),):
            table = int(part.modifiers.get("bitop3", 0))
            if part.op in _OPS and "src2" in part.operands:
                notes[index] = bitop3_formula(table)
            elif part.op.startswith("v_bitop"):
                without_c = sum((table >> 2 * row & 1) << row for row in range(4))
                notes[index] = simplest_formula(without_c, "ab")
    return notes
