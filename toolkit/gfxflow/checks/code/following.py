"""Carries what is still under way, such as a load, from block to block until it is over."""

from collections.abc import Callable, Iterable, Mapping
from heapq import heappop, heappush
from typing import TypeAlias, TypeVar

from gfxflow.checks.code.region import Region
from gfxflow.flow.structure.blocks import NO_BLOCK

_Key = TypeVar("_Key")

Place: TypeAlias = tuple[int, tuple[int, ...]]
"""A block, and the blocks that the innermost calls return to. With none, any caller is meant."""


def follow(
    region: Region,
    blocks: Iterable[int],
    step: Callable[[int, Mapping[_Key, int]], Mapping[_Key, int]],
    join: Callable[[int, int], int],
    entering: Mapping[int, Mapping[_Key, int]] | None = None,
    call_depth: int = 0,
) -> dict[Place, dict[_Key, int]]:
    """Return what may be under way on entry to each place.

    Something can start only in ``blocks``, or be ``entering`` one from outside. What goes into a
    callee comes back only to its own caller, through ``call_depth`` nested calls.
    """
    states: dict[Place, dict[_Key, int]] = {(block, ()): {} for block in blocks}
    states |= {(block, ()): dict(state) for block, state in (entering or {}).items()}
    work, waiting = sorted(states), set(states)  # in address order most are visited once
    successors, returns = region.successors, region.returns.data
    continuation = region.continuation.data
    while work:
        waiting.remove(place := heappop(work))
        block, callers = place
        if not (leaving := step(block, states[place])):
            continue
        targets = successors[block]
        if call_depth and (after := continuation[block]) != NO_BLOCK:
            callers = (after, *callers)[:call_depth]
        elif callers and returns[block] and callers[0] in targets:
            targets, callers = [callers[0]], callers[1:]
        for target in targets:
            if (known := states.get(place := (target, callers))) is None:
                states[place] = dict(leaving)
            elif known == leaving or not _joined(known, leaving, join):
                continue
            if place not in waiting:
                waiting.add(place)
                heappush(work, place)
    return states


def _joined(
    known: dict[_Key, int],
    arriving: Mapping[_Key, int],
    join: Callable[[int, int], int],
) -> bool:
    """Add to a state, and return whether that changed it."""
    has_changed = False
    for key, new in arriving.items():
        old = known.get(key)
        if old != new and (new := new if old is None else join(old, new)) != old:
            known[key], has_changed = new, True
    return has_changed
