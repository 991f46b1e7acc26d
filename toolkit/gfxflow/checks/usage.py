"""The registers that code names, against those that its kernel's descriptor grants."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxflow.binary.records import align_up
from gfxflow.checks.descriptor import KernelDescriptor
from gfxflow.checks.findings import Finding
from gfxflow.errors import Severity
from gfxflow.flow.registers.usage import registers_by_instruction
from gfxflow.flow.structure.blocks import NO_BLOCK
from gfxflow.flow.structure.layout import Layout
from gfxflow.flow.transfers import SiteKind
from gfxflow.isa.instruction import Control
from gfxflow.isa.reach import AGPRS, SGPRS, SPECIAL_DEPTHS, SPECIALS, VGPRS
from gfxflow.machine import registers as reg
from gfxflow.machine.descriptor import ACCUM_BLOCK, SGPR_COUNT, VGPR_COUNT
from gfxflow.machine.operations import Role
from gfxflow.machine.traits import Traits

_SGPR_ALLOCATION = 16  # gfx8 and gfx9 allocate two of the descriptor's blocks at a time
_SHARED_VGPR_BLOCK = 8
_INDEX_BITS = 40


class HighestUse(NamedTuple):
    """One more than the highest register named, and an instruction that names it."""

    registers: int
    address: int


class Overflow(NamedTuple):
    file: int
    field: str
    but: str
    severity: Severity = Severity.ERROR


class _Body(NamedTuple):
    peaks: NDArray[np.int64]
    callees: set[int]
    is_open: bool
    """Whether it may touch registers that it does not name, or go on in code that is not known."""


class Usage:
    """What the code that can run from an entry names, with callees, as far as they are known."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.traits = traits = layout.code.traits
        files = [VGPRS, AGPRS]  # the others only where `_overflows` looks at them
        if not traits.grants_all_sgprs:
            files += [SGPRS] if traits.architected_scratch else [SGPRS, SPECIALS]
        self._named = registers_by_instruction(layout, 0, len(layout.code), files)
        self._most: list[int] = self._named.max(axis=1).tolist()
        self._fitting: dict[Hashable, bool] = {}

    def surely_fits(self, descriptor: KernelDescriptor, entries: Sequence[int]) -> bool:
        """Try counts that the peaks cannot exceed. They spare most kernels the walk over blocks."""
        if self._fits(descriptor, self._most):
            return True
        most = self._enclosures.most(entries)
        return most is not None and self._fits(descriptor, most)

    def _fits(self, descriptor: KernelDescriptor, counts: Sequence[int]) -> bool:
        if (fits := self._fitting.get(case := (descriptor.likeness, *counts))) is None:
            features = self._layout.program.image.target.features
            fits = self._fitting[case] = not any(
                _overflows(descriptor, self.traits, features, counts)
            )
        return fits

    @cached_property
    def _enclosures(self) -> "_Enclosures":
        return _Enclosures(self._layout, self._named)

    @cached_property
    def walk(self) -> "_Walk":
        return _Walk(self._layout, self._named)


class _Enclosures:
    """The runs from each named entry to the next, as wholes, and where their sites lead."""

    def __init__(self, layout: Layout, named: NDArray[np.int16]) -> None:
        starts, ends = layout.program.enclosures
        self._firsts: list[int] = layout.code.address[starts].tolist()
        self._ends: list[int] = ends.tolist()
        self._most: list[list[int]] = np.maximum.reduceat(named, starts, axis=1).T.tolist()
        self._onward: dict[int, list[int]] = defaultdict(list)
        for index, site in layout.sites.items():
            if site.kind is not SiteKind.RETURN:
                self._onward[self._run_at(layout.code.address.item(index))] += site.targets

    def _run_at(self, address: int) -> int:
        return bisect_right(self._firsts, address) - 1

    def most(self, entries: Sequence[int]) -> Sequence[int] | None:
        """Return counts for all the runs that some entries lead to, if each is enclosed."""
        pending, runs = [*entries], set()
        while pending:
            run = self._run_at(address := pending.pop())
            if run < 0 or address > self._ends[run]:
                return None
            if run not in runs:
                runs.add(run)
                pending += self._onward.get(run, ())
        return self._most[run] if len(runs) == 1 else [*map(max, *(self._most[r] for r in runs))]


class _Walk:
    def __init__(self, layout: Layout, named: NDArray[np.int16]) -> None:
        self._layout = layout
        blocks = layout.blocks
        # A count and its block in one number, so that a maximum finds both.
        counts = np.maximum.reduceat(named, blocks.start, axis=1).astype(np.int64)
        self._named, self._peaks = named, counts << _INDEX_BITS | np.arange(len(blocks))[::-1]
        self._taken, self._next = blocks.taken.tolist(), blocks.next.tolist()
        self._sites = {blocks.block_of(index): site for index, site in layout.sites.items()}
        self._bodies: dict[int, _Body] = {}

    @cached_property
    def _open(self) -> set[int]:
        layout, code = self._layout, self._layout.code
        unknown = code.control == Control.INVALID
        unknown[code.with_role(Role.INDEXED_MOVE)] = True
        if (modes := layout.modes) is not None:
            unknown |= modes.displaced()
        blocks = layout.blocks.start.searchsorted(np.flatnonzero(unknown), "right") - 1
        return set(blocks.tolist()) | {
            block
            for block, site in self._sites.items()
            if not site.resolved or (site.external and site.kind is not SiteKind.RETURN)
        }

    def counts(self, entries: Sequence[int]) -> list[int] | None:
        """A count for each register file; None unless all the code that can run is known."""
        if not (bodies := self._reached(entries)) or any(body.is_open for body in bodies):
            return None
        counts: list[int] = (np.max([b.peaks for b in bodies], axis=0) >> _INDEX_BITS).tolist()
        return counts

    def peaks(self, entries: Sequence[int]) -> list[HighestUse] | None:
        """A peak for each register file; None if no instruction starts at an entry."""
        if not (found := [body.peaks for body in self._reached(entries)]):
            return None
        blocks, located = self._layout.blocks, []
        for named, packed in zip(self._named, np.max(found, axis=0).tolist(), strict=True):
            count, from_end = divmod(packed, 1 << _INDEX_BITS)
            start, stop = blocks.start[~from_end], blocks.stop[~from_end]
            index = start + named[start:stop].argmax()
            located.append(HighestUse(count, int(self._layout.code.address[index])))
        return located

    def _reached(self, entries: Sequence[int]) -> list[_Body]:
        pending = self._blocks_at(entries)
        seen, found = set(pending), []
        while pending:
            found.append(body := self._body(pending.pop()))
            pending += body.callees - seen
            seen |= body.callees
        return found

    def _blocks_at(self, addresses: Sequence[int]) -> list[int]:
        return [block for block in map(self._layout.block_at, addresses) if block is not None]

    def _body(self, root: int) -> _Body:
        """The peaks of the blocks that are reached from one without a call, and what they call."""
        if root not in self._bodies:
            seen, pending, callees = {root, NO_BLOCK}, [root], set()
            for block in pending:
                following = [self._taken[block], self._next[block]]
                if (site := self._sites.get(block)) and site.kind is SiteKind.CALL:
                    callees.update(self._blocks_at(site.targets))
                elif site and site.kind is SiteKind.JUMP:
                    following += self._blocks_at(site.targets)
                for other in following:
                    if other not in seen:
                        seen.add(other)
                        pending.append(other)
            peaks = self._peaks[:, pending].max(axis=1)
            self._bodies[root] = _Body(peaks, callees, not self._open.isdisjoint(seen))
        return self._bodies[root]


def registers_used(layout: Layout) -> dict[int, tuple[int, int]]:
    """Return, by entry, the SGPRs and VGPRs that a kernel and its callees name, where known.

    AGPRs count as they do in the metadata's VGPRs: after them in a unified file, else beside them.
    """
    code, used = layout.code, {}
    if not len(code):
        return {}
    walk = _Walk(layout, registers_by_instruction(layout, 0, len(code), [SGPRS, VGPRS, AGPRS]))
    for kernel in layout.program.image.kernels:
        if counts := walk.counts(kernel.entries):
            sgprs, vgprs, agprs, _ = counts
            if agprs and code.traits.unified_vgprs:
                agprs += align_up(vgprs, ACCUM_BLOCK)
            used[kernel.entry] = sgprs, max(vgprs, agprs)
    return used


def check_registers(
    layout: Layout, usage: Usage, descriptor: KernelDescriptor
) -> Iterator[Finding]:
    kernel, features = descriptor.kernel, layout.program.image.target.features
    entries = kernel.entries
    if usage.surely_fits(descriptor, entries):
        return
    if (peaks := usage.walk.peaks(entries)) is None:
        return
    counts = [peak.registers for peak in peaks]
    for file, field, but, severity in _overflows(descriptor, usage.traits, features, counts):
        count, address = peaks[file]
        function = layout.function_at(address)
        inside = f" in {function.name}" if function and function.address != kernel.entry else ""
        message = f"the code uses {'sva'[file]}{count - 1} at {address:#x}{inside}, but {but}"
        yield descriptor.finding("register-overflow", severity, field, message)


def _overflows(
    descriptor: KernelDescriptor, traits: Traits, features: Sequence[str], counts: Sequence[int]
) -> Iterator[Overflow]:
    """Where there is none, there must be none for lower counts either."""
    kernel = descriptor.kernel
    sgprs, vgprs, agprs, specials = counts
    granted = descriptor.vgprs
    if kernel.wave_size == 64:
        granted += descriptor["SHARED_VGPR_COUNT"] * _SHARED_VGPR_BLOCK
    first_agpr = descriptor.first_agpr if traits.unified_vgprs else 0
    if vgprs > granted and not descriptor["ENABLE_DYNAMIC_VGPR"]:
        yield Overflow(VGPRS, VGPR_COUNT, f"the descriptor grants {granted} VGPRs")
    elif first_agpr and vgprs > first_agpr:
        but = f"the AGPRs start at v{first_agpr}" + ("" if agprs else " (it uses none by name)")
        yield Overflow(VGPRS, "ACCUM_OFFSET", but, Severity.ERROR if agprs else Severity.WARNING)
    if agprs > (left := max(granted - first_agpr, 0)):
        yield Overflow(AGPRS, VGPR_COUNT, f"the descriptor grants {left} AGPRs")

    if traits.grants_all_sgprs:
        return
    if traits.architected_scratch:
        specials = SPECIAL_DEPTHS[reg.FLAT_SCRATCH_LO]
    elif "xnack+" in features:
        specials = max(specials, SPECIAL_DEPTHS[reg.XNACK_MASK_LO])
    if sgprs + specials > descriptor.sgprs:
        but = f"the descriptor grants {descriptor.sgprs} SGPRs"
        but += f", of which special registers take {specials}" if specials else ""
        rounded = align_up(descriptor.sgprs, _SGPR_ALLOCATION)
        if sgprs <= descriptor.sgprs and sgprs + specials <= rounded:
            but += f" (it fits only because the hardware rounds up to {rounded})"
            yield Overflow(SGPRS, SGPR_COUNT, but, Severity.WARNING)
        else:
            yield Overflow(SGPRS, SGPR_COUNT, but)
