"""Run seeded random C on the emulator, and compare it with the host's build of the same source.

A seed gives the same program, target, wave size and level whatever the other options are.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor

from tests.emulate.random_c.builds import MISCOMPILED, Outcome, build_of, check, loads_of, source_of
from tests.emulate.random_c.programs import program

_BATCH = 100  # programs that share a start of gcc, and of clang where they have one build


def report(outcomes: Iterable[Outcome]) -> int:
    total: Counter[str] = Counter()
    operations: set[str] = set()
    for outcome in outcomes:
        total.update(outcome.tally)
        total["that clang cannot compile"] += len(outcome.not_compiled)
        total["that clang miscompiles"] += len(outcome.mismatches.keys() & MISCOMPILED)
        total["other mismatches"] += len(outcome.mismatches.keys() - MISCOMPILED)
        operations |= outcome.operations
        for seed, text in (outcome.not_compiled | outcome.mismatches).items():
            cause = MISCOMPILED.get(seed, text)
            print(f"seed {seed}, {build_of(seed)}, {loads_of(seed)} loads: {cause}", flush=True)
    for name, number in {"different operations": len(operations), **total}.items():
        print(f"{number:>12,} {name}")
    return int(bool(total["other mismatches"]) or not total["programs run"])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.random_kernels", description=__doc__)
    parser.add_argument("--programs", type=int, default=2000, metavar="N", help="default: 2000")
    parser.add_argument("--first", type=int, default=0, metavar="SEED", help="default: 0")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="processes; default: 1")
    parser.add_argument("--show", type=int, metavar="SEED", help="only print a program")
    options = parser.parse_args()
    if min(options.programs, options.jobs) < 1 or options.first < 0:
        parser.error("--programs and --jobs must be at least 1, and --first at least 0")
    if options.show is not None:
        shown, build = program(options.show), build_of(options.show)
        print(f"// {build}: {' '.join(build.flags)}")
        print(f"// grid {shown.grid}, block {shown.block}, scalars {shown.scalars}")
        print(source_of([shown]))
        return 0
    seeds = sorted(range(options.first, options.first + options.programs), key=build_of)
    size = min(_BATCH, -(-len(seeds) // options.jobs))
    batches = [seeds[at : at + size] for at in range(0, len(seeds), size)]
    if options.jobs == 1:
        return report(map(check, batches))
    with ProcessPoolExecutor(options.jobs) as pool:
        return report(pool.map(check, batches))


if __name__ == "__main__":
    sys.exit(main())
