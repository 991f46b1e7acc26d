"""The instruction mix: how much of some code goes to which unit."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gfxflow.flow.arrays import Indices
from gfxflow.isa.instruction import Control
from gfxflow.isa.instructions import Instructions
from gfxflow.machine.operations import Unit, unit_of

CATEGORIES = tuple(unit.value for unit in Unit)


def categories(code: Instructions, indices: slice | Indices | None = None) -> NDArray[np.uint8]:
    """Return the position in ``CATEGORIES`` of some instructions, or of all."""
    chosen = slice(None) if indices is None else indices
    ops, control = code.op[chosen], code.control[chosen]
    by_op = np.zeros(len(code.op_names), dtype=np.uint8)
    for op in np.flatnonzero(np.bincount(ops)).tolist():
        by_op[op] = CATEGORIES.index(unit_of(code.op_names[op]))
    column: NDArray[np.uint8] = by_op[ops]
    column[control != Control.NONE.value] = CATEGORIES.index(Unit.BRANCH)
    column[control >= Control.END.value] = CATEGORIES.index(Unit.OTHER)
    return column


def instruction_mix(code: Instructions, indices: slice | Indices) -> dict[str, int]:
    """Count some instructions by category."""
    counts = np.bincount(categories(code, indices), minlength=len(CATEGORIES))
    return dict(zip(CATEGORIES, counts.tolist(), strict=True))


def mix_table(
    code: Instructions, starts: Sequence[int] | Indices, stops: Sequence[int] | Indices
) -> Indices:
    """Count each range of instructions by category: a row a range, a column a category."""
    column = categories(code)
    table = np.zeros((len(starts), len(CATEGORIES)), dtype=np.int64)
    for row, (start, stop) in enumerate(zip(starts, stops, strict=True)):
        table[row] = np.bincount(column[start:stop], minlength=len(CATEGORIES))
    return table
