"""`hazard`: gfx11's results that are forwarded wrongly within a few VALU instructions."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from gfxflow.checks.code.following import follow
from gfxflow.checks.code.halves import OTHER_HALF, are_other_halves
from gfxflow.checks.code.mistakes import Mistake
from gfxflow.checks.code.region import Marks, Region
from gfxflow.checks.code.spacing import HAZARD
from gfxflow.errors import Severity
from gfxflow.isa.hazards import rules
from gfxflow.isa.hazards.kinds import Kind
from gfxflow.isa.hazards.table import hazard_table
from gfxflow.machine import registers as reg
from gfxflow.machine.register_names import format_set

_VALU, _SALU, _TRANSCENDENTAL = Kind.VALU.value, Kind.SALU.value, Kind.TRANSCENDENTAL.value
_WRITE_THEN_READ = rules.Touch.WRITES, rules.Touch.READS


class _Result(NamedTuple):
    """Registers that are still in the pipeline, and what has passed since they were written."""

    registers: int
    valus: int = 0
    transcendentals: int = 0
    exec_changed: bool = False
    partner: int = 0
    """What was written after that change. ``valus`` then counts from there."""


_Next = Callable[[_Result, int, int, int], list[_Result] | None]
"""What becomes of a result, given an instruction's kinds, reads and writes. None is the hazard."""


def _after_transcendental(result: _Result, kinds: int, reads: int, _: int) -> list[_Result] | None:
    if not kinds & _VALU:
        return [result]
    if reads & result.registers:
        return None
    valus, others = result.valus + 1, result.transcendentals + bool(kinds & _TRANSCENDENTAL)
    is_over = valus > rules.VALUS_AFTER_TRANSCENDENTAL or others > 1
    return [] if is_over else [_Result(result.registers, valus, others)]


def _across_exec(result: _Result, kinds: int, reads: int, writes: int) -> list[_Result] | None:
    if not kinds & _VALU:
        return [
            result._replace(exec_changed=True) if kinds & _SALU and writes & reg.EXEC else result
        ]
    if reads & result.registers and reads & result.partner:
        return None
    left, partner = result.registers & ~writes, result.partner & ~writes
    if not left or (result.partner and not partner):
        return []
    most = rules.VALUS_AFTER_EXEC_PAIR if result.partner else rules.VALUS_AROUND_EXEC
    older = result._replace(registers=left, partner=partner, valus=result.valus + 1)
    later = [older] * (result.valus < most)
    if result.exec_changed and not result.partner and writes & reg.VECTORS:
        later.append(_Result(left, 0, 0, True, writes & reg.VECTORS))
    return later


def forwarded_results(region: Region) -> Iterator[Mistake]:
    table = hazard_table(region.code.processor)
    if table.has(rules.TRANSCENDENTAL_IN_FLIGHT):
        starts = region.of_kind(Kind.TRANSCENDENTAL)[region.cases]
        why = f"or {rules.VALUS_AFTER_TRANSCENDENTAL + 1} VALU instructions"
        yield from _occurrences(region, starts, _after_transcendental, why)
    if table.has(rules.FORWARDING_ACROSS_EXEC):
        starts = region.of_kind(Kind.VALU)[region.cases] & (region.wave_sizes == 64)
        why = "as exec changed before its other source was written"
        yield from _occurrences(region, starts, _across_exec, why)


def _occurrences(region: Region, starts: Marks, after: _Next, why: str) -> Iterator[Mistake]:
    if not len(firsts := np.flatnonzero(starts & region.is_reachable)):
        return
    kinds, reads, writes = region.kinds.tolist(), region.reads.tolist(), region.writes.tolist()
    cures, cases, is_start = rules.EMPTIES_PIPELINE.value, region.cases.data, starts.data
    found: dict[int, tuple[bool, int, int]] = {}

    def step(block: int, results: Mapping[_Result, int]) -> Mapping[_Result, int]:
        start = region.starts.item(block)
        for index, case in enumerate(cases[start : region.stops.item(block)], start):
            if not (results or is_start[index]):
                continue
            left = {}
            for result, first in results.items() if not kinds[case] & cures else ():
                if (later := after(result, kinds[case], reads[case], writes[case])) is None:
                    shared = result.registers & reads[case]
                    if is_apart := are_other_halves(
                        region.at(first), _WRITE_THEN_READ, region.at(index), shared
                    ):
                        later = after(
                            result, kinds[case], reads[case] & ~shared, writes[case] & ~shared
                        )
                    entry = not is_apart, first, shared
                    found[index] = max(found.get(index, entry), entry)
                for each in later or ():
                    left[each] = first
            if is_start[index] and (registers := writes[case] & reg.VECTORS):
                left[_Result(registers)] = index
            results = left
        return results

    follow(region, region.blocks_of(firsts), step, max)
    for second, (is_sure, first, registers) in found.items():
        remark = why if is_sure else f"{why} ({OTHER_HALF})"
        message = partial(_message, region, first, second, registers, remark)
        yield Mistake(second, HAZARD, Severity.ERROR if is_sure else Severity.WARNING, message)


def _message(region: Region, first: int, second: int, registers: int, why: str) -> str:
    return (
        f"`{region.text(second)}` reads {format_set(registers)} too soon after "
        f"{region.named(first)} writes it; between them it needs {rules.PIPELINE_WAIT}, {why}"
    )
