"""Run kernels of the real corpus on the emulator, and compare their results with NumPy's."""

import argparse
import sys
from collections.abc import Callable, Iterator

import numpy as np

import gfxflow
from gfxflow.binary.names import demangle_all
from tools import corpus

Check = Callable[[gfxflow.Function, np.random.Generator, str], bool]


def threefry(kernel: gfxflow.Function, rng: np.random.Generator, loads: str) -> bool:
    """Salmon, Moraes, Dror and Shaw's Threefry-2x32 with 20 rounds."""
    count = 300
    key0, key1, a, b, *found = rng.integers(2**32, size=(6, count), dtype=np.uint32)
    kernel.run(2, 128, (key0, key1, a, b, *found, count, None), loads=loads)
    keys = key0, key1, key0 ^ key1 ^ np.uint32(0x1BD11BDA)
    a, b = a + key0, b + key1
    for n in range(1, 6):
        for by in (13, 15, 26, 6) if n % 2 else (17, 29, 16, 24):
            a = a + b
            b = (b << by | b >> 32 - by) ^ a
        a, b = a + keys[n % 3], b + keys[(n + 1) % 3] + n
    return np.array_equal(found, [a, b])


def lu_pivots(kernel: gfxflow.Function, rng: np.random.Generator, loads: str) -> bool:
    batch, swaps, size = 150, 7, 9
    pivots = rng.integers(size, size=(batch, swaps), dtype=np.int32)
    found = np.zeros((batch, size), np.int32)
    kernel.run(1, 128, (pivots, found, batch, swaps, size), loads=loads)
    wanted = np.tile(np.arange(size), (batch, 1))
    for row, own in zip(wanted, pivots, strict=True):
        for at, other in enumerate(own):
            row[[at, other]] = row[[other, at]]
    return np.array_equal(found, wanted)


def cholesky_update(kernel: gfxflow.Function, rng: np.random.Generator, loads: str) -> bool:
    """From the factor of A to that of A + u u'. Its workgroups meet at a barrier of the grid."""
    size, dtype = 12, np.float32 if "<float>" in kernel.demangled else np.float64
    roots, u = rng.normal(size=(size, 2 * size)), rng.normal(size=size)
    matrix = roots @ roots.T
    factor = np.ascontiguousarray(np.linalg.cholesky(matrix).T, dtype)
    kernel.run(2, 64, (factor, u.astype(dtype), size), loads=loads)
    wanted = np.linalg.cholesky(matrix + np.outer(u, u)).T
    signs = np.sign(factor.diagonal())[:, None]
    return np.allclose(signs * np.triu(factor), wanted, rtol=0, atol=100 * np.finfo(dtype).eps)


def philox(kernel: gfxflow.Function, rng: np.random.Generator, loads: str) -> bool:
    """The same authors' Philox-4x32 with 10 rounds."""
    count, key = 3000, rng.integers(2**32, size=2, dtype=np.uint64)
    words = [np.arange(count // 4, dtype=np.uint64), *np.zeros((3, count // 4), np.uint64)]
    for n in range(10):
        low, high = (key + n * np.array([0x9E3779B9, 0xBB67AE85], np.uint64)) & 0xFFFFFFFF
        x, z = words[0] * 0xD2511F53, words[2] * 0xCD9E8D57
        words = [
            z >> 32 ^ words[1] ^ low,
            z & 0xFFFFFFFF,
            x >> 32 ^ words[3] ^ high,
            x & 0xFFFFFFFF,
        ]
    wanted, found = np.stack(words, axis=1).ravel(), np.zeros(count, np.uint32)
    # The engine: its counter, its present result, its key, and a place in that result.
    engine = np.array([0, 0, 0, 0, *wanted[:4], *key, 0, 0], np.uint32).tobytes()
    kernel.run(2, 256, (engine, found, count, 0), loads=loads)
    return np.array_equal(found, wanted)


def reduction(kernel: gfxflow.Function, rng: np.random.Generator, loads: str) -> bool:
    numbers, total = rng.integers(-1000, 1000, 1000, np.int32), np.zeros(1, np.int32)
    (own,) = (each for each in kernel._owner._image.kernels if each.name == kernel.name)
    kernel.run(1, own.largest_block, (numbers, len(numbers), total, 7, 0), loads=loads)
    return bool(total[0] == numbers.sum() + 7)


KERNELS: dict[str, dict[tuple[str, ...], Check]] = {
    "jax": {
        ("ThreeFry2x32Kernel",): threefry,
        ("LuPivotsToPermutationKernel",): lu_pivots,
        ("CholeskyUpdateKernel",): cholesky_update,
    },
    "rocrand": {
        ("generate_kernel<unsigned int, uniform_distribution<unsigned int>>", "philox"): philox
    },
    "cupy": {("block_reduce_kernel<true, true, 16u", "::Sum, int*, int>"): reduction},
}
"""By package, and by the parts of a kernel's name."""


def known_kernels(package: str) -> Iterator[tuple[gfxflow.Function, Check]]:
    for obj in gfxflow.open(corpus.fetch(package)):
        symbols = [kernel.name for kernel in obj._image.kernels]
        for symbol, name in zip(symbols, demangle_all(symbols), strict=True):
            for parts, check in KERNELS[package].items():
                if all(part in name for part in parts):
                    yield obj.function(symbol), check


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.known_answers", description=__doc__)
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", default=list(KERNELS))
    has_failed = False
    for package in parser.parse_args().packages:
        outcomes: dict[Check, list[tuple[str, bool]]] = {c: [] for c in KERNELS[package].values()}
        for kernel, check in known_kernels(package):
            rng = np.random.default_rng(0)
            is_right = all(check(kernel, rng, loads) for loads in ("early", "late"))
            outcomes[check].append((kernel._owner.target, is_right))
        for check, found in outcomes.items():
            wrong = [target for target, is_right in found if not is_right]
            print(
                f"{package}, {check.__name__}: {len(found)} kernels on {len(dict(found))} targets; "
                f"wrong on {', '.join(wrong) or 'none'}",
                flush=True,
            )
            has_failed |= bool(wrong) or not found
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
