"""Values as terms over registers and stack slots, and how a term is carried back over a write."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import reduce
from itertools import product
from operator import and_, or_, xor
from typing import NamedTuple, TypeAlias

from gfxflow.binary.records import signed

WORD = 0xFFFFFFFF
NO_LANE = NO_BASE = -1
MOST_OPERATIONS = 24
MOST_GUARD_BITS = 10


class Mark(Enum):
    UNKNOWN = "unknown"
    """These rules do not follow the value. Better ones might."""
    ARBITRARY = "arbitrary"
    """No analysis can bound it: outside code chooses it, or it is no address."""
    GUARDED = "guarded"
    """Stands beside values that depend on a bit of exec or SCC."""

    def __str__(self) -> str:
        return self.value


class Register(NamedTuple):
    number: int
    lane: int = NO_LANE


@dataclass(frozen=True, slots=True)
class StackWord:
    """A lane's word of stack at ``align(base + bias) + offset``; with no lane, all that is below.

    ``base`` is a register as the procedure was given it. A lane's byte is ``scale`` of its units.
    """

    base: int
    bias: int
    alignment: int
    offset: int
    scale: int
    lane: int = NO_LANE

    def least_distance_to(self, other: StackWord) -> int:
        """Return how far above this slot another with the same base starts, at least."""
        if (self.bias, self.alignment) == (other.bias, other.alignment):
            return other.offset - self.offset
        return other.bias + other.offset - (other.alignment - 1) - self.bias - self.offset


@dataclass(frozen=True, slots=True)
class Half:
    """32 bits of an address, wherever the object is loaded, or of an imported symbol."""

    place: int | str
    high: bool


@dataclass(frozen=True, slots=True)
class Apply:
    op: str
    arguments: tuple[Term, ...]


Location: TypeAlias = Register | StackWord
Term: TypeAlias = int | Mark | Location | Half | Apply
Loader: TypeAlias = Callable[[int], Term]


class Bit(NamedTuple):
    """The condition that one bit of a location is set, or clear."""

    word: Location
    position: int
    is_set: bool = True


@dataclass(frozen=True, slots=True)
class Either:
    condition: Bit
    then: Term
    otherwise: Term


Guard: TypeAlias = frozenset[Bit]


@dataclass(frozen=True, slots=True)
class Sought:
    """Some words at a point of the code, on those runs on which every bit of the guard holds."""

    words: tuple[Term, ...]
    guard: Guard = frozenset()

    @property
    def locations(self) -> list[Location]:
        found = [part for word in self.words for part in _parts(word) if isinstance(part, Location)]
        return list(dict.fromkeys(found + [bit.word for bit in self.guard]))

    def before(self, writes: Mapping[Location, Term | Either], load: Loader) -> list[Sought]:
        """Return the same words in terms of what held before some writes, a case for each guard.

        >>> s4, s5 = Register(4), Register(5)
        >>> (case,) = Sought((fold("add", s4, 8),)).before({s4: fold("sub", s5, 8)}, int)
        >>> case.words == (s5,)
        True
        """
        choices = [new for new in writes.values() if isinstance(new, Either)]
        conditions = list(dict.fromkeys(choice.condition for choice in choices))
        changed = [bit for bit in self.guard if bit.word in writes]
        cases = []
        for outcomes in product((True, False), repeat=len(conditions)):
            holds = dict(zip(conditions, outcomes, strict=True))
            chosen = {
                place: (new.then if holds[new.condition] else new.otherwise)
                if isinstance(new, Either)
                else new
                for place, new in writes.items()
            }
            words = tuple(_substitute(word, chosen, load) for word in self.words)
            needs = [_guards(bit.word, bit.position, value) for bit, value in holds.items()]
            needs += [_guards(chosen[bit.word], bit.position, bit.is_set) for bit in changed]
            for guard in reduce(_both, needs, [self.guard.difference(changed)]):
                cases.append(
                    Sought(
                        (Mark.UNKNOWN,) if Mark.UNKNOWN in words else words,
                        guard if len(guard) <= MOST_GUARD_BITS else frozenset(),
                    )
                )
        return list(dict.fromkeys(cases))


def halves(place: int | str) -> tuple[Half, Half]:
    if isinstance(place, str):
        return Half(place, False), Half(place, True)
    return Half(place & WORD, False), Half(signed(place & (1 << 64) - 1, 64), True)


def place_of(low: Term, high: Term) -> int | str | None:
    """Return what two words point at, if they are the halves of one address that is near."""
    if not isinstance(high, Half) or (low, high) != halves(high.place):
        return None
    return high.place if isinstance(high.place, str) or abs(high.place) >> 47 == 0 else None


_ON_CONSTANTS: dict[str, Callable[..., int]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "carry": lambda a, b: a + b > WORD,
    "borrow": lambda a, b: a < b,
    "addc": lambda a, b, carry: a + b + carry,
    "subb": lambda a, b, borrow: a - b - borrow,
    "abs": lambda a: abs(signed(a)),
    "sext": lambda a: signed(a & 0xFFFF, 16),
    "and": and_,
    "or": or_,
    "xor": xor,
    "eq": lambda a, b: a == b,
    "lg": lambda a, b: a != b,
    "lt_u32": lambda a, b: a < b,
    "le_u32": lambda a, b: a <= b,
    "lt_i32": lambda a, b: signed(a) < signed(b),
    "le_i32": lambda a, b: signed(a) <= signed(b),
}
_BITWISE = ("and", "or", "xor")
_HIDING_NOTHING = ("add", "eq", "lg", "lt_u32", "le_u32", "lt_i32", "le_i32", "load")


def fold(op: str, *arguments: Term) -> Term:
    """Return an operation on terms in its simplest form.

    The high half of an address moves only together with the carry out of its own low half:

    >>> low, high = halves(0x1000)
    >>> place_of(fold("add", low, 8), fold("addc", high, 0, fold("carry", low, 8)))
    4104
    >>> place_of(fold("add", low, 8), high) is None
    True
    """
    if op in _ON_CONSTANTS and all(isinstance(argument, int) for argument in arguments):
        return _ON_CONSTANTS[op](*arguments) & WORD
    if Mark.UNKNOWN in arguments and op not in _BITWISE:
        return Mark.UNKNOWN
    if Mark.ARBITRARY in arguments and op in _HIDING_NOTHING:
        return Mark.ARBITRARY
    match op, arguments:
        case "add" | "carry" | "addc", (int(number), other, *rest) if not isinstance(other, int):
            return fold(op, other, number, *rest)
        case "sub", (term, int(step)):
            return fold("add", term, -step & WORD)
        case "add", (term, 0):
            return term
        case "add", (Apply("add", (term, int(first))), int(step)):
            return fold("add", term, first + step & WORD)
        case "add", (Half(int(address), False), int(step)):
            return halves(address + step)[0]
        case "addc" | "subb", (Half(int(address), True), int(far), Apply(flag, (low, int(near)))):
            if low == halves(address)[0] and flag == ("carry" if op == "addc" else "borrow"):
                return halves(address + (far << 32 | near) * (1 if op == "addc" else -1))[1]
        case "xor", (Register() as one, other) if one == other:
            return 0
        case "sext", (Half(_, True) as high,):
            return high
    applied = Apply(op, arguments)
    size = sum(isinstance(part, Apply) for part in _parts(applied))
    return applied if size <= MOST_OPERATIONS else Mark.UNKNOWN


def _parts(term: Term) -> Iterator[Term]:
    yield term
    if isinstance(term, Apply):
        for argument in term.arguments:
            yield from _parts(argument)


def _substitute(term: Term, values: Mapping[Location, Term], load: Loader) -> Term:
    if not isinstance(term, Apply):
        return values.get(term, term) if isinstance(term, Location) else term
    match folded := fold(term.op, *(_substitute(part, values, load) for part in term.arguments)):
        case Apply("load", (low, high, int(offset))) if isinstance(at := place_of(low, high), int):
            return load(at + offset)
    return folded


_ALWAYS: list[Guard] = [frozenset()]


def _guards(word: Term, position: int, is_set: bool) -> list[Guard]:
    """Return guards on locations, one of which holds whenever a term's bit is as stated."""
    match word:
        case int():
            return _ALWAYS if bool(word >> position & 1) == is_set else []
        case Register() | StackWord():
            return [frozenset([Bit(word, position, is_set)])]
        case Apply("xor", (a, b)):
            return [
                guard
                for first in (True, False)
                for guard in _both(
                    _guards(a, position, first), _guards(b, position, first != is_set)
                )
            ]
        case Apply("and" | "or" as op, (a, b)):
            left, right = _guards(a, position, is_set), _guards(b, position, is_set)
            return _both(left, right) if is_set == (op == "and") else left + right
    return _ALWAYS


def _both(left: list[Guard], right: list[Guard]) -> list[Guard]:
    """Pair the guards that can hold together, but for those that a weaker one covers."""
    if right is _ALWAYS:
        return left
    joined = [
        one | other
        for one, other in product(left, right)
        if not any(Bit(bit.word, bit.position, not bit.is_set) in one for bit in other)
    ]
    return [guard for guard in joined if not any(weaker < guard for weaker in joined)]
