"""The verdict on two builds, and what became of each function."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

from gfxflow.diffing.fingerprints import Link, ObjectPrint
from gfxflow.diffing.matching import (
    Placed,
    lay_end_to_end,
    longest_rising,
    match_functions,
    shifted,
)
from gfxflow.machine.targets import TargetId

Objects: TypeAlias = Sequence[tuple[str, ObjectPrint]]
Build: TypeAlias = Mapping[str, Objects]
"""For each target, the source and the fingerprint of each code object."""


class BuildVerdict(StrEnum):
    """From the least difference to the most."""

    IDENTICAL = "identical"
    REORDERED = "reordered"
    CHANGED = "changed"


@dataclass(frozen=True)
class Pair:
    """A function in two builds, or in one of them."""

    target: str
    before: Placed | None
    after: Placed | None
    differences: tuple[str, ...] = ()
    """Which of ``code``, ``data``, ``descriptor`` and ``callees`` are not the same."""
    moved: bool = False

    @property
    def latest(self) -> Placed:
        found = self.after or self.before
        assert found is not None
        return found

    @property
    def is_identical(self) -> bool:
        return not self.differences and self.before is not None and self.after is not None


@dataclass(frozen=True)
class BuildComparison:
    pairs: tuple[Pair, ...]
    data: tuple[tuple[str, str], ...]
    """The target and name of each piece of data that only one build has."""
    lone_targets: tuple[str, ...]
    same_bytes: bool

    @property
    def verdict(self) -> BuildVerdict:
        if self.data or self.lone_targets or not all(pair.is_identical for pair in self.pairs):
            return BuildVerdict.CHANGED
        moved = any(pair.moved for pair in self.pairs)
        return BuildVerdict.REORDERED if moved else BuildVerdict.IDENTICAL


def common_targets(before: Sequence[str], after: Sequence[str]) -> dict[str, str]:
    """Pair target IDs: equal ones, and then those that are left alone with their processor."""
    pairs = {target: target for target in before if target in after}
    left, right = ([t for t in side if t not in pairs] for side in (before, after))
    for target in left:
        processor = TargetId.parse(target).processor
        old, new = (
            [t for t in side if TargetId.parse(t).processor == processor] for side in (left, right)
        )
        if len(old) == len(new) == 1:
            pairs[target] = new[0]
    return pairs


def compare_builds(before: Build, after: Build) -> BuildComparison:
    partners = common_targets(list(before), list(after))
    added = [target for target in after if target not in partners.values()]
    sides = [
        (partners.get(t, t), before[t], after[partners[t]] if t in partners else ()) for t in before
    ]
    pairs: list[Pair] = []
    data: list[tuple[str, str]] = []
    for target, old, new in (*sides, *((target, (), after[target]) for target in added)):
        functions = lay_end_to_end(old), lay_end_to_end(new)
        matches = match_functions(*functions)
        pairs += _pairs(target, *functions, matches)
        if old and new:
            data += [(target, label) for label in _other_data(old, new, matches)]
    hashes = [
        [each.sha256 for side in build.values() for _, each in side] for build in (before, after)
    ]
    lone = (*(target for target in before if partners.get(target) != target), *added)
    return BuildComparison(tuple(pairs), tuple(data), lone, hashes[0] == hashes[1])


def _pairs(
    target: str, before: Sequence[Placed], after: Sequence[Placed], matches: dict[int, int]
) -> Iterator[Pair]:
    order = list(matches.values())
    in_place = {order[position] for position in longest_rising(order)}
    origins = {new: old for old, new in matches.items()}
    for position, new in enumerate(after):
        if position not in origins:
            yield Pair(target, None, new)
            continue
        old = before[origins[position]]
        same = {
            "code": old.print.code == new.print.code,
            "data": old.print.data == new.print.data,
            "descriptor": old.print.setup == new.print.setup,
            "callees": _translated(old.links, matches) == new.links,
        }
        differences = tuple(part for part, holds in same.items() if not holds)
        yield Pair(target, old, new, differences, position not in in_place)
    yield from (Pair(target, old, None) for at, old in enumerate(before) if at not in matches)


def _translated(links: Sequence[Link], matches: Mapping[int, int]) -> tuple[Link, ...]:
    missing = -2
    return tuple(Link(matches.get(at, missing) if at >= 0 else at, offset) for at, offset in links)


def _other_data(before: Objects, after: Objects, matches: Mapping[int, int]) -> list[str]:
    old = [(label, (value, _translated(links, matches))) for label, value, links in _data(before)]
    new = [(label, (value, links)) for label, value, links in _data(after)]
    balance = Counter(key for _, key in old)
    balance.subtract(key for _, key in new)
    lost = [label for label, key in old if balance[key] > 0]
    return list(dict.fromkeys([*lost, *(label for label, key in new if balance[key] < 0)]))


def _data(objects: Objects) -> Iterator[tuple[str, bytes, tuple[Link, ...]]]:
    base = 0
    for _, prints in objects:
        yield from ((label, value, shifted(links, base)) for label, value, links in prints.data)
        base += len(prints.functions)
