"""Learns what each value of an operand field means, and how literals print."""

import struct
from collections.abc import Hashable, Iterable

from gfxflow.isa.tables.pieces import Literal, OperandChoice, OperandKind, OperandTable, Spec
from gfxflow.machine.registers import VGPR0, range_name
from tools.isagen.encodings import BitField
from tools.isagen.subject import MARKER, LearningError, Reading, Subject, positions
from tools.isagen.tokens import STATUS_SOURCES, parse_register

# LLVM's operand types (SIDefines.h) for one 16-bit value.
HALF_WORD_TYPES = frozenset({15, 18, 19, 27, 30, 31, 39})
# Two operands of one type and class that agree on these values share a table.
TELLING_VALUES = (0, 1, 31, 63, 102, 104, 106, 107, 124, 125, 126, 127, 128, 129, 193, 235, 242)
TELLING_VALUES += (248, 251, 253, 254, 255, 256, 257, 384, 511)
LITERAL_WORDS = {255: 1, 254: 2}
ABSENT = OperandChoice(OperandKind.OTHER, "", 0, 0)
INVALID = OperandChoice(OperandKind.INVALID, "", 0, 0)

_FLOATS = (0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0)
_SINGLES = [*struct.unpack("<8I", struct.pack("<8f", *_FLOATS)), 0x3E22F983]
_DOUBLES = [*struct.unpack("<8Q", struct.pack("<8d", *_FLOATS)), 0x3FC45F306DC9C882]
_HALVES = [*struct.unpack("<8H", struct.pack("<8e", *_FLOATS)), 0x3118]
_SHORTS = [*_HALVES, *(single >> 16 for single in _SINGLES)]
INLINE_WORDS = sorted(
    {n & mask for n in range(-16, 65) for mask in (0xFFFF, 0xFFFFFFFF)}
    | {*_SINGLES, *_SHORTS, *(double >> 32 for double in _DOUBLES)}
    | {short * 0x10001 for short in _SHORTS}
)
INLINE_PAIRS = [*_DOUBLES, *(n & (1 << 64) - 1 for n in range(-16, 0))]


class Pool:
    """Records that are numbered by content."""

    def __init__(self) -> None:
        self.items: list[Spec] = []
        self._numbers: dict[str, int] = {}

    def add(self, item: Spec) -> int:
        number = self._numbers.setdefault(repr(item), len(self.items))
        if number == len(self.items):
            self.items.append(item)
        return number


class OperandLearner:
    """Keeps the operand tables and literal styles of a generation."""

    def __init__(self) -> None:
        self.tables, self.literals = Pool(), Pool()
        self.runtime_tables: list[OperandTable] = []
        self.runtime_literals: list[Literal] = []
        # Both are cleared for each family of processors.
        self.known: dict[Hashable, int] = {}
        self.modifiers: dict[Hashable, list[str | None]] = {}

    def uniform(self, field: BitField, entry: OperandChoice) -> int:
        return self._add([entry] * (1 << field.width), 32, max(entry.width, 1))

    def vector(
        self, field: BitField, count: int, text: str = "{}", file: int = VGPR0, start: int = 0
    ) -> int:
        """Add the table of a field that names ``count`` vector registers, from ``start`` on."""
        entries = [
            OperandChoice(
                OperandKind.REGISTER, text, file + first, count if text else min(count, 256 - first)
            )
            if first >= start
            else ABSENT
            for first in range(1 << field.width)
        ]
        return self._add(entries, 32, count)

    def table(self, subject: Subject, bits: int, key: str, field: BitField, index: int) -> int:
        """Learn token ``key``, which shows LLVM's operand ``index``, around an encoding."""
        selected = positions(field.mask)
        opcode = subject.opcodes[subject.ask([bits])[0].answer.opcode]
        info = opcode.operands[index]

        def sweep(values: Iterable[int]) -> list[Reading | None]:
            readings = subject.vary(bits, selected, values)
            if not subject.resizes_operands:
                return readings
            return [
                r if r and subject.opcodes[r.answer.opcode] is opcode else None for r in readings
            ]

        telling = sweep(v for v in TELLING_VALUES if not v >> field.width)
        signature = (
            info[:3],
            field.width,
            subject.refuses_literals,
            tuple(r and (r.tokens.get(key), r.answer.size - subject.size) for r in telling),
        )
        if signature not in self.known:
            readings = sweep(range(1 << field.width))
            cleared = bits & ~field.mask
            entries = [
                self._entry(subject, cleared | value << field.shift, reading, key, index, value)
                for value, reading in enumerate(readings)
            ]
            widths = [entry.width for entry in entries if entry.meaning == OperandKind.REGISTER]
            width = max(widths, default=max(1, (subject.size - subject.format.size) // 4))
            wide = any(e.meaning == OperandKind.CONSTANT and e.number >> 32 for e in entries)
            wide |= width == 2 and not field.width
            value_bits = 16 if info.type in HALF_WORD_TYPES else 64 if wide else 32
            self.known[signature] = self._add(entries, value_bits, width)
        return self.known[signature]

    def _add(self, entries: list[OperandChoice], value_bits: int, width: int) -> int:
        spec = {"bits": value_bits, "width": width, "runs": _runs(entries)}
        number = self.tables.add(spec)
        if number == len(self.runtime_tables):
            self.runtime_tables.append(OperandTable(spec))
        return number

    def _entry(
        self, subject: Subject, bits: int, reading: Reading | None, key: str, index: int, value: int
    ) -> OperandChoice:
        if reading is None:
            return INVALID
        text = reading.tokens.get(key, "")
        name, opening, rest = text.partition("/*")
        comment = opening + rest
        if register := parse_register(name):
            return OperandChoice(
                OperandKind.REGISTER, text.replace(range_name(*register), "{}", 1), *register
            )
        if name in STATUS_SOURCES:
            return OperandChoice(OperandKind.STATUS, text, *STATUS_SOURCES[name])
        if name == "null":
            return OperandChoice(OperandKind.CONSTANT, text, 0, 0)
        if subject.refuses_literals and value in LITERAL_WORDS:
            return INVALID
        if f"{MARKER & 0xFFFF:x}" in name:
            words = reading.answer.size // 4 - subject.literal_shift // 32
            if LITERAL_WORDS.get(value, words) != words:
                return INVALID
            style = self._literal(subject, bits, key, index, words)
            return OperandChoice(OperandKind.LITERAL, "{}" + comment, style, words)
        if reading.answer.size != subject.size:
            raise LearningError(f"a literal that is not shown: {reading.answer.text}")
        if name.lstrip("-")[:1].isdigit() or name.startswith(("sendmsg", "gpr_idx")):
            constant = int(reading.answer.operands.split()[index])
            if name == str(constant):
                return OperandChoice(OperandKind.INTEGER, "{}" + comment, constant, 0)
            return OperandChoice(OperandKind.CONSTANT, text, constant, 0)
        return OperandChoice(OperandKind.OTHER, text, 0, 0)

    def _literal(self, subject: Subject, bits: int, key: str, index: int, words: int) -> int:
        selected = list(range(subject.literal_shift, subject.literal_shift + 32 * words))

        def texts(values: list[int]) -> list[str]:
            return [r.tokens[key].partition("/*")[0] for r in subject.vary(bits, selected, values)]

        held = int(subject.ask([bits])[0].answer.operands.split()[index])
        spec: Spec = {"words": words, "shift": 0 if held & 0xFFFF else 32}
        if words == 1:
            plain, low_inline = texts([0x12345678, 0x12340001])
            spec["shown"] = 32 if plain == "0x12345678" else 16
            spec["tested"] = 32 if low_inline.startswith("0x") else 16
            values = [value for value in INLINE_WORDS if not value >> spec["tested"]]
        else:
            plain, high = texts([MARKER, 0x12345678 << 32])
            spec["shown"] = spec["tested"] = {"0x5678": 16, "0x12345678": 32}.get(plain, 64)
            spec["high"] = high == "0x12345678"
            narrow = [1 << 40 | value for value in INLINE_WORDS]
            values = INLINE_PAIRS if spec["shown"] == 64 else narrow
            if spec["shown"] == 16 and texts([1 << 40 | 0x12340001]) != ["1"]:
                spec["tested"] = 32
        printed = dict(zip(values, texts(values), strict=True))
        marked = (f"{value:x}" for value, text in printed.items() if text == f"lit({value:#x})")
        spec |= {"marked": " ".join(marked), "named": {}}
        regular, tested = Literal(spec).text, (1 << spec["tested"]) - 1
        spec["named"] = {f"{v & tested:x}": t for v, t in printed.items() if t != regular(v)}
        number = self.literals.add(spec)
        if number == len(self.runtime_literals):
            self.runtime_literals.append(Literal(spec))
        return number


def _runs(entries: list[OperandChoice]) -> list[list[object]]:
    """Compress a table into the runs that `OperandTable` reads."""
    runs, start = [], 0
    while start < len(entries):
        run = max(_steady_run(entries, start), _alternating_run(entries, start), key=lambda r: r[0])
        runs.append(run)
        start += run[0]
    return runs


def _steady_run(entries: list[OperandChoice], start: int) -> list:
    first, end = entries[start], start + 1
    while end < len(entries) and entries[end] == first:
        end += 1
    repeat, step = end - start, 0
    if first.meaning in (OperandKind.REGISTER, OperandKind.INTEGER) and end < len(entries):
        step = entries[end].number - first.number
        while end < len(entries) and entries[end] == first._replace(
            number=first.number + (end - start) // repeat * step
        ):
            end += 1
    if end - start == repeat:
        repeat, step = 1, 0
    return [end - start, str(first.meaning), *first[1:], repeat, step]


def _alternating_run(entries: list[OperandChoice], start: int) -> list:
    """Consecutive registers, of which LLVM marks every other one as misaligned."""
    first, end = entries[start], start
    texts = {index & 1: entry.text for index, entry in enumerate(entries[start : start + 2], start)}
    while end < len(entries) and entries[end] == (
        OperandKind.REGISTER,
        texts[end & 1],
        first.number + end - start,
        first.width,
    ):
        end += 1
    return [end - start, str(first.meaning), [texts.get(0), texts.get(1)], *first[2:], 1, 1]
