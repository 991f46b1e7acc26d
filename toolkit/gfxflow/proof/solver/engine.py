"""The least solution of equations that are found as they are needed.

An equation is a generator function. It asks for the rows of the equations that it needs, and
returns its own. Rows only ever grow, and a reader is evaluated again when they do, so cycles reach
a fixed point. Rows are kept in dictionaries for their order: no result depends on a hash.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from heapq import heappop, heappush
from itertools import islice
from typing import Any, NewType, TypeAlias, TypeVar, TypeVarTuple, cast

_T = TypeVar("_T")
_Arguments = TypeVarTuple("_Arguments")

Key = NewType("Key", tuple[Any, ...])
"""An equation followed by its arguments. `key_of` and `ask` check them against its signature."""
Rows: TypeAlias = dict[_T, None]
Steps: TypeAlias = Generator[Key, Rows[Any], _T]
_FACT = Key(())


def key_of(equation: Callable[[*_Arguments], Steps[Iterable[Any]]], *given: *_Arguments) -> Key:
    return cast(Key, (equation, *given))


def ask(
    equation: Callable[[*_Arguments], Steps[Iterable[_T]]], *given: *_Arguments
) -> Steps[Rows[_T]]:
    """Return an equation's rows so far. The one that asks is evaluated again if they grow."""
    return (yield cast(Key, (equation, *given)))


class Node:
    """One equation and its solution so far; or, with no key, a fact that `Solver.add` extends."""

    __slots__ = ("assumptions", "growths", "key", "queued", "rank", "readers", "rows")

    def __init__(self, key: Key = _FACT) -> None:
        self.key = key
        self.rows: Rows[Any] = {}
        self.assumptions = 0
        self.readers: list[Node] = []
        self.growths = 0
        self.rank = 0
        self.queued = False


class Solver:
    """Evaluates equations depth first on a stack of its own, so that no chain is too long.

    ``widen`` is given a node that has grown again or holds over ``max_rows`` rows, with the rows
    that it is about to gain, and returns those that it should gain.
    """

    def __init__(self, widen: Callable[[Node, Rows[Any]], Rows[Any]], max_rows: int) -> None:
        self.nodes: dict[Key, Node] = {}
        self.current = Node()
        self.assumed = 0
        """What the equation being evaluated has assumed, itself or through those it read."""
        self._outermost = self.current
        self._widen = widen
        self._max_rows = max_rows
        self._tasks: list[Key] = []
        self._stale: list[tuple[int, Node]] = []
        self._finished = 0
        self.evaluations = 0
        self.tracing = False
        """Whether each step is to be an equation of its own, as evidence needs."""

    def assume(self, assumptions: int) -> None:
        self.assumed |= assumptions

    @contextmanager
    def temporarily(self, tracing: bool) -> Iterator[None]:
        """Forget the equations that are added meanwhile."""
        solved = self.nodes
        self.nodes, self.tracing = dict(solved), tracing
        yield
        for node in islice(self.nodes.values(), len(solved), None):
            node.key, node.rows, node.readers = _FACT, {}, []  # others still list it as a reader
        self.nodes, self.tracing = solved, False

    def schedule(self, key: Key) -> None:
        """Have an equation evaluated for its effects, the last one scheduled first."""
        self._tasks.append(key)

    def solve(self, key: Key) -> Node:
        self.schedule(key)
        self.run()
        return self.nodes[key]

    def run(self) -> None:
        """Work until nothing changes. Stale equations wait, so that changes are batched."""
        nodes, tasks, stale = self.nodes, self._tasks, self._stale
        while tasks or stale:
            if tasks:
                if (key := tasks.pop()) not in nodes:
                    nodes[key] = node = Node(key)
                    self._evaluate(node)
            else:
                node = heappop(stale)[1]
                node.queued = False
                self._evaluate(node)

    def is_current(self, key: Key) -> bool:
        """Whether an equation has been evaluated since anything that it read last changed."""
        node = self.nodes[key]
        return bool(node.rank) and not node.queued and node is not self._outermost

    def read(self, fact: Node) -> Rows[Any]:
        """Return a fact's rows to the equation being evaluated, which then depends on them."""
        fact.readers.append(self.current)
        self.assumed |= fact.assumptions
        return fact.rows

    def add(self, fact: Node, row: object, assumptions: int) -> None:
        if row not in fact.rows or assumptions & ~fact.assumptions:
            fact.rows[row] = None
            fact.assumptions |= assumptions
            self.invalidate(fact.readers)

    def invalidate(self, readers: list[Node]) -> None:
        """Have nodes evaluated again. Each signs up afresh when it is, so the list is emptied."""
        for node in readers:
            if not node.queued:
                node.queued = True
                if node.rank:
                    heappush(self._stale, (node.rank, node))
        readers.clear()

    def _evaluate(self, node: Node) -> None:
        nodes = self.nodes
        waiting: list[tuple[Node, Steps[Iterable[Any]], int]] = []
        steps = node.key[0](*node.key[1:])
        sent = None
        self._outermost = self.current = node
        self.assumed = 0
        while True:
            try:
                key = steps.send(sent)
            except StopIteration as finished:
                self._finish(node, finished.value)
                if not waiting:
                    return
                needed = node
                node, steps, self.assumed = waiting.pop()
                self.current = node
            else:
                found = nodes.get(key)
                if found is None:
                    waiting.append((node, steps, self.assumed))
                    nodes[key] = self.current = node = Node(key)
                    steps, sent, self.assumed = key[0](*key[1:]), None, 0
                    continue
                needed = found
            needed.readers.append(node)
            self.assumed |= needed.assumptions
            sent = needed.rows

    def _finish(self, node: Node, rows: Iterable[Any]) -> None:
        self.evaluations += 1 + len(node.rows) // 4
        if not node.rank:
            # Ranks are a post-order, so a stale node is evaluated after what it reads.
            node.rank = self._finished = self._finished + 1
            if node.queued:
                heappush(self._stale, (node.rank, node))
        known = node.rows
        gained = {row: None for row in rows if row not in known} if known else dict.fromkeys(rows)
        if not (known or node.readers) and len(gained) <= self._max_rows:
            node.rows = gained
            node.assumptions |= self.assumed
            return
        if gained and (known or len(gained) > self._max_rows):
            node.growths += 1
            gained = self._widen(node, gained)
        if gained or self.assumed & ~node.assumptions:
            known.update(gained)
            node.assumptions |= self.assumed
            if node.readers:
                self.invalidate(node.readers)

    def inputs(self, node: Node) -> list[Node]:
        """Return the equations that one reads, solved and in order."""
        found: list[Node] = []
        steps = node.key[0](*node.key[1:])
        with suppress(StopIteration):
            while True:
                self.current = Node()  # whatever it signs up for is not to be evaluated
                found.append(self.solve(steps.send(found[-1].rows if found else None)))
        return found
