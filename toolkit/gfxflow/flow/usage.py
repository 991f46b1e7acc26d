"""How far into each register file a function's own instructions reach."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from gfxflow.flow.arrays import Indices
from gfxflow.flow.functions import Function
from gfxflow.flow.layout import Layout
from gfxflow.isa import registers as reg

_FILES = ((0, reg.SGPR_COUNT), (reg.VGPR0, reg.VGPR_COUNT), (reg.AGPR0, reg.AGPR_COUNT))


def registers_named(layout: Layout, functions: Sequence[Function]) -> Indices:
    """Return one past the highest SGPR, VGPR and AGPR in each listing: a row a function."""
    counts = np.zeros((len(functions), len(_FILES)), dtype=np.int64)
    if not functions:
        return counts
    first, last = min(f.start for f in functions), max(f.stop for f in functions)
    accesses = layout.code.accesses(first, last)
    sides = zip(accesses.reads, accesses.writes, strict=True)
    owner, register, length, shift, _ = (np.concatenate(cast(Any, pair)) for pair in sides)
    for column, (base, size) in enumerate(_FILES):
        inside = (register >= base) & (register < base + size)
        banked = base == reg.VGPR0 and layout.banks is not None
        for position in np.unique(shift[inside]).tolist() if banked else [-1]:
            rows = inside & (shift == position) if banked else inside
            by_owner = np.zeros(accesses.owners, dtype=np.int16)
            np.maximum.at(by_owner, owner[rows], register[rows] + length[rows] - base)
            ends = by_owner[accesses.ids]
            if position >= 0 and layout.banks is not None:
                banks = (layout.banks[first:last] >> position & 3).astype(np.int16)
                ends += banks * reg.VGPR_BANK_SIZE * (ends > 0)
            highest = [ends[f.start - first : f.stop - first].max() for f in functions]
            counts[:, column] = np.maximum(counts[:, column], highest)
    return counts
