"""Fuzz each opcode that the emulator runs against an interpreter of AMD's pseudocode."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.emulate.pseudocode.sweep import READERS, fuzz


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.pseudocode", description=__doc__)
    parser.add_argument("--rounds", type=int, default=4, help="encodings of each form; default: 4")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", metavar="REGEX", help="the start of a mnemonic")
    parser.add_argument("--list", action="store_true", help="name the opcodes that are not fuzzed")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="processes; default: 1")
    options = parser.parse_args()
    has_failed = False
    sweep = partial(fuzz, rounds=options.rounds, seed=options.seed, only=options.only)
    with ProcessPoolExecutor(options.jobs) as pool:
        outcomes = pool.map(sweep, *zip(*READERS, strict=True))
        for (target, lanes), (opcodes, trials, differences) in zip(READERS, outcomes, strict=True):
            fates = ", ".join(f"{len(names):,} {fate}" for fate, names in sorted(opcodes.items()))
            print(f"{target} wave{lanes}: {fates}; {trials:,} trials; {len(differences)} differ")
            for text in differences.values():
                print(f"  {text}")
            for fate in sorted(opcodes.keys() - {"fuzzed"}) if options.list else ():
                print(f"  {fate}: {' '.join(sorted(opcodes[fate]))}")
            has_failed |= bool(differences)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
