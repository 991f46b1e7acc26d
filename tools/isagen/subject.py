"""One opcode under study: LLVM's answers about the encodings around a sample of it."""

import functools
import itertools
import re
from collections.abc import Iterable
from typing import NamedTuple

from tools.isagen.corrections import refuses_literals
from tools.isagen.encodings import Format, generation_of
from tools.isagen.llvm import Answer, Opcode, Probe
from tools.isagen.tokens import tokenize

MARKER = 0x1ABCDEF0_12345678  # the words after an instruction, to recognize as a literal
_ENCLOSED_VCC = re.compile(r"(, vcc|, vcc_lo)([|)]+)")


class LearningError(Exception):
    """LLVM does something that the tables cannot express."""


class Reading(NamedTuple):
    answer: Answer
    tokens: dict[str, str]


@functools.cache
def identity(name: str) -> str:
    """Count as one the opcodes that differ in an operand's width, or in an ignored field."""
    return re.sub(r"_V\d+(?=_|$)|_f[468]_f[468](?=_)|_format$", "", name)


def positions(mask: int) -> list[int]:
    return [bit for bit in range(mask.bit_length()) if mask >> bit & 1]


def scatter(value: int, bits: Iterable[int]) -> int:
    return sum((value >> index & 1) << bit for index, bit in enumerate(bits))


@functools.cache
def _all_scattered(bits: tuple[int, ...]) -> list[int]:
    return [scatter(value, bits) for value in range(1 << len(bits))]


class Subject:
    def __init__(
        self, probe: Probe, opcodes: dict[int, Opcode], format: Format, sample: int, answer: Answer
    ) -> None:
        self.probe, self.opcodes, self.format = probe, opcodes, format
        self.opcode = opcodes[answer.opcode]
        self.identity = identity(self.opcode.name)
        self.size = answer.size
        extended = "_dpp" in self.opcode.name or "_sdwa" in self.opcode.name
        may_have_literal = format.name in ("SOPK", "SOP2", "VOP2", "VOPD") and not extended
        self.has_literal = may_have_literal and answer.size > format.size
        self.literal_shift = 8 * (format.size if self.has_literal else answer.size)
        self.base = sample & (1 << self.literal_shift) - 1 | MARKER << self.literal_shift
        self._has_operands = format.name[0] == "S" or any(
            operand.register_class for operand in self.opcode.operands
        )
        # LLVM sizes an image's data and addresses together, and gives up if one does not fit.
        self.resizes_operands = format.is_image and not probe.processor.startswith(("gfx8", "gfx9"))
        self.refuses_literals = refuses_literals(generation_of(probe.processor), self.opcode.name)
        self.seen: dict[int, Reading | None] = {}
        self.neighbours: dict[tuple[str, str], None] = {}  # keys seen one after the other
        self.encloses_vcc = False

    def tokens(self, text: str) -> dict[str, str]:
        if "vcc" in text:  # LLVM may close the last source's |...| only after the implicit vcc
            text, count = _ENCLOSED_VCC.subn(r"\2\1", text)
            self.encloses_vcc |= count > 0
        return tokenize(text, self._has_operands, whole=self.format.name == "SOPP")

    def ask(self, encodings: Iterable[int]) -> list[Reading | None]:
        """Read each encoding; None where it is not this opcode."""
        encodings = list(encodings)
        if new := [bits for bits in dict.fromkeys(encodings) if bits not in self.seen]:
            for bits, answer in zip(new, self.probe.decode(new), strict=True):
                same = answer and identity(self.opcodes[answer.opcode].name) == self.identity
                if same and self.format.name == "MIMG":
                    same = answer.size == self.size
                self.seen[bits] = Reading(answer, self.tokens(answer.text)) if same else None
                if same:
                    keys = ["", *self.seen[bits].tokens]
                    self.neighbours.update(dict.fromkeys(itertools.pairwise(keys)))
        return [self.seen[bits] for bits in encodings]

    def vary(self, bits: int, selected: list[int], values: Iterable[int]) -> list[Reading | None]:
        """Read ``bits`` with each value spread over the selected bit positions."""
        cleared = bits & ~scatter(-1, selected)
        if selected and selected[-1] - selected[0] == len(selected) - 1:
            return self.ask(cleared | value << selected[0] for value in values)
        spread = _all_scattered(tuple(selected))
        return self.ask(cleared | spread[value] for value in values)
