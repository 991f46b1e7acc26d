"""A kernel or a device function as one function of IR, with all that it calls inside."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache, partial, reduce
from operator import or_
from typing import NamedTuple

from gfxflow.binary.elf.image import Kernel
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.machine import registers as reg
from gfxflow.machine.abi import ARGUMENTS, DEFAULT_MODE
from gfxflow.raising.blocks import END, RETURN, TRAP, BlockWriter, FunctionContext, label_of
from gfxflow.raising.data import IMAGE, ObjectData
from gfxflow.raising.entries import KernelStart, attributes, function_constants
from gfxflow.raising.ir import IrValue, IrWriter, global_name, number
from gfxflow.raising.machines import Gpu
from gfxflow.raising.memory import STACK, StackUse
from gfxflow.raising.paths.habits import memory_habits
from gfxflow.raising.paths.merging import merging_writes
from gfxflow.raising.paths.reach import reached_blocks, trapping_blocks
from gfxflow.raising.paths.steps import Constants, RaisedBlock, RaisedStep, StepFinder
from gfxflow.raising.refusals import LiftReason, Unraisable
from gfxflow.raising.registers import slot_of, type_of
from gfxflow.raising.values.evaluation import FunctionValues, sees_stack_aperture
from gfxflow.raising.values.floats import FloatValues
from gfxflow.raising.values.lanes import LANE_NUMBER, LaneValues

_RESERVED = ("llvm.", "gfxflow.", "\x01")


class RaisedFunction(NamedTuple):
    name: str
    kernel: Kernel | None
    text: str
    declarations: Mapping[str, str]
    size: int
    """The bytes of the machine code that it stands for."""
    uses_data: bool


class Raiser:
    """Raises the functions of one object, for one GPU. Its methods raise `Unraisable`."""

    def __init__(self, layout: Layout, gpu: Gpu, code_read_as_data: frozenset[int]) -> None:
        self.layout, self.gpu, self.data = layout, gpu, ObjectData(layout, code_read_as_data)
        self._trapping = trapping_blocks(layout)
        self._finder = cache(partial(StepFinder, layout))

    def kernel(self, kernel: Kernel) -> RaisedFunction:
        start = KernelStart(kernel, self.layout.code.traits)
        start.check(self.gpu)
        entry = kernel.entries[-1]
        constants = start.constants()
        body = _Body(self, entry, kernel.wave_size, constants, start.granted, is_kernel=True)
        ir = body.ir
        if start.stack_bytes:
            ir.do(f"{STACK.text} = alloca [{start.stack_bytes} x i8], align 16, addrspace(5)")
        body.write(start.values(ir, body.read), has_stack=bool(start.stack_bytes), kept=0)
        ir.start(END)
        ir.do("ret void")
        head = f"protected amdgpu_kernel void {global_name(kernel.name)}({start.parameters()})"
        return body.finished(kernel.name, kernel, head, start.attributes(self.gpu))

    def function(self, function: FunctionSpan) -> RaisedFunction:
        """It takes the registers that it reads, and returns the result registers that it sets."""
        traits, lanes = self.layout.code.traits, self.layout.program.lanes_at(function.address)
        constants = function_constants(traits, lanes, DEFAULT_MODE)
        granted = reg.span(
            0, reg.VGPR0 + (reg.VGPR_COUNT if traits.vgpr_banks else reg.VGPR_BANK_SIZE)
        )
        body = _Body(self, function.address, lanes, constants, granted, is_kernel=False)
        ir, results = body.ir, body.written & ARGUMENTS
        given = {
            r: IrValue(type_of(r), f"%{reg.register_name(r)}.given")
            for r in reg.members(body.read | results)
            if r not in constants
        }
        body.write(given, has_stack=True, kept=results)
        ir.start(END)
        ir.call("void", "amdgcn.endpgm")
        ir.do("unreachable")
        ir.start(RETURN)
        result = IrValue(f"{{{', '.join(['i32'] * results.bit_count())}}}", "zeroinitializer")
        for n, register in enumerate(reg.members(results)):
            ir.stem = f"{reg.register_name(register)}.result"
            word = ir.value("i32", f"load i32, {slot_of(register)}")
            result = ir.value(result.type, f"insertvalue {result}, {word}, {n}")
        ir.do(f"ret {result}")
        parameters = (f"{v.type}{' inreg' * (r < reg.VGPR0)} {v.text}" for r, v in given.items())
        head = f"{result.type} {global_name(function.name)}({', '.join([str(STACK), *parameters])})"
        return body.finished(
            function.name, None, head, attributes(self.gpu, traits, lanes, DEFAULT_MODE)
        )

    def blocks(
        self, entry: int, lanes: int, constants: Constants, granted: int, is_kernel: bool
    ) -> dict[int, RaisedBlock]:
        self.data.check()
        if (first := self.layout.block_at(entry)) is None:
            raise Unraisable(LiftReason.LEAVES, f"no instruction starts at its entry, {entry:#x}")
        successors = reached_blocks(self.layout, first, self._trapping, is_kernel=is_kernel)
        blocks = self._finder(lanes).blocks(successors, constants, granted)
        for step in (step for block in blocks.values() for step in block.steps):
            if step.position in self.data.unlinked:
                raise Unraisable(LiftReason.RELOCATION, "it needs the linker first", step.position)
            if (step.effects.reads | step.effects.writes) & reg.VGPRS & ~granted:
                cause = "it names a VGPR that the kernel is not granted"
                raise Unraisable(LiftReason.DESCRIPTOR, cause, step.position)
        return blocks


class _Body:
    def __init__(
        self,
        raiser: Raiser,
        entry: int,
        lanes: int,
        constants: Constants,
        granted: int,
        *,
        is_kernel: bool,
    ) -> None:
        self._raiser, self._lanes, self._constants = raiser, lanes, constants
        self._blocks = raiser.blocks(entry, lanes, constants, granted, is_kernel)
        effects = {step.effects for step in self._steps()}
        masks = (reg.span(m.first, m.count) for each in effects for m in each.bit_reads)
        self.read = reduce(
            or_, [*masks, *(each.reads for each in effects)], reg.span(reg.EXEC_LO, lanes // 32)
        )
        self.written = reduce(or_, (each.writes for each in effects))
        self._used = self.read | self.written | reg.span(reg.FLAT_SCRATCH_LO, 2)
        self.ir = ir = IrWriter({})
        ir.start("entry")
        for register in reg.members(self._used):
            ir.do(f"{slot_of(register).text} = alloca {type_of(register)}, addrspace(5)")

    def _steps(self) -> Iterator[RaisedStep]:
        return (step for block in self._blocks.values() for step in block.steps)

    def write(self, given: Mapping[int, IrValue], *, has_stack: bool, kept: int) -> None:
        ir, raiser, layout, lanes = self.ir, self._raiser, self._raiser.layout, self._lanes
        ir.stem = "lane.low"
        below = ir.call("i32", "amdgcn.mbcnt.lo", number(-1), number(0))
        below = ir.call("i32", "amdgcn.mbcnt.hi", number(-1), below) if lanes == 64 else below
        ir.do(f"{LANE_NUMBER.text} = freeze {below}")
        for register in reg.members(self._used):
            unset = number(self._constants.get(register, 0), 1 if register == reg.SCC else 32)
            ir.do(f"store {given.get(register, unset)}, {slot_of(register)}")
        ir.do(f"br label %{label_of(layout, next(iter(self._blocks)))}")

        source, gpu = layout.code.traits, raiser.gpu
        floats = FloatValues(ir, source, gpu, self._constants[reg.MODE])
        hardware = (name for step in self._steps() for name in step.effects.hardware)
        context = FunctionContext(
            layout,
            FunctionValues(ir, source, gpu, floats, LaneValues(ir, source, gpu, lanes), {}),
            memory_habits(layout, self._blocks),
            merging_writes(self._blocks, lanes // 32, kept),
            lanes,
            StackUse(has_stack, any(map(sees_stack_aperture, hardware))),
            raiser.data,
        )
        for block in sorted(self._blocks):
            BlockWriter(context, block, self._blocks[block]).write()
        ir.start(TRAP)
        ir.call("void", "trap")
        ir.do("unreachable")

    def finished(
        self, name: str, kernel: Kernel | None, head: str, named: Mapping[str, str]
    ) -> RaisedFunction:
        if name.startswith(_RESERVED):
            raise Unraisable(LiftReason.COMPILER, "its name is one that IR keeps for itself")
        listed = " ".join(f'"{key}"="{value}"' for key, value in named.items())
        body = "\n".join(self.ir.lines)
        text = f"define {head} convergent nounwind null_pointer_is_valid {listed} {{\n{body}\n}}\n"
        size = sum(step.instruction.size for step in self._steps())
        return RaisedFunction(name, kernel, text, self.ir.declarations, size, IMAGE in body)
