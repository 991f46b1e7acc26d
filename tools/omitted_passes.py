"""Build random C without LLVM's pass for waits or for hazards, and see `check --code` object.

The whole build must have no error, and every kernel that the pass would have changed a finding.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gfxflow
from gfxflow.binary.assembler import TRIPLE, zig
from tests.emulate.random_c.builds import MACHINES, Build, source_of
from tests.emulate.random_c.programs import program
from tools.isagen.llvm import configuration

PASSES = {
    "si-insert-waitcnts": "missing-wait",
    "post-RA-hazard-rec": "hazard",
    "amdgpu-wait-sgpr-hazards": "hazard",
}


def _output(*command: object, text: str) -> str:
    return subprocess.run(
        [*map(str, command)], input=text, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def _readable(mir: str) -> str:
    """Mend what llc cannot read back, or leaves for the wait pass to lower."""
    mir = re.sub(r"\n *(scavengeFI:|S_WAITCNT_lds_direct).*", "", mir).replace("_soft ", " ")
    return re.sub(r"(implicit(?:-def)? (?:\w+ )*\$vcc)_lo", r"\1", mir)


def builds(seed: int, build: Build) -> Iterator[tuple[str, gfxflow.CodeObject, gfxflow.CodeObject]]:
    """Yield each pass, and the objects with and without it."""
    flags = [*build.flags, *["-mwavefrontsize64"] * (build.wave_size == 64)]
    clang = [zig(), "clang", "-target", TRIPLE, f"-mcpu={build.target}", "-nogpulib", *flags]
    clang += ["-fvisibility=protected", "-S", "-emit-llvm", "-x", "c", "-", "-o", "-"]
    ir = _output(*clang, text=source_of([program(seed)]))
    llc = [Path(*configuration("--bindir"), "llc"), f"-mcpu={build.target}"]

    def finished(mir: str, start: str) -> gfxflow.CodeObject:
        with tempfile.TemporaryDirectory() as folder:
            unlinked, linked = Path(folder, "a.o"), Path(folder, "a.co")
            _output(*llc, "-x", "mir", start, "-filetype=obj", "-o", unlinked, text=mir)
            _output(zig(), "ld.lld", "-shared", unlinked, "-o", linked, text="")
            return gfxflow.load(linked.read_bytes())

    for name in PASSES:
        mir = _readable(_output(*llc, f"-stop-before={name}", text=ir))
        yield name, finished(mir, f"-start-before={name}"), finished(mir, f"-start-after={name}")


def _length(obj: gfxflow.CodeObject) -> int:
    """llc takes a packed op_sel_hi for a shifted result, and adds a needless `s_nop`."""
    table = obj.instructions()
    ops = table.op[table.function.notna()].astype(str)
    return len(ops) - int(((ops == "s_nop") & ops.shift().str.startswith("v_pk_")).sum())


def judge(seed: int) -> list[tuple[str, str, str]]:
    build = Build(*MACHINES[seed % len(MACHINES)], "-O2", False)
    outcomes = []
    for name, whole, broken in builds(seed, build):
        # Other errors may be true, as machine IR does not keep all of a descriptor.
        found = whole.check(code=True)
        errors = (found.code.isin(PASSES.values()) & (found.severity == "error")).any()
        outcomes.append((f"with {name}", "FALSE ERROR" if errors else "clean"))
        if _length(whole) != _length(broken):
            is_caught = PASSES[name] in set(broken.check(code=True).code)
            outcomes.append((f"without {name}", "caught" if is_caught else "MISSED"))
    return [(*outcome, f"seed {seed}, {build}") for outcome in outcomes]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.omitted_passes", description=__doc__)
    parser.add_argument("--programs", type=int, default=150, metavar="N", help="default: 150")
    with ProcessPoolExecutor(2) as pool:
        outcomes = [
            each for some in pool.map(judge, range(parser.parse_args().programs)) for each in some
        ]
    for (build, verdict), number in sorted(Counter(each[:2] for each in outcomes).items()):
        print(f"{number:6,} {build}: {verdict}")
    failures = [each for each in outcomes if each[1].isupper()]
    for failure in failures:
        print(*failure, sep=": ")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
