"""Registers as people write them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import groupby

from gfxflow.errors import SelectionError
from gfxflow.machine import registers as reg

_FILES = {
    "s": (0, reg.SGPR_COUNT),
    "v": (reg.VGPR0, reg.VGPR_COUNT),
    "a": (reg.AGPR0, reg.AGPR_COUNT),
    "ttmp": (reg.TTMP0, reg.TTMP_COUNT),
}
_RANGE = re.compile(r"(s|v|a|ttmp)(?:([0-9]{1,4})|\[([0-9]{1,4}):([0-9]{1,4})\])")
_IN_TEXT = re.compile(rf"\b{_RANGE.pattern}(?!\w)")
_SPECIALS = {name: register for register, name in reg.SPECIAL_NAMES.items()}


def parse_registers(text: str) -> tuple[int, ...]:
    """Return the registers that a name stands for.

    >>> parse_registers("s[4:5]"), parse_registers("vcc")
    ((4, 5), (106, 107))
    """
    name = text.strip().lower()
    if name in _SPECIALS:
        return (_SPECIALS[name],)
    if f"{name}_lo" in _SPECIALS:
        return _SPECIALS[f"{name}_lo"], _SPECIALS[f"{name}_hi"]
    if match := _RANGE.fullmatch(name):
        base, count = _FILES[match[1]]
        first, last = int(match[2] or match[3]), int(match[2] or match[4])
        if first <= last < count:
            return tuple(range(base + first, base + last + 1))
    raise SelectionError(f"{text!r} is not a register; write it as v3, s[4:5], a0 or vcc")


def without_register_numbers(text: str) -> str:
    """Leave only the file and the width of each numbered register in an instruction's text.

    >>> without_register_numbers("v[4:5], s7, 12, vcc")
    'v#2, s#1, 12, vcc'
    """

    def blank(match: re.Match[str]) -> str:
        return f"{match[1]}#{1 if match[2] else int(match[4]) - int(match[3]) + 1}"

    return _IN_TEXT.sub(blank, text)


def registers_in_text(text: str) -> int:
    """Return the set of the numbered registers that some assembly names."""
    found = 0
    for match in _IN_TEXT.finditer(text):
        first, last = int(match[2] or match[3]), int(match[2] or match[4])
        found |= reg.span(_FILES[match[1]][0] + first, max(last - first + 1, 0))
    return found


def format_registers(registers: Iterable[int]) -> str:
    """Name some registers, with neighbours joined.

    >>> format_registers([4, 5, 106, 107, 259])
    's[4:5], vcc, v3'
    """
    parts = []
    for (prefix, _), run in groupby(
        enumerate(sorted(registers)), key=lambda item: (_prefix(item[1]), item[1] - item[0])
    ):
        first, *rest = (register for _, register in run)
        if not rest:
            parts.append(reg.register_name(first))
        elif prefix in _FILES:
            base = _FILES[prefix][0]
            parts.append(f"{prefix}[{first - base}:{rest[-1] - base}]")
        else:
            parts.append(prefix)
    return ", ".join(parts)


def format_set(registers: int) -> str:
    return format_registers(reg.members(registers))


def _prefix(register: int) -> str:
    for prefix, (base, count) in _FILES.items():
        if base <= register < base + count:
            return prefix
    return reg.register_name(register).removesuffix("_lo").removesuffix("_hi")
