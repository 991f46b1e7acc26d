from __future__ import annotations

from typing import TYPE_CHECKING

import click

from gfxflow.api.records import Records
from gfxflow.cli import options
from gfxflow.cli.objects import Selection, gathered
from gfxflow.cli.output import as_text, is_terminal, print_table, writing
from gfxflow.view.text import count, printable

if TYPE_CHECKING:
    from gfxflow.api.code_object import CodeObject

# What a terminal has room for; --json and --csv give every column.
TEXT_COLUMNS = "address sgprs vgprs agprs spills lds scratch occupancy limit demangled"


@click.command()
@options.source
@options.target
@options.function
@click.option(
    "--show",
    type=click.Choice(["resources", "arguments", "descriptors", "directives"]),
    default="resources",
    help="What to show of each kernel; resources by default.",
)
@options.formats
@options.output
def command(
    source: str,
    target: str | None,
    function: str | None,
    show: str,
    form: str | None,
    output: str | None,
) -> int:
    """List the kernels in SOURCE, with their registers, spills and occupancy."""
    from gfxflow.api import kernels

    if show == "directives" and form:
        raise click.UsageError(f"directives are text; use --show descriptors with --{form}")
    selection = Selection(source, target, function)
    make = {"arguments": kernels.argument_records, "descriptors": kernels.descriptor_records}.get(
        show, kernels.kernel_records
    )

    def text(obj: CodeObject) -> str:
        held = count(len(kernels.descriptors(obj, function)), "kernel")
        heading = f"{printable(obj.source)}: {held} for {obj.target}\n"
        if show == "directives":
            return f"; {heading}{kernels.directives(obj, function)}"
        records, columns = make(obj, function), ""
        if show == "resources":
            records, columns = _abridged(records), TEXT_COLUMNS
        table = as_text(records, columns, colour=is_terminal(output), indent="  ")
        return heading + table if records.rows else heading

    if form:
        print_table(gathered(selection, lambda obj: make(obj, function)), form, output)
    else:
        with writing(output) as write:
            for part in selection.map(text):
                write(part)
    return selection.status


def _abridged(records: Records) -> Records:
    rows = []
    for row in records.rows:
        spills = [f"{n}{file}" for file in "sv" if (n := row[f"{file}gpr_spills"])]
        short = {"spills": " ".join(spills), "limit": row["occupancy_limit"]}
        rows.append({**row, **short, "agprs": row["agprs"] or None})
    return Records([*records.columns, "spills", "limit"], rows)
