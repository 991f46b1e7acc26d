"""The definition-to-use graph of a function, and slices of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from gfxflow.errors import SelectionError
from gfxflow.flow.registers.effects import NOTHING
from gfxflow.flow.registers.liveness import entry_registers
from gfxflow.flow.registers.reaching import ENTRY, Join, Place, reaching_definitions
from gfxflow.flow.registers.segments import Segments
from gfxflow.flow.registers.spills import WORD, find_spills, frame_slots
from gfxflow.flow.registers.stack import stack_accesses
from gfxflow.flow.registers.summaries import segments_with_calls
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.isa.instruction import Instruction
from gfxflow.machine.register_names import format_registers, parse_registers
from gfxflow.machine.registers import (
    EXEC,
    MODE,
    REGISTER_COUNT,
    VECTORS,
    VGPR_BANK_SIZE,
    members,
    register_name,
    span,
)
from gfxflow.semantics.footprint import Footprint
from gfxflow.semantics.idioms import spilled_lane, works_on_exec

if TYPE_CHECKING:
    import networkx as nx

Graph = TypeVar("Graph", bound="nx.DiGraph[Any]")


def dataflow_graph(layout: Layout, function: FunctionSpan) -> nx.DiGraph[Any]:
    """Return a graph with an edge from each write of a register to each read that may see it.

    A node is an instruction's address, ``entry:s4`` for a value that the function starts with,
    or ``join:0x1a00:v1`` for very many writes that may reach one read. A write that keeps part of
    the old value counts as reading it, but a constant lane of a VGPR is followed by itself, and
    so is a spill slot. That vector instructions obey exec and MODE is left out.
    """
    import networkx as nx

    code = layout.code
    segments = segments_with_calls(layout, function)
    holders = segments.named
    reloads = list(_reloads(layout, function, segments))
    lanes = _Lanes(layout, segments)
    ambient = cache(_ambient_registers)
    registers_of = cache(lambda registers: tuple(members(registers)))
    graph: nx.DiGraph[Any] = nx.DiGraph(name=function.name, entry=function.address)
    addresses: dict[int, int] = {}
    for segment in sorted(segments.items, key=lambda segment: segment.start):
        start, stop = segment.start, segment.start + len(segment.steps)
        addresses.update(enumerate(code.address[start:stop].tolist(), start))
    texts = dict(zip(addresses, layout.texts_at(list(addresses)), strict=True))
    for segment in sorted(segments.items, key=lambda segment: segment.start):
        for offset, step in enumerate(segment.steps):
            index = segment.start + offset
            instruction, writes = code.at(index), step.writes & holders
            reads = step.reads & holders & ~ambient(instruction)
            segment.steps[offset] = lanes.split(
                index, Footprint(reads, writes, step.kills & holders)
            )
            graph.add_node(
                addresses[index],
                kind="instruction",
                address=addresses[index],
                text=texts[index],
                writes=registers_of(writes),
            )

    def node_of(place: Place, register: int) -> int | str:
        if not isinstance(place, Join) and place != ENTRY:
            return addresses[place]
        name = register_name(register)
        if isinstance(place, Join):
            node = f"join:{addresses[place.use]:#x}:{name}"
            graph.add_node(node, kind="join", text=name, register=register, writes=())
            return node
        graph.add_node(
            f"entry:{name}", kind="input", text=name, register=register, writes=(register,)
        )
        return f"entry:{name}"

    carried: dict[tuple[int | str, int | str], set[int]] = defaultdict(set)
    given = lanes.widen(entry_registers(layout, function, segments))
    for definition, use, location in reaching_definitions(segments, given, lanes.widen(VECTORS)):
        register = lanes.registers.get(location, location)
        source, target = node_of(definition, register), node_of(use, register)
        carried[source, target].add(register)
    for store, reload, register in reloads:
        carried[addresses[store], addresses[reload]].add(register)
    label = cache(format_registers)
    for (source, target), found in carried.items():
        registers = tuple(sorted(found))
        graph.add_edge(source, target, registers=registers, label=label(registers))
    return graph


def _reloads(
    layout: Layout, function: FunctionSpan, segments: Segments
) -> Iterator[tuple[int, int, int]]:
    """Yield the indices of each spill to memory and a reload of it, and the register spilled."""
    accesses = stack_accesses(layout, function, segments)
    if not accesses:
        return
    slots = frame_slots(layout, segments, accesses)
    locations: dict[tuple[int | None, int], int] = {}
    steps: dict[int, Footprint] = {}
    spilled: dict[tuple[int, int], int] = {}
    effects = {i: step for each in segments.items for i, step in enumerate(each.steps, each.start)}
    for index, spill in find_spills(layout, function, segments, accesses).items():
        if spill is None or spill.is_lane:
            continue
        base, offset, size = slots[index]
        words = range(offset, offset + size, WORD)
        places = [locations.setdefault((base, word), len(locations)) for word in words]
        touched = sum(map(span, places))
        steps[index] = Footprint(0, touched, touched) if spill.is_store else Footprint(touched)
        if spill.is_store:
            registers = _stored_registers(layout.code.at(index), effects[index])
            spilled.update(zip(((index, place) for place in places), registers, strict=False))
    items = [
        replace(each, steps=[steps.get(each.start + n, NOTHING) for n in range(len(each.steps))])
        for each in segments.items
    ]
    joined: dict[Place, list[int]] = defaultdict(list)
    for source, use, place in reaching_definitions(replace(segments, items=items), 0, -1):
        stores = joined[source] if isinstance(source, Join) else [source]
        if isinstance(use, Join):
            joined[use] += stores
        else:
            yield from ((s, use, spilled[s, place]) for s in stores if (s, place) in spilled)


def _stored_registers(instruction: Instruction, step: Footprint) -> list[int]:
    """Return a store's data in order. Only its effects tell the bank."""
    data = instruction.operands["data"]
    first = data.register or 0
    read = members(step.reads & VECTORS)
    return [register for register in read if (register - first) % VGPR_BANK_SIZE < data.count]


def _ambient_registers(instruction: Instruction) -> int:
    """Return the registers that an instruction merely runs under."""
    return span(MODE) | (0 if works_on_exec(instruction) else EXEC)


class _Lanes:
    """Gives each constant lane that a function writes a location of its own, past the registers."""

    def __init__(self, layout: Layout, segments: Segments) -> None:
        self._code = layout.code
        self._locations: dict[tuple[int, int], int] = {}
        self._by_register: dict[int, int] = defaultdict(int)
        for segment in segments.items:
            for index, step in enumerate(segment.steps, segment.start):
                key = self._lane(index, step.writes, written=True)
                if key is not None and key not in self._locations:
                    self._locations[key] = REGISTER_COUNT + len(self._locations)
                    self._by_register[key[0]] |= span(self._locations[key])
        self._split = sum(map(span, self._by_register))
        self.registers: Mapping[int, int] = {at: key[0] for key, at in self._locations.items()}

    def widen(self, registers: int) -> int:
        """Return some registers together with their lanes."""
        for register in members(registers & self._split):
            registers |= self._by_register[register]
        return registers

    def split(self, index: int, step: Footprint) -> Footprint:
        """Return an instruction's effects on locations, in which every write replaces the value."""
        if (step.reads | step.writes | step.kills) & self._split:
            if key := self._lane(index, step.writes, written=True):
                lane = span(self._locations[key])
                return Footprint(step.reads & ~VECTORS, lane, lane)
            key = self._lane(index, step.reads, written=False)
            if key is not None and key in self._locations:
                return step._replace(reads=step.reads & ~VECTORS | span(self._locations[key]))
            step = Footprint(*map(self.widen, step))
        return Footprint(
            step.reads | step.writes & ~step.kills, step.writes, step.kills | step.writes
        )

    def _lane(self, index: int, touched: int, *, written: bool) -> tuple[int, int] | None:
        instruction, vector = self._code.at(index), touched & VECTORS
        if vector.bit_count() != 1:
            return None
        lane = spilled_lane(instruction, written=written)
        width = int(self._code.wave_size[index]) or 32
        return None if lane is None else (vector.bit_length() - 1, lane % width)


def backward_slice(
    graph: Graph, address: int | None = None, register: int | str | None = None
) -> Graph:
    """Return what an instruction, or a register, depends on.

    With both, only that register is followed: the value that the instruction reads from it, or
    else writes to it. A register alone stands for every value that it is given.
    """
    return _slice(graph, graph.pred, address, register, forward=False)


def forward_slice(
    graph: Graph, address: int | None = None, register: int | str | None = None
) -> Graph:
    """Return what depends on an instruction, or on a register.

    With both, only that register is followed: the value that the instruction writes to it, or
    else reads from it. A register alone stands for the value that it has at the entry, or for
    every value that it is given if that one is never read.
    """
    return _slice(graph, graph.succ, address, register, forward=True)


def _slice(
    graph: Graph, neighbours: Any, address: int | None, register: int | str | None, forward: bool
) -> Graph:
    where = graph.graph.get("name", "the function")
    if address is None and register is None:
        raise SelectionError(f"{where}: a slice needs an address, a register or both")
    if address is not None and address not in graph:
        shown = f"{address:#x}" if isinstance(address, int) else repr(address)
        raise SelectionError(f"{where}: no reachable instruction starts at {shown}")
    work: list[Any] = [address]
    if register is not None:
        wanted = {register} if isinstance(register, int) else set(parse_registers(register))
        work = list(_starting_points(graph, neighbours, address, wanted, forward))
        if not work and not (address is not None and wanted & _touched(graph, address)):
            place = "the function" if address is None else f"the instruction at {address:#x}"
            raise SelectionError(f"{where}: {place} has no value in {format_registers(wanted)}")

    kept = set(work)
    while work:
        fresh = [node for node in neighbours[work.pop()] if node not in kept]
        kept.update(fresh)
        work += fresh
    kept.add(address)
    # A subgraph view would list the nodes in the order of a set.
    result = graph.__class__()
    result.graph.update(graph.graph)
    result.add_nodes_from((node, data) for node, data in graph.nodes(data=True) if node in kept)
    result.add_edges_from(edge for edge in graph.edges(list(result), data=True) if edge[1] in kept)
    return result


def _starting_points(
    graph: nx.DiGraph[Any], neighbours: Any, address: int | None, wanted: set[int], forward: bool
) -> Iterator[Any]:
    if address is None:
        writers = [n for n, data in graph.nodes(data=True) if wanted.intersection(data["writes"])]
        inputs = [node for node in writers if isinstance(node, str)]
        yield from inputs if forward and inputs else writers
        return
    along = [n for n, edge in neighbours[address].items() if wanted.intersection(edge["registers"])]
    is_written = bool(wanted.intersection(graph.nodes[address]["writes"]))
    if along or (forward and is_written):
        yield from along
    elif wanted & _touched(graph, address):
        yield address


def _touched(graph: nx.DiGraph[Any], address: int) -> set[int]:
    read = {register for edge in graph.pred[address].values() for register in edge["registers"]}
    return read.union(graph.nodes[address]["writes"])
