"""Two versions of a function side by side: as text, as HTML and as graphs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, zip_longest
from typing import TYPE_CHECKING, Any

from gfxflow.diffing.alignment import AlignedRow, Change, Line, Only
from gfxflow.symbolic.status import Counterexample, Judgement
from gfxflow.view import page
from gfxflow.view.scene import Box, Hue, Scene
from gfxflow.view.text import clip, count, escape, listed, printable
from gfxflow.view.theme import stylesheet

if TYPE_CHECKING:
    import networkx as nx

    from gfxflow.view.picture import Picture

MOST_ROWS = 200

_CONTEXT = 3
_COLUMN_WIDTH = 80
_SIGNS = {Change.SAME: " ", Change.CHANGED: "|", Change.REMOVED: "<", Change.ADDED: ">"}
_MARKS = {
    Only.REGISTERS: ("r", "register numbers"),
    Only.OFFSET: ("o", "an offset to the same place"),
    Only.DESTINATION: ("d", "where a branch leads"),
}
_SIDES = (("before", Hue.RED, 31), ("after", Hue.GREEN, 32))
_GAP = 12
_LEGIBLE_SCALE = 0.7


def judgement_sentences(judgement: Judgement) -> list[str]:
    """Say what a status rests on."""
    sentences = [f"Nothing is decided: {judgement.reason}."] if judgement.reason else []
    if (example := judgement.counterexample) and example.launch:
        sentences += _run_sentences(example)
    elif example:
        for (when, _, _), formula in zip(_SIDES, example.formulas, strict=True):
            stated = f"is {formula}" if formula else "is not stored as one value"
            sentences.append(f"{when.capitalize()}, {example.result} {stated}")
        if example.legend:
            meanings = (f"{letter} = {text}" for letter, text in example.legend.items())
            sentences.append(f"Here {listed(meanings, 16)}.")
        letters = {text: letter for letter, text in example.legend.items()}
        given = sorted(example.inputs.items(), key=lambda item: item[0] not in letters)
        inputs = listed((f"{letters.get(name, name)} = {value:#x}" for name, value in given), 24)
        old, new = ("not stored" if value is None else hex(value) for value in example.values)
        sentences.append(f"With {inputs or 'any inputs'}, it is {old} before and {new} after.")
    if judgement.assumptions:
        sentences.append(f"Assumed: {'; '.join(judgement.assumptions)}.")
    return sentences


def _run_sentences(example: Counterexample) -> list[str]:
    inputs = listed((f"{name} = {value}" for name, value in example.inputs.items()), 24)
    old, new = example.formulas
    sentences = [
        f"With {inputs} and seeded data, {example.result} is {old} before and {new} after."
    ]
    for (when, _, _), store in zip(_SIDES, example.stores or (), strict=False):
        sentences.append(
            f"{when.capitalize()}, it is " + (f"stored at {store}." if store else "not stored.")
        )
    return sentences


def mark_sentences(rows: Sequence[AlignedRow]) -> list[str]:
    """Count the rows that differ in little, and say what their marks are."""
    counts = Counter(row.only for row in rows)
    parts = [f"{counts[k]:,} in {what} ({mark})" for k, (mark, what) in _MARKS.items() if counts[k]]
    return [f"Rows that differ in one way only: {', '.join(parts)}."] if parts else []


def _sign(row: AlignedRow) -> str:
    return _MARKS[row.only][0] if row.only else _SIGNS[row.change]


def _folded(rows: Sequence[AlignedRow]) -> Iterator[AlignedRow | int]:
    """Yield the rows near a change, and the length of each stretch that is left out."""
    changed = [position for position, row in enumerate(rows) if row.change is not Change.SAME]
    near = {position + step for position in changed for step in range(-_CONTEXT, _CONTEXT + 1)}
    for is_near, run in groupby(enumerate(rows), key=lambda item: item[0] in near):
        members = [row for _, row in run]
        yield from members if is_near or len(members) <= _CONTEXT else [len(members)]


def _line_text(line: Line | None) -> str:
    if line is None:
        return ""
    return printable(f"{line.address:x}  {line.text}" + (f"  ; {line.note}" if line.note else ""))


def text_lines(rows: Sequence[AlignedRow], *, colour: bool) -> Iterator[str]:
    """Yield two columns with a mark between them, as ``diff -y`` prints."""
    shown = list(_folded(rows))
    widths = [len(_line_text(row.before)) for row in shown if not isinstance(row, int)]
    width = min(max(widths, default=0), _COLUMN_WIDTH)
    for row in shown:
        if isinstance(row, int):
            yield f"⋯ {count(row, 'instruction')} the same"
            continue
        texts = [_line_text(row.before).ljust(width), _line_text(row.after)]
        if colour and row.change is not Change.SAME:
            texts = [
                f"\x1b[{side[2]}m{text}\x1b[0m" for text, side in zip(texts, _SIDES, strict=True)
            ]
        yield f"{texts[0]} {_sign(row)} {texts[1]}".rstrip()


def html_table(rows: Sequence[AlignedRow], most: int | None) -> str:
    """Return the first ``most`` rows near a change, with the words that differ marked."""
    shown = list(_folded(rows))
    lines = []
    for row in shown[:most]:
        if isinstance(row, int):
            lines.append(_remark(f"{count(row, 'instruction')} the same"))
        else:
            left = _html_cells(row, row.before, row.after, "gf-was")
            right = _html_cells(row, row.after, row.before, "gf-now")
            lines.append(f"<tr>{left}<td>{escape(_sign(row))}</td>{right}</tr>")
    if most is not None and len(shown) > most:
        lines.append(_remark(f"{len(shown) - most:,} more rows: see instructions() or save()"))
    head = "<tr><th></th><th>before</th><th></th><th></th><th>after</th></tr>"  # exports drop spans
    body = "\n".join(lines)
    return f'<style>{stylesheet("diff.css")}</style><table class="gf-diff">{head}\n{body}</table>'


def _remark(text: str) -> str:
    return f'<tr><td class="gf-gap" colspan="5">⋯ {escape(text)}</td></tr>'


def _html_cells(row: AlignedRow, line: Line | None, other: Line | None, style: str) -> str:
    if line is None:
        return "<td></td><td></td>"
    text = escape(line.text)
    if other is not None and row.change is Change.CHANGED:
        words = zip_longest(line.text.split(" "), other.text.split(" "))
        text = " ".join(escape(a) if a == b else f"<b>{escape(a)}</b>" for a, b in words if a)
    note = f" <i>; {escape(clip(line.note, 60))}</i>" if line.note else ""
    wash = "" if row.change is Change.SAME else f' class="{style}"'
    return f'<td class="gf-at">{line.address:x}</td><td{wash}>{text}{note}</td>'


def side_by_side(title: str, graphs: Sequence[nx.DiGraph[Any] | None], *, unfold: bool) -> Picture:
    """Draw the graphs before and after, whose blocks list their ``changed`` instructions."""
    from gfxflow.view.picture import Picture

    def draw() -> str:
        left = height = 0
        parts = []
        for image, width, own_height in _images(graphs, unfold):
            parts.append(image.replace("<svg ", f'<svg x="{left}" ', 1))
            left, height = left + width + _GAP, max(height, own_height)
        extent = f'width="{left - _GAP}" height="{height}"'
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" class="gf gf-graph" {extent} '
            f'viewBox="0 0 {left - _GAP} {height}" role="img" aria-label="{escape(title)}">\n'
            f'<rect class="paper" {extent} rx="8"/>\n{"".join(parts)}</svg>\n'
        )

    return Picture(title, draw)


def html_page(
    title: str, card: str, graphs: Sequence[nx.DiGraph[Any] | None], *, unfold: bool
) -> str:
    """Return a card over both graphs. Each shrinks to its half while legible, and then scrolls."""
    panes = "".join(
        f'<div style="--least:{width * _LEGIBLE_SCALE:.0f}px">{image}</div>'
        for image, width, _ in _images(graphs, unfold)
    )
    style = f"<style>{stylesheet('diff_page.css')}</style>"
    return page.document(title, f'{card}{style}<div class="gf-sides">{panes}</div>')


def build_names(sources: Sequence[str]) -> str:
    """Say in HTML which build is before, and which after."""
    named = zip(_SIDES, sources, strict=True)
    return page.paragraphs(f"{side[0].capitalize()}: {source}" for side, source in named)


def _images(
    graphs: Sequence[nx.DiGraph[Any] | None], unfold: bool
) -> Iterator[tuple[str, int, int]]:
    """Yield the SVG of each side that has the function, with its width and height."""
    from gfxflow.view import svg

    for graph, (when, hue, _) in zip(graphs, _SIDES, strict=True):
        if graph is not None:
            image = svg.render(_marked_scene(graph, when, hue, unfold))
            size = re.search(r' width="(\d+)" height="(\d+)"', image)
            assert size is not None
            yield image, int(size[1]), int(size[2])


def _marked_scene(graph: nx.DiGraph[Any], when: str, hue: Hue, unfold: bool) -> Scene:
    from gfxflow.view.cfg import cfg_scene

    scene = cfg_scene(graph, unfold=unfold)
    marked = [data["changed"] for _, data in graph.nodes(data=True) if data.get("changed")]
    scene.title = f"{when}: {scene.title}"
    scene.subtitle += f" · {count(len(marked), 'block')} changed"
    addresses = {address for changed in marked for address in changed}

    def mark(box: Box) -> Box:
        number = sum(len(graph.nodes[block]["changed"]) for block in box.blocks)
        if not number:
            return replace(box, hue=Hue.GREY) if box.blocks else box
        rows = tuple(replace(row, hue=hue) if row.address in addresses else row for row in box.rows)
        return replace(box, rows=rows, hue=hue, badge=f"{number:,} changed")

    scene.boxes = [mark(box) for box in scene.boxes]
    return scene
