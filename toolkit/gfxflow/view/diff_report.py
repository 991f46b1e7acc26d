"""Two builds compared, as Markdown for a pull request: one screen, and the details folded."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gfxflow.binary.containers.walk import SEPARATOR
from gfxflow.diffing.costs import has_lost
from gfxflow.diffing.setup import SettingChange
from gfxflow.symbolic.status import Status
from gfxflow.view.costs import (
    Row,
    cost_details,
    cost_headline,
    cost_sections,
    function_labels,
    grouped,
    sources_cell,
    targets_cell,
)
from gfxflow.view.markdown import COMMENT_SIZE, code, folded, grid, words
from gfxflow.view.text import clip, clip_start, count, listed, printable

WORST_FIRST = ("different", "changed", "removed", "added", "equivalent", "identical")

_WIDTH = 100
_MOST_COMPILERS = 2
_MOST_DIFFERENT = 6
_NOTE_WIDTH = 300
_ONLY = {"registers": "register numbers", "destination": "where branches lead"}
_LENGTHY = re.compile(r"https?://[^\s)]+ ?|(?<=[0-9a-f]{8})[0-9a-f]{24,}")  # a URL, a hash's end


class BuildLabel(NamedTuple):
    source: str
    compilers: Sequence[str]


class DiffReport(NamedTuple):
    """``settings`` has the changes of descriptor and metadata for each of the ``rows``."""

    builds: tuple[BuildLabel, BuildLabel]
    verdict: str
    rows: Sequence[Row]
    settings: Sequence[Sequence[SettingChange]]
    notes: Sequence[str]


def tally(rows: Sequence[Row]) -> str:
    """Return, say, "9 functions, 8 identical, 1 changed, 2 moved"."""
    counts = Counter(row["status"] for row in rows)
    parts = [f"{counts[status]:,} {status}" for status in Status if counts[status]]
    if moved := sum(row["moved"] for row in rows):
        parts.append(f"{moved:,} moved")
    return ", ".join([count(len(rows), "function"), *parts])


def is_notable(row: Row) -> bool:
    return bool(row["status"] != Status.IDENTICAL or row["moved"] or row["name_before"])


def detail(row: Row) -> str | None:
    """Say in a few words what a function's status rests on."""
    if row["status"] == Status.DIFFERENT:
        return " → ".join(row[f"formula_{when}"] or "no store" for when in ("before", "after"))
    if row["status"] == Status.EQUIVALENT:
        return f"assuming that {row['assumptions'][0]}"
    if row["only"] and row["runs"] is None:
        return f"it differs only in {' and '.join(map(_ONLY.__getitem__, row['only'].split('+')))}"
    reason: str | None = row["reason"]
    return reason or ("renamed" if row["name_before"] else None)


def by_setting(
    rows: Sequence[Row], settings: Sequence[Sequence[SettingChange]]
) -> list[tuple[str, list[Row]]]:
    """Group rows by each field or key that differs, less those that only repeat their figures."""
    groups = defaultdict(list)
    for row, changes in zip(rows, settings, strict=True):
        for change in changes:
            if not (change.is_figure and row["changes"]):
                groups[str(change)].append(row)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def short_source(source: str, build: str) -> str:
    """Return a source without the part that names its build."""
    return source.removeprefix(build).removeprefix(SEPARATOR).lstrip("/\\") or source


def markdown(reports: Sequence[DiffReport], wide: bool = False) -> str:
    """Return a report for each later build. The details share what room a comment has left."""
    parts = []
    for report in reports:
        labels = function_labels(report.rows, wide)
        first = _first_screen(report, labels)
        room = COMMENT_SIZE // len(reports) - sum(map(len, first))
        parts += [*first, *_details(report, labels, room)]
    return "\n\n".join(parts) + "\n"


def _first_screen(report: DiffReport, labels: Mapping[str, str]) -> list[str]:
    rows, targets = report.rows, {row["target"] for row in report.rows}
    lead = []
    if any(row["lds_change"] is not None for row in rows):
        lead.append(f"**{cost_headline(rows)}.**")
    if harmless := sum(bool(row["worse"]) and not has_lost(row) for row in rows):
        lead.append(f"More registers and none of those losses: {count(harmless, 'function')}.")
    if rows:
        where = targets_cell(rows) if len(targets) == 1 else count(len(targets), "target")
        lead.append(f"On {where}: {tally(rows)}.")
    builds = [
        (when, code(clip_start(printable(build.source), _WIDTH)), _compilers(build.compilers))
        for when, build in zip(("before", "after"), report.builds, strict=True)
    ]
    parts = [f"### gfxflow diff: {report.verdict}", " ".join(lead)]
    parts.append(grid(["", "build", "compiler"], builds))
    different = (row for row in rows if row["status"] == Status.DIFFERENT)
    if groups := grouped(different, lambda row: (row["demangled"], str(detail(row)))):
        cells = [
            (code(labels[name]), code(clip(formulas, _WIDTH)), targets_cell(group))
            for (name, formulas), group in groups.items()
        ]
        table = grid(["function", "result", "on"], cells, most=_MOST_DIFFERENT)
        parts += ["#### Different results", table]
    parts += cost_sections(rows, labels)
    parts.append("\n".join(f"- {_note(note)}" for note in report.notes))
    return list(filter(None, parts))


def _note(note: str) -> str:
    lead, colon, names = clip(note, _NOTE_WIDTH).removesuffix(".").partition(": ")
    return f"{words(lead)}{colon}{code(names)}."


def _compilers(compilers: Sequence[str]) -> str:
    names = dict.fromkeys(clip(_LENGTHY.sub("", name), _WIDTH) for name in compilers)
    return listed(map(code, names), _MOST_COMPILERS)


def _details(report: DiffReport, labels: Mapping[str, str], room: int) -> list[str]:
    rows = [
        {**row, "source": short_source(row["source"], build.source)}
        for row in filter(is_notable, report.rows)
        for build in [report.builds[row["status"] != Status.REMOVED]]
    ]
    rows.sort(key=lambda row: (WORST_FIRST.index(row["status"]), not has_lost(row)))
    parts = cost_details(rows, labels, room * 3 // 8)
    if settings := _setting_rows(report, labels):
        table = grid(["field or key", "functions", "on"], settings, size=room // 8)
        parts.append(folded("Descriptors and metadata", table))
    if rows:
        columns = ["function", "status", "on", "instructions", "detail", "source"]
        table = grid(columns, _function_rows(rows, labels), size=room * 3 // 8)
        parts.append(folded("Each function that is not the same", table))
    return parts


def _setting_rows(report: DiffReport, labels: Mapping[str, str]) -> list[Sequence[str]]:
    return [
        (
            code(clip(change, 2 * _WIDTH)),
            listed(dict.fromkeys(code(labels[row["demangled"]]) for row in rows), 1),
            targets_cell(rows),
        )
        for change, rows in by_setting(report.rows, report.settings)
    ]


def _function_rows(rows: Sequence[Row], labels: Mapping[str, str]) -> Iterator[Sequence[str]]:
    def key(row: Row) -> tuple[str, str, str]:
        moved = ", moved" * (row["moved"] and row["status"] == Status.IDENTICAL)
        return row["demangled"], row["status"] + moved, detail(row) or ""

    for (name, status, why), group in grouped(rows, key).items():
        growth = _span([row["instructions_change"] or 0 for row in group])
        cells = targets_cell(group), growth, words(clip(why, 2 * _WIDTH)), sources_cell(group)
        yield code(labels[name]), status, *cells


def _span(changes: Sequence[int]) -> str:
    ends = dict.fromkeys((min(changes), max(changes)))
    return " to ".join(f"{end:+,}" if end else "0" for end in ends) if any(ends) else ""
