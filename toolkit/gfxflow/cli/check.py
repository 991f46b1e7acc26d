from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

import click

from gfxflow.api.records import Records
from gfxflow.cli import options
from gfxflow.cli.objects import Selection, gathered
from gfxflow.cli.output import GATE_FAILED, as_text, is_terminal, print_table, writing
from gfxflow.view.text import count, printable

if TYPE_CHECKING:
    from gfxflow.api.code_object import CodeObject

_FAILING = {None: (), "error": ("error",), "warning": ("error", "warning")}


@click.command()
@options.source
@options.target
@options.function
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning"]),
    help="Exit with status 1 if there is a finding of this severity or worse.",
)
@options.formats
@options.output
def command(
    source: str,
    target: str | None,
    function: str | None,
    fail_on: str | None,
    form: str | None,
    output: str | None,
) -> int:
    """Check kernel descriptors against the rules, the metadata and the code."""
    from gfxflow.api.kernels import descriptors, finding_records

    selection = Selection(source, target, function)
    totals: Counter[str] = Counter()

    def findings(obj: CodeObject) -> Records:
        records = finding_records(obj, function)
        totals.update(row["severity"] for row in records.rows)
        totals.update({"kernel": len(descriptors(obj, function)), "code object": 1})
        return records

    def text(obj: CodeObject) -> str:
        if not (records := findings(obj)).rows:
            return ""
        columns = "severity code kernel field message"
        table = as_text(records, columns, colour=is_terminal(output), indent="  ")
        return f"{printable(obj.source)}: {obj.target}\n{table}"

    if form:
        print_table(gathered(selection, findings), form, output)
    else:
        with writing(output) as write:
            for part in selection.map(text):
                write(part)
            found = ", ".join(count(totals[name], name) for name in ("error", "warning", "note"))
            checked = " of ".join(count(totals[name], name) for name in ("kernel", "code object"))
            write(f"{found} in {checked}\n")
    return selection.status or GATE_FAILED * any(totals[name] for name in _FAILING[fail_on])
