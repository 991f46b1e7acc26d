"""Compares the decoder with LLVM, one encoding at a time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gfxflow.isa.decoder import Instructions, decode
from gfxflow.isa.instruction import Access, Control, Instruction
from gfxflow.machine.registers import EXEC_LO, VCC_LO, register_name
from tools.isagen import corrections
from tools.isagen.encodings import WAVE_SIZES
from tools.isagen.images import image_result_words
from tools.isagen.llvm import WINDOW, Answer, Opcode
from tools.isagen.tokens import STATUS_SOURCES, parse_register


class Facts(NamedTuple):
    size: int
    text: str
    reads: frozenset[int]
    writes: frozenset[int]


def decode_each(
    processor: str, wave_size: int, encodings: Sequence[int]
) -> tuple[Instructions, list[int]]:
    """Decode encodings laid out a window apart; return the code and the index of each."""
    data = b"".join(bits.to_bytes(WINDOW, "little") for bits in encodings)
    starts = np.arange(0, len(data), WINDOW)
    code = decode(processor, [(0, data)], starts).with_wave_sizes(wave_size)
    return code, code.address.searchsorted(starts).tolist()


def spread(ranges: Iterable[tuple[int, int]]) -> frozenset[int]:
    return frozenset([r for first, count in ranges for r in range(first, first + count)])


def _touched(accesses: Iterable[Access]) -> frozenset[int]:
    return spread((access.register, access.count) for access in accesses)


def decoded_facts(instruction: Instruction) -> Facts:
    reads, writes = _touched(instruction.reads), _touched(instruction.writes)
    return Facts(instruction.size, instruction.text, reads, writes)


def llvm_facts(answer: Answer, opcode: Opcode, op: str, generation: str, wave_size: int) -> Facts:
    """Read LLVM's operands and descriptor, and apply the listed corrections for ``op``."""
    names = answer.operands.split()
    for index, info in enumerate(opcode.operands):
        if info.tied_to >= 0:  # LLVM drops the low bit of the second accumulator of a VOPD
            names[index] = names[info.tied_to]
    if op in ("exp", "export"):  # LLVM keeps operands for the channels that are off
        names = answer.text.replace(",", " ").split()
    written, read = names[: opcode.definitions], names[opcode.definitions :]
    if corrections.matches(corrections.UNDECLARED_RESULT, op) and not written:
        first = next(n for n, info in enumerate(opcode.operands) if info.register_class)
        indexed = corrections.matches(corrections.INDEXED_DESTINATION, op)
        written = [read.pop(first) if indexed else read[first]]
    if corrections.matches(corrections.ACCUMULATES, op):
        read = [*read, written[0]]
    masks = {
        "vcc": (VCC_LO, wave_size // 32),
        "exec": (EXEC_LO, corrections.exec_words(op, wave_size, WAVE_SIZES[generation])),
    }
    sides = []
    for explicit, implicit, extra in (
        (read, opcode.implicit_reads, corrections.EXTRA_READS),
        (written, corrections.implicit_writes(opcode), corrections.EXTRA_WRITES),
    ):
        ranges = [parse_register(name) for name in explicit]
        ranges += [masks.get(name) or parse_register(name) for name in implicit]
        ranges += [row[:2] for row in corrections.lookup(extra, op) or ()]
        if explicit is read:
            ranges += [STATUS_SOURCES.get(name) for name in explicit]
        elif written and (count := image_result_words(answer.text, opcode)):
            first = ranges[0][0]
            ranges.append((first, min(count, (first | 255) + 1 - first)))
        sides.append(spread(filter(None, ranges)))
    return Facts(answer.size, answer.text, *sides)


def differences(ours: Facts, theirs: Facts) -> Iterator[str]:
    if ours[:2] != theirs[:2]:
        yield f"{ours.text!r} ({ours.size}) for {theirs.text!r} ({theirs.size})"
        return
    for name in ("reads", "writes"):
        if odd := getattr(ours, name) ^ getattr(theirs, name):
            signs = ("-+"[r in getattr(ours, name)] + register_name(r) for r in sorted(odd))
            yield f"{name} {' '.join(signs)} in {ours.text!r}"


def compare(
    instruction: Instruction, answer: Answer, opcode: Opcode, generation: str, wave_size: int
) -> list[str]:
    """Say how an instruction differs from what LLVM accepted."""
    if instruction.control == Control.INVALID:
        return [f"invalid for {answer.text!r}"]
    expected = llvm_facts(answer, opcode, instruction.op, generation, wave_size)
    return list(differences(decoded_facts(instruction), expected))


def words_of(bits: int, size: int) -> str:
    return " ".join(f"{bits >> shift & 0xFFFFFFFF:08X}" for shift in range(0, 8 * size, 32))
