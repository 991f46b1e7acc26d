from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from gfxflow.api.records import Records
from gfxflow.cli import options
from gfxflow.cli.objects import Selection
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
@options.formats
@options.output
def command(
    source: str,
    target: str | None,
    function: str | None,
    explain: str | None,
    fail_on: str | None,
    form: str | None,
    output: str | None,
) -> int:
    """Prove where each call, return and indirect jump can go."""
    if explain is None:
        status, verdicts = _report(Selection(source, target, function), form, output)
    else:
        from gfxflow.api.binary import load
        from gfxflow.api.selection import parse_address

        address = parse_address(explain, source)
        proof = load(source, target, address if function is None else function).proof()
        _explain(proof, address, form, output)
        status, verdicts = 0, Counter([proof.verdict])
    return status or GATE_FAILED * any(verdicts[verdict] for verdict in _FAILING[fail_on])


def _report(selection: Selection, form: str | None, output: str | None) -> tuple[int, Counter[str]]:
    verdicts: Counter[str] = Counter()
    colour = is_terminal(output)

    def prove(obj: CodeObject) -> tuple[Proof, Records, Records]:
        proof = obj.proof()
        tables = [proof._sites, proof._problems]
        if selection.function is not None:
            names = {function.name for function in obj._matches(selection.function)}
            tables = [Records(c, [r for r in rows if r["function"] in names]) for c, rows in tables]
        verdicts[proof.verdict] += 1
        return proof, tables[0], tables[1]

    with writing(output) as write:
        if form == "json":
            write(as_json(_record(*result) for result in selection.map(prove)))
        elif form == "csv":
            rows: list[dict[str, Any]] = []
            for proof, sites, _ in selection.map(prove):
                rows += [{**_place(proof), **site} for site in sites.rows]
            write(as_csv(Records(["source", "target", *sites.columns], rows)))
        else:
            for proof, sites, problems in selection.map(prove):
                where = printable(proof._owner.source)
                write(f"{where}: {tinted(proof.verdict, colour)}: {proof._summary()}\n")
                worded = [{**row, "confirmed": _YES_OR_NO[row["confirmed"]]} for row in sites.rows]
                for records, columns in (
                    (sites._replace(rows=worded), _TEXT_COLUMNS),
                    (problems, ""),
                ):
                    if records.rows:
                        write(as_text(records, columns, colour=colour, indent="  "))
            if verdicts.total() > 1:
                split = ", ".join(f"{number:,} {name}" for name, number in verdicts.most_common())
                write(f"{count(verdicts.total(), 'code object')}: {split}\n")
    return selection.status, verdicts


def _place(proof: Proof) -> dict[str, Any]:
    return {"source": proof._owner.source, "target": proof._owner.target}


def _record(proof: Proof, sites: Records, problems: Records) -> dict[str, Any]:
    tables = {"sites": sites.rows, "problems": problems.rows, "protected": proof.protected}
    return {**_place(proof), "verdict": proof.verdict, **tables}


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
