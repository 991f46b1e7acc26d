"""Loads, stores and atomics: from each lane's address to bytes of an array, checked first."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gfxflow.emulate.arithmetic.integers import Array
from gfxflow.emulate.execution.memory import (
    LDS_APERTURE,
    SCRATCH_APERTURE,
    STACK_WINDOW,
    Allocation,
    InstructionFault,
)
from gfxflow.emulate.execution.waves import Cohort, GlobalAccess, Order
from gfxflow.machine.abi import SCRATCH_APERTURE_SHIFT, SCRATCH_LANE_SHIFT
from gfxflow.machine.operations import Space
from gfxflow.machine.registers import FLAT_SCRATCH_HI, FLAT_SCRATCH_LO

_LOW_WORD = 0xFFFFFFFF


class _Piece(NamedTuple):
    """The lanes whose addresses lie in one array."""

    data: Array
    offsets: Array
    positions: Array | slice

    def items(self, size: int) -> tuple[Array, Array, int]:
        """Return the array as numbers of a size, each lane's index, and the indices to a word."""
        if np.bitwise_or.reduce(self.offsets) % size or size < 4:
            count = len(self.data) - size + 1
            return np.ndarray(count, f"<u{size}", self.data.data, strides=(1,)), self.offsets, 4
        # Aligned items are moved several times as fast.
        items = np.frombuffer(self.data.data, f"<u{size}", len(self.data) // size)
        return items, self.offsets >> size.bit_length() - 1, 1


class MemoryAccess:
    """One instruction's access of ``size`` bytes in the ``lanes`` given, or else in all."""

    def __init__(
        self,
        cohort: Cohort,
        space: Space,
        addresses: Array,
        size: int,
        lanes: Array | None,
        *,
        writes: bool = False,
    ) -> None:
        self._cohort, self._space, self._size, self._writes = cohort, space, size, writes
        self._shape = (cohort.shape[0], 1) if space is Space.SCALAR else cohort.shape
        self._pc = cohort.pc
        self._logged: list[tuple[Array, Array]] = []
        addresses, positions = self._flat(addresses), _counting(self._shape[0] * self._shape[1])
        if lanes is not None:
            positions = np.flatnonzero(self._flat(lanes))
            addresses = addresses[positions]
        if writes and cohort.batch.order is Order.LAST_TO_FIRST:
            addresses, positions = addresses[::-1], positions[::-1]
        self._pieces = list(self._locate(addresses, positions)) if len(positions) else []
        if lanes is None and len(self._pieces) == 1 and positions[0] == 0:
            self._pieces[0] = self._pieces[0]._replace(positions=slice(None))

    def load(self) -> list[Array]:
        """Return the words, which are 0 in the other lanes."""
        words = np.zeros((-(-self._size // 4), self._shape[0] * self._shape[1]), np.uint32)
        for piece in self._pieces:
            items, indices, step = piece.items(min(self._size, 4))
            for number, word in enumerate(words):
                word[piece.positions] = items[number * step :][indices]
        self._note()
        return list(words.reshape(-1, *self._shape))

    def store(self, words: list[Array], waves: Array | None = None) -> None:
        """Write the words, perhaps only for some of the waves."""
        for piece in self._pieces:
            items, indices, step = piece.items(min(self._size, 4))
            kept = slice(None) if waves is None else self._flat(waves[:, None])[piece.positions]
            for number, word in enumerate(words):
                items[number * step :][indices[kept]] = self._flat(word)[piece.positions][kept]
        self._cohort.batch.memory_changes += 1
        self._note()

    def update(self, function: Callable[..., Array], *operands: Array) -> Array:
        """Apply an atomic function lane by lane, and return what each lane found."""
        found = np.zeros(self._shape[0] * self._shape[1], f"u{self._size}")
        for piece in self._pieces:
            (items, indices, _), positions = (
                piece.items(self._size),
                _counting(len(found))[piece.positions],
            )
            if len(misaligned := np.flatnonzero(piece.offsets % self._size)):
                raise self._fault("at an address that is not aligned", positions[misaligned[0]])
            values = [self._flat(operand)[positions] for operand in operands]
            for turn in _turns(indices):
                offsets = indices[turn]
                found[positions[turn]] = old = items[offsets]
                items[offsets] = new = function(old, *[value[turn] for value in values]).ravel()
                self._cohort.batch.memory_changes += bool((new != old).any())
        self._note(is_atomic=True)
        return found.reshape(self._shape)

    def _flat(self, value: Array) -> Array:
        return (
            value if value.shape == self._shape else np.broadcast_to(value, self._shape)
        ).ravel()

    def _waves(self, positions: Array) -> Array:
        waves: Array = self._cohort.numbers[positions // self._shape[1]]
        return waves

    def _fault(self, where: str, position: int, address: int | None = None) -> InstructionFault:
        verb, lanes = "writes" if self._writes else "reads", self._cohort.shape[1]
        what = "1 byte" if self._size == 1 else f"{self._size} bytes"
        return InstructionFault(
            f"it {verb} {what} {where}", int(position) * lanes // self._shape[1], address
        )

    def _locate(self, addresses: Array, positions: Array) -> Iterator[_Piece]:
        shape, last_lane = self._cohort.batch.shape, self._shape[1] - 1
        if self._space is Space.LDS:
            yield self._in_lds(addresses, positions)
        elif self._space is Space.SCRATCH:
            yield self._in_own_stack(addresses, positions & last_lane, positions)
        elif addresses.max() < STACK_WINDOW:
            yield from self._in_global(addresses, positions)
        else:
            is_flat, has_lane = self._space is Space.FLAT, shape.traits.lane_in_scratch_address
            top = SCRATCH_APERTURE_SHIFT if has_lane else 32
            in_lds = is_flat & (addresses >> 32 == LDS_APERTURE >> 32)
            in_stack = is_flat & (addresses >> top == SCRATCH_APERTURE >> top)
            in_window = addresses >> 40 == STACK_WINDOW >> 40
            if in_lds.any():
                yield self._in_lds(addresses[in_lds] & _LOW_WORD, positions[in_lds])
            if in_stack.any():
                inside = addresses[in_stack]
                owner = (
                    inside >> SCRATCH_LANE_SHIFT & 31
                    if has_lane
                    else positions[in_stack] & last_lane
                )
                offsets = inside & (1 << SCRATCH_LANE_SHIFT) - 1
                yield self._in_own_stack(offsets, owner, positions[in_stack])
            if in_window.any():
                words, byte = np.divmod(addresses[in_window] - STACK_WINDOW, 4)
                row, owner = np.divmod(words, shape.lanes)
                yield self._in_scratch(4 * row + byte, owner, positions[in_window])
            if (rest := ~(in_lds | in_stack | in_window)).any():
                yield from self._in_global(addresses[rest], positions[rest])

    def _within(self, offsets: Array, size: int, positions: Array, what: str) -> Array:
        if int(offsets.max()) + self._size > size:
            first = np.flatnonzero(offsets > size - self._size)[0]
            where = f"at offset {int(offsets[first]):,} of {what}, which has {size:,} bytes"
            raise self._fault(where, positions[first])
        return offsets.astype(np.intp)

    def _in_lds(self, addresses: Array, positions: Array) -> _Piece:
        batch = self._cohort.batch
        self._cohort.reached.add(Space.LDS)
        offsets = self._within(addresses, batch.shape.lds_bytes, positions, "LDS")
        groups = self._waves(positions) // batch.shape.per_group
        return _Piece(batch.lds, offsets + groups * batch.shape.lds_bytes, positions)

    def _in_own_stack(self, offsets: Array, lanes: Array, positions: Array) -> _Piece:
        """On some targets, the kernel must first have put its stack's address in FLAT_SCRATCH."""
        cohort = self._cohort
        if cohort.batch.shape.traits.sets_flat_scratch_up:
            low, high = cohort.scalar(FLAT_SCRATCH_LO), cohort.scalar(FLAT_SCRATCH_HI)
            is_unset = self._flat((low != 0) | (high != STACK_WINDOW >> 32))[positions]
            if is_unset.any():
                where = "of scratch memory, but flat_scratch does not point there"
                raise self._fault(where, positions[is_unset.argmax()])
        return self._in_scratch(offsets, lanes, positions)

    def _in_scratch(self, offsets: Array, lanes: Array, positions: Array) -> _Piece:
        batch = self._cohort.batch
        self._cohort.reached.add(Space.SCRATCH)
        offsets = self._within(offsets, batch.shape.scratch_bytes, positions, "its scratch memory")
        owners = self._waves(positions) * batch.shape.lanes + lanes.astype(np.intp)
        return _Piece(batch.scratch, offsets + owners * batch.shape.scratch_bytes, positions)

    def _in_global(self, addresses: Array, positions: Array) -> Iterator[_Piece]:
        batch = self._cohort.batch
        self._cohort.reached.add(Space.GLOBAL)
        if batch.log is not None:
            self._logged.append((addresses.copy(), positions))
        for region, chosen in batch.memory.regions_of(addresses):
            offsets = addresses[chosen] - np.uint64(region.address)
            if self._writes and not region.data.flags.writeable and offsets[0] < len(region.data):
                raise self._fault(f"of {region.name}, which is read-only", positions[chosen][0])
            if int(offsets.max()) + self._size > len(region.data):
                yield self._past_the_end(region, offsets, positions[chosen])
            else:
                yield _Piece(region.data, offsets.view(np.int64), positions[chosen])

    def _past_the_end(self, region: Allocation, offsets: Array, positions: Array) -> _Piece:
        """Compilers widen scalar loads. So most of one, or a byte of a word, is enough."""
        is_lenient = self._space is Space.SCALAR and not self._writes
        needed = (self._size // 2 + 1 if self._size > 4 else 1) if is_lenient else self._size
        if len(outside := np.flatnonzero(offsets > len(region.data) - needed)):
            address = region.address + int(offsets[outside[0]]) & (1 << 64) - 1
            where = self._cohort.batch.memory.describe(address)
            raise self._fault(where, positions[outside[0]], address)
        places = offsets.astype(np.intp)[:, None] + np.arange(self._size)
        copies = region.data.take(places, mode="clip") * (places < len(region.data))
        return _Piece(copies.ravel(), np.arange(len(offsets)) * self._size, positions)

    def _note(self, *, is_atomic: bool = False) -> None:
        batch, shape = self._cohort.batch, self._cohort.batch.shape
        for addresses, positions in self._logged:
            assert batch.log is not None
            waves = self._waves(positions)
            in_grid = waves + batch.groups.start * shape.per_group
            items = in_grid * shape.lanes + positions % self._shape[1]
            places = addresses, in_grid // shape.per_group, items, batch.barriers_passed[waves]
            batch.log.append(GlobalAccess(self._pc, self._size, self._writes, is_atomic, *places))


@lru_cache(maxsize=8)
def _counting(length: int) -> Array:
    return np.arange(length)


def _turns(offsets: Array) -> list[Array]:
    """Deal lanes out so that no two of a turn have one address, and their order is kept."""
    by_address = np.argsort(offsets, kind="stable")
    ordered = offsets[by_address]
    turn = np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
    by_turn = by_address[np.argsort(turn, kind="stable")]
    return np.split(by_turn, np.cumsum(np.bincount(turn))[:-1])
