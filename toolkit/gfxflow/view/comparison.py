"""The comparison of two scans in words, and as Markdown for a pull request."""

import re
from collections.abc import Iterable, Sequence

from gfxflow.corpus.schema import OUTCOMES
from gfxflow.corpus.transitions import Transition, TransitionKind, Transitions
from gfxflow.view.text import clip, clip_start, count, printable

MOST_LISTED = 50  # of each kind, which with the widths keeps a report within a comment's size
_NAME_WIDTH = 160
_MESSAGE_WIDTH = 100
_HEADINGS = {
    TransitionKind.REGRESSION: "Regressions",
    TransitionKind.IMPROVEMENT: "Improvements",
    TransitionKind.ADDED: "Added",
    TransitionKind.REMOVED: "Removed",
}


def headline(found: Transitions) -> str:
    """Count, in one line, the changes of each kind and the objects that were matched."""
    number = {kind: len(found.of_kind(kind)) for kind in TransitionKind}
    parts = [
        count(number[kind], kind)
        for kind in (TransitionKind.REGRESSION, TransitionKind.IMPROVEMENT)
    ]
    parts += [f"{number[kind]:,} {kind}" for kind in (TransitionKind.ADDED, TransitionKind.REMOVED)]
    return f"{', '.join(parts)}; {found.matched:,} matched, {found.rebuilt:,} with other bytes"


def outcomes_seen(found: Transitions) -> list[str]:
    return [outcome for outcome in OUTCOMES if any(outcome in pair for pair in found.matrix)]


def markdown(found: Transitions) -> str:
    parts = ["### gfxflow compare", f"**{headline(found)}**"]
    if seen := outcomes_seen(found):
        rows = [[old, *(_matrix_cell(found, old, new) for new in seen)] for old in seen]
        parts.append(_table(["before ↓ after →", *seen], rows, align="--:"))
    for kind, heading in _HEADINGS.items():
        if changes := found.of_kind(kind):
            columns = ["object", "before", "after", "reason"]
            parts += [f"#### {heading}", _table(columns, map(_change_row, changes[:MOST_LISTED]))]
            if len(changes) > MOST_LISTED:
                parts.append(f"And {len(changes) - MOST_LISTED:,} more.")
    manifests = [found.before.manifest, found.after.manifest]
    rows = [
        ["gfxflow", *(_code(manifest["gfxflow"]) for manifest in manifests)],
        ["objects", *(f"{manifest['counts']['objects']:,}" for manifest in manifests)],
        *(
            [name, *(_code(manifest["sha256"][name]) for manifest in manifests)]
            for name in ("inputs", "results", "failures")
        ),
    ]
    parts += [
        "<details><summary>What was run, with SHA-256 hashes</summary>",
        _table(["", "before", "after"], rows),
        "</details>",
        f"Transitions: `{found.sha256}`",
    ]
    return "\n\n".join(parts) + "\n"


def _matrix_cell(found: Transitions, old: str, new: str) -> str:
    number = found.matrix.get((old, new), 0)
    return f"**{number:,}**" if number and old != new else f"{number:,}"


def _change_row(change: Transition) -> list[str]:
    name = clip_start(printable(change.name), _NAME_WIDTH)
    reason = ": ".join(filter(None, (change.reason, change.message)))
    why = _code(clip(printable(reason), _MESSAGE_WIDTH)) if reason else ""
    return [_code(name), change.before or "", change.after or "", why]


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]], align: str = "---") -> str:
    rule = ["---", *[align] * (len(columns) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (columns, rule, *rows))


def _code(text: str) -> str:
    r"""Make any text a code span in a table's cell, where it is no link, tag or mention.

    >>> print(_code("a|b`c"))
    `` a\|b`c ``
    """
    # A backslash of the text's own must not pair up with the one that guards a bar.
    text = printable(text).replace("\\|", "\\ |").replace("|", "\\|")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
