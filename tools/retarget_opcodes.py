"""Retarget a kernel around each opcode that the emulator runs, and compare the old with the new.

A seed gives an opcode the same encodings and inputs whatever the other options are.
"""

import argparse
import sys
from collections import Counter, defaultdict

from tests.raising.opcodes import ROUTES, WRONG, cases, check


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.retarget_opcodes", description=__doc__)
    parser.add_argument("--rounds", type=int, default=1, help="encodings of each; default: 1")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", metavar="REGEX", help="the start of a mnemonic")
    parser.add_argument("--share", type=float, default=1.0, help="of the opcodes; default: 1")
    parser.add_argument("--source", choices=[source for source, _ in ROUTES], help="default: all")
    parser.add_argument("--targets", nargs="+", metavar="GPU", help="default: each source's own")
    options = parser.parse_args()
    fates: dict[str, Counter[str]] = defaultdict(Counter)
    opcodes = defaultdict(set)
    for (source, lanes), targets in ROUTES.items():
        if options.source not in (None, source):
            continue
        chosen = cases(source, lanes, options.seed, options.rounds, options.only, options.share)
        for target, case, fate, remark in check(source, lanes, options.targets or targets, chosen):
            fates[route := f"{source} to {target}"][fate] += 1
            opcodes[route].add(case.opcode)
            if remark:
                title = f"{route}, denormals {case.mode}: {case.instruction.text}"
                print(f"{fate}: {title}: {remark}", flush=True)
    for route, tally in fates.items():
        counts = ", ".join(f"{number:,} {fate}" for fate, number in tally.most_common())
        print(f"{route}: {len(opcodes[route]):,} opcodes; {counts}")
    return int(not fates or any(tally[WRONG] for tally in fates.values()))


if __name__ == "__main__":
    sys.exit(main())
