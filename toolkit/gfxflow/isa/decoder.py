"""Bytes to instruction columns.

Each stretch of code is cut at guessed sizes, and only its distinct encodings are matched against
the tables. Where the tables disagree with a guess, the size is corrected and the stretch is cut
again.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gfxflow.isa.boundaries import instruction_starts, size_guesser
from gfxflow.isa.catalog import PLACES, Catalog
from gfxflow.isa.fields import Ints
from gfxflow.isa.instructions import Instructions
from gfxflow.isa.matching import matcher
from gfxflow.isa.tables import MOST_WORDS, Tables, load_tables

__all__ = ["Instructions", "decode"]

Buffer = bytes | bytearray | memoryview
STRETCH_WORDS = 1 << 18  # its working arrays stay in the cache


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
    tables = load_tables(target.partition(":")[0])
    ordered = sorted(sections, key=lambda section: section[0])
    arrays = [np.frombuffer(data, "<u4", len(data) // 4) for _, data in ordered]
    # Sections are decoded end to end, so that thousands of small ones cost no more than one.
    words = arrays[0] if len(arrays) == 1 else np.concatenate([np.empty(0, "<u4"), *arrays])
    bases = np.array([address for address, _ in ordered], np.int64)
    bounds = np.cumsum([0, *map(len, arrays)])
    fences = np.sort(
        np.append(bounds, _word_indices(np.asarray(restarts, np.int64), bases, bounds))
    )

    # Pages of these that are never written take no memory.
    addresses, ids = np.empty(len(words), np.int64), np.empty(len(words), np.int32)
    catalog = Catalog(tables, len(words))
    first = count = 0
    while first < len(words):
        starts, found, length = _decode_stretch(tables, catalog, *_stretch(words, first, fences))
        here = slice(count, count + len(starts))
        starts += first
        np.left_shift(starts, 2, out=addresses[here])
        ids[here] = found
        first, count = first + length, here.stop
    addresses, ids = addresses[:count], ids[:count]
    firsts = np.searchsorted(addresses, 4 * bounds).tolist()
    for section, shift in enumerate((bases - 4 * bounds[:-1]).tolist()):
        addresses[firsts[section] : firsts[section + 1]] += shift
    return Instructions(addresses, ids, catalog.finish(ids))


def _word_indices(addresses: Ints, bases: Ints, bounds: Ints) -> Ints:
    """Return the places of those addresses that are on a word of some section."""
    section = np.searchsorted(bases, addresses, "right") - 1
    addresses, section = addresses[section >= 0], section[section >= 0]
    offsets = addresses - bases[section]
    indices: Ints = bounds[section] + offsets // 4
    return indices.compress((offsets % 4 == 0) & (indices < bounds[section + 1]))


def _stretch(
    words: NDArray[np.uint32], first: int, fences: Ints
) -> tuple[NDArray[np.uint32], int, Ints]:
    """Cut out a stretch: its words with those that it may run into, its length, and its fences."""
    count = min(STRETCH_WORDS, len(words) - first)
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
