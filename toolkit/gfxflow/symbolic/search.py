"""The search for inputs on which two functions' results differ."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from gfxflow.symbolic.algebra.concrete import ADDRESSES, TermValues
from gfxflow.symbolic.algebra.terms import WORD, Term, TermOp, Trait, parts_of
from gfxflow.symbolic.evaluation.memory import MemoryWrite

NOT_EVALUATED = Trait.OPAQUE | Trait.UNINTERPRETED | Trait.PRIVATE
_TRIALS = 96
_MAX_STEPS = 200_000
_HEAP = 0x7F00_0000_0000
_CORNERS = (0, 1, 2, 31, 32, 2**31 - 1, 2**31, WORD - 1, WORD)


@dataclass(frozen=True)
class Results:
    """What one function leaves: its stores in order, and some registers by name."""

    stores: Sequence[MemoryWrite]
    registers: Mapping[str, Term]


class Mismatch(NamedTuple):
    """A result that differs on the inputs of ``run``; ``None`` where a build stores nothing."""

    run: TermValues
    place: str | MemoryWrite
    terms: tuple[Term | None, Term | None]
    values: tuple[int | None, int | None]


class Search:
    """Runs two functions' terms on chosen inputs.

    What an address is made of is kept ordinary: pointers aligned and apart, indices small. A
    compiler may assume as much, so a difference that needs more is no miscompile.
    """

    def __init__(self, first: Results, second: Results) -> None:
        self._sides = first, second
        stores = [*first.stores, *second.stores]
        self._has_memory = all(_is_exact(store.address) for store in stores)
        addresses = [store.address for store in stores if self._has_memory]
        values = [store.value for store in stores if self._has_memory]
        values += [*first.registers.values(), *second.registers.values()]
        self._parts = parts_of([*addresses, *filter(_is_exact, values)])
        addresses += [part.args[0] for part in self._parts if part.op is TermOp.LOAD]
        self._free = [part for part in self._parts if part.op in (TermOp.INPUT, TermOp.LOAD)]
        self._placing = [
            part for part in parts_of(addresses) if part.op in (TermOp.INPUT, TermOp.LOAD)
        ]
        self._constants = [p.least & WORD for p in self._parts if p.op is TermOp.CONSTANT]
        self._constants += [abs(p.value[0]) & WORD for p in self._parts if p.op is TermOp.SUM]

    def ordinary_places(self, random: Random) -> dict[Term, int]:
        """Return values for all that goes into an address."""
        chosen = {}
        for position, term in enumerate(self._placing, 1):
            if term.most > WORD:
                chosen[term] = _HEAP + (position << 32)
            elif term.most == WORD:
                chosen[term] = position * 0x100 + 16 * random.randrange(16)
            else:
                chosen[term] = random.randint(0, term.most)
        return chosen

    def random_mismatch(self) -> Mismatch | None:
        """Try seeded inputs; the bits of one random word are as many rows of a truth table."""
        random = Random(0)
        for trial in range(min(_TRIALS, 1 + _MAX_STEPS // max(len(self._parts), 1))):
            chosen = {term: self._draw(random, term, plain=trial % 3 != 2) for term in self._free}
            if (found := self.mismatch(chosen | self.ordinary_places(random))) is not None:
                return found
        return None

    def mismatch(self, chosen: dict[Term, int]) -> Mismatch | None:
        """Return a difference on the given inputs, made as plain as will still show it."""
        found = self._compare(chosen)
        if found is None or len(self._free) * len(self._parts) > _MAX_STEPS:
            return found
        placing = set(self._placing)
        movable = [term for term in self._free if term not in placing or term.most < WORD]
        for simpler in _one_bit_versions(found, chosen, movable):
            if (again := self._compare(simpler)) is not None:
                chosen, found = simpler, again
        for term in movable:
            for plain in (0, 1):
                if plain < chosen.get(term, 0) and (again := self._compare(chosen | {term: plain})):
                    chosen, found = chosen | {term: plain}, again
        return found

    def _draw(self, random: Random, term: Term, *, plain: bool) -> int:
        if plain or random.random() < 0.2:
            return random.randint(0, term.most)
        return min(random.choice([*_CORNERS, *self._constants]), term.most)

    def _compare(self, chosen: dict[Term, int]) -> Mismatch | None:
        run = TermValues(self._parts, lambda term: chosen.get(term, 0))
        first, second = self._sides
        for name, left in first.registers.items():
            right = second.registers[name]
            values = run.values.get(left), run.values.get(right)
            if None not in values and values[0] != values[1]:
                return Mismatch(run, name, (left, right), values)
        if not self._has_memory:
            return None
        images = _stored_bytes(run, first.stores), _stored_bytes(run, second.stores)
        for store in (*first.stores, *second.stores):
            start = run.values[store.address]
            window = [(start + n) % ADDRESSES for n in range(store.size)]
            if any(_bytes_differ(run, images, address) for address in window):
                (left_term, left_value), (right_term, right_value) = (
                    _stored_at(image, window) for image in images
                )
                return Mismatch(run, store, (left_term, right_term), (left_value, right_value))
        return None


_Image = dict[int, tuple[MemoryWrite, int | None]]


def _is_exact(term: Term) -> bool:
    return not term.traits & NOT_EVALUATED


def _stored_bytes(run: TermValues, stores: Sequence[MemoryWrite]) -> _Image:
    image: _Image = {}
    for store in stores:
        start, value = run.values[store.address], run.values.get(store.value)
        for n in range(store.size):
            image[(start + n) % ADDRESSES] = store, None if value is None else value >> 8 * n & 0xFF
    return image


def _bytes_differ(run: TermValues, images: tuple[_Image, _Image], address: int) -> bool:
    # A byte that no load has read may have held anything, and so something else than is stored.
    before = run.memory.get(address, -1)
    left, right = (image[address][1] if address in image else before for image in images)
    return left is not None and right is not None and left != right


def _stored_at(image: _Image, window: Sequence[int]) -> tuple[Term | None, int | None]:
    found = [image[address] for address in window if address in image]
    known = [byte for _, byte in found if byte is not None]
    if len(known) < len(window):
        return None, None
    whole = len({store for store, _ in found}) == 1 and found[0][0].size == len(window)
    return found[0][0].value if whole else None, int.from_bytes(bytes(known), "little")


def _one_bit_versions(
    found: Mismatch, chosen: dict[Term, int], movable: Sequence[Term]
) -> Iterator[dict[Term, int]]:
    """Yield the inputs cut down to the lowest bit that differs: one row of a truth table."""
    left, right = found.values
    if left is not None and right is not None:
        shift = ((left ^ right) & -(left ^ right)).bit_length() - 1
        yield chosen | {term: chosen.get(term, 0) >> shift & 1 for term in movable}
