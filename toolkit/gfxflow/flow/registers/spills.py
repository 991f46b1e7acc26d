"""Which accesses of private memory and of lanes are spills, by the habits of LLVM."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, reduce
from operator import or_
from typing import NamedTuple

from gfxflow.flow.registers.segments import Segments, solve
from gfxflow.flow.registers.stack import StackSlot, indices_where
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.isa.instruction import Control, Instruction
from gfxflow.machine.abi import STACK_POINTER, calling_convention
from gfxflow.machine.operations import Space, Unit, operation
from gfxflow.machine.registers import AGPRS, EXEC, SGPRS, VECTORS, VGPRS, span
from gfxflow.semantics.footprint import Footprint, footprint
from gfxflow.semantics.idioms import (
    constant_sum,
    enables_idle_lanes,
    is_foldable_move,
    is_last_use,
    is_move_op,
    is_vector_copy,
    is_volatile,
    moved_bytes,
    spilled_lane,
)

WORD = 4
_FRAME_POINTER = STACK_POINTER + 1
_FEWEST_VGPRS_TO_SPILL = 56
"""A function is given at least 64 unless it asks for fewer, and a few of them are reserved."""
_MOST_UNFOLDED = 0.03
"""As a share of the instructions. Code from -O0 has more."""

_Sums = dict[int, tuple[int | None, int]]
"""For some registers, the frame's base, if any, and the constant that they hold the sum of."""


class Spill(NamedTuple):
    """A store of a register that is needed again later, or its reload."""

    is_store: bool
    is_lane: bool
    """Whether it is of an SGPR in a VGPR's lane."""
    size: int
    """In bytes of one lane."""


def find_spills(
    layout: Layout,
    function: FunctionSpan,
    segments: Segments,
    accesses: Mapping[int, StackSlot | None],
) -> dict[int, Spill | None]:
    """Return the spills and reloads by ascending index, given the ``stack_accesses``.

    An access of private memory that may or may not be one has the value ``None``.
    """
    code = _OwnCode(layout, segments)
    found: dict[int, Spill | None] = dict(_lane_spills(code, accesses))
    for cell, is_spill in _Frame(code, function, accesses).verdicts():
        for index in [*cell.stores, *cell.loads] if is_spill is not False else ():
            size = moved_bytes(layout.code.at(index))
            found[index] = Spill(index in cell.stores, False, size) if is_spill else None
    return dict(sorted(found.items()))


def frame_slots(
    layout: Layout, segments: Segments, accesses: Mapping[int, StackSlot | None]
) -> dict[int, StackSlot]:
    """Return the accesses of fixed places, with offsets that were put in a register added in."""
    return _OwnCode(layout, segments).frame_slots(accesses)


class _OwnCode:
    """A function's instructions, without what its callees do."""

    def __init__(self, layout: Layout, segments: Segments) -> None:
        self.layout, self.segments, self.at = layout, segments, cache(layout.code.at)

    def where(self, test: Callable[[str], bool]) -> list[int]:
        return indices_where(self.layout, self.segments, test)

    @cached_property
    def steps(self) -> dict[int, Footprint]:
        """By index, in reverse postorder."""
        steps: dict[int, Footprint] = {}
        for segment in self.segments.items:
            steps.update(enumerate(segment.steps, segment.start))
            if any(segment.callee):
                last = segment.start + len(segment.steps) - 1
                steps[last] = footprint(self.at(last), self.layout.settings(last, last + 1)[0])
        return steps

    @cached_property
    def written(self) -> int:
        return reduce(or_, (step.writes for step in self.steps.values()))

    @cached_property
    def makes_calls(self) -> bool:
        return any(any(segment.callee) for segment in self.segments.items)

    @cached_property
    def whole_wave(self) -> set[int]:
        """The instructions that run with the idle lanes switched on."""
        found = set()
        for index, step in self.steps.items():
            if step.writes & EXEC and enables_idle_lanes(self.at(index)):
                while (index := index + 1) in self.steps and not self.steps[index].writes & EXEC:
                    found.add(index)
                    if self.at(index).control is not Control.NONE:
                        break
        return found

    @cached_property
    def is_optimised(self) -> bool:
        """An optimiser folds small constants and copies into the moves and sums that use them."""
        moves = set(self.where(is_move_op))
        unfolded = 0
        for segment in self.segments.items:
            foldable = 0
            for index, step in enumerate(segment.steps, segment.start):
                if used := step.reads & foldable:
                    unfolded += used.bit_count() == 1 and index in self._arithmetic
                foldable &= ~(step.writes | used)
                if index in moves and is_foldable_move(self.at(index)):
                    foldable |= step.writes & (SGPRS | VGPRS)
        return unfolded < _MOST_UNFOLDED * len(self.steps)

    @cached_property
    def _arithmetic(self) -> set[int]:
        return set(self.where(lambda op: operation(op).unit in (Unit.SALU, Unit.VALU)))

    def frame_slots(self, accesses: Mapping[int, StackSlot | None]) -> dict[int, StackSlot]:
        slots = {i: slot for i, slot in accesses.items() if slot and slot.base in self._bases}
        if others := accesses.keys() - slots.keys():
            for index, sums in self._sums_at(others).items():
                if slot := self._resolved(index, sums):
                    slots[index] = slot
        return slots

    def _resolved(self, index: int, sums: _Sums) -> StackSlot | None:
        instruction = self.at(index)
        base, offset = None, instruction.offset
        for role, register in _address_registers(instruction).items():
            if (parts := self._sum_of(register, sums)) is None:
                return None
            # A buffer's scalar offset counts the bytes of a whole wave.
            scale = int(self.layout.code.wave_size[index]) or 32 if role == "soffset" else 1
            base, offset = base or parts[0], offset + parts[1] // scale
        return StackSlot(base, offset, moved_bytes(instruction))

    @cached_property
    def _bases(self) -> set[int | None]:
        """The registers that point at the frame: a kernel may have other uses for them."""
        bases: set[int | None] = {None, STACK_POINTER}
        for register in (_FRAME_POINTER, _FRAME_POINTER + 1):
            writers = [index for index, step in self.steps.items() if step.writes >> register & 1]
            is_copied = any(self.steps[index].reads >> STACK_POINTER & 1 for index in writers)
            if is_copied or [constant_sum(self.at(index)) for index in writers] == [(None, 0)]:
                bases.add(register)
        return bases

    def _sum_of(self, register: int | None, sums: _Sums) -> tuple[int | None, int] | None:
        return (register, 0) if register is None or register in self._bases else sums.get(register)

    def _sums_at(self, indices: set[int]) -> dict[int, _Sums]:
        """Return what is known of the address registers of some accesses, on all paths to each."""
        registers = {r for index in indices for r in _address_registers(self.at(index)).values()}
        tracked = sum(map(span, registers - self._bases))
        found: dict[int, _Sums] = {}
        incoming: dict[int, _Sums] = {root: {} for root in self.segments.roots}
        work = set(incoming)
        while work:
            work.remove(position := min(work))
            segment, sums = self.segments.items[position], incoming[position]
            for index, step in enumerate(segment.steps, segment.start):
                if index in indices:
                    found[index] = sums
                if changed := (step.writes | step.kills) & tracked:
                    sums = self._sums_after(index, changed, sums)
            for successor in segment.successors:
                merged = dict(incoming.get(successor, sums).items() & sums.items())
                if merged != incoming.get(successor):
                    incoming[successor] = merged
                    work.add(successor)
        return found

    def _sums_after(self, index: int, changed: int, sums: _Sums) -> _Sums:
        after = {register: parts for register, parts in sums.items() if not changed >> register & 1}
        if (added := constant_sum(self.at(index))) and (source := self._sum_of(added[0], sums)):
            after[changed.bit_length() - 1] = source[0], source[1] + added[1]
        return after


def _address_registers(instruction: Instruction) -> dict[str, int]:
    operands = ((role, instruction.operands.get(role)) for role in ("vaddr", "saddr", "soffset"))
    return {role: o.register for role, o in operands if o and o.register is not None}


@dataclass(slots=True, eq=False)
class _Cell:
    """Bytes of the frame that overlapping accesses join."""

    base: int | None
    start: int
    stop: int
    stores: dict[int, StackSlot] = field(default_factory=dict)
    loads: dict[int, StackSlot] = field(default_factory=dict)

    @property
    def stored_words(self) -> int:
        return sum(slot.size for slot in self.stores.values()) // WORD


class _Frame:
    """LLVM lays a frame out as arguments and saved registers, then locals, then spill slots."""

    def __init__(
        self, code: _OwnCode, function: FunctionSpan, accesses: Mapping[int, StackSlot | None]
    ) -> None:
        self._code, self._accesses = code, accesses
        self._kernel = code.layout.kernel_of(function) if accesses else None
        self._slots = code.frame_slots(accesses)

    def verdicts(self) -> Iterator[tuple[_Cell, bool | None]]:
        """Yield each cell, with whether it holds spills."""
        by_base: dict[int | None, list[_Cell]] = defaultdict(list)
        for cell in self._cells():
            if self._saves_for_caller(cell):
                yield cell, True
            else:
                by_base[cell.base].append(cell)
        for cells in by_base.values():
            yield from zip(cells, self._judged(cells), strict=True)

    def _judged(self, cells: list[_Cell]) -> Iterator[bool | None]:
        """Judge ascending cells: up to a local none is a spill slot, and from a spill on all."""
        locals_end = max((n + 1 for n, cell in enumerate(cells) if self._is_local(cell)), default=0)
        rest = cells[locals_end:]
        first = 0 if self._has_only_spills else self._first_counted(rest)
        is_above_spill = False
        yield from map(self._is_whole_wave, cells[:locals_end])
        for position, cell in enumerate(rest):
            is_spilled = self._is_whole_wave(cell) or self._is_reloaded(cell)
            # The first word may be the emergency slot, which lies below the locals.
            is_above_spill |= is_spilled and cell.start > 0
            yield is_spilled or is_above_spill or (None if first is None else position >= first)

    def _cells(self) -> list[_Cell]:
        cells: list[_Cell] = []
        for index, slot in sorted(self._slots.items(), key=lambda i: (i[1].base or 0, i[1].offset)):
            if not cells or cells[-1].base != slot.base or cells[-1].stop <= slot.offset:
                cells.append(_Cell(slot.base, slot.offset, slot.offset))
            cell = cells[-1]
            cell.stop = max(cell.stop, slot.offset + slot.size)
            is_store = operation(self._code.at(index).op).stores
            (cell.stores if is_store else cell.loads)[index] = slot
        return cells

    def _saves_for_caller(self, cell: _Cell) -> bool:
        return not self._saves.isdisjoint(cell.stores)

    @cached_property
    def _saves(self) -> set[int]:
        """The stores of what a function's caller left in registers or lanes that it must keep."""
        code, found = self._code, set[int]()
        if self._kernel:
            return found
        kept = VECTORS & ~calling_convention(code.layout.code.traits).clobbered
        written = 0
        for index, step in code.steps.items():
            data = step.reads & VECTORS if index in self._slots else 0
            if data and not data & written and (not data & ~kept or index in code.whole_wave):
                found.add(index)
            written |= step.writes
        return found

    def _is_local(self, cell: _Cell) -> bool:
        accesses = cell.stores | cell.loads
        if any(is_volatile(self._code.at(index)) for index in accesses):
            return True
        if self._is_whole_wave(cell):
            return False
        if not cell.loads and not self._code.is_optimised:
            # At -O0 a spill may never be reloaded, so only the arguments of calls stand out.
            return cell.base == STACK_POINTER and self._code.makes_calls
        return not (cell.stores and cell.loads) or any(s.size == 1 for s in accesses.values())

    def _is_whole_wave(self, cell: _Cell) -> bool:
        return not self._code.whole_wave.isdisjoint([*cell.stores, *cell.loads])

    def _is_reloaded(self, cell: _Cell) -> bool:
        return any(i in self._needless_loads or is_last_use(self._code.at(i)) for i in cell.loads)

    @cached_property
    def _needless_loads(self) -> set[int]:
        """The loads of what the block has just had in a register, which an optimiser would keep."""
        code, found = self._code, set[int]()
        flat_stores = set(code.where(_is_flat_store))
        for segment in code.segments.items if self._may_spill and code.is_optimised else ():
            known: set[StackSlot] = set()
            for index in range(segment.start, segment.start + len(segment.steps)):
                is_store = index in self._accesses and operation(code.at(index).op).stores
                if slot := self._slots.get(index):
                    if not is_store and slot in known:
                        found.add(index)
                    known.add(slot)
                elif is_store or index in flat_stores:
                    known.clear()
        return found

    @cached_property
    def _spill_count(self) -> int | None:
        """The words that all of a kernel's spill stores write, to memory or to AGPRs."""
        count = self._kernel.metadata.get(".vgpr_spill_count") if self._kernel else None
        return count if isinstance(count, int) else None

    def _first_counted(self, cells: list[_Cell]) -> int | None:
        """Return from which cell on the stores add up to the metadata's count."""
        left, first = self._spill_count, len(cells)
        if left is None or (left and self._code.written & AGPRS):
            return None
        while left > 0 and first:
            first -= 1
            left -= cells[first].stored_words
        return None if left else first

    @cached_property
    def _may_spill(self) -> bool:
        if self._spill_count is None:
            return (self._code.written & VGPRS).bit_count() >= _FEWEST_VGPRS_TO_SPILL
        return self._spill_count > 0

    @cached_property
    def _has_only_spills(self) -> bool:
        """An optimiser keeps a plain local in memory only if its address is needed."""
        return self._may_spill and self._code.is_optimised and not self._may_take_address()

    def _may_take_address(self) -> bool:
        code = self._code
        if self._kernel:
            # Its frame's addresses are plain numbers, so only their uses show.
            return (
                len(self._slots) < len(self._accesses)
                or code.makes_calls
                or bool(code.where(lambda op: operation(op).space is Space.FLAT))
            )
        pointers, frame = span(STACK_POINTER, 2), span(STACK_POINTER)
        for index, step in code.steps.items():
            if step.writes & pointers:
                frame |= step.writes & pointers if step.reads & frame else 0
            elif step.reads & frame and self._accesses.get(index) is None:
                return True
        return False


def _is_flat_store(op: str) -> bool:
    return operation(op).stores and operation(op).space is Space.FLAT


def _lane_spills(
    code: _OwnCode, accesses: Mapping[int, StackSlot | None]
) -> Iterator[tuple[int, Spill]]:
    """Yield the accesses of constant lanes in VGPRs that are never computed with."""
    writes = _constant_lanes(code, written=True)
    if not writes:
        return
    reads = _constant_lanes(code, written=False)
    moves = {i for i in code.whole_wave if i in accesses or is_vector_copy(code.at(i))}

    def computed_with(index: int, step: Footprint) -> tuple[int, int]:
        is_exempt = index in writes or index in reads or index in moves
        return 0 if is_exempt else step.reads & VECTORS, step.kills

    stores = {
        index: writes[index]
        for index, used in _carried(code, computed_with, writes, backward=True)
        if not used & code.steps[index].writes
    }

    def filled(index: int, step: Footprint) -> tuple[int, int]:
        return step.writes & VECTORS if index in stores or index in moves else 0, step.writes

    yield from ((index, Spill(True, True, WORD)) for index in stores)
    lanes = set(stores.values())
    for index, holders in _carried(code, filled, reads, backward=False):
        if holders & code.steps[index].reads and reads[index] in lanes:
            yield index, Spill(False, True, WORD)


def _constant_lanes(code: _OwnCode, *, written: bool) -> dict[int, int]:
    """Return the lane of each instruction that writes a constant one, or else reads it."""
    crossing = code.where(lambda op: operation(op).crosses_lanes)
    lanes = ((index, spilled_lane(code.at(index), written=written)) for index in crossing)
    return {index: lane for index, lane in lanes if lane is not None}


def _carried(
    code: _OwnCode,
    effect: Callable[[int, Footprint], tuple[int, int]],
    wanted: Container[int],
    *,
    backward: bool,
) -> Iterator[tuple[int, int]]:
    """Yield the registers that flow into some instructions; ``effect`` adds and removes them."""
    runs, generated, removed = [], [], []
    for segment in code.segments.items:
        indices = range(segment.start, segment.start + len(segment.steps))
        run = [(i, *effect(i, code.steps[i])) for i in (indices[::-1] if backward else indices)]
        added = dropped = 0
        for _, adds, drops in run:
            added, dropped = added & ~drops | adds, dropped | drops
        runs.append(run)
        generated.append(added)
        removed.append(dropped)
    incoming = solve(code.segments, generated, removed, {}, per_lane=0, backward=backward)
    for run, registers in zip(runs, incoming, strict=True):
        for index, adds, drops in run:
            if index in wanted:
                yield index, registers
            registers = registers & ~drops | adds
