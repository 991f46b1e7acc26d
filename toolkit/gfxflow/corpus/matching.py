"""Which object of one scan is which of another, when folders, versions and contents differ.

An object's path is its folders, its file and its steps, without the numbers of bundles, which
shift when a source file is added to a library. Paths are matched from their ends.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from typing import Any

from gfxflow.binary.containers.walk import SEPARATOR
from gfxflow.corpus.naming import is_package, without_version
from gfxflow.corpus.store import Scan
from gfxflow.diffing.names import stable_names
from gfxflow.diffing.objects import SourcePath, most_alike
from gfxflow.machine.targets import TargetId

COLUMNS = ["source", "name", "sha256", "target", "outcome", "reason", "message"]
COLUMNS += ["patch_outcome", "patch_reason", "patch_message", "patch_sha256"]

_RENAMED = "/"  # stands for a folder that only one scan has

Path = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Item:
    """A row of `objects`. `own` is how many parts at the end of its path are its identity."""

    row: Mapping[str, Any]
    side: "_Side"
    path: Path
    plain: Path  # the path without versions
    numbers: Path
    own: int
    folders: frozenset[int]

    @cached_property
    def loose(self) -> Path:
        """The plain path, with no names for the folders that the other scan lacks."""
        return tuple(
            _RENAMED if position in self.folders and part in self.side.lone_folders else part
            for position, part in enumerate(self.plain)
        )


Pair = tuple[Item | None, Item | None]


class _Side:
    def __init__(self, scan: Scan, lone_files: bool) -> None:
        self._scan, self._lone_files = scan, lone_files
        self._plain = cache(without_version)
        self.lone_folders: set[str] = set()
        self.items = list(map(self._item, scan.table("objects", COLUMNS).to_pylist()))

    def _item(self, row: Mapping[str, Any]) -> Item:
        path, numbers, folders = SourcePath.of(row["source"])
        name, inside = (SourcePath.of(s).parts for s in (row["name"], _steps(row["name"])))
        # A package is known by its members, and so is a file if each scan has just one.
        file = name[-len(inside) - 1] if len(name) > len(inside) else ""
        own = len(inside) if self._lone_files or (inside and is_package(file)) else len(name)
        return Item(row, self, path, tuple(map(self._plain, path)), numbers, own, folders)

    def folders(self) -> set[str]:
        """The names of the folders in its objects' identities."""
        return {
            item.plain[position]
            for item in self.items
            for position in item.folders
            if position >= len(item.plain) - item.own
        }

    @cached_property
    def kernels(self) -> Mapping[str, frozenset[str]]:
        names = defaultdict(list)
        for batch in self._scan.table("kernels", ["sha256", "name"]).to_batches():
            for sha256, name in zip(*batch.to_pydict().values(), strict=True):
                names[sha256].append(name)
        stable = stable_names(name for held in names.values() for name in held)
        return {sha256: frozenset(map(stable.__getitem__, held)) for sha256, held in names.items()}


def _steps(name: str) -> str:
    return SEPARATOR + name.partition(SEPARATOR)[2]


def _names_a_target(folder: str) -> bool:
    words = re.findall(r"[a-z0-9]+", folder.lower())
    return any(TargetId.parse(word).isa_version for word in words)


def match(before: Scan, after: Scan) -> list[Pair]:
    """Pair the rows of two scans. An object that has no partner is paired with None."""
    kinds = [[given["kind"] for given in scan.manifest["inputs"]] for scan in (before, after)]
    lone_files = kinds == [["file"], ["file"]]
    old, new = _Side(before, lone_files), _Side(after, lone_files)
    for side, other in ((old, new), (new, old)):
        # A folder for another GPU holds other code.
        lone = side.folders() - other.folders()
        side.lone_folders = {name for name in lone if not _names_a_target(name)}
    matcher = _Matcher(old.items, new.items)
    matcher.by_path(1, "path", "plain")
    matcher.by_container("plain")
    matcher.by_path(0, "path", "plain")
    if old.lone_folders and new.lone_folders:
        matcher.by_path(1, "loose")
        matcher.by_container("loose")
    matcher.pair_equal(list(matcher.old), list(matcher.new), lambda item: item.row["sha256"])
    unmatched: Iterable[Pair] = chain(
        ((item, None) for item in matcher.old), ((None, item) for item in matcher.new)
    )
    return [*matcher.pairs, *unmatched]


class _Matcher:
    def __init__(self, old: Sequence[Item], new: Sequence[Item]) -> None:
        self.old, self.new = dict.fromkeys(old), dict.fromkeys(new)  # those still unpaired
        self.pairs: list[Pair] = []
        self._crowded: set[Item] = set()

    def by_path(self, least_depth: int, *spellings: str) -> None:
        """Pair objects whose paths end alike, the longest agreement first."""
        deepest = max((len(item.path) for item in chain(self.old, self.new)), default=0)
        for depth in range(deepest, least_depth - 1, -1):
            for spelling in spellings:
                self._by_ending(depth, spelling)

    def _by_ending(self, depth: int, spelling: str) -> None:
        def ending(item: Item) -> Path | None:
            path: Path = getattr(item, spelling)
            return path[len(path) - depth :] if len(path) >= depth else None

        for old, new in _groups(self.old, self.new, ending):
            if not depth:  # two lone files, each one object
                old, new = ([item for item in side if not item.own] for side in (old, new))
            # The agreement must cover the whole identity of one of the two.
            if not any(item.own <= depth for item in old):
                new = [item for item in new if item.own <= depth]
            if not any(item.own <= depth for item in new):
                old = [item for item in old if item.own <= depth]
            if old and new:
                self._within(old, new)

    def _within(self, old: list[Item], new: list[Item]) -> None:
        """Pair objects that their paths do not tell apart, such as one library's for a target."""
        if len(old) == len(new) == 1 and self._crowded.isdisjoint(old + new):
            self._pair(old[0], new[0])
            return
        self._crowded.update(old, new)
        self.pair_equal(old, new, lambda i: i.row["sha256"] and (i.row["sha256"], i.numbers))
        self.pair_equal(old, new, lambda item: item.row["sha256"])
        self._by_kernels(old, new)
        for olds, news in _groups(*self._unpaired(old, new), lambda item: (item.numbers,)):
            if len(olds) == len(news) == 1:
                self._pair(olds[0], news[0])

    def pair_equal(
        self, old: list[Item], new: list[Item], key: Callable[[Item], Hashable | None]
    ) -> None:
        for olds, news in _groups(*self._unpaired(old, new), key):
            for pair in zip(olds, news, strict=False):
                self._pair(*pair)

    def _by_kernels(self, old: list[Item], new: list[Item]) -> None:
        old, new = self._unpaired(old, new)
        if not (old and new):
            return
        self.pair_equal(old, new, lambda i: ((names := _kernels(i)) and (names, i.numbers)) or None)
        old, new = self._unpaired(old, new)
        for position, other in most_alike([*map(_kernels, old)], [*map(_kernels, new)]):
            self._pair(old[position], new[other])

    def by_container(self, spelling: str) -> None:
        """Pair the objects of a container with its one row in the scan that could not open it."""
        found: list[tuple[Item, Item]] = [
            *_contained(self.old, self.new, spelling),
            *((old, new) for new, old in _contained(self.new, self.old, spelling)),
        ]
        for old, new in dict.fromkeys(found):
            self._pair(old, new)

    def _unpaired(self, old: list[Item], new: list[Item]) -> tuple[list[Item], list[Item]]:
        return [i for i in old if i in self.old], [i for i in new if i in self.new]

    def _pair(self, old: Item, new: Item) -> None:
        self.pairs.append((old, new))
        self.old.pop(old, None)
        self.new.pop(new, None)


def _kernels(item: Item) -> frozenset[str]:
    return item.side.kernels.get(item.row["sha256"], frozenset())


def _groups(
    old: Iterable[Item], new: Iterable[Item], key: Callable[[Item], Hashable | None]
) -> list[tuple[list[Item], list[Item]]]:
    """The items of both sides that share a key, other than None."""
    groups: dict[Hashable, tuple[list[Item], list[Item]]] = defaultdict(lambda: ([], []))
    for side, items in enumerate((old, new)):
        for item in items:
            if (value := key(item)) is not None:
                groups[value][side].append(item)
    return [group for group in groups.values() if all(group)]


def _contained(
    items: Iterable[Item], others: Iterable[Item], spelling: str
) -> Iterator[tuple[Item, Item]]:
    """Each item that lies in a container which is an unread row among the others, with that row."""
    unread: dict[Path, list[Item]] = defaultdict(list)
    for other in others:
        if other.row["sha256"] is None:
            unread[getattr(other, spelling)[len(other.path) - other.own :]].append(other)
    depths = sorted({len(ending) for ending in unread}, reverse=True)
    for item in items if unread else ():
        path = getattr(item, spelling)
        rows = [
            row
            for end in range(len(path) - 1, 0, -1)
            for depth in depths
            if depth <= end
            for row in unread.get(path[end - depth : end], ())
        ]
        if rows:
            yield item, max(rows, key=lambda row: row.numbers == item.numbers[: len(row.numbers)])
