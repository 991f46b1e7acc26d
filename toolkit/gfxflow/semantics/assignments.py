"""An instruction's meaning: places, and the values that they are given all at once."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from gfxflow.machine.operations import Space
from gfxflow.semantics.expressions import Expr, Op, constant


@dataclass(frozen=True, slots=True)
class Address:
    """``base + index * scale + offset``, once each of the three is a multiple of ``alignment``.

    ``base`` has 64 bits, but 32 for scratch, LDS and buffers. What a ``resource`` makes of the
    parts and of a ``record`` number is for `buffers.buffer_access` to say.
    """

    space: Space
    base: Expr
    index: Expr | None = None
    offset: int = 0
    scale: int = 1
    signed_index: bool = False
    alignment: int = 1
    resource: Expr | None = None
    record: Expr | None = None

    @property
    def parts(self) -> tuple[Expr, ...]:
        return tuple(filter(None, (self.base, self.index, self.resource, self.record)))

    def load(self, width: int) -> Expr:
        return Expr(Op.LOAD, width, self.parts, self)

    def total(self) -> Expr:
        """Return the sum."""
        width = self.base.width
        terms = [self.base]
        if self.index is not None:
            index = self.index.sext(width) if self.signed_index else self.index.zext(width)
            terms.append(index if self.scale == 1 else index * self.scale)
        if self.alignment > 1:
            dropped = self.alignment.bit_length() - 1
            terms = [term >> dropped << dropped for term in terms]
        return sum(terms, constant(self.offset & -self.alignment, width))


@dataclass(frozen=True, slots=True)
class Registers:
    """Whole registers; of vector ones, each lane."""

    first: int
    count: int = 1


@dataclass(frozen=True, slots=True)
class LaneMask:
    """Scalar registers that get a bit from each lane, and 0 for a lane that is idle."""

    first: int
    count: int


@dataclass(frozen=True, slots=True)
class OneLane:
    """One lane of a VGPR, counted modulo the wave size."""

    register: int
    lane: Expr


@dataclass(frozen=True, slots=True)
class SomeOf:
    """A set of registers, any bits of which may change or stay. Its value is always unknown."""

    registers: int


@dataclass(frozen=True, slots=True)
class Bytes:
    """As many bytes of memory as the value has. An unknown value may leave some as they are."""

    address: Address


@dataclass(frozen=True, slots=True)
class Atomic:
    """Memory that each lane in turn replaces with a ``function`` of its `Op.ARGUMENT` values.

    Those are what it held, and then the equal parts of the assigned value.
    """

    address: Address
    function: Expr
    old: Registers | None
    """Where what it held goes."""


@dataclass(frozen=True, slots=True)
class HardwareField:
    """Bits of a hardware register, numbered as ``s_setreg`` does.

    What a write of MODE does to later vector operands is for `modes.mode_change` to say.
    """

    register: int
    low: int
    width: int

    @classmethod
    def named_by(cls, immediate: int) -> HardwareField:
        return cls(immediate & 0x3F, immediate >> 6 & 0x1F, (immediate >> 11 & 0x1F) + 1)


@dataclass(frozen=True, slots=True)
class GridBarrier:
    """A barrier between workgroups. The value is its number, and how many other waves meet."""


@dataclass(frozen=True, slots=True)
class ProgramCounter:
    """Where control goes on."""


Place: TypeAlias = (
    Registers
    | LaneMask
    | OneLane
    | SomeOf
    | Bytes
    | Atomic
    | HardwareField
    | GridBarrier
    | ProgramCounter
)

CLOCK = "clock"
CLUSTER_FIELD = HardwareField(28, 6, 4)
"""The part of IB_STS2 that is 0 unless the kernel is launched in clusters."""


class Event(Enum):
    """What an instruction does to the wave itself."""

    END = auto()
    TRAP = auto()
    SLEEP = auto()  # it waits for another wave
    ARRIVE = auto()  # at the workgroup's barrier
    WAIT = auto()  # until all the workgroup's waves have arrived


class Assignment(NamedTuple):
    place: Place
    value: Expr
    masked: bool = False
    """Whether only the lanes that exec enables take part."""


class Meaning(NamedTuple):
    """Every register that an instruction may write has an assignment, if only of an unknown."""

    assignments: tuple[Assignment, ...] = ()
    opaque_reads: int = 0
    """The registers that are read to an end that no expression shows."""
    reads_idle_lanes: bool = False
    """Whether those reads may reach lanes that exec does not enable."""
    side_effect: str | None = None
    """What else it does, such as "uses LDS". None if the assignments say all."""
    events: tuple[Event, ...] = ()

    @property
    def target(self) -> Expr | None:
        """Where a branch, call or jump sends control."""
        return next((a.value for a in self.assignments if type(a.place) is ProgramCounter), None)
