"""Collects the distinct encodings of some code, a stretch at a time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxflow.isa.distinct import first_equal, hash_slots, number
from gfxflow.isa.encodings import Encodings
from gfxflow.isa.tables.fields import Ints, first_pairs
from gfxflow.isa.tables.loading import MOST_WORDS, Tables

PLACES = np.arange(MOST_WORDS)[:, None]  # of the words in an instruction
_MOST_SLOT_BITS = 22

# A two-word encoding is its own key. Other keys have one of these as their low half, which
# starts no two-word instruction; a one-word encoding has 0.
_INVALID, _LONG, _NO_KEY = map(np.uint64, (1, 2, 3))


class NewEncodings(NamedTuple):
    """Encodings that are new to a catalog. Sizes are in words, and 0 if invalid."""

    words: NDArray[np.uint32]  # a column each, zero past its end
    sizes: NDArray[np.uint8]


class Catalog:
    """Numbers encodings from 0. A cache recognizes most of those that it has met before.

    The cache misses long encodings and those that share a slot, so an encoding may be numbered
    several times.
    """

    def __init__(self, tables: Tables, most: int) -> None:
        self._tables = tables
        self._batches: list[NewEncodings] = []
        self._forms: list[Ints] = []
        self._cached = 0  # how many batches
        self.count = 0
        self._slot_bits = min(_MOST_SLOT_BITS, max(1, most.bit_length() - 1))
        self._ids = np.empty(0, np.int32)  # by slot; -1 leads to _NO_KEY
        self._keys = np.empty(most + 1, np.uint64)  # by id
        self._keys[-1] = _NO_KEY

    def identify(
        self, words: NDArray[np.uint32], starts: Ints, sizes: NDArray[np.uint8]
    ) -> tuple[NDArray[np.int32], NewEncodings]:
        """Return an id for each start, and the encodings that must be added for them to hold."""
        pairs = np.ndarray(len(words) - 1, "<u8", words, strides=(4,)).take(starts)
        if not self.count:
            return _number_batch(words, starts, pairs, sizes)
        self._fill_cache()
        keys = _short_keys(pairs, sizes)
        ids = self._ids.take(hash_slots([keys], self._slot_bits))
        missed = ((self._keys.take(ids) != keys) | (sizes > 2)).nonzero()[0]
        fresh, batch = _number_batch(words, *(c.take(missed) for c in (starts, pairs, sizes)))
        ids[missed] = fresh + self.count
        return ids, batch

    def add(self, batch: NewEncodings, forms: Ints) -> None:
        self._batches.append(batch)
        self._forms.append(forms)
        self.count += len(forms)

    def _fill_cache(self) -> None:
        if not self._cached:
            self._ids = np.full(1 << self._slot_bits, -1, np.int32)
        if self._cached < len(self._batches):
            words, sizes = self._batches[-1]
            short, first = (sizes <= 2).nonzero()[0], self.count - len(sizes)
            keys = self._keys[first : self.count] = _short_keys(first_pairs(words), sizes)
            self._ids[hash_slots([keys.take(short)], self._slot_bits)] = short + first
            self._cached = len(self._batches)

    def finish(self, *others: "Catalog") -> Encodings:
        """The encodings of other catalogs are numbered on from this one's."""
        for other in others:
            self._batches += other._batches
            self._forms += other._forms
        if len(self._batches) == 1:
            words, sizes = self._batches[0]
            return Encodings(self._tables, words, self._forms[0], sizes)
        words = np.hstack([np.empty((MOST_WORDS, 0), np.uint32), *(b.words for b in self._batches)])
        sizes = np.concatenate([np.empty(0, np.uint8), *(b.sizes for b in self._batches)])
        forms = np.concatenate([np.empty(0, np.intp), *self._forms])
        return Encodings(self._tables, words, forms, sizes)


def _short_keys(pairs: NDArray[np.uint64], sizes: NDArray[np.uint8]) -> NDArray[np.uint64]:
    keys: NDArray[np.uint64] = pairs << ((sizes < 2).view(np.uint8) * np.uint8(32))
    if not sizes.all():
        keys[sizes == 0] |= _INVALID
    return keys


def _number(
    pairs: NDArray[np.uint64], sizes: NDArray[np.uint8], long: Ints, rest: NDArray[np.uint32]
) -> tuple[NDArray[np.int32], Ints]:
    """``pairs`` holds each encoding's first two words, and ``rest`` the others of the long ones."""
    keys = _short_keys(pairs, sizes)
    if len(long):
        whole = first_equal([pairs[long], *np.vstack([rest, sizes[long]]).astype(np.uint64)])
        keys[long] = whole.astype(np.uint64) << np.uint64(32) | _LONG
    return number(first_equal([keys]))


def _number_batch(
    words: NDArray[np.uint32], starts: Ints, pairs: NDArray[np.uint64], sizes: NDArray[np.uint8]
) -> tuple[NDArray[np.int32], NewEncodings]:
    long = (sizes > 2).nonzero()[0]
    rest = words[starts[long] + PLACES[2:]] * (sizes[long] > PLACES[2:])
    ids, examples = _number(pairs, sizes, long, rest)
    chosen, sizes = pairs.take(examples), sizes.take(examples)
    encodings = np.zeros((MOST_WORDS, len(examples)), np.uint32)
    encodings[0], encodings[1] = chosen, (chosen >> np.uint64(32)) * (sizes > 1)
    encodings[2:, ids[long]] = rest
    return ids, NewEncodings(encodings, sizes)
