"""Compare peak register pressure with the counts that compilers declared, over the real corpus.

    python -m tools.pressure [--all]

Of the large packages it takes every few kernels, unless told to take all.
"""

import argparse
from collections.abc import Iterator

import pandas as pd

import gfxflow
from gfxflow.checks.descriptor import KernelDescriptor
from gfxflow.checks.resources import resources
from gfxflow.flow.registers.liveness import pressure
from gfxflow.machine.traits import Family
from tools.corpus import fetch

STEPS = {"jax": 1, "aiter": 1, "rocrand": 4, "cupy": 60}


def measure(package: str, every: int) -> Iterator[dict[str, object]]:
    for obj in gfxflow.open(fetch(package)):
        # The rest of aiter is hand-written assembly.
        if package == "aiter" and not obj.source.endswith(".hsaco"):
            continue
        for kernel in obj._image.kernels[::every]:
            descriptor = KernelDescriptor(kernel)
            declared = resources(descriptor)
            live = pressure(obj._layout, obj._layout.function_starting[kernel.entry])
            # With one file for both, the declared count takes in the AGPRs.
            vectors = live.vgprs + live.agprs * (descriptor.family in Family.UNIFIED)
            place = {"package": package, "source": obj.source, "kernel": kernel.name}
            yield {**place, "file": "vector", "peak": vectors.max(), "declared": declared.vgprs}
            yield {**place, "file": "scalar", "peak": live.sgprs.max(), "declared": declared.sgprs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--csv", help="also write a row for each kernel here")
    options = parser.parse_args()
    steps = dict.fromkeys(STEPS, 1) if options.all else STEPS
    table = pd.DataFrame(row for package, every in steps.items() for row in measure(package, every))
    table = table[table.declared > 0]
    table = table.assign(ratio=table.peak / table.declared, above=table.peak > table.declared)
    if options.csv:
        table.to_csv(options.csv, index=False)
    summary = table.groupby(["file", "package"]).agg(
        kernels=("ratio", "size"),
        tenth=("ratio", lambda ratios: ratios.quantile(0.1)),
        median=("ratio", "median"),
        ninetieth=("ratio", lambda ratios: ratios.quantile(0.9)),
        above=("above", "sum"),
    )
    print(summary.round(2))


if __name__ == "__main__":
    main()
