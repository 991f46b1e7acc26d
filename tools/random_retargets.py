"""Retarget random C and hold it to the host's answers, and tangles of branches to their own.

A seed gives the same program, build and route whatever the other options are.
"""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.raising.tangles import survives
from tests.raising.witness import case_of, check

_BATCH = 6


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.random_retargets", description=__doc__)
    parser.add_argument("--programs", type=int, default=990, metavar="N", help="default: 990")
    parser.add_argument("--tangles", type=int, default=2000, metavar="N", help="default: 2000")
    parser.add_argument("--first", type=int, default=0, metavar="SEED", help="default: 0")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="processes; default: 1")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.programs)
    tally: Counter[str] = Counter()
    with ProcessPoolExecutor(options.jobs) as pool:
        batches = [seeds[start : start + _BATCH] for start in range(0, len(seeds), _BATCH)]
        for outcome in pool.map(check, batches):
            tally.update(outcome.tally, refused=len(outcome.refusals), WRONG=len(outcome.faults))
            for word, texts in (("refused", outcome.refusals), ("WRONG", outcome.faults)):
                for seed, text in texts.items():
                    print(f"seed {seed}, {case_of(seed)[0]}, {word}: {text}", flush=True)
        tangles = range(options.first, options.first + options.tangles)
        for seed, is_right in zip(tangles, pool.map(survives, tangles), strict=True):
            tally["tangles" if is_right else "WRONG"] += 1
            if not is_right:
                print(f"tangle {seed} is WRONG", flush=True)
    for subject, number in sorted(tally.items()):
        print(f"{number:>6,} {subject}")
    return int(bool(tally["WRONG"]) or tally["refused"] == len(seeds) > 0 or not tally.total())


if __name__ == "__main__":
    sys.exit(main())
