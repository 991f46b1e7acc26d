"""The kinds of instruction that waits and hazards speak of. An instruction is of several."""

import re
from collections.abc import Iterable
from enum import IntFlag, auto

from gfxflow.isa.instruction import Control, Instruction
from gfxflow.isa.waits import counters_of
from gfxflow.machine.hardware_registers import SCHEDULING_REGISTER
from gfxflow.machine.operations import Counter, Space, Unit, operation
from gfxflow.machine.registers import SCC, VCC_LO, span
from gfxflow.machine.traits import Traits


class Kind(IntFlag):
    SALU = auto()
    SMEM = auto()
    VALU = auto()  # the matrix unit too
    VMEM = auto()
    DS = auto()
    EXPORT = auto()
    CONTROL = auto()
    JUMP = auto()
    CALL = auto()
    UNDECODABLE = auto()
    PAUSE = auto()  # a wait or a nop, whose operand has to be read

    MATRIX = auto()
    UNKNOWN_MATRIX = auto()
    MATRIX_F64 = auto()
    TRANSCENDENTAL = auto()
    DOT = auto()
    DPP = auto()
    READS_LANE = auto()
    WRITES_LANE = auto()
    PERMUTES = auto()
    SWAPS_LANES = auto()
    COMPARES_TO_EXEC = auto()
    DIV_FMAS = auto()
    FMA_F64 = auto()
    MAD_64 = auto()
    TAKES_MASK = auto()
    MAY_SHIFT_RESULT = auto()
    READS_AGPR = auto()
    WRITES_AGPR = auto()
    V_NOP = auto()
    MOVES = auto()
    PICKS = auto()  # some bits or lanes from one source, and the others from another

    SETS_REGISTER = auto()
    GETS_REGISTER = auto()
    NEEDS_M0_EARLY = auto()
    DS_NOP = auto()
    ANSWERS_LATE = auto()
    DRAINS_TRANSLATIONS = auto()

    LOADS = auto()
    STORES = auto()
    FLAT = auto()
    SCRATCH = auto()
    BUFFER = auto()
    LOADS_TO_LDS = auto()
    WRITES_BACK = auto()

    # These depend on an operand of a `PAUSE`: the dependency counters that it empties.
    VA_VDST = auto()
    VA_SDST = auto()
    VA_VCC = auto()
    VM_VSRC = auto()
    SA_SDST = auto()

    COUNTS_LOAD = auto()
    COUNTS_EXPORT = auto()
    COUNTS_ASYNC = auto()
    COUNTS_TENSOR = auto()


NO_KIND = Kind(0)
MEMORY = Kind.VMEM | Kind.DS | Kind.EXPORT

_UNITS = {
    Unit.SALU: Kind.SALU,
    Unit.SMEM: Kind.SMEM,
    Unit.VALU: Kind.VALU,
    Unit.MATRIX: Kind.VALU | Kind.MATRIX,
    Unit.VMEM: Kind.VMEM,
    Unit.SCRATCH: Kind.VMEM | Kind.SCRATCH,
    Unit.LDS: Kind.DS,
}
_NAMES = {
    "exp": Kind.EXPORT,
    "s_(wait|nop)": Kind.PAUSE,
    "v_mfma_f64": Kind.MATRIX_F64,
    "v_(s_)?(exp|log|rcp|rsq|sqrt|sin|cos|tanh)_": Kind.TRANSCENDENTAL,
    "v_dot": Kind.DOT,
    "v_read(first)?lane": Kind.READS_LANE,
    "v_writelane": Kind.WRITES_LANE,
    "v_permlane": Kind.PERMUTES,
    r"v_permlane\d+_swap": Kind.SWAPS_LANES,
    "v_cmpx": Kind.COMPARES_TO_EXEC,
    "v_div_fmas": Kind.DIV_FMAS | Kind.TAKES_MASK,
    "v_fmac?_f64": Kind.FMA_F64,
    "v_mad_[ui]64_[ui]32": Kind.MAD_64,
    "v_(addc|subb)": Kind.TAKES_MASK,
    "v_cndmask": Kind.TAKES_MASK,
    r"v_(?!pk_|cmp|dot|s?mfma)\w*(_[bfiu]16|_[bf][pf]8|_fp4)": Kind.MAY_SHIFT_RESULT,
    "v_accvgpr_read": Kind.READS_AGPR,
    "v_accvgpr_write": Kind.WRITES_AGPR,
    "v_nop": Kind.VALU | Kind.V_NOP,
    "s_setreg": Kind.SETS_REGISTER,
    "s_getreg": Kind.GETS_REGISTER,
    r"s_(sendmsg|movrel|ttracedata$)|ds_(\w+_addtid|gws)": Kind.NEEDS_M0_EARLY,
    "s_(barrier_signal_isfirst|barrier_leave|get_barrier_state)": Kind.ANSWERS_LATE,
    "[sv]_(pk_)?mov_|v_accvgpr_": Kind.MOVES,
    "v_(cndmask|bfi|perm_|writelane|alignb|pack_|cvt_pk)|s_(cselect|pack_)": Kind.PICKS,
    "ds_nop": Kind.DS_NOP,
    "s_(set_vgpr_msb|barrier_(wait|signal)|sendmsg|[gs]etreg|trap)": Kind.DRAINS_TRANSLATIONS,
    r"\w+_load_(lds|(async_)?to_lds)": Kind.LOADS_TO_LDS,
    "buffer_wbl2|global_wb": Kind.WRITES_BACK,
}
DEPENDENCY_FIELDS = {
    Kind.VA_VDST: 0xF000,
    Kind.VA_SDST: 0x0E00,
    Kind.VM_VSRC: 0x001C,
    Kind.VA_VCC: 0x0002,
    Kind.SA_SDST: 0x0001,
}


_CONTROLS = {Control.NONE: NO_KIND, Control.INVALID: Kind.UNDECODABLE}
_CONTROLS[Control.JUMP] = Kind.CONTROL | Kind.JUMP
_CONTROLS[Control.CALL] = _CONTROLS[Control.INDIRECT_CALL] = Kind.CONTROL | Kind.CALL
_SPACES = {Space.FLAT: Kind.FLAT, Space.BUFFER: Kind.BUFFER}
_COUNTERS = {Counter.LOAD: Kind.COUNTS_LOAD, Counter.EXPORT: Kind.COUNTS_EXPORT}
_COUNTERS |= {Counter.ASYNC: Kind.COUNTS_ASYNC, Counter.TENSOR: Kind.COUNTS_TENSOR}


def kinds_of_form(instruction: Instruction) -> Kind:
    """Return the kinds that all instructions of this one's form are of."""
    kinds = _CONTROLS.get(instruction.control, Kind.CONTROL)
    for part in instruction.parts or [instruction]:
        facts = operation(part.op)
        kinds |= (
            _UNITS.get(facts.unit, NO_KIND) | Kind.LOADS * facts.loads | Kind.STORES * facts.stores
        )
        kinds |= _SPACES.get(facts.space or Space.GLOBAL, NO_KIND) | Kind.DPP * (
            "dpp" in part.modifiers
        )
        kinds |= Kind.MAY_SHIFT_RESULT * ("sdwa" in part.modifiers)
        for start, kind in _NAMES.items():
            kinds |= kind * bool(re.match(start, part.op))
        for counter in counters_of(part):
            kinds |= _COUNTERS.get(counter, NO_KIND)
    if kinds & Kind.VMEM and ("lds" in instruction.modifiers or kinds & Kind.LOADS_TO_LDS):
        kinds |= Kind.LOADS_TO_LDS | Kind.NEEDS_M0_EARLY
    return kinds


def ops_of_kind(ops: Iterable[str], kind: Kind) -> list[str]:
    """Pick the operations that are of a kind by their name alone."""
    return list(filter(re.compile("|".join(n for n, k in _NAMES.items() if k & kind)).match, ops))


def kinds_of_pause(instruction: Instruction) -> Kind:
    value = _immediate(instruction)
    if instruction.op == "s_wait_idle":
        return Kind(sum(DEPENDENCY_FIELDS))
    if instruction.op == "s_waitcnt":
        return Kind.VM_VSRC if value == 0 else NO_KIND
    fields = DEPENDENCY_FIELDS if instruction.op == "s_waitcnt_depctr" else {}
    return Kind(sum(kind for kind, bits in fields.items() if not value & bits))


def stack_kinds(traits: Traits) -> Kind:
    """Return the kinds of instruction that a compiler reaches its stack with."""
    return Kind.SCRATCH if traits.architected_scratch else Kind.SCRATCH | Kind.BUFFER


def wait_states(instruction: Instruction) -> int:
    return 1 + (_immediate(instruction) & 0xF if instruction.op == "s_nop" else 0)


def mask_operand(instruction: Instruction) -> int:
    """Return the registers that an instruction takes a bit for each lane from, or SCC."""
    if (mask := instruction.operands.get("src2")) and re.match(
        "v_(cndmask|addc|subb)", instruction.op
    ):
        return 0 if mask.register is None else span(mask.register, mask.count)
    return sum(span(r.register, r.count) for r in instruction.reads if r.register in (VCC_LO, SCC))


def hardware_register(instruction: Instruction) -> int:
    return _immediate(instruction) & 0x3F


def sets_expert_mode(instruction: Instruction, traits: Traits) -> bool:
    """Return whether a write of a hardware register may turn some of gfx12's interlocks off."""
    is_meant = (
        traits.has_scheduling_register and hardware_register(instruction) == SCHEDULING_REGISTER
    )
    value = instruction.operands["src0"].value
    return is_meant and _immediate(instruction) >> 6 & 0x1F < 2 and value != 0


def _immediate(instruction: Instruction) -> int:
    return (instruction.operands["imm"].value or 0) if "imm" in instruction.operands else 0
