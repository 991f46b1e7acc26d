"""Finding the sites of rules in an object, and patching them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gfxflow.binary.names import demangle_all
from gfxflow.errors import UnsupportedError
from gfxflow.flow.program import Program
from gfxflow.flow.structure.blocks import FALLS_THROUGH, NO_BLOCK
from gfxflow.flow.structure.layout import Layout
from gfxflow.isa.emitting.lds_pairs import split_pair
from gfxflow.isa.emitting.texts import modifier_text
from gfxflow.isa.instruction import Instruction
from gfxflow.isa.marking import with_op
from gfxflow.patch.edits import Insertion, Original, PatchRoute, Position, Refusal
from gfxflow.patch.patcher import patch
from gfxflow.patch.record import patchings_of
from gfxflow.patch.rules import AT_BLOCK, PatchRule
from gfxflow.patch.texts.drafts import bad_text
from gfxflow.patch.texts.placeholders import MODIFIERS, template_of
from gfxflow.patch.verification import Patched
from gfxflow.semantics.modes import BANK_BITS


def apply_rules(
    program: Program,
    analysed: Callable[[], Original],
    rules: Sequence[PatchRule],
    route: PatchRoute | None = None,
) -> Patched | None:
    """Return nothing if no rule has a site. Those that the object has been patched by have none."""
    image = program.image
    applied = {digest for patching in patchings_of(image) for digest in patching.rules}
    processor = image.target.processor
    marked = [
        (rule, marks)
        for rule in rules
        if not rule.targets or any(fnmatchcase(processor, g.lower()) for g in rule.targets)
        if rule.digest not in applied and (marks := _with_ops(program, rule)).any()
    ]
    if not marked:
        return None
    original = analysed()
    found = [i for rule, marks in marked for i in _insertions(original, rule, marks)]
    # A rule may have no site but in the texts of others, which a second pass must not patch.
    digests = [rule.digest for rule in rules if rule.digest not in applied]
    return patch(original, found, route, digests) if found else None


def _with_ops(program: Program, rule: PatchRule) -> NDArray[np.bool_]:
    marks = np.full(len(program.instructions), not rule.op)
    for glob in rule.op:
        marks |= with_op(program.instructions, glob)
    return marks


def _insertions(
    original: Original, rule: PatchRule, marks: NDArray[np.bool_]
) -> Iterator[Insertion]:
    layout, split = original.layout, cache(split_pair)
    if rule.at == AT_BLOCK:
        starts = np.zeros(len(marks), np.bool_)
        starts[layout.blocks.start[original.checker.graph.is_reachable]] = True
        marks &= starts
    else:
        marks &= _runnable(original)
    if rule.function:
        marks &= _in_functions(layout, rule.function)
    texts = {position: getattr(rule, position) for position in Position}
    for at in np.flatnonzero(marks).tolist():
        instruction = original.code.at(at)
        if rule.splits_pairs:
            mode = original.setting_at(at).mode
            try:
                if mode.unknown & BANK_BITS:
                    raise UnsupportedError("the VGPR banks differ between the paths to it")
                texts[Position.REPLACE] = split(instruction, mode.value, original.traits)
            except UnsupportedError as error:
                raise original.refusal(Refusal.BAD_SITE, str(error), at) from None
        elif rule.replace is not None and instruction.parts and "*" not in rule.op:
            cause = "it would replace both halves of a dual instruction; edit that one by address"
            raise bad_text(original, Insertion(at, Position.REPLACE, "", rule.name), cause)
        elif rule.replace and (lost := _lost_modifiers(instruction, rule.replace)):
            cause = f"it would drop `{lost}`; write {{{MODIFIERS}}} where they belong"
            raise bad_text(original, Insertion(at, Position.REPLACE, "", rule.name), cause)
        for position, text in texts.items():
            goes_on = instruction.control in FALLS_THROUGH or rule.replace is not None
            if text is not None and (goes_on or position is not Position.AFTER):
                yield Insertion(at, position, text, rule.name)


def _runnable(original: Original) -> NDArray[np.bool_]:
    """Mark what control reaches, or would from an unused function. The rest may be data."""
    layout, reached = original.layout, original.checker.graph.is_reachable.copy()
    blocks = layout.blocks
    pending = [blocks.block_of(function.start) for function in layout.functions]
    while pending:
        if (block := pending.pop()) != NO_BLOCK and not reached[block]:
            reached[block] = True
            pending += blocks.taken.item(block), blocks.next.item(block)
    return reached.repeat(blocks.stop - blocks.start)


def _lost_modifiers(instruction: Instruction, replacement: str) -> str:
    """A text that takes the site's operands is meant to do its work, and so needs these too."""
    names = template_of(replacement).names
    if MODIFIERS in names or names.isdisjoint(instruction.operands):
        return ""
    words = modifier_text(instruction).split()
    return " ".join(
        word
        for word in words
        if not re.search(rf"\b{re.escape(word.partition(':')[0])}\b", replacement)
    )


def _in_functions(layout: Layout, globs: Sequence[str]) -> NDArray[np.bool_]:
    """A name fits as the symbol, demangled, or demangled without its scopes and parameters."""
    named = [(name, f) for f in layout.functions for name in (f.name, *f.aliases)]
    marks, kept = np.zeros(len(layout.code), np.bool_), set()
    forms = [f"{head}{g}{tail}" for g in globs for head in ("", "*[ :]") for tail in ("", "[<(]*")]
    for (name, function), text in zip(named, demangle_all(n for n, _ in named), strict=True):
        head = re.match(r"(?:\(anonymous namespace\)|[^<(])*.?", text)
        fits = any(g in (name, text) or fnmatchcase(name, g) or fnmatchcase(text, g) for g in globs)
        if fits or any(fnmatchcase(head[0] if head else text, form) for form in forms):
            marks[function.start : function.stop] = True
            kept.add(function)
    for start, end, _ in layout.program.detours:
        marks[slice(*layout.code.address.searchsorted([start, end]))] = (
            layout.function_at(start) in kept
        )
    return marks
