"""The work-item ids that a kernel's waves start with."""

from __future__ import annotations

from functools import reduce
from math import prod
from operator import or_

from gfxflow.binary.elf.image import Kernel
from gfxflow.checks.cost.lanes.patterns import ALL_BITS, LanePattern, made
from gfxflow.machine.abi import WORK_ITEM_ID_BITS
from gfxflow.machine.registers import VGPR0
from gfxflow.machine.traits import MAX_WORKGROUP_SIZE, Traits


def work_item_ids(kernel: Kernel, traits: Traits) -> dict[int, LanePattern]:
    """A kernel that gets only its x id is taken to be launched in rows of whole waves."""
    axes, shape = kernel.descriptor["ENABLE_VGPR_WORKITEM_ID"] + 1, kernel.required_block
    if shape is None and axes == 1:
        shape = kernel.largest_block, 1, 1
    if shape is None or prod(shape) > MAX_WORKGROUP_SIZE:
        return {}
    lanes = kernel.wave_size
    items = range(-(-prod(shape) // lanes) * lanes)
    ids = []
    for axis, side in enumerate(shape[:axes]):
        # Lanes past the last work-item are never active, and may as well go on counting.
        is_last = side > 1 and prod(shape[axis + 1 :]) == 1
        ids.append([n // prod(shape[:axis]) % (len(items) if is_last else side) for n in items])
    if traits.packed_workitem_ids:
        ids = [
            [
                sum(each[n] << WORK_ITEM_ID_BITS * axis for axis, each in enumerate(ids))
                for n in items
            ]
        ]
    found = {}
    for register, values in enumerate(ids, VGPR0):
        steps = [value - values[n % lanes] for n, value in enumerate(values)]
        if all(step == steps[n - n % lanes] for n, step in enumerate(steps)):
            found[register] = made(reduce(or_, steps), values[:lanes], ALL_BITS, 32)
    return found
