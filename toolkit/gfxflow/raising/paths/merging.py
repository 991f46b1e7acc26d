"""Which vector writes must leave the idle lanes as they were.

Most need not: every lane that reads the register later was active at the write, or is written
again first. Their IR is a plain assignment, and only the others choose by exec.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gfxflow.flow.fixpoint import in_sweeps
from gfxflow.flow.registers.masks import LaneSets, fact
from gfxflow.machine import registers as reg
from gfxflow.raising.paths.reach import TO_CALLER
from gfxflow.raising.paths.steps import RaisedBlock, RaisedStep
from gfxflow.semantics.assignments import LaneMask, Registers
from gfxflow.semantics.expressions import Expr, read, unknown

_Facts = dict[int, int]


class _Stretch(NamedTuple):
    """Steps of a block under one value of exec. Only the last may write that."""

    steps: list[RaisedStep]
    needs: int
    """The vectors that it reads before it writes them."""
    writes: dict[int, int]
    """The fact of each vector that it writes: that the lanes which it passes over do not matter."""


def merging_writes(blocks: Mapping[int, RaisedBlock], halves: int, kept: int) -> dict[int, int]:
    """Return, by instruction index, the vectors that must merge. A caller sees those ``kept``."""
    stretches: dict[int, list[_Stretch]] = {}
    facts_of: dict[int, int] = defaultdict(int)
    count = reg.REGISTER_COUNT
    for number, block in blocks.items():
        stretches[number] = []
        for steps in _under_one_exec(block.steps):
            needs = written = 0
            for step in steps:
                needs |= step.effects.reads & reg.VECTORS & ~written
                written |= step.effects.masked_writes
                kept |= step.effects.wide_reads
            writes = {r: fact(n) for n, r in enumerate(reg.members(written), count)}
            count += len(writes)
            for register, own in writes.items():
                facts_of[register] |= own
            stretches[number].append(_Stretch(steps, needs, writes))

    def facts_about(registers: int) -> int:
        return sum(facts_of[register] for register in reg.members(registers))

    order, needed = list(blocks), facts_about(kept)

    def through(position: int, state: _Facts) -> _Facts:
        nonlocal needed
        sets = LaneSets(state, halves)
        for steps, needs, writes in stretches[order[position]]:
            needed |= facts_about(needs) & ~sets.of_exec
            if writes:
                outdated = sum(facts_of[register] for register in writes)
                sets.write_vectors(sum(writes.values()), outdated)
            for step in steps:
                _follow_masks(sets, step, halves)
        return sets.settled()

    position = {block: n for n, block in enumerate(order)}
    edges = [[position[to] for to in b.successors if to != TO_CALLER] for b in blocks.values()]
    nothing_written = fact(count + 1) * 2 - fact(reg.REGISTER_COUNT)
    start = {reg.EXEC_LO + half: nothing_written for half in range(halves)}
    in_sweeps({0: start}, edges, through, _joined)

    merging: dict[int, int] = {}
    for stretch in (each for some in stretches.values() for each in some):
        registers = sum(1 << r for r, own in stretch.writes.items() if own & needed)
        merging |= {step.position: registers for step in stretch.steps}
    return merging


def _under_one_exec(steps: list[RaisedStep]) -> Iterator[list[RaisedStep]]:
    start = 0
    for stop, step in enumerate(steps, 1):
        if step.effects.writes & reg.EXEC or stop == len(steps):
            yield steps[start:stop]
            start = stop


def _follow_masks(sets: LaneSets, step: RaisedStep, halves: int) -> None:
    if not (written := step.effects.writes & ~reg.VECTORS & ~(1 << reg.SCC)):
        return
    words: dict[int, tuple[Expr, int]] = {}
    for place, value, _ in step.effects.assignments:
        if type(place) is LaneMask:
            value = read(reg.EXEC_LO, place.count) & unknown(32 * place.count)
        elif type(place) is not Registers or place.first >= reg.SCC or value.width > 64:
            continue
        if place.first >= reg.EXEC_LO or sets.is_followed(value):
            words |= {place.first + n: (value, n) for n in range(place.count)}
    if words:
        sets.assign(words)
    for register in reg.members(written):
        if register not in words:
            sets.forget(register)


def _joined(a: _Facts, b: _Facts) -> _Facts:
    return {place: facts & b[place] for place, facts in a.items() if place in b}
