"""The distances that each hazard needs on a processor, as `make tables` finds them in LLVM."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gfxflow.isa.instruction import Instruction
from gfxflow.machine.traits import PROCESSORS

PATH = Path(__file__).parent.parent / "generated" / "hazards.json"


def matrix_name(instruction: Instruction) -> str:
    """Where the factors' formats are modifiers, the wider one decides how long it takes."""
    widest = max(instruction.operands[role].count for role in ("src0", "src1"))
    return f"{instruction.op}/{widest}" if "f8f6f4" in instruction.op else instruction.op


class HazardTable:
    def __init__(self, record: dict[str, Any]) -> None:
        classes = record["classes"]
        self._classes = {name: n for n, names in enumerate(classes) for name in names.split()}
        shape = (max(len(classes), 1),) * 2
        self._needs = {rule: np.broadcast_to(n, shape) for rule, n in record["needs"].items()}

    def has(self, rule: str) -> bool:
        return rule in self._needs

    def needs(self, rule: str) -> NDArray[np.int64] | None:
        """Return the distance by the two instructions' classes, if the target has the rule."""
        return self._needs.get(rule)

    def class_of(self, matrix: Instruction) -> int | None:
        return self._classes.get(matrix_name(matrix))


@cache
def hazard_table(processor: str) -> HazardTable:
    known = PROCESSORS[processor].encoded_as
    records = json.loads(PATH.read_bytes())["targets"]
    return HazardTable(next(each for each in records if known in each["processors"].split()))
