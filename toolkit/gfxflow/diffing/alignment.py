"""Two versions of a function, instruction beside instruction."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import StrEnum
from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np

from gfxflow.diffing.fingerprints import Placement
from gfxflow.diffing.matching import longest_rising
from gfxflow.diffing.names import stable_names
from gfxflow.flow.structure.functions import FunctionKind, FunctionSpan
from gfxflow.isa.instruction import DIRECT
from gfxflow.machine.register_names import without_register_numbers
from gfxflow.symbolic.notes import formula_notes

_STRETCH = 600
"""The most lines given to ``difflib`` at once, whose time grows with their square."""

_Match = tuple[int | None, int | None]


class Change(StrEnum):
    SAME = "same"
    CHANGED = "changed"
    ADDED = "added"
    REMOVED = "removed"


class Only(StrEnum):
    """All that two instructions differ in. It says nothing of what they compute."""

    REGISTERS = "registers"
    OFFSET = "offset"  # which leads to the same place
    DESTINATION = "destination"


@dataclass(frozen=True, slots=True)
class Line:
    address: int
    text: str
    note: str
    """A bitop3's formula, or what a PC-relative constant points at."""
    key: object
    """Equal for instructions that are the same wherever they stand."""
    shape: object
    """As ``key``, whatever the numbers of the registers."""
    op: str
    branch_target: int | None


class AlignedRow(NamedTuple):
    change: Change
    before: Line | None
    after: Line | None

    @property
    def only(self) -> Only | None:
        change, old, new = self
        if old is None or new is None or old.shape != new.shape:
            return None
        if old.key != new.key:
            return Only.REGISTERS
        if change is Change.CHANGED:
            return Only.DESTINATION
        return Only.OFFSET if old.text != new.text else None


def lines_of(placement: Placement, function: FunctionSpan) -> list[Line]:
    layout, start, stop = placement.layout, function.start, function.stop
    code, formulas = layout.code, formula_notes(layout.code, start, stop, with_operands=True)
    branches = start + np.flatnonzero(np.isin(code.control[start:stop], DIRECT))
    local = dict(zip(branches.tolist(), code.branch_targets(branches).tolist(), strict=True))
    texts, names = layout.texts(start, stop), _callee_names(placement, function)
    shapes = {text: without_register_numbers(text) for text in set(texts)}
    lines = []
    for index, text in enumerate(texts, start):
        op, note, target = code.op_names[code.op[index]], formulas.get(index, ""), local.get(index)
        key: object = text
        shape: object = shapes[text]
        if (place := placement.targets.get(index)) is not None:
            pointee, note, target = placement.data.pointee(place), placement.label(place), None
            shape = op, pointee.digest, tuple(names.get(address) for address in pointee.code)
        elif target is not None:
            shape = op
        if place is not None or target is not None:
            key = shape, tuple(operand.register for operand in code.at(index).operands.values())
        lines.append(Line(int(code.address[index]), text, note, key, shape, op, target))
    return lines


def _callee_names(placement: Placement, function: FunctionSpan) -> dict[int, str]:
    places = map(placement.targets.get, range(function.start, function.stop))
    reached = {at for p in places if p is not None for at in placement.data.pointee(p).code}
    callees = {at: placement.layout.function_at(at) for at in reached}
    names = {at: f.name for at, f in callees.items() if f and f.kind is not FunctionKind.UNNAMED}
    stable = stable_names(names.values())
    return {at: stable[name] for at, name in names.items()}


def align(before: Sequence[Line], after: Sequence[Line]) -> list[AlignedRow]:
    """Pair equal instructions, and between those, instructions of one operation."""
    matches = [
        (before[i] if i is not None else None, after[j] if j is not None else None)
        for i, j in _matches(before, after)
    ]
    rows = []
    places = [
        {line.address: position for position, pair in enumerate(matches) if (line := pair[side])}
        for side in (0, 1)
    ]
    # A branch still leads to the same place if only inserted or deleted lines lie in between.
    paired_before = np.cumsum([0, *(bool(old and new) for old, new in matches)]).tolist()

    def landing(side: int, line: Line) -> int | None:
        position = places[side].get(line.branch_target) if line.branch_target is not None else None
        return None if position is None else int(paired_before[position])

    for old, new in matches:
        if old is None or new is None:
            rows.append(AlignedRow(Change.ADDED if old is None else Change.REMOVED, old, new))
        else:
            same = old.key == new.key and landing(0, old) == landing(1, new)
            rows.append(AlignedRow(Change.SAME if same else Change.CHANGED, old, new))
    return rows


def have_one_shape(before: Sequence[Line], after: Sequence[Line]) -> bool:
    return [line.shape for line in before] == [line.shape for line in after]


def _matches(before: Sequence[Line], after: Sequence[Line]) -> Iterator[_Match]:
    if have_one_shape(before, after):  # lines that are equal by chance would mislead
        yield from ((position, position) for position in range(len(before)))
        return
    anchors = _anchors(before, after) if max(len(before), len(after)) > _STRETCH else []
    for (i, j), (next_i, next_j) in pairwise([(0, 0), *anchors, (len(before), len(after))]):
        pieces = max(next_i - i, next_j - j) // _STRETCH + 1
        for piece in range(pieces):
            left, right = (
                range(
                    low + (high - low) * piece // pieces, low + (high - low) * (piece + 1) // pieces
                )
                for low, high in ((i, next_i), (j, next_j))
            )
            yield from _refine(before, after, left, right, ("key", "shape", "op"))


def _anchors(before: Sequence[Line], after: Sequence[Line]) -> list[tuple[int, int]]:
    """Return places to cut both versions, at the runs of three lines that each has once."""
    runs = [
        list(zip(keys, keys[1:], keys[2:], strict=False))
        for keys in ([line.key for line in lines] for lines in (before, after))
    ]
    counts = [Counter(side) for side in runs]
    unique = {run: j for j, run in enumerate(runs[1]) if counts[0][run] == counts[1][run] == 1}
    pairs = [(i, unique[run]) for i, run in enumerate(runs[0]) if run in unique]
    # Each run gives a cut on both sides of each of its lines.
    cuts = sorted({(i + step, j + step) for i, j in pairs for step in range(4)})
    return [cuts[position] for position in longest_rising([j * len(before) + i for i, j in cuts])]


def _refine(
    before: Sequence[Line], after: Sequence[Line], left: range, right: range, by: Sequence[str]
) -> Iterator[_Match]:
    if not by or not left or not right or len(left) == len(right) == 1:
        yield from zip_longest(left, right)
        return
    old, new = (
        [getattr(lines[n], by[0]) for n in part] for lines, part in ((before, left), (after, right))
    )
    for tag, i, next_i, j, next_j in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        finer = () if tag == "equal" else by[1:]
        yield from _refine(before, after, left[i:next_i], right[j:next_j], finer)
