"""How the proof scales with the number of calls and with the size of the code."""

import sys

import gfxflow
from benchmarks import generated
from benchmarks.harness import GFXFLOW, best_time, goal, objdump_command, side_by_side
from gfxflow.binary.elf.image import Image
from gfxflow.flow.program import Program
from gfxflow.proof.prove import prove

_SOLVE = "import sys, gfxflow; gfxflow.load(sys.argv[1])._result"


def _program(path):
    return Program(Image(path.read_bytes(), path.name))


def _proved(path):
    result = prove(_program(path))
    if any(site.verdict not in ("proven", "assumed") for site in result.sites):
        sys.exit(f"{path.name} has a site that is not bounded")
    return result


def main():
    print("Call and return pairs, decoded and proved in one process")
    seconds = []
    for pairs in (1638, 16384):
        path = generated.call_pairs(pairs)
        seconds.append(best_time(lambda path=path: _proved(path)))
        print(f"  {f'{pairs:,} pairs':<44}{seconds[-1]:7.2f} s")
    goal("cost of ten times the pairs", seconds[1] / seconds[0], at_most=15)

    for name, register in (("returns", 30), ("unresolved jumps", 8)):
        print(f"Many {name} in one function, with both analyses")
        paths = [generated.exits(count, register) for count in (1000, 10_000)]
        few, many = (best_time(lambda path=path: gfxflow.load(path).proof()) for path in paths)
        print(f"  {'1,000 and 10,000':<44}{few:7.2f} s{many:7.2f} s")
        goal(f"cost of ten times the {name}", many / few, at_most=15)

    print("Generated functions of 3,000 instructions, half of them with a frame of their own")
    costs = []
    for functions in (70, 700):
        path = generated.library(functions)
        commands = {
            f"llvm-objdump -d, {functions} functions": objdump_command(path),
            "the solver alone": (sys.executable, "-c", _SOLVE, path),
            "gfxflow prove, with both analyses": (*GFXFLOW, "prove", path),
        }
        llvm, solver, both = side_by_side(commands, rounds=1)
        costs.append(both)
    print(f"  {'the solver, times as fast':<44}{llvm.seconds / solver.seconds:7.2f}")
    print(f"  {'both, times as fast':<44}{llvm.seconds / both.seconds:7.2f}")
    goal("cost of ten times the functions", costs[1].seconds / costs[0].seconds, at_most=15)
