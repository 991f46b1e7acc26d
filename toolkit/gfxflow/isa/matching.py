"""Finds the form and the size of many encodings at once."""

import functools

import numpy as np
from numpy.typing import NDArray

from gfxflow.isa.fields import REJECTED, Ints
from gfxflow.isa.tables import INVALID_FORM, MOST_WORDS, Tables

PREFIX_SHIFT = 23  # the top nine bits of the first word tell the format


class Matcher:
    """The format and opcode field pick a bucket, whose few forms are tried in turn.

    Forms of the preferred wave size come first, so an encoding that is valid only in the other
    size is still decoded. Then the form with the most fixed bits wins.
    """

    def __init__(self, tables: Tables, wave_size: int) -> None:
        self._tables = tables
        self._shift = np.zeros(512, np.uint32)
        self._mask = np.zeros(512, np.uint32)
        self._base = np.zeros(512, np.intp)
        buckets = 1
        for _, prefix, shift, width in reversed(tables.generation.records["formats"]):
            tops = prefix_range(prefix)
            self._shift[tops], self._mask[tops], self._base[tops] = shift, (1 << width) - 1, buckets
            buckets += 1 << width
        bucket = self._buckets(tables.match[0])
        bucket[INVALID_FORM] = buckets
        fixed_bits = np.bitwise_count(tables.mask).sum(axis=0, dtype=np.intp)
        self._order = np.lexsort((-fixed_bits, tables.waves & wave_size == 0, bucket))
        self._bounds = np.searchsorted(bucket[self._order], np.arange(buckets + 1))

    def _buckets(self, first: NDArray[np.uint32]) -> Ints:
        top = (first >> PREFIX_SHIFT).astype(np.intp)
        buckets: Ints = self._base.take(top) + (
            first >> self._shift.take(top) & self._mask.take(top)
        )
        return buckets

    def match(self, words: NDArray[np.uint32]) -> tuple[Ints, NDArray[np.uint8]]:
        """Return the form of each column of ``words``, and its size in words: 0 if invalid."""
        bucket = self._buckets(words[0])
        place, end = self._bounds.take(bucket), self._bounds.take(bucket + 1)
        forms = np.full(len(bucket), INVALID_FORM, np.intp)
        sizes = np.zeros(len(bucket), np.uint8)
        pending = np.flatnonzero(place < end)
        while len(pending):
            self._advance(words, pending, place, end)
            pending = pending[place[pending] < end[pending]]
            tried = self._order.take(place[pending])
            measured = self._measure(words, pending, tried)
            sizes[pending] = measured
            forms[pending] = np.where(measured, tried, INVALID_FORM)
            pending = pending[measured == 0]
            place[pending] += 1
            pending = pending[place[pending] < end[pending]]
        return forms, sizes

    def _advance(self, words: NDArray[np.uint32], pending: Ints, place: Ints, end: Ints) -> None:
        """Move each place on to a form whose fixed bits match, or to the end of its bucket."""
        tables = self._tables
        while len(pending):
            forms = self._order.take(place.take(pending))
            wrong = words[0].take(pending) & tables.mask[0].take(forms) ^ tables.match[0].take(
                forms
            )
            longer = np.flatnonzero((wrong == 0) & (tables.words.take(forms) > 1))
            for index in range(1, MOST_WORDS):
                if not len(longer):
                    break
                form, word = forms.take(longer), words[index].take(pending.take(longer))
                wrong[longer] |= word & tables.mask[index].take(form) ^ tables.match[index].take(
                    form
                )
                longer = longer[tables.words.take(form) > index + 1]
            pending = pending[wrong != 0]
            place[pending] += 1
            pending = pending[place[pending] < end[pending]]

    def _measure(self, words: NDArray[np.uint32], columns: Ints, forms: Ints) -> NDArray[np.uint8]:
        """Check the operands: one may be invalid, or ask for a literal."""
        tables = self._tables
        fields = tables.generation.fields
        sizes: NDArray[np.uint8] = tables.words.take(forms)
        owners, pieces = fields.checks.expand(tables.shape.take(forms))
        demands = fields.demand.take(fields.entries(words, columns.take(owners), pieces))
        literal = np.flatnonzero((demands != 0) & (demands != REJECTED))
        ends = fields.literal_word[pieces[literal]] + demands[literal]
        np.maximum.at(sizes, owners[literal], ends)
        sizes[owners[literal][ends != sizes[owners[literal]]]] = 0  # a short and a long literal
        sizes[owners[demands == REJECTED]] = 0
        return sizes


def prefix_range(prefix: str) -> slice:
    """Return the values of a word's top nine bits that start with a format's prefix."""
    first = int(prefix.ljust(9, "0"), 2)
    return slice(first, first + (1 << 9 - len(prefix)))


matcher = functools.cache(Matcher)
