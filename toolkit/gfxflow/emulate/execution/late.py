"""Loads that arrive as late as the waits allow.

A load reads memory when it is issued, and writes its registers only once a wait proves it done.
These rules are the emulator's own, so that it can witness what a checker of waits claims.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gfxflow.emulate.arithmetic.integers import Array
from gfxflow.emulate.execution.steps import Copy, Write
from gfxflow.emulate.execution.waves import Batch, Cohort
from gfxflow.isa.waits import counted_by, counter_limits
from gfxflow.machine.operations import Counter, Space


class _Queue(NamedTuple):
    """Operations that one counter counts. Scalar ones finish in any order, and the rest in turn."""

    counter: str
    in_order: bool


class _Pending:
    def __init__(self, cohort: Cohort, writes: list[Write], copies: list[Copy]) -> None:
        self._cohort, self._active, self._copies = cohort, cohort.active, copies
        self._writes = [write._replace(value=write.value.copy()) for write in writes]
        self.numbers = cohort.numbers
        self.serials: dict[_Queue, Array] = {}
        """Its number in each queue that it must leave, by wave."""
        self.queued: dict[_Queue, Array] = {}
        """The waves in which it still is in each."""
        self._missing = np.ones(len(self.numbers), bool)

    def arrive(self) -> bool:
        """Deliver it to the waves where it has left all queues. Return whether any is left."""
        waiting = np.logical_or.reduce(list(self.queued.values()))
        if (arrived := self._missing & ~waiting).any():
            self._missing, lanes = waiting, arrived[:, None]
            for register, value, masked, bits in self._writes:
                old = self._cohort.vector(register) if masked else self._cohort.scalar(register)
                chosen = lanes if not masked or self._active is None else lanes & self._active
                self._cohort.write(
                    register, np.where(chosen, old ^ (old ^ value) & bits, old), None
                )
            for copy in self._copies:
                copy(arrived)
        return bool(waiting.any())


class LateLoads:
    def __init__(self, batch: Batch) -> None:
        traits = batch.shape.traits
        self._limits = counter_limits(traits)
        self._queues = {
            kind: _Queue(counter, kind is not Counter.SCALAR)
            for counter in self._limits
            for kind in counted_by(counter, traits)
        }
        self._size = batch.size
        self._issued: dict[_Queue, Array] = defaultdict(lambda: np.zeros(batch.size, np.int64))
        self._pending: list[_Pending] = []

    def issue(
        self, cohort: Cohort, kinds: tuple[Counter, ...], writes: list[Write], copies: list[Copy]
    ) -> None:
        """A flat load counts on two counters, but waits only for the memory that it reached."""
        pending = _Pending(cohort, writes, copies)
        for kind in kinds:
            queue = self._queues[kind]
            self._issued[queue][cohort.numbers] += 1
            reached = (
                cohort.reached & {Space.LDS}
                if kind is Counter.LDS
                else cohort.reached - {Space.LDS}
            )
            if (writes or copies) and (len(kinds) == 1 or reached):
                pending.serials[queue] = self._issued[queue][cohort.numbers]
                pending.queued[queue] = np.ones(len(cohort.numbers), bool)
        if pending.queued:
            self._pending.append(pending)
        # A full counter holds the next operation back until the oldest is done.
        self._drain(cohort, {(q := self._queues[kind]): self._limits[q.counter] for kind in kinds})

    def wait(self, cohort: Cohort, counts: Mapping[str, int]) -> None:
        self._drain(
            cohort,
            {
                queue: counts[queue.counter]
                for queue in self._queues.values()
                if queue.counter in counts and (queue.in_order or counts[queue.counter] == 0)
            },
        )
        cohort.read_exec()

    def wait_for_all(self, cohort: Cohort) -> None:
        self.wait(cohort, dict.fromkeys(self._limits, 0))

    def _drain(self, cohort: Cohort, allowed: dict[_Queue, int]) -> None:
        """Let all but the youngest few operations of some queues leave them."""
        done = {queue: np.zeros(self._size, np.int64) for queue in allowed}
        for queue, count in allowed.items():
            done[queue][cohort.numbers] = self._issued[queue][cohort.numbers] - count
        if not any(last.max() > 0 for last in done.values()):
            return
        left = []
        for pending in self._pending:
            queues = done.keys() & pending.queued
            for queue in queues:
                stays = pending.serials[queue] > done[queue][pending.numbers]
                pending.queued[queue] = pending.queued[queue] & stays
            if not queues or pending.arrive():
                left.append(pending)
        self._pending = left
