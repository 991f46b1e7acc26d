from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING

import click

from gfxflow.api.records import Records
from gfxflow.cli import options
from gfxflow.cli.gates import fails_on_gaps
from gfxflow.cli.output import GATE_FAILED, print_table, warn, writing
from gfxflow.corpus.schema import OUTCOMES, Outcome, PatchOutcome
from gfxflow.errors import Severity
from gfxflow.view.text import count, printable

if TYPE_CHECKING:
    from gfxflow.corpus.store import Scan

_MOST_ERRORS_SHOWN = 10
_MOST_PACKAGES_SHOWN = 40


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@options.folder("The folder for the tables.")
@options.target
@click.option(
    "-j",
    "--jobs",
    metavar="N",
    type=click.IntRange(1),
    help="Analyse N objects at a time.  [default: one a core]",
)
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=float,
    help="Make an error of an object that takes longer; inf never does.  [default: 600]",
)
@click.option("--scheduler", metavar="ADDRESS", help="Analyse on this Dask scheduler's workers.")
@click.option("--verify", is_flag=True, help="Derive each site on networkx too, as prove does.")
@click.option("--code", is_flag=True, help="Check the instructions too, as check --code does.")
@click.option("--rules", metavar="RULES", help="Record whether these rules can patch each object.")
@click.option(
    "--fail-on",
    type=click.Choice(OUTCOMES[:0:-1]),
    help="Exit with status 1 if an object's outcome is this or worse, a PATH has no code, "
    "--code finds an error, or --rules are refused.",
)
@options.formats
def command(
    paths: tuple[str, ...],
    output: str,
    target: str | None,
    jobs: int | None,
    timeout: float | None,
    scheduler: str | None,
    verify: bool,
    code: bool,
    rules: str | None,
    fail_on: str | None,
    form: str | None,
) -> int:
    """Store Parquet tables of every code object in some files and folders.

    A scan that was stopped resumes when it is run again.
    """
    from gfxflow.api.scanning import extras_of, scan_into, tally
    from gfxflow.corpus.gaps import empty_inputs
    from gfxflow.corpus.scanning import DEFAULT_TIMEOUT
    from gfxflow.corpus.store import read_scan

    if scheduler is not None:
        import logging

        logging.disable()  # Dask's log would say again, at length, what the error says
    seconds = DEFAULT_TIMEOUT if timeout is None else timeout
    progress = scan_into(
        paths,
        output,
        jobs,
        seconds,
        scheduler,
        progress=True,
        extras=extras_of(verify, code, rules),
        target=target,
    )
    if progress.resumed:
        warn(f"resumed a scan that had analysed {count(progress.resumed, 'object')}")
    scan = read_scan(output)
    packages = _by_package(scan)
    severities = Counter(
        scan.table("findings", ["severity"])["severity"].to_pylist() if code else ()
    )
    patched = scan.manifest.get("patch_outcomes", {})
    if form or 1 < len(packages.rows) <= _MOST_PACKAGES_SHOWN:
        print_table(packages, form, None)
    if not form:
        counts = scan.manifest["counts"]
        files = f"{count(counts['files'], 'file')} read, {counts['passed_over']:,} passed over"
        with writing(None) as write:
            write(f"{printable(output)}: {tally(scan)}\n")
            write(f"{files}; {count(counts['distinct_objects'], 'distinct object')}\n")
            if verify:
                confirmed = scan.table("sites", ["confirmed"])["confirmed"].to_pylist()
                write(f"{sum(confirmed):,} of {count(len(confirmed), 'site')} confirmed\n")
            if code:
                found = (count(severities[each], each) for each in Severity)
                write(f"{', '.join(found)} in findings.parquet\n")
            if patched:
                write(f"{', '.join(f'{n:,} {outcome}' for outcome, n in patched.items())}\n")
            for name, sha256 in scan.manifest["sha256"].items():
                write(f"{name:<9} {sha256}\n")
    gaps = empty_inputs(scan) if packages.rows or fail_on else ["no AMD GPU code was found"]
    has_faults = severities[Severity.ERROR] or patched.get(PatchOutcome.REFUSED)
    if fails_on_gaps(gaps, is_gated=bool(fail_on)) or (fail_on and has_faults):
        return GATE_FAILED
    failing = OUTCOMES[OUTCOMES.index(fail_on) :] if fail_on else ()
    return GATE_FAILED * any(scan.manifest["outcomes"][outcome] for outcome in failing)


def _by_package(scan: Scan) -> Records:
    """Count the outcomes, and warn of the first errors."""
    packages: dict[str, Counter[str]] = defaultdict(Counter)
    errors = 0
    for batch in scan.table("objects", ["package", "outcome", "source", "message"]).to_batches():
        for package, outcome, source, message in zip(*batch.to_pydict().values(), strict=True):
            packages[package][outcome] += 1
            if outcome == Outcome.ERROR and (errors := errors + 1) <= _MOST_ERRORS_SHOWN:
                warn(f"{source}: {message}")
    if errors > _MOST_ERRORS_SHOWN:
        warn(f"and {count(errors - _MOST_ERRORS_SHOWN, 'more error')}, in objects.parquet")
    rows = [
        (name, packages[name].total(), *(packages[name][outcome] for outcome in OUTCOMES))
        for name in sorted(packages)
    ]
    return Records.of(f"package objects {' '.join(OUTCOMES)}", rows)
