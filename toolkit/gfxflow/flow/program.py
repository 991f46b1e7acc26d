"""A code object together with its decoded instructions."""

from __future__ import annotations

from bisect import bisect_left
from functools import cached_property

from gfxflow.binary.image import Image, SymbolKind
from gfxflow.errors import UnsupportedError
from gfxflow.flow.waves import wave_sizes
from gfxflow.isa.decoder import decode
from gfxflow.isa.instructions import Instructions


class Program:
    """What every analysis starts from. It rests on no proof."""

    def __init__(self, image: Image) -> None:
        self.image = image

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
    def instructions(self) -> Instructions:
        """All executable sections, decoded afresh at each named entry, with wave sizes set."""
        image = self.image
        sections = [(section.address, section.data) for section in image.code_sections]
        try:
            decoded = decode(image.target.processor, sections, self.named_entries)
        except UnsupportedError as error:
            raise UnsupportedError(f"{image.source}: {error}") from None
        return decoded.with_wave_sizes(wave_sizes(image, decoded, self.named_entries))
