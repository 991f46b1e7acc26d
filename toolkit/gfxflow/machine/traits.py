"""The processors, and what sets each apart. A new one is a row of `PROCESSORS`.

The machine numbers are those of LLVM's AMDGPUUsage, and the limits on occupancy LLVM's, which
`make conformance` compares. The rest is from AMD's manuals and LLVM's list of hardware bugs.
"""

from dataclasses import dataclass, replace
from enum import Flag, auto
from typing import NamedTuple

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

    UNIFIED = GFX90A | GFX94
    GFX12_UP = GFX120 | GFX125
    GFX11_UP = GFX11 | GFX12_UP
    GFX10_UP = GFX10 | GFX11_UP
    GFX9_UP = GFX900 | UNIFIED | GFX10_UP
    ALL = GFX6 | GFX8 | GFX9_UP
    ARCHITECTED_SCRATCH = GFX94 | GFX11_UP


@dataclass(frozen=True, eq=False)
class Traits:
    """VGPR counts are for wave64: a wave32 kernel has twice as many, in blocks twice the size."""

    family: Family
    tables: str | None = None
    """The decoder's file for it, in isa/generated."""
    wave_sizes: tuple[int, ...] = (64,)
    pc_bits: int = 48

    waves_per_simd: int = 10
    vgprs_per_simd: int = 256
    vgpr_block: int = 4
    sgpr_steps: tuple[int, ...] = (80, 88, 100)
    """The most SGPRs with which a SIMD holds 10 waves, then 9, and so on."""
    special_sgprs: int = 6
    """The most that VCC, XNACK_MASK and FLAT_SCRATCH take of a wave's SGPRs."""
    lds_per_workgroup: int = 64 << 10
    lds_block: int = 512
    lds_banks: int = 32
    paired_units: bool = False
    """Whether two compute units of two SIMDs each can run one workgroup."""

    agprs: bool = False
    gpr_indexing: bool = False
    vskip: bool = True
    vgpr_banks: bool = False
    clusters: bool = False
    store_counter: bool = False
    """Whether stores have a wait counter apart from that of loads."""

    packed_workitem_ids: bool = False
    workgroup_ids_in_ttmps: bool = False
    preload_prologue: bool = False
    """Whether firmware that preloads a kernel's arguments skips its first 256 bytes."""

    d16_keeps_other_half: bool = False
    """Where memory may have ECC, a 16-bit load may clear the other half of its register."""
    signed_vector_offset: bool = False
    """Whether the VGPR that a global access adds to a scalar base is signed."""

    fnuz_floats: bool = False
    """Whether fp8 and bf8 have one zero and no infinity, and so differ from the OCP's formats."""
    packed_scalars_repeat: bool = False
    """Whether packed f32 takes both halves from one SGPR or constant."""

    mode_write_sets_banks: bool = False
    mode_write_varies: bool = False
    """Whether that holds on only some of the processors that a generic target's code runs on."""
    flat_offset_bug: bool = False
    """Whether a flat access ignores its offset for global memory."""
    lds_branch_hazard: bool = False
    """Whether a branch between an LDS and a memory instruction needs a wait."""
    fixed_sgpr_count: bool = False
    """Whether a wave starts right only with the count of SGPRs that compilers always give it."""
    branch_offset_bug: bool = False
    """Whether a branch over exactly 63 words goes wrong."""

    @property
    def unified_vgprs(self) -> bool:
        """Whether the AGPRs follow the VGPRs in one file."""
        return self.family in Family.UNIFIED

    @property
    def architected_scratch(self) -> bool:
        """Whether the hardware sets up FLAT_SCRATCH, so that the stack needs no resource."""
        return self.family in Family.ARCHITECTED_SCRATCH

    @property
    def sets_flat_scratch_up(self) -> bool:
        """Whether a kernel must itself put its stack's address in FLAT_SCRATCH."""
        return self.family in Family.GFX900 | Family.GFX90A | Family.GFX10

    @property
    def lane_in_scratch_address(self) -> bool:
        return self.family is Family.GFX125

    @property
    def has_scheduling_register(self) -> bool:
        return self.family in Family.GFX12_UP

    @property
    def ieee_mode(self) -> bool:
        """Whether MODE has the IEEE and DX10_CLAMP bits."""
        return self.family not in Family.GFX12_UP

    @property
    def global_is_flat(self) -> bool:
        """Whether only flat instructions take a pointer to global memory."""
        return self.family in Family.GFX6 | Family.GFX8

    @property
    def flat_overtakes(self) -> bool:
        """Whether a flat access may leave either of its counters before older operations."""
        return self.family in Family.GFX900 | Family.UNIFIED

    @property
    def loads_write_in_order(self) -> bool:
        """Whether a load from memory may overwrite a like one's destination without a wait."""
        return self.family not in Family.GFX12_UP

    @property
    def counts_wait_states(self) -> bool:
        """Whether any instruction keeps two others apart. Later, only a VALU instruction does."""
        return self.family not in Family.GFX10_UP

    @property
    def permutes_in_halves(self) -> bool:
        """Whether a permutation through LDS keeps to each half of a wave64."""
        return self.family in Family.GFX10 | Family.GFX11

    @property
    def keeps_stores_near(self) -> bool:
        """Whether plain stores stay in a part of the device's cache until it is written back."""
        return self.family is Family.GFX94

    @property
    def grants_all_sgprs(self) -> bool:
        return self.family in Family.GFX10_UP


_GFX7 = Traits(Family.GFX6, sgpr_steps=(48, 56, 64, 72, 80), special_sgprs=4)
_GFX6 = replace(_GFX7, lds_per_workgroup=32 << 10, lds_block=256)
_GFX8 = Traits(Family.GFX8, "gfx8", gpr_indexing=True)
_GFX900 = replace(_GFX8, family=Family.GFX900, tables="gfx9")
_GFX908 = replace(_GFX900, agprs=True)
_GFX90A = replace(
    _GFX908,
    family=Family.GFX90A,
    waves_per_simd=8,
    vgprs_per_simd=512,
    vgpr_block=8,
    packed_workitem_ids=True,
    preload_prologue=True,
)
_GFX942 = replace(_GFX90A, family=Family.GFX94, fnuz_floats=True)
_GFX950 = replace(
    _GFX942, lds_per_workgroup=160 << 10, lds_block=1280, lds_banks=64, fnuz_floats=False
)
_RDNA = Traits(
    Family.GFX10,
    "gfx10",
    wave_sizes=(32, 64),
    waves_per_simd=20,
    vgprs_per_simd=512,
    sgpr_steps=(),
    paired_units=True,
    vskip=False,
    store_counter=True,
    d16_keeps_other_half=True,
)
_GFX101 = replace(_RDNA, flat_offset_bug=True, lds_branch_hazard=True, branch_offset_bug=True)
_GFX103 = replace(_RDNA, waves_per_simd=16, vgpr_block=8, lds_block=1024)
_GFX11 = replace(_GFX103, family=Family.GFX11, tables="gfx11", packed_workitem_ids=True)
_GFX11_LARGE = replace(_GFX11, vgprs_per_simd=768, vgpr_block=12)
_GFX12 = replace(_GFX11_LARGE, family=Family.GFX120, tables="gfx12", workgroup_ids_in_ttmps=True)
_GFX1251 = replace(
    _GFX12,
    family=Family.GFX125,
    tables="gfx125",
    wave_sizes=(32,),
    pc_bits=57,
    vgprs_per_simd=512,
    vgpr_block=8,
    lds_per_workgroup=320 << 10,
    lds_block=2048,
    lds_banks=64,
    paired_units=False,
    vgpr_banks=True,
    clusters=True,
    d16_keeps_other_half=False,
    signed_vector_offset=True,
    packed_scalars_repeat=True,
)
_GFX1250 = replace(_GFX1251, mode_write_sets_banks=True)
_GFX125_GENERIC = replace(_GFX1250, mode_write_varies=True)


class Processor(NamedTuple):
    machine: int
    """Its EF_AMDGPU_MACH value in an ELF header."""
    traits: Traits | None
    """None where only its name is known."""
    encoded_as: str | None
    """The processor of LLVM 22 that has its encodings: itself, if LLVM 22 knows it."""


def _processors(
    *rows: tuple[Traits | None, dict[str, int]], encoded_as: dict[str, str]
) -> dict[str, Processor]:
    return {
        name: Processor(machine, traits, encoded_as.get(name, name) if traits else None)
        for traits, named in rows
        for name, machine in named.items()
    }


# fmt: off
PROCESSORS = _processors(
    (_GFX6, {"gfx600": 0x20, "gfx601": 0x21, "gfx602": 0x3A}),
    (_GFX7, {"gfx700": 0x22, "gfx701": 0x23, "gfx702": 0x24, "gfx703": 0x25, "gfx704": 0x26,
             "gfx705": 0x3B}),
    (_GFX8, {"gfx801": 0x28, "gfx803": 0x2A, "gfx810": 0x2B}),
    (replace(_GFX8, fixed_sgpr_count=True), {"gfx802": 0x29, "gfx805": 0x3C}),
    (_GFX900, {"gfx900": 0x2C, "gfx902": 0x2D, "gfx904": 0x2E, "gfx906": 0x2F, "gfx909": 0x31,
               "gfx90c": 0x32, "gfx9-generic": 0x51}),
    (_GFX908, {"gfx908": 0x30}),
    (_GFX90A, {"gfx90a": 0x3F}),
    (_GFX942, {"gfx940": 0x40, "gfx941": 0x4B, "gfx942": 0x4C, "gfx9-4-generic": 0x5F}),
    (_GFX950, {"gfx950": 0x4F}),
    (_GFX101, {"gfx1010": 0x33, "gfx1011": 0x34, "gfx1012": 0x35, "gfx1013": 0x42,
               "gfx10-1-generic": 0x52}),
    (_GFX103, {"gfx1030": 0x36, "gfx1031": 0x37, "gfx1032": 0x38, "gfx1033": 0x39,
               "gfx1034": 0x3E, "gfx1035": 0x3D, "gfx1036": 0x45, "gfx10-3-generic": 0x53}),
    (_GFX11, {"gfx1102": 0x47, "gfx1103": 0x44, "gfx1150": 0x43, "gfx1152": 0x55,
              "gfx1153": 0x58, "gfx11-generic": 0x54}),
    (_GFX11_LARGE, {"gfx1100": 0x41, "gfx1101": 0x46, "gfx1151": 0x4A}),
    (_GFX12, {"gfx1200": 0x48, "gfx1201": 0x4E, "gfx12-generic": 0x59}),
    (_GFX1250, {"gfx1250": 0x49, "gfx1250-strict": 0xEB}),
    (_GFX1251, {"gfx1251": 0x5A}),
    (_GFX125_GENERIC, {"gfx12-5-generic": 0x5B}),
    (None, {"gfx1154": 0x57, "gfx1170": 0x5D, "gfx1171": 0x5E, "gfx1172": 0x5C,
            "gfx11-7-generic": 0x62, "gfx1310": 0x50, "gfx13-generic": 0x63}),
    encoded_as={"gfx940": "gfx942", "gfx941": "gfx942", "gfx1250-strict": "gfx1250",
                "gfx12-5-generic": "gfx1250"},
)
# fmt: on

LLVM_PROCESSORS = tuple(name for name, known in PROCESSORS.items() if known.encoded_as == name)
"""Those that LLVM 22 knows by their own names."""

COMMON_PROCESSORS = ("gfx942", "gfx90a", "gfx950", "gfx1100", "gfx1030", "gfx1201", "gfx908")
"""Those that most packages are built for, the commonest first."""
