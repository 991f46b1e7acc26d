"""Where the values that are live at an instruction were made, and where they are next used."""

from __future__ import annotations

from collections import defaultdict
from heapq import heappop, heappush

from gfxflow.flow.registers.segments import Segments
from gfxflow.machine.registers import EVERYTHING, VECTORS, members


def ends_of_values(
    segments: Segments, index: int, registers: int, *, backward: bool
) -> dict[int, list[int]]:
    """Return the writes that may reach an instruction, or else the first reads from it on.

    Each register has their indices, the nearest first.
    """
    items = segments.items
    edges: list[list[tuple[int, int]]] = [[] for _ in items]
    for source, segment in enumerate(items):
        for targets, passed in ((segment.successors, EVERYTHING), (segment.skips, VECTORS)):
            for target in targets:
                near, far = (target, source) if backward else (source, target)
                edges[near].append((far, passed))

    here = next(n for n, each in enumerate(items) if 0 <= index - each.start < len(each.steps))
    found: dict[int, dict[int, int]] = defaultdict(dict)
    seen, work = [0] * len(items), [(0, here, registers, True)]
    while work:
        distance, position, sought, is_first = heappop(work)
        segment = items[position]
        steps = list(enumerate(segment.steps, segment.start))
        if is_first:
            steps = steps[: index - segment.start] if backward else steps[index - segment.start :]
        else:
            sought &= ~seen[position]
            seen[position] |= sought
        for at, step in (steps[::-1] if backward else steps) if sought else ():
            distance += 1
            for register in members(touched := sought & (step.writes if backward else step.reads)):
                found[register].setdefault(at, distance)
            sought &= ~(step.kills if backward else step.kills | touched)
        for other, passed in edges[position]:
            if sought & passed & ~seen[other]:
                heappush(work, (distance, other, sought & passed, False))
    return {register: sorted(places, key=places.__getitem__) for register, places in found.items()}
