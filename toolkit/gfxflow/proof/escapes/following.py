"""Following addresses forwards, to the places where they may escape.

From each get-PC and each link, the locations that may hold the address's low half are followed.
Where one is stored, handed to outside code or read by an operation that loses it, a sink asks the
reaching values which addresses those are. A high half alone identifies no address.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from gfxflow.isa.instruction import Control, Instruction
from gfxflow.machine.abi import RETURN_ADDRESS
from gfxflow.proof.escapes import sinks
from gfxflow.proof.escapes.holders import Holder, Origin
from gfxflow.proof.escapes.steps import Sinks, after_effect, lingers
from gfxflow.proof.sites import NO_LINK, OutsideEntry
from gfxflow.proof.solver import walks
from gfxflow.proof.solver.analysis import Analysis
from gfxflow.proof.solver.code.paths import CALLS, ENTRY
from gfxflow.proof.solver.domain.arithmetic import substitute
from gfxflow.proof.solver.domain.effects import is_argument
from gfxflow.proof.solver.domain.values import (
    PICKED,
    Lane,
    Location,
    Slot,
    Value,
    halves_of,
    inputs_of,
    is_sum,
    lane_of,
)
from gfxflow.proof.solver.engine import Rows, Steps, ask, key_of
from gfxflow.proof.solver.equations import calls, context, frames
from gfxflow.proof.solver.procedures import Procedure, Way
from gfxflow.semantics.footprint import footprint
from gfxflow.semantics.modes import Setting

_CONDITIONAL, _JUMP = Control.CONDITIONAL.value, Control.JUMP.value
_MOST_PARTS, _MOST_STEPS = 4, 48

Held = tuple[int, Holder]
"""A holder just after an instruction, or after `ENTRY`."""


class Follower:
    """Its methods that yield are equations. What they find is left in its sinks."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._sinks = Sinks()

    def escaped(self, entered: Iterable[Procedure]) -> list[OutsideEntry]:
        """Return all that escapes, now that outside code enters some more procedures."""
        for procedure in entered:  # all others are followed on behalf of their callers
            if procedure.link is not None or procedure.sites or procedure.facts.pc_relative:
                procedure.solver.solve(key_of(self._from_outside, procedure))
        return self._sinks.exposed(self._analysis)

    def _from_outside(self, procedure: Procedure) -> Steps[Iterable[None]]:
        for index, holder in (yield from ask(self._left_behind, procedure)):
            self._hand_over(procedure, index, holder)
        return ()

    def _left_behind(self, procedure: Procedure) -> Steps[Rows[Held]]:
        """The exits that are reached by addresses which no caller knows of."""
        if procedure.limits.is_exhausted:
            return {}
        starts: Rows[Held] = {}
        for index in procedure.calls():
            for callee in procedure.callees(index):
                if callee is not None:
                    for _, held in (yield from ask(self._left_behind, callee)):
                        starts[index, held] = None
        indices = procedure.facts.get_pc_indices
        for start, stop in procedure.runs():
            for index in indices[bisect_left(indices, start) : bisect_left(indices, stop)]:
                if (first := (yield from _source_at(procedure, index))) is not None:
                    starts[first] = None
        exits = (yield from self._follow(procedure, starts)) if starts else {}
        if procedure.link is not None and procedure.link != NO_LINK:
            link = Holder(procedure.link, Origin.USED)
            for held in (yield from ask(self._passed_in, procedure, link)):
                # Only callers care: to outside code, its own return address is no news.
                origin = held.origin if lane_of(held.location) == PICKED else Origin.STALE
                exits[ENTRY, Holder(held.location, origin)] = None
        return exits

    def _passed_in(self, procedure: Procedure, holder: Holder) -> Steps[list[Holder]]:
        """Where an address that a procedure is entered with is held when it returns."""
        return [held for _, held in (yield from self._follow(procedure, [(ENTRY, holder)]))]

    def _follow(self, procedure: Procedure, starts: Iterable[Held]) -> Steps[Rows[Held]]:
        """Return the exits that some addresses reach."""
        exits: Rows[Held] = {}
        pending = [*starts]
        left, met = set(pending), set()
        covered: dict[Holder, dict[int, int]] = defaultdict(dict)
        for origin, holder in pending:
            if procedure.limits.is_exhausted:
                break
            marks = procedure.facts.def_use.touching(holder.location)
            for index in walks.on(procedure, origin, marks, covered[holder]):
                if (index, holder) in met or _only_overwrites(procedure, index, holder):
                    continue
                met.add((index, holder))
                for later in (yield from self._after(procedure, index, holder, exits)):
                    if (index, later) not in left:
                        left.add((index, later))
                        pending.append((index, later))
        procedure.solver.evaluations += (len(pending) + len(met)) // 2
        return exits

    def _after(
        self, procedure: Procedure, index: int, holder: Holder, exits: Rows[Held]
    ) -> Steps[Iterable[Holder]]:
        """Return where an address is held after an instruction that may do something with it."""
        control = procedure.facts.paths.control[index]
        if control in CALLS:
            return (yield from self._after_call(procedure, index, holder))
        if control == _JUMP:
            return (self._at_jump(procedure, index, holder, exits),)
        holders: list[Holder] = []
        if control > _CONDITIONAL:
            self._sinks.note_read(procedure, index, holder)
        else:
            for effect in (yield from context.effects_at(procedure, index)):
                holders += yield from after_effect(self._sinks, procedure, index, effect, holder)
        return holders

    def _hand_over(self, procedure: Procedure, index: int, holder: Holder) -> None:
        location, origin, _ = holder
        # One lane is where a function keeps its own link, or the target of its next call.
        parked = origin is not Origin.FRESH and type(location) is Lane and location.lane != PICKED
        if index != ENTRY and origin is not Origin.STALE and not parked and is_argument(location):
            self._sinks.note_read(procedure, index, holder)

    def _at_jump(
        self, procedure: Procedure, index: int, holder: Holder, exits: Rows[Held]
    ) -> Holder:
        location = holder.location
        is_target = _is_target(procedure, index, location)
        if is_target:
            holder = Holder(location, Origin.STALE)
        ways = procedure.ways_out(index)
        leaves = Way.OUTSIDE in ways
        if leaves and location == RETURN_ADDRESS and not is_target:
            self._sinks.note(key_of(sinks.returned_to, procedure, index))
        elif leaves or Way.PAST in ways:
            self._hand_over(procedure, index, holder)
        if (leaves or Way.BACK in ways) and type(location) is not Slot:
            exits[index, holder] = None
        return holder

    def _after_call(self, procedure: Procedure, index: int, holder: Holder) -> Steps[Rows[Holder]]:
        location, origin, _ = holder
        link = calls.link_of(procedure, index)
        if link is not None and location in (link, link + 1):
            return {}
        if origin is Origin.DATA:
            return {holder: None}
        if type(location) is Slot:
            is_whole = origin is not Origin.STALE and location.lane == PICKED
            if is_whole and (yield from frames.is_stack_argument(procedure, index, location)):
                self._sinks.note_read(procedure, index, holder)
            for local in filter(None, procedure.callees(index) if origin is Origin.FRESH else ()):
                if not (yield from frames.survives_call(procedure, index, local, location)):
                    self._sinks.note_read(procedure, index, holder)  # its value is lost sight of
            return {holder: None} if procedure.returning_callees(index) else {}
        if (is_target := _is_target(procedure, index, location)) and origin is Origin.FRESH:
            holder = Holder(location, Origin.USED)
        holders: Rows[Holder] = {}
        for callee in procedure.callees(index):
            if callee is not None:
                holders.update((yield from ask(self._passed_in, callee, holder)))
                continue
            if location == RETURN_ADDRESS and not is_target:
                self._sinks.note(key_of(sinks.returned_to, procedure, index))
            elif not is_target:
                self._hand_over(procedure, index, holder)
            if calls.outside_effect(procedure, link).rule(location) is None:
                holders[holder] = None
        if holder not in holders and (yield from lingers(procedure, index, holder)):
            holders[holder] = None
        return holders


def _source_at(procedure: Procedure, index: int) -> Steps[Held | None]:
    """Return from where on to follow a get-PC's result, and as what.

    Most get a constant added at once, which tells code from data.
    """
    facts = procedure.facts
    _, register, additions, target = facts.pc_relative[index]
    if register is None:
        return None
    if (
        additions
        and facts.image.is_code(target)
        and (len(facts.image.code_sections) == 1 or facts.formed_around(index + 1))
    ):
        return additions[0], Holder(register, Origin.FRESH)
    address: Value = halves_of(target)[0]
    index, is_summed = additions[0] if additions else index, bool(additions)
    if not additions:
        use, *others = walks.on(procedure, index, facts.def_use.touching(register)) or [ENTRY]
        if (
            use != ENTRY
            and not others
            and (total := (yield from _sum_at(procedure, use, register)))
        ):
            index, address, is_summed = use, substitute(total, {register: address}, None), True
    # In patched code the constant may come in two parts, or after a branch to another section.
    for _ in range(_MOST_PARTS * (len(facts.image.code_sections) > 1)):
        use = _sure_use(procedure, index, register)
        if use == ENTRY or not (total := (yield from _sum_at(procedure, use, register))):
            break
        index, address, is_summed = use, substitute(total, {register: address}, None), True
    if not is_summed or sinks.exposed_code(facts.memory, address):
        return index, Holder(register, Origin.FRESH)
    return index, Holder(register, Origin.DATA, address)


def _sum_at(procedure: Procedure, index: int, register: int) -> Steps[Value | None]:
    """Return the rule of an instruction that adds a constant to a register in place."""
    if not procedure.facts.paths.control[index]:
        for effect in (yield from context.effects_at(procedure, index)):
            value = effect.scalars.get(register)
            if is_sum(value) and list(inputs_of(value)) == [register]:
                return value
    return None


def _sure_use(procedure: Procedure, index: int, register: int) -> int:
    """Return the next instruction to touch a register, if control has but one way to it."""
    facts = procedure.facts
    paths, marks = facts.paths, facts.def_use.touching(register)
    for _ in range(_MOST_STEPS):
        if paths.control[index] == Control.BRANCH:
            following = facts.code.index_of(facts.code.branch_targets([index]).item())
        else:
            following = None if paths.control[index] else paths.next_after(index)
        if following is None:
            break
        if facts.def_use.first(marks, index := following, following + 1) == following:
            return index
    return ENTRY


def _only_overwrites(procedure: Procedure, index: int, holder: Holder) -> bool:
    """Whether an instruction plainly ends a scalar holder, so that its effect is not needed."""
    facts, register = procedure.facts, holder.location
    if type(register) is not int or facts.paths.control[index]:
        return False
    return bool(
        _overwritten(facts.code.at(index), facts.setting(index, facts.any_mode)) >> register & 1
    )


@lru_cache(maxsize=1 << 12)
def _overwritten(instruction: Instruction, setting: Setting) -> int:
    touched = footprint(instruction, setting)
    return touched.kills & ~touched.reads


def _is_target(procedure: Procedure, index: int, location: Location) -> bool:
    operand = procedure.facts.code.at(index).operands.get("src0")
    return operand is not None and operand.register == location
