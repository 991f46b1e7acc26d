"""What compilers mean by some instructions. Pictures and pressure go by this; no proof does."""

import re

from gfxflow.binary.records import signed
from gfxflow.isa.instruction import Instruction, Operand
from gfxflow.isa.waits import loaded_half
from gfxflow.machine.operations import Unit, unit_of
from gfxflow.machine.registers import EXEC_HI, EXEC_LO, SGPR_COUNT, VGPR0, span

_ALL_LANES = (2**32 - 1, 2**64 - 1)
_NARROW_ACCESS = re.compile(r"_((?P<byte>[us]?byte|[uib]8)|[us]?short|[uib]16)(_|$)")
_ADDRESS_ARITHMETIC = {"s_mov_b32", "s_movk_i32", "s_add_i32", "s_add_u32"}
_ADDRESS_ARITHMETIC |= {"v_mov_b32", "v_add_u32", "v_add_nc_u32"}
_PLAIN_SIZE = 4  # of a move with no literal
_BYPASSES = ("glc", "slc", "dlc", "sc0", "sc1", "nt")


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
    operands = instruction.operands
    register, source = operands["dst"].register, operands.get("src0") or operands.get("imm")
    return None if register is None or source is None else (register, source)


def is_stack_format(word: int) -> bool:
    """Return whether a resource with this last word gives each lane memory of its own."""
    return bool(word >> 23 & 1) and not word >> 30


def constant_sum(instruction: Instruction) -> tuple[int | None, int] | None:
    """Return the SGPR, if any, and the constant that a move or an addition puts together."""
    if instruction.op not in _ADDRESS_ARITHMETIC or "dpp" in instruction.modifiers:
        return None
    sources = [o for role, o in instruction.operands.items() if role.startswith(("src", "imm"))]
    registers = [o.register for o in sources if o.value is None]
    if len(registers) > 1 or any(r is None or r >= SGPR_COUNT for r in registers):
        return None
    total = sum(o.value or 0 for o in sources)
    return next(iter(registers), None), signed(total)


def enables_idle_lanes(instruction: Instruction) -> bool:
    """Return whether a write of exec switches on all the lanes that were off."""
    op = instruction.op.removesuffix("_b32").removesuffix("_b64")
    widens = op in ("s_mov", "s_or_saveexec", "s_xor_saveexec")
    return widens and instruction.operands["src0"].value in _ALL_LANES


def is_move_op(op: str) -> bool:
    return op.startswith(("s_mov_b", "v_mov_b"))


def is_foldable_move(move: Instruction) -> bool:
    """Return whether a move's reader could as well have named its source."""
    source, result = move.operands["src0"], move.operands["dst"]
    if source.register is None:
        return move.size == _PLAIN_SIZE
    same_file = (source.register < VGPR0) == ((result.register or 0) < VGPR0)
    return same_file and source.register != EXEC_LO and "dpp" not in move.modifiers


def is_vector_copy(instruction: Instruction) -> bool:
    """Return whether an instruction only moves one vector register to another, lane for lane."""
    source = instruction.operands.get("src0")
    is_plain = is_move_op(instruction.op) or instruction.op.startswith("v_accvgpr_")
    is_plain &= "dpp" not in instruction.modifiers
    return is_plain and source is not None and (source.register or 0) >= VGPR0


def is_last_use(instruction: Instruction) -> bool:
    """Return whether a load tells the cache to drop its data, as the last reload of a slot does."""
    return "TH_LOAD_LU" in instruction.text


def is_volatile(instruction: Instruction) -> bool:
    """Return whether an access of private memory has a cache policy that no spill is given."""
    modifiers = instruction.modifiers
    has_hint = bool(modifiers.get("th")) and not is_last_use(instruction)
    return has_hint or "SCOPE_SYS" in instruction.text or any(map(modifiers.get, _BYPASSES))
