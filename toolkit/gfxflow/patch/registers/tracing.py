"""Two questions that follow one value through a run of blocks."""

from __future__ import annotations

from gfxflow.isa.hazards.kinds import Kind
from gfxflow.machine import registers as reg
from gfxflow.patch.registers.liveness import EditedFlow
from gfxflow.patch.registers.runs import EditedRun
from gfxflow.semantics.idioms import mask_sources

_COPYING = (Kind.WRITES_LANE | Kind.JUMP).value


class Tracer:
    def __init__(self, run: EditedRun, flow: EditedFlow) -> None:
        self._run, self._region = run, flow.region
        region = flow.region
        self._cases, self._starts, self._stops = (
            column.data for column in (region.cases, region.starts, region.stops)
        )
        self._narrow: set[tuple[int, int]] = set()
        self._entered = {block for block, kernel in run.entries if kernel is None}

    def has_idle_lanes_on(self, at: int, after: bool) -> bool:
        """Whether exec may have lanes that an outside caller did not call with."""
        start = self._run.block_of(at), at - self._region.first + after, reg.EXEC_LO
        pending, seen = [start], set[tuple[int, int]]()
        while pending:
            block, stop, register = pending.pop()
            if (writer := self._last_writer(block, stop, register)) is not None:
                if (sources := mask_sources(self._region.at(writer), register)) is None:
                    return True
                pending += [(block, writer, source) for source in sources]
            elif register != reg.EXEC_LO and block in self._entered:
                return True
            elif (block, register) not in seen and (block, register) not in self._narrow:
                seen.add((block, register))
                earlier = self._region.predecessors[block]
                # A callee leaves exec as it was.
                if block and self._region.continuation[block - 1] == block:
                    earlier = [block - 1]
                if register != reg.EXEC_LO or block not in self._entered:
                    pending += [(other, self._stops[other], register) for other in earlier]
        self._narrow |= seen
        return False

    def _last_writer(self, block: int, stop: int, register: int) -> int | None:
        writes, places = self._region.writes, range(stop - 1, self._starts[block] - 1, -1)
        return next((at for at in places if writes[self._cases[at]] >> register & 1), None)

    def computes_with_link(self, call: int) -> bool:
        """Whether a callee does more with its return address than save it and return through it."""
        link = self._region.code.at(call).operands["dst"].register
        callees = self._run.successors[self._run.block_of(call)]
        pending = [] if link is None else [(block, reg.span(link, 2)) for block in callees]
        seen = set(pending)
        while pending:
            block, holders = pending.pop()
            if (left := self._holders_after(block, holders)) is None:
                return True
            if left and not self._region.returns[block]:
                after = self._region.continuation.item(block)
                onward = self._run.successors[block] if after < 0 else [after]
                pending += (found := {(other, left) for other in onward} - seen)
                seen |= found
        return False

    def _holders_after(self, block: int, holders: int) -> int | None:
        """Return the registers that hold a value after a block, unless it is computed with."""
        region = self._region
        for case in self._cases[self._starts[block] : self._stops[block]]:
            is_read, kinds = region.reads[case] & holders, region.kinds.item(case)
            is_moved = is_read and kinds & Kind.MOVES.value and kinds & Kind.SALU.value
            if is_read and not (is_moved or kinds & _COPYING):
                return None
            holders = holders | region.writes[case] if is_moved else holders & ~region.writes[case]
        return holders
