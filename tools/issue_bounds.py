"""Hold `issue_cycles` against llvm-mca 22, on the innermost loops of the samples and the corpus.

It fails if the bound is ever above llvm-mca's total cycles per iteration.
"""

import argparse
import itertools
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

import numpy as np

import gfxflow
from gfxflow import samples
from gfxflow.isa.issue import issue_cycles
from gfxflow.isa.tables.loading import supported_processors
from gfxflow.machine.traits import PROCESSORS
from tools import corpus
from tools.issue_tables import CRASHES_MCA, mca

_ITERATIONS = 50
_FUNCTIONS_PER_OBJECT = 12
_LOOPS_PER_OBJECT = 4


class Loop(NamedTuple):
    place: str
    processor: str
    lanes: int
    texts: list[str]
    bound: float


def innermost_loops(obj: gfxflow.CodeObject, function: gfxflow.Function) -> Iterator[Loop]:
    code, loops = obj._layout.code, function.loops()
    innermost = loops.header[~loops.header.isin(loops.parent)].tolist()
    if not innermost:
        return
    rows, nests = function.instructions(), function._plain_cfg().graph["loops"]
    rows = rows[[not CRASHES_MCA.match(op) for op in rows.op]]
    for header in innermost:
        body = rows[rows.block.isin(nests[header].blocks)]
        indices = code.address.searchsorted(np.asarray(body.address))
        cycles = issue_cycles(code, indices)
        assert cycles is not None
        lanes = int(code.wave_size[indices[0]]) or code.traits.wave_sizes[0]
        # Without labels, which llvm-mca would not find.
        texts = [code.at(index).text for index in indices.tolist()]
        place = f"{obj.source} {function.name} {header:#x}"
        yield Loop(place, code.processor, lanes, texts, max(cycles.values()))


def _addresses(obj: gfxflow.CodeObject) -> list[int]:
    return obj.functions().address.tolist()


def sample_loops() -> Iterator[Loop]:
    for obj in (obj for name in samples.names() for obj in gfxflow.open(samples.path(name))):
        for address in _addresses(obj):
            yield from innermost_loops(obj, obj.function(address))


def _targets_in_turn(objects: list[gfxflow.CodeObject]) -> Iterator[gfxflow.CodeObject]:
    by_processor = defaultdict(list)
    for obj in objects:
        by_processor[str(obj.target).partition(":")[0]].append(obj)
    known = [by_processor[processor] for processor in supported_processors()]
    for turn in itertools.zip_longest(*known):
        yield from (obj for obj in turn if obj is not None)


def package_loops(package: str, random: Random) -> Iterator[Loop]:
    """Yield a few loops of each object, so that even a short run meets every target."""
    objects = list(gfxflow.open(corpus.fetch(package)))
    random.shuffle(objects)
    for obj in _targets_in_turn(objects):
        addresses = _addresses(obj)
        chosen = random.sample(addresses, min(len(addresses), _FUNCTIONS_PER_OBJECT))
        loops = (loop for at in chosen for loop in innermost_loops(obj, obj.function(at)))
        yield from itertools.islice(loops, _LOOPS_PER_OBJECT)


def simulated(loop: Loop) -> float | None:
    """Return llvm-mca's cycles per iteration, or None if it left out an instruction."""
    processor = PROCESSORS[loop.processor].encoded_as or loop.processor
    options = (f"-iterations={_ITERATIONS}", "-all-views=0", "-summary-view")
    (region,) = mca(processor, loop.lanes, "\n".join([*loop.texts, ""]), *options)["CodeRegions"]
    summary = region["SummaryView"]
    is_whole = summary["Instructions"] == _ITERATIONS * len(loop.texts)
    return summary["TotalCycles"] / _ITERATIONS if is_whole else None


def report(results: list[tuple[Loop, float | None]]) -> int:
    compared = [(loop, cycles) for loop, cycles in results if cycles is not None]
    above = [(loop, cycles) for loop, cycles in compared if loop.bound > cycles]
    for loop, cycles in above:
        print(f"{loop.place}: the bound is {loop.bound}, but llvm-mca takes {cycles}")
    ratios = [loop.bound / cycles for loop, cycles in compared]
    targets = {loop.processor for loop, _ in compared}
    print(f"{len(compared)} loops on {len(targets)} targets; {len(above)} above llvm-mca")
    print(f"{len(results) - len(compared)} more have an instruction that llvm-mca refuses")
    if ratios:
        print(f"bound / llvm-mca: median {statistics.median(ratios):.2f}, most {max(ratios):.3f}")
    return int(bool(above) or not compared)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.issue_bounds", description=__doc__)
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help=", ".join(corpus.packages()))
    parser.add_argument("--loops", type=int, default=100, help="the most from each package")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := [name for name in options.packages if name not in corpus.packages()]:
        parser.error(f"unknown package {unknown[0]}")
    if options.loops < 0:
        parser.error("--loops cannot be negative")
    loops = list(sample_loops())
    for package in options.packages:
        loops += itertools.islice(package_loops(package, Random(options.seed)), options.loops)
    return report([(loop, simulated(loop)) for loop in loops])


if __name__ == "__main__":
    sys.exit(main())
