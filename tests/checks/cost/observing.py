"""Watches the lanes on the emulator, and holds `uniformity()` and `memory()` to what it saw."""

from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple
from unittest.mock import patch
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from gfxflow.emulate.execution.evaluation import Compiler
from gfxflow.emulate.execution.memory import OBJECT_BASE
from gfxflow.emulate.execution.scheduler import Scheduler
from gfxflow.emulate.execution.waves import mask_bits
from gfxflow.machine import registers as reg
from gfxflow.machine.operations import Space
from gfxflow.semantics.assignments import (
    Atomic,
    Bytes,
    LaneMask,
    OneLane,
    ProgramCounter,
    Registers,
)
from gfxflow.semantics.expressions import Op, constant
from gfxflow.semantics.modes import Setting

_EXEC_BRANCHES = ("s_cbranch_execz", "s_cbranch_execnz")
_VECTOR_SPACES = ("global", "flat", "lds")


@dataclass
class Seen:
    """What one instruction did, in all its executions."""

    op: str
    lanes: int = 0
    """The most that were active in a wave; for a branch on exec, before exec was written."""
    trials: set[object] = field(default_factory=set)
    """The observers that saw an access with three lanes or more."""
    ways: set[bool] = field(default_factory=set)
    """Whether a branch was taken, by the waves that had lanes to decide on."""
    makes_value: bool = False
    reaches_scratch: bool = False
    differences: dict[str, str] = field(default_factory=dict)
    """An example for each of "value", "mask", "exec" and "branch" that differed between lanes."""
    strides: dict[bool, dict[int | None, str]] = field(default_factory=lambda: defaultdict(dict))
    """By whether the address is in LDS: an example of each stride. None is an irregular one."""


class _Probe(NamedTuple):
    vectors: list[int]
    masks: list[int]
    writes_exec: bool
    addresses: list
    """Whether each is in LDS, its value, and that of a buffer's record number."""
    condition: object


@lru_cache(maxsize=1 << 15)
def _probe(step, traits, lanes):
    written, masks, addresses = [], [], []
    compiler, values, condition = Compiler(Setting(traits, lanes), 0, ()), [], None
    for place, value, _ in step._assignments:
        addresses += [part.value for part in value.parts() if part.op is Op.LOAD]
        match place:
            case Registers(first, count) | Atomic(old=Registers(first, count)):
                written += range(first, first + count)
            case LaneMask(first, count):
                written += range(first, first + count)
                masks.append(first)
            case OneLane(register):
                written.append(register)
            case ProgramCounter() if value.op is Op.SELECT:
                condition = compiler.value(value.args[0])
        if isinstance(place, Bytes | Atomic):
            addresses.append(place.address)
    for each in dict.fromkeys(addresses):
        if each.space not in (Space.SCALAR, Space.SCRATCH):
            total = (each.index or constant(0)) + each.offset if each.resource else each.total()
            record = each.record and compiler.value(each.record)
            values.append((each.space is Space.LDS, compiler.value(total), record))
    writes_exec = any(reg.EXEC_LO <= r < reg.EXEC_LO + lanes // 32 for r in written)
    return _Probe([r for r in written if r >= reg.VGPR0], masks, writes_exec, values, condition)


def _mask(cohort, first):
    return mask_bits([cohort.scalar(first + n) for n in range(cohort.shape[1] // 32)])


def _difference(values, active):
    """Describe two active lanes of a wave that differ."""
    if (values == values[:, :1]).all():
        return None
    first = active.argmax(axis=1)
    differs = (values != values[np.arange(len(values)), first][:, None]) & active
    if not differs.any():
        return None
    wave, lane = np.argwhere(differs)[0]
    return " and ".join(f"{int(values[wave, n]):#x} in lane {n}" for n in (first[wave], lane))


def _note_strides(found, addresses, active, *, wraps):
    if 0 in found and (addresses == addresses[:, :1]).all():
        return
    rows = np.flatnonzero(active.sum(axis=1) > 1)
    addresses = np.broadcast_to(addresses, active.shape)[rows].astype(np.uint64)
    active, waves, lanes = active[rows], np.arange(len(rows)), np.arange(active.shape[1])
    first = active.argmax(axis=1)
    second = (active & (lanes > first[:, None])).argmax(axis=1)
    signed = np.int32 if wraps else np.int64
    distances = (addresses - addresses[waves, first][:, None]).astype(signed)
    strides = distances[waves, second] // (second - first)
    wrong = (distances != (strides[:, None] * (lanes - first[:, None])).astype(signed)) & active
    for wave, is_irregular in enumerate(wrong.any(axis=1).tolist()):
        if (stride := None if is_irregular else int(strides[wave])) not in found:
            shown = {first[wave], second[wave], *np.flatnonzero(wrong[wave])[:1]}
            found[stride] = ", ".join(f"{addresses[wave, n]:#x} in lane {n}" for n in sorted(shown))


class _Observer:
    def __init__(self, seen, execute):
        self._seen, self._execute = seen, execute
        self._last_writes = WeakKeyDictionary()

    def execute(self, scheduler, cohort, visit, step):
        batch, address, op = cohort.batch, cohort.pc - OBJECT_BASE, visit.instruction.op
        assert not scheduler._late, "a late load is not in its registers yet"
        probe = _probe(step, batch.shape.traits, batch.shape.lanes)
        if (seen := self._seen.get(address)) is None:
            seen = self._seen[address] = Seen(op, makes_value=bool(probe.vectors or probe.masks))
        if not any(probe):
            return self._execute(scheduler, cohort, visit, step)
        active = np.ones(cohort.shape, bool) if cohort.active is None else cohort.active
        if probe.condition:
            before = self._last_write(batch)[1, cohort.numbers]
            decides = (before if op in _EXEC_BRANCHES else active.sum(axis=1)) > 1
            taken = np.broadcast_to(probe.condition(cohort)[:, 0], decides.shape)
            seen.ways.update(taken[decides].tolist())
        if op in _EXEC_BRANCHES:
            split_at, lanes = self._last_write(batch)[:, cohort.numbers].max(axis=1).tolist()
            seen.lanes = max(seen.lanes, lanes)
            if split_at >= 0:
                seen.differences.setdefault("branch", f"the lanes were split at {split_at:#x}")
        elif seen.lanes < cohort.shape[1]:
            seen.lanes = max(seen.lanes, int(active.sum(axis=1).max()))
        if probe.addresses and self not in seen.trials and active.sum(axis=1).max() > 2:
            seen.trials.add(self)
        for in_lds, value, record in probe.addresses:
            found = seen.strides[in_lds]
            if record and (text := _difference(record(cohort), active)):
                found.setdefault(None, f"records {text}")
            if None not in found:
                _note_strides(found, value(cohort), active, wraps=in_lds)

        cohort.reached.clear()
        goes_on = self._execute(scheduler, cohort, visit, step)
        seen.reaches_scratch |= Space.SCRATCH in cohort.reached

        results = [("value", r, cohort.vector(r)) for r in probe.vectors]
        results += [("mask", r, _mask(cohort, r)) for r in probe.masks]
        if probe.writes_exec:
            new = _mask(cohort, reg.EXEC_LO)
            results.append(("exec", reg.EXEC_LO, new))
            splits = new.any(axis=1) & (~new & active).any(axis=1)
            last = np.where(splits, address, -1), (new | active).sum(axis=1)
            self._last_write(batch)[:, cohort.numbers] = last
        for kind, register, values in results:
            if kind not in seen.differences and (text := _difference(values, active)):
                seen.differences[kind] = f"{reg.register_name(register)} is {text}"
        return goes_on

    def _last_write(self, batch):
        """By wave: where exec was last written if that split the lanes, and how many there were."""
        if batch not in self._last_writes:
            self._last_writes[batch] = np.full((2, batch.size), -1, np.int64)
        return self._last_writes[batch]


@contextmanager
def observing(seen=None):
    """Yield a `Seen` for each address of one object. Each use is a trial, and adds to ``seen``."""
    seen = {} if seen is None else seen
    observer = _Observer(seen, Scheduler._execute)
    with patch.object(Scheduler, "_execute", lambda *arguments: observer.execute(*arguments)):
        yield seen


class Fault(NamedTuple):
    kind: str
    address: int
    text: str
    evidence: str

    def __str__(self):
        return f"{self.kind} at {self.address:#x} ({self.text}): {self.evidence}"


@dataclass
class Verdict:
    faults: list[Fault] = field(default_factory=list)
    missed: list[Fault] = field(default_factory=list)
    """Branches that never split and regular strides, of which nothing is claimed."""
    tally: Counter[str] = field(default_factory=Counter)

    def count(self, subject, is_claimed):
        self.tally.update({subject: 1, f"{subject}, claimed": int(is_claimed)})


def judge_uniformity(table, seen, verdict):
    for address, uniform, text in zip(table.address, table.uniform, table.text, strict=True):
        if (own := seen.get(address)) is None:
            continue
        is_claimed = not pd.isna(uniform) and bool(uniform)
        if is_claimed:
            verdict.tally["claims checked"] += own.lanes > 1
            verdict.faults += [Fault(k, address, text, e) for k, e in own.differences.items()]
        if own.differences or own.lanes < 2:
            continue
        if own.makes_value:
            verdict.count("values", is_claimed)
        if own.ways:
            verdict.count("unsplit branches", is_claimed)
        if len(own.ways) > 1:
            verdict.count("branches", is_claimed)
            if own.op in _EXEC_BRANCHES:
                verdict.count("exec branches", is_claimed)
            if not is_claimed:
                verdict.missed.append(Fault("branch", address, text, f"called {uniform}"))


def judge_memory(table, seen, verdict):
    columns = table.address, table.space, table.stride, table.text
    for address, space, stride, text in zip(*columns, strict=True):
        if (own := seen.get(address)) is None or space not in _VECTOR_SPACES:
            continue
        found, is_claimed = own.strides[space == "lds"], not pd.isna(stride)
        if is_claimed and found:
            verdict.tally["claims checked"] += 1
            modulus = 1 << (32 if space == "lds" else 64)
            wrong = [e for s, e in found.items() if s is None or (s - int(stride)) % modulus]
            verdict.faults += [
                Fault("stride", address, text, f"not {stride}: {e}") for e in wrong[:1]
            ]
        if own.lanes > 2 and len(found) == 1 and None not in found and not own.reaches_scratch:
            verdict.count("strides", is_claimed)
            if len(own.trials) > 1:
                verdict.count("repeated strides", is_claimed)
            if not is_claimed:
                evidence = f"{next(iter(found))} on {len(own.trials)} of the inputs"
                verdict.missed.append(Fault("stride", address, text, evidence))


def judge(obj, seen):
    """Compare the claims of every function that ran with what was seen."""
    verdict = Verdict()
    spans = filter(None, map(obj._layout.function_at, seen))
    for address in sorted({span.address for span in spans}):
        function = obj.function(address)
        judge_uniformity(function.uniformity(), seen, verdict)
        judge_memory(function.memory(), seen, verdict)
    return verdict
