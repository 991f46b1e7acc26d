"""Small programs in assembly, laid out with their proofs."""

import re

from gfxflow.binary.assembler import assemble
from gfxflow.binary.elf.image import Image
from gfxflow.flow.program import Program
from gfxflow.flow.structure.layout import Layout
from gfxflow.proof.prove import prove

_HEADING = re.compile(r"(kernel|kernel64|function|exported) (\w+)")
_CALL = re.compile(r"call (\w+)")


def source(code: str, target: str) -> str:
    """Expand ``kernel NAME``, ``function NAME``, ``exported NAME``, ``call NAME`` and ``ret``.

    The symbols get no size, as in hand-written kernels.
    """
    text, descriptors = [".text"], [".rodata"]
    for line in map(str.strip, code.splitlines()):
        if heading := _HEADING.fullmatch(line):
            kind, name = heading.groups()
            text += [f".globl {name}", f".protected {name}"] * (kind != "function")
            if kind.startswith("kernel"):
                text.append(".p2align 8")
                descriptors += _descriptor(name, target, wide=kind == "kernel64")
            text += [f".type {name},@function", f"{name}:"]
        elif call := _CALL.fullmatch(line):
            text += [
                "s_getpc_b64 s[28:29]",
                f"s_add_u32 s28, s28, {call[1]}@rel32@lo+4",
                f"s_addc_u32 s29, s29, {call[1]}@rel32@hi+12",
                "s_swappc_b64 s[30:31], s[28:29]",
            ]
        else:
            text.append("s_setpc_b64 s[30:31]" if line == "ret" else line)
    return "\n".join([*text, *descriptors, ""])


def _descriptor(name: str, target: str, *, wide: bool) -> list[str]:
    lines = [".p2align 6", f".amdhsa_kernel {name}", ".amdhsa_user_sgpr_kernarg_segment_ptr 1"]
    lines += [".amdhsa_next_free_vgpr 64", ".amdhsa_next_free_sgpr 96"]
    if target in ("gfx90a", "gfx942", "gfx950"):
        lines.append(".amdhsa_accum_offset 32")
    if wide:
        lines.append(".amdhsa_wavefront_size32 0")
    return [*lines, ".end_amdhsa_kernel"]


def lay_out(data: bytes) -> Layout:
    program = Program(Image(data, "test"))
    return Layout(program, prove(program).transfers)


def build(code: str, target: str = "gfx942", *link_flags: str) -> Layout:
    return lay_out(assemble(source(code, target), target, link_flags=link_flags))


def function(layout: Layout, name: str):
    return next(found for found in layout.functions if found.name == name)


def labels(layout: Layout) -> dict[str, int]:
    return {symbol.name: symbol.address for symbol in layout.program.image.symbols}
