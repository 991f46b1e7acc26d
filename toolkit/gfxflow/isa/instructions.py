"""Decoded code, as columns with an item per instruction, in address order."""

import functools
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gfxflow.isa.accesses import Accesses, find_accesses
from gfxflow.isa.distinct import first_equal, number
from gfxflow.isa.encodings import WAVE_SIZES, Encodings, Texts
from gfxflow.isa.instruction import DIRECT, Instruction
from gfxflow.isa.reach import FILES, find_reach
from gfxflow.isa.tables.fields import Ints
from gfxflow.isa.tables.loading import Tables
from gfxflow.machine.operations import Role, ops_with_role

_COLUMNS = ("size", "op", "format", "control", "canonical")
_DIRECT_FORK = "s_cbranch_i_fork"
_GATHER_STEP = 1 << 18


@functools.cache
def _op_numbers(tables: Tables) -> dict[str, int]:
    return {name: op for op, name in enumerate(tables.op_names)}


class Instructions:
    """Made by `decode`. Operands and text are worked out on demand, once per encoding."""

    def __init__(
        self,
        address: NDArray[np.int64],
        ids: NDArray[np.int32],
        encodings: Encodings,
        wave_sizes: int | NDArray[np.uint8] = 0,
    ) -> None:
        tables = encodings.tables
        self.address = address
        self.processor = tables.processor
        self.traits = tables.traits
        self.op_names = tables.op_names
        self.format_names = tables.format_names
        self._ids, self._encodings, self._tables = ids, encodings, tables
        self._waves = wave_sizes if len(tables.wave_sizes) > 1 else tables.wave_sizes[0]
        self._known = encodings.instructions
        self._id_at, self._size_of = ids.data, encodings.sizes.data  # quicker to index than arrays

    def __len__(self) -> int:
        return len(self.address)

    def _column(self, by_encoding: NDArray[Any]) -> NDArray[Any]:
        column = np.empty(len(self), by_encoding.dtype)
        # In steps, because NumPy widens the indices first.
        for start in range(0, len(self), _GATHER_STEP):
            here = slice(start, start + _GATHER_STEP)
            by_encoding.take(self._ids[here], out=column[here], mode="clip")
        return column

    @functools.cached_property
    def size(self) -> NDArray[np.uint8]:
        """In bytes."""
        return self._column(self._encodings.sizes)

    @functools.cached_property
    def op(self) -> NDArray[np.uint16]:
        """Indices into ``op_names``."""
        return self._column(self._encodings.ops)

    @functools.cached_property
    def format(self) -> NDArray[np.uint8]:
        """Indices into ``format_names``."""
        return self._column(self._tables.format.take(self._encodings.forms))

    @property
    def form(self) -> Ints:
        """Small numbers. Instructions that share one have the same operations and mnemonics."""
        return self._column(self._encodings.forms)

    def forms_at(self, indices: Ints) -> Ints:
        """Some items of ``form``, without making the column."""
        return self._encodings.forms.take(self._ids.take(indices))

    def form_at(self, index: int) -> int:
        form: int = self._encodings.forms.item(self._id_at[index])
        return form

    @functools.cached_property
    def control(self) -> NDArray[np.uint8]:
        """Values of `Control`."""
        return self._column(self._encodings.controls)

    @functools.cached_property
    def flow_changes(self) -> NDArray[np.int64]:
        """The indices at which ``control`` is not `Control.NONE`."""
        changes: NDArray[np.int64] = (self.control != 0).nonzero()[0]
        return changes

    @functools.cached_property
    def flow_targets(self) -> NDArray[np.int64]:
        """The `branch_targets` of ``flow_changes``, which mean nothing where there is none."""
        return self.branch_targets(self.flow_changes)

    @functools.cached_property
    def canonical(self) -> NDArray[np.bool_]:
        """False where an unused field has a value that LLVM refuses."""
        return self._column(self._tables.canonical.take(self._encodings.forms))

    @functools.cached_property
    def wave_size(self) -> NDArray[np.uint8]:
        """32, 64, or 0 where it is unknown."""
        return np.broadcast_to(np.asarray(self._waves, np.uint8), len(self))

    def with_wave_sizes(self, sizes: int | NDArray[np.uint8]) -> "Instructions":
        """Return the same code in the given wave sizes; a processor with only one keeps that.

        Where the size is 0, text and operands are those of wave32, and reads and writes are
        those of both sizes.
        """
        waves = int(sizes) if np.ndim(sizes) == 0 else np.asarray(sizes, np.uint8)
        if not (
            waves in WAVE_SIZES
            if isinstance(waves, int)
            else waves.shape == (len(self),) and not ((waves & 0x9F != 0) | (waves > 64)).any()
        ):
            raise ValueError("wave sizes must be 0, 32 or 64: one, or one per instruction")
        other = Instructions(self.address, self._ids, self._encodings, waves)
        vars(other).update({name: vars(self)[name] for name in _COLUMNS if name in vars(self)})
        return other

    def size_at(self, index: int) -> int:
        """One item of ``size``, without making the column."""
        return self._size_of[self._id_at[index]]

    def index_of(self, address: int) -> int | None:
        """Return the index of the instruction that starts at an address."""
        addresses = self.address.data
        index = bisect_left(addresses, address)
        return index if index < len(addresses) and addresses[index] == address else None

    def words_at(self, index: int) -> tuple[int, int]:
        """Return an instruction's first two words. The second is 0 if it has but one."""
        words, id = self._encodings.words, self._id_at[index]
        return words.item(0, id), words.item(1, id)

    def branch_targets(self, indices: ArrayLike) -> NDArray[np.int64]:
        """Return the addresses that direct branches and ``s_call`` instructions name."""
        indices = np.asarray(indices, np.intp)
        distance = self._encodings.words[0].take(self._ids.take(indices)).astype(np.int16)
        targets: NDArray[np.int64] = self.address.take(indices) + 4 + 4 * distance.astype(np.int64)
        return targets

    def with_role(self, *roles: Role) -> list[int]:
        """Return the instructions whose operation plays one of these parts."""
        return self.with_op(*(op for role in roles for op in ops_with_role(self.op_names, role)))

    def with_op(self, *names: str) -> list[int]:
        """Return the instructions with one of these ops. A name that the target lacks has none."""
        has_op = self._encodings.has_op
        ops = [op for op in map(self.op_number, names) if op is not None and has_op[op]]
        if not ops:
            return []
        by_encoding = np.any([self._encodings.ops == op for op in ops], axis=0)
        found: list[int] = []
        for start in range(0, len(self), _GATHER_STEP):
            marked = by_encoding.take(self._ids[start : start + _GATHER_STEP], mode="clip")
            found += (marked.nonzero()[0] + start).tolist()
        return found

    def op_counts(self) -> Ints:
        """Return how many instructions have each of ``op_names``."""
        counts = np.zeros(len(self.op_names), np.intp)
        for start in range(0, len(self), _GATHER_STEP):
            counts += np.bincount(self.op[start : start + _GATHER_STEP], minlength=len(counts))
        return counts

    def op_number(self, name: str) -> int | None:
        """Return a name's index in ``op_names``, if the target has it."""
        return _op_numbers(self._tables).get(name)

    def at(self, index: int) -> Instruction:
        waves = self._waves
        wave_size = waves if isinstance(waves, int) else waves.item(index)
        reading = 3 * self._id_at[index] + (wave_size >> 5)
        return self._known.get(reading) or self._encodings.instruction(reading)

    def _readings(self, rows: slice | Ints) -> Ints:
        waves = self._waves if isinstance(self._waves, int) else self._waves[rows]
        readings: Ints = self._ids[rows].astype(np.intp) * len(WAVE_SIZES) + (waves >> 5)
        return readings

    def distinct(self, start: int, stop: int) -> tuple[NDArray[np.int32], Ints]:
        """Return an id, from 0, for each instruction of a run, and one index that has each id.

        Two instructions share an id when their bytes and wave size are equal.
        """
        ids, waves = np.divmod(self._readings(slice(start, stop)), len(WAVE_SIZES))
        return self._numbered(self._encodings.unique.take(ids) * len(WAVE_SIZES) + waves, start)

    def _numbered(self, readings: Ints, start: int) -> tuple[NDArray[np.int32], Ints]:
        space = len(WAVE_SIZES) * len(self._encodings.forms)
        if len(readings) < space // 8:
            ids, examples = number(first_equal([readings.view(np.uint64)]))
            return ids, examples + start
        places = np.full(space, -1, np.int32)
        places[readings] = np.arange(len(readings), dtype=np.int32)
        present = np.flatnonzero(places >= 0)
        examples = places[present].astype(np.intp) + start
        places[present] = np.arange(len(present), dtype=np.int32)
        return places.take(readings), examples

    def accesses(self, start: int, stop: int) -> Accesses:
        if stop - start == len(self) >= len(self._encodings.forms) and isinstance(self._waves, int):
            readings = np.arange(len(self._encodings.forms)) * len(WAVE_SIZES) + (self._waves >> 5)
            return find_accesses(self._encodings, self._ids, readings)
        ids, examples = self._numbered(self._readings(slice(start, stop)), start)
        return find_accesses(self._encodings, ids, self._readings(examples))

    def reach(self, start: int, stop: int, files: Sequence[int] = FILES) -> NDArray[np.int16]:
        """Return one more than the highest register that each instruction of a run names.

        The rows are those of `reach.FILES`, and zero but for ``files``. VGPRs are as encoded,
        before banks and indexing.
        """
        if isinstance(self._waves, int):
            table, columns = find_reach(self._encodings, self._waves), self._ids[start:stop]
        else:
            tables = [find_reach(self._encodings, size) for size in WAVE_SIZES]
            table = np.stack(tables, axis=2).reshape(len(FILES), -1)
            columns = self._readings(slice(start, stop))
        reach = np.zeros((len(FILES), len(columns)), np.int16)
        files = [file for file in files if table[file].any()]
        for first in range(0, len(columns), _GATHER_STEP):
            here = slice(first, first + _GATHER_STEP)
            wide = columns[here].astype(np.intp)
            for file in files:
                table[file].take(wide, out=reach[file, here], mode="clip")
        return reach

    def texts(
        self,
        start: int,
        stop: int,
        labels: Mapping[int, str] | None = None,
        banks: NDArray[np.uint8] | None = None,
    ) -> Texts:
        """Return the text of a run of instructions, as an array of str.

        A branch to an address in ``labels`` shows that name. ``banks`` holds the immediate of
        the ``s_set_vgpr_msb`` in force, for the run or for all instructions.
        """
        rows = slice(start, stop)
        readings = self._readings(rows)
        texts = self._encodings.texts(readings)
        if banks is not None:
            banks = banks[rows] if len(banks) == len(self) else banks
            banked = np.flatnonzero(banks)
            texts[banked] = self._encodings.banked_texts(readings[banked], banks[banked])
        if labels:
            tables, forms = self._tables, self._encodings.forms.take(self._ids[rows])
            direct = np.isin(tables.control, DIRECT)
            if _DIRECT_FORK in self.op_names:
                direct |= tables.op == self.op_names.index(_DIRECT_FORK)
            branches = np.flatnonzero(direct.take(forms))
            targets = self.branch_targets(branches + start)
            for index, target in zip(branches.tolist(), targets.tolist(), strict=True):
                if target in labels:
                    texts[index] = f"{texts[index].rpartition(' ')[0]} {labels[target]}"
        return texts
