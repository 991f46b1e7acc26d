"""The kernels of launches.hip, and a way to make one from a few lines of assembly."""

import subprocess
from functools import cache
from pathlib import Path

import gfxflow
from gfxflow.binary.assembler import zig

_HIP = "-x hip --cuda-device-only --no-gpu-bundle-output -nogpuinc -nogpulib -O2 -S -o -"


@cache
def compiled(target="gfx942"):
    source = Path(__file__).with_suffix(".hip")
    command = [zig(), "clang", *_HIP.split(), f"--offload-arch={target}", source]
    return gfxflow.assemble(
        subprocess.run(command, check=True, capture_output=True).stdout.decode()
    )


@cache
def kernels(target, settings="", **bodies):
    """Each has the address of its arguments in s[0:1], and no metadata."""
    text = ""
    unified = ".amdhsa_accum_offset 16" if target == "gfx942" else ""
    for name, body in bodies.items():
        lines = body.replace(";", "\n")
        text += f".text\n.globl {name}\n.p2align 8\n.type {name},@function\n{name}:\n{lines}\n"
        text += f".rodata\n.p2align 6\n.amdhsa_kernel {name}\n.amdhsa_next_free_vgpr 16\n"
        text += f".amdhsa_next_free_sgpr 32\n.amdhsa_user_sgpr_kernarg_segment_ptr 1\n{unified}\n"
        text += f"{settings}\n.end_amdhsa_kernel\n"
    return gfxflow.assemble(text, target)
