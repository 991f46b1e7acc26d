"""What image instructions need beyond a learned shape."""

import itertools
import re
from dataclasses import replace

from gfxflow.isa.instruction import AccessKind
from gfxflow.isa.tables.pieces import CASE_ZERO
from tools.isagen.encodings import BitField
from tools.isagen.llvm import Opcode
from tools.isagen.operands import ABSENT, OperandLearner
from tools.isagen.shapes import Shape, Slot
from tools.isagen.subject import Reading, Subject, positions, scatter
from tools.isagen.tokens import parse_register

SILENT = "silent"  # the key of a piece that writes registers and prints nothing


def complete_image(subject: Subject, shape: Shape, operands: OperandLearner) -> list[Shape]:
    """Return the shapes of an image opcode, in the order in which to try them."""
    shapes = [shape]
    if subject.resizes_operands and (reading := _unsized_reading(subject, shape)):
        slots = [_as_in(reading, slot, operands) for slot in shape.slots]
        shapes.append(replace(shape, slots=slots, fallback=True))
    result = next((slot for slot in shape.slots if slot.written), None)
    if result and subject.opcode.name.startswith("IMAGE") and "BVH" not in subject.opcode.name:
        shapes = [
            replace(
                each,
                slots=[*each.slots, _whole_result(subject, shape, result, operands, each is shape)],
            )
            for each in shapes
        ]
    return shapes


def _unsized_reading(subject: Subject, shape: Shape) -> Reading | None:
    """Find how LLVM prints an image whose registers would run past v255: at default widths."""
    select = positions(subject.format.shaping & ~shape.mask)
    settings = [subject.base | scatter(value, select) for value in range(0, 1 << len(select), 37)]
    for slot in shape.slots:
        if len(slot.spec.get("tables", ())) > 1:
            field = BitField("", *slot.spec["field"])
            for first in (255, 254, 253, 252, 250, 248):
                moved = [bits & ~field.mask | first << field.shift for bits in settings]
                for low, high in zip(subject.ask(settings), subject.ask(moved), strict=True):
                    if low and high and low.answer.opcode != high.answer.opcode:
                        return high
    return None


def _as_in(reading: Reading, slot: Slot, operands: OperandLearner) -> Slot:
    if not slot.key[0].isdigit() or slot.role in ("resource", "sampler"):
        return slot
    text = reading.tokens.get(slot.key, "")
    if "tables" not in slot.spec:
        return replace(slot, spec={"texts": [text]})
    field = BitField("", *slot.spec["field"])
    table = (
        operands.vector(field, parse_register(text)[1]) if text else operands.uniform(field, ABSENT)
    )
    return replace(slot, spec={"field": slot.spec["field"], "tables": [table]})


def image_result_words(text: str, opcode: Opcode) -> int:
    """Return how many registers the hardware fills, by the modifiers; 0 if this is no image.

    LLVM's width is short of this with ``lwe``, and where it has no opcode for the combination.
    """
    if not text.startswith("image_") or "bvh" in text:
        return 0
    mask = re.search(r"dmask:(\w+)", text)
    channels = max(1, int(mask[1], 16).bit_count()) if mask else 1
    if "gather4" in text or ("msaa" in text and "MSAA_LOAD_X" not in opcode.name):
        channels = 4
    words = (channels + 1) // 2 if " d16" in text else channels
    return words + (" tfe" in text or " lwe" in text)


def _whole_result(
    subject: Subject, shape: Shape, result: Slot, operands: OperandLearner, sized: bool
) -> Slot:
    """Make a piece that writes the whole result, where LLVM may print less of it."""
    chosen = [s for s in shape.slots if s.key in ("dmask", "d16", "tfe")]
    select = sorted({bit for slot in chosen for bit in slot.spec.get("select", ())})
    select = sorted({*select, *result.spec.get("select", ())})
    field = BitField("", *result.spec["field"])
    if not subject.resizes_operands:  # where tuples are aligned, an odd one is never sized
        dense = subject.base | scatter(3, select)
        even, odd = subject.ask([dense, dense | 1 << field.shift])
        sized = not even or not odd or even.answer.opcode == odd.answer.opcode
    made: dict[tuple[int, int, int], int] = {}
    cases = []
    readings = subject.vary(subject.base, select, range(1 << len(select)))
    lwe = next((slot.spec.get("select", []) for slot in shape.slots if slot.key == "lwe"), [])
    select += lwe
    for extra, reading in itertools.product(("", " lwe")[: 1 + len(lwe)], readings):
        where = (1, 0, 256)  # count, file, and the first register at which it applies
        if reading:
            first, shown = parse_register(reading.tokens[result.key])
            needed = image_result_words(reading.answer.text + extra, subject.opcode)
            where = needed, first & ~255, 257 - shown if sized and needed <= shown else 0
        if where not in made:
            made[where] = operands.vector(field, where[0], "", *where[1:])
        cases.append(made[where])
    tables = list(dict.fromkeys(cases))
    spec = {
        "field": result.spec["field"],
        "tables": tables,
        "select": select,
        "cases": "".join(chr(CASE_ZERO + tables.index(case)) for case in cases),
        "write": int(AccessKind.CONDITIONAL),
    }
    return Slot(SILENT, spec)
