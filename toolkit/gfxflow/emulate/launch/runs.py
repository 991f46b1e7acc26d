"""What running a kernel and calling a function share: options, the outcome, and its errors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from gfxflow.binary.records import printable
from gfxflow.emulate.execution.memory import OBJECT_BASE, GlobalMemory, InstructionFault
from gfxflow.emulate.execution.scheduler import RunProgress, WaveFault
from gfxflow.emulate.execution.waves import GlobalAccess, Order
from gfxflow.emulate.launch.arguments import BadLaunch, Buffers
from gfxflow.emulate.launch.loading import LoadedObject
from gfxflow.errors import RunError
from gfxflow.flow.program import Program
from gfxflow.semantics.floats import Rounding

"""What each lane gets besides its fixed frame, where nothing says how deep its stack goes."""


class Conditions(NamedTuple):
    """How to run. A correct program gives one result whatever these are."""

    late_loads: bool = False
    max_steps: int | None = None
    order: Order = Order.TOGETHER
    fill: int = 0
    """The byte in registers, LDS and scratch memory that nothing has set."""
    rounding: Rounding | None = None
    """In place of the descriptor's, to see how much a result depends on it."""
    logs: bool = False
    """Whether each access of global memory is noted."""

    def mode(self, register: int) -> int:
        """Return the MODE register to start with."""
        return register if self.rounding is None else register & ~0xF | self.rounding * 0b0101


class Executed(NamedTuple):
    waves: int
    lanes: int
    """Summed over those waves."""

    @property
    def mean_lanes(self) -> float:
        return self.lanes / self.waves if self.waves else 0.0


class MemoryFault(RunError):
    """An access outside every buffer. It may be near one: then it is at ``offset`` of that."""

    pc: int = 0
    steps: int = 0
    """How many had run by then."""
    buffer: str | None = None
    offset: int = 0
    is_in_argument: bool = False


class RunState:
    """One run's memory, with the object in it, and its count of steps."""

    def __init__(
        self,
        program: Program,
        wave_size: int,
        variables: Mapping[str, object],
        conditions: Conditions,
    ) -> None:
        self.memory = GlobalMemory()
        self.loaded = LoadedObject(program, wave_size, self.memory)
        self.loaded.set_variables(variables)
        self.buffers = Buffers(self.memory)
        self.log: list[GlobalAccess] | None = [] if conditions.logs else None
        self.progress = RunProgress(self.loaded.fetch, conditions.max_steps)

    def profile(self) -> dict[int, Executed]:
        """Return how much each instruction has run, by ascending address."""
        found: dict[int, Executed] = {}
        for (pc, _), visit in sorted(self.progress.visits.items()):
            waves, lanes = found.get(pc - OBJECT_BASE, (0, 0))
            found[pc - OBJECT_BASE] = Executed(waves + visit.waves, lanes + visit.lanes)
        return found

    @contextmanager
    def explaining(self, title: str, work_item: Callable[[int, int], str]) -> Iterator[None]:
        """Turn a fault into an error. ``work_item`` names one by its wave and lane."""
        try:
            yield
        except WaveFault as stopped:
            fault, text = stopped.fault, "its first instruction"
            with suppress(InstructionFault):
                text = found.text if (found := self.loaded.fetch(stopped.pc)) else text
            cause = fault.cause
            if fault.destination is not None:
                cause += f", {self.loaded.describe(fault.destination)}"
            who = work_item(stopped.wave, stopped.lane)
            message = printable(
                f"{title}: at {stopped.pc - OBJECT_BASE:#x} ({text}), {who}: {cause}"
            )
            if fault.address is None:
                raise RunError(message) from None
            error = MemoryFault(message)
            error.pc, error.steps = stopped.pc, self.progress.steps
            if region := self.memory.nearest(fault.address):
                error.buffer, error.offset = region.name, fault.address - region.address
                error.is_in_argument = region.address in self.buffers.addresses.values()
            raise error from None


@contextmanager
def refusing(title: str) -> Iterator[None]:
    try:
        yield
    except BadLaunch as error:
        raise RunError(printable(f"{title}: {error}")) from None
