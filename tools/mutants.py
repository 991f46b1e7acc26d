"""Weaken one wait or `s_nop` of a shipped kernel, and hold `check --code` against the emulator.

Every mutant whose answer is wrong under late loads must be caught.
"""

import argparse
import struct
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from random import Random
from typing import NamedTuple

import numpy as np

import gfxflow
from gfxflow.checks.code.loads import Loads
from gfxflow.checks.code.region import Region
from gfxflow.isa.decoder import decode
from gfxflow.isa.hazards.sorts import Pause, pause_at
from tools.known_answers import Check, known_kernels

_PACKAGES = ("jax", "rocrand")
_MOST_STEPS = 20_000


class Mutant(NamedTuple):
    data: bytes
    kernel: str
    check: Check
    address: int
    offset: int
    word: int
    weakened: str
    """A counter, "s_nop" or "s_wait_alu"."""


def weaker_words(processor: str, word: int, pause: Pause) -> Iterator[tuple[int, str]]:
    """Yield each encoding that waits for one operation or one slot less, or for no ALU."""
    if pause.wait_states > 1:
        yield word - 1, "s_nop"
    if pause.kinds and not pause.counts:
        yield word | 0xFFFF, "s_wait_alu"
    for other in (word + (1 << bit) for bit in range(16) if pause.counts):
        counts = pause_at(decode(processor, [(0, struct.pack("<I", other))]), 0).counts
        changed = [name for name in pause.counts if counts.get(name) != pause.counts[name]]
        if len(changed) == 1 and counts.get(changed[0]) == pause.counts[changed[0]] + 1:
            yield other, changed[0]


def mutants_of(kernel: gfxflow.Function, check: Check) -> Iterator[Mutant]:
    obj, span = kernel._owner, kernel._function
    code, (text,) = obj._layout.code, obj._image.code_sections
    base = obj.data.index(text.data) - text.address
    for index in range(span.start, span.stop):
        if code.at(index).op.startswith(("s_wait", "s_nop")):
            address, (word, _) = int(code.address[index]), code.words_at(index)
            for other, what in weaker_words(code.processor, word, pause_at(code, index)):
                yield Mutant(obj.data, kernel.name, check, address, base + address, other, what)


def _findings(kernel: gfxflow.Function) -> set[tuple[int, str, str]]:
    return {each[:3] for each in kernel._owner._checker.findings_in(kernel._function)}


def _why_harmless(kernel: gfxflow.Function, mutant: Mutant) -> str:
    if mutant.weakened.startswith("s_") or mutant.weakened == "xcnt":
        return f"{mutant.weakened} is longer than any rule needs"
    checker = kernel._owner._checker
    region = Region(kernel._owner._layout, checker.graph, checker.blocks_around(kernel._function))
    loads, index = Loads(region, []), region.code.index_of(mutant.address) - region.first
    queues = [n for n, queue in enumerate(loads.queues) if queue.counter == mutant.weakened]
    if any(loads.loaded[region.cases[at]] for n in queues for at, *_ in loads.behind(index, n)):
        return "the load that it no longer waits for is not used before another wait"
    return "no load is in flight: it orders memory, or does nothing"


def judge(mutant: Mutant) -> tuple[str, bool]:
    """Return what the checker says of a mutant, and whether the emulator's answer is wrong."""
    data = bytearray(mutant.data)
    struct.pack_into("<I", data, mutant.offset, mutant.word)
    old, new = (gfxflow.load(bytes(each)).function(mutant.kernel) for each in (mutant.data, data))
    new.run = partial(new.run, max_steps=_MOST_STEPS)  # a loop may have a stale count
    try:
        is_wrong = not mutant.check(new, np.random.default_rng(0), "late")
    except gfxflow.RunError:
        is_wrong = True
    if gained := _findings(new) - _findings(old):
        return f"caught, as {min(severity for *_, severity in gained)}", is_wrong
    return f"not caught: {_why_harmless(old, mutant)}", is_wrong


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.mutants", description=__doc__)
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", default=_PACKAGES)
    parser.add_argument("--mutants", type=int, default=2000, metavar="N", help="default: 2000")
    options = parser.parse_args()
    kernels = [each for package in options.packages for each in known_kernels(package)]
    every = [mutant for kernel, check in kernels for mutant in mutants_of(kernel, check)]
    chosen = Random(0).sample(every, options.mutants)
    print(f"{len(chosen):,} of {len(every):,} mutants of {len(kernels)} kernels")
    with ProcessPoolExecutor(2) as pool:
        outcomes = list(pool.map(judge, chosen, chunksize=8))
    tally = Counter(outcomes)
    for verdict in sorted({verdict for verdict, _ in outcomes}):
        wrong, right = tally[verdict, True], tally[verdict, False]
        print(f"{wrong + right:6,} {verdict}; {wrong:,} of them give a wrong answer")
    missed = [
        mutant
        for mutant, (verdict, is_wrong) in zip(chosen, outcomes, strict=True)
        if is_wrong and verdict != "caught, as error"
    ]
    for mutant in missed:
        target = gfxflow.load(mutant.data).target
        print(f"MISSED: {target} {mutant.kernel} at {mutant.address:#x}, {mutant.weakened}")
    return int(bool(missed) or not any(is_wrong for _, is_wrong in outcomes))


if __name__ == "__main__":
    sys.exit(main())
