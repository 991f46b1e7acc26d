"""Builds random programs for a GPU with clang and for the host with gcc, and compares them."""

import ctypes
import itertools
import subprocess
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gfxflow
from tests.emulate.compiling import CompilerError, code_object
from tests.emulate.random_c.programs import INPUT_DECLARATION, SLOT_BYTES, program

FOLDER = Path(__file__).parent
MACHINES = [
    *((target, 64) for target in ("gfx803", "gfx900", "gfx908", "gfx90a", "gfx942", "gfx950")),
    *itertools.product(("gfx1030", "gfx1100", "gfx1201"), (32, 64)),
    *((target, 32) for target in ("gfx1010", "gfx1151", "gfx1250")),
]
_HOISTED = "StructurizeCFG hoists an fneg or fabs, and leaves poison to some of its lanes"
_HALVED = "at -O0, gfx11's bswap of 64 bits copies only 16 bits of each word"
MISCOMPILED = dict.fromkeys((373, 1444), _HOISTED) | dict.fromkeys((163, 204, 1018, 1378), _HALVED)
"""The seeds whose code from clang 22 is wrong, as its listing shows."""
LEVELS = ("-O2", "-O0", "-Os")

_LANGUAGE = ["-std=gnu11", "-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", "-w"]
_LANGUAGE += ["-fno-math-errno", f"-I{FOLDER}"]
_HOST = ["gcc", *_LANGUAGE, "-std=c11", "-D_DEFAULT_SOURCE", "-shared", "-fPIC", "-pipe"]
_VARIED = ["-mllvm", "-amdgpu-kernarg-preload-count=16"]
_VARIED += ["-mllvm", "-amdgpu-atomic-optimizer-strategy=DPP", "-fatomic-ignore-denormal-mode"]
_VARIED += ["-fno-atomic-fine-grained-memory", "-fno-atomic-remote-memory"]
_HEAD = f'#include "prelude.h"\n{INPUT_DECLARATION}\n'


class Build(NamedTuple):
    target: str
    wave_size: int
    level: str
    is_varied: bool
    """Arguments are preloaded where the target can, and atomics go through DPP."""

    def __str__(self):
        return f"{self.target} wave{self.wave_size} {self.level}" + " varied" * self.is_varied

    @property
    def flags(self):
        # In later versions, clang 22's gfx803 functions look for the apertures at address 0xc0.
        oldest = ["-mcode-object-version=4", "-Xclang", "-fdenormal-fp-math-f32=ieee"]
        oldest *= self.target == "gfx803"
        return [*_LANGUAGE, self.level, *oldest, *_VARIED * self.is_varied]


BUILDS = [
    Build(*machine, level, is_varied)
    for is_varied, level, machine in itertools.product((False, True), LEVELS, MACHINES)
]


def build_of(seed):
    return BUILDS[seed % len(BUILDS)]


def loads_of(seed):
    return "late" if (seed + seed // len(BUILDS)) % 3 == 0 else "early"


def source_of(programs):
    return _HEAD + "\n".join(each.source for each in programs)


class Results(NamedTuple):
    slots: np.ndarray
    totals: np.ndarray

    @classmethod
    def empty(cls, program):
        slots = np.zeros((program.items, len(program.slots), SLOT_BYTES), np.uint8)
        return cls(slots, np.zeros((1, len(program.totals) + 1, SLOT_BYTES), np.uint8))


def on_host(programs, flags=()):
    """Return each program's results, by its seed."""
    starts = ["void *buffers[3], *scalars[8];"]
    for each in programs:
        given = [
            f"*({v.dtype.kind}{8 * v.itemsize} *)scalars[{n}]" for n, v in enumerate(each.scalars)
        ]
        arguments = ", ".join([*(f"buffers[{n}]" for n in range(3)), *given])
        starts.append(f"void start_{each.name}(void) {{ {each.name}({arguments}); }}")
    with tempfile.TemporaryDirectory() as folder:
        source, path = Path(folder, "programs.c"), Path(folder, "programs.so")
        source.write_text(source_of(programs) + "\n".join(starts))
        subprocess.run([*_HOST, *flags, source, FOLDER / "host.c", "-lm", "-o", path], check=True)
        library = ctypes.CDLL(str(path))
    found = {}
    for each in programs:
        results = found[each.seed] = Results.empty(each)
        scalars = [np.array(value) for value in each.scalars]
        for name, arrays in ("buffers", (each.inputs, *results)), ("scalars", scalars):
            pointers = (ctypes.c_void_p * len(arrays)).in_dll(library, name)
            pointers[:] = [array.ctypes.data for array in arrays]
        sizes = (ctypes.c_uint32 * 6)(*each.grid, *each.block)
        assert not library.launch(library[f"start_{each.name}"], sizes), "a barrier is missed"
    return found


def on_emulator(program, obj, loads, max_steps=None):
    results = Results.empty(program)
    arguments = program.inputs, *results, *program.scalars
    kernel = obj.function(program.name)
    run = kernel.run(program.grid, program.block, arguments, loads=loads, max_steps=max_steps)
    return results, run


def difference(program, expected, found):
    """Describe the first slot that differs. All NaNs are alike."""
    kinds = ("own", "totals"), (program.slots, program.totals), expected, found
    for name, types, *both in zip(*kinds, strict=True):
        for slot, type in enumerate(types):
            theirs, ours = (side[:, slot].view(type.dtype) for side in both)
            differs = theirs.view(type.unsigned.dtype) != ours.view(type.unsigned.dtype)
            if len(
                wrong := np.flatnonzero((differs & ((theirs == theirs) | (ours == ours))).any(1))
            ):
                host, emulated = (side[wrong[0], : type.count].tolist() for side in (theirs, ours))
                return (
                    f"{name}[{slot}], of {type}, differs in {len(wrong)} of {len(ours)}: for id "
                    f"{wrong[0]} the host has {host}, and the emulator {emulated}"
                )
    return None


class Outcome(NamedTuple):
    tally: Counter[str]
    mismatches: dict[int, str]
    not_compiled: dict[int, str]
    operations: set[str]


def check(seeds):
    outcome = Outcome(Counter(), {}, {}, set())
    programs, by_build = [program(seed) for seed in seeds], defaultdict(list)
    expected = on_host(programs)
    for each in programs:
        by_build[build_of(each.seed)].append(each)
    for build, together in by_build.items():
        for each, obj in compiled(together, build, outcome.not_compiled):
            try:
                found, run = on_emulator(each, obj, loads_of(each.seed))
            except gfxflow.RunError as error:
                outcome.mismatches[each.seed] = str(error)
                continue
            if wrong := difference(each, expected[each.seed], found):
                outcome.mismatches[each.seed] = wrong
            found = obj._checker.findings_in(obj.function(each.name)._function)
            for finding in (f for f in found if f.severity == "error"):
                outcome.mismatches.setdefault(each.seed, f"{finding.code}: {finding.message}")
            outcome.tally.update(
                {
                    "programs run": 1,
                    "with late loads": loads_of(each.seed) == "late",
                    "with preloaded arguments": _is_preloaded(obj, each.name),
                    "wave instructions": run.steps,
                }
            )
            outcome.operations.update(_operations(obj, run))
    return outcome


def _is_preloaded(obj, name):
    (kernel,) = (each for each in obj._program.image.kernels if each.name == name)
    return kernel.preload_entry is not None


def _operations(obj, run):
    code = obj._program.instructions
    ran = [code.at(code.index_of(address)) for address in run._executed]
    return {part.op for instruction in ran for part in instruction.parts or [instruction]}


def compiled(programs, build, failures):
    """Yield each program with its object. One that clang fails on does not cost the others."""
    try:
        obj = code_object(source_of(programs), build.target, build.wave_size, build.flags)
    except CompilerError as error:
        if len(programs) == 1:
            failures[programs[0].seed] = str(error)
            return
        for half in programs[::2], programs[1::2]:
            yield from compiled(half, build, failures)
    else:
        yield from ((each, obj) for each in programs)
