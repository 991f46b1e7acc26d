"""Bytes to instruction columns.

Each stretch of code is cut at guessed sizes, and only its distinct encodings are matched against
the tables. Where the tables disagree with a guess, the size is corrected and the stretch is cut
again.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxflow.isa.boundaries import instruction_starts, size_guesser
from gfxflow.isa.distinct import first_equal, number
from gfxflow.isa.encodings import Encodings
from gfxflow.isa.fields import Ints
from gfxflow.isa.instructions import Instructions
from gfxflow.isa.matching import first_pairs, matcher
from gfxflow.isa.tables import MOST_WORDS, Tables, load_tables

__all__ = ["Instructions", "decode"]

Buffer = bytes | bytearray | memoryview
STRETCH_WORDS = 1 << 18  # its working arrays stay in the cache
_PLACES = np.arange(MOST_WORDS)[:, None]  # of the words in an instruction


class _Stretch(NamedTuple):
    starts: Ints  # in words
    ids: NDArray[np.int32]
    words: NDArray[np.uint32]  # a column per id, as in `Encodings`
    forms: Ints
    sizes: NDArray[np.uint8]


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
    found: list[_Stretch] = []
    count = distinct = 0
    for first, stretch in _stretches(tables, words, fences):
        here = slice(count, count + len(stretch.starts))
        np.left_shift(stretch.starts + first, 2, out=addresses[here])
        np.add(stretch.ids, distinct, out=ids[here])
        found.append(stretch._replace(starts=np.empty(0), ids=np.empty(0, np.int32)))
        count, distinct = here.stop, distinct + len(stretch.forms)
    addresses, ids = addresses[:count], ids[:count]
    firsts = np.searchsorted(addresses, 4 * bounds).tolist()
    for section, shift in enumerate((bases - 4 * bounds[:-1]).tolist()):
        addresses[firsts[section] : firsts[section + 1]] += shift
    return Instructions(addresses, *_merge(tables, found, ids))


def _word_indices(addresses: Ints, bases: Ints, bounds: Ints) -> Ints:
    """Return the places of those addresses that are on a word of some section."""
    section = np.searchsorted(bases, addresses, "right") - 1
    addresses, section = addresses[section >= 0], section[section >= 0]
    offsets = addresses - bases[section]
    indices: Ints = bounds[section] + offsets // 4
    return indices.compress((offsets % 4 == 0) & (indices < bounds[section + 1]))


def _stretches(
    tables: Tables, words: NDArray[np.uint32], fences: Ints
) -> Iterator[tuple[int, _Stretch]]:
    first = 0
    while first < len(words):
        count = min(STRETCH_WORDS, len(words) - first)
        padded = np.zeros(count + MOST_WORDS + 1, "<u4")
        available = words[first : first + len(padded)]
        padded[: len(available)] = available
        low, high = np.searchsorted(fences, [first + 1, first + count + MOST_WORDS])
        stretch = _decode_stretch(tables, padded, count, fences[low:high] - first)
        yield first, stretch
        first += int(stretch.starts[-1]) + max(1, int(stretch.sizes[stretch.ids[-1]]))


def _decode_stretch(
    tables: Tables, words: NDArray[np.uint32], count: int, fences: Ints
) -> _Stretch:
    """Decode the instructions that start in the first ``count`` words."""
    match = matcher(tables, tables.wave_sizes[0]).match
    sizes = size_guesser(tables).guess(words, count)  # 0 where a word is known to be invalid

    def settle(places: Ints) -> None:
        exact = match(words[places + _PLACES])[1]
        limits = np.append(fences, count + MOST_WORDS)
        room = limits[np.searchsorted(limits, places, "right")] - places
        sizes[places] = np.where(exact <= room, exact, 0)

    near = fences - _PLACES[1:]
    crossing = (near >= 0) & (near < count) & (sizes.take(near, mode="clip") > _PLACES[1:])
    if crossing.any():
        settle(near[crossing])

    for attempt in range(3):
        starts = instruction_starts(np.maximum(sizes, 1))
        ids, encodings, assumed = _distinct_encodings(words, starts, sizes.take(starts))
        forms, exact = match(encodings, assumed)
        wrong = exact != assumed
        if not wrong.any():
            break
        # Text or data would need a round for each word: after one try, settle them all.
        settle(np.arange(count) if attempt else starts[wrong.take(ids)])
    return _Stretch(starts, ids, encodings, forms, exact)


def _distinct_encodings(
    words: NDArray[np.uint32], starts: Ints, sizes: NDArray[np.uint8]
) -> tuple[NDArray[np.int32], NDArray[np.uint32], NDArray[np.uint8]]:
    """Return an id for each start, and the words and size of each id."""
    pairs = np.ndarray(len(words) - 1, "<u8", words, strides=(4,))[starts]
    long = (sizes > 2).nonzero()[0]
    rest = words[starts[long] + _PLACES[2:]] * (sizes[long] > _PLACES[2:])
    ids, examples = _number_encodings(pairs, sizes, long, rest)
    chosen, sizes = pairs.take(examples), sizes.take(examples)
    encodings = np.zeros((MOST_WORDS, len(examples)), np.uint32)
    encodings[0], encodings[1] = chosen, (chosen >> np.uint64(32)) * (sizes > 1)
    encodings[2:, ids[long]] = rest
    return ids, encodings, sizes


def _number_encodings(
    pairs: NDArray[np.uint64], sizes: NDArray[np.uint8], long: Ints, rest: NDArray[np.uint32]
) -> tuple[NDArray[np.int32], Ints]:
    """``pairs`` holds each encoding's first two words, and ``rest`` the others of the long ones.

    A two-word encoding is its own key. Other keys have a low half of 0, 1 or 2, which starts no
    two-word instruction.
    """
    keys = pairs << ((sizes < 2).view(np.uint8) << np.uint8(5))
    keys |= sizes == 0
    if len(long):
        whole = first_equal([pairs[long], *np.vstack([rest, sizes[long]]).astype(np.uint64)])
        keys[long] = whole.astype(np.uint64) << np.uint64(32) | np.uint64(2)
    return number(first_equal([keys]))


def _merge(
    tables: Tables, stretches: list[_Stretch], ids: NDArray[np.int32]
) -> tuple[NDArray[np.int32], Encodings]:
    """Give an encoding that occurs in several stretches one id."""
    if len(stretches) == 1:
        return ids, Encodings(tables, *stretches[0][2:])
    words = np.hstack([np.empty((MOST_WORDS, 0), np.uint32), *(s.words for s in stretches)])
    forms = np.concatenate([np.empty(0, np.intp), *(s.forms for s in stretches)])
    sizes = np.concatenate([np.empty(0, np.uint8), *(s.sizes for s in stretches)])
    long = (sizes > 2).nonzero()[0]
    merged, examples = _number_encodings(first_pairs(words), sizes, long, words[2:, long])
    for start in range(0, len(ids), STRETCH_WORDS):
        ids[start : start + STRETCH_WORDS] = merged.take(ids[start : start + STRETCH_WORDS])
    words, forms, sizes = words.take(examples, axis=1), forms[examples], sizes[examples]
    return ids, Encodings(tables, words, forms, sizes)
