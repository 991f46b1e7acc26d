"""Reading a large code object against pyelftools, and the cost of the search for embedded code."""

import io
import sys

from elftools.elf.elffile import ELFFile

from benchmarks.harness import SCRATCH, best_time, goal, measure
from benchmarks.inputs import cupy_object
from gfxflow.binary.containers.walk import walk
from tools.corpus import fetch

# The search is timed inside the command's own run: two runs differ by more than it takes.
_TIMED_COMMAND = """
import atexit, os, pathlib, sys, time
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
import numpy  # unpacking this wheel's libraries imports it, with or without the search
from gfxflow.binary.containers import embedded
from gfxflow.cli.main import run
search, spent, note = embedded.parts, [], pathlib.Path(sys.argv.pop(1))
def timed(*arguments):
    start = time.thread_time()
    found = list(search(*arguments))
    spent.append(time.thread_time() - start)
    yield from found
embedded.parts = timed
atexit.register(lambda: note.write_text(str(sum(spent))))
run()
"""


def main() -> None:
    _reading()
    _searching("ls", rounds=5)
    _searching("scan", "-j1", "-o", str(SCRATCH / "search"), rounds=1)


def _searching(name: str, *options: str, rounds: int) -> None:
    SCRATCH.mkdir(parents=True, exist_ok=True)
    note = SCRATCH / "search-seconds"
    command = [sys.executable, "-c", _TIMED_COMMAND, note, name, fetch("cupy"), *options]
    runs = [(measure(command).cpu_seconds, float(note.read_text())) for _ in range(rounds)]
    total, search = map(sum, zip(*runs, strict=True))
    print(
        f"  {f'{name} of cupy':<44}{total / rounds:7.3f} s CPU, {search / rounds:.3f} s searching"
    )
    goal(f"{name}: times as long with the search", total / (total - search), at_most=1.1)


def _reading() -> None:
    path = cupy_object("cub")

    def with_pyelftools() -> object:
        return list(
            ELFFile(io.BytesIO(path.read_bytes())).get_section_by_name(".symtab").iter_symbols()
        )

    theirs, ours = best_time(with_pyelftools), best_time(lambda: next(walk(path)).image().kernels)
    print(f"  {'pyelftools: symbols of cub':<44}{theirs:7.3f} s")
    print(f"  {'gfxflow: symbols, metadata and kernels':<44}{ours:7.3f} s")
    goal("times as fast as pyelftools", theirs / ours, at_least=3)
