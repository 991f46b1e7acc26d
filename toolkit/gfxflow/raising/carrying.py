"""Taking as many functions as can be taken, and saying of each other one why not."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from gfxflow.binary.elf.image import Image, Kernel
from gfxflow.collector import collector_paused
from gfxflow.diffing.running.judging import compare_kernels
from gfxflow.flow.program import Program
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.raising.compiling import compiled
from gfxflow.raising.functions import RaisedFunction, Raiser
from gfxflow.raising.mending import mended
from gfxflow.raising.refusals import LiftReason, Unraisable
from gfxflow.symbolic.status import Status

Liftable: TypeAlias = Kernel | FunctionSpan


@dataclass
class Carried:
    """What has become of one function."""

    name: str
    raised: RaisedFunction | None = None
    refusal: Unraisable | None = None
    runs: int | None = None
    outcome: str | None = None


@collector_paused()
def raise_each(raiser: Raiser, wanted: Sequence[Liftable]) -> list[Carried]:
    found = []
    for each in wanted:
        try:
            raised = raiser.kernel(each) if isinstance(each, Kernel) else raiser.function(each)
            found.append(Carried(each.name, raised))
        except Unraisable as refusal:
            found.append(Carried(each.name, refusal=refusal))
    return found


def taken(carried: Sequence[Carried]) -> list[RaisedFunction]:
    return [each.raised for each in carried if each.raised and not each.refusal]


def compile_all(raiser: Raiser, carried: Sequence[Carried], source: str) -> Image | None:
    """Return the object of the kernels not refused, and refuse any that the compiler fails on."""
    if not (left := [each for each in carried if not each.refusal]):
        return None
    try:
        return mended(compiled(raiser, taken(left), source))
    except Unraisable as refusal:
        if len(left) > 1:
            for half in (left[: len(left) // 2], left[len(left) // 2 :]):
                compile_all(raiser, half, source)
        if any(each.refusal for each in left):
            return compile_all(raiser, left, source)
        for each in left:
            each.refusal = refusal
        return None


def try_each(old: Layout, image: Image, carried: Sequence[Carried], lds: Mapping[str, int]) -> None:
    """Run the old kernels and the new. ``lds`` is what each launch adds."""
    new, made = Layout(Program(image)), {kernel.name: kernel for kernel in image.kernels}
    for each, kernel in _kernels(carried):
        sides = (old, kernel), (new, made[kernel.name])
        found = compare_kernels(sides, lds.get(each.name), exact=True)
        each.runs, each.outcome = found.runs or 0, found.reason or None
        if example := found.counterexample:
            was, now = example.formulas
            cause = f"on the emulator, {example.result} is {now} and was {was}"
            each.refusal = Unraisable(LiftReason.DIFFERENT, cause)
        elif found.status is Status.DIFFERENT:
            each.refusal = Unraisable(LiftReason.DIFFERENT, f"on the emulator, {found.reason}")


def _kernels(carried: Sequence[Carried]) -> Iterator[tuple[Carried, Kernel]]:
    for each in carried:
        if each.raised and each.raised.kernel and not each.refusal:
            yield each, each.raised.kernel
