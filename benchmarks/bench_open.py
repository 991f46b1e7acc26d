"""Opening a large code object and reading its symbols and kernels, against pyelftools."""

import io

from elftools.elf.elffile import ELFFile

from benchmarks.harness import best_time, goal
from benchmarks.inputs import cupy_object
from gfxflow.binary.containers.walk import walk


def main() -> None:
    path = cupy_object("cub")

    def with_pyelftools() -> object:
        return list(
            ELFFile(io.BytesIO(path.read_bytes())).get_section_by_name(".symtab").iter_symbols()
        )

    theirs, ours = best_time(with_pyelftools), best_time(lambda: next(walk(path)).image().kernels)
    print(f"  {'pyelftools: symbols of cub':<44}{theirs:7.3f} s")
    print(f"  {'gfxflow: symbols, metadata and kernels':<44}{ours:7.3f} s")
    goal("times as fast as pyelftools", theirs / ours, at_least=3)
