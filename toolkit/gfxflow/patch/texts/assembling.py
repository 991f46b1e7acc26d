"""Many texts to instructions, with one run of the assembler for each wave size."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeAlias

from gfxflow.binary.assembler import assemble
from gfxflow.binary.elf.image import Image
from gfxflow.errors import FormatError
from gfxflow.isa.decoder import decode
from gfxflow.isa.emitting.words import WORD
from gfxflow.isa.hazards.sorts import Sort, sort_at
from gfxflow.isa.instruction import DIRECT, Control, Instruction
from gfxflow.isa.instructions import Instructions
from gfxflow.machine import registers as reg
from gfxflow.machine.targets import TargetId
from gfxflow.patch.texts.placeholders import TARGET_LABEL
from gfxflow.semantics.footprint import Footprint, footprint
from gfxflow.semantics.modes import Mode, Setting

MAX_PATCH_SIZE = 1 << 15
TO_TARGET = -1

Snippet: TypeAlias = tuple[str, int]
"""A text, and its wave size."""

_SOURCE = "<patch>"
_START, _END = "gfxflow_start_", "gfxflow_end_"
_BATCH = 20_000
_LABEL = re.compile(r"(?:^|(?<=:))[ \t]*([A-Za-z_.$][\w.$]*):(?!:)", re.MULTILINE)
_VGPR = re.compile(r"\bv(?:(\d+)\b|\[(\d+)(?::(\d+))?\])")
_PLACE = re.compile(rf"{_SOURCE}: line (\d+), column \d+: (.*?)(?: \(and \d+ more\))?")


class Assembled(NamedTuple):
    """One instruction of a patch, or of the code around it."""

    data: bytes
    instruction: Instruction
    sort: Sort
    touches: Footprint
    banks: int = 0
    bank_fields: int = 0
    """The bits of ``banks`` that its operands go by."""
    branch: int | None = None
    """The number of the instruction that it leads to, or `TO_TARGET`."""


class BadText(FormatError):
    snippet: Snippet


def assemble_all(snippets: Iterable[Snippet], target: TargetId) -> dict[Snippet, list[Assembled]]:
    found: dict[Snippet, list[Assembled]] = {}
    distinct = list(dict.fromkeys(snippets))
    for wave_size in sorted({size for _, size in distinct}):
        alike = [snippet for snippet in distinct if snippet[1] == wave_size]
        for start in range(0, len(alike), _BATCH):
            batch = alike[start : start + _BATCH]
            found.update(zip(batch, _assemble(batch, target, wave_size), strict=True))
    return found


def _assemble(
    snippets: Sequence[Snippet], target: TargetId, wave_size: int
) -> Iterator[list[Assembled]]:
    traits = target.traits
    assert traits
    texts = [_as_piece(n, text, traits.vgpr_banks) for n, (text, _) in enumerate(snippets)]
    try:
        data = assemble(
            "".join(texts), str(target), source=_SOURCE, link=False, wave_size=wave_size
        )
    except FormatError as error:
        raise _placed(str(error), snippets, texts) from None
    image = Image(data, _SOURCE)
    places = {symbol.name: symbol.address for symbol in image.symbols}
    spans = [(places[f"{_START}{n}"], places[f"{_END}{n}"]) for n in range(len(texts))]
    if image.imports:
        raise _naming(min(image.imports.values()), snippets)
    section = image.code_sections[0]
    code = decode(target.processor, [(section.address, section.data)], list(places.values()))
    code, setting = code.with_wave_sizes(wave_size), Setting(traits, wave_size)
    for snippet, (start, end) in zip(snippets, spans, strict=True):
        try:
            yield _read(code, image, start, end, snippet[0], setting)
        except FormatError as error:
            raise _bad(snippet, str(error)) from None


def _as_piece(number: int, text: str, has_banks: bool) -> str:
    """Its labels are made its own. That of the site's target is a word past its end."""
    text += f"\n{_END}{number}: .long 0\n{TARGET_LABEL}: .long 0\n"
    for label in {*_LABEL.findall(text)} - {f"{_END}{number}"}:
        own = f".L{number}_{label}"
        text = re.sub(rf"(?<![\w.$]){re.escape(label)}(?![\w.$])", own, text)
    return f"{_START}{number}: " + (_VGPR.sub(_in_first_bank, text) if has_banks else text)


def _in_first_bank(found: re.Match[str]) -> str:
    first = int(found[1] or found[2])
    if first >= reg.VGPR_COUNT:
        return found[0]
    return reg.range_name(
        reg.VGPR0 + first % reg.VGPR_BANK_SIZE, int(found[3] or first) - first + 1
    )


def _read(
    code: Instructions, image: Image, start: int, end: int, text: str, setting: Setting
) -> list[Assembled]:
    if end - start > MAX_PATCH_SIZE:
        raise FormatError(f"it has over {MAX_PATCH_SIZE:,} bytes, the limit")
    if any(start <= at < end for at, _ in image.opaque):
        raise FormatError("it uses a label's address, and a patch can only branch to one")
    first, stop = code.index_of(start) or 0, code.index_of(end) or 0
    named = [int(found[1] or found[2]) for found in _VGPR.finditer(text)]
    upper = iter(named) if max(named, default=0) >= reg.VGPR_BANK_SIZE else None
    steps = []
    for index in range(first, stop):
        instruction, address = code.at(index), code.address.item(index)
        if instruction.control is Control.INVALID:
            raise FormatError(f"{instruction.text} is no instruction")
        branch = None
        if instruction.control in DIRECT:
            to = int(code.branch_targets([index])[0])
            if to != end + WORD and not (start <= to <= end and code.index_of(to) is not None):
                raise FormatError(f"{instruction.text} leads to no label of the patch")
            branch = TO_TARGET if to > end else (code.index_of(to) or 0) - first
        banks, fields = _banks(instruction, upper)
        touches = footprint(instruction, setting._replace(mode=Mode(banks)), in_range=True)
        sort = sort_at(code, index, code.form_at(index))
        data = bytes(image.read(address, instruction.size) or b"")
        steps.append(Assembled(data, instruction, sort, touches, banks, fields, branch))
    if upper and next(upper, None) is not None:
        raise FormatError("the bank of each of its VGPRs cannot be told")
    return steps


def _banks(instruction: Instruction, named: Iterator[int] | None) -> tuple[int, int]:
    """``named`` gives the VGPRs of the text in order, if any is above the first bank."""
    banks = fields = 0
    for part in instruction.parts or [instruction]:
        for operand in {id(each): each for each in part.operands.values()}.values():
            if operand.register is None or not reg.VGPRS >> operand.register & 1:
                continue
            low = operand.register - reg.VGPR0
            bank, rest = divmod(next(named, -1) if named else low, reg.VGPR_BANK_SIZE)
            if (shift := operand.bank_shift) is not None and not fields >> shift & 3:
                banks, fields = banks | bank << shift, fields | 3 << shift
            if rest != low or bank != (0 if shift is None else banks >> shift & 3):
                raise FormatError(f"{instruction.mnemonic} cannot reach its VGPRs in their banks")
    return banks, fields


def _placed(message: str, snippets: Sequence[Snippet], texts: Sequence[str]) -> BadText:
    """Turn a line of the whole batch into one of a text."""
    if not (found := _PLACE.fullmatch(message)):
        return _bad(snippets[0], message.removeprefix(f"{_SOURCE}: "))
    firsts = list(accumulate((text.count("\n") for text in texts[:-1]), initial=1))
    number = bisect_right(firsts, int(found[1])) - 1
    lines = snippets[number][0].split("\n")
    line = min(int(found[1]) - firsts[number], len(lines) - 1)
    cause = re.split("(?<!did you mean): ", found[2])[0].replace(f".L{number}_", "")
    return _bad(snippets[number], f"line {line + 1}: {cause}: {lines[line].strip()}")


def _naming(symbol: str, snippets: Sequence[Snippet]) -> BadText:
    """The assembler takes a mistyped register for a symbol."""
    use = re.compile(rf"(?<![\w.$]){re.escape(symbol)}(?![\w.$])")
    for snippet in snippets:
        for number, line in enumerate(snippet[0].split("\n"), 1):
            if use.search(line):
                cause = f"{symbol} is no register and no label of the patch"
                return _bad(snippet, f"line {number}: {cause}: {line.strip()}")
    return _bad(snippets[0], f"{symbol} is not defined")


def _bad(snippet: Snippet, message: str) -> BadText:
    error = BadText(message)
    error.snippet = snippet
    return error
