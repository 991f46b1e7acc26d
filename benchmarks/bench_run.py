"""The emulator on jax's ThreeFry kernel, against NumPy itself and against the size of the grid."""

import tracemalloc

import numpy as np

import gfxflow
from benchmarks.harness import best_time, goal
from tools.corpus import fetch

_WAVES, _LANES, _BLOCK = 1024, 64, 128
_ADDITIONS = 50


def main():
    kernel = gfxflow.load(fetch("jax"), "gfx942", "ThreeFry2x32Kernel").function(
        "ThreeFry2x32Kernel"
    )
    rng = np.random.default_rng(0)

    def launch(waves):
        count = waves * _LANES
        buffers = rng.integers(2**32, size=(6, count), dtype=np.uint32)
        return lambda: kernel.run(count // _BLOCK, _BLOCK, (*buffers, count, None))

    a, b, total = rng.integers(2**32, size=(3, _WAVES, _LANES), dtype=np.uint32)
    active = np.ones(total.shape, bool)

    def additions():
        for _ in range(_ADDITIONS):
            np.add(a, b, out=total, where=active)

    small, large = launch(_WAVES), launch(10 * _WAVES)
    instructions = small().steps / _WAVES
    rounds = [[best_time(work) for work in (additions, small, large)] for _ in range(5)]
    bare, few, many = map(min, zip(*rounds, strict=True))
    for name, seconds in (
        ("a masked addition", bare / _ADDITIONS),
        ("an instruction", few / instructions),
    ):
        print(f"  {f'{name}, for each wave':<44}{seconds / _WAVES * 1e9:7.0f} ns")
    goal("additions that an instruction costs", few / instructions / (bare / _ADDITIONS), at_most=5)
    goal("cost of ten times the grid", many / few, at_most=12)

    peaks = []
    for work in (small, large):
        tracemalloc.start()
        work()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    print(f"  {'memory beyond the buffers':<44}{peaks[0] / 1e6:7.1f} MB{peaks[1] / 1e6:7.1f} MB")
    goal("memory for ten times the grid", peaks[1] / peaks[0], at_most=1.1)
