"""The checks of a kernel that need only its descriptor and metadata."""

from collections.abc import Hashable, Iterable, Iterator

from gfxflow.binary.elf.image import Image
from gfxflow.checks.descriptor import KernelDescriptor
from gfxflow.checks.findings import Finding
from gfxflow.checks.resources import number
from gfxflow.errors import Severity
from gfxflow.machine.descriptor import DESCRIPTOR_SIZE, ENTRY_OFFSET, SGPR_COUNT, VGPR_COUNT
from gfxflow.machine.descriptor_fields import reserved_fields
from gfxflow.machine.traits import Traits

DESCRIPTOR_ALIGNMENT = 64
ENTRY_ALIGNMENT = 256

_SEGMENT_SIZES = {
    ".group_segment_fixed_size": "GROUP_SEGMENT_FIXED_SIZE",
    ".private_segment_fixed_size": "PRIVATE_SEGMENT_FIXED_SIZE",
    ".kernarg_segment_size": "KERNARG_SIZE",
}
_NO_ARGUMENTS: list[object] = []
_COUNTS = (
    *_SEGMENT_SIZES,
    *(".sgpr_count", ".vgpr_count", ".agpr_count", ".sgpr_spill_count", ".vgpr_spill_count"),
    *(".wavefront_size", ".max_flat_workgroup_size"),
)


def check_descriptors(image: Image, descriptors: Iterable[KernelDescriptor]) -> Iterator[Finding]:
    by_likeness: dict[Hashable, list[Finding]] = {}
    argument_faults: dict[int, str | None] = {}
    for descriptor in descriptors:
        yield from _placement(image, descriptor)
        if (shared := by_likeness.get(likeness := descriptor.likeness)) is None:
            shared = by_likeness[likeness] = list(_values(descriptor))
        for finding in shared:
            yield Finding(descriptor.kernel.name, *finding[1:])
        listed = descriptor.kernel.metadata.get(".args", _NO_ARGUMENTS)
        if id(listed) not in argument_faults:  # many kernels share one list
            argument_faults[id(listed)] = _argument_fault(listed)
        if fault := argument_faults[id(listed)]:
            yield _bad_metadata(descriptor, fault)


def _values(descriptor: KernelDescriptor) -> Iterator[Finding]:
    if descriptor.traits:
        yield from _reserved_bits(descriptor)
        yield from _user_sgprs(descriptor)
        yield from _limits(descriptor, descriptor.traits)
    metadata = descriptor.kernel.metadata
    for key in _COUNTS:
        if key in metadata and number(metadata, key) is None:
            yield _bad_metadata(descriptor, f"{key} is not a count")
    yield from _metadata_agreement(descriptor)


def _placement(image: Image, descriptor: KernelDescriptor) -> Iterator[Finding]:
    kernel = descriptor.kernel
    if kernel.descriptor_size != DESCRIPTOR_SIZE:
        message = f"the descriptor's symbol has size {kernel.descriptor_size}, not 64"
        yield descriptor.finding("descriptor-size", Severity.ERROR, None, message)
    if kernel.descriptor_address % DESCRIPTOR_ALIGNMENT:
        message = f"the descriptor at {kernel.descriptor_address:#x} is not 64-byte aligned"
        yield descriptor.finding("descriptor-alignment", Severity.ERROR, None, message)
    if kernel.entry % ENTRY_ALIGNMENT:
        message = f"the entry at {kernel.entry:#x} is not 256-byte aligned"
        yield descriptor.finding("entry-alignment", Severity.ERROR, ENTRY_OFFSET, message)
    section = image.section_at(kernel.entry)
    if not (section and section.executable):
        place = f"in {section.name}" if section else "outside every section"
        message = f"the entry at {kernel.entry:#x} is {place}, not in code"
        yield descriptor.finding("entry-outside-code", Severity.ERROR, ENTRY_OFFSET, message)


def _reserved_bits(descriptor: KernelDescriptor) -> Iterator[Finding]:
    for field in reserved_fields(descriptor.family):
        if value := descriptor.value(field):
            message = f"bits {field.high}:{field.low} hold {value:#x}, but {field.rule}"
            if field.high == field.low:
                message = f"bit {field.low} is set, but {field.rule}"
            if field.severity is Severity.NOTE:
                message += " (harmless: compilers filled them until 2025)"
            name = descriptor.kernel.name
            yield Finding(name, "reserved-bits", field.severity, field.name, field.bits, message)


def _user_sgprs(descriptor: KernelDescriptor) -> Iterator[Finding]:
    enabled = descriptor.user_sgprs
    if preloaded := descriptor["KERNARG_PRELOAD_SPEC_LENGTH"]:
        enabled["preloaded arguments"] = preloaded
    needed, granted = sum(enabled.values()), descriptor["USER_SGPR_COUNT"]
    if needed > granted:
        parts = ", ".join(f"{name} {size}" for name, size in enabled.items())
        message = f"what is enabled needs {needed} user SGPRs ({parts}), but the count is {granted}"
        yield descriptor.finding("user-sgpr-count", Severity.ERROR, "USER_SGPR_COUNT", message)


def _limits(descriptor: KernelDescriptor, traits: Traits) -> Iterator[Finding]:
    most_lds = traits.lds_per_workgroup
    field = "GROUP_SEGMENT_FIXED_SIZE"
    if descriptor[field] > most_lds:
        message = f"it asks for {descriptor[field]} bytes of LDS; a workgroup can have {most_lds}"
        yield descriptor.finding("lds-size", Severity.ERROR, field, message)
    field = "ENABLE_WAVEFRONT_SIZE32"
    if 64 not in traits.wave_sizes and not descriptor[field]:
        message = "it asks for wave64, but this target has only wave32"
        yield descriptor.finding("wave-size", Severity.ERROR, field, message)


def _argument_fault(listed: object) -> str | None:
    if not isinstance(listed, list):
        return ".args is not a list"
    for argument in listed:
        if isinstance(argument, dict):
            offset, size = argument.get(".offset"), argument.get(".size")
            if isinstance(offset, int) and isinstance(size, int) and not (offset | size) >> 32:
                continue
        return "an argument lacks its .offset or .size"
    return None


def _bad_metadata(descriptor: KernelDescriptor, fault: str) -> Finding:
    return descriptor.finding("bad-metadata", Severity.ERROR, None, f"in the metadata, {fault}")


def _metadata_agreement(descriptor: KernelDescriptor) -> Iterator[Finding]:
    kernel = descriptor.kernel

    def mismatch(key: str, field: str, severity: Severity, actual: object) -> Finding:
        message = f"the metadata has {key} {kernel.metadata[key]}, but the descriptor {actual}"
        return descriptor.finding("metadata-mismatch", severity, field, message)

    for key, field in _SEGMENT_SIZES.items():
        unspecified = field == "KERNARG_SIZE" and not descriptor[field]
        if not unspecified and number(kernel.metadata, key) not in (None, descriptor[field]):
            yield mismatch(key, field, Severity.ERROR, f"has {descriptor[field]}")
    if not descriptor.traits:
        return
    if number(kernel.metadata, key := ".wavefront_size") not in (None, kernel.wave_size):
        yield mismatch(key, "ENABLE_WAVEFRONT_SIZE32", Severity.ERROR, f"has {kernel.wave_size}")
    # The hardware never sees these. Whether the code itself fits is checked on its own.
    granted = {".vgpr_count": (VGPR_COUNT, descriptor.vgprs)}
    if not descriptor.traits.grants_all_sgprs:
        granted[".sgpr_count"] = (SGPR_COUNT, descriptor.sgprs)
    for key, (field, count) in granted.items():
        if (number(kernel.metadata, key) or 0) > count and not descriptor["ENABLE_DYNAMIC_VGPR"]:
            yield mismatch(key, field, Severity.WARNING, f"grants {count}")
    flags = {".uses_dynamic_stack": "USES_DYNAMIC_STACK", ".workgroup_processor_mode": "WGP_MODE"}
    for key, field in flags.items():
        if number(kernel.metadata, key) not in (None, descriptor[field]):
            yield mismatch(key, field, Severity.WARNING, f"has {descriptor[field]}")
