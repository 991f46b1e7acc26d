"""Addresses that code forms from the program counter."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gfxflow.binary.records import signed
from gfxflow.isa.instruction import Access, AccessKind, Control, Instruction
from gfxflow.isa.instructions import Instructions
from gfxflow.machine.registers import SCC, VCC_HI

_RELATIVE_JUMP = "s_add_pc_i64"
_WINDOW = 12
"""How many instructions after a get-PC may hold its additions."""


class PcRelative(NamedTuple):
    """The get-PC at ``origin`` and the ``additions`` whose constants turn it into ``target``."""

    origin: int
    register: int | None
    additions: tuple[int, ...]
    target: int


def pc_references(code: Instructions) -> Iterator[PcRelative]:
    """Yield each get-PC to which the straight-line code after it adds a constant.

    This says what the code points at, and nothing about where the pointer goes: that takes a
    proof. A get-PC whose pair is used in any other way first has no additions, and points at
    the instruction after it.
    """
    examples: dict[int, Instruction] = {}
    for index in code.with_op("s_getpc_b64"):
        low = code.at(index).operands["dst"].register
        followed = low is not None and low < VCC_HI
        additions, offset = _additions(code, index, low or 0, examples) if followed else ((), 0)
        after = code.address.item(index) + code.size_at(index)
        yield PcRelative(index, low, additions, signed(after + offset, 64))


def is_relative_jump(instruction: Instruction) -> bool:
    return instruction.op == _RELATIVE_JUMP


def long_jumps(code: Instructions) -> Iterator[tuple[int, int]]:
    """Yield the index of each jump that holds its distance, and the address that it names."""
    for index in code.with_op(_RELATIVE_JUMP):
        if (offset := code.at(index).operands["src0"].value) is not None:
            yield index, (code.address.item(index) + code.size_at(index) + offset) % 2**64


def _additions(
    code: Instructions, origin: int, low: int, examples: dict[int, Instruction]
) -> tuple[tuple[int, ...], int]:
    """Each addition has a literal of its own, so one example is decoded for each first word."""
    first: tuple[int, int] | None = None
    for index in range(origin + 1, min(origin + 1 + _WINDOW, len(code))):
        word, literal = code.words_at(index)
        step = (code.size_at(index) == 8 and examples.get(word)) or code.at(index)
        if has_literal := step.size == 8 and step.op in ("s_add_u32", "s_addc_u32"):
            examples[word] = step
        if first is None:
            if (offset := _added(step, "s_add_u64", low)) is not None:
                return (index,), offset
            if (offset := _added(step, "s_add_u32", low)) is not None:
                first = index, literal if has_literal else offset
                continue
            if step.op == "s_sext_i32_i16" and all(
                operand.register == low + 1 for operand in step.operands.values()
            ):
                continue
        elif (offset := _added(step, "s_addc_u32", low + 1)) is not None:
            return (first[0], index), first[1] + ((literal if has_literal else offset) << 32)
        if step.control != Control.NONE or any(
            _touches(access, low) for access in (*step.reads, *step.writes)
        ):
            break
    return (), 0


def _added(step: Instruction, op: str, register: int) -> int | None:
    """Return the constant that ``step`` adds to a register in place, if it is such an ``op``."""
    if step.op != op or step.operands["dst"].register != register:
        return None
    left, right = step.operands["src0"], step.operands["src1"]
    if left.register == register:
        return right.value
    return left.value if right.register == register else None


def _touches(access: Access, low: int) -> bool:
    return (
        access.register == SCC
        or access.kind is AccessKind.INDEXED
        or low - access.count < access.register <= low + 1
    )
