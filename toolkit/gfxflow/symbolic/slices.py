"""The bitwise instructions of a block, and the instructions that feed them."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from gfxflow.flow.structure.layout import Layout
from gfxflow.isa.instruction import AccessKind, Instruction
from gfxflow.machine.registers import (
    EVERYTHING,
    EXEC,
    EXEC_HI,
    EXEC_LO,
    MODE,
    SCC,
    VECTORS,
    members,
    span,
)
from gfxflow.semantics.assignments import Assignment, LaneMask, Meaning, OneLane, Registers
from gfxflow.semantics.expressions import Expr, Op, unknown
from gfxflow.semantics.footprint import footprint
from gfxflow.semantics.meaning import plain_meaning
from gfxflow.semantics.modes import Setting
from gfxflow.semantics.rules.bitwise import bitwise_ops, comparison_ops
from gfxflow.symbolic.evaluation.logic import BITWISE, as_table
from gfxflow.symbolic.evaluation.outcome import Subject

_MODE = span(MODE)
_ANY_BIT = unknown(1)
_MOVING_BITS = frozenset({Op.EXTRACT, Op.ZEXT, Op.SEXT})
_SOURCES = frozenset({Op.READ, Op.CONSTANT, Op.HARDWARE, Op.UNKNOWN})
_BEYOND_REGISTERS = frozenset({Op.LOAD, Op.MASK_BIT, Op.IN_LANE, Op.FIRST_LANE})


class Bitwise(IntEnum):
    """How much of what an instruction does is bitwise."""

    NO = 0
    PARTLY = 1  # it shifts or loads first; a block with only these has no chain
    WHOLLY = 2


@dataclass(frozen=True, slots=True, eq=False)
class SliceStep:
    """The part of an instruction's meaning that is wanted."""

    meaning: Meaning
    mnemonic: str
    bitwise: Bitwise
    writes: int
    """The set of registers that the whole instruction may write."""


class _Demand(NamedTuple):
    """The sets of registers that later steps read."""

    registers: int
    in_idle_lanes: int = 0
    """The vector registers among them that are read in lanes which exec does not enable now."""
    as_masks: int = 0
    """The scalar registers of which this lane's bit is read."""


class _Effect(NamedTuple):
    step: SliceStep
    demand: _Demand
    kills: int
    loads: bool


class Slicer:
    """Works on the blocks within ``[start, stop)``, and decodes only what it needs of them."""

    def __init__(self, layout: Layout, start: int, stop: int) -> None:
        accesses = layout.code.accesses(start, stop)
        self._modes, self._start, self._ids = layout.modes, start, accesses.ids
        self._is_candidate = np.isin(accesses.ops, bitwise_ops(layout.code.op_names))
        self._is_candidate &= ~accesses.owners_writing(EXEC_LO)
        self._compares = np.isin(accesses.ops, comparison_ops(layout.code.op_names)).tolist()
        # For each instruction, the index after the last candidate up to it.
        marked = np.where(self._is_candidate[self._ids], np.arange(start + 1, stop + 1), 0)
        self._ends = np.maximum.accumulate(marked)
        self._writes = [0] * accesses.owners
        owners, firsts, counts, _, kinds, _ = (column.tolist() for column in accesses.writes)
        indexed = AccessKind.INDEXED
        for owner, first, count, kind in zip(owners, firsts, counts, kinds, strict=True):
            self._writes[owner] |= EVERYTHING if kind == indexed else span(first, count)
        self._effects: dict[object, _Effect] = {}

    def trimmed(self, start: int, stop: int) -> range:
        """Return a block up to its last instruction that may be bitwise."""
        return range(start, self._ends.item(stop - 1 - self._start))

    def key(self, subject: Subject, block: range) -> object:
        """Return what is equal for two blocks that do the same."""
        modes, here = self._modes, slice(block.start, block.stop)
        ids = self._ids[block.start - self._start : block.stop - self._start]
        mode = modes and (modes.value[here].tobytes(), modes.unknown[here].tobytes())
        return ids.tobytes(), subject.wave_size, mode

    def slice(self, subject: Subject, block: range) -> dict[int, SliceStep]:
        """Return the steps that bear on a block's chains, by ascending offset into it."""
        ids = self._ids[block.start - self._start : block.stop - self._start]
        candidates = self._is_candidate[ids].tolist()
        settings = subject.settings(block.start, block.stop)
        # The columns name registers as encoded. And what a load gives depends on all before it.
        takes_all = bool(self._modes) and any(setting.mode.possible for setting in settings)
        needed, idle, masks = _MODE, 0, 0
        steps: dict[int, SliceStep] = {}
        for offset, id in reversed(list(enumerate(ids.tolist()))):
            writes, is_candidate = self._writes[id], candidates[offset]
            if takes_all:
                needed = idle = masks = writes = EVERYTHING
            elif writes & EXEC and needed & VECTORS:
                needed, idle, masks = needed | EXEC, idle | needed & VECTORS, masks | EXEC
            if not (is_candidate or writes & needed):
                continue
            if self._compares[id] and not writes & masks and subject.wave_size_is_known:
                steps[offset], needed = _any_mask(writes), needed & ~writes
                continue
            key = id, settings[offset], writes & needed, writes & idle, writes & masks
            if (effect := self._effects.get(key)) is None:
                instruction = subject.code.at(block.start + offset)
                written = footprint(instruction, key[1]).writes if takes_all else writes
                effect = _effect(instruction, key[1], written, _Demand(*key[2:]), is_candidate)
                self._effects[key] = effect
            if effect.step.bitwise or writes & needed:
                steps[offset], demand, kills, loads = effect
                needed = needed & ~kills | demand.registers
                idle, masks = idle | demand.in_idle_lanes, masks & ~kills | demand.as_masks
                takes_all |= loads
        if all(step.bitwise is not Bitwise.WHOLLY for step in steps.values()):
            return {}
        return dict(reversed(steps.items()))


@cache
def _any_mask(registers: int) -> SliceStep:
    """Stand in for a comparison of which no lane's outcome is wanted."""
    mask = LaneMask(next(members(registers)), registers.bit_count())
    return SliceStep(Meaning((Assignment(mask, _ANY_BIT),)), "a comparison", Bitwise.NO, registers)


def _effect(
    instruction: Instruction, setting: Setting, writes: int, later: _Demand, is_candidate: bool
) -> _Effect:
    """Cut an instruction's meaning down to what is bitwise, or is read later."""
    meaning = plain_meaning(instruction, setting)
    kept, kills, bitwise = [], 0, Bitwise.NO
    for place, value, masked in meaning.assignments:
        if isinstance(place, Registers | LaneMask):
            written, how = span(place.first, place.count), Bitwise.NO
            if is_candidate and place.first not in (EXEC_LO, EXEC_HI, SCC):
                bitwise = max(bitwise, how := _how_bitwise(value))
            if not (how or written & later.registers):
                continue
            if isinstance(place, Registers):
                masked = masked and bool(written & later.in_idle_lanes)
            elif not written & later.as_masks:
                value, masked = _ANY_BIT, False
            kills |= written & ~later.in_idle_lanes
        kept.append(Assignment(place, value, masked))
    demand, loads = _demand_of(kept)
    if later.as_masks:
        demand = demand._replace(as_masks=demand.as_masks | demand.registers & ~VECTORS)
    step = SliceStep(Meaning(tuple(kept), *meaning[1:]), instruction.mnemonic, bitwise, writes)
    return _Effect(step, demand, kills, loads)


def _demand_of(assignments: list[Assignment]) -> tuple[_Demand, bool]:
    """Return what some assignments read of the registers, and whether they read memory."""
    reads, uses_masks, crosses_lanes, loads = 0, False, False, False
    work: list[Expr] = []
    for place, value, masked in assignments:
        work.append(value)
        uses_masks |= masked and value.op is not Op.UNKNOWN
        if isinstance(place, OneLane):
            reads, crosses_lanes = reads | span(place.register), True
            work.append(place.lane)
    masks = EXEC if uses_masks else 0
    for expr in work:
        work += expr.args
        if expr.op is Op.READ:
            reads |= _registers_of(expr)
        elif expr.op in _BEYOND_REGISTERS:
            loads |= expr.op is Op.LOAD
            crosses_lanes |= expr.op in (Op.IN_LANE, Op.FIRST_LANE)
            if expr.op is Op.MASK_BIT and expr.args[0].op is Op.READ:
                masks |= _registers_of(expr.args[0])
    idle = reads & VECTORS if crosses_lanes else 0
    masks |= EXEC if crosses_lanes else 0
    return _Demand(reads | masks, idle, masks), loads


def _registers_of(read: Expr) -> int:
    return span(read.value, max(read.width // 32, 1))


def _how_bitwise(value: Expr) -> Bitwise:
    if value.op is Op.INSERT:
        part = value.args[1]
        return Bitwise.WHOLLY if _is_source(part) else max(_how_bitwise(part), Bitwise.PARTLY)
    if value.op not in BITWISE:
        return Bitwise.NO
    return Bitwise.WHOLLY if all(map(_is_source, as_table(value)[1])) else Bitwise.PARTLY


def _is_source(expr: Expr) -> bool:
    return _is_source(expr.args[0]) if expr.op in _MOVING_BITS else expr.op in _SOURCES
