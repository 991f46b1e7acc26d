"""The names in braces in a patch's text."""

import re
from collections.abc import Mapping
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from gfxflow.binary.assembler import without_comments
from gfxflow.errors import FormatError
from gfxflow.isa.emitting.texts import constant_text, modifier_text, with_source_modifiers
from gfxflow.isa.instruction import Instruction, Operand
from gfxflow.machine import registers as reg
from gfxflow.semantics.modes import Mode

MAX_TEXT_SIZE = 1 << 16
TARGET_LABEL = ".Ltarget"
TARGET, COUNTER, MODIFIERS = "target", "counter", "modifiers"

_PLACEHOLDER = re.compile(r"\{(\w+)(?:\.(lo|hi))?\}")
_ONE_REGISTER = re.compile(r"\b([sva])\[(\d+)\]")
_COMPUTED_REGISTER = re.compile(r"\b[sva][ \t]*\[(?!\d+:\d+\])|\b[sva][ \t]+\[")
_SCRATCH = re.compile(r"(s|v|pair|vpair|mask|lanepair)\d+")
_DIRECTIVE = re.compile(r"(?:^|:)[ \t]*(\.(?!(?:long|rept|endr)\b)\w+)(?![\w.$]*:)", re.MULTILINE)


class ScratchKind(StrEnum):
    SGPR = "s"
    VGPR = "v"
    PAIR = "pair"
    VGPR_PAIR = "vpair"
    MASK = "mask"
    LANE_PAIR = "lanepair"  # the text uses only lane 0, so a live pair can be lent

    @property
    def file(self) -> int:
        return (
            reg.SGPRS
            if self in (ScratchKind.SGPR, ScratchKind.PAIR, ScratchKind.MASK)
            else reg.VGPRS
        )

    def width(self, wave_size: int) -> int:
        is_single = self in (ScratchKind.SGPR, ScratchKind.VGPR)
        return 1 if is_single or (self is ScratchKind.MASK and wave_size == 32) else 2


class Template(NamedTuple):
    text: str
    """Without its comments."""
    names: frozenset[str]
    scratch: Mapping[str, ScratchKind]

    @property
    def is_about_site(self) -> bool:
        return bool(self.names - self.scratch.keys())


@lru_cache(maxsize=1 << 12)
def template_of(text: str) -> Template:
    if len(text) > MAX_TEXT_SIZE:
        raise FormatError(f"it has over {MAX_TEXT_SIZE:,} characters, the limit")
    text = without_comments(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    if found := _DIRECTIVE.search(text):
        cause = f"{found[1]} is a directive, and a patch may have only .long, .rept and .endr"
        raise FormatError(f"line {_line_of(found)}: {cause}")
    text = _ONE_REGISTER.sub(r"\1\2", text)
    if found := _COMPUTED_REGISTER.search(text):
        raise FormatError(f"line {_line_of(found)}: write registers as s4 or s[4:5], with no sums")
    names = dict.fromkeys(found[1] for found in _PLACEHOLDER.finditer(text))
    scratch = {name: ScratchKind(found[1]) for name in names if (found := _SCRATCH.fullmatch(name))}
    if COUNTER in names:
        scratch[COUNTER] = ScratchKind.PAIR
    return Template(text, frozenset(names), scratch)


def filled(
    template: Template, site: Instruction, mode: Mode, scratch: Mapping[str, tuple[int, int]]
) -> str:
    """``scratch`` has the first register of each name, and its width. VGPRs are not in banks."""

    def value(found: re.Match[str]) -> str:
        name, half = found.groups()
        try:
            if name in scratch:
                return _registers(*scratch[name], half)
            if name in site.operands:
                return _operand(site, name, mode, half)
            if half is None and name in others:
                return others[name]
            if site.parts:
                raise FormatError("is no scratch register, and a dual instruction names no operand")
            known = ", ".join(f"{{{each}}}" for each in (*site.operands, *others))
            raise FormatError(f"is no scratch register, and the instruction has only {known}")
        except FormatError as error:
            raise FormatError(f"line {_line_of(found)}: {found[0]} {error}") from None

    others = {}
    if template.is_about_site:
        others = {
            "mnemonic": site.mnemonic,
            "offset": str(site.offset),
            MODIFIERS: modifier_text(site),
        }
        others |= {TARGET: TARGET_LABEL} if site.control else {}
    return _PLACEHOLDER.sub(value, template.text)


def _operand(site: Instruction, role: str, mode: Mode, half: str | None) -> str:
    operand = site.operands[role]
    if operand.register is not None:
        text = _registers(_physical(operand, mode), operand.count, half)
        text += "" if operand.half is None else f".{'lh'[operand.half]}"
    elif half:
        raise FormatError("is no register")
    else:
        text = operand.name or constant_text(site, operand)
    return with_source_modifiers(site, role, text)


def _physical(operand: Operand, mode: Mode) -> int:
    assert operand.register is not None
    if operand.bank_shift is None:
        return operand.register
    if mode.unknown >> operand.bank_shift & 3:
        raise FormatError("is in a VGPR bank that differs between the paths to it")
    return reg.in_bank(operand.register, mode.value >> operand.bank_shift & 3)


def _registers(first: int, count: int, half: str | None) -> str:
    if half is None:
        return reg.range_name(first, count)
    if count % 2:
        raise FormatError("has no halves")
    return reg.range_name(first + count // 2 * (half == "hi"), count // 2)


def _line_of(found: re.Match[str]) -> int:
    return found.string.count("\n", 0, found.end()) + 1
