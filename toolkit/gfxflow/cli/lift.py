from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from statistics import median
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from gfxflow.api.records import Records
from gfxflow.cli import names, objects, options
from gfxflow.cli.folders import write_each
from gfxflow.cli.output import BAD_INPUT, as_text, is_terminal, print_table, warn, writing
from gfxflow.view.text import count, printable

if TYPE_CHECKING:
    from gfxflow.api.code_object import CodeObject
    from gfxflow.raising.machines import Gpu


class _Outcome(NamedTuple):
    source: str
    data: bytes | None
    rows: Sequence[dict[str, Any]]


@click.command()
@options.source
@options.target
@options.function
@click.option("--to", metavar="TARGET", help="Compile the kernels again, for this GPU.")
@click.option(
    "--run", is_flag=True, help="Run each kernel and its original, and refuse a difference."
)
@click.option("-o", "--output", metavar="OUT", help="Write the IR, or the new code object, to OUT.")
@click.option("--singly", is_flag=True, help="Make OUT a folder, with a file for each new object.")
@objects.jobs
@names.wide
@options.formats
def command(
    source: str,
    target: str | None,
    function: str | None,
    to: str | None,
    run: bool,
    output: str | None,
    singly: bool,
    jobs: int,
    form: str | None,
) -> int:
    """Raise the code in SOURCE to LLVM IR, or retarget it to another GPU."""
    from gfxflow.api.lifting import LIFT_COLUMNS
    from gfxflow.files import atomic_write, refuse_input
    from gfxflow.raising.machines import gpu_named

    if to is None:
        if run or singly or form:
            raise click.UsageError("--run, --singly, --json and --csv go with --to")
        return _print_ir(source, target, function, output)
    if output in ("", "-") or (singly and not output):
        raise click.UsageError("give a file or a folder with -o")
    gpu, selection = gpu_named(to), objects.Selection(source, target, function, jobs)
    if output:
        refuse_input(output)
    if output and not singly:
        selection.binary._only(function)
    outcomes = list(selection.map(partial(_retargeted, function=function, gpu=gpu, run=run)))
    made = {each.source: each.data for each in outcomes if each.data}
    if output and singly:
        write_each(selection.binary, made, output)
    elif output and made:
        with atomic_write(output) as stream:
            stream.write(*made.values())
    rows = [row for each in outcomes for row in each.rows]
    if form:
        print_table(Records(["source", "target", *LIFT_COLUMNS.split()], rows), form, None)
    else:
        with writing(None) as write:
            write(_report(outcomes, str(gpu.target), run))
    if not rows:
        raise selection.binary._refusal("holds no kernel")
    if output and not made:
        warn(f"{output} is not written, since no kernel was taken")
    return BAD_INPUT if any(row["reason"] for row in rows) else selection.status


def _print_ir(source: str, target: str | None, function: str | None, output: str | None) -> int:
    from gfxflow.api.binary import Binary
    from gfxflow.api.lifting import lift_error, lift_what_can_be

    obj = Binary(source, target)._only(function)
    text, carried = lift_what_can_be(obj, None if function is None else obj._matches(function))
    refused = [lift_error(obj, each.name, each.refusal) for each in carried if each.refusal]
    if len(refused) < len(carried):
        with writing(output) as write:
            write(text)
    for error in refused:
        warn(str(error))
    return BAD_INPUT if refused else 0


def _retargeted(obj: CodeObject, function: str | None, gpu: Gpu, run: bool) -> _Outcome:
    from gfxflow.api.jobs import with_place
    from gfxflow.api.lifting import lift_records, retarget_what_can_be

    chosen = None if function is None else obj._matches(function)
    image, carried = retarget_what_can_be(obj, chosen, gpu, runs=run)
    records = with_place(partial(lift_records, carried=carried, image=image), obj)
    return _Outcome(obj.source, image.data if image else None, [dict(row) for row in records.rows])


def _report(outcomes: Sequence[_Outcome], to: str, has_run: bool) -> str:
    table, lines = partial(as_text, colour=is_terminal(None), indent="  "), []
    for outcome in outcomes:
        refused = [row for row in outcome.rows if row["reason"]]
        idle = [row for row in outcome.rows if row["runs"] == 0 and not row["reason"]]
        for rows, verb, columns in (
            (refused, "refused", "kernel reason address instruction cause"),
            (idle, "not run", "kernel outcome"),
        ):
            if rows:
                lines.append(f"{printable(outcome.source)}: {count(len(rows), 'kernel')} {verb}\n")
                lines.append(table(Records([], rows), columns))
    rows = [row for outcome in outcomes for row in outcome.rows]
    taken = [row for row in rows if not row["reason"]]
    parts = [f"{len(taken):,} of {count(len(rows), 'kernel')} retargeted to {to}"]
    if taken:
        growth = median(row["new_size"] / row["old_size"] for row in taken)
        parts.append(f"at a median of {growth:.1f} times the size")
    if has_run:
        parts.append(f"and runs agree for {sum(bool(row['runs']) for row in taken):,}")
    return "".join([*lines, ", ".join(parts), "\n"])
