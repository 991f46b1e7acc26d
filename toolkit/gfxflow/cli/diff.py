from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gfxflow.api.records import Records
from gfxflow.cli import names, options
from gfxflow.cli.gates import costs_lost, fails_on_gaps
from gfxflow.cli.output import GATE_FAILED, as_text, is_terminal, print_table, tinted, warn, writing
from gfxflow.diffing.costs import COSTS, cost_changes
from gfxflow.view.text import printable

if TYPE_CHECKING:
    from gfxflow.api.diff import Diff

_MOST_EXPLAINED = 10
_NAME_WIDTH = 100
_VERDICT_GATES = ("reordered", "changed")
_LAUNCH_GATES = ("occupancy", "lds")


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="BEFORE AFTER [MORE]...")
@options.target
@click.option("-f", "--function", metavar="NAME", help="Show this function side by side.")
@click.option(
    "--results",
    metavar="REGISTERS",
    help="The registers in which device functions return, such as v[0:1].  "
    "[default: v0, if the function stores nothing]",
)
@click.option(
    "--fail-on",
    type=click.Choice([*_VERDICT_GATES, "different", "resources", *COSTS]),
    multiple=True,
    help="Exit with status 1 if the builds are not identical; if more than their order changed; "
    "if a function computes something else; if one needs more of any resource; "
    "or if a kernel is worse in the one that is named. May be repeated.",
)
@click.option("--thorough", is_flag=True, help="Evaluate straight-line code, however much differs.")
@click.option(
    "--run",
    is_flag=True,
    help="Run both builds of each function that is left `changed` on the CPU, on seeded inputs.",
)
@options.unfold
@names.wide
@options.markdown
@options.formats
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="Write to FILE. With --function, an .svg or .html file gets both control-flow graphs.",
)
def command(
    sources: tuple[str, ...],
    target: str | None,
    function: str | None,
    results: str | None,
    fail_on: tuple[str, ...],
    thorough: bool,
    run: bool,
    unfold: bool,
    markdown: bool,
    form: str | None,
    output: str | None,
) -> int:
    """Compare builds: what moved, what got worse, what computes something else."""
    from gfxflow.api.diff import Diff, function_rows, launch_gaps

    draws = not form and Path(output or "").suffix.lower() in (".svg", ".html")
    if len(sources) < 2:
        raise click.UsageError("give at least two builds")
    if function is not None and len(sources) > 2:
        raise click.UsageError("--function takes exactly two builds")
    if draws and function is None:
        raise click.UsageError("a picture needs a --function")
    if markdown and function is not None:
        raise click.UsageError("--markdown reports on whole builds, and takes no --function")
    markdown = options.wants_markdown(markdown, form, output)
    diff = Diff(sources, target, results, thorough, run)
    if function is None:
        rows, verdict = diff._function_records.rows, diff.verdict
        if form:
            print_table(diff._function_records, form, output)
            for note in diff.notes:
                warn(note)
        else:
            with writing(output) as write:
                colour, wide = is_terminal(output), names.is_wide()
                write(diff.markdown(wide=wide) if markdown else _report(diff, colour))
        # The verdict covers what was not compared; a gate on the functions' rows does not.
        gaps = diff._gaps() if set(fail_on).difference(_VERDICT_GATES) else []
        pairs = [pair for comparison in diff._comparisons.values() for pair in comparison.pairs]
    else:
        one = diff.function(function)
        gaps, pairs = [], [one._pair]
        rows = function_rows(pairs, [one._judgement], 1)
        verdict = "changed" if one.status != "identical" else "reordered" * one._pair.moved
        if form:
            print_table(Records(list(rows[0]), rows), form, output)
        elif draws:
            one.save(str(output), unfold=unfold)
        else:
            with writing(output) as write:
                write(one._text(colour=is_terminal(output)) + "\n")
    if set(fail_on).intersection(_LAUNCH_GATES):
        gaps += launch_gaps(pairs)
    if fails_on_gaps(gaps, is_gated=True):
        return GATE_FAILED
    return GATE_FAILED * bool(_failing(verdict, rows).intersection(fail_on))


def _failing(verdict: str, rows: Sequence[Mapping[str, Any]]) -> set[str]:
    gates = {
        "reordered": verdict in ("reordered", "changed"),
        "changed": verdict == "changed",
        "different": any(row["status"] == "different" for row in rows),
        "resources": any(row["worse"] for row in rows),
    }
    return {gate for gate, fails in gates.items() if fails} | costs_lost(rows)


def _report(diff: Diff, colour: bool) -> str:
    from gfxflow.api.diff_cards import changed_settings, notable
    from gfxflow.view.costs import cost_headline
    from gfxflow.view.diff import judgement_sentences

    parts = [f"{tinted(diff.verdict, colour)}: {diff._summary()}\n"]
    if len(diff._builds) > 2:
        parts += [
            as_text(
                diff._build_records,
                "build source same_as verdict moved changed",
                colour=colour,
                indent="  ",
            ),
            "\n",
        ]
    elif any(any(cost_changes(row)) for row in diff._function_records.rows):
        parts.append(f"{cost_headline(diff._function_records.rows)}\n")
    if (functions := notable(diff)).rows:
        parts.append(as_text(functions, colour=colour, indent="  "))
    if (settings := changed_settings(diff)).rows:
        parts += ["\n", as_text(settings, colour=colour, indent="  ")]
    parts += [f"{printable(note)}\n" for note in diff.notes]
    different = [
        (row, judgement)
        for row, judgement in zip(diff._function_records.rows, diff._judgements, strict=True)
        if judgement.counterexample
    ]
    labels = names.fitted([row["demangled"] for row, _ in different], _NAME_WIDTH)
    for (row, judgement), label in zip(different[:_MOST_EXPLAINED], labels, strict=False):
        parts.append(f"\n{label} on {row['target']}:\n")
        parts += [f"  {printable(sentence)}\n" for sentence in judgement_sentences(judgement)]
    if len(different) > _MOST_EXPLAINED:
        parts.append("\nSee the other counterexamples with --function or --json.\n")
    return "".join(parts)
