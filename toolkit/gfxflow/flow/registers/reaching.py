"""Reaching definitions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple, TypeAlias

from gfxflow.flow.registers.segments import Segments, solve
from gfxflow.machine.registers import members, span

ENTRY = -1
_NOTHING = -2
MAX_DIRECT_DEFINITIONS = 32
"""More writes than this reach a read through a join, or the edges could grow quadratically."""
_JOINS_TRIED = 4
# Definitions are solved a batch at a time, or the bit sets of a large function fill the memory.
_BATCH_BITS = 8192


class Join(NamedTuple):
    """Stands for all the writes of a location that reach the instruction at index ``use``."""

    use: int
    location: int


Place: TypeAlias = int | Join


def reaching_definitions(
    segments: Segments, given: int, per_lane: int
) -> Iterator[tuple[Place, Place, int]]:
    """Yield (defining index, using index, location) for each write that may reach a read.

    Every write is taken to replace its location. ``given`` are the locations that have a value
    at ``ENTRY``, and ``per_lane`` those that follow the segments' skips.
    """
    locations_of = cache(lambda locations: tuple(members(locations)))
    exposed: dict[int, list[tuple[int, int]]] = defaultdict(list)
    final: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for position, segment in enumerate(segments.items):
        latest: dict[int, int] = {}
        for index, step in enumerate(segment.steps, segment.start):
            for location in locations_of(step.reads):
                if location not in latest:
                    exposed[location].append((position, index))
                elif latest[location] != _NOTHING:
                    yield latest[location], index, location
            for location in locations_of(step.kills):
                latest[location] = index if step.writes >> location & 1 else _NOTHING
        for location, index in latest.items():
            final[location].append((position, index))

    batch: list[int] = []
    width = 0
    ordered = sorted(exposed)
    for location in ordered:
        batch.append(location)
        width += len(final[location]) + 1
        if width >= _BATCH_BITS or location == ordered[-1]:
            yield from _solve_batch(segments, batch, exposed, final, given, per_lane)
            batch, width = [], 0


def _solve_batch(
    segments: Segments,
    batch: list[int],
    exposed: dict[int, list[tuple[int, int]]],
    final: dict[int, list[tuple[int, int]]],
    given: int,
    per_lane: int,
) -> Iterator[tuple[Place, Place, int]]:
    definitions: list[int] = []
    bits: dict[int, int] = {}
    generated, removed = [0] * len(segments.items), [0] * len(segments.items)
    at_entry = skipping = 0
    for location in batch:
        bits[location] = span(len(definitions), len(final[location]) + 1)
        at_entry |= (given >> location & 1) << len(definitions)
        skipping |= bits[location] * (per_lane >> location & 1)
        definitions.append(ENTRY)
        for position, index in final[location]:
            removed[position] |= bits[location]
            generated[position] |= (index != _NOTHING) << len(definitions)
            definitions.append(index)
    seeds = dict.fromkeys(segments.roots, at_entry)
    incoming = solve(segments, generated, removed, seeds, per_lane=skipping)
    for location in batch:
        joins: dict[int, Join] = {}
        for position, use in exposed[location]:
            reaching = incoming[position] & bits[location]
            if reaching.bit_count() <= MAX_DIRECT_DEFINITIONS:
                yield from ((definitions[bit], use, location) for bit in members(reaching))
                continue
            if reaching not in joins:
                join, left = Join(use, location), reaching
                for earlier in islice(reversed(joins), _JOINS_TRIED):
                    if earlier & left and not earlier & ~reaching:
                        left &= ~earlier
                        yield joins[earlier], join, location
                yield from ((definitions[bit], join, location) for bit in members(left))
                joins[reaching] = join
            yield joins[reaching], use, location
