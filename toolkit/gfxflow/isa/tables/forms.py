"""A form is one opcode in one encoding. It turns bits into text and into an `Instruction`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from gfxflow.isa.instruction import Access, AccessKind, Control, Instruction, Operand
from gfxflow.isa.modifiers import modifier_value
from gfxflow.isa.tables.pieces import Choice, Number, OperandField, Piece, Spec

INVALID_OP = "invalid"
DUAL_SEPARATOR = " :: "


class Form:
    """``mnemonics`` and ``half_ops`` have two items for a VOPD."""

    def __init__(
        self,
        op: str,
        mnemonics: Sequence[str],
        half_ops: Sequence[str],
        shape: Spec,
        pieces: Iterable[Piece],
    ) -> None:
        self._op, self._mnemonics, self._half_ops, self._shape = op, mnemonics, half_ops, shape
        self._control = Control[shape.get("control", "NONE")]
        self._pieces = list(pieces)
        if half_ops:
            split = sum(piece.part == 0 for piece in self._pieces)
            self._pieces.insert(split, Choice({"texts": [DUAL_SEPARATOR + mnemonics[1]]}))
        self._implicit = [
            [
                tuple(Access(first, count, None, AccessKind(kind)) for first, count, kind in rows)
                for rows in (shape.get("reads" + suffix, ()), shape.get("writes" + suffix, ()))
            ]
            for suffix in ("", "_y")[: len(mnemonics)]
        ]

    def text(self, bits: int) -> str:
        return self._mnemonics[0] + "".join([piece[bits & piece.mask] for piece in self._pieces])

    def banked_text(self, bits: int, banks: int) -> str:
        """Return the text under the VGPR banks that ``s_set_vgpr_msb`` has selected."""
        return self._mnemonics[0] + "".join(
            piece.render(bits, banks)
            if isinstance(piece, OperandField)
            else piece[bits & piece.mask]
            for piece in self._pieces
        )

    def instruction(self, bits: int, size: int) -> Instruction:
        text = self.text(bits)
        if not self._half_ops:
            return self._part(0, self._op, text, bits, size)
        texts = text.split(DUAL_SEPARATOR)
        x, y = (self._part(n, self._half_ops[n], texts[n], bits, size) for n in (0, 1))
        return replace(
            x,
            op=self._op,
            text=text,
            operands={},
            modifiers={},
            reads=tuple(dict.fromkeys(x.reads + y.reads)),
            writes=tuple(dict.fromkeys(x.writes + y.writes)),
            parts=(x, y),
        )

    def _part(self, part: int, op: str, text: str, bits: int, size: int) -> Instruction:
        operands: dict[str, Operand] = {}
        modifiers: dict[str, int] = dict.fromkeys(self._shape.get("modifiers", ()), 1)
        reads, writes, offset = [], [], 0
        for piece in self._pieces:
            if piece.part != part:
                continue
            if isinstance(piece, OperandField):
                operand, read, write = piece.facts(bits)
                if operand:
                    for role in piece.roles:
                        operands[role] = operand
                    _add_operand_modifiers(modifiers, piece, bits)
                if read:
                    reads.append(read)
                if write:
                    writes.append(write)
            elif isinstance(piece, Number) and "offset" in piece.roles:
                offset = piece.value(bits)
            elif isinstance(piece, Number) and piece.roles:
                operands[piece.roles[0]] = Operand(None, 1, piece.raw(bits))
            elif piece.name and (word := piece[bits & piece.mask][len(piece.lead) :].strip()):
                modifiers[piece.name] = modifier_value(piece.name, word, piece.raw(bits))
        implicit_reads, implicit_writes = self._implicit[part]
        return Instruction(
            op,
            self._mnemonics[part],
            self._shape["format"],
            size,
            self._control,
            text,
            self._shape.get("canonical", True),
            operands,
            offset,
            modifiers,
            tuple(dict.fromkeys((*reads, *implicit_reads))),
            tuple(dict.fromkeys((*writes, *implicit_writes))),
        )


def _add_operand_modifiers(modifiers: dict[str, int], piece: OperandField, bits: int) -> None:
    """neg, abs and sext are masks over the sources."""
    if not piece.roles:
        return
    role = piece.roles[0]
    for name, bit in piece.wrappers.items():
        if bits >> bit & 1:
            source = int(role[-1]) if role[-1].isdigit() else 0
            modifiers[name] = modifiers.get(name, 0) | 1 << source


def invalid_text(bits: int) -> str:
    return f".long {bits:#010x}"


def invalid_instruction(word: int) -> Instruction:
    return Instruction(INVALID_OP, ".long", "INVALID", 4, Control.INVALID, invalid_text(word))


def in_either_wave_size(narrow: Instruction, wide: Instruction) -> Instruction:
    """Read an encoding as wave32, with the registers that it may touch in wave64 too."""
    return replace(
        narrow,
        reads=_wider(narrow.reads, wide.reads, {}),
        writes=_wider(narrow.writes, wide.writes, {AccessKind.FULL: AccessKind.CONDITIONAL}),
    )


def _wider(
    first: Sequence[Access], second: Sequence[Access], weaker: Mapping[AccessKind, AccessKind]
) -> tuple[Access, ...]:
    """Unite two lists. An access that only one has is weakened, or dropped if another covers it."""
    either = list(dict.fromkeys((*first, *second)))
    united = []
    for access in either:
        if access in first and access in second:
            united.append(access)
        elif not any(_covers(other, access) for other in either):
            united.append(replace(access, kind=weaker.get(access.kind, access.kind)))
    return tuple(united)


def _covers(outer: Access, inner: Access) -> bool:
    return (
        outer.count > inner.count
        and outer.bank_shift == inner.bank_shift
        and outer.register <= inner.register <= outer.register + outer.count - inner.count
    )
