"""From runs of two builds to `different`, or to how much the runs have covered."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from gfxflow.binary.elf.image import Kernel
from gfxflow.diffing.running.inputs import (
    MOST_BUFFER_BYTES,
    STYLES,
    CallInputs,
    KernelInputs,
    fields_of,
)
from gfxflow.diffing.running.races import has_race
from gfxflow.diffing.running.tolerance import beyond_nans, beyond_tolerance, candidate_formats
from gfxflow.diffing.running.trials import Build, Produced, TrialOutcome
from gfxflow.emulate.arithmetic.rounding import dtype_named
from gfxflow.emulate.execution.waves import Order
from gfxflow.emulate.launch.arguments import BadLaunch, explicit, parameters_of
from gfxflow.emulate.launch.runs import Conditions, MemoryFault
from gfxflow.errors import RunError
from gfxflow.flow.structure.layout import Layout
from gfxflow.machine.traits import MAX_WORKGROUP_SIZE
from gfxflow.semantics.floats import Rounding
from gfxflow.symbolic.status import Counterexample, Judgement, Status

MOST_STEPS = 100_000
_MOST_NEW_STEPS = 30 * MOST_STEPS  # of an exact build, which may be far longer
_MOST_GUESSES = 200  # runs that look for the pointers in a struct
_BLOCK = 128
_DYNAMIC_LDS = 16 << 10
_PLAIN = Conditions(max_steps=MOST_STEPS)
_SHAKEN = (
    _PLAIN._replace(order=Order.FIRST_TO_LAST, fill=0x5A),
    _PLAIN._replace(order=Order.LAST_TO_FIRST, fill=0xA5),
)
_ROUNDED = (_PLAIN._replace(rounding=Rounding.UP), _PLAIN._replace(rounding=Rounding.DOWN))
_SIDES = ("the first build", "the second build")

Inputs = KernelInputs | CallInputs


class Inconclusive(Exception):
    """Why runs say nothing."""


class _Parted(Exception):
    """A build that should be exact has stopped, where the first ran to its end."""


def judge_by_running(
    builds: tuple[Build, Build], undecided: Judgement, lds: int | None, *, exact: bool = False
) -> Judgement:
    """``lds`` is what a launch adds, where that is known. ``exact`` allows no other rounding."""
    search = _Search(builds, exact)
    try:
        for inputs in search.inputs(lds):
            if example := search.compare(inputs):
                assumptions = (
                    f"the results are {', '.join(search.results)}",
                    "the inputs are valid",
                )
                return Judgement(
                    Status.DIFFERENT,
                    None,
                    search.results,
                    assumptions,
                    example,
                    undecided.only,
                    search.runs + 1,
                )
    except _Parted as stop:
        return Judgement(Status.DIFFERENT, f"it stops in {stop}")
    except (Inconclusive, BadLaunch) as doubt:
        search.doubts.append(str(doubt))
    if not search.runs:
        return replace(
            undecided, reason=f"{undecided.reason}; no run counts, as {search.doubts[0]}", runs=0
        )
    reached = min(map(Build.share_reached, builds, search.executed))
    agree = "1 run agrees" if search.runs == 1 else f"{search.runs} runs agree"
    reason = f"{undecided.reason}; {agree}, reaching {reached:.0%} of its blocks"
    return replace(undecided, reason=reason, runs=search.runs, reached=reached)


def compare_kernels(
    sides: Iterable[tuple[Layout, Kernel]], lds: int | None, *, exact: bool = False
) -> Judgement:
    """Run a kernel and what was made of it."""
    old, new = (Build(layout, layout.function_starting[k.entry], k, ()) for layout, k in sides)
    found = judge_by_running((old, new), Judgement(Status.CHANGED, ""), lds, exact=exact)
    return replace(found, reason=(found.reason or "").removeprefix("; "))


class _Search:
    def __init__(self, builds: tuple[Build, Build], is_exact: bool = False) -> None:
        self._builds, self._is_exact, self._guesses = builds, is_exact, 0
        self._fitted: KernelInputs | None = None
        self.runs, self.results = 0, tuple[str, ...]()
        self.doubts: list[str] = []
        self.executed: tuple[set[int], set[int]] = set(), set()

    def inputs(self, lds: int | None) -> Iterator[Inputs]:
        first, second = self._builds
        if first.lanes != second.lanes:
            raise Inconclusive("the wave sizes differ")
        if not (first.kernel or second.kernel):
            yield from (CallInputs(first.function.name, n, first.lanes) for n in range(len(STYLES)))
            return
        if not (first.kernel and second.kernel) or _layout(first.kernel) != _layout(second.kernel):
            raise Inconclusive("the arguments differ")
        if _block(first.kernel) != _block(second.kernel):
            raise Inconclusive("they are built for different blocks")
        room = first.layout.code.traits.lds_per_workgroup - max(
            kernel.descriptor["GROUP_SEGMENT_FIXED_SIZE"]
            for kernel in (first.kernel, second.kernel)
        )
        lds = min(_DYNAMIC_LDS, max(room // 2, 0)) if lds is None else lds
        self._fitted = KernelInputs(fields_of(first.kernel), 0, _block(first.kernel), lds)
        for seed in range(len(STYLES)):
            yield replace(self._fitted, seed=seed)

    def compare(self, inputs: Inputs) -> Counterexample | None:
        try:
            inputs, outcomes = self._fit(inputs)
            self.results = tuple(outcomes[0].results)
            if not self.results:
                raise Inconclusive("no argument is a buffer")
            if example := self._difference(inputs, outcomes):
                return example
        except RunError as error:
            self.doubts.append(f"it stops in {error}")
        except Inconclusive as doubt:
            self.doubts.append(str(doubt))
        else:
            self.runs += 1
            for executed, outcome in zip(self.executed, outcomes, strict=True):
                executed |= outcome.executed
        return None

    def _both(self, inputs: Inputs, conditions: Conditions = _PLAIN) -> list[TrialOutcome]:
        old, new = self._builds
        first = old.run(inputs, conditions, _SIDES[0])
        if not self._is_exact:
            return [first, new.run(inputs, conditions, _SIDES[1])]
        try:
            return [
                first,
                new.run(inputs, conditions._replace(max_steps=_MOST_NEW_STEPS), _SIDES[1]),
            ]
        except RunError as error:
            raise _Parted(error) from None

    def _fit(self, inputs: Inputs) -> tuple[Inputs, list[TrialOutcome]]:
        """Grow the buffers, and find the pointers, until both builds run to their end."""
        while True:
            try:
                return inputs, self._both(inputs)
            except MemoryFault as fault:
                if isinstance(inputs, CallInputs):
                    raise
                if fault.buffer is None:
                    inputs = self._fitted = self._with_another_pointer(inputs, fault)
                elif fault.is_in_argument and 0 < fault.offset < MOST_BUFFER_BYTES // 2:
                    inputs = replace(inputs, buffer_bytes=2 << fault.offset.bit_length())
                else:
                    raise

    def _with_another_pointer(self, inputs: KernelInputs, fault: MemoryFault) -> KernelInputs:
        """The right one lets the run get further, or moves the fault into a buffer."""
        for field in (each for each in inputs.fields if each.is_opaque):
            self._guesses += 1
            if self._guesses > _MOST_GUESSES:
                break
            guess = inputs.with_pointer(field)
            try:
                self._both(guess)
            except MemoryFault as other:
                is_mended = other.pc == fault.pc and other.is_in_argument
                if not (is_mended or (other.pc != fault.pc and other.steps > fault.steps)):
                    continue
            except RunError:
                continue
            return guess
        raise fault

    def _difference(self, inputs: Inputs, outcomes: list[TrialOutcome]) -> Counterexample | None:
        if not _unequal(*outcomes):
            return None
        computed = outcomes[0].formats | outcomes[1].formats
        has_tolerance = bool(computed) and not self._is_exact
        if has_tolerance and inputs.has_any_bits:
            raise Inconclusive("its floating-point inputs may not be numbers")
        rounded = [self._both(inputs, each) for each in _ROUNDED if has_tolerance]
        flagged = {}
        for name in _unequal(*outcomes):
            old, new = ([run[n].results[name].data for run in (outcomes, *rounded)] for n in (0, 1))
            formats = candidate_formats(outcomes[0].results[name].dtype, computed)
            far = (
                beyond_nans(old[0], new[0], formats)
                if self._is_exact
                else beyond_tolerance(old, new, formats)
            )
            if far.any():
                flagged[name] = far
        if not flagged:
            return None
        replays = self._both(inputs, _PLAIN._replace(logs=True))
        if any(has_race(replay.log) for replay in replays):
            raise Inconclusive("its work-items race on these inputs")
        shaken = [self._both(inputs, each) for each in _SHAKEN]
        for name, far in flagged.items():
            for others in shaken:
                for outcome, other in zip(outcomes, others, strict=True):
                    words = (each.results[name].data.view("<u4") for each in (outcome, other))
                    far &= np.equal(*words).repeat(4)
            if far.any():
                return self._example(inputs, replays, name, int(far.argmax()))
        raise Inconclusive("its results depend on the order of waves, or on what nothing has set")

    def _example(
        self, inputs: Inputs, outcomes: list[TrialOutcome], name: str, at: int
    ) -> Counterexample:
        old, new = (outcome.results[name] for outcome in outcomes)
        width = len(old.data) // self._builds[0].lanes if old.address is None else _item_size(old)
        index, stores = at // width, None
        bits = [int.from_bytes(side.data[index * width :][:width], "little") for side in (old, new)]
        if old.address is not None:
            first, second = (
                b.last_store(o.log, old.address + at)
                for b, o in zip(self._builds, outcomes, strict=True)
            )
            stores = first, second
        return Counterexample(
            f"{name} in lane {index}" if old.address is None else f"{name}[{index}]",
            inputs.whole_numbers(),
            (bits[0], bits[1]),
            (_shown(old, index, bits[0]), _shown(new, index, bits[1])),
            {},
            inputs.launch,
            stores,
        )


def _unequal(first: TrialOutcome, second: TrialOutcome) -> list[str]:
    return [
        n for n, r in first.results.items() if not np.array_equal(r.data, second.results[n].data)
    ]


def _item_size(result: Produced) -> int:
    return dtype_named(result.dtype or "uint32").itemsize


def _shown(result: Produced, index: int, bits: int) -> str:
    return str(result.data.view(dtype_named(result.dtype))[index]) if result.dtype else hex(bits)


def _layout(kernel: Kernel) -> object:
    listed = parameters_of(kernel)
    return fields_of(kernel) if listed is None else [each[:3] for each in explicit(listed)]


def _block(kernel: Kernel) -> tuple[int, ...]:
    """A kernel that allows less than the most often counts on just that."""
    if required := kernel.required_block:
        return required
    most = kernel.largest_block
    return (most if most < MAX_WORKGROUP_SIZE else _BLOCK, 1, 1)
