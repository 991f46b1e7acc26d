"""The solver alone on the corpus's objects that have calls, against the first release's."""

import json
import os
import subprocess
import sys
from pathlib import Path

import gfxflow
from benchmarks.harness import SCRATCH, goal
from tools import corpus

RELEASE = "623821f"
ROOT = Path(__file__).parents[1]
PACKAGES = ("cupy", "jax", "jax7", "mojo")

# It runs on either version, and so keeps to what both have.
_TIMER = """
import json, sys, time, gfxflow
from gfxflow.proof.prove import prove
seconds = []
for path in sys.argv[1:]:
    program = gfxflow.load(path)._program
    program.instructions
    start = time.process_time()
    prove(program)
    seconds.append(time.process_time() - start)
print(json.dumps(seconds))
"""


def _objects_with_calls(package):
    paths = {}
    for obj in gfxflow.open(corpus.fetch(package)):
        if obj._program.instructions.with_op("s_swappc_b64", "s_call_b64"):
            paths[obj.sha256] = path = SCRATCH / f"{package}-{obj.sha256[:12]}.co"
            path.write_bytes(obj.data)
    return list(paths.values())


def _seconds(toolkit, paths):
    command = [sys.executable, "-c", _TIMER, *paths]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": toolkit}))


def main():
    released = SCRATCH / RELEASE
    released.mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", RELEASE, "toolkit"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", released], input=archive, check=True)
    print(f"CPU time of the solver at {RELEASE} and now; the best of three for each object")
    totals = [0.0, 0.0]
    for package in PACKAGES:
        paths = _objects_with_calls(package)
        runs = [[_seconds(top / "toolkit", paths) for top in (released, ROOT)] for _ in range(3)]
        then, now = (sum(map(min, *version)) for version in zip(*runs, strict=True))
        print(f"  {f'{package}, {len(paths)} objects':<44}{then:7.2f} s{now:7.2f} s", flush=True)
        totals = [totals[0] + then, totals[1] + now]
    goal("share of the time then", totals[1] / totals[0], at_most=0.67)
