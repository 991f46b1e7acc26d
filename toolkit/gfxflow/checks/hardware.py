"""What each processor offers a kernel. The figures are LLVM's; `make conformance` compares them."""

from dataclasses import dataclass
from enum import Flag, auto
from functools import cache

from gfxflow.binary.target import PROCESSORS, TargetId

MAX_WORKGROUP_SIZE = 1024


class Family(Flag):
    """Processors whose kernel descriptors have the same layout."""

    __hash__ = object.__hash__  # Flag's own is slow, and a library has thousands of kernels

    GFX6 = auto()  # and gfx7
    GFX8 = auto()
    GFX900 = auto()
    GFX90A = auto()
    GFX94 = auto()  # and gfx950
    GFX10 = auto()
    GFX11 = auto()
    GFX120 = auto()
    GFX125 = auto()

    UNIFIED = GFX90A | GFX94  # AGPRs follow the VGPRs in one file
    GFX12_UP = GFX120 | GFX125
    GFX11_UP = GFX11 | GFX12_UP
    GFX10_UP = GFX10 | GFX11_UP
    GFX9_UP = GFX900 | UNIFIED | GFX10_UP
    ALL = GFX6 | GFX8 | GFX9_UP
    ARCHITECTED_SCRATCH = GFX94 | GFX11_UP  # the hardware sets up FLAT_SCRATCH


_LARGE_VGPR_FILE = {"gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201", "gfx12-generic"}


@dataclass(frozen=True, eq=False)
class Hardware:
    """VGPR counts are for wave64: a wave32 kernel has twice as many, in blocks twice the size."""

    family: Family
    version: tuple[int, int, int]
    waves_per_simd: int
    vgprs_per_simd: int
    vgpr_block: int
    lds_per_workgroup: int


@cache
def hardware(processor: str) -> Hardware | None:
    """None for a processor newer than the tables."""
    version = TargetId(processor).isa_version
    if version is None or processor not in PROCESSORS.values():
        return None
    family = _family(version)
    if family in Family.UNIFIED:
        waves, vgprs, block = 8, 512, 8
    elif family not in Family.GFX10_UP:
        waves, vgprs, block = 10, 256, 4
    elif version < (10, 3):
        waves, vgprs, block = 20, 512, 4
    elif processor in _LARGE_VGPR_FILE:
        waves, vgprs, block = 16, 768, 12
    else:
        waves, vgprs, block = 16, 512, 8
    kibibytes = {(6, 0): 32, (9, 5): 160, (12, 5): 320}.get(version[:2], 64)
    return Hardware(family, version, waves, vgprs, block, kibibytes << 10)


def _family(version: tuple[int, int, int]) -> Family:
    first_versions = {
        Family.GFX125: (12, 5),
        Family.GFX120: (12,),
        Family.GFX11: (11,),
        Family.GFX10: (10,),
        Family.GFX94: (9, 4),
        Family.GFX900: (9,),
        Family.GFX8: (8,),
    }
    if version == (9, 0, 10):
        return Family.GFX90A
    return next((f for f, first in first_versions.items() if version >= first), Family.GFX6)
