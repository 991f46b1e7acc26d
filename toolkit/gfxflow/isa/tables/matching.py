"""Finds the form and the size of many encodings at once."""

import functools

import numpy as np
from numpy.typing import NDArray

from gfxflow.isa.tables.fields import REJECTED, Ints, Lists, first_pairs
from gfxflow.isa.tables.loading import INVALID_FORM, Tables

PREFIX_SHIFT = 23  # the top nine bits of the first word tell the format
EXTENSIONS = (0xE9, 0xEA, 0xF9, 0xFA)  # in src0 they announce a DPP or SDWA word

_SRC0 = 0x1FF  # of the first or the second word
_IS_EXTENSION = np.isin(np.arange(_SRC0 + 1), EXTENSIONS)


class Matcher:
    """The format and opcode field pick a bucket, whose few forms are tried in turn.

    Forms of the preferred wave size come first, so an encoding that is valid only in the other
    size is still decoded. Fallbacks come last; otherwise the most fixed bits win.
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
        other_wave = tables.waves & wave_size == 0
        order = np.lexsort((-fixed_bits, tables.fallback, other_wave, bucket))
        # Each bucket comes twice: without the forms that need an extension, and with all.
        needs = (tables.mask[:2] & _SRC0 == _SRC0) & _IS_EXTENSION.take(tables.match[:2] & _SRC0)
        plain = order[~needs.any(axis=0)[order]]
        keys = np.concatenate([bucket[plain], bucket[order] + buckets + 1])
        bounds = np.searchsorted(keys, np.arange(2 * buckets + 2))
        self._candidates = Lists(bounds[:-1], np.diff(bounds), np.concatenate([plain, order]))
        self._extended = (buckets + 1) * _IS_EXTENSION
        self._pair_mask, self._pair_match = first_pairs(tables.mask), first_pairs(tables.match)

    def _buckets(self, first: NDArray[np.uint32]) -> Ints:
        top = (first >> PREFIX_SHIFT).astype(np.intp)
        buckets: Ints = self._base.take(top) + (
            first >> self._shift.take(top) & self._mask.take(top)
        )
        return buckets

    def match(
        self, words: NDArray[np.uint32], most: NDArray[np.uint8] | None = None
    ) -> tuple[Ints, NDArray[np.uint8]]:
        """Return the form of each column of ``words``, and its size in words: 0 if invalid.

        Where the columns are cut off after ``most`` words, longer forms are passed over.
        """
        tables = self._tables
        extended = self._extended.take(words[:2] & _SRC0)
        owners, tried = self._candidates.expand(
            self._buckets(words[0]) + (extended[0] | extended[1])
        )
        fixed = first_pairs(words).take(owners) & self._pair_mask.take(tried)
        fitting = (fixed == self._pair_match.take(tried)).nonzero()[0]
        owners, tried = owners.take(fitting), tried.take(fitting)
        measured = self._measure(words, owners, tried)
        if len(long := (tables.words.take(tried) > 2).nonzero()[0]):
            fixed = words[2:, owners[long]] & tables.mask[2:, tried[long]]
            measured[long[(fixed != tables.match[2:, tried[long]]).any(axis=0)]] = 0
        if most is not None:
            measured *= measured <= most.take(owners)
        valid = measured.nonzero()[0]
        owners = owners.take(valid)
        leading = np.ones(len(valid), bool)
        leading[1:] = owners[1:] != owners[:-1]
        owners, valid = owners[leading], valid[leading]
        forms = np.full(words.shape[1], INVALID_FORM, np.intp)
        sizes = np.zeros(words.shape[1], np.uint8)
        forms[owners], sizes[owners] = tried.take(valid), measured.take(valid)
        return forms, sizes

    def _measure(self, words: NDArray[np.uint32], columns: Ints, forms: Ints) -> NDArray[np.uint8]:
        """Check the operands: one may be invalid, or ask for a literal."""
        tables = self._tables
        fields = tables.generation.fields
        sizes: NDArray[np.uint8] = tables.words.take(forms)
        owners, pieces = fields.checks.expand(tables.shape.take(forms))
        demands = fields.demand.take(fields.entries(words, columns.take(owners), pieces))
        odd = demands.nonzero()[0]
        owners, demands = owners.take(odd), demands.take(odd)
        ends = fields.literal_word.take(pieces.take(odd)) + demands
        sizes[owners] = ends
        # Two operands share a literal only if they agree on its length.
        sizes[owners[(demands == REJECTED) | (ends != sizes.take(owners))]] = 0
        return sizes


def prefix_range(prefix: str) -> slice:
    """Return the values of a word's top nine bits that start with a format's prefix."""
    first = int(prefix.ljust(9, "0"), 2)
    return slice(first, first + (1 << 9 - len(prefix)))


matcher = functools.cache(Matcher)
