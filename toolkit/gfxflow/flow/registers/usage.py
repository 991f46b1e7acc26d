"""How far into each register file a function's own instructions reach."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from gfxflow.flow.arrays import Indices
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.isa.accesses import NO_BANK
from gfxflow.isa.reach import FILES, SPECIALS, VGPRS
from gfxflow.machine import registers as reg


def registers_by_instruction(
    layout: Layout, start: int, stop: int, files: Sequence[int] = FILES
) -> NDArray[np.int16]:
    """For each instruction, one more than the highest register of each file that it names.

    The rows are `SGPRS`, `VGPRS`, `AGPRS`, and `SPECIALS`: how many SGPRs VCC and its like take.
    An indexed operand counts at index 0, and an unknown VGPR bank as the lowest it can be.
    """
    named = layout.code.reach(start, stop, files)
    if (banks := layout.banks) is not None:
        accesses = layout.code.accesses(start, stop)
        sides = zip(accesses.reads, accesses.writes, strict=True)
        owner, first, length, shift, *_ = (np.concatenate(cast(Any, pair)) for pair in sides)
        ends = first + length.astype(np.int16) - reg.VGPR0
        for position in np.unique(shift[shift != NO_BANK]).tolist():
            by_owner, chosen = np.zeros(accesses.owners, np.int16), shift == position
            np.maximum.at(by_owner, owner[chosen], ends[chosen])
            count = by_owner[accesses.ids]
            bank = (banks[start:stop] >> position & 3).astype(np.int16) * (count > 0)
            np.maximum(named[VGPRS], count + bank * reg.VGPR_BANK_SIZE, out=named[VGPRS])
    return named


def registers_named(layout: Layout, functions: Sequence[FunctionSpan]) -> Indices:
    """Return one past the highest SGPR, VGPR and AGPR in each listing: a row a function."""
    if not functions:
        return np.zeros((0, SPECIALS), dtype=np.int64)
    first, last = min(f.start for f in functions), max(f.stop for f in functions)
    named = registers_by_instruction(layout, first, last, FILES[:SPECIALS])[:SPECIALS]
    highest = [named[:, f.start - first : f.stop - first].max(axis=1) for f in functions]
    return np.array(highest, dtype=np.int64)
