"""Following control from the entries: each site's destinations, and the code that they reach."""

from __future__ import annotations

from bisect import insort
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from gfxflow.binary.records import signed
from gfxflow.flow.transfers import CALLER
from gfxflow.isa.instruction import Control, Instruction
from gfxflow.proof.sites import NO_LINK, Assumption, Problem, ProblemCode, Reason
from gfxflow.proof.solver.analysis import Analysis
from gfxflow.proof.solver.domain.effects import OVERWRITTEN, Operands
from gfxflow.proof.solver.domain.lowering import sum_of_pairs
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
from gfxflow.proof.solver.engine import Node, Steps
from gfxflow.proof.solver.equations import calls, reaching
from gfxflow.proof.solver.paths import CALLS, SITES
from gfxflow.proof.solver.procedures import Procedure, Way


class Destination(NamedTuple):
    """One answer for a site. With no field set it is the return to whoever called."""

    target: int | None = None
    external: int | str | None = None
    reason: Reason | None = None
    blocker: int | None = None
    from_link: bool = False


BACK_TO_CALLER = Destination(from_link=True)

_DEAD_ENDS = (Control.END.value, Control.BRANCH.value)
_INDIRECT_CALL = Control.INDIRECT_CALL.value
_INVALID, _OTHER_JUMP = Control.INVALID.value, Control.OTHER_JUMP.value


def enter(analysis: Analysis, address: int, link: int | None) -> None:
    """Let outside code, or with no link the hardware, enter at an address."""
    index = analysis.code.index_of(address)
    if index is None:
        message = "an entry is not at an instruction boundary"
        analysis.problems.add(Problem(address, ProblemCode.ENTRY, message))
    else:
        procedure = procedure_at(analysis, index, link)
        analysis.solver.add(procedure.callers, None, 0)
        analysis.entered.append(procedure)


def procedure_at(analysis: Analysis, index: int, link: int | None) -> Procedure:
    procedure = analysis.procedures.get((index, link))
    if procedure is None:
        procedure = analysis.procedures[index, link] = Procedure(analysis, index, link)
        _reach(procedure, index)
    return procedure


def _reach(procedure: Procedure, start: int) -> None:
    if procedure.has_reached(start):
        return
    analysis = procedure.analysis
    paths, solver = analysis.paths, analysis.solver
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
                if control != _OTHER_JUMP or analysis.code.at(end).op.startswith("s_rfe"):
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
        solver.schedule((destinations, procedure, index))


def target_rule(analysis: Analysis, index: int, instruction: Instruction) -> Row:
    """Return a site's target in terms of the registers before it."""
    if instruction.control == Control.CALL:
        return halves_of(analysis.paths.call_targets[index])
    if analysis.memory.is_opaque(analysis.paths.address[index], instruction.size):
        return OVERWRITTEN, OVERWRITTEN
    pair = _source_pair(instruction)
    if instruction.op == "s_add_pc_i64":
        return tuple(sum_of_pairs([*halves_of(analysis.paths.address_after(index))], [*pair]))
    return pair


@lru_cache(maxsize=256)
def _source_pair(instruction: Instruction) -> Row:
    operands = Operands(instruction, 0, 0)
    return operands.word("src0"), operands.word("src0", 1)


def destinations(procedure: Procedure, index: int) -> Steps[Iterable[Destination]]:
    """Where a site goes in one procedure. Control is followed there as a side effect."""
    analysis = procedure.analysis
    instruction = analysis.code.at(index)
    is_call = instruction.control in CALLS
    found = []
    if is_call and (target := _pc_relative_callee(procedure, index, instruction)) is not None:
        _follow_call(procedure, index, target)
        return [Destination(analysis.paths.address[target])]
    if instruction.control == _OTHER_JUMP:
        found.append(Destination(reason=Reason.UNSUPPORTED, blocker=index))
        if (label := instruction.operands.get("imm")) and label.value is not None:  # of a fork
            address = analysis.paths.address_after(index) + 4 * signed(label.value, 16)
            found.append(_destination(analysis, index, *halves_of(address)))
    else:
        rule = target_rule(analysis, index, instruction)
        rows = [*(yield from reaching.transformed(procedure, index, rule, None))]
        link = procedure.link
        if not is_call and link is not None and (own := (Entry(link), Entry(link + 1))) in rows:
            rows.remove(own)
            found.append(BACK_TO_CALLER)
        pairs = (yield from calls.concrete(procedure, rows)) if rows else ()
        found += [_destination(analysis, index, *pair) for pair in pairs]

    for destination in found:
        target = None if destination.target is None else analysis.code.index_of(destination.target)
        if target is None and destination != BACK_TO_CALLER and destination.external != CALLER:
            analysis.leaves = True
        if is_call:
            _follow_call(procedure, index, target)
        elif target is not None:
            _follow_jump(procedure, index, target)
        elif destination == BACK_TO_CALLER:
            _follow_exit(procedure, index, Way.BACK)
        elif destination.external != CALLER:
            # Outside code, and whatever an unresolved jump leads to, may return for us.
            _follow_exit(procedure, index, Way.OUTSIDE)
        else:
            analysis.solver.add(procedure.sites[index], Way.PAST, 0)
    return found


def _pc_relative_callee(procedure: Procedure, index: int, instruction: Instruction) -> int | None:
    """Return a call's target if it comes straight from a get-PC and constants, as most do."""
    analysis = procedure.analysis
    if instruction.control != _INDIRECT_CALL or analysis.tracing:
        return None
    low = instruction.operands["src0"].register
    if low is None:
        return None
    formed = analysis.formed_by_last.get(index - 1)
    if formed is not None and formed.register == low:
        last = index
    else:
        last = procedure.only_writer(index, analysis.marks.writing((low, low + 1))) or 0
        formed = analysis.formed_by_last.get(last)
    if formed is None or formed.register != low or not procedure.is_straight(formed.origin, last):
        return None
    return analysis.code.index_of(formed.target)


def _destination(analysis: Analysis, index: int, low: Value, high: Value) -> Destination:
    from_link = type(low) is Low and low.link
    for half in (low, high):
        if type(half) is Unknown:
            return Destination(reason=half.reason, blocker=half.blocker, from_link=from_link)
    if type(low) is Foreign and (low.half, high) == (0, Foreign(low.name, 1)):
        return Destination(external=low.name or CALLER, from_link=low.name is None)
    if type(low) is int and type(high) is int:
        analysis.solver.assumed |= Assumption.LINK_ADDRESS.value
        address: int | None = signed(high << 32 | low, 48)
    else:
        address = paired_offset(low, high)
    if address is None:
        return Destination(reason=Reason.MISMATCHED, blocker=index, from_link=from_link)
    if not analysis.image.is_code(address):
        external = analysis.image.imports.get(address, address % (1 << 64))
        return Destination(external=external, from_link=from_link)
    if analysis.code.index_of(address) is None:
        return Destination(reason=Reason.MISALIGNED, blocker=index, from_link=from_link)
    return Destination(address, from_link=from_link)


def _follow_call(procedure: Procedure, index: int, target: int | None) -> None:
    analysis = procedure.analysis
    solver = analysis.solver
    callee = None
    if target is not None:
        link = calls.link_of(procedure, index)
        callee = procedure_at(analysis, target, NO_LINK if link is None else link)
        solver.add(callee.callers, (procedure, index), solver.assumed)
    solver.add(procedure.sites[index], callee, solver.assumed)
    if callee is None or callee.exits.rows:
        _resume(procedure, index)
    else:
        callee.suspended.append((procedure, index))


def _follow_exit(procedure: Procedure, index: int, way: Way) -> None:
    solver = procedure.analysis.solver
    solver.add(procedure.sites[index], way, solver.assumed)
    solver.add(procedure.exits, index, solver.assumed)
    while procedure.suspended:
        _resume(*procedure.suspended.pop())


def _resume(procedure: Procedure, index: int) -> None:
    if (following := procedure.analysis.paths.next_after(index)) is not None:
        _reach(procedure, following)


def _follow_jump(procedure: Procedure, index: int, target: int) -> None:
    solver = procedure.analysis.solver
    if target not in procedure.sites[index].rows:
        if target not in procedure.jumps_to:
            insort(procedure.landings, target)
        procedure.jumps_to.setdefault(target, []).append(index)
        solver.invalidate(procedure.walkers)
        _reach(procedure, target)
    solver.add(procedure.sites[index], target, solver.assumed)
