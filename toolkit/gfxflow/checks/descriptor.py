"""A kernel descriptor's values, and the `.amdhsa_*` directives that give them."""

import re
from collections.abc import Hashable, Iterator
from functools import cached_property

import msgpack

from gfxflow.binary.image import Image, Kernel
from gfxflow.binary.records import printable
from gfxflow.binary.target import TargetId
from gfxflow.checks.fields import Field, fields_by_name, fields_of
from gfxflow.checks.findings import Finding, Severity
from gfxflow.checks.hardware import Family, hardware

VGPR_COUNT = "GRANULATED_WORKITEM_VGPR_COUNT"
SGPR_COUNT = "GRANULATED_WAVEFRONT_SGPR_COUNT"
ENTRY_OFFSET = "KERNEL_CODE_ENTRY_BYTE_OFFSET"
SGPR_BLOCK = 8
ALL_SGPRS = 106  # what gfx10 and later give every wave

_ACCUM_BLOCK = 4
_NAMEABLE_SGPRS = 102
_PLAIN_SYMBOL = re.compile(r"[A-Za-z_$][\w$.]*", re.ASCII)


def descriptors_of(image: Image) -> list["Descriptor"]:
    return [Descriptor(kernel, image.target) for kernel in image.kernels]


class Descriptor:
    """For a processor newer than the tables, it has only the fields that all known ones share."""

    def __init__(self, kernel: Kernel, target: TargetId) -> None:
        self.kernel = kernel
        self.hardware = hardware(target.processor)
        self.family = self.hardware.family if self.hardware else Family.ALL
        self.fields = fields_of(self.family)
        self._named = fields_by_name(self.family)
        self._bits = int.from_bytes(kernel.descriptor, "little")

    def __getitem__(self, name: str) -> int:
        """A field's value by its short name; 0 if this generation has no such field."""
        field = self._named.get(name)
        return self._bits >> field.low & field.mask if field else 0

    def value(self, field: Field) -> int:
        value = self._bits >> field.low & field.mask
        return value - (value >> 63 << 64) if field.name == ENTRY_OFFSET else value

    @cached_property
    def likeness(self) -> Hashable:
        """Equal for an object's kernels that differ only in name, entry and arguments.

        Templates make thousands of kernels, of far fewer sorts.
        """
        descriptor, metadata = self.kernel.descriptor, dict(self.kernel.metadata)
        for key in (".name", ".symbol", ".args"):
            metadata.pop(key, None)
        try:
            return descriptor[:16], descriptor[24:], msgpack.packb(metadata)
        except (TypeError, ValueError, OverflowError):
            return self

    def finding(self, code: str, severity: Severity, name: str | None, message: str) -> Finding:
        field = self._named.get(name or "")
        name, bits = (field.name, field.bits) if field else (None, None)
        return Finding(self.kernel.name, code, severity, name, bits, message)

    @property
    def vgprs(self) -> int:
        """The vector registers granted, AGPRs included where they share the file."""
        if self.family is Family.GFX125:
            block = 16 if self["ENABLE_WAVEFRONT_SIZE32"] else 8
        else:
            block = 8 if self.family in Family.UNIFIED or self.kernel.wave_size == 32 else 4
        return (self[VGPR_COUNT] + 1) * block

    @property
    def sgprs(self) -> int:
        """The SGPRs granted. Before gfx10, VCC, XNACK_MASK and FLAT_SCRATCH are among them."""
        return ALL_SGPRS if self.family in Family.GFX10_UP else (self[SGPR_COUNT] + 1) * SGPR_BLOCK

    @property
    def first_agpr(self) -> int:
        """Where the AGPRs start, in a unified register file."""
        return (self["ACCUM_OFFSET"] + 1) * _ACCUM_BLOCK

    def directive(self, field: Field) -> str | None:
        """The directive that sets a field. Granulated counts are given in registers."""
        if field.directive is None or self.hardware is None:
            return None
        value = self.value(field)
        match field.directive:
            case "next_free_vgpr":
                value = self.vgprs
            case "next_free_sgpr":
                # The assembler adds the special registers that it reserves by default.
                value = min(self.sgprs - (4 if self.family is Family.GFX6 else 6), _NAMEABLE_SGPRS)
            case "accum_offset":
                value = self.first_agpr
        return f".amdhsa_{field.directive} {value}"

    def directives(self) -> str:
        """An `.amdhsa_kernel` block. What no directive can say is in comments."""
        name = printable(self.kernel.name)
        if not _PLAIN_SYMBOL.fullmatch(name):
            name = '"{}"'.format(name.replace('"', '\\"'))
        body = "".join(f"  {line}\n" for line in self._lines())
        return f".amdhsa_kernel {name}\n{body}.end_amdhsa_kernel\n"

    def _lines(self) -> Iterator[str]:
        for field in self.fields:
            value = self.value(field)
            if directive := self.directive(field):
                yield directive
            elif field.rule is None:
                yield f"; {field.name} {value}"
            elif value:
                yield f"; {field.name} ({field.high}:{field.low}) {value:#x}: {field.rule}"
        if self.family in Family.GFX10_UP:
            yield f".amdhsa_next_free_sgpr {ALL_SGPRS}"  # required, though it sets no bit
