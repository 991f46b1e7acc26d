"""What became of each object between two scans."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import starmap
from typing import Any, NamedTuple

from gfxflow.corpus.gaps import empty_inputs
from gfxflow.corpus.hashing import set_hash, value_hash
from gfxflow.corpus.kernel_changes import kernel_changes
from gfxflow.corpus.matching import Item, match
from gfxflow.corpus.schema import OUTCOMES, PatchOutcome
from gfxflow.corpus.store import Scan


class TransitionKind(StrEnum):
    REGRESSION = "regression"
    IMPROVEMENT = "improvement"
    ADDED = "added"
    REMOVED = "removed"


class Transition(NamedTuple):
    """`reason` and `message` are those of the worse outcome; `source` is the later one."""

    change: str
    name: str
    target: str | None
    before: str | None
    after: str | None
    reason: str | None
    message: str | None
    source: str
    source_before: str | None


@dataclass(frozen=True)
class Transitions:
    before: Scan
    after: Scan
    matrix: Mapping[tuple[str, str], int]
    changes: tuple[Transition, ...]
    rebuilt: int  # matched objects whose bytes differ
    sha256: str
    kernels: Sequence[Mapping[str, Any]]  # of those objects, the ones whose costs changed
    patch_matrix: Mapping[tuple[str, str], int]  # empty unless both scans had rules
    patch_changes: tuple[Transition, ...]

    @property
    def matched(self) -> int:
        return sum(self.matrix.values())

    def gaps(self) -> list[str]:
        """Say what was not compared."""
        gaps = [f"{s.label}: {gap}" for s in (self.before, self.after) for gap in empty_inputs(s)]
        if not self.matched:
            labels = f"{self.before.label} and {self.after.label}"
            gaps.insert(0, f"nothing matched, so nothing was compared: {labels} share no object")
        if ("rules" in self.before.manifest) != ("rules" in self.after.manifest):
            gaps.append("only one of the scans had rules, so no patch was compared")
        return list(dict.fromkeys(gaps))

    @property
    def newly_refused(self) -> list[Transition]:
        return [each for each in self.patch_changes if each.change == TransitionKind.REGRESSION]

    def of_kind(self, kind: TransitionKind) -> list[Transition]:
        return [change for change in self.changes if change.change == kind]


def transitions(before: Scan, after: Scan) -> Transitions:
    matrix: Counter[tuple[str, str]] = Counter()
    changes, hashes, rebuilt, patched = [], [], [], []
    for old, new in match(before, after):
        change = _change(old, new)
        hashes.append(value_hash([change.name, change.before, change.after]))
        if old and new:
            matrix[old.row["outcome"], new.row["outcome"]] += 1
            if old.row["sha256"] != new.row["sha256"]:
                rebuilt.append((old, new))
            if old.row["patch_outcome"] and new.row["patch_outcome"]:
                patched.append((old.row, new.row))
        if change.before != change.after:
            changes.append(change)
    order = list(TransitionKind)
    changes.sort(
        key=lambda c: (order.index(TransitionKind(c.change)), c.name, c.source, c.source_before)
    )
    kernels = kernel_changes(before, after, rebuilt)
    patch_matrix = Counter((old["patch_outcome"], new["patch_outcome"]) for old, new in patched)
    patch_changes = sorted(
        filter(None, starmap(_patch_change, patched)), key=lambda c: (c.change, c.source)
    )
    return Transitions(
        before,
        after,
        matrix,
        tuple(changes),
        len(rebuilt),
        set_hash(hashes),
        kernels,
        patch_matrix,
        tuple(patch_changes),
    )


def _patch_change(old: Mapping[str, Any], new: Mapping[str, Any]) -> Transition | None:
    """An outcome that differs, or the same object patched into other bytes."""
    outcomes = old["patch_outcome"], new["patch_outcome"]
    is_rewritten = old["sha256"] == new["sha256"] and old["patch_sha256"] != new["patch_sha256"]
    if outcomes[0] == outcomes[1] and not is_rewritten:
        return None
    change, worse = "changed", new
    if outcomes[1] == PatchOutcome.REFUSED:
        change = TransitionKind.REGRESSION.value
    elif outcomes[0] == PatchOutcome.REFUSED:
        change, worse = TransitionKind.IMPROVEMENT.value, old
    why = worse["patch_reason"], worse["patch_message"]
    return Transition(
        change, new["name"], new["target"], *outcomes, *why, new["source"], old["source"]
    )


def _change(old: Item | None, new: Item | None) -> Transition:
    rows = [item.row for item in (new, old) if item]
    worse = max(rows, key=lambda row: OUTCOMES.index(row["outcome"]))
    if old and new:
        kind = TransitionKind.REGRESSION if worse is new.row else TransitionKind.IMPROVEMENT
    else:
        kind = TransitionKind.ADDED if new else TransitionKind.REMOVED
    # The row of a container that could not be opened stands for many objects.
    named = rows[-1] if rows[0]["sha256"] is None else rows[0]
    return Transition(
        kind.value,
        named["name"],
        named["target"],
        old.row["outcome"] if old else None,
        new.row["outcome"] if new else None,
        worse["reason"],
        worse["message"],
        rows[0]["source"],
        old.row["source"] if old else None,
    )
