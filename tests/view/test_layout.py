import random
from itertools import combinations

import networkx as nx
import pytest

from gfxflow.flow.structure.loops import Loop
from gfxflow.view import layout, svg
from gfxflow.view.folding import folds
from gfxflow.view.scene import Arrow, Box, BoxRow, Scene
from gfxflow.view.text import shorten
from gfxflow.view.theme import PALETTE
from tests.programs import svg_texts


def tangle(sideways=False) -> Scene:
    chance = random.Random(1)
    boxes = [Box(n, f"box {n}", (BoxRow("x" * chance.randrange(40)),) * (n % 4)) for n in range(12)]
    ends = {(chance.randrange(12), chance.randrange(12)) for _ in range(24)} | {(3, 3)}
    arrows = [Arrow(a, b, label="s0" * (a % 2), back=a >= b) for a, b in sorted(ends)]
    return Scene("tangle", boxes=boxes, arrows=arrows, sideways=sideways)


def check(scene, placement):
    """Boxes lie apart, and each arrow leads from the edge of its tail to that of its head."""
    frames = [
        (x, y, x + box.width, y + box.height)
        for box, (x, y) in zip(scene.boxes, placement.corners, strict=True)
    ]
    for a, b in combinations(frames, 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]
    for arrow, route in zip(scene.arrows, placement.routes, strict=True):
        for key, (x, y) in ((arrow.tail, route.points[0]), (arrow.head, route.tip)):
            left, top, right, bottom = frames[key]
            assert abs(max(left - x, x - right, top - y, y - bottom)) < 4


@pytest.mark.parametrize("sideways", [False, True])
def test_graphviz_places_boxes_and_arrows(sideways):
    placement = layout.place(scene := tangle(sideways))
    assert placement.note == ""
    check(scene, placement)


@pytest.mark.parametrize(
    ("engine", "limit", "words"),
    [
        ("import os; os.kill(os.getpid(), 9)", 60, "Graphviz failed"),
        ("print('{')", 60, "Graphviz failed"),
        ("import time; time.sleep(60)", 0.1, "Graphviz needed over 0.1 s"),
    ],
)
def test_a_layout_that_dies_or_hangs_still_gives_a_picture(monkeypatch, engine, limit, words):
    monkeypatch.setattr(layout, "_ENGINE", engine)
    monkeypatch.setattr(layout, "TIME_LIMIT", limit)
    placement = layout.place(scene := tangle())
    check(scene, placement)
    assert words in " ".join(svg_texts(svg.render(scene, placement)))


@pytest.mark.parametrize("seed", range(20))
def test_folds_divide_the_blocks_and_keep_the_hottest_loop_open(seed):
    chance = random.Random(seed)
    size = chance.randrange(130, 2000)
    graph = nx.path_graph(size, nx.DiGraph)
    graph.add_edges_from((chance.randrange(size), chance.randrange(size)) for _ in range(size // 4))
    outer = sorted(chance.sample(range(size), 60))
    inner = sorted(chance.sample(outer[1:], 6))
    graph.graph["loops"] = {
        outer[0]: Loop(outer[0], tuple(outer), (), 1, None, True, 60, {}),
        inner[0]: Loop(inner[0], tuple(inner), (), 2, outer[0], True, 6, {}),
    }
    for blocks in (outer, inner):
        nx.set_node_attributes(graph, dict.fromkeys(blocks, blocks[0]), "loop")
    found = [fold.blocks for fold in folds(graph, 40)]
    assert len(found) == 40
    assert sorted(block for blocks in found for block in blocks) == list(range(size))
    assert {(0,), *((block,) for block in inner)} <= set(found)


@pytest.mark.parametrize("name", ["<" * 999, ">(" * 999, "a::" * 999, "x" * 999, "\n" * 999])
def test_any_name_is_shortened_to_the_width(name):
    assert 0 < len(shorten(name, 30)) <= 30


@pytest.mark.parametrize("theme", [0, 1])
def test_text_has_the_contrast_that_wcag_asks(theme):
    def luminance(name):
        channels = [value / 255 for value in bytes.fromhex(PALETTE[name][theme][1:])]
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    hues = ["blue", "green", "amber", "red", "purple"]
    pairs = [(ink, "card") for ink in ["ink", "soft", "muted", *hues]]
    for pair in pairs + [(hue, f"{hue}wash") for hue in hues]:
        dark, light = sorted(map(luminance, pair))
        assert light / dark >= 4.5, pair


def test_a_layout_that_dies_spoils_no_other_of_its_batch(monkeypatch):
    fatal = layout._ENGINE.replace(
        "    sys.stdout.buffer.w", "    assert 'LR' not in source\n    sys.stdout.buffer.w"
    )
    monkeypatch.setattr(layout, "_ENGINE", fatal)
    scenes = [tangle(), tangle(sideways=True), Scene("empty"), tangle()]
    placements = layout.place_all(scenes)
    assert [bool(placement.note) for placement in placements] == [False, True, False, False]
    for scene, placement in zip(scenes, placements, strict=True):
        check(scene, placement)
