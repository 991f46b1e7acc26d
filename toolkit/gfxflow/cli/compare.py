from __future__ import annotations

from typing import TYPE_CHECKING

import click

from gfxflow.api.records import Records
from gfxflow.cli import options
from gfxflow.cli.output import GATE_FAILED, as_text, is_terminal, print_table, writing

if TYPE_CHECKING:
    from gfxflow.corpus.transitions import Transitions


@click.command()
@click.argument("before")
@click.argument("after")
@click.option(
    "--fail-on",
    type=click.Choice(["regression", "change"]),
    help="Exit with status 1 if an outcome got worse; or if any changed, came or went.",
)
@click.option(
    "--markdown", is_flag=True, help="Print a report for a pull request, as -o X.md does."
)
@options.formats
@options.output
def command(
    before: str,
    after: str,
    fail_on: str | None,
    markdown: bool,
    form: str | None,
    output: str | None,
) -> int:
    """Tell which objects changed outcome between two scans."""
    from gfxflow.corpus.store import read_scan
    from gfxflow.corpus.transitions import Transition, TransitionKind, transitions
    from gfxflow.view import comparison

    if markdown and form:
        raise click.UsageError(f"--markdown and --{form} exclude each other")
    found = transitions(read_scan(before), read_scan(after))
    changes = Records(Transition._fields, [change._asdict() for change in found.changes])
    if form:
        print_table(changes, form, output)
    else:
        with writing(output) as write:
            if markdown or (output or "").lower().endswith(".md"):
                write(comparison.markdown(found))
            else:
                write(_text(found, changes, is_terminal(output)))
    failing = {
        None: (),
        "regression": found.of_kind(TransitionKind.REGRESSION),
        "change": found.changes,
    }
    return GATE_FAILED * bool(failing[fail_on])


def _text(found: Transitions, changes: Records, colour: bool) -> str:
    from gfxflow.view.comparison import headline, outcomes_seen

    parts = [f"{headline(found)}\n"]
    if seen := outcomes_seen(found):
        corner = "before \\ after"
        rows = [
            {corner: old, **{new: found.matrix.get((old, new), 0) for new in seen}} for old in seen
        ]
        parts.append(as_text(Records([corner, *seen], rows), colour=colour))
    if changes.rows:
        parts.append(as_text(changes, "change before after reason name", colour=colour))
    return "\n".join([*parts, f"transitions {found.sha256}\n"])
