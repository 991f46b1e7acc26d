"""The pieces that an instruction's text is joined from. Each depends on a few bits of it.

An encoding is one little-endian integer, ``bits``. A piece is a memo: ``piece[bits & piece.mask]``
is its text.
"""

from bisect import bisect_right
from collections.abc import Sequence
from enum import StrEnum
from itertools import accumulate
from typing import Any, NamedTuple

from gfxflow.isa.instruction import Access, AccessKind, Operand
from gfxflow.isa.tables.immediates import STYLES, sign_extend
from gfxflow.machine.registers import AGPR0, VGPR0, in_bank, range_name

Spec = dict[str, Any]  # a record of a generated table
MEMO_LIMIT = 8192
CASE_ZERO = ord("0")  # a selector's cases are one character each, counting from here


class OperandKind(StrEnum):
    """What a value of an operand field stands for."""

    INVALID = "invalid"
    REGISTER = "register"
    STATUS = "status"  # computed from a register, as src_vccz is
    INTEGER = "integer"
    CONSTANT = "constant"
    LITERAL = "literal"
    OTHER = "other"


class OperandChoice(NamedTuple):
    """``number`` is a register, a constant's value or the index of a literal's style."""

    meaning: str
    text: str
    number: int
    width: int  # in 32-bit words


def gather(bits: int, positions: Sequence[int]) -> int:
    """Pack the bits at the given positions into a number, the first one lowest."""
    value = 0
    for index, position in enumerate(positions):
        value |= (bits >> position & 1) << index
    return value


class OperandTable:
    """The meaning of each value of an operand field, held as runs.

    A run is ``[length, meaning, text, number, width, repeat, step]``: its ``number`` grows by
    ``step`` after every ``repeat`` values, and ``{}`` in its text is the register or integer.
    Where the text is a pair, even and odd values take turns.
    """

    def __init__(self, spec: Spec) -> None:
        self.runs = spec["runs"]
        self.value_mask: int = (1 << spec["bits"]) - 1
        self.width: int = spec["width"]
        self._starts = [0, *accumulate(run[0] for run in self.runs)]

    def entry(self, value: int) -> OperandChoice:
        index = bisect_right(self._starts, value) - 1
        _, meaning, text, number, width, repeat, step = self.runs[index]
        text = text if isinstance(text, str) else text[value & 1]
        number += (value - self._starts[index]) // repeat * step
        if meaning == OperandKind.REGISTER:
            text = text.replace("{}", range_name(number, width))
        elif meaning == OperandKind.INTEGER:
            text = text.replace("{}", str(number))
        return OperandChoice(meaning, text, number, width)


class Literal:
    """How one type of operand reads and prints the words after the instruction."""

    def __init__(self, spec: Spec) -> None:
        self.mask: int = (1 << 32 * spec["words"]) - 1
        self.shift: int = spec["shift"]
        self._spec = spec
        self._tested: int = (1 << spec["tested"]) - 1
        self._marked = {int(value, 16) for value in spec["marked"].split()}

    def text(self, value: int) -> str:
        """LLVM marks a literal that a shorter encoding could hold, so that it reassembles."""
        spec = self._spec
        if spec["words"] == 2 and value >> 32 == 0:
            return f"lit64({value:#x})"
        if value & self._tested in self._marked:
            return f"lit({value:#x})"
        if named := spec["named"].get(f"{value & self._tested:x}"):
            return str(named)
        if spec.get("high") and value & 0xFFFFFFFF == 0:
            return hex(value >> 32)
        return hex(value & (1 << spec["shown"]) - 1)


class Piece(dict[int, str]):
    """A stretch of text. ``name`` is set where it is a modifier."""

    def __init__(self, spec: Spec, mask: int) -> None:
        self.mask = mask
        self.lead: str = spec.get("lead", "")
        self.name: str = spec.get("name", "")
        self.roles: list[str] = spec.get("roles", [])
        self.part: int = spec.get("part", 0)  # which half of a VOPD

    def __missing__(self, bits: int) -> str:
        if len(self) >= MEMO_LIMIT:
            self.clear()
        text = self[bits] = self.render(bits)
        return text

    def render(self, bits: int) -> str:
        raise NotImplementedError

    def raw(self, bits: int) -> int:
        """Return the piece's own bits, side by side."""
        return gather(bits, [bit for bit in range(self.mask.bit_length()) if self.mask >> bit & 1])


class Choice(Piece):
    """Text looked up by a few bits; null where LLVM rejects them."""

    def __init__(self, spec: Spec) -> None:
        self._select: list[int] = spec.get("select", [])
        self._texts: list[str | None] = spec["texts"]
        super().__init__(spec, sum(1 << bit for bit in self._select))

    def render(self, bits: int) -> str:
        return self.lead + (self._texts[gather(bits, self._select)] or "")


class Number(Piece):
    """A wide immediate, printed in one of the styles of `immediates`."""

    def __init__(self, spec: Spec) -> None:
        self._shift: int = spec["field"][0]
        self._width: int = spec["field"][1]
        self._spec = spec
        super().__init__(spec, (1 << self._width) - 1 << self._shift)

    def raw(self, bits: int) -> int:
        return (bits & self.mask) >> self._shift

    def value(self, bits: int) -> int:
        raw = self.raw(bits)
        return sign_extend(raw, self._width) if self._spec.get("signed") else raw

    def render(self, bits: int) -> str:
        spec, value = self._spec, self.value(bits)
        if not value and spec.get("optional"):
            return self.lead
        return f"{self.lead}{spec['prefix']}{STYLES[spec['style']](value, spec.get('names', {}))}"


class OperandField(Piece):
    """An operand: ``select`` bits pick a table, in which the field's value is looked up."""

    def __init__(
        self, spec: Spec, tables: Sequence[OperandTable], literals: Sequence[Literal]
    ) -> None:
        self._shift: int = spec["field"][0]
        self._value_mask: int = (1 << spec["field"][1]) - 1
        self._select: list[int] = spec.get("select", [])
        self._cases = [tables[spec["tables"][ord(c) - CASE_ZERO]] for c in spec.get("cases", "0")]
        self._literals = literals
        self._literal_shift: int = spec.get("literal", 0)
        self._enclosed: str = spec.get("enclosed", "")  # LLVM prints "|v1, vcc|" for "|v1|, vcc"
        self._signed = bool(spec.get("signed"))
        self._read: int | None = spec.get("read")
        self._write: int | None = spec.get("write")
        self._full_when: list[int] | None = spec.get("full_when")
        self.bank_shift: int | None = spec.get("bank")
        self.wrappers: dict[str, int] = spec.get("wrappers", {})  # neg, abs, sext: their bits
        mask = sum(1 << bit for bit in {*self._select, *self.wrappers.values()})
        mask |= self._value_mask << self._shift
        if self._literal_shift:
            mask |= (1 << 64) - 1 << self._literal_shift
        if self._full_when:
            mask |= self._full_when[1] << 32 * self._full_when[0]
        super().__init__(spec, mask)
        self._facts: dict[int, tuple[Operand | None, Access | None, Access | None]] = {}

    def lookup(self, bits: int) -> tuple[OperandTable, OperandChoice]:
        table = self._cases[gather(bits, self._select)]
        return table, table.entry(bits >> self._shift & self._value_mask)

    def render(self, bits: int, banks: int = 0) -> str:
        _, (meaning, text, number, width) = self.lookup(bits)
        if meaning == OperandKind.LITERAL:
            literal = self._literals[number]
            shown = literal.text(bits >> self._literal_shift & literal.mask)
            text = shown if shown.startswith("lit") else text.replace("{}", shown)
        elif (
            banks
            and meaning == OperandKind.REGISTER
            and (shift := self._bank_of(number)) is not None
        ):
            text = _with_bank(text, number, width, banks >> shift & 3)
        text += self._enclosed
        active = [name for name, bit in self.wrappers.items() if bits >> bit & 1]
        if "abs" in active:
            text = f"|{text}|"
        if "neg" in active:
            numeric = meaning in (OperandKind.INTEGER, OperandKind.CONSTANT, OperandKind.LITERAL)
            plain = not numeric or "abs" in active or text.startswith(("lit", "null"))
            text = f"-{text}" if plain else f"neg({text})"
        if "sext" in active:
            text = f"sext({text})"
        return self.lead + text

    def _bank_of(self, register: int) -> int | None:
        return self.bank_shift if VGPR0 <= register < AGPR0 else None

    def facts(self, bits: int) -> tuple[Operand | None, Access | None, Access | None]:
        """Return the operand (None if it is off), what it reads and what it writes."""
        bits &= self.mask
        found = self._facts.get(bits)
        if found is None:
            if len(self._facts) >= MEMO_LIMIT:
                self._facts.clear()
            found = self._facts[bits] = self._work_out(bits)
        return found

    def _work_out(self, bits: int) -> tuple[Operand | None, Access | None, Access | None]:
        table, (meaning, text, number, width) = self.lookup(bits)
        if meaning in (OperandKind.INTEGER, OperandKind.CONSTANT):
            return Operand(None, table.width, number & table.value_mask), None, None
        if meaning == OperandKind.LITERAL:
            literal = self._literals[number]
            value = bits >> self._literal_shift & literal.mask
            if self._signed and width == 1:
                value = sign_extend(value, 32)
            return Operand(None, table.width, value << literal.shift & table.value_mask), None, None
        named = Operand(None, table.width, name=text.partition("/*")[0])
        if meaning not in (OperandKind.REGISTER, OperandKind.STATUS):
            return (None if text in ("", "off") else named), None, None
        bank = self._bank_of(number)
        read = None if self._read is None else Access(number, width, bank, AccessKind(self._read))
        if meaning == OperandKind.STATUS:
            return named, read, None
        write = None
        if self._write is not None:
            kind = AccessKind(self._write)
            if self._full_when:
                word, mask, match = self._full_when
                kind = AccessKind.FULL if bits >> 32 * word & mask == match else kind
            write = Access(number, width, bank, kind)
        half = next((n for n, suffix in enumerate((".l", ".h")) if suffix in text), None)
        return Operand(number, width, None, bank, half=half), read, write


def _with_bank(text: str, register: int, count: int, bank: int) -> str:
    """Add the register that is really meant, in a comment, as llvm-objdump does."""
    if not bank:
        return text
    name, comment, rest = text.partition("/*")
    half = name[-2:] if name.endswith((".l", ".h")) else ""
    return f"{name} /*{range_name(in_bank(register, bank), count)}{half}*/{comment}{rest}"


def make_piece(spec: Spec, tables: Sequence[OperandTable], literals: Sequence[Literal]) -> Piece:
    if "tables" in spec:
        return OperandField(spec, tables, literals)
    return Number(spec) if "style" in spec else Choice(spec)
