"""The waits that a text needs on either side, so that all the waits of the original still hold.

More operations on a counter only make a later wait stricter. Fewer make it weaker.
"""

from __future__ import annotations

from collections.abc import Sequence

from gfxflow.isa.hazards.kinds import Kind
from gfxflow.isa.hazards.sorts import Sort
from gfxflow.isa.waits import counted_by, wait_counts
from gfxflow.machine import registers as reg
from gfxflow.machine.operations import Counter
from gfxflow.machine.traits import Traits
from gfxflow.patch.texts.assembling import Assembled

LOADING = frozenset({Counter.LOAD, Counter.SAMPLE, Counter.BVH, Counter.LDS, Counter.SCALAR})


def covered_loads(steps: Sequence[Assembled], replaced: Sort | None, writes: int) -> int:
    """Return the registers that only loads like the replaced one write, so its waits serve them."""
    if replaced is None or not replaced.counters:
        return 0
    for step in steps:
        is_alike = (step.sort.counters, step.sort.half) == (replaced.counters, replaced.half)
        writes &= reg.EVERYTHING if is_alike else ~step.touches.writes
    return writes


def left_behind(
    steps: Sequence[Assembled], replaced: Sort | None, covered: int, traits: Traits
) -> set[Counter]:
    """Return what to wait for after a text: its own loads, and counters that it adds less to."""
    has_branches = any(step.instruction.control for step in steps)
    pending: set[Counter] = set()
    for step in steps:
        if step.touches.writes & ~covered or step.sort.kinds & Kind.LOADS_TO_LDS:
            pending.update(step.sort.counters)
        if step.sort.kinds & Kind.PAUSE and not has_branches:
            for name, count in wait_counts(step.instruction, traits).items():
                pending -= set() if count else {*counted_by(name, traits)}
    if replaced and replaced.counters:
        issued = {step.sort.counters for step in steps}
        if has_branches or replaced.counters not in issued:
            pending.update(replaced.counters, *issued)
    return pending
