"""Run kernels on the emulator, and hold `uniformity()` and `memory()` to what their lanes do.

A seed gives the same program, target, wave size and level whatever the other options are.
"""

import argparse
import math
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

import gfxflow
from gfxflow import samples
from gfxflow.binary.elf.image import Kernel
from gfxflow.diffing.running.inputs import KernelInputs, fields_of
from gfxflow.diffing.running.judging import _Search
from gfxflow.diffing.running.trials import Build
from gfxflow.emulate.launch.arguments import BadLaunch
from gfxflow.emulate.launch.kernels import Triple
from gfxflow.emulate.launch.runs import Conditions
from tests.checks.cost.observing import Verdict, judge, observing
from tests.emulate.compiling import CompilerError, code_object
from tests.emulate.random_c import builds
from tests.emulate.random_c.programs import input_values, program
from tests.emulate.random_c.values import Type, number
from tools import corpus, known_answers

RANDOM, SAMPLES, SHIPPED = "random programs", "samples", "shipped kernels"
BUILDS = [
    *(builds.Build(*machine, "-O2", is_varied=False) for machine in builds.MACHINES),
    *(builds.Build(*machine, "-O1", is_varied=True) for machine in builds.MACHINES),
    *(builds.Build(*machine, "-O0", is_varied=False) for machine in builds.MACHINES[1::2]),
]
_GENERAL = 9  # one seed in so many is a program of random_kernels, which takes far longer
_STEPS = 4000  # of one run; what it has done by then is evidence enough
_STYLES = (0, 3, 4, 2)  # small counts, large ones, floats, and any bits
_TURNS = 6  # launches of a program, so that few branches stay together by chance
_WORDS = 1 << 17
_ROWS = [(64, 1, 1), (100, 1, 1), (256, 1, 1), (37, 1, 1)]
_TILES = [(16, 8, 1), (7, 9, 2), (64, 2, 1), (32, 4, 1), (8, 4, 4), (48, 3, 1), (1, 64, 1)]
_ANY_SHAPES = [(16, 8, 1), (70, 3, 1), (7, 9, 2), (100, 1, 1), (40, 5, 1), (256, 1, 1)]
_SUBJECTS = {
    "unsplit branches": "conditional branches that never split were called uniform",
    "branches": "of those that went both ways",
    "exec branches": "of those that test exec",
    "strides": "accesses with one regular stride had it stated",
    "repeated strides": "of those that had it on more than one input",
    "values": "vector results that never differed were called uniform",
}


class Outcome(NamedTuple):
    group: str
    title: str
    verdict: Verdict


class Patterns:
    """A kernel of the addresses and conditions that real ones have. Indices stay in bounds."""

    def __init__(self, seed: int) -> None:
        rng = self._rng = random.Random(seed)
        self.seed, self.name = seed, f"patterns{seed}"
        self._is_tiled, self._lines = rng.random() < 0.4, []
        required = rng.choice(_TILES if self._is_tiled else _ROWS) if rng.random() < 0.5 else None
        for _ in range(4):
            self._statement(0)
        self.metadata = {f"{self.name}.kd": {".reqd_workgroup_size": required}} if required else {}
        self.source = "\n".join(
            [
                f"SHARED u32 lds{seed}[4096];",
                f"FUNCTION u32 get{seed}(const u32 *p, u32 i) {{ return i & 1 ? p[i] : p[2]; }}",
                f"KERNEL({self.name}, const u32 *in, u32 *out, u32 n, u32 pitch, u32 k) {{",
                f"u32 x = ITEM(x), y = {'ITEM(y)' if self._is_tiled else 'GROUP(y)'};",
                "u32 id = GROUP(x) * BLOCK(x) + x, u = k, sum = 0;",
                *self._lines,
                "out[id] = sum + u;",
                "}",
            ]
        )

    def _uniform(self) -> str:
        return self._rng.choice(["k", "u", "u", "GROUP(x)", "in[k]", "3", "(u32)(k * 1.5f)"])

    def _index(self) -> str:
        rng, uniform = self._rng, self._uniform()
        x, c = rng.choice(["x", "x", "id"]), rng.choice([2, 3, 4, 8, 16, 17, 32, 33, 64])
        bits = rng.choice([1, 2, 4, 5, 6])
        plain = [x, f"{x} + {uniform}", f"{x} * {c} + {uniform}", f"y * pitch + {x}", uniform]
        others = [
            *(f"{x} * pitch + y", f"y * {c} + x", f"x * {c} + y", f"1023 - {x}", f"{x} % {c}"),
            *(f"{x} / {c}", f"{x} ^ {c}", f"{x} ^ {uniform}", f"{x} | {c}", f"(u8)({x} + 7 * n)"),
            *(f"({x} >> {bits}) * {c} + ({x} & {(1 << bits) - 1})", f"{x} << {bits} | k & 3"),
            *(f"(x ^ x >> {bits} & 7) * 4", f"({x} + {uniform}) & {(16 << bits) - 1}", f"in[{x}]"),
            *("__builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0))", f"MIN({x}, n)"),
            *(f"__builtin_amdgcn_readfirstlane({x}) + x", f"(i8){x} + 128", f"(u64){x} * {c}"),
        ]
        return rng.choice(plain if rng.random() < 0.5 else others)

    def _condition(self) -> str:
        rng, uniform = self._rng, self._uniform()
        varying = ["id < n", "x % 16 < k", "in[id] & 1", "x == 0", "y < k", "sum & 1"]
        by_wave = ["x < 32", "x < 64", "x <= 64", "x / 64 == k % 2", "x >> 5 & 1", "y & 1"]
        alike = [f"{uniform} & 1", f"{uniform} < n % 8", f"lds{self.seed}[k] & 1", "u * 0.5f > 2"]
        one, other = (rng.choice(rng.choice([varying, by_wave, alike])) for _ in range(2))
        return rng.choice([one, one, one, f"({one}) && ({other})", f"({one}) || ({other})"])

    def _statement(self, depth: int) -> None:
        rng, say, lds = self._rng, self._lines.append, f"lds{self.seed}"
        if depth < 2 and rng.random() < 0.45:
            i, kind = f"i{depth}", rng.choice(["if", "else", "counted", "strided", "left"])
            if kind in ("if", "else"):
                say(f"if ({self._condition()}) {{")
            elif kind == "strided":
                say(f"for (u32 {i} = x; {i} < n; {i} += BLOCK(x)) {{ sum += in[{i}];")
            else:
                turns = rng.choice([self._uniform(), self._index()])
                say(f"for (u32 {i} = 0; {i} <= ({turns}) % 3; {i}++) {{ u++;")
                say(f"sum += in[{i} * pitch + ({self._index()})];")
            self._statement(depth + 1)
            if kind == "else":
                say("} else {")
            elif kind == "left":
                say(f"if ({self._condition()}) {rng.choice(['break', 'continue', 'return'])};")
            self._statement(depth + 1)
            say("}")
            return
        index, type = self._index(), rng.choice(["u8", "u16", "u32", "u32", "u64"])
        choices = [
            *(f"sum += ((const {type} *)in)[{index}];", f"(({type} *)out)[{index}] = sum;"),
            *(f"{lds}[({index}) % 4096] = sum;", f"sum += {lds}[({index}) % 4096];"),
            *(
                f"{lds}[x * {rng.randint(1, 9)} + y] = u;",
                f"sum += {lds}[x + k] + {lds}[x + k + 8];",
            ),
            *(f"u = {self._uniform()} + 1;", f"u = in[u] + 2; out[{index}] = u;"),
            *(f"sum += get{self.seed}(in, {index});", f"ATOMIC(fetch_add, &out[{index}], 1);"),
        ]
        say(rng.choice(choices))

    def launches(self, obj: gfxflow.CodeObject) -> Iterator[Callable[[], object]]:
        rng, function = np.random.default_rng(self.seed), obj.function(self.name)
        (kernel,) = (each for each in obj._image.kernels if each.name == self.name)
        data, out = rng.integers(8, size=_WORDS, dtype=np.uint32), np.zeros(_WORDS, np.uint32)
        for turn in range(_TURNS):
            least = 1 + 70 * (turn % 3)
            sizes = rng.integers([least, 1, 0], [least + 69, 70, 8]).astype(np.uint32)
            grid, block = (2 - turn % 2, 1 + turn % 2), block_for(kernel, turn)
            yield partial(function.run, grid, block, (data, out, *sizes), max_steps=_STEPS)


class General:
    """A program of `tools.random_kernels`, on its own inputs and on others."""

    def __init__(self, seed: int) -> None:
        self._program = program(seed)
        self.seed, self.source, self.metadata = seed, self._program.source, {}

    def launches(self, obj: gfxflow.CodeObject) -> Iterator[Callable[[], object]]:
        own, rng = self._program, random.Random(self.seed)
        yield partial(builds.on_emulator, own, obj, "early")
        scalars = [number(rng, Type(each.dtype.kind, 8 * each.itemsize)) for each in own.scalars]
        other = own._replace(inputs=input_values(rng), scalars=scalars)
        yield partial(builds.on_emulator, other, obj, "early")


def program_of(seed: int) -> Patterns | General:
    return Patterns(seed) if (seed + 1) % _GENERAL else General(seed)


def build_of(seed: int) -> builds.Build:
    return BUILDS[seed % len(BUILDS)]


def block_for(kernel: Kernel, turn: int) -> Triple:
    """Rows alone, if the kernel takes no other id than x: the analysis assumes so."""
    if required := kernel.required_block:
        return required
    most = kernel.largest_block
    blocks = _ANY_SHAPES if kernel.descriptor["ENABLE_VGPR_WORKITEM_ID"] else _ROWS
    block = blocks[turn % len(blocks)]
    return block if math.prod(block) <= most else (most, 1, 1)


def compiled(programs: list[Patterns | General], build: builds.Build) -> gfxflow.CodeObject:
    metadata = {symbol: values for each in programs for symbol, values in each.metadata.items()}
    source = builds.source_of(programs)
    return code_object(source, build.target, build.wave_size, build.flags, metadata)


def check_programs(seeds: list[int]) -> list[Outcome]:
    """The seeds have one build."""
    build, programs = build_of(seeds[0]), [program_of(seed) for seed in seeds]
    try:
        obj = compiled(programs, build)
    except CompilerError:
        if len(seeds) > 1:
            return check_programs(seeds[::2]) + check_programs(seeds[1::2])
        return [Outcome(RANDOM, f"seed {seeds[0]}", Verdict(tally=Counter(["not compiled"])))]
    outcomes = []
    for each in programs:
        seen, has_ended = {}, False
        for launch in each.launches(obj):
            with observing(seen), suppress(gfxflow.RunError):
                launch()
                has_ended = True
        outcomes.append(_outcome(RANDOM, f"seed {each.seed}, {build}", obj, seen, has_ended))
    return outcomes


class _Fitting(_Search):
    """Finds the pointers and the buffers' sizes for one build."""

    def _both(self, inputs, conditions=None):
        return [self._builds[0].run(inputs, Conditions(max_steps=_STEPS), "")]


def check_kernel(group: str, obj: gfxflow.CodeObject, kernel: Kernel, package: str = "") -> Outcome:
    """A run that stops early is evidence too, as far as it goes."""
    function = obj.function(kernel.name)
    build = Build(obj._layout, function._function, kernel, ())
    room = obj._layout.code.traits.lds_per_workgroup - kernel.descriptor["GROUP_SEGMENT_FIXED_SIZE"]
    inputs = KernelInputs(fields_of(kernel), 0, (), max(room // 2, 0), 1 << 17)
    search, seen, has_ended = _Fitting((build, build)), {}, False
    for turn, style in enumerate(_STYLES):
        fitted = search._fitted or inputs
        with observing(seen), suppress(gfxflow.RunError, BadLaunch):
            search._fit(replace(fitted, seed=style, block=block_for(kernel, turn)))
            has_ended = True
    for parts, check in known_answers.KERNELS.get(package, {}).items():
        if all(part in function.demangled for part in parts):
            with observing(seen):
                check(function, np.random.default_rng(0), "early")
            has_ended = True
    title = f"{package or obj.source}, {obj.target}, {kernel.name}"
    return _outcome(group, title, obj, seen, has_ended)


def _outcome(group: str, title: str, obj: gfxflow.CodeObject, seen: dict, ended: bool) -> Outcome:
    verdict = judge(obj, seen)
    verdict.tally.update({"kernels": 1, "ended": int(ended)})
    return Outcome(group, title, verdict)


def check_samples() -> list[Outcome]:
    objects = [obj for name in samples.names() for obj in gfxflow.open(samples.path(name))]
    return [check_kernel(SAMPLES, obj, kernel) for obj in objects for kernel in obj._image.kernels]


def check_package(package: str, targets: list[str], most: int) -> list[Outcome]:
    kernels = [
        (obj, kernel)
        for obj in gfxflow.open(corpus.fetch(package))
        if not targets or obj.target.partition(":")[0] in targets
        for kernel in obj._image.kernels
    ]
    chosen = sorted(random.Random(0).sample(range(len(kernels)), min(most, len(kernels))))
    return [check_kernel(SHIPPED, *kernels[n], package) for n in chosen]


def report(batches: Iterable[list[Outcome]], *, lists_missed: bool = False) -> int:
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for group, title, verdict in (outcome for batch in batches for outcome in batch):
        totals[group].update(verdict.tally, faults=len(verdict.faults))
        for fault in verdict.faults:
            print(f"{title}: false {fault}", flush=True)
        for miss in verdict.missed if lists_missed else ():
            print(f"{title}: missed {miss}", flush=True)
    for group, total in totals.items():
        print(
            f"{total['kernels']:,} {group}, of which {total['ended']:,} had a run that ended"
            + f"; {total['not compiled']:,} more did not compile" * bool(total["not compiled"])
        )
        print(f"{total['faults']:>9,} of {total['claims checked']:,} claims are false")
        for subject, words in _SUBJECTS.items():
            claimed, seen = total[f"{subject}, claimed"], total[subject]
            share = f" ({claimed / seen:.1%})" if seen else ""
            print(f"{claimed:>9,} of {seen:,} {words}{share}")
    return int(any(total["faults"] or not total["claims checked"] for total in totals.values()))


def _tasks(options: argparse.Namespace) -> Iterator[partial[list[Outcome]]]:
    for package in options.packages:
        yield partial(check_package, package, options.target, options.kernels)
    yield partial(check_samples)
    seeds = range(options.first, options.first + options.programs)
    for start in range(min(len(BUILDS), len(seeds))):
        yield partial(check_programs, list(seeds[start :: len(BUILDS)]))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.lane_facts", description=__doc__)
    add = parser.add_argument
    add("packages", nargs="*", metavar="PACKAGE", help=", ".join(corpus.packages()))
    add("--programs", type=int, default=500, metavar="N", help="default: 500")
    add("--first", type=int, default=0, metavar="SEED", help="default: 0")
    add("--jobs", type=int, default=1, metavar="N", help="processes; default: 1")
    add("--kernels", type=int, default=30, metavar="N", help="of each package; default: 30")
    add("--target", action="append", default=[], help="only these of the packages; may be repeated")
    add("--missed", action="store_true", help="list the branches and strides that were not claimed")
    add("--show", type=int, metavar="SEED", help="only print a program")
    options = parser.parse_args()
    if min(options.programs, options.first) < 0 or min(options.jobs, options.kernels) < 1:
        parser.error("--jobs and --kernels must be at least 1, and the other numbers at least 0")
    if unknown := set(options.packages) - set(corpus.packages()):
        parser.error(f"no such package: {', '.join(sorted(unknown))}")
    if options.show is not None:
        print(f"// {build_of(options.show)}: {' '.join(build_of(options.show).flags)}")
        print(builds.source_of([program_of(options.show)]))
        return 0
    if options.jobs == 1:
        return report((task() for task in _tasks(options)), lists_missed=options.missed)
    with ProcessPoolExecutor(options.jobs) as pool:
        futures = [pool.submit(task) for task in _tasks(options)]
        return report((future.result() for future in futures), lists_missed=options.missed)


if __name__ == "__main__":
    sys.exit(main())
