"""Each hazard: two instructions that must not come too close.

Which targets have one, and how far apart its instructions must be, is in a generated table.
"""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from gfxflow.isa.accesses import Port
from gfxflow.isa.hazards.kinds import (
    MEMORY,
    NO_KIND,
    Kind,
    hardware_register,
    mask_operand,
)
from gfxflow.isa.instruction import Instruction
from gfxflow.isa.modifiers import Selector
from gfxflow.machine import registers as reg
from gfxflow.machine.hardware_registers import MODE_REGISTER
from gfxflow.machine.registers import EXEC, SGPRS, VCC, VECTORS, span

SCALARS = SGPRS | VCC
ANY_PORT = ~Port(0)
SOURCES = Port.A | Port.B | Port.C | Port.DATA | Port.OTHER
_EXPLICIT = SOURCES | Port.DESTINATION


class Touch(Enum):
    READS = "reads"
    WRITES = "writes"
    ONLY_RUNS = "runs"  # the hazard is about no register


class Side(NamedTuple):
    """The instructions that are of one of ``kinds``, and not of ``unless``."""

    kinds: Kind
    touch: Touch = Touch.ONLY_RUNS
    registers: int = reg.EVERYTHING
    ports: Port = ANY_PORT
    unless: Kind = NO_KIND


class Hazard(NamedTuple):
    """Its distance is in wait states up to gfx9, and in VALU instructions from gfx10 on."""

    first: Side
    second: Side
    """It touches a register that the first has touched."""
    holds: Callable[[Instruction, Instruction], bool] | None = None
    """What else the two must be like."""
    same_registers: bool | None = None
    """Whether they must touch just the same registers, or must not."""
    doubt: Callable[[Instruction, int, int], str | None] | None = None
    """Why it may be harmless, given the second, the common registers and the distance."""


class Pattern(NamedTuple):
    """A hazard that no distance ends, but only one of ``cures``."""

    rule: Hazard
    cures: Kind
    remedy: str
    but_not: Kind = NO_KIND
    primed_by: Side | None = None
    """It must have touched the register's pair before the first, with no ``unprimed_by`` since."""
    unprimed_by: Kind = NO_KIND
    wave_size: int | None = None
    is_sure: bool = True


def reading(kinds: Kind, registers: int, ports: Port = ANY_PORT, unless: Kind = NO_KIND) -> Side:
    return Side(kinds, Touch.READS, registers, ports, unless)


def writing(kinds: Kind, registers: int, ports: Port = ANY_PORT, unless: Kind = NO_KIND) -> Side:
    return Side(kinds, Touch.WRITES, registers, ports, unless)


def _shifts_result(first: Instruction, _: Instruction) -> bool:
    if "sdwa" in first.modifiers:
        return first.modifiers.get("dst_sel", Selector.DWORD) != Selector.DWORD
    sources = sum(role.startswith("src") for role in first.operands)
    return first.format == "VOP3" and bool(first.modifiers.get("op_sel", 0) >> sources & 1)


def _stores_wide(first: Instruction, _: Instruction) -> bool:
    offset = first.operands.get("soffset")
    return first.operands["data"].count > 2 and not (offset and offset.register is not None)


def _same_hardware_register(first: Instruction, second: Instruction) -> bool:
    return hardware_register(first) == hardware_register(second)


def _other_op(first: Instruction, second: Instruction) -> bool:
    return first.op != second.op


def _is_mask(second: Instruction, registers: int, found: int) -> str | None:
    if not registers & ~mask_operand(second) and second.op.startswith(("v_addc", "v_subb")):
        return "LLVM asks for that, but AMD's manual lets a carry follow at once"
    if not registers & ~mask_operand(second) and second.op.startswith("v_cndmask") and found:
        return "LLVM asks for that, but AMD's own kernels give a mask just one"
    return None


def _names_other_bits(second: Instruction, *_: int) -> str | None:
    is_usual = second.operands["imm"].value == MODE_REGISTER
    return None if is_usual else "LLVM asks for that only where bit 0 alone is written"


def _is_buffer_load(second: Instruction, *_: int) -> str | None:
    is_one = second.op.startswith("buffer_load")
    return "LLVM asks for that, but AMD's manual does not" if is_one else None


_LANES = Kind.READS_LANE | Kind.WRITES_LANE
_VALU_RESULT = writing(Kind.VALU, VECTORS, unless=Kind.MATRIX)
_VALU_SCALAR, _VALU_EXEC = writing(Kind.VALU, SCALARS), writing(Kind.VALU, EXEC)
_PRODUCT, _DOT = writing(Kind.MATRIX, VECTORS), writing(Kind.DOT, VECTORS)
_TRANSCENDENTAL = writing(Kind.TRANSCENDENTAL, VECTORS)
_AGPR_WRITE = writing(Kind.WRITES_AGPR, reg.AGPRS)
_FACTORS = reading(Kind.MATRIX, VECTORS, Port.A | Port.B | Port.OTHER)
_ADDEND = reading(Kind.MATRIX, VECTORS, Port.C)
_ALU = Kind.SALU | Kind.VALU
_MASK = reading(Kind.TAKES_MASK, SCALARS, Port.C | Port.IMPLICIT)
_SCALAR_WRITE_WAITS = Kind.SA_SDST | Kind.VA_SDST | Kind.VA_VCC


def _after_valu_read(first: Side, second: Side, cures: Kind, field: str) -> Pattern:
    return Pattern(
        Hazard(first, second),
        cures | Kind.SMEM | Kind.VMEM,  # a memory instruction waits for scalar writes
        f"s_wait_alu depctr_{field}(0), as a VALU instruction has read that pair before",
        primed_by=reading(Kind.VALU, SCALARS),
        unprimed_by=Kind.DS_NOP,
    )


RULES = {
    "sgpr-to-memory": Hazard(_VALU_SCALAR, reading(Kind.VMEM, SCALARS)),
    "sgpr-to-lane-select": Hazard(_VALU_SCALAR, reading(_LANES, SCALARS, Port.B)),
    "sgpr-to-valu": Hazard(_VALU_SCALAR, reading(Kind.VALU, SCALARS), doubt=_is_mask),
    "vcc-to-div-fmas": Hazard(_VALU_SCALAR, reading(Kind.DIV_FMAS, VCC)),
    "exec-to-valu": Hazard(_VALU_EXEC, reading(Kind.VALU, EXEC, SOURCES)),
    "exec-to-dpp": Hazard(_VALU_EXEC, reading(Kind.DPP, EXEC)),
    "exec-to-lane": Hazard(Side(Kind.COMPARES_TO_EXEC), Side(_LANES)),
    "exec-to-matrix": Hazard(_VALU_EXEC, reading(Kind.MATRIX, EXEC)),
    "exec-to-swap": Hazard(Side(Kind.COMPARES_TO_EXEC), Side(Kind.SWAPS_LANES)),
    "vgpr-to-dpp": Hazard(writing(Kind.VALU, VECTORS), reading(Kind.DPP, VECTORS, Port.A)),
    "vgpr-to-readlane": Hazard(_VALU_RESULT, reading(Kind.READS_LANE, VECTORS)),
    "vgpr-to-swap": Hazard(_VALU_RESULT, reading(Kind.SWAPS_LANES, VECTORS)),
    "vgpr-to-matrix": Hazard(
        _VALU_RESULT._replace(registers=reg.VGPRS), reading(Kind.MATRIX, VECTORS)
    ),
    "vgpr-to-agpr": Hazard(_VALU_RESULT, reading(Kind.WRITES_AGPR, reg.VGPRS)),
    "agpr-to-factor": Hazard(_AGPR_WRITE, _FACTORS),
    "agpr-to-addend": Hazard(_AGPR_WRITE, _ADDEND),
    "agpr-to-read": Hazard(_AGPR_WRITE, reading(Kind.READS_AGPR, reg.AGPRS)),
    "agpr-read-to-memory": Hazard(writing(Kind.READS_AGPR, VECTORS), reading(MEMORY, VECTORS)),
    "transcendental-to-valu": Hazard(
        _TRANSCENDENTAL, reading(Kind.VALU, VECTORS, SOURCES, Kind.TRANSCENDENTAL)
    ),
    "transcendental-source": Hazard(
        reading(Kind.TRANSCENDENTAL, VECTORS, SOURCES),
        writing(Kind.VALU, VECTORS, unless=Kind.TRANSCENDENTAL),
    ),
    "shifted-to-valu": Hazard(
        writing(Kind.MAY_SHIFT_RESULT, VECTORS),
        reading(Kind.VALU, VECTORS, SOURCES),
        _shifts_result,
    ),
    "wide-store-data": Hazard(
        reading(Kind.VMEM, VECTORS, Port.DATA), writing(Kind.VALU, VECTORS), _stores_wide
    ),
    "hardware-register": Hazard(
        Side(Kind.SETS_REGISTER),
        Side(Kind.SETS_REGISTER | Kind.GETS_REGISTER),
        _same_hardware_register,
    ),
    "valu-to-mode": Hazard(
        Side(Kind.VALU, unless=Kind.V_NOP),
        Side(Kind.SETS_REGISTER),
        lambda _, second: hardware_register(second) == MODE_REGISTER,
        doubt=_names_other_bits,
    ),
    "m0": Hazard(
        writing(Kind.SALU, span(reg.M0)),
        reading(Kind.NEEDS_M0_EARLY, span(reg.M0)),
        doubt=_is_buffer_load,
    ),
    "dot-to-other": Hazard(
        _DOT, reading(Kind.VALU | MEMORY, VECTORS, SOURCES, Kind.MATRIX), _other_op
    ),
    "dot-overwritten": Hazard(
        _DOT, writing(Kind.VALU | MEMORY, VECTORS, unless=Kind.MATRIX), _other_op
    ),
    "dot-to-factor": Hazard(_DOT, reading(Kind.DOT, VECTORS, Port.A | Port.B)),
    "matrix-f64-to-fma": Hazard(Side(Kind.MATRIX_F64), Side(Kind.FMA_F64)),
}
PATTERNS = {
    "memory-source-to-salu": Pattern(
        Hazard(
            reading(Kind.VMEM | Kind.DS, SCALARS | EXEC),
            writing(Kind.SALU | Kind.SMEM, SCALARS | EXEC, _EXPLICIT),
        ),
        Kind.VALU | Kind.VM_VSRC,
        "a VALU instruction or s_waitcnt_depctr depctr_vm_vsrc(0)",
    ),
    "compare-to-permute": Pattern(
        Hazard(Side(Kind.COMPARES_TO_EXEC), Side(Kind.PERMUTES)),
        Kind.VALU,
        "a VALU instruction other than v_nop",
        but_not=Kind.V_NOP,
    ),
    "mask-overwritten": Pattern(
        Hazard(writing(Kind.SALU, SCALARS, _EXPLICIT), reading(Kind.SALU, SCALARS)),
        Kind.SA_SDST,
        "s_waitcnt_depctr depctr_sa_sdst(0), as that register has just been a mask",
        primed_by=_MASK,
        unprimed_by=Kind.VALU | Kind.SA_SDST | Kind.JUMP | Kind.CALL,
        wave_size=64,
    ),
    "mask-overwritten-later": Pattern(
        Hazard(writing(_ALU, SCALARS), reading(Kind.VALU, SCALARS)),
        _SCALAR_WRITE_WAITS,
        "an s_waitcnt_depctr for that write, as the register has been a mask "
        "(LLVM asks for that only from release 22)",
        primed_by=_MASK,
        unprimed_by=_SCALAR_WRITE_WAITS | Kind.JUMP | Kind.CALL,
        wave_size=64,
        is_sure=False,
    ),
    "salu-write-unseen": _after_valu_read(
        writing(Kind.SALU, SCALARS), reading(_ALU, SCALARS), Kind.SA_SDST, "sa_sdst"
    ),
    "valu-write-unseen": _after_valu_read(
        writing(Kind.VALU, SGPRS), reading(Kind.VALU, SGPRS), Kind.VA_SDST | Kind.SALU, "va_sdst"
    ),
    "vcc-write-unseen": _after_valu_read(
        writing(Kind.VALU, VCC), reading(Kind.VALU, VCC), Kind.VA_VCC | Kind.SALU, "va_vcc"
    ),
}
MATRIX_RULES = {
    "product-to-valu": Hazard(_PRODUCT, reading(Kind.VALU, VECTORS, SOURCES, Kind.MATRIX)),
    "product-to-memory": Hazard(_PRODUCT, reading(MEMORY, VECTORS)),
    "product-overwritten": Hazard(_PRODUCT, writing(Kind.VALU, VECTORS, unless=Kind.MATRIX)),
    "product-loaded-over": Hazard(_PRODUCT, writing(MEMORY, VECTORS)),
    "factor-overwritten": Hazard(_FACTORS, writing(Kind.VALU, VECTORS, unless=Kind.MATRIX)),
    "addend-overwritten": Hazard(_ADDEND, writing(Kind.VALU, VECTORS, unless=Kind.MATRIX)),
    "addend-loaded-over": Hazard(_ADDEND, writing(MEMORY, VECTORS)),
    "product-to-factor": Hazard(_PRODUCT, _FACTORS),
    "product-to-addend": Hazard(_PRODUCT, _ADDEND, same_registers=True),
    "product-to-part-of-addend": Hazard(_PRODUCT, _ADDEND, same_registers=False),
}
"""Their distances depend on the matrix instruction, or on both."""

REPLAYS = {"replayed-scalar-loads": Kind.SMEM, "replayed-vector-loads": Kind.VMEM}
"""The kinds of instruction of which a page fault repeats a whole run."""

OVERLAPPING_MAD = "overlapping-mad"
"""A hazard within one instruction: a 64-bit multiply-add whose result overlaps a source."""

TRANSCENDENTAL_IN_FLIGHT = "transcendental-in-flight"
"""A VALU instruction reads a transcendental's result before a second one has passed."""
FORWARDING_ACROSS_EXEC = "forwarding-across-exec"
"""One reads two results, which were written on either side of a change of exec."""
# llc cures these two with a wait, which does not show how far they reach. The figures are LLVM's.
VALUS_AFTER_TRANSCENDENTAL, VALUS_AROUND_EXEC, VALUS_AFTER_EXEC_PAIR = 5, 2, 4
EMPTIES_PIPELINE = MEMORY | Kind.VA_VDST
PIPELINE_WAIT = "s_waitcnt_depctr depctr_va_vdst(0)"
