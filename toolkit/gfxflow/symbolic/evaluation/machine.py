"""One instruction's assignments, carried out on terms."""

from __future__ import annotations

from gfxflow.machine.hardware_registers import MODE_REGISTER, SCRATCH_BASE_REGISTERS
from gfxflow.machine.registers import (
    EXEC_HI,
    EXEC_LO,
    FLAT_SCRATCH_HI,
    FLAT_SCRATCH_LO,
    MODE,
    SCC,
    VGPR0,
    members,
)
from gfxflow.semantics.assignments import (
    Bytes,
    HardwareField,
    LaneMask,
    Meaning,
    OneLane,
    ProgramCounter,
    Registers,
    SomeOf,
)
from gfxflow.semantics.expressions import Expr, Op
from gfxflow.symbolic.algebra.terms import Term
from gfxflow.symbolic.evaluation import access
from gfxflow.symbolic.evaluation.lanes import with_lane
from gfxflow.symbolic.evaluation.memory import Undecided
from gfxflow.symbolic.evaluation.operators import Evaluator
from gfxflow.symbolic.evaluation.state import State

Writes = dict[int, Term]


def execute(state: State, meaning: Meaning, mnemonic: str) -> Writes:
    """Update the state, and return the registers written. ``mnemonic`` is only for messages.

    ``Undecided`` is raised, before any register changes, if the instruction acts on more than
    registers, the stack and global memory.
    """
    if meaning.side_effect is not None:
        raise Undecided(meaning.side_effect)
    values = Evaluator(state, mnemonic)
    writes: Writes = {}
    for place, value, masked in meaning.assignments:
        match place:
            case Registers():
                writes |= _registers(values, place, value, masked)
            case LaneMask(first, count):
                bit = state.masks.decided(values.unsigned(value))
                bit = state.active.select(bit, 0) if masked else bit
                writes.update(enumerate(state.masks.ballot(bit, count), first))
            case OneLane(register, lane):
                writes[register] = _one_lane(values, register, lane, value)
            case SomeOf(registers):
                writes |= _unknowns(values, registers)
            case Bytes(address) if masked:
                access.store(state, values.locate(address), value.width // 8, values.words(value))
            case HardwareField():
                _set_hardware_field(state, place, values.unsigned(value))
            case Bytes() | ProgramCounter():
                raise Undecided(f"uses {mnemonic}")
    if FLAT_SCRATCH_LO in writes or FLAT_SCRATCH_HI in writes:
        _move_stack(state)
    state.write(writes)
    return writes


def forget(state: State, registers: int, mnemonic: str) -> Writes:
    """Go on past an instruction that was not followed, and may have written these registers."""
    writes = _unknowns(Evaluator(state, mnemonic), registers)
    state.write(writes)
    state.forget_memory()
    if MODE in writes:
        state.float_mode = (writes[MODE],)
    return writes


def _registers(values: Evaluator, place: Registers, value: Expr, masked: bool) -> Writes:
    state, first = values.state, place.first
    if first == SCC:
        return {SCC: values.unsigned(value)}
    words = enumerate(values.words(value), first)
    if first in (EXEC_LO, EXEC_HI):
        return {register: _decided_by_constant(state, word) for register, word in words}
    if first < VGPR0 or not masked or value.op is Op.UNKNOWN:
        return dict(words)
    return {register: state.masked(word, state.get(register)) for register, word in words}


def _decided_by_constant(state: State, word: Term) -> Term:
    """Compilers enable all lanes by an or with -1."""
    has_constant = any(arg.constant is not None for arg in word.args)
    return state.masks.decided(word) if has_constant else word


def _one_lane(values: Evaluator, register: int, lane: Expr, value: Expr) -> Term:
    state, number = values.state, values.unsigned(lane).constant
    if number is None:
        return values.unknown()
    return with_lane(state.get(register), number % state.wave_size, values.unsigned(value))


def _unknowns(values: Evaluator, registers: int) -> Writes:
    return {r: values.unknown().low(1 if r == SCC else 32) for r in members(registers)}


def _set_hardware_field(state: State, field: HardwareField, value: Term) -> None:
    if field.register in SCRATCH_BASE_REGISTERS and state.arguments is not None:
        return  # the meaning also writes the stack's base
    if field.register != MODE_REGISTER:
        raise Undecided("writes a hardware register")
    if value.constant is None:
        raise Undecided("writes MODE from a register")
    state.float_mode += ((field, value.constant),)


def _move_stack(state: State) -> None:
    """A kernel sets its own stack up. Another function would be writing to someone else's."""
    if state.arguments is None:
        raise Undecided("moves the stack")
    state.stack.forget()
