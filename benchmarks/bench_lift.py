"""What raising costs, against compiling its result."""

import random

import gfxflow
from benchmarks.harness import best_time, goal
from benchmarks.inputs import cupy_object
from gfxflow.raising.carrying import raise_each, taken
from gfxflow.raising.compiling import compiled, module_text
from gfxflow.raising.functions import Raiser
from gfxflow.raising.machines import gpu_named
from tools import corpus

_KERNELS = 12


def _times(data, most):
    """Raising starts from the file's bytes, so it pays for the decoder and the proof too."""
    made = []

    def raise_kernels():
        obj = gfxflow.load(data)
        kernels = obj._image.kernels
        raiser = Raiser(obj._layout, gpu_named("gfx950"), obj._result.code_read_as_data)
        chosen = random.Random(0).sample(kernels, min(most, len(kernels)))
        made[:] = raiser, taken(raise_each(raiser, chosen))
        module_text(*made)

    raising = best_time(raise_kernels, rounds=1)
    return raising, best_time(lambda: compiled(*made, "raised"), rounds=1)


def main():
    jax = [obj.data for obj in gfxflow.open(corpus.fetch("jax"), "gfx942") if len(obj.kernels())]
    inputs = {"jax's kernels": jax, f"{_KERNELS} of cub's": [cupy_object("cub").read_bytes()]}
    for name, objects in inputs.items():
        raising, compiling = map(
            sum, zip(*(_times(each, _KERNELS) for each in objects), strict=True)
        )
        print(f"{name}, for gfx950: {raising:.1f} s to raise, and {compiling:.1f} s to compile")
        goal("times as long as clang", raising / compiling, at_most=1)
