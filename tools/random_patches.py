"""Patch seeded random C at random places, by each route, and compare with the host."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.patch.random_edits import check

_BATCH = 9


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.random_patches", description=__doc__)
    parser.add_argument("--programs", type=int, default=270, metavar="N", help="default: 270")
    parser.add_argument("--first", type=int, default=0, metavar="SEED", help="default: 0")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="processes; default: 1")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.programs)
    total: Counter[str] = Counter()
    with ProcessPoolExecutor(options.jobs) as pool:
        for tally, faults in pool.map(
            check, [seeds[n : n + _BATCH] for n in range(0, len(seeds), _BATCH)]
        ):
            total.update(tally, faults=len(faults))
            for fault in faults:
                print(fault, flush=True)
    for name, number in sorted(total.items()):
        print(f"{number:>12,} {name}")
    return int(bool(total["faults"]) or not total["patched objects run"])


if __name__ == "__main__":
    sys.exit(main())
