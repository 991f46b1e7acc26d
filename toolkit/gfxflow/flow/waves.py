"""The wave size under which each instruction runs."""

from __future__ import annotations

from collections.abc import Sequence

from gfxflow.binary.image import Image
from gfxflow.isa.instructions import Instructions


def wave_sizes(image: Image, code: Instructions, entries: Sequence[int]) -> int:
    sizes = {kernel.wave_size for kernel in image.kernels}
    return sizes.pop() if len(sizes) == 1 else 0
