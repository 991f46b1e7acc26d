"""What the explorer's front end is given about one function. It is all plain JSON."""

from __future__ import annotations

from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gfxflow.api.parts import FunctionPart, Parts, loop_key
from gfxflow.binary.names import demangle, demangle_all
from gfxflow.view import explorer, svg
from gfxflow.view.annotations import annotations_of
from gfxflow.view.cfg import ADVICE, block_box, finding_mark, loop_of, mix_text
from gfxflow.view.layout import Positions, place_all
from gfxflow.view.scene import VERDICT_HUES, Box, Hue
from gfxflow.view.shading import Amounts, Classes, Shading
from gfxflow.view.text import count, printable, shorten
from gfxflow.view.theme import VERDICT_SIGNS

if TYPE_CHECKING:
    from gfxflow.api.function import Function
    from gfxflow.api.graphs import ControlFlowGraph
    from gfxflow.api.pressure import Pressure
    from gfxflow.proof.sites import Site
    from gfxflow.view.scene import Scene

NO_SHADING = "none"

# Past these numbers of instructions an analysis would keep a click waiting too long.
DATAFLOW_LIMIT = 50_000
PRESSURE_LIMIT = 200_000
# A page holds pictures up to these numbers; its listing is always whole.
PAGE_PICTURES = 300
PAGE_ROWS = 150_000
_PAGE_SITES = 1_000  # that come with their evidence
_PICTURE_SITES = 200
_MOST_ITEMS = 40  # of a site's targets or evidence


class FunctionViews:
    """Describes a function and the pictures of its parts, analysing it once."""

    def __init__(self, function: Function, whole: ControlFlowGraph | None = None) -> None:
        self.function = function
        self.parts = Parts(function.cfg() if whole is None else whole)
        self._layout = function._owner._layout
        self._size = len(self.parts.block_of)
        self._explained: dict[int, dict[str, Any]] = {}

    @cached_property
    def shadings(self) -> list[Shading[Any]]:
        """All that the explorer can shade by. The front end knows none of them by name."""
        graph = self.parts.whole
        depths: dict[int, int] = {}
        classes: dict[int, str] = {}
        for block in map(graph.nodes.__getitem__, self.parts.blocks):
            classes.update(zip(block["addresses"], block["categories"], strict=True))
            if loop := graph.graph["loops"].get(block["loop"]):
                depths.update(dict.fromkeys(block["addresses"], loop.depth))
        vectors = {address: vgprs + agprs for address, (_, vgprs, agprs) in self._live.items()}
        return [
            Amounts("pressure", "Register pressure", vectors, "{} live", Hue.RED, contrast=2),
            Amounts("depth", "Loop depth", depths, "loop depth {}", Hue.AMBER),
            Classes("class", "Instruction class", classes),
            *self._profile_shadings(),
        ]

    def _profile_shadings(self) -> list[Shading[Any]]:
        graph = self.parts.whole
        if "hottest" not in graph.graph:
            return []
        runs, idle = {}, {}
        for block in map(graph.nodes.__getitem__, self.parts.blocks):
            columns = (block[name] for name in ("addresses", "executions", "active_lanes"))
            for address, executions, lanes in zip(*columns, strict=True):
                if executions:
                    runs[address], idle[address] = executions, round(graph.graph["lanes"] - lanes)
        return [
            Amounts("executions", "Executions", runs, "ran {:,} times", Hue.RED, contrast=0.5),
            Amounts("idle", "Idle lanes", idle, "{} idle", Hue.PURPLE),
        ]

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What holds of the whole function, whichever part of it is drawn."""
        graph, addresses = self.parts.whole, self.parts.block_of
        notes = []
        if self._size > DATAFLOW_LIMIT:
            notes.append("Too long to follow definitions and uses here: fn.dataflow() does it.")
        if self._pressure is None:
            notes.append("Too long to count live registers here: fn.pressure() does it.")
        return {
            "entry": self.function.address,
            "name": printable(self.function.demangled),
            "notes": notes,
            "blocks": [self._listed(block_box(graph, block)) for block in self.parts.blocks],
            "live": [self._live.get(address) for address in addresses],
            "annotations": [
                [address, each.comment, each.mark and each.mark.value, each.awaited]
                for address, each in annotations_of(graph).by_address.items()
                if each.mark or each.awaited
            ],
            "peak": None if self._pressure is None else self._pressure.peak.address,
            "shadings": [shading.column(addresses) for shading in self.shadings],
            "loops": [
                {
                    "header": loop.header,
                    "part": loop_key(loop),
                    "size": f"depth {loop.depth} · {count(loop.instructions, 'instruction')}",
                    "mix": mix_text(loop.mix, 3),
                }
                for loop in self.parts.loops
            ],
            "findings": [
                [finding.address, finding_mark(finding), printable(finding.message)]
                for block in self.parts.blocks
                for finding in graph.nodes[block].get("findings", ())
            ],
            "sites": list(map(self._site, self._sites)),
        }

    @cached_property
    def coming_flows(self) -> Future[dict[str, Any]]:
        """`_flows`, worked out on a thread: a long function's take seconds, and clicks go on."""
        pool = ThreadPoolExecutor(1)
        coming = pool.submit(self._flows)
        pool.shutdown(wait=False)
        return coming

    def _flows(self) -> dict[str, Any]:
        """The edges of the dataflow graph, as three columns, and the known values.

        A value that the function starts with comes from None; a string is a join of many writes.
        """
        if self._size > DATAFLOW_LIMIT:
            return {"writes": [], "reads": [], "registers": [], "values": []}
        graph = self.function.dataflow()
        edges = list(graph.edges(data=True))
        inputs = {node for node, data in graph.nodes(data=True) if data["kind"] == "input"}
        return {
            "writes": [None if tail in inputs else tail for tail, _, _ in edges],
            "reads": [head for _, head, _ in edges],
            "registers": [edge["label"] for _, _, edge in edges],
            "values": [
                [node, [printable(f"{name} = {value}") for name, value in data["values"].items()]]
                for node, data in graph.nodes(data=True)
                if data["values"]
            ],
        }

    def view(
        self, part: FunctionPart, placement: Positions, sites: int = _PICTURE_SITES
    ) -> dict[str, Any]:
        """Describe a picture, with the evidence for so many of its sites."""
        scene, loop = part.scene, loop_of(part.graph)
        advice = "A click opens a fold." if any(part.openings) else "The listing has them all."
        notes = [note.replace(ADVICE, advice) for note in (*scene.notes, placement.note) if note]
        strokes = {arrow.stroke.name: arrow.stroke for arrow in scene.arrows}
        drawn = [site.address for site in self._sites if site.address in part.drawn]
        start = self.function.address if self.function.address in part.inner else min(part.inner)
        return {
            "part": part.key,
            "title": scene.title,
            "subtitle": scene.subtitle,
            "loop": loop and loop.header,
            "start": loop.header if loop else start,
            "notes": notes,
            "legend": [[name, f"{s.hue} {s.style}"] for name, s in sorted(strokes.items())],
            "symbols": scene.symbols,
            "svg": svg.render(scene, placement, captions=False),
            "boxes": list(map(self._box, scene.boxes, part.openings)),
            "evidence": [[address, self._evidence(address)] for address in drawn[:sites]],
        }

    def page(self, first: FunctionPart, address: int | None, shade: str = NO_SHADING) -> str:
        """Return the explorer as a page that needs neither Python nor a network."""
        kept: list[FunctionPart] = []
        rows = 0
        for part in self.parts.reachable(first):
            # The first picture and the whole function's are kept whatever their size.
            if len(kept) > 1 and (len(kept) == PAGE_PICTURES or rows > PAGE_ROWS):
                break
            kept.append(part)
            rows += len(part.drawn)
        views, sites = {}, _PAGE_SITES
        for part, placement in zip(kept, place_all([part.scene for part in kept]), strict=True):
            views[part.key] = self.view(part, placement, min(sites, _PICTURE_SITES))
            sites -= len(views[part.key]["evidence"])
        homes = [self.parts.home(at, views).key for at in self.parts.block_of]
        state = {"_facts": self.facts, "_view": views.pop(first.key)}
        answers = {"views": views, "homes": homes, "flows": self._flows()}
        return explorer.page(
            first.scene.title, {**state, "address": address, "shade": shade}, answers
        )

    @cached_property
    def _pressure(self) -> Pressure | None:
        return self.function.pressure() if self._size <= PRESSURE_LIMIT else None

    @cached_property
    def _live(self) -> dict[int, tuple[int, ...]]:
        if (table := self._pressure) is None:
            return {}
        counts = zip(*(table[name].tolist() for name in ("sgprs", "vgprs", "agprs")), strict=True)
        return dict(zip(map(int, table["address"].tolist()), counts, strict=True))

    def _listed(self, box: Box) -> dict[str, Any]:
        rows = []
        for row in box.rows:
            remark = [row.note, row.hue, row.target] if row.note else []
            rows.append([row.address, printable(row.tip) or row.text, row.tone, *remark])
        loop = self.parts.whole.nodes[box.key]["loop"]
        return {"title": box.title, "badge": box.badge, "hue": box.hue, "loop": loop, "rows": rows}

    def _box(self, box: Box, opens: str | None) -> dict[str, Any] | None:
        if not box.blocks:
            return None
        blocks = [self.parts.whole.nodes[block] for block in box.blocks]
        addresses = [address for block in blocks for address in block["addresses"]]
        mix = Counter(category for block in blocks for category in block["categories"])
        tints = {shading.name: shading.tint(addresses) for shading in self.shadings}
        words = {"size": count(len(addresses), "instruction"), "mix": mix_text(mix, 3)}
        return {"blocks": box.blocks, "opens": opens, "tints": tints, **words}

    @cached_property
    def _sites(self) -> list[Site]:
        everywhere = self.function._owner.proof()._result.sites
        sites = [site for site in everywhere if site.address in self.parts.block_of]
        owners = (self._layout.function_at(t) for site in sites for t in site.targets[:_MOST_ITEMS])
        demangle_all(owner.name for owner in owners if owner)  # at once; each is then cached
        return sites

    def _site(self, site: Site) -> dict[str, Any]:
        verdict = site.verdict.value
        return {
            "address": site.address,
            "kind": site.kind.value,
            "verdict": [f"{VERDICT_SIGNS[verdict]} {verdict}", VERDICT_HUES[verdict]],
            "targets": [[t, self._place_name(t)] for t in site.targets[:_MOST_ITEMS]],
            "moreTargets": max(len(site.targets) - _MOST_ITEMS, 0),
            "external": [hex(e) if isinstance(e, int) else printable(e) for e in site.external],
            "assumptions": list(site.assumptions),
        }

    def _evidence(self, address: int) -> dict[str, Any]:
        if address not in self._explained:
            explanation = self.function._owner.proof().explain(address)
            steps = explanation._steps()
            self._explained[address] = {
                "sentences": [printable(sentence) for sentence in explanation.sentences],
                "steps": [
                    [step.get("address"), printable(step["text"]), printable(step["values"] or "")]
                    for step in steps[:_MOST_ITEMS]
                ],
                "moreSteps": max(len(steps) - _MOST_ITEMS, 0),
            }
        return self._explained[address]

    def _place_name(self, address: int) -> str:
        function = self._layout.function_at(address)
        if function is None:
            return ""
        offset = f"+{address - function.address:#x}" if address != function.address else ""
        return shorten(demangle(function.name), 40) + offset


def explorer_page(
    function: Function, whole: ControlFlowGraph, graph: ControlFlowGraph, scene: Scene
) -> str:
    """Return a function's page, open at the scene of ``graph``: ``whole``, or a part of it."""
    views = FunctionViews(function, whole)
    return views.page(views.parts.adopt(graph, scene), graph.graph.get("focus"))
