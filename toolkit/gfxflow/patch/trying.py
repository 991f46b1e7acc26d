"""Running the kernels that reach a patch, before and after."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import networkx as nx

from gfxflow.diffing.running.judging import compare_kernels
from gfxflow.flow.structure.calls import call_graph, unique_names
from gfxflow.flow.structure.layout import Layout
from gfxflow.patch.edits import Original, Refusal
from gfxflow.patch.record import patchings_of


class KernelTrial(NamedTuple):
    kernel: str
    runs: int
    outcome: str


def try_kernels(original: Original, after: Layout, lds: Mapping[str, int]) -> Iterator[KernelTrial]:
    """Raises `PatchError` if one computes something else. ``lds`` is what each launch adds."""
    before, names = original.layout, unique_names(original.layout)
    rows = patchings_of(after.program.image)[-1].rows
    patched = {names[f.address] for row in rows if (f := before.function_at(row.address))}
    reaching = {
        n for layer in nx.bfs_layers(call_graph(before).reverse(), [*patched]) for n in layer
    }
    for kernels in zip(original.image.kernels, after.program.image.kernels, strict=True):
        if names.get(kernels[0].entry) not in reaching:
            continue
        name = kernels[0].name
        found = compare_kernels(zip((before, after), kernels, strict=True), lds.get(name))
        if example := found.counterexample:
            was, now = example.formulas
            cause = f"on the emulator, {example.result} of {name} is {now} and was {was}"
            raise original.refusal(Refusal.DIFFERENT, cause)
        yield KernelTrial(name, found.runs or 0, found.reason or "")
