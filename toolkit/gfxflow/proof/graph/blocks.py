"""The blocks from which a site can be reached, and the instructions in them that write."""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from gfxflow.flow.arrays import end_address, with_control
from gfxflow.flow.program import Program
from gfxflow.flow.structure.blocks import find_blocks
from gfxflow.flow.transfers import Transfers
from gfxflow.isa.accesses import Accesses
from gfxflow.isa.instruction import AccessKind, Control
from gfxflow.machine import registers as reg
from gfxflow.machine.abi import calling_convention
from gfxflow.machine.operations import Space, operation
from gfxflow.proof.graph.rules import RESOURCE

CALLS = (Control.CALL, Control.INDIRECT_CALL)
SITES = (*CALLS, Control.JUMP, Control.OTHER_JUMP)
STACK = RESOURCE.number + 1
"""Stands for every slot, where a register's number is asked for."""

_WIDEST_GAP = 1024  # that is cheaper to list the accesses of than to leave out


class SiteBlocks:
    """``successors`` has the direct edges between blocks, each named by its first instruction.

    No other block can hold a definition that reaches a site, so the rest of the code is left alone.

    >>> import gfxflow
    >>> code = "s_cbranch_scc0 1\\ns_endpgm\\ns_nop 0\\ns_setpc_b64 s[0:1]"
    >>> SiteBlocks(Program(gfxflow.assemble(code, "gfx942")._image)).successors
    {2: [], 0: [2]}
    """

    def __init__(self, program: Program, landings: Iterable[int] = ()) -> None:
        """``landings`` are addresses that a block is to start at."""
        self.program, self.code = program, program.instructions
        self.sites: set[int] = set(with_control(self.code, *SITES).tolist())
        blocks = find_blocks(program, Transfers(), [*program.named_entries, *landings])
        start, stop, following = blocks.start.data, blocks.stop.data, blocks.next.data
        by_target = blocks.taken.argsort(kind="stable")
        bounds = blocks.taken[by_target].searchsorted(np.arange(len(blocks) + 1)).data
        branching = by_target.data
        pending = [blocks.block_of(index) for index in sorted(self.sites)]
        self.successors: dict[int, list[int]] = {start[block]: [] for block in pending}
        self.stop = {start[block]: stop[block] for block in pending}
        while pending:
            block = pending.pop()
            head = start[block]
            tails = list(branching[bounds[block] : bounds[block + 1]])
            if following[block - 1] == block:
                tails.append(block - 1)
            for tail in tails:
                if (first := start[tail]) in self.stop:
                    self.successors[first].append(head)
                else:
                    self.stop[first], self.successors[first] = stop[tail], [head]
                    pending.append(tail)
        self._starts = sorted(self.stop)
        self._writers: dict[int, list[int]] = {}

    def block_of(self, index: int) -> int | None:
        start = self._starts[bisect_right(self._starts, index) - 1]
        return start if start <= index < self.stop[start] else None

    def cut_at(self, index: int) -> None:
        """Let a block start at an instruction, since control may land there."""
        if (start := self.block_of(index)) is not None and start != index:
            self.successors[start], self.successors[index] = [index], self.successors[start]
            self.stop[start], self.stop[index] = index, self.stop[start]
            insort(self._starts, index)

    def writers(self, number: int) -> list[int]:
        """Return the sorted instructions that may write a register, under any mode."""
        if number not in self._writers:
            found = with_control(self.code, Control.INVALID).tolist()
            for first, accesses in self._accesses:
                marked = self._owners_writing(accesses, number).take(accesses.ids)
                found += (marked.nonzero()[0] + first).tolist()
            self._writers[number] = sorted(found)
        return self._writers[number]

    def last_writer(self, number: int, index: int) -> int:
        """Return the last of the `writers` before an instruction, or -1."""
        writers = self.writers(number)
        position = bisect_left(writers, index)
        return writers[position - 1] if position else -1

    def is_patched(self, index: int) -> bool:
        """Whether the loader changes an instruction's bytes."""
        patched = self._patched_bytes
        here = range(self.code.address.item(index), end_address(self.code, index))
        return bool(patched) and not patched.isdisjoint(here)

    @cached_property
    def _patched_bytes(self) -> set[int]:
        return {byte for at, size in self.program.image.opaque for byte in range(at, at + size)}

    @cached_property
    def _accesses(self) -> list[tuple[int, Accesses]]:
        runs: list[list[int]] = []
        for start in self._starts:
            if not runs or start - runs[-1][1] > _WIDEST_GAP:
                runs.append([start, start])
            runs[-1][1] = self.stop[start]
        return [(start, self.code.accesses(start, stop)) for start, stop in runs]

    def _owners_writing(self, accesses: Accesses, number: int) -> NDArray[np.bool_]:
        traits, writes = self.code.traits, accesses.writes
        resource = calling_convention(traits).stack_resource
        marked, numbers = np.zeros(accesses.owners, np.bool_), [number]
        if number == STACK:
            numbers = [*resource, reg.FLAT_SCRATCH_LO, reg.FLAT_SCRATCH_HI, reg.MODE]
            for op in np.unique(accesses.ops).tolist():
                facts = operation(self.code.op_names[op])
                if facts.stores and facts.space in (Space.SCRATCH, Space.BUFFER):
                    marked |= accesses.ops == op
        elif number == RESOURCE.number:
            numbers = list(resource[2:])
        elif number >= reg.VGPR0 and traits.vgpr_banks:
            numbers = list(range(number, reg.VGPR0 - 1, -reg.VGPR_BANK_SIZE))
        elif number >= reg.VGPR0:
            numbers.append(reg.MODE)  # after which any vector write may hit it
        for each in numbers:
            marked |= accesses.owners_writing(each)
        if number < reg.SCC or reg.VGPR0 <= number < reg.REGISTER_COUNT:
            same_side = (writes.register >= reg.VGPR0) == (number >= reg.VGPR0)
            marked[writes.owner[same_side & (writes.kind == AccessKind.INDEXED)]] = True
        return marked


class DirectPredecessors(dict[int, list[int]]):
    """The blocks that lead directly to each. Few are asked for, so a list is made only then."""

    def __init__(self, blocks: SiteBlocks) -> None:
        onward = blocks.successors
        heads = np.fromiter(chain.from_iterable(onward.values()), np.int64)
        tails = np.fromiter(onward, np.int64).repeat(
            np.fromiter(map(len, onward.values()), np.int64)
        )
        order = heads.argsort(kind="stable")
        self._heads, self._tails = heads[order].data, tails[order].data

    def __missing__(self, block: int) -> list[int]:
        found = self[block] = list(
            self._tails[bisect_left(self._heads, block) : bisect_right(self._heads, block)]
        )
        return found
