from __future__ import annotations

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from gfxflow.api.records import Records
from gfxflow.cli import names, objects, options
from gfxflow.cli.output import GATE_FAILED, print_table, writing
from gfxflow.collector import collector_paused
from gfxflow.view.text import printable

if TYPE_CHECKING:
    from gfxflow.api.code_object import CodeObject

_TEXT_COLUMNS = "function address register formula flag ignored inputs"


@click.command()
@options.source
@options.target
@options.function
@click.option(
    "--check",
    metavar="FORMULA",
    help="Compare a chain with a formula such as '(a | b) & c'. Exit with status 1 if they differ.",
)
@click.option("--address", metavar="ADDRESS", help="With --check, the chain that ends here.")
@click.option("--register", metavar="REGISTER", help="With --check, the chain that writes this.")
@objects.jobs
@names.wide
@options.formats
@options.output
def command(
    source: str,
    target: str | None,
    function: str | None,
    check: str | None,
    address: str | None,
    register: str | None,
    jobs: int,
    form: str | None,
    output: str | None,
) -> int:
    """Show chains of bitwise instructions as formulas, or check one against yours."""
    from gfxflow.api.binary import load
    from gfxflow.api.bitwise import chain_records
    from gfxflow.api.selection import parse_address

    if check is None:
        if address or register:
            raise click.UsageError("--address and --register need --check")
        selection = objects.Selection(source, target, function, jobs)
        rows = [row for part in selection.map(partial(_chains, function=function)) for row in part]
        columns = ["source", "target", "function", *chain_records([]).columns]
        several = "target " * (len({row["target"] for row in rows}) > 1)
        print_table(Records(columns, rows), form, output, several + _TEXT_COLUMNS)
        return selection.status

    wanted = function if address is None or function is not None else parse_address(address, source)
    obj = load(source, target, wanted)
    # The empty name matches every function, and so selects the only one or lists them all.
    result = obj.function("" if wanted is None else wanted).check_formula(check, address, register)
    if form:
        record = {"equal": bool(result), **asdict(result)}
        print_table(Records(list(record), [record]), form, output)
    else:
        with writing(output) as write:
            write(printable(repr(result)) + "\n")
    return GATE_FAILED * (not result)


def _chains(obj: CodeObject, function: str | None) -> list[dict[str, Any]]:
    from gfxflow.api.bitwise import chain_records
    from gfxflow.symbolic.chains import chains_of
    from gfxflow.symbolic.evaluation.outcome import Subject

    with collector_paused():
        functions = obj._layout.functions if function is None else obj._matches(function)
        found = chains_of([Subject(obj._layout, each) for each in functions], only_last=True)
        source, target = obj.source, obj.target
        return [
            {"source": source, "target": target, "function": each.name, **row}
            for each, ends in zip(functions, found, strict=True)
            for row in chain_records(ends).rows
        ]
