"""What is written by hand about the ISA: families of processors, and each format's outline.

Opcodes, operand types, modifiers and text are all learned from LLVM.
"""

import functools
import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from gfxflow.machine.traits import LLVM_PROCESSORS, PROCESSORS

# The processors of a family decode and print an opcode alike, if they have it, so it is learned
# once, from the one named here; `make conformance` shows when that is wrong. A processor belongs
# to the last family of its generation whose pattern matches the start of its name.
FAMILIES = {
    "gfx803": "",
    "gfx810": "gfx81",
    "gfx906": "",
    "gfx90a": "gfx90a",
    "gfx942": "gfx9-?4",
    "gfx950": "gfx95",
    "gfx1013": "",
    "gfx1030": "gfx10-?3",
    "gfx1100": "",
    "gfx1150": "gfx115",
    "gfx1201": "",
    "gfx1251": "",
}


def generation_of(processor: str) -> str:
    """Name the table file that holds a processor."""
    return PROCESSORS[processor].traits.tables or ""


def _families(generation: str) -> list[list[str]]:
    families = {first: [first] for first in FAMILIES if generation_of(first) == generation}
    others = set(LLVM_PROCESSORS) - FAMILIES.keys()
    for name in sorted(others, key=lambda name: ("generic" in name, name)):
        if generation_of(name) == generation:
            fitting = [first for first in families if re.match(FAMILIES[first], name)]
            if not fitting:
                raise SystemExit(f"{name} has no family: add one to FAMILIES in {__name__}")
            families[fitting[-1]].append(name)
    return list(families.values())


_TRAITS = [PROCESSORS[name].traits for name in LLVM_PROCESSORS]
WAVE_SIZES = {traits.tables: traits.wave_sizes for traits in _TRAITS if traits.tables}
GENERATIONS = {generation: _families(generation) for generation in WAVE_SIZES}


class BitField(NamedTuple):
    role: str
    shift: int
    width: int

    @property
    def mask(self) -> int:
        return (1 << self.width) - 1 << self.shift


@dataclass(frozen=True)
class Format:
    """An encoding format: the words whose top bits are ``prefix``.

    ``layout`` lists where operands may lie, as role@shift:width. An ALU operand's role is "alu":
    its place in the text names it. ``variants`` are (clear, set) masks that turn LLVM's sample
    encodings into those that it has no sample of. ``fixed`` bits make a form of their own.
    ``shaping`` bits change the width of operands without changing the operation. ``preset``
    bits are set in every sample, to make its operands show.
    """

    name: str
    prefix: str
    opcode: tuple[int, int]
    layout: str
    size: int = 8
    variants: tuple[tuple[int, int], ...] = ()
    fixed: int = 0
    shaping: int = 0
    preset: int = 0

    @functools.cached_property
    def fields(self) -> tuple[BitField, ...]:
        parts = (field.replace("@", ":").split(":") for field in self.layout.split())
        return tuple(BitField(role, int(shift), int(width)) for role, shift, width in parts)

    @functools.cached_property
    def naming_bits(self) -> int:
        """The prefix and the opcode."""
        prefix = BitField("", 32 - len(self.prefix), len(self.prefix))
        return prefix.mask | BitField("", *self.opcode).mask

    @property
    def is_image(self) -> bool:
        return self.name in ("MIMG", "VIMAGE", "VSAMPLE")

    @property
    def is_alu(self) -> bool:
        return "alu@" in self.layout


def _bits(*positions: int) -> int:
    return sum(1 << position for position in positions)


_DPP8 = ((0x1FF, 0xE9), (0x1FF, 0xEA))
_DPP8_64 = tuple((clear << 32, value << 32) for clear, value in _DPP8)
_SOURCES = "alu@32:9 alu@41:9 alu@50:9"
_ADDRESSES = " ".join(f"vaddr{n + 1}@{64 + 8 * n}:8" for n in range(12))
_DMASK = _bits(8, 9, 10, 11)

_ALU = (
    Format("SOP1", "101111101", (8, 8), "alu@16:7 alu@0:8", 4),
    Format("SOPC", "101111110", (16, 7), "alu@0:8 alu@8:8", 4),
    Format("SOPP", "101111111", (16, 7), "imm@0:16", 4),
    Format("SOPK", "1011", (23, 5), "alu@16:7 imm@0:16", 4),
    Format("SOP2", "10", (23, 7), "alu@16:7 alu@0:8 alu@8:8", 4),
    Format("VOP1", "0111111", (9, 8), "alu@17:8 alu@0:9 alu@32:8", 4, _DPP8),
    Format("VOPC", "0111110", (17, 8), "alu@0:9 alu@9:8 alu@32:8 alu@40:7", 4, _DPP8),
    Format("VOP2", "0", (25, 6), "alu@17:8 alu@0:9 alu@9:8 alu@32:8", 4, _DPP8),
)
_VOP3 = Format("VOP3", "110101", (16, 10), f"alu@0:8 alu@8:7 {_SOURCES} alu@64:8", 8, _DPP8_64)
_VOP3P = Format(
    "VOP3P",
    "11001100",
    (16, 7),
    f"alu@0:8 {_SOURCES} alu@64:8 alu@96:9 alu@105:9 alu@114:9",
    variants=_DPP8_64,
    shaping=_bits(8, 9, 10, 11, 12, 13, 14, 59, 60, 61, 62, 63, 72, 73, 74, 75, 76, 77, 78)
    | _bits(123, 124, 125, 126, 127),
)
_VINTRP = Format("VINTRP", "110010", (16, 2), "alu@18:8 alu@0:8 attribute@8:8", 4)
_SMEM = Format(
    "SMEM",
    "111101",
    (18, 8),
    "base@0:6 data@6:7 soffset@32:7 soffset@57:7 offset@32:21",
    variants=((0, 0x30 << 32),),
)
_DS = Format("DS", "110110", (18, 8), "vaddr@32:8 data@40:8 data1@48:8 data@56:8")
_FLAT = Format("FLAT", "110111", (18, 7), "vaddr@32:8 data@40:8 saddr@48:7 data@56:8")
_MUBUF = Format("MUBUF", "111000", (18, 7), "vaddr@32:8 data@40:8 resource@48:5 soffset@56:8")
_MTBUF = replace(_MUBUF, name="MTBUF", prefix="111010", opcode=(16, 3))
_MIMG = Format(
    "MIMG",
    "111100",
    (18, 7),
    f"vaddr@32:8 data@40:8 resource@48:5 sampler@53:5 {_ADDRESSES}",
    shaping=_DMASK | _bits(3, 4, 5, 16, 62, 63),
)
_EXP = Format(
    "EXP",
    "111110",
    (0, 0),
    "target@4:6 data@32:8 data1@40:8 data2@48:8 data3@56:8",
    variants=((0, 1 << 10),),
    preset=15,
    fixed=1 << 10,
)
_VOPD = Format("VOPD", "110010", (17, 9), "alu@0:9 alu@9:8 alu@32:9 alu@41:8 alu@49:7 alu@56:8")
_VINTERP = Format("VINTERP", "11001101", (16, 5), f"alu@0:8 {_SOURCES}")
_LDSDIR = Format("LDSDIR", "11001110", (20, 2), "alu@0:8 attribute@8:8", 4)
_VIMAGE = Format(
    "VIMAGE",
    "110100",
    (14, 8),
    "data@32:8 resource@41:9 vaddr@64:8 vaddr1@72:8 vaddr2@80:8 vaddr3@88:8 vaddr4@56:8",
    12,
    shaping=_bits(0, 1, 2, 5, 6, 22, 23, 24, 25, 55),
)

_GFX8 = (
    *_ALU,
    replace(_SMEM, prefix="110000"),
    replace(_EXP, prefix="110001"),
    replace(_VOP3P, prefix="110100111", variants=()),
    replace(_VOP3, prefix="110100", variants=()),
    replace(_VINTRP, prefix="110101"),
    replace(_DS, opcode=(17, 8)),
    _FLAT,
    _MUBUF,
    _MTBUF,
    replace(_MIMG, shaping=_DMASK | _bits(16, 63)),
)
_GFX10 = (*_ALU, _SMEM, _EXP, _VOP3P, _VOP3, _VINTRP, _DS, _FLAT, _MUBUF, _MTBUF, _MIMG)
_SINCE_GFX11 = (
    *_ALU,
    replace(_EXP, variants=(), fixed=0),
    *(_VOP3P, _VOP3, _VOPD, _VINTERP, _LDSDIR, _DS),
)
_GFX11 = (
    *_SINCE_GFX11,
    *(_SMEM, _FLAT, _MUBUF, _MTBUF),
    replace(
        _MIMG,
        layout=_MIMG.layout.replace("sampler@53", "sampler@58"),
        shaping=_DMASK | _bits(2, 3, 4, 16, 17, 53),
    ),
)
_GFX12 = (
    *_SINCE_GFX11,
    replace(_SMEM, opcode=(13, 6), layout="base@0:6 data@6:7 soffset@57:7 offset@32:24"),
    Format("VBUFFER", "110001", (14, 8), "soffset@0:7 data@32:8 resource@41:9 vaddr@64:8", 12),
    Format("VFLAT", "111011", (14, 8), "saddr@0:7 data@32:8 data@55:8 vaddr@64:8", 12),
    _VIMAGE,
    replace(
        _VIMAGE,
        name="VSAMPLE",
        prefix="111001",
        layout=_VIMAGE.layout.replace("vaddr4@56:8", "sampler@55:9"),
        shaping=_bits(0, 1, 2, 3, 5, 6, 22, 23, 24, 25),
    ),
)
_VOPD3 = Format(
    "VOPD3",
    "11001111",
    (12, 12),
    "alu@0:9 alu@32:9 alu@48:8 alu@56:8 alu@64:8 alu@72:8 alu@80:8 alu@88:8",
    12,
)

FORMATS = {
    "gfx8": _GFX8,
    "gfx9": _GFX8,
    "gfx10": _GFX10,
    "gfx11": _GFX11,
    "gfx12": _GFX12,
    "gfx125": (*_GFX12, _VOPD3),
}


@functools.cache
def _format_of_prefix(generation: str, top: int) -> Format | None:
    return next((f for f in FORMATS[generation] if f"{top:09b}".startswith(f.prefix)), None)


def format_of(generation: str, bits: int) -> Format | None:
    return _format_of_prefix(generation, bits >> 23 & 0x1FF)
