"""What a report costs, against the pressure of the same kernel and as a kernel grows."""

from operator import methodcaller

import gfxflow
from benchmarks.harness import best_time, goal
from benchmarks.inputs import cupy_object

_SIZE, _KERNELS = 25_000, 3
_PIECE = """
v_lshl_add_u32 v1, v0, 2, s4
.L{0}: global_load_dword v{1}, v1, s[2:3] offset:{2}
v_cmp_gt_u32 vcc, s5, v0
s_and_saveexec_b64 s[6:7], vcc
s_cbranch_execz .Lm{0}
ds_write_b32 v1, v0 offset:{2}
.Lm{0}: s_or_b64 exec, exec, s[6:7]
s_waitcnt vmcnt(0) lgkmcnt(0)
v_add_f32 v2, v{1}, v2
s_cbranch_scc0 .L{0}
"""


def _time(data, address, method):
    """The object is decoded and proved before the clock starts."""
    functions = [gfxflow.load(data).function(address) for _ in range(2)]
    return best_time(lambda: methodcaller(method)(functions.pop()), rounds=2)


def _generated(pieces):
    text = "".join(_PIECE.format(n, 20 + n % 50, 4 * (n % 500)) for n in range(pieces))
    return gfxflow.assemble(f"{text}s_endpgm", "gfx942").data


def main():
    obj = gfxflow.load(cupy_object("cub"))
    kernels = obj.kernels().assign(off=lambda table: (table.instructions - _SIZE).abs())
    for kernel in kernels.nsmallest(_KERNELS, "off").itertuples():
        print(f"cub's kernel at {kernel.address:#x}, of {kernel.instructions:,} instructions")
        report, pressure = (_time(obj.data, kernel.address, m) for m in ("report", "pressure"))
        goal("times as long as its pressure", report / pressure, at_most=5)
    print(f"one function of {_SIZE:,} instructions in loops, against a tenth of it")
    large, small = (_time(_generated(_SIZE // n), "snippet", "report") for n in (10, 100))
    goal("times as long", large / small, at_most=12)
