"""The kernels of matched objects whose occupancy, spills, scratch or LDS changed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from gfxflow.binary.names import demangle_all
from gfxflow.corpus.matching import Item
from gfxflow.corpus.store import Scan
from gfxflow.diffing.costs import COSTS, cost_changes, figure_columns, has_lost, total_spills
from gfxflow.diffing.names import stable_names

COLUMNS = (
    *("name", "demangled", "target", "worse", "changes"),
    *(column for cost in COSTS for column in figure_columns(cost, None, None)),
    *("source", "source_before"),
)

_Kernels = dict[str, dict[str, Any]]  # by name


def kernel_changes(
    before: Scan, after: Scan, rebuilt: Sequence[tuple[Item, Item]]
) -> list[dict[str, Any]]:
    """Return a row for each, the worse first. ``rebuilt`` are the pairs whose bytes differ."""
    if not rebuilt:
        return []
    olds, news = _kernels(before), _kernels(after)
    sides = [(olds[old.row["sha256"]], news[new.row["sha256"]]) for old, new in rebuilt]
    stable = stable_names(sorted({name for old, new in sides for name in old.keys() ^ new.keys()}))
    rows = []
    for (old, new), kernels in zip(rebuilt, sides, strict=True):
        for was, now in _paired(*kernels, stable):
            if any(was[cost] != now[cost] for cost in COSTS):
                row = {"name": now["name"], "target": new.row["target"]}
                for cost in COSTS:
                    row |= figure_columns(cost, was[cost], now[cost])
                if changes := list(cost_changes(row)):
                    row["worse"] = tuple(change.figure for change in changes if change.is_worse)
                    row["changes"] = ", ".join(map(str, changes))
                    rows.append(
                        row | {"source": new.row["source"], "source_before": old.row["source"]}
                    )
    for row, text in zip(rows, demangle_all(row["name"] for row in rows), strict=True):
        row["demangled"] = text
    rows.sort(key=lambda row: (not has_lost(row), row["demangled"], row["source"]))
    return [{column: row[column] for column in COLUMNS} for row in rows]


def _kernels(scan: Scan) -> dict[str, _Kernels]:
    columns = ["sha256", "name", "occupancy", "sgpr_spills", "vgpr_spills", "scratch", "lds"]
    found: dict[str, _Kernels] = defaultdict(dict)
    for row in scan.table("kernels", columns).to_pylist():
        row["spills"] = total_spills(row["sgpr_spills"], row["vgpr_spills"])
        found[row["sha256"]][row["name"]] = row
    return found


def _paired(
    old: _Kernels, new: _Kernels, stable: dict[str, str]
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    gone = defaultdict(list)
    for name, kernel in old.items():
        if name not in new:
            gone[stable[name]].append(kernel)
    for name, kernel in new.items():
        if name in old:
            yield old[name], kernel
        elif candidates := gone[stable[name]]:
            yield candidates.pop(0), kernel
