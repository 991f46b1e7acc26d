"""Tables as plain records, which a command can print without importing pandas."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import pandas as pd


class Records(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Mapping[str, Any]]

    @classmethod
    def of(cls, columns: str, rows: Sequence[Sequence[Any]]) -> Records:
        """Pair each row's values with the column names, given in one string."""
        names = columns.split()
        return cls(names, [dict(zip(names, row, strict=True)) for row in rows])

    def frame(self) -> pd.DataFrame:
        from gfxflow.view.table import table

        return table(self.rows, self.columns)

    def html(self, limit: int, columns: str = "") -> str:
        """Return the first rows for a card, in those of some columns that hold anything."""
        from gfxflow.view.table import to_html

        names = columns.split() or self.columns
        used = [name for name in names if any(row[name] not in (None, ()) for row in self.rows)]
        return to_html(Records(used, self.rows).frame(), limit, index=False) if self.rows else ""
