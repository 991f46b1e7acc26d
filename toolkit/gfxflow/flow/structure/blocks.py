"""Basic blocks and direct edges, as arrays over a whole code object."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gfxflow.flow.arrays import Indices, indices_at
from gfxflow.flow.program import Program
from gfxflow.flow.transfers import Transfers
from gfxflow.isa.instruction import DIRECT, Control

NO_BLOCK = -1
FALLS_THROUGH = (
    Control.NONE,
    Control.CONDITIONAL,
    Control.CALL,
    Control.INDIRECT_CALL,
    Control.INVALID,
)


@dataclass(frozen=True, eq=False)
class Blocks:
    """Block ``b`` holds the instructions ``[start[b], stop[b])``; all blocks tile the code."""

    start: Indices
    stop: Indices
    taken: Indices
    """Where the closing direct branch leads, or ``NO_BLOCK``."""
    next: Indices
    """Where control goes on otherwise, after a call too, or ``NO_BLOCK``."""

    def __len__(self) -> int:
        return len(self.start)

    def block_of(self, index: int) -> int:
        """Return the block that holds an instruction."""
        return int(self.start.searchsorted(index, side="right")) - 1


def find_blocks(program: Program, transfers: Transfers, entries: Sequence[int]) -> Blocks:
    """Cut the code after every change of flow, and before every entry and known target."""
    code = program.instructions
    changing = code.flow_changes
    is_direct = np.isin(code.control[changing], DIRECT)
    direct = changing[is_direct]
    targets = indices_at(code, code.branch_targets(direct))
    sections = indices_at(code, [section.address for section in program.image.code_sections])
    landings = [target for transfer in transfers.sites.values() for target in transfer.targets]

    # The spare last element takes both the index past the end and the -1 of "no instruction".
    leads = np.zeros(len(code) + 1, dtype=np.bool_)
    leads[changing + 1] = leads[targets] = leads[sections] = True
    leads[indices_at(code, [*entries, *transfers.entries, *landings])] = True
    start = np.flatnonzero(leads[:-1])
    stop = np.append(start, len(code))[1:]

    taken = np.full(len(start), NO_BLOCK, dtype=np.int64)
    branches = (code.control[direct] != Control.CALL) & (targets >= 0)
    taken[stop.searchsorted(direct[branches] + 1)] = start.searchsorted(targets[branches])

    falls = np.isin(code.control[stop - 1], FALLS_THROUGH)
    falls &= ~np.isin(stop, [*sections, len(code)])
    final = indices_at(code, [at for at, site in transfers.sites.items() if not site.continues])
    falls[stop.searchsorted(final[final >= 0] + 1)] = False
    for address, is_taken in transfers.decided.items():
        block = stop.searchsorted(indices_at(code, [address])[0] + 1)
        falls[block] &= not is_taken
        taken[block] = taken[block] if is_taken else NO_BLOCK
    return Blocks(start, stop, taken, np.where(falls, np.arange(1, len(start) + 1), NO_BLOCK))
