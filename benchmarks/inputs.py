"""Code objects of the real corpus as files of their own, so that llvm-objdump can read them too."""

from functools import cache
from pathlib import Path

import gfxflow
from benchmarks.harness import SCRATCH
from tools.corpus import fetch


@cache
def cupy_object(library: str, target: str = "gfx942") -> Path:
    """Write out the object of cupy's `cub` or `thrust` library."""
    binary = gfxflow.open(fetch("cupy"), target)
    (source,) = (source for source in binary.table().source if f"/{library}." in source)
    path = SCRATCH / f"{library}.{target}.co"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gfxflow.load(source).data)
    return path
