"""Which way a resource is worse, and the resources whose loss slows a kernel down."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

COSTS = ("occupancy", "spills", "scratch", "lds")
"""More registers cost nothing by themselves, until they change one of these."""

_LESS_IS_BETTER = ("sgprs", "vgprs", "agprs", "spills", "lds", "scratch")


class FigureChange(NamedTuple):
    figure: str
    before: int
    after: int

    @property
    def is_worse(self) -> bool:
        if self.figure == "occupancy":
            return self.after < self.before
        return self.figure in _LESS_IS_BETTER and self.after > self.before

    def __str__(self) -> str:
        return f"{self.figure} {self.before} → {self.after}"


def total_spills(sgpr_spills: int | None, vgpr_spills: int | None) -> int | None:
    known = [count for count in (sgpr_spills, vgpr_spills) if count is not None]
    return sum(known) if known else None


def figure_columns(figure: str, before: int | None, after: int | None) -> dict[str, int | None]:
    change = None if before is None or after is None else after - before
    return {f"{figure}_before": before, f"{figure}_after": after, f"{figure}_change": change}


def cost_changes(row: Mapping[str, Any]) -> Iterator[FigureChange]:
    """Yield the costs that changed, from a row that has their `figure_columns`."""
    for cost in COSTS:
        if row[f"{cost}_change"]:
            yield FigureChange(cost, row[f"{cost}_before"], row[f"{cost}_after"])


def has_lost(row: Mapping[str, Any]) -> bool:
    return any(change.is_worse for change in cost_changes(row))
