"""Whether SCC is live. A far jump asks only that, and it takes no analysis of other registers."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping

import numpy as np

from gfxflow.isa.instruction import CALLS, AccessKind, Control
from gfxflow.machine.registers import SCC
from gfxflow.patch.edits import Original
from gfxflow.patch.registers.runs import EditedRun
from gfxflow.patch.texts.drafts import EditedSite

_READS, _ENDS = 1, 2


class ConditionCode:
    def __init__(self, original: Original, sites: Mapping[int, EditedSite]) -> None:
        accesses = original.code.accesses(0, len(original.code))
        uses, writes = np.zeros(accesses.owners, np.uint8), accesses.writes
        uses[writes.owner[(writes.register == SCC) & (writes.kind == AccessKind.FULL)]] = _ENDS
        uses[accesses.owners_reading(SCC)] = _READS
        uses = uses.take(accesses.ids)
        uses[original.code.control == Control.INVALID] = _READS
        for at, site in sites.items():
            reads, _, kills = site.touches()
            uses[at] = _READS if reads >> SCC & 1 else _ENDS * (kills >> SCC & 1)
        for at, site in sites.items():
            if original.controls[at] in CALLS and site.touches().reads >> SCC & 1:
                uses[at : at + 2] = _READS  # a text after it runs once the callee has returned
        places = np.flatnonzero(uses)
        self._places = np.append(places, len(uses)).data
        self._is_read = (uses[places] == _READS).data

    def is_live(self, run: EditedRun, at: int) -> bool:
        """The calling convention passes nothing in it."""
        pending, seen = [(run.block_of(at), at)], set[int]()
        while pending:
            block, start = pending.pop()
            stop = run.starts[block + 1] if block + 1 < len(run.starts) else run.stop
            if self._places[position := bisect_left(self._places, start)] < stop:
                if self._is_read[position]:
                    return True
            elif block in run.lost:
                return True
            else:
                pending += [(to, run.starts[to]) for to in run.successors[block] if to not in seen]
                seen.update(run.successors[block])
        return False
