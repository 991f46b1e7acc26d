"""Retarget a sample of a package's kernels, and tell the coverage, the refusals and the growth."""

import argparse
import random
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import quantiles

import numpy as np

import gfxflow
from gfxflow.api.lifting import lift_records, lift_what_can_be, retarget_what_can_be
from gfxflow.raising.machines import gpu_named
from tests.raising.witness import OPT, ROUTES, complaint_of_opt
from tools import corpus
from tools.known_answers import KERNELS, known_kernels


def sample(package: str, target: str, most: int) -> list[tuple[gfxflow.CodeObject, int]]:
    objects = gfxflow.open(corpus.fetch(package), target)
    kernels = [(obj, kernel.entry) for obj in objects for kernel in obj._image.kernels]
    chosen = random.Random(0).sample(range(len(kernels)), min(most, len(kernels)))
    return [kernels[n] for n in sorted(chosen)]


def carry(to: str, runs: bool, job: tuple[gfxflow.CodeObject, list[int]]) -> list[dict]:
    obj, entries = job
    chosen = [obj._layout.function_starting[entry] for entry in entries]
    if OPT and (complaint := complaint_of_opt(lift_what_can_be(obj, chosen)[0])):
        raise SystemExit(f"{obj.source}: {complaint}")
    image, carried = retarget_what_can_be(obj, chosen, gpu_named(to), runs=runs)
    return [{**row, "source": obj.source} for row in lift_records(obj, carried, image).rows]


def known_answers_hold(package: str) -> bool:
    """Retarget the kernels whose answers NumPy knows, by every route of the random programs."""
    routes, outcomes = {(source, to) for source, _, to in ROUTES}, []
    for kernel, check in known_kernels(package):
        source = kernel._owner.target.partition(":")[0]
        for to in sorted(to for start, to in routes if start == source):
            try:
                new = kernel.retarget(to).function(kernel.name)
            except gfxflow.LiftError as error:
                outcome = error.reason
            else:
                outcome = "right" if check(new, np.random.default_rng(0), "late") else "WRONG"
            outcomes.append(outcome)
            print(f"  {check.__name__}, {source} to {to}: {outcome}", flush=True)
    return "right" in outcomes and "WRONG" not in outcomes


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.retarget_corpus", description=__doc__)
    add = parser.add_argument
    add("packages", nargs="*", metavar="PACKAGE", help="default: jax mojo")
    add("--target", default="gfx942", help="default: gfx942")
    add("--to", default="gfx950", help="default: gfx950")
    add("--kernels", type=int, default=300, metavar="N", help="of each package; default: 300")
    add("--run", action="store_true", help="run each kernel and its original")
    add("--jobs", type=int, default=1, metavar="N", help="processes; default: 1")
    options = parser.parse_args()
    has_failed = False
    for package in options.packages or ("jax", "mojo"):
        jobs: dict[gfxflow.CodeObject, list[int]] = {}
        for obj, entry in sample(package, options.target, options.kernels):
            jobs.setdefault(obj, []).append(entry)
        rows = []
        with ProcessPoolExecutor(options.jobs) as pool:
            for found in pool.map(partial(carry, options.to, options.run), jobs.items()):
                rows += found
                for row in (each for each in found if each["reason"]):
                    words = (row[key] for key in ("source", "reason", "instruction", "cause"))
                    print(*words, row["kernel"][:60], sep=" | ", flush=True)
        taken = [row for row in rows if not row["reason"]]
        reasons = Counter(row["reason"] for row in rows if row["reason"])
        print(f"{package}: {len(taken):,} of {len(rows):,} retargeted; refused: {dict(reasons)}")
        if len(taken) > 1:
            growth = quantiles([row["new_size"] / row["old_size"] for row in taken], n=10)
            print(f"  growth: a median of {growth[4]:.2f}; {growth[8]:.2f} at the ninth decile")
        if options.run:
            print(f"  {sum(bool(row['runs']) for row in taken):,} ran, and agree")
            has_failed |= package in KERNELS and not known_answers_hold(package)
        has_failed |= not taken or "different-results" in reasons
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
