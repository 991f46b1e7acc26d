"""LLVM IR beside the machine code that it was raised from."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from gfxflow.view import page
from gfxflow.view.scene import Hue
from gfxflow.view.text import count, escape

MOST_ROWS = 200
_INSTRUCTION = re.compile(r"  ; (0x\w+): (.*)")
_BOOKKEEPING = re.compile(r"  (%\S+\.in(\.\d+)? = load|store \S+ \S+, ptr addrspace\(5\) %\w+$)")
_CELL = "padding:2px 10px;text-align:left;vertical-align:top;font-family:monospace;white-space:pre"


def lifted_card(title: str, target: str, text: str) -> str:
    rows = list(islice(_rows(text), MOST_ROWS))
    total = sum(1 for _ in _INSTRUCTION.finditer(text))
    cells = "".join(
        f'<tr><td class="gf-missing" style="{_CELL}">{escape(address)}</td>'
        f'<td style="{_CELL}">{escape(instruction)}</td>'
        f'<td style="{_CELL}">{"<br>".join(map(escape, lines))}</td></tr>'
        for address, instruction, lines in rows
    )
    notes = ["The registers' loads and stores at the edges of blocks are left out."]
    notes += [f"And {count(total - len(rows), 'more instruction')}."] * (total > len(rows))
    return page.card(
        "LLVM IR",
        title,
        f'<div style="max-height:32em;overflow:auto"><table class="gf-table">{cells}</table></div>',
        page.paragraphs(notes),
        badges=[page.badge(target, Hue.BLUE)],
        hint="str(lifted)  ·  lifted.save(path)  ·  fn.retarget(target)",
    )


def _rows(text: str) -> Iterator[tuple[str, str, list[str]]]:
    """A block's label goes with the instruction that follows it."""
    row: tuple[str, str, list[str]] | None = None
    labels: list[str] = []
    for line in text.split("\n"):
        if match := _INSTRUCTION.fullmatch(line):
            yield from [row] if row else ()
            row, labels = (match[1], match[2], labels), []
        elif line in ("trap:", "}"):
            yield from [row] if row else ()
            row = None
        elif line.startswith("L") and line.endswith(":"):
            labels = [line]
        elif row and not _BOOKKEEPING.match(line):
            row[2].append(line)
