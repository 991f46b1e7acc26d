"""What became of a function's hottest loop between two builds."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gfxflow.flow.structure.loops import hottest_first

if TYPE_CHECKING:
    from gfxflow.checks.cost.analysis import CostAnalysis


def loop_change(before: CostAnalysis, after: CostAnalysis) -> str:
    """Name the figures that differ. Each build has its own hottest loop, or none."""
    old, new = _figures(before), _figures(after)
    if old and new:
        changed = (name for name in old if old[name] != new[name])
        return ", ".join(f"{name} {old[name]} → {new[name]}" for name in changed)
    if only := old or new:
        figures = (f"{name} {value}" for name, value in only.items() if value not in ("0", "?"))
        return f"only {'before' if old else 'after'}, with {', '.join(figures)}"
    return ""


def _figures(cost: CostAnalysis) -> dict[str, str]:
    if not cost.loops:
        return {}
    loop = hottest_first(list(cost.loops.values()))[0]
    turn = cost.loop_costs[loop.header]
    figures = {
        "instructions": loop.instructions,
        "cycle bound": turn.cycles,
        "spills and reloads": turn.spills,
        "global bytes": turn.global_bytes,
        "LDS bytes": turn.lds_bytes,
        "scratch bytes": turn.scratch_bytes,
    }
    return {name: "?" if value is None else f"{value:,.0f}" for name, value in figures.items()}
