"""The registers that a kernel's waves have, and its descriptor and metadata with more of them."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

from gfxflow.binary.elf.image import Kernel
from gfxflow.binary.records import align_up
from gfxflow.checks.descriptor import KernelDescriptor
from gfxflow.checks.occupancy import largest_workgroup, occupancy
from gfxflow.checks.resources import demand_of, number, workgroup_sizes
from gfxflow.machine import registers as reg
from gfxflow.machine.descriptor import ACCUM_BLOCK, NAMEABLE_SGPRS
from gfxflow.machine.traits import Family, Traits

_VCC_SIZE = 2


def counts_of(registers: int) -> tuple[int, int, int]:
    """Return one more than the highest SGPR, VGPR and AGPR of a set."""
    files = ((reg.SGPRS, 0), (reg.VGPRS, reg.VGPR0), (reg.AGPRS, reg.AGPR0))
    sgprs, vgprs, agprs = (((registers & file) >> first).bit_length() for file, first in files)
    return sgprs, vgprs, agprs


def up_to(sgprs: int, vgprs: int) -> int:
    return reg.span(0, sgprs) | reg.span(reg.VGPR0, vgprs)


def nameable(traits: Traits) -> int:
    sgprs = reg.SGPR_COUNT if traits.grants_all_sgprs else NAMEABLE_SGPRS
    return up_to(sgprs, reg.VGPR_COUNT if traits.vgpr_banks else reg.VGPR_BANK_SIZE)


class RaisedKernel(NamedTuple):
    descriptor: bytes
    metadata: dict[str, Any]
    """The counts that change."""


class Grant:
    """``named`` is what the code that a kernel reaches names. `take` adds to it.

    A kernel ``is_open`` if outside code or an index may use registers that nothing names.
    """

    def __init__(self, kernel: Kernel, named: int, is_open: bool) -> None:
        descriptor = kernel.descriptor
        named |= reg.span(
            reg.AGPR0, min(number(kernel.metadata, ".agpr_count") or 0, reg.AGPR_COUNT)
        )
        room = descriptor.vgprs - descriptor.first_agpr  # up to one block of it is only rounding
        is_meant = is_open and descriptor.family in Family.UNIFIED and room > ACCUM_BLOCK
        self._kept_agprs = max(counts_of(named)[2], room * is_meant)
        self.kernel, self._named, self.taken = kernel, named, 0
        assert descriptor.traits
        traits = self._traits = descriptor.traits
        self._specials = _VCC_SIZE if traits.grants_all_sgprs else traits.special_sgprs
        sgprs = descriptor.sgprs - (0 if traits.grants_all_sgprs else self._specials)
        vgprs = min(
            descriptor.vgprs, descriptor.first_agpr if traits.unified_vgprs else reg.VGPR_COUNT
        )
        self._is_fixed = counts_of(named)[1] > vgprs or bool(
            descriptor["SHARED_VGPR_COUNT"] or descriptor["ENABLE_DYNAMIC_VGPR"]
        )
        """Whether the code counts on where its VGPRs end."""
        if descriptor["ENABLE_DYNAMIC_VGPR"]:
            vgprs = 0
        self.granted = up_to(max(sgprs, 0), vgprs) & nameable(traits)
        self.granted |= up_to(min(counts_of(named)[0], descriptor.sgprs - _VCC_SIZE), 0) & named

    @cached_property
    def possible(self) -> int:
        """What it has or could be given, with its largest workgroup still resident at once."""
        most = nameable(self._traits) & ~(reg.SGPRS * self._traits.fixed_sgpr_count)
        if self._is_fixed:
            return most & reg.SGPRS | self.granted
        descriptor, sizes = KernelDescriptor(self.kernel), workgroup_sizes(self.kernel)
        demand, agprs = (
            demand_of(descriptor),
            self._kept_agprs * self._traits.unified_vgprs,
        )
        total = counts_of(most)[1] * (1 + self._traits.unified_vgprs)
        while sizes and total > demand.vgprs:
            if largest_workgroup(self._traits, demand._replace(vgprs=total)) >= sizes[1]:
                break
            total -= ACCUM_BLOCK
        vgprs = max(total - align_up(agprs, ACCUM_BLOCK), 0)
        return most & up_to(reg.SGPR_COUNT, vgprs) | self.granted

    @cached_property
    def costless(self) -> int:
        """The SGPRs that it has, or could be given at no cost in occupancy."""
        traits, demand = self._traits, demand_of(KernelDescriptor(self.kernel))
        waves = occupancy(traits, demand)[0]
        steps = (
            n for n in traits.sgpr_steps if occupancy(traits, demand._replace(sgprs=n))[0] >= waves
        )
        most = max(steps, default=0) - self._specials
        return (up_to(max(most, 0), 0) & self.possible | self.granted) & reg.SGPRS

    def take(self, registers: int) -> None:
        self.taken |= registers

    def raised(self) -> RaisedKernel:
        descriptor, metadata, traits = self.kernel.descriptor, self.kernel.metadata, self._traits
        old_sgprs, old_vgprs, old_agprs = counts_of(self._named)
        sgprs, vgprs, agprs = counts_of(self.taken | self._named)
        lacking, counts = self.taken & ~self.granted, {}
        needs_vcc = bool(self.taken & ~self._named & reg.VCC)
        if (lacking & reg.SGPRS or needs_vcc) and not (
            traits.grants_all_sgprs or traits.fixed_sgpr_count
        ):
            descriptor = descriptor.granting_sgprs(sgprs + self._specials)
        if (lacking & reg.VGPRS or agprs > old_agprs) and not self._is_fixed:
            descriptor = descriptor.granting_vgprs(vgprs, max(agprs, self._kept_agprs))
        if sgprs > old_sgprs or needs_vcc:
            most = sgprs + self._specials
            counts[".sgpr_count"] = most if traits.grants_all_sgprs else min(most, descriptor.sgprs)
        if vgprs > old_vgprs or agprs > old_agprs:
            is_shared = agprs and traits.unified_vgprs
            counts[".vgpr_count"] = (
                descriptor.first_agpr + agprs if is_shared else max(vgprs, agprs)
            )
        if agprs > old_agprs:
            counts[".agpr_count"] = agprs
        return RaisedKernel(
            descriptor.data,
            {
                k: n
                for k, n in counts.items()
                if (old := number(metadata, k)) is not None and n > old
            },
        )
