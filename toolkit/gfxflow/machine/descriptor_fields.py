"""The fields of the 64-byte kernel descriptor, in every generation.

Names, bits and rules are those of LLVM's AMDGPUUsage and AMDHSAKernelDescriptor.h. For each family,
every bit belongs to exactly one row.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

from gfxflow.errors import Severity
from gfxflow.machine.traits import Family as F


@dataclass(frozen=True)
class DescriptorField:
    """Bits count from the descriptor's start. A field with a `rule` is reserved."""

    name: str
    high: int
    low: int
    directive: str | None = None  # without its `.amdhsa_`
    families: F = F.ALL
    rule: str | None = None
    severity: Severity = Severity.ERROR

    @property
    def bits(self) -> tuple[int, int]:
        return self.high, self.low

    @cached_property
    def mask(self) -> int:
        """Of the value, once it is shifted down."""
        return (1 << self.high - self.low + 1) - 1


_field = DescriptorField


def _zero(
    high: int,
    low: int,
    families: F = F.ALL,
    where: str = "",
    name: str = "RESERVED",
    severity: Severity = Severity.ERROR,
) -> DescriptorField:
    return DescriptorField(
        name, high, low, None, families, f"must be zero {where}".strip(), severity
    )


def _word(prefix: str, start: int, *fields: DescriptorField) -> list[DescriptorField]:
    return [
        replace(f, name=f"{prefix}_{f.name}", high=f.high + start, low=f.low + start)
        for f in fields
    ]


_GFX10_11 = F.GFX10 | F.GFX11
_PRELOADING = F.UNIFIED | F.GFX125
_SOFTWARE_SCRATCH = ~F.ARCHITECTED_SCRATCH
_NOT_WITH_ARCHITECTED = "with architected flat scratch"
_NOT_PRELOADING = "on a target without kernarg preload"
# LLVM's disassembler lets these pass, so shipped code may have them set.
_LENIENT = Severity.WARNING

# fmt: off
FIELDS = (
    _field("GROUP_SEGMENT_FIXED_SIZE", 31, 0, "group_segment_fixed_size"),
    _field("PRIVATE_SEGMENT_FIXED_SIZE", 63, 32, "private_segment_fixed_size"),
    _field("KERNARG_SIZE", 95, 64, "kernarg_size"),
    _zero(127, 96),
    _field("KERNEL_CODE_ENTRY_BYTE_OFFSET", 191, 128),
    _zero(351, 192),
    *_word(
        "COMPUTE_PGM_RSRC3", 352,
        _zero(31, 0, F.GFX6 | F.GFX8 | F.GFX900, "before gfx90a"),
        _field("ACCUM_OFFSET", 5, 0, "accum_offset", F.UNIFIED),
        _zero(15, 6, F.UNIFIED, "on gfx90a to gfx950"),
        _field("TG_SPLIT", 16, 16, "tg_split", F.UNIFIED),
        _zero(31, 17, F.UNIFIED, "on gfx90a to gfx950"),
        _field("SHARED_VGPR_COUNT", 3, 0, "shared_vgpr_count", _GFX10_11),
        _zero(3, 0, F.GFX12_UP, "on gfx12+"),
        _zero(11, 4, F.GFX10, "on gfx10"),
        _field("INST_PREF_SIZE", 9, 4, "inst_pref_size", F.GFX11),
        _field("TRAP_ON_START", 10, 10, None, F.GFX11),
        _field("TRAP_ON_END", 11, 11, None, F.GFX11),
        _field("INST_PREF_SIZE", 11, 4, "inst_pref_size", F.GFX12_UP),
        _zero(12, 12, F.GFX10_UP, "on gfx10+"),
        _zero(13, 13, _GFX10_11, "on gfx10 or gfx11"),
        _field("GLG_EN", 13, 13, None, F.GFX12_UP),
        _zero(21, 14, F.GFX10_UP & ~F.GFX125, "on gfx10+ before gfx1250"),
        _field("NAMED_BAR_CNT", 16, 14, "named_barrier_count", F.GFX125),
        _field("ENABLE_DYNAMIC_VGPR", 17, 17, None, F.GFX125),
        _field("TCP_SPLIT", 20, 18, None, F.GFX125),
        _field("ENABLE_DIDT_THROTTLE", 21, 21, None, F.GFX125),
        _zero(30, 22, F.GFX10_UP, "on gfx10+"),
        _zero(31, 31, F.GFX10, "on gfx10"),
        _field("IMAGE_OP", 31, 31, None, F.GFX11_UP),
    ),
    *_word(
        "COMPUTE_PGM_RSRC1", 384,
        _field("GRANULATED_WORKITEM_VGPR_COUNT", 5, 0, "next_free_vgpr"),
        _field("GRANULATED_WAVEFRONT_SGPR_COUNT", 9, 6, "next_free_sgpr", ~F.GFX10_UP),
        # Compilers filled this until 2025, and the hardware ignores it.
        _zero(9, 6, F.GFX10_UP, "on gfx10+", "GRANULATED_WAVEFRONT_SGPR_COUNT", Severity.NOTE),
        _zero(11, 10, name="PRIORITY"),
        _field("FLOAT_ROUND_MODE_32", 13, 12, "float_round_mode_32"),
        _field("FLOAT_ROUND_MODE_16_64", 15, 14, "float_round_mode_16_64"),
        _field("FLOAT_DENORM_MODE_32", 17, 16, "float_denorm_mode_32"),
        _field("FLOAT_DENORM_MODE_16_64", 19, 18, "float_denorm_mode_16_64"),
        _zero(20, 20, name="PRIV"),
        _field("ENABLE_DX10_CLAMP", 21, 21, "dx10_clamp", ~F.GFX12_UP),
        _field("ENABLE_WG_RR_EN", 21, 21, "round_robin_scheduling", F.GFX12_UP),
        _zero(22, 22, name="DEBUG_MODE"),
        _field("ENABLE_IEEE_MODE", 23, 23, "ieee_mode", ~F.GFX12_UP),
        _zero(23, 23, F.GFX12_UP, "on gfx12+", "DISABLE_PERF", _LENIENT),
        _zero(24, 24, name="BULKY"),
        _zero(25, 25, name="CDBG_USER"),
        _zero(26, 26, ~F.GFX9_UP, "before gfx9"),
        _field("FP16_OVFL", 26, 26, "fp16_overflow", F.GFX9_UP),
        _zero(27, 27, ~F.GFX125, "before gfx1250"),
        _field("FLAT_SCRATCH_IS_NV", 27, 27, None, F.GFX125),
        _zero(28, 28),
        _zero(31, 29, ~F.GFX10_UP, "before gfx10"),
        _field("WGP_MODE", 29, 29, "workgroup_processor_mode", F.GFX10_UP & ~F.GFX125),
        _field("WGP_MODE", 29, 29, None, F.GFX125),
        _field("MEM_ORDERED", 30, 30, "memory_ordered", F.GFX10_UP),
        _field("FWD_PROGRESS", 31, 31, "forward_progress", F.GFX10_UP),
    ),
    *_word(
        "COMPUTE_PGM_RSRC2", 416,
        _field("ENABLE_PRIVATE_SEGMENT", 0, 0, "enable_private_segment", F.ARCHITECTED_SCRATCH),
        _field("ENABLE_PRIVATE_SEGMENT", 0, 0, "system_sgpr_private_segment_wavefront_offset",
               _SOFTWARE_SCRATCH),
        _field("USER_SGPR_COUNT", 5, 1, "user_sgpr_count", ~F.GFX125),
        _field("USER_SGPR_COUNT", 6, 1, "user_sgpr_count", F.GFX125),
        _zero(6, 6, ~F.GFX12_UP, "before gfx12", "ENABLE_TRAP_HANDLER", _LENIENT),
        _field("ENABLE_DYNAMIC_VGPR", 6, 6, None, F.GFX120),
        _field("ENABLE_SGPR_WORKGROUP_ID_X", 7, 7, "system_sgpr_workgroup_id_x"),
        _field("ENABLE_SGPR_WORKGROUP_ID_Y", 8, 8, "system_sgpr_workgroup_id_y"),
        _field("ENABLE_SGPR_WORKGROUP_ID_Z", 9, 9, "system_sgpr_workgroup_id_z"),
        _field("ENABLE_SGPR_WORKGROUP_INFO", 10, 10, "system_sgpr_workgroup_info"),
        _field("ENABLE_VGPR_WORKITEM_ID", 12, 11, "system_vgpr_workitem_id"),
        _zero(13, 13, name="ENABLE_EXCEPTION_ADDRESS_WATCH"),
        _zero(14, 14, name="ENABLE_EXCEPTION_MEMORY"),
        _zero(23, 15, name="GRANULATED_LDS_SIZE"),
        _field("ENABLE_EXCEPTION_IEEE_754_FP_INVALID_OPERATION", 24, 24,
               "exception_fp_ieee_invalid_op"),
        _field("ENABLE_EXCEPTION_FP_DENORMAL_SOURCE", 25, 25, "exception_fp_denorm_src"),
        _field("ENABLE_EXCEPTION_IEEE_754_FP_DIVISION_BY_ZERO", 26, 26,
               "exception_fp_ieee_div_zero"),
        _field("ENABLE_EXCEPTION_IEEE_754_FP_OVERFLOW", 27, 27, "exception_fp_ieee_overflow"),
        _field("ENABLE_EXCEPTION_IEEE_754_FP_UNDERFLOW", 28, 28, "exception_fp_ieee_underflow"),
        _field("ENABLE_EXCEPTION_IEEE_754_FP_INEXACT", 29, 29, "exception_fp_ieee_inexact"),
        _field("ENABLE_EXCEPTION_INT_DIVIDE_BY_ZERO", 30, 30, "exception_int_div_zero"),
        _zero(31, 31),
    ),
    _field("ENABLE_SGPR_PRIVATE_SEGMENT_BUFFER", 448, 448, "user_sgpr_private_segment_buffer",
           _SOFTWARE_SCRATCH),
    _zero(448, 448, F.ARCHITECTED_SCRATCH, _NOT_WITH_ARCHITECTED,
          "ENABLE_SGPR_PRIVATE_SEGMENT_BUFFER", _LENIENT),
    _field("ENABLE_SGPR_DISPATCH_PTR", 449, 449, "user_sgpr_dispatch_ptr"),
    _field("ENABLE_SGPR_QUEUE_PTR", 450, 450, "user_sgpr_queue_ptr"),
    _field("ENABLE_SGPR_KERNARG_SEGMENT_PTR", 451, 451, "user_sgpr_kernarg_segment_ptr"),
    _field("ENABLE_SGPR_DISPATCH_ID", 452, 452, "user_sgpr_dispatch_id"),
    _field("ENABLE_SGPR_FLAT_SCRATCH_INIT", 453, 453, "user_sgpr_flat_scratch_init",
           _SOFTWARE_SCRATCH),
    _zero(453, 453, F.ARCHITECTED_SCRATCH, _NOT_WITH_ARCHITECTED,
          "ENABLE_SGPR_FLAT_SCRATCH_INIT", _LENIENT),
    _field("ENABLE_SGPR_PRIVATE_SEGMENT_SIZE", 454, 454, "user_sgpr_private_segment_size"),
    _zero(457, 455),
    _field("ENABLE_WAVEFRONT_SIZE32", 458, 458, "wavefront_size32", F.GFX10_UP),
    _zero(458, 458, ~F.GFX10_UP, "before gfx10", "ENABLE_WAVEFRONT_SIZE32"),
    _field("USES_DYNAMIC_STACK", 459, 459, "uses_dynamic_stack"),
    _zero(463, 460),
    _field("KERNARG_PRELOAD_SPEC_LENGTH", 470, 464, "user_sgpr_kernarg_preload_length",
           _PRELOADING),
    _zero(470, 464, ~_PRELOADING, _NOT_PRELOADING, "KERNARG_PRELOAD_SPEC_LENGTH", _LENIENT),
    _field("KERNARG_PRELOAD_SPEC_OFFSET", 479, 471, "user_sgpr_kernarg_preload_offset",
           _PRELOADING),
    _zero(479, 471, ~_PRELOADING, _NOT_PRELOADING, "KERNARG_PRELOAD_SPEC_OFFSET", _LENIENT),
    _zero(511, 480),
)
# fmt: on


@cache
def fields_of(family: F) -> tuple[DescriptorField, ...]:
    """The fields, by bit, that all the given families have."""
    return tuple(sorted((f for f in FIELDS if family in f.families), key=lambda f: f.low))


@cache
def reserved_fields(family: F) -> tuple[DescriptorField, ...]:
    return tuple(field for field in fields_of(family) if field.rule)


@cache
def fields_by_name(family: F) -> dict[str, DescriptorField]:
    """The named fields, without the `COMPUTE_PGM_RSRCn_` that starts some names."""
    return {
        f.name.split("_", 3)[3] if f.name.startswith("COMPUTE_PGM_RSRC") else f.name: f
        for f in fields_of(family)
        if not f.name.endswith("RESERVED")
    }
