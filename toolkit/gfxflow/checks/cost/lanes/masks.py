"""For which lanes a pattern holds.

A vector write gives its pattern only to the lanes that are active. So each word that may become
exec has a set of *facts*: that its lanes hold a vector's pattern, or that it lies within another
word. When exec is restored from it, exactly the vectors in that set are still regular.
"""

from __future__ import annotations

from collections.abc import Mapping

from gfxflow.machine.registers import EXEC_LO
from gfxflow.semantics.expressions import Expr, Op

EVERY_FACT = -1
_WORD = 0xFFFFFFFF


def fact(place: int, half: int = 0) -> int:
    """A vector has one for each half of a wave64, since a word may stand for either."""
    return 1 << 2 * place + half


class Masks:
    """Writes of other things are gathered, and applied to all masks when one is needed."""

    def __init__(self, facts: Mapping[int, int], halves: int) -> None:
        self._facts, self._halves = dict(facts), range(halves)
        self._vectors = self._scalars = 0
        self._regular = self._in_exec()

    def settled(self) -> dict[int, int]:
        vectors, stale = self._vectors, self._scalars | self._vectors * 3
        if stale:
            for place, facts in self._facts.items():
                kept = facts & ~stale
                for half in self._halves:
                    if (facts & ~self._scalars | fact(place)) & fact(EXEC_LO + half):
                        kept |= vectors << half
                self._facts[place] = kept
            self._vectors = self._scalars = 0
        return self._facts

    def holds_for_exec(self, vector: int) -> bool:
        return bool(self._regular >> 2 * vector & 1)

    def write_vector(self, vector: int) -> None:
        self._vectors |= fact(vector)
        self._regular |= fact(vector)

    def forget(self, scalar: int) -> None:
        """It must not be exec."""
        self._facts.pop(scalar, None)
        self._scalars |= fact(scalar)

    def is_followed(self, value: Expr) -> bool:
        return any(
            part.constant == 0 or (part.op is Op.READ and part.value in self._facts)
            for part in value.parts()
        )

    def assign(self, words: Mapping[int, tuple[Expr, int]]) -> None:
        """Give each place one word of an expression, all at once."""
        known = self.settled()
        facts = {place: each | fact(place) for place, each in known.items() if place not in words}
        facts |= {place: self._facts_of(*word) for place, word in words.items()}
        written = sum(map(fact, words))
        for place, old in facts.items():
            within = sum(fact(to) for to, word in words.items() if _contains(*word, old))
            known[place] = old & ~written | within
        self._regular = self._in_exec()

    def keeps_and_adds(self, words: Mapping[int, tuple[Expr, int]]) -> tuple[bool, bool]:
        """Return whether an assignment keeps all the lanes of exec, and whether it may add any."""
        known, keeps, adds = self.settled(), True, False
        for place in (EXEC_LO + half for half in self._halves):
            if place in words:
                keeps &= _contains(*words[place], known[place] | fact(place))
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


def _contains(value: Expr, word: int, facts: int) -> bool:
    """Whether a mask with these facts lies within a word of a value."""
    match value.op:
        case Op.READ:
            return bool(facts & fact(value.value + word))
        case Op.CONSTANT:
            return bool(value.value >> 32 * word & _WORD == _WORD)
        case Op.AND | Op.SELECT:
            return all(_contains(each, word, facts) for each in value.args[-2:])
        case Op.OR:
            return any(_contains(each, word, facts) for each in value.args)
    return False
