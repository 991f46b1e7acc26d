"""Count the corpus's kernels that hold an instruction which the emulator refuses.

A kernel holds the instructions that are listed under it, and under every function that it may call.
"""

import argparse
import re
import sys
from collections import Counter

import networkx as nx
import numpy as np

import gfxflow
from gfxflow.emulate.execution.evaluation import Refused
from gfxflow.emulate.execution.steps import step_of
from gfxflow.isa.instruction import Control
from tools import corpus

GOAL = 0.99
_HAND_WRITTEN = "aiter"
# Whether an instruction is refused depends on neither its registers' numbers nor its offsets.
_NUMBERS = re.compile(
    r"(?<=\b[sva])(\d+|\[\d+:\d+\])|(?<=offset:)-?\d+|(?<=offset[01]:)\d+|(?<= )\d{3,}$"
)


def refused_ops(obj: gfxflow.CodeObject, known: dict[tuple[str, str], bool]) -> dict[str, set[str]]:
    """Return the refused operations of each kernel."""
    code, functions = obj._layout.code, obj._layout.functions
    ids, examples = code.distinct(0, len(code))
    is_refused = np.zeros(len(examples), bool)
    texts = code.texts(0, len(code))[examples].tolist()
    for id, (index, text) in enumerate(zip(examples.tolist(), texts, strict=True)):
        key = code.processor, _NUMBERS.sub("", text)
        if key not in known:
            known[key] = _is_refused(code, index)
        is_refused[id] = known[key]
    own = {
        f.name: {code.at(f.start + n).op for n in np.flatnonzero(is_refused[ids[f.start : f.stop]])}
        for f in functions
    }
    calls = obj.call_graph()
    return {
        f.name: own[f.name].union(*(own.get(name, ()) for name in nx.descendants(calls, f.name)))
        for f in functions
        if f.kind == "kernel"
    }


def _is_refused(code, index: int) -> bool:
    instruction, wave_size = code.at(index), int(code.wave_size[index]) or 32
    try:
        step_of(instruction, code.traits, wave_size, 0, 0)
    except Refused:
        return True
    return instruction.control is Control.INVALID


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.run_coverage", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(corpus.packages()))
    known: dict[tuple[str, str], bool] = {}
    compiled: Counter[bool] = Counter()
    for name in parser.parse_args().names:
        kernels, ops, seen = Counter[bool](), Counter[str](), set()
        for obj in gfxflow.open(corpus.fetch(name)):
            if obj.sha256 not in seen:
                seen.add(obj.sha256)
                for refused in refused_ops(obj, known).values():
                    kernels[bool(refused)] += 1
                    ops.update(refused)
        listed = ", ".join(f"{op} ({number:,})" for op, number in ops.most_common())
        print(f"{name}: {kernels[False]:,} of {kernels.total():,} kernels")
        print(f"  refused: {listed or 'nothing'}", flush=True)
        if name != _HAND_WRITTEN:
            compiled += kernels
    if not compiled:
        return 0
    share = compiled[False] / compiled.total()
    print(f"compiled code: {compiled[False]:,} of {compiled.total():,} kernels, {share:.2%}")
    return int(share < GOAL)


if __name__ == "__main__":
    sys.exit(main())
