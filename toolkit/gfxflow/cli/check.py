from __future__ import annotations

from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

import click

from gfxflow.api.jobs import with_place
from gfxflow.api.records import Records
from gfxflow.cli import names, objects, options
from gfxflow.cli.output import GATE_FAILED, as_text, is_terminal, print_table, writing
from gfxflow.view.text import count, printable

if TYPE_CHECKING:
    from gfxflow.api.code_object import CodeObject

_FAILING = {None: (), "error": ("error",), "warning": ("error", "warning")}
_TEXT_COLUMNS = "severity code kernel field message"


@click.command()
@options.source
@options.target
@options.function
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning"]),
    help="Exit with status 1 if there is a finding of this severity or worse.",
)
@objects.lds
@objects.jobs
@names.wide
@options.formats
@options.output
def command(
    source: str,
    target: str | None,
    function: str | None,
    fail_on: str | None,
    lds: int | None,
    jobs: int,
    form: str | None,
    output: str | None,
) -> int:
    """Check kernel descriptors against the rules, the metadata and the code."""
    selection = objects.Selection(source, target, function, jobs)
    results = list(selection.map(partial(_findings, function=function, lds=lds)))
    parts = [records for records, _ in results]
    rows = [row for records in parts for row in records.rows]
    totals = Counter(row["severity"] for row in rows)
    kernels = sum(number for _, number in results)
    if form:
        print_table(Records(parts[0].columns, rows), form, output)
    else:
        with writing(output) as write:
            for records in (records for records in parts if records.rows):
                first = records.rows[0]
                write(f"{printable(first['source'])}: {first['target']}\n")
                write(as_text(records, _TEXT_COLUMNS, colour=is_terminal(output), indent="  "))
            found = ", ".join(count(totals[name], name) for name in ("error", "warning", "note"))
            checked = f"{count(kernels, 'kernel')} of {count(selection.done, 'code object')}"
            write(f"{found} in {checked}\n")
    failed = any(totals[name] for name in _FAILING[fail_on])
    if fail_on and not failed:
        selection.require(kernels, "kernel")
    return selection.status or GATE_FAILED * failed


def _findings(obj: CodeObject, function: str | None, lds: int | None) -> tuple[Records, int]:
    """Return an object's findings, and how many kernels were checked."""
    from gfxflow.api.kernels import descriptors, finding_records

    records = with_place(partial(finding_records, wanted=function, lds=lds), obj)
    return records, len(descriptors(obj, function))
