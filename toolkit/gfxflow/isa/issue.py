"""A lower bound on the cycles that instructions take to issue, by LLVM 22's scheduling model.

The cycles are LLVM's: one is the time in which a wave issues one full-rate instruction. On gfx8,
gfx9 and CDNA that is 4 clocks, for a wave64 VALU instruction. From gfx10 it is 1 clock, for a
wave32 one; the model charges a wave64 the same. Latencies, waits and other waves play no part.
An instruction takes the issue port once, and a VOPD the VALU once, where LLVM counts each result.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gfxflow.isa.instructions import Instructions
from gfxflow.isa.tables.loading import load_tables
from gfxflow.machine.traits import PROCESSORS

PATH = Path(__file__).parent / "generated" / "issue.json"

UNITS: tuple[str, ...] = (
    "valu", "trans", "matrix", "salu", "smem", "vmem", "lds", "export", "branch", "issue",
)  # fmt: skip
"""``trans`` is the transcendental unit, and ``issue`` the wave's one issue port.

Where a model has no ``trans`` or no ``matrix``, their instructions count as ``valu``.
"""


def issue_cycles(code: Instructions, indices: NDArray[np.int64]) -> dict[str, float] | None:
    """Return the least cycles for which each unit is busy, if a wave runs each instruction once.

    The largest is the bound. An instruction that the model lacks adds nothing, and one whose rate
    depends on its operands adds the least. None means that the processor has no model.
    """
    cycles = _cycles_by_form(code.processor)
    if cycles is None:
        return None
    totals = cycles.take(code.forms_at(indices), axis=0).sum(axis=0, dtype=np.float64)
    return dict(zip(UNITS, totals.tolist(), strict=True))


def prefix_of(op: str) -> str:
    """The table has a default for each prefix, and names only the ops that differ from it."""
    return op.partition("_")[0]


@cache
def _cycles_by_form(processor: str) -> NDArray[np.uint8] | None:
    known = PROCESSORS[processor].encoded_as
    models = json.loads(PATH.read_bytes())["models"]
    model = next((each for each in models if known in each["processors"].split()), None)
    if model is None:
        return None
    defaults: dict[str, list[int]] = {}
    exceptions: dict[str, list[int]] = {}
    for rate in model["rates"]:
        row = [rate["cycles"].get(unit, 0) for unit in UNITS]
        defaults |= dict.fromkeys(rate["prefixes"].split(), row)
        exceptions |= dict.fromkeys(rate["ops"].split(), row)
    tables = load_tables(processor)
    by_op = [exceptions.get(op) or defaults[prefix_of(op)] for op in tables.op_names]
    return np.array(by_op, np.uint8).take(tables.op, axis=0)
