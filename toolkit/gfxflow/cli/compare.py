from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import click

from gfxflow.api.records import Records
from gfxflow.cli import names, options
from gfxflow.cli.gates import costs_lost, fails_on_gaps
from gfxflow.cli.output import GATE_FAILED, as_text, is_terminal, print_table, writing
from gfxflow.corpus.schema import PATCH_OUTCOMES
from gfxflow.diffing.costs import COSTS

if TYPE_CHECKING:
    from gfxflow.corpus.transitions import Transitions

_MOST_KERNELS = 20


@click.command()
@click.argument("before")
@click.argument("after")
@click.option(
    "--fail-on",
    type=click.Choice(["regression", "change", *COSTS]),
    multiple=True,
    help="Exit with status 1 if an outcome got worse; if any changed, came or went; or if a kernel "
    "is worse in the resource that is named. May be repeated.",
)
@click.option("--kernels", is_flag=True, help="Print only the kernels that are worse or better.")
@names.wide
@options.markdown
@options.formats
@options.output
def command(
    before: str,
    after: str,
    fail_on: tuple[str, ...],
    kernels: bool,
    markdown: bool,
    form: str | None,
    output: str | None,
) -> int:
    """Tell which objects changed outcome between two scans, and which kernels got worse."""
    from gfxflow.corpus import kernel_changes
    from gfxflow.corpus.gaps import unread_objects
    from gfxflow.corpus.store import read_scan
    from gfxflow.corpus.transitions import Transition, TransitionKind, transitions
    from gfxflow.view import comparison

    if markdown and kernels:
        raise click.UsageError("--markdown and --kernels exclude each other")
    markdown = options.wants_markdown(markdown, form, output)
    found = transitions(read_scan(before), read_scan(after))
    changes = Records(Transition._fields, [change._asdict() for change in found.changes])
    if kernels:
        text = "demangled target worse changes source"
        print_table(Records(kernel_changes.COLUMNS, found.kernels), form, output, text)
    elif form:
        print_table(changes, form, output)
    else:
        with writing(output) as write:
            colour, wide = is_terminal(output), names.is_wide()
            write(comparison.markdown(found, wide) if markdown else _text(found, changes, colour))
    gates = {
        "regression": found.of_kind(TransitionKind.REGRESSION) or found.newly_refused,
        "change": found.changes or found.patch_changes,
    }
    failing = {gate for gate, rows in gates.items() if rows} | costs_lost(found.kernels)
    gaps = found.gaps()
    if set(fail_on).intersection(COSTS):
        gaps += dict.fromkeys([*unread_objects(found.before), *unread_objects(found.after)])
    has_gaps = fails_on_gaps(gaps, is_gated=bool(fail_on))
    return GATE_FAILED * (has_gaps or bool(failing.intersection(fail_on)))


def _text(found: Transitions, changes: Records, colour: bool) -> str:
    from gfxflow.view.comparison import headline, outcomes_seen
    from gfxflow.view.costs import cost_groups, cost_headline

    parts = [f"{headline(found)}\n"]
    if seen := outcomes_seen(found):
        parts.append(as_text(_matrix("before \\ after", seen, found.matrix), colour=colour))
    if changes.rows:
        parts.append(as_text(changes, "change before after reason name", colour=colour))
    if found.patch_matrix:
        parts.append(as_text(_matrix("patches", PATCH_OUTCOMES, found.patch_matrix)))
    if found.patch_changes:
        patches = Records(changes.columns, [change._asdict() for change in found.patch_changes])
        parts.append(as_text(patches, "change before after reason name", colour=colour))
    if found.kernels:
        worse = cost_groups(found.kernels, worse=True)
        lost = Records.of("demangled worse", [(g.name, g.text()) for g in worse[:_MOST_KERNELS]])
        table = as_text(lost, colour=colour, indent="  ") if worse else ""
        parts.append(f"{cost_headline(found.kernels)}; --kernels lists them all\n{table}")
    return "\n".join([*parts, f"transitions {found.sha256}\n"])


def _matrix(corner: str, names: Sequence[str], counts: Mapping[tuple[str, str], int]) -> Records:
    rows = [{corner: old, **{new: counts.get((old, new), 0) for new in names}} for old in names]
    return Records([corner, *names], rows)
