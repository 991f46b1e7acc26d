"""`hazard`: under xnack a page fault replays a whole run of loads, so their inputs must last."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from gfxflow.checks.code.mistakes import Mistake
from gfxflow.checks.code.region import Region
from gfxflow.checks.code.spacing import HAZARD
from gfxflow.errors import Severity
from gfxflow.isa.hazards.kinds import Kind
from gfxflow.isa.hazards.rules import REPLAYS
from gfxflow.isa.hazards.table import hazard_table
from gfxflow.machine.register_names import format_set

_SHORT_RUN = 5  # LLVM looks no further back
_REMEDY = "another kind of instruction, as under xnack a page fault replays a whole run of loads"


def spoiled_replays(region: Region) -> Iterator[Mistake]:
    table = hazard_table(region.code.processor)
    features = region.layout.program.image.target.features
    for name, kind in REPLAYS.items():
        if not table.has(name) or "xnack-" in features:
            continue
        for first, second, registers in _occurrences(region, kind):
            is_sure = "xnack+" in features and second - first <= _SHORT_RUN and registers
            message = partial(_message, region, first, second, registers)
            yield Mistake(second, HAZARD, Severity.ERROR if is_sure else Severity.WARNING, message)


def _occurrences(region: Region, kind: Kind) -> Iterator[tuple[int, int, int]]:
    """Yield a run's start, the instruction that spoils it, and the sources that it overwrites.

    A store overwrites none, but may change what the run loads.
    """
    members = region.where(region.of_kind(kind))
    followed = members[:-1][np.diff(members) == 1]
    members = np.union1d(followed, followed + 1)
    cases = region.cases[members]
    is_load = ~region.of_kind(Kind.STORES | Kind.LOADS_TO_LDS)[cases]
    columns = (members, is_load, region.reads[cases], region.writes[cases])
    first, last, sources, results = 0, -2, 0, 0
    for index, loads, reads, writes in zip(*(each.tolist() for each in columns), strict=True):
        shared = (sources | reads) & (results | writes)
        if index != last + 1:
            first, sources, results = index, 0, 0
        elif results and (shared or not loads):
            yield first, index, shared if loads else 0
            first, sources, results = index, 0, 0
        last, sources, results = index, sources | reads, results | writes


def _message(region: Region, first: int, second: int, registers: int) -> str:
    fault = f"may change what {region.named(first)} loads"
    if registers:
        fault = (
            f"is in a run of loads, from {region.named(first)}, "
            f"that overwrites its own source {format_set(registers)}"
        )
    return f"`{region.text(second)}` {fault}; between them it needs {_REMEDY}"
