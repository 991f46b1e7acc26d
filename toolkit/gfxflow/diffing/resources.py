"""What each function costs, and how that changed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gfxflow.binary.elf.image import Kernel
from gfxflow.checks.descriptor import KernelDescriptor
from gfxflow.checks.resources import resources
from gfxflow.diffing.costs import FigureChange, total_spills
from gfxflow.flow.registers.usage import registers_named
from gfxflow.flow.structure.functions import FunctionKind
from gfxflow.flow.structure.layout import Layout
from gfxflow.flow.structure.mix import CATEGORIES, mix_table


class FunctionCost(NamedTuple):
    """A kernel's declared figures. Another function has the registers that its own code names."""

    sgprs: int | None
    vgprs: int | None
    agprs: int | None
    spills: int | None
    lds: int | None
    scratch: int | None
    occupancy: int | None
    size: int
    instructions: int
    mix: tuple[int, ...]


FIGURES = FunctionCost._fields[:-1]


def function_resources(layout: Layout) -> Iterator[FunctionCost]:
    """Yield the figures of each function in turn."""
    image, functions = layout.program.image, layout.functions
    kernels = {kernel.entry: kernel for kernel in reversed(image.kernels)}
    mixes = mix_table(layout.code, [f.start for f in functions], [f.stop for f in functions])
    others = [function for function in functions if function.kind is not FunctionKind.KERNEL]
    named = iter(registers_named(layout, others).tolist())
    for function, mix in zip(functions, mixes.tolist(), strict=True):
        extent = function.size, function.stop - function.start, tuple(mix)
        if function.kind is not FunctionKind.KERNEL:
            sgprs, vgprs, agprs = next(named)
            yield FunctionCost(sgprs, vgprs, agprs, None, None, None, None, *extent)
            continue
        kernel = resources(KernelDescriptor(kernels[function.address]))
        spills = total_spills(kernel.sgpr_spills, kernel.vgpr_spills)
        registers = kernel.sgprs, kernel.vgprs, kernel.agprs, spills
        yield FunctionCost(*registers, kernel.lds, kernel.scratch, kernel.occupancy, *extent)


def at_launch(cost: FunctionCost, kernel: Kernel, dynamic_lds: int) -> FunctionCost:
    """Return a kernel's figures with the LDS that its launch adds."""
    launched = resources(KernelDescriptor(kernel), dynamic_lds)
    return cost._replace(lds=launched.lds + dynamic_lds, occupancy=launched.occupancy)


def _changes(before: FunctionCost, after: FunctionCost) -> Iterator[FigureChange]:
    for figure, old, new in zip(FIGURES, before, after, strict=False):
        if isinstance(old, int) and isinstance(new, int) and old != new:
            yield FigureChange(figure, old, new)


def worse_figures(before: FunctionCost, after: FunctionCost) -> tuple[str, ...]:
    """Return the resources that a function needs more of, and ``occupancy`` if that fell."""
    return tuple(change.figure for change in _changes(before, after) if change.is_worse)


def changes_text(before: FunctionCost, after: FunctionCost) -> str:
    return ", ".join(map(str, _changes(before, after)))


def mix_change(before: FunctionCost, after: FunctionCost) -> dict[str, int]:
    """Return the change in the number of instructions, for each category that has one."""
    counts = zip(CATEGORIES, before.mix, after.mix, strict=True)
    return {category: new - old for category, old, new in counts if new != old}
