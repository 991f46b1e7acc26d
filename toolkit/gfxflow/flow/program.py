"""A code object together with its decoded instructions."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from gfxflow.binary.elf.image import Image, SymbolKind
from gfxflow.binary.elf.trampolines import origin_in
from gfxflow.errors import UnsupportedError
from gfxflow.flow.arrays import Indices, indices_at
from gfxflow.flow.enclosures import enclosed_ends
from gfxflow.flow.waves import wave_sizes
from gfxflow.isa.decoder import Code, decode, decode_together
from gfxflow.isa.instructions import Instructions


class Program:
    """What every analysis starts from. It rests on no proof."""

    def __init__(self, image: Image) -> None:
        self.image = image
        self._decoded: Instructions | None = None

    @staticmethod
    def decode_together(programs: Iterable[Program]) -> None:
        """Save time on many small programs. Their ``instructions`` are the same as otherwise."""
        by_processor: dict[str, list[Program]] = defaultdict(list)
        for program in programs:
            by_processor[program.image.target.processor].append(program)
        for processor, alike in by_processor.items():
            with suppress(UnsupportedError):  # each says so for itself, when it is asked
                decoded = decode_together(processor, [program._code() for program in alike])
                for program, instructions in zip(alike, decoded, strict=True):
                    program._decoded = instructions

    def _code(self) -> Code:
        return Code([(s.address, s.data) for s in self.image.code_sections], self.named_entries)

    @cached_property
    def named_entries(self) -> tuple[int, ...]:
        """The sorted addresses of the function symbols and kernel entries that lie in code."""
        image = self.image
        addresses = {s.address for s in image.symbols if s.kind is SymbolKind.FUNCTION}
        addresses.update(kernel.entry for kernel in image.kernels)
        spans = [(s.address, s.address + s.size) for s in image.code_sections]
        ordered = sorted(addresses)
        return tuple(
            address
            for low, high in spans
            for address in ordered[bisect_left(ordered, low) : bisect_left(ordered, high)]
        )

    @cached_property
    def detours(self) -> list[tuple[int, int, int]]:
        """The start, the end and the origin of each piece of a patcher's code."""
        labels = (s for s in self.image.symbols if s.size and s.kind is SymbolKind.LABEL)
        found = ((s.address, s.address + s.size, origin_in(s.name)) for s in labels)
        return [(start, end, origin) for start, end, origin in found if origin is not None]

    def detour_origin(self, address: int) -> int | None:
        """Return the place that a trampoline serves, for an address inside one."""
        position = bisect_left(self.detours, (address + 1,)) - 1
        is_inside = position >= 0 and address < self.detours[position][1]
        return self.detours[position][2] if is_inside else None

    @cached_property
    def instructions(self) -> Instructions:
        """All executable sections, decoded afresh at each named entry, with wave sizes set."""
        image = self.image
        try:
            decoded = self._decoded or decode(image.target.processor, *self._code())
        except UnsupportedError as error:
            raise UnsupportedError(f"{image.source}: {error}") from None
        entries = [*self.named_entries, *(at for piece in self.detours for at in piece[:2])]
        return decoded.with_wave_sizes(wave_sizes(image, decoded, entries))

    def lanes_at(self, address: int) -> int:
        """Return the wave size at an address, or the target's usual one where that is not known."""
        code = self.instructions
        index = code.index_of(address)
        return (0 if index is None else int(code.wave_size[index])) or code.traits.wave_sizes[0]

    @cached_property
    def enclosures(self) -> tuple[Indices, Indices]:
        """The index of each named entry that is an instruction, and its `enclosed_ends`."""
        starts = indices_at(self.instructions, self.named_entries)
        starts = starts[starts >= 0]
        return starts, enclosed_ends(self.instructions, starts)
