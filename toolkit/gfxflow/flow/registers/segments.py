"""A function as straight runs of register effects: what liveness and dataflow are solved on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial, reduce
from heapq import heappop, heappush
from itertools import pairwise
from operator import or_

from gfxflow.flow.registers.effects import NOTHING, outside_code
from gfxflow.flow.registers.halves import finish_half_writes
from gfxflow.flow.structure.body import Block, Body, EdgeKind
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.isa.instruction import Control, Instruction
from gfxflow.machine.registers import EXEC
from gfxflow.semantics.footprint import Footprint, footprint, named_registers
from gfxflow.semantics.idioms import mask_change
from gfxflow.semantics.modes import Setting


@dataclass(slots=True)
class Segment:
    """The effects of the instructions from index ``start`` on."""

    start: int
    steps: list[Footprint]
    successors: list[int] = field(default_factory=list)
    skips: list[int] = field(default_factory=list)
    """Where the lanes that this segment switches off are switched on again."""
    returns: bool = False
    callee: Footprint = NOTHING
    """The part of the last step that is the work of other code."""


@dataclass(frozen=True, slots=True)
class Segments:
    """The segments of a function in reverse postorder, and the positions of its entries."""

    items: list[Segment]
    roots: list[int]
    named: int
    """The registers that it or its callees name outright; an index could reach a whole file."""


def function_segments(
    layout: Layout, body: Body, callee_effects: Callable[[FunctionSpan], Footprint]
) -> Segments:
    """Cut a function's blocks where lanes are switched off and on. A call stands for its callee."""
    code = layout.code
    effects_of = cache(partial(footprint, in_range=True))
    steps: dict[int, list[Footprint]] = {}
    seen: set[tuple[Instruction, Setting]] = set()
    for number, block in body.blocks.items():
        indices = range(block.start, block.stop)
        under = layout.settings(block.start, block.stop)
        keys = list(zip(map(code.at, indices), under, strict=True))
        seen.update(keys)
        steps[number] = [effects_of(*key) for key in keys]
        finish_half_writes([instruction for instruction, _ in keys], steps[number])

    skips = list(_masked_stretches(layout, body, steps))
    cuts: dict[int, set[int]] = {number: {block.start} for number, block in body.blocks.items()}
    for index in (index for off, on in skips for index in (off + 1, on)):
        if (number := layout.blocks.block_of(index)) in cuts:
            cuts[number].add(index)

    items: list[Segment] = []
    for number, block in body.blocks.items():
        for start, stop in pairwise([*sorted(cuts[number]), block.stop]):
            items.append(Segment(start, steps[number][start - block.start : stop - block.start]))
    starting = {segment.start: position for position, segment in enumerate(items)}
    ending = {segment.start + len(segment.steps): segment for segment in items}
    for position, segment in enumerate(items):
        segment.successors = [position + 1]
    for block in body.blocks.values():
        last = ending[block.stop]
        last.callee = _exit_effects(block, callee_effects, outside_code(code.traits))
        last.steps[-1] = last.steps[-1].then(last.callee)
        last.successors = [starting[body.blocks[number].start] for number in block.successors]
        last.returns = any(way_out.kind is not EdgeKind.CALL for way_out in block.exits)
    for off, on in skips:
        ending[off + 1].skips.append(starting[on])
    roots = [starting[body.blocks[number].start] for number in body.roots]
    named = [named_registers(instruction, setting.mode) for instruction, setting in seen]
    named += [segment.callee.reads | segment.callee.writes for segment in items]
    return Segments(items, roots, reduce(or_, named))


def _exit_effects(
    block: Block, callee_effects: Callable[[FunctionSpan], Footprint], outside: Footprint
) -> Footprint:
    """Return the effects of the code that a block calls, or leaves for."""
    options = [
        callee_effects(way_out.function) if way_out.function else outside
        for way_out in block.exits
        if way_out.kind is not EdgeKind.RETURN
    ]
    calls = any(way_out.kind is EdgeKind.CALL for way_out in block.exits)
    if not options or (block.successors and not calls):
        options.append(NOTHING)
    return reduce(Footprint.either, options)


def _masked_stretches(
    layout: Layout, body: Body, steps: dict[int, list[Footprint]]
) -> Iterator[tuple[int, int]]:
    """Yield the indices of each write of exec that switches lanes off, and of its undoing.

    A compiler puts ``s_cbranch_execz`` around divergent code, and that edge is the path of the
    lanes that sit it out. It drops the branch where the code is short and straight; these pairs
    stand in for it.
    """
    open_masks: list[int] = []
    previous_stop = -1
    for number in sorted(body.blocks):
        block = body.blocks[number]
        if block.start != previous_stop:
            open_masks.clear()
        for index, effects in enumerate(steps[number], block.start):
            if effects.writes & EXEC:
                closes, opens = mask_change(layout.code.at(index), len(open_masks))
                for _ in range(min(closes, len(open_masks))):
                    yield open_masks.pop(), index
                if opens:
                    open_masks.append(index)
        control = layout.code.control[block.stop - 1]
        straight = control in (Control.NONE, Control.CALL, Control.INDIRECT_CALL)
        previous_stop = block.stop if straight and number + 1 in block.successors else -1


def solve(
    segments: Segments,
    generated: Sequence[int],
    removed: Sequence[int],
    seeds: dict[int, int],
    *,
    per_lane: int,
    backward: bool = False,
) -> list[int]:
    """Return the bits that flow into each segment along some path; into its end if ``backward``.

    A segment passes on ``incoming & ~removed | generated``. Only the bits ``per_lane`` follow the
    skips, since scalar instructions run whatever exec holds.
    """
    items = segments.items
    edges: list[list[tuple[int, int]]] = [[] for _ in items]
    for source, segment in enumerate(items):
        for targets, passed in ((segment.successors, -1), (segment.skips, per_lane)):
            for target in targets:
                if backward:
                    edges[target].append((source, passed))
                else:
                    edges[source].append((target, passed))

    incoming = [seeds.get(position, 0) for position in range(len(items))]
    sign = -1 if backward else 1
    queued = [True] * len(items)
    # Whole sweeps in flow order: a back edge waits for the next one.
    later = [sign * position for position in range(len(items))]
    while later:
        sweep, later = sorted(later), []
        while sweep:
            rank = heappop(sweep)
            position = sign * rank
            queued[position] = False
            outgoing = incoming[position] & ~removed[position] | generated[position]
            for target, passed in edges[position]:
                if (merged := incoming[target] | outgoing & passed) != incoming[target]:
                    incoming[target] = merged
                    if not queued[target]:
                        queued[target] = True
                        heappush(sweep if sign * target > rank else later, sign * target)
    return incoming
