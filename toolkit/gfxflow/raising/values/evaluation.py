"""From an expression to the IR that computes it in one lane."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from gfxflow.machine.hardware_registers import APERTURES_REGISTER
from gfxflow.machine.traits import Traits
from gfxflow.raising.ir import IrValue, IrWriter, number, pointer_type, suffix_of
from gfxflow.raising.machines import STACK_APERTURE, Gpu
from gfxflow.raising.paths.steps import RaisedStep, is_mode
from gfxflow.raising.refusals import LiftReason, Unraisable
from gfxflow.raising.registers import BlockRegisters
from gfxflow.raising.values.floats import TYPES, FloatValues
from gfxflow.raising.values.integers import integer_value
from gfxflow.raising.values.lanes import LANE_NUMBER, LaneValues
from gfxflow.raising.values.matrices import check_product, product_words
from gfxflow.semantics.assignments import CLUSTER_FIELD, Address, HardwareField, LaneMask
from gfxflow.semantics.expressions import Expr, Op
from gfxflow.semantics.floats import FloatFormat
from gfxflow.semantics.floats import FloatFunction as F

_INTEGER_OPERANDS = {F.FROM_SIGNED: 0, F.FROM_UNSIGNED: 0, F.DIV_FMAS: 3}
_INTEGER_OPERANDS |= dict.fromkeys((F.LDEXP, F.SCALE_OUTPUT, F.TRIG_PREOP), 1)
_LOW_WORD = 0xFFFFFFFF


class FunctionValues(NamedTuple):
    """What all the instructions of a function share."""

    ir: IrWriter
    source: Traits
    gpu: Gpu
    floats: FloatValues
    lanes: LaneValues
    as_floats: dict[str, IrValue]
    """The float that an integer was cast from, by the integer's name."""


class StepValues:
    """Serves one instruction. ``load`` gives the words at an address, and ``pc`` the next PC."""

    def __init__(
        self,
        shared: FunctionValues,
        registers: BlockRegisters,
        step: RaisedStep,
        load: Callable[[StepValues, Address, int], list[IrValue]],
        pc: Callable[[], IrValue],
    ) -> None:
        self._shared, self._ir, self._registers = shared, shared.ir, registers
        self.step, self._load, self._pc = step, load, pc
        self._values: dict[Expr, IrValue] = {}
        self._words: dict[Expr, list[IrValue]] = {}
        self._floats: dict[object, IrValue] = {}
        self.arguments: list[IrValue] = []
        """Those of an atomic's function."""
        shared.floats.step = step

    def value(self, expr: Expr) -> IrValue:
        if (value := self._values.get(expr)) is None:
            value = self._values[expr] = self._value(expr)
        return value

    def words(self, expr: Expr) -> list[IrValue]:
        """A value of under 32 bits is its own word."""
        if (words := self._words.get(expr)) is None:
            words = self._words[expr] = self._split(expr)
        return words

    def _split(self, expr: Expr) -> list[IrValue]:
        args, shared = expr.args, self._shared
        match expr.op:
            case Op.READ:
                return self._registers.words(expr.value, max(expr.width // 32, 1))
            case Op.CONCAT if not any(arg.width % 32 for arg in args):
                return [word for arg in args for word in self.words(arg)]
            case Op.CONCAT if expr.width > 64:
                halves = zip(args[::2], args[1::2], strict=True)
                return [self._registers.joined([*map(self.value, pair)]) for pair in halves]
            case Op.LOAD:
                return self._load(self, expr.value, expr.width // 8)
            case Op.FROM_LANE if expr.width >= 32:
                lane = self.value(args[1])
                return [shared.lanes.fetched(word, lane) for word in self.words(args[0])]
            case Op.MATRIX:
                shared.floats.require_own_mode()
                check_product(expr.value, self.step.instruction.op, shared.source, shared.gpu)
                return product_words(self._ir, expr.value, [*map(self.words, args)], shared.source)
        return self._registers.split(self.value(expr))

    def _value(self, expr: Expr) -> IrValue:
        args, registers, lanes = expr.args, self._registers, self._shared.lanes
        match expr.op:
            case Op.READ | Op.LOAD | Op.MATRIX:
                return registers.joined(self.words(expr))
            case Op.CONSTANT:
                return number(expr.value, expr.width)
            case Op.FLOAT:
                return self._bits(self._float_result(expr), expr.width)
            case Op.SELECT:
                if (flag := self.value(args[0])).constant is not None:
                    return self.value(args[2 - flag.constant])
                return self._ir.select(flag, self.value(args[1]), self.value(args[2]))
            case Op.CONCAT:
                return registers.joined([*map(self.value, args)])
            case Op.EXTRACT if args[0].width > 64:
                first, low = divmod(expr.value, 32)
                words = self.words(args[0])[first : first + (low + expr.width + 31) // 32]
                part = Expr(Op.EXTRACT, expr.width, (Expr(Op.UNKNOWN, 32 * len(words)),), low)
                return integer_value(self._ir, part, [registers.joined(words)])
            case Op.EXTRACT if args[0].op is Op.SHR and _is_class(args[0].args[1]):
                classes, kind = args[0].args
                tested = self._float(kind.args[0], kind.value.source)
                if kind.value.source is FloatFormat.BF16:
                    raise Unraisable(LiftReason.OPERATION, "LLVM tests no such float's class")
                name = f"amdgcn.class.{suffix_of(tested.type)}"
                return self._ir.call("i1", name, tested, self.value(classes))
            case Op.MASK_BIT:
                mask = LaneMask(args[0].value, args[0].width // 32)
                if args[0].op is Op.READ and mask in self.step.effects.bit_reads:
                    return registers.own_bit(mask)
                return registers.lane_bit(self.words(args[0]))
            case Op.FROM_LANE if args[0].op is Op.MASK_BIT:
                return lanes.bit_of_lane(self.value(args[0].args[0]), self.value(args[1]))
            case Op.FROM_LANE:
                return registers.joined(self.words(expr))
            case Op.IN_LANE:
                return lanes.in_lane(*map(self.value, args))
            case Op.FIRST_LANE:
                return lanes.in_first(self.value(args[0]), registers.exec_mask())
            case Op.TO_LANE:
                return lanes.sent(*map(self.value, args))
            case Op.COUNT_BELOW:
                return lanes.count_below(self.value(args[0]), expr.value)
            case Op.LANE:
                return LANE_NUMBER
            case Op.UNKNOWN:
                return self.value(args[0])  # any value will do
            case Op.ARGUMENT:
                return self.arguments[int(expr.value)]
            case Op.PC:
                return self._pc()
            case Op.HARDWARE:
                return self._hardware(expr.value, expr.width)
        return integer_value(self._ir, expr, [*map(self.value, args)])

    def _bits(self, value: IrValue, width: int) -> IrValue:
        bits = self._ir.cast("bitcast", value, f"i{width}")
        self._shared.as_floats[bits.text] = value
        return bits

    def _float_result(self, expr: Expr) -> IrValue:
        if (value := self._floats.get(expr)) is None:
            function, source = expr.value[:2]
            integer = 0 if source.width < 16 else _INTEGER_OPERANDS.get(function)
            args = [
                self.value(arg) if n == integer else self._float(arg, source)
                for n, arg in enumerate(expr.args)
            ]
            value = self._floats[expr] = self._shared.floats.value(expr.value, args, expr.width)
        return value

    def _float(self, expr: Expr, format: FloatFormat) -> IrValue:
        """Equal operands get one name, since some operators ask whether they are the same."""
        if expr.op is Op.FLOAT and self._float_result(expr).type == TYPES[format]:
            return self._float_result(expr)
        key: object
        operand = expr.args[1].constant if expr.op in (Op.XOR, Op.AND) else None
        if operand == (format.sign if expr.op is Op.XOR else format.sign - 1):
            inner = self._float(expr.args[0], format)
            if (key := (expr.op, inner)) not in self._floats:
                self._floats[key] = self._shared.floats.signed(inner, negates=expr.op is Op.XOR)
            return self._floats[key]
        if (key := _identity(expr)) not in self._floats:
            bits = self.value(expr)
            known = self._shared.as_floats.get(bits.text)
            if bits.constant is not None:
                known = self._shared.floats.constant(bits.constant, format)
            elif known is None or known.type != TYPES[format]:
                known = self._ir.cast("bitcast", bits, TYPES[format])
            self._floats[key] = known
        return self._floats[key]

    def _hardware(self, name: object, width: int) -> IrValue:
        if isinstance(name, HardwareField):
            if is_mode(name):
                return number(self.step.mode >> name.low, width)
            if name == CLUSTER_FIELD and self._shared.source.clusters:
                return number(0, width)
            if name.register == APERTURES_REGISTER:
                ir, top = self._ir, self._ir.binary("lshr", self._lds_aperture(), number(32, 64))
                both = ir.binary("or", top, number(STACK_APERTURE >> 48, 64))
                return ir.resized(ir.binary("lshr", both, number(name.low, 64)), width)
        elif isinstance(name, str) and name.startswith("src_"):
            end = _LOW_WORD * name.endswith("limit")
            if "shared" in name:
                address = self._ir.binary("or", self._lds_aperture(), number(end, 64))
                return self._ir.resized(address, width)
            is_upper = width == 32 and name.endswith("_hi")
            return number((STACK_APERTURE | end) >> 32 * is_upper, width)
        raise Unraisable(
            LiftReason.HARDWARE, "it reads a clock or a register of the hardware's own"
        )

    def _lds_aperture(self) -> IrValue:
        ir = self._ir
        inside = ir.cast("inttoptr", number(16), pointer_type(3))
        address = ir.cast("ptrtoint", ir.cast("addrspacecast", inside, "ptr"), "i64")
        return ir.binary("and", address, number(~_LOW_WORD, 64))


def sees_stack_aperture(name: object) -> bool:
    if isinstance(name, HardwareField):
        return name.register == APERTURES_REGISTER
    return isinstance(name, str) and name.startswith("src_") and "shared" not in name


def _is_class(expr: Expr) -> bool:
    return expr.op is Op.FLOAT and expr.value.function is F.CLASSIFY


def _identity(expr: Expr) -> object:
    return (
        (expr.op, expr.width, expr.value, *map(_identity, expr.args))
        if expr.op in (Op.READ, Op.EXTRACT)
        else expr
    )
