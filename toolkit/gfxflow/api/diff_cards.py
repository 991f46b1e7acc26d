"""What comparisons show at the end of a notebook's cell."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from gfxflow.api.records import Records
from gfxflow.binary.names import demangle
from gfxflow.diffing.costs import has_lost
from gfxflow.symbolic.status import Status
from gfxflow.view import diff as view
from gfxflow.view import page
from gfxflow.view.diff_report import WORST_FIRST, by_setting, detail, is_notable, short_source
from gfxflow.view.scene import STATUS_HUES, Hue
from gfxflow.view.text import clip_start

if TYPE_CHECKING:
    from gfxflow.api.diff import Diff
    from gfxflow.api.function_diff import FunctionDiff

_ROWS = 12


def notable(diff: Diff) -> Records:
    """Return the functions that are not both identical and in place, the worst first."""
    rows = diff._function_records.rows
    kept = []
    for row in filter(is_notable, rows):
        build = diff._builds[0 if row["status"] == Status.REMOVED else row["build"]]
        cells = {
            "moved": "moved" if row["moved"] else None,
            "changes": row["changes"] or None,
            "detail": detail(row),
            "source": short_source(row["source"], build.source),
        }
        kept.append({**row, **cells})
    kept.sort(
        key=lambda r: (r["build"], WORST_FIRST.index(r["status"]), not has_lost(r), not r["worse"])
    )
    several = [name for name in ("build", "target") if len({row[name] for row in rows}) > 1]
    columns = [*several, "demangled", "status", "moved", "changes", "detail"]
    has_files = any(len(side) > 1 for build in diff._builds for side in build.prints.values())
    return Records(columns + ["source"] * has_files, kept)


def changed_settings(diff: Diff) -> Records:
    """Return each change of a descriptor field or a metadata key, with the first of its kernels."""
    settings = [pair.settings for n in diff._shown for pair in diff._comparisons[n].pairs]
    groups = by_setting(diff._function_records.rows, settings)
    rows = [(change, len(rows), rows[0]["demangled"]) for change, rows in groups]
    return Records.of("setting kernels demangled", rows)


def diff_card(diff: Diff) -> str:
    rows = diff._function_records.rows
    counts = Counter(row["status"] for row in rows)
    facts: dict[str, object] = {status: counts[status] or None for status in WORST_FIRST}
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
        notable(diff).html(_ROWS),
        changed_settings(diff).html(_ROWS),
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
        for_page=most_rows is None,
    )
