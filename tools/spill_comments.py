"""Compile seeded programs under register pressure, and compare spills with clang's comments.

Clang comments each spill to memory. It does not comment lane accesses, but the programs make
their own only in inline assembly, so all others are spills.
"""

import argparse
import random
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from gfxflow.binary.assembler import TRIPLE, assemble, zig
from gfxflow.binary.elf.image import Image
from gfxflow.flow.program import Program
from gfxflow.flow.registers.spills import Spill, find_spills
from gfxflow.flow.registers.stack import stack_accesses
from gfxflow.flow.registers.summaries import segments_with_calls
from gfxflow.flow.structure.layout import Layout
from gfxflow.proof.prove import prove

TARGETS = ("gfx900", "gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201", "gfx1250")
LEVELS = ("-O2", "-O2", "-O2", "-O1", "-O2", "-O3", "-O0")

_ACCESS = re.compile(r"\s+((scratch|buffer)_(load|store)|v_(read|write)lane)")
_COMMENT = re.compile(r"; (\d+)-byte (?:Folded )?(Spill|Reload)")
_HEAD = """\
#define GLOBAL __attribute__((address_space(1)))
#define PRIVATE __attribute__((address_space(5)))
typedef unsigned u32;
typedef u32 u32x4 __attribute__((ext_vector_type(4)));
__attribute__((noinline)) void touch(u32 PRIVATE *p, u32 n) { p[n & 3] += n; }
__attribute__((noinline)) u32 wide(u32x4 a, u32x4 b, u32x4 c, u32x4 d, u32x4 e, u32x4 f,
    u32x4 g, u32x4 h, u32x4 i) { return (a + b * c + d * e + f * g + h * i).x ^ i.w; }
"""
_PARAMETERS = "u32 GLOBAL *data, const u32 __attribute__((address_space(4))) *uniform, u32 n"


class Verdict(NamedTuple):
    function: str
    text: str
    expected: Spill | None
    outcome: str


def source_of(seed: int) -> str:
    """Return a function, and a kernel that may call it."""
    rng = random.Random(seed)
    limits = f"amdgpu_num_vgpr({rng.choice((24, 32, 48, 64))}), "
    limits += f"amdgpu_num_sgpr({rng.choice((32, 48, 96))})"
    inner = _body(rng, rng.choice((8, 50, 150, 150)), [])
    outer = _body(rng, rng.choice((8, 40, 70)), ["inner(data, uniform, n);"])
    return (
        f"{_HEAD}__attribute__((noinline)) void inner({_PARAMETERS}) {{\n{inner}\n}}\n"
        f"__attribute__((amdgpu_kernel, {limits})) void outer({_PARAMETERS}) {{\n{outer}\n}}\n"
    )


def _body(rng: random.Random, count: int, calls: list[str]) -> str:
    """Keep many values live through a loop, among locals that have to be in memory."""
    scalars = rng.choice((0, 0, 30, 60))
    names = [f"x{n}" for n in range(count)]
    lines = ["u32 id = __builtin_amdgcn_workitem_id_x();"]
    lines += [f"u32 {name} = data[id + {64 * n}];" for n, name in enumerate(names)]
    lines += ["u32x4 quad = ((u32x4 GLOBAL *)data)[id];"]
    lines += [f"u32 s{n} = uniform[{3 * n}];" for n in range(scalars)]
    loop = [f"{name} = {name} * {rng.choice(names)} + i;" for name in names]
    loop += [f"{rng.choice(names)} ^= s{n};" for n in range(scalars)]
    loop += [f"quad = quad * quad.yzwx + {rng.choice(names)};"]
    loop += [call for call in calls if rng.random() < 0.3]
    for number in range(rng.choice((0, 0, 1, 2, 3))):
        declaration, uses = _feature(rng, f"local{number}", names)
        lines.append(declaration)
        loop += uses
    rng.shuffle(loop)
    for at in rng.sample(range(len(loop)), rng.randrange(3)):
        loop[at] = f"if (data[i] > {rng.choice(names)}) {{ {loop[at]} data[id] = i; }}"
    lines += ["for (u32 i = 0; i < n; i++) {", *loop, "}", "((u32x4 GLOBAL *)data)[id] = quad;"]
    lines += [f"data[id + {64 * n + 7}] = {name};" for n, name in enumerate(names)]
    return "\n".join(lines)


def _feature(rng: random.Random, name: str, values: list[str]) -> tuple[str, list[str]]:
    """Return the declaration and the uses of something that looks like a spill, and is none."""
    a, b, c = (rng.choice(values) for _ in range(3))
    size = rng.choice((4, 40, 70, 1100, 2100))
    at = rng.choice((0, size - 1, rng.randrange(size)))
    fixed = [f"{name}[{at}] = {a};", f"{b} += {name}[{at}];"]
    indexed = [f"{name}[{c} % {size}] = {a};", f"{c} ^= {name}[i % {size}];"]
    copied = f"__builtin_memcpy(data + id, {name} + {min(at, size - 4)}, 16);"
    lanes = f'__asm__("v_writelane_b32 %0, %1, 3" : "+v"({a}) : "s"(7));'
    lanes += f'__asm__("v_readlane_b32 %0, %1, 3" : "=s"({name}) : "v"({b} + 1)); {c} += {name};'
    return rng.choice(
        [
            (f"u32 {name}[{size}];", fixed + indexed),
            (f"u32 {name}[{size}]; {name}[{at}] = {b};", indexed),
            (f"unsigned char {name}[{size}];", fixed + indexed),
            (f"u32 {name}[{size}];", [*fixed, f"touch((u32 PRIVATE *){name}, {c});"]),
            (f"volatile u32 {name} = {a};", [f"{b} += {name};", f"{name} = {c};"]),
            (f"u32x4 {name} = {b};", [f"{a} += wide({', '.join([name] * 8)}, quad);"]),
            (f"u32 {name};", [lanes]),
            (f"u32 {name}[{size}];", [fixed[0] + copied, *indexed]),
        ]
    )


def build_of(seed: int) -> tuple[str, str]:
    return TARGETS[seed % len(TARGETS)], LEVELS[seed % len(LEVELS)]


def assembly_of(seed: int) -> str | None:
    """Return clang's listing, or ``None`` if it cannot compile the program."""
    target, level = build_of(seed)
    command = [zig(), "clang", "-target", TRIPLE, f"-mcpu={target}", "-nogpulib", level, "-w"]
    command += ["-fvisibility=protected", "-fno-crash-diagnostics", "-S", "-xc", "-", "-o", "-"]
    # A clause gets one comment for all its instructions.
    command += ["-mllvm", "-amdgpu-hard-clause-length-limit=1"]
    done = subprocess.run(command, input=source_of(seed), capture_output=True, text=True)
    return None if done.returncode else done.stdout


def _labelled(assembly: str) -> tuple[str, dict[str, Spill | None]]:
    """Put a label on each access, and return the spill that clang says each one is."""
    lines, expected, is_inline = [], dict[str, Spill | None](), False
    for line in assembly.splitlines():
        is_inline = "#ASMSTART" in line or (is_inline and "#ASMEND" not in line)
        if _ACCESS.match(line):
            label = f"access{len(expected)}"
            lines.append(f"{label}:")
            if "lane" in line.split()[0]:
                expected[label] = None if is_inline else Spill("writelane" in line, True, 4)
            else:
                said = _COMMENT.search(line)
                expected[label] = said and Spill(said[2] == "Spill", False, int(said[1]))
        lines.append(line)
    return "\n".join([*lines, ""]), expected


def compare(assembly: str, target: str) -> Iterator[Verdict]:
    """Yield a verdict on each access of private memory or of a lane."""
    text, by_label = _labelled(assembly)
    program = Program(Image(assemble(text, target), "sweep"))
    layout = Layout(program, prove(program).transfers)
    expected = {
        layout.code.index_of(symbol.address): by_label[symbol.name]
        for symbol in program.image.symbols
        if symbol.name in by_label
    }
    for function in layout.functions:
        segments = segments_with_calls(layout, function)
        accesses = stack_accesses(layout, function, segments)
        found = find_spills(layout, function, segments, accesses)
        for index in filter(expected.__contains__, range(function.start, function.stop)):
            line = layout.code.at(index).text
            outcome = "agreed" if found.get(index) == expected[index] else "wrong"
            if index in found and found[index] is None:
                outcome = "undecided"
            if index not in accesses and "lane" not in line:
                outcome = "wrong"
            yield Verdict(function.name, line, expected[index], outcome)


def sweep(seeds: range) -> Counter[tuple[str, str]]:
    """Count the outcomes for each kind of access, and print the first wrong ones of each seed."""
    total: Counter[tuple[str, str]] = Counter()
    for seed in seeds:
        if (assembly := assembly_of(seed)) is None:
            print(f"seed {seed}: clang cannot compile it")
            continue
        target, level = build_of(seed)
        verdicts = list(compare(assembly, target))
        for each in verdicts:
            kind = "lane" if "lane" in each.text else "memory"
            kind += " spills" if each.expected else ", no spill"
            total[kind + " at -O0" * (level == "-O0"), each.outcome] += 1
        for each in [each for each in verdicts if each.outcome == "wrong"][:3]:
            print(f"seed {seed}, {target} {level}, {each.function}: {each.text}: {each.expected}")
    return total


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.spill_comments", description=__doc__)
    parser.add_argument("--programs", type=int, default=200, metavar="N", help="default: 200")
    parser.add_argument("--first", type=int, default=0, metavar="SEED", help="default: 0")
    parser.add_argument("--show", type=int, metavar="SEED", help="only print a program's listing")
    options = parser.parse_args()
    if options.show is not None:
        print(assembly_of(options.show))
        return 0
    total = sweep(range(options.first, options.first + options.programs))
    outcomes = ("agreed", "undecided", "wrong")
    print("".join(f"{outcome:>10}" for outcome in outcomes))
    for kind in sorted({kind for kind, _ in total}):
        print("".join(f"{total[kind, outcome]:>10,}" for outcome in outcomes), "", kind)
    return int(not total or any(outcome == "wrong" for _, outcome in total))


if __name__ == "__main__":
    sys.exit(main())
