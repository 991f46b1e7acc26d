"""Which function of one build is which of another."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

from gfxflow.diffing.fingerprints import Fingerprint, Link, ObjectPrint
from gfxflow.flow.structure.functions import FunctionKind


@dataclass(frozen=True)
class Placed:
    """A function among all those that a build has for one target."""

    source: str
    print: Fingerprint
    links: tuple[Link, ...]
    """As ``print.links``, but by position among those functions."""
    home: int
    """Its code object's number, which that object's partner in the other build has too."""
    stable_name: str | None

    @property
    def name(self) -> str | None:
        return symbol_of(self.print)


def symbol_of(fingerprint: Fingerprint) -> str | None:
    function = fingerprint.function
    return None if function.kind is FunctionKind.UNNAMED else function.name


def shifted(links: Sequence[Link], base: int) -> tuple[Link, ...]:
    return tuple(Link(at + base if at >= 0 else at, offset) for at, offset in links)


def lay_end_to_end(
    objects: Sequence[tuple[str, ObjectPrint]], homes: Sequence[int], stable: Mapping[str, str]
) -> list[Placed]:
    placed: list[Placed] = []
    for (source, prints), home in zip(objects, homes, strict=True):
        base = len(placed)
        for each in prints.functions:
            name = symbol_of(each)
            placed.append(
                Placed(source, each, shifted(each.links, base), home, name and stable[name])
            )
    return placed


def match_functions(before: Sequence[Placed], after: Sequence[Placed]) -> dict[int, int]:
    """Pair positions by name. Where that does not settle it, go by callers, then by content.

    A partner is sought in the partner of the function's code object, and then anywhere.
    """
    pairs: dict[int, int] = {}
    taken: set[int] = set()

    def pair_by(key: Callable[[Placed], Hashable], *, at_home: bool, unique: bool = False) -> None:
        groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, (functions, used) in enumerate(((before, pairs), (after, taken))):
            for position, function in enumerate(functions):
                if position not in used and (found := key(function)) is not None:
                    groups[found, function.home if at_home else None][side].append(position)
        for left, right in groups.values():
            if not unique or len(left) == len(right) == 1:
                pairs.update(zip(left, right, strict=False))
                taken.update(right[: len(left)])

    def pair_callees(*, same_code: bool) -> None:
        work = sorted(pairs.items(), reverse=True)
        while work:
            left, right = work.pop()
            if len(before[left].links) != len(after[right].links):
                continue
            for (old, _), (new, _) in zip(before[left].links, after[right].links, strict=True):
                if min(old, new) < 0 or old in pairs or new in taken:
                    continue
                names = {before[old].stable_name, after[new].stable_name} - {None}
                if len(names) < 2 and not (
                    same_code and before[old].print.code != after[new].print.code
                ):
                    pairs[old] = new
                    taken.add(new)
                    work.append((old, new))

    for at_home in (True, False):
        pair_by(lambda f: f.name, at_home=at_home, unique=True)
        pair_by(lambda f: f.stable_name, at_home=at_home, unique=True)
        pair_callees(same_code=True)
        pair_by(lambda f: f.name and (f.stable_name, f.print.digests), at_home=at_home)
        pair_callees(same_code=True)
        pair_by(lambda f: None if f.name else f.print.digests, at_home=at_home)
        pair_callees(same_code=False)
        pair_by(lambda f: f.stable_name, at_home=at_home)
        if len(pairs) == min(len(before), len(after)):
            break
    return dict(sorted(pairs.items()))


def longest_rising(values: Sequence[int]) -> list[int]:
    """Return the positions of a longest rising subsequence: all else is what moved.

    >>> longest_rising([3, 0, 1, 2])
    [1, 2, 3]
    """
    tails: list[int] = []
    previous = []
    for position, value in enumerate(values):
        length = bisect_left(tails, value, key=values.__getitem__)
        previous.append(tails[length - 1] if length else -1)
        tails[length : length + 1] = [position]
    chain = tails[-1:]
    while chain and previous[chain[-1]] >= 0:
        chain.append(previous[chain[-1]])
    return chain[::-1]
