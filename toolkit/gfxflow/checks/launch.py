"""What keeps a runtime from loading a code object, or from launching one of its kernels."""

from collections.abc import Hashable, Iterator, Mapping, Sequence

from gfxflow.binary.elf.image import Image
from gfxflow.checks.descriptor import KernelDescriptor
from gfxflow.checks.findings import Finding
from gfxflow.checks.occupancy import largest_workgroup
from gfxflow.checks.resources import demand_of, workgroup_sizes
from gfxflow.errors import Severity
from gfxflow.machine.descriptor import VGPR_COUNT


def check_launch(
    image: Image, descriptors: Sequence[KernelDescriptor], dynamic_lds: Mapping[str, int]
) -> Iterator[Finding]:
    if image.relocatable:
        message = "it is a relocatable object, which no runtime loads; link it with ld.lld -shared"
        yield Finding(None, "unlinked", Severity.WARNING, None, None, message)
    # A note that cannot be read may well describe the kernel, and has a finding of its own.
    is_damaged = any(fault.code == "bad-metadata" for fault in image.faults)
    by_likeness: dict[Hashable, list[Finding]] = {}
    for descriptor in descriptors:
        name = descriptor.kernel.name
        if not (descriptor.kernel.metadata or is_damaged):
            message = "no metadata note describes it, so HIP does not find it"
            yield descriptor.finding("no-metadata", Severity.WARNING, None, message)
        added = dynamic_lds.get(name, 0)
        if (case := (descriptor.likeness, added)) not in by_likeness:
            by_likeness[case] = list(_excesses(descriptor, added))
        yield from (finding._replace(kernel=name) for finding in by_likeness[case])


def _excesses(descriptor: KernelDescriptor, dynamic_lds: int) -> Iterator[Finding]:
    if not (traits := descriptor.traits):
        return
    demand = demand_of(descriptor, dynamic_lds)
    field, most = "GROUP_SEGMENT_FIXED_SIZE", traits.lds_per_workgroup
    if descriptor[field] <= most < demand.lds:  # too much fixed LDS is `lds-size`
        message = (
            f"it has {descriptor[field]} bytes of LDS and {dynamic_lds} more at launch; "
            f"a workgroup can have {most}"
        )
        yield descriptor.finding("cannot-launch", Severity.ERROR, field, message)
    sizes, most = workgroup_sizes(descriptor.kernel), largest_workgroup(traits, demand)
    if sizes and sizes[1] > most:
        is_required = sizes[0] > most
        message = (
            f"it {'requires' if is_required else 'allows'} {sizes[1]} work-items, but with "
            f"{demand.vgprs} VGPRs each a workgroup can have {most}"
        )
        severity = Severity.ERROR if is_required else Severity.WARNING
        yield descriptor.finding("cannot-launch", severity, VGPR_COUNT, message)
