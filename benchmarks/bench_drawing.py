"""The picture of the real corpus's largest function, against that of a 300-block one."""

from collections.abc import Iterator
from typing import NamedTuple

import gfxflow
from benchmarks.harness import best_time, goal
from gfxflow.flow.structure.layout import Layout
from tools.corpus import fetch, packages


class Candidate(NamedTuple):
    blocks: int
    instructions: int
    source: str
    address: int


def candidates() -> Iterator[Candidate]:
    for package in packages():
        for obj in gfxflow.open(fetch(package)):
            layout = Layout(obj._program)
            for function in layout.functions:
                first, last = layout.blocks.start.searchsorted([function.start, function.stop])
                size = function.stop - function.start
                yield Candidate(int(last - first), size, obj.source, function.address)


def drawing_time(name: str, candidate: Candidate) -> float:
    function = gfxflow.load(candidate.source).function(candidate.address)
    seconds = best_time(lambda: function.cfg().draw().svg)
    size = f"{candidate.blocks:,} blocks, {candidate.instructions:,} instructions"
    print(f"  {name:<44}{seconds:7.2f} s   {size}", flush=True)
    return seconds


def main() -> None:
    found = list(candidates())
    usual = drawing_time("300 blocks", min(found, key=lambda c: abs(c.blocks - 300)))
    for measure in ("blocks", "instructions"):
        largest = max(found, key=lambda candidate, name=measure: getattr(candidate, name))
        seconds = drawing_time(f"most {measure}", largest)
        goal(f"most {measure}, times as long", seconds / usual, at_most=3)
