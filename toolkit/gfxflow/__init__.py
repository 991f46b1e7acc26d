"""Graphs, proofs and tables from AMD GPU machine code.

>>> import gfxflow
>>> gfxflow.load("sample:tour", target="gfx942").function("saxpy").kind
'kernel'
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from gfxflow.errors import (
    Error,
    FormatError,
    LiftError,
    PatchError,
    RunError,
    SelectionError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from gfxflow import samples
    from gfxflow.api.binary import Binary, assemble, load, open
    from gfxflow.api.binary_summary import BinarySummary
    from gfxflow.api.bitwise import FormulaCheck
    from gfxflow.api.code_object import CodeObject
    from gfxflow.api.comparison import Comparison, compare
    from gfxflow.api.corpus import Corpus, scan
    from gfxflow.api.diff import Diff, diff
    from gfxflow.api.explorer import Explorer as Explorer
    from gfxflow.api.function import Function
    from gfxflow.api.function_diff import FunctionDiff
    from gfxflow.api.graphs import ControlFlowGraph, DataflowGraph, Explanation, Graph, ValueGraph
    from gfxflow.api.lifting import Lifted
    from gfxflow.api.patching import Edit
    from gfxflow.api.pressure import Pressure
    from gfxflow.api.proof import Proof
    from gfxflow.api.report import Report
    from gfxflow.api.running import Run, WaveRegisters
    from gfxflow.api.summary import Summary
    from gfxflow.symbolic.status import Counterexample
    from gfxflow.view.picture import Picture

__version__ = "0.1.0"

__all__ = [
    "Binary",
    "BinarySummary",
    "CodeObject",
    "Comparison",
    "ControlFlowGraph",
    "Corpus",
    "Counterexample",
    "DataflowGraph",
    "Diff",
    "Edit",
    "Error",
    "Explanation",
    "FormatError",
    "FormulaCheck",
    "Function",
    "FunctionDiff",
    "Graph",
    "LiftError",
    "Lifted",
    "PatchError",
    "Picture",
    "Pressure",
    "Proof",
    "Report",
    "Run",
    "RunError",
    "SelectionError",
    "Summary",
    "UnsupportedError",
    "ValueGraph",
    "WaveRegisters",
    "assemble",
    "compare",
    "diff",
    "load",
    "open",
    "samples",
    "scan",
]

# Each module is imported when one of its names is first used, so that commands start quickly.
_HOMES = {
    "api.binary": ("Binary", "assemble", "load", "open"),
    "api.binary_summary": ("BinarySummary",),
    "api.bitwise": ("FormulaCheck",),
    "api.code_object": ("CodeObject",),
    "api.comparison": ("Comparison", "compare"),
    "api.corpus": ("Corpus", "scan"),
    "api.diff": ("Diff", "diff"),
    "api.explorer": ("Explorer",),  # not in __all__, since it needs the lab extra
    "api.function": ("Function",),
    "api.function_diff": ("FunctionDiff",),
    "api.graphs": ("ControlFlowGraph", "DataflowGraph", "Explanation", "Graph", "ValueGraph"),
    "api.lifting": ("Lifted",),
    "api.patching": ("Edit",),
    "api.pressure": ("Pressure",),
    "api.proof": ("Proof",),
    "api.report": ("Report",),
    "api.running": ("Run", "WaveRegisters"),
    "api.summary": ("Summary",),
    "symbolic.status": ("Counterexample",),
    "view.picture": ("Picture",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "samples":
            return importlib.import_module("gfxflow.samples")
        for module, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"gfxflow.{module}"), name)
        raise AttributeError(f"module 'gfxflow' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def load_ipython_extension(shell: Any) -> None:
    """Register ``%%amdgpu``. Importing gfxflow in IPython does it, and so does ``%load_ext``."""
    from gfxflow.api.magic import amdgpu

    shell.register_magic_function(amdgpu, "cell")


if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    load_ipython_extension(_shell)
