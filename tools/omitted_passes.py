"""Build random C without LLVM's pass for waits or for hazards, and see `check --code` object.

The whole build must have no error, and every kernel that the pass would have changed a finding.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections import Counter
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


def builds(seed: int, build: Build) -> dict[str | None, gfxflow.CodeObject]:
    """Return the object without each pass, and under None the whole one."""
    flags = [*build.flags, *["-mwavefrontsize64"] * (build.wave_size == 64)]
    clang = [zig(), "clang", "-target", TRIPLE, f"-mcpu={build.target}", "-nogpulib", *flags]
    clang += ["-fvisibility=protected", "-S", "-emit-llvm", "-x", "c", "-", "-o", "-"]
    ir = _output(*clang, text=source_of([program(seed)]))
    llc = [Path(*configuration("--bindir"), "llc"), f"-mcpu={build.target}"]
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        unlinked, linked = Path(folder, "a.o"), Path(folder, "a.co")
        for omitted in (None, *PASSES):
            text, rest = ir, []
            if omitted:
                text = _readable(_output(*llc, f"-stop-before={omitted}", text=ir))
                rest = ["-x", "mir", f"-start-after={omitted}"]
            _output(*llc, *rest, "-filetype=obj", "-o", unlinked, text=text)
            _output(zig(), "ld.lld", "-shared", unlinked, "-o", linked, text="")
            found[omitted] = gfxflow.load(linked.read_bytes())
    return found


def judge(seed: int) -> list[tuple[str, str, str]]:
    build = Build(*MACHINES[seed % len(MACHINES)], "-O2", False)
    objects = builds(seed, build)
    whole, place = objects.pop(None), f"seed {seed}, {build}"
    errors = (whole.check(code=True).severity == "error").any()
    outcomes = [("the whole build", "FALSE ERROR" if errors else "clean", place)]
    for omitted, obj in objects.items():
        if (
            len(obj._layout.code)
            and obj.functions().instructions.sum() != whole.functions().instructions.sum()
        ):
            is_caught = PASSES[omitted] in set(obj.check(code=True).code)
            outcomes.append((f"without {omitted}", "caught" if is_caught else "MISSED", place))
    return outcomes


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
