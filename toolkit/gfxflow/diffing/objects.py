"""Which code object of one build is which of another, when folders and files are renamed."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from gfxflow.binary.containers.triton import as_binary
from gfxflow.binary.containers.walk import SEPARATOR

_FOLDER_SEPARATOR = re.compile(r"[/\\]")
_NUMBER = re.compile(r"\d+|0x[0-9a-f]+")
_REPEAT = re.compile(r"~\d+$")
_TOO_COMMON = 64  # a kernel in more objects than this does not tell them apart


class SourcePath(NamedTuple):
    """A source's folders, files and steps, apart from the numbers that shift as a library grows."""

    parts: tuple[str, ...]
    numbers: tuple[str, ...]
    folders: frozenset[int]
    """Which of the parts are folders."""

    @classmethod
    def of(cls, source: str) -> "SourcePath":
        """Split a source. Its numbers are those of bundles, and the offsets of embedded code.

        >>> SourcePath.of("x.whl::lib/x.so::3::gfx942")
        SourcePath(parts=('x.whl', 'lib', 'x.so', 'gfx942'), numbers=('3',), folders=frozenset({1}))
        """
        file, *steps = source.split(SEPARATOR)
        file = as_binary(file)
        paths, numbers = [_FOLDER_SEPARATOR.split(file)], []
        for step in steps:
            if _NUMBER.fullmatch(step):
                numbers.append(step)
            else:
                paths.append(_REPEAT.sub("", step).split("/"))
                numbers += _REPEAT.findall(step)
        parts: list[str] = []
        folders: list[int] = []
        for path in paths:
            start = len(parts)
            parts += filter(None, path)
            folders += range(start, len(parts) - 1)
        return cls(tuple(parts), tuple(numbers), frozenset(folders))


class ObjectOutline(NamedTuple):
    """``content`` is equal for objects that have the same code and data, however launched."""

    file: tuple[str, ...]
    names: frozenset[str]
    content: Hashable
    size: int
    launch: Hashable = None


def pair_objects(before: Sequence[ObjectOutline], after: Sequence[ObjectOutline]) -> dict[int, int]:
    """Pair positions that have names in common, those whose paths end most alike first.

    So a path counts for more than content: files that swap two builds of a kernel have changed.
    """
    pairs: dict[int, int] = {}
    taken: set[int] = set()

    def groups(depth: int, *fields: str) -> list[tuple[list[int], list[int]]]:
        found: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, (objects, used) in enumerate(((before, pairs), (after, taken))):
            for position, each in enumerate(objects):
                if position not in used and len(each.file) >= depth:
                    ending = each.file[len(each.file) - depth :]
                    found[ending, *(getattr(each, f) for f in fields)][side].append(position)
        return [group for group in found.values() if all(group)]

    def pair(old: int, new: int) -> None:
        pairs[old] = new
        taken.add(new)

    depths = range(max((len(each.file) for each in (*before, *after)), default=0), -1, -1)
    for depth in depths:
        for fields in (("names", "content", "launch"), ("names", "content"), ("names",)):
            for old, new in groups(depth, *fields):
                for both in zip(_in_order(before, old), _in_order(after, new), strict=False):
                    pair(*both)
        for old, new in groups(depth):
            for i, j in most_alike([before[i].names for i in old], [after[j].names for j in new]):
                pair(old[i], new[j])
    for depth in depths:
        for old, new in groups(depth):
            if len(old) == len(new) == 1:
                pair(old[0], new[0])
    return pairs


def _in_order(objects: Sequence[ObjectOutline], positions: list[int]) -> list[int]:
    """Separate files have no order, and the best guess is that they keep their rank in size."""
    if len({objects[position].file for position in positions}) == 1:
        return positions
    return sorted(positions, key=lambda position: objects[position].size)


def most_alike(
    before: Sequence[frozenset[str]], after: Sequence[frozenset[str]]
) -> Iterator[tuple[int, int]]:
    """Pair the positions of sets that overlap, those that share the greatest part first."""
    holders = defaultdict(list)
    for position, names in enumerate(after):
        for name in names:
            holders[name].append(position)
    candidates = []
    for position, names in enumerate(before):
        shared = Counter(p for n in names if len(holders[n]) <= _TOO_COMMON for p in holders[n])
        for other, count in shared.items():
            candidates.append((-count / (len(names) + len(after[other]) - count), position, other))
    old, new = set(), set()
    for _, position, other in sorted(candidates):
        if position not in old and other not in new:
            old.add(position)
            new.add(other)
            yield position, other
