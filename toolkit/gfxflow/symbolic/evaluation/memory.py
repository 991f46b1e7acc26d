"""The stack and global memory of one work-item."""

from __future__ import annotations

from typing import NamedTuple

from gfxflow.symbolic.algebra.concrete import ADDRESSES
from gfxflow.symbolic.algebra.normal import Normalizer, summands
from gfxflow.symbolic.algebra.terms import Term, Terms

MAX_STORES = 1024
MAX_OVERLAP_TESTS = 2000
"""How many pairs of a load and an earlier store that it may overlap are followed."""


class Undecided(Exception):
    """The code does something that terms do not describe. The message says what."""


class MemoryWrite(NamedTuple):
    address: Term
    size: int
    value: Term


class Stack:
    """Bytes at constant offsets from one base. A store through another base forgets them."""

    def __init__(self, terms: Terms, normal: Normalizer) -> None:
        self._terms, self._normal = terms, normal
        self._base: Term | None = None
        self._resource: list[Term] = []
        self._bytes: dict[int, tuple[Term, int]] = {}

    def split(self, address: Term) -> tuple[Term, int]:
        """Return the part of an address that is not constant, and the rest."""
        offset, parts = summands(self._normal.residue(address, 32))
        return self._terms.sum(0, parts), offset

    def forget(self) -> None:
        self._bytes.clear()

    def reach_through(self, resource: list[Term]) -> None:
        """Note the buffer resource of the next access. Another one has other bytes."""
        resource = list(map(self._normal, resource))
        if resource != self._resource:
            self._resource = resource
            self.forget()

    def store(self, address: Term, size: int, value: Term) -> None:
        base, offset = self.split(address)
        if base is not self._base:
            self._base = base
            self.forget()
        self._bytes.update((offset + n, (value, n)) for n in range(size))

    def load(self, address: Term, size: int) -> Term:
        base, offset = self.split(address)
        found = [self._bytes.get(offset + n) for n in range(size)] if base is self._base else []
        known = [byte for byte in found if byte is not None]
        if len(known) < size:
            value = self._terms.unknown("stack memory that the code has not written").low(8 * size)
            if not known and self._base in (None, base):
                self.store(address, size, value)
            return value
        first = known[0][0]
        if known == [(first, n) for n in range(size)]:
            return first.low(8 * size)
        pieces = [(value >> 8 * n).low(8) for value, n in known]
        return self._terms.sum(0, [(1 << 8 * n, piece) for n, piece in enumerate(pieces)])


class StoreHistory:
    """The stores so far. A load sees each earlier store that it may overlap."""

    def __init__(self, terms: Terms, normal: Normalizer) -> None:
        self._terms, self._normal = terms, normal
        self._tests = 0
        self.stores: list[MemoryWrite] = []
        self.is_known = True

    def store(self, address: Term, size: int, value: Term) -> None:
        if len(self.stores) >= MAX_STORES:
            raise Undecided(f"stores more than {MAX_STORES:,} words")
        store = MemoryWrite(self._normal.address(address), size, value.low(8 * size))
        self.stores = [earlier for earlier in self.stores if earlier[:2] != store[:2]]
        self.stores.append(store)

    def load(self, address: Term, size: int) -> Term:
        if not self.is_known:
            return self._terms.unknown("memory").low(8 * size)
        address = self._normal.address(address)
        value = self._terms.load(address, size)
        for store in self.stores:
            if (store.address, store.size) == (address, size):
                value = store.value
            elif not are_apart(address, size, store):
                value = self._overlay(address, size, value, store)
        return value

    def _overlay(self, address: Term, size: int, older: Term, store: MemoryWrite) -> Term:
        self._tests += 1
        if self._tests > MAX_OVERLAP_TESTS:
            raise Undecided("has too many loads after stores that they may overlap")
        pieces = []
        for n in range(size):
            distance = self._normal((address + n - store.address).low(64))
            stored = (store.value >> distance.low(2) * 8).low(8)
            piece = (distance - store.size).is_negative().select(stored, (older >> 8 * n).low(8))
            pieces.append((1 << 8 * n, piece))
        return self._terms.sum(0, pieces)


def are_apart(address: Term, size: int, store: MemoryWrite) -> bool:
    """Return whether an access is sure to miss a store. Both addresses are in normal form."""
    (offset, base), (other_offset, other_base) = summands(address), summands(store.address)
    distance = (offset - other_offset) % ADDRESSES
    return base == other_base and store.size <= distance <= ADDRESSES - size
