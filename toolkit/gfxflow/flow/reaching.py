"""Reaching definitions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from gfxflow.flow.effects import members, span
from gfxflow.flow.segments import Segments, solve

ENTRY = -1
_NOTHING = -2
# Definitions are solved a batch at a time, or the bit sets of a large function fill the memory.
_BATCH_BITS = 8192


def reaching_definitions(
    segments: Segments, given: int, per_lane: int
) -> Iterator[tuple[int, int, int]]:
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
) -> Iterator[tuple[int, int, int]]:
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
        for position, use in exposed[location]:
            for bit in members(incoming[position] & bits[location]):
                yield definitions[bit], use, location
