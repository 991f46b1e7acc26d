"""Raised functions as a module of IR, and raised kernels as a code object."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from gfxflow.binary.assembler import TRIPLE, run_tool
from gfxflow.binary.blobs import system_errors
from gfxflow.binary.elf.image import DESCRIPTOR_SUFFIX, Image, Kernel
from gfxflow.binary.elf.metadata import KERNELS, unlinked_with_values
from gfxflow.binary.records import printable
from gfxflow.raising.functions import RaisedFunction, Raiser
from gfxflow.raising.refusals import LiftReason, Unraisable
from gfxflow.raising.shielding import PAUSE, shielded

_OPTIONS = ["-O2", "-nogpulib", "-fno-crash-diagnostics", "-fno-unroll-loops", "-ffp-contract=off"]
_OPTIONS += ["-mllvm", "-amdgpu-atomic-optimizer-strategy=None"]
_OPTIONS += ["-mllvm", "-disable-vector-combine"]  # it would make vector loads of scalar ones
_CHARACTERS_A_SCALE = 4 << 20  # of IR, for each multiple of the assembler's time and memory
_COMPILERS_OWN = re.compile(
    r"\.([sva]gpr_|private_segment|uses_dynamic|wavefront|workgroup_processor|symbol|cluster)"
)
_OBJECTS_OWN = (KERNELS, "amdhsa.target", "amdhsa.version")
_OLDEST_VERSION, _GENERIC_VERSION = 4, 6


def module_text(raiser: Raiser, functions: Sequence[RaisedFunction]) -> str:
    declarations = {name: text for each in functions for name, text in each.declarations.items()}
    data = raiser.data.lines(any(each.uses_data for each in functions))
    return "\n".join(
        [
            f'target triple = "{TRIPLE}"\n',
            *(each.text for each in functions),
            *data,
            *(declarations[name] for name in sorted(declarations)),
            "\n!llvm.module.flags = !{!0}",
            f'!0 = !{{i32 1, !"amdhsa_code_object_version", i32 {_version(raiser)}00}}\n',
        ]
    )


def compiled(raiser: Raiser, functions: Sequence[RaisedFunction], source: str) -> Image:
    """Return the kernels' code object, or raise `Unraisable` if the compiler fails on any."""
    text, old = module_text(raiser, functions), raiser.layout.program.image
    kernels = [each.kernel for each in functions if each.kernel]
    command = ["clang", "-target", TRIPLE, f"-mcpu={raiser.gpu.target}", *_OPTIONS]
    command += [f"-mcode-object-version={_version(raiser)}"]
    command += ["-mwavefrontsize64"] * all(kernel.wave_size == 64 for kernel in kernels)
    with (
        system_errors("cannot write a temporary file (see TMPDIR)"),
        tempfile.TemporaryDirectory(prefix="gfxflow-") as name,
    ):
        folder = Path(name)
        unlinked, scale = folder / "raised.o", 2 + len(text) // _CHARACTERS_A_SCALE
        first, paused, second = folder / "first.ll", folder / "paused.mir", folder / "raised.ll"
        first.write_text(text, encoding="utf-8")
        stop = ["-mllvm", f"-stop-after={PAUSE}", "-S", first.name, "-o", paused.name]
        _check(run_tool([*command, *stop], folder, scale))
        second.write_text(shielded(paused.read_text("utf-8")), encoding="utf-8")
        go_on = ["-mllvm", f"-start-after={PAUSE}", "-Xclang", "-disable-llvm-passes"]
        _check(run_tool([*command, *go_on, "-c", second.name], folder, scale))
        values = {k.name + DESCRIPTOR_SUFFIX: dict(_carried(k)) for k in kernels}
        shared = {key: value for key, value in old.metadata.items() if key not in _OBJECTS_OWN}
        unlinked.write_bytes(unlinked_with_values(unlinked.read_bytes(), values, shared))
        _check(run_tool(["ld.lld", "-shared", unlinked.name, "-o", "raised"], folder, scale))
        image = Image((folder / "raised").read_bytes(), source)
    made = {kernel.name: kernel for kernel in image.kernels}
    for kernel in kernels:
        if kernel.name not in made or _promises(made[kernel.name]) != _promises(kernel):
            raise Unraisable(LiftReason.COMPILER, "the compiler does not keep its descriptor")
    return image


def _version(raiser: Raiser) -> int:
    is_generic = raiser.gpu.target.processor.endswith("generic")
    return (
        _GENERIC_VERSION
        if is_generic
        else max(raiser.layout.program.image.version, _OLDEST_VERSION)
    )


def _carried(kernel: Kernel) -> Iterator[tuple[str, object]]:
    """Yield what the metadata says of a kernel's launch, and not of its code."""
    yield ".args", None  # unless it has a list of its own, the IR's one block is no better
    for key, value in kernel.metadata.items():
        if not _COMPILERS_OWN.match(str(key)):
            yield key, value


def _promises(kernel: Kernel) -> tuple[int, ...]:
    descriptor = kernel.descriptor
    sizes = descriptor["GROUP_SEGMENT_FIXED_SIZE"], kernel.segment_size or 0
    return kernel.wave_size, descriptor.mode_register & 0xFF, *sizes


def _check(printed: str | None) -> None:
    if printed is not None:
        first = next((line for line in printed.splitlines() if "error" in line.lower()), printed)
        raise Unraisable(LiftReason.COMPILER, f"the compiler fails: {printable(first[:200])}")
