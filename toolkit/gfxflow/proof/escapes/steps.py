"""What one ordinary instruction does with an address: where it is held next, or is lost."""

from __future__ import annotations

from collections.abc import Iterable

from gfxflow.proof.escapes import sinks
from gfxflow.proof.escapes.holders import Holder, Origin, lane_taken
from gfxflow.proof.escapes.sinks import Doubt
from gfxflow.proof.sites import OutsideEntry
from gfxflow.proof.solver import walks
from gfxflow.proof.solver.analysis import Analysis
from gfxflow.proof.solver.code.paths import ENTRY
from gfxflow.proof.solver.domain.arithmetic import compute
from gfxflow.proof.solver.domain.effects import Effect, Rule, in_lane, location_in_lane
from gfxflow.proof.solver.domain.values import (
    PICKED,
    WORD,
    Deferred,
    Lane,
    Location,
    Low,
    Slot,
    Unknown,
    Value,
    inputs_of,
    is_flag,
    is_load,
    is_lossless,
    is_sum,
    lane_of,
)
from gfxflow.proof.solver.engine import Key, Rows, Steps, ask, key_of
from gfxflow.proof.solver.equations import context
from gfxflow.proof.solver.procedures import Procedure
from gfxflow.semantics.expressions import Op

_MOST_SUMS = 4  # of plain data's address at one instruction, which in a loop has no end of them


class Sinks:
    """The sinks that have been met. Each is read only once it has settled, as a row can void it."""

    def __init__(self) -> None:
        self._plain: Rows[Key] = {}
        self.on_stack: dict[Key, tuple[Procedure, Location]] = {}
        """Those of stores of whole registers to a slot, which may be a variable's."""
        self.reloaded: set[tuple[Procedure, Location]] = set()
        self.on_the_way: Rows[Key] = {}
        """Those of selects and sums, which count once a limit hides what any other sees."""

    def note(self, sink: Key) -> None:
        self._plain[sink] = None

    def note_read(
        self,
        procedure: Procedure,
        index: int,
        holder: Holder,
        *,
        computes: bool = False,
        unless: Value | None = None,
    ) -> None:
        if holder.origin is not Origin.DATA and not (computes and holder.origin is Origin.STRAY):
            self.note(_sink(procedure, index, holder, computes, unless))

    def exposed(self, analysis: Analysis) -> list[OutsideEntry]:
        def settled(keys: Iterable[Key]) -> list[OutsideEntry | Doubt]:
            answers = [analysis.solver.solve(key).rows for key in list(keys)]
            return [row for rows in answers if Doubt.NOT_ALWAYS not in rows for row in rows]

        # A variable on the stack, such as an object's vtable pointer, can be read through its
        # address. So a slot counts as a spill only if it is reloaded, and its readers are known.
        variables = [
            key for key, at in self.on_stack.items() if analysis.leaves or at not in self.reloaded
        ]
        found = settled([*self._plain, *variables])
        if Doubt.HIDDEN in found:
            found += settled(self.on_the_way)
        memory, code = analysis.facts.memory, analysis.facts.code
        for low in analysis.limits.dropped:
            dropped = sinks.exposed_code(memory, Low(low))
            found += [entry for entry in dropped if code.index_of(entry.address) is not None]
        return [row for row in found if isinstance(row, OutsideEntry)]


def _sink(
    procedure: Procedure,
    index: int,
    holder: Holder,
    computes: bool = False,
    unless: Value | None = None,
) -> Key:
    location, origin, _ = holder
    if origin is Origin.STALE or (origin is Origin.USED and computes):
        return key_of(sinks.read_on_every_path, procedure, index, location, unless)
    return key_of(sinks.read, procedure, index, location, unless)


def lingers(procedure: Procedure, index: int, holder: Holder) -> Steps[bool]:
    """Whether an address may survive a vector write in a lane that is inactive."""
    if type(holder.location) is int or holder.origin is not Origin.FRESH:
        return False
    return bool((yield from ask(sinks.in_idle_lane, procedure, index, holder.location)))


def after_effect(
    found: Sinks, procedure: Procedure, index: int, effect: Effect, holder: Holder
) -> Steps[Rows[Holder]]:
    """Return where an address is held after an instruction, and note where it may be lost."""
    location, origin, _ = holder
    rule = effect.rule(location)
    register = location.register if type(location) is Lane else location
    if type(register) is int and effect.unfollowed >> register & 1:
        if effect.reads_idle_lanes and type(location) is Lane and origin is Origin.FRESH:
            found.note(key_of(sinks.read_in_any_lane, procedure, index, location))
        else:
            found.note_read(procedure, index, holder, computes=not effect.may_copy >> register & 1)
    elif _is_lost_sight_of(effect, holder, rule):
        found.note_read(procedure, index, holder)
    if origin is Origin.FRESH:
        for total in filter(is_sum, effect.addressing.values()):
            if is_lossless(total) and lane_taken(total, location) is not None:
                found.note(key_of(sinks.computed, procedure, index, in_lane(total, PICKED)))
    holders: Rows[Holder] = {}
    for output, value in effect.outputs():
        if not is_flag(output) and (lane := lane_taken(value, location)) is not None:
            value, output = in_lane(value, lane), location_in_lane(output, lane)
            if origin is Origin.DATA:
                if later := (yield from _from_data(found, procedure, index, holder, output, value)):
                    holders[later] = None
            elif passed := (
                yield from _passed_on(found, procedure, index, effect, holder, output, value)
            ):
                holders[Holder(output, passed)] = None
    if rule is None or (
        rule.masked and holder not in holders and (yield from lingers(procedure, index, holder))
    ):
        holders[holder] = None
    return holders


def _is_lost_sight_of(effect: Effect, holder: Holder, rule: Rule | None) -> bool:
    """Whether an address may live on after an instruction in a way that no rule describes."""
    location = holder.location
    if holder.origin is not Origin.FRESH:
        return False
    if effect.starts_indexing and type(location) is Lane:
        return True
    if effect.loads_stack_elsewhere and type(location) is Slot:
        return True
    if effect.picks_lane and lane_of(location) not in (None, PICKED):
        return True
    if rule is None or type(rule.value) is not Unknown:
        return False
    register = location.register if type(location) is Lane else location
    is_partly = not rule.masked and (type(location) is Slot or lane_of(location) == PICKED)
    return is_partly or (type(register) is int and bool(effect.maybe_written >> register & 1))


def _passed_on(
    found: Sinks,
    procedure: Procedure,
    index: int,
    effect: Effect,
    holder: Holder,
    output: Location,
    value: Value,
) -> Steps[Origin | None]:
    """Return as what an output that is made from an address holds one, if it may."""
    location, origin, _ = holder
    if not is_lossless(value):
        # The sum with a register may be an address again, and a table may hold one.
        keeps = type(value) is Deferred and value.op in (Op.ADD, Op.SUB, Op.LOAD)
        found.note_read(procedure, index, holder, computes=True, unless=value if keeps else None)
        has_pointers = procedure.facts.memory.has_pointers and not effect.loads
        if not keeps or (is_load(value) and not has_pointers):
            return None
    if origin is not Origin.FRESH and type(value) is Deferred and value.op is not Op.SELECT:
        if origin is Origin.STRAY:
            return None
        origin = Origin.FRESH if is_load(value) and holder.origin is Origin.USED else Origin.STALE
    sink = _sink(procedure, index, holder)
    if type(value) is Deferred and origin is not Origin.STALE:
        found.on_the_way[sink] = None
    if lane_of(output) == PICKED and lane_of(location) != PICKED:
        if origin is Origin.FRESH:
            if not (yield sink):
                return None
        elif origin is not Origin.STRAY:
            if Doubt.NOT_ALWAYS not in (yield _sink(procedure, index, holder, computes=True)):
                origin = Origin.FRESH  # no leftover, but a copy that is meant
            elif origin is Origin.STALE:
                return None
            else:
                origin = Origin.STRAY
    if type(location) is Slot and location.lane == PICKED:
        found.reloaded.add((procedure, location))
    elif type(output) is Slot and output.lane == PICKED:
        found.on_stack[sink] = procedure, output
    return origin


def _from_data(
    found: Sinks, procedure: Procedure, index: int, holder: Holder, output: Location, value: Value
) -> Steps[Holder | None]:
    """Plain data leads to code by a constant distance, or by one that is read from that data."""
    if type(output) is not int:
        return None
    if type(value) is not Deferred or value.op is Op.SELECT:
        return holder._replace(location=output)
    if value.op not in (Op.ADD, Op.LOAD):
        return None
    distance, memory = value.arguments[-1], procedure.facts.memory
    if is_load(value) and value.arguments[2] != 0:
        # An index may lead out of the data, and into a table of pointers.
        if not memory.has_pointers:
            return None
    elif type(distance) is int:
        reached = compute(Op.ADD, (holder.data, distance & WORD))
        if not sinks.exposed_code(memory, reached):
            goes_on = memory.has_pointers and is_sum(value)
            if goes_on and procedure.limits.admits(("data", procedure, index), reached, _MOST_SUMS):
                return Holder(output, Origin.DATA, reached)
            return None
    elif not (yield from _adds_own_word(procedure, index, holder.location, value)):
        return None
    if (yield from ask(sinks.computed, procedure, index, value)):
        return Holder(output, Origin.FRESH)
    if is_load(value):
        found.note(key_of(sinks.loaded_from, procedure, index, value))
    return None


def _adds_own_word(procedure: Procedure, index: int, base: Location, value: Value) -> Steps[bool]:
    """Whether a sum has a term that was loaded through the other, as from a table of offsets."""
    facts = procedure.facts
    terms = tuple(place for place in inputs_of(value) if place != base)
    for writer in walks.back(procedure, index, facts.def_use.writing(terms)):
        if writer != ENTRY and not facts.paths.control[writer]:
            for effect in (yield from context.effects_at(procedure, writer)):
                _, values, _ = effect.applied_to(terms)
                if any(is_load(word) and base in inputs_of(word) for word in values):
                    return True
    return False
