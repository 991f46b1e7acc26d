"""The instruction table."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from gfxflow.flow.registers.touched import registers_touched
from gfxflow.flow.structure.layout import Layout
from gfxflow.flow.structure.mix import CATEGORIES, categories
from gfxflow.isa.instruction import DIRECT, Control
from gfxflow.machine.registers import members, register_name
from gfxflow.symbolic.notes import formula_notes
from gfxflow.view.table import Table, with_addresses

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
    control = code.control[chosen]
    is_direct = np.isin(control, DIRECT)
    targets = code.branch_targets(np.arange(start, stop))
    ids, reads, writes = registers_touched(layout, start, stop)
    names = cache(lambda registers: tuple(map(register_name, members(registers))))
    table = Table(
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
            "function": pd.Series(_functions(layout, start, stop), dtype=object),
            "block": _blocks(layout, start, stop),
            "target": pd.arrays.IntegerArray(targets, ~is_direct),
            "reads": np.fromiter(map(names, reads), object, len(reads))[ids],
            "writes": np.fromiter(map(names, writes), object, len(writes))[ids],
        }
    )
    return with_addresses(table)


def _functions(layout: Layout, start: int, stop: int) -> "np.ndarray[Any, Any]":
    """Functions come by address, so one that lies inside another is written last."""
    names = np.full(stop - start, None, dtype=object)
    for function in layout.functions:
        if function.stop > start:
            names[max(function.start - start, 0) : function.stop - start] = function.name
    return names


def _blocks(layout: Layout, start: int, stop: int) -> "np.ndarray[Any, Any]":
    if start == stop:
        return np.zeros(0, np.int64)
    firsts = layout.blocks.start
    return layout.code.address[firsts[firsts.searchsorted(np.arange(start, stop), "right") - 1]]
