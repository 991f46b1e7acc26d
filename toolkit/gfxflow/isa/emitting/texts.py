"""Assembly text that a patcher puts around a user's, and the text of an instruction's parts."""

import re

from gfxflow.isa.instruction import Instruction, Operand
from gfxflow.machine import registers as reg
from gfxflow.machine.traits import Family, Traits

ADDRESS_MARK = 0x7A7C4ED0
"""Stands for a distance that is known only once the code has its place."""
INDEXING_OFF = "s_set_gpr_idx_off"

_TRAILING = re.compile(r"(?:(?<=[^,]) )((?:\w+:(?:\[[^]]*\]|\w+\([^)]*\)|\S+) ?|[a-z]\w* ?)+)$")


def keeping(register: int, count: int, holder: str) -> tuple[str, str]:
    """Return the texts that save a special register, and that restore it."""
    if register == reg.SCC:
        # A proof follows a carry, and would not follow a comparison.
        return f"s_cselect_b32 {holder}, 1, 0", f"s_add_u32 {holder}, {holder}, -1"
    move, name = f"s_mov_b{32 * count}", reg.range_name(register, count)
    return f"{move} {holder}, {name}", f"{move} {name}, {holder}"


def lane_moves(scalar: str, vector: str, lane: int) -> tuple[str, str]:
    """Return the texts that read a lane into an SGPR, and that write it from there."""
    operands = f"{scalar}, {vector}, {lane}", f"{vector}, {scalar}, {lane}"
    return f"v_readlane_b32 {operands[0]}", f"v_writelane_b32 {operands[1]}"


def constant_text(instruction: Instruction, operand: Operand) -> str:
    """A small number in a long literal would be read as the high half of a double."""
    text = f"{operand.value or 0:#x}"
    return f"lit64({text})" if f"lit64({text})" in instruction.text else text


def indexing_on(roles: int) -> str:
    """m0 still has the index."""
    return f"s_set_gpr_idx_on m0, {roles}"


def address_of_data(first: int, traits: Traits) -> str:
    """Return the text that points a pair `ADDRESS_MARK` bytes past its first instruction."""
    pair, low, high = reg.range_name(first, 2), *map(reg.register_name, (first, first + 1))
    extension = [f"s_sext_i32_i16 {high}, {high}"] * (traits.family is Family.GFX120)
    additions = [f"s_add_u32 {low}, {low}, {ADDRESS_MARK:#x}", f"s_addc_u32 {high}, {high}, 0"]
    return "\n".join([f"s_getpc_b64 {pair}", *extension, *additions])


def modifier_text(instruction: Instruction) -> str:
    """Return what follows the last operand, such as ``offset:8 glc``."""
    if instruction.parts or not (instruction.modifiers or instruction.offset):
        return ""
    found = _TRAILING.search(instruction.text.partition(" ")[2])
    return found[1] if found else ""


def with_source_modifiers(instruction: Instruction, role: str, text: str) -> str:
    """Return an operand's text inside the neg, abs and sext that the instruction applies."""
    if role.startswith("src") and role[-1].isdigit():
        for name in ("sext", "abs", "neg"):
            if instruction.modifiers.get(name, 0) >> int(role[-1]) & 1:
                text = f"{name}({text})"
    return text
