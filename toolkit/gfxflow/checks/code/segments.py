"""`scratch-overflow` and `kernarg-overflow`: constant addresses outside a kernel's segments."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial

import numpy as np

from gfxflow.binary.elf.image import Kernel
from gfxflow.binary.records import signed
from gfxflow.checks.code.mistakes import Mistake
from gfxflow.checks.code.region import Region
from gfxflow.checks.code.registers import Written
from gfxflow.errors import Severity
from gfxflow.isa.hazards.kinds import Kind, stack_kinds
from gfxflow.isa.instruction import Instruction
from gfxflow.machine import registers as reg
from gfxflow.machine.operations import Space
from gfxflow.semantics.assignments import Address, Bytes, Registers
from gfxflow.semantics.expressions import Expr, Op
from gfxflow.semantics.meaning import plain_meaning
from gfxflow.semantics.modes import Setting

_FURTHEST_CONSTANT = 8  # instructions from an offset's move to its use
_WIDEST_ACCESS = 16


def overflows(region: Region, written: Written, kernels: Sequence[Kernel]) -> Iterator[Mistake]:
    """Only a kernel's own code is looked at, as a callee's frame has no constant place."""
    scalar = region.where(region.of_kind(Kind.SMEM) & region.of_kind(Kind.LOADS))
    private = region.where(region.of_kind(stack_kinds(region.traits)))
    for kernel in kernels:
        if (function := region.layout.function_starting.get(kernel.entry)) is None:
            continue
        bounds = [function.start - region.first, function.stop - region.first]
        own = _Kernel(region, written, kernel)
        for indices, check in ((scalar, own.check_argument), (private, own.check_scratch)):
            some = indices[slice(*indices.searchsorted(bounds))]
            for index, block in zip(some.tolist(), region.block_of(some).tolist(), strict=True):
                if found := check(index, block):
                    code, fault = found
                    yield Mistake(
                        index, code, Severity.ERROR, partial(_message, region, index, fault)
                    )


class _Kernel:
    def __init__(self, region: Region, written: Written, kernel: Kernel) -> None:
        self._region, self._written, descriptor = region, written, kernel.descriptor
        self._setting = Setting(region.traits, kernel.wave_size)
        places = descriptor.user_sgpr_places
        self._pointer = places.get("kernarg_segment_ptr")
        self._resource = places.get("private_segment_buffer")
        self._arguments = _size(
            kernel.metadata, ".kernarg_segment_size", descriptor["KERNARG_SIZE"]
        )
        fixed = descriptor["PRIVATE_SEGMENT_FIXED_SIZE"]
        self._scratch = _size(kernel.metadata, ".private_segment_fixed_size", fixed)
        self._has_scratch = descriptor["ENABLE_PRIVATE_SEGMENT"]
        self._may_grow = kernel.has_dynamic_stack

    def check_argument(self, index: int, block: int) -> tuple[str, str] | None:
        """Compilers widen loads, so one may run over the end if it starts inside."""
        if self._pointer is None or not self._arguments:
            return None
        region, pair = self._region, reg.span(self._pointer, 2)
        if not (reads := region.reads[region.cases[index]]) & pair:
            return None
        if reads == pair and 0 <= region.at(index).offset < self._arguments:
            return None
        address, _ = _access(region.at(index), self._setting)
        if not (address and not address.resource and _register(address.base) == self._pointer):
            return None
        if (added := self._constant(address.index, index, block)) is None:
            return None
        start = address.offset + added * address.scale
        if 0 <= start < self._arguments or self._written.before(index, block) & pair:
            return None
        return "kernarg-overflow", f"byte {start} of the arguments, which have {self._arguments}"

    def check_scratch(self, index: int, block: int) -> tuple[str, str] | None:
        region = self._region
        is_buffer = region.kinds[region.cases[index]] & Kind.BUFFER.value
        if is_buffer:
            # A kernel adds its wave's offset to the resource's address, and leaves the rest.
            layout = 0 if self._resource is None else reg.span(self._resource + 2, 2)
            if not region.reads[region.cases[index]] & layout:
                return None
        elif self._has_scratch and self._is_well_inside(index):
            return None
        address, size = _access(region.at(index), self._setting)
        if is_buffer and not (address and _register(address.resource) == self._resource):
            return None
        fault = None
        if not self._has_scratch:
            fault = "scratch memory, which the descriptor does not enable"
        elif address and not (address.index or address.record or self._may_grow):
            base = self._constant(address.base, index, block)
            if base is not None and not (is_buffer and base % self._setting.wave_size):
                start = address.offset + (base // self._setting.wave_size if is_buffer else base)
                if not 0 <= start <= self._scratch - size:
                    fault = (
                        f"bytes {start} to {start + size - 1} of scratch, which has {self._scratch}"
                    )
        if not fault or (is_buffer and self._written.before(index, block) & layout):
            return None
        return "scratch-overflow", fault

    def _is_well_inside(self, index: int) -> bool:
        """Most are, and that is quicker to see than their address."""
        has_base = self._region.reads[self._region.cases[index]] & reg.SGPRS
        return not has_base and 0 <= self._region.at(index).offset <= self._scratch - _WIDEST_ACCESS

    def _constant(self, part: Expr | None, index: int, block: int) -> int | None:
        """Return a part of an address if it is a constant, or has just been set to one."""
        region = self._region
        if part is not None and (register := _register(part)) is not None:
            start = max(region.starts.item(block), index - _FURTHEST_CONSTANT)
            writers = np.flatnonzero(region.writes[region.cases[start:index]] >> register & 1)
            if not len(writers):
                return None
            meaning = plain_meaning(region.at(start + writers.item(-1)), self._setting)
            part = next(
                (a.value for a in meaning.assignments if a.place == Registers(register)), part
            )
        if part is None:
            return 0
        return None if part.constant is None else signed(part.constant, part.width)


def _size(metadata: Mapping[str, object], key: str, described: int) -> int:
    """Where the two differ, that has a finding of its own."""
    size = metadata.get(key)
    return max(size, described) if isinstance(size, int) else described


def _register(part: Expr | None) -> int | None:
    return int(part.value) if part is not None and part.op is Op.READ else None


@lru_cache(maxsize=1 << 12)
def _access(instruction: Instruction, setting: Setting) -> tuple[Address | None, int]:
    """Return where an instruction loads or stores, and how many bytes."""
    for place, value, _ in plain_meaning(instruction, setting).assignments:
        if isinstance(place, Bytes):
            return place.address, value.width // 8
        for part in value.parts():
            if part.op is Op.LOAD and part.value.space is not Space.LDS:
                return part.value, part.width // 8
    return None, 0


def _message(region: Region, index: int, fault: str) -> str:
    return f"`{region.text(index)}` uses {fault}"
