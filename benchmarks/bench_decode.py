"""Decoding cupy's cub object to columns, against the instruction rate of `llvm-objdump -d`."""

from benchmarks.harness import best_time, goal, objdump_command, side_by_side
from benchmarks.inputs import cupy_object
from gfxflow.binary.elf.image import Image
from gfxflow.isa.decoder import Instructions, decode


def main() -> None:
    path = cupy_object("cub")
    image = Image(path.read_bytes(), str(path))
    sections = [(section.address, section.data) for section in image.code_sections]
    restarts = [symbol.address for symbol in image.symbols]

    def columns() -> Instructions:
        code = decode(image.target.processor, sections, restarts)
        _ = code.size, code.op, code.format, code.control, code.canonical
        return code

    code = columns()
    (llvm,) = side_by_side({"llvm-objdump -d": objdump_command(path)}, rounds=2)
    seconds = {
        "llvm-objdump": llvm.seconds,
        "columns": best_time(columns, rounds=5),
        "registers read and written": best_time(lambda: code.accesses(0, len(code))),
        "columns and text": best_time(lambda: columns().texts(0, len(code))),
    }
    for name, taken in seconds.items():
        print(f"  {name:<44}{taken:7.2f} s {len(code) / taken / 1e6:7.2f} M instructions/s")
    goal("columns, times llvm-objdump's rate", llvm.seconds / seconds["columns"], at_least=30)
