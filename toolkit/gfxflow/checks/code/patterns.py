"""`hazard`: sequences that last until some instruction cures them."""

from collections.abc import Iterator, Mapping
from functools import cache, partial, reduce
from operator import or_

import numpy as np

from gfxflow.checks.code.following import follow
from gfxflow.checks.code.mistakes import Mistake
from gfxflow.checks.code.priming import Priming
from gfxflow.checks.code.region import Region
from gfxflow.checks.code.spacing import HAZARD, pair_text
from gfxflow.errors import Severity
from gfxflow.isa.accesses import Port
from gfxflow.isa.hazards.kinds import Kind
from gfxflow.isa.hazards.rules import OVERLAPPING_MAD, PATTERNS, Pattern, Touch
from gfxflow.isa.hazards.table import hazard_table
from gfxflow.machine import registers as reg
from gfxflow.machine.register_names import format_set

_SOON = 256


def uncured_patterns(region: Region) -> Iterator[Mistake]:
    table = hazard_table(region.code.processor)
    primed = cache(partial(Priming, region))
    for name, pattern in PATTERNS.items():
        if not table.has(name):
            continue
        if pattern.wave_size and pattern.wave_size not in region.wave_sizes:
            continue
        priming = pattern.primed_by and primed(pattern.primed_by, pattern.unprimed_by)
        for second, (first, registers) in _occurrences(region, pattern, priming).items():
            message = partial(_message, region, pattern, first, second, registers)
            # LLVM puts no wait between a call and the callee's use of its link.
            is_sure = pattern.is_sure and not region.kinds[region.cases[first]] & Kind.CALL.value
            if pattern.primed_by and not registers & ~reg.VCC and is_sure:
                # Where paths meet, LLVM forgets one of two pending writes of VCC.
                is_sure = len(region.blocks_of([first, second])) == 1
            yield Mistake(second, HAZARD, Severity.ERROR if is_sure else Severity.WARNING, message)
    if table.has(OVERLAPPING_MAD):
        yield from _overlapping_mads(region)


def _overlapping_mads(region: Region) -> Iterator[Mistake]:
    """Compilers let the addend's high word overlap, if the high word of the sum is not used."""
    mads = region.of_kind(Kind.MAD_64)
    results = region.sets(Touch.WRITES, among=mads) & reg.VECTORS
    factors, addends = (region.sets(Touch.READS, p, mads) for p in (Port.A | Port.B, Port.C))
    for index in region.where((factors | addends) & results != 0).tolist():
        case = region.cases[index]
        common, high = (factors[case] | addends[case]) & results[case], addends[case] << 1
        is_sure = common & (factors[case] | ~high) or _is_read_soon(
            region, index, results[case] & results[case] << 1
        )
        message = partial(_overlap, region, index, common, bool(is_sure))
        yield Mistake(index, HAZARD, Severity.ERROR if is_sure else Severity.WARNING, message)


def _is_read_soon(region: Region, index: int, register: int) -> bool:
    """Look through the rest of the block, passing over sums like this one."""
    stop = region.stops[region.blocks_of([index])[0]]
    for case in region.cases[index + 1 : min(stop, index + _SOON)].tolist():
        if region.reads[case] & register and not region.kinds[case] & Kind.MAD_64.value:
            return True
        if region.writes[case] & register:
            break
    return False


def _occurrences(
    region: Region, pattern: Pattern, priming: Priming | None
) -> dict[int, tuple[int, int]]:
    """Return, by second instruction, the first and the registers that they share."""
    is_first, is_second = region.on_side(pattern.rule.first), region.on_side(pattern.rule.second)
    cures = region.of_kind(pattern.cures, pattern.but_not)
    firsts = region.where(is_first)
    if pattern.wave_size:
        firsts = firsts[region.wave_sizes[firsts] == pattern.wave_size]
    # Most are cured in their own block before anything could run into them.
    telling = np.append(np.flatnonzero((cures | is_second)[region.cases]), region.size)
    following = telling[telling.searchsorted(firsts, "right")]
    is_near = following < region.stops[region.block_of(firsts)]
    firsts = firsts[~is_near | is_second[region.cases.take(following, mode="clip")]]
    if not (len(firsts) and is_second.any()):
        return {}
    sets = region.sets_on_side(pattern.rule.first, is_first)[region.cases[firsts]]
    sets = sets & priming.at_most(firsts) if priming else sets
    started = dict(zip(firsts[sets != 0].tolist(), sets[sets != 0].tolist(), strict=True))
    ended, is_cure = region.sets_on_side(pattern.rule.second, is_second).tolist(), cures.tolist()
    matters = is_second[region.cases]
    matters[firsts] = True
    after = np.concatenate([region.starts, np.flatnonzero(matters) + 1])
    matters[telling[telling.searchsorted(after)] % region.size] = True  # the first cure after each
    relevant = np.flatnonzero(matters)
    lows, highs = (relevant.searchsorted(bound).data for bound in (region.starts, region.stops))
    cases, indices = region.cases.data, relevant.data
    found: dict[int, tuple[int, int]] = {}

    def step(block: int, entering: Mapping[int, int]) -> Mapping[int, int]:
        """A state has each first by its registers."""
        waiting, armed = dict(entering), reduce(or_, entering, 0)
        for index in indices[lows[block] : highs[block]]:
            if armed:
                if hit := armed & ended[cases[index]]:
                    for registers in [each for each in waiting if each & hit]:
                        first = waiting.pop(registers)
                        if shared := registers & hit & (priming.after(first) if priming else hit):
                            found[index] = max(found.get(index, (first, shared)), (first, shared))
                    armed = reduce(or_, waiting, 0)
                if is_cure[cases[index]]:
                    waiting, armed = {}, 0
            if index in started:
                waiting[started[index]], armed = index, armed | started[index]
        return waiting

    follow(region, region.blocks_of(list(started)), step, max)
    return found


def _message(region: Region, pattern: Pattern, first: int, second: int, registers: int) -> str:
    lead = pair_text(region, pattern.rule, first, second, registers)
    return f"{lead}; between them it needs {pattern.remedy}"


def _overlap(region: Region, index: int, registers: int, is_sure: bool) -> str:
    return (
        f"`{region.text(index)}` writes {format_set(registers)} while it still reads it; "
        "on this processor its result may not overlap a source"
        + ("" if is_sure else ", unless the high word is not used")
    )
