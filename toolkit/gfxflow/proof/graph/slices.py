"""The reaching-value graph: the definitions that feed what is asked for, and no others.

A node is a term at a point of the code. Its predecessors are the same value further back, in terms
of what held there. So each path is followed exactly, and two halves of an address stay a pair.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum, StrEnum, auto
from functools import partial
from heapq import heappop, heappush
from typing import TypeAlias

import networkx as nx

from gfxflow.flow.arrays import end_address
from gfxflow.flow.transfers import CALLER
from gfxflow.machine.abi import STACK_POINTER, calling_convention
from gfxflow.machine.operations import Role, operation
from gfxflow.machine.registers import EXEC_LO, span
from gfxflow.proof.graph.blocks import STACK
from gfxflow.proof.graph.budget import StepBudget
from gfxflow.proof.graph.procedures import Routine, RoutineGraph, link_of
from gfxflow.proof.graph.rules import MODE, RESOURCE, Reading, constant_word, slot_at
from gfxflow.proof.graph.terms import (
    Either,
    Half,
    Location,
    Mark,
    Register,
    Sought,
    StackWord,
    Term,
    halves,
    place_of,
)
from gfxflow.proof.graph.values import reaching_values

MOST_VARIANTS = 40


@dataclass(frozen=True, slots=True)
class Destination:
    """An address, an imported symbol's name or ``"caller"``; a link if it is returned to."""

    place: int | str
    is_link: bool = False

    def __str__(self) -> str:
        return self.place if isinstance(self.place, str) else hex(self.place)


Value: TypeAlias = Destination | Term | Sought
Writes: TypeAlias = Mapping[Location, Term | Either]


class Purpose(IntEnum):
    JUMP = auto()  # a destination, which may be the procedure's own link
    TARGET = auto()
    CONDITION = auto()
    SETTING = auto()  # MODE or RESOURCE
    ADDRESS = auto()  # this and the next end at the procedure's entry
    SUMMARY = auto()


class Point(StrEnum):
    QUESTION = "question"
    AFTER = "after"  # an instruction
    JOIN = "join"  # the start of a block
    ENTRY = "entry"
    LINK = "link"
    EXITS = "exits"


@dataclass(eq=False, slots=True)
class SliceNode:
    point: Point
    procedure: Routine
    index: int
    sought: Sought
    purpose: Purpose
    summary: SliceNode | None = None
    """The one that it helps to prove. Summaries share no nodes."""
    own: frozenset[Value] = frozenset()
    values: frozenset[Value] = frozenset()
    """Its own and those of its ancestors."""


class Slices:
    """Values flow along the edges of ``graph``, but for those that are marked ``premise``.

    A callee is taken to keep what is sought across it, and that summary is a premise, to be proved
    in the callee. So are the modes and stack addresses by which an instruction was read.
    """

    def __init__(self, calls: RoutineGraph, budget: StepBudget) -> None:
        self.graph: nx.DiGraph[SliceNode] = nx.DiGraph()
        self._calls, self._blocks, self._budget = calls, calls.blocks, budget
        self._code, self._image = calls.blocks.code, calls.blocks.program.image
        self._clobbered = calling_convention(self._code.traits).clobbered
        self._resource = calling_convention(self._code.traits).stack_resource
        self._load = partial(constant_word, self._image)
        self._nodes: dict[tuple[object, ...], SliceNode] = {}
        self._guarded: dict[tuple[object, ...], list[SliceNode]] = defaultdict(list)
        self._variants: Counter[tuple[object, ...]] = Counter()
        self._passed: dict[tuple[object, ...], dict[int, SliceNode]] = defaultdict(dict)
        self._built: set[SliceNode] = set()
        self._summaries: list[SliceNode] = []

    def question(self, procedure: Routine, index: int, sought: Sought, why: Purpose) -> SliceNode:
        """Return the node for some words before an instruction, to be given to `evaluate`."""
        return self._node(Point.QUESTION, procedure, index, sought, why)

    def evaluate(self, roots: Iterable[SliceNode]) -> None:
        """Build the slices of some nodes, and set the ``values`` of all that is new."""
        fresh = [root for root in dict.fromkeys(roots) if root not in self._built]
        pending = [(0, 0, turn, root) for turn, root in enumerate(fresh)]
        new, edges = set(fresh), []
        while pending:
            *_, node = heappop(pending)
            sources = self._sources(node)
            self._budget.spend(1 + len(sources))
            for source in sources:
                edges.append((source, node))
                if source not in new and source not in self._built:
                    new.add(source)
                    # Weak guards first, since they make stronger ones needless.
                    heappush(pending, (len(source.sought.guard), -source.index, len(new), source))
        if not new:
            return
        part: nx.DiGraph[SliceNode] = nx.DiGraph()
        part.add_nodes_from(new)
        part.add_edges_from(edges)
        charged = set()
        for members, values in reaching_values(part, lambda node: node.values or node.own):
            if id(values) not in charged:
                charged.add(id(values))
                self._budget.spend(len(values) // 16)
            for node in members:
                node.values = values
        self._built |= new
        self.graph.add_edges_from(edges)

    def unfounded(self) -> set[SliceNode]:
        """Try to prove every summary, and return the nodes that rest on one that fails.

        A summary may rest on itself: that is an induction on the depth of calls.
        """
        done = 0
        while done < len(self._summaries):
            batch, done = self._summaries[done:], len(self._summaries)
            self.evaluate(batch)
        failed = [node for node in self._summaries if not _holds(node)]
        return {node for layer in nx.bfs_layers(self.graph, failed) for node in layer}

    def _node(
        self,
        point: Point,
        procedure: Routine,
        index: int,
        sought: Sought,
        why: Purpose,
        summary: SliceNode | None = None,
    ) -> SliceNode:
        key = point, procedure, index, sought, why, summary
        if (node := self._nodes.get(key)) is not None:
            return node
        node = self._nodes[key] = SliceNode(*key)
        if point is Point.EXITS:
            self._summaries.append(node)
            node.summary = node if why is Purpose.SUMMARY else None
        elif summary is not None:
            # A summary must hold under every guard, so the weaker of two stands for both.
            alike = self._guarded[point, index, sought.words, summary]
            node = next((other for other in alike if other.sought.guard < sought.guard), node)
            if node is self._nodes[key]:
                alike.append(node)
            self._nodes[key] = node
        return node

    def _beside(self, user: SliceNode, point: Point, index: int, sought: Sought) -> SliceNode:
        return self._node(point, user.procedure, index, sought, user.purpose, user.summary)

    def _before(self, user: SliceNode, index: int, cases: Iterable[Sought]) -> list[SliceNode]:
        """Return the nodes for terms before an instruction. A closed one is the user's value."""
        procedure, block, sources = user.procedure, self._blocks.block_of(index) or 0, []
        for sought in cases:
            if sought.guard and user.purpose <= Purpose.CONDITION:
                user.own |= {Mark.GUARDED}
            if not (numbers := list(map(_number, sought.locations))):
                user.own |= {self._closed(sought, user.purpose)}
            elif (last := self._last_writer(procedure, numbers, index)) >= block:
                sources.append(self._beside(user, Point.AFTER, last, sought))
            elif self._calls.may_write(procedure, numbers):
                sources.append(self._beside(user, Point.JOIN, block, sought))
            else:
                sources.append(self._beside(user, Point.ENTRY, procedure.start.first, sought))
        return sources

    def _last_writer(self, procedure: Routine, numbers: list[int], stop: int) -> int:
        if (callees := procedure.callees.get(stop - 1)) is not None and (
            procedure.onward[stop - 1].leaves
            or any(self._calls.may_write(callee, numbers) for callee in callees)
        ):
            return stop - 1
        return max([self._blocks.last_writer(number, stop) for number in numbers])

    def _sources(self, node: SliceNode) -> list[SliceNode]:
        match node.point:
            case Point.QUESTION:
                return self._before(node, node.index, [node.sought])
            case Point.AFTER if node.index in self._blocks.sites:
                return self._before(node, node.index, self._across_callees(node))
            case Point.AFTER:
                return self._before(node, node.index, self._across_instruction(node))
            case Point.JOIN:
                return self._at_join(node)
            case Point.ENTRY:
                return self._at_entry(node)
            case Point.EXITS:
                return self._at_exits(node)
        return []

    def _ask(self, user: SliceNode, term: Term) -> frozenset[Value]:
        why = Purpose.SETTING if term in (MODE, RESOURCE) else Purpose.ADDRESS
        if why is user.purpose:  # which also bounds the depth of these questions
            return frozenset([Mark.UNKNOWN])
        if isinstance(term, int) or (term == MODE and not self._blocks.writers(MODE.number)):
            return frozenset([0 if term == MODE else term])
        premise = self.question(user.procedure, user.index, Sought((term,)), why)
        self.evaluate([premise])
        self.graph.add_edge(premise, user, premise=True)
        return premise.values

    def _across_instruction(self, node: SliceNode) -> list[Sought]:
        blocks, index = self._blocks, node.index
        step = Reading(blocks.program, index, partial(self._ask, node), blocks.is_patched(index))
        writes = {
            place: step.value_after(place)
            for place in node.sought.locations
            if blocks.last_writer(_number(place), index + 1) == index
        }
        return node.sought.before(writes, self._load)

    def _across_callees(self, node: SliceNode) -> list[Sought]:
        procedure, index, sought = node.procedure, node.index, node.sought
        is_call = index in procedure.callees
        link = link_of(self._blocks, index) if is_call else procedure.start.link
        onward, cases = procedure.onward[index], []
        if onward.leaves:
            lost = (
                self._clobbered | span(0, len(self._resource)) | span(max(link, 0), 2 * (link >= 0))
            )
            writes: dict[Location, Term] = {
                place: 0 if place == MODE else Mark.UNKNOWN
                for place in sought.locations
                if place == MODE or (isinstance(place, Register) and lost >> place.number & 1)
            }
            cases += sought.before(writes, self._load)
        if is_call and onward.returns:
            cases += sought.before(self._link_writes(index), self._load)
        for callee in procedure.callees.get(index, ()):
            if callee.exits:
                for case in sought.before(self._summary(node, callee), self._load):
                    cases += case.before(self._link_writes(index), self._load)
        return list(dict.fromkeys(cases))

    def _link_writes(self, call: int) -> Writes:
        link = link_of(self._blocks, call)
        pair = halves(end_address(self._code, call))
        return {Register(link + word): pair[word] for word in (0, 1) if link >= 0}

    def _summary(self, node: SliceNode, callee: Routine) -> Writes:
        """Return what a callee is taken to change, and make a premise of all that it must keep."""
        writes: dict[Location, Term] = {}
        in_words = Sought(node.sought.words).locations
        for place in node.sought.locations:
            if not self._calls.may_write(callee, [_number(place)]):
                continue
            kept, why = [Sought((place,))], Purpose.SUMMARY
            if place in (MODE, RESOURCE):
                writes[place], why = 0, Purpose.SETTING
            elif isinstance(place, StackWord):
                tops = [slot_at(top, 0, place.scale) for top in self._ask(node, _STACK_POINTER)]
                kept = [Sought((StackWord(STACK_POINTER, 0, 1, 0, place.scale),))]
                if not all(top and _is_below(place, top) for top in tops):
                    writes[place], kept = Mark.UNKNOWN, []
            elif place not in in_words and self._clobbered >> place.number & 1:
                writes[place], kept = Mark.UNKNOWN, []  # a weaker guard costs less than a failure
            elif place not in in_words:
                kept = [Sought((), frozenset([b])) for b in node.sought.guard if b.word == place]
            for each in kept:
                premise = self._node(Point.EXITS, callee, callee.start.first, each, why)
                self.graph.add_edge(premise, node, premise=True)
        return writes

    def _at_exits(self, node: SliceNode) -> list[SliceNode]:
        procedure, sources = node.procedure, []
        for index in procedure.exits:
            if procedure.onward[index].returns:
                sources += self._before(node, index, [node.sought])
            if procedure.onward[index].leaves:
                sources.append(self._beside(node, Point.AFTER, index, node.sought))
        return sources

    def _at_join(self, node: SliceNode) -> list[SliceNode]:
        """Search back over all blocks that write nothing that is sought.

        Only one search passes a block. The next makes a node there, which later ones share.
        """
        procedure, sought, sources = node.procedure, node.sought, []
        if self._is_restless(node, node.index):
            return []
        numbers = list(map(_number, sought.locations))
        needs_lane = any(bit.is_set and bit.word == Register(EXEC_LO) for bit in sought.guard)
        passed_by = self._passed[procedure, sought, node.purpose, node.summary]
        pending, seen = [node.index], {node.index}
        while pending:
            block = pending.pop()
            self._budget.spend(1)
            if block == procedure.start.first:
                sources.append(self._beside(node, Point.ENTRY, block, sought))
            for tail in procedure.predecessors[block]:
                stop = self._blocks.stop[tail]
                if needs_lane and self._is_idle_edge(stop - 1, block):
                    continue
                if (last := self._last_writer(procedure, numbers, stop)) >= tail:
                    sources.append(self._beside(node, Point.AFTER, last, sought))
                elif passed_by.setdefault(tail, node) is not node:
                    sources.append(self._beside(node, Point.JOIN, tail, sought))
                elif tail not in seen:
                    seen.add(tail)
                    pending.append(tail)
        return sources

    def _is_restless(self, node: SliceNode, place: int) -> bool:
        """Give up on a term that a loop, or recursion, keeps changing."""
        key = node.procedure, place, frozenset(node.sought.locations), node.purpose, node.summary
        self._variants[key] += 1
        if self._variants[key] > MOST_VARIANTS:
            node.own |= {Mark.UNKNOWN}
        return self._variants[key] > MOST_VARIANTS

    def _is_idle_edge(self, branch: int, head: int) -> bool:
        """Whether control takes an edge only when no lane is active."""
        role = operation(self._code.op_names[self._code.op[branch]]).role
        if role is Role.BRANCH_IF_ACTIVE:
            return self._code.branch_targets([branch]).item() != self._code.address.item(head)
        return role is Role.BRANCH_IF_IDLE and head != branch + 1

    def _at_entry(self, node: SliceNode) -> list[SliceNode]:
        procedure, sought, why = node.procedure, node.sought, node.purpose
        if why >= Purpose.ADDRESS:
            node.own |= {sought if why is Purpose.SUMMARY else sought.words[0]}
            return []
        link, sought, sources = procedure.start.link, Sought(sought.words), []
        pair = Register(link), Register(link + 1)
        if why is Purpose.JUMP and sought.words == pair:
            node.own |= {Destination(CALLER, is_link=True)} if procedure.is_open else set()
            return [self._link(caller, call) for caller, call in procedure.callers]
        if any(isinstance(place, StackWord) for place in sought.locations):
            node.own |= {Mark.UNKNOWN}
            return []
        if procedure.is_open:
            given: dict[Location, Term] = dict.fromkeys(sought.locations, Mark.ARBITRARY)
            given |= {MODE: 0, RESOURCE: 0, pair[0]: Mark.UNKNOWN, pair[1]: Mark.UNKNOWN}
            node.own |= {self._closed(case, why) for case in sought.before(given, self._load)}
        for caller, call in () if self._is_restless(node, -1) else procedure.callers:
            argument = SliceNode(Point.ENTRY, caller, call, sought, max(why, Purpose.TARGET))
            cases = sought.before(self._link_writes(call), self._load)
            sources += self._before(argument, call, cases)
            node.own |= argument.own
        return sources

    def _link(self, caller: Routine, call: int) -> SliceNode:
        node = self._node(Point.LINK, caller, call, Sought(()), Purpose.JUMP)
        address = end_address(self._code, call)
        is_code = self._code.index_of(address) is not None
        node.own = frozenset([Destination(address, is_link=True) if is_code else Mark.UNKNOWN])
        return node

    def _closed(self, sought: Sought, why: Purpose) -> Value:
        """Return the value of a term that no longer depends on any location."""
        if why is Purpose.SUMMARY:
            return sought
        if why > Purpose.TARGET or len(sought.words) == 1:
            return sought.words[0]
        low, high = sought.words
        place = place_of(low, high)
        if isinstance(low, int) and isinstance(high, int):
            place = place_of(*halves(high << 32 | low))
        elif place is None and Mark.ARBITRARY in sought.words:
            return Mark.ARBITRARY
        elif place is None and all(isinstance(word, int | Half) for word in sought.words):
            is_far = isinstance(high, Half) and (low, high) == halves(high.place)
            return Mark.UNKNOWN if is_far else Mark.ARBITRARY
        if isinstance(place, int) and not self._image.is_code(place):
            return Destination(self._image.imports.get(place, place % (1 << 64)))
        if isinstance(place, int) and self._code.index_of(place) is None:
            return Mark.ARBITRARY
        return Mark.UNKNOWN if place is None else Destination(place)


_STACK_POINTER = Register(STACK_POINTER)


def _number(location: Location) -> int:
    return STACK if isinstance(location, StackWord) else location.number


def _is_below(slot: StackWord, top: StackWord) -> bool:
    size = 4 * slot.scale * (slot.lane >= 0)
    return top.base == slot.base and slot.least_distance_to(top) >= size


def _holds(summary: SliceNode) -> bool:
    if summary.purpose is Purpose.SETTING:
        return summary.values <= {0}
    kept = summary.sought
    return all(
        isinstance(value, Sought) and value.words == kept.words and value.guard >= kept.guard
        for value in summary.values
    )
