"""What comparing two large objects costs, against proving both."""

from random import Random

import gfxflow
from benchmarks import generated
from benchmarks.harness import GFXFLOW, SCRATCH, goal, side_by_side
from benchmarks.inputs import cupy_object


def _altered(path):
    """Write a copy in which one instruction of every function has another operand."""
    obj, random = gfxflow.load(path), Random(0)
    code, data = obj._layout.code, bytearray(obj.data)
    (text,) = obj._image.code_sections
    offset = obj.data.index(text.data[:4096]) - text.address
    moves = (code.op == code.op_number("v_mov_b32")) & (code.size == 4)
    for function in obj._layout.functions:
        if len(found := moves[function.start : function.stop].nonzero()[0]):
            index = function.start + random.choice(found)
            data[offset + code.address[index] + 2] ^= 2  # the destination's lowest bit
    copy = SCRATCH / f"altered.{path.name}"
    copy.write_bytes(data)
    return copy, len(code)


def main():
    for path in (cupy_object("cub"), generated.library(700)):
        copy, instructions = _altered(path)
        print(f"{path.name}, {instructions:,} instructions, against a copy altered throughout")
        *proofs, diff = side_by_side(
            {
                "gfxflow prove": (*GFXFLOW, "prove", path),
                "gfxflow prove, the copy": (*GFXFLOW, "prove", copy),
                "gfxflow diff": (*GFXFLOW, "diff", path, copy),
            }
        )
        goal("cost against both proofs", diff.seconds / sum(p.seconds for p in proofs), at_most=3)
