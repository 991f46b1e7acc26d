"""Run every benchmarks/bench_*.py, or the named ones: python -m benchmarks [NAME...]."""

import compileall
import importlib
import os
import platform
import sys
from pathlib import Path

import gfxflow
from benchmarks import harness


def main() -> int:
    known = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
    chosen = sys.argv[1:] or known
    if unknown := [name for name in chosen if name not in known]:
        sys.exit(f"no benchmark {unknown[0]!r}; choose from {', '.join(known)}")
    compileall.compile_dir(gfxflow.__path__[0], quiet=1)  # as installing a wheel does
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for name in chosen:
        module = importlib.import_module(f"benchmarks.bench_{name}")
        print(f"\n== {name}: {module.__doc__.splitlines()[0]}", flush=True)
        module.main()
    print(f"\n{len(harness.missed)} goals missed", *harness.missed, sep="\n  ")
    return 1 if harness.missed else 0


if __name__ == "__main__":
    sys.exit(main())
