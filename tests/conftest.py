"""Fixtures that every part of the tests may use."""

import importlib.util
import os
from pathlib import Path

import pytest

# One thread a process: NumPy starts sooner, and parallel workers do not fight over cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def zig() -> Path:
    """The executable that provides `zig clang` and `zig ld.lld`."""
    return Path(importlib.util.find_spec("ziglang").origin).with_name("zig")
