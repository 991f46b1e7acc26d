"""Finds where instructions start, without walking from one to the next."""

import functools

import numpy as np
from numpy.typing import NDArray

from gfxflow.isa.tables.fields import Ints
from gfxflow.isa.tables.loading import MOST_WORDS, Tables
from gfxflow.isa.tables.matching import EXTENSIONS, PREFIX_SHIFT, prefix_range

LITERAL, LITERAL_64 = 255, 254
MOST_ROUNDS = 48

# What else to look at, above the size in the table of guesses.
_SCALAR_SOURCE, _VECTOR_SOURCES, _DUAL_SOURCES, _OPCODE, _SIZE_MASK = 8, 16, 32, 64, 7


class SizeGuesser:
    """A fast estimate of the size of an instruction that would start at each word.

    The decoder checks every guess that it uses against the tables, so a wrong one costs only
    time. The exception is a prefix that is an instruction by itself too, which must be guessed
    at its longer size.
    """

    def __init__(self, tables: Tables) -> None:
        generation = tables.generation.name
        self._literals = np.zeros(512, np.uint8)
        self._literals[LITERAL] = 1
        self._literals[LITERAL_64] = 2 if generation == "gfx125" else 0
        self._extras = self._literals.copy()
        self._extras[list(EXTENSIONS)] = 1
        low = np.arange(512)
        guesses = np.ones((512, 512), np.uint8)  # by the top and the low nine bits
        for name, prefix, *_ in reversed(tables.generation.records["formats"]):
            own = tables.words[tables.format == tables.format_names.index(name)]
            row = np.full(512, own.min() if len(own) else 1, np.uint8)
            if name in ("VOP1", "VOP2", "VOPC"):
                row += self._extras
            elif name in ("SOP1", "SOP2", "SOPC"):
                row += self._literals[low & 255] + np.uint8(_SCALAR_SOURCE * (name != "SOP1"))
            elif name in ("VOP3", "VOP3P") and generation not in ("gfx8", "gfx9"):
                row += _VECTOR_SOURCES
            elif name == "VOPD":
                row += self._literals + _DUAL_SOURCES
            elif name == "MIMG" and generation in ("gfx10", "gfx11"):
                row += (low >> 1 & 3 if generation == "gfx10" else low & 1).astype(np.uint8)
            guesses[prefix_range(prefix)] = row
        self._has_vector_literals = bool((guesses & _VECTOR_SOURCES).any())

        # Opcodes that are always long (a literal, a scale prefix), by the top half of the word.
        self._least = np.zeros(1 << 16, np.uint8)
        always = (tables.mask[0] & 0xFF == 0) & (tables.mask[1] & 0xFF == 0)
        for name, words in (("SOPK", 2), ("SOP2", 2), ("VOP2", 2), ("VOPD", 3), ("VOP3P", 4)):
            if name in tables.format_names:
                own = tables.format == tables.format_names.index(name)
                for form in np.flatnonzero(own & always & (tables.words >= words)).tolist():
                    first = tables.match.item(0, form) >> 16
                    span = tables.mask.item(0, form) >> 16 ^ 0xFFFF
                    self._least[first : first + span + 1] = tables.words[form]
        # Mostly the top nine bits tell those opcodes too.
        by_top = self._least.reshape(512, -1)
        least = by_top.min(axis=1, keepdims=True)
        guesses += np.maximum(guesses & _SIZE_MASK, least) - (guesses & _SIZE_MASK)
        guesses[by_top.max(axis=1) > least[:, 0]] |= _OPCODE
        self._guesses = guesses.reshape(-1)

    def guess(self, words: NDArray[np.uint32], count: int) -> NDArray[np.uint8]:
        """Estimate sizes in words for the first ``count`` words; one more must follow."""
        first = words[:count]
        index = first >> PREFIX_SHIFT - 9
        index &= 0x1FF << 9
        index |= first & 0x1FF
        guesses: NDArray[np.uint8] = self._guesses.take(index)
        sizes = guesses & np.uint8(_SIZE_MASK)
        second_sources = first.view(np.uint8)[1::4].copy()
        at = (((guesses & _SCALAR_SOURCE) != 0) & (second_sources >= LITERAL_64)).nonzero()[0]
        sizes[at] = np.maximum(sizes[at], 1 + self._literals.take(second_sources[at]))
        at = (guesses >= _OPCODE).nonzero()[0]
        sizes[at] = np.maximum(sizes[at], self._least.take(first[at] >> 16))
        if not self._has_vector_literals:
            return sizes
        at = ((guesses & _VECTOR_SOURCES) != 0).nonzero()[0]
        second = words[at + 1]
        literals = self._literals.take(second >> 9 & 0x1FF) | self._literals.take(
            second >> 18 & 0x1FF
        )
        sizes[at] = np.maximum(sizes[at], 2 + (literals | self._extras.take(second & 0x1FF)))
        at = ((guesses & _DUAL_SOURCES) != 0).nonzero()[0]
        sizes[at] = np.maximum(sizes[at], 2 + self._literals.take(words[at + 1] & 0x1FF))
        return sizes


size_guesser = functools.cache(SizeGuesser)


def instruction_starts(steps: NDArray[np.uint8]) -> Ints:
    """Return the indices visited by starting at 0 and moving on by ``steps[index]``.

    An index that no earlier step could jump over is visited whatever came before. The others
    lie in short runs, which are all walked at once.

    >>> instruction_starts(np.array([2, 2, 1, 3, 1, 1, 1], np.uint8)).tolist()
    [0, 2, 3, 6]
    """
    count = len(steps)
    visited = np.ones(count + MOST_WORDS, bool)
    for distance in range(1, min(MOST_WORDS, count)):
        visited[distance:count] &= steps[: count - distance] <= distance
    frontier = (visited[:count] & (steps > 1)).nonzero()[0]
    for _ in range(MOST_ROUNDS):
        frontier += steps.take(frontier)
        frontier = frontier[~visited.take(frontier)]
        visited[frontier] = True
        if not len(frontier):
            break
    else:
        step, seen = steps.data, visited.data
        for index in frontier.tolist():
            while not seen[index := index + step[index]]:
                seen[index] = True
    return visited[:count].nonzero()[0]
