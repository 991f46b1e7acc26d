"""The operand tables as flat arrays, to look up the operands of many encodings at once."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxflow.isa.tables.pieces import CASE_ZERO, OperandKind, Spec

Ints = NDArray[Any]
CACHED_ENCODINGS = 1 << 14  # so many can be worked on without leaving the processor's cache
REJECTED = 255  # in place of the number of literal words that a field value asks for

_FIELD_MASK = (1 << 24) - 1

# Stand-ins for a modifier's values, of which only validity matters here.
_ACCEPT: Spec = {"runs": [[1, OperandKind.OTHER, "", 0, 0, 1, 0]]}
_REJECT: Spec = {"runs": [[1, OperandKind.INVALID, "", 0, 0, 1, 0]]}


class Lists(NamedTuple):
    """A list of numbers for each shape (or bucket, or piece), end to end."""

    starts: Ints
    lengths: Ints
    items: Ints

    @classmethod
    def of(cls, lists: Sequence[Sequence[int]]) -> "Lists":
        lengths = np.fromiter(map(len, lists), np.intp)
        items = np.fromiter(chain.from_iterable(lists), np.intp)
        return cls(np.cumsum(lengths) - lengths, lengths, items)

    def only(self, kept: NDArray[np.bool_]) -> "Lists":
        """Leave out the items that index a false one."""
        chosen = kept.take(self.items)
        before = np.append(0, chosen.cumsum())
        starts = before.take(self.starts)
        return Lists(starts, before.take(self.starts + self.lengths) - starts, self.items[chosen])

    def expand(self, shapes: Ints) -> tuple[Ints, Ints]:
        """Return (index into ``shapes``, item) for every item of every shape given."""
        lengths = self.lengths.take(shapes)
        owners = np.arange(len(shapes)).repeat(lengths)
        places = (self.starts.take(shapes) + lengths - lengths.cumsum()).take(owners)
        places += np.arange(len(owners))
        return owners, self.items.take(places)


class FieldArrays:
    """An *entry* is one value of one table; a *piece* is numbered as in the table file."""

    def __init__(self, shapes: list[Spec], pieces: list[Spec], tables: list[Spec]) -> None:
        self.shapes, self.pieces = shapes, pieces
        tables = [*tables, _ACCEPT, _REJECT]
        lengths, meanings, _, *self._runs = zip(
            *(r for t in tables for r in t["runs"]), strict=True
        )
        self._lengths, self._meanings = np.array(lengths), np.array(meanings)
        demand = np.where(self._meanings == OperandKind.LITERAL, np.array(self._runs[1]), 0)
        demand[self._meanings == OperandKind.INVALID] = REJECTED
        self.demand = np.repeat(demand.astype(np.uint8), self._lengths)  # by entry

        run_counts = np.array([len(table["runs"]) for table in tables])
        first_runs = np.cumsum(run_counts) - run_counts
        first_entries = (np.cumsum(self._lengths) - self._lengths)[first_runs]
        demanding = np.maximum.reduceat(demand, first_runs) > 0

        cases: list[Ints] = []
        case_count = 0
        rows, selects = [], []
        for spec in pieces:
            shift, width = spec["field"] if "tables" in spec else (0, 0)
            chosen = _tables_by_case(spec, len(tables) - 2, len(tables) - 1)
            rows.append((shift >> 5, shift & 31, (1 << width) - 1, case_count))
            cases.append(chosen)
            case_count += len(chosen)
            select = enumerate(spec["select"] if len(chosen) > 1 else ())
            selects.append([bit >> 5 << 16 | (bit & 31) << 8 | weight for weight, bit in select])
        word, shift, mask, first_case = np.array(rows).T
        self._word, self._first_case = word.copy(), first_case.copy()
        self._shift, self._mask = shift.astype(np.uint32), mask.astype(np.uint32)
        chosen = np.concatenate(cases)
        self._cases = first_entries.take(chosen)
        checked = np.logical_or.reduceat(demanding.take(chosen), first_case)
        self._selects = Lists.of(selects)
        self.literal_word = np.array([spec.get("literal", 0) >> 5 for spec in pieces], np.uint8)
        self.by_shape = Lists.of([shape["pieces"] for shape in shapes])
        self.checks = self.by_shape.only(checked)

        # Most pieces are one field of the first two words, with one table: a number says it all.
        is_plain = (
            (word < 2) & (shift + np.bitwise_count(mask) <= 32) & (self._selects.lengths == 0)
        )
        plain = self._cases.take(first_case) << 32 | mask << 8 | 32 * word + shift
        self._plain = np.where(is_plain, plain, -1)

    def entries(self, words: NDArray[np.uint32], owners: Ints, pieces: Ints) -> Ints:
        """Look up each piece in its owner, a column of ``words`` (a row per word)."""
        plain = self._plain.take(pieces)
        entries: Ints = first_pairs(words).view(np.int64).take(owners)
        entries >>= plain & 63
        entries &= plain >> 8 & _FIELD_MASK
        entries += plain >> 32
        if len(others := (plain < 0).nonzero()[0]):
            entries[others] = self._entries(words, owners.take(others), pieces.take(others))
        return entries

    def _entries(self, words: NDArray[np.uint32], owners: Ints, pieces: Ints) -> Ints:
        flat, stride = words.reshape(-1), words.shape[1]
        values = flat.take(self._word.take(pieces) * stride + owners)
        values >>= self._shift.take(pieces)
        values &= self._mask.take(pieces)
        cases = self._first_case.take(pieces)
        selecting = self._selects.lengths.take(pieces).nonzero()[0]
        rows, packed = self._selects.expand(pieces.take(selecting))
        word = flat.take((packed >> 16) * stride + owners.take(selecting).take(rows))
        weighted = (word >> (packed >> 8 & 31) & 1) << (packed & 0xFF)
        cases[selecting] += np.bincount(rows, weighted, len(selecting)).astype(np.intp)
        entries: Ints = self._cases.take(cases) + values
        return entries

    @cached_property
    def registers(self) -> tuple[Ints, Ints, Ints]:
        """By entry, the first register, and how many a read and a write of it touch."""
        numbers, widths, repeats, steps = self._runs
        writable = self._meanings == OperandKind.REGISTER
        readable = writable | (self._meanings == OperandKind.STATUS)
        firsts = np.array([n if r else 0 for n, r in zip(numbers, readable.tolist(), strict=True)])
        run = np.repeat(np.arange(len(firsts)), self._lengths)
        place = np.arange(len(run)) - (np.cumsum(self._lengths) - self._lengths)[run]
        first = firsts[run] + place // np.array(repeats)[run] * np.array(steps)[run]
        counts = (np.where(kept, widths, 0).astype(np.uint8)[run] for kept in (readable, writable))
        return first.astype(np.int16), next(counts), next(counts)


def first_pairs(words: NDArray[np.uint32]) -> NDArray[np.uint64]:
    """Join the first two words of each column."""
    pairs: NDArray[np.uint64] = words[1].astype(np.uint64) << np.uint64(32) | words[0]
    return pairs


def _tables_by_case(spec: Spec, accept: int, reject: int) -> Ints:
    if "tables" in spec:
        cases = np.frombuffer(spec.get("cases", "0").encode("utf-32-le"), "<u4")
        chosen: Ints = np.array(spec["tables"]).take(cases - CASE_ZERO)
        return chosen
    if None in spec.get("texts", ()):
        return np.array([reject if text is None else accept for text in spec["texts"]])
    return np.array([accept])
