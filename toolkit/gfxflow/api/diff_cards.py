"""What comparisons show at the end of a notebook's cell."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from gfxflow.api.records import Records
from gfxflow.binary.names import demangle
from gfxflow.symbolic.status import Status
from gfxflow.view import diff as view
from gfxflow.view import page
from gfxflow.view.scene import STATUS_HUES, Hue
from gfxflow.view.text import clip_start

if TYPE_CHECKING:
    from gfxflow.api.diff import Diff
    from gfxflow.api.function_diff import FunctionDiff

_ROWS = 12
_WORST_FIRST = ("different", "changed", "removed", "added", "equivalent", "identical")


def notable(rows: Sequence[Mapping[str, Any]]) -> Records:
    """Return the functions that are not both identical and in place, the worst first."""
    kept = [row for row in rows if row["status"] != Status.IDENTICAL or row["moved"]]
    kept.sort(key=lambda row: (row["build"], _WORST_FIRST.index(row["status"]), not row["worse"]))
    several = [name for name in ("build", "target") if len({row[name] for row in rows}) > 1]
    columns = [*several, "demangled", "status", "moved", "changes", "detail"]
    return Records(
        columns,
        [
            {**row, "moved": "moved" if row["moved"] else None, "changes": row["changes"] or None}
            | {"detail": _detail(row)}
            for row in kept
        ],
    )


def _detail(row: Mapping[str, Any]) -> str | None:
    if row["status"] == Status.DIFFERENT:
        return " → ".join(row[f"formula_{when}"] or "no store" for when in ("before", "after"))
    if row["status"] == Status.EQUIVALENT:
        return f"assuming that {row['assumptions'][0]}"
    reason: str | None = row["reason"]
    return reason


def diff_card(diff: Diff) -> str:
    rows = diff._function_records.rows
    counts = Counter(row["status"] for row in rows)
    facts: dict[str, object] = {status: counts[status] or None for status in _WORST_FIRST}
    facts["moved"] = sum(row["moved"] for row in rows) or None
    facts["need more resources"] = sum(bool(row["worse"]) for row in rows) or None
    sources, builds = [build.source for build in diff._builds], ""
    if len(sources) > 2:
        facts = {"builds": len(sources), "distinct": diff.distinct}
        builds = diff._build_records.html(_ROWS)
    return page.card(
        "diff",
        " → ".join(clip_start(source, 42) for source in sources[:2]) + " …" * (len(sources) > 2),
        page.paragraphs(diff.notes),
        builds,
        notable(rows).html(_ROWS),
        badges=[page.badge(diff.verdict, STATUS_HUES[diff.verdict])],
        facts=facts,
        hint="diff.functions  ·  diff.function(name)  ·  diff.function(name).draw()",
    )


def function_diff_card(diff: FunctionDiff, most_rows: int | None) -> str:
    return page.card(
        "function diff",
        demangle(diff.name),
        view.build_names([(placed or build).source for build, placed in diff._sides]),
        page.paragraphs(diff._sentences()),
        view.html_table(diff._rows, most_rows),
        badges=[
            page.badge(diff.target, Hue.BLUE),
            page.badge(diff.status, STATUS_HUES[diff.status]),
        ],
        hint=".instructions()  ·  .draw()  ·  .counterexample  ·  .before  ·  .after"
        * bool(most_rows),
    )
