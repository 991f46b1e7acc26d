"""How a function starts: its signature, its attributes, and what its registers hold."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import NamedTuple

from gfxflow.binary.elf.image import Kernel
from gfxflow.binary.records import align_up
from gfxflow.emulate.execution.memory import STACK_WINDOW
from gfxflow.machine import registers as reg
from gfxflow.machine.abi import DYNAMIC_STACK_BYTES, GROUP_X, GROUP_YZ, WAVE_INFO, WORK_ITEM_ID_BITS
from gfxflow.machine.traits import Traits
from gfxflow.raising.ir import IrValue, IrWriter, number, pointer_type
from gfxflow.raising.machines import Gpu
from gfxflow.raising.paths.steps import Constants
from gfxflow.raising.refusals import LiftReason, Unraisable
from gfxflow.semantics.buffers import stack_resource
from gfxflow.semantics.floats import FloatFormat, FloatMode

_CONSTANT = pointer_type(4)
_POINTERS = {"dispatch_ptr": "dispatch", "queue_ptr": "queue"}
_POINTERS |= {"kernarg_segment_ptr": "kernarg.segment"}
_AXES = "xyz"
_BLOCK_SIZES = 4  # their place in the dispatch packet
_SCALARS = reg.span(0, reg.VGPR0)


class KernelStart(NamedTuple):
    kernel: Kernel
    traits: Traits

    @property
    def stack_bytes(self) -> int:
        descriptor = self.kernel.descriptor
        more = DYNAMIC_STACK_BYTES * self.kernel.has_dynamic_stack
        size = align_up(descriptor["PRIVATE_SEGMENT_FIXED_SIZE"] + more, 16)
        return size * descriptor["ENABLE_PRIVATE_SEGMENT"]

    @property
    def granted(self) -> int:
        descriptor = self.kernel.descriptor
        count = (
            min(descriptor.vgprs, descriptor.first_agpr)
            if self.traits.unified_vgprs
            else descriptor.vgprs
        )
        return _SCALARS | reg.span(reg.VGPR0, count)

    def check(self, gpu: Gpu) -> None:
        kernel, descriptor = self.kernel, self.kernel.descriptor
        if kernel.wave_size not in gpu.traits.wave_sizes:
            cause = f"it is built for wave{kernel.wave_size}, which {gpu.target} does not run"
            raise Unraisable(LiftReason.WAVE_SIZE, cause)
        if (lds := descriptor["GROUP_SEGMENT_FIXED_SIZE"]) > (most := gpu.traits.lds_per_workgroup):
            cause = f"it has {lds:,} bytes of LDS, and {gpu.target} has {most:,}"
            raise Unraisable(LiftReason.LDS, cause)
        if descriptor.mode_register & 0xF or descriptor["FP16_OVFL"]:
            raise Unraisable(LiftReason.MODE, "LLVM cannot start a kernel in its rounding mode")
        is_told = ".kernarg_segment_size" in kernel.metadata and not kernel.metadata.get(".args")
        if descriptor["ENABLE_SGPR_KERNARG_SEGMENT_PTR"] and not (kernel.segment_size or is_told):
            cause = "it takes arguments, and does not say how many bytes (.amdhsa_kernarg_size)"
            raise Unraisable(LiftReason.DESCRIPTOR, cause)
        if any(kernel.metadata.get(".cluster_dims") or ()):
            raise Unraisable(LiftReason.HARDWARE, "it is launched in clusters")

    def parameters(self) -> str:
        """The arguments stay one block of bytes, the hidden ones among them."""
        size = self.kernel.segment_size
        return f"{_CONSTANT} byref([{size} x i8]) align 16 %arguments" if size else ""

    def constants(self) -> Constants:
        descriptor, traits = self.kernel.descriptor, self.traits
        places, known = descriptor.user_sgpr_places, {reg.MODE: descriptor.mode_register}
        if (first := places.get("private_segment_buffer")) is not None:
            known |= enumerate(stack_resource(STACK_WINDOW, self.kernel.wave_size, traits), first)
        first = (
            reg.FLAT_SCRATCH_LO if traits.architected_scratch else places.get("flat_scratch_init")
        )
        if first is not None:
            known |= enumerate(_words_of(STACK_WINDOW), first)
        if (first := places.get("private_segment_size")) is not None:
            known[first] = self.stack_bytes
        if not traits.architected_scratch:  # each wave's stack has the same address
            last = descriptor["USER_SGPR_COUNT"] + len(descriptor.system_sgprs)
            known[last - descriptor["ENABLE_PRIVATE_SEGMENT"]] = 0
        return known

    def values(self, ir: IrWriter, read: int) -> dict[int, IrValue]:
        """Return what the hardware gives the registers, of those that are ever ``read``."""
        found: dict[int, IrValue] = {}

        def give(register: int, make: Callable[[], IrValue], count: int = 1) -> None:
            if read & reg.span(register, count):
                ir.stem = f"{reg.register_name(register)}.start"
                found.update(enumerate(ir.unpacked(make(), count), register))

        # From here on all the lanes run, those past the workgroup's end too.
        launched, lanes = ir.call("i1", "amdgcn.init.whole.wave"), f"i{self.kernel.wave_size}"
        mask = ir.call(lanes, f"amdgcn.ballot.{lanes}", launched)
        found.update(enumerate(ir.unpacked(mask, self.kernel.wave_size // 32), reg.EXEC_LO))
        for register, make, count in self._scalars(ir):
            give(register, make, count)
        axes = range(min(self.kernel.descriptor["ENABLE_VGPR_WORKITEM_ID"] + 1, len(_AXES)))
        if self.traits.packed_workitem_ids:
            give(
                reg.VGPR0,
                lambda: _fields(ir, {WORK_ITEM_ID_BITS * n: _id(ir, "workitem", n) for n in axes}),
            )
        for axis in () if self.traits.packed_workitem_ids else axes:
            give(reg.VGPR0 + axis, partial(_id, ir, "workitem", axis))
        return found

    def _scalars(self, ir: IrWriter) -> Iterator[tuple[int, Callable[[], IrValue], int]]:
        descriptor = self.kernel.descriptor
        for name, first in descriptor.user_sgpr_places.items():
            if name in _POINTERS:
                yield first, partial(_address, ir, _POINTERS[name]), 2
            elif name == "dispatch_id":
                yield first, partial(ir.call, "i64", "amdgcn.dispatch.id"), 2
        first = sum(descriptor.user_sgprs.values())
        for n in range(descriptor["KERNARG_PRELOAD_SPEC_LENGTH"]):
            offset = 4 * (descriptor["KERNARG_PRELOAD_SPEC_OFFSET"] + n)
            yield first + n, partial(_load, ir, "kernarg.segment", offset, "i32"), 1
        if self.traits.workgroup_ids_in_ttmps:
            yield GROUP_YZ, lambda: _fields(ir, {0: _group(ir, 1), 16: _group(ir, 2)}), 1
            yield WAVE_INFO, lambda: _fields(ir, {25: self._wave(ir), 30: number(1)}), 1
            yield GROUP_X, partial(_group, ir, 0), 1
            return
        for register, name in enumerate(descriptor.system_sgprs, descriptor["USER_SGPR_COUNT"]):
            if name.startswith("workgroup_id"):
                yield register, partial(_group, ir, _AXES.index(name[-1])), 1
            elif name == "workgroup_info":
                yield register, partial(self._workgroup_info, ir), 1

    def _wave(self, ir: IrWriter) -> IrValue:
        """Return the wave's number in its workgroup."""
        item = _id(ir, "workitem", 2)
        for axis in (1, 0):
            item = ir.binary(
                "add", ir.binary("mul", item, _side(ir, axis)), _id(ir, "workitem", axis)
            )
        first = ir.overloaded("amdgcn.readlane", item, number(0))
        return ir.binary("udiv", first, number(self.kernel.wave_size))

    def _workgroup_info(self, ir: IrWriter) -> IrValue:
        wave, lanes = self._wave(ir), self.kernel.wave_size
        items = ir.binary("mul", ir.binary("mul", _side(ir, 0), _side(ir, 1)), _side(ir, 2))
        waves = ir.binary("udiv", ir.binary("add", items, number(lanes - 1)), number(lanes))
        is_first = ir.resized(ir.compare("icmp eq", wave, number(0)), 32)
        return _fields(ir, {0: waves, 20: wave, 31: is_first})

    def attributes(self, gpu: Gpu) -> dict[str, str]:
        kernel = self.kernel
        # LLVM takes a workgroup of one work-item to have no other lanes.
        most = max(kernel.largest_block, kernel.wave_size)
        keeps_pairs = bool(kernel.descriptor["WGP_MODE"])
        return {
            **attributes(
                gpu, self.traits, kernel.wave_size, kernel.descriptor.mode_register, keeps_pairs
            ),
            "amdgpu-flat-work-group-size": f"1,{most}",
            "amdgpu-lds-size": str(kernel.descriptor["GROUP_SEGMENT_FIXED_SIZE"]),
            "amdgpu-implicitarg-num-bytes": "0",
            "amdgpu-cluster-dims": "0,0,0",
        }


def function_constants(traits: Traits, wave_size: int, mode: int) -> Constants:
    """Return those of a device function, whose caller has set the stack up."""
    known = {reg.MODE: mode} | dict(enumerate(_words_of(STACK_WINDOW), reg.FLAT_SCRATCH_LO))
    if not traits.architected_scratch:
        known |= enumerate(stack_resource(STACK_WINDOW, wave_size, traits))
    return known


def attributes(
    gpu: Gpu, source: Traits, wave_size: int, mode: int, keeps_pairs: bool = True
) -> dict[str, str]:
    """Unless it ``keeps_pairs`` of compute units, a workgroup shares one cache, as on CDNA."""
    features = [f"{feature[-1]}{feature[:-1]}" for feature in gpu.target.features]
    features += [
        f"+wavefrontsize{wave_size}",
        *["+cumode"] * (gpu.traits.paired_units > keeps_pairs),
    ]
    single, others = (
        FloatMode.of(mode, each, source) for each in (FloatFormat.F32, FloatFormat.F64)
    )
    found = {"target-cpu": gpu.target.processor, "target-features": ",".join(features)}
    for name, each in (("denormal-fp-math", others), ("denormal-fp-math-f32", single)):
        sides = each.flushes_outputs, each.flushes_inputs
        found[name] = ",".join("preserve-sign" if flushes else "ieee" for flushes in sides)
    if gpu.traits.ieee_mode:
        found["amdgpu-ieee"] = str(single.signals).lower()
        found["amdgpu-dx10-clamp"] = str(single.clamps_nan).lower()
    return found


def _words_of(address: int) -> tuple[int, int]:
    return address & 0xFFFFFFFF, address >> 32


def _id(ir: IrWriter, kind: str, axis: int) -> IrValue:
    return ir.call("i32", f"amdgcn.{kind}.id.{_AXES[axis]}")


def _group(ir: IrWriter, axis: int) -> IrValue:
    return _id(ir, "workgroup", axis)


def _address(ir: IrWriter, name: str) -> IrValue:
    return ir.cast("ptrtoint", ir.call(_CONSTANT, f"amdgcn.{name}.ptr"), "i64")


def _load(ir: IrWriter, name: str, offset: int, type: str) -> IrValue:
    base = ir.call(_CONSTANT, f"amdgcn.{name}.ptr")
    return ir.value(
        type, f"load {type}, {ir.value(_CONSTANT, f'getelementptr i8, {base}, i32 {offset}')}"
    )


def _side(ir: IrWriter, axis: int) -> IrValue:
    return ir.resized(_load(ir, "dispatch", _BLOCK_SIZES + 2 * axis, "i16"), 32)


def _fields(ir: IrWriter, parts: dict[int, IrValue]) -> IrValue:
    shifted = (ir.binary("shl", part, number(low)) for low, part in parts.items())
    return reduce(partial(ir.binary, "or"), shifted)
