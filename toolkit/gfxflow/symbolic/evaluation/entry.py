"""What the registers hold when a function starts, named by what it is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

from gfxflow.binary.elf.image import Kernel
from gfxflow.machine.abi import GROUP_X, GROUP_YZ, STACK_POINTER, WORK_ITEM_ID_BITS
from gfxflow.machine.registers import VGPR0
from gfxflow.machine.traits import MAX_WORKGROUP_SIZE, Traits
from gfxflow.symbolic.algebra.terms import WORD, Term, Terms, Trait

KERNARG = "kernarg"
STACK = "stack"
PRIVATE_BASE = "src_private_base"
SCRATCH_RESOURCE = "scratch_resource"
RUNTIME_POINTERS = ("dispatch_packet", "queue")
FLAT_SCRATCH_BASE = "src_flat_scratch_base_lo"
LANE_ID = "lane"

_POINTERS = {
    "dispatch_ptr": "dispatch_packet",
    "queue_ptr": "queue",
    "kernarg_segment_ptr": KERNARG,
}
_MAX_STACK = 2**19
_AXES = "xyz"


def last_address(traits: Traits) -> int:
    return (1 << traits.pc_bits) - 1


def function_registers(terms: Terms, traits: Traits, wave_size: int) -> dict[int, Term]:
    """Return the registers that the calling convention fixes; the others are plain inputs."""
    stack = terms.input(STACK, _MAX_STACK // 16, Trait.PRIVATE) * 16
    return {STACK_POINTER: stack * (1 if traits.architected_scratch else wave_size)}


def kernel_registers(
    terms: Terms, traits: Traits, kernel: Kernel, arguments: Arguments, work_items: Sequence[int]
) -> dict[int, Term]:
    """Return the registers that a kernel's descriptor has the hardware set up.

    ``work_items`` is the most that a workgroup can have along each axis.
    """
    descriptor = kernel.descriptor
    words: list[Term] = []
    for field, count in descriptor.user_sgprs.items():
        if count == 2:
            most = last_address(traits) if field in _POINTERS else 2**64 - 1
            pair = terms.input(_POINTERS.get(field, field), most)
            words += [pair.low(), pair >> 32]
        else:
            name = SCRATCH_RESOURCE if field == "private_segment_buffer" else field
            words += [terms.input(f"{name}[{n}]", WORD, Trait.PRIVATE) for n in range(count)]
    first = descriptor["KERNARG_PRELOAD_SPEC_OFFSET"]
    preloaded = range(first, first + descriptor["KERNARG_PRELOAD_SPEC_LENGTH"])
    registers = dict(enumerate([*words, *(arguments.read(4 * n, 4) for n in preloaded)]))

    narrow = "yz" if traits.workgroup_ids_in_ttmps else ""
    groups = [terms.input(f"workgroup_{a}", 0xFFFF if a in narrow else WORD) for a in _AXES]
    enabled = [descriptor[f"ENABLE_SGPR_WORKGROUP_ID_{axis.upper()}"] for axis in _AXES]
    if traits.workgroup_ids_in_ttmps:
        registers[GROUP_X] = groups[0]
        if enabled[1]:
            registers[GROUP_YZ] = groups[1] + (groups[2] << 16) * enabled[2]
    else:
        registers.update(enumerate(compress(groups, enabled), descriptor["USER_SGPR_COUNT"]))

    items = [
        terms.input(f"workitem_{axis}", count - 1, Trait.VARYING)
        for axis, count in zip(_AXES, work_items, strict=True)
    ][: descriptor["ENABLE_VGPR_WORKITEM_ID"] + 1]
    if traits.packed_workitem_ids:
        registers[VGPR0] = terms.sum(
            0, [(1 << WORK_ITEM_ID_BITS * n, item) for n, item in enumerate(items)]
        )
    else:
        registers.update(enumerate(items, VGPR0))
    return registers


def private_base(terms: Terms) -> Term:
    """Return the upper half of the flat address of every stack slot."""
    return terms.input(PRIVATE_BASE, WORD, Trait.PRIVATE)


def workgroup_limits(kernel: Kernel) -> tuple[int, ...]:
    """Return the most work-items that a kernel's metadata allows along each axis."""
    sides = kernel.required_block or (kernel.largest_block,) * 3
    return tuple(min(side, MAX_WORKGROUP_SIZE) for side in sides)


class Arguments:
    """A kernel's argument segment, as inputs. Nothing can store to it."""

    def __init__(self, terms: Terms, kernel: Kernel) -> None:
        self._terms = terms
        listed = kernel.metadata.get(".args")
        records: list[Mapping[str, Any]] = [
            record
            for record in (listed if isinstance(listed, (list, tuple)) else ())
            if isinstance(record, Mapping)
            and all(isinstance(record.get(key), int) for key in (".offset", ".size"))
        ]
        self.explicit = tuple(
            (record[".offset"], record[".size"])
            for record in records
            if not str(record.get(".value_kind")).startswith("hidden_")
        )
        """The offset and size of each argument that the caller passes."""
        self._hidden = {
            (record[".offset"], record[".size"]): str(record.get(".value_kind"))
            for record in records
            if str(record.get(".value_kind")).startswith("hidden_")
        }
        self._holders: dict[int, tuple[int, int, str]] = {}
        names = [f"arg{number}" for number in range(len(self.explicit))]
        for (start, size), name in (*zip(self.explicit, names, strict=True), *self._hidden.items()):
            if 0 < size <= 8:
                self._holders.update(dict.fromkeys(range(start, start + size), (start, size, name)))

    def read(self, offset: int, size: int) -> Term:
        """Return ``size`` bytes of the segment."""
        parts, position = [], offset
        while position < offset + size:
            start, length, name = self._holders.get(position) or self._loose(position)
            taken = min(start + length, offset + size) - position
            whole = self._terms.input(name, (1 << 8 * length) - 1)
            if name == "hidden_private_base":  # where gfx8, which has no register for it, looks
                whole = private_base(self._terms)
            piece = (whole >> 8 * (position - start)).low(8 * taken)
            parts.append((1 << 8 * (position - offset), piece))
            position += taken
        return self._terms.sum(0, parts)

    def _loose(self, position: int) -> tuple[int, int, str]:
        start = position & ~3
        if any(start + n in self._holders for n in range(4)):
            return position, 1, f"{KERNARG}_byte[{position:#x}]"
        return start, 4, f"{KERNARG}[{start:#x}]"
