"""Comparing builds."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gfxflow.api.binary import Binary
from gfxflow.api.builds import OpenBuild
from gfxflow.api.code_object import CodeObject
from gfxflow.api.records import Records
from gfxflow.api.selection import best_matches, name_choices, selector
from gfxflow.binary.containers.walk import Source
from gfxflow.binary.names import demangle_all
from gfxflow.diffing.comparison import (
    BuildComparison,
    BuildVerdict,
    Pair,
    common_targets,
    compare_builds,
)
from gfxflow.diffing.costs import figure_columns
from gfxflow.diffing.fingerprints import ObjectPrint, Placement
from gfxflow.diffing.meaning import judge_by_runs, judge_pairs
from gfxflow.diffing.resources import FIGURES, changes_text, mix_change, worse_figures
from gfxflow.errors import SelectionError
from gfxflow.machine.register_names import parse_registers
from gfxflow.machine.targets import TargetId
from gfxflow.symbolic.status import Judgement, Status
from gfxflow.view import diff_report
from gfxflow.view.labels import name_labels
from gfxflow.view.progress import tracked
from gfxflow.view.text import NAME_WIDTH, count, listed, printable

if TYPE_CHECKING:
    import pandas as pd

    from gfxflow.api.function import Function
    from gfxflow.api.function_diff import FunctionDiff

Comparable = Source | CodeObject | Binary

_COLUMNS = (
    *("name", "demangled", "target", "build", "status", "moved", "worse", "changes"),
    *(column for figure in FIGURES for column in figure_columns(figure, None, None)),
    *("mix_change", "reason", "results", "assumptions", "counterexample"),
    *("formula_before", "formula_after", "only", "settings", "name_before"),
    *("source", "source_before", "runs", "reached"),
)


class Diff:
    """How some builds differ from the first of them."""

    def __init__(
        self,
        sources: Sequence[Comparable],
        target: str | None,
        results: str | Sequence[str] | None,
        thorough: bool,
        run: bool = False,
    ) -> None:
        self._thorough, self._run = thorough, run
        names = results.split(",") if isinstance(results, str) else results
        self._registers = list(dict.fromkeys(r for n in names or () for r in parse_registers(n)))
        known: dict[str, ObjectPrint] = {}
        self._builds = [OpenBuild(source, target, known) for source in sources]
        first = self._builds[0]
        for other in self._builds[1:]:
            if not common_targets(first.targets, other.targets):
                raise SelectionError(
                    printable(
                        f"{first.source} and {other.source} have no target in common: "
                        f"{listed(first.targets)} against {listed(other.targets)}"
                    )
                )
        self._comparisons = {
            number: compare_builds(first.prints, build.prints)
            for number, build in enumerate(self._builds)
            if number
        }

    @property
    def verdict(self) -> str:
        """``identical``, ``reordered`` or ``changed``: the most that any build differs by."""
        verdicts = [comparison.verdict for comparison in self._comparisons.values()]
        return max(verdicts, key=list(BuildVerdict).index).value

    @property
    def functions(self) -> pd.DataFrame:
        """A row for each function of each target, and of each distinct build after the first."""
        return self._function_records.frame()

    @property
    def builds(self) -> pd.DataFrame:
        """A row for each build, with the earliest one that is identical to it."""
        return self._build_records.frame()

    @property
    def distinct(self) -> int:
        """How many of the builds are not identical to an earlier one."""
        return len(set(self._twins))

    @property
    def notes(self) -> tuple[str, ...]:
        """The differences that belong to no function."""
        many = len(self._builds) > 2
        return tuple(
            f"build {number}: " * many + note
            for number in self._shown
            for note in _notes(self._comparisons[number])
        )

    def markdown(self, *, wide: bool = False) -> str:
        """Return a report to paste into a pull request, with what got worse at the top.

        ``wide`` leaves the functions' names whole.
        """
        labels = [diff_report.BuildLabel(b.source, _compilers(b)) for b in self._builds]
        return diff_report.markdown(
            [
                diff_report.DiffReport(
                    (labels[0], labels[number]),
                    comparison.verdict.value,
                    [row for row in self._function_records.rows if row["build"] == number],
                    [pair.settings for pair in comparison.pairs],
                    _notes(comparison),
                )
                for number, comparison in self._comparisons.items()
                if number in self._shown
            ],
            wide,
        )

    def function(
        self, name: Function | str, target: str | None = None, build: int = 1
    ) -> FunctionDiff:
        """Return one function side by side, by its symbol or a unique part of its name."""
        from gfxflow.api.function_diff import FunctionDiff

        name = selector(name)
        if build not in self._comparisons:
            raise self._refusal(f"no build {build}; choose from 1 to {len(self._builds) - 1}")
        pairs = [
            pair
            for pair in self._comparisons[build].pairs
            if target is None or TargetId.parse(pair.target).matches(target)
        ]
        named = [
            (alias, position)
            for position, pair in enumerate(pairs)
            for alias in (pair.latest.print.function.name, *pair.latest.print.function.aliases)
        ]
        named += [(p.old_name, at) for at, p in enumerate(pairs) if p.old_name == name]
        found = [pairs[position] for position in best_matches(name, named)]
        shared = {pair.target for pair in found if pair.before and pair.after}
        found = [pair for pair in found if pair.target in shared] if len(shared) == 1 else found
        if len(found) != 1:
            raise self._refusal(_advice(name, found, pairs))
        (judgement,) = self._judge(build, found, thorough=True)
        return FunctionDiff((self._builds[0], self._builds[build]), found[0], judgement)

    def __repr__(self) -> str:
        return f"<Diff {self.verdict}: {self._summary()}>"

    def _repr_html_(self) -> str:
        from gfxflow.api.diff_cards import diff_card

        return diff_card(self)

    def _summary(self) -> str:
        if len(self._builds) > 2:
            return f"{len(self._builds):,} builds, {self.distinct:,} distinct"
        return diff_report.tally(self._function_records.rows)

    @cached_property
    def _twins(self) -> list[int]:
        """For each build, the earliest that is identical to it."""
        twins = [0]
        for number, comparison in self._comparisons.items():
            prints = self._builds[number].prints
            identical = (
                earlier
                for earlier in sorted(set(twins))
                if (
                    compare_builds(self._builds[earlier].prints, prints) if earlier else comparison
                ).verdict
                is BuildVerdict.IDENTICAL
            )
            twins.append(next(identical, number))
        return twins

    @property
    def _shown(self) -> list[int]:
        return sorted(set(self._twins) - {0}) or [1]

    @cached_property
    def _judgements(self) -> list[Judgement]:
        return [
            judgement
            for number in self._shown
            for judgement in self._judge(
                number, self._comparisons[number].pairs, thorough=self._thorough
            )
        ]

    @cached_property
    def _function_records(self) -> Records:
        rows: list[dict[str, Any]] = []
        for number in self._shown:
            pairs = self._comparisons[number].pairs
            rows += function_rows(pairs, self._judgements[len(rows) :][: len(pairs)], number)
        return Records(_COLUMNS, rows)

    @cached_property
    def _build_records(self) -> Records:
        rows = []
        for number, (build, twin) in enumerate(zip(self._builds, self._twins, strict=True)):
            comparison = self._comparisons.get(number)
            pairs = comparison.pairs if comparison else ()
            verdict = comparison.verdict if comparison else BuildVerdict.IDENTICAL
            moved, changed = sum(p.moved for p in pairs), sum(not p.is_identical for p in pairs)
            rows.append(
                (number, build.source, twin, verdict.value, moved, changed, _compilers(build))
            )
        return Records.of("build source same_as verdict moved changed compilers", rows)

    def _gaps(self) -> list[str]:
        """Say where the builds differ and no function was compared, so that rows prove nothing."""
        first, gaps = self._builds[0], []
        for number, comparison in self._comparisons.items():
            if comparison.verdict is BuildVerdict.IDENTICAL:
                continue
            other = self._builds[number]
            for build, rest in ((first, other), (other, first)):
                same = {each.sha256 for side in rest.prints.values() for _, each in side}
                gaps += [
                    f"{source}: it cannot be decoded, and the other build does not have it"
                    for side in build.prints.values()
                    for source, each in side
                    if not each.is_decoded and each.sha256 not in same
                ]
            if not any(pair.before and pair.after for pair in comparison.pairs):
                gaps.append(f"no function of {first.source} was matched with one of {other.source}")
        return list(dict.fromkeys(gaps))

    def _judge(self, number: int, pairs: Sequence[Pair], *, thorough: bool) -> list[Judgement]:
        sides = self._builds[0], self._builds[number]
        registers = self._registers or None

        def opened(side: int, source: str) -> Placement:
            return sides[side].placement(source)

        found = judge_pairs(pairs, opened, registers, thorough=thorough)
        left = [at for at, each in enumerate(found) if self._run and each.status is Status.CHANGED]
        for at in tracked(left, len(left), "function"):
            found[at] = judge_by_runs(pairs[at], found[at], opened, registers)
        return found

    def _refusal(self, message: str) -> SelectionError:
        return SelectionError(printable(f"{self._builds[0].source}: {message}"))


def diff(
    before: Comparable,
    after: Comparable,
    *more: Comparable,
    target: str | None = None,
    results: str | Sequence[str] | None = None,
    thorough: bool = False,
    run: bool = False,
) -> Diff:
    """Compare builds by target and function name. Each may be a code object or any container.

    ``results`` names the registers in which device functions return their results, such as
    ``"v[0:1]"``. Without it they are the stores to global memory or, with none of those, v0.
    ``thorough`` evaluates all straight-line functions that differ, however long that takes.
    ``run`` runs both builds of each function that is left ``changed``, on seeded inputs.
    """
    return Diff([before, after, *more], target, results, thorough, run)


def function_rows(
    pairs: Sequence[Pair], judgements: Sequence[Judgement], build: int
) -> list[dict[str, Any]]:
    names = [pair.latest.print.function.name for pair in pairs]
    rows = []
    for pair, judgement, name, plain in zip(
        pairs, judgements, names, demangle_all(names), strict=True
    ):
        old, new = pair.costs
        figures: list[int | None] = []
        for figure in FIGURES:
            before, after = (getattr(side, figure, None) for side in (old, new))
            figures += figure_columns(figure, before, after).values()
        example = judgement.counterexample
        values = (
            *(name, plain, pair.target, build, judgement.status.value, pair.moved),
            *((worse_figures(old, new), changes_text(old, new)) if old and new else ((), "")),
            *figures,
            mix_change(old, new) if old and new else None,
            *(judgement.reason, judgement.results, judgement.assumptions),
            example and dict(example.inputs),
            *(example.formulas if example else (None, None)),
            *(judgement.only, ", ".join(map(str, pair.settings)), pair.old_name),
            *(pair.latest.source, pair.before and pair.before.source),
            *(judgement.runs, judgement.reached),
        )
        rows.append(dict(zip(_COLUMNS, values, strict=True)))
    return rows


def launch_gaps(pairs: Sequence[Pair]) -> list[str]:
    """Name the kernels whose LDS, and so occupancy, is known in one build only."""
    return [
        f"{side.source}: Triton's JSON is not beside it, so its dynamic LDS is not known"
        for pair in pairs
        if pair.lacks_a_launch
        for side in (pair.before, pair.after)
        if side and side.print.dynamic_lds is None
    ]


def _compilers(build: OpenBuild) -> tuple[str, ...]:
    return tuple(name for name, _ in build.compilers.most_common())


def _notes(comparison: BuildComparison) -> list[str]:
    notes = []
    if comparison.lone_targets:
        notes.append(f"Only one build has code for {listed(comparison.lone_targets)}.")
    if comparison.data:
        names = demangle_all(dict.fromkeys(name for _, name in comparison.data))
        notes.append(f"Data differs: {listed(dict.fromkeys(name_labels(names, NAME_WIDTH)))}.")
    if renamed := {pair.old_name for pair in comparison.pairs if pair.is_renamed}:
        notes.append(f"The version in the name of {count(len(renamed), 'function')} changed.")
    if lacking := sum(pair.lacks_a_launch for pair in comparison.pairs):
        kernels = count(lacking, "kernel")
        notes.append(f"Only one build gives the dynamic LDS of {kernels}, so it is not counted.")
    if comparison.verdict is BuildVerdict.IDENTICAL and not comparison.same_bytes:
        notes.append("The code objects differ only in addresses, symbols, notes or debug data.")
    return notes


def _advice(name: str, found: Sequence[Pair], pairs: Sequence[Pair]) -> str:
    targets = list(dict.fromkeys(pair.target for pair in found))
    if len(targets) > 1:
        return (
            f"{len(found):,} functions match {name!r}; choose a target from {listed(targets, 64)}"
        )
    symbols = list(dict.fromkeys(pair.latest.print.function.name for pair in found or pairs))
    if len(found) > 1 and len(symbols) == 1:
        sources = listed(pair.latest.source for pair in found)
        return f"{name!r} is in several code objects; compare one of them: {sources}"
    choices = name_choices(symbols)
    problem = f"{len(found):,} functions match" if found else "no function matches"
    return f"{problem} {name!r}; choose from {choices}"
