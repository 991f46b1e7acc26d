"""What finding all bitwise chains costs, against llvm-objdump and as a chain grows."""

import gfxflow
from benchmarks.harness import GFXFLOW, best_time, goal, objdump_command, side_by_side
from benchmarks.inputs import cupy_object

_LINK = "v_xor_b32 v0, v0, v1\nv_bfi_b32 v0, v0, v2, v1\n"
_SIDE_RESULT = "v_and_b32 v3, 7, v0\n"
_LINKS = 1000


def _lifting_time(link, count):
    """A short chain is lifted several times over, or its best time would be luckier."""
    function = gfxflow.assemble(link * count + "s_endpgm", "gfx942").function("snippet")
    repeats = 10 * _LINKS // count
    return best_time(lambda: [len(function.bitwise()) for _ in range(repeats)]) / repeats


def main():
    path = cupy_object("thrust")
    print(path.name)
    listing, chains = side_by_side(
        {"llvm-objdump -d": objdump_command(path), "gfxflow bitwise": (*GFXFLOW, "bitwise", path)}
    )
    goal("cost against llvm-objdump", chains.seconds / listing.seconds, at_most=5)
    print(f"one chain of {10 * _LINKS:,} links, against one of {_LINKS:,}")
    for name, link in (("with one result", _LINK), ("with one at each link", _LINK + _SIDE_RESULT)):
        short, long = (_lifting_time(link, count) for count in (_LINKS, 10 * _LINKS))
        goal(name, long / short, at_most=15)
