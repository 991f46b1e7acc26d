from __future__ import annotations

import os

import click

from gfxflow.api.records import Records
from gfxflow.cli import options
from gfxflow.cli.folders import FileNames, write_into
from gfxflow.cli.output import BAD_INPUT, print_table, warn
from gfxflow.errors import Error


@click.command()
@options.source
@options.target
@options.function
@options.formats
@options.folder("The folder for the files.")
def command(
    source: str, target: str | None, function: str | None, form: str | None, output: str
) -> int:
    """Write each code object in SOURCE to a file of its own."""
    from gfxflow.api.binary import Binary
    from gfxflow.view.progress import tracked

    binary = Binary(source, target)
    entries = binary._entries
    failures = [entry.error for entry in entries if entry.error]
    if function is not None:
        selected = binary._holding(function)
        failures = [found for found in selected if isinstance(found, Error)]
        kept = set(selected)
        entries = [entry for entry in entries if entry.source in kept]
    rows = []
    names = FileNames(source)
    sound = [entry for entry in entries if not entry.error]
    for entry in tracked(sound, len(sound), "file"):
        path = os.path.join(output, names.take(entry))
        try:
            data = entry.read()
        except Error as error:
            failures.append(error)
            continue
        write_into(output, path, data)
        rows.append((entry.source, entry.target and str(entry.target), len(data), path))
    for failure in failures:
        warn(str(failure))
    if rows:
        print_table(Records.of("source target size file", rows), form, None, "target size file")
    return BAD_INPUT if failures else 0
