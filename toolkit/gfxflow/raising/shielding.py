"""Rewrites of IR, halfway through the code generator, that keep LLVM 22 from miscompiling it.

Any earlier, and LLVM's own passes would undo them.
"""

from __future__ import annotations

import re
from collections import Counter

PAUSE = "amdgpu-unify-divergent-exit-nodes"
"""The pass after which the compiler is stopped. FixIrreducible is the next."""

_MODULE = re.compile(r"^--- \|\n(.*?)^\.\.\.$", re.MULTILINE | re.DOTALL)
_INDENT = re.compile(r"^  ", re.MULTILINE)
_FUNCTION = re.compile(r"^define .*?^}", re.MULTILINE | re.DOTALL)
_BLOCK = re.compile(r"^([-\w.]+):.*\n((?:  .*\n)+)", re.MULTILINE)
_TARGET = re.compile(r"label %([-\w.]+)")
_PREDECESSOR = re.compile(r", %([-\w.]+) \]")
_LESS_OR_GREATER = re.compile(r"^  %([\w.]+) = (fcmp one [^<].*)", re.MULTILINE)
_HIDDEN_FROM_BALLOTS = r"""  %one.\1 = \2
  %one.\1.word = zext i1 %one.\1 to i32
  %one.\1.hidden = call i32 asm "", "=v,0"(i32 %one.\1.word) nounwind memory(none)
  %\1 = icmp ne i32 %one.\1.hidden, 0"""


def shielded(paused: str) -> str:
    """Return the IR to go on from, given the YAML that the stopped compiler wrote."""
    module = _INDENT.sub("", "".join(_MODULE.findall(paused)))
    # A ballot of `fcmp one` is compiled to be true for a NaN.
    module = _LESS_OR_GREATER.sub(_HIDDEN_FROM_BALLOTS, module)
    return _FUNCTION.sub(lambda function: _with_branches_apart(function[0]), module)


def _with_branches_apart(function: str) -> str:
    """Give each branch a block of its own, and one more if both its ways lead to joins.

    FixIrreducible loses a phi's value if its block loops to itself, or if one branch leads to two
    entries of a loop. StructurizeCFG hoists a cast out of the block before a join, and lets it
    reach the join by other ways too.
    """
    targets = {
        name: _TARGET.findall(body.splitlines()[-1]) for name, body in _BLOCK.findall(function)
    }
    ways_in = Counter(target for each in targets.values() for target in each)
    detours = {
        name: each[0]
        for name, each in targets.items()
        if len(set(each)) == 2 and all(ways_in[target] > 1 for target in each)
    }

    def rewritten(block: re.Match[str]) -> str:
        name = block[1]

        def renamed(source: re.Match[str]) -> str:
            return f", %{'detour' if detours.get(source[1]) == name else 'leave'}.{source[1]} ]"

        lines = [
            _PREDECESSOR.sub(renamed, line) if " = phi " in line else line
            for line in block[2].splitlines()
        ]
        if name in detours:
            branch = _TARGET.sub(f"label %detour.{name}", lines.pop(), count=1)
            detour = [f"detour.{name}:", f"  br label %{detours[name]}"]
        else:
            branch, detour = lines.pop(), []
        # A comparison stays with its branch, where it costs least.
        test = [lines.pop()] if lines and " = icmp " in lines[-1] else []
        apart = [f"  br label %leave.{name}", f"leave.{name}:"] if targets[name] else []
        return "\n".join([f"{name}:", *lines, *apart, *test, branch, *detour, ""])

    return _BLOCK.sub(rewritten, function)
