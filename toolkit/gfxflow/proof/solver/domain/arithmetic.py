"""The operations that the analysis follows, on constants, halves of addresses and symbols."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from gfxflow.binary.records import signed
from gfxflow.proof.sites import Reason
from gfxflow.proof.solver.domain.values import (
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

if TYPE_CHECKING:
    from gfxflow.proof.solver.domain.memory import Memory

MAX_EXPRESSION_SIZE = 24
MAX_INDEX_BITS = 8

NOT_FOLLOWED = Unknown(Reason.ARITHMETIC)
_TOO_LARGE = Unknown(Reason.TOO_MANY)

ON_CONSTANTS: dict[str, Callable[..., int]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "carry": lambda a, b: (a + b) >> 32,
    "borrow": lambda a, b: int(a < b),
    "addc": lambda a, b, carry: a + b + carry,
    "subb": lambda a, b, borrow: a - b - borrow,
    "mul": lambda a, b: a * b,
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "not": lambda a: ~a,
    "shl": lambda a, n: a << (n & 31),
    "shr": lambda a, n: a >> (n & 31),
    "sar": lambda a, n: signed(a) >> (n & 31),
    "shl64_low": lambda low, n: low << (n & 63),
    "shl64_high": lambda low, high, n: ((high << 32 | low) << (n & 63)) >> 32,
    "field": lambda a, start, width: (a >> (start & 31)) & ((1 << width) - 1),
    "min": min,
    "sext16": lambda a: signed(a, 16),
    "select": lambda flag, a, b: a if flag else b,
}


def _add(a: Value, b: Value) -> Value | None:
    if type(a) is int:
        a, b = b, a
    if type(b) is not int:
        return None
    if type(a) is Low:
        return Low((a.offset + b) & WORD, a.link)
    if type(a) is High:
        return High(signed(a.offset + (b << 32), 48))
    if type(a) is Deferred and a.op == "add" and type(addend := a.arguments[1]) is int:
        a, b = a.arguments[0], (addend + b) & WORD
    if b == 0:
        return a
    return deferred("add", a, b) if type(a) is Entry or type(a) is Deferred else None


def _sub(a: Value, b: Value) -> Value | None:
    return _add(a, -b & WORD) if type(b) is int else None


def _carry(a: Value, b: Value) -> Value | None:
    if type(a) is int:
        a, b = b, a
    if b == 0:
        return 0
    return Carry(a.offset, b) if type(a) is Low and type(b) is int else None


def _borrow(a: Value, b: Value) -> Value | None:
    if b == 0:
        return 0
    return Carry(a.offset, -b) if type(a) is Low and type(b) is int else None


def _add_high(high: Value, upper: Value, carry: Value, sign: int) -> Value | None:
    if type(high) is not High or type(upper) is not int:
        return None
    if type(carry) is int:
        return High(signed(high.offset + (sign * (upper + carry) << 32), 48))
    # The carry has to come from this very address, and from an operation of the same sign.
    if type(carry) is Carry and carry.low == high.offset & WORD and carry.addend * sign > 0:
        return High(signed(high.offset + (sign * upper << 32) + carry.addend, 48))
    return None


def _addc(a: Value, b: Value, carry: Value) -> Value | None:
    return _add_high(b, a, carry, 1) if type(a) is int else _add_high(a, b, carry, 1)


def _absorbing(zero: int) -> Callable[[Value, Value], Value | None]:
    def shortcut(a: Value, b: Value) -> Value | None:
        if zero in (a, b):
            return zero
        return a if b == zero ^ WORD else b if a == zero ^ WORD else None

    return shortcut


_SHORTCUTS: dict[str, Callable[..., Value | None]] = {
    "add": _add,
    "sub": _sub,
    "carry": _carry,
    "borrow": _borrow,
    "addc": _addc,
    "subb": lambda a, b, borrow: _add_high(a, b, borrow, -1),
    "and": _absorbing(0),
    "or": _absorbing(WORD),
    # Addresses have 48 bits, so extending the high half's sign names the same place.
    "sext16": lambda a: a if type(a) is High else None,
    "select": lambda flag, a, b: (a if flag else b) if type(flag) is int else None,
}


def compute(op: str, arguments: Sequence[Value], memory: Memory | None = None) -> Value:
    """Apply an operation, or defer it if an argument is still a symbol.

    >>> compute("addc", [High(0x10), 0, compute("carry", [Low(0x10), 8])])
    High(offset=24, tag='high')
    >>> compute("add", [compute("add", [Entry(32), 16]), -16 & WORD])
    Entry(location=32)
    """
    kinds = set(map(type, arguments))
    if len(kinds) == 1 and int in kinds and op in ON_CONSTANTS:
        return ON_CONSTANTS[op](*arguments) & WORD
    if op in _SHORTCUTS and (result := _SHORTCUTS[op](*arguments)) is not None:
        return result
    if op == "load" and Unknown in map(type, arguments[:2]):
        return Unknown(Reason.MEMORY, _blamed_load(arguments))
    if Unknown in kinds:
        return next(a for a in arguments if type(a) is Unknown)
    if op == "kept":
        only = arguments[0]
        return only if type(only) is Deferred and only.op == op else deferred(op, only)
    if Entry in kinds or Deferred in kinds:
        symbol = deferred(op, *arguments)
        return symbol if symbol.size <= MAX_EXPRESSION_SIZE else _TOO_LARGE
    if op == "load" and memory is not None:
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


BOUNDING = frozenset({"and", "shr", "field", "min"})


def bounded_results(op: str, arguments: Sequence[Value]) -> Sequence[int] | None:
    """Return all that an operation can give whatever its other operand is, if that is little.

    >>> bounded_results("and", [NOT_FOLLOWED, 0b1010])
    [0, 2, 8, 10]
    """
    constants = [a for a in arguments if type(a) is int]
    last = arguments[-1]
    if op == "and" and constants and constants[0].bit_count() <= MAX_INDEX_BITS:
        return _submasks(constants[0])
    if op == "min" and constants and constants[0] < 1 << MAX_INDEX_BITS:
        return range(constants[0] + 1)
    if op in ("shr", "field") and type(last) is int:
        width = last if op == "field" else 32 - (last & 31)
        return range(1 << width) if width <= MAX_INDEX_BITS else None
    return None
