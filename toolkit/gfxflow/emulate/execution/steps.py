"""An instruction's meaning, made ready to be carried out on a cohort."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, partial
from typing import NamedTuple, TypeAlias

from gfxflow.emulate.arithmetic.integers import Array, Operator, split
from gfxflow.emulate.execution.evaluation import Accesses, Compiler, Refused, Value, Words
from gfxflow.emulate.execution.waves import Cohort, mask_words
from gfxflow.isa.instruction import Instruction
from gfxflow.isa.waits import counters_of, wait_counts
from gfxflow.machine import registers as reg
from gfxflow.machine.hardware_registers import MODE_REGISTER
from gfxflow.machine.traits import Traits
from gfxflow.semantics.assignments import (
    Assignment,
    Atomic,
    Bytes,
    GridBarrier,
    HardwareField,
    LaneMask,
    OneLane,
    ProgramCounter,
    Registers,
)
from gfxflow.semantics.expressions import LANE, Expr, Op, read
from gfxflow.semantics.floats import FloatFormat
from gfxflow.semantics.footprint import named_registers
from gfxflow.semantics.meaning import meaning_of
from gfxflow.semantics.modes import setting_of

_WORD = 0xFFFFFFFF


class Write(NamedTuple):
    register: int
    value: Array
    masked: bool
    bits: int = _WORD
    """Those that are new. The rest are the register's own, which matters to a late load."""


Copy: TypeAlias = Callable[[Array | None], None]
"""Finishes a copy from memory to LDS, for some waves or for all."""
_Effect: TypeAlias = Callable[[Cohort, list[Write], list[Copy]], None]


class Step:
    """Raises `Refused` unless the meaning is exact."""

    def __init__(
        self, instruction: Instruction, traits: Traits, wave_size: int, mode: int, m0: int | None
    ) -> None:
        setting = setting_of(traits, wave_size, mode, m0)
        meaning = meaning_of(instruction, setting)
        if meaning.side_effect or meaning.opaque_reads:
            raise Refused
        assignments = meaning.assignments
        compiler = Compiler(setting, mode, _expressions(assignments))
        self._effects = [
            _effect(compiler, each, wave_size)
            for each in assignments
            if not isinstance(each.place, ProgramCounter | GridBarrier)
        ]
        self.target = None if meaning.target is None else compiler.value(meaning.target)
        self.grid_barrier = next(
            (
                compiler.words(value)
                for place, value, _ in assignments
                if type(place) is GridBarrier
            ),
            None,
        )
        self.events, self._assignments = meaning.events, assignments
        self.named = named_registers(instruction, setting.mode) & reg.VECTORS
        places = [place for place, _, _ in assignments]
        self._writes_exec = any(
            isinstance(place, Registers | LaneMask)
            and reg.span(place.first, place.count) & reg.EXEC
            for place in places
        )
        self.writes_mode = any(isinstance(place, HardwareField) for place in places)
        self.is_plain = not (self.target or self.grid_barrier or self.events or self.writes_mode)
        self.waits = wait_counts(instruction, traits)
        self.counters = counters_of(instruction)

    @cached_property
    def formats(self) -> set[FloatFormat]:
        """Those that it computes in."""
        functions = [place.function for place, _, _ in self._assignments if type(place) is Atomic]
        found: set[FloatFormat] = set()
        for part in (p for e in (*_expressions(self._assignments), *functions) for p in e.parts()):
            if part.op is Op.FLOAT:
                found |= {part.value.source, part.value.result}
            elif part.op is Op.MATRIX:
                found |= {each for each in part.value.elements if isinstance(each, FloatFormat)}
        return found

    def evaluate(self, cohort: Cohort) -> tuple[list[Write], list[Copy]]:
        """Read and write memory, and return what is still to be done."""
        writes: list[Write] = []
        copies: list[Copy] = []
        for effect in self._effects:
            effect(cohort, writes, copies)
        return writes, copies

    def finish(self, cohort: Cohort, writes: list[Write], copies: list[Copy]) -> None:
        if len(writes) > 1:  # a value may be a view of a register that is written before it
            writes = [
                w if w.value.base is None else w._replace(value=w.value.copy()) for w in writes
            ]
        for register, value, masked, _ in writes:
            cohort.write(register, value, cohort.active if masked else None)
        for copy in copies:
            copy(None)
        if self._writes_exec:
            cohort.read_exec()


step_of = lru_cache(maxsize=1 << 15)(Step)


def _expressions(assignments: tuple[Assignment, ...]) -> Iterator[Expr]:
    for place, value, _ in assignments:
        yield value
        if isinstance(place, Bytes | Atomic):
            yield from place.address.parts


def _effect(compiler: Compiler, assignment: Assignment, wave_size: int) -> _Effect:
    place, value, masked = assignment
    match place:
        case Registers(first):
            return _to_registers(compiler, first, value, masked)
        case OneLane(register, lane):
            is_meant = LANE.eq(lane & wave_size - 1)
            return _to_registers(compiler, register, is_meant.select(value, read(register)), False)
        case LaneMask(first):
            return partial(_to_mask, first, compiler.value(value))
        case HardwareField(register, low, width) if register == MODE_REGISTER:
            field = compiler.value(value.zext(32) << low)
            return partial(_to_mode, (1 << width) - 1 << low & _WORD, field)
        case Bytes(address):
            accesses = compiler.accesses(address, value.width // 8, writes=True)
            is_copy = any(part.op is Op.LOAD for part in value.parts())
            return partial(_to_memory, accesses, compiler.words(value), is_copy)
        case Atomic(address, function, old):
            accesses = compiler.accesses(address, function.width // 8, writes=True, whole=True)
            operands = [compiler.value(part) for part in value.fields(function.width)]
            return partial(_update, accesses, compiler.function(function), operands, old)
    raise Refused


def _to_registers(compiler: Compiler, first: int, value: Expr, masked: bool) -> _Effect:
    if value.width > 32:
        words = compiler.words(value)
        return lambda cohort, writes, _: writes.extend(
            Write(register, word, masked) for register, word in enumerate(words(cohort), first)
        )
    word = compiler.value(value)
    bits = (1 << value.args[1].width) - 1 << value.value if value.op is Op.INSERT else _WORD
    return lambda cohort, writes, _: writes.append(Write(first, word(cohort), masked, bits))


def _to_mask(first: int, bit: Value, cohort: Cohort, writes: list[Write], _: list[Copy]) -> None:
    bits = bit(cohort) if cohort.active is None else bit(cohort) & cohort.active
    for register, word in enumerate(mask_words(bits, cohort.shape), first):
        writes.append(Write(register, word, False))


def _to_mode(bits: int, field: Value, cohort: Cohort, *_: object) -> None:
    """It takes effect once the scheduler has sorted the waves by it."""
    cohort.write(reg.MODE, cohort.scalar(reg.MODE) & (_WORD ^ bits) | field(cohort), None)


def _to_memory(
    accesses: Accesses, value: Words, is_copy: bool, cohort: Cohort, _: object, copies: list[Copy]
) -> None:
    words, places = value(cohort), accesses(cohort)
    if is_copy:
        copies.append(partial(places[0].store, words))
    elif len(places) == 1:
        places[0].store(words)
    else:
        for place, word in zip(places, words, strict=True):
            place.store([word])


def _update(
    accesses: Accesses,
    function: Operator,
    operands: list[Value],
    old: Registers | None,
    cohort: Cohort,
    writes: list[Write],
    _: list[Copy],
) -> None:
    (access,) = accesses(cohort)
    found = access.update(function, *[operand(cohort) for operand in operands])
    if old is not None:
        writes += (Write(r, word, r >= reg.VGPR0) for r, word in enumerate(split(found), old.first))
