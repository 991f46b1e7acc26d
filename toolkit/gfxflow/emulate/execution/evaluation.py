"""From an expression to a function that evaluates it for a cohort."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gfxflow.emulate.arithmetic import matrices
from gfxflow.emulate.arithmetic.floats import float_operator
from gfxflow.emulate.arithmetic.integers import (
    Array,
    Operator,
    cut,
    dtype_of,
    integer_operator,
    joined,
    split,
)
from gfxflow.emulate.execution.access import MemoryAccess
from gfxflow.emulate.execution.memory import LDS_APERTURE, SCRATCH_APERTURE
from gfxflow.emulate.execution.waves import Cohort, mask_bits
from gfxflow.machine import registers as reg
from gfxflow.machine.hardware_registers import APERTURES_REGISTER, MODE_REGISTER
from gfxflow.machine.operations import Space
from gfxflow.semantics import assignments
from gfxflow.semantics.assignments import Address, HardwareField
from gfxflow.semantics.buffers import buffer_access
from gfxflow.semantics.expressions import Expr, Op
from gfxflow.semantics.floats import FloatMode
from gfxflow.semantics.modes import Setting

Value: TypeAlias = Callable[[Cohort], Array]
Words: TypeAlias = Callable[[Cohort], list[Array]]
Accesses: TypeAlias = Callable[[Cohort], list[MemoryAccess]]
_T = TypeVar("_T")

_APERTURES = {
    "src_shared_base": LDS_APERTURE,
    "src_shared_limit": LDS_APERTURE + 0xFFFFFFFF,
    "src_private_base": SCRATCH_APERTURE,
    "src_private_limit": SCRATCH_APERTURE + 0xFFFFFFFF,
    "src_flat_scratch_base_lo": SCRATCH_APERTURE,
    "src_flat_scratch_base_hi": SCRATCH_APERTURE,
}


class Refused(Exception):
    """An instruction's meaning does not say exactly what it does."""


class _Fixed:
    """A value that is the same whenever it is asked for."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def __call__(self, _: Cohort) -> Array:
        return self.array


def _number(value: int, width: int) -> _Fixed:
    return _Fixed(np.full((1, 1), value & (1 << width) - 1, dtype_of(width)))


class Compiler:
    """Serves one instruction, whose expressions are ``roots``."""

    def __init__(self, setting: Setting, mode_register: int, roots: Iterable[Expr]) -> None:
        self._setting, self._mode_register = setting, mode_register
        self._mode_of = partial(FloatMode.of, mode_register, traits=setting.traits)
        self._lanes = np.arange(setting.wave_size, dtype=np.uint32)[None]
        self._uses: Counter[Expr] = Counter()
        self._values: dict[Expr, Value] = {}
        self._count(roots)

    def _count(self, exprs: Iterable[Expr]) -> None:
        for expr in exprs:
            self._uses[expr] += 1
            if self._uses[expr] == 1:
                self._count(expr.args)

    def value(self, expr: Expr) -> Value:
        """For an expression of at most 64 bits."""
        if (value := self._values.get(expr)) is None:
            value = self._value(expr)
            if not isinstance(value, _Fixed) and (expr.args or expr.width > 32):
                value = self._once(expr, value, "value")
            self._values[expr] = value
        return value

    def words(self, expr: Expr) -> Words:
        """For an expression of any width."""
        match expr.op:
            case Op.READ if expr.width > 32:
                return self._all([self.value(word) for word in expr.fields(32)])
            case Op.CONCAT if not any(arg.width % 32 for arg in expr.args):
                parts = [self.words(arg) for arg in expr.args]
                return lambda cohort: [word for part in parts for word in part(cohort)]
            case Op.CONCAT if expr.width > 64:
                halves = zip(expr.args[::2], expr.args[1::2], strict=True)
                return self._all([self.value(Expr(Op.CONCAT, 32, pair)) for pair in halves])
            case Op.LOAD:
                accesses = self.accesses(expr.value, expr.width // 8)
                return lambda cohort: [word for each in accesses(cohort) for word in each.load()]
            case Op.FROM_LANE if expr.width > 32:
                words, lane = self.words(expr.args[0]), self.value(expr.args[1])
                return lambda cohort: [
                    self._from_lane(word, lane(cohort)) for word in words(cohort)
                ]
            case Op.MATRIX:
                operands = [self.words(arg) for arg in expr.args]
                multiply = partial(matrices.multiply, expr.value, self._mode_of)
                return self._once(
                    expr, lambda c: multiply(c.shape, *[o(c) for o in operands]), "words"
                )
        value = self.value(expr)
        return lambda cohort: split(value(cohort))

    def accesses(
        self, address: Address, size: int, *, writes: bool = False, whole: bool = False
    ) -> Accesses:
        """A resource checks each word by itself, unless the access is to be ``whole``."""
        space, is_scalar = address.space, address.space is Space.SCALAR
        if address.resource is None:
            total = self.value(address.total())
            return lambda c: [
                MemoryAccess(
                    c, space, total(c), size, None if is_scalar else c.active, writes=writes
                )
            ]
        step = size if whole else min(size, 4)
        places = [
            buffer_access(address, at, step, self._setting.traits) for at in range(0, size, step)
        ]
        self._count(part for place in places for part in place)
        parts = [(self.value(place.address), self.value(place.in_range)) for place in places]

        def accesses(cohort: Cohort) -> list[MemoryAccess]:
            active = True if is_scalar or cohort.active is None else cohort.active
            return [
                MemoryAccess(
                    cohort, space, total(cohort), step, allowed(cohort) & active, writes=writes
                )
                for total, allowed in parts
            ]

        return accesses

    def function(self, expr: Expr) -> Operator:
        """For an expression in terms of `Op.ARGUMENT` alone."""
        if expr.op is Op.ARGUMENT:
            return lambda *arguments: arguments[expr.value]
        if expr.constant is not None:
            return lambda *_: _number(expr.value, expr.width).array
        operator, parts = self._operator(expr), [self.function(arg) for arg in expr.args]
        return lambda *arguments: operator(*[part(*arguments) for part in parts])

    def _once(
        self, expr: Expr, evaluate: Callable[[Cohort], _T], form: str
    ) -> Callable[[Cohort], _T]:
        if self._uses[expr] < 2:
            return evaluate

        def once(cohort: Cohort) -> _T:
            found: _T | None = cohort.shared.get((expr, form))
            if found is None:
                found = cohort.shared[expr, form] = evaluate(cohort)
            return found

        return once

    @staticmethod
    def _all(values: list[Value]) -> Words:
        return lambda cohort: [value(cohort) for value in values]

    def _value(self, expr: Expr) -> Value:
        args, register = expr.args, expr.value
        match expr.op:
            case Op.CONSTANT:
                return _number(expr.value, expr.width)
            case Op.LANE:
                return _Fixed(self._lanes)
            case Op.READ if register == reg.SCC:
                return lambda cohort: cohort.scalar(register) != 0
            case Op.READ if expr.width == 32 and register >= reg.VGPR0:
                return lambda cohort: cohort.vector(register)
            case Op.READ if expr.width == 32:
                return lambda cohort: cohort.scalar(register)
            case Op.READ | Op.LOAD | Op.MATRIX:
                words = self.words(expr)
                return lambda cohort: joined(words(cohort))
            case Op.PC:
                return lambda cohort: np.array([[cohort.next_pc]], np.uint64)
            case Op.HARDWARE:
                return self._hardware(expr.value, expr.width)
            case Op.UNKNOWN if args:
                return self.value(args[0])
            case Op.UNKNOWN | Op.APPLY:
                raise Refused
            case Op.EXTRACT if args[0].width > 64:
                words, (first, low) = self.words(args[0]), divmod(expr.value, 32)
                stop = first + (low + expr.width + 31) // 32
                return lambda cohort: cut(joined(words(cohort)[first:stop]) >> low, expr.width)
            case Op.EXTRACT if (funnel := self._funnel_shift(expr)) is not None:
                return funnel
            case Op.SELECT:
                return self._select(*map(self.value, args))
            case Op.MASK_BIT:
                words, lanes = self.words(args[0]), self._setting.wave_size
                return lambda cohort: mask_bits(words(cohort))[:, :lanes]
            case Op.FIRST_LANE:
                return partial(_first_lane, self.value(args[0]))
            case Op.TO_LANE:
                return partial(_to_lane, self.value(args[0]), self.value(args[1]))
        operator, operands = self._operator(expr), [self.value(arg) for arg in args]
        if all(isinstance(operand, _Fixed) for operand in operands):
            with np.errstate(all="ignore"):
                return _Fixed(operator(*[o.array for o in operands if isinstance(o, _Fixed)]))
        if len(operands) == 2:
            first, second = operands
            return lambda cohort: operator(first(cohort), second(cohort))
        return lambda cohort: operator(*[operand(cohort) for operand in operands])

    def _operator(self, expr: Expr) -> Operator:
        match expr.op:
            case Op.FLOAT:
                return float_operator(expr, self._mode_of)
            case Op.SELECT:
                return np.where
            case Op.IN_LANE | Op.FROM_LANE:
                return self._from_lane
            case Op.COUNT_BELOW:
                counts = np.clip(self._lanes.astype(np.int64) - 32 * expr.value, 0, 32)
                below = ((1 << counts) - 1).astype(np.uint32)
                return lambda mask: np.bitwise_count(mask & below).astype(np.uint32)
        return integer_operator(expr)

    def _from_lane(self, value: Array, lane: Array) -> Array:
        if value.shape[1] == 1:
            return value
        lane = lane & self._setting.wave_size - 1
        return value[:, lane[0]] if len(lane) == 1 else np.take_along_axis(value, lane, axis=1)

    @staticmethod
    def _select(flag: Value, then: Value, otherwise: Value) -> Value:
        """A choice that all waves make alike, as at most branches, evaluates one arm."""

        def select(cohort: Cohort) -> Array:
            chosen = flag(cohort)
            if chosen.shape[1] == 1 and (count := np.count_nonzero(chosen)) in (0, len(chosen)):
                return then(cohort) if count else otherwise(cohort)
            return np.where(chosen, then(cohort), otherwise(cohort))

        return select

    def _funnel_shift(self, expr: Expr) -> Value | None:
        """A word out of a shifted pair, which is how a rotation is written, needs no 64 bits."""
        shift = expr.args[0]
        if (expr.value, expr.width, shift.op) != (0, 32, Op.SHR):
            return None
        pair, count = shift.args
        by = self.value(count)
        if [arg.width for arg in pair.args] != [32, 32] or pair.op is not Op.CONCAT:
            return None
        if not isinstance(by, _Fixed) or by.array.size > 1 or not 0 < (n := by.array.item()) < 32:
            return None
        low, high = map(self.value, pair.args)
        return lambda cohort: low(cohort) >> n | high(cohort) << 32 - n

    def _hardware(self, name: Any, width: int) -> Value:
        if name == assignments.CLOCK:
            return lambda cohort: np.array([[cohort.age * cohort.batch.clock_rate]], np.uint64)
        if name in _APERTURES:
            is_upper = width == 32 and name.endswith("_hi")
            return _number(_APERTURES[name] >> 32 * is_upper, width)
        if name == assignments.CLUSTER_FIELD and self._setting.traits.clusters:
            return _number(0, width)
        if isinstance(name, HardwareField) and name.register == MODE_REGISTER:
            return _number(self._mode_register >> name.low, width)
        if isinstance(name, HardwareField) and name.register == APERTURES_REGISTER:
            return _number((LDS_APERTURE >> 32 | SCRATCH_APERTURE >> 48) >> name.low, width)
        raise Refused


def _first_lane(value: Value, cohort: Cohort) -> Array:
    lanes = value(cohort)
    if cohort.active is None or lanes.shape[1] == 1:
        return lanes[:, :1]
    return np.take_along_axis(lanes, cohort.active.argmax(axis=1, keepdims=True), axis=1)


def _to_lane(value: Value, lane: Value, cohort: Cohort) -> Array:
    shape = cohort.shape
    waves, lanes = np.nonzero(np.ones(shape, bool) if cohort.active is None else cohort.active)
    sent = np.zeros(shape, np.uint32)
    targets = np.broadcast_to(lane(cohort) & shape[1] - 1, shape)[waves, lanes]
    sent[waves, targets] = np.broadcast_to(value(cohort), shape)[waves, lanes]
    return sent
