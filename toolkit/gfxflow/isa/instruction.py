"""What is known about one encoding, wherever it stands."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum


class Control(IntEnum):
    """How an instruction affects the program counter."""

    NONE = 0
    BRANCH = 1  # direct and unconditional
    CONDITIONAL = 2  # direct
    CALL = 3  # s_call
    INDIRECT_CALL = 4  # s_swappc
    JUMP = 5  # s_setpc, s_add_pc_i64
    OTHER_JUMP = 6  # s_rfe, fork, join
    END = 7  # the wave ends
    INVALID = 8  # an undecodable word


DIRECT = (Control.BRANCH, Control.CONDITIONAL, Control.CALL)
CALLS = (Control.CALL, Control.INDIRECT_CALL)
FINAL = (Control.BRANCH, Control.JUMP, Control.END)
"""After these, control does not go on to the next instruction."""


class AccessKind(IntEnum):
    """How much of a register range an access is sure to touch."""

    FULL = 0  # every bit; of a vector register, in the lanes that exec enables
    PARTIAL = 1  # some bits or one lane: the rest keeps its value
    CONDITIONAL = 2  # the old value may survive
    INDEXED = 3  # the range is displaced by m0, so any register of its file may be meant


@dataclass(frozen=True, slots=True)
class Access:
    """A read or write of ``count`` registers from ``register`` on, before VGPR banks apply."""

    register: int
    count: int
    bank_shift: int | None = None
    kind: AccessKind = AccessKind.FULL


@dataclass(frozen=True, slots=True)
class Operand:
    """A range of registers or a constant; or else the ``name`` of a hardware value.

    ``count`` is the width in 32-bit registers, of a constant too. ``value`` holds the unsigned
    bits that the instruction sees. The operand's VGPR bank is ``(msb >> bank_shift) & 3``, where
    ``msb`` is the immediate of the last ``s_set_vgpr_msb``. ``half`` is 0 or 1 where the text
    names the low or the high 16 bits of a VGPR.
    """

    register: int | None
    count: int
    value: int | None = None
    bank_shift: int | None = None
    name: str | None = None
    half: int | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Instruction:
    """One decoded encoding. ``op`` is the same on all targets; ``mnemonic`` is as printed."""

    op: str
    mnemonic: str
    format: str
    size: int
    control: Control
    text: str
    canonical: bool = True
    operands: Mapping[str, Operand] = field(default_factory=dict)
    offset: int = 0
    modifiers: Mapping[str, int] = field(default_factory=dict)
    reads: tuple[Access, ...] = ()
    writes: tuple[Access, ...] = ()
    parts: tuple["Instruction", ...] = ()

    @property
    def has_invalid_operand(self) -> bool:
        """Whether one is of a kind that the opcode does not take. The text says so, as LLVM's."""
        return "/*" in self.text
