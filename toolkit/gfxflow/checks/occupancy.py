"""Waves per SIMD, as LLVM reports them in "; Occupancy:"."""

from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from gfxflow.binary.records import align_up
from gfxflow.checks.hardware import Family, Hardware

_BARRIERS_PER_CU = 16
_PAIRED = Family.GFX10_UP & ~Family.GFX125
# The most SGPRs with which a SIMD holds 10 waves, then 9, and so on.
_SGPR_STEPS_GFX6 = (48, 56, 64, 72, 80)
_SGPR_STEPS_GFX8 = (80, 88, 100)


class Limit(StrEnum):
    HARDWARE = "hardware"
    WORKGROUP_SIZE = "workgroup-size"
    LDS = "lds"
    VGPRS = "vgprs"
    SGPRS = "sgprs"


class Demand(NamedTuple):
    """`workgroup_sizes` is the least and the most work-items that a launch may have."""

    sgprs: int
    vgprs: int
    lds: int
    wave_size: int
    workgroup_sizes: tuple[int, int]
    wgp_mode: bool


def waves_by_limit(hardware: Hardware, demand: Demand) -> dict[Limit, int]:
    """The waves per SIMD that each resource alone would allow. Occupancy is the least."""
    scale = 64 // demand.wave_size
    allocated = align_up(max(demand.vgprs, 1), hardware.vgpr_block * scale)
    steps = _SGPR_STEPS_GFX6 if hardware.family is Family.GFX6 else _SGPR_STEPS_GFX8
    by_sgprs = 10 - sum(demand.sgprs > step for step in steps)
    launch = demand.wave_size, demand.workgroup_sizes, demand.wgp_mode
    return {
        Limit.HARDWARE: hardware.waves_per_simd,
        Limit.WORKGROUP_SIZE: _resident_waves(hardware, 0, *launch),
        Limit.LDS: _resident_waves(hardware, demand.lds, *launch),
        Limit.VGPRS: max(hardware.vgprs_per_simd * scale // allocated, 1),
        Limit.SGPRS: hardware.waves_per_simd if hardware.family in Family.GFX10_UP else by_sgprs,
    }


@lru_cache(maxsize=4096)
def occupancy(hardware: Hardware, demand: Demand) -> tuple[int, tuple[Limit, ...]]:
    """The waves per SIMD, and every resource that must shrink for there to be more."""
    allowed = waves_by_limit(hardware, demand)
    if allowed[Limit.LDS] == allowed[Limit.WORKGROUP_SIZE]:
        del allowed[Limit.LDS]
    else:
        del allowed[Limit.WORKGROUP_SIZE]
    waves = min(allowed.values())
    if waves == hardware.waves_per_simd:
        return waves, (Limit.HARDWARE,)
    return waves, tuple(limit for limit, most in allowed.items() if most == waves)


@lru_cache(maxsize=4096)
def _resident_waves(
    hardware: Hardware, lds: int, wave_size: int, workgroup_sizes: tuple[int, int], wgp_mode: bool
) -> int:
    """The waves per SIMD when whole workgroups, of the best size allowed, fill a compute unit."""
    paired = hardware.family in _PAIRED
    units = 2 if paired and wgp_mode else 1
    simds = 2 * units if paired else 4
    slots = hardware.waves_per_simd * simds
    by_lds = hardware.lds_per_workgroup * units // max(lds, 1)

    def workgroups(waves: int) -> int:
        by_barriers = _BARRIERS_PER_CU * units if waves > 1 else slots
        return min(slots // waves, by_barriers, by_lds)

    fewest, most = (-(-size // wave_size) for size in workgroup_sizes)
    resident, small_groups = workgroups(most) * most, workgroups(fewest)
    if small_groups * fewest > resident:
        resident = small_groups * min(slots // small_groups, most)
    return min(max(-(-resident // simds), 1), hardware.waves_per_simd)
