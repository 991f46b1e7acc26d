"""The calling convention of LLVM's AMDGPU back end, as its AMDGPUUsage describes it.

A set of registers is an integer, with bit ``r`` for register ``r``.
"""

from functools import cache
from typing import NamedTuple

from gfxflow.machine.registers import (
    AGPR0,
    AGPR_COUNT,
    M0,
    SCC,
    SGPR_COUNT,
    SGPRS,
    TTMP0,
    VCC,
    VECTORS,
    VGPR0,
    span,
)
from gfxflow.machine.traits import Traits

RETURN_ADDRESS = 30
LINK = span(RETURN_ADDRESS, 2)
STACK_POINTER = 32
ARGUMENT_VGPRS = span(VGPR0, 32)
ARGUMENTS = span(0, RETURN_ADDRESS) | ARGUMENT_VGPRS
"""The registers that carry arguments, and results."""
ONCE_SAVED = span(RETURN_ADDRESS, SGPR_COUNT - RETURN_ADDRESS)
"""Callers that an older LLVM built count on a callee to keep all of these."""
SPARE_ON_RETURN = span(16, RETURN_ADDRESS - 16)
"""Every LLVM lets a callee change these, and none returns a result in them."""

DEFAULT_MODE = 0x3F0  # round to the nearest, keep denormals, IEEE and DX10_CLAMP
DYNAMIC_STACK_BYTES = 16 << 10  # what gfxflow gives a stack whose size is not known

# How a wave starts.
WORK_ITEM_ID_BITS = 10  # of each axis, where one VGPR has all three
GROUP_YZ, WAVE_INFO, GROUP_X = TTMP0 + 7, TTMP0 + 8, TTMP0 + 9
QUEUE_APERTURES = 0x40  # where the queue has the aperture of LDS, and then that of scratch
SCRATCH_LANE_SHIFT, SCRATCH_APERTURE_SHIFT = 52, 58  # in gfx1250's flat address of a stack slot

_CALLEE_SAVED = (
    sum(span(first, 8) for first in (32, 48, 64, 80))
    | span(96, 10)
    | sum(span(VGPR0 + first, 8) for first in range(40, 256, 16))
)
_CALLEE_SAVED_AGPRS = span(AGPR0 + 32, AGPR_COUNT - 32)
_ALLOCATED = SGPRS | VECTORS | VCC | span(M0) | span(SCC)


class CallingConvention(NamedTuple):
    """What a call may do to its caller's registers. It preserves all that are not named here."""

    clobbered: int
    """Of a vector register, only the lanes that are active at the call."""
    stack_resource: range
    """Where the stack's buffer resource is passed, on a target that needs one.

    Code that is built to use flat scratch has other values there. So these registers survive a
    call if they hold the resource, and may not otherwise.
    """


@cache
def calling_convention(traits: Traits) -> CallingConvention:
    resource = range(0 if traits.architected_scratch else 4)
    saved = _CALLEE_SAVED | _CALLEE_SAVED_AGPRS * traits.unified_vgprs | span(0, len(resource))
    return CallingConvention(_ALLOCATED & ~saved, resource)
