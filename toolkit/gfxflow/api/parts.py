"""The pictures that the explorer can show of one function, and which fold opens which.

A picture's key says how to make it: ``whole``, ``loop:6656`` or ``block:6656``, then ``/3`` for
the blocks in its box 3, and so on down. ``/rows`` at the end opens the long blocks in place.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from gfxflow.flow.structure.loops import Loop, hottest_first
from gfxflow.view.cfg import WHOLE_ROWS, cfg_scene

if TYPE_CHECKING:
    from gfxflow.api.graphs import ControlFlowGraph
    from gfxflow.view.scene import Scene

WHOLE = "whole"
OPEN_ROWS = 5_000  # long blocks open together up to this many instructions, and else one by one

_ROWS = "/rows"


@dataclass(frozen=True)
class FunctionPart:
    key: str
    graph: ControlFlowGraph
    scene: Scene

    @cached_property
    def drawn(self) -> set[int]:
        rows = (row for box in self.scene.boxes for row in box.rows)
        return {row.address for row in rows if row.address is not None}

    @cached_property
    def openings(self) -> list[str | None]:
        """For each box, the key of a picture with more of what it folds."""
        boxes, nodes = self.scene.boxes, self.graph.nodes
        rows = sum(len(nodes[box.key]["text"]) for box in boxes if len(box.blocks) == 1)
        keys: list[str | None] = []
        for number, box in enumerate(boxes):
            key = None
            if len(box.blocks) > 1:
                loop = self.graph.graph["loops"].get(box.address)
                is_loop = loop and loop.blocks == tuple(sorted(box.blocks))
                key = loop_key(loop) if is_loop else f"{self.key.removesuffix(_ROWS)}/{number}"
            elif any(row.address is None for row in box.rows):
                if rows <= OPEN_ROWS:
                    key = self.key + _ROWS
                elif len(nodes[box.key]["text"]) <= WHOLE_ROWS:
                    key = f"block:{box.address}"
            keys.append(key)
        return keys

    @cached_property
    def inner(self) -> dict[int, str | None]:
        """The same keys, by block."""
        boxes = zip(self.scene.boxes, self.openings, strict=True)
        return {block: key for box, key in boxes for block in box.blocks}


def loop_key(loop: Loop) -> str:
    return f"loop:{loop.header}"


class Parts:
    """Makes each picture's scene when it is first asked for."""

    def __init__(self, whole: ControlFlowGraph) -> None:
        self.whole = whole
        self.loops = hottest_first(list(whole.graph["loops"].values()))
        self.blocks = sorted(node for node in whole if isinstance(node, int))
        self.block_of = {a: block for block in self.blocks for a in whole.nodes[block]["addresses"]}
        self._made: dict[str, FunctionPart] = {}

    def __getitem__(self, key: str) -> FunctionPart:
        if key not in self._made:
            try:
                self._made[key] = FunctionPart(key, *self._make(key))
            except (LookupError, ValueError):
                raise self.whole._refusal(f"there is no picture {key!r}") from None
        return self._made[key]

    def adopt(self, graph: ControlFlowGraph, scene: Scene) -> FunctionPart:
        """Take in a picture of the caller's own."""
        if scene == self[WHOLE].scene:
            return self[WHOLE]
        self._made["chosen"] = FunctionPart("chosen", graph, scene)
        return self["chosen"]

    def home(self, address: int, among: Container[str] | None = None) -> FunctionPart:
        """Open folds, from the whole function down, until an instruction is drawn or none opens."""
        part = self[WHOLE]
        while address not in part.drawn:
            key = part.inner[self.block_of[address]]
            if key is None or (among is not None and key not in among):
                break
            part = self[key]
        return part

    def reachable(self, first: FunctionPart) -> Iterator[FunctionPart]:
        """Yield every picture that clicks can lead to, the likeliest first."""
        loops = list(map(loop_key, self.loops))
        waiting = [first.key, WHOLE, *loops[:1], *self[WHOLE].openings, *loops]
        seen = set()
        for key in waiting:
            if key is not None and key not in seen:
                seen.add(key)
                yield self[key]
                waiting += self[key].openings

    def _make(self, key: str) -> tuple[ControlFlowGraph, Scene]:
        if key == WHOLE:
            return self.whole, cfg_scene(self.whole)
        if key.endswith(_ROWS):
            graph = self[key.removesuffix(_ROWS)].graph
            return graph, cfg_scene(graph, all_rows=True)
        if match := re.fullmatch(r"loop:(\d+)", key):
            graph = self.whole.loop(int(match[1]))
            return graph, cfg_scene(graph)
        if match := re.fullmatch(r"block:(\d+)", key):
            graph = self.whole._excerpt([int(match[1])], f"the block at {int(match[1]):#x}")
            return graph, cfg_scene(graph, whole=True)
        outer, number = key.rsplit("/", 1)
        box = self[outer].scene.boxes[int(number)]
        graph = self.whole._excerpt(box.blocks, f"the fold at {box.address:#x}")
        size = sum(len(graph.nodes[block]["text"]) for block in box.blocks)
        return graph, cfg_scene(graph, whole=size <= OPEN_ROWS)
