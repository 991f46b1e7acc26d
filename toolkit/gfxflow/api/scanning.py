"""What `gfxflow.scan` and the command share. The command does without pandas."""

import math
import os
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

from gfxflow.api.binary import locate
from gfxflow.corpus.inputs import find_inputs
from gfxflow.corpus.results import Extras
from gfxflow.corpus.scanning import Progress, run_scan
from gfxflow.corpus.store import Scan
from gfxflow.view.progress import progress_bar
from gfxflow.view.text import count, printable

Folder = str | os.PathLike[str]


def extras_of(verify: bool, code: bool, rules: Folder | None) -> Extras:
    if rules is None:
        return Extras(verify, code)
    from gfxflow.binary.assembler import zig
    from gfxflow.patch.rules import load_rules

    zig()  # says once that there is no assembler, rather than for each object
    return Extras(verify, code, load_rules(rules))


def scan_into(
    paths: Folder | Iterable[Folder],
    out: Folder,
    jobs: int | None,
    timeout: float | None,
    scheduler: Any,
    progress: bool,
    extras: Extras,
    target: str | None = None,
) -> Progress:
    places = []
    for path in [paths] if isinstance(paths, str | bytes | os.PathLike) else paths:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"scan takes paths, not {type(path).__name__}")
        place, name = locate(path)
        places.append((os.fsdecode(place), name))
    inputs, seconds = find_inputs(places), math.inf if timeout is None else timeout
    with progress_bar() if progress else nullcontext() as report:
        return run_scan(
            inputs,
            out,
            jobs=jobs,
            timeout=seconds,
            scheduler=scheduler,
            extras=extras,
            target=target,
            report=report,
        )


def tally(scan: Scan) -> str:
    """Return, say, "27 code objects: 26 proven, 1 error"."""
    split = ", ".join(f"{n:,} {outcome}" for outcome, n in scan.manifest["outcomes"].items() if n)
    objects = count(scan.manifest["counts"]["objects"], "code object")
    return printable(f"{objects}: {split}") if split else objects
