"""Waves per SIMD, as LLVM reports them in "; Occupancy:", with LDS in whole blocks."""

from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from gfxflow.binary.records import align_up
from gfxflow.machine.traits import Traits

_BARRIERS_PER_CU = 16
_WAVES_BY_SGPRS = 10


class Limit(StrEnum):
    HARDWARE = "hardware"
    WORKGROUP_SIZE = "workgroup-size"
    LDS = "lds"
    VGPRS = "vgprs"
    SGPRS = "sgprs"
    DESCRIPTOR = "descriptor"  # it grants more registers than the kernel declares


class Demand(NamedTuple):
    """`workgroup_sizes` is the least and the most work-items that a launch may have."""

    sgprs: int
    vgprs: int
    lds: int
    wave_size: int
    workgroup_sizes: tuple[int, int]
    wgp_mode: bool


def waves_by_limit(traits: Traits, demand: Demand) -> dict[Limit, int]:
    """The waves per SIMD that each resource alone would allow. Occupancy is the least."""
    scale = 64 // demand.wave_size
    allocated = align_up(max(demand.vgprs, 1), traits.vgpr_block * scale)
    launch = demand.wave_size, demand.workgroup_sizes, demand.wgp_mode
    return {
        Limit.HARDWARE: traits.waves_per_simd,
        Limit.WORKGROUP_SIZE: _resident_waves(traits, 0, *launch),
        Limit.LDS: _resident_waves(traits, align_up(demand.lds, traits.lds_block), *launch),
        Limit.VGPRS: max(traits.vgprs_per_simd * scale // allocated, 1),
        Limit.SGPRS: _waves_by_sgprs(traits, demand.sgprs),
    }


def largest_workgroup(traits: Traits, demand: Demand) -> int:
    """The most work-items that there are VGPRs for. A workgroup is resident all at once."""
    waves = waves_by_limit(traits, demand)[Limit.VGPRS]
    return waves * _simds(traits, demand.wgp_mode) * demand.wave_size


def _simds(traits: Traits, wgp_mode: bool) -> int:
    """How many SIMDs share a workgroup."""
    return 2 if traits.paired_units and not wgp_mode else 4


def _waves_by_sgprs(traits: Traits, sgprs: int) -> int:
    if not traits.sgpr_steps:
        return traits.waves_per_simd
    return _WAVES_BY_SGPRS - sum(sgprs > step for step in traits.sgpr_steps)


@lru_cache(maxsize=4096)
def occupancy(traits: Traits, demand: Demand) -> tuple[int, tuple[Limit, ...]]:
    """The waves per SIMD, and every resource that must shrink for there to be more.

    There are none if not even the smallest workgroup fits, where LLVM still reports some.
    """
    exceeded = {
        Limit.LDS: demand.lds > traits.lds_per_workgroup,
        Limit.VGPRS: demand.workgroup_sizes[0] > largest_workgroup(traits, demand),
    }
    if any(exceeded.values()):
        return 0, tuple(limit for limit, is_over in exceeded.items() if is_over)
    allowed = waves_by_limit(traits, demand)
    if allowed[Limit.LDS] == allowed[Limit.WORKGROUP_SIZE]:
        del allowed[Limit.LDS]
    else:
        del allowed[Limit.WORKGROUP_SIZE]
    waves = min(allowed.values())
    if waves == traits.waves_per_simd:
        return waves, (Limit.HARDWARE,)
    return waves, tuple(limit for limit, most in allowed.items() if most == waves)


@lru_cache(maxsize=4096)
def _resident_waves(
    traits: Traits, lds: int, wave_size: int, workgroup_sizes: tuple[int, int], wgp_mode: bool
) -> int:
    """The waves per SIMD when whole workgroups, of the best size allowed, fill a compute unit."""
    units = 2 if traits.paired_units and wgp_mode else 1
    simds = _simds(traits, wgp_mode)
    slots = traits.waves_per_simd * simds
    by_lds = traits.lds_per_workgroup * units // max(lds, 1)

    def workgroups(waves: int) -> int:
        by_barriers = _BARRIERS_PER_CU * units if waves > 1 else slots
        return min(slots // waves, by_barriers, by_lds)

    fewest, most = (-(-size // wave_size) for size in workgroup_sizes)
    resident, small_groups = workgroups(most) * most, workgroups(fewest)
    if small_groups * fewest > resident:
        resident = small_groups * min(slots // small_groups, most)
    return min(max(-(-resident // simds), 1), traits.waves_per_simd)
