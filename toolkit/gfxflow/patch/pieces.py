"""Machine code that has no address yet."""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from typing import NamedTuple

from gfxflow.isa.emitting.words import WORD

COUNTER_SIZE = 8


class Pointer(NamedTuple):
    """The literal at an offset is to hold the distance from the offset ``base`` to a place."""

    literal: int
    base: int
    place: int
    """An address, or the number of a counter."""
    is_counter: bool = False


@dataclass(slots=True)
class CodePiece:
    data: bytearray = field(default_factory=bytearray)
    exits: list[tuple[int, int]] = field(default_factory=list)
    """The offset of each branch that is still to be aimed, and the instruction that it is for."""
    pointers: list[Pointer] = field(default_factory=list)
    origins: list[tuple[int, int]] = field(default_factory=list)
    """From each of these offsets on, the code stands for an instruction of the original."""
    landings: list[int] = field(default_factory=list)
    """The offsets that calls return to."""
    falls_through: bool = True

    @property
    def size(self) -> int:
        return len(self.data)

    def add(self, data: bytes | bytearray | memoryview) -> None:
        self.data += data

    def add_exit(self, branch: bytes | memoryview, target: int) -> None:
        self.exits.append((self.size, target))
        self.add(branch)

    def add_literal(self, base: int, place: int) -> None:
        self.pointers.append(Pointer(self.size, base, place))
        self.add(bytes(WORD))

    def extend(self, other: CodePiece) -> None:
        shift = self.size
        if other.exits or other.origins or other.landings:
            self.exits += [(offset + shift, target) for offset, target in other.exits]
            self.origins += [(offset + shift, at) for offset, at in other.origins]
            self.landings += [offset + shift for offset in other.landings]
        self.pointers += [Pointer(a + shift, b + shift, c, d) for a, b, c, d in other.pointers]
        self.falls_through = other.falls_through
        self.add(other.data)

    def fill_pointers(self, address: int, counters: int) -> None:
        for literal, base, place, is_counter in self.pointers:
            distance = (counters + COUNTER_SIZE * place if is_counter else place) - address - base
            struct.pack_into("<i", self.data, literal, distance)
