from __future__ import annotations

from typing import TYPE_CHECKING

import click

from gfxflow.api.records import Records
from gfxflow.cli import options
from gfxflow.cli.objects import Selection
from gfxflow.cli.output import as_text, is_terminal, print_table, writing
from gfxflow.view.text import count, printable

if TYPE_CHECKING:
    from gfxflow.api.code_object import CodeObject

# What a terminal has room for; --json and --csv give every column.
TEXT_COLUMNS = "address wave_size sgprs vgprs vgpr_spills lds demangled"


@click.command()
@options.source
@options.target
@options.function
@options.formats
@options.output
def command(
    source: str, target: str | None, function: str | None, form: str | None, output: str | None
) -> int:
    """List the kernels in SOURCE, with their registers, spills and occupancy."""
    selection = Selection(source, target, function)

    def kernels(obj: CodeObject) -> tuple[dict[str, str], Records]:
        columns, rows = obj._kernel_records()
        if (chosen := selection.function_addresses(obj)) is not None:
            rows = [row for row in rows if row["address"] in chosen]
        return {"source": obj.source, "target": obj.target}, Records(columns, rows)

    if form:
        found = list(selection.map(kernels))
        rows = [{**place, **row} for place, records in found for row in records.rows]
        print_table(Records([*found[0][0], *found[0][1].columns], rows), form, output)
        return selection.status
    with writing(output) as write:
        for place, records in selection.map(kernels):
            held = f"{count(len(records.rows), 'kernel')} for {place['target']}"
            write(f"{printable(place['source'])}: {held}\n")
            if records.rows:
                write(as_text(records, TEXT_COLUMNS, colour=is_terminal(output), indent="  "))
    return selection.status
