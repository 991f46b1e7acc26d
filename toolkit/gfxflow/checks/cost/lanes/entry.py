"""The work-item ids that a kernel's waves start with."""

from __future__ import annotations

from functools import reduce
from math import prod
from operator import or_

from gfxflow.binary.elf.image import Kernel
from gfxflow.checks.cost.lanes.patterns import ALL_BITS, LanePattern, made
from gfxflow.checks.resources import required_shape, workgroup_sizes
from gfxflow.machine.registers import VGPR0
from gfxflow.machine.traits import MAX_WORKGROUP_SIZE, Traits

_ID_BITS = 10


def work_item_ids(kernel: Kernel, traits: Traits) -> dict[int, LanePattern]:
    """A kernel that gets only its x id is taken to be launched in rows of whole waves."""
    axes, shape = kernel.descriptor["ENABLE_VGPR_WORKITEM_ID"] + 1, required_shape(kernel.metadata)
    if shape is None and axes == 1:
        _, most = workgroup_sizes(kernel.metadata) or (1, MAX_WORKGROUP_SIZE)
        shape = min(most, MAX_WORKGROUP_SIZE), 1, 1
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
        ids = [[sum(each[n] << _ID_BITS * axis for axis, each in enumerate(ids)) for n in items]]
    found = {}
    for register, values in enumerate(ids, VGPR0):
        steps = [value - values[n % lanes] for n, value in enumerate(values)]
        if all(step == steps[n - n % lanes] for n, step in enumerate(steps)):
            found[register] = made(reduce(or_, steps), values[:lanes], ALL_BITS, 32)
    return found
