"""A kernel descriptor: the 64 bytes from which the hardware sets a wave up."""

import re
from collections.abc import Iterator
from itertools import accumulate

from gfxflow.machine.descriptor_fields import DescriptorField, fields_by_name, fields_of
from gfxflow.machine.registers import VGPR0, span
from gfxflow.machine.traits import Family, Traits

DESCRIPTOR_SIZE = 64
VGPR_COUNT = "GRANULATED_WORKITEM_VGPR_COUNT"
SGPR_COUNT = "GRANULATED_WAVEFRONT_SGPR_COUNT"
ENTRY_OFFSET = "KERNEL_CODE_ENTRY_BYTE_OFFSET"
WAVE32 = "ENABLE_WAVEFRONT_SIZE32"
SGPR_BLOCK = 8
ALL_SGPRS = 106  # what gfx10 and later give every wave
MOST_SYSTEM_SGPRS = 5  # they follow the user SGPRs

ACCUM_BLOCK = 4
NAMEABLE_SGPRS = 102
_PRELOAD_PROLOGUE_SIZE = 256
_PLAIN_SYMBOL = re.compile(r"[A-Za-z_$][\w$.]*", re.ASCII)
# In the order in which they fill the SGPRs, with the number that each takes.
_USER_SGPRS = {
    "private_segment_buffer": 4,
    "dispatch_ptr": 2,
    "queue_ptr": 2,
    "kernarg_segment_ptr": 2,
    "dispatch_id": 2,
    "flat_scratch_init": 2,
    "private_segment_size": 1,
}
# With the place of each in the MODE register.
_FLOAT_MODE = {
    "FLOAT_ROUND_MODE_32": 0,
    "FLOAT_ROUND_MODE_16_64": 2,
    "FLOAT_DENORM_MODE_32": 4,
    "FLOAT_DENORM_MODE_16_64": 6,
    "ENABLE_DX10_CLAMP": 8,
    "ENABLE_IEEE_MODE": 9,
    "FP16_OVFL": 23,
}


class Descriptor:
    """For a processor with no ``traits``, it has only the fields that all known ones share."""

    def __init__(self, data: bytes, traits: Traits | None) -> None:
        self.data, self.traits = data, traits
        self.family = traits.family if traits else Family.ALL
        self.fields = fields_of(self.family)
        self._named = fields_by_name(self.family)
        self._bits = int.from_bytes(data, "little")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Descriptor) and other.data == self.data

    def __hash__(self) -> int:
        return hash(self.data)

    def __getitem__(self, name: str) -> int:
        """A field's value by its short name; 0 if this generation has no such field."""
        field = self._named.get(name)
        return self._bits >> field.low & field.mask if field else 0

    def field(self, name: str) -> DescriptorField | None:
        return self._named.get(name)

    def value(self, field: DescriptorField) -> int:
        value = self._bits >> field.low & field.mask
        return value - (value >> 63 << 64) if field.name == ENTRY_OFFSET else value

    @property
    def entry_offset(self) -> int:
        """From the descriptor to the kernel's first instruction."""
        return self.value(self._named[ENTRY_OFFSET])

    @property
    def settings(self) -> int:
        """All its bits but the entry's offset, so that they do not depend on where it is."""
        field = self._named[ENTRY_OFFSET]
        return self._bits & ~(field.mask << field.low)

    @property
    def wave_size(self) -> int:
        if self.traits and len(self.traits.wave_sizes) == 1:
            return self.traits.wave_sizes[0]
        return 32 if self.value(fields_by_name(Family.GFX10_UP)[WAVE32]) else 64

    @property
    def preload_offset(self) -> int | None:
        """From the entry to where firmware that preloads the arguments starts the kernel."""
        skips = self.traits and self.traits.preload_prologue and self["KERNARG_PRELOAD_SPEC_LENGTH"]
        return _PRELOAD_PROLOGUE_SIZE if skips else None

    @property
    def user_sgprs(self) -> dict[str, int]:
        """What is enabled in the first SGPRs, in order, and how many each takes."""
        return {name: n for name, n in _USER_SGPRS.items() if self[f"ENABLE_SGPR_{name.upper()}"]}

    @property
    def user_sgpr_places(self) -> dict[str, int]:
        """The first register of each."""
        sizes = self.user_sgprs
        return dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))

    @property
    def initial_registers(self) -> int:
        """The set of the SGPRs and VGPRs that a wave starts with a value in."""
        sgprs = self["USER_SGPR_COUNT"] + len(self.system_sgprs)
        # LLVM sets a stack up from the wave's offset even where it has none, and enables none.
        sgprs += (
            self.family not in Family.ARCHITECTED_SCRATCH
            and not self["ENABLE_PRIVATE_SEGMENT"]
            and self["ENABLE_SGPR_PRIVATE_SEGMENT_BUFFER"]
        )
        is_packed = self.traits and self.traits.packed_workitem_ids
        return span(0, sgprs) | span(VGPR0, 1 if is_packed else self["ENABLE_VGPR_WORKITEM_ID"] + 1)

    @property
    def system_sgprs(self) -> list[str]:
        """What is enabled in the SGPRs that follow, one each."""
        names = [*(f"workgroup_id_{axis}" for axis in "xyz"), "workgroup_info"]
        enabled = [name for name in names if self[f"ENABLE_SGPR_{name.upper()}"]]
        has_offset = (
            self["ENABLE_PRIVATE_SEGMENT"] and self.family not in Family.ARCHITECTED_SCRATCH
        )
        return [*enabled, "private_segment_wave_offset"] if has_offset else enabled

    @property
    def mode_register(self) -> int:
        """What a wave's MODE register starts with."""
        return sum(self[name] << bit for name, bit in _FLOAT_MODE.items())

    @property
    def float_mode(self) -> tuple[int, ...]:
        """The fields that change what a floating-point instruction computes."""
        return tuple(self[name] for name in _FLOAT_MODE)

    @property
    def vgprs(self) -> int:
        """The vector registers granted, AGPRs included where they share the file."""
        return (self[VGPR_COUNT] + 1) * self._vgpr_block

    @property
    def _vgpr_block(self) -> int:
        if self.family is Family.GFX125:
            return 16 if self[WAVE32] else 8
        return 8 if self.family in Family.UNIFIED or self.wave_size == 32 else 4

    @property
    def sgprs(self) -> int:
        """The SGPRs granted. Before gfx10, VCC, XNACK_MASK and FLAT_SCRATCH are among them."""
        return ALL_SGPRS if self.family in Family.GFX10_UP else (self[SGPR_COUNT] + 1) * SGPR_BLOCK

    @property
    def first_agpr(self) -> int:
        """Where the AGPRs start, in a unified register file."""
        return (self["ACCUM_OFFSET"] + 1) * ACCUM_BLOCK

    def granting_sgprs(self, count: int) -> "Descriptor":
        return self._at_least(SGPR_COUNT, count, SGPR_BLOCK)

    def granting_vgprs(self, count: int, agprs: int) -> "Descriptor":
        """In a unified register file, the AGPRs move up to make room."""
        raised = self
        if self.family in Family.UNIFIED:
            raised = self._at_least("ACCUM_OFFSET", count, ACCUM_BLOCK)
            count = raised.first_agpr + agprs
        return raised._at_least(VGPR_COUNT, max(count, agprs), self._vgpr_block)

    def _at_least(self, name: str, count: int, block: int) -> "Descriptor":
        field = self._named[name]
        value = min(max(self[name], (count - 1) // block), field.mask)
        bits = self._bits & ~(field.mask << field.low) | value << field.low
        return Descriptor(bits.to_bytes(DESCRIPTOR_SIZE, "little"), self.traits)

    def directive(self, field: DescriptorField) -> str | None:
        """The directive that sets a field. Granulated counts are given in registers."""
        if field.directive is None or self.traits is None:
            return None
        value = self.value(field)
        match field.directive:
            case "next_free_vgpr":
                value = self.vgprs
            case "next_free_sgpr":
                # The assembler adds the special registers that it reserves by default.
                value = min(self.sgprs - self.traits.special_sgprs, NAMEABLE_SGPRS)
            case "accum_offset":
                value = self.first_agpr
        return f".amdhsa_{field.directive} {value}"

    def block(self, name: str) -> str:
        """An `.amdhsa_kernel` block. What no directive can say is in comments."""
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
