"""Steps the waves of a batch to their end, all that are at one instruction together.

The cohort with the lowest PC goes first, so that waves which have parted meet again.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from gfxflow.emulate.arithmetic.integers import Array
from gfxflow.emulate.execution.evaluation import Refused
from gfxflow.emulate.execution.late import LateLoads
from gfxflow.emulate.execution.memory import InstructionFault
from gfxflow.emulate.execution.repetition import RepetitionWatch
from gfxflow.emulate.execution.steps import Step, step_of
from gfxflow.emulate.execution.waves import Batch, Cohort, Order, WaveShape
from gfxflow.isa.instruction import Control, Instruction
from gfxflow.machine import registers as reg
from gfxflow.semantics.assignments import Event
from gfxflow.semantics.modes import depends_on_m0

MOST_STEPS_OF_A_WAVE = 2_000_000
_TURN = 256  # backward jumps, after which the others run: a wave may be spinning for them


@dataclass(slots=True)
class Visit:
    """An instruction in one mode, and how much it has run."""

    instruction: Instruction
    step: Step | None
    """None where it depends on m0."""
    waves: int = 0
    lanes: int = 0


@dataclass
class RunProgress:
    """What all the batches of a run share."""

    fetch: Callable[[int], Instruction | None]
    max_steps: int | None
    steps: int = 0
    visits: dict[tuple[int, int], Visit] = field(default_factory=dict)
    """By PC and MODE."""


class WaveFault(Exception):
    """An `InstructionFault`, with the instruction and the wave that had it."""

    def __init__(self, fault: InstructionFault, pc: int, cohort: Cohort) -> None:
        self.fault, self.pc = fault, pc
        active = cohort.active
        first_active = 0 if active is None else int(active.argmax())
        row, self.lane = divmod(
            first_active if fault.position is None else fault.position, cohort.shape[1]
        )
        self.wave = cohort.batch.groups.start * cohort.batch.shape.per_group + int(
            cohort.numbers[row]
        )


class Scheduler:
    """A wave that reaches ``exit`` is done, as one that ends is."""

    def __init__(
        self, batch: Batch, progress: RunProgress, *, late: bool, exit: int | None = None
    ) -> None:
        self._batch, self._progress, self._exit = batch, progress, exit
        self._late = LateLoads(batch) if late else None
        self._ready: dict[tuple[int, int, int], Cohort] = {}
        self._resting: list[Cohort] = []
        self._at_barrier: list[Cohort] = []
        self._arrivals, self._passages = np.zeros(batch.size, np.int64), batch.barriers_passed
        self._at_grid_barriers: dict[int, list[Cohort]] = defaultdict(list)
        self._jumps, self._watch = 0, RepetitionWatch(batch)

    def run(self, pc: int, mode: int) -> None:
        batch = self._batch
        batch.scalars[reg.MODE] = mode
        everyone = np.arange(batch.size)
        for numbers in [everyone] if batch.order is Order.TOGETHER else everyone[:, None]:
            self._enqueue(Cohort(batch, numbers, pc, mode))
        with np.errstate(all="ignore"):
            while self._ready or self._wake():
                cohort = self._ready.pop(min(self._ready))
                try:
                    self._advance(cohort)
                except InstructionFault as fault:
                    raise WaveFault(fault, cohort.came_from, cohort) from None
        for cohort, *_ in self._at_grid_barriers.values():
            cause = "it is deadlocked: too few waves arrive, or fit into memory at once"
            raise WaveFault(InstructionFault(cause), cohort.came_from, cohort)
        for cohort in self._at_barrier:
            cause = "it is deadlocked: a wave of its workgroup never arrives at the barrier"
            raise WaveFault(InstructionFault(cause), cohort.came_from, cohort)

    def _enqueue(self, cohort: Cohort) -> None:
        sign = {Order.TOGETHER: 0, Order.FIRST_TO_LAST: 1, Order.LAST_TO_FIRST: -1}[
            self._batch.order
        ]
        key = sign * int(cohort.numbers[0]), cohort.pc, cohort.mode
        other = self._ready.get(key)
        self._ready[key] = cohort if other is None else other.joined_with(cohort)

    def _wake(self) -> bool:
        resting, self._resting = self._resting, []
        if resting and self._progress.max_steps is None and not self._late:
            places = [(each.pc, each.mode, each.numbers.tobytes()) for each in resting]
            barriers = self._arrivals.tobytes(), self._passages.tobytes()
            if self._watch.repeats((places, barriers, self._jumps % _TURN)):
                cause = "it loops for ever, past any step limit: nothing changes any more"
                raise WaveFault(self._stuck(cause), resting[0].came_from, resting[0])
        for cohort in resting:
            self._enqueue(cohort)
        return bool(resting)

    def _advance(self, cohort: Cohort) -> None:
        """Run a cohort until it parts, stops, or catches up with another."""
        visits, is_together = self._progress.visits, self._batch.order is Order.TOGETHER
        limit = min(self._ready)[1] if self._ready and is_together else math.inf
        while visit := visits.get((cohort.pc, cohort.mode)) or self._first_visit(cohort):
            if visit.step is None:
                self._execute_indexed(cohort, visit)
                return
            if not self._execute(cohort, visit, visit.step):
                return
            if cohort.pc >= limit:
                self._enqueue(cohort)
                return

    def _first_visit(self, cohort: Cohort) -> Visit | None:
        if cohort.pc == self._exit:
            self._end(cohort)
            return None
        if (instruction := self._progress.fetch(cohort.pc)) is None:
            raise InstructionFault("control leaves the code", destination=cohort.pc)
        cohort.came_from = cohort.pc
        is_indexed = depends_on_m0(instruction, cohort.mode, self._batch.shape.traits)
        step = None if is_indexed else _step(self._batch.shape, instruction, cohort.mode, None)
        visit = self._progress.visits[cohort.pc, cohort.mode] = Visit(instruction, step)
        return visit

    def _execute_indexed(self, cohort: Cohort, visit: Visit) -> None:
        cohort.came_from = cohort.pc
        for m0, part in _parted(cohort, cohort.scalar(reg.M0)):
            step = _step(self._batch.shape, visit.instruction, cohort.mode, m0)
            if self._execute(part, visit, step):
                self._enqueue(part)

    def _execute(self, cohort: Cohort, visit: Visit, step: Step) -> bool:
        """Run one instruction, and return whether the cohort goes on as it is."""
        progress, late = self._progress, self._late
        cohort.came_from, cohort.next_pc = cohort.pc, cohort.pc + visit.instruction.size
        cohort.age += 1
        progress.steps += cohort.shape[0]
        visit.waves += cohort.shape[0]
        visit.lanes += cohort.active_count
        if cohort.age > MOST_STEPS_OF_A_WAVE or progress.max_steps is not None:
            self._check_limit(cohort)
        cohort.shared.clear()
        target = None if step.target is None else step.target(cohort)
        if late and step.counters:
            cohort.reached.clear()
            late.issue(cohort, step.counters, *step.evaluate(cohort))
        else:
            step.finish(cohort, *step.evaluate(cohort))
        if late and step.waits:
            late.wait(cohort, step.waits)
        cohort.pc = cohort.next_pc
        if step.is_plain:
            return True
        if target is not None:
            return self._jump(cohort, target)
        if step.grid_barrier is not None:
            self._gather(cohort, *step.grid_barrier(cohort))
            return False
        if step.writes_mode:
            for mode, part in _parted(cohort, cohort.scalar(reg.MODE)):
                part.mode = mode
                self._enqueue(part)
            return False
        return all(self._meet(cohort, event) for event in step.events)

    def _check_limit(self, cohort: Cohort) -> None:
        most = self._progress.max_steps
        if most is None:
            cause = f"its wave has run {MOST_STEPS_OF_A_WAVE:,} steps, the limit without max_steps"
        elif self._progress.steps > most:
            cause = f"the run has reached its limit of {most:,} steps"
        else:
            return
        raise self._stuck(cause)

    def _stuck(self, cause: str) -> InstructionFault:
        if waiting := sum(len(each.numbers) for each in self._at_barrier):
            cause += f". Waves that wait at a barrier, perhaps in a deadlock: {waiting:,}"
        return InstructionFault(cause)

    def _jump(self, cohort: Cohort, target: Array) -> bool:
        kept = (1 << self._batch.shape.traits.pc_bits) - 4
        parts = list(_parted(cohort, target))
        for pc, part in parts:
            part.pc = pc & kept
            goes_back = part.pc <= part.came_from
            self._jumps += goes_back
            if goes_back and self._jumps % _TURN == 0:
                self._resting.append(part)
            elif part is cohort:
                return True
            else:
                self._enqueue(part)
        return False

    def _meet(self, cohort: Cohort, event: Event) -> bool:
        """Return whether the cohort goes on at once."""
        match event:
            case Event.TRAP:
                raise InstructionFault("it traps")
            case Event.END:
                self._end(cohort)
            case Event.SLEEP:
                self._resting.append(cohort)
            case Event.ARRIVE:
                self._arrivals[cohort.numbers] += 1
                self._release()
                return True
            case Event.WAIT:
                self._passages[cohort.numbers] += 1
                self._at_barrier.append(cohort)
                self._release()
        return False

    def _gather(self, cohort: Cohort, numbers: Array, others: Array) -> None:
        for number, part in _parted(cohort, numbers):
            waiting = self._at_grid_barriers[number]
            waiting.append(part)
            if sum(len(each.numbers) for each in waiting) > others.max():
                for each in self._at_grid_barriers.pop(number):
                    self._enqueue(each)

    def _end(self, cohort: Cohort) -> None:
        if self._late:
            self._late.wait_for_all(cohort)
        self._arrivals[cohort.numbers] = np.iinfo(np.int64).max  # no barrier waits for it
        self._release()

    def _release(self) -> None:
        per_group = self._batch.shape.per_group
        completed = self._arrivals.reshape(-1, per_group).min(axis=1)
        waiting, self._at_barrier = self._at_barrier, []
        for cohort in waiting:
            is_free = self._passages[cohort.numbers] <= completed[cohort.numbers // per_group]
            for free, part in _parted(cohort, is_free[:, None]):
                (self._enqueue if free else self._at_barrier.append)(part)


def _step(shape: WaveShape, instruction: Instruction, mode: int, m0: int | None) -> Step:
    if instruction.control is Control.INVALID:
        raise InstructionFault("it is no instruction")
    try:
        step = step_of(instruction, shape.traits, shape.lanes, mode, m0)
    except Refused:
        raise InstructionFault("the emulator does not run this instruction") from None
    if beyond := step.named & ~shape.granted:
        name = reg.register_name(next(reg.members(beyond)))
        raise InstructionFault(f"it uses {name}, which the kernel's descriptor does not grant")
    return step


def _parted(cohort: Cohort, by: Array) -> Iterator[tuple[int, Cohort]]:
    """Sort waves by a value that each has."""
    values = by[:, 0].copy()
    if len(values) == 1 or (values == values[0]).all():
        yield int(values[0]), cohort
        return
    for value in np.unique(values).tolist():
        yield int(value), cohort.part(values == value)
