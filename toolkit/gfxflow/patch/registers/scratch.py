"""Finds the free registers at an instruction, and notes which kernels need those it takes."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from functools import cached_property, reduce
from operator import and_, or_
from typing import NamedTuple

from gfxflow.flow.fixpoint import spread_bits
from gfxflow.flow.structure.blocks import NO_BLOCK
from gfxflow.machine import registers as reg
from gfxflow.patch.edits import Original
from gfxflow.patch.registers.grants import Grant, counts_of, nameable, up_to
from gfxflow.patch.registers.liveness import EditedFlow
from gfxflow.patch.texts.drafts import EditedSite, lowest_free
from gfxflow.semantics.idioms import enables_idle_lanes

CALLER_REGISTERS = "caller-registers"

_RUN_SIZE = 30_000
_OUTSIDE = 1
_VCC = reg.span(reg.VCC_LO, 2)
_SCC = reg.span(reg.SCC)


class Supply(NamedTuple):
    """What the kernels and outside callers that reach an instruction have in common."""

    grants: tuple[Grant, ...]
    is_outside: bool
    named: int
    """By any code that one of them reaches."""
    granted: int
    possible: int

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
    def __init__(self, original: Original, blocks: range, sites: Mapping[int, EditedSite]) -> None:
        self.flow = EditedFlow(original, blocks, sites)
        self._traits = original.traits
        self.kernels = list({k.name: k for _, k in self.flow.entries if k}.values())
        self._grants: dict[int, Grant] = {}
        self._supplies: dict[int, Supply] = {}

    @cached_property
    def _owners(self) -> list[int]:
        """By block, a bit for outside callers and one for each kernel that may get there."""
        flow, region = self.flow, self.flow.region
        bits = {kernel.name: 2 << number for number, kernel in enumerate(self.kernels)}
        starts: dict[int, int] = {}
        for block, kernel in flow.entries:
            starts[block] = starts.get(block, 0) | (bits[kernel.name] if kernel else _OUTSIDE)
        onward = [
            [] if returns and targets and all(map(self._follows_call, targets)) else [*targets]
            for targets, returns in zip(flow.successors, region.returns.tolist(), strict=True)
        ]
        for block, after in enumerate(region.continuation.tolist()):
            onward[block] += [after] * (after != NO_BLOCK and after < len(onward))
        return [owners or _OUTSIDE for owners in spread_bits(starts, onward, [0] * len(onward))]

    def _follows_call(self, block: int) -> bool:
        return block > 0 and bool(self.flow.region.continuation[block - 1] == block)

    @cached_property
    def _named(self) -> dict[int, int]:
        """By an owner's bit."""
        by_owners: dict[int, int] = {}
        for owners, named in zip(self._owners, self.flow.named, strict=True):
            by_owners[owners] = by_owners.get(owners, 0) | named
        found: dict[int, int] = {}
        for owners, named in by_owners.items():
            for bit in reg.members(owners):
                found[bit] = found.get(bit, 0) | named
        return found

    def supply(self, at: int) -> Supply:
        owners = self._owners[self.flow.block_of(at)]
        if owners not in self._supplies:
            bits = list(reg.members(owners))
            for bit in set(bits) - {0} - self._grants.keys():
                self._grants[bit] = Grant(self.kernels[bit - 1], self._named[bit])
            grants = tuple(self._grants[bit] for bit in bits if bit)
            most = nameable(self._traits)
            self._supplies[owners] = Supply(
                grants,
                bool(owners & _OUTSIDE),
                reduce(or_, map(self._named.__getitem__, bits)),
                reduce(and_, (grant.granted for grant in grants), most & self._of_callers(owners)),
                reduce(and_, (grant.possible for grant in grants), most),
            )
        return self._supplies[owners]

    def _of_callers(self, owners: int) -> int:
        """An outside caller is known to have only the SGPRs that every wave gets."""
        if not owners & _OUTSIDE:
            return reg.EVERYTHING
        return up_to(reg.SGPR_COUNT * self._traits.grants_all_sgprs, 0)


class Allocator:
    def __init__(self, original: Original, sites: Mapping[int, EditedSite]) -> None:
        self._original, self.sites, self._indices = original, sites, list(sites)
        self._blocks = list(original.checker.graph.closed_runs(_RUN_SIZE))
        self._firsts = [original.layout.blocks.start.item(run.start) for run in self._blocks]
        self._runs: dict[int, _Run] = {}
        self._jumps: dict[int, JumpRegisters | None] = {}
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
            self._runs[number] = _Run(self._original, self._blocks[number], sites)
        return self._runs[number]

    def flow(self, at: int) -> EditedFlow:
        return self._run(at).flow

    def supply(self, at: int) -> Supply:
        return self._run(at).supply(at)

    def busy(self, at: int, after: bool = False, in_any_lane: bool = False) -> int:
        """Return the registers that are live, or that a load may still write."""
        flow = self.flow(at)
        live = flow.live(at, after)
        busy = live.in_any_lane if in_any_lane else live.in_active_lanes
        if self.supply(at).is_outside and (in_any_lane or self._is_whole_wave(at + after, flow)):
            busy |= reg.VECTORS  # the idle lanes of every VGPR are the caller's
        return busy

    def choose(self, at: int, free: int, width: int, after: bool = False) -> int | None:
        """Following the loads takes time, and only a register that some load writes needs it."""
        supply, flow = self.supply(at), self.flow(at)
        first = supply.choose(free, width)
        if first is not None and reg.span(first, width) & flow.loaded:
            flying = flow.in_flight(at) | (flow.in_flight(at, True) if after else 0)
            first = supply.choose(free & ~flying, width)
        return first

    def _is_whole_wave(self, at: int, flow: EditedFlow) -> bool:
        """Compilers turn idle lanes on only within a block."""
        region = flow.region
        start = region.starts.item(flow.block_of(max(at - 1, flow.first)))
        for place in range(at - flow.first - 1, start - 1, -1):
            if region.writes[region.cases[place]] & reg.EXEC:
                return enables_idle_lanes(region.at(place))
        return False

    def jump_registers(self, at: int) -> JumpRegisters | None:
        """Return what a far jump may use just before an instruction, without taking it."""
        if at not in self._jumps:
            self._jumps[at] = self._jump_registers(at)
        return self._jumps[at]

    def _jump_registers(self, at: int) -> JumpRegisters | None:
        flow, supply = self.flow(at), self.supply(at)
        free = ~flow.live(at).in_active_lanes
        pair = self._unused(at, free, 2)
        if pair is None and supply.named & free & _VCC == _VCC and not flow.in_flight(at) & _VCC:
            pair = reg.VCC_LO
        if pair is None:
            return None
        holder = None if free & _SCC else self._unused(at, free & ~reg.span(pair, 2), 1)
        if holder is None and not free & _SCC:
            return None
        wave_size = self._original.code.wave_size.item(at)
        found = JumpRegisters(pair, holder, wave_size, False, flow.has_late_answers)
        is_touched = supply.is_outside or found.registers & (supply.named | self.in_texts)
        return found._replace(is_quiet=not is_touched)

    def _unused(self, at: int, free: int, width: int) -> int | None:
        supply = self.supply(at)
        first = lowest_free(
            free & reg.SGPRS & supply.granted & ~supply.named & ~self.in_texts, width
        )
        return self.choose(at, free & reg.SGPRS, width) if first is None else first

    def take(self, at: int, registers: int) -> None:
        supply = self.supply(at)
        self._taken[id(supply)] = supply, self._taken.get(id(supply), (supply, 0))[1] | registers
        if supply.is_outside and registers & (reg.SGPRS | reg.VGPRS) & ~supply.granted:
            function = self._original.layout.function_at(self._original.addresses[at])
            own = self._original.code.reach(function.start, function.stop) if function else None
            sgprs, vgprs, _ = counts_of(registers & ~supply.granted)
            if own is None or sgprs > own[0].max() or vgprs > own[1].max():
                self.assumptions.add(CALLER_REGISTERS)

    def grants(self) -> Iterator[Grant]:
        """Yield the kernels that reach a patch, each with the registers that it must have."""
        found: dict[Grant, None] = {}
        for supply, registers in self._taken.values():
            for grant in supply.grants:
                grant.take(registers)
                found[grant] = None
        return iter(sorted(found, key=lambda grant: (grant.kernel.entry, grant.kernel.name)))
