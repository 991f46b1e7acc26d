"""C to a linked code object."""

import subprocess
import tempfile
from pathlib import Path

import gfxflow
from gfxflow.binary.assembler import TRIPLE, zig
from gfxflow.binary.elf.metadata import unlinked_with_values


class CompilerError(Exception):
    pass


def code_object(source, target, wave_size, flags, metadata=None):
    """``metadata`` has what C cannot say of a kernel, by its descriptor's symbol."""
    compile = ["clang", "-target", TRIPLE, f"-mcpu={target}", "-nogpulib", "-fno-crash-diagnostics"]
    compile += ["-fvisibility=protected", *flags, *["-mwavefrontsize64"] * (wave_size == 64)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.c").write_text(source)
        for command in [*compile, "-c", "a.c"], ["ld.lld", "-shared", "a.o", "-o", "a.co"]:
            done = subprocess.run([zig(), *command], cwd=folder, capture_output=True, text=True)
            if done.returncode:
                errors = [line for line in done.stderr.splitlines() if "error" in line.lower()]
                raise CompilerError(errors[0] if errors else f"exit status {done.returncode}")
            if metadata and command[0] == "clang":
                unlinked = Path(folder, "a.o")
                unlinked.write_bytes(unlinked_with_values(unlinked.read_bytes(), metadata))
        return gfxflow.load(Path(folder, "a.co").read_bytes())
