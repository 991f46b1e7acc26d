"""Annotations in the boxes of a control-flow graph: live registers, marks and waits."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import networkx as nx

from gfxflow.view.annotations import Annotation, Annotations, CostMark, annotations_of
from gfxflow.view.scene import Box, BoxRow, Glyph, Hue, Scene, Tie

MOST_TRACKS = 4  # of arrows side by side; a wait that finds none free names its loads

_LIVE = Glyph("12", "live vector registers", Hue.GREY)
_ARROW = Glyph("↱", "from a wait to its loads", Hue.BLUE)
_NAMED = Glyph("←", "awaited loads with no arrow", Hue.GREY)


def annotate(scene: Scene, graph: "nx.DiGraph[Any]") -> None:
    """Add the graph's annotations to its scene, with a legend of those that occur."""
    annotations = annotations_of(graph)
    scene.notes += annotations.notes
    if not annotations.by_address:
        return
    for number, box in enumerate(scene.boxes):
        addresses = [at for block in box.blocks for at in graph.nodes[block]["addresses"]]
        if len(box.blocks) > 1:
            scene.boxes[number] = _fold(box, annotations.among(addresses))
        elif box.blocks:
            scene.boxes[number] = _block(box, addresses, annotations)
    scene.symbols += _legend(scene.boxes)


def _legend(boxes: Sequence[Box]) -> list[Glyph]:
    rows = [row for box in boxes for row in box.rows]
    signs = {row.symbol.sign for row in rows if row.symbol}.union(*(row.note for row in rows))
    return [
        *[_LIVE] * any(row.figure for row in rows),
        *[_ARROW] * any(box.ties for box in boxes),
        *(
            symbol
            for symbol in (_NAMED, *(mark.value for mark in CostMark))
            if symbol.sign in signs
        ),
    ]


def _tally(hidden: Iterable[Annotation]) -> str:
    counts = Counter(each.mark for each in hidden)
    return " ".join(f"{mark.value.sign}{counts[mark]:,}" for mark in CostMark if counts[mark])


def _fold(box: Box, hidden: Sequence[Annotation]) -> Box:
    if not hidden:
        return box
    peak = f"up to {max(each.live for each in hidden)} live vector registers"
    return replace(box, rows=(*box.rows, BoxRow(peak, tone="dim", note=_tally(hidden))))


def _block(box: Box, addresses: Sequence[int], annotations: Annotations) -> Box:
    ties = _ties(box.rows, annotations)
    tied = {tie.tail: {box.rows[head].address for head in tie.heads} for tie in ties}
    position = {address: number for number, address in enumerate(addresses)}
    rows = []
    for number, row in enumerate(box.rows):
        if row.address is None:  # a gap lies between two instructions
            before, after = (position[box.rows[number + way].address or 0] for way in (-1, 1))
            hidden = annotations.among(addresses[before + 1 : after])
            peak = max((each.live for each in hidden), default="")
            rows.append(replace(row, figure=str(peak), note=_tally(hidden)))
        elif annotation := annotations.by_address.get(row.address):
            untied = [at for at, _ in annotation.awaited if at not in tied.get(number, ())]
            rows.append(_row(row, annotation, untied))
        else:
            rows.append(row)
    return replace(box, rows=tuple(rows), ties=ties)


def _row(row: BoxRow, annotation: Annotation, untied: Sequence[int]) -> BoxRow:
    note = row.note
    if untied:
        more = f" +{len(untied) - 1:,}" * (len(untied) > 1)
        note = f"{_NAMED.sign} {untied[0]:x}{more}  {note}".rstrip()
    symbol = annotation.mark.value if annotation.mark else None
    tip = "; ".join(filter(None, [row.tip, annotation.comment]))
    return replace(row, figure=str(annotation.live), symbol=symbol, note=note, tip=tip)


def _ties(rows: Sequence[BoxRow], annotations: Annotations) -> tuple[Tie, ...]:
    """The shortest arrows get the inner tracks: their waits are the likeliest to stall."""
    numbers = {row.address: number for number, row in enumerate(rows) if row.address is not None}
    wanted = []
    for address, tail in numbers.items():
        annotation = annotations.by_address.get(address)
        loads = annotation.awaited if annotation else ()
        if heads := tuple(numbers[load] for load, _ in loads if load in numbers):
            wanted.append((range(min(tail, *heads), max(tail, *heads) + 1), tail, heads))
    taken: list[set[int]] = [set() for _ in range(MOST_TRACKS)]
    ties = []
    for span, tail, heads in sorted(wanted, key=lambda each: len(each[0])):
        track = next((n for n, used in enumerate(taken) if used.isdisjoint(span)), None)
        if track is not None:
            taken[track].update(span)
            ties.append(Tie(tail, heads, track))
    return tuple(ties)
