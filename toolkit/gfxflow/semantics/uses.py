"""The registers on which each word that an instruction makes depends."""

from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple

from gfxflow.isa.instruction import Instruction
from gfxflow.machine.registers import SCC, span
from gfxflow.semantics.assignments import Bytes, LaneMask, Registers
from gfxflow.semantics.expressions import Expr, Op
from gfxflow.semantics.footprint import footprint
from gfxflow.semantics.meaning import plain_meaning
from gfxflow.semantics.modes import Setting

_BIT_BY_BIT = (Op.AND, Op.OR, Op.XOR, Op.NOT, Op.TABLE)
_CARRY_UPWARDS = (Op.ADD, Op.SUB, Op.MUL)


class Dependence(NamedTuple):
    """Sets of registers. ``made`` is empty for a word that goes to memory."""

    made: int
    sources: int


class Uses(NamedTuple):
    words: tuple[Dependence, ...]
    vital: int
    """What an address or a destination depends on, or an effect that is not known in detail."""


@lru_cache(maxsize=1 << 12)
def uses_of(instruction: Instruction, setting: Setting) -> Uses:
    meaning = plain_meaning(instruction, setting)
    words, vital = [], meaning.opaque_reads
    for place, value, _ in meaning.assignments:
        lows = range(0, value.width, 32)
        sources = [_sources(value, low, min(low + 32, value.width)) for low in lows]
        match place:
            case Registers(first):
                words += [Dependence(span(first + n), each) for n, each in enumerate(sources)]
            case LaneMask(first, count):
                words.append(Dependence(span(first, count), reduce(or_, sources)))
            case Bytes(address):
                words += [Dependence(0, each) for each in sources]
                vital |= reduce(or_, (_sources(part, 0, part.width) for part in address.parts))
            case _:
                vital |= reduce(or_, sources)
    return Uses(tuple(words), vital & footprint(instruction, setting).reads)


def _sources(value: Expr, low: int, high: int) -> int:
    """Return the registers that the bits ``[low, high)`` of a value depend on."""
    low, high, args = max(low, 0), min(high, value.width), value.args
    if low >= high:
        return 0
    if value.op is Op.READ:
        return (
            span(SCC)
            if value.value == SCC
            else span(value.value + low // 32, (high - 1) // 32 - low // 32 + 1)
        )
    if value.op is Op.EXTRACT:
        return _sources(args[0], low + value.value, high + value.value)
    if value.op is Op.CONCAT:
        found = start = 0
        for part in args:
            found, start = found | _sources(part, low - start, high - start), start + part.width
        return found
    if value.op is Op.ZEXT or value.op in _BIT_BY_BIT:
        return reduce(or_, (_sources(part, low, high) for part in args))
    if value.op in _CARRY_UPWARDS:
        return reduce(or_, (_sources(part, 0, high) for part in args))
    if value.op is Op.SHL:
        return _sources(args[0], 0, high) | _sources(args[1], 0, 32)
    return reduce(or_, (_sources(part, 0, part.width) for part in args), 0)
