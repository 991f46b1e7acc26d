"""The scene of a control-flow graph.

It takes the graph of `flow.cfg`, whose blocks also carry ``addresses``, ``text`` and
``categories`` (one item an instruction), ``verdict`` (of the closing site), ``loop`` (the header
of the innermost one) and, where there is DWARF, ``lines``, and for bitop3, ``formulas``. After a
run they have ``executions`` and ``active_lanes``, and a block with mistakes has ``findings``.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import networkx as nx

from gfxflow.errors import Severity
from gfxflow.flow.structure.loops import Loop, hottest_first
from gfxflow.view.folding import Fold, folds, rows_per_block
from gfxflow.view.margins import annotate
from gfxflow.view.scene import VERDICT_HUES, Arrow, Box, BoxRow, Hue, Scene, Stroke
from gfxflow.view.text import clip, count, listed, printable, shorten
from gfxflow.view.theme import VERDICT_SIGNS

MOST_BLOCKS = 120  # a graph with more is drawn as an overview
OVERVIEW_BOXES = 32
OVERVIEW_ROWS = 12  # of one block in an overview
MOST_ROWS = 400  # instructions in the whole picture, unless each block is down to LEAST_ROWS
LEAST_ROWS = 6
WHOLE_BLOCKS = 400  # a loop or a fold on its own is drawn whole up to these sizes
WHOLE_ROWS = 20_000
MOST_STUBS = 5  # destinations outside the function that one block shows

ADVICE = "See more with around, loop or unfold."

STROKES = {
    "fall-through": Stroke("fall-through", weight=8),
    "taken": Stroke("taken", Hue.BLUE, weight=2),
    "jump": Stroke("jump", Hue.BLUE, "dashed"),
    "call": Stroke("call", Hue.PURPLE, "dashed"),
    "return": Stroke("return", Hue.GREEN, "dotted"),
}
_BACK = Stroke("back edge", Hue.AMBER, "bold")
_TONES = {
    **dict.fromkeys(("smem", "vmem", "lds", "scratch"), "memory"),
    **{category: category for category in ("matrix", "branch", "wait")},
}
_STUB_HUES = {
    "function": Hue.PURPLE,
    "external": Hue.AMBER,
    "unknown": Hue.RED,
    "return": Hue.GREEN,
}
_TEXT_WIDTH = 76
_MOST_FINDINGS = 8  # that a picture spells out
_MOST_OPS = 3  # that a fold names
_HOT, _WARM = 0.5, 0.1  # shares of the most that a block ran

Node = Mapping[str, Any]


def cfg_scene(
    graph: "nx.DiGraph[Any]", *, unfold: bool = False, whole: bool = False, all_rows: bool = False
) -> Scene:
    """Describe a graph or a part of one, folded to a readable size unless ``unfold``.

    ``whole`` folds only a graph that is very big, as for a loop. With ``all_rows``, blocks may
    share a box, but one that has its own is shown in full.
    """
    blocks = {node: data for node, data in graph.nodes(data=True) if data["kind"] == "block"}
    name = graph.graph.get("demangled", graph.name)
    size = sum(len(block["addresses"]) for block in blocks.values())
    facts = [graph.graph.get("target"), graph.graph.get("part")]
    facts += [count(len(blocks), "block"), count(size, "instruction")]
    scene = Scene(shorten(name, 72), " · ".join(filter(None, facts)), tip=name)

    fits = len(blocks) <= WHOLE_BLOCKS and size <= WHOLE_ROWS
    whole = unfold or (fits and (whole or loop_of(graph) is not None))
    if whole or len(blocks) <= MOST_BLOCKS:
        groups = [Fold((block,)) for block in sorted(blocks)]
    else:
        groups = folds(graph, OVERVIEW_BOXES)
    lengths = [len(blocks[fold.blocks[0]]["text"]) for fold in groups if len(fold.blocks) == 1]
    most = rows_per_block(lengths, MOST_ROWS, LEAST_ROWS)
    if whole or all_rows:
        most = size
    elif len(groups) < len(blocks):
        most = min(most, OVERVIEW_ROWS)
    for fold in groups:
        single = len(fold.blocks) == 1
        scene.boxes.append(block_box(graph, fold.blocks[0], most) if single else _fold(graph, fold))
    _connect(scene, graph, groups, unfold)

    if folded := [fold for fold in groups if len(fold.blocks) > 1]:
        hidden = count(sum(len(fold.blocks) for fold in folded), "block")
        scene.notes.append(f"Folded: {hidden}, into the {len(folded)} dashed boxes.")
    if long := [length for length in lengths if length > most + 1]:
        hidden = count(sum(long) - most * len(long), "instruction")
        scene.notes.append(
            f"{'Also' if folded else 'Folded:'} {hidden} inside {count(len(long), 'long block')}."
        )
    if scene.notes:
        scene.notes[:] = [" ".join([*scene.notes, ADVICE])]
    found = sorted(
        (finding for block in blocks.values() for finding in block.get("findings", ())),
        key=lambda finding: (finding.severity, finding.address),
    )
    scene.remarks += [
        printable(f"{finding_mark(f)[0]} at {f.address:#x}: {f.message}")
        for f in found[:_MOST_FINDINGS]
    ]
    if len(found) > _MOST_FINDINGS:
        scene.remarks.append(f"And {len(found) - _MOST_FINDINGS:,} more: check(code=True) has all.")
    if graph.graph.get("unchecked"):
        scene.notes.append("Too much code is linked with it to check here: check(code=True) does.")
    annotate(scene, graph)
    return scene


def finding_mark(finding: Any) -> tuple[str, Hue]:
    sign, hue = ("✕", Hue.RED) if finding.severity is Severity.ERROR else ("!", Hue.AMBER)
    return f"{sign} {finding.code}", hue


def loop_of(graph: "nx.DiGraph[Any]") -> Loop | None:
    """Return the loop that a part of a graph consists of, if it is exactly one."""
    blocks = tuple(sorted(node for node in graph if isinstance(node, int)))
    loops = graph.graph.get("loops", {}).values() if "part" in graph.graph else ()
    return next((loop for loop in loops if loop.blocks == blocks), None)


def mix_text(mix: Mapping[str, int], most: int = 4) -> str:
    """Return the largest shares of an instruction mix.

    >>> mix_text({"salu": 1, "valu": 299, "lds": 100, "vmem": 0})
    'valu 75% · lds 25% · salu <1%'
    """
    total = sum(mix.values())
    shares = ((name, number / total) for name, number in (+Counter(mix)).most_common(most))
    return " · ".join(f"{name} {share:.0%}".replace(" 0%", " <1%") for name, share in shares)


def instruction_row(block: Node, index: int) -> BoxRow:
    text = block["text"][index]
    tone = _TONES.get(block["categories"][index], "op")
    note, hue = "", None
    if found := [f for f in block.get("findings", ()) if f.address == block["addresses"][index]]:
        note, hue = finding_mark(found[0])
    elif index == len(block["text"]) - 1 and (verdict := block.get("verdict")):
        note, hue = f"{VERDICT_SIGNS[verdict]} {verdict}", VERDICT_HUES[verdict]
    elif (formulas := block.get("formulas")) and formulas[index]:
        note = formulas[index]
    elif (lines := block.get("lines")) and (not index or lines[index] != lines[index - 1]):
        note = shorten(lines[index] or "", 28)
    shown = clip(printable(text), _TEXT_WIDTH)
    return BoxRow(shown, block["addresses"][index], tone, note, hue, "" if shown == text else text)


def block_box(graph: "nx.DiGraph[Any]", address: int, most: int | None = None) -> Box:
    """Return a block's box, with about ``most`` of its instructions, or all."""
    block = graph.nodes[address]
    addresses = block["addresses"]
    focus = graph.graph.get("focus")
    position = addresses.index(focus) if focus in addresses else None
    kept = _kept(len(addresses), most or len(addresses), position)
    faulty = [addresses.index(f.address) for f in block.get("findings", ())[:_MOST_FINDINGS]]
    kept = sorted({*kept, *faulty})
    edges = graph.succ[address].items()
    taken = [graph.nodes[head]["address"] for head, edge in edges if edge["kind"] == "taken"]
    taken = [destination for destination in taken if destination is not None]
    rows = []
    for previous, index in zip([-1, *kept], kept, strict=False):
        if index > previous + 1:
            rows.append(_gap(block, slice(previous + 1, index)))
        row = instruction_row(block, index)
        if index == len(addresses) - 1 and taken:
            row = replace(row, note=row.note or f"→ {taken[0]:#x}", target=taken[0])
        if row.address == focus:
            row = replace(row, note=row.note if row.hue else "◀", hue=row.hue or Hue.GREY)
            row = replace(row, focus=True)
        rows.append(row)

    loop = graph.graph.get("loops", {}).get(block.get("loop"))
    badge, hue = "", Hue.GREY
    if not block["reachable"]:
        badge = "unreachable"
    elif loop:
        badge = f"{'loop head' if loop.header == address else 'in loop'} · depth {loop.depth}"
        hue = Hue.AMBER
    elif block["entry"]:
        badge, hue = "entry", Hue.BLUE
    style = "" if block["reachable"] else "faded"
    if "executions" in block:
        badge, hue, style = _profiled(graph, [block])
    label = "" if block["entry"] else block.get("demangled", "")
    title = f"{address:#x}  {shorten(label, 32)}".rstrip()
    return Box(address, title, tuple(rows), badge, hue, style, label, address, (address,))


def _profiled(graph: "nx.DiGraph[Any]", blocks: Sequence[Node]) -> tuple[str, Hue, str]:
    """Return the badge, hue and style that say how often the hottest of some blocks ran."""
    executions, lanes = max((block["executions"][0], block["active_lanes"][0]) for block in blocks)
    if not executions:
        return "never ran", Hue.GREY, "faded"
    share = executions / graph.graph["hottest"]
    hue = Hue.RED if share >= _HOT else Hue.AMBER if share >= _WARM else Hue.BLUE
    return f"{count(executions, 'run')} · {lanes:.3g} lanes", hue, ""


def _kept(length: int, most: int, focus: int | None) -> list[int]:
    """Choose the instructions of a block to show: its ends, and those about the focus."""
    if length <= most + 1:
        return list(range(length))
    if focus is None:
        tail = max(most // 3, 1)
        return [*range(most - tail), *range(length - tail, length)]
    start = min(max(focus - (most - 2) // 2, 1), length - most + 1)
    return [0, *range(start, start + most - 2), length - 1]


def _gap(block: Node, hidden: slice) -> BoxRow:
    texts, categories = block["text"][hidden], block["categories"][hidden]
    text = f"⋯ {count(len(texts), 'instruction')} folded: {mix_text(Counter(categories), 2)}"
    return BoxRow(text, tone="gap", tip=", ".join(row.text for row in _ops(texts, categories)))


def _ops(texts: Sequence[str], categories: Sequence[str]) -> list[BoxRow]:
    """Count the operations that say most about some code: matrix and memory ones come first."""
    tones = (_TONES.get(category, "op") for category in categories)
    ops = Counter(zip((text.partition(" ")[0] for text in texts), tones, strict=True))
    rank = {"matrix": 0, "memory": 1, "op": 2}
    ranked = sorted(ops.most_common(), key=lambda item: rank.get(item[0][1], len(rank)))
    return [BoxRow(f"{number:,} of {op}", tone=tone) for (op, tone), number in ranked[:_MOST_OPS]]


def _fold(graph: "nx.DiGraph[Any]", fold: Fold) -> Box:
    blocks = [graph.nodes[block] for block in fold.blocks]
    texts, categories, lines = (
        [item for block in blocks for item in block.get(column) or ()]
        for column in ("text", "categories", "lines")
    )
    rows = [
        BoxRow(f"{count(len(blocks), 'block')}, {count(len(texts), 'instruction')}"),
        BoxRow(mix_text(Counter(categories)), tone="dim"),
        *_ops(texts, categories),
    ]
    for line, _ in Counter(filter(None, lines)).most_common(1):
        rows.append(BoxRow(f"commonest line: {shorten(line, 28)}", tone="dim"))
    loops = graph.graph.get("loops", {})
    if inside := hottest_first([loops[block] for block in fold.blocks if block in loops]):
        words = f"{count(len(inside), 'loop head')}, to depth {inside[0].depth}"
        header = inside[0].header
        rows.append(BoxRow(words, note=f"↻ {header:#x}", hue=Hue.AMBER, target=header))
    verdicts = Counter(block["verdict"] for block in blocks if block.get("verdict"))
    for verdict, number in sorted(verdicts.items()):
        note = f"{VERDICT_SIGNS[verdict]} {verdict}"
        rows.append(BoxRow(count(number, "site"), note=note, hue=VERDICT_HUES[verdict]))
    marks = Counter(finding_mark(f) for block in blocks for f in block.get("findings", ()))
    rows += [
        BoxRow(count(number, "finding"), note=note, hue=hue)
        for (note, hue), number in sorted(marks.items())
    ]
    start = fold.loop.header if fold.loop else fold.blocks[0]
    badge, hue = "folded", Hue.GREY
    if all(block.get("loop") is not None for block in blocks):
        badge, hue = "folded loop" if fold.loop else "in loop · folded", Hue.AMBER
    if "executions" in blocks[0]:
        ran, hue, _ = _profiled(graph, blocks)
        badge = f"folded · {'up to ' * (hue is not Hue.GREY)}{ran}"
    title = f"{start:#x} …"
    return Box(fold.blocks[0], title, tuple(rows), badge, hue, "folded", "", start, fold.blocks)


def _connect(scene: Scene, graph: "nx.DiGraph[Any]", groups: Sequence[Fold], unfold: bool) -> None:
    home = {block: fold.blocks[0] for fold in groups for block in fold.blocks}
    folded = {fold.blocks[0] for fold in groups if len(fold.blocks) > 1}
    between: dict[tuple[int, int], Arrow] = {}
    leaving: defaultdict[int, dict[object, Node]] = defaultdict(dict)
    entering: defaultdict[int, dict[object, Node]] = defaultdict(dict)
    for tail, head, edge in graph.edges(data=True):
        if tail in home and head in home:
            ends = home[tail], home[head]
            inside = ends[0] == ends[1] and ends[0] in folded
            if not inside and (ends not in between or edge["kind"] == "fall-through"):
                between[ends] = _arrow(*ends, edge)
        elif tail in home:
            leaving[home[tail]].setdefault(head, edge)
        elif head in home:
            entering[home[head]].setdefault(tail, edge)
    scene.arrows += between.values()
    for outward, stubs in ((False, entering), (True, leaving)):
        for block, edges in sorted(stubs.items()):
            most = len(edges) if unfold else 2 if block in folded else MOST_STUBS
            for box, first in _stubs(graph, block, edges, most, outward):
                scene.boxes.append(box)
                stroke = _BACK if first["back"] else STROKES[first["kind"]]
                tail, head = (block, box.key) if outward else (box.key, block)
                scene.arrows.append(Arrow(tail, head, stroke))


def _name(node: Node) -> str:
    return str(node.get("demangled", node["label"]))


def _arrow(tail: int, head: int, edge: Node) -> Arrow:
    back = bool(edge.get("back"))
    return Arrow(tail, head, _BACK if back else STROKES[edge["kind"]], back=back)


def _stubs(
    graph: "nx.DiGraph[Any]", block: int, edges: Mapping[object, Node], most: int, outward: bool
) -> Iterator[tuple[Box, Node]]:
    """Give each block its own pill for a place beyond the picture, which keeps edges short."""
    nodes = list(edges)
    shown = nodes if len(nodes) <= most + 1 else nodes[:most]
    for node in shown:
        data, edge = graph.nodes[node], edges[node]
        kind, whole, address = data["kind"], _name(data), data.get("address")
        title = shorten(whole, 40)
        if kind == "return" and edge.get("targets"):
            title = f"return to {listed(map(hex, edge['targets']), 2)}"
            whole = listed(map(hex, edge["targets"]), 32)
        elif kind == "function" and edge["kind"] == "fall-through":
            title = f"falls into {title}"
        elif kind == "elsewhere":
            title = f"{'to' if outward else 'from'} {title}"
        style = "" if kind in ("function", "return") else "outside"
        hue = _STUB_HUES.get(kind, Hue.GREY)
        badge = "external" if kind == "external" else ""
        yield Box((block, node, outward), title, (), badge, hue, style, whole, address), edge
    if rest := nodes[len(shown) :]:
        names = listed((shorten(_name(graph.nodes[node])) for node in rest), 32)
        box = Box((block, outward), f"{len(rest):,} more", style="outside", tip=names)
        yield box, edges[rest[0]]
