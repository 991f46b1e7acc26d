from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from gfxflow.api.records import Records
from gfxflow.cli import names, objects, options
from gfxflow.cli.output import (
    BAD_INPUT,
    GATE_FAILED,
    as_text,
    is_terminal,
    print_table,
    warn,
    writing,
)
from gfxflow.view.text import count, listed, printable

if TYPE_CHECKING:
    from gfxflow.api.binary import Binary
    from gfxflow.api.code_object import CodeObject
    from gfxflow.cli.conditions import RowCondition

Row = Mapping[str, Any]

_MOST_NAMED = 3
# What a terminal has room for; --json and --csv give every column.
_TEXT_COLUMNS = "sgprs vgprs used granted agprs spills lds dynamic_lds scratch occupancy limit"
# Its short headings, which a condition or an order may use too.
_SHORT = {"used": "vgprs_used", "granted": "vgprs_granted", "limit": "occupancy_limit"}
_LOWEST_FIRST = ("occupancy", "address")


@click.command()
@options.source
@options.target
@options.function
@click.option("--where", metavar="CONDITION", help="Only these kernels: 'vgprs > 64 and lds == 0'.")
@click.option(
    "--sort",
    metavar="COLUMNS",
    help="Sort by these, with commas between, the worst first. Add :asc or :desc to choose.",
)
@click.option("--top", type=click.IntRange(0), metavar="N", help="Only the first N rows.")
@click.option(
    "--fail-if",
    metavar="CONDITION",
    multiple=True,
    help="Exit with status 1 if this holds for a kernel, such as 'spills > 0'.",
)
@click.option(
    "--show",
    type=click.Choice(["resources", "arguments", "descriptors", "directives"]),
    default="resources",
    help="What to show of each kernel; resources by default.",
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
    where: str | None,
    sort: str | None,
    top: int | None,
    fail_if: tuple[str, ...],
    show: str,
    lds: int | None,
    jobs: int,
    form: str | None,
    output: str | None,
) -> int:
    """List the kernels in SOURCE, with their registers, spills and occupancy."""
    from gfxflow.api.kernels import kernel_columns, placed_kernels
    from gfxflow.cli.conditions import RowCondition, in_order, sort_keys

    if show != "resources":
        if fail_if or any(given is not None for given in (where, sort, top, lds)):
            raise click.UsageError("--where, --sort, --top, --fail-if and --lds need the resources")
        if show == "directives" and form:
            raise click.UsageError(f"directives are text; use --show descriptors with --{form}")
        return _details(objects.Selection(source, target, function, jobs), show, form, output)

    columns = {"source": str, "target": str, **kernel_columns()}
    kinds = columns | {short: columns[column] for short, column in _SHORT.items()}
    wanted = RowCondition("true" if where is None else where, kinds)
    gates = [RowCondition(text, kinds) for text in fail_if]
    largest_first = {c: kind is int and c not in _LOWEST_FIRST for c, kind in kinds.items()}
    keys = [] if sort is None else sort_keys(sort, largest_first)

    selection = objects.Selection(source, target, function, jobs)
    rows: list[Row] = []
    for records, faults in selection.map(partial(placed_kernels, wanted=function, lds=lds)):
        rows += ({**row, **{s: row[c] for s, c in _SHORT.items()}} for row in records.rows)
        for fault in faults:
            warn(fault)
            selection.status |= BAD_INPUT * bool(gates)
    verdicts = list(map(wanted, rows))
    kept = [row for row, verdict in zip(rows, verdicts, strict=True) if verdict]
    shown = in_order(kept, keys)[:top]
    if form:
        plain = [{column: row[column] for column in columns} for row in shown]
        print_table(Records(list(columns), plain), form, output)
    else:
        asked = [c for condition in (wanted, *gates) for c in condition.columns]
        asked += [key.column for key in keys]
        total = f"{count(len(rows), 'kernel')} in {count(selection.done, 'code object')}"
        total += f" for {targets[0]}" if len(targets := selection.binary.targets) == 1 else ""
        with writing(output) as write:
            write(_table(shown, asked, selection.binary, is_terminal(output)))
            first = f"the first {len(shown):,} of " * (len(shown) < len(kept))
            write(first + f"{len(kept):,} that match, of " * (where is not None) + f"{total}\n")
    if open_rows := verdicts.count(None):
        warn(f"--where leaves out {count(open_rows, 'kernel')} for which it depends on a null")
    if not gates:
        return selection.status
    judged = len(rows) - verdicts.count(False)
    selection.require(judged, "kernel that --where keeps" if rows else "kernel")
    statuses = {_judge(gate, wanted, rows) for gate in gates}
    return selection.status or (GATE_FAILED if GATE_FAILED in statuses else max(statuses))


def _judge(gate: RowCondition, wanted: RowCondition, rows: Sequence[Row]) -> int:
    """Report on a gate, and return its status. A null that could hide a failure is no pass."""
    failing: list[Row] = []
    undecided: list[Row] = []
    for row in rows:
        verdicts = wanted(row), gate(row)
        if False not in verdicts:
            (undecided if None in verdicts else failing).append(row)
    if failing:
        warn(f"{gate.text} holds for {_named(failing)}")
    if undecided:
        used = dict.fromkeys([*gate.columns, *wanted.columns])
        nulls = [column for column in used if any(row[column] is None for row in undecided)]
        cause = f"{' or '.join(nulls)} is null" if nulls else "the arithmetic has no result"
        advice = f"; --where '{nulls[0]} is not null' leaves those out" if nulls else ""
        warn(f"{gate.text} cannot be judged, as {cause}, for {_named(undecided)}{advice}")
    return GATE_FAILED if failing else BAD_INPUT * bool(undecided)


def _named(rows: Sequence[Row]) -> str:
    first = rows[: _MOST_NAMED + 1]
    labels = names.fitted([row["demangled"] for row in first])
    texts = [f"{label} on {row['target']}" for label, row in zip(labels, first, strict=True)]
    texts += [""] * (len(rows) - len(first))
    return f"{count(len(rows), 'kernel')}: {listed(texts, _MOST_NAMED, '; ')}"


def _table(kernels: Sequence[Row], asked: Sequence[str], binary: Binary, colour: bool) -> str:
    """Show the usual columns where they tell something, and those that the options name."""
    if not kernels:
        return ""
    rows, note = names.placed(kernels, binary)
    labels = names.fitted([row["demangled"] for row in rows])
    place = ["target"] * (len(binary.targets) > 1) + ["address"] * (len(binary) == 1)
    has_agprs = any(row["agprs"] for row in rows)
    usual = [column for column in _TEXT_COLUMNS.split() if column != "agprs" or has_agprs]
    shown = {"name", "demangled", "source", *_SHORT.values()}
    columns = dict.fromkeys([*place, *usual, *(column for column in asked if column not in shown)])
    for row, label in zip(rows, labels, strict=True):
        spills = [f"{n}{file}" for file in "sv" if (n := row[f"{file}gpr_spills"])]
        row.update(name=label, spills=" ".join(spills) or "0" * (row["spills"] is not None))
    headings = [*columns, "name", "source"]
    return as_text(Records(headings, rows), colour=colour) + note


def _details(selection: objects.Selection, show: str, form: str | None, output: str | None) -> int:
    if form:
        make = partial(_detail_records, show=show, function=selection.function)
        print_table(objects.gathered(selection, make), form, output)
        return selection.status
    with writing(output) as write:
        work = partial(_detail, show=show, function=selection.function)
        for heading, body in selection.map(work, prints=not output):
            if isinstance(body, str):
                write(f"; {heading}{body}")
            else:
                table = as_text(body, colour=is_terminal(output), indent="  ")
                write(heading + table if body.rows else heading)
    return selection.status


def _detail_records(obj: CodeObject, show: str, function: str | None) -> Records:
    from gfxflow.api.kernels import argument_records, descriptor_records

    return (argument_records if show == "arguments" else descriptor_records)(obj, function)


def _detail(obj: CodeObject, show: str, function: str | None) -> tuple[str, Records | str]:
    from gfxflow.api.kernels import descriptors, directives

    held = count(len(descriptors(obj, function)), "kernel")
    heading = f"{printable(obj.source)}: {held} for {obj.target}\n"
    if show == "directives":
        return heading, directives(obj, function)
    return heading, _detail_records(obj, show, function)
