"""Which registers an instruction reads and writes, once banks and indexing are applied."""

from __future__ import annotations

from typing import NamedTuple

from gfxflow.isa.instruction import Access, AccessKind, Instruction
from gfxflow.machine import registers as reg
from gfxflow.machine.operations import Unit, unit_of
from gfxflow.machine.registers import AGPRS, SGPRS, VGPRS, span
from gfxflow.semantics.modes import INDEX_BITS, INDEX_SHIFT, INDEXED_ROLES, SKIP_BIT, Mode, Setting

TRAP_REGISTERS = span(reg.TTMP0, reg.TTMP_COUNT)

_VECTOR_UNITS = frozenset({Unit.VALU, Unit.MATRIX, Unit.VMEM, Unit.LDS, Unit.SCRATCH})
_INDEXED_SCALARS = span(0, reg.VCC_HI + 1)
_FIRST_BANK = span(reg.VGPR0, reg.VGPR_BANK_SIZE)


class Footprint(NamedTuple):
    """Sets of registers: ``reads`` and ``writes`` may happen; no value in ``kills`` can survive.

    Of a vector register, that holds for the active lanes.
    """

    reads: int = 0
    writes: int = 0
    kills: int = 0

    def then(self, later: Footprint) -> Footprint:
        reads = self.reads | later.reads & ~self.kills
        return Footprint(reads, self.writes | later.writes, self.kills | later.kills)

    def either(self, other: Footprint) -> Footprint:
        reads, writes = self.reads | other.reads, self.writes | other.writes
        return Footprint(reads, writes, self.kills & other.kills)


def is_vector(instruction: Instruction) -> bool:
    """Whether the mode bears on an instruction."""
    return unit_of(instruction.op) in _VECTOR_UNITS


def may_be_skipped(instruction: Instruction, setting: Setting) -> bool:
    """Whether an instruction may leave its destinations as they are, whatever it computes."""
    if instruction.parts:
        return setting.wave_size != 32  # dual issue is for wave32 alone
    if setting.mode.possible & SKIP_BIT and is_vector(instruction):
        return True
    # Only the trap handler can write its registers. Any other attempt does not set SCC either.
    return any(TRAP_REGISTERS >> write.register & 1 for write in instruction.writes)


def footprint(instruction: Instruction, setting: Setting, *, in_range: bool = False) -> Footprint:
    """Return an instruction's footprint.

    A write that may leave some of the old value (a half, a lane, a conditional move) kills
    nothing. An operand whose register is not known may be any that it could name. With
    ``in_range``, an index is trusted to lead upwards and to stay in its file.
    """
    reads = writes = kills = 0
    for access in instruction.reads:
        if not _is_only_kept(instruction, access):
            reads |= _touched(access, instruction, setting, in_range)
    for access in instruction.writes:
        written = _touched(access, instruction, setting, in_range)
        writes |= written
        if access.kind is AccessKind.FULL and written.bit_count() == access.count:
            kills |= written
    indexed = (setting.mode.possible & INDEX_BITS) >> INDEX_SHIFT
    if indexed and unit_of(instruction.op) in (Unit.VALU, Unit.MATRIX):
        for bit, role in enumerate(INDEXED_ROLES):
            operand = instruction.operands.get(role)
            if indexed >> bit & 1 and operand and (operand.register or 0) >= reg.VGPR0:
                reach = _reach(operand.register or 0, in_range)
                if role == "dst":
                    writes, kills = writes | reach, kills & ~reach
                else:
                    reads |= reach
    return Footprint(reads, writes, 0 if may_be_skipped(instruction, setting) else kills)


def named_registers(instruction: Instruction, mode: Mode) -> int:
    """Return the registers that an instruction would touch with an index of 0."""
    named = 0
    for access in (*instruction.reads, *instruction.writes):
        named |= _named(access, mode)
    return named


def has_two_indices(move: Instruction) -> bool:
    """Whether m0 holds one displacement for an indexed move's source, and one for its result."""
    return "_2_" in move.op or "swap" in move.op


def banked(register: int, bank_shift: int | None, mode: Mode) -> list[int]:
    """Return the registers that an operand may start at. There is one where its bank is known."""
    if bank_shift is None:
        return [register]
    known, unknown = mode.value >> bank_shift & 3, mode.unknown >> bank_shift & 3
    return [reg.in_bank(register, bank) for bank in range(4) if bank & ~unknown == known]


def _is_only_kept(instruction: Instruction, read: Access) -> bool:
    """Return whether a read is of a destination whose old value is passed on, and not used."""
    place = read.register, read.bank_shift
    return any(
        (write.register, write.bank_shift) == place and write.kind is not AccessKind.FULL
        for write in instruction.writes
    ) and [
        role for role, o in instruction.operands.items() if (o.register, o.bank_shift) == place
    ] == ["dst"]


def _named(access: Access, mode: Mode) -> int:
    registers = 0
    for first in banked(access.register, access.bank_shift, mode):
        registers |= span(first, access.count)
    return registers


def _touched(access: Access, instruction: Instruction, setting: Setting, in_range: bool) -> int:
    named = _named(access, setting.mode)
    if access.kind is not AccessKind.INDEXED:
        return named
    packed = has_two_indices(instruction)
    if setting.m0 is not None and setting.m0 < reg.VGPR_BANK_SIZE and not packed:
        for file in (_INDEXED_SCALARS, _FIRST_BANK):
            if not (named | named << setting.m0) & ~file:
                return named << setting.m0
    return _reach((named & -named).bit_length() - 1, in_range)


def _reach(register: int, in_range: bool) -> int:
    """Return what an unknown index may lead to. Out of range, a source is its file's first."""
    if not in_range:
        return reg.VECTORS if register >= reg.VGPR0 else span(0, reg.SCC)
    file = next((file for file in (SGPRS, VGPRS, AGPRS) if file >> register & 1), span(register))
    return file >> register << register
