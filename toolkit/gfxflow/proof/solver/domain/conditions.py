"""What is known of one lane's bits in ``exec`` and the masks that it was made from.

A vector write changes a lane only if it is active. So a question about a lane carries a boolean
formula over that lane's bit of each mask, which is rewritten at each instruction on the way back.
A path on which it becomes false was not taken by this lane. Dropping a variable or the whole
formula only admits more paths, so it is always safe.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from gfxflow.machine.registers import EXEC_LO
from gfxflow.proof.solver.domain.values import (
    ENTRY_EXEC,
    WORD,
    Entry,
    Location,
    Value,
    inputs_of,
    is_bitwise,
)
from gfxflow.semantics.expressions import Op

MAX_VARIABLES = 12


class Condition(NamedTuple):
    lane: int
    half: int
    """Which word of a wave64 mask holds the lane's bit."""
    variables: tuple[Location, ...] = ()
    table: int = 1
    """Bit ``n`` is the formula's value where variable ``i`` is bit ``i`` of ``n``."""
    same_exec: bool = False
    """Whether exec stays as it is from here to the v_readfirstlane that picks the lane."""

    @property
    def exec(self) -> int:
        return EXEC_LO + self.half


@cache
def _column(position: int, count: int) -> int:
    """Return the truth table of one variable among ``count``."""
    run = 1 << position
    return ((1 << (1 << count)) - 1) // ((1 << run) + 1) << run


def _compose(table: int, columns: Sequence[int], true: int) -> int:
    if not columns or not table:
        return true if table else 0
    width = 1 << (len(columns) - 1)
    low, high = table & ((1 << width) - 1), table >> width
    without = _compose(low, columns[:-1], true)
    if low == high:
        return without
    return without & ~columns[-1] | _compose(high, columns[:-1], true) & columns[-1]


def _reduced(like: Condition, names: Sequence[Location | None], table: int) -> Condition:
    """Quantify the nameless variables away, and drop those that make no difference."""
    count = len(names)
    named = sorted(
        (i for i in range(count) if names[i] is not None), key=lambda i: _order(names[i])
    )
    for i in set(range(count)).difference(named[:MAX_VARIABLES]):
        column, run = _column(i, count), 1 << i
        table |= (table & column) >> run | (table & ~column) << run
    kept = [i for i in named if ((table >> (1 << i)) ^ table) & ~_column(i, count)]
    columns = [_column(kept.index(i), len(kept)) if i in kept else 0 for i in range(count)]
    variables = tuple(name for i in kept if (name := names[i]) is not None)
    table = _compose(table, columns, (1 << (1 << len(kept))) - 1)
    return Condition(like.lane, like.half, variables, table, like.same_exec)


def _order(name: Location | None) -> tuple[int, str]:
    return (-name, "") if isinstance(name, int) else (1, repr(name))


@lru_cache(maxsize=1 << 14)
def rewritten(condition: Condition, sources: tuple[Value, ...]) -> Condition:
    """Return the condition before an instruction that gives each variable its source."""
    names: list[Location | None] = [*dict.fromkeys(n for s in sources for n in inputs_of(s))]
    positions = {name: i for i, name in enumerate(names)}
    names += [None] * sum(_unknown_bits(source, condition.lane) for source in sources)
    count = len(names)
    true = (1 << (1 << count)) - 1
    unknowns = iter(range(len(positions), count))

    def column(value: Value) -> int:
        if type(value) is Entry:
            return _column(positions[value.location], count)
        if (bit := _constant_bit(value, condition.lane)) is not None:
            return true * bit
        if not is_bitwise(value):
            return _column(next(unknowns), count)
        a, *rest = map(column, value.arguments)
        if value.op is Op.NOT:
            return a ^ true
        return (
            a & rest[0] if value.op is Op.AND else a | rest[0] if value.op is Op.OR else a ^ rest[0]
        )

    return _reduced(condition, names, _compose(condition.table, [*map(column, sources)], true))


def _constant_bit(value: Value, lane: int) -> int | None:
    if type(value) is not int:
        return None
    if lane >= 0:
        return value >> (lane % 32) & 1
    return value & 1 if value in (0, WORD) else None


def _unknown_bits(value: Value, lane: int) -> int:
    if is_bitwise(value):
        return sum(_unknown_bits(argument, lane) for argument in value.arguments)
    return type(value) is not Entry and _constant_bit(value, lane) is None


@lru_cache(maxsize=1 << 14)
def given(condition: Condition, variable: Location, bit: bool) -> Condition:
    """Return the condition together with one variable's value.

    >>> active = given(Condition(lane=0, half=0), EXEC_LO, True)
    >>> bool(given(active, EXEC_LO, False).table)
    False
    """
    names, table = list(condition.variables), condition.table
    if variable not in names:
        table |= table << (1 << len(names))
        names.append(variable)
    column = _column(names.index(variable), len(names))
    return _reduced(condition, names, table & (column if bit else ~column))


def holds_at_entry(condition: Condition) -> bool:
    return any(
        given(given(condition, condition.exec, bit), ENTRY_EXEC, bit).table for bit in (False, True)
    )
