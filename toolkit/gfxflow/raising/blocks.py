"""One block of machine code as IR, each instruction under a comment with its address and text."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from gfxflow.binary.records import printable
from gfxflow.flow.structure.layout import Layout
from gfxflow.isa.instruction import Control
from gfxflow.machine import registers as reg
from gfxflow.raising.data import ObjectData
from gfxflow.raising.ir import IrValue, number
from gfxflow.raising.memory import BlockMemory, StackUse
from gfxflow.raising.paths.habits import MemoryHabits
from gfxflow.raising.paths.reach import TO_CALLER
from gfxflow.raising.paths.steps import RaisedBlock, RaisedStep
from gfxflow.raising.refusals import LiftReason, Unraisable
from gfxflow.raising.registers import BlockRegisters
from gfxflow.raising.values.evaluation import FunctionValues, StepValues
from gfxflow.semantics.assignments import (
    Assignment,
    Atomic,
    Bytes,
    Event,
    GridBarrier,
    LaneMask,
    OneLane,
    ProgramCounter,
    Registers,
)
from gfxflow.semantics.coherence import Fence, Reach
from gfxflow.semantics.expressions import Op

END, RETURN, TRAP = "end", "return", "trap"
"""The labels of the blocks that a function may end in."""


class FunctionContext(NamedTuple):
    layout: Layout
    values: FunctionValues
    habits: MemoryHabits
    merging: Mapping[int, int]
    wave_size: int
    stack: StackUse
    data: ObjectData


def label_of(layout: Layout, block: int) -> str:
    if block == TO_CALLER:
        return RETURN
    return f"L{_address_of(layout, block):x}"


def _address_of(layout: Layout, block: int) -> int:
    return int(layout.code.address.item(layout.blocks.start.item(block)))


class BlockWriter:
    def __init__(self, context: FunctionContext, number: int, block: RaisedBlock) -> None:
        self._context, self._block, self._ir = context, block, context.values.ir
        self._ir.start(label_of(context.layout, number))
        self._registers = BlockRegisters(self._ir, context.wave_size, block.constants)
        self._memory = BlockMemory(
            context.values, self._registers, context.habits.talks, context.wave_size, context.stack
        )
        self._way: IrValue | None = None

    def write(self) -> None:
        layout, steps = self._context.layout, self._block.steps
        start, stop = steps[0].position, steps[-1].position + 1
        addresses = layout.code.address[start:stop].tolist()
        for step, address, text in zip(steps, addresses, layout.texts(start, stop), strict=True):
            try:
                self._step(step, address, printable(text))
            except Unraisable as refusal:
                raise refusal.at(step.position) from None
        self._registers.leave()
        self._end(steps[-1])

    def _step(self, step: RaisedStep, address: int, text: str) -> None:
        ir, registers, effects = self._ir, self._registers, step.effects
        registers.merging = self._context.merging[step.position]
        registers.prepare(effects)
        with registers.running(effects):
            ir.do(f"; {address:#x}: {text}")
            values, writes = self._values(step), []
            for each in effects.assignments:
                first = getattr(each.place, "first", None)
                ir.stem = f"{'t' if first is None else reg.register_name(first)}.{address:x}"
                writes += self._assign(values, each)
            registers.overwrite(effects.writes)
            for write in writes:
                write()
            if effects.fence:
                self._memory.fence(effects.fence)
            if reach := self._context.habits.releases.get(step.position):
                self._memory.fence(Fence(releases=True, acquires=False, reach=reach))
            for event in effects.events:
                self._happen(event, step)
        if effects.writes & reg.EXEC:
            registers.settle()

    def _values(self, step: RaisedStep) -> StepValues:
        context, code = self._context, self._context.layout.code
        after = code.address.item(step.position) + step.instruction.size
        pc = partial(context.data.address, self._ir, after)
        return StepValues(self._context.values, self._registers, step, self._memory.load, pc)

    def _assign(self, values: StepValues, assignment: Assignment) -> list[Callable[[], None]]:
        """Do what touches memory, and return the writes of registers, which come after all."""
        (place, value, is_masked), registers = assignment, self._registers
        first, words = 0, []
        match place:
            case Registers():
                first, words = place.first, values.words(value)
            case LaneMask():
                return [partial(registers.write_mask, place, values.value(value))]
            case OneLane(first, lane):
                parts = registers.word(first), values.value(lane), values.value(value)
                words = [self._context.values.lanes.with_lane(*parts)]
            case Bytes(address):
                self._memory.store(values, address, values.words(value))
            case Atomic(old=old):
                found = self._memory.update(
                    values, place, value, partial(self._values, values.step)
                )
                first, words = (old.first, found) if old else (0, [])
            case GridBarrier():
                gpu = self._context.values.gpu
                if values.step.instruction.op not in gpu.ops:
                    raise Unraisable(LiftReason.OPERATION, f"{gpu.target} has no such barrier")
                self._ir.call("void", "amdgcn.ds.gws.barrier", *values.words(value)[::-1])
            case ProgramCounter() if len(self._block.successors) > 1:
                is_branch = values.step.instruction.control is Control.CONDITIONAL
                assert value.op is Op.SELECT or not is_branch
                self._way = values.value(value.args[0] if is_branch else value)
        return [partial(registers.write, r, w, is_masked) for r, w in enumerate(words, first)]

    def _happen(self, event: Event, step: RaisedStep) -> None:
        ir, has_it = self._ir, step.instruction.op in self._context.values.gpu.ops
        is_split = has_it and len(step.effects.events) == 1
        if event is Event.SLEEP:
            ir.call("void", "amdgcn.s.sleep", number(1))
        elif event is Event.ARRIVE:
            self._memory.fence(Fence(releases=True, acquires=False, reach=Reach.WORKGROUP))
            # A wave may say only at the wait that it has arrived, if it is sure to get there.
            later = (each for each in self._block.steps if each.position >= step.position)
            if is_split:
                ir.call("void", "amdgcn.s.barrier.signal", number(-1))
            elif not any(Event.WAIT in each.effects.events for each in later):
                raise Unraisable(LiftReason.OPERATION, "the new GPU has no barrier in two parts")
        elif event is Event.WAIT:
            if is_split:
                ir.call("void", "amdgcn.s.barrier.wait", number(-1, 16))
            else:
                ir.call("void", "amdgcn.s.barrier")
            self._memory.fence(Fence(releases=False, acquires=True, reach=Reach.WORKGROUP))

    def _end(self, last: RaisedStep) -> None:
        ir, layout, ways = self._ir, self._context.layout, self._block.successors
        labels = [f"label %{label_of(layout, way)}" for way in ways]
        if Event.END in last.effects.events:
            ir.do(f"br label %{END}")
        elif not ways:
            ir.do(f"br label %{TRAP}")
        elif self._way is None:
            ir.do(f"br {labels[0]}")
        elif self._way.type == "i1":
            ir.do(f"br {self._way}, {', '.join(labels)}")
        else:
            old = ir.binary("sub", self._way, self._context.data.address(ir, 0))
            cases = [
                f"{number(_address_of(layout, way), 64)}, {label}"
                for way, label in zip(ways, labels, strict=True)
                if way != TO_CALLER
            ]
            otherwise = RETURN if TO_CALLER in ways else TRAP
            ir.do(f"switch {old}, label %{otherwise} [{' '.join(cases)}]")
