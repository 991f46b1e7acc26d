"""Small built programs to try gfxflow on.

``sample:NAME`` names one wherever a file is expected, as in ``gfxflow ls sample:tour``.
"""

from pathlib import Path

from gfxflow.errors import SelectionError

__all__ = ["names", "path"]


def names() -> list[str]:
    """Return the samples' names."""
    return sorted(file.stem for file in Path(__file__).parent.glob("*.hsaco"))


def path(name: str) -> Path:
    """Return the file of a sample."""
    if name not in names():
        raise SelectionError(f"sample:{name}: no such sample; choose from {', '.join(names())}")
    return Path(__file__).with_name(f"{name}.hsaco")
