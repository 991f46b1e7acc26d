"""Blocks that no edge enters or leaves, with what each of their instructions is and touches."""

from __future__ import annotations

from functools import cache, cached_property
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gfxflow.flow.arrays import Indices, runs_from
from gfxflow.flow.structure.blocks import NO_BLOCK
from gfxflow.flow.structure.layout import Layout
from gfxflow.flow.structure.supergraph import Supergraph
from gfxflow.isa.accesses import NO_BANK, Port, Ranges, join_ranges
from gfxflow.isa.hazards.kinds import NO_KIND, Kind
from gfxflow.isa.hazards.rules import ANY_PORT, Side, Touch
from gfxflow.isa.hazards.sorts import Pause, Sort, pause_at, sort_at
from gfxflow.isa.instruction import AccessKind, Instruction
from gfxflow.machine import registers as reg

Sets: TypeAlias = NDArray[np.object_]
"""Sets of registers, each an integer."""
Marks: TypeAlias = NDArray[np.bool_]

_BANKS = 256
_SPANS = np.array([reg.span(0, count) for count in range(256)], object)


@cache
def _as_marks(registers: int) -> Marks:
    return np.array([registers >> each & 1 for each in range(reg.REGISTER_COUNT)], np.bool_)


class Region:
    """Instructions and blocks are numbered from its start.

    Instructions with the same encoding and VGPR banks are one *case*, and ``cases`` has the number
    of each one's.
    """

    def __init__(self, layout: Layout, graph: Supergraph, blocks: range) -> None:
        self.layout, self.code, self.traits = layout, layout.code, layout.code.traits
        self.blocks, here = blocks, slice(blocks.start, blocks.stop)
        self.first = int(layout.blocks.start[blocks.start])
        self.starts: Indices = layout.blocks.start[here] - self.first
        self.stops: Indices = layout.blocks.stop[here] - self.first
        self.size = int(self.stops[-1])
        self.is_reachable: Marks = graph.is_reachable[here].repeat(self.stops - self.starts)
        self.wave_sizes = self.code.wave_size[self.first : self.first + self.size]
        self.returns: Marks = graph.returns[here]
        self.leaves: Marks = graph.leaves[here]
        after = graph.continuation[here]
        self.continuation = np.where(after == NO_BLOCK, NO_BLOCK, after - blocks.start)
        edges = slice(*graph.sources.searchsorted([blocks.start, blocks.stop]))
        self.edges = graph.sources[edges] - blocks.start, graph.targets[edges] - blocks.start

        accesses = self.code.accesses(self.first, self.first + self.size)
        self.cases: Indices = accesses.ids.astype(np.int64)
        self._ranges = {Touch.READS: accesses.reads, Touch.WRITES: accesses.writes}
        self.examples: Indices = np.zeros(self._add_banked(accesses.owners), np.int64)
        """An instruction of each case."""
        self.examples[self.cases] = np.arange(self.size)

        forms = self.code.forms_at(self.examples + self.first)
        distinct, firsts, self.sort_of = np.unique(forms, return_index=True, return_inverse=True)
        places = (self.examples[firsts] + self.first).tolist()
        self.sorts: list[Sort] = [
            sort_at(self.code, place, form)
            for place, form in zip(places, distinct.tolist(), strict=True)
        ]
        self.kinds = np.array([sort.kinds for sort in self.sorts], np.int64)[self.sort_of]
        self.pauses: dict[int, Pause] = {
            case: pause_at(self.code, self.first + self.examples.item(case))
            for case in np.flatnonzero(self.of_kind(Kind.PAUSE)).tolist()
        }
        self.kinds[list(self.pauses)] |= np.array([p.kinds for p in self.pauses.values()], np.int64)
        self._touching: dict[tuple[Touch, Port, int], Marks] = {}

    def _add_banked(self, count: int) -> int:
        """Make a case of each encoding under each setting of the banks, and count all cases."""
        if (banks := self.layout.banks) is None:
            return count
        banks = banks[self.first : self.first + self.size]
        banked = np.flatnonzero(banks)
        keys, numbers = np.unique(self.cases[banked] * _BANKS + banks[banked], return_inverse=True)
        self.cases[banked] = count + numbers
        plain, settings = np.divmod(keys, _BANKS)
        for touch, ranges in self._ranges.items():
            order = ranges.owner.argsort()
            owners, rows = runs_from(*ranges.owner[order].searchsorted([plain, plain + 1]))
            copy = Ranges._make(column[order[rows]] for column in ranges)
            bank = np.where(copy.bank_shift == NO_BANK, 0, settings[owners] >> copy.bank_shift & 3)
            moved = (copy.register + bank * reg.VGPR_BANK_SIZE).astype(np.int16)
            copy = copy._replace(owner=count + owners, register=moved)
            self._ranges[touch] = join_ranges(ranges, copy)
        return count + len(keys)

    def at(self, index: int) -> Instruction:
        return self.code.at(self.first + index)

    def address(self, index: int) -> int:
        address: int = self.code.address.item(self.first + index)
        return address

    def text(self, index: int) -> str:
        if self.layout.banks is None:
            return self.at(index).text  # much quicker
        return self.layout.texts(self.first + index, self.first + index + 1)[0]

    def named(self, index: int) -> str:
        """Return an instruction as a message names it."""
        return f"`{self.text(index)}` at {self.address(index):#x}"

    def block_of(self, indices: Indices) -> Indices:
        found: Indices = self.starts.searchsorted(indices, "right") - 1
        return found

    def blocks_of(self, indices: Indices | list[int]) -> list[int]:
        return sorted(set(self.block_of(np.asarray(indices)).tolist()))

    def block_at(self, address: int) -> int | None:
        block = self.layout.block_at(address)
        return None if block is None or block not in self.blocks else block - self.blocks.start

    def of_kind(self, kinds: Kind, unless: Kind = NO_KIND) -> Marks:
        """Mark the cases that are of one of some kinds."""
        marks: Marks = self.kinds & kinds.value != 0
        return marks & (self.kinds & unless.value == 0) if unless else marks

    def where(self, cases: Marks) -> Indices:
        """Return the reachable instructions of some cases."""
        return np.flatnonzero(cases[self.cases] & self.is_reachable)

    def ranges(self, touch: Touch) -> Ranges:
        return self._ranges[touch]

    def on_side(self, side: Side) -> Marks:
        """Mark the cases that may be on one side of a hazard."""
        marks = self.of_kind(side.kinds, side.unless)
        if side.touch is Touch.ONLY_RUNS or not marks.any():
            return marks
        if (key := (side.touch, side.ports, side.registers)) not in self._touching:
            ranges = self._ranges[side.touch]
            fits = _as_marks(side.registers)[ranges.register]
            self._touching[key] = np.zeros(len(marks), np.bool_)
            self._touching[key][ranges.owner[fits & (ranges.port & side.ports.value != 0)]] = True
        return marks & self._touching[key]

    def sets(
        self,
        touch: Touch,
        ports: Port = ANY_PORT,
        among: Marks | None = None,
        kind: AccessKind | None = None,
    ) -> Sets:
        """Return, by case, the registers that are read or written."""
        ranges = self._ranges[touch]
        kept = ranges.port & ports.value != 0
        kept = kept if kind is None else kept & (ranges.kind == kind)
        ranges = ranges.where(kept if among is None else kept & among[ranges.owner])
        sets = np.zeros(len(self.examples), object)
        np.bitwise_or.at(
            sets, ranges.owner, _SPANS[ranges.length] << ranges.register.astype(object)
        )
        return sets

    def sets_on_side(self, side: Side, among: Marks) -> Sets:
        """A hazard that is about no register is about all."""
        if side.touch is Touch.ONLY_RUNS:
            return np.where(among, np.array(reg.EVERYTHING, object), 0)
        sets = self.sets(side.touch, side.ports, among)
        sets[among] &= side.registers
        return sets

    @cached_property
    def reads(self) -> Sets:
        """An old value that is only passed on, as of the other half, is not among them."""
        return self.sets(Touch.READS, ~Port.DESTINATION)

    @cached_property
    def writes(self) -> Sets:
        return self.sets(Touch.WRITES)

    @cached_property
    def inner_edges(self) -> tuple[Indices, Indices]:
        """Those that do not pass through outside code, which waits and takes its time."""
        sources, targets = self.edges
        kept = ~self.leaves[sources] | (self.continuation[sources] != targets)
        return sources[kept], targets[kept]

    @cached_property
    def successors(self) -> list[list[int]]:
        """Along the inner edges."""
        return self.listed(*self.inner_edges)

    @cached_property
    def predecessors(self) -> list[list[int]]:
        sources, targets = self.inner_edges
        order = targets.argsort(kind="stable")
        return self.listed(targets[order], sources[order])

    def listed(self, blocks: Indices, values: Indices) -> list[list[int]]:
        """Return the values that belong to each block, given the sorted block of each."""
        bounds, items = (
            blocks.searchsorted(np.arange(len(self.starts) + 1)).tolist(),
            values.tolist(),
        )
        return [items[low:high] for low, high in pairwise(bounds)]
