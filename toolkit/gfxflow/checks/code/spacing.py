"""`hazard`: two instructions with too few wait states between them."""

from collections.abc import Iterator
from functools import partial
from operator import itemgetter

import numpy as np

from gfxflow.checks.code.halves import OTHER_HALF, are_other_halves
from gfxflow.checks.code.mistakes import Mistake
from gfxflow.checks.code.region import Marks, Region
from gfxflow.errors import Severity
from gfxflow.flow.arrays import Indices, runs_from
from gfxflow.isa.hazards.kinds import Kind
from gfxflow.isa.hazards.rules import MATRIX_RULES, RULES, Hazard, Touch
from gfxflow.isa.hazards.table import hazard_table
from gfxflow.machine.register_names import format_set

HAZARD = "hazard"
_MOST_SLOTS = 32
_SLOTS_AFTER_PASSES = 3


def short_distances(region: Region) -> Iterator[Mistake]:
    table = hazard_table(region.code.processor)
    classes = np.array([sort.matrix_class for sort in region.sorts])[region.sort_of]
    rules: list[tuple[Hazard, Indices]] = []
    # By case: the rules that it may start, those that it may end, and how far its own reach.
    starts, ends, reach = np.zeros((3, len(classes)), np.int64)
    for name, rule in (RULES | MATRIX_RULES).items():
        if (needs := table.needs(name)) is None:
            continue
        if (firsts := region.on_side(rule.first)).any() and (
            seconds := region.on_side(rule.second)
        ).any():
            starts[firsts] |= 1 << len(rules)
            ends[seconds] |= 1 << len(rules)
            reach[firsts] = np.maximum(reach[firsts], needs.max(axis=1)[classes[firsts]])
            rules.append((rule, needs))
    worst: dict[int, tuple[tuple[bool, int, int], Mistake]] = {}
    pairs = _near_pairs(region, starts, ends, reach)
    cases = region.cases[pairs[:2]]
    shared = starts[cases[0]] & ends[cases[1]]
    for number, (rule, needs) in enumerate(rules):
        rows = np.flatnonzero(shared & 1 << number)
        needed = needs[classes[cases[0, rows]], classes[cases[1, rows]]]
        is_short = pairs[2, rows] < needed
        if not len(rows := rows[is_short]):
            continue
        common = _common_registers(region, rule, *cases[:, rows])
        for row in np.flatnonzero(common).tolist():
            (first, second, found), need = pairs[:, rows[row]].tolist(), int(needed[is_short][row])
            if rule.holds is None or rule.holds(region.at(first), region.at(second)):
                doubt = _doubt(region, rule, first, second, common[row], found)
                message = partial(
                    _message, region, rule, first, second, common[row], need, found, doubt
                )
                severity = Severity.WARNING if doubt else Severity.ERROR
                entry = (not doubt, need - found, first), Mistake(second, HAZARD, severity, message)
                worst[second] = max(worst.get(second, entry), entry, key=itemgetter(0))
    yield from (mistake for _, mistake in worst.values())


def _doubt(
    region: Region, rule: Hazard, first: int, second: int, common: int, found: int
) -> str | None:
    if rule.first.touch is Touch.WRITES and len(region.blocks_of([first, second])) == 1:
        between = region.cases[first + 1 : second]
        scalar = between[region.kinds[between] & Kind.SALU.value != 0]
        if not common & ~np.bitwise_or.reduce(region.writes[scalar], initial=0) and not (
            rule.first.kinds & Kind.SALU
        ):
            return "LLVM asks for that, but a scalar instruction has replaced the value"
    touches = rule.first.touch, rule.second.touch
    if Touch.ONLY_RUNS not in touches and are_other_halves(
        region.at(first), touches, region.at(second), common
    ):
        return OTHER_HALF
    if rule.doubt:
        return rule.doubt(region.at(second), common, found)
    if (
        rule.first.kinds is Kind.MATRIX
        and region.traits.counts_wait_states
        and 0 < second - first < _MOST_SLOTS
    ):
        # A later product cannot start until this one has made its passes.
        kinds = region.kinds[region.cases[first + 1 : max(second - _SLOTS_AFTER_PASSES + 1, 0)]]
        if (kinds & Kind.MATRIX.value).any():
            return "another matrix instruction is between, and probably takes long enough"
    return None


def _near_pairs(region: Region, starts: Indices, ends: Indices, reach: Indices) -> Indices:
    """Return rows of the first, the second and the slots between, where they may make a hazard."""
    if region.traits.counts_wait_states:
        slots = np.ones(len(starts), np.int64)
        slots[list(region.pauses)] = [pause.wait_states for pause in region.pauses.values()]
    else:
        slots = region.of_kind(Kind.VALU).astype(np.int64)
    clock = np.concatenate([[0], slots[region.cases].cumsum()])
    sources, targets = region.inner_edges
    edges = sources.searchsorted(np.arange(len(region.starts) + 1))
    firsts = region.where(starts != 0)
    places, passed, blocks = firsts + 1, np.zeros(len(firsts), np.int64), region.block_of(firsts)
    found, seen = [np.zeros((3, 0), np.int64)], set[int]()
    while len(firsts):
        zero, stops = clock[places] - passed, region.stops[blocks]
        cases = region.cases[firsts]
        beyond = clock.searchsorted(zero + reach[cases])
        rows, seconds = runs_from(places, np.minimum(beyond, stops))
        kept = np.flatnonzero(starts[cases][rows] & ends[region.cases[seconds]])
        rows, seconds = rows[kept], seconds[kept]
        found.append(np.stack([firsts[rows], seconds, clock[seconds] - zero[rows]]))

        going = np.flatnonzero(beyond > stops)
        rows, taken = runs_from(edges[blocks[going]], edges[blocks[going] + 1])
        rows = going[rows]
        keys = firsts[rows] * len(region.starts) + targets[taken]
        fresh = set((keys * _MOST_SLOTS + clock[stops[rows]] - zero[rows]).tolist()) - seen
        seen |= fresh
        keys, passed = np.divmod(np.fromiter(fresh, np.int64, len(fresh)), _MOST_SLOTS)
        firsts, blocks = np.divmod(keys, len(region.starts))
        places = region.starts[blocks]
    return np.concatenate(found, axis=1)


def _common_registers(region: Region, rule: Hazard, firsts: Indices, seconds: Indices) -> Indices:
    def marked(cases: Indices) -> Marks:
        marks = np.zeros(len(region.examples), np.bool_)
        marks[cases] = True
        return marks

    first = region.sets_on_side(rule.first, marked(firsts))[firsts]
    second = region.sets_on_side(rule.second, marked(seconds))[seconds]
    common: Indices = first & second
    if rule.same_registers is not None:
        common[(first == second) != rule.same_registers] = 0
    return common


def pair_text(region: Region, rule: Hazard, first: int, second: int, registers: int) -> str:
    """Say what two instructions do to each other."""
    later, earlier = f"`{region.text(second)}`", region.named(first)
    if rule.first.touch is Touch.ONLY_RUNS:
        return f"{later} comes too soon after {earlier}"
    verb = "overwrites" if rule.second.touch is Touch.WRITES else "reads"
    names = format_set(registers)
    return f"{later} {verb} {names} too soon after {earlier} {rule.first.touch.value} it"


def _message(
    region: Region,
    rule: Hazard,
    first: int,
    second: int,
    registers: int,
    needed: int,
    found: int,
    doubt: str | None,
) -> str:
    slot = "wait state" if region.traits.counts_wait_states else "VALU instruction"
    lead = pair_text(region, rule, first, second, registers)
    text = f"{lead}; it needs {needed} {slot}{'s' * (needed > 1)} between, and has {found}"
    return f"{text} ({doubt})" if doubt else text
