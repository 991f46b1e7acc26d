"""Branches, calls and jumps, and reads of the program counter."""

from collections.abc import Callable

from gfxflow.binary.records import signed
from gfxflow.isa.instruction import Instruction
from gfxflow.machine.registers import EXEC_LO, SCC, VCC_LO
from gfxflow.semantics.assignments import Assignment, ProgramCounter
from gfxflow.semantics.expressions import NEXT_PC, Expr, read, unknown
from gfxflow.semantics.operands import Operands, Rule


def _go(target: Expr) -> Assignment:
    return Assignment(ProgramCounter(), target)


def _label(o: Operands) -> Expr:
    return NEXT_PC + 4 * signed(o.immediate().value, 16)


def _is_empty(o: Operands, mask: int) -> Expr:
    return o.wave_mask(mask).eq(0) if o.setting.wave_size else unknown(1)


def _branch_if(condition: Callable[[Operands], Expr]) -> Rule:
    return lambda o: [_go(condition(o).select(_label(o), NEXT_PC))]


TARGETS: dict[str, Callable[[Operands], Expr]] = {
    "s_branch": _label,
    "s_call_b64": _label,
    "s_swappc_b64": lambda o: o.whole("src0"),
    "s_setpc_b64": lambda o: o.whole("src0"),
    "s_add_pc_i64": lambda o: NEXT_PC + o.whole("src0"),
}
"""Where each unconditional transfer goes. That holds even if its link cannot be written."""


def transfer(o: Operands) -> list[Assignment]:
    target = TARGETS.get(o.instruction.op)
    return [] if target is None else [_go(target(o))]


def ends_plainly(instruction: Instruction) -> bool:
    """Return whether an instruction ends the wave, and does nothing else."""
    return instruction.op == "s_endpgm"


def _linking(o: Operands) -> list[Assignment]:
    return transfer(o) + (o.write(NEXT_PC) if "dst" in o else [])


RULES: dict[str, Rule] = {
    **dict.fromkeys((*TARGETS, "s_getpc_b64"), _linking),
    "s_cbranch_scc0": _branch_if(lambda _: ~read(SCC)),
    "s_cbranch_scc1": _branch_if(lambda _: read(SCC)),
    "s_cbranch_vccz": _branch_if(lambda o: _is_empty(o, VCC_LO)),
    "s_cbranch_vccnz": _branch_if(lambda o: ~_is_empty(o, VCC_LO)),
    "s_cbranch_execz": _branch_if(lambda o: _is_empty(o, EXEC_LO)),
    "s_cbranch_execnz": _branch_if(lambda o: ~_is_empty(o, EXEC_LO)),
}
