"""Whole `gfxflow scan` processes against `llvm-objdump -d`, and against each other.

llvm-objdump reads objects that are already unpacked, in one process for each target. It gets every
fourth, in order of size, and its time is scaled by their share of the code.
`python -m benchmarks.bench_scan --whole` gives it all of them.
"""

import shutil
import sys
from pathlib import Path

import gfxflow
from benchmarks import harness
from benchmarks.harness import (
    GFXFLOW,
    SCRATCH,
    Command,
    Cost,
    goal,
    measure,
    objdump_command,
    side_by_side,
)
from tools.corpus import fetch

FOLDER = SCRATCH / "scan"
EVERY = 4
SMALL_CORPUS = 400


def scan_command(path: Path, name: str, jobs: int = 1) -> Command:
    return [*GFXFLOW, "scan", path, "-o", FOLDER / name, "--jobs", str(jobs), "--fail-on", "error"]


def write_objects(name: str, objects: list[bytes]) -> list[Path]:
    (folder := FOLDER / name).mkdir(parents=True)
    paths = [folder / f"{number}.co" for number in range(len(objects))]
    for path, data in zip(paths, objects, strict=True):
        path.write_bytes(data)
    return paths


def against_objdump(package: str, every: int, times_as_fast: float) -> None:
    wheel = fetch(package)
    one, two = side_by_side(
        {
            f"gfxflow scan {package}, one job": scan_command(wheel, package),
            f"gfxflow scan {package}, two jobs": scan_command(wheel, package, 2),
        },
        rounds=3,
    )
    objects = gfxflow.Corpus.read(FOLDER / package).objects.drop_duplicates("sha256")
    chosen = objects.sort_values("code_size", kind="stable").iloc[every // 2 :: every]
    # Given several files, llvm-objdump decodes all for the first one's processor, and may crash.
    runs = []
    for number, (_, group) in enumerate(chosen.groupby("target")):
        data = [gfxflow.load(source).data for source in group.source]
        runs.append(measure(objdump_command(*write_objects(f"{package}-{number}", data))))
    scale = objects.code_size.sum() / chosen.code_size.sum()
    whole = Cost(
        scale * sum(run.seconds for run in runs),
        scale * sum(run.cpu_seconds for run in runs),
        max(run.megabytes for run in runs),
    )
    label = f"llvm-objdump -d, scaled from {len(chosen):,} of {len(objects):,}"
    print(f"  {label:<44}{whole}")
    goal(f"{package}, times as fast", whole.seconds / one.seconds, at_least=times_as_fast)
    goal(f"{package}, two jobs over one", one.seconds / two.seconds, at_least=1.6)


def growth() -> None:
    """Ten copies of some objects, each with a hash of its own, against one copy."""
    binary = gfxflow.open(fetch("aiter"))
    spread = [binary[n * len(binary) // SMALL_CORPUS].data for n in range(SMALL_CORPUS)]
    commands = {}
    for copies in (1, 10):
        name = f"{copies * SMALL_CORPUS}-objects"
        write_objects(name, [data + bytes(copy) for copy in range(copies) for data in spread])
        commands[f"gfxflow scan {name}"] = scan_command(FOLDER / name, f"{name}.scan")
    small, large = side_by_side(commands, rounds=1)
    goal("ten times the inputs, times as long", large.seconds / small.seconds, at_most=12)
    goal("ten times the inputs, times the memory", large.megabytes / small.megabytes, at_most=1.25)


def memory() -> None:
    """Peaks are of the largest process. cupy unpacks to 12 times its largest object."""
    objects = gfxflow.Corpus.read(FOLDER / "cupy").objects
    largest = gfxflow.load(objects.source[objects["size"].idxmax()]).data
    (path,) = write_objects("largest", [largest])
    alone, wheel = side_by_side(
        {
            "gfxflow scan, cupy's largest object": scan_command(path, "largest.scan"),
            "gfxflow scan, the whole wheel": scan_command(fetch("cupy"), "cupy", 2),
        },
        rounds=1,
    )
    goal("the whole wheel, times the memory", wheel.megabytes / alone.megabytes, at_most=2)


def main(every: int = EVERY) -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    try:
        against_objdump("cupy", every, 10)
        against_objdump("aiter", every, 4)
        growth()
        memory()
    finally:
        shutil.rmtree(FOLDER, ignore_errors=True)


if __name__ == "__main__":
    main(1 if "--whole" in sys.argv else EVERY)
    sys.exit(bool(harness.missed))
