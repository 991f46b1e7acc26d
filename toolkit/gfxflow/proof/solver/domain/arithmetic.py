"""The operations that the analysis follows, on constants, halves of addresses and symbols."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from gfxflow.binary.records import signed
from gfxflow.proof.sites import Reason
from gfxflow.proof.solver.domain.memory import Memory
from gfxflow.proof.solver.domain.values import (
    WAVE_MODE,
    WORD,
    Carry,
    Deferred,
    Entry,
    High,
    Location,
    Low,
    Unknown,
    Value,
    deferred,
)
from gfxflow.semantics.expressions import Op
from gfxflow.semantics.folding import OPERATORS
from gfxflow.semantics.modes import Mode, ModeChange, When

MAX_EXPRESSION_SIZE = 24
MAX_INDEX_BITS = 8

NOT_FOLLOWED = Unknown(Reason.ARITHMETIC)
_TOO_LARGE = Unknown(Reason.TOO_MANY)

# The solver's own operations.
SIGN_OF_HIGH = "sext16"  # where the PC has 48 bits
KEPT = "kept"  # the stack's buffer resource after outside code: good only to tell frames apart
MODE_CHANGE = "mode"

_MODE_WIDTH = 16
_ON_CONSTANTS: Mapping[str, Callable[..., int]] = {
    **OPERATORS,
    SIGN_OF_HIGH: lambda _, a: signed(a, 16),
    MODE_CHANGE: lambda _, old, written, new, when: packed_mode(
        ModeChange(written, unpacked_mode(new), When(when)).apply(unpacked_mode(old))
    ),
}


def packed_mode(mode: Mode) -> int:
    return mode.value | mode.unknown << _MODE_WIDTH


def unpacked_mode(word: int) -> Mode:
    return Mode(*divmod(word, 1 << _MODE_WIDTH)[::-1])


def mode_after(change: ModeChange, any_mode: Mode) -> Value:
    """Return the rule for the mode, in an object that can set only the bits of ``any_mode``."""
    new = packed_mode(change.mode)
    if change.when is When.ALWAYS and not any_mode.unknown & ~change.written:
        return new
    return deferred(MODE_CHANGE, Entry(WAVE_MODE), change.written, new, change.when.value)


def _same_change(old: Value, *change: Value) -> Value | None:
    repeats = type(old) is Deferred and old.op == MODE_CHANGE and old.arguments[1:] == change
    return old if repeats else None


def _add(a: Value, b: Value) -> Value | None:
    if type(a) is int:
        a, b = b, a
    if type(b) is not int:
        return None
    if type(a) is Low:
        return Low((a.offset + b) & WORD, a.link)
    if type(a) is High:
        return High(signed(a.offset + (b << 32), 64))
    if type(a) is Deferred and a.op is Op.ADD and type(addend := a.arguments[1]) is int:
        a, b = a.arguments[0], (addend + b) & WORD
    if b == 0:
        return a
    return deferred(Op.ADD, a, b) if type(a) is Entry or type(a) is Deferred else None


def _sub(a: Value, b: Value) -> Value | None:
    return _add(a, -b & WORD) if type(b) is int else None


def _carry(a: Value, b: Value) -> Value | None:
    if type(a) is int:
        a, b = b, a
    if b == 0:
        return 0
    if type(a) is Carry and b == WORD:  # a carry that was saved, and is put back
        return a
    return Carry(a.offset, b) if type(a) is Low and type(b) is int else None


def _borrow(a: Value, b: Value) -> Value | None:
    if b == 0:
        return 0
    return Carry(a.offset, -b) if type(a) is Low and type(b) is int else None


def _add_high(high: Value, upper: Value, carry: Value, sign: int) -> Value | None:
    if type(high) is not High or type(upper) is not int:
        return None
    if type(carry) is int:
        return High(signed(high.offset + (sign * (upper + carry) << 32), 64))
    # The carry has to come from this very address, and from an operation of the same sign.
    if type(carry) is Carry and carry.low == high.offset & WORD and carry.addend * sign > 0:
        return High(signed(high.offset + (sign * upper << 32) + carry.addend, 64))
    return None


def _addc(a: Value, b: Value, carry: Value) -> Value | None:
    return _add_high(b, a, carry, 1) if type(a) is int else _add_high(a, b, carry, 1)


def _select(flag: Value, a: Value, b: Value) -> Value | None:
    if type(flag) is int:
        return a if flag else b
    return flag if type(flag) is Carry and (a, b) == (1, 0) else None


def _absorbing(zero: int) -> Callable[[Value, Value], Value | None]:
    def shortcut(a: Value, b: Value) -> Value | None:
        if zero in (a, b):
            return zero
        return a if b == zero ^ WORD else b if a == zero ^ WORD else None

    return shortcut


_SHORTCUTS: dict[str, Callable[..., Value | None]] = {
    Op.ADD: _add,
    Op.SUB: _sub,
    Op.CARRY: _carry,
    Op.BORROW: _borrow,
    Op.ADDC: _addc,
    Op.SUBB: lambda a, b, borrow: _add_high(a, b, borrow, -1),
    Op.AND: _absorbing(0),
    Op.OR: _absorbing(WORD),
    # Addresses have 48 bits, so extending the high half's sign names the same place.
    SIGN_OF_HIGH: lambda a: a if type(a) is High else None,
    MODE_CHANGE: _same_change,
    Op.SELECT: _select,
}


def compute(op: str, arguments: Sequence[Value], memory: Memory | None = None) -> Value:
    """Apply an operation, or defer it if an argument is still a symbol.

    >>> compute(Op.ADDC, [High(0x10), 0, compute(Op.CARRY, [Low(0x10), 8])])
    High(offset=24, tag='high')
    >>> compute(Op.ADD, [compute(Op.ADD, [Entry(32), 16]), -16 & WORD])
    Entry(location=32)
    """
    kinds = set(map(type, arguments))
    if len(kinds) == 1 and int in kinds and op in _ON_CONSTANTS:
        return _ON_CONSTANTS[op](32, *arguments) & WORD
    if op in _SHORTCUTS and (result := _SHORTCUTS[op](*arguments)) is not None:
        return result
    if op is Op.LOAD and Unknown in map(type, arguments[:2]):
        return Unknown(Reason.MEMORY, _blamed_load(arguments))
    if Unknown in kinds:
        return next(a for a in arguments if type(a) is Unknown)
    if op == KEPT:
        only = arguments[0]
        return only if type(only) is Deferred and only.op == op else deferred(op, only)
    if Entry in kinds or Deferred in kinds:
        symbol = deferred(op, *arguments)
        return symbol if symbol.size <= MAX_EXPRESSION_SIZE else _TOO_LARGE
    if op is Op.LOAD and memory is not None:
        word = memory.load(*arguments[:4])
        return Unknown(Reason.MEMORY, _blamed_load(arguments)) if word is None else word
    return NOT_FOLLOWED


def _blamed_load(arguments: Sequence[Value]) -> int | None:
    """A load's arguments are two halves, an index, an offset and, once known, its place."""
    return next((place for place in arguments[4:] if type(place) is int), None)


def substitute(value: Value, known: Mapping[Location, Value], memory: Memory | None) -> Value:
    """Replace each `Entry` in a value by what its location is known to hold."""
    if type(value) is Entry:
        return known[value.location]
    if type(value) is Deferred:
        return compute(value.op, [substitute(a, known, memory) for a in value.arguments], memory)
    return value


def _submasks(mask: int) -> list[int]:
    found = [0]
    for bit in range(32):
        if mask >> bit & 1:
            found += [value | 1 << bit for value in found]
    return found


BOUNDING = frozenset({Op.AND, Op.SHR, Op.UMIN})


def bounded_results(op: str, arguments: Sequence[Value]) -> Sequence[int] | None:
    """Return all that an operation can give whatever its other operand is, if that is little.

    >>> bounded_results(Op.AND, [NOT_FOLLOWED, 0b1010])
    [0, 2, 8, 10]
    """
    constants = [a for a in arguments if type(a) is int]
    last = arguments[-1]
    if op is Op.AND and constants and constants[0].bit_count() <= MAX_INDEX_BITS:
        return _submasks(constants[0])
    if op is Op.UMIN and constants and constants[0] < 1 << MAX_INDEX_BITS:
        return range(constants[0] + 1)
    if op is Op.SHR and type(last) is int:
        width = 32 - (last & 31)
        return range(1 << width) if width <= MAX_INDEX_BITS else None
    return None
