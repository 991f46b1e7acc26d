"""For which lanes a vector write holds.

A write reaches only the lanes that are active. So each word that may become exec has a set of
*facts*: that a write has reached all its lanes, or that it lies within another word. When exec is
restored from it, exactly the writes in that set hold for the active lanes.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache, reduce
from operator import or_

from gfxflow.machine.registers import EXEC_LO, REGISTER_COUNT, members
from gfxflow.semantics.expressions import Expr, Op

EVERY_FACT = -1
_WORD = 0xFFFFFFFF
_MOST_LANES = 24
"""Of the masks that are spilled to lanes, the latest are followed. There may be thousands."""


def fact(place: int, half: int = 0) -> int:
    """A vector has one for each half of a wave64, since a word may stand for either."""
    return 1 << 2 * place + half


class LaneSets:
    """Writes of other things are gathered, and applied to all masks when one is needed."""

    def __init__(self, facts: Mapping[int, int], halves: int) -> None:
        self._facts, self._halves = dict(facts), range(halves)
        self._vectors = self._scalars = 0
        self._regular = self._in_exec()

    def settled(self) -> dict[int, int]:
        vectors, stale = self._vectors, self._scalars | self._vectors * 3
        if stale:
            kept, low, high = ~stale, *(fact(EXEC_LO + n) * (n in self._halves) for n in (0, 1))
            for half in self._halves:
                self._facts[EXEC_LO + half] |= fact(EXEC_LO + half)
            for place, facts in self._facts.items():
                if vectors and (within := facts & (low | high)):
                    facts = facts & kept | vectors * (bool(within & low) + 2 * bool(within & high))
                    self._facts[place] = facts
                else:
                    self._facts[place] = facts & kept
            self._vectors = self._scalars = 0
        return self._facts

    def holds_for_exec(self, vector: int) -> bool:
        return bool(self._regular >> 2 * vector & 1)

    @property
    def of_exec(self) -> int:
        return self._regular

    def write_vectors(self, written: int, outdated: int) -> None:
        """Make some facts hold for the active lanes alone, and others for those as well."""
        before = dict(self.settled())
        self._vectors = written | outdated
        for place, facts in self.settled().items():
            self._facts[place] = facts | before[place] & ~(written * 3)
        self._regular |= written | outdated

    def write_vector(self, vector: int, in_all_lanes: bool = False) -> None:
        if in_all_lanes:
            for place in self.settled():
                self._facts[place] |= fact(vector, 0) | fact(vector, 1)
        else:
            self._vectors |= fact(vector)
        self._regular |= fact(vector)

    def forget(self, scalar: int) -> None:
        """It must not be exec."""
        self._facts.pop(scalar, None)
        self._scalars |= fact(scalar)

    def is_followed(self, value: Expr) -> bool:
        has_zero, sources = _sources(value)
        return has_zero or not self._facts.keys().isdisjoint(sources)

    def assign(self, words: Mapping[int, tuple[Expr, int]]) -> None:
        """Give each place one word of an expression, all at once."""
        known = self.settled()
        known |= {place: self._facts_of(*word) for place, word in words.items()}
        written = sum(map(fact, words))
        tests, concerned = _tests(tuple(words.items()))
        for place in _places_in(concerned & ~written) if concerned != EVERY_FACT else known:
            if place in known and place not in words:
                known[place] |= fact(place)
        for place, old in known.items():
            if old & concerned or concerned == EVERY_FACT:
                facts = old & ~written
                for new, needed in tests:
                    if old & needed == needed:
                        facts |= new
                known[place] = facts
        if max(words) >= REGISTER_COUNT:
            for place in [place for place in known if place >= REGISTER_COUNT][:-_MOST_LANES]:
                del known[place]
        self._regular = self._in_exec()

    def keeps_and_adds(self, words: Mapping[int, tuple[Expr, int]]) -> tuple[bool, bool]:
        """Return whether an assignment keeps all the lanes of exec, and whether it may add any."""
        known, keeps, adds = self.settled(), True, False
        for place in (EXEC_LO + half for half in self._halves):
            if place in words:
                facts = known[place] | fact(place)
                keeps &= any(facts & each == each for each in _ways_into(*words[place]))
                adds |= not self._facts_of(*words[place]) & fact(place)
        return keeps, adds

    def _in_exec(self) -> int:
        regular = EVERY_FACT
        for half in self._halves:
            regular &= self._facts.setdefault(EXEC_LO + half, 0) >> half
        return regular

    def _facts_of(self, value: Expr, word: int) -> int:
        match value.op:
            case Op.READ:
                return self._facts.get(value.value + word, 0) | fact(value.value + word)
            case Op.CONSTANT:
                return 0 if value.value >> 32 * word & _WORD else EVERY_FACT
            case Op.AND:
                return self._facts_of(value.args[0], word) | self._facts_of(value.args[1], word)
            case Op.OR | Op.XOR | Op.SELECT:
                return self._facts_of(value.args[-2], word) & self._facts_of(value.args[-1], word)
        return 0


@lru_cache(maxsize=1 << 12)
def _tests(words: tuple[tuple[int, tuple[Expr, int]], ...]) -> tuple[list[tuple[int, int]], int]:
    """Return each new fact with those that imply it, and all the facts that are concerned."""
    tests = [(fact(to), each) for to, word in words for each in _ways_into(*word)]
    facts = [*(fact(to) for to, _ in words), *(needed for _, needed in tests)]
    return tests, reduce(or_, facts) if all(facts) else EVERY_FACT


@lru_cache(maxsize=1 << 12)
def _sources(value: Expr) -> tuple[bool, list[int]]:
    """Return whether 0 is among its parts, and the first register of each read."""
    parts = list(value.parts())
    return any(p.constant == 0 for p in parts), [p.value for p in parts if p.op is Op.READ]


@lru_cache(maxsize=1 << 12)
def _places_in(facts: int) -> list[int]:
    return [each // 2 for each in members(facts)]


@lru_cache(maxsize=1 << 12)
def _ways_into(value: Expr, word: int) -> list[int]:
    """Return sets of facts, any of which shows that a mask lies within a word of a value."""
    match value.op:
        case Op.READ:
            return [fact(value.value + word)]
        case Op.CONSTANT:
            return [0] * (value.value >> 32 * word & _WORD == _WORD)
        case Op.AND | Op.SELECT:
            first, second = (_ways_into(each, word) for each in value.args[-2:])
            return [a | b for a in first for b in second]
        case Op.OR:
            return [way for each in value.args for way in _ways_into(each, word)]
    return []
