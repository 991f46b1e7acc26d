"""The tables of a function's waits, lanes, memory accesses, live values and loops."""

from __future__ import annotations

from gfxflow.api.records import Records
from gfxflow.checks.cost.analysis import CostAnalysis
from gfxflow.checks.cost.loops import LoopCost
from gfxflow.checks.cost.traffic import Traffic
from gfxflow.flow.registers.lifetimes import ends_of_values
from gfxflow.isa.issue import UNITS
from gfxflow.machine.registers import SGPRS, VECTORS, members, register_name

LOOP_COLUMNS = (*LoopCost._fields[:-1], *(f"{unit}_cycles" for unit in UNITS))
_MEMORY_COLUMNS = "address space access width stride spill loop coalescing conflicts text"


def wait_records(cost: CostAnalysis) -> Records:
    addresses, rows = cost.layout.code.address, []
    for wait in cost.waits:
        loads = None if wait.awaited is None else tuple(map(addresses.item, sorted(wait.awaited)))
        place = addresses.item(wait.at), wait.counter, wait.allowed
        rows.append((*place, loads, wait.distance, cost.loop_of[wait.at]))
    return Records.of("address counter count waits_for distance loop", rows)


def uniformity_records(cost: CostAnalysis) -> Records:
    addresses, uniform = cost.layout.code.address, cost.uniform
    rows = [(addresses.item(at), uniform.get(at), text) for at, text in _texts(cost).items()]
    return Records.of("address uniform text", rows)


def memory_records(cost: CostAnalysis) -> Records:
    rows, texts, spills = [], _texts(cost), cost.spills
    for index in sorted(cost.accesses.keys() | spills.keys()):
        spill, traffic = spills.get(index), cost.traffic.get(index, Traffic())
        if access := cost.accesses.get(index):
            way = "store" if not access.loads else "atomic" if access.stores else "load"
            facts = access.space.value, way, access.width
        else:
            assert spill
            facts = "lane", "store" if spill.is_store else "load", spill.size
        is_spill = None if spill is None and index in spills else bool(spill)
        address = cost.layout.code.address.item(index)
        rest = cost.loop_of[index], traffic.coalescing, traffic.conflicts, texts[index]
        rows.append((address, *facts, traffic.stride, is_spill, *rest))
    return Records.of(_MEMORY_COLUMNS, rows)


def live_records(cost: CostAnalysis, index: int) -> Records:
    layout, live, rows = cost.layout, cost.live[index] & (SGPRS | VECTORS), []
    made, used = (ends_of_values(cost.segments, index, live, backward=way) for way in (True, False))
    for register in members(live):
        writes, reads = (
            [layout.code.address.item(at) for at in ends.get(register, ())] for ends in (made, used)
        )
        text = layout.texts(made[register][0], made[register][0] + 1)[0] if writes else None
        nearest = next(iter(writes), None), next(iter(reads), None)
        rows.append((register_name(register), *nearest, tuple(sorted(writes)), text))
    return Records.of("register defined_at next_use definitions made_by", rows)


def with_costs(loops: Records, cost: CostAnalysis) -> Records:
    rows = []
    for row in loops.rows:
        *figures, by_unit = cost.loop_costs[row["header"]]
        rows.append({**row, **dict(zip(LOOP_COLUMNS, [*figures, *by_unit.values()], strict=True))})
    return Records([*loops.columns, *LOOP_COLUMNS], rows)


def _texts(cost: CostAnalysis) -> dict[int, str]:
    return dict(zip(cost.loop_of, cost.layout.texts_at(list(cost.loop_of)), strict=True))
