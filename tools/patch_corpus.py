"""Split the LDS pairs of the real corpus, and hold each result against outside witnesses."""

import argparse
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import gfxflow
from benchmarks.harness import objdump
from tests.patch import loader
from tests.patch.counting import counts_and_profile
from tools import corpus
from tools.known_answers import known_kernels, threefry

_PAIR = re.compile(rb"\tds_(?:(?:read|write|wrxchg)2|\w+_2addr)")
_UNDECODED = re.compile(rb"\t(?:\.long|<unknown>)")
_ROUTES = (None, "near", "far", "island")


def _listed(obj: gfxflow.CodeObject) -> tuple[int, int]:
    """Count the pairs, and the words that are no instruction, as llvm-objdump sees them."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(obj.data)
        file.flush()
        text = subprocess.run([objdump(), "-d", file.name], check=True, capture_output=True).stdout
    return len(_PAIR.findall(text)), len(_UNDECODED.findall(text))


def split(source: str) -> tuple[Counter[str], str | None]:
    obj, tally = gfxflow.load(source), Counter(["objects"])
    try:
        with warnings.catch_warnings(action="ignore"):
            patched = obj.patch("split-ds-pairs")
        loader.load(patched.data)
        loader.same_places(obj.data, patched.data)
    except (gfxflow.Error, loader.LoadError) as error:
        return tally, f"{error}" if isinstance(error, gfxflow.Error) else f"{source}: {error}"
    pairs, undecoded = _listed(patched)
    if pairs or (undecoded and undecoded > _listed(obj)[1]):
        return tally, f"{source}: llvm-objdump finds {pairs} pairs and {undecoded} bad words"
    if patched is obj:
        return tally, None
    if gfxflow.load(patched.data).patch("split-ds-pairs").data != patched.data:
        return tally, f"{source}: a second pass changes it"
    sites, raised = patched.patches, patched.raised_kernels
    tally.update(["objects patched", *(f"sites {route}" for route in sites.route)])
    tally.update(f"sites far, via {via}" for via in sites.via.dropna())
    tally["kernels raised"] += len(raised)
    tally["kernels with less occupancy"] += sum(raised.occupancy_after < raised.occupancy_before)
    return tally, None


def known_answers() -> tuple[Counter[str], list[str]]:
    """Patch ThreeFry at every instruction, and count its blocks."""
    tally, faults = Counter[str](), []
    kernels = [kernel for kernel, check in known_kernels("jax") if check is threefry]
    for number, kernel in enumerate(kernels):
        obj, table = kernel._owner, kernel.instructions()
        edit, rng = obj.edit(), np.random.default_rng(number)
        for address in table.address:
            edit.before(address, "s_cmp_eq_u32 0, 0\ns_mov_b32 {s0}, -1\nv_mov_b32 {v0}, {s0}")
        for route in _ROUTES:
            patched = edit.apply(route)
            loader.load(patched.data)
            if all(threefry(patched.function(kernel.name), rng, n) for n in ("early", "late")):
                tally[f"ThreeFry right, route {route}"] += 1
            else:
                faults.append(f"{obj.source}: ThreeFry is wrong by the route {route}")
        words = np.zeros((6, 300), np.uint32)
        counted, profiled = counts_and_profile(obj, kernel.name, 2, 128, (*words, 300, None))
        tally["ThreeFry's blocks counted"] += counted == profiled
        faults += [f"{obj.source}: count-blocks differs from the profile"] * (counted != profiled)
    return tally, faults + ["ThreeFry was not found"] * (not kernels)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.patch_corpus", description=__doc__)
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", default=list(corpus.packages()))
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="processes; default: 1")
    options, has_failed = parser.parse_args(), False
    with ProcessPoolExecutor(options.jobs) as pool:
        for package in options.packages:
            answers = pool.submit(known_answers) if package == "jax" else None
            sources = {obj.sha256: obj.source for obj in gfxflow.open(corpus.fetch(package))}
            total = Counter[str]()
            for tally, fault in pool.map(split, sources.values()):
                total.update(tally, faults=bool(fault))
                if fault:
                    print(fault, flush=True)
            if answers:
                tally, faults = answers.result()
                total.update(tally, faults=len(faults))
                print(*faults, sep="\n", end="\n" * bool(faults))
            print(
                f"{package}: {', '.join(f'{n:,} {name}' for name, n in sorted(total.items()))}",
                flush=True,
            )
            has_failed |= bool(total["faults"])
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
