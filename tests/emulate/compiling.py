"""C to a linked code object."""

import subprocess
import tempfile
from pathlib import Path

import gfxflow
from gfxflow.binary.assembler import TRIPLE, zig


class CompilerError(Exception):
    pass


def code_object(source, target, wave_size, flags):
    compile = ["clang", "-target", TRIPLE, f"-mcpu={target}", "-nogpulib", "-fno-crash-diagnostics"]
    compile += ["-fvisibility=protected", *flags, *["-mwavefrontsize64"] * (wave_size == 64)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.c").write_text(source)
        for command in [*compile, "-c", "a.c"], ["ld.lld", "-shared", "a.o", "-o", "a.co"]:
            done = subprocess.run([zig(), *command], cwd=folder, capture_output=True, text=True)
            if done.returncode:
                errors = [line for line in done.stderr.splitlines() if "error" in line.lower()]
                raise CompilerError(errors[0] if errors else f"exit status {done.returncode}")
        return gfxflow.load(Path(folder, "a.co").read_bytes())
