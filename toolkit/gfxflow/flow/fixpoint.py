"""The driver for analyses that carry a state forwards along edges."""

from collections.abc import Callable, Hashable, Iterable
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
