from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from gfxflow.api.records import Records
from gfxflow.cli import options
from gfxflow.cli.objects import Selection
from gfxflow.cli.output import GATE_FAILED, print_table, writing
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
@options.formats
@options.output
def command(
    source: str,
    target: str | None,
    function: str | None,
    check: str | None,
    address: str | None,
    register: str | None,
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
        selection = Selection(source, target, function)

        def chains(obj: CodeObject) -> list[dict[str, Any]]:
            return [
                {"source": obj.source, "target": obj.target, "function": found.name, **row}
                for found in (obj._layout.functions if function is None else obj._matches(function))
                for row in chain_records(obj._function(found)._chains).rows
            ]

        rows = [row for found in selection.map(chains) for row in found]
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
