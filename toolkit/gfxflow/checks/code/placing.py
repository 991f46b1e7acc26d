"""Findings on the code, as rows beside those on descriptors."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gfxflow.binary.elf.lines import NO_FILE, LineTable
from gfxflow.checks.code.checker import CodeFinding
from gfxflow.checks.findings import Finding
from gfxflow.flow.structure.layout import Layout


class CodePlace(NamedTuple):
    address: int | None = None
    line: int | None = None
    file: str | None = None


def with_places(
    others: Sequence[Finding],
    found: Sequence[CodeFinding],
    layout: Callable[[], Layout],
    lines: Callable[[], LineTable],
) -> list[tuple[Finding, CodePlace]]:
    """``kernel`` is the function that holds the instruction, whether it is a kernel or not."""
    rows = [(finding, CodePlace()) for finding in others]
    if not found:
        return rows
    table = lines()
    columns = (column.tolist() for column in table.at(np.array([f.address for f in found])))
    for (address, code, severity, message), file, line in zip(found, *columns, strict=True):
        finding = Finding(layout().function_name_at(address), code, severity, None, None, message)
        known = (line, table.files[file]) if file != NO_FILE and line > 0 else ()
        rows.append((finding, CodePlace(address, *known)))
    return rows
