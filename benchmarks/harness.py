"""Time whole processes and function calls, and hold the ratios against their goals."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

Command = Sequence[str | os.PathLike[str]]

SCRATCH = Path(__file__).parent.parent / "build" / "bench"
GFXFLOW = (sys.executable, "-m", "gfxflow")

# A child's peak memory starts at its parent's, so a small process does the starting.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""  # noqa: E501

missed: list[str] = []


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:7.2f} s {self.cpu_seconds:7.2f} s CPU {self.megabytes:6.0f} MB"


def measure(command: Command) -> Cost:
    """Run a command once, discarding its standard output."""
    done = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *command], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    seconds, cpu_seconds, peak = map(float, done.stdout.split())
    return Cost(seconds, cpu_seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6)


def side_by_side(commands: dict[str, Command], rounds: int = 3) -> list[Cost]:
    """Run the commands in turn, `rounds` times over; print and return the best run of each."""
    runs = [[measure(command) for command in commands.values()] for _ in range(rounds)]
    best = [min(costs) for costs in zip(*runs, strict=True)]
    for name, cost in zip(commands, best, strict=True):
        print(f"  {name:<44}{cost}", flush=True)
    return best


def best_time(work: Callable[[], object], rounds: int = 3) -> float:
    """Return the seconds that the quickest of some calls takes."""
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def goal(
    name: str, value: float, *, at_least: float | None = None, at_most: float | None = None
) -> None:
    """Print a figure beside its goal. A miss fails `make bench`, once all has run."""
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    wanted = f"at least {at_least:g}" if at_least is not None else f"at most {at_most:g}"
    print(f"  {name:<44}{value:7.2f}   {wanted}: {'met' if met else 'MISSED'}", flush=True)
    if not met:
        missed.append(name)


@cache
def objdump() -> str:
    """Find llvm-objdump 22: $LLVM_OBJDUMP, or where Debian and conda-forge put it."""
    names = [os.environ.get("LLVM_OBJDUMP", ""), "llvm-objdump-22", "llvm-objdump"]
    for path in filter(None, map(shutil.which, names)):
        if "version 22." in subprocess.check_output([path, "--version"], text=True):
            return path
    sys.exit("the benchmarks need llvm-objdump 22: install llvm-22, or set LLVM_OBJDUMP")


def objdump_command(*paths: Path) -> Command:
    return [objdump(), "-d", *paths]
