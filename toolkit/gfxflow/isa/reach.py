"""How far into each register file an encoding reaches: far cheaper than listing its accesses."""

import functools

import numpy as np
from numpy.typing import NDArray

from gfxflow.isa.encodings import Encodings
from gfxflow.isa.tables.fields import CACHED_ENCODINGS, Ints
from gfxflow.isa.tables.loading import Generation
from gfxflow.machine import registers as reg

FILES = SGPRS, VGPRS, AGPRS, SPECIALS = range(4)

# Before gfx10 these lie at the top of a wave's SGPRs, in this order from the end.
SPECIAL_DEPTHS = {reg.VCC_LO: 2, reg.XNACK_MASK_LO: 4, reg.FLAT_SCRATCH_LO: 6}


def _measure(first: Ints, length: Ints, written: Ints | bool) -> tuple[Ints, NDArray[np.int16]]:
    """Return the file of each access, and how far into it the access goes."""
    file = np.full(reg.REGISTER_COUNT, SPECIALS, np.uint8)
    file[: reg.SGPR_COUNT], file[reg.VGPR0 :], file[reg.AGPR0 :] = SGPRS, VGPRS, AGPRS
    depths = np.zeros(reg.REGISTER_COUNT, np.int16)
    for register, depth in SPECIAL_DEPTHS.items():
        depths[register : register + 2] = depth
    file, end = file.take(first), first + length.astype(np.int16)
    # Every flat instruction reads FLAT_SCRATCH, which needs no room until code sets it up.
    special = depths.take(first) * written
    ends = (np.minimum(end, reg.SGPR_COUNT), end - reg.VGPR0, end - reg.AGPR0, special)
    return file, (np.choose(file, ends) * (length > 0)).astype(np.int16)


class _Reach:
    def __init__(self, generation: Generation) -> None:
        self._fields = fields = generation.fields
        first, read, written = fields.registers
        self._file, by_read = _measure(first, read, False)
        by_write = _measure(first, written, True)[1]
        # By entry: for a piece that is read, for one that is written, and for one that is both.
        self._count = np.concatenate([by_read, by_write, np.maximum(by_read, by_write)])
        uses = [("read" in spec) + 2 * ("write" in spec) for spec in fields.pieces]
        self._part = (np.array(uses) - 1) * len(first)
        self._pieces = fields.by_shape.only(np.array(uses) > 0)
        implicit = [
            (number, register, length, name.startswith("write"))
            for number, shape in enumerate(fields.shapes)
            for name in ("reads", "reads_y", "writes", "writes_y")
            for register, length, _ in shape.get(name, ())
        ]
        shapes, *accesses = np.array(implicit).T
        file, count = _measure(*accesses)
        self._implicit = np.zeros((len(FILES), len(fields.shapes)), np.int16)
        np.maximum.at(self._implicit, (file, shapes), count)

    def of(self, words: NDArray[np.uint32], shapes: Ints) -> NDArray[np.int16]:
        reach = self._implicit.take(shapes, axis=1)
        owners, pieces = self._pieces.expand(shapes)
        entries = self._fields.entries(words, owners, pieces)
        owners += self._file.take(entries) * np.intp(len(shapes))
        entries += self._part.take(pieces)
        np.maximum.at(reach.reshape(-1), owners, self._count.take(entries))
        return reach


_reach = functools.cache(_Reach)


def find_reach(encodings: Encodings, wave_size: int) -> NDArray[np.int16]:
    """Return a row a file and a column an encoding. Wave size 0 gives the further of both."""
    if (known := encodings.reaches.get(wave_size)) is not None:
        return known
    tables = encodings.tables
    wide = wave_size == 64 and len(tables.wave_sizes) > 1
    forms = encodings.wide_forms if wide else encodings.forms
    reach, measure = np.empty((len(FILES), len(forms)), np.int16), _reach(tables.generation).of
    for start in range(0, len(forms), CACHED_ENCODINGS):
        some = slice(start, start + CACHED_ENCODINGS)
        reach[:, some] = measure(encodings.words[:, some].copy(), tables.shape.take(forms[some]))
    if not wave_size:
        np.maximum(reach, find_reach(encodings, 64), out=reach)
    encodings.reaches[wave_size] = reach
    return reach
