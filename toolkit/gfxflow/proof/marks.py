"""Finding the nearest instruction that matters to a location, at the speed of a byte search."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gfxflow.isa.accesses import Accesses
from gfxflow.isa.instructions import Instructions
from gfxflow.isa.registers import AGPR0, M0, VGPR0, VGPR_BANK_SIZE
from gfxflow.proof.values import BANK, ENTRY_EXEC, INDEXING, Lane, Location

STACK_STORES = ("scratch_store", "buffer_store", "buffer_atomic", "tbuffer_store")
STACK_LOADS = ("scratch_load", "buffer_load")

# A mark is a register, for the instructions that write it; that plus TOUCH, for those that read
# or write it; or one of these classes.
TOUCH = 1 << 12
STORES, LOADS, INDEXED_ACCESSES, EXEC_NOT_ZERO = range(2 * TOUCH, 2 * TOUCH + 4)

_CLASSES = {
    STORES: (*STACK_STORES, "s_setreg"),
    LOADS: STACK_LOADS,
    INDEXED_ACCESSES: ("s_movrel", "v_movrel", "v_swaprel"),
    EXEC_NOT_ZERO: ("s_cbranch_execnz",),
    BANK: ("s_set_vgpr_msb", "s_setreg"),
    INDEXING: ("s_set_gpr_idx", "s_setreg", "s_setvskip"),
}

_CHUNK_BITS = 16
_CHUNK = 1 << _CHUNK_BITS
_MAX_CACHED_BYTES = 1 << 29


class Marks:
    def __init__(self, code: Instructions, has_indexing: Callable[[], bool]) -> None:
        self._code = code
        self._has_indexing = has_indexing
        self._masks: dict[int, bytes] = {}
        self._members: dict[int, NDArray[np.bool_]] = {}
        self._occurring: dict[int, bool] = {}
        self._touching: dict[Location, tuple[int, ...]] = {}
        self._writing: dict[tuple[Location, ...], tuple[int, ...]] = {}

    def writing(self, locations: tuple[Location, ...]) -> tuple[int, ...]:
        """Return the marks of the instructions that may change one of some locations."""
        if (marks := self._writing.get(locations)) is None:
            found = {mark for location in locations for mark in self._find_writing(location)}
            marks = self._writing[locations] = tuple(filter(self._occurs, sorted(found)))
        return marks

    def _occurs(self, mark: int) -> bool:
        if mark in _CLASSES and mark not in self._occurring:
            ops = [name for name in self._code.op_names if name.startswith(_CLASSES[mark])]
            self._occurring[mark] = bool(self._code.op_mask(*ops).any())
        return self._occurring.get(mark, True)

    def _find_writing(self, location: Location) -> tuple[int, ...]:
        if isinstance(location, int):
            if location == INDEXING:
                return (INDEXING, M0)
            return {ENTRY_EXEC: (), BANK: (BANK,)}.get(location, (location, INDEXED_ACCESSES))
        if not isinstance(location, Lane):
            return ()  # which stores hit a slot depends on values
        if location.register < VGPR0:
            return (location.register, location.register + 1, INDEXED_ACCESSES)
        indexing = (INDEXING, M0) if self._has_indexing() else ()
        return (*_encodings(location.register), INDEXED_ACCESSES, *indexing)

    def touching(self, location: Location) -> tuple[int, ...]:
        """Return the marks of the instructions that may read or change a location."""
        if (marks := self._touching.get(location)) is None:
            marks = self._touching[location] = self._find_touching(location)
        return marks

    def _find_touching(self, location: Location) -> tuple[int, ...]:
        if not isinstance(location, int | Lane):
            return (STORES, LOADS)
        register = location if isinstance(location, int) else location.register
        classes = [INDEXED_ACCESSES] + [INDEXING] * (register >= VGPR0 and self._has_indexing())
        return (*(TOUCH + r for r in _encodings(register)), *filter(self._occurs, classes))

    def last(self, marks: Iterable[int], start: int, stop: int) -> int:
        """Return the last marked instruction in ``[start, stop)``, or ``start - 1``."""
        masks = self._masks
        while start < stop:
            chunk = (stop - 1) >> _CHUNK_BITS
            base = chunk << _CHUNK_BITS
            low, high, best = max(start - base, 0), stop - base, -1
            for mark in marks:
                mask = masks.get(chunk << 14 | mark) or self._mask(chunk, mark)
                if (found := mask.rfind(1, low, high)) >= 0:
                    low = best = found
            if best >= 0:
                return base + best
            stop = base
        return start - 1

    def first(self, marks: Iterable[int], start: int, stop: int) -> int:
        """Return the first marked instruction in ``[start, stop)``, or ``stop``."""
        masks = self._masks
        while start < stop:
            chunk = start >> _CHUNK_BITS
            base = chunk << _CHUNK_BITS
            low, high, best = start - base, stop - base, -1
            for mark in marks:
                mask = masks.get(chunk << 14 | mark) or self._mask(chunk, mark)
                if (found := mask.find(1, low, high)) >= 0:
                    high = best = found
            if best >= 0:
                return base + best
            start = base + _CHUNK
        return stop

    def _mask(self, chunk: int, mark: int) -> bytes:
        if len(self._masks) * _CHUNK > _MAX_CACHED_BYTES:
            self._masks.clear()
        if mark not in self._members:
            self._members[mark] = self._find_members(mark)
        keys = self._code.op if mark in _CLASSES else self._accesses.ids
        marked = self._members[mark].take(keys[chunk * _CHUNK :][:_CHUNK], mode="clip")
        mask = self._masks[chunk << 14 | mark] = marked.tobytes()
        return mask

    def _find_members(self, mark: int) -> NDArray[np.bool_]:
        """Return whether each op, for a class, or else each distinct encoding has a mark."""
        if mark in _CLASSES:
            return np.array([name.startswith(_CLASSES[mark]) for name in self._code.op_names])
        each = replace(self._accesses, ids=np.arange(self._accesses.owners, dtype=np.int32))
        written = each.writers(mark % TOUCH)
        return written if mark < TOUCH else written | each.readers(mark % TOUCH)

    @cached_property
    def _accesses(self) -> Accesses:
        return self._code.accesses(0, len(self._code))


def _encodings(register: int) -> tuple[int, ...]:
    """Return the numbers under which instructions name a register, before banks apply."""
    if not VGPR0 <= register < AGPR0:
        return (register,)
    bank, number = divmod(register - VGPR0, VGPR_BANK_SIZE)
    # A range that starts near the top of one bank runs on into the next.
    overrun = (VGPR0 + VGPR_BANK_SIZE + number,) if bank and number < 32 else ()
    return (VGPR0 + number, *overrun)
