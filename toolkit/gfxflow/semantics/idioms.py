"""What compilers mean by some instructions. Pictures and pressure go by this; no proof does."""

import re

from gfxflow.isa.instruction import Instruction, Operand
from gfxflow.isa.waits import loaded_half
from gfxflow.machine.operations import Unit, unit_of
from gfxflow.machine.registers import EXEC_HI, EXEC_LO, span

_ALL_LANES = (2**32 - 1, 2**64 - 1)
_NARROW_ACCESS = re.compile(r"_((?P<byte>[us]?byte|[uib]8)|[us]?short|[uib]16)(_|$)")


def mask_change(instruction: Instruction, depth: int) -> tuple[int, bool]:
    """Return how many masked stretches a write of exec ends, and whether it starts one."""
    op = instruction.op.removesuffix("_b32").removesuffix("_b64")
    sources = [operand for role, operand in instruction.operands.items() if role.startswith("src")]
    from_exec = [operand.register in (EXEC_LO, EXEC_HI) for operand in sources]
    if op in ("s_mov", "s_or_saveexec") and sources[0].value in _ALL_LANES:
        return depth, False
    if op == "s_or_saveexec" or (op == "s_or" and any(from_exec)):
        return 1, False
    narrows = op == "s_and_saveexec" or op.startswith("v_cmpx")
    if narrows or (op == "s_and" and any(from_exec)) or (op == "s_andn2" and from_exec[0]):
        return 0, True
    return int(op != "s_xor"), True


def mask_sources(instruction: Instruction, register: int) -> list[int] | None:
    """Return the masks that hold all the lanes of one that an instruction writes to a register.

    Return None if it may have other lanes. A mask that comes from memory or a VGPR was saved there.
    """
    op = instruction.op
    if op.startswith("v_cmp") or ("saveexec" in op and register != EXEC_LO):
        return [EXEC_LO]
    if unit_of(op) is not Unit.SALU:
        return []
    sources = [o for role, o in instruction.operands.items() if role.startswith("src")]
    registers = [o.register for o in sources if o.register is not None]
    registers += [EXEC_LO] * ("saveexec" in op or "wrexec" in op)
    if op.startswith(("s_and_", "s_andn1_")) and EXEC_LO in registers:
        return [EXEC_LO]
    if op.startswith("s_andn2_"):
        sources, registers = sources[:1], registers[:1]
    is_plain = op.startswith(("s_and", "s_or_", "s_xor_", "s_mov_", "s_cselect_"))
    return registers if is_plain and not any(o.value for o in sources) else None


def works_on_exec(instruction: Instruction) -> bool:
    """Return whether exec is an instruction's business, rather than what it merely runs under."""
    return (
        any(o.register in (EXEC_LO, EXEC_HI) for o in instruction.operands.values())
        or instruction.op.startswith(("s_cbranch_exec", "v_cmpx"))
        or "exec_b" in instruction.op
    )


def spilled_lane(instruction: Instruction, *, written: bool) -> int | None:
    """Return the constant lane that an SGPR is written to, or else read from."""
    op = "v_writelane_b32" if written else "v_readlane_b32"
    return instruction.operands["src1"].value if instruction.op == op else None


def avoids_half(instruction: Instruction, registers: int, half: str) -> bool:
    """Return whether an instruction touches only the other half of some registers."""
    halves = [
        operand_halves(part).get(role, half)
        for part in instruction.parts or [instruction]
        for role, operand in part.operands.items()
        if operand.register is not None and span(operand.register, operand.count) & registers
    ]
    return bool(halves) and half not in halves


def operand_halves(instruction: Instruction) -> dict[str, str]:
    """Return "l" or "h" for each operand that is half of a register, by role."""
    if "dpp" in instruction.modifiers:
        return {}
    if half := loaded_half(instruction):
        return {"dst": half}
    return {role: "lh"[o.half] for role, o in instruction.operands.items() if o.half is not None}


def moved_bytes(instruction: Instruction) -> int:
    """Return how many bytes of one lane a vector memory instruction loads or stores."""
    if narrow := _NARROW_ACCESS.search(instruction.op):
        return 1 if narrow["byte"] else 2
    data = instruction.operands.get("data") or instruction.operands.get("dst")
    return 4 * data.count if data else 4


def scalar_move(instruction: Instruction) -> tuple[int, Operand] | None:
    """Return the first register that a plain scalar move writes, and what it takes."""
    if instruction.op not in ("s_mov_b32", "s_mov_b64", "s_movk_i32"):
        return None
    register, source = instruction.operands["dst"].register, instruction.operands.get("src0")
    return None if register is None or source is None else (register, source)


def is_stack_format(word: int) -> bool:
    """Return whether a resource with this last word gives each lane memory of its own."""
    return bool(word >> 23 & 1) and not word >> 30
