"""Learns the shape of an opcode: which bits are fixed, and which make each piece of its text.

Bits are flipped one at a time, in a few settings of the other bits, to see which tokens change.
The result is tested on random encodings, and each one that it gets wrong becomes another setting.
"""

import graphlib
import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gfxflow.isa.tables.pieces import CASE_ZERO, OperandField, OperandKind, Spec, make_piece
from tools.isagen.corrections import may_garble_dpp
from tools.isagen.encodings import BitField
from tools.isagen.numbers import learn_number
from tools.isagen.operands import ABSENT, INVALID, OperandLearner
from tools.isagen.subject import LearningError, Subject, positions, scatter
from tools.isagen.tokens import SECOND_MNEMONIC, is_modifier, is_operand, parse_register, unwrap

MOST_TABLE_BITS = 11
ROUNDS = 12
TRIALS = 32
_WRAPPERS = {"-{}": "neg", "|{}|": "abs", "sext({})": "sext"}
_NO_FIELD = BitField("alu", 0, 0)


@dataclass
class Slot:
    """A piece of text, with what LLVM does to it if it is an operand."""

    key: str
    spec: Spec
    role: str = ""
    written: bool = False
    read: bool = False


@dataclass
class Shape:
    mask: int
    slots: list[Slot]
    hidden: list[tuple[str, bool]]  # registers that are operands to LLVM only; whether written
    encloses_vcc: bool
    fallback: bool = False  # tried only after the others


class ShapeLearner:
    def __init__(self, subject: Subject, operands: OperandLearner) -> None:
        self._subject, self._operands = subject, operands
        self._random = random.Random(0)
        self._depends: dict[str, int] = defaultdict(int)
        self._wrappers: dict[str, dict[str, int]] = defaultdict(dict)
        self._witness: dict[str, int] = {}  # an encoding in which a token is present
        self._linked: set[int] = set()
        self._free = 0
        self._kept = subject.format.naming_bits | subject.format.fixed

    def learn(self) -> Shape:
        subject = self._subject
        self._explore(subject.base)
        if subject.format.is_image:
            self._explore_shaping()
        settings = self._free & ~self._operand_bits()
        if settings:
            tries = [settings, *(self._random.getrandbits(160) & settings for _ in range(12))]
            tries = [subject.base ^ flipped for flipped in tries]
            for bits in list(itertools.compress(tries, subject.ask(tries)))[:2]:
                self._explore(bits)
        for _ in range(ROUNDS):
            shape = self._describe()
            wrong = self._counterexample(shape)
            if wrong is None:
                return shape
            self._explore(wrong[0])
        raise LearningError(f"{wrong[1]!r} for {subject.ask(wrong[:1])[0].answer.text!r}")

    def _explore(self, bits: int) -> None:
        subject = self._subject
        candidates = positions((1 << subject.literal_shift) - 1 & ~self._kept)
        if bits != subject.base:
            candidates = positions(self._free)
        before, *readings = subject.ask([bits, *(bits ^ 1 << bit for bit in candidates)])
        for key in before.tokens:
            self._witness.setdefault(key, bits)
        for bit, after in zip(candidates, readings, strict=True):
            if after is None:
                continue
            self._free |= 1 << bit
            resized = subject.resizes_operands and after.answer.opcode != before.answer.opcode
            if resized and not subject.format.shaping >> bit & 1:
                continue  # the registers do not fit: `images` deals with that
            for key, _ in sorted(before.tokens.items() ^ after.tokens.items()):
                old, new = before.tokens.get(key, ""), after.tokens.get(key, "")
                if not is_operand(key) or unwrap(old) != unwrap(new) or not old:
                    self._depends[key] |= 1 << bit
                elif wrapper := _WRAPPERS.get(new.replace(old, "{}")):
                    self._wrappers[key][wrapper] = bit

    def _field(self, key: str) -> BitField | None:
        """Return the field of the format that has most to do with an operand."""
        depends = self._depends[key]
        if not is_operand(key) or not depends:
            return None

        def fit(field: BitField) -> int:
            return 3 * (field.mask & depends).bit_count() - field.width

        best = max(self._subject.format.fields, key=fit, default=None)
        return best if best and best.mask & depends else None

    def _operand_bits(self) -> int:
        format = self._subject.format
        fields = list(filter(None, map(self._field, self._witness)))
        fields += [f for f in format.fields if format.is_image and f.mask & self._free == f.mask]
        mask = 0
        for field in fields:
            mask |= 0 if field.role in ("imm", "offset") else field.mask
        return mask

    def _describe(self) -> Shape:
        subject = self._subject
        slots: dict[str, Slot] = {}
        while missing := [key for key in self._order() if key not in slots]:
            for key in missing:
                if key not in self._witness and key[0].isdigit():
                    self._explore(self._first_with(key))
                slots[key] = self._slot(key)
        free = self._free | self._operand_bits()
        values = subject.ask([subject.base])[0].answer.operands.split()
        hidden = [
            (name, index < subject.opcode.definitions)
            for index, name in enumerate(values)
            if index not in self._linked
            and parse_register(name)
            and subject.format.is_alu
            and subject.opcode.operands[index].tied_to < 0
        ]
        mask = (1 << subject.literal_shift) - 1 & ~free
        return Shape(mask, [slots[key] for key in self._order()], hidden, subject.encloses_vcc)

    def _explore_shaping(self) -> None:
        """Some widths show only in rare settings of an image's bits: try them all."""
        subject = self._subject
        select = positions(subject.format.shaping & self._free)
        readings = subject.vary(subject.base, select, range(1 << len(select)))
        for key in self._order():
            texts = [reading and reading.tokens.get(key, "") for reading in readings]
            for bit in select if key[0].isdigit() and len(set(texts)) > 1 else ():
                even, odd = texts[::2], texts[1::2]
                self._depends[key] |= (even != odd) << bit
                texts = even + odd
            if key not in self._witness and key[0].isdigit():
                self._explore(self._first_with(key))

    def _first_with(self, key: str) -> int:
        """Return the encoding with the most operands among those that show a token."""
        seen = self._subject.seen
        showing = (bits for bits, reading in seen.items() if reading and key in reading.tokens)
        return max(showing, key=lambda bits: sum(map(is_operand, seen[bits].tokens)))

    def _order(self) -> list[str]:
        sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
        for before, key in self._subject.neighbours:
            sorter.add(key, before)
        return [key for key in sorter.static_order() if key]

    def _slot(self, key: str) -> Slot:
        subject, depends, field = self._subject, self._depends[key], self._field(key)
        if key == SECOND_MNEMONIC:
            return Slot(key, {})
        if field and field.role in ("imm", "offset"):
            spec = learn_number(subject, key, field.mask if field.role == "imm" else depends)
            return Slot(key, spec, field.role)
        if is_operand(key) and subject.has_literal and not depends:
            if "5678" in subject.ask([subject.base])[0].tokens[key]:
                return self._operand(key, _NO_FIELD)
        elif field:
            return self._operand(key, field)
        if is_modifier(key) and (key.startswith("offset") or depends.bit_count() > MOST_TABLE_BITS):
            spec = learn_number(subject, key, depends)
            offset = key == "offset" and not spec["style"].startswith("swizzle")
            return Slot(key, spec, "offset" if offset else "")
        select = self._selector(key, depends)
        spec = {"texts": self._texts(key, select)}
        return Slot(key, {"select": select, **spec} if select else spec)

    def _texts(self, key: str, select: list[int]) -> list[str | None]:
        """Tabulate a token. A long modifier's table is reused where samples of it agree."""

        def observe(values: Sequence[int]) -> list[str | None]:
            readings = self._subject.vary(self._subject.base, select, values)
            return [reading and reading.tokens.get(key, "") for reading in readings]

        values = range(1 << len(select))
        if len(values) <= 32 or not is_modifier(key):
            return observe(values)
        signature = key, len(select), tuple(observe(values[1::19]))
        if signature not in self._operands.modifiers:
            texts = self._operands.modifiers[signature] = observe(values)
            if key == "dpp" and "quad_perm" in texts[0]:  # see may_garble_dpp
                lanes = (",".join(str(n >> at & 3) for at in (0, 2, 4, 6)) for n in range(256))
                texts[:256] = [f" quad_perm:[{selects}]" for selects in lanes]
        return self._operands.modifiers[signature]

    def _selector(self, key: str, mask: int) -> list[int]:
        if mask.bit_count() > MOST_TABLE_BITS:
            raise LearningError(f"token {key} depends on bits {positions(mask)}")
        return positions(mask)

    def _operand(self, key: str, field: BitField) -> Slot:
        subject, wrappers = self._subject, self._wrappers[key]
        select = self._selector(key, self._depends[key] & ~field.mask)
        witness = self._witness[key] & ~scatter(-1, wrappers.values())
        indices = self._link(key, witness, field)
        self._linked.update(indices)
        opcode = subject.opcodes[subject.ask([witness])[0].answer.opcode]
        witness = subject.base if subject.format.is_image else witness
        readings = subject.vary(witness, select, range(1 << len(select)))
        by_text: dict[str | None, int] = {}
        cases = []
        for value, reading in enumerate(readings):
            text = reading and reading.tokens.get(key, "")
            if text not in by_text:
                bits = witness & ~scatter(-1, select) | scatter(value, select)
                if text:
                    by_text[text] = self._operands.table(subject, bits, key, field, indices[0])
                else:
                    entry = INVALID if text is None else ABSENT
                    by_text[text] = self._operands.uniform(field, entry)
            cases.append(by_text[text])
        tables = list(dict.fromkeys(cases))
        spec: Spec = {"field": [field.shift, field.width], "tables": tables}
        if len(tables) > 1:
            spec["select"] = select
            spec["cases"] = "".join(chr(CASE_ZERO + tables.index(case)) for case in cases)
        if wrappers:
            spec["wrappers"] = dict(sorted(wrappers.items()))
        runs = (run for table in tables for run in self._operands.tables.items[table]["runs"])
        if any(run[1] == OperandKind.LITERAL for run in runs):
            spec["literal"] = subject.literal_shift
        banks = [opcode.operands[i].bank for i in indices if opcode.operands[i].bank >= 0]
        if banks:
            spec["bank"] = 2 * banks[0]
        written = indices[0] < opcode.definitions
        return Slot(key, spec, field.role, written, indices[-1] >= opcode.definitions)

    def _link(self, key: str, witness: int, field: BitField) -> list[int]:
        """Return the indices of LLVM's operands that a field feeds."""
        subject = self._subject
        flipped = positions(field.mask) or [subject.literal_shift + 1]
        before, *readings = subject.ask([witness, *(witness ^ 1 << bit for bit in flipped)])
        changes = Counter(
            index
            for after in readings
            if after and after.tokens.get(key) != before.tokens[key]
            for index, (old, new) in enumerate(
                zip(before.answer.operands.split(), after.answer.operands.split(), strict=False)
            )
            if old != new
        )
        if not changes:
            raise LearningError(f"no operand of LLVM's follows token {key}: {before.answer.text}")
        most = max(changes.values())
        described = len(subject.opcodes[before.answer.opcode].operands)
        return sorted(i for i, count in changes.items() if count == most and i < described)

    def _counterexample(self, shape: Shape) -> tuple[int, str] | None:
        """Try random settings, with the registers of the sample."""
        subject, operands = self._subject, self._operands
        pieces = [
            make_piece(slot.spec, operands.runtime_tables, operands.runtime_literals)
            for slot in shape.slots
            if slot.spec
        ]
        settings = self._free & ~self._operand_bits()
        trials = [subject.base ^ self._random.getrandbits(160) & settings for _ in range(TRIALS)]
        for bits, reading in zip(trials, subject.ask(trials), strict=True):
            if reading is None or may_garble_dpp(
                subject.opcode.name, bits >> 8 * subject.format.size & 0xFFFFFFFF
            ):
                continue
            fields = [piece for piece in pieces if isinstance(piece, OperandField)]
            rejected = any(field.lookup(bits)[1].meaning == OperandKind.INVALID for field in fields)
            text = "".join(piece.render(bits) for piece in pieces)
            if rejected or text != "".join(reading.tokens.values()):
                return bits, text
        return None
