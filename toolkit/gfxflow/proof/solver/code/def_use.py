"""Finding the nearest instruction that matters to a location, without visiting the others."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gfxflow.isa.accesses import Accesses
from gfxflow.isa.instructions import Instructions
from gfxflow.machine.operations import STACK_SPACES, Operation, Role, operation
from gfxflow.machine.registers import (
    AGPR0,
    FLAT_SCRATCH_HI,
    FLAT_SCRATCH_LO,
    M0,
    VGPR0,
    VGPR_BANK_SIZE,
)
from gfxflow.proof.solver.domain.values import ENTRY_EXEC, WAVE_MODE, Lane, Location

# A mark is a register, for the instructions that write it; that plus TOUCH, for those that read
# or write it; or one of these classes.
TOUCH = 1 << 12
STORES, LOADS, INDEXED_ACCESSES, EXEC_NOT_ZERO, MODE_WRITES = range(2 * TOUCH, 2 * TOUCH + 5)

_CLASSES: dict[int, Callable[[Operation], bool]] = {
    STORES: lambda op: op.stores and op.space in STACK_SPACES,
    LOADS: lambda op: op.loads and op.space in STACK_SPACES,
    INDEXED_ACCESSES: lambda op: op.role is Role.INDEXED_MOVE,
    EXEC_NOT_ZERO: lambda op: op.role is Role.BRANCH_IF_ACTIVE,
    MODE_WRITES: lambda op: op.role is Role.SETS_MODE,
}

_CHUNK_BITS = 16
_CHUNK = 1 << _CHUNK_BITS
_MARK_BITS = 14
_GROUP_SIZE = 8
_MAX_CACHED_BYTES = 1 << 29
_BEFORE_ALL, _AFTER_ALL = np.array([-2], np.int32), np.array([2**31 - 1], np.int32)

MarkSet: TypeAlias = tuple[int, ...]


class _Group(NamedTuple):
    marks: list[int]
    bits: NDArray[np.uint8]
    """For each distinct encoding, a bit for each of the marks."""


class DefUseIndex:
    """Where each register is written, and read. An instruction that does either is marked."""

    def __init__(self, code: Instructions, has_indexing: Callable[[], bool]) -> None:
        self._code = code
        self._has_indexing = has_indexing
        self._places: dict[int, memoryview] = {}
        """By chunk and mark, the marked instructions between two that are out of all ranges."""
        self._cached_bytes = 0
        self._groups: dict[int, _Group | None] = {}
        self._open_group: _Group | None = None
        self._touching: dict[Location, MarkSet] = {}
        self._writing: dict[tuple[Location, ...], MarkSet] = {}

    def writing(self, locations: tuple[Location, ...]) -> MarkSet:
        """Return the marks of the instructions that may change one of some locations."""
        if (marks := self._writing.get(locations)) is None:
            found = {mark for location in locations for mark in self._find_writing(location)}
            marks = self._writing[locations] = self._occurring(sorted(found))
        return marks

    def _find_writing(self, location: Location) -> MarkSet:
        if isinstance(location, int):
            if location == WAVE_MODE:
                return (MODE_WRITES, M0) if self._has_indexing() else (MODE_WRITES,)
            return () if location == ENTRY_EXEC else (location, INDEXED_ACCESSES)
        if not isinstance(location, Lane):
            return ()  # which stores hit a slot depends on values
        if location.register < VGPR0:
            return (location.register, location.register + 1, INDEXED_ACCESSES)
        indexing = (MODE_WRITES, M0) if self._has_indexing() else ()
        return (*_encodings(location.register), INDEXED_ACCESSES, *indexing)

    def touching(self, location: Location) -> MarkSet:
        """Return the marks of the instructions that may read or change a location."""
        if (marks := self._touching.get(location)) is None:
            marks = self._touching[location] = self._occurring(self._find_touching(location))
        return marks

    def _find_touching(self, location: Location) -> MarkSet:
        if not isinstance(location, int | Lane):
            return (*self.stack_writes, LOADS)
        register = location if isinstance(location, int) else location.register
        classes = [INDEXED_ACCESSES] + [MODE_WRITES] * (register >= VGPR0 and self._has_indexing())
        return (*(TOUCH + r for r in _encodings(register)), *classes)

    @cached_property
    def exec_not_zero(self) -> MarkSet:
        return self._occurring((EXEC_NOT_ZERO,))

    @cached_property
    def stack_writes(self) -> MarkSet:
        """The marks of the instructions that may store to the stack, or move it."""
        return self._occurring((STORES, MODE_WRITES, FLAT_SCRATCH_LO, FLAT_SCRATCH_HI))

    def last(self, marks: MarkSet, start: int, stop: int) -> int:
        """Return the last marked instruction in ``[start, stop)``, or ``start - 1``."""
        known, best = self._places, start - 1
        while best < start < stop:
            chunk = (stop - 1) >> _CHUNK_BITS
            for mark in marks:
                places = known.get(chunk << _MARK_BITS | mark) or self._find_places(chunk, mark)
                if (found := places[bisect_left(places, stop) - 1]) > best:
                    best = found
            stop = chunk << _CHUNK_BITS
        return best

    def first(self, marks: MarkSet, start: int, stop: int) -> int:
        """Return the first marked instruction in ``[start, stop)``, or ``stop``."""
        known, best = self._places, stop
        while start < best:
            chunk = start >> _CHUNK_BITS
            for mark in marks:
                places = known.get(chunk << _MARK_BITS | mark) or self._find_places(chunk, mark)
                if (found := places[bisect_left(places, start)]) < best:
                    best = found
            start = chunk + 1 << _CHUNK_BITS
        return best

    def within(self, marks: MarkSet, start: int, stop: int) -> Iterator[int]:
        while (start := self.first(marks, start, stop)) < stop:
            yield start
            start += 1

    def _find_places(self, chunk: int, mark: int) -> memoryview:
        """Search a chunk for a mark, and at little more cost for the others of its group."""
        if self._cached_bytes > _MAX_CACHED_BYTES:
            self._places.clear()
            self._cached_bytes = 0
        base, group = chunk << _CHUNK_BITS, self._group_of(mark)
        assert group is not None
        bits = group.bits.take(self.accesses.ids[base : base + _CHUNK], mode="clip")
        hits = (bits != 0).nonzero()[0]
        bits = bits.take(hits)
        hits += base
        for bit, member in enumerate(group.marks):
            if (key := chunk << _MARK_BITS | member) not in self._places:
                found = hits.compress(bits & np.uint8(1 << bit) != 0)
                places = np.concatenate([_BEFORE_ALL, found, _AFTER_ALL], dtype=np.int32)
                self._places[key] = places.data
                self._cached_bytes += places.nbytes
        return self._places[chunk << _MARK_BITS | mark]

    def _occurring(self, marks: Iterable[int]) -> MarkSet:
        return tuple(filter(self._group_of, marks))

    def _group_of(self, mark: int) -> _Group | None:
        """Return the group that a mark is searched in, or None if no instruction has it."""
        if mark not in self._groups:
            members = self._find_members(mark)
            group = self._open_group
            if group is None or len(group.marks) == _GROUP_SIZE:
                group = self._open_group = _Group([], np.zeros(len(members), np.uint8))
            self._groups[mark] = group if members.any() else None
            if self._groups[mark]:
                np.bitwise_or(group.bits, 1 << len(group.marks), out=group.bits, where=members)
                group.marks.append(mark)
        return self._groups[mark]

    def _find_members(self, mark: int) -> NDArray[np.bool_]:
        """Return whether each of the accesses' owners has a mark."""
        accesses = self.accesses
        if mark in _CLASSES:
            is_member = np.zeros(len(self._code.op_names), np.bool_)
            is_member[[op for op, facts in self._operations if _CLASSES[mark](facts)]] = True
            return is_member.take(accesses.ops)
        written = accesses.owners_writing(mark % TOUCH)
        return written if mark < TOUCH else written | accesses.owners_reading(mark % TOUCH)

    @cached_property
    def _operations(self) -> list[tuple[int, Operation]]:
        present = np.bincount(self.accesses.ops).nonzero()[0].tolist()
        return [(op, operation(self._code.op_names[op])) for op in present]

    @cached_property
    def accesses(self) -> Accesses:
        return self._code.accesses(0, len(self._code))


def _encodings(register: int) -> tuple[int, ...]:
    """Return the numbers under which instructions name a register, before banks apply."""
    if not VGPR0 <= register < AGPR0:
        return (register,)
    bank, number = divmod(register - VGPR0, VGPR_BANK_SIZE)
    # A range that starts near the top of one bank runs on into the next.
    overrun = (VGPR0 + VGPR_BANK_SIZE + number,) if bank and number < 32 else ()
    return (VGPR0 + number, *overrun)
