from __future__ import annotations

from collections import Counter
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from gfxflow.api.records import Records
from gfxflow.cli import names, objects, options
from gfxflow.cli.output import (
    GATE_FAILED,
    as_csv,
    as_json,
    as_text,
    is_terminal,
    tinted,
    writing,
)
from gfxflow.view.text import count, printable

if TYPE_CHECKING:
    from gfxflow.api.code_object import CodeObject
    from gfxflow.api.proof import Proof

_FAILING = {None: (), "unresolved": ("unresolved",), "assumed": ("assumed", "unresolved")}
_YES_OR_NO = {True: "yes", False: "no"}
_TEXT_COLUMNS = (
    "address function kind verdict confirmed targets external assumptions reason blocker"
)


class _Proved(NamedTuple):
    """What is printed of one object's proof. A worker can send it, which it cannot a `Proof`."""

    place: dict[str, Any]
    verdict: str
    summary: str
    sites: Records
    problems: Records
    protected: tuple[int, ...]
    instructions: int


@click.command()
@options.source
@options.target
@options.function
@click.option("--explain", metavar="ADDRESS", help="Give one site's evidence; with -o, draw it.")
@click.option(
    "--fail-on",
    type=click.Choice(["unresolved", "assumed"]),
    help="Exit with status 1 if an object's verdict is this or weaker.",
)
@objects.jobs
@names.wide
@options.formats
@options.output
def command(
    source: str,
    target: str | None,
    function: str | None,
    explain: str | None,
    fail_on: str | None,
    jobs: int,
    form: str | None,
    output: str | None,
) -> int:
    """Prove where each call, return and indirect jump can go."""
    if explain is None:
        selection = objects.Selection(source, target, function, jobs)
        verdicts, instructions = _report(selection, form, output)
        if fail_on:
            selection.require(instructions, "instruction")
        status = selection.status
    else:
        from gfxflow.api.binary import load
        from gfxflow.api.selection import parse_address

        address = parse_address(explain, source)
        proof = load(source, target, address if function is None else function).proof()
        _explain(proof, address, form, output)
        status, verdicts = 0, Counter([proof.verdict])
    return status or GATE_FAILED * any(verdicts[verdict] for verdict in _FAILING[fail_on])


def _report(
    selection: objects.Selection, form: str | None, output: str | None
) -> tuple[Counter[str], int]:
    """Print each proof. Return the verdicts, and how many instructions they cover."""
    verdicts: Counter[str] = Counter()
    colour, instructions = is_terminal(output), 0
    work = partial(_prove, function=selection.function, with_protected=form == "json")
    kept: list[_Proved] = []
    with writing(output) as write:
        for proved in selection.map(work, prints=not (form or output)):
            verdicts[proved.verdict] += 1
            instructions += proved.instructions
            if form:
                kept.append(proved)
            else:
                write(_text(proved, colour))
        if form == "json":
            write(as_json(map(_record, kept)))
        elif form == "csv":
            rows = [{**proved.place, **site} for proved in kept for site in proved.sites.rows]
            write(as_csv(Records(["source", "target", *kept[0].sites.columns], rows)))
        elif verdicts.total() > 1:
            split = ", ".join(f"{number:,} {name}" for name, number in verdicts.most_common())
            write(f"{count(verdicts.total(), 'code object')}: {split}\n")
    return verdicts, instructions


def _prove(obj: CodeObject, function: str | None, with_protected: bool) -> _Proved:
    proof = obj.proof()
    tables = [proof._sites, proof._problems]
    if function is not None:
        kept = {each.name for each in obj._matches(function)}
        tables = [Records(c, [r for r in rows if r["function"] in kept]) for c, rows in tables]
    (sites, problems), size = tables, len(obj._program.instructions)
    protected = proof.protected if with_protected else ()
    return _Proved(_place(proof), proof.verdict, proof._summary(), sites, problems, protected, size)


def _text(proved: _Proved, colour: bool) -> str:
    where = printable(proved.place["source"])
    text = f"{where}: {tinted(proved.verdict, colour)}: {proved.summary}\n"
    worded = [{**row, "confirmed": _YES_OR_NO[row["confirmed"]]} for row in proved.sites.rows]
    tables = (proved.sites._replace(rows=worded), _TEXT_COLUMNS), (proved.problems, "")
    return text + "".join(
        as_text(records, columns, colour=colour, indent="  ")
        for records, columns in tables
        if records.rows
    )


def _place(proof: Proof) -> dict[str, Any]:
    return {"source": proof._owner.source, "target": proof._owner.target}


def _record(proved: _Proved) -> dict[str, Any]:
    tables = {"sites": proved.sites.rows, "problems": proved.problems.rows}
    return {**proved.place, "verdict": proved.verdict, **tables, "protected": proved.protected}


def _explain(proof: Proof, address: int, form: str | None, output: str | None) -> None:
    explanation = proof.explain(address)
    columns = ["address", "role", "text", "values"]
    steps = [{name: data.get(name) for name in columns} for data in explanation._steps()]
    if output not in (None, "-") and not form:
        explanation.save(str(output))
        output = None
    with writing(output) as write:
        if form == "json":
            site = next(row for row in proof._sites.rows if row["address"] == address)
            evidence = {"sentences": explanation.sentences, "steps": steps}
            write(as_json([{**_place(proof), **site, **evidence}]))
        elif form == "csv":
            write(as_csv(Records(columns, steps)))
        else:
            table = as_text(Records(columns, steps), colour=is_terminal(None), indent="  ")
            write(f"{explanation}\n\n{table}")
