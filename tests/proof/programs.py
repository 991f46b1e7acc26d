"""Small assembly programs, in the shorthand that cases.toml describes."""

import re

from gfxflow.binary.assembler import assemble
from gfxflow.binary.elf.image import Image
from gfxflow.flow.program import Program

TEXT_ADDRESS = 0x10000


def _address(match):
    low, high, label = match.groups()
    addends = (0, 1) if label == "outside" else (f"{label}@rel32@lo+4", f"{label}@rel32@hi+12")
    return (
        f"s_getpc_b64 s[{low}:{high}]\n"
        f"s_add_u32 s{low}, s{low}, {addends[0]}\n"
        f"s_addc_u32 s{high}, s{high}, {addends[1]}"
    )


def _symbol(match):
    kind, name = match.groups()
    export = f".globl {name}\n.protected {name}\n" * (kind != "function")
    return f"{export}{'.p2align 8' * (kind == 'kernel')}\n.type {name},@function\n{name}:"


def source_of(code, target, data=""):
    settings = ".amdhsa_next_free_vgpr 64\n.amdhsa_next_free_sgpr 96\n"
    settings += ".amdhsa_accum_offset 64\n" * (target in ("gfx90a", "gfx942", "gfx950"))
    descriptors = "".join(
        f".p2align 6\n.amdhsa_kernel {name}\n{settings}.end_amdhsa_kernel\n"
        for name in re.findall(r"(?m)^\s*kernel (\w+)$", code)
    )
    code = re.sub(r"address s\[(\d+):(\d+)\], (\w+)", _address, code)
    code = re.sub(r"(?m)^\s*(kernel|function|exported) (\w+)$", _symbol, code)
    return f".text\n{code}\ntext_end:\n.rodata\n{descriptors}{data}\n"


def build(code, target="gfx942", data=""):
    """Return a program and the addresses of its labels."""
    flags = [f"--section-start=.text={TEXT_ADDRESS:#x}"]
    image = Image(assemble(source_of(code, target, data), target, link_flags=flags), "case")
    return Program(image), {symbol.name: symbol.address for symbol in image.symbols}
