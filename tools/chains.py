"""Compile seeded random chains of bitwise operations at -O0 and -O2, and judge `gfxflow.diff`.

    python -m tools.chains [--count 3000] [--target gfx950] [--seed 0]

What is really miscompiled is found without gfxflow: the compiler's assembly text is interpreted
on all rows of the truth table, and compared with the chain's source.
"""

import argparse
import operator
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import gfxflow
from gfxflow.binary.assembler import TRIPLE, zig

Chain = list[tuple[str, str, str]]
"""Steps (operation, left, right). Step n defines %tn; the last one is the result."""

WORD = 2**32 - 1
INPUTS = {"%a": 0xF0F0F0F0, "%b": 0xCCCCCCCC, "%c": 0xAAAAAAAA}
MISCOMPILED: Chain = [
    ("or", "%a", "%b"),
    ("xor", "%t0", "%b"),
    ("and", "%t1", "%c"),
    ("or", "%t0", "%t2"),
    ("and", "%t3", "%c"),
]
_NUMBER = re.compile(r"-?\d+|0x[0-9a-f]+")
_NOT_FOUND = ("identical", "equivalent", "changed")
_OPERATIONS = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_INSTRUCTIONS = {
    **_OPERATIONS,
    **dict.fromkeys(("mov", "read", "write"), lambda a: a),
    "not": operator.invert,
    "xnor": lambda a, b: ~(a ^ b),
    "or3": lambda a, b, c: a | b | c,
    "xor3": lambda a, b, c: a ^ b ^ c,
    "and_or": lambda a, b, c: a & b | c,
    "bfi": lambda a, b, c: a & b | ~a & c,
}


def random_chain(rng: random.Random) -> Chain:
    values, chain = list(INPUTS), []
    for step in range(rng.randint(5, 8)):
        left = values[-1] if step and rng.random() < 0.75 else rng.choice(values)
        right = rng.choice([value for value in values if value != left])
        is_not = rng.random() < 0.1
        chain.append(
            ("xor", left, "-1") if is_not else (rng.choice(list(_OPERATIONS)), left, right)
        )
        values.append(f"%t{step}")
    return chain


def evaluate(chain: Chain, inputs: dict[str, int] = INPUTS) -> int:
    values = {**inputs, "-1": WORD}
    for step, (operation, left, right) in enumerate(chain):
        values[f"%t{step}"] = _OPERATIONS[operation](values[left], values[right])
    return values[f"%t{len(chain) - 1}"]


def module(chains: list[Chain], *, kernels: bool) -> str:
    """Return IR with functions f0, f1 ..., or kernels that load a, b and c by work-item ID."""
    lines = ["declare i32 @llvm.amdgcn.workitem.id.x()"]
    for number, chain in enumerate(chains):
        body = [f"%t{step} = {op} i32 {a}, {b}" for step, (op, a, b) in enumerate(chain)]
        result = f"%t{len(chain) - 1}"
        if not kernels:
            lines += [f"define i32 @f{number}(i32 %a, i32 %b, i32 %c) {{", *body]
            lines += [f"ret i32 {result}", "}"]
            continue
        pointers = ", ".join(f"ptr addrspace(1) %p{name}" for name in "abcr")
        lines += [f"define amdgpu_kernel void @f{number}({pointers}) {{"]
        lines += ["%i = call i32 @llvm.amdgcn.workitem.id.x()"]
        lines += [f"%q{n} = getelementptr i32, ptr addrspace(1) %p{n}, i32 %i" for n in "abcr"]
        lines += [f"%{name} = load i32, ptr addrspace(1) %q{name}" for name in "abc"]
        lines += [*body, f"store i32 {result}, ptr addrspace(1) %qr", "ret void", "}"]
    return "\n".join(lines)


def compile_text(text: str, target: str, *flags: str, suffix: str = "ll") -> str:
    """Return the assembly that clang makes of some source."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"input.{suffix}")
        path.write_text(text)
        command = [zig(), "clang", "-target", TRIPLE, f"-mcpu={target}", "-nogpulib", "-w", *flags]
        return subprocess.check_output([*command, "-S", path, "-o", "-"], text=True)


def interpret(assembly: str) -> dict[str, int]:
    """Return what each function of the compiler's text computes from ``INPUTS``."""
    found = re.findall(r"^(f\d+):(.*?)^\.Lfunc_end", assembly, re.MULTILINE | re.DOTALL)
    return {name: _run(body) for name, body in found}


def _run(body: str) -> int:
    registers = {f"v{number}": value for number, value in enumerate(INPUTS.values())}
    arguments: dict[int, int] = {}
    lines = re.findall(r"^\t([a-z]+_.*?) *(?:;.*)?$", body, re.MULTILINE)
    for line in lines:
        before = dict(registers)
        for half in line.split(" :: "):
            mnemonic, *operands = re.split(r"[, ]+", half)
            name = re.sub(r"^[sv]_(dual_|accvgpr_)?|_b32(_e32|_e64)?$", "", mnemonic)
            values = [int(o, 0) if _NUMBER.fullmatch(o) else before.get(o) for o in operands[1:4]]
            slot = "stack" + half.partition("offset:")[2].partition(" ")[0]
            if mnemonic.startswith("s_load"):
                first, last = map(int, re.findall(r"\d+", operands[0]))
                arguments |= {n: values[1] + 4 * (n - first) for n in range(first, last + 1)}
            elif mnemonic.startswith(("scratch_store", "buffer_store")):
                registers[slot] = registers.get(operands[mnemonic.startswith("scratch")])
            elif mnemonic.startswith(("scratch_load", "buffer_load")):
                registers[operands[0]] = registers[slot]
            elif mnemonic.startswith("global_load"):
                pointer = arguments[int(re.findall(r"\d+", operands[2])[0])]
                registers[operands[0]] = list(INPUTS.values())[pointer // 8]
            elif mnemonic.startswith("global_store"):
                return registers[operands[1]]
            elif name in ("bitop3", "bitop2"):
                table = int(half.partition("bitop3:")[2] or "0", 0)
                a, b, c = values if name == "bitop3" else (*values[:2], 0)
                rows = [4 * (a >> n & 1) + 2 * (b >> n & 1) + (c >> n & 1) for n in range(32)]
                registers[operands[0]] = sum((table >> row & 1) << n for n, row in enumerate(rows))
            elif name in _INSTRUCTIONS and None not in values:
                registers[operands[0]] = _INSTRUCTIONS[name](*values) & WORD
            elif mnemonic.startswith("v_"):
                registers.pop(operands[0], None)
    return registers["v0"]


def survey(chains: list[Chain], target: str, *, kernels: bool) -> Counter[tuple[str, bool]]:
    """Count the chains by gfxflow's status, and by whether the two builds really disagree."""
    texts = [compile_text(module(chains, kernels=kernels), target, o) for o in ("-O0", "-O2")]
    computed = [interpret(text) for text in texts]
    functions = gfxflow.diff(*(gfxflow.assemble(text, target) for text in texts)).functions
    counts: Counter[tuple[str, bool]] = Counter()
    for name, status in zip(functions.name, functions.status, strict=True):
        results = {each[name] for each in computed}
        if evaluate(chains[int(name[1:])]) not in results:
            counts["wrong in both builds", len(results) > 1] += 1
        counts[status, len(results) > 1] += 1
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=3000)
    parser.add_argument("--target", default="gfx950")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    chains = [random_chain(rng) for _ in range(options.count)]
    failed = False
    for kernels in (False, True):
        counts = survey(chains, options.target, kernels=kernels)
        print(f"{options.count} chains as {'kernels' if kernels else 'device functions'}")
        for (status, disagree), number in sorted(counts.items()):
            print(f"  {number:6}  {status}; the builds really {'dis' * disagree}agree")
        missed = sum(
            n for (status, disagree), n in counts.items() if disagree and status in _NOT_FOUND
        )
        failed |= bool(missed or counts["different", False])
        failed |= counts["changed", False] > options.count // 20
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
