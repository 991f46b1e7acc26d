"""The limits that make the solver end on any input. Past one, a value becomes unknown."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from gfxflow.proof.sites import Reason
from gfxflow.proof.solver.domain.values import Deferred, Entry, High, Low, Row, Unknown
from gfxflow.proof.solver.engine import Node, Rows, Solver

MAX_ROWS = 1024
MAX_GROWTHS = 40
MAX_VAGUE_ROWS = 16
_EVALUATIONS = 400_000
_EVALUATIONS_PER_SITE = 400
_TOO_MANY = Unknown(Reason.TOO_MANY)


class Limits:
    """A solver, and what it may still do."""

    def __init__(self) -> None:
        self.solver = Solver(self._widen, MAX_VAGUE_ROWS)
        self.dropped: Rows[int] = {}
        """The low halves of addresses that were left out of a set that grew too large."""
        self._max_evaluations = _EVALUATIONS
        self._asked: dict[Hashable, set[Hashable]] = {}

    def allow_for(self, instructions: int, sites: int) -> None:
        self._max_evaluations += _EVALUATIONS_PER_SITE * sites + instructions // 4

    @property
    def is_exhausted(self) -> bool:
        """Whether the limit of work is reached, which the proof reports as a problem."""
        return self.solver.evaluations > self._max_evaluations

    @contextmanager
    def renewed(self, evaluations: int) -> Iterator[None]:
        """Allow so much more work, whatever has been asked so far."""
        before = self._asked, self._max_evaluations
        self._asked, self._max_evaluations = {}, self.solver.evaluations + evaluations
        yield
        self._asked, self._max_evaluations = before

    def admits(self, place: Hashable, question: Hashable, limit: int) -> bool:
        """Whether a question is among the first ``limit`` different ones put at some place."""
        asked = self._asked.setdefault(place, set())
        if len(asked) < limit:
            asked.add(question)
        return question in asked

    def _widen(self, node: Node, gained: Rows[Any]) -> Rows[Any]:
        """Let a set of values that grows too large become unknown. Links have no limit."""
        if type(next(iter(gained))) is not tuple:
            return gained  # rows of other kinds are finite by construction
        if node.growths <= MAX_GROWTHS and len(node.rows) + len(gained) <= MAX_VAGUE_ROWS:
            return gained
        self.solver.evaluations += len(gained) // 4
        vague = sum(map(_is_vague, node.rows))
        held = sum(not _is_link(row) for row in node.rows)
        widened: Rows[Row] = {}
        for row in gained:
            if not _is_link(row):
                held += 1
                if held > MAX_ROWS or node.growths > MAX_GROWTHS:
                    self.dropped.update((v.offset, None) for v in row if type(v) is Low)
                    row = (_TOO_MANY,) * len(row)
                elif _is_vague(row) and (vague := vague + 1) > MAX_VAGUE_ROWS:
                    is_blank = all(type(value) in (int, Unknown) for value in row)
                    blamed = next((v for v in row if is_blank and type(v) is Unknown), _TOO_MANY)
                    row = (blamed,) * len(row)
            if row not in node.rows:
                widened[row] = None
        return widened


@lru_cache(maxsize=1 << 12)
def _is_vague(row: Row) -> bool:
    """Whether a row is arithmetic on entry values, or combines values that are not all known."""
    kinds = set(map(type, row))
    return Deferred in kinds or (len(row) > 1 and (Entry in kinds or Unknown in kinds))


@lru_cache(maxsize=1 << 12)
def _is_link(row: Row) -> bool:
    return Low in map(type, row) and all(
        type(v) is High or (type(v) is Low and v.link) for v in row
    )
