"""Everything that is wrong with a code object's kernels."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from gfxflow.binary.elf.image import Image
from gfxflow.binary.elf.lines import NO_FILE
from gfxflow.checks.consistency import check_descriptors
from gfxflow.checks.descriptor import KernelDescriptor, descriptors_of
from gfxflow.checks.findings import NOT_CHECKED, Finding
from gfxflow.checks.launch import check_launch
from gfxflow.checks.usage import Usage, check_registers
from gfxflow.errors import Error, Severity
from gfxflow.flow.structure.layout import Layout


def check(
    image: Image,
    layout: Callable[[], Layout],
    descriptors: Sequence[KernelDescriptor] = (),
    dynamic_lds: Mapping[str, int] | None = None,
) -> list[Finding]:
    """The findings, kernel by kernel, after those on the whole object.

    If `layout` raises, as it does for a target that cannot be decoded, all else is still checked.
    `dynamic_lds` has the bytes that a launch adds, by kernel.
    """
    findings = [
        Finding(f.kernel, f.code, Severity.ERROR, None, None, f.message) for f in image.faults
    ]
    findings += _line_faults(image)
    descriptors = descriptors or descriptors_of(image)
    findings += check_descriptors(image, descriptors)
    findings += check_launch(image, descriptors, dynamic_lds or {})
    try:
        if descriptors and image.code_sections and len((code := layout()).code):
            usage = Usage(code)
            for descriptor in descriptors:
                findings += check_registers(code, usage, descriptor)
    except Error as error:
        unchecked = "registers" if descriptors[0].traits else "registers and reserved bits"
        findings.append(_not_checked(unchecked, image, error))
    order: dict[str | None, int] = {k.name: n for n, k in enumerate(image.kernels)}
    return sorted(findings, key=lambda finding: order.get(finding.kernel, -1))


def unchecked_code(image: Image, error: Error) -> Finding:
    return _not_checked("the instructions", image, error)


def _not_checked(what: str, image: Image, error: Error) -> Finding:
    message = f"{what} were not checked: {str(error).removeprefix(image.source + ': ')}"
    return Finding(None, NOT_CHECKED, Severity.WARNING, None, None, message)


def _line_faults(image: Image) -> Iterator[Finding]:
    """A damaged line table is a finding on each kernel that it leaves without lines."""
    if not image.elf.named(".debug_line") or not (lines := image.lines).faults:
        return
    others = len(lines.faults) - 1
    message = lines.faults[0] + (f" (and {others} more)" if others else "")
    files, _ = lines.at(np.array([kernel.entry for kernel in image.kernels], dtype=np.int64))
    bare: list[str | None] = [
        k.name for k, f in zip(image.kernels, files, strict=True) if f == NO_FILE
    ]
    for name in bare or [None]:
        yield Finding(name, "bad-line-table", Severity.WARNING, None, None, message)
