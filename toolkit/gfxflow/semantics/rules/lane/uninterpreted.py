"""Operations that have no arithmetic here, but give a lane one result for one set of operands."""

import re
from functools import cache

from gfxflow.isa.instruction import AccessKind
from gfxflow.isa.modifiers import SDWA
from gfxflow.machine.registers import EXEC_HI, EXEC_LO, MODE, VGPR0
from gfxflow.semantics.assignments import Assignment, Registers
from gfxflow.semantics.expressions import Expr, Op
from gfxflow.semantics.operands import NoRule, Operands, Rule
from gfxflow.semantics.rules.lane.vector import compare

# Not the sums with a carry in: each lane takes another bit of the same mask.
_PURE = re.compile(
    r"[sv]_(pk_)?(add(?!c)|sub(?!vector|b)|mul|mad|mac|fma|min|max|med3|cvt(?!_scale_)|rcp"
    r"|rsq|sqrt|exp|log|sin|cos|tanh|fract|floor|ceil|trunc|rndne|ldexp|frexp|div_fixup|dot|sad"
    r"|bcnt|ffb|ff[01]|flbit|bfrev|brev|abs|pack|lshl|lshr|ashr|align|cmpx?_)"
)
_PER_LANE_MODIFIERS = SDWA | {"neg", "abs", "sext", "clamp", "omod"}
_PER_LANE_MODIFIERS |= {"op_sel", "op_sel_hi", "neg_hi", "neg_lo"}


@cache
def rule_for(op: str) -> Rule | None:
    return _apply if _PURE.match(op) else None


def _apply(o: Operands) -> list[Assignment]:
    """Describe the result as some function of everything that the instruction reads."""
    instruction = o.instruction
    o.unapplied -= _PER_LANE_MODIFIERS
    roles = [role for role in sorted(instruction.operands) if "dst" not in role]
    if _reads_destination(o, roles):
        roles.append("dst")
    operands = [instruction.operands[role] for role in roles]
    # Packed and 16-bit operations may spread a constant otherwise than a register's bits.
    narrow = "16" in instruction.op or "_pk_" in instruction.op
    name = (
        instruction.op.replace("cmpx", "cmp"),
        tuple(sorted(instruction.modifiers.items())),
        tuple((narrow and operand.register is None, operand.half) for operand in operands),
    )
    args = tuple(map(o.whole, roles))
    if instruction.op.startswith("v_cmp"):
        return compare(o, Expr(Op.APPLY, 1, args, name))
    first = o.register("dst") if "dst" in o else None
    if first is None or instruction.op.startswith("v_") != (first >= VGPR0):
        raise NoRule
    value = Expr(Op.APPLY, o.width("dst"), args, name)
    return [Assignment(Registers(first, value.width // 32), value, masked=first >= VGPR0)]


def _reads_destination(o: Operands, roles: list[str]) -> bool:
    """What is read besides the sources may only be the destination: a sum so far, or a half."""
    instruction = o.instruction
    others = [(read.register, read.count) for read in instruction.reads]
    for operand in map(instruction.operands.__getitem__, roles):
        if operand.register is not None and (operand.register, operand.count) in others:
            others.remove((operand.register, operand.count))
    besides = {register for register, _ in others} - {MODE, EXEC_LO, EXEC_HI}
    destination = instruction.operands.get("dst")
    if besides - {destination and destination.register}:
        raise NoRule
    keeps = any(
        write.kind is not AccessKind.FULL and write.register >= VGPR0
        for write in instruction.writes
    )
    return destination is not None and (bool(besides) or keeps)
