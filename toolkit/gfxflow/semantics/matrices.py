"""A matrix product, and where in a wave's registers each element lies.

A lane's registers are a row of items, the lowest bits first. The layouts are those of the manuals,
but for the order along k: that is the same in both factors, and so does not change the sum.
"""

from typing import NamedTuple, TypeAlias

from gfxflow.semantics.floats import FloatFormat


class Integers(NamedTuple):
    width: int
    signed: bool


Element: TypeAlias = FloatFormat | Integers


class MatrixProduct(NamedTuple):
    """``A @ B + C`` for each of ``blocks``, with A of ``size`` by ``depth``, and C square."""

    size: int
    depth: int
    blocks: int
    elements: tuple[Element, Element, Element, Element]
    """Those of A, B, C and the result."""
    items: int
    """How many elements of a factor each lane holds."""
    rows: int
    """How many neighbouring rows of the result each lane holds."""
    lane_groups: tuple[int, ...]
    """The groups of ``size`` lanes, in the order in which they take rows."""
    saturates: bool = False

    def factor_place(self, block: int, line: int, k: int) -> tuple[int, int]:
        """Return the lane and item of ``A[line, k]``, which are those of ``B[k, line]``."""
        return line + self.size * (block + self.blocks * (k // self.items)), k % self.items

    def result_place(self, block: int, row: int, column: int) -> tuple[int, int]:
        turn, group = divmod((block * self.size + row) // self.rows, len(self.lane_groups))
        return column + self.size * self.lane_groups[group], turn * self.rows + row % self.rows
