"""What the equations of one code object share."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from itertools import islice
from typing import TYPE_CHECKING

from gfxflow.flow.program import Program
from gfxflow.proof.sites import Problem, Reason
from gfxflow.proof.solver.def_use import DefUseIndex, MarkSet
from gfxflow.proof.solver.domain.memory import Memory
from gfxflow.proof.solver.domain.values import Deferred, Entry, High, Location, Low, Row, Unknown
from gfxflow.proof.solver.engine import Key, Node, Rows, Solver
from gfxflow.proof.solver.paths import Paths
from gfxflow.proof.solver.procedures import Procedure
from gfxflow.proof.solver.walks import Step
from gfxflow.semantics.modes import BANK_BITS, INDEX_BITS, mode_changes
from gfxflow.semantics.pc_relative import PcRelative, pc_references

if TYPE_CHECKING:
    from gfxflow.proof.solver.domain.effects import Effect

MAX_ROWS = 1024
MAX_GROWTHS = 40
MAX_VAGUE_ROWS = 16
_EVALUATIONS = 400_000
_EVALUATIONS_PER_SITE = 400
_TOO_MANY = Unknown(Reason.TOO_MANY)


class Analysis:
    def __init__(self, program: Program) -> None:
        self.image = image = program.image
        self.code = code = program.instructions
        self.paths = Paths(code, (s.address + s.size for s in image.code_sections))
        self.marks = DefUseIndex(code, lambda: self.has_indexing)
        self.memory = Memory(image)
        self.solver = Solver(self._widen, MAX_VAGUE_ROWS)

        self.procedures: dict[tuple[int, int | None], Procedure] = {}
        self.entered: deque[Procedure] = deque()
        """Procedures that are entered from outside, until their addresses are followed."""
        self.inert: dict[int, tuple[int, int]] = {}
        """Kernel entries that need not be followed, as `inert_entries` gives them."""
        self.problems: set[Problem] = set()
        self.sinks: list[Key] = []
        """Equations that say which addresses escape at one place, once they have settled."""
        self.stack_sinks: dict[Key, tuple[Procedure, Location]] = {}
        """The same for stores of whole registers to a slot, which may be a variable's."""
        self.changing_sinks: list[Key] = []
        """The same for selects and sums, which count once a limit hides what any sink sees."""
        self.reloaded: set[tuple[Procedure, Location]] = set()
        self.tracing = False
        """Whether each step is to be an equation of its own, as evidence needs."""
        self.leaves = False
        """Whether any site hands control to outside code, or is unresolved."""
        self.dropped: Rows = {}
        """Addresses that were left out of a set that grew too large."""
        self.effects: dict[Hashable, Effect] = {}
        self.steps_back: dict[MarkSet, dict[int, Step]] = {}
        self._asked: dict[Hashable, set[Hashable]] = {}
        self.max_evaluations = _EVALUATIONS + _EVALUATIONS_PER_SITE * len(self.paths.site_indices)
        self.max_evaluations += len(code) // 4

    @cached_property
    def exec_zero_branches(self) -> frozenset[int]:
        return frozenset(self.code.with_op("s_cbranch_execz"))

    @cached_property
    def writing_branches(self) -> frozenset[int]:
        return frozenset(self.code.with_op("s_subvector_loop_begin", "s_subvector_loop_end"))

    @cached_property
    def _mode_bits_written(self) -> int:
        written = 0
        for change in mode_changes(self.code).values():
            written |= change.written
        return written

    @cached_property
    def has_banks(self) -> bool:
        return bool(self._mode_bits_written & BANK_BITS)

    @cached_property
    def has_indexing(self) -> bool:
        return bool(self._mode_bits_written & INDEX_BITS or self.code.with_op("s_setvskip"))

    @cached_property
    def formed(self) -> dict[int, PcRelative]:
        """What each get-PC's result is turned into at once, by the get-PC's index."""
        references = pc_references(self.code)
        if self.image.opaque:  # the loader may patch a constant
            references = (r._replace(additions=()) for r in references)
        return {reference.origin: reference for reference in references}

    @cached_property
    def get_pc_indices(self) -> list[int]:
        return list(self.formed)

    @cached_property
    def formed_by_last(self) -> dict[int, PcRelative]:
        """The same, by the instruction that completes the address."""
        return {r.additions[-1]: r for r in self.formed.values() if r.additions}

    @property
    def is_exhausted(self) -> bool:
        """Whether the limit of work is reached, which the proof reports as a problem."""
        return self.solver.evaluations > self.max_evaluations

    def wave_size(self, index: int) -> int:
        """Return an instruction's wave size, or 0 if that is unknown."""
        return int(self.code.wave_size[index])

    def mask_halves(self, index: int, lane: int) -> tuple[int, ...]:
        """Return the words of a mask in which a lane's bit may be."""
        if lane >= 0:
            return (lane // 32,)
        return (0,) if self.wave_size(index) == 32 else (0, 1)

    @contextmanager
    def further_questions(self, budget: int, tracing: bool = False) -> Iterator[None]:
        """Allow more equations after the proof, and forget them, so that no answer has a past."""
        solver = self.solver
        solved, asked = solver.nodes, self._asked
        solver.nodes, self._asked = dict(solved), {}
        self.max_evaluations, self.tracing = solver.evaluations + budget, tracing
        try:
            yield
        finally:
            for node in islice(solver.nodes.values(), len(solved), None):
                node.key, node.rows, node.readers = (), {}, []  # others still list it as a reader
            solver.nodes, self._asked = solved, asked

    def admits(self, place: Hashable, question: Hashable, limit: int) -> bool:
        """Whether a question is among the first ``limit`` different ones put at some place."""
        asked = self._asked.setdefault(place, set())
        if len(asked) < limit:
            asked.add(question)
        return question in asked

    def _widen(self, node: Node, gained: Rows) -> Rows:
        """Let a set of values that grows too large become unknown. Links have no limit."""
        if type(next(iter(gained))) is not tuple:
            return gained  # rows of other kinds are finite by construction
        if node.growths <= MAX_GROWTHS and len(node.rows) + len(gained) <= MAX_VAGUE_ROWS:
            return gained
        self.solver.evaluations += len(gained) // 4
        vague = sum(map(_is_vague, node.rows))
        held = sum(not _is_link(row) for row in node.rows)
        widened: Rows = {}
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
