"""A scene as DOT, for use with other Graphviz tools."""

from gfxflow.view.scene import Box, BoxRow, Scene
from gfxflow.view.text import escape
from gfxflow.view.theme import colour


def source(scene: Scene) -> str:
    import graphviz

    dot = graphviz.Digraph()
    heading = _lines([scene.title, scene.subtitle, *scene.notes])
    dot.attr(label=heading, labelloc="t", rankdir="LR" if scene.sideways else "TB")
    dot.attr("node", shape="box", style="rounded", fontname="monospace", fontsize="10")
    dot.attr("edge", fontname="monospace", fontsize="10")
    names = {box.key: f"n{index}" for index, box in enumerate(scene.boxes)}
    for box in scene.boxes:
        dot.node(names[box.key], _label(box), color=_colour(box.hue))
    for arrow in scene.arrows:
        look = {"color": _colour(arrow.stroke.hue), "style": arrow.stroke.style or "solid"}
        label = _lines([arrow.label]) if arrow.label else None
        dot.edge(names[arrow.tail], names[arrow.head], label, **look)
    return str(dot.source)


def _colour(hue: str) -> str:
    return colour("muted" if hue == "grey" else hue)


def _label(box: Box) -> str:
    rows = (f"{row.gutter}{row.text}   {_remark(row)}" for row in box.rows)
    return _lines([f"{box.title}   {box.badge}", *rows])


def _remark(row: BoxRow) -> str:
    return f"{row.symbol.name} {row.note}" if row.symbol else row.note


def _lines(lines: list[str]) -> str:
    # Graphviz expands \N and its kin even in HTML-like labels, unless the backslash is doubled.
    kept = (escape(line.strip()).replace("\\", "\\\\") for line in lines if line.strip())
    return "<" + ("".join(f'{line}<BR ALIGN="LEFT"/>' for line in kept) or " ") + ">"
