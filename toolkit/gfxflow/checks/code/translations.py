"""`missing-wait` on gfx1250's xcnt: a source is overwritten while its access may still fault."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from gfxflow.checks.code.mistakes import Mistake
from gfxflow.checks.code.region import Region
from gfxflow.checks.code.waits import MISSING_WAIT
from gfxflow.errors import Severity
from gfxflow.isa.hazards.kinds import Kind
from gfxflow.isa.waits import counted_by, counter_limits, wait_text
from gfxflow.machine import registers as reg
from gfxflow.machine.operations import Counter
from gfxflow.machine.register_names import format_set

_VECTOR, _SCALAR = Kind.VMEM.value, Kind.SMEM.value
_DRAINS = (Kind.CONTROL | Kind.DRAINS_TRANSLATIONS).value
_NO_STORE = (Kind.SMEM | Kind.COUNTS_LOAD | Kind.COUNTS_ASYNC | Kind.COUNTS_TENSOR).value
_PROTECTED = reg.SGPRS | reg.VECTORS | reg.EXEC | reg.VCC


class _Access(NamedTuple):
    at: int
    sources: int
    is_load: bool
    is_store: bool


def overwritten_sources(region: Region) -> Iterator[Mistake]:
    """Every branch drains the counter, so it is enough to go through the code in order."""
    limits = counter_limits(region.traits)
    names = {kind: name for name in limits for kind in counted_by(name, region.traits)}
    if (own := names.get(Counter.TRANSLATION)) is None:
        return
    kinds, reads, writes = region.kinds.tolist(), region.reads.tolist(), region.writes.tolist()
    pending: deque[_Access] = deque(maxlen=limits[own])
    unit = busy = 0
    finished = -1  # the accesses up to this one are probably translated
    for index, case in enumerate(region.cases.data):
        kind = kinds[case]
        if issued := kind & (_VECTOR | _SCALAR):
            if issued != unit:
                pending.clear()
            unit = issued
        if not pending or kind & _DRAINS:
            pending.clear()
            busy = 0
        elif pause := region.pauses.get(case):
            counts = {kind: pause.counts.get(name) for kind, name in names.items()}
            if counts[Counter.STORE] == 0:
                pending = deque((each for each in pending if not each.is_store), pending.maxlen)
            for _ in range(len(pending) - _left_after(pending, unit, counts)):
                pending.popleft()
            loads = [access.at for access in pending if access.is_load]
            if (allowed := counts[Counter.LOAD]) is not None and len(loads) > allowed:
                finished = max(finished, loads[-allowed - 1])
        elif writes[case] & busy and issued == _VECTOR:
            # It needs no wait. LLVM then takes the earlier access to be translated, too soon.
            finished = max([finished, *(a.at for a in pending if a.sources & writes[case])])
        elif writes[case] & busy:
            busy = 0
            for younger, access in enumerate(reversed(list(pending))):
                if shared := access.sources & writes[case]:
                    wait = wait_text({own: younger * (unit == _VECTOR)}, region.traits)
                    message = partial(_message, region, index, access.at, shared, wait)
                    if region.is_reachable[index]:
                        # Accesses are translated in order, though LLVM 22 does not rely on that.
                        severity = Severity.ERROR if access.at > finished else Severity.WARNING
                        yield Mistake(index, MISSING_WAIT, severity, message)
                    while len(pending) > younger:
                        pending.popleft()
                    break
                busy |= access.sources
        if issued and kind & (Kind.LOADS | Kind.STORES).value:
            sources = reads[case] & _PROTECTED & ~writes[case]
            is_load = bool(kind & Kind.COUNTS_LOAD.value)
            pending.append(_Access(index, sources, is_load, not kind & _NO_STORE))
            busy |= sources


def _left_after(pending: deque[_Access], unit: int, counts: dict[Counter, int | None]) -> int:
    """Return how many accesses a wait leaves. One that has finished has been translated too."""
    if unit == _SCALAR:
        return 0 if 0 in (counts[Counter.TRANSLATION], counts[Counter.SCALAR]) else len(pending)
    allowed = [len(pending), counts[Counter.TRANSLATION]]
    if all(access.is_load for access in pending):
        allowed.append(counts[Counter.LOAD])
    return min(count for count in allowed if count is not None)


def _message(region: Region, index: int, access: int, registers: int, wait: str) -> str:
    return (
        f"`{region.text(index)}` overwrites {format_set(registers)}, which "
        f"{region.named(access)} needs again if it faults; it needs {wait}"
    )
