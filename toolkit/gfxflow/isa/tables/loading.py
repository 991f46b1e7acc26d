"""Loads a processor's generated tables: as `Form` objects on demand, and as arrays."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gfxflow.errors import UnsupportedError
from gfxflow.isa.instruction import Control
from gfxflow.isa.tables.fields import FieldArrays
from gfxflow.isa.tables.forms import INVALID_OP, Form
from gfxflow.isa.tables.pieces import Literal, OperandTable, Piece, Spec, make_piece
from gfxflow.machine.traits import PROCESSORS

MOST_WORDS = 5  # in one instruction
INVALID_FORM = 0
_INVALID_SHAPE: Spec = {"format": "INVALID", "size": 0, "mask": "0", "control": "INVALID"}


class Generation:
    """One table file. Its shapes and pieces are shared by its processors."""

    def __init__(self, name: str) -> None:
        path = Path(__file__).parent.parent / "generated" / f"{name}.json"
        self.name = name
        self.records: Spec = json.loads(path.read_bytes())
        self.shapes: list[Spec] = [*self.records["shapes"], _INVALID_SHAPE | {"pieces": []}]
        self.groups = [frozenset(group.split()) for group in self.records["groups"]]
        self.processors = sorted({r.partition("/")[0] for group in self.groups for r in group})
        self._pieces: dict[int, Piece] = {}

    @functools.cached_property
    def fields(self) -> FieldArrays:
        return FieldArrays(self.shapes, self.records["pieces"], self.records["tables"])

    @functools.cached_property
    def masks(self) -> NDArray[np.uint32]:
        """The fixed bits of each shape, a column each."""
        return _words([shape["mask"] for shape in self.shapes])

    @functools.cached_property
    def format_names(self) -> tuple[str, ...]:
        return ("INVALID", *(name for name, *_ in self.records["formats"]))

    @functools.cached_property
    def facts(self) -> NDArray[np.uint8]:
        """Each shape's words, format, control, and whether it is canonical and a fallback."""
        facts = [
            (
                shape["size"] // 4,
                self.format_names.index(shape["format"]),
                Control[shape["control"]] if "control" in shape else 0,
                shape.get("canonical", True),
                "fallback" in shape,
            )
            for shape in self.shapes
        ]
        return np.array(facts, np.uint8).T

    @functools.cached_property
    def _operands(self) -> tuple[list[OperandTable], list[Literal]]:
        tables, literals = self.records["tables"], self.records["literals"]
        return [OperandTable(spec) for spec in tables], [Literal(spec) for spec in literals]

    def piece(self, number: int) -> Piece:
        if number not in self._pieces:
            self._pieces[number] = make_piece(self.records["pieces"][number], *self._operands)
        return self._pieces[number]


class Tables:
    """The forms of one processor, numbered from 1. Each array has an item per form."""

    def __init__(self, processor: str, generation: Generation) -> None:
        self.processor, self.generation = processor, generation
        _, traits, encoded_as = PROCESSORS[processor]
        assert traits is not None
        self.traits = traits
        waves = [
            sum(size for size in (32, 64) if f"{encoded_as}/{size}" in group)
            for group in generation.groups
        ]
        self.wave_sizes = tuple(size for size in (32, 64) if any(w & size for w in waves))
        ops = [(op, [r for r in rows if waves[r[3]]]) for op, rows in generation.records["ops"]]
        ops = [(INVALID_OP, [["", "0", len(generation.shapes) - 1, 0]]), *(o for o in ops if o[1])]
        self.op_names: tuple[str, ...] = tuple(op for op, _ in ops)
        self.op = np.repeat(np.arange(len(ops), dtype=np.uint16), [len(rows) for _, rows in ops])
        self._mnemonics, matches, shapes, groups = zip(
            *(row for _, rows in ops for row in rows), strict=True
        )
        self.shape = np.array(shapes, np.intp)
        self.waves = np.array(waves, np.uint8)[np.array(groups)]  # 32, 64 or both, as bits
        self.match = _words(matches)
        self.mask = generation.masks.take(self.shape, axis=1)
        self.format_names = generation.format_names
        columns = generation.facts.take(self.shape, axis=1)
        self.words, self.format, self.control = (column.copy() for column in columns[:3])
        self.canonical, self.fallback = columns[3:].astype(bool)
        self._forms: dict[int, Form] = {}

    def form(self, number: int) -> Form:
        if number not in self._forms:
            generation, op = self.generation, self.op_names[self.op[number]]
            mnemonics = self._mnemonics[number].replace("*", op).split()
            halves = dict(generation.records["halves"]) if len(mnemonics) == 2 else {}
            shape = generation.shapes[self.shape[number]]
            self._forms[number] = Form(
                op,
                mnemonics,
                [halves[mnemonic] for mnemonic in mnemonics if halves],
                shape,
                map(generation.piece, shape["pieces"]),
            )
        return self._forms[number]


def _words(numbers: Sequence[str]) -> NDArray[np.uint32]:
    """Turn hexadecimal numbers into a row for each of their words, lowest first."""
    data = bytes.fromhex("".join([number.zfill(8 * MOST_WORDS) for number in numbers]))
    words = np.frombuffer(data, ">u4").reshape(-1, MOST_WORDS)
    return np.ascontiguousarray(words[:, ::-1].T, np.uint32)


_generation = functools.cache(Generation)


def _generation_of(processor: str) -> Generation | None:
    known = PROCESSORS.get(processor)
    if not (known and known.traits and known.traits.tables):
        return None
    generation = _generation(known.traits.tables)
    return generation if known.encoded_as in generation.processors else None


def supported_processors() -> list[str]:
    return list(filter(_generation_of, PROCESSORS))


@functools.cache
def load_tables(processor: str) -> Tables:
    if (generation := _generation_of(processor)) is None:
        raise UnsupportedError(
            f"decoding is not supported for {processor}: "
            "the tables cover the processors of LLVM 22, from gfx801 to gfx1251"
        )
    return Tables(processor, generation)
