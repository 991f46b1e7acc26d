"""The registers, LDS and scratch memory of some workgroups, and the waves that step together."""

from __future__ import annotations

from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from gfxflow.emulate.arithmetic.integers import Array
from gfxflow.emulate.execution.memory import GlobalMemory
from gfxflow.machine import registers as reg
from gfxflow.machine.operations import Space
from gfxflow.machine.traits import Traits


class Order(Enum):
    """In which order waves run. A program without races gives one result in all."""

    TOGETHER = auto()
    FIRST_TO_LAST = auto()
    LAST_TO_FIRST = auto()  # and so are the lanes of a store or an atomic


class WaveShape(NamedTuple):
    """What all the waves of a run have in common."""

    traits: Traits
    lanes: int
    per_group: int
    lds_bytes: int
    scratch_bytes: int
    """Of each lane."""
    granted: int = reg.VECTORS
    """The set of vector registers that an instruction may name."""
    first_agpr: int | None = None
    """Where the AGPRs start, if they share a file with the VGPRs."""


class GlobalAccess(NamedTuple):
    """One instruction's access of global memory. The arrays have an item for each lane."""

    pc: int
    size: int
    writes: bool
    is_atomic: bool
    addresses: Array
    groups: Array
    items: Array
    """Work-items, counted through the grid's whole waves."""
    barriers: Array
    """How many each has passed."""


class Batch:
    """Whole workgroups that run at one time. What nothing has set holds the byte ``fill``."""

    def __init__(
        self, shape: WaveShape, memory: GlobalMemory, groups: range, order: Order, fill: int = 0
    ) -> None:
        self.shape, self.memory, self.groups, self.order = shape, memory, groups, order
        self.size = len(groups) * shape.per_group
        self._word = fill * 0x01010101
        self.scalars = np.full((reg.VGPR0, self.size, 1), self._word, np.uint32)
        self.scalars[reg.SCC] = fill & 1
        self._vectors: dict[int, Array] = {}
        self.lds = _filled(len(groups) * shape.lds_bytes, fill)
        self.scratch = _filled(self.size * shape.lanes * shape.scratch_bytes, fill)
        self.memory_changes = 0
        """How many stores and atomics may have changed any memory."""
        self.barriers_passed = np.zeros(self.size, np.int64)
        self.clock_rate = 1 + fill
        """Ticks for each instruction. Nothing says what a clock reads, so it goes with ``fill``."""
        self.log: list[GlobalAccess] | None = None

    def vector(self, register: int) -> Array:
        """Return a register by wave and lane. It takes no memory until it is used."""
        if register >= reg.AGPR0 and self.shape.first_agpr is not None:
            register += reg.VGPR0 + self.shape.first_agpr - reg.AGPR0
        if (found := self._vectors.get(register)) is None:
            found = np.full((self.size, self.shape.lanes), self._word, np.uint32)
            self._vectors[register] = found
        return found

    def vectors_used(self) -> list[int]:
        return sorted(self._vectors)


def _filled(size: int, fill: int) -> Array:
    return np.full(size, fill, np.uint8) if fill else np.zeros(size, np.uint8)


class Cohort:
    """Waves of a batch that are at one instruction, with one MODE register.

    A value has a row for each wave and a column for each lane, or one of either if all are alike.
    """

    def __init__(self, batch: Batch, numbers: Array, pc: int, mode: int, age: int = 0) -> None:
        self.batch, self.numbers, self.pc, self.mode = batch, numbers, pc, mode
        self.age = age
        """The most instructions that one of its waves may have run."""
        self.next_pc, self.came_from = pc, pc
        self.shape = len(numbers), batch.shape.lanes
        first, last = int(numbers[0]), int(numbers[-1])
        self._rows = slice(first, last + 1) if last - first + 1 == len(numbers) else numbers
        self.shared: dict[object, Any] = {}
        """The values that the present instruction uses more than once."""
        self.reached: set[Space] = set()
        """Where its flat accesses have gone."""
        self.read_exec()

    def part(self, chosen: Array | slice) -> Cohort:
        part = Cohort(self.batch, self.numbers[chosen], self.pc, self.mode, self.age)
        part.came_from = self.came_from
        return part

    def joined_with(self, other: Cohort) -> Cohort:
        numbers = np.sort(np.concatenate([self.numbers, other.numbers]))
        joined = Cohort(self.batch, numbers, self.pc, self.mode, max(self.age, other.age))
        joined.came_from = self.came_from
        return joined

    def read_exec(self) -> None:
        """Set ``active``, which is None while all lanes are, and ``active_count``."""
        words = self.batch.scalars[reg.EXEC_LO : reg.EXEC_LO + self.shape[1] // 32, self._rows]
        self.active_count = int(np.bitwise_count(words).sum())
        is_full = self.active_count == self.shape[0] * self.shape[1]
        self.active = None if is_full else mask_bits(list(words))

    def scalar(self, register: int) -> Array:
        value: Array = self.batch.scalars[register, self._rows]
        return value

    def vector(self, register: int) -> Array:
        value: Array = self.batch.vector(register)[self._rows]
        return value

    def write(self, register: int, value: Array, lanes: Array | None) -> None:
        """Write a register; of a vector one, only some ``lanes`` if they are given."""
        if register < reg.VGPR0:
            self.batch.scalars[register, self._rows] = value
            return
        file = self.batch.vector(register)
        file[self._rows] = value if lanes is None else np.where(lanes, value, file[self._rows])


def mask_bits(words: list[Array]) -> Array:
    """Return each lane's bit of a mask."""
    whole = np.concatenate(np.broadcast_arrays(*words), axis=1).astype("<u4", copy=False)
    return np.unpackbits(whole.view(np.uint8), axis=1, bitorder="little").view(np.bool_)


def mask_words(bits: Array, shape: tuple[int, int]) -> list[Array]:
    packed = np.packbits(np.broadcast_to(bits, shape), axis=1, bitorder="little")
    words = np.ascontiguousarray(packed).view("<u4")
    return [words[:, n : n + 1] for n in range(shape[1] // 32)]
