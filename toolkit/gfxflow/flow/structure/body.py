"""The blocks that make up one function, and the ways out of each."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from gfxflow.flow.structure.blocks import FALLS_THROUGH, NO_BLOCK
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.flow.transfers import CALLER, SiteKind, Transfer
from gfxflow.isa.instruction import Control


class EdgeKind(StrEnum):
    FALL_THROUGH = "fall-through"
    TAKEN = "taken"
    CALL = "call"
    RETURN = "return"
    JUMP = "jump"


@dataclass(frozen=True, slots=True)
class Exit:
    """An edge out of the function: to a function, to something external, or (neither) unknown."""

    kind: EdgeKind
    function: FunctionSpan | None = None
    external: int | str | None = None


@dataclass(frozen=True, slots=True)
class Block:
    start: int
    stop: int
    site: Transfer | None
    successors: dict[int, EdgeKind]
    exits: tuple[Exit, ...]


@dataclass(frozen=True, slots=True)
class Body:
    """What control reaches from a function's entries without entering another function."""

    blocks: dict[int, Block]
    """By block number, in reverse postorder."""
    roots: tuple[int, ...]
    """The block of the function's own entry, then those of other entries within its listing."""
    back_edges: frozenset[tuple[int, int]]


def function_body(layout: Layout, function: FunctionSpan) -> Body:
    """Walk a function depth first. A back edge leads to a block that is still being walked."""
    roots = _roots(layout, function)
    found: dict[int, Block] = {}
    finished: dict[int, Block] = {}
    back_edges = set()
    stack: list[tuple[int, Iterator[int]]] = [(NO_BLOCK, iter(roots))]
    while stack:
        number, pending = stack[-1]
        successor = next(pending, None)
        if successor is None:
            stack.pop()
            if stack:
                finished[number] = found[number]
        elif successor not in found:
            found[successor] = describe_block(layout, function, successor)
            stack.append((successor, iter(found[successor].successors)))
        elif successor not in finished:
            back_edges.add((number, successor))
    return Body(dict(reversed(finished.items())), roots, frozenset(back_edges))


def _roots(layout: Layout, function: FunctionSpan) -> tuple[int, ...]:
    entries, end = layout.entries, function.address + function.size
    inside = entries[bisect_left(entries, function.address + 1) : bisect_left(entries, end)]
    others = [address for address in inside if layout.function_at(address) is function]
    blocks = (layout.block_at(address) for address in (function.address, *others))
    return tuple(block for block in blocks if block is not None)


def describe_block(layout: Layout, function: FunctionSpan, number: int) -> Block:
    """Return a block with its edges, as seen from ``function``."""
    blocks, code = layout.blocks, layout.code
    last = int(blocks.stop[number]) - 1
    control, site = int(code.control[last]), layout.sites.get(last)
    successors: dict[int, EdgeKind] = {}
    exits: list[Exit] = []

    def go(kind: EdgeKind, target: int | None) -> None:
        if target is None or target == NO_BLOCK:
            exits.append(Exit(kind))
            return
        entered = layout.function_starting.get(int(code.address[blocks.start[target]]))
        if entered is not None and (kind is EdgeKind.CALL or entered is not function):
            exits.append(Exit(kind, function=entered))
        else:
            successors.setdefault(target, kind)

    is_taken = layout.transfers.decided.get(int(code.address[last]))
    if control in FALLS_THROUGH and (site is None or site.continues) and not is_taken:
        go(EdgeKind.FALL_THROUGH, int(blocks.next[number]))
    if control in (Control.BRANCH, Control.CONDITIONAL) and is_taken is not False:
        target = int(code.branch_targets(np.array([last]))[0]) if blocks.taken[number] < 0 else None
        if target is None or layout.program.image.is_code(target):
            go(EdgeKind.TAKEN, int(blocks.taken[number]))
        else:
            exits.append(Exit(EdgeKind.TAKEN, external=target))
    elif site is not None:
        kind = EdgeKind(site.kind.value)
        if site.kind is not SiteKind.RETURN:
            for address in site.targets:
                go(kind, layout.block_at(address))
            exits += [Exit(kind, external=place) for place in site.external]
        elif site.targets or site.external:
            exits.append(Exit(kind, external=CALLER))
        if not site.resolved:
            exits.append(Exit(kind))
    return Block(int(blocks.start[number]), last + 1, site, successors, tuple(exits))
