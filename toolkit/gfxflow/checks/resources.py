"""What a kernel costs, from its descriptor and its metadata."""

from collections.abc import Iterator, Mapping
from math import prod
from typing import Any, NamedTuple

from gfxflow.checks.descriptor import KernelDescriptor
from gfxflow.checks.occupancy import Demand, occupancy
from gfxflow.machine.descriptor import SGPR_BLOCK
from gfxflow.machine.traits import MAX_WORKGROUP_SIZE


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


def resources(descriptor: KernelDescriptor) -> Resources:
    kernel, traits = descriptor.kernel, descriptor.traits
    metadata = kernel.metadata
    sgprs, vgprs, agprs = (number(metadata, f".{file}gpr_count") for file in "sva")
    sizes, lds = _workgroup_sizes(metadata), descriptor["GROUP_SEGMENT_FIXED_SIZE"]
    waves, limit = None, None
    if traits:
        # The hardware goes by the descriptor. The metadata only tells where in its last block
        # the SGPR count lies, which one of LLVM's steps depends on.
        granted = descriptor.sgprs
        used = granted if sgprs is None else min(max(sgprs, granted - SGPR_BLOCK + 1), granted)
        either = sizes or (1, MAX_WORKGROUP_SIZE)
        wgp_mode = bool(descriptor["WGP_MODE"])
        demand = Demand(used, descriptor.vgprs, lds, kernel.wave_size, either, wgp_mode)
        waves, limits = occupancy(traits, demand)
        # Compilers pad the grant up to what another limit leaves anyway. That is no cause.
        if vgprs is not None:
            unpadded_waves, causes = occupancy(traits, demand._replace(vgprs=vgprs))
            limits = causes if unpadded_waves == waves else limits
        limit = "+".join(limits)
        sgprs = granted if sgprs is None else sgprs
        vgprs = descriptor.vgprs if vgprs is None else vgprs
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
        bool(descriptor["USES_DYNAMIC_STACK"] or metadata.get(".uses_dynamic_stack") is True),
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


def _workgroup_sizes(metadata: Mapping[str, Any]) -> tuple[int, int] | None:
    required = metadata.get(".reqd_workgroup_size")
    if isinstance(required, list) and len(required) == 3:
        size = prod(side if isinstance(side, int) else 0 for side in required)
        if 0 < size < 1 << 32:
            return size, size
    most = number(metadata, ".max_flat_workgroup_size")
    return (1, most) if most else None
