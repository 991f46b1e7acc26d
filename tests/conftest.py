"""Fixtures that every part of the tests may use."""

import gc
import importlib.util
import os
from pathlib import Path
from typing import NamedTuple

import pytest

# One thread a process: NumPy starts sooner, and parallel workers do not fight over cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection_finish():
    """The search for cycles would take a twentieth of the run."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def zig() -> Path:
    """The executable that provides `zig clang` and `zig ld.lld`."""
    return Path(importlib.util.find_spec("ziglang").origin).with_name("zig")


@pytest.fixture(scope="session")
def tour():
    """The gfx942 object of the tour."""
    import gfxflow

    return gfxflow.load("sample:tour", "gfx942")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(capfd):
    """Run a command line in this process, as in `run("ls", path)`."""
    from gfxflow.cli.main import main

    def run(*arguments) -> Outcome:
        return Outcome(main(list(map(str, arguments))), *capfd.readouterr())

    return run
