"""Live registers and register pressure."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gfxflow.flow.arrays import Indices
from gfxflow.flow.registers.segments import Segments, solve
from gfxflow.flow.registers.summaries import segment_effects, segments_with_calls
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.machine.abi import ARGUMENT_VGPRS, STACK_POINTER
from gfxflow.machine.descriptor import MOST_SYSTEM_SGPRS
from gfxflow.machine.registers import AGPRS, SGPRS, VECTORS, VGPR0, VGPRS, span
from gfxflow.semantics.footprint import Footprint

_WORK_ITEM_IDS = span(VGPR0, 3)
_SPECIALS = span(0, VGPR0) & ~SGPRS


@dataclass(frozen=True, eq=False)
class LiveCounts:
    """How many registers are live just before each reachable instruction, by address."""

    index: Indices
    address: Indices
    sgprs: Indices
    vgprs: Indices
    agprs: Indices


def pressure(layout: Layout, function: FunctionSpan) -> LiveCounts:
    """Count the live registers of each file. ``vcc``, ``exec`` and the like are not SGPRs here."""
    live = live_registers(layout, function)
    index = np.array(list(live), dtype=np.int64)
    sgprs, vgprs, agprs = (
        np.array([(registers & file).bit_count() for registers in live.values()], dtype=np.int64)
        for file in (SGPRS, VGPRS, AGPRS)
    )
    return LiveCounts(index, layout.code.address[index], sgprs, vgprs, agprs)


def live_registers(layout: Layout, function: FunctionSpan) -> dict[int, int]:
    """Return the set of registers that is live before each instruction, by ascending index.

    A register is live where some path from the entry has given it a value, and some path onward
    reads it before it is wholly overwritten.
    """
    return live_in(layout, function, segments_with_calls(layout, function))


def live_in(layout: Layout, function: FunctionSpan, segments: Segments) -> dict[int, int]:
    effects = segment_effects(segments)
    results = _results(segments, effects)
    holders = segments.named
    needed_after = solve(
        segments,
        [each.reads for each in effects],
        [each.kills for each in effects],
        {position: results for position, segment in enumerate(segments.items) if segment.returns},
        per_lane=VECTORS,
        backward=True,
    )
    defined_before = solve(
        segments,
        [_defined_after(segment.steps, holders) for segment in segments.items],
        [each.kills for each in effects],
        dict.fromkeys(segments.roots, entry_registers(layout, function, segments)),
        per_lane=VECTORS,
    )
    live: dict[int, int] = {}
    for position in sorted(range(len(effects)), key=lambda p: segments.items[p].start):
        segment, needed, defined = segments.items[position], [], defined_before[position]
        wanted = needed_after[position]
        for step in reversed(segment.steps):
            wanted = wanted & ~step.kills | step.reads
            needed.append(wanted)
        for index, step in enumerate(segment.steps, segment.start):
            live[index] = needed.pop() & defined
            defined = defined & ~step.kills | step.writes & holders
    return live


def entry_registers(layout: Layout, function: FunctionSpan, segments: Segments) -> int:
    """Return the registers that may hold a value when a function starts."""
    if kernel := layout.kernel_of(function):
        user_sgprs = kernel.descriptor["USER_SGPR_COUNT"]
        return span(0, user_sgprs + MOST_SYSTEM_SGPRS) | _WORK_ITEM_IDS | _SPECIALS
    return segments.named


def _defined_after(steps: list[Footprint], holders: int) -> int:
    defined = 0
    for step in steps:
        defined = defined & ~step.kills | step.writes & holders
    return defined


def _results(segments: Segments, effects: list[Footprint]) -> int:
    """Return what a return hands back: a binary has no signatures, so this goes by the code.

    A value that reaches a return unread is there for the caller. Results fill the VGPRs from v0
    up, so v0 and those below such a value count too, as does the stack pointer, if written.
    """
    if not any(segment.returns for segment in segments.items):
        return 0
    made, touched, written = [], [], 0
    for segment, whole in zip(segments.items, effects, strict=True):
        unread = 0
        for step in segment.steps:
            unread = unread & ~step.reads | step.writes
        # What a callee leaves behind is no sign of a result.
        made.append(unread & ~segment.callee.writes & ~segment.callee.kills)
        touched.append(whole.reads | whole.kills)
        written |= whole.writes
    before = solve(segments, made, touched, {}, per_lane=VECTORS)
    unread = 0
    for position, segment in enumerate(segments.items):
        if segment.returns:
            unread |= before[position] & ~touched[position] | made[position]
    below = span(0, max((unread & ARGUMENT_VGPRS).bit_length(), VGPR0 + 1)) & VGPRS
    return unread & (SGPRS | VECTORS) | (below | span(STACK_POINTER)) & written
