"""How far into each register file a function's own instructions reach."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from gfxflow.flow.arrays import Indices
from gfxflow.flow.functions import Function
from gfxflow.flow.layout import Layout
from gfxflow.isa import registers as reg
from gfxflow.isa.accesses import NO_BANK

SGPRS, VGPRS, AGPRS, SPECIALS = range(4)

# Before gfx10 these lie at the top of a wave's SGPRs, in this order from the end.
SPECIAL_DEPTHS = {reg.VCC_LO: 2, reg.XNACK_MASK_LO: 4, reg.FLAT_SCRATCH_LO: 6}


def registers_by_instruction(layout: Layout, start: int, stop: int) -> NDArray[np.int16]:
    """For each instruction, one more than the highest register of each file that it names.

    The rows are `SGPRS`, `VGPRS`, `AGPRS`, and `SPECIALS`: how many SGPRs VCC and its like take.
    An indexed operand counts at index 0, and an unknown VGPR bank as the lowest it can be.
    """
    accesses = layout.code.accesses(start, stop)
    sides = zip(accesses.reads, accesses.writes, strict=True)
    owner, first, length, shift, _ = (np.concatenate(cast(Any, pair)) for pair in sides)

    def highest(chosen: NDArray[np.bool_], counts: NDArray[np.int16]) -> NDArray[np.int16]:
        by_owner = np.zeros(accesses.owners, np.int16)
        np.maximum.at(by_owner, owner[chosen], counts[chosen])
        return by_owner[accesses.ids]

    depths = np.zeros(reg.REGISTER_COUNT, np.int16)
    for register, depth in SPECIAL_DEPTHS.items():
        depths[register : register + 2] = depth
    end = first + length.astype(np.int16)
    vector = (first >= reg.VGPR0) & (first < reg.AGPR0)
    # Every flat instruction reads FLAT_SCRATCH, which needs no room until code sets it up.
    written = np.arange(len(owner)) >= len(accesses.reads.owner)
    named = np.stack(
        [
            highest(first < reg.SGPR_COUNT, np.minimum(end, reg.SGPR_COUNT)),
            highest(vector, end - reg.VGPR0),
            highest(first >= reg.AGPR0, end - reg.AGPR0),
            highest(written & (first < reg.VGPR0), depths[first]),
        ]
    )
    if (banks := layout.banks) is not None:
        for position in np.unique(shift[shift != NO_BANK]).tolist():
            count = highest(shift == position, end - reg.VGPR0)
            bank = (banks[start:stop] >> position & 3).astype(np.int16) * (count > 0)
            np.maximum(named[VGPRS], count + bank * reg.VGPR_BANK_SIZE, out=named[VGPRS])
    return named


def registers_named(layout: Layout, functions: Sequence[Function]) -> Indices:
    """Return one past the highest SGPR, VGPR and AGPR in each listing: a row a function."""
    if not functions:
        return np.zeros((0, SPECIALS), dtype=np.int64)
    first, last = min(f.start for f in functions), max(f.stop for f in functions)
    named = registers_by_instruction(layout, first, last)[:SPECIALS]
    highest = [named[:, f.start - first : f.stop - first].max(axis=1) for f in functions]
    return np.array(highest, dtype=np.int64)
