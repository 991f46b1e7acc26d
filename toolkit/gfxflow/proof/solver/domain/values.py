"""Places that hold 32 bits, and what is known of their contents.

These are named tuples because the solver hashes millions of them. Tuples compare by content
alone, so some carry a constant ``tag`` that tells them from their neighbours.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias, TypeGuard

from gfxflow.binary.records import signed
from gfxflow.machine.registers import REGISTER_COUNT, SCC, VGPR0
from gfxflow.proof.sites import Reason
from gfxflow.semantics.expressions import Op

WORD = 0xFFFF_FFFF
_LIMIT = Reason.TOO_MANY
BITWISE = (Op.AND, Op.OR, Op.XOR, Op.NOT)

# Parts of the wave's state that are tracked like scalar registers.
WAVE_MODE = REGISTER_COUNT  # VGPR banks, GPR indexing and VSKIP
ENTRY_EXEC = REGISTER_COUNT + 1  # exec as it was when the procedure was entered

# Lanes other than the constant ones, 0 to 63.
PICKED = -1  # the lane that a v_readfirstlane will pick, or that an instruction will read
ANY = -3  # any one lane
EACH = -2  # in an instruction's rules: the lane that is being written


class Lane(NamedTuple):
    """One lane of a vector register, or that lane's bit of the mask in a scalar register."""

    register: int
    lane: int


class Frame(NamedTuple):
    """What stack offsets count from: a buffer resource (none for flat scratch) and a base."""

    resource: tuple[Value, ...]
    base: Value


class FramePlace(NamedTuple):
    """A stack address, in bytes of one lane. `Slot` says why there are two offsets."""

    frame: Frame
    offsets: tuple[int, int]


class Slot(NamedTuple):
    """One lane of four bytes of stack.

    A buffer form's scalar offset is divided by the wave size. Where that is unknown the two
    offsets are those for wave32 and wave64; otherwise they are equal.
    """

    frame: Frame
    offsets: tuple[int, int]
    lane: int


Location: TypeAlias = int | Lane | Slot
Locations: TypeAlias = tuple[Location, ...]


class Low(NamedTuple):
    """The low half of the load base plus an offset, which is known modulo 2**32."""

    offset: int
    link: bool = False


class High(NamedTuple):
    """The high half of the load base plus an offset, which is known modulo 2**64."""

    offset: int
    tag: str = "high"


class Carry(NamedTuple):
    """The carry out of ``Low(low) + addend``; the borrow if the addend is negative."""

    low: int
    addend: int
    tag: str = "carry"


class Foreign(NamedTuple):
    """Half of an imported symbol's address, or with no name of outside code's return address."""

    name: str | None
    half: int


class Entry(NamedTuple):
    """What a location held on entry: to the procedure, or in a rule to the instruction."""

    location: Location


class Deferred(NamedTuple):
    """An operation on values that are known only in terms of an `Entry`."""

    op: str
    """An `Op` on words, or one of the solver's own in `arithmetic`."""
    arguments: tuple[Value, ...]
    size: int


class Unknown:
    """Any value. Unknowns are equal, so that a set keeps the blame of its first.

    Those that a limit has made are apart, since they may stand for an address that escapes.
    """

    __slots__ = ("blocker", "reason")

    def __init__(self, reason: Reason, blocker: int | None = None) -> None:
        self.reason = reason
        self.blocker = blocker  # an instruction's index

    def __eq__(self, other: object) -> bool:
        return type(other) is Unknown and (self.reason is _LIMIT) == (other.reason is _LIMIT)

    def __hash__(self) -> int:
        return 0x5EED

    def __repr__(self) -> str:
        return "Unknown"


Value: TypeAlias = int | Low | High | Carry | Foreign | Entry | Deferred | Unknown

Row: TypeAlias = tuple[Value, ...]
"""Values that several locations hold together, on one path."""


def deferred(op: str, *arguments: Value) -> Deferred:
    return Deferred(op, arguments, 1 + sum(a.size for a in arguments if type(a) is Deferred))


def inputs_of(value: Value) -> Iterator[Location]:
    """Yield the locations whose entry values a value is made from."""
    if type(value) is Entry:
        yield value.location
    elif type(value) is Deferred:
        for argument in value.arguments:
            yield from inputs_of(argument)


def is_symbolic(value: Value) -> bool:
    return type(value) is Entry or type(value) is Deferred


def is_lost(value: Value) -> bool:
    return type(value) is Unknown and value.reason is _LIMIT


def is_bitwise(value: Value) -> TypeGuard[Deferred]:
    return type(value) is Deferred and value.op in BITWISE


def is_sum(value: Value | None) -> TypeGuard[Deferred]:
    return type(value) is Deferred and value.op is Op.ADD


def is_load(value: Value) -> bool:
    return type(value) is Deferred and value.op is Op.LOAD


def is_lossless(value: Value) -> bool:
    """Whether a value is one of its inputs, perhaps plus a constant."""
    if type(value) is not Deferred:
        return True
    if value.op is Op.ADD:
        return type(value.arguments[0]) is Entry and type(value.arguments[1]) is int
    return value.op is Op.SELECT and Deferred not in map(type, value.arguments)


def is_flag(location: Location) -> bool:
    """Whether a location holds one bit, so that at worst it has two values."""
    return location == SCC or (type(location) is Lane and location.register < VGPR0)


def lane_of(location: Location) -> int | None:
    return None if isinstance(location, int) else location.lane


def paired_offset(low: Value, high: Value) -> int | None:
    """Return the link-time address that two halves name, if they belong together.

    >>> paired_offset(Low(0x100), High(0x1_0000_0100)), paired_offset(Low(0x100), High(0x200))
    (4294967552, None)
    """
    if type(low) is Low and type(high) is High and high.offset & WORD == low.offset:
        return high.offset
    return None


def halves_of(address: int, link: bool = False) -> tuple[Low, High]:
    return Low(address & WORD, link), High(signed(address, 64))
