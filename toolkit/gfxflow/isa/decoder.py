"""Bytes to instruction columns.

Each stretch of code is cut at guessed sizes, and only its distinct encodings are matched against
the tables. Where the tables disagree with a guess, the size is corrected and the stretch is cut
again.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxflow.isa.boundaries import instruction_starts, size_guesser
from gfxflow.isa.catalog import PLACES, Catalog
from gfxflow.isa.encodings import Encodings
from gfxflow.isa.instructions import Instructions
from gfxflow.isa.tables.fields import Ints
from gfxflow.isa.tables.loading import MOST_WORDS, Tables, load_tables
from gfxflow.isa.tables.matching import matcher

__all__ = ["Code", "Instructions", "decode", "decode_together"]

Buffer = bytes | bytearray | memoryview
STRETCH_WORDS = 1 << 18  # its working arrays stay in the cache
HALVED_FROM_WORDS = 1 << 23  # from here on, two threads decode a half each


class Code(NamedTuple):
    sections: Sequence[tuple[int, Buffer]]
    restarts: Sequence[int]


def decode(
    target: str, sections: Sequence[tuple[int, Buffer]], restarts: Sequence[int] = ()
) -> Instructions:
    """Decode (address, bytes) sections, which must not overlap, for a processor or target ID.

    Decoding starts afresh at each address in ``restarts``. A word is invalid if its instruction
    would run past one of them, or past its section. Bytes after the last whole word are ignored.

    >>> code = decode("gfx942", [(0x100, bytes.fromhex("ff0080be 2a010000 000081bf"))])
    >>> code.address.tolist(), code.texts(0, 2).tolist()
    ([256, 264], ['s_mov_b32 s0, 0x12a', 's_endpgm'])
    """
    return decode_together(target, [Code(sections, restarts)])[0]


def decode_together(target: str, codes: Sequence[Code]) -> list[Instructions]:
    """Give each code what `decode` would. Thousands of small sections cost no more than one."""
    tables = load_tables(target.partition(":")[0])
    arrays: list[NDArray[np.uint32]] = []
    fences, length = [0], 0
    placed: list[list[_Placed]] = []
    for sections, restarts in codes:
        if placed:  # each is followed by zeros, as it would be alone
            arrays.append(np.zeros(MOST_WORDS, "<u4"))
            fences.append(length := length + MOST_WORDS)
        placed.append([])
        restarts = sorted(restarts)
        for address, data in sorted(sections, key=lambda section: section[0]):
            arrays.append(np.frombuffer(data, "<u4", len(data) // 4))
            placed[-1].append(section := _Placed(address, length, length + len(arrays[-1])))
            fences += section.fences(restarts)
            length = section.stop
    words = arrays[0] if len(arrays) == 1 else np.concatenate([np.empty(0, "<u4"), *arrays])
    offsets, ids, encodings = _decode_words(tables, words, np.array(fences, np.int64))

    bounds = [4 * bound for code in placed for _, first, stop in code for bound in (first, stop)]
    indices = iter(offsets.searchsorted(bounds).tolist())
    decoded = []
    for code in placed:
        spans = [(next(indices), next(indices)) for _ in code]
        for section, (start, stop) in zip(code, spans, strict=True):
            offsets[start:stop] += section.address - 4 * section.first
        own = slice(spans[0][0], spans[-1][1]) if spans else slice(0)
        decoded.append(Instructions(offsets[own], ids[own], encodings))
    return decoded


class _Placed(NamedTuple):
    """A section, and where its words lie among all that are decoded."""

    address: int
    first: int
    stop: int

    def fences(self, restarts: Sequence[int]) -> list[int]:
        """Return the places of the restarts that are on one of its words, and of its end."""
        low = bisect_left(restarts, self.address)
        high = bisect_left(restarts, self.address + 4 * (self.stop - self.first))
        offsets = (restart - self.address for restart in restarts[low:high])
        return [*(self.first + offset // 4 for offset in offsets if offset % 4 == 0), self.stop]


def _decode_words(
    tables: Tables, words: NDArray[np.uint32], fences: Ints
) -> tuple[NDArray[np.int64], NDArray[np.int32], Encodings]:
    """Return each instruction's offset in bytes and its id."""
    # Pages of these that are never written take no memory.
    offsets, ids = np.empty(len(words), np.int64), np.empty(len(words), np.int32)

    def decode_part(first: int, stop: int) -> tuple[slice, Catalog]:
        """Fill the columns from ``first`` on: no part has more instructions than words."""
        catalog, filled = Catalog(tables, stop - first), slice(first, first)
        while first < stop:
            stretch = _stretch(words, first, stop, fences)
            starts, found, length = _decode_stretch(tables, catalog, *stretch)
            here = slice(filled.stop, filled.stop + len(starts))
            starts += first
            np.left_shift(starts, 2, out=offsets[here])
            ids[here] = found
            first, filled = first + length, slice(filled.start, here.stop)
        return filled, catalog

    if len(words) < HALVED_FROM_WORDS:
        filled, catalog = decode_part(0, len(words))
        return offsets[filled], ids[filled], catalog.finish()

    # NumPy lets threads run together. Instructions start at a fence whatever came before.
    from concurrent.futures import ThreadPoolExecutor

    middle = fences.item(np.abs(fences - len(words) // 2).argmin())
    with ThreadPoolExecutor(1) as helper:
        pending = helper.submit(decode_part, middle, len(words))
        filled, catalog = decode_part(0, middle)
        rest, other = pending.result()
    count, first_id = filled.stop, catalog.count
    for start in range(rest.start, rest.stop, STRETCH_WORDS):
        part = slice(start, min(start + STRETCH_WORDS, rest.stop))
        here = slice(count, count := count + part.stop - part.start)
        offsets[here], ids[here] = offsets[part], ids[part] + first_id
    return offsets[:count], ids[:count], catalog.finish(other)


def _stretch(
    words: NDArray[np.uint32], first: int, stop: int, fences: Ints
) -> tuple[NDArray[np.uint32], int, Ints]:
    """Cut out a stretch: its words with those that it may run into, its length, and its fences."""
    count = min(STRETCH_WORDS, stop - first)
    padded = np.zeros(count + MOST_WORDS + 1, "<u4")
    available = words[first : first + len(padded)]
    padded[: len(available)] = available
    low, high = fences.searchsorted([first + 1, first + count + MOST_WORDS])
    return padded, count, fences[low:high] - first


def _decode_stretch(
    tables: Tables, catalog: Catalog, words: NDArray[np.uint32], count: int, fences: Ints
) -> tuple[Ints, NDArray[np.int32], int]:
    """Decode the instructions that start in the first ``count`` words.

    Return their starts, their ids in the catalog, and the word after the last.
    """
    match = matcher(tables, tables.wave_sizes[0]).match
    sizes = size_guesser(tables).guess(words, count)  # 0 where a word is known to be invalid

    def settle(places: Ints) -> None:
        exact = match(words[places + PLACES])[1]
        limits = np.append(fences, count + MOST_WORDS)
        room = limits[np.searchsorted(limits, places, "right")] - places
        sizes[places] = np.where(exact <= room, exact, 0)

    near = fences - PLACES[1:]
    crossing = (near >= 0) & (near < count) & (sizes.take(near, mode="clip") > PLACES[1:])
    if crossing.any():
        settle(near[crossing])

    for attempt in range(3):
        starts = instruction_starts(np.maximum(sizes, 1))
        ids, batch = catalog.identify(words, starts, sizes.take(starts))
        forms, exact = match(*batch)
        wrong = (exact != batch.sizes).nonzero()[0]
        if not len(wrong):
            break
        # Text or data would need a round for each word: after one try, settle them all.
        settle(np.arange(count) if attempt else starts[np.isin(ids, wrong + catalog.count)])
    catalog.add(batch, forms)
    return starts, ids, int(starts[-1]) + max(1, int(sizes[starts[-1]]))
