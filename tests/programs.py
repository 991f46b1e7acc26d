"""Programs and helpers that the tests of the API, the commands and the views share."""

import re
from functools import cache
from xml.etree import ElementTree

import pytest

import gfxflow
from tests.binary import builders

HOSTILE_NAMES = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "a\"b'c\\d\\N\\",
    "=SUM(A1:A9)",
    "$\\frac{1}{$ %s %d ]]> &amp;",
    "\x1b[2Jbell\x07\nline\u202e",
]


@cache
def hostile_bytes() -> bytes:
    """An object in which a function has each hostile name, and `main` calls them all."""
    stand_ins = [chr(ord("G") + n) * len(name.encode()) for n, name in enumerate(HOSTILE_NAMES)]
    text = ".globl main\n.type main,@function\nmain:\n"
    text += "".join(f"s_call_b64 s[30:31], {name}\n" for name in stand_ins) + "s_endpgm\n"
    for name in stand_ins:
        text += f".type {name},@function\n{name}:\nv_mov_b32 v0, v1\n"
        text += f"s_cbranch_scc1 {name}\ns_setpc_b64 s[30:31]\n"
    data = gfxflow.assemble(text, "gfx942").data
    for stand_in, name in zip(stand_ins, HOSTILE_NAMES, strict=True):
        data = data.replace(stand_in.encode(), name.encode())
    return data


@cache
def big_function(diamonds: int = 100) -> gfxflow.Function:
    """A chain of if-then blocks, with a loop in a loop halfway and a long block at the end."""

    def chain(prefix: str, number: int) -> str:
        diamond = "s_cbranch_scc0 .L{0}{1}\nv_add_f32 v0, v0, v1\n.L{0}{1}: s_cmp_eq_u32 s0, {1}\n"
        return "".join(diamond.format(prefix, n) for n in range(number))

    text = chain("a", diamonds // 2)
    text += ".Louter: s_mov_b32 s1, 0\n.Linner: v_mul_f32 v2, v2, v0\n" + chain("b", 2)
    text += "s_cbranch_vccnz .Linner\ns_cbranch_execnz .Louter\n" + chain("c", diamonds // 2)
    text += "v_sub_f32 v3, v3, v2\n" * 600 + "s_endpgm\n"
    return gfxflow.assemble(text, "gfx942").function("snippet")


@cache
def looping_function() -> gfxflow.Function:
    """Too many blocks to draw, with a loop of 141 of them, and two peaks of vector pressure.

    The peaks tie, and the second has more live SGPRs. Neither is in the loop.
    """

    def chain(prefix: str, number: int) -> str:
        diamond = "s_cbranch_scc0 .L{0}{1}\nv_add_f32 v0, v0, v0\n.L{0}{1}: s_nop 0\n"
        return "".join(diamond.format(prefix, n) for n in range(number))

    loads = "".join(f"v_mov_b32 v{n}, {n}\n" for n in (1, 2, 3))
    text = "v_mov_b32 v0, 0\n" + "v_not_b32 v0, v0\n" * 500 + chain("a", 20)
    text += f"{loads}v_fma_f32 v1, v1, v2, v3\nds_write_b32 v0, v1\n"
    text += ".Lloop: " + "v_mul_f32 v0, v0, v0\n" * 450 + chain("b", 70)
    text += "s_cbranch_vccnz .Lloop\n" + chain("c", 20)
    text += f"s_mov_b32 s9, 1\n{loads}v_max3_f32 v1, v1, v2, v3\nv_sub_f32 v1, s9, v1\n"
    text += "ds_write_b32 v0, v1\n" + chain("d", 20) + "s_endpgm\n"
    return gfxflow.assemble(text, "gfx942").function("snippet")


def svg_texts(svg: str) -> list[str]:
    """The text that an SVG shows, found by an XML parser."""
    texts = []
    for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text"):
        for tip in element.findall("{*}title"):
            tip.text = ""
        texts.append("".join(element.itertext()))
    return texts


def drawn_addresses(svg: str) -> set[int]:
    return set(map(int, re.findall(r'data-address="(\d+)"', svg)))


def address_of(function: gfxflow.Function, op: str, occurrence: int = 0) -> int:
    table = function.instructions()
    return int(table[table.op == op].address.iloc[occurrence])


def kernel_source(name="k", body="", *, target="gfx942", granted=8, lds=0, **metadata) -> str:
    """A whole file of assembly with one kernel. A keyword adds to its metadata, or None removes."""
    values = {
        "name": name,
        "symbol": f"{name}.kd",
        "sgpr_count": 16,
        "vgpr_count": granted,
        "sgpr_spill_count": 0,
        "vgpr_spill_count": 0,
        "max_flat_workgroup_size": 256,
        "group_segment_fixed_size": lds,
        **metadata,
    }
    entry = {f".{key}": value for key, value in values.items() if value is not None}
    fixed = f".amdhsa_group_segment_fixed_size {lds}"
    text = builders.kernel_text(name, f"{body}\ns_endpgm", fixed, vgprs=granted, target=target)
    note = builders.note({"amdhsa.kernels": [entry]})
    return f'.amdgcn_target "amdgcn-amd-amdhsa--{target}"\n{text}{note}'


@cache
def one_kernel(name="k", body="", **options) -> gfxflow.CodeObject:
    return gfxflow.assemble(kernel_source(name, body, **options))


def few(cases, kept=1):
    """Leave all but the first of a test's cases to the sweeps."""
    spread = (case if isinstance(case, tuple) else (case,) for case in cases)
    return [pytest.param(*c, marks=[pytest.mark.sweep] * (n >= kept)) for n, c in enumerate(spread)]
