"""What checking the instructions costs, against llvm-objdump and as a function grows."""

import gfxflow
from benchmarks.harness import GFXFLOW, best_time, goal, objdump_command, side_by_side
from benchmarks.inputs import cupy_object

_PIECE = """
.L{0}: global_load_dword v{1}, v[0:1], off
ds_read_b32 v{2}, v0
s_cbranch_scc1 .Lm{0}
v_mfma_f32_16x16x16_f16 v[4:7], v[8:9], v[10:11], v[4:7]
.Lm{0}: s_waitcnt vmcnt(1) lgkmcnt(0)
v_add_f32 v2, v{2}, v2
s_cbranch_vccnz .L{0}
"""
_PIECES = 3000


def _checking_time(pieces):
    text = "".join(_PIECE.format(n, 20 + n % 50, 100 + n % 50) for n in range(pieces))
    data = gfxflow.assemble(f"{text}s_endpgm", "gfx942").data
    repeats = 10 * _PIECES // pieces
    return (
        best_time(lambda: [gfxflow.load(data).check(code=True) for _ in range(repeats)]) / repeats
    )


def main():
    for path in (cupy_object("cub"), cupy_object("cub", "gfx1201"), cupy_object("thrust")):
        print(path.name)
        listing, check = side_by_side(
            {
                "llvm-objdump -d": objdump_command(path),
                "gfxflow check --code": (*GFXFLOW, "check", "--code", path),
            }
        )
        goal("times as fast as llvm-objdump", listing.seconds / check.seconds, at_least=1)
    print(f"one function of {10 * _PIECES:,} loops, against one of {_PIECES:,}")
    goal("times as long", _checking_time(10 * _PIECES) / _checking_time(_PIECES), at_most=12)
