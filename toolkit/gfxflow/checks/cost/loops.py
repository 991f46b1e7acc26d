"""What one turn of a loop costs a wave."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from gfxflow.checks.cost.accesses import DataAccess
from gfxflow.flow.arrays import Indices
from gfxflow.flow.registers.spills import Spill
from gfxflow.flow.structure.loops import Loop
from gfxflow.isa.instructions import Instructions
from gfxflow.isa.issue import UNITS, issue_cycles
from gfxflow.machine.operations import Space

_COMMONEST = 3
_GLOBAL = (Space.GLOBAL, Space.FLAT)


class LoopCost(NamedTuple):
    """Counts take each instruction once. Cycles take only those that every turn runs."""

    common_ops: tuple[str, ...]
    global_bytes: int
    lds_bytes: int
    scratch_bytes: int
    spills: int
    cycles: float | None
    busiest: str | None
    matrix_share: float | None
    by_unit: Mapping[str, float | None]


def loop_cost(
    code: Instructions,
    cfg: nx.DiGraph[Any],
    loop: Loop,
    accesses: Mapping[int, DataAccess],
    spills: Mapping[int, Spill | None],
) -> LoopCost:
    indices = _indices(cfg, loop.blocks)
    ops = Counter(code.op_names[op] for op in code.op[indices].tolist())
    moved = Counter[Space]()
    for access in filter(None, map(accesses.get, listed := indices.tolist())):
        moved[access.space] += access.width or 0
    by_unit = issue_cycles(code, _indices(cfg, _always_run(cfg, loop)))
    busiest = max(by_unit, key=by_unit.__getitem__) if by_unit else None
    cycles = by_unit[busiest] if by_unit and busiest else None
    is_modelled = not loop.mix["matrix"] or bool(by_unit and by_unit["matrix"])
    return LoopCost(
        tuple(f"{op} ({count})" for op, count in ops.most_common(_COMMONEST)),
        sum(moved[space] for space in _GLOBAL),
        moved[Space.LDS],
        moved[Space.SCRATCH],
        sum(spills.get(index) is not None for index in listed),
        cycles,
        busiest,
        by_unit["matrix"] / cycles if by_unit and cycles and is_modelled else None,
        by_unit or dict.fromkeys(UNITS),
    )


def _indices(cfg: nx.DiGraph[Any], blocks: tuple[int, ...]) -> Indices:
    return np.concatenate([np.arange(cfg.nodes[b]["start"], cfg.nodes[b]["stop"]) for b in blocks])


def _always_run(cfg: nx.DiGraph[Any], loop: Loop) -> tuple[int, ...]:
    """Return the blocks on every path from the header back to it."""
    members, again = set(loop.blocks), -1
    edges = ((a, b) for a in loop.blocks for b in cfg.succ[a] if b in members)
    turn = nx.DiGraph([(a, again if b == loop.header else b) for a, b in edges])
    above = nx.immediate_dominators(turn, loop.header)
    found = [above[again]]
    while found[-1] != loop.header:
        found.append(above[found[-1]])
    return tuple(found)
