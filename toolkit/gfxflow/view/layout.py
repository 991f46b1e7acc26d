"""Where the boxes and arrows of a scene go.

Graphviz sees sizes only, never text, so a layout is the same whatever fonts a machine has. It
runs in a child process with a time limit: it is C code that can crash or take minutes.
"""

import json
import subprocess
import sys
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from gfxflow.view.scene import CHAR_WIDTH, ROW_HEIGHT, TITLE_HEIGHT, Arrow, Box, Scene

TIME_LIMIT = 15.0  # seconds

Point = tuple[float, float]

_POINTS_PER_INCH = 72
_ARROW_LENGTH = 8
_MOST_FAILURES = 3  # in one batch; the scenes after them are not tried
_ENGINE = """
import sys
sys.path[:] = sys.argv[1:]
from pygraphviz import AGraph
for source in sys.stdin.read().split("\\0"):
    sys.stdout.buffer.write(AGraph(string=source).draw(format="json0", prog="dot") + b"\\0")
    sys.stdout.buffer.flush()
"""


@dataclass(frozen=True, slots=True)
class Route:
    """A chain of cubic Bézier curves, and the tip of the arrowhead that follows it."""

    points: tuple[Point, ...]
    tip: Point
    label: Point


@dataclass(frozen=True)
class Positions:
    """Top left corners of the boxes and routes of the arrows, in the scene's order."""

    width: float
    height: float
    corners: list[Point]
    routes: list[Route]
    note: str = ""


def place(scene: Scene) -> Positions:
    """Lay a scene out with Graphviz or, if that fails or is slow, in one column."""
    return place_all([scene])[0]


def place_all(scenes: Sequence[Scene]) -> list[Positions]:
    """Lay out many scenes. They share a process, whose start takes longer than most layouts."""
    placed = {n: _column(scene, "") for n, scene in enumerate(scenes) if not scene.arrows}
    failures = 0
    while waiting := [n for n in range(len(scenes)) if n not in placed]:
        done, trouble = _run([scenes[n] for n in waiting])
        placed.update(zip(waiting, done, strict=False))
        if not done:  # else the scene that was cut short gets the time limit to itself
            failures += 1
            for n in waiting if failures == _MOST_FAILURES else waiting[:1]:
                why = trouble if n == waiting[0] else "Graphviz failed on several others"
                placed[n] = _column(scenes[n], f"Drawn in one column: {why}.")
    return [placed[n] for n in range(len(scenes))]


def _run(scenes: Sequence[Scene]) -> tuple[list[Positions], str]:
    """Return the layouts that one process finishes, and why it would finish no more."""
    output, trouble = b"", "Graphviz failed on this graph"
    try:
        output = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _ENGINE, *filter(None, sys.path)],
            input="\0".join(map(_dot, scenes)).encode(),
            capture_output=True,
            timeout=TIME_LIMIT,
        ).stdout
    except subprocess.TimeoutExpired as late:
        output, trouble = late.stdout or b"", f"Graphviz needed over {TIME_LIMIT:g} s"
    except OSError:
        pass
    done = []
    with suppress(ValueError, LookupError):
        for scene, drawn in zip(scenes, output.split(b"\0")[:-1], strict=False):
            done.append(_read(scene, json.loads(drawn)))
    return done, trouble


def _dot(scene: Scene) -> str:
    import graphviz

    dot = graphviz.Digraph()
    labelled = any(arrow.label for arrow in scene.arrows)
    dot.attr(rankdir="LR" if scene.sideways else "TB", nodesep="0.2" if scene.sideways else "0.35")
    dot.attr(ranksep="0.8" if scene.sideways else "0.3" if labelled else "0.45")
    dot.attr(nslimit="20", nslimit1="20")
    dot.attr("node", shape="box", fixedsize="true", margin="0")
    dot.attr("edge", arrowsize=f"{_ARROW_LENGTH / 10}")
    names = {box.key: str(index) for index, box in enumerate(scene.boxes)}
    blocks = {box.key for box in scene.boxes if box.blocks}
    for box in scene.boxes:
        width, height = (f"{size / _POINTS_PER_INCH:.4f}" for size in (box.width, box.height))
        dot.node(names[box.key], _ports(box) if box.blocks else "", width=width, height=height)
    for index, arrow in enumerate(scene.arrows):
        ends = (arrow.head, arrow.tail) if arrow.back else (arrow.tail, arrow.head)
        dot.edge(*(names[end] for end in ends), id=str(index), **_edge(scene, arrow, blocks))
    return str(dot.source)


def _ports(box: Box) -> str:
    """Return an empty label with ports: edges leave at a block's end and enter at its top."""
    last = ROW_HEIGHT + 8
    heights = {"top": TITLE_HEIGHT, "middle": max(box.height - TITLE_HEIGHT - last, 1), "end": last}
    rows = "".join(
        f'<TR><TD PORT="{port}" WIDTH="{box.width}" HEIGHT="{height}"></TD></TR>'
        for port, height in heights.items()
    )
    return f'<<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="0">{rows}</TABLE>>'


def _edge(scene: Scene, arrow: Arrow, blocks: Container[object]) -> dict[str, str]:
    attributes = {"weight": str(arrow.stroke.weight)}
    if arrow.back:
        attributes["dir"] = "back"
    if scene.sideways and arrow.tail != arrow.head:
        attributes |= {"tailport": "e", "headport": "w"}
    elif arrow.back and arrow.tail in blocks:
        attributes |= {"tailport": "top:e", "headport": "end:e"}
    elif not arrow.back:
        attributes |= {"tailport": "end"} if arrow.tail in blocks else {}
        attributes |= {"headport": "top"} if arrow.head in blocks else {}
    if arrow.label:
        size = f'WIDTH="{round(len(arrow.label) * CHAR_WIDTH) + 10}" HEIGHT="14"'
        attributes["label"] = f'<<TABLE FIXEDSIZE="TRUE" {size}><TR><TD></TD></TR></TABLE>>'
    return attributes


def _read(scene: Scene, drawn: dict[str, Any]) -> Positions:
    left, bottom, right, top = map(float, drawn["bb"].split(","))

    def point(text: str) -> Point:
        x, y = text.split(",")[-2:]
        return float(x) - left, top - float(y)

    centres = {int(node["name"]): point(node["pos"]) for node in drawn["objects"]}
    corners = [
        (centres[index][0] - box.width / 2, centres[index][1] - box.height / 2)
        for index, box in enumerate(scene.boxes)
    ]
    routes = {}
    for edge in drawn["edges"]:
        tip, *points = edge["pos"].split()
        curve = tuple(map(point, reversed(points) if tip.startswith("s") else points))
        x, y = point(edge.get("lp", tip))
        routes[int(edge["id"])] = Route(curve, point(tip), (x, y - 4 * scene.sideways))
    frames = {box.key: (box, corner) for box, corner in zip(scene.boxes, corners, strict=True)}
    ordered = [
        _self_loop(*frames[arrow.tail])
        if arrow.tail == arrow.head and frames[arrow.tail][0].blocks
        else routes[index]
        for index, arrow in enumerate(scene.arrows)
    ]
    width = max(right - left, *(x for route in ordered for x, _ in route.points))
    return Positions(width, top - bottom, corners, ordered)


def _self_loop(box: Box, corner: Point) -> Route:
    """Route an edge from a block's end to its top, close to its side."""
    right, top, end = corner[0] + box.width, corner[1] + 12, corner[1] + box.height - 12
    far, bend = right + 24, min(12, (end - top) / 2)
    out = ((right, end), (far, end), (far, end), (far, end - bend))
    up = ((far, end - bend), (far, top + bend), (far, top + bend))
    back = ((far, top), (far, top), (right + _ARROW_LENGTH, top))
    return Route((*out, *up, *back), (right, top), (far, top))


def _column(scene: Scene, note: str) -> Positions:
    """Stack the boxes, flush right, with the arrows as arcs beside them."""
    right = max((box.width for box in scene.boxes), default=0)
    corners: list[Point] = []
    spans = {}
    y = 0.0
    for box in scene.boxes:
        corners.append((right - box.width, y))
        spans[box.key] = (y + 8, y + box.height - 8)
        y += box.height + 16
    routes = []
    for arrow in scene.arrows:
        start, end = spans[arrow.tail][1], spans[arrow.head][0]
        far = right + 30 + min(abs(end - start) ** 0.6, 200)
        curve = ((right, start), (far, start), (far, end), (right + _ARROW_LENGTH, end))
        middle = far + len(arrow.label) * CHAR_WIDTH / 2
        routes.append(Route(curve, (right, end), (middle, (start + end) / 2)))
    width = max([right, *(2 * route.label[0] - route.points[1][0] for route in routes)])
    return Positions(width, max(y - 16, 0), corners, routes, note)
