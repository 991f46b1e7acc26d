"""Tells when a batch has come back to a state that it has been in, and so will never end."""

import numpy as np

from gfxflow.emulate.arithmetic.integers import Array
from gfxflow.emulate.execution.waves import Batch


class RepetitionWatch:
    """Brent's method: keep a state ever more seldom, and compare each later one with it."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._looks = 0
        self._kept: tuple[object, list[Array]] | None = None

    def repeats(self, control: object) -> bool:
        """``control`` is all that says where the waves are, and which go next."""
        batch = self._batch
        summary = control, batch.memory_changes, batch.vectors_used()
        registers = [batch.scalars, *map(batch.vector, batch.vectors_used())]
        if (
            self._kept
            and self._kept[0] == summary
            and all(map(np.array_equal, self._kept[1], registers))
        ):
            return True
        self._looks += 1
        if self._looks.bit_count() == 1:
            self._kept = summary, [each.copy() for each in registers]
        return False
