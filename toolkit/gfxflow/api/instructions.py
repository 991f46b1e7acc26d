"""The instruction table."""

from typing import Any

import numpy as np
import pandas as pd

from gfxflow.flow.structure.layout import Layout
from gfxflow.flow.structure.mix import CATEGORIES, categories
from gfxflow.isa.instruction import Control
from gfxflow.symbolic.notes import formula_notes
from gfxflow.view.table import Table

_CONTROLS = [control.name.lower().replace("_", "-") for control in Control]


def instruction_table(layout: Layout, start: int, stop: int) -> pd.DataFrame:
    """Return a row for each of the instructions ``[start, stop)``."""
    code, chosen = layout.code, slice(start, stop)

    def named(codes: "np.ndarray[Any, Any]", names: Any) -> "pd.Series[Any]":
        return pd.Series(pd.array(list(names), dtype="str").take(codes.astype(np.intp)))

    notes = formula_notes(code, start, stop)
    formulas = np.zeros(stop - start, dtype=np.intp)
    formulas[[index - start for index in notes]] = np.arange(1, len(notes) + 1)
    line_table = layout.program.image.lines
    files, lines = line_table.at(code.address[chosen])
    return Table(
        {
            "address": code.address[chosen],
            "size": code.size[chosen].astype(np.int64),
            "op": named(code.op[chosen], code.op_names),
            "format": named(code.format[chosen], code.format_names),
            "category": named(categories(code, chosen), CATEGORIES),
            "control": named(code.control[chosen], _CONTROLS),
            "canonical": code.canonical[chosen],
            "text": layout.texts(start, stop),
            "formula": named(formulas, ["", *notes.values()]),
            "file": named(files + 1, ["", *line_table.files]),
            "line": lines,
        }
    )
