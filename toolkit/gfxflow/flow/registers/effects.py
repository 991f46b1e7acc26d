"""Which registers an instruction, or a stretch of code, reads and writes.

A set of registers is an integer, with bit ``r`` for register ``r``.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import NamedTuple

from gfxflow.flow.structure.modes import INDEX_SHIFT, INDEXED_ROLES, Mode
from gfxflow.isa.instruction import Access, AccessKind, Instruction
from gfxflow.machine import registers as reg
from gfxflow.machine.abi import ARGUMENTS, RETURN_ADDRESS, STACK_POINTER, calling_convention
from gfxflow.machine.registers import AGPRS, EVERYTHING, SGPRS, VGPRS, span
from gfxflow.machine.traits import Traits


class Effects(NamedTuple):
    """``reads`` and ``writes`` may happen; no value in ``kills`` can survive."""

    reads: int = 0
    writes: int = 0
    kills: int = 0

    def then(self, later: Effects) -> Effects:
        reads = self.reads | later.reads & ~self.kills
        return Effects(reads, self.writes | later.writes, self.kills | later.kills)

    def either(self, other: Effects) -> Effects:
        reads, writes = self.reads | other.reads, self.writes | other.writes
        return Effects(reads, writes, self.kills & other.kills)


NO_EFFECTS = Effects()
NEVER_RETURNS = Effects(kills=EVERYTHING)


@cache
def outside_code(traits: Traits) -> Effects:
    """By the calling convention it may read any argument, and return any result."""
    clobbered, _ = calling_convention(traits)
    return Effects(ARGUMENTS | span(RETURN_ADDRESS, 2) | span(STACK_POINTER), ARGUMENTS, clobbered)


def instruction_effects(instruction: Instruction, mode: Mode) -> Effects:
    """Return an instruction's effects under some VGPR banks and GPR indexing.

    A write that may leave some of the old value (a half, a lane, a conditional move) kills
    nothing. An operand whose register is not known may be any that it could name.
    """
    reads = writes = kills = 0
    for access in instruction.reads:
        if not _is_only_kept(instruction, access):
            reads |= _registers(access, mode)
    for access in instruction.writes:
        written = _registers(access, mode)
        writes |= written
        if access.kind is AccessKind.FULL and written.bit_count() == access.count:
            kills |= written
    indexed = (mode.value | mode.unknown) >> INDEX_SHIFT
    if indexed and instruction.op.startswith("v_"):
        for bit, role in enumerate(INDEXED_ROLES):
            operand = instruction.operands.get(role)
            if indexed >> bit & 1 and operand and (operand.register or 0) >= reg.VGPR0:
                reach = _from_here_on(operand.register or 0)
                if role == "dst":
                    writes, kills = writes | reach, kills & ~reach
                else:
                    reads |= reach
    return Effects(reads, writes, kills)


def _is_only_kept(instruction: Instruction, read: Access) -> bool:
    """Return whether a read is of a destination whose old value is passed on, and not used."""
    place = read.register, read.bank_shift
    roles = [
        role for role, o in instruction.operands.items() if (o.register, o.bank_shift) == place
    ]
    return roles == ["dst"] and any(
        (write.register, write.bank_shift) == place and write.kind is not AccessKind.FULL
        for write in instruction.writes
    )


def named_registers(instruction: Instruction, mode: Mode) -> int:
    """Return the registers that an instruction would touch with an index of 0."""
    named = 0
    for access in (*instruction.reads, *instruction.writes):
        if access.kind is AccessKind.INDEXED:
            access = replace(access, kind=AccessKind.FULL)
        named |= _registers(access, mode)
    return named


def _registers(access: Access, mode: Mode) -> int:
    firsts = [access.register]
    if access.bank_shift is not None and VGPRS >> access.register & 1:
        known, unknown = mode.value >> access.bank_shift & 3, mode.unknown >> access.bank_shift & 3
        banks = [bank for bank in range(4) if bank & ~unknown == known]
        firsts = [access.register + bank * reg.VGPR_BANK_SIZE for bank in banks]
    if access.kind is AccessKind.INDEXED:
        return _from_here_on(firsts[0])
    registers = 0
    for first in firsts:
        registers |= span(first, access.count)
    return registers


def _from_here_on(register: int) -> int:
    """Return a register and those after it in its file."""
    file = next((file for file in (SGPRS, VGPRS, AGPRS) if file >> register & 1), span(register))
    return file >> register << register
