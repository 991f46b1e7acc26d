"""Following control from the entries: each site's destinations, and the code that they reach."""

from __future__ import annotations

from bisect import insort
from collections.abc import Iterable
from typing import NamedTuple

from gfxflow.binary.records import signed
from gfxflow.flow.transfers import CALLER
from gfxflow.isa.instruction import Control, Instruction
from gfxflow.machine.operations import Role, operation
from gfxflow.proof.sites import NO_LINK, Assumption, OutsideEntry, Problem, ProblemCode, Reason
from gfxflow.proof.solver import walks
from gfxflow.proof.solver.analysis import Analysis
from gfxflow.proof.solver.code.facts import CodeFacts
from gfxflow.proof.solver.code.paths import CALLS, SITES
from gfxflow.proof.solver.domain.effects import OVERWRITTEN
from gfxflow.proof.solver.domain.lowering import Lookups, words_of
from gfxflow.proof.solver.domain.values import (
    Entry,
    Foreign,
    Low,
    Row,
    Unknown,
    Value,
    halves_of,
    paired_offset,
)
from gfxflow.proof.solver.engine import Node, Steps, key_of
from gfxflow.proof.solver.equations import calls, reaching
from gfxflow.proof.solver.procedures import Procedure, Way
from gfxflow.semantics.meaning import plain_meaning
from gfxflow.semantics.pc_relative import PcRelative


class Landing(NamedTuple):
    """One answer for a site. With no field set it is the return to whoever called."""

    target: int | None = None
    external: int | str | None = None
    reason: Reason | None = None
    blocker: int | None = None
    from_link: bool = False


BACK_TO_CALLER = Landing(from_link=True)

_DEAD_ENDS = (Control.END.value, Control.BRANCH.value)
_INDIRECT_CALL = Control.INDIRECT_CALL.value
_INVALID, _OTHER_JUMP = Control.INVALID.value, Control.OTHER_JUMP.value


def enter(analysis: Analysis, entry: OutsideEntry) -> Procedure | None:
    """Let outside code, or the hardware, enter at an address, and follow control from there."""
    index = analysis.facts.code.index_of(entry.address)
    if index is None:
        message = "an entry is not at an instruction boundary"
        analysis.problems.add(Problem(entry.address, ProblemCode.ENTRY, message))
        return None
    procedure = procedure_at(analysis, index, entry.link)
    analysis.solver.add(procedure.callers, None, 0)
    analysis.solver.run()
    return procedure


def procedure_at(analysis: Analysis, index: int, link: int | None) -> Procedure:
    procedure = analysis.procedures.get((index, link))
    if procedure is None:
        procedure = Procedure(analysis.facts, analysis.limits, index, link)
        analysis.procedures[index, link] = procedure
        _reach(analysis, procedure, index)
    return procedure


def _reach(analysis: Analysis, procedure: Procedure, start: int) -> None:
    if procedure.has_reached(start):
        return
    paths, solver = analysis.facts.paths, analysis.solver
    sites = []
    pending = [start]
    while pending:
        for end in procedure.flood(pending.pop()):
            control = paths.control[end]
            if control in _DEAD_ENDS:
                continue
            if control == _INVALID:
                message = "an undecodable word is reached"
                analysis.problems.add(Problem(paths.address[end], ProblemCode.UNDECODABLE, message))
            elif control in SITES:
                procedure.sites[end] = Node()
                sites.append(end)
                if (
                    control != _OTHER_JUMP
                    or operation(analysis.facts.code.at(end).op).role is Role.RETURN_FROM_TRAP
                ):
                    continue
            if (following := paths.next_after(end)) is not None:
                pending.append(following)
            else:
                message = "control runs off the end of the section"
                analysis.problems.add(Problem(paths.address[end], ProblemCode.SECTION_END, message))
    solver.invalidate(procedure.waiting)
    # In the order of the code and returns last, most sites are evaluated just once.
    if len(sites) > 1:
        sites.sort(key=lambda index: (paths.control[index] in CALLS, -index))
    for index in sites:
        solver.schedule(key_of(destinations, analysis, procedure, index))


def destinations(analysis: Analysis, procedure: Procedure, index: int) -> Steps[list[Landing]]:
    """Where a site goes in one procedure. Control is followed there as a side effect."""
    facts = procedure.facts
    instruction = facts.code.at(index)
    is_call = instruction.control in CALLS
    found = []
    if is_call and (address := _pc_relative_callee(procedure, index, instruction)) is not None:
        found.append(_destination(procedure, index, *halves_of(address)))
    elif (made := formed_jump(procedure, index)) is not None:
        found.append(_destination(procedure, index, *halves_of(made.target)))
    elif instruction.control == _OTHER_JUMP:
        found.append(Landing(reason=Reason.UNSUPPORTED, blocker=index))
        if (label := instruction.operands.get("imm")) and label.value is not None:  # of a fork
            address = facts.paths.address_after(index) + 4 * signed(label.value, 16)
            found.append(_destination(procedure, index, *halves_of(address)))
    else:
        rule = _target_rule(facts, index, instruction)
        rows = [*(yield from reaching.transformed(procedure, index, rule, None))]
        link = procedure.link
        if not is_call and link is not None and (own := (Entry(link), Entry(link + 1))) in rows:
            rows.remove(own)
            found.append(BACK_TO_CALLER)
        pairs = (yield from calls.concrete(procedure, rows)) if rows else ()
        found += [_destination(procedure, index, *pair) for pair in pairs]
    if not procedure.solver.tracing:
        _follow(analysis, procedure, index, found)
    return found


def _target_rule(facts: CodeFacts, index: int, instruction: Instruction) -> Row:
    """Return a site's target in terms of the registers before it."""
    setting = facts.setting(index)
    target = plain_meaning(instruction, setting).target
    if target is None or (facts.is_patched(index) and instruction.control != Control.CALL):
        return OVERWRITTEN, OVERWRITTEN
    return tuple(words_of(target, setting, Lookups(next_pc=facts.paths.address_after(index))))


def _follow(analysis: Analysis, procedure: Procedure, index: int, found: Iterable[Landing]) -> None:
    is_call = procedure.facts.paths.control[index] in CALLS
    for destination in found:
        target = (
            None if destination.target is None else analysis.facts.code.index_of(destination.target)
        )
        if target is None and destination != BACK_TO_CALLER and destination.external != CALLER:
            analysis.leaves = True
        if is_call:
            _follow_call(analysis, procedure, index, target)
        elif target is not None:
            _follow_jump(analysis, procedure, index, target)
        elif destination == BACK_TO_CALLER:
            _follow_exit(analysis, procedure, index, Way.BACK)
        elif destination.external != CALLER:
            # Outside code, and whatever an unresolved jump leads to, may return for us.
            _follow_exit(analysis, procedure, index, Way.OUTSIDE)
        else:
            analysis.solver.add(procedure.sites[index], Way.PAST, 0)


def _pc_relative_callee(procedure: Procedure, index: int, instruction: Instruction) -> int | None:
    """Return a call's target if it comes straight from a get-PC and constants, as most do."""
    facts = procedure.facts
    if instruction.control != _INDIRECT_CALL or procedure.solver.tracing:
        return None
    low = instruction.operands["src0"].register
    if low is None:
        return None
    made = facts.pc_relative_by_last.get(index - 1)
    if made is not None and made.register == low:
        last = index
    else:
        last = walks.only_writer(procedure, index, facts.def_use.writing((low, low + 1))) or 0
        made = facts.pc_relative_by_last.get(last)
    if made is None or made.register != low or not walks.is_straight(procedure, made.origin, last):
        return None
    return made.target


def formed_jump(procedure: Procedure, index: int) -> PcRelative | None:
    """Return how a jump's target is made, if that is done just ahead of it.

    Patched code has thousands in a row. So only a jump into these few instructions has the
    equation evaluated again, and not every new jump of the procedure.
    """
    made = procedure.facts.formed_jumps.get(index)
    if made is None or procedure.solver.tracing or made.origin < procedure.entry <= index:
        return None
    inside = range(made.origin + 1, index + 1)
    if not procedure.jumps_to.keys().isdisjoint(inside):
        return None
    procedure.relying.setdefault(made.origin, []).append(procedure.solver.current)
    return made


def _destination(procedure: Procedure, index: int, low: Value, high: Value) -> Landing:
    facts = procedure.facts
    from_link = type(low) is Low and low.link
    for half in (low, high):
        if type(half) is Unknown:
            return Landing(reason=half.reason, blocker=half.blocker, from_link=from_link)
    if type(low) is Foreign and (low.half, high) == (0, Foreign(low.name, 1)):
        return Landing(external=low.name or CALLER, from_link=low.name is None)
    if type(low) is int and type(high) is int:
        procedure.solver.assumed |= Assumption.LINK_ADDRESS.value
        address: int | None = high << 32 | low
    else:
        address = paired_offset(low, high)
    if address is None:
        return Landing(reason=Reason.MISMATCHED, blocker=index, from_link=from_link)
    address = signed(address, facts.code.traits.pc_bits)
    if address in facts.memory.replaceable_code and not from_link:
        procedure.solver.assume(Assumption.FIXED_SYMBOLS.value)
    if not facts.image.is_code(address):
        external = facts.image.imports.get(address, address % (1 << 64))
        return Landing(external=external, from_link=from_link)
    if facts.code.index_of(address) is None:
        return Landing(reason=Reason.MISALIGNED, blocker=index, from_link=from_link)
    return Landing(address, from_link=from_link)


def _follow_call(analysis: Analysis, procedure: Procedure, index: int, target: int | None) -> None:
    solver = analysis.solver
    callee = None
    if target is not None:
        link = calls.link_of(procedure, index)
        callee = procedure_at(analysis, target, NO_LINK if link is None else link)
        solver.add(callee.callers, (procedure, index), solver.assumed)
    solver.add(procedure.sites[index], callee, solver.assumed)
    if callee is None or callee.exits.rows:
        _resume(analysis, procedure, index)
    else:
        callee.suspended.append((procedure, index))


def _follow_exit(analysis: Analysis, procedure: Procedure, index: int, way: Way) -> None:
    solver = analysis.solver
    solver.add(procedure.sites[index], way, solver.assumed)
    solver.add(procedure.exits, index, solver.assumed)
    while procedure.suspended:
        _resume(analysis, *procedure.suspended.pop())


def _resume(analysis: Analysis, procedure: Procedure, index: int) -> None:
    if (following := analysis.facts.paths.next_after(index)) is not None:
        _reach(analysis, procedure, following)


def _follow_jump(analysis: Analysis, procedure: Procedure, index: int, target: int) -> None:
    solver = analysis.solver
    if target not in procedure.sites[index].rows:
        if target not in procedure.jumps_to:
            insort(procedure.landings, target)
        procedure.jumps_to.setdefault(target, []).append(index)
        solver.invalidate(procedure.walkers)
        if (made := analysis.facts.formed_around(target)) is not None:
            solver.invalidate(procedure.relying.get(made.origin, []))
        _reach(analysis, procedure, target)
    solver.add(procedure.sites[index], target, solver.assumed)
