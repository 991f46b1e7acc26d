from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from gfxflow.api.records import Records
from gfxflow.cli import names, objects, options
from gfxflow.cli.folders import write_each
from gfxflow.cli.output import as_text, is_terminal, print_table, warn, writing
from gfxflow.errors import Error, UnsupportedError
from gfxflow.view.text import count, printable

if TYPE_CHECKING:
    from gfxflow.api.binary import Binary
    from gfxflow.api.code_object import CodeObject
    from gfxflow.patch.record import Patching
    from gfxflow.patch.rules import PatchRule
    from gfxflow.patch.trying import KernelTrial

_SITE_COLUMNS = "address rule route via trampoline registers counter function"
_MOST_ROWS = 20


class _Outcome(NamedTuple):
    source: str
    target: str
    data: bytes = b""
    patching: Patching | None = None
    rows: Sequence[dict[str, Any]] = ()
    trials: Sequence[KernelTrial] = ()


@click.command()
@options.source
@click.option(
    "--rules", metavar="RULES", required=True, help="A TOML file, split-ds-pairs or count-blocks."
)
@click.option("-o", "--output", metavar="OUT", help="Write the patched SOURCE to OUT.")
@click.option(
    "--singly", is_flag=True, help="Make OUT a folder, with a file for each patched object."
)
@click.option("--dry-run", is_flag=True, help="Patch and check, list the sites, and write nothing.")
@click.option(
    "--run", is_flag=True, help="Run the kernels before and after, and refuse a difference."
)
@click.option("--route", type=click.Choice(["near", "far", "island"]), help="Force this route.")
@options.target
@objects.jobs
@names.wide
@options.formats
def command(
    source: str,
    rules: str,
    output: str | None,
    singly: bool,
    dry_run: bool,
    run: bool,
    route: str | None,
    target: str | None,
    jobs: int,
    form: str | None,
) -> int:
    """Patch the code in SOURCE by rules, check the result, and write a new file."""
    from gfxflow.api.patching import PATCH_COLUMNS
    from gfxflow.files import refuse_input
    from gfxflow.patch.rules import load_rules

    if not dry_run and output in (None, "", "-"):
        raise click.UsageError("give a file with -o, or --dry-run")
    loaded = load_rules(rules)
    if output:
        refuse_input(output)
    selection = objects.Selection(source, target, None, jobs)
    outcomes = list(selection.map(partial(_patched, rules=loaded, route=route, run=run)))
    patched = [outcome for outcome in outcomes if outcome.patching]
    is_withheld = bool(selection.status) and not singly
    if output and singly and not dry_run:
        write_each(selection.binary, {each.source: each.data for each in patched}, output)
    elif output and not (singly or is_withheld):
        _write(selection.binary, patched, output, dry_run)
    if form:
        rows = [row for outcome in patched for row in outcome.rows]
        print_table(Records(["source", "target", *PATCH_COLUMNS], rows), form, None)
    else:
        with writing(None) as write:
            for outcome in patched:
                write(_report(outcome, dry_run))
            untouched, refused = len(outcomes) - len(patched), len(selection.failures)
            write(f"{len(patched):,} patched, {untouched:,} untouched, {refused:,} refused\n")
    if is_withheld and not dry_run:
        warn(f"{output} is not written; --singly writes the objects that could be patched")
    elif not (patched or selection.status):
        warn(f"warning: {rules} has nothing to patch in {source}, or has been applied to it")
    return selection.status


def _patched(obj: CodeObject, rules: Sequence[PatchRule], route: str | None, run: bool) -> _Outcome:
    import warnings

    from gfxflow.api.jobs import with_place
    from gfxflow.api.kernels import dynamic_lds
    from gfxflow.api.patching import original_of, patch_by_rules, patch_records
    from gfxflow.patch.record import patchings_of

    with warnings.catch_warnings(action="ignore"):  # the report tells of lost occupancy
        new = patch_by_rules(obj, rules, route)
    if new is obj:
        return _Outcome(obj.source, obj.target)
    trials = []
    if run:
        from gfxflow.patch.trying import try_kernels

        trials = list(try_kernels(original_of(obj), new._layout, dynamic_lds(obj, None)))
    rows = [dict(row) for row in with_place(partial(patch_records, first=-1), new).rows]
    return _Outcome(obj.source, obj.target, new.data, patchings_of(new._image)[-1], rows, trials)


def _write(binary: Binary, patched: Sequence[_Outcome], output: str, dry_run: bool) -> None:
    from gfxflow.api.binary import locate
    from gfxflow.binary.containers.walk import SEPARATOR
    from gfxflow.binary.records import located
    from gfxflow.binary.repacking.repack import repacking
    from gfxflow.files import atomic_write

    place, first = os.fsdecode(locate(binary.source)[0]), binary._code[0]
    changes = {
        tuple(each.source.removeprefix(binary.source).split(SEPARATOR)[1:]): each.data
        for each in patched
    }
    try:
        with located(binary.source):
            if first.assembly and not os.path.isdir(place):
                data = patched[0].data if patched else first.read()
            else:
                data = repacking(place, changes)()
    except UnsupportedError as error:
        raise Error(f"{error}; --singly writes each patched object to a file of its own") from None
    if not dry_run:
        with atomic_write(output) as stream:
            stream.write(data)
            if os.path.isfile(place) and os.access(place, os.X_OK) and stream.seekable():
                os.chmod(stream.name, (mode := os.stat(stream.name).st_mode) | (mode & 0o444) >> 2)


def _report(outcome: _Outcome, lists_sites: bool) -> str:
    from gfxflow.patch.record import RaisedRow

    patching = outcome.patching
    assert patching
    table = partial(as_text, colour=is_terminal(None), indent="  ")
    routes = ", ".join(
        f"{n:,} {r}" for r, n in sorted(Counter(r.route for r in patching.rows).items())
    )
    lines = [f"{printable(outcome.source)}: {count(len(patching.rows), 'site')} ({routes})\n"]
    if lists_sites:
        lines.append(table(Records([], outcome.rows), _SITE_COLUMNS))
    if patching.assumptions:
        lines.append(f"  it assumes {', '.join(patching.assumptions)}\n")
    if patching.variable:
        lines.append(f"  its counters are in the device variable {patching.variable}\n")
    if patching.raised:
        lost = patching.lost
        raised = count(len(patching.raised), "kernel")
        lines.append(f"  more registers for {raised}, less occupancy for {len(lost):,}\n")
        if lost:
            lines.append(table(Records.of(" ".join(RaisedRow._fields), lost[:_MOST_ROWS])))
    if outcome.trials:
        idle = [trial for trial in outcome.trials if not trial.runs]
        ran = f"{len(outcome.trials) - len(idle):,} of {count(len(outcome.trials), 'kernel')}"
        lines.append(f"  runs agree for {ran}\n")
        if idle:
            lines.append(
                table(Records.of("kernel runs outcome", idle[:_MOST_ROWS]), "kernel outcome")
            )
    return "".join(lines)
