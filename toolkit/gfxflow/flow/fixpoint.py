"""The driver for analyses that carry a state forwards along edges."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from heapq import heappop, heappush
from typing import TypeVar

_Place = TypeVar("_Place", bound=Hashable)
_State = TypeVar("_State")


def forward(
    starts: Iterable[tuple[_Place, _State]],
    step: Callable[[_Place, _State], Iterable[tuple[_Place, _State]]],
    join: Callable[[_State, _State], _State],
    states: dict[_Place, _State] | None = None,
) -> dict[_Place, _State]:
    """Return the state on entry to each place that is reached: the join over all ways in.

    ``step`` gives the places that follow one, each with the state that arrives there. It ends
    provided that joining can change a state only so often. Each start is followed to the end before
    the next is taken, and ``states``, if given, shows what is known meanwhile.

    >>> edges = {"a": "bc", "b": "c", "c": ""}
    >>> forward([("a", 0)], lambda at, depth: [(to, depth + 1) for to in edges[at]], max)
    {'a': 0, 'c': 2, 'b': 1}
    """
    states = {} if states is None else states
    for start in starts:
        work = [start]
        while work:
            place, state = work.pop()
            if place not in states or (state := join(states[place], state)) != states[place]:
                states[place] = state
                work += step(place, state)
    return states


def spread_bits(
    starts: Mapping[int, int],
    successors: Sequence[Sequence[int]],
    made: Sequence[int],
    blocking: Sequence[bool] = (),
) -> list[int]:
    """Return the bits that may reach each numbered place, where each adds those it has ``made``.

    No other bits pass a place that is ``blocking``.
    The lowest place goes first, which in address order visits most of them once.

    >>> spread_bits({0: 1}, [[1, 2], [2], []], [2, 4, 8])
    [1, 3, 7]
    """
    reaching = [starts.get(place, 0) for place in range(len(successors))]
    work = list(range(len(successors)))
    is_waiting = [True] * len(work)
    while work:
        place = heappop(work)
        is_waiting[place] = False
        leaving = made[place] if blocking and blocking[place] else reaching[place] | made[place]
        for other in successors[place]:
            if leaving & ~reaching[other]:
                reaching[other] |= leaving
                if not is_waiting[other]:
                    is_waiting[other] = True
                    heappush(work, other)
    return reaching


def in_sweeps(
    starts: Mapping[int, _State],
    successors: Sequence[Sequence[int]],
    step: Callable[[int, _State], _State],
    join: Callable[[_State, _State], _State],
    along: Callable[[int, int, _State], _State] | None = None,
) -> dict[int, _State]:
    """Like `forward`, for places that are numbered in reverse postorder and dear to visit.

    A back edge waits for the next sweep, and each place's last visit has its final state.
    ``along`` may narrow a state by the edge that it takes.

    >>> in_sweeps({0: 0}, [[1], [1, 2], []], lambda _, turns: min(turns + 1, 3), max)
    {0: 0, 1: 3, 2: 3}
    """
    states, waiting = dict(starts), set(starts)
    work = [(0, place) for place in sorted(starts)]
    while work:
        sweep, place = heappop(work)
        waiting.remove(place)
        leaving = step(place, states[place])
        for other in successors[place]:
            old, new = states.get(other), along(place, other, leaving) if along else leaving
            states[other] = new if old is None else join(old, new)
            if states[other] != old and other not in waiting:
                waiting.add(other)
                heappush(work, (sweep + (other <= place), other))
    return states
