"""What a kernel costs, from its descriptor and its metadata."""

from collections.abc import Iterator, Mapping
from math import prod
from typing import Any, NamedTuple

from gfxflow.binary.elf.image import Kernel
from gfxflow.checks.descriptor import KernelDescriptor
from gfxflow.checks.occupancy import Demand, Limit, occupancy
from gfxflow.machine.descriptor import SGPR_BLOCK
from gfxflow.machine.traits import MAX_WORKGROUP_SIZE, Traits


class Resources(NamedTuple):
    """Register counts are the metadata's; without it, what the descriptor grants."""

    wave_size: int
    workgroup_size: int | None
    sgprs: int | None
    vgprs: int | None
    agprs: int | None
    sgpr_spills: int | None
    vgpr_spills: int | None
    lds: int
    scratch: int
    dynamic_stack: bool
    occupancy: int | None
    occupancy_limit: str | None


class Argument(NamedTuple):
    position: int
    name: str | None
    type: str | None
    offset: int | None
    size: int | None
    kind: str | None
    address_space: str | None
    access: str | None


def number(metadata: Mapping[str, Any], key: str) -> int | None:
    """A count in the metadata, unless it is missing or is no count."""
    value = metadata.get(key)
    return int(value) if isinstance(value, int) and 0 <= value < 1 << 32 else None


def demand_of(descriptor: KernelDescriptor, dynamic_lds: int = 0) -> Demand:
    """What a launch takes. The hardware goes by the descriptor."""
    kernel, granted = descriptor.kernel, descriptor.sgprs
    # The metadata only tells where in its last block the SGPR count lies, which one of LLVM's
    # steps depends on.
    declared = number(kernel.metadata, ".sgpr_count")
    return Demand(
        granted if declared is None else min(max(declared, granted - SGPR_BLOCK + 1), granted),
        descriptor.vgprs,
        descriptor["GROUP_SEGMENT_FIXED_SIZE"] + dynamic_lds,
        kernel.wave_size,
        workgroup_sizes(kernel) or (1, MAX_WORKGROUP_SIZE),
        bool(descriptor["WGP_MODE"]),
    )


def _occupancy(traits: Traits, granted: Demand, declared: Demand) -> tuple[int, str]:
    waves, limits = occupancy(traits, granted)
    unpadded, causes = occupancy(traits, declared)
    if unpadded == waves:
        # Compilers pad the grant up to what another limit leaves anyway. That is no cause.
        limits = causes
    elif unpadded > waves:
        limits = (Limit.DESCRIPTOR,)
    return waves, "+".join(limits)


def resources(descriptor: KernelDescriptor, dynamic_lds: int = 0) -> Resources:
    """``dynamic_lds``, the bytes that a launch adds, counts towards the occupancy alone."""
    kernel, traits = descriptor.kernel, descriptor.traits
    metadata = kernel.metadata
    sgprs, vgprs, agprs = (number(metadata, f".{file}gpr_count") for file in "sva")
    sizes, lds = workgroup_sizes(kernel), descriptor["GROUP_SEGMENT_FIXED_SIZE"]
    waves, limit = None, None
    if traits:
        sgprs = descriptor.sgprs if sgprs is None else sgprs
        vgprs = descriptor.vgprs if vgprs is None else vgprs
        granted = demand_of(descriptor, dynamic_lds)
        declared = granted._replace(sgprs=min(sgprs, granted.sgprs), vgprs=vgprs)
        waves, limit = _occupancy(traits, granted, declared)
        if agprs is None and traits.unified_vgprs:
            agprs = max(vgprs - descriptor.first_agpr, 0)
        elif agprs is None and not traits.agprs:
            agprs = 0
    return Resources(
        kernel.wave_size,
        sizes[1] if sizes else None,
        sgprs,
        vgprs,
        agprs,
        number(metadata, ".sgpr_spill_count"),
        number(metadata, ".vgpr_spill_count"),
        lds,
        descriptor["PRIVATE_SEGMENT_FIXED_SIZE"],
        kernel.has_dynamic_stack,
        waves,
        limit,
    )


def arguments(metadata: Mapping[str, Any]) -> Iterator[Argument]:
    """A kernel's arguments, the hidden ones that the runtime adds included."""
    listed = metadata.get(".args")
    for position, entry in enumerate(listed if isinstance(listed, list) else ()):
        entry = entry if isinstance(entry, dict) else {}
        texts = {key: value for key, value in entry.items() if isinstance(value, str)}
        yield Argument(
            position,
            texts.get(".name"),
            texts.get(".type_name") or texts.get(".value_type"),
            number(entry, ".offset"),
            number(entry, ".size"),
            texts.get(".value_kind"),
            texts.get(".address_space"),
            texts.get(".actual_access") or texts.get(".access"),
        )


def workgroup_sizes(kernel: Kernel) -> tuple[int, int] | None:
    """The least and the most work-items that a launch may have, if the metadata says."""
    if shape := kernel.required_block:
        return prod(shape), prod(shape)
    most = number(kernel.metadata, ".max_flat_workgroup_size")
    return (1, most) if most else None
