"""`gfxflow summary` and `gfxflow grep` of the cupy wheel against `llvm-objdump -d`, in CPU time."""

import gfxflow
from benchmarks.harness import GFXFLOW, SCRATCH, goal, measure, objdump_command
from tools.corpus import fetch

# Listing all 27 objects takes minutes, so one target of each family stands for them.
SAMPLE = ("gfx942", "gfx1100")
# It is in the largest objects, which grep must then prove and lay out as well as decode.
RARE_OP = "v_pk_max_i16"


def main() -> None:
    wheel, llvm = fetch("cupy"), _objdump_seconds()
    for name, options, least in (("summary", [], 20), ("grep", ["--op", RARE_OP], 10)):
        cost = min(measure([*GFXFLOW, name, wheel, "-j1", *options]) for _ in range(2))
        print(f"  {' '.join(['gfxflow', name, *options]):<44}{cost}")
        goal(f"{name}, times as fast", llvm / cost.cpu_seconds, at_least=least)


def _objdump_seconds() -> float:
    """Return the CPU time for the sample, scaled by the bytes of code to the whole wheel."""
    SCRATCH.mkdir(parents=True, exist_ok=True)
    paths, sampled, total = [], 0, 0
    for number, obj in enumerate(gfxflow.open(fetch("cupy"))):
        size = obj.sections().query("name == '.text'")["size"].sum()
        total += size
        if obj.target in SAMPLE:
            sampled += size
            paths.append(SCRATCH / f"cupy-{number}.co")
            obj.save(paths[-1])
    cost = measure(objdump_command(*paths))
    seconds = float(cost.cpu_seconds * total / sampled)
    print(
        f"  {f'llvm-objdump -d, {len(paths)} objects, {sampled / total:.1%} of the code':<44}{cost}"
    )
    print(f"  {'scaled to all the code':<44}{seconds:17.2f} s CPU")
    return seconds
