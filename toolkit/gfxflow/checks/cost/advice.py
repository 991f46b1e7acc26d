"""The few things about a function that most likely cost the most, in plain words.

Each is ranked by a rough price in issue slots, times how often its instructions run.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from gfxflow.checks.cost.analysis import CostAnalysis
from gfxflow.checks.resources import Resources
from gfxflow.machine.operations import Space, operation
from gfxflow.semantics.idioms import is_vector_copy

TURNS = 10
"""How often a loop is taken to go round, if there is no run."""

_LATENCY = {Space.LDS: 16, Space.SCALAR: 16}
_MEMORY_LATENCY = 100
_AT_ONCE = 2
_STORE_PRICE, _LANE_PRICE, _BRANCH_PRICE = 30, 2, 4
_POORLY_COALESCED = 0.5
_MANY_COPIES = 8
_UNIT_NAMES = {"issue": "instruction issue", "lds": "LDS", "trans": "the transcendental unit"}
_UNIT_NAMES |= {"matrix": "the matrix unit", "valu": "the vector ALU", "salu": "the scalar ALU"}


class Advice(NamedTuple):
    price: float
    code: str
    message: str
    loop: int | None
    indices: list[int]
    """The dearest first."""


class Adviser:
    """``executions`` has how often each instruction ran, by index."""

    def __init__(self, cost: CostAnalysis, executions: Mapping[int, int] | None) -> None:
        self._cost = cost
        turns = {header: float(TURNS**loop.depth) for header, loop in cost.loops.items()}
        self._runs: dict[int, float] = {
            index: turns.get(loop or -1, 1) if executions is None else executions.get(index, 0)
            for index, loop in cost.loop_of.items()
        }
        self._weights: dict[int | None, float] = defaultdict(float)
        for index, loop in cost.loop_of.items():
            self._weights[loop] += self._runs[index]
        self._total = sum(self._weights.values()) or 1
        self.shares = {
            header: self._weights[header] / self._total
            for header in sorted(cost.loops, key=lambda each: (-self._weights[each], each))
        }
        """Of all instructions that run, by their innermost loop. The heaviest comes first."""

    def ranked(self, kernel: Resources | None, savings: str) -> list[Advice]:
        found = [
            *self._bound(),
            *self._spills(),
            *self._copies(),
            *(stalls := list(self._waits())),
            *self._scattered(),
            *self._conflicts(),
            *self._branches(),
            *(self._occupancy(kernel, savings, stalls) if kernel else ()),
        ]
        return sorted((each for each in found if each.price), key=lambda each: -each.price)

    def _place(self, loop: int | None) -> str:
        if loop is None:
            return " outside the loops" * bool(self.shares)
        return (
            " in the main loop" if loop == next(iter(self.shares)) else f" in the loop at {loop:#x}"
        )

    def _by_loop(
        self, code: str, prices: Mapping[int, float], say: Callable[[list[int], str], str]
    ) -> Iterator[Advice]:
        groups: dict[int | None, list[int]] = defaultdict(list)
        for index in sorted(prices, key=lambda each: (-prices[each] * self._runs[each], each)):
            if self._runs[index]:
                groups[self._cost.loop_of[index]].append(index)
        for loop, indices in groups.items():
            price = sum(prices[index] * self._runs[index] for index in indices)
            yield Advice(price, code, say(indices, self._place(loop)), loop, indices)

    def _bound(self) -> Iterator[Advice]:
        for header in list(self.shares)[:1]:
            cost, index = self._cost.loop_costs[header], self._cost.layout.code.index_of(header)
            if cost.cycles and cost.busiest and index is not None:
                unit = _UNIT_NAMES.get(cost.busiest, cost.busiest)
                message = f"a turn of the main loop takes at least {cost.cycles:,.0f} cycles"
                message += f", bound by {unit}"
                if cost.matrix_share and cost.busiest != "matrix":
                    message += f"; the matrix unit is busy for {cost.matrix_share:.0%} of them"
                # Work that must be done counts for half of what could be avoided.
                yield Advice(cost.cycles * self._runs[index] / 2, "bound", message, header, [index])

    def _spills(self) -> Iterator[Advice]:
        spills = {index: spill for index, spill in self._cost.spills.items() if spill}

        def say(indices: list[int], place: str) -> str:
            kinds = Counter((spills[i].is_lane, spills[i].is_store) for i in indices)
            parts = [
                f"{_counted(kinds[is_lane, True], 'store')} and "
                f"{_counted(kinds[is_lane, False], 'reload')} of {what}"
                for is_lane, what in ((False, "scratch memory"), (True, "SGPRs in lanes"))
                if kinds[is_lane, True] or kinds[is_lane, False]
            ]
            return f"{_counted(len(indices), 'spill access', 'es')}{place}: {'; '.join(parts)}"

        prices = {
            i: _LANE_PRICE if s.is_lane else _STORE_PRICE if s.is_store else _MEMORY_LATENCY
            for i, s in spills.items()
        }
        return self._by_loop("spills", prices, say)

    def _copies(self) -> Iterator[Advice]:
        cost = self._cost

        def say(indices: list[int], place: str) -> str:
            return f"{len(indices):,} instructions{place} only copy vector registers"

        inside = (index for index, loop in cost.loop_of.items() if loop is not None)
        copies = {index: 1 for index in inside if is_vector_copy(cost.layout.code.at(index))}
        for each in self._by_loop("copies", copies, say):
            if len(each.indices) >= _MANY_COPIES and each.price >= self._weights[each.loop] / 8:
                yield each

    def _waits(self) -> Iterator[Advice]:
        """A wait counts if it hides under a quarter of the latency of a load that is no reload."""
        cost, code = self._cost, self._cost.layout.code
        stalls: dict[int, tuple[float, int, int]] = {}
        for wait in cost.waits:
            near = (each for each in (wait.awaited or {}).items() if each[1] < _MEMORY_LATENCY / 4)
            for load, distance in near:
                facts = operation(code.op_names[code.op.item(load)])
                latency = _LATENCY.get(facts.space or Space.LDS, _MEMORY_LATENCY)
                is_turnly = cost.loop_of.get(load, -1) == cost.loop_of[wait.at]
                is_load = facts.loads and (not facts.stores or code.at(load).writes)
                if is_load and is_turnly and not cost.spills.get(load) and distance < latency / 4:
                    found = latency - distance, load, distance
                    stalls[wait.at] = max(stalls.get(wait.at, found), found)
        # Loads that are in flight together share one stall.
        prices, covered = {}, -1
        for index, (stall, load, _) in sorted(stalls.items()):
            if not load < covered < index:
                prices[index], covered = stall, index

        def say(indices: list[int], place: str) -> str:
            _, load, distance = stalls[indices[0]]
            soon = "at once" if distance < _AT_ONCE else f"after only {distance} instructions"
            first = (
                f"the wait at {self._address(indices[0])} follows its {self._named(load)} {soon}"
            )
            if len(indices) == 1:
                return first + place.replace(" ", ", ", 1)
            return f"{len(indices):,} waits{place} hide little of their loads' latency: {first}"

        return self._by_loop("exposed-wait", prices, say)

    def _scattered(self) -> Iterator[Advice]:
        traffic = self._cost.traffic
        shares = {
            index: share
            for index, each in traffic.items()
            if (share := each.coalescing) and share < _POORLY_COALESCED
        }

        def say(indices: list[int], place: str) -> str:
            worst, stride = indices[0], traffic[indices[0]].stride
            apart = f"has lanes {abs(stride):,} bytes apart, and " if stride else ""
            return (
                f"{_counted(len(indices), 'poorly coalesced access', 'es')}{place}: "
                f"{self._named(worst)} {apart}uses {shares[worst]:.0%} of its cache lines"
            )

        accesses = self._cost.accesses
        prices = {i: (accesses[i].width or 0) * (1 / share - 1) for i, share in shares.items()}
        return self._by_loop("uncoalesced", prices, say)

    def _conflicts(self) -> Iterator[Advice]:
        traffic, accesses = self._cost.traffic, self._cost.accesses
        ways = {i: n for i, each in traffic.items() if (n := each.conflicts) and n >= 2}

        def say(indices: list[int], place: str) -> str:
            return (
                f"{_counted(len(indices), 'LDS access', 'es')} with bank conflicts{place}: "
                f"{self._named(indices[0])} takes at least {ways[indices[0]]:.3g} times its best"
            )

        prices = {i: (n - 1) * max(accesses[i].width or 0, 4) / 8 for i, n in ways.items()}
        return self._by_loop("bank-conflicts", prices, say)

    def _branches(self) -> Iterator[Advice]:
        def say(indices: list[int], place: str) -> str:
            return (
                f"{_counted(len(indices), 'branch', 'es')}{place} may diverge, and leave lanes idle"
            )

        return self._by_loop(
            "divergence", dict.fromkeys(divergent_branches(self._cost), _BRANCH_PRICE), say
        )

    def _occupancy(self, kernel: Resources, savings: str, stalls: list[Advice]) -> Iterator[Advice]:
        most, waves = self._cost.layout.code.traits.waves_per_simd, kernel.occupancy
        if waves is not None and waves <= most // 4:
            message = (
                f"a SIMD holds only {_counted(waves, 'wave')} of {most}, so stalls are hard to hide"
            )
            message = message if waves else "not even one workgroup fits on a compute unit"
            message += f"; {savings}" * bool(savings)
            # More waves gain only what is lost in stalls.
            price = (sum(each.price for each in stalls) + self._total / 10) / (waves + 1)
            yield Advice(price if waves else float("inf"), "occupancy", message, None, [])

    def _address(self, index: int) -> str:
        return f"{self._cost.layout.code.address.item(index):#x}"

    def _named(self, index: int) -> str:
        return f"{self._cost.layout.code.at(index).mnemonic} at {self._address(index)}"


def divergent_branches(cost: CostAnalysis) -> Iterable[int]:
    control = cost.layout.code.control
    return [index for index, same in cost.uniform.items() if same is False and control[index]]


def _counted(number: int, noun: str, plural: str = "s") -> str:
    return f"{number:,} {noun}{plural * (number != 1)}"
