"""What the explorer's front end is given about one function. It is all plain JSON."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from gfxflow.binary.names import demangle, demangle_all
from gfxflow.flow.registers.liveness import pressure
from gfxflow.view import explorer, svg
from gfxflow.view.layout import place
from gfxflow.view.text import printable, shorten

if TYPE_CHECKING:
    from gfxflow.api.function import Function
    from gfxflow.api.graphs import ControlFlowGraph, DataflowGraph
    from gfxflow.view.scene import Scene

# Past these numbers of instructions an analysis would keep a click waiting too long.
EAGER_LIMIT = 3_000  # the widget follows definitions and uses only once they are asked for
DATAFLOW_LIMIT = 50_000
PRESSURE_LIMIT = 200_000
_MOST_SITES = 200  # that come with their evidence
_MOST_ITEMS = 40  # of a site's targets or evidence


class FunctionViews:
    """Makes the views of a function's parts, analysing the function once."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self._layout = function._owner._layout
        self._size = function._function.stop - function._function.start

    @cached_property
    def whole(self) -> ControlFlowGraph:
        return self.function.cfg()

    def view(self, graph: ControlFlowGraph, scene: Scene, *, live: bool) -> dict[str, Any]:
        """Describe a graph. With ``live``, Python is there to answer `flows` later."""
        placement = place(scene)
        blocks = [[graph.nodes[block] for block in box.blocks] for box in scene.boxes]
        small = self._size <= DATAFLOW_LIMIT
        drawn = [row.address for box in scene.boxes for row in box.rows if row.address is not None]
        # A small function's folded instructions are there too, for the panel to list.
        held = [
            (address, text, number)
            for number, members in enumerate(blocks)
            if small or len(members) == 1
            for block in members
            for address, text in zip(block["addresses"], block["text"], strict=True)
        ]
        notes = [*scene.notes, placement.note]
        if not small:
            notes.append("Too long to follow definitions and uses here: fn.dataflow() does it.")
        if self._size > PRESSURE_LIMIT:
            notes.append("Too long to count live registers here: fn.pressure() does it.")
        deferred = live and small and self._size > EAGER_LIMIT
        strokes = {arrow.stroke.name: arrow.stroke for arrow in scene.arrows}
        return {
            "title": scene.title,
            "name": printable(self.function.demangled),
            "subtitle": scene.subtitle,
            "entry": self.function.address,
            "partial": graph is not self.whole and "part" in graph.graph,
            "notes": [note for note in notes if note],
            "legend": [[name, f"{s.hue} {s.style}"] for name, s in sorted(strokes.items())],
            "svg": svg.render(scene, placement, captions=False),
            "boxes": [self._shades(graph, members) for members in blocks],
            "instructions": [[a, printable(text), n, self._live.get(a)] for a, text, n in held],
            "sites": self._sites({address for address, _, _ in held}, set(drawn)),
            "deferred": deferred,
            **(self.flows() if small and not deferred else {"flows": [], "values": []}),
        }

    @cached_property
    def _live(self) -> dict[int, tuple[int, int, int]]:
        if self._size > PRESSURE_LIMIT:
            return {}
        live = pressure(self._layout, self.function._function)
        counts = zip(live.sgprs.tolist(), live.vgprs.tolist(), live.agprs.tolist(), strict=True)
        return dict(zip(live.address.tolist(), counts, strict=True))

    @cached_property
    def _dataflow(self) -> DataflowGraph:
        return self.function.dataflow()

    def flows(self, address: int | None = None) -> dict[str, Any]:
        """Return the definitions, uses and known values of one instruction, or of all."""
        graph = self._dataflow
        if address is not None:
            near = [address, *graph.pred[address], *graph.succ[address]] if address in graph else []
            graph = graph._part(near, "")
        return {
            "flows": [
                [tail if isinstance(tail, int) else None, head, edge["label"]]
                for tail, head, edge in graph.edges(data=True)
            ],
            "values": [
                [node, [printable(f"{name} = {value}") for name, value in data["values"].items()]]
                for node, data in graph.nodes(data=True)
                if data["values"]
            ],
        }

    def _shades(self, graph: ControlFlowGraph, blocks: list[Any]) -> dict[str, Any] | None:
        if not blocks:
            return None
        addresses = chain.from_iterable(block["addresses"] for block in blocks)
        live = [counts[1] + counts[2] for counts in map(self._live.get, addresses) if counts]
        loops = [graph.graph["loops"][b["loop"]] for b in blocks if b["loop"] is not None]
        mix = Counter(chain.from_iterable(block["categories"] for block in blocks))
        working = [item for item in mix.most_common() if item[0] not in ("wait", "other")]
        category, number = (working or mix.most_common())[0]
        return {
            "pressure": max(live, default=None),
            "depth": max((loop.depth for loop in loops), default=0),
            "category": category,
            "share": round(number / mix.total(), 2),
        }

    def _sites(self, held: set[int], drawn: set[int]) -> list[dict[str, Any]]:
        proof = self.function._owner.proof()
        sites = [site for site in proof._result.sites if site.address in held]
        first = sorted(sites, key=lambda site: site.address not in drawn)[:_MOST_SITES]
        evidence = {site.address: proof.explain(site.address) for site in first}
        owners = (self._layout.function_at(t) for site in sites for t in site.targets[:_MOST_ITEMS])
        demangle_all(owner.name for owner in owners if owner)  # at once; each is then cached
        found = []
        for site in sites:
            explanation = evidence.get(site.address)
            steps = explanation._steps() if explanation is not None else []
            sentences = explanation.sentences if explanation is not None else ()
            found.append(
                {
                    "address": site.address,
                    "kind": site.kind.value,
                    "verdict": site.verdict.value,
                    "targets": [[t, self._place_name(t)] for t in site.targets[:_MOST_ITEMS]],
                    "moreTargets": max(len(site.targets) - _MOST_ITEMS, 0),
                    "external": [
                        hex(e) if isinstance(e, int) else printable(e) for e in site.external
                    ],
                    "assumptions": list(site.assumptions),
                    "sentences": [printable(sentence) for sentence in sentences],
                    "steps": [
                        [
                            step.get("address"),
                            printable(step["text"]),
                            printable(step["values"] or ""),
                        ]
                        for step in islice(steps, _MOST_ITEMS)
                    ],
                    "moreSteps": max(len(steps) - _MOST_ITEMS, 0),
                }
            )
        return found

    def _place_name(self, address: int) -> str:
        function = self._layout.function_at(address)
        if function is None:
            return ""
        offset = f"+{address - function.address:#x}" if address != function.address else ""
        return shorten(demangle(function.name), 40) + offset


def explorer_page(function: Function, graph: ControlFlowGraph, scene: Scene) -> str:
    """Return the explorer for one graph as a page that needs neither Python nor a network."""
    return explorer.page(
        FunctionViews(function).view(graph, scene, live=False), graph.graph.get("focus")
    )
