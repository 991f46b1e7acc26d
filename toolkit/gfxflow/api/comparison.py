"""Two scans side by side."""

from __future__ import annotations

import pandas as pd

from gfxflow.api.corpus import Corpus
from gfxflow.api.records import Records
from gfxflow.api.scanning import Folder
from gfxflow.corpus import kernel_changes
from gfxflow.corpus.schema import OUTCOMES, PATCH_OUTCOMES
from gfxflow.corpus.store import read_scan
from gfxflow.corpus.transitions import Transition, TransitionKind, Transitions, transitions
from gfxflow.view import page
from gfxflow.view.comparison import PATCH_CORNER, headline, markdown, outcomes_seen
from gfxflow.view.scene import Hue
from gfxflow.view.table import Table, to_html
from gfxflow.view.text import count

_ROWS = 12


class Comparison:
    """What became of each object between two scans."""

    def __init__(self, found: Transitions) -> None:
        self._found = found

    @property
    def transitions(self) -> pd.DataFrame:
        """Counts of the matched objects: a row an outcome before, a column an outcome after."""
        counts = [[self._found.matrix.get((old, new), 0) for new in OUTCOMES] for old in OUTCOMES]
        return Table(counts, pd.Index(OUTCOMES, name="before"), pd.Index(OUTCOMES, name="after"))

    @property
    def patch_transitions(self) -> pd.DataFrame:
        """The same for what became of patches. It is all zeros unless both scans had rules."""
        matrix, names = self._found.patch_matrix, PATCH_OUTCOMES
        counts = [[matrix.get((old, new), 0) for new in names] for old in names]
        return Table(counts, pd.Index(names, name="before"), pd.Index(names, name="after"))

    @property
    def patch_changes(self) -> pd.DataFrame:
        """A row for each object whose patch has another outcome, or gives it other bytes."""
        return Records(Transition._fields, [c._asdict() for c in self._found.patch_changes]).frame()

    @property
    def changes(self) -> pd.DataFrame:
        """A row for each regression and improvement, and each object added or removed."""
        return self._records().frame()

    @property
    def regressions(self) -> pd.DataFrame:
        """The changes to a worse outcome."""
        return self._records(TransitionKind.REGRESSION).frame()

    @property
    def improvements(self) -> pd.DataFrame:
        """The changes to a better outcome."""
        return self._records(TransitionKind.IMPROVEMENT).frame()

    @property
    def added(self) -> pd.DataFrame:
        """The objects of the later scan alone."""
        return self._records(TransitionKind.ADDED).frame()

    @property
    def removed(self) -> pd.DataFrame:
        """The objects of the earlier scan alone."""
        return self._records(TransitionKind.REMOVED).frame()

    @property
    def kernels(self) -> pd.DataFrame:
        """A row for each kernel whose occupancy, spills, scratch or LDS changed."""
        return self._kernel_records().frame()

    @property
    def sha256(self) -> str:
        """The hash of every object's name and its two outcomes."""
        return self._found.sha256

    def markdown(self) -> str:
        """Return a report to paste into a pull request."""
        return markdown(self._found)

    def __repr__(self) -> str:
        return f"<Comparison: {headline(self._found)}>"

    def _repr_html_(self) -> str:
        found, seen = self._found, outcomes_seen(self._found)
        regressions = len(found.of_kind(TransitionKind.REGRESSION))
        facts = {
            "matched": found.matched,
            "with other bytes": found.rebuilt,
            "improvements": len(found.of_kind(TransitionKind.IMPROVEMENT)),
            "kernels worse": sum(bool(row["worse"]) for row in found.kernels) or None,
            "added": len(found.of_kind(TransitionKind.ADDED)),
            "removed": len(found.of_kind(TransitionKind.REMOVED)),
        }
        matrix = self.transitions.loc[seen, seen].rename_axis("before ↓ after →")
        verdict = count(regressions, "regression") if found.matched else "nothing matched"
        return page.card(
            "comparison",
            f"{found.before.label} → {found.after.label}",
            page.paragraphs(found.gaps()[:_ROWS]),
            to_html(matrix) if seen else "",
            to_html(self.patch_transitions.rename_axis(PATCH_CORNER)) if found.patch_matrix else "",
            self._records().html(_ROWS, "change name before after reason"),
            self._kernel_records().html(_ROWS, "demangled target changes"),
            badges=[
                page.badge(verdict, Hue.RED if regressions or not found.matched else Hue.GREEN)
            ],
            facts=facts,
            hint="comparison.transitions  ·  comparison.changes  ·  comparison.markdown()",
        )

    def _kernel_records(self) -> Records:
        return Records(kernel_changes.COLUMNS, self._found.kernels)

    def _records(self, kind: TransitionKind | None = None) -> Records:
        changes = self._found.of_kind(kind) if kind else self._found.changes
        return Records(Transition._fields, [change._asdict() for change in changes])


def compare(before: Corpus | Folder, after: Corpus | Folder) -> Comparison:
    """Match the objects of two scans, each a `Corpus` or a stored one's folder.

    They may be one corpus under two versions of gfxflow, or two builds in different places.
    """
    old, new = (s._scan if isinstance(s, Corpus) else read_scan(s) for s in (before, after))
    return Comparison(transitions(old, new))
