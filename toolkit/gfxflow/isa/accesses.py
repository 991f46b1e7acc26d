"""The registers that a run of instructions reads and writes, as columns."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntFlag, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxflow.isa.encodings import WAVE_SIZES, Encodings
from gfxflow.isa.instruction import AccessKind
from gfxflow.isa.tables.fields import CACHED_ENCODINGS, Ints, Lists
from gfxflow.isa.tables.loading import Generation
from gfxflow.machine.registers import AGPR0, SGPR_COUNT, TTMP0, TTMP_COUNT, VGPR0

NO_BANK = -1


class Port(IntFlag):
    """Which of an instruction's operands an access is of."""

    IMPLICIT = auto()
    DESTINATION = auto()  # of a read: the old value, which is passed on
    A = auto()  # the first source
    B = auto()
    C = auto()  # the third source, or an accumulator
    DATA = auto()
    OTHER = auto()  # an address, or a further source


_PORTS = {"dst": Port.DESTINATION, "sdst": Port.DESTINATION, "data": Port.DATA, "data1": Port.DATA}
_PORTS |= {"src0": Port.A, "src1": Port.B, "src2": Port.C}


def _port(roles: Sequence[str]) -> Port:
    if len(roles) > 1 and roles[1].startswith("src") and roles[1] != "src0":
        return Port.C
    return _PORTS.get(roles[-1], Port.OTHER) if roles else Port.IMPLICIT


class Ranges(NamedTuple):
    """A row per access. ``owner`` is an id of `Accesses.ids`; rows are in no order."""

    owner: Ints
    register: NDArray[np.int16]
    length: NDArray[np.uint8]
    bank_shift: NDArray[np.int8]  # NO_BANK where none applies
    kind: NDArray[np.uint8]  # an AccessKind
    port: NDArray[np.uint8]

    def where(self, kept: NDArray[np.bool_]) -> "Ranges":
        rows = kept.nonzero()[0]
        return Ranges._make(column.take(rows) for column in self)


@dataclass(frozen=True)
class Accesses:
    """Instruction ``i`` of the run makes the accesses whose owner is ``ids[i]``.

    Where the wave size is unknown, those of both sizes are listed.
    """

    ids: NDArray[np.int32]
    ops: NDArray[np.uint16]  # of each owner
    reads: Ranges
    writes: Ranges

    @property
    def owners(self) -> int:
        return len(self.ops)

    def owners_reading(self, register: int) -> NDArray[np.bool_]:
        """Mark the owners that may read a register (a VGPR as encoded, before banks)."""
        return self._touching(self.reads, register)

    def owners_writing(self, register: int) -> NDArray[np.bool_]:
        """Mark the owners that may write a register; an indexed write may hit its file."""
        return self._touching(self.writes, register)

    def _touching(self, ranges: Ranges, register: int) -> NDArray[np.bool_]:
        hit = (register - ranges.register).view(np.uint16) < ranges.length
        if len(indexed := (ranges.kind == AccessKind.INDEXED.value).nonzero()[0]):
            hit[indexed] |= _file(ranges.register[indexed]) == _file(np.array(register))
        touching = np.zeros(self.owners, bool)
        touching[ranges.owner.take(hit.nonzero()[0])] = True
        return touching


def _file(registers: Ints) -> Ints:
    return np.searchsorted(
        [SGPR_COUNT, TTMP0, TTMP0 + TTMP_COUNT, VGPR0, AGPR0], registers, "right"
    )


class _Side:
    """The arrays for reads, or for writes, of one generation."""

    def __init__(self, generation: Generation, name: str) -> None:
        self._fields = fields = generation.fields
        self._first, *lengths = fields.registers
        self._length = lengths[name == "write"]
        pieces, shapes = fields.pieces, fields.shapes
        self._explicit = fields.by_shape.only(np.array([name in spec for spec in pieces]))
        self._kind = np.array([spec.get(name, 0) for spec in pieces], np.uint8)
        self._bank = np.array([spec.get("bank", NO_BANK) for spec in pieces], np.int8)
        self._port = np.array([_port(spec.get("roles", ())) for spec in pieces], np.uint8)
        always_as_given = [0, 0, 1]
        conditions = [spec.get("full_when", always_as_given) for spec in pieces]
        self._full_when = np.array(conditions, np.uint32).T if name == "write" else None
        implicit = [shape.get(f"{name}s", []) + shape.get(f"{name}s_y", []) for shape in shapes]
        self._implicit = Lists.of(
            [[first << 16 | count << 8 | kind for first, count, kind in rows] for rows in implicit]
        )

    def ranges(self, words: NDArray[np.uint32], columns: Ints, shapes: Ints) -> Ranges:
        parts = []
        for start in range(0, max(len(shapes), 1), CACHED_ENCODINGS):
            some = slice(start, start + CACHED_ENCODINGS)
            for part in self._ranges(words.take(columns[some], axis=1), shapes[some]):
                parts.append(part._replace(owner=part.owner + start))
        return join_ranges(*parts)

    def _ranges(self, words: NDArray[np.uint32], shapes: Ints) -> tuple[Ranges, Ranges]:
        """Return the explicit and the implicit accesses."""
        owners, pieces = self._explicit.expand(shapes)
        entries = self._fields.entries(words, owners, pieces)
        first, kind = self._first.take(entries), self._kind.take(pieces)
        bank = np.where((first >= VGPR0) & (first < AGPR0), self._bank.take(pieces), NO_BANK)
        if self._full_when is not None:
            weak = np.flatnonzero(kind)
            word, mask, match = self._full_when[:, pieces[weak]]
            kind[weak[words[word, owners[weak]] & mask == match]] = AccessKind.FULL
        length, port = self._length.take(entries), self._port.take(pieces)
        explicit = Ranges(owners, first, length, bank.astype(np.int8), kind, port)
        owners, packed = self._implicit.expand(shapes)
        implicit = Ranges(
            owners,
            (packed >> 16).astype(np.int16),
            (packed >> 8).astype(np.uint8),
            np.full(len(owners), NO_BANK, np.int8),
            packed.astype(np.uint8),
            np.full(len(owners), Port.IMPLICIT, np.uint8),
        )
        return explicit.where(explicit.length != 0), implicit


_side = functools.cache(_Side)


def join_ranges(*parts: Ranges) -> Ranges:
    return Ranges._make(map(np.concatenate, zip(*parts, strict=True)))


def find_accesses(encodings: Encodings, ids: NDArray[np.int32], readings: Ints) -> Accesses:
    """``readings`` has an item for each id."""
    tables, forms = encodings.tables, encodings.forms_of(readings)
    columns, waves = np.divmod(readings, len(WAVE_SIZES))
    either = np.flatnonzero(waves == 0)
    if len(either):
        either = either[encodings.wide_forms[columns[either]] != forms[either]]
    sides = []
    for name in ("read", "write"):
        side = _side(tables.generation, name)
        ranges = side.ranges(encodings.words, columns, tables.shape.take(forms))
        if len(either):
            shapes = tables.shape[encodings.wide_forms[columns[either]]]
            wide = side.ranges(encodings.words, columns[either], shapes)
            ranges = join_ranges(ranges, wide._replace(owner=either[wide.owner]))
            if name == "write":
                _weaken_unshared(ranges, either)
        sides.append(ranges)
    return Accesses(ids, tables.op.take(forms), *sides)


def _weaken_unshared(writes: Ranges, owners: Ints) -> None:
    """A write that only one of the two wave sizes makes may leave the old value."""
    rows = np.flatnonzero(np.isin(writes.owner, owners) & (writes.kind == AccessKind.FULL))
    keys = (
        writes.owner[rows] << 24 | writes.register[rows].astype(np.intp) << 8 | writes.length[rows]
    )
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    writes.kind[rows[counts[inverse] == 1]] = AccessKind.CONDITIONAL
