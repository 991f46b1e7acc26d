"""A scene as SVG that follows the reader's theme."""

import math
import textwrap
from collections.abc import Iterator

from gfxflow.view.layout import Point, Positions, Route, place
from gfxflow.view.scene import (
    CHAR_WIDTH,
    PADDING,
    ROW_HEIGHT,
    TITLE_HEIGHT,
    TRACK_WIDTH,
    Arrow,
    Box,
    BoxRow,
    Glyph,
    Margin,
    Scene,
    Stroke,
    Tie,
)
from gfxflow.view.text import escape
from gfxflow.view.theme import stylesheet

_MARGIN = 20
_MIN_WIDTH = 440
_PROSE_WIDTH = 6.6  # a generous average for 12 px proportional text
_RADIUS = 6


def render(scene: Scene, placement: Positions | None = None, *, captions: bool = True) -> str:
    """Draw a scene; ``captions`` adds its title, notes and legend."""
    placement = placement or place(scene)
    width, top = placement.width, float(_MARGIN)
    parts: list[str] = []
    if captions:
        strokes = _strokes(scene)
        wanted = (len(scene.title) * 9, len(scene.subtitle) * _PROSE_WIDTH, _legend_width(strokes))
        width = max(width, _MIN_WIDTH, *wanted)
        parts, top = _captions(
            scene, [*scene.remarks, *scene.notes, placement.note], strokes, width
        )
    parts.append(
        f'<g transform="translate({_xy((_MARGIN + (width - placement.width) / 2, top))})">'
    )
    numbers = {box.key: number for number, box in enumerate(scene.boxes)}
    for arrow, route in zip(scene.arrows, placement.routes, strict=True):
        parts.append(_arrow(arrow, route, f"{numbers[arrow.tail]} {numbers[arrow.head]}"))
    for number, (box, corner) in enumerate(zip(scene.boxes, placement.corners, strict=True)):
        parts.extend(_box(box, corner, number))
    width, height = round(width + 2 * _MARGIN), round(top + placement.height + _MARGIN)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" class="gf gf-graph" width="{width}" '
            f'height="{height}" viewBox="0 0 {width} {height}" role="img" '
            f'aria-label="{escape(scene.title)}" xml:space="preserve">',
            f"<style>{stylesheet('graph.css')}</style>",
            f'<rect class="paper" width="{width}" height="{height}" rx="8"/>',
            *parts,
            "</g>\n</svg>\n",
        ]
    )


def _number(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


def _xy(point: Point) -> str:
    return f"{_number(point[0])},{_number(point[1])}"


def _text(x: float, y: float, classes: str, content: str, extra: str = "") -> str:
    return f'<text class="{classes}" x="{_number(x)}" y="{_number(y)}"{extra}>{content}</text>'


def _tip(text: str) -> str:
    return f"<title>{escape(text)}</title>" if text else ""


def _strokes(scene: Scene) -> list[Stroke]:
    named = {arrow.stroke.name: arrow.stroke for arrow in scene.arrows if arrow.stroke.name}
    return sorted(named.values(), key=lambda stroke: (-stroke.weight, stroke.name))


def _legend_width(strokes: list[Stroke]) -> float:
    return sum(48 + len(stroke.name) * _PROSE_WIDTH for stroke in strokes)


def _captions(
    scene: Scene, notes: list[str], strokes: list[Stroke], width: float
) -> tuple[list[str], float]:
    y = _MARGIN + 12.0
    parts = [_text(_MARGIN, y, "prose heading", _tip(scene.tip) + escape(scene.title))]
    for paragraph in (scene.subtitle, *notes):
        for line in textwrap.wrap(paragraph, int(min(width, 900) / _PROSE_WIDTH) + 1):
            y += 19
            parts.append(_text(_MARGIN, y, "prose", escape(line)))
    y += 21 if strokes else 0
    for index, stroke in enumerate(strokes):
        x = _MARGIN + _legend_width(strokes[:index])
        sample = f'<path class="line" d="M{_xy((x, y - 4))}h26"/>'
        parts.append(f'<g class="{stroke.hue} {stroke.style}">{sample}</g>')
        parts.append(_text(x + 32, y, "prose", escape(stroke.name)))
    symbols, y = _symbols(scene.symbols, y, width)
    return parts + symbols, y + 22


def _symbols(symbols: list[Glyph], y: float, width: float) -> tuple[list[str], float]:
    """Return their legend, in as many lines below ``y`` as it needs, and its last baseline."""
    parts, x = [], math.inf
    for sign, name, hue in symbols:
        indent = (len(sign) + 1) * CHAR_WIDTH
        if x + indent + len(name) * _PROSE_WIDTH > _MARGIN + width:
            x, y = _MARGIN, y + 19
        parts.append(_text(x, y, f"mark {hue}", escape(sign)))
        parts.append(_text(x + indent, y, "prose", escape(name)))
        x += indent + len(name) * _PROSE_WIDTH + 12
    return parts, y


def _arrow(arrow: Arrow, route: Route, ends: str) -> str:
    (x, y), (tip_x, tip_y) = route.points[-1], route.tip
    length = math.hypot(tip_x - x, tip_y - y) or 1
    half = 5 if arrow.stroke.style == "bold" else 3.6
    dx, dy = (tip_y - y) / length * half, (x - tip_x) / length * half
    head = " ".join(map(_xy, [route.tip, (x + dx, y + dy), (x - dx, y - dy)]))
    curve = f"M{_xy(route.points[0])}C{' '.join(map(_xy, route.points[1:]))}"
    label = ""
    if arrow.label:
        at = route.label[0], route.label[1] + 4
        label = _text(*at, "mark", escape(arrow.label), ' text-anchor="middle"')
    return (
        f'<g class="edge {arrow.stroke.hue} {arrow.stroke.style}" data-ends="{ends}">'
        f'<path class="line" d="{curve}"/><polygon class="mark" points="{head}"/>{label}</g>'
    )


def _box(box: Box, corner: Point, number: int) -> Iterator[str]:
    width = box.width
    radius = _RADIUS if box.rows else TITLE_HEIGHT // 2
    shape = f'width="{width}" height="{box.height}" rx="{radius}"'
    address = "" if box.address is None else f' data-start="{box.address}"'
    yield (
        f'<g class="box {box.hue} {box.style}" data-box="{number}"{address} '
        f'transform="translate({_xy(corner)})">{_tip(box.tip)}'
    )
    if "folded" in box.style:
        yield f'<rect class="stack" x="4" y="4" {shape}/>'
    yield f'<rect class="{"body" if box.rows and box.title else "band"}" {shape}/>'
    if box.rows and box.title:
        arc, side = f"a{radius},{radius} 0 0 1", TITLE_HEIGHT - radius
        yield (
            f'<path class="band" d="M0,{TITLE_HEIGHT}v-{side}{arc} {radius},-{radius}'
            f'H{width - radius}{arc} {radius},{radius}v{side}z"/>'
        )
    inset = PADDING if box.rows else PADDING + 3
    if box.title:
        yield _text(inset, 16, "title", escape(box.title))
    if box.badge:
        yield _text(width - inset, 16, "mark", escape(box.badge), ' text-anchor="end"')
    margin = box.margin
    if margin.figures:
        size = f'width="{_number(margin.figures)}" height="{len(box.rows) * ROW_HEIGHT}"'
        yield f'<rect class="strip" x="{PADDING - 5}" y="{box.rows_top}" {size} rx="3"/>'
    for index, row in enumerate(box.rows):
        top = box.rows_top + index * ROW_HEIGHT
        yield _row(row, top, width, margin) + _margin(row, top + 12.5, margin)
    for tie in box.ties:
        yield _tie(tie, box.rows_top, PADDING + sum(margin) - 2)
    yield f'<rect class="frame" {shape}/></g>'


def _margin(row: BoxRow, baseline: float, margin: Margin) -> str:
    drawn, x = "", PADDING + margin.figures
    if row.figure:
        drawn = _text(x - CHAR_WIDTH - 1, baseline, "figure", escape(row.figure))
    if row.symbol:
        x += margin.addresses - 1.6 * CHAR_WIDTH
        drawn += _text(x, baseline, f"mark {row.symbol.hue}", escape(row.symbol.sign))
    return drawn


def _tie(tie: Tie, top: int, right: float) -> str:
    x = right - 8 - tie.track * TRACK_WIDTH
    tail, *heads = (top + (row + 0.5) * ROW_HEIGHT for row in (tie.tail, *tie.heads))
    line = f"M{_xy((x, min(tail, *heads)))}V{_number(max(tail, *heads))}"
    line += "".join(f"M{_xy((x, y))}H{_number(right)}" for y in (tail, *heads))
    tips = "".join(f"M{_xy((right - 3.5, y - 2.5))}l3.5,2.5l-3.5,2.5" for y in heads)
    return f'<path class="tie" d="{line}{tips}"/>'


def _row(row: BoxRow, top: int, width: int, margin: Margin) -> str:
    baseline, left = top + 12.5, PADDING + margin.indent(row)
    wash = note = ""
    if row.hue:
        size = f'width="{width - 6}" height="{ROW_HEIGHT}"'
        wash = f'<rect class="wash {row.hue}" x="3" y="{top}" {size} rx="3"/>'
    if row.focus:
        wash += f'<path class="focus" d="M0,{top + 2}l8,6.5l-8,6.5z"/>'
    if row.note:
        classes = f"mark {row.hue or 'grey'}{' focus' * row.focus}"
        note = _text(width - PADDING, baseline, classes, escape(row.note), ' text-anchor="end"')
    if row.address is None:
        loop = "" if row.target is None else f' data-loop="{row.target}"'
        remark = _text(left, baseline, row.tone, _tip(row.tip) + escape(row.text), loop)
        return wash + remark + note
    mnemonic, space, operands = row.text.partition(" ")
    x = _number(left + len(row.gutter) * CHAR_WIDTH)
    content = (
        f'{_tip(row.tip)}<tspan class="dim">{row.address:x}</tspan>'
        f'<tspan class="{row.tone}" x="{x}">{escape(mnemonic)}</tspan>{space}{escape(operands)}'
    )
    address = f' data-address="{row.address}"'
    return wash + _text(PADDING + margin.figures, baseline, "row", content, address) + note
