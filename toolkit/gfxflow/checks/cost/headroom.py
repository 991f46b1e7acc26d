"""How much a kernel must give up for one more wave on each SIMD."""

from __future__ import annotations

from bisect import bisect_left
from typing import Any

from gfxflow.checks.descriptor import KernelDescriptor
from gfxflow.checks.occupancy import Limit, occupancy, waves_by_limit
from gfxflow.checks.resources import demand_of, resources

_SHRINKING = (Limit.VGPRS, Limit.SGPRS, Limit.LDS)


def headroom(descriptor: KernelDescriptor, dynamic_lds: int) -> dict[str, int]:
    """Return the savings that are all needed. There are none if they would not be enough."""
    if not (traits := descriptor.traits):
        return {}
    demand, declared = demand_of(descriptor, dynamic_lds), resources(descriptor, dynamic_lds)
    waves, savings = occupancy(traits, demand)[0], {}
    used = demand._replace(
        vgprs=min(declared.vgprs or 0, demand.vgprs), sgprs=min(declared.sgprs or 0, demand.sgprs)
    )
    for limit in _SHRINKING:

        def is_too_much(amount: int, limit: Limit = limit) -> bool:
            changed: dict[str, Any] = {limit.value: amount}
            return waves_by_limit(traits, used._replace(**changed))[limit] <= waves

        amount = getattr(used, limit.value)
        if (most := bisect_left(range(amount + 1), True, key=is_too_much) - 1) < 0:
            return {}
        if most < amount:
            savings[limit.value] = amount - most
    return savings if waves < traits.waves_per_simd else {}


def vgpr_steps(descriptor: KernelDescriptor) -> dict[int, int]:
    """Return, by waves per SIMD, the most vector registers that allow them."""
    if not (traits := descriptor.traits):
        return {}
    demand, block = demand_of(descriptor), traits.vgpr_block * 64 // descriptor.kernel.wave_size
    return {
        min(waves_by_limit(traits, demand._replace(vgprs=n))[Limit.VGPRS], traits.waves_per_simd): n
        for n in range(block, traits.vgprs_per_simd * 64 // descriptor.kernel.wave_size + 1, block)
    }
