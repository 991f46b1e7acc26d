import click

from gfxflow.cli import options
from gfxflow.cli.output import BAD_INPUT, print_table, warn


@click.command()
@options.source
@options.target
@options.function
@options.formats
@options.output
def command(
    source: str, target: str | None, function: str | None, form: str | None, output: str | None
) -> int:
    """List the code objects in SOURCE."""
    from gfxflow.api.binary import Binary
    from gfxflow.api.records import Records

    binary = Binary(source, target)
    columns, rows = binary._records()
    for row in rows:
        if row["error"]:
            warn(row["error"])
    if all(row["error"] for row in rows):
        return BAD_INPUT
    if function is not None:
        kept = set(binary._holding(function))
        rows = [row for row in rows if row["source"] in kept]
    print_table(Records(columns, rows), form, output, "target kind size source")
    return 0
