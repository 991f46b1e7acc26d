from __future__ import annotations

from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

import click

from gfxflow.api.jobs import with_place
from gfxflow.api.records import Records
from gfxflow.checks.findings import NOT_CHECKED
from gfxflow.cli import names, objects, options
from gfxflow.cli.gates import fails_on_gaps
from gfxflow.cli.output import GATE_FAILED, as_text, is_terminal, print_table, writing
from gfxflow.view.text import count, printable

if TYPE_CHECKING:
    from gfxflow.api.code_object import CodeObject

_FAILING = {None: (), "error": ("error",), "warning": ("error", "warning")}
_TEXT_COLUMNS = "severity code kernel field message"
_CODE_COLUMNS = "severity code kernel field address line message"
_NO_CODE = "; the instructions were not checked (--code does that)"


@click.command()
@options.source
@options.target
@options.function
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning"]),
    help="Exit with status 1 if there is a finding of this severity or worse.",
)
@click.option("--code", is_flag=True, help="Check the instructions too: waits, hazards, registers.")
@click.option(
    "--sarif", is_flag=True, help="Print SARIF for a code-scanning service, as -o X.sarif does."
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
    code: bool,
    sarif: bool,
    lds: int | None,
    jobs: int,
    form: str | None,
    output: str | None,
) -> int:
    """Check kernel descriptors against the rules, the metadata and the code."""
    if sarif and form:
        raise click.UsageError(f"--sarif and --{form} exclude each other")
    selection = objects.Selection(source, target, function, jobs)
    results = list(selection.map(partial(_findings, function=function, lds=lds, code=code)))
    parts = [records for records, _ in results]
    rows = [row for records in parts for row in records.rows]
    totals = Counter(row["severity"] for row in rows)
    noun = "function" if code else "kernel"
    kernels = sum(number for _, number in results)
    if sarif or (not form and (output or "").lower().endswith(".sarif")):
        from gfxflow import __version__
        from gfxflow.view import sarif as report

        with writing(output) as write:
            write(report.sarif(rows, __version__, selection.failures))
    elif form:
        print_table(Records(parts[0].columns, rows), form, output)
    else:
        with writing(output) as write:
            for records in (records for records in parts if records.rows):
                first = records.rows[0]
                write(f"{printable(first['source'])}: {first['target']}\n")
                write(
                    as_text(
                        records,
                        _CODE_COLUMNS if code else _TEXT_COLUMNS,
                        colour=is_terminal(output),
                        indent="  ",
                    )
                )
            found = ", ".join(count(totals[name], name) for name in ("error", "warning", "note"))
            checked = f"{count(kernels, noun)} of {count(selection.done, 'code object')}"
            write(f"{found} in {checked}{'' if code else _NO_CODE}\n")
    failed = any(totals[name] for name in _FAILING[fail_on])
    if fail_on and not failed:
        selection.require(kernels, noun)
    if code and fail_on:
        lost = [row for row in rows if row["code"] == NOT_CHECKED and row["address"] is None]
        failed |= fails_on_gaps([f"{row['source']}: {row['message']}" for row in lost], True)
    return selection.status or GATE_FAILED * failed


def _findings(
    obj: CodeObject, function: str | None, lds: int | None, code: bool
) -> tuple[Records, int]:
    """Return an object's findings, and how many kernels or functions were checked."""
    from gfxflow.api.findings import finding_records, selected

    records = with_place(partial(finding_records, wanted=function, lds=lds, code=code), obj)
    return records, len(selected(obj, function, code))
