"""The registers that each of many instructions may read and write."""

import numpy as np

from gfxflow.flow.arrays import Indices
from gfxflow.flow.structure.layout import Layout
from gfxflow.isa.accesses import Ranges
from gfxflow.isa.instruction import AccessKind
from gfxflow.machine.registers import span
from gfxflow.semantics.footprint import footprint

_MODE_BITS = 16


def registers_touched(
    layout: Layout, start: int, stop: int
) -> tuple[Indices, list[int], list[int]]:
    """Return an id for each instruction of a run, and by id the reads and writes of `footprint`.

    Plain accesses are taken from the decoder's columns, which is many times quicker.
    """
    if start == stop:
        return np.zeros(0, np.int64), [], []
    accesses = layout.code.accesses(start, stop)
    keys = accesses.ids.astype(np.int64)
    sides = accesses.reads, accesses.writes
    reads, writes = (_sets(ranges, accesses.owners) for ranges in sides)
    is_odd = np.zeros(accesses.owners, np.bool_)
    for ranges in sides:
        is_odd[ranges.owner[ranges.kind != AccessKind.FULL]] = True
    modes = np.zeros(len(keys), np.int64)
    if layout.modes is not None:
        modes |= layout.modes.unknown[start:stop]
        modes = modes << _MODE_BITS | layout.modes.value[start:stop]
    odd = np.flatnonzero(is_odd[keys] | (modes != 0))
    cases = keys[odd] << 2 * _MODE_BITS | modes[odd]
    _, examples, numbers = np.unique(cases, return_index=True, return_inverse=True)
    keys[odd] = accesses.owners + numbers
    for index in (start + odd[examples]).tolist():
        found = footprint(layout.code.at(index), *layout.settings(index, index + 1))
        reads.append(found.reads)
        writes.append(found.writes)
    return keys, reads, writes


def _sets(ranges: Ranges, owners: int) -> list[int]:
    sets = [0] * owners
    columns = ranges.owner, ranges.register, ranges.length
    for owner, first, length in zip(*(column.tolist() for column in columns), strict=True):
        sets[owner] |= span(first, length)
    return sets
