"""The words of code that control never reaches, for gateways and islands."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator

from gfxflow.flow.arrays import with_control
from gfxflow.isa.emitting.words import REACH, WORD
from gfxflow.isa.instruction import FINAL
from gfxflow.isa.padding import is_filler
from gfxflow.patch.edits import Original

_WIDE = 5 * WORD  # the shortest far jump


def padding(original: Original, is_busy: Callable[[int], bool]) -> Iterator[tuple[int, int]]:
    """Yield the filler between functions. That at a section's end is for the prefetcher."""
    code, is_entered = original.code, original.is_entered

    def is_padding(index: int) -> bool:
        return bool(code.words_at(index)[0]) and is_filler(code, index)  # zeros may be data

    starts = with_control(code, *FINAL) + 1
    for first in starts[~is_entered[starts] & (starts < len(code))].tolist():
        stop = first
        while original.has_next(stop - 1) and not is_entered[stop] and is_padding(stop):
            stop += 1
        if (
            stop > first
            and original.has_next(stop - 1)
            and not any(map(is_busy, range(first, stop)))
        ):
            yield original.addresses[first], original.addresses[stop]


class Spaces:
    """Most are narrow. Those are kept apart, or a search for a gateway would pass them all."""

    def __init__(self, reaches: Callable[[int, int], bool]) -> None:
        self._reaches = reaches
        self._narrow: list[tuple[int, int]] = []
        self._wide: list[tuple[int, int]] = []

    def add(self, start: int, end: int) -> None:
        if start < end:
            insort(self._wide if end - start >= _WIDE else self._narrow, (start, end))

    def take_near(self, origin: int, size: int) -> int | None:
        """Return the address of so many bytes that a branch can reach."""
        middle = bisect_left(self._wide, (origin,))
        for positions in (range(middle, len(self._wide)), range(middle - 1, -1, -1)):
            for position in positions:
                start, end = self._wide[position]
                if abs(start - origin) > REACH:
                    break
                if end - start >= size and self._reaches(origin, start):
                    return self._take(self._wide, position, start, size)
        return None

    def take_towards(self, origin: int, destination: int) -> int | None:
        """Return the word between two addresses that is the furthest in reach of the first."""
        found = []
        for spans in (self._narrow, self._wide):
            if origin < destination:
                limit = min(origin + REACH, destination - WORD)
                position = bisect_left(spans, (limit + 1,)) - 1
            else:
                limit = max(origin + WORD - REACH, destination + WORD)
                position = bisect_left(spans, (limit + 1,)) - 1
                position += position < 0 or spans[position][1] <= limit
            if 0 <= position < len(spans):
                start, end = spans[position]
                word = min(max(limit, start), end - WORD)
                if min(origin, destination) < word < max(origin, destination):
                    found += [(abs(word - origin), spans, position, word)] * self._reaches(
                        origin, word
                    )
        if not found:
            return None
        return self._take(*max(found, key=lambda each: each[0])[1:], WORD)

    def _take(self, spans: list[tuple[int, int]], position: int, address: int, size: int) -> int:
        start, end = spans.pop(position)
        self.add(start, address)
        self.add(address + size, end)
        return address
