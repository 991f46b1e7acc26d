"""The registers whose values may matter, over all lanes, through calls and back.

A write of a VGPR ends the old value only in the active lanes. So it counts only until exec next
changes, and a second set holds the VGPRs that anything later reads at all.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from functools import cached_property, reduce
from heapq import heappop, heappush
from itertools import chain
from operator import or_
from typing import NamedTuple

import numpy as np

from gfxflow.checks.code.loads import Loads
from gfxflow.checks.code.region import Region, Sets
from gfxflow.checks.code.registers import Written
from gfxflow.flow.structure.blocks import NO_BLOCK
from gfxflow.isa.hazards.kinds import Kind
from gfxflow.isa.hazards.rules import Touch
from gfxflow.isa.instruction import CALLS, AccessKind, Control
from gfxflow.machine import registers as reg
from gfxflow.machine.abi import (
    ARGUMENTS,
    ONCE_SAVED,
    SPARE_ON_RETURN,
    STACK_POINTER,
    calling_convention,
)
from gfxflow.patch.edits import Original, Position
from gfxflow.patch.registers.runs import EditedRun
from gfxflow.patch.texts.drafts import EditedSite
from gfxflow.semantics.modes import BANK_BITS, INDEX_BITS, SKIP_BIT

_EVER = reg.REGISTER_COUNT  # how far the second set is shifted
_ALL = reg.EVERYTHING | reg.VECTORS << _EVER
_TRAP_ARGUMENTS = reg.span(0, 2)


class LiveSets(NamedTuple):
    in_active_lanes: int
    in_any_lane: int


class _Effect(NamedTuple):
    """On both sets at once."""

    reads: int
    survives: int
    changes_exec: bool

    @classmethod
    def of(cls, reads: int, kills: int, writes: int) -> _Effect:
        return cls(reads | (reads & reg.VECTORS) << _EVER, _ALL ^ kills, bool(writes & reg.EXEC))


class EditedFlow:
    """What a run of blocks reads and writes, as it will be with the edits."""

    def __init__(self, original: Original, run: EditedRun, sites: Mapping[int, EditedSite]) -> None:
        region = self.region = Region(original.layout, original.checker.graph, run.blocks)
        self._original, self._run, self._sites, self.first = original, run, sites, region.first
        self._starts, self._stops = region.starts.tolist(), region.stops.tolist()
        self.block_of = run.block_of
        self._within: tuple[int, list[int]] = NO_BLOCK, []

    def live(self, at: int, after: bool = False) -> LiveSets:
        """Return what is live ahead of all the texts at an instruction, or behind them."""
        block, place = self.block_of(at), at - self.first + after
        if self._within[0] != block:
            states, effects = [self._leaving[block]], self._effects
            for case in reversed(self._cases[self._starts[block] : self._stops[block]]):
                reads, survives, changes_exec = effects[case]
                state = states[-1] | states[-1] >> _EVER if changes_exec else states[-1]
                states.append(state & survives | reads)
            self._within = block, states
        state = self._within[1][self._stops[block] - place]
        return LiveSets(state & reg.EVERYTHING, state & reg.EVERYTHING | state >> _EVER)

    def in_flight(self, at: int, after: bool = False) -> int:
        if not self.region.is_reachable[at - self.first]:
            return self.loaded
        return self._loads.in_flight(at - self.first, self.block_of(at), after, self._callers_loads)

    def unset(self, at: int) -> int:
        """Return the registers that hold nothing yet, whichever text has run."""
        if self._set_by_texts is None or not self.region.is_reachable[at - self.first]:
            return 0
        return self._set_by_code.unset(at - self.first, self.block_of(at)) & ~self._set_by_texts

    @cached_property
    def _set_by_code(self) -> Written:
        return Written(self.region, self._run.entries)

    @cached_property
    def _set_by_texts(self) -> int | None:
        """None if a text may make new paths."""
        sites = self._sites.values()
        if any(site.replacement and self._original.controls[site.at] for site in sites):
            return None
        return reduce(or_, (draft.touches.writes for site in sites for _, draft in site.texts), 0)

    @cached_property
    def loaded(self) -> int:
        """The registers that any load writes, or that a caller may be loading."""
        loads = self.region.of_kind(Kind.LOADS | Kind.SMEM | Kind.DS)
        called = any(kernel is None for _, kernel in self._run.entries)
        return reduce(or_, self.region.writes[loads].tolist(), self._callers_loads * called)

    @cached_property
    def named(self) -> list[int]:
        """By block, the registers that its instructions name."""
        region = self.region
        by_case = region.sets(Touch.READS) | region.writes
        named: list[int] = np.bitwise_or.reduceat(by_case[region.cases], region.starts).tolist()
        return named

    @cached_property
    def _loads(self) -> Loads:
        return Loads(self.region, [block for block, kernel in self._run.entries if kernel is None])

    @cached_property
    def _effects(self) -> list[_Effect]:
        region = self.region
        kills = region.sets(Touch.WRITES, kind=AccessKind.FULL)
        reads = region.sets(Touch.READS) | self._indexed(
            region.sets(Touch.READS, kind=AccessKind.INDEXED)
        )
        reads[region.of_kind(Kind.UNDECODABLE)] = reg.EVERYTHING
        columns = (each.tolist() for each in (reads, kills, region.writes))
        return list(map(_Effect.of, *columns))

    def _indexed(self, named: Sets) -> Sets:
        """An index may lead to any register of its file that a wave has."""
        for case in np.flatnonzero(named).tolist():
            named[case] = self._granted & (
                reg.VECTORS if named[case] & reg.VECTORS else ~reg.VECTORS
            )
        return named

    @cached_property
    def _granted(self) -> int:
        descriptors = [kernel and kernel.descriptor for _, kernel in self._run.entries]
        if not descriptors or None in descriptors:
            return reg.EVERYTHING
        vgprs = max(each.vgprs for each in descriptors if each)
        sgprs = max(each.sgprs for each in descriptors if each)
        granted = reg.span(0, sgprs) | reg.span(reg.VGPR0, vgprs) | reg.VCC
        return granted | reg.AGPRS

    @cached_property
    def _cases(self) -> memoryview:
        """An instruction that its place or an edit sets apart has an effect of its own."""
        region, effects = self.region, self._effects
        cases, here = region.cases.copy(), slice(self.first, self.first + region.size)

        def set_apart(at: int, effect: _Effect) -> None:
            cases[at - self.first] = len(effects)
            effects.append(effect)

        for at, site in self._sites.items():
            reads, writes, kills = site.touches()
            set_apart(at, _Effect.of(reads, kills, writes))
        for at, site in self._sites.items():
            if self._original.controls[at] in CALLS and at + 1 < here.stop:
                for draft in site.drafts(Position.AFTER):  # it runs once the callee has returned
                    later, effect = _Effect.of(*draft.touches), effects[cases[at + 1 - self.first]]
                    set_apart(at + 1, _Effect(effect.reads | later.reads, _ALL, True))
        unsure = np.zeros(region.size, np.bool_)
        if (modes := self._original.layout.modes) is not None:
            unsure = (modes.value[here] | modes.unknown[here]) & (INDEX_BITS | SKIP_BIT) != 0
            unsure |= modes.unknown[here] & BANK_BITS != 0
            unsure &= region.of_kind(Kind.VALU | Kind.VMEM | Kind.DS)[region.cases]
        for at in (np.flatnonzero(unsure) + self.first).tolist():
            effect = effects[cases[at - self.first]]
            reads = effect.reads | _Effect.of(self._granted & reg.VECTORS, 0, 0).reads
            set_apart(at, effect._replace(reads=reads, survives=_ALL))
        traps = self._original.reading_pc
        for at in traps[bisect_left(traps, here.start) : bisect_left(traps, here.stop)]:
            effect = effects[cases[at - self.first]]
            set_apart(at, effect._replace(reads=effect.reads | _TRAP_ARGUMENTS))
        return cases.data

    def _outside(self, block: int) -> int:
        """Return what the code outside the object needs at the end of a block."""
        region, last = self.region, self.first + self._stops[block] - 1
        control = self._original.controls[last]
        is_unknown = control >= Control.CALL and not region.is_reachable[last - self.first]
        if block in self._run.lost:
            return _ALL
        if not (region.leaves[block] or is_unknown) or control == Control.END:
            return 0
        needed = self._callers | ARGUMENTS
        if region.continuation[block] != NO_BLOCK:  # what is kept for later is live there
            needed &= ~(reg.SGPRS | reg.VECTORS) | ARGUMENTS | reg.span(STACK_POINTER, 2)
        elif region.returns[block] and not self._calls_outside:
            needed &= ~SPARE_ON_RETURN | self._written
        return _Effect.of(needed, 0, 0).reads

    @cached_property
    def _callers(self) -> int:
        """The registers in which an outside caller may have something, besides arguments."""
        return ~calling_convention(self.region.traits).clobbered & reg.EVERYTHING | ONCE_SAVED

    @cached_property
    def _callers_loads(self) -> int:
        return self._callers & (reg.SGPRS | reg.VECTORS) | ARGUMENTS & (
            ~SPARE_ON_RETURN | reduce(or_, self.named)
        )

    @cached_property
    def _calls_outside(self) -> bool:
        return bool(
            (
                self.region.leaves
                & ~self.region.returns
                & self.region.is_reachable[self.region.starts]
            ).any()
        )

    @cached_property
    def _written(self) -> int:
        """Code that is written by hand may return results in any of the argument registers."""
        texts = (site.touches().writes for site in self._sites.values())
        return reduce(or_, chain(self.region.writes.tolist(), texts), 0)

    @cached_property
    def _leaving(self) -> list[int]:
        """The two sets at the end of each block."""
        cases, effects, summaries = self._cases, self._effects, []
        for start, stop in zip(self._starts, self._stops, strict=True):
            needed, lasting, changed = 0, _ALL, False
            for case in reversed(cases[start:stop]):
                reads, survives, changes_exec = effects[case]
                if changes_exec:
                    needed, lasting, changed = needed | needed >> _EVER, lasting | reg.VECTORS, True
                needed, lasting = needed & survives | reads, lasting & survives
            summaries.append((needed, lasting, changed))
        predecessors: list[list[int]] = [[] for _ in summaries]
        for block, successors in enumerate(self._run.successors):
            for other in successors:
                predecessors[other].append(block)
        leaving = list(map(self._outside, range(len(summaries))))
        work, is_waiting = list(range(1 - len(summaries), 1)), [True] * len(summaries)
        while work:
            is_waiting[block := -heappop(work)] = False
            needed, lasting, changed = summaries[block]
            state = leaving[block] | leaving[block] >> _EVER if changed else leaving[block]
            state = state & lasting | needed
            for other in predecessors[block]:
                if state | leaving[other] != leaving[other]:
                    leaving[other] |= state
                    if not is_waiting[other]:
                        is_waiting[other] = True
                        heappush(work, -other)
        return leaving
