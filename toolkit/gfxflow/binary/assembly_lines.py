"""The line of a text that each instruction was assembled from."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from gfxflow.binary.assembler import INPUT_NAME, assemble
from gfxflow.binary.elf.image import Image
from gfxflow.binary.elf.lines import LineTable


@dataclass(frozen=True)
class Assembly:
    """The first ``added_lines`` of the text are not the user's."""

    text: str
    name: str
    target: str | None = None
    include: Path | None = None
    added_lines: int = 0

    def assemble(self, *, with_lines: bool = False) -> bytes:
        return assemble(
            self.text, self.target, source=self.name, include=self.include, debug=with_lines
        )

    @cached_property
    def lines(self) -> LineTable:
        """It is assembled again for these, so that the object's own bytes have no DWARF."""
        table = Image(self.assemble(with_lines=True), self.name).lines
        own = [n for n, path in enumerate(table.files) if Path(path).name == INPUT_NAME]
        files = tuple(self.name if n in own else path for n, path in enumerate(table.files))
        return replace(
            table, files=files, line=table.line - self.added_lines * np.isin(table.file, own)
        )
