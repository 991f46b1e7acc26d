"""What calling a function does to the registers, judged by its code."""

from __future__ import annotations

from collections import defaultdict
from functools import reduce

from gfxflow.flow.registers.effects import NEVER_RETURNS, outside_code
from gfxflow.flow.registers.segments import Segments, function_segments, solve
from gfxflow.flow.structure.body import Body, function_body
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.machine.registers import EVERYTHING, VECTORS
from gfxflow.semantics.footprint import Footprint

MAX_CALLEE_INSTRUCTIONS = 300_000
"""Callees past this many instructions in all, nearest first, count as outside code."""


def segments_with_calls(layout: Layout, function: FunctionSpan) -> Segments:
    """Return a function's segments, in which each call has the effects of what it may run."""
    body = function_body(layout, function)
    bodies, callers = _callees(layout, body)
    summaries = dict.fromkeys(bodies, NEVER_RETURNS)

    def effects(callee: FunctionSpan) -> Footprint:
        return summaries.get(callee.address, outside_code(layout.code.traits))

    # The deepest callees come off first. Recursion starts from "never returns" and weakens.
    work = dict.fromkeys(bodies)
    while work:
        address, _ = work.popitem()
        summary = summarize(function_segments(layout, bodies[address], effects))
        summary = summary.either(summaries[address])
        if summary != summaries[address]:
            summaries[address] = summary
            work.update(callers[address])
    return function_segments(layout, body, effects)


def _callees(layout: Layout, body: Body) -> tuple[dict[int, Body], dict[int, dict[int, None]]]:
    """Return the bodies that a function may run, nearest first, and who among them calls each."""
    bodies: dict[int, Body] = {}
    callers: dict[int, dict[int, None]] = defaultdict(dict)
    budget = MAX_CALLEE_INSTRUCTIONS
    queue: list[tuple[int | None, Body]] = [(None, body)]
    for caller, current in queue:
        for callee in (e.function for block in current.blocks.values() for e in block.exits):
            if callee is None:
                continue
            if callee.address not in bodies and callee.stop - callee.start <= budget:
                budget -= callee.stop - callee.start
                bodies[callee.address] = function_body(layout, callee)
                queue.append((callee.address, bodies[callee.address]))
            if caller is not None:
                callers[callee.address][caller] = None
    return bodies, callers


def segment_effects(segments: Segments) -> list[Footprint]:
    """Return the effects of each segment as a whole."""
    return [reduce(Footprint.then, segment.steps) for segment in segments.items]


def summarize(segments: Segments) -> Footprint:
    """Return the effects of a function from its entry to any return."""
    effects = segment_effects(segments)
    kills = [each.kills for each in effects]
    entry = {segments.roots[0]: EVERYTHING}
    untouched = solve(segments, [0] * len(kills), kills, entry, per_lane=VECTORS)
    reads = writes = surviving = 0
    for segment, each, intact in zip(segments.items, effects, untouched, strict=True):
        reads |= each.reads & intact
        writes |= each.writes
        if segment.returns:
            surviving |= intact & ~each.kills
    return Footprint(reads & segments.named, writes & segments.named, EVERYTHING & ~surviving)
