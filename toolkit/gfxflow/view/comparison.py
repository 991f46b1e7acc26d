"""The comparison of two scans in words, and as Markdown for a pull request."""

from collections.abc import Mapping

from gfxflow.corpus.schema import OUTCOMES, PATCH_OUTCOMES
from gfxflow.corpus.transitions import Transition, TransitionKind, Transitions
from gfxflow.view.costs import cost_details, cost_headline, cost_sections, function_labels
from gfxflow.view.markdown import COMMENT_SIZE, code, folded, grid
from gfxflow.view.text import clip, clip_start, count, printable

MOST_LISTED = 50  # of each kind
PATCH_CORNER = "patches: before ↓ after →"
_FOOT_SIZE = 1_500
_MOST_GAPS = 3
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
    text = f"{', '.join(parts)}; {found.matched:,} matched, {found.rebuilt:,} with other bytes"
    if found.patch_matrix:
        text += f"; {len(found.newly_refused):,} newly refused by the patcher"
    return text if found.matched else f"NOTHING MATCHED: {text}"


def outcomes_seen(found: Transitions) -> list[str]:
    return [outcome for outcome in OUTCOMES if any(outcome in pair for pair in found.matrix)]


def markdown(found: Transitions, wide: bool = False) -> str:
    parts = ["### gfxflow compare", f"**{headline(found)}**"]
    if gaps := found.gaps()[:_MOST_GAPS]:
        lines = (f"> - {code(clip(printable(gap), 2 * _NAME_WIDTH))}" for gap in gaps)
        parts.append("\n".join(["> [!WARNING]", *lines]))
    if found.rebuilt:
        parts.append(f"{cost_headline(found.kernels)}.")
    if seen := outcomes_seen(found):
        rows = [[old, *(_matrix_cell(found.matrix, old, new) for new in seen)] for old in seen]
        parts.append(grid(["before ↓ after →", *seen], rows, align="--:"))
    if matrix := found.patch_matrix:
        rows = [[a, *(_matrix_cell(matrix, a, b) for b in PATCH_OUTCOMES)] for a in PATCH_OUTCOMES]
        parts.append(grid([PATCH_CORNER, *PATCH_OUTCOMES], rows, align="--:"))
    if refused := found.newly_refused:
        columns, room = ["object", "before", "after", "reason"], _room(parts) // 3
        table = grid(columns, map(_change_row, refused), most=MOST_LISTED, size=room)
        parts += ["#### Patches that are now refused", table]
    labels = function_labels(found.kernels, wide)
    costs = cost_sections(found.kernels, labels)
    for kind, heading in _HEADINGS.items():
        if changes := found.of_kind(kind):
            columns = ["object", "before", "after", "reason"]
            room = _room([*parts, *costs])
            table = grid(columns, map(_change_row, changes), most=MOST_LISTED, size=room)
            parts += [f"#### {heading}", table]
        if kind is TransitionKind.IMPROVEMENT:
            parts, costs = parts + costs, []
    manifests = [found.before.manifest, found.after.manifest]
    rows = [
        ["gfxflow", *(code(manifest["gfxflow"]) for manifest in manifests)],
        ["objects", *(f"{manifest['counts']['objects']:,}" for manifest in manifests)],
        *(
            [name, *(code(manifest["sha256"][name]) for manifest in manifests)]
            for name in ("inputs", "results", "failures")
        ),
    ]
    parts += [
        *cost_details(found.kernels, labels, _room(parts)),
        folded("What was run, with SHA-256 hashes", grid(["", "before", "after"], rows)),
        f"Transitions: `{found.sha256}`",
    ]
    return "\n\n".join(parts) + "\n"


def _room(parts: list[str]) -> int:
    """What a comment has left for a table."""
    return COMMENT_SIZE - _FOOT_SIZE - sum(map(len, parts))


def _matrix_cell(matrix: Mapping[tuple[str, str], int], old: str, new: str) -> str:
    number = matrix.get((old, new), 0)
    return f"**{number:,}**" if number and old != new else f"{number:,}"


def _change_row(change: Transition) -> list[str]:
    name = clip_start(printable(change.name), _NAME_WIDTH)
    reason = ": ".join(filter(None, (change.reason, change.message)))
    why = code(clip(printable(reason), _MESSAGE_WIDTH)) if reason else ""
    return [code(name), change.before or "", change.after or "", why]
