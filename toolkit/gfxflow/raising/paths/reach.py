"""The blocks that a function may run, its callees' too, as one graph."""

from __future__ import annotations

from collections import defaultdict

import networkx as nx

from gfxflow.flow.structure.blocks import NO_BLOCK
from gfxflow.flow.structure.layout import Layout
from gfxflow.flow.transfers import CALLER, SiteKind
from gfxflow.isa.instruction import Control
from gfxflow.machine.operations import Role
from gfxflow.raising.refusals import LiftReason, Unraisable
from gfxflow.semantics.assignments import Event
from gfxflow.semantics.rules.wave import events_of

TO_CALLER = -2
"""Among a block's successors: the function that was asked for returns."""


def trapping_blocks(layout: Layout) -> set[int]:
    code = layout.code
    candidates = code.with_role(Role.READS_PC)
    return {
        layout.blocks.block_of(n) for n in candidates if Event.TRAP in (events_of(code.at(n)) or ())
    }


def reached_blocks(
    layout: Layout, entry: int, trapping: set[int], *, is_kernel: bool
) -> dict[int, list[int]]:
    """Return each block's successors, in reverse postorder. A branch's taken way comes first.

    A callee stands once, and returns to each of its calls that is reached.
    """
    successors: dict[int, list[int]] = {}
    returning: dict[int, list[int]] = defaultdict(list)
    resumed: set[int] = set()
    work = [entry]
    while work:
        if (block := work.pop()) in successors:
            continue
        if block in trapping:
            successors[block] = []
            continue
        last = layout.blocks.stop.item(block) - 1
        if (site := layout.sites.get(last)) is None:
            ways = _direct_ways(layout, block, last)
        else:
            ways = [] if is_kernel or CALLER not in site.external else [TO_CALLER]
            if not site.resolved:
                raise Unraisable(LiftReason.UNRESOLVED, "no proof says where it goes", last)
            if set(site.external) - {CALLER}:
                raise Unraisable(LiftReason.OUTSIDE, "it may go to code outside the object", last)
            for target in map(layout.block_at, site.targets):
                assert target is not None, "a proven target starts a block"
                is_early = target not in resumed and _follows_call(layout, target)
                if site.kind is SiteKind.RETURN and is_early:
                    returning[target].append(block)
                else:
                    ways.append(target)
        successors[block] = ways
        work += (way for way in ways if way != TO_CALLER)
        if site and site.kind is SiteKind.CALL:
            resumed.add(block + 1)
            for waiting in returning.pop(block + 1, ()):
                successors[waiting].append(block + 1)
                work.append(block + 1)
    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_node(entry)
    graph.add_edges_from((block, way) for block, ways in successors.items() for way in ways)
    order = reversed(list(nx.dfs_postorder_nodes(graph, entry)))
    return {block: successors[block] for block in order if block != TO_CALLER}


def _follows_call(layout: Layout, block: int) -> bool:
    site = layout.sites.get(layout.blocks.start.item(block) - 1)
    return site is not None and site.kind is SiteKind.CALL


def _direct_ways(layout: Layout, block: int, last: int) -> list[int]:
    code, blocks = layout.code, layout.blocks
    taken, following = blocks.taken.item(block), blocks.next.item(block)
    match code.at(last).control:
        case Control.END:
            ways = []
        case Control.BRANCH:
            ways = [taken]
        case Control.CONDITIONAL:
            decided = layout.transfers.decided.get(code.address.item(last))
            ways = [taken, following] if decided is None else [taken if decided else following]
        case _:
            ways = [following]
    if NO_BLOCK in ways:
        raise Unraisable(LiftReason.LEAVES, "control goes on where there is no instruction", last)
    return ways
