"""Finds the free registers at an instruction, and notes which kernels need those it takes."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property, lru_cache, reduce
from operator import itemgetter, or_
from typing import NamedTuple

import numpy as np

from gfxflow.machine import registers as reg
from gfxflow.machine.abi import ARGUMENTS, LINK, STACK_POINTER
from gfxflow.patch.edits import Original
from gfxflow.patch.registers.condition import ConditionCode
from gfxflow.patch.registers.grants import Grant, counts_of, nameable, up_to
from gfxflow.patch.registers.liveness import EditedFlow
from gfxflow.patch.registers.runs import OUTSIDE, EditedRun
from gfxflow.patch.registers.tracing import Tracer
from gfxflow.patch.texts.drafts import EditedSite, lowest_free

CALLER_REGISTERS = "caller-registers"

_RUN_SIZE = 30_000
FRAME = LINK | reg.span(STACK_POINTER, 2)


class Supply(NamedTuple):
    """What the kernels and outside callers that reach an instruction have in common."""

    grants: tuple[Grant, ...]
    is_outside: bool
    named: int
    """By any code that one of them reaches."""
    granted: int
    possible: int
    spare: int
    """The SGPRs that nothing can read, and that cost no occupancy."""

    def choose(self, free: int, width: int) -> int | None:
        """Registers that no code names are in no hazard, and granted ones cost nothing."""
        for among in (self.granted & ~self.named, self.granted, self.possible):
            if (first := lowest_free(free & among, width)) is not None:
                return first
        return None


class JumpRegisters(NamedTuple):
    pair: int
    scc_holder: int | None
    wave_size: int
    is_quiet: bool
    """Whether no other instruction touches them, so that they are in no hazard."""
    waits_for_scc: bool

    @property
    def registers(self) -> int:
        return reg.span(self.pair, 2) | (0 if self.scc_holder is None else 1 << self.scc_holder)


class _Run:
    def __init__(
        self, original: Original, blocks: EditedRun, sites: Mapping[int, EditedSite]
    ) -> None:
        self._original, self.blocks, self._sites = original, blocks, sites
        self._grants: dict[int, Grant] = {}
        self._supplies: dict[int, Supply] = {}

    @cached_property
    def flow(self) -> EditedFlow:
        return EditedFlow(self._original, self.blocks, self._sites)

    @cached_property
    def tracer(self) -> Tracer:
        return Tracer(self.blocks, self.flow)

    @cached_property
    def _named(self) -> dict[int, int]:
        """By an owner's bit."""
        by_owners: dict[int, int] = {}
        for owners, named in self._named_by_owners():
            by_owners[owners] = by_owners.get(owners, 0) | named
        found: dict[int, int] = {}
        for owners, named in by_owners.items():
            for bit in reg.members(owners):
                found[bit] = found.get(bit, 0) | named
        return found

    def _named_by_owners(self) -> Iterable[tuple[int, int]]:
        """All the registers up to the highest are taken to be named, which is quicker to find."""
        run, original = self.blocks, self._original
        if original.layout.banks is not None:
            return zip(run.owners, self.flow.named, strict=True)
        firsts = [n for n, owners in enumerate(run.owners) if not n or owners != run.owners[n - 1]]
        reach = original.code.reach(run.starts[0], run.stop)
        highest = np.maximum.reduceat(
            reach, [run.starts[n] - run.starts[0] for n in firsts], axis=1
        )
        return (
            (
                run.owners[n],
                up_to(sgprs, vgprs) | reg.span(reg.AGPR0, agprs) | reg.VCC * bool(specials),
            )
            for n, (sgprs, vgprs, agprs, specials) in zip(firsts, highest.T.tolist(), strict=True)
        )

    def supply(self, at: int) -> Supply:
        owners = self.blocks.owners[self.blocks.block_of(at)]
        if owners not in self._supplies:
            self._supplies[owners] = self._supply(owners)
        return self._supplies[owners]

    def _supply(self, owners: int) -> Supply:
        bits, traits = list(reg.members(owners)), self._original.traits
        is_open = self.blocks.leaves or self._original.has_indexed_moves
        is_open |= traits.gpr_indexing and self._original.layout.modes is not None
        for bit in set(bits) - {0} - self._grants.keys():
            self._grants[bit] = Grant(self.blocks.kernels[bit - 1], self._named[bit], is_open)
        grants = tuple(self._grants[bit] for bit in bits if bit)
        most = granted = nameable(traits)
        named = reduce(or_, map(self._named.__getitem__, bits))
        spare = reg.SGPRS & ~named & ~FRAME & ~(ARGUMENTS * self.blocks.leaves)
        if owners & OUTSIDE:  # it is known to have only the SGPRs that every wave gets
            granted = up_to(reg.SGPR_COUNT * traits.grants_all_sgprs, 0)
        if owners & OUTSIDE or self._original.has_indexed_moves or self.blocks.lost:
            spare = 0
        for grant in grants:
            granted, most = granted & grant.granted, most & grant.possible
            spare &= grant.costless & ~grant.kernel.descriptor.initial_registers
        return Supply(grants, bool(owners & OUTSIDE), named, granted, most, spare)


class Allocator:
    def __init__(self, original: Original, sites: Mapping[int, EditedSite]) -> None:
        self._original, self.sites, self._indices = original, sites, list(sites)
        self._blocks = list(original.checker.graph.closed_runs(_RUN_SIZE))
        self._firsts = [original.layout.blocks.start.item(run.start) for run in self._blocks]
        self._entries = sorted(original.checker.entries, key=itemgetter(0))
        self._runs: dict[int, _Run] = {}
        self.jump_registers = cache(self._jump_registers)
        """What a far jump may use just before an instruction. That does not take them."""
        self._taken: dict[int, tuple[Supply, int]] = {}
        self.assumptions: set[str] = set()
        self.in_texts = 0
        """The registers that any text touches."""

    def _run(self, at: int) -> _Run:
        number = bisect_right(self._firsts, at) - 1
        if number not in self._runs:
            bounds = [*self._firsts[number : number + 2], len(self._original.code)][:2]
            inside = self._indices[slice(*(bisect_left(self._indices, each) for each in bounds))]
            sites = {index: self.sites[index] for index in inside}
            blocks = self._blocks[number]
            ends = (
                bisect_left(self._entries, n, key=itemgetter(0))
                for n in (blocks.start, blocks.stop)
            )
            run = EditedRun(self._original, blocks, self._entries[slice(*ends)], sites.values())
            self._runs[number] = _Run(self._original, run, sites)
        return self._runs[number]

    def flow(self, at: int) -> EditedFlow:
        return self._run(at).flow

    def supply(self, at: int) -> Supply:
        return self._run(at).supply(at)

    def busy(self, at: int, after: bool = False, in_any_lane: bool = False) -> int:
        """Return the registers that are live."""
        live = self.flow(at).live(at, after)
        return live.in_any_lane if in_any_lane else live.in_active_lanes

    def has_callers_lanes(self, at: int, after: bool, in_any_lane: bool) -> bool:
        """Whether a write of a VGPR may hit lanes that are an outside caller's."""
        run = self._run(at)
        return run.supply(at).is_outside and (
            in_any_lane or run.tracer.has_idle_lanes_on(at, after)
        )

    def computes_with_link(self, call: int) -> bool:
        return self._run(call).tracer.computes_with_link(call)

    def choose(self, at: int, free: int, width: int, after: bool = False) -> int | None:
        """Following the loads takes time, and only a register that some load writes needs it."""
        supply, flow = self.supply(at), self.flow(at)
        first = supply.choose(free, width)
        if first is not None and reg.span(first, width) & flow.loaded:
            flying = flow.in_flight(at) | (flow.in_flight(at, True) if after else 0)
            first = supply.choose(free & ~flying, width)
        return first

    def _jump_registers(self, at: int) -> JumpRegisters | None:
        run = self._run(at)
        keeps_scc = self._condition_code.is_live(run.blocks, at)
        wave_size = self._original.code.wave_size.item(at)
        if found := _spare_registers(run.supply(at).spare & ~self.in_texts, keeps_scc):
            return JumpRegisters(*found, wave_size, True, self._original.has_late_answers)
        flow = run.flow
        free = ~flow.live(at).in_active_lanes & ~LINK  # a jump through it looks like a return
        pair = self.choose(at, free & reg.SGPRS, 2)
        if pair is None and run.supply(at).named & free & ~flow.in_flight(at) & reg.VCC == reg.VCC:
            pair = reg.VCC_LO
        if pair is None:
            return None
        holder = self.choose(at, free & reg.SGPRS & ~reg.span(pair, 2), 1) if keeps_scc else None
        if keeps_scc and holder is None:
            return None
        return JumpRegisters(pair, holder, wave_size, False, self._original.has_late_answers)

    @cached_property
    def _condition_code(self) -> ConditionCode:
        return ConditionCode(self._original, self.sites)

    def take(self, at: int, registers: int) -> None:
        supply = self.supply(at)
        self._taken[id(supply)] = supply, self._taken.get(id(supply), (supply, 0))[1] | registers
        if supply.is_outside and registers & (reg.SGPRS | reg.VECTORS) & ~supply.granted:
            function = self._original.layout.function_at(self._original.addresses[at])
            own = self._original.code.reach(function.start, function.stop) if function else None
            needed = counts_of(registers & ~supply.granted)
            if own is None or any(count > own[file].max() for file, count in enumerate(needed)):
                self.assumptions.add(CALLER_REGISTERS)

    def grants(self) -> Iterator[Grant]:
        """Yield the kernels that reach a patch, each with the registers that it must have."""
        found: dict[Grant, None] = {}
        for supply, registers in self._taken.values():
            for grant in supply.grants:
                grant.take(registers)
                found[grant] = None
        return iter(sorted(found, key=lambda grant: (grant.kernel.entry, grant.kernel.name)))


@lru_cache(maxsize=1 << 10)
def _spare_registers(spare: int, keeps_scc: bool) -> tuple[int, int | None] | None:
    if (pair := lowest_free(spare, 2)) is None:
        return None
    holder = lowest_free(spare & ~reg.span(pair, 2), 1) if keeps_scc else None
    return None if keeps_scc and holder is None else (pair, holder)
