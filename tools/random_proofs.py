"""Hold the proofs of seeded random programs against concrete runs of them.

A seed gives the same program and runs whatever the other options are. In a contradiction, `l3+2` is
the second instruction after the one at label `l3`.
"""

import argparse
import signal
import sys
import traceback
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.proof.random_objects import build, source
from tests.proof.random_programs import draft
from tests.proof.witness import Witness

_BATCH = 500  # programs that share the starts of clang and lld

Outcome = tuple[Counter[str], dict[int, str]]


class _Slow(BaseException):
    """A program has used up its time."""


def _interrupt(*_: object) -> None:
    raise _Slow


def check(seconds: float, seeds: range) -> Outcome:
    """Return the tallies, and the contradiction of each seed that has one."""
    tally: Counter[str] = Counter()
    wrong = {}
    signal.signal(signal.SIGVTALRM, _interrupt)
    for built in build([draft(seed) for seed in seeds]):
        try:
            try:
                signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
                witness = Witness(built)
            finally:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            found = witness.contradiction()
            tally.update(witness.tally)
        except _Slow:
            print(f"seed {built.draft.seed} is skipped: no proof in {seconds:g} s", file=sys.stderr)
            tally["programs skipped as slow"] += 1
            continue
        except Exception:  # a crash must not cost the rest of a long run
            found = traceback.format_exc()
        if found:
            wrong[built.draft.seed] = found
    return tally, wrong


def report(outcomes: Iterable[Outcome]) -> int:
    total: Counter[str] = Counter()
    by_rules: Counter[str] = Counter()
    for tally, wrong in outcomes:
        total.update(tally)
        for seed, found in wrong.items():
            program = draft(seed)
            rules = ", ".join(program.rules) or "no rule"
            by_rules[rules if len(program.rules) < 2 else "several rules"] += 1
            print(
                f"seed {seed}, {program.machine}, {rules}: {found}\n{source(program)}", flush=True
            )
    for name, number in sorted(total.items()):
        print(f"{number:>10,} {name}")
    print(f"{by_rules.total():>10,} wrong proofs")
    for rules, number in sorted(by_rules.items()):
        print(f"{number:>10,} wrong proofs with {rules}")
    return int(bool(by_rules))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.random_proofs", description=__doc__)
    parser.add_argument("--programs", type=int, default=1000, metavar="N", help="default: 1000")
    parser.add_argument("--first", type=int, default=0, metavar="SEED", help="default: 0")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="processes; default: 1")
    parser.add_argument(
        "--seconds", type=float, default=2, help="CPU time for one proof, or 0 for any; default: 2"
    )
    options = parser.parse_args()
    if min(options.programs, options.jobs) < 1 or min(options.first, options.seconds) < 0:
        parser.error("--programs and --jobs must be at least 1, and the others at least 0")
    seeds = range(options.first, options.first + options.programs)
    size = min(_BATCH, -(-len(seeds) // options.jobs))
    batches = [seeds[at : at + size] for at in range(0, len(seeds), size)]
    work = partial(check, options.seconds)
    if options.jobs == 1:
        return report(map(work, batches))
    with ProcessPoolExecutor(options.jobs) as pool:
        return report(pool.map(work, batches))


if __name__ == "__main__":
    sys.exit(main())
