"""The verdict on two builds, and what became of each function."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import TypeAlias

from gfxflow.diffing.fingerprints import Fingerprint, Link, ObjectPrint
from gfxflow.diffing.matching import (
    Placed,
    lay_end_to_end,
    longest_rising,
    match_functions,
    shifted,
    symbol_of,
)
from gfxflow.diffing.names import stable_names, without_unit_id
from gfxflow.diffing.objects import ObjectOutline, SourcePath, pair_objects
from gfxflow.diffing.resources import FunctionCost, at_launch
from gfxflow.diffing.setup import SettingChange, setting_changes
from gfxflow.machine.targets import TargetId

Objects: TypeAlias = Sequence[tuple[str, ObjectPrint]]
BuildObjects: TypeAlias = Mapping[str, Objects]
"""For each target, the source and the fingerprint of each code object."""
_Datum: TypeAlias = tuple[str, tuple[int, bytes], tuple[Link, ...]]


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

    @property
    def old_name(self) -> str | None:
        """Its symbol in the first build, if it has another in the second."""
        old, new = (side and side.name for side in (self.before, self.after))
        return old if old and new and old != new else None

    @property
    def is_renamed(self) -> bool:
        """A compilation unit's ID does not count, as nothing outside the unit knows it."""
        old, new = self.old_name, self.latest.name
        return bool(old and new and without_unit_id(old) != without_unit_id(new))

    @cached_property
    def settings(self) -> list[SettingChange]:
        """The descriptor fields and metadata keys that differ."""
        if not (self.before and self.after and "descriptor" in self.differences):
            return []
        old, new = self.before.print, self.after.print
        found = setting_changes((old.function.name, old.kernels), (new.function.name, new.kernels))
        if not _launched_alike(old, new):
            found.append(SettingChange("dynamic LDS", str(old.dynamic_lds), str(new.dynamic_lds)))
        return found

    @property
    def lacks_a_launch(self) -> bool:
        """Whether one build says what LDS its launch adds, and the other does not."""
        return len({s.print.dynamic_lds is None for s in (self.before, self.after) if s}) > 1

    @property
    def costs(self) -> tuple[FunctionCost | None, FunctionCost | None]:
        """Its figures before and after. Dynamic LDS counts on both sides or on neither."""

        def cost(side: Placed | None) -> FunctionCost | None:
            if side is None:
                return None
            each = side.print
            if each.dynamic_lds is None or self.lacks_a_launch:
                return each.resources
            return at_launch(each.resources, each.kernels[0], each.dynamic_lds)

        return cost(self.before), cost(self.after)


def _launched_alike(old: Fingerprint, new: Fingerprint) -> bool:
    return len({old.dynamic_lds, new.dynamic_lds} - {None}) < 2


@dataclass(frozen=True)
class BuildComparison:
    pairs: tuple[Pair, ...]
    data: tuple[tuple[str, str], ...]
    """The target and name of each piece of data that only one build has."""
    lone_targets: tuple[str, ...]
    same_bytes: bool

    @property
    def verdict(self) -> BuildVerdict:
        same = all(pair.is_identical and not pair.is_renamed for pair in self.pairs)
        if self.data or self.lone_targets or not same:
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


def compare_builds(before: BuildObjects, after: BuildObjects) -> BuildComparison:
    partners = common_targets(list(before), list(after))
    added = [target for target in after if target not in partners.values()]
    sides = [
        (partners.get(t, t), before[t], after[partners[t]] if t in partners else ()) for t in before
    ]
    pairs: list[Pair] = []
    data: list[tuple[str, str]] = []
    stable = _stable_names(before, after)
    for target, old, new in (*sides, *((target, (), after[target]) for target in added)):
        outlines = [[_outline(*each, stable) for each in side] for side in (old, new)]
        objects = pair_objects(*outlines)
        origins = {j: i for i, j in objects.items()}
        homes = range(len(old)), [origins.get(j, len(old) + j) for j in range(len(new))]
        functions = lay_end_to_end(old, homes[0], stable), lay_end_to_end(new, homes[1], stable)
        matches = match_functions(*functions)
        files = {i: (outlines[0][i].file, outlines[1][j].file) for i, j in objects.items()}
        pairs += _pairs(target, *functions, matches, _in_place(*functions, matches, files))
        if old and new:
            held = _data(old, homes[0]), _data(new, homes[1])
            data += [(target, label) for label in _other_data(*held, matches)]
    hashes = [
        sorted(each.sha256 for side in build.values() for _, each in side)
        for build in (before, after)
    ]
    lone = (*(target for target in before if partners.get(target) != target), *added)
    return BuildComparison(tuple(pairs), tuple(data), lone, hashes[0] == hashes[1])


def _stable_names(before: BuildObjects, after: BuildObjects) -> dict[str, str]:
    old, new = (
        [f.function.name for side in build.values() for _, each in side for f in each.functions]
        for build in (before, after)
    )
    # Demangling takes time, and builds with the same symbols need none.
    return {name: name for name in old} if set(old) == set(new) else stable_names(old + new)


def _outline(source: str, prints: ObjectPrint, stable: Mapping[str, str]) -> ObjectOutline:
    """An object is known by its kernels, since helpers are copied into many."""
    telling = [each for each in prints.functions if each.kernels] or prints.functions
    names = frozenset(stable[name] for name in map(symbol_of, telling) if name)
    content = frozenset([*(f.digests for f in prints.functions), *(d.digest for d in prints.data)])
    size = sum(each.function.size for each in prints.functions)
    launch = frozenset(each.dynamic_lds for each in prints.functions)
    return ObjectOutline(SourcePath.of(source).parts, names, content, size, launch)


def _in_place(
    before: Sequence[Placed],
    after: Sequence[Placed],
    matches: Mapping[int, int],
    files: Mapping[int, object],
) -> set[int]:
    """Return the most functions that kept their object and their order. Files have no order."""
    orders = defaultdict(list)
    for old, new in matches.items():
        if before[old].home == after[new].home:
            orders[files[before[old].home]].append(new)
    return {order[position] for order in orders.values() for position in longest_rising(order)}


def _pairs(
    target: str,
    before: Sequence[Placed],
    after: Sequence[Placed],
    matches: Mapping[int, int],
    in_place: set[int],
) -> Iterator[Pair]:
    origins = {new: old for old, new in matches.items()}
    for position, new in enumerate(after):
        if position not in origins:
            yield Pair(target, None, new)
            continue
        old = before[origins[position]]
        same = {
            "code": old.print.code == new.print.code,
            "data": old.print.data == new.print.data,
            "descriptor": old.print.setup == new.print.setup
            and _launched_alike(old.print, new.print),
            "callees": _translated(old.links, matches) == new.links,
        }
        differences = tuple(part for part, holds in same.items() if not holds)
        yield Pair(target, old, new, differences, position not in in_place)
    yield from (Pair(target, old, None) for at, old in enumerate(before) if at not in matches)


def _translated(links: Sequence[Link], matches: Mapping[int, int]) -> tuple[Link, ...]:
    missing = -2
    return tuple(Link(matches.get(at, missing) if at >= 0 else at, offset) for at, offset in links)


def _other_data(
    before: Iterable[_Datum], after: Iterable[_Datum], matches: Mapping[int, int]
) -> list[str]:
    old = [(label, (value, _translated(links, matches))) for label, value, links in before]
    new = [(label, (value, links)) for label, value, links in after]
    balance = Counter(key for _, key in old)
    balance.subtract(key for _, key in new)
    lost = [label for label, key in old if balance[key] > 0]
    return list(dict.fromkeys([*lost, *(label for label, key in new if balance[key] < 0)]))


def _data(objects: Objects, homes: Sequence[int]) -> Iterator[_Datum]:
    """A value goes with its object: two objects may each have a variable of one name."""
    base = 0
    for (_, prints), home in zip(objects, homes, strict=True):
        for label, value, links in prints.data:
            yield label, (home, value), shifted(links, base)
        base += len(prints.functions)
