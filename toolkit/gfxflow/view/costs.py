"""The kernels that lost or gained, each named once for all its targets."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

from gfxflow.diffing.costs import COSTS, FigureChange, cost_changes, has_lost
from gfxflow.machine.targets import TargetId, oldest_first
from gfxflow.view.labels import name_labels, unscoped, without_target
from gfxflow.view.markdown import code, folded, grid, words
from gfxflow.view.text import clip, clip_start, count, listed, printable

Row = Mapping[str, Any]
Key = TypeVar("Key", bound=Hashable)

_LABEL_WIDTH = 80
_SOURCE_WIDTH = 100
_TARGET_WIDTH = 40
_MOST_TARGETS = 4
_MOST_STEPS = 3  # of each figure
_SECTIONS = (("Worse", True, 12), ("Better", False, 7))  # with the rows that fit one screen
_SECTION_SIZE = 5_000


class CostGroup(NamedTuple):
    """One function's changes in one direction. ``changes`` has the targets of each."""

    name: str
    changes: Mapping[FigureChange, list[str]]

    def text(self) -> str:
        """Say, for one, "occupancy 5 → 4 on gfx942, gfx950; spills 6 → 8 on gfx942"."""
        figures = groupby(self.changes, key=lambda change: change.figure)
        return "; ".join(listed(map(self._step, each), _MOST_STEPS, "; ") for _, each in figures)

    def _step(self, change: FigureChange) -> str:
        return f"{change} on {targets_text(self.changes[change])}"


def cost_groups(rows: Iterable[Row], *, worse: bool) -> list[CostGroup]:
    """Group the losses or the gains by function, those of occupancy first and the largest first."""
    found: dict[str, dict[FigureChange, list[str]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        for change in cost_changes(row):
            if change.is_worse == worse:
                found[row["demangled"]][change].append(row["target"])
    groups = [
        CostGroup(name, {change: changes[change] for change in sorted(changes, key=_weight)})
        for name, changes in found.items()
    ]
    return sorted(groups, key=lambda group: (min(map(_weight, group.changes)), group.name))


def _weight(change: FigureChange) -> tuple[int, float, FigureChange]:
    low, high = sorted((change.before, change.after))
    return COSTS.index(change.figure), (low + 1) / (high + 1), change


def cost_headline(rows: Sequence[Row]) -> str:
    """Count the kernels, on all targets, that lost anything and those that only gained."""
    changed = [row for row in rows if any(cost_changes(row))]
    if not changed:
        return "No kernel's occupancy, spills, scratch or LDS changed"
    worse = sum(map(has_lost, changed))
    tally = f"{count(worse, 'kernel')} worse and {len(changed) - worse:,} better"
    return f"{tally} in occupancy, spills, scratch or LDS"


def cost_sections(rows: Sequence[Row], labels: Mapping[str, str]) -> list[str]:
    """Return the Markdown for the worse kernels, and then for the better."""
    parts = []
    for heading, worse, most in _SECTIONS:
        if groups := cost_groups(rows, worse=worse):
            cells = [(code(labels[group.name]), words(group.text())) for group in groups]
            table = grid(["kernel", "change"], cells, most=most, size=_SECTION_SIZE)
            parts += [f"#### {heading}", table]
    return parts


def cost_details(rows: Sequence[Row], labels: Mapping[str, str], size: int) -> list[str]:
    """Return the same kernels with all their figures and their sources, folded away."""
    changed = [row for row in rows if any(cost_changes(row))]
    changed.sort(key=lambda row: (not has_lost(row), row["demangled"]))
    groups = grouped(changed, lambda row: (row["demangled"], row["changes"]))
    cells = [
        (code(labels[name]), targets_cell(group), changes, sources_cell(group))
        for (name, changes), group in groups.items()
    ]
    table = grid(["kernel", "on", "changes", "source"], cells, size=size)
    return [folded("The worse and the better, with their figures", table)] * bool(cells)


def function_labels(rows: Iterable[Row], wide: bool = False) -> dict[str, str]:
    """Label each demangled name. It loses its scopes and parameters if it can spare them.

    >>> names = "void a::fill<std::complex<float>>(int*)", "b::k(int)", "b::k(float)"
    >>> list(function_labels({"demangled": name} for name in names).values())
    ['fill<complex<float>>', 'b::k(int)', 'b::k(float)']
    """
    names = list(dict.fromkeys(row["demangled"] for row in rows))
    if wide:
        return {name: name for name in names}
    bare = list(map(unscoped, names))
    users = Counter(bare)

    def fits(text: str) -> bool:
        is_whole = text.count("<") == text.count(">")
        return users[text] == 1 and 0 < len(text) <= _LABEL_WIDTH and is_whole

    labels = zip(names, bare, name_labels(names, _LABEL_WIDTH), strict=True)
    return {name: text if fits(text) else label for name, text, label in labels}


def targets_text(targets: Iterable[str]) -> str:
    """List targets once each, the oldest first."""
    ordered = oldest_first(map(TargetId.parse, set(targets)))
    return listed((clip(printable(name), _TARGET_WIDTH) for name in ordered), _MOST_TARGETS)


def targets_cell(rows: Iterable[Row]) -> str:
    return words(targets_text(row["target"] for row in rows))


def sources_cell(rows: Iterable[Row]) -> str:
    sources = dict.fromkeys(without_target(row["source"], row["target"]) for row in rows)
    return listed((code(clip_start(printable(each), _SOURCE_WIDTH)) for each in sources), 1)


def grouped(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups
