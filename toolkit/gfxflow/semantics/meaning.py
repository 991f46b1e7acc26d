"""From an instruction to its meaning. One that has no rule is opaque over what it touches.

>>> from gfxflow.isa.decoder import decode
>>> code = decode("gfx942", [(0, bytes.fromhex("01020082"))])
>>> code.at(0).text
's_addc_u32 s0, s1, s2'
>>> for place, value, _ in meaning_of(code.at(0), Setting(code.traits, 64)).assignments:
...     print(place, "=", value)
Registers(first=0, count=1) = addc(s1, s2, scc)
Registers(first=128, count=1) = carry(s1, s2, scc)
"""

import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache

from gfxflow.isa.instruction import AccessKind, Instruction
from gfxflow.machine import registers as reg
from gfxflow.machine.hardware_registers import SCRATCH_BASE_REGISTERS
from gfxflow.machine.operations import Lanes, Role, Unit, operation
from gfxflow.machine.registers import members, span
from gfxflow.semantics.assignments import (
    Assignment,
    HardwareField,
    LaneMask,
    Meaning,
    OneLane,
    Registers,
    SomeOf,
)
from gfxflow.semantics.expressions import unknown
from gfxflow.semantics.footprint import Footprint, footprint, is_vector, may_be_skipped
from gfxflow.semantics.modes import INDEX_BITS, Setting
from gfxflow.semantics.operands import NoRule, Operands, Rule
from gfxflow.semantics.rules import lane
from gfxflow.semantics.rules.lane import control, memory

# These change no value. What s_set_vgpr_msb does is part of each later instruction's setting.
_IDLE = re.compile(r"s_(wait_|waitcnt|nop|delay_alu|clause|setprio|sleep|set_vgpr_msb)|v_nop")
_DEALLOCATE_VGPRS = "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)"
_ARITHMETIC_UNITS = (Unit.SALU, Unit.VALU, Unit.MATRIX)
_BEYOND_ONE_LANE = frozenset({"dpp", "idxen", "lds"})


def meaning_of(instruction: Instruction, setting: Setting) -> Meaning:
    """Return all that an instruction does, in a setting of which nothing is unknown."""
    from gfxflow.semantics.rules import wave  # the analyses of one lane start sooner without

    assert setting.wave_size and not setting.mode.unknown
    if may_be_skipped(instruction, setting):
        return Meaning()
    if instruction.has_invalid_operand:
        return opaque_meaning(instruction, setting)
    if instruction.parts:
        return _together(meaning_of, instruction, setting)
    if (events := wave.events_of(instruction)) is not None:
        return Meaning(events=events)
    if (assignments := _by_rule(wave.rules_for(instruction.op), instruction, setting)) is not None:
        return Meaning(tuple(assignments))
    if _is_as_written(instruction, setting) and _BEYOND_ONE_LANE.isdisjoint(instruction.modifiers):
        return plain_meaning(instruction, setting)
    if (assignments := _by_rule(lane.rules_for(instruction.op), instruction, setting)) is not None:
        return Meaning(tuple(assignments))
    return opaque_meaning(instruction, setting)


@lru_cache(maxsize=1 << 14)
def plain_meaning(instruction: Instruction, setting: Setting) -> Meaning:
    """Return the meaning for an interpreter of one lane's registers, stack and global memory.

    An instruction that takes more to follow, such as LDS, other lanes or an index, is opaque.
    """
    if instruction.parts and setting.wave_size == 64:
        return Meaning()  # dual issue is for wave32 alone
    if instruction.parts and not may_be_skipped(instruction, setting):
        return _together(plain_meaning, instruction, setting)
    if _changes_no_value(instruction.op) or instruction.text == _DEALLOCATE_VGPRS:
        return Meaning()
    if _is_as_written(instruction, setting) and _BEYOND_ONE_LANE.isdisjoint(instruction.modifiers):
        assignments = _by_rule(lane.rules_for(instruction.op), instruction, setting)
        if assignments is not None:
            touched = footprint(instruction, setting)
            return Meaning((*assignments, *_unassigned(instruction, touched, assignments)))
    return opaque_meaning(instruction, setting)


def opaque_meaning(instruction: Instruction, setting: Setting) -> Meaning:
    """Return what is known of an instruction without looking at what it computes."""
    touched, facts = footprint(instruction, setting), operation(instruction.op)
    operands = Operands(instruction, setting)
    known = memory.unknown_store(operands) + control.transfer(operands)
    return Meaning(
        (*known, *_unassigned(instruction, touched, [])),
        0 if facts.role is Role.PREFETCH else touched.reads,
        facts.reads_lanes is Lanes.ANY or "dpp" in instruction.modifiers,
        _side_effect(instruction, touched),
    )


@cache
def _changes_no_value(op: str) -> bool:
    return bool(_IDLE.match(op))


def _together(
    meaning: Callable[[Instruction, Setting], Meaning], instruction: Instruction, setting: Setting
) -> Meaning:
    x, y = (meaning(part, setting) for part in instruction.parts)
    return Meaning(x.assignments + y.assignments, x.opaque_reads | y.opaque_reads)


def _by_rule(
    rules: Iterable[Rule], instruction: Instruction, setting: Setting
) -> list[Assignment] | None:
    """Apply the first rule that holds."""
    for rule in rules:
        operands = Operands(instruction, setting)
        try:
            assignments = rule(operands)
        except NoRule:
            continue
        if not operands.unapplied:
            return assignments
    return None


def _is_as_written(instruction: Instruction, setting: Setting) -> bool:
    """Whether an instruction surely runs, and on the registers that it names."""
    return not (
        may_be_skipped(instruction, setting)
        or (setting.mode.possible & INDEX_BITS and is_vector(instruction))
        or any(a.kind is AccessKind.INDEXED for a in (*instruction.reads, *instruction.writes))
    )


def _unassigned(
    instruction: Instruction, touched: Footprint, assignments: list[Assignment]
) -> list[Assignment]:
    """Make unknown what the decoder says is written, but no assignment speaks of."""
    left, kills = touched.writes, touched.kills
    for place, _, _ in assignments:
        match place:
            case Registers(first, count) | LaneMask(first, count):
                left &= ~span(first, count)
            case OneLane(register):
                left &= ~span(register)
            case HardwareField(register):
                left &= ~span(reg.MODE)
                if register in SCRATCH_BASE_REGISTERS:
                    left |= span(reg.FLAT_SCRATCH_LO, 2)
    if not left:
        return []
    masked = operation(instruction.op).writes_lanes is Lanes.OWN
    kills &= left if masked else left & ~reg.VECTORS
    found = [
        Assignment(Registers(r), unknown(1 if r == reg.SCC else 32), r >= reg.VGPR0)
        for r in members(kills)
    ]
    if perhaps := left & ~kills:
        found.append(Assignment(SomeOf(perhaps), unknown(), masked))
    return found


def _side_effect(instruction: Instruction, touched: Footprint) -> str | None:
    facts = operation(instruction.op)
    if facts.unit is Unit.LDS:
        return "uses LDS"
    if facts.loads and facts.stores:
        return "uses atomics"
    to_lds = "lds" in (*instruction.modifiers, *instruction.op.split("_"))
    only_writes_registers = facts.unit in _ARITHMETIC_UNITS or (facts.loads and not to_lds)
    if only_writes_registers and touched.writes and not touched.writes >> reg.MODE & 1:
        return None
    return f"uses {instruction.mnemonic}"
