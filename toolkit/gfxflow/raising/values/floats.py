"""The floating-point operators, under the modes that the function is compiled for."""

from __future__ import annotations

from functools import cache, partial

import numpy as np

from gfxflow.emulate.arithmetic.rounding import as_bits, dtype_named, layout_of
from gfxflow.machine.hardware_registers import MODE_REGISTER
from gfxflow.machine.traits import Family, Traits
from gfxflow.raising.ir import PURE, IrValue, IrWriter, number, pointer_type, suffix_of
from gfxflow.raising.machines import Gpu
from gfxflow.raising.paths.steps import RaisedStep
from gfxflow.raising.refusals import LiftReason, Unraisable
from gfxflow.semantics.floats import Denormals, FloatFormat, FloatMode, FloatOperation, Rounding
from gfxflow.semantics.floats import FloatFunction as F

TYPES = {
    FloatFormat.F16: "half",
    FloatFormat.BF16: "bfloat",
    FloatFormat.F32: "float",
    FloatFormat.F64: "double",
}
_F16, _BF16, _F32 = FloatFormat.F16, FloatFormat.BF16, FloatFormat.F32
_COMPARISONS = {F.LESS: "olt", F.AT_MOST: "ole", F.EQUAL: "oeq", F.UNORDERED: "uno"}
_APPROXIMATE = {
    F.RCP: "rcp",
    F.RSQ: "rsq",
    F.SQRT: "sqrt",
    F.EXP: "exp2",
    F.LOG: "log",
    F.SIN: "sin",
    F.COS: "cos",
    F.TANH: "tanh",
}
_INTRINSICS = {
    **{function: f"amdgcn.{name}" for function, name in _APPROXIMATE.items()},
    F.FMA: "fma",
    F.FLOOR: "floor",
    F.CEIL: "ceil",
    F.TRUNC: "trunc",
    F.RNDNE: "roundeven",
    F.MINIMUM: "minimum",
    F.MAXIMUM: "maximum",
    F.FRACT: "amdgcn.fract",
    F.FREXP_MANT: "amdgcn.frexp.mant",
    F.DIV_FIXUP: "amdgcn.div.fixup",
    F.DIV_FMAS: "amdgcn.div.fmas",
    F.TRIG_PREOP: "amdgcn.trig.preop",
}
_FOLDED = (F.ADD, F.MUL, F.FMA, F.LDEXP, F.MIN, F.MAX, F.MINIMUM, F.MAXIMUM)
"""LLVM may put an operand in place of these, and so lose a flush."""
_UNFLUSHED = {F.FLOOR, F.CEIL, F.FRACT, F.FREXP_MANT, F.FREXP_EXP, F.CONVERT, *_APPROXIMATE}
_UNFLUSHED |= {F.EQUAL, F.LESS, F.AT_MOST}
_ROUNDING = {F.ADD, F.MUL, F.FMA, F.LDEXP, F.CONVERT, F.FROM_SIGNED, F.FROM_UNSIGNED, F.FRACT}
_ROUNDING |= {F.DIV_FMAS, F.DIV_FIXUP, F.DIV_SCALE, F.SCALE_OUTPUT}
_SIGNALLING, _DENORMAL, _TINY = map(number, (0x1, 0x90, 0xF0))  # as llvm.is.fpclass numbers them
_FLOAT_BITS, _FLOAT_FIELD = 0xFF, number(MODE_REGISTER | 7 << 11)  # of rounding and denormals


class FloatValues:
    """Serves one function, which starts with ``mode`` in its MODE register."""

    def __init__(self, ir: IrWriter, source: Traits, gpu: Gpu, mode: int) -> None:
        self._ir, self._source, self._gpu, self._compiled_mode = ir, source, gpu, mode
        self._quiet: set[str] = set()
        self.step: RaisedStep
        """The instruction at hand."""

    def require_own_mode(self) -> None:
        """For what cannot be put between two changes of mode."""
        if (self.step.mode ^ self._compiled_mode) & _FLOAT_BITS:
            raise Unraisable(LiftReason.MODE, "it runs in another mode than its function starts in")

    def value(self, operation: FloatOperation, args: list[IrValue], width: int) -> IrValue:
        """Floats are given and returned in their own types, but those of 8 bits as integers."""
        function, source, result = operation[:3]
        if source.width < 16:
            return self._widened(args[0], source, result)
        if result.width < 16:
            return self._narrowed(args[0], result)
        if source is _BF16 and function is F.FMA:
            raise Unraisable(LiftReason.OPERATION, "LLVM would round its result twice")
        if function is F.TANH or (source is _BF16 and function in _APPROXIMATE):
            self._require_operation()
        if self._mode_of(result).saturates:
            raise Unraisable(LiftReason.MODE, "LLVM has no mode in which halves saturate")
        wanted = self._wanted_mode(operation)
        if wanted == self._compiled_mode & _FLOAT_BITS:
            value = self._plain(operation, [self._flushed(a, operation) for a in args], width)
        else:
            # Empty assembly on both sides keeps the operation between the two changes of mode.
            self._set_mode(wanted)
            pinned = {arg: self._pinned(arg) for arg in dict.fromkeys(args)}
            value = self._pinned(self._plain(operation, [pinned[arg] for arg in args], width))
            self._set_mode(self._compiled_mode & _FLOAT_BITS)
        if value.type == "half" and self._gpu.traits.family not in Family.GFX10_UP:
            # There LLVM 22 takes some results to clear their registers' upper halves, wrongly.
            value = self._ir.value("half", f'call half asm "", "=v,0"({value}) {PURE}')
        self._quiet.add(value.text)
        return value

    def _flushed(self, value: IrValue, operation: FloatOperation) -> IrValue:
        """LLVM may work these out from a denormal's bits, as if no mode flushed it."""
        is_folded = operation.function in _UNFLUSHED and operation.denormals is not Denormals.KEPT
        if (
            is_folded
            and value.type in TYPES.values()
            and self._mode_of(operation.source).flushes_inputs
        ):
            return self._ir.overloaded("canonicalize", value)
        return value

    def constant(self, bits: int, format: FloatFormat) -> IrValue:
        value = IrValue(TYPES[format], f"bitcast ({number(bits, format.width)} to {TYPES[format]})")
        layout = layout_of(format)
        if bits & layout.exponent_mask != layout.exponent_mask or bits & layout.quiet_bit:
            self._quiet.add(value.text)
        return value

    def signed(self, value: IrValue, *, negates: bool) -> IrValue:
        """Return the negation, or else the magnitude."""
        ir = self._ir
        result = ir.value(value.type, f"fneg {value}") if negates else ir.overloaded("fabs", value)
        if value.text in self._quiet:
            self._quiet.add(result.text)
        return result

    def _mode_of(self, format: FloatFormat) -> FloatMode:
        return FloatMode.of(self.step.mode, format, self._source)

    def _require_operation(self) -> None:
        if self.step.instruction.op not in self._gpu.ops:
            raise Unraisable(LiftReason.OPERATION, f"{self._gpu.target} has nothing like it")

    def _rounding(self, operation: FloatOperation) -> Rounding:
        if operation.function not in _ROUNDING or operation.source.width < operation.result.width:
            return Rounding.NEAREST
        own = operation.rounding
        return self._mode_of(operation.result).rounding if own is None else own

    def _wanted_mode(self, operation: FloatOperation) -> int:
        wanted = self._compiled_mode & _FLOAT_BITS
        # Where an approximation flushes whatever the mode, so does its intrinsic.
        is_built_in = (
            operation.function in _APPROXIMATE and operation.denormals is Denormals.FLUSHED
        )
        for format in {operation.source, operation.result} - {_BF16} if not is_built_in else ():
            shift = 4 if format is _F32 else 6
            bits = {Denormals.KEPT: 3, Denormals.FLUSHED: 0}.get(operation.denormals)
            wanted = (
                wanted & ~(3 << shift)
                | (self.step.mode >> shift & 3 if bits is None else bits) << shift
            )
        if operation.source is _BF16 is operation.result and wanted >> 4 & 3 != 3:
            raise Unraisable(LiftReason.MODE, "LLVM would flush it, as the kernel does singles")
        rounding = self._rounding(operation)
        if operation.result is _F32 and operation.source is _F32:
            return wanted | rounding
        if rounding and operation[:3] != (F.CONVERT, _F32, _F16):
            raise Unraisable(LiftReason.MODE, "LLVM rounds such a result only to the nearest")
        return wanted

    def _set_mode(self, bits: int) -> None:
        self._ir.call("void", "amdgcn.s.setreg", _FLOAT_FIELD, number(bits))

    def _pinned(self, value: IrValue) -> IrValue:
        ir = self._ir
        wide = ir.resized(value, 32) if value.type in ("i1", "i4", "i8") else value
        pinned = ir.value(wide.type, f'call {wide.type} asm sideeffect "", "=v,0"({wide})')
        return ir.cast("trunc", pinned, value.type)

    def _plain(self, operation: FloatOperation, args: list[IrValue], width: int) -> IrValue:
        value, mode = self._exact(operation, args, width), self._mode_of(operation.result)
        may_flush = mode.flushes_inputs or mode.flushes_outputs
        if operation.function in _FOLDED and may_flush:
            return self._ir.overloaded("canonicalize", value)
        return value

    def _exact(self, operation: FloatOperation, args: list[IrValue], width: int) -> IrValue:
        ir, function, a, type = self._ir, operation.function, args[0], TYPES[operation.result]
        if function in _COMPARISONS:
            return ir.compare(f"fcmp {_COMPARISONS[function]}", *args)
        if function in _INTRINSICS:
            return ir.overloaded(_INTRINSICS[function], *args)
        match function:
            case F.ADD | F.MUL if operation.result is _BF16:
                wide = (
                    ir.overloaded("arithmetic.fence", ir.cast("fpext", x, "float")) for x in args
                )
                exact = ir.overloaded("arithmetic.fence", ir.binary(f"f{function}", *wide))
                return ir.cast("fptrunc", exact, type)
            case F.ADD | F.MUL:
                return ir.binary(f"f{function}", *args)
            case F.LDEXP:
                return self._ldexp(*args)
            case F.CONVERT:
                return self._converted(a, operation)
            case F.FROM_SIGNED | F.FROM_UNSIGNED:
                return ir.cast("sitofp" if function is F.FROM_SIGNED else "uitofp", a, type)
            case F.TO_SIGNED | F.TO_UNSIGNED:
                name = "fptosi" if function is F.TO_SIGNED else "fptoui"
                return ir.call(f"i{width}", f"{name}.sat.i{width}.{suffix_of(type)}", a)
            case F.FREXP_EXP:
                return ir.call(f"i{width}", f"amdgcn.frexp.exp.i{width}.{suffix_of(type)}", a)
            case F.MIN | F.MAX:
                return self._picked(f"{function}imumnum", a, args[1], operation.result)
            case F.CLAMP:
                low = ir.overloaded("maximumnum", a, IrValue(type, "0.0"))
                clamped = ir.overloaded("minimumnum", low, IrValue(type, "1.0"))
                if self._mode_of(operation.result).clamps_nan:
                    return clamped
                return ir.select(ir.compare("fcmp uno", a, a), a, clamped)
            case F.SCALE_OUTPUT:
                return self._scaled(a, args[1], operation.result)
            case F.DIV_SCALE:
                return ir.value(type, f"extractvalue {self._div_scale(*args)}, 0")
            case F.DIV_RESCALES:
                return ir.value("i1", f"extractvalue {self._div_scale(args[1], *args)}, 1")
        raise ValueError(f"{function} does not stand alone")

    def _ldexp(self, value: IrValue, exponent: IrValue) -> IrValue:
        return self._ir.call(value.type, f"ldexp.{suffix_of(value.type)}.i32", value, exponent)

    def _is(self, value: IrValue, classes: IrValue) -> IrValue:
        return self._ir.call("i1", f"is.fpclass.{suffix_of(value.type)}", value, classes)

    def _converted(self, value: IrValue, operation: FloatOperation) -> IrValue:
        ir, source, result = self._ir, operation.source, operation.result
        if source is result:
            return ir.overloaded("canonicalize", value)
        if rounding := self._rounding(operation):
            way = ("upward", "downward", "towardzero")[rounding - 1]
            how = IrValue("metadata", f'!"round.{way}"')
            return ir.call("half", "fptrunc.round.f16.f32", value, how)
        return ir.cast("fpext" if source.width < result.width else "fptrunc", value, TYPES[result])

    def _picked(self, intrinsic: str, a: IrValue, b: IrValue, format: FloatFormat) -> IrValue:
        ir = self._ir
        if a == b:
            return ir.overloaded("canonicalize", a)
        picked = ir.overloaded(intrinsic, a, b)
        for each in (b, a) if self._mode_of(format).signals else ():
            if each.text not in self._quiet:
                quieted = ir.overloaded("canonicalize", each)
                picked = ir.select(self._is(each, _SIGNALLING), quieted, picked)
        return picked

    def _scaled(self, value: IrValue, exponent: IrValue, format: FloatFormat) -> IrValue:
        if not self._mode_of(format).scales_output:
            return value
        ir, zero = self._ir, IrValue(value.type, "0.0")
        scaled = self._ldexp(ir.select(self._is(value, _DENORMAL), zero, value), exponent)
        return ir.select(self._is(scaled, _TINY), zero, scaled)

    def _div_scale(self, value: IrValue, divisor: IrValue, dividend: IrValue) -> IrValue:
        if value not in (divisor, dividend):
            raise Unraisable(LiftReason.OPERATION, "it scales neither of the division's operands")
        name, picks = f"amdgcn.div.scale.{suffix_of(value.type)}", number(value == dividend, 1)
        return self._ir.call(f"{{{value.type}, i1}}", name, dividend, divisor, picks)

    def _has_format(self, format: FloatFormat) -> bool:
        is_same = format is FloatFormat.named(_short_name(format), self._gpu.traits)
        return is_same and self.step.instruction.op in self._gpu.ops

    def _widened(self, bits: IrValue, source: FloatFormat, result: FloatFormat) -> IrValue:
        ir, index = self._ir, self._ir.resized(bits, 32)
        if result is _F32 and self._has_format(source):
            return ir.call("float", f"amdgcn.cvt.f32.{_short_name(source)}", index, number(0))
        name, constant = f"@gfxflow.{source.name}.{result.name}".lower(), pointer_type(4)
        ir.declarations[name] = f"{name} = private addrspace(4) constant {_table(source, result)}"
        place = ir.value(constant, f"getelementptr {TYPES[result]}, {constant} {name}, {index}")
        return ir.value(TYPES[result], f"load {TYPES[result]}, {place}")

    def _narrowed(self, value: IrValue, result: FloatFormat) -> IrValue:
        if not self._has_format(result) or self._mode_of(result).saturates:
            cause = f"{self._gpu.target} cannot round to {result.dtype} so"
            raise Unraisable(LiftReason.OPERATION, cause)
        ir = self._ir
        single = ir.cast("fpext", value, "float")
        convert = partial(ir.call, "i32", f"amdgcn.cvt.pk.{_short_name(result)}.f32")
        return ir.resized(convert(single, single, number(0), number(0, 1)), 8)


def _short_name(format: FloatFormat) -> str:
    return format.name[:3].lower()


@cache
def _table(source: FloatFormat, result: FloatFormat) -> str:
    values = np.arange(256, dtype=np.uint8).view(dtype_named(source.dtype)).astype(np.float32)
    items = (str(number(bits, result.width)) for bits in as_bits(values, result).tolist())
    return f"[256 x i{result.width}] [{', '.join(items)}]"
