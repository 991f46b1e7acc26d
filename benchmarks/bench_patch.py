"""Patching many sites of a large object, with both proofs and without the check of the code."""

import sys
from random import Random

import gfxflow
from benchmarks import generated
from benchmarks.harness import goal, objdump_command, side_by_side
from gfxflow.api.patching import original_of
from gfxflow.patch.edits import Insertion, Position
from gfxflow.patch.patcher import patch

KERNELS = 6800
_TEXT = "ds_read_b32 {dst}, {vaddr} {modifiers}\nds_read_b32 {dst}, {vaddr} {modifiers}"


def patch_sites(path, count):
    """Each is an LDS read, picked at random, and becomes two. So few share a trampoline."""
    obj = gfxflow.load(path)
    sites = Random(0).sample(obj._program.instructions.with_op("ds_read_b32"), count)
    insertions = [Insertion(at, Position.REPLACE, _TEXT) for at in sites]
    proof = patch(original_of(obj), insertions, checks_code=False).proof
    if not all(site.confirmed or site.verdict == "unreachable" for site in proof.sites):
        sys.exit("a site is not confirmed")


def main():
    path = generated.kernels(KERNELS)
    size = len(gfxflow.load(path)._program.instructions)
    print(f"Far patches in {KERNELS:,} generated kernels, of {size:,} instructions")
    own = (sys.executable, "-m", "benchmarks.bench_patch", path)
    commands = {
        "llvm-objdump -d": objdump_command(path),
        "10,000 sites": (*own, "10000"),
        "100,000 sites": (*own, "100000"),
    }
    llvm, few, many = side_by_side(commands, rounds=1)
    goal("100,000 sites, times as fast", llvm.seconds / many.seconds, at_least=1)
    goal("their memory, in GB", many.megabytes / 1000, at_most=4)
    goal("cost of ten times the sites", many.seconds / few.seconds, at_most=12)


if __name__ == "__main__":
    patch_sites(sys.argv[1], int(sys.argv[2]))
