"""The encodings of some code, and what has been worked out about each."""

import functools

import numpy as np
from numpy.typing import NDArray

from gfxflow.isa.distinct import first_equal
from gfxflow.isa.instruction import Instruction
from gfxflow.isa.tables.fields import Ints, first_pairs
from gfxflow.isa.tables.forms import in_either_wave_size, invalid_instruction, invalid_text
from gfxflow.isa.tables.loading import INVALID_FORM, Tables
from gfxflow.isa.tables.matching import matcher

WAVE_SIZES = (0, 32, 64)
Texts = NDArray[np.object_]


class Encodings:
    """``words`` has a column per encoding, zero past its end, and ``forms`` prefers wave32.

    A few encodings have several ids; `unique` tells which.

    A *reading* numbers an encoding in a wave size: ``3 * id + wave_size // 32``, where size 0
    means unknown. A processor with one wave size has that one's readings only.
    """

    def __init__(
        self, tables: Tables, words: NDArray[np.uint32], forms: Ints, sizes: NDArray[np.uint8]
    ) -> None:
        self.tables, self.words, self.forms = tables, words, forms
        self.sizes: NDArray[np.uint8] = np.maximum(sizes, 1) * np.uint8(4)
        self.instructions: dict[int, Instruction] = {}  # by reading
        self.reaches: dict[int, NDArray[np.int16]] = {}  # by wave size
        self._by_bits: dict[tuple[int, int, int], Instruction] = {}

    @functools.cached_property
    def ops(self) -> NDArray[np.uint16]:
        return self.tables.op.take(self.forms)

    @functools.cached_property
    def controls(self) -> NDArray[np.uint8]:
        controls: NDArray[np.uint8] = self.tables.control.take(self.forms)
        return controls

    @functools.cached_property
    def has_op(self) -> list[bool]:
        found: list[bool] = (
            np.bincount(self.ops, minlength=len(self.tables.op_names)) > 0
        ).tolist()
        return found

    @functools.cached_property
    def unique(self) -> Ints:
        """For each id, one that stands for all with the same encoding."""
        rest = np.vstack([self.words[2:], self.sizes]).astype(np.uint64)
        return first_equal(
            [first_pairs(self.words), rest[0] << 32 | rest[1], rest[2] << 32 | rest[3]]
        )

    @functools.cached_property
    def wide_forms(self) -> Ints:
        """The forms in wave64."""
        forms = self.forms
        narrow = np.flatnonzero((self.tables.waves.take(forms) == 32) & (forms != INVALID_FORM))
        if 64 in self.tables.wave_sizes and len(narrow):
            wide, sizes = matcher(self.tables, 64).match(
                self.words.take(narrow, axis=1), self.sizes[narrow] // 4
            )
            forms = forms.copy()
            forms[narrow] = np.where(4 * sizes == self.sizes[narrow], wide, forms[narrow])
        return forms

    def forms_of(self, readings: Ints) -> Ints:
        """Return the form that gives each reading its text."""
        ids, waves = np.divmod(readings, len(WAVE_SIZES))
        forms = self.forms.take(ids)
        if len(wide := np.flatnonzero(waves == 2)):
            forms[wide] = self.wide_forms.take(ids[wide])
        return forms

    def bits(self, id: int) -> int:
        return int.from_bytes(self.words[:, id].astype("<u4").tobytes(), "little")

    def instruction(self, reading: int) -> Instruction:
        """Work out a reading, and keep it in ``instructions``."""
        id, wave = divmod(reading, len(WAVE_SIZES))
        bits, size, form = self.bits(id), self.sizes.item(id), self.forms.item(id)
        wide = form if WAVE_SIZES[wave] == 32 else self.wide_forms.item(id)
        if form == INVALID_FORM:
            found = invalid_instruction(bits)
        else:
            found = self.tables.form(wide if wave else form).instruction(bits, size)
            if not wave and wide != form:
                found = in_either_wave_size(found, self.tables.form(wide).instruction(bits, size))
        found = self.instructions[reading] = self._by_bits.setdefault((bits, size, wave), found)
        return found

    @functools.cached_property
    def _texts(self) -> tuple[Texts, NDArray[np.bool_]]:
        count = len(WAVE_SIZES) * len(self.forms)
        return np.empty(count, object), np.zeros(count, bool)

    def texts(self, readings: Ints) -> Texts:
        texts, known = self._texts
        missing = np.unique(readings[~known.take(readings)])
        ids = missing // len(WAVE_SIZES)
        values = first_pairs(self.words[:2, ids]).tolist()
        for index in np.flatnonzero(self.sizes[ids] > 8).tolist():
            values[index] = self.bits(ids.item(index))
        forms = self.forms_of(missing).tolist()
        printers = {f: self.tables.form(f).text for f in set(forms) if f != INVALID_FORM}
        printers[INVALID_FORM] = invalid_text
        texts[missing] = [printers[form](bits) for form, bits in zip(forms, values, strict=True)]
        known[missing] = True
        return texts.take(readings)

    def banked_texts(self, readings: Ints, banks: NDArray[np.uint8]) -> Texts:
        """Return the texts under the VGPR banks in force at each reading."""
        pairs, inverse = np.unique(readings.astype(np.int64) << 8 | banks, return_inverse=True)
        texts = self.texts(pairs >> 8)
        forms = self.forms_of(pairs >> 8).tolist()
        for index, (pair, form) in enumerate(zip(pairs.tolist(), forms, strict=True)):
            if form != INVALID_FORM:
                bits = self.bits((pair >> 8) // len(WAVE_SIZES))
                texts[index] = self.tables.form(form).banked_text(bits, pair & 0xFF)
        return texts.take(inverse)
