"""The state that changes how vector instructions are read, and the instructions that set it.

A mode holds gfx1250's four VGPR banks in bits 7:0, as ``s_set_vgpr_msb`` lays them out; in bits
11:8 whether GPR indexing applies to src0, src1, src2 and dst; and in bit 12 whether VSKIP is on.
"""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from gfxflow.isa.instruction import Instruction
from gfxflow.isa.instructions import Instructions
from gfxflow.machine.hardware_registers import MODE_REGISTER
from gfxflow.machine.operations import Role, operation
from gfxflow.machine.registers import M0
from gfxflow.machine.traits import Traits
from gfxflow.semantics.assignments import HardwareField

BANK_BITS = 0xFF
INDEX_SHIFT = 8
INDEX_BITS = 0xF << INDEX_SHIFT
INDEXED_ROLES = ("src0", "src1", "src2", "dst")
INDEXED_DESTINATION = 8 << INDEX_SHIFT
SKIP_BIT = 1 << 12

# Bits of the MODE register.
BANK_FIELD = HardwareField(MODE_REGISTER, 12, 8)
INDEXING_FIELD = HardwareField(MODE_REGISTER, 27, 1)
VSKIP_FIELD = HardwareField(MODE_REGISTER, 28, 1)
_INDEXING, _VSKIP = 1 << INDEXING_FIELD.low, 1 << VSKIP_FIELD.low
INDEXED_ROLES_SHIFT = 12  # in m0


class Mode(NamedTuple):
    """A bit that is ``unknown`` is 0 in ``value``."""

    value: int = 0
    unknown: int = 0

    @property
    def possible(self) -> int:
        """The bits that may be set."""
        return self.value | self.unknown

    def join(self, other: Mode) -> Mode:
        unknown = self.unknown | other.unknown | (self.value ^ other.value)
        return Mode(self.value & ~unknown, unknown)


class Setting(NamedTuple):
    """All that an instruction's meaning depends on, besides its encoding."""

    traits: Traits
    wave_size: int
    """0 where it is unknown."""
    mode: Mode = Mode()
    m0: int | None = None
    """For an indexed move and under GPR indexing, where it is known."""


class When(Enum):
    ALWAYS = auto()
    PERHAPS = auto()
    WHILE_INDEXING = auto()


class ModeChange(NamedTuple):
    """The ``written`` bits become those of ``mode``."""

    written: int
    mode: Mode
    when: When = When.ALWAYS

    def apply(self, old: Mode) -> Mode:
        if self.when is When.WHILE_INDEXING and not old.possible & INDEX_BITS:
            return old
        kept = ~self.written
        new = Mode(old.value & kept | self.mode.value, old.unknown & kept | self.mode.unknown)
        return new.join(old) if self.when is When.PERHAPS else new


def depends_on_m0(instruction: Instruction, mode_register: int, traits: Traits) -> bool:
    """Return whether m0 decides which registers an instruction means."""
    is_indexing = traits.gpr_indexing and bool(mode_register & _INDEXING)
    return is_indexing or operation(instruction.op).role is Role.INDEXED_MOVE


def setting_of(traits: Traits, wave_size: int, mode_register: int, m0: int | None) -> Setting:
    """Return the setting of a wave whose registers are known, m0 where `depends_on_m0`."""
    bits = _banks_in(mode_register) if traits.vgpr_banks else 0
    if traits.gpr_indexing and mode_register & _INDEXING:
        bits |= (m0 or 0) >> INDEXED_ROLES_SHIFT << INDEX_SHIFT & INDEX_BITS
    if traits.vskip and mode_register & _VSKIP:
        bits |= SKIP_BIT
    return Setting(traits, wave_size, Mode(bits), m0)


def mode_changes(code: Instructions) -> dict[int, ModeChange]:
    """Return what each instruction that may change the mode does to it, by ascending index."""
    traits = code.traits
    changes = {
        index: change
        for index in code.with_role(Role.SETS_MODE)
        if (change := mode_change(code.at(index), traits))
    }
    if traits.mode_write_sets_banks:
        for index in code.with_op("s_set_vgpr_msb"):
            if index - 1 in changes and code.at(index - 1).op.startswith("s_setreg"):
                changes[index] = changes[index]._replace(when=When.PERHAPS)  # it may be dropped
    if any(change.mode.possible & INDEX_BITS for change in changes.values()):
        # While indexing is on, m0 says which operands it applies to.
        accesses = code.accesses(0, len(code))
        other_roles = ModeChange(INDEX_BITS, Mode(0, INDEX_BITS), When.WHILE_INDEXING)
        for index in accesses.owners_writing(M0).take(accesses.ids).nonzero()[0].tolist():
            if code.at(index).op != "s_set_gpr_idx_idx":
                changes.setdefault(index, other_roles)
    return dict(sorted(changes.items()))


def mode_change(instruction: Instruction, traits: Traits) -> ModeChange | None:
    values = {role: operand.value for role, operand in instruction.operands.items()}
    match instruction.op:
        case "s_set_vgpr_msb":
            return ModeChange(BANK_BITS, Mode((values["imm"] or 0) & BANK_BITS))
        case "s_set_gpr_idx_on":
            # On for no operand yet, it must still count as on.
            roles = (values["src1"] or 0) << INDEX_SHIFT & INDEX_BITS
            return ModeChange(INDEX_BITS, Mode(roles) if roles else Mode(0, INDEX_BITS))
        case "s_set_gpr_idx_off":
            return ModeChange(INDEX_BITS, Mode())
        case "s_setvskip":
            return ModeChange(SKIP_BIT, Mode(0, 0 if values["src0"] == 0 else SKIP_BIT))
        case "s_setreg_b32" | "s_setreg_imm32_b32":
            field = HardwareField.named_by(values["imm"] or 0)
            if field.register == MODE_REGISTER:
                return _mode_write(field, values["src0"], traits)
    return None


def _mode_write(field: HardwareField, source: int | None, traits: Traits) -> ModeChange | None:
    named = (1 << field.width) - 1 << field.low
    bits = named if source is None else source << field.low & named  # those that may be set
    if traits.vgpr_banks:
        written = _banks_in(named)
        mode = Mode(0, written) if source is None else Mode(_banks_in(bits))
        if traits.mode_write_sets_banks:
            # Whatever field it names, it takes the banks from bits 19:12 of its source. Where
            # the field holds banks too, the manual and LLVM differ, so either may happen.
            taken = Mode(0, BANK_BITS) if source is None else Mode(_banks_in(source))
            taken = ModeChange(written, mode, When.PERHAPS).apply(taken)
            if traits.mode_write_varies:
                # On the other processor, the banks outside the field keep their old values.
                return ModeChange(
                    BANK_BITS, taken, When.ALWAYS if written == BANK_BITS else When.PERHAPS
                )
            written, mode = BANK_BITS, taken
    else:
        flags = {_INDEXING * traits.gpr_indexing: INDEX_BITS, _VSKIP * traits.vskip: SKIP_BIT}
        written = sum(ours for theirs, ours in flags.items() if named & theirs)
        mode = Mode(0, sum(ours for theirs, ours in flags.items() if bits & theirs))
    return ModeChange(written, mode) if written else None


def _banks_in(mode_register: int) -> int:
    """MODE has the destination's bank first, where ``s_set_vgpr_msb`` has it last."""
    banks = mode_register >> BANK_FIELD.low & BANK_BITS
    return banks >> 2 | (banks & 3) << 6
