"""How the proof scales with the number of calls and with the size of the code."""

import sys

import gfxflow
from benchmarks import generated
from benchmarks.harness import GFXFLOW, best_time, goal, objdump_command, side_by_side
from gfxflow.binary.elf.image import Image
from gfxflow.flow.program import Program
from gfxflow.proof.prove import prove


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

    path = generated.library(7000)
    result = _proved(path)
    instructions, sites = (
        len(_program(path).instructions),
        len(result.sites),
    )
    del result
    print(f"7,000 functions, {instructions:,} instructions, {sites:,} calls and returns")
    commands = {
        "llvm-objdump -d": objdump_command(path),
        "gfxflow prove": (*GFXFLOW, "prove", path),
    }
    llvm, ours = side_by_side(commands, rounds=1)
    goal("times as fast", llvm.seconds / ours.seconds, at_least=10)
    goal("peak memory, MB", ours.megabytes, at_most=3000)
