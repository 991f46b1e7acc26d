import click

from gfxflow.api.binary import Binary
from gfxflow.api.records import Records
from gfxflow.cli import names, objects, options
from gfxflow.cli.output import as_text, is_terminal, print_table, warn, writing
from gfxflow.machine.operations import Unit
from gfxflow.view.text import count, listed

_CALLEE_WIDTH = 40


@click.command()
@options.source
@options.target
@options.function
@click.option("--op", metavar="GLOB", help="Operations or mnemonics, such as '*mfma*'.")
@click.option("--calls", metavar="GLOB", help="Calls that may go to a function of this name.")
@click.option("--category", type=click.Choice([unit.value for unit in Unit]), help="Of this kind.")
@click.option("--in-loop", is_flag=True, help="Only inside loops.")
@click.option("-c", "--count", "counted", is_flag=True, help="A row a function, the most first.")
@objects.jobs
@names.wide
@options.formats
@options.output
def command(
    source: str,
    target: str | None,
    function: str | None,
    op: str | None,
    calls: str | None,
    category: str | None,
    in_loop: bool,
    counted: bool,
    jobs: int,
    form: str | None,
    output: str | None,
) -> int:
    """Find instructions by operation, category or callee."""
    from gfxflow.api.grep import InstructionSearch

    if op is None and calls is None and category is None and not in_loop:
        raise click.UsageError("say what to find, with --op, --calls, --category or --in-loop")
    selection = objects.Selection(source, target, function, jobs)
    search = InstructionSearch(op, calls, category, in_loop, function)
    if counted:  # by each object, so that millions of rows are never held
        records = objects.gathered(selection, search.counts)
        records = records._replace(rows=sorted(records.rows, key=lambda row: -row["count"]))
    else:
        records = objects.gathered(selection, search.records)
    if form:
        print_table(records, form, output)
        return selection.status
    total = sum(row.get("count", 1) for row in records.rows)
    functions = {(row["source"], row["function"]) for row in records.rows}
    found = f"{count(total, 'instruction')} in {count(len(functions), 'function')}"
    holders = len({source for source, _ in functions})
    with writing(output) as write:
        if records.rows:
            write(_table(records, selection.binary, is_terminal(output)))
        write(f"{found}, in {holders:,} of {count(selection.done, 'code object')}\n")
    for glob in filter(None, (op, calls)):
        if not total and "*" not in glob:
            warn(f"a glob must fit a whole name; for a part of one, write '*{glob}*'")
    return selection.status


def _table(records: Records, binary: Binary, colour: bool) -> str:
    from gfxflow.binary.names import demangle_all

    rows, note = names.placed(records.rows, binary)
    labels = names.fitted(demangle_all(row["function"] or "" for row in rows))
    symbols = sorted({name for row in rows for name in row.get("callees", ())})
    short = dict(zip(symbols, names.fitted(demangle_all(symbols), _CALLEE_WIDTH), strict=True))
    for row, label in zip(rows, labels, strict=True):
        callees = [short[name] for name in row.get("callees", ())]
        row.update(
            name=label, callees=listed(callees, len(callees) if names.is_wide() else 2, "; ")
        )
    found = "count" if "count" in records.columns else "address loop text callees"
    target = "target" if len(binary.targets) > 1 else ""
    return as_text(Records([], rows), f"{target} {found} name source", colour=colour) + note
