"""The code that is exposed where a location that may hold an address is read."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum, auto
from typing import NamedTuple

from gfxflow.isa.instruction import Instruction
from gfxflow.machine.abi import RETURN_ADDRESS
from gfxflow.machine.registers import SGPR_COUNT
from gfxflow.proof.solver.domain.conditions import Condition, given
from gfxflow.proof.solver.domain.memory import Memory
from gfxflow.proof.solver.domain.values import (
    ENTRY_EXEC,
    PICKED,
    Deferred,
    Entry,
    Lane,
    Location,
    Low,
    Row,
    Unknown,
    Value,
    inputs_of,
    is_lost,
    is_symbolic,
    lane_of,
    paired_offset,
)
from gfxflow.proof.solver.engine import Steps
from gfxflow.proof.solver.equations import calls, reaching
from gfxflow.proof.solver.procedures import Procedure

UNCERTAIN = "uncertain"
"""A row that voids a sink which counts only where it is sure to see an address."""
LOST = "lost"
"""A row that says that a limit has hidden some of the values."""

_MASK_LOGIC = ("s_and", "s_or", "s_xor")


class Origin(IntEnum):
    """Why a location holds an address, which decides what it takes to let it escape.

    Compilers combine lane masks that are undefined on some path, and with them whatever was left
    in their registers. So there a link, or the target of a jump that has been made, counts as read
    only if no path brings anything but an address.
    """

    FORMED = auto()  # from a get-PC or a table: any read counts, and so does an argument register
    SELECTED = auto()  # a link that a select has put here on purpose: the same
    LINK = auto()  # any other read counts, and so does an argument register
    SPENT = auto()  # control has been there: only a read counts
    DATA = auto()  # of data that leads to no code: only what is computed from it counts


class Continuation(NamedTuple):
    """An address that outside code returns to, rather than calls."""

    address: int


def exposed_code(memory: Memory, low: Value, high: Value | None = None) -> list[int]:
    """Return the code that a low half gives access to. Its high half may say that it is far."""
    if type(low) is not Low:
        return []
    whole = None if high is None else paired_offset(low, high)
    addresses = memory.addresses_with_low_half(low.offset) if whole is None else [whole]
    return [code for address in addresses for code in memory.code_exposed_by(address)]


def _with_neighbour(location: Location) -> Row:
    if type(location) is int and location % 2 == 0 and location < SGPR_COUNT:
        return Entry(location), Entry(location + 1)
    if type(location) is Lane and location.lane < 0:
        return Entry(location), Entry(Lane(location.register + 1, location.lane))
    return (Entry(location),)


def _exposed_in(
    procedure: Procedure, rows: Iterable[Row], links: bool = True
) -> Steps[list[int | str]]:
    memory = procedure.analysis.memory
    candidates = [r for r in rows if type(r[0]) is Low or is_symbolic(r[0]) or is_lost(r[0])]
    found: Iterable[Row] = yield from calls.concrete(procedure, candidates)
    lost = [LOST] if any(is_lost(row[0]) for row in found) else []
    found = [row for row in found if links or not (type(row[0]) is Low and row[0].link)]
    return [*lost, *(code for row in found for code in exposed_code(memory, *row))]


def _combines_masks(instruction: Instruction) -> bool:
    constants = (operand.register is None for operand in instruction.operands.values())
    return instruction.op.startswith(_MASK_LOGIC) and not any(constants)


def escaping(
    procedure: Procedure, index: int, location: Location, origin: Origin, unless: Value | None
) -> Steps[Iterable[int | str]]:
    """What escapes as an instruction reads a location, but for where ``unless`` keeps it."""
    instruction = procedure.analysis.code.at(index)
    reads_any_lane = instruction.op.startswith("v_permlane") or "dpp" in instruction.modifiers
    if reads_any_lane and origin is Origin.FORMED:
        rows = yield from reaching.before(procedure, index, (location,), None)
        return (yield from _exposed_in(procedure, rows, links=False))
    rows = yield from calls.in_active_lane(procedure, index, (Entry(location),))
    links = origin is not Origin.FORMED
    if (
        origin in (Origin.LINK, Origin.SPENT)
        and _combines_masks(instruction)
        and not all(type(value) is Low or is_symbolic(value) for (value,) in rows)
    ):
        return [UNCERTAIN]
    exposed = yield from _exposed_in(procedure, rows, links)
    if not exposed or (unless is not None and PICKED in map(lane_of, inputs_of(unless))):
        return exposed

    # Ask again together with what may clear the address: its high half, or the result.
    values = _with_neighbour(location) if unless is None else (Entry(location), unless)
    rows = yield from calls.concrete(
        procedure, (yield from calls.in_active_lane(procedure, index, values))
    )
    if any(type(row[0]) is Unknown for row in rows):
        return exposed
    if unless is not None:
        # A load is done with its address if what it gives is known.
        loads = type(unless) is Deferred and unless.op == "load"
        rows = {
            (a,): None for a, b in rows if (type(b) is Unknown if loads else type(b) is not Low)
        }
    return (yield from _exposed_in(procedure, rows, links))


def returned_to(procedure: Procedure, index: int) -> Steps[Iterable[Continuation | str]]:
    """Where outside code that is jumped to returns, other than to the procedure's caller."""
    rows = yield from reaching.transformed(procedure, index, _with_neighbour(RETURN_ADDRESS), None)
    link = Entry(procedure.link) if procedure.link is not None else None
    exposed = yield from _exposed_in(procedure, (row for row in rows if row[0] != link))
    return [Continuation(place) if isinstance(place, int) else place for place in exposed]


def computed(procedure: Procedure, index: int, value: Value) -> Steps[Iterable[int | str]]:
    """The code that one result of an instruction gives access to."""
    rows = yield from calls.in_active_lane(procedure, index, (value,))
    return (yield from _exposed_in(procedure, rows, links=False))


def in_idle_lane(
    procedure: Procedure, index: int, location: Location
) -> Steps[Iterable[int | str]]:
    """The code that a location may expose in a lane that an instruction does not run for.

    Lanes that were idle on entry already are the caller's to follow.
    """
    lane = lane_of(location) or 0
    found = []
    for half in procedure.analysis.mask_halves(index, lane):
        idle = Condition(lane, half)
        idle = given(idle, idle.exec, False)
        if procedure.link is not None:
            idle = given(idle, ENTRY_EXEC, True)
        rows = yield from reaching.before(procedure, index, (location,), idle)
        found += yield from _exposed_in(procedure, rows)
    return found
