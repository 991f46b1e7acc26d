"""The object's data: what a load from it gives, and which code its tables point at."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property
from itertools import accumulate

from gfxflow.binary.elf.image import Image, Section, SymbolKind
from gfxflow.binary.elf.relocations import POINTER_SIZE
from gfxflow.proof.sites import Assumption
from gfxflow.proof.solver.domain.values import WORD, Foreign, Value, halves_of, paired_offset


class Memory:
    """``assume`` is told what the result of a load rests on."""

    def __init__(self, image: Image, assume: Callable[[int], None]) -> None:
        self._image, self._assume = image, assume
        self.code_read: set[int] = set()
        """The addresses of the words of code that have been loaded."""

    def load(self, low: Value, high: Value, index: Value, offset: Value) -> Value | None:
        """Return the word at an address plus an index and an offset, if it can never change."""
        base = paired_offset(low, high)
        # Targets differ on whether an index is signed.
        if base is None or type(index) is not int or type(offset) is not int or index >> 31:
            return None
        if (base | index | offset) % 4:  # a scalar load drops the low bits of each part
            return None
        address = base + index + offset
        section = self._image.section_at(address)
        if section is None or not section.read_only or self._image.is_opaque(address, 4):
            return None
        if section.executable:
            self.code_read.add(address)
        if self._is_in_variable(address):
            self._assume(Assumption.FIXED_SYMBOLS.value)
        for start in range(address - POINTER_SIZE + 1, address + 4):
            if (pointer := self._image.pointers.get(start)) is not None:
                half, rest = divmod(address - start, 4)
                if rest:
                    return None
                return (
                    Foreign(pointer, half)
                    if type(pointer) is str
                    else halves_of(int(pointer))[half]
                )
        word = section.data[address - section.address :][:4]
        return int.from_bytes(word, "little") if len(word) == 4 else None

    def _is_in_variable(self, address: int) -> bool:
        starts, ends = self._variables
        position = bisect_left(starts, address + 4)
        return position > 0 and ends[position - 1] > address

    @cached_property
    def _variables(self) -> tuple[list[int], list[int]]:
        """Where exported data starts, which the host can rewrite, and how far it has reached."""
        image = self._image
        descriptors = {kernel.descriptor_address for kernel in image.kernels}
        extents = [
            (s.address, s.address + s.size if s.size else section.address + section.size)
            for s in image.symbols
            if s.exported and s.address not in descriptors
            if (section := image.section_at(s.address)) is not None
            if s.kind is SymbolKind.OBJECT or not section.executable
        ]
        return [start for start, _ in extents], [*accumulate((end for _, end in extents), max)]

    @cached_property
    def replaceable_code(self) -> frozenset[int]:
        """The weak symbols of an object that is still to be linked."""
        symbols = self._image.symbols if self._image.relocatable else ()
        return frozenset(symbol.address for symbol in symbols if symbol.weak)

    def addresses_with_low_half(self, low: int) -> list[int]:
        """Return the addresses in the object, or just past a data section, that end in ``low``."""
        return [
            section.address + distance
            for section in self._image.sections
            if (distance := (low - section.address) & WORD)
            < section.size + (not section.executable)
        ]

    def code_exposed_by(self, address: int) -> list[int]:
        """Return the code that whoever holds an address can get to: it, or what it leads to.

        A pointer into data exposes its whole section, since nothing keeps it within a symbol.
        """
        found = []
        pending, seen = [address], set()
        while pending:
            address = pending.pop()
            if self._image.is_code(address):
                found.append(address)
            # A pointer just past a table still leads to it.
            section = self._image.section_at(address) or self._image.section_at(address - 1)
            if section is not None and not section.executable and section.address not in seen:
                seen.add(section.address)
                pending += self._pointers_in(section)
        return found

    def exposed_by_data(self) -> list[int]:
        """Return the code that can be found from outside through writable or exported data."""
        image = self._image
        untracked = [code for at in image.opaque_targets for code in self.code_exposed_by(at)]
        if not image.pointers:
            return untracked
        descriptors = {kernel.descriptor_address for kernel in image.kernels}
        exported = {
            section.address
            for symbol in image.symbols
            if symbol.exported
            and symbol.address not in descriptors
            and (section := image.section_at(symbol.address)) is not None
        }
        return untracked + [
            address
            for section in image.sections
            # Pointers among instructions are exposed too: nothing tracks who may read them.
            if not section.read_only or section.executable or section.address in exported
            for pointer in self._pointers_in(section)
            for address in self.code_exposed_by(pointer)
        ]

    @cached_property
    def _local_pointers(self) -> list[tuple[int, int]]:
        return sorted((at, to) for at, to in self._image.pointers.items() if isinstance(to, int))

    @property
    def has_pointers(self) -> bool:
        return bool(self._local_pointers)

    def _pointers_in(self, section: Section) -> list[int]:
        pointers = self._local_pointers
        start = bisect_left(pointers, (section.address,))
        stop = bisect_left(pointers, (section.address + section.size,))
        return [target for _, target in pointers[start:stop]]
