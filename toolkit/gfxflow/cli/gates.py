"""What the gates of several commands share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gfxflow.cli.output import warn
from gfxflow.diffing.costs import COSTS

_MOST_GAPS_SHOWN = 10


def fails_on_gaps(gaps: Sequence[str], is_gated: bool) -> bool:
    """Name what was not read or not compared. A gate has not passed on that."""
    lead = "the gate fails" if is_gated else "warning"
    for gap in gaps[:_MOST_GAPS_SHOWN]:
        warn(f"{lead}: {gap}")
    if len(gaps) > _MOST_GAPS_SHOWN:
        warn(f"{lead}: and {len(gaps) - _MOST_GAPS_SHOWN:,} more")
    return is_gated and bool(gaps)


def costs_lost(rows: Iterable[Mapping[str, Any]]) -> set[str]:
    return {figure for row in rows for figure in row["worse"] if figure in COSTS}
