"""Whole `gfxflow prove` and `gfxflow disasm` processes against `llvm-objdump -d`."""

from benchmarks.harness import GFXFLOW, goal, objdump_command, side_by_side
from benchmarks.inputs import cupy_object


def main() -> None:
    cub, thrust = cupy_object("cub"), cupy_object("thrust")
    llvm, prove, disasm = side_by_side(
        {
            "llvm-objdump -d cub": objdump_command(cub),
            "gfxflow prove cub": [*GFXFLOW, "prove", cub],
            "gfxflow disasm cub": [*GFXFLOW, "disasm", cub],
        }
    )
    goal("prove cub, times as fast", llvm.seconds / prove.seconds, at_least=5)
    goal("prove cub, peak MB", prove.megabytes, at_most=600)
    goal("disasm cub, times as fast", llvm.seconds / disasm.seconds, at_least=2)

    llvm, prove = side_by_side(
        {
            "llvm-objdump -d thrust": objdump_command(thrust),
            "gfxflow prove thrust": [*GFXFLOW, "prove", thrust],
        },
        rounds=5,
    )
    goal("prove thrust, times as fast", llvm.seconds / prove.seconds, at_least=2)
