"""A descriptor together with its kernel, as the checks and reports need it."""

from collections.abc import Hashable
from functools import cached_property

import msgpack

from gfxflow.binary.elf.image import Image, Kernel
from gfxflow.binary.records import printable
from gfxflow.checks.findings import Finding
from gfxflow.errors import Severity
from gfxflow.machine.descriptor import Descriptor


class KernelDescriptor(Descriptor):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel.descriptor.data, kernel.descriptor.traits)
        self.kernel = kernel

    @cached_property
    def likeness(self) -> Hashable:
        """Equal for an object's kernels that differ only in name, entry and arguments.

        Templates make thousands of kernels, of far fewer sorts.
        """
        metadata = dict(self.kernel.metadata)
        for key in (".name", ".symbol", ".args"):
            metadata.pop(key, None)
        try:
            return self.settings, msgpack.packb(metadata)
        except (TypeError, ValueError, OverflowError):
            return id(self)

    def finding(self, code: str, severity: Severity, name: str | None, message: str) -> Finding:
        field = self.field(name or "")
        name, bits = (field.name, field.bits) if field else (None, None)
        return Finding(self.kernel.name, code, severity, name, bits, message)

    def directives(self) -> str:
        return self.block(printable(self.kernel.name))


def descriptors_of(image: Image) -> list[KernelDescriptor]:
    return [KernelDescriptor(kernel) for kernel in image.kernels]
