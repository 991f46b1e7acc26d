"""Loads, stores, atomics and fences.

LLVM sees one lane, and would reorder two accesses that only other lanes tie together. So a store
has a fence of the wave's own scope on both sides, which costs no instruction.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from gfxflow.emulate.execution.memory import STACK_WINDOW
from gfxflow.machine import registers as reg
from gfxflow.machine.abi import SCRATCH_APERTURE_SHIFT
from gfxflow.machine.operations import Space
from gfxflow.machine.traits import Family
from gfxflow.raising.ir import IrValue, number, pointer_type, suffix_of
from gfxflow.raising.machines import STACK_APERTURE
from gfxflow.raising.refusals import LiftReason, Unraisable
from gfxflow.raising.registers import PRIVATE, BlockRegisters
from gfxflow.raising.values.evaluation import FunctionValues, StepValues
from gfxflow.raising.values.floats import TYPES
from gfxflow.semantics.assignments import Address, Atomic
from gfxflow.semantics.buffers import buffer_access, stack_resource
from gfxflow.semantics.coherence import Fence, Reach, is_coherent
from gfxflow.semantics.expressions import Expr, Op, constant
from gfxflow.semantics.floats import FloatFunction as F

STACK = IrValue(PRIVATE, "%stack")
_GLOBAL, _LDS = pointer_type(1), pointer_type(3)
_UPDATES = {Op.ADD: "add", Op.SUB: "sub", Op.AND: "and", Op.OR: "or", Op.XOR: "xor"}
_UPDATES |= {Op.SMIN: "min", Op.SMAX: "max", Op.UMIN: "umin", Op.UMAX: "umax"}
_AS_THE_HARDWARE_DOES = "".join(
    f", !amdgpu.{name} !{{}}"
    for name in ("no.fine.grained.memory", "no.remote.memory", "ignore.denormal.mode")
)
_VOLATILE = 1 << 31  # among a buffer intrinsic's flags
_ONE_FORMAT = Family.GFX900 | Family.UNIFIED  # of buffer resources


class StackUse(NamedTuple):
    exists: bool
    is_pointed_to: bool
    """Whether the function may make a flat address of it."""


class _Place(NamedTuple):
    pointer: IrValue
    allowed: IrValue = number(1, 1)


class BlockMemory:
    def __init__(
        self,
        shared: FunctionValues,
        registers: BlockRegisters,
        talks: bool,
        wave_size: int,
        stack: StackUse,
    ) -> None:
        self._shared, self._ir, self._registers = shared, shared.ir, registers
        self._talks, self._wave_size, self._stack = talks, wave_size, stack
        self._has_stored = self._has_loaded = True

    def fence(self, fence: Fence) -> None:
        order = "acq_rel" if fence.acquires and fence.releases else None
        order = order or ("acquire" if fence.acquires else "release")
        scope = ' syncscope("workgroup")' * (fence.reach is Reach.WORKGROUP)
        self._ir.do(f"fence{scope} {order}")
        if fence.releases and not scope and self._shared.gpu.traits.unified_vgprs:
            # LLVM 22 drops the wait for its write-back where no store is under way.
            self._ir.call("void", "amdgcn.s.waitcnt", number(0))

    def load(self, values: StepValues, address: Address, size: int) -> list[IrValue]:
        ir, count = self._ir, -(-size // 4)
        is_volatile = self._begin(values, address, stores=False)
        if operands := self._buffer_operands(values, address, size, is_volatile):
            kind, type = "struct" if address.record else "raw", _type_of(size)
            loaded = ir.call(type, f"amdgcn.{kind}.buffer.load.{suffix_of(type)}", *operands)
            return ir.unpacked(loaded, count) if count > 1 else [loaded]
        tail = ", align 1"
        if address.space is Space.SCALAR:
            # It asks for the scalar cache, which other workgroups' stores do not reach.
            tail = f", align {min(size, 4)}" + ", !amdgpu.noclobber !{}" * (not self._talks)

        def read(pointer: IrValue, type: str) -> IrValue:
            value = ir.value(type, f"load {'volatile ' * is_volatile}{type}, {pointer}{tail}")
            # A slot may be unset, and a scalar load would lose its mark if LLVM changed its type.
            is_frozen = pointer.type == PRIVATE or address.space is Space.SCALAR
            return ir.value(type, f"freeze {value}") if is_frozen else value

        places = self._places(values, address, size)
        if address.resource is None or places[0].pointer.type == PRIVATE:
            whole = read(places[0].pointer, _type_of(size))
            return ir.unpacked(whole, count) if count > 1 else [whole]
        type = _type_of(min(size, 4))
        words = (ir.only_if(allowed, partial(read, pointer, type)) for pointer, allowed in places)
        return [word for word in words if word]

    def store(self, values: StepValues, address: Address, words: list[IrValue]) -> None:
        ir, size = self._ir, sum(word.width for word in words) // 8
        is_volatile = self._begin(values, address, stores=True)
        if operands := self._buffer_operands(values, address, size, is_volatile):
            kind, data = "struct" if address.record else "raw", ir.packed(words)
            ir.call("void", f"amdgcn.{kind}.buffer.store.{suffix_of(data.type)}", data, *operands)
            return
        places = self._places(values, address, size)
        parts = words if len(places) > 1 else [ir.packed(words)]
        for (pointer, allowed), part in zip(places, parts, strict=True):
            text = f"store {'volatile ' * is_volatile}{part}, {pointer}, align 1"
            ir.only_if(allowed, partial(ir.do, text))

    def update(
        self, values: StepValues, atomic: Atomic, data: Expr, fresh: Callable[[], StepValues]
    ) -> list[IrValue]:
        """Return the words that memory held. ``fresh`` evaluates the atomic's function."""
        width = atomic.function.width
        operands = [values.value(part) for part in data.fields(width)]
        self._begin(values, atomic.address, stores=True)
        ((pointer, allowed),) = self._places(values, atomic.address, width // 8, whole=True)
        if pointer.type == PRIVATE:
            raise Unraisable(LiftReason.STACK, "it is an atomic on the stack")
        old = self._ir.only_if(
            allowed, lambda: self._atomic(pointer, atomic.function, operands, fresh)
        )
        assert old
        return self._registers.split(old)

    def _atomic(
        self, pointer: IrValue, function: Expr, data: list[IrValue], fresh: Callable[[], StepValues]
    ) -> IrValue:
        ir, args, type = self._ir, function.args, data[0].type
        order = 'syncscope("workgroup") acq_rel' if pointer.type == _LDS else "monotonic"

        def rmw(name: str, operand: IrValue) -> IrValue:
            text = f"atomicrmw {name} {pointer}, {operand} {order}{_AS_THE_HARDWARE_DOES}"
            return ir.cast("bitcast", ir.value(operand.type, text), type)

        def exchange(expected: IrValue, new: IrValue) -> IrValue:
            both = ir.value(
                f"{{{type}, i1}}", f"cmpxchg {pointer}, {expected}, {new} {order} monotonic"
            )
            return ir.value(type, f"extractvalue {both}, 0")

        if function.op is Op.ARGUMENT:
            return rmw("xchg", data[0])
        if function.op in _UPDATES and _numbers(args) == [0, 1]:
            return rmw(_UPDATES[function.op], data[0])
        sums = args if function.op is Op.CONCAT else (function,)
        is_sum = all(each.op is Op.FLOAT and each.value.function is F.ADD for each in sums)
        # Where the GPU lacks the sum, LLVM's own loop would flush as the kernel does.
        if is_sum and self._shared.floats.step.instruction.op in self._shared.gpu.ops:
            if pointer.type == _LDS:
                self._shared.floats.require_own_mode()
            element = TYPES[sums[0].value.result]
            typed = element if len(sums) == 1 else f"<{len(sums)} x {element}>"
            return rmw("fadd", ir.cast("bitcast", data[0], typed))
        if function.op is Op.SELECT and args[0].op is Op.EQ:
            match _numbers((*args[0].args, *args[1:])):
                case [0, int(expected), int(new), 0]:
                    return exchange(data[expected - 1], data[new - 1])

        # Any other function is tried until no other lane has come between.
        before, loop, done = ir.label, ir.name("retry"), ir.name("updated")
        guess, found = (IrValue(type, f"%{ir.name(name)}") for name in ("guess", "found"))
        ir.do(f"br label %{loop}")
        ir.start(loop)
        ir.do(f"{guess.text} = phi {type} [0, %{before}], [{found.text}, %{loop}]")
        values = fresh()
        values.arguments = [guess, *data]
        ir.do(f"{found.text} = freeze {exchange(guess, values.value(function))}")
        ir.do(f"br {ir.compare('icmp eq', found, guess)}, label %{done}, label %{loop}")
        ir.start(done)
        return found

    def _begin(self, values: StepValues, address: Address, *, stores: bool) -> bool:
        """Keep the access in its place, and return whether it must go past the caches."""
        if address.space is Space.SCRATCH or self._is_on_stack(values, address):
            return False
        if address.space is Space.SCALAR and not self._talks:
            return False  # its cache does not see the wave's stores anyway
        if self._has_stored or (stores and self._has_loaded):
            self._ir.do('fence syncscope("wavefront") seq_cst')
            self._has_loaded = False
        self._has_stored, self._has_loaded = stores, self._has_loaded or not stores
        if address.space is Space.LDS:
            return False
        # Where every store is seen by the whole device, one that others wait for has no mark.
        may_be_signal = stores and self._talks and not self._shared.source.keeps_stores_near
        return may_be_signal or is_coherent(values.step.instruction)

    def _is_on_stack(self, values: StepValues, address: Address) -> bool:
        source = self._shared.source
        if (
            address.space is not Space.BUFFER
            or source.architected_scratch
            or not self._stack.exists
        ):
            return False
        assert address.resource
        own = stack_resource(STACK_WINDOW, self._wave_size, source)
        words = [word.constant for word in values.words(address.resource)]
        if words == own and address.record is None:
            return True
        if all(words[n] in (None, own[n]) for n in (1, 3)):
            raise Unraisable(LiftReason.STACK, "whether its resource is the stack's is not known")
        return False

    def _buffer_operands(
        self, values: StepValues, address: Address, size: int, is_volatile: bool
    ) -> list[IrValue] | None:
        """Return those of LLVM's intrinsic, if the new target reads the resource as the old did."""
        old, new = self._shared.source.family, self._shared.gpu.traits.family
        if address.space is not Space.BUFFER or self._is_on_stack(values, address):
            return None
        if old is not new and (old | new) not in _ONE_FORMAT:
            return None
        assert address.resource
        offset = (address.index or constant(0)) + address.offset
        parts = filter(None, (address.record, offset, address.base))
        resource = self._ir.packed(values.words(address.resource))
        return [resource, *map(values.value, parts), number(_VOLATILE * is_volatile)]

    def _places(
        self, values: StepValues, address: Address, size: int, *, whole: bool = False
    ) -> list[_Place]:
        """A resource checks each word by itself, unless the access is to be ``whole``."""
        ir = self._ir
        if self._is_on_stack(values, address):
            if (values.value(address.base).constant or 0) % (4 * self._wave_size):
                raise Unraisable(LiftReason.STACK, "it reaches into another lane's stack")
            per_lane = address.base >> self._wave_size.bit_length() - 1
            offset = (address.index or constant(0)) + per_lane + address.offset
            return [_Place(self._in_stack(values.value(offset)))]
        if address.resource is not None:
            step = size if whole else min(size, 4)
            found = (
                buffer_access(address, at, step, self._shared.source) for at in range(0, size, step)
            )
            return [
                _Place(ir.cast("inttoptr", values.value(total), _GLOBAL), values.value(allowed))
                for total, allowed in found
            ]
        total = values.value(address.total())
        if address.space is Space.SCRATCH:
            self._check_stack()
            return [_Place(self._in_stack(total))]
        if address.space is Space.FLAT:
            return [_Place(self._flat(total))]
        return [_Place(ir.cast("inttoptr", total, _LDS if address.space is Space.LDS else _GLOBAL))]

    def _check_stack(self) -> None:
        if not self._stack.exists:
            raise Unraisable(LiftReason.STACK, "it uses a stack, and the kernel asks for none")
        if (
            self._registers.joined(self._registers.words(reg.FLAT_SCRATCH_LO, 2)).constant
            != STACK_WINDOW
        ):
            raise Unraisable(LiftReason.STACK, "flat_scratch may not point to the wave's stack")

    def _in_stack(self, offset: IrValue) -> IrValue:
        return self._ir.value(PRIVATE, f"getelementptr i8, {STACK}, {offset}")

    def _flat(self, address: IrValue) -> IrValue:
        ir, is_oldest = self._ir, self._shared.source.global_is_flat
        pointer = ir.cast("inttoptr", address, "ptr")
        if not (self._stack.exists and (self._stack.is_pointed_to or is_oldest)):
            return pointer
        if is_oldest:  # it reads the real aperture from memory
            is_private = ir.call("i1", "amdgcn.is.private", pointer)
        else:
            top = ir.binary("lshr", address, number(SCRATCH_APERTURE_SHIFT, 64))
            is_private = ir.compare(
                "icmp eq", top, number(STACK_APERTURE >> SCRATCH_APERTURE_SHIFT, 64)
            )
        own = ir.cast("addrspacecast", self._in_stack(ir.resized(address, 32)), "ptr")
        return ir.select(is_private, own, pointer)


def _type_of(size: int) -> str:
    return f"i{8 * size}" if size <= 4 else f"<{size // 4} x i32>"


def _numbers(arguments: Iterable[Expr]) -> list[int | None]:
    return [each.value if each.op is Op.ARGUMENT else None for each in arguments]
