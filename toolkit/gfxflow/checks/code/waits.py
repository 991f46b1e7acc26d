"""`missing-wait`: an instruction that runs into a load."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from gfxflow.checks.code.loads import (
    FROM_CALLER,
    LDS_CONTENTS,
    WRITE_BACK,
    Collision,
    Flavour,
    Loads,
)
from gfxflow.checks.code.mistakes import Mistake
from gfxflow.checks.code.region import Region
from gfxflow.errors import Severity
from gfxflow.isa.waits import wait_text
from gfxflow.machine import registers as reg
from gfxflow.machine.register_names import format_set

MISSING_WAIT = "missing-wait"


def missing_waits(region: Region, entries: list[int]) -> Iterator[Mistake]:
    loads = Loads(region, entries)
    by_use: dict[tuple[int, Severity], list[Collision]] = defaultdict(list)
    in_queues: dict[tuple[int, Flavour], dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for (use, queue, flavour, _), registers in loads.collisions.items():
        in_queues[use, flavour][queue] |= registers
    warned = set()
    for collision in sorted(
        loads.collisions, key=lambda each: (each.use, each.younger, each.queue)
    ):
        use, queue, flavour, _ = collision
        registers, severity = loads.collisions[collision], Severity.ERROR
        if flavour == FROM_CALLER:
            severity = Severity.NOTE
        elif registers == LDS_CONTENTS:
            # Code that fills one buffer while it reads another does this all the time.
            if (key := (region.layout.function_at(region.address(use)), queue)) in warned:
                continue
            warned.add(key)
            severity = Severity.WARNING
        elif registers == WRITE_BACK or (flavour.is_flat and len(in_queues[use, flavour]) == 1):
            severity = Severity.WARNING
        by_use[use, severity].append(collision)
    for (use, severity), collisions in by_use.items():
        yield Mistake(
            use, MISSING_WAIT, severity, partial(_message, region, loads, severity, collisions)
        )


def _message(region: Region, loads: Loads, severity: Severity, collisions: list[Collision]) -> str:
    """The first collision needs the strictest wait."""
    counts = {loads.queues[each.queue].counter: each.younger for each in reversed(collisions)}
    use, queue, flavour, younger = collisions[0]
    registers, case = loads.collisions[collisions[0]], region.cases[use]
    lead, wait = f"`{region.text(use)}`", wait_text(counts, region.traits)
    if flavour == FROM_CALLER:
        names = format_set(registers)
        return f"{lead} uses {names}, which its caller may still be loading; it needs {wait}"
    load = next(
        at
        for at, *alike in loads.behind(use, queue)
        if alike == [flavour, younger] and loads.loaded[region.cases[at]] & registers
    )
    other, registers = region.named(load), registers & loads.loaded[region.cases[load]]
    if registers == LDS_CONTENTS:
        fault = f"reads LDS while {other} may still be writing there"
        return f"{lead} {fault}; if they share bytes, it needs {wait}"
    if registers == WRITE_BACK:
        return (
            f"{lead} may overtake the write-back of {other}; if it releases data, it needs {wait}"
        )
    names = format_set(registers & reg.EVERYTHING)
    verb = "reads" if region.reads[case] & registers else "overwrites"
    verb = verb if (region.reads[case] | region.writes[case]) & registers else "returns"
    unless = "" if severity is Severity.ERROR else "unless the address rules that memory out, "
    return f"{lead} {verb} {names} while the load {other} may be in flight; {unless}it needs {wait}"
