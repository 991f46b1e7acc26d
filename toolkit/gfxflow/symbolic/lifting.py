"""One block's bitwise chains, lifted to truth tables. Nothing here says where the block lies."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from gfxflow.machine.registers import EXEC_HI, EXEC_LO, SCC, register_name
from gfxflow.symbolic.algebra.normal import Normalizer
from gfxflow.symbolic.algebra.render import assign_letters, render
from gfxflow.symbolic.algebra.tables import ALL_BUT_TABLES, Lifter, TruthTable
from gfxflow.symbolic.algebra.terms import WORD, Term, TermOp, Terms, Trait, parts_of
from gfxflow.symbolic.evaluation import entry
from gfxflow.symbolic.evaluation.machine import execute, forget
from gfxflow.symbolic.evaluation.memory import Undecided
from gfxflow.symbolic.evaluation.outcome import Subject, initial_state
from gfxflow.symbolic.evaluation.state import State, register_input
from gfxflow.symbolic.slices import SliceStep

_NO_RESULTS = (EXEC_LO, EXEC_HI, SCC)


class BitwiseFunction(NamedTuple):
    inputs: tuple[tuple[str, str, int | None], ...]
    """Each letter, what it stands for, and the step that wrote that if it is a register."""
    formula: str
    rows: tuple[int, ...]
    """The truth table, over the inputs in their order."""
    ignored: tuple[str, ...]
    """The letters of the inputs that are read to no effect."""

    @property
    def is_constant(self) -> bool:
        return len(set(self.rows)) == 1

    @property
    def bits(self) -> int | None:
        """The truth table as a number; ``None`` if a constant makes the bit positions differ."""
        if not {0, WORD}.issuperset(self.rows):
            return None
        return sum((row & 1) << index for index, row in enumerate(self.rows))


class LiftedResult(NamedTuple):
    """What the bitwise instruction that is the given ``step`` writes to a register."""

    step: int
    register: str
    length: int
    """How many bitwise instructions lead to it, its own included."""
    is_last: bool
    """Whether no other bitwise instruction takes it up."""
    function: BitwiseFunction | Callable[[], BitwiseFunction]
    """That of a result which is taken up is seldom wanted, and so is worked out on demand."""


@lru_cache(maxsize=256)
def _summary(rows: tuple[int, ...], letters: tuple[str, ...]) -> tuple[str | None, tuple[str, ...]]:
    """Return a table's formula, unless that needs constants, and the ignored letters."""
    terms = Terms()
    table = TruthTable(tuple(map(terms.input, letters)), rows)
    used = table.reduced()
    ignored = tuple(term.value for term in table.inputs if term not in used.inputs)
    needs_constants = used.inputs and not {0, WORD}.issuperset(rows)
    return None if needs_constants else render(terms.table(used.rows, used.inputs)), ignored


class BlockRun:
    """A run through some steps that notes where each value was first written."""

    def __init__(self, subject: Subject, steps: list[SliceStep], *, at_entry: bool) -> None:
        self._terms, self._at_entry = Terms(), at_entry
        self._has_arguments = at_entry and subject.kernel is None
        self._lift, self._lift_for_formula = Lifter(), Lifter(named_constants=True)
        self._origins: dict[Term, tuple[int, int]] = {}
        self._results: list[Term] = []
        state = self._start(subject)
        for number, step in enumerate(steps):
            try:
                written = execute(state, step.meaning, step.mnemonic)
            except Undecided:
                written = forget(state, step.writes, step.mnemonic)
            for register in sorted(written):
                if (value := state.while_active(written[register])) not in self._origins:
                    self._origins[value] = number, register
                    if step.bitwise and value.op is TermOp.TABLE and register not in _NO_RESULTS:
                        self._results.append(value)

    def _start(self, subject: Subject) -> State:
        terms, normal = self._terms, Normalizer(self._terms)
        if self._at_entry:
            limits = entry.workgroup_limits(subject.kernel) if subject.kernel else ()
            return initial_state(subject, terms, normal, limits)
        active = terms.unknown("whether the lane is active").low(1)
        initial = partial(register_input, terms)
        return State(normal, subject.code.traits, subject.wave_size, initial, active)

    def results(self, *, only_last: bool) -> list[LiftedResult]:
        inputs, lengths = self._lift.inputs, self._lengths()
        # A chain that had too many inputs to go on is an input of the next, and ends there.
        taken_up = {arg for term in self._results for arg in term.args if arg not in inputs(term)}
        results = []
        for term in self._results:
            is_last = term not in taken_up
            if (is_last or not only_last) and all(t.op is not TermOp.BALLOT for t in inputs(term)):
                step, register = self._origins[term]
                function = self._function(term) if is_last else partial(self._function, term)
                name = register_name(register)
                results.append(LiftedResult(step, name, lengths[term], is_last, function))
        if only_last:
            self._terms.discard()
        return results

    def _lengths(self) -> dict[Term, int]:
        """Count the steps behind each table. A set of them is dropped after its last use."""
        parts = parts_of(self._results, closed=ALL_BUT_TABLES)
        tables = [part for part in parts if part.op is TermOp.TABLE]
        last_user = {arg: term for term in tables for arg in term.args}
        behind: dict[Term, int] = {}
        lengths = {}
        for term in tables:
            steps = 1 << self._origins[term][0] if term in self._origins else 0
            inputs = self._lift.inputs(term)
            for arg in term.args:
                if arg in behind:
                    steps |= 0 if arg in inputs else behind[arg]
                    if last_user[arg] is term:
                        del behind[arg]
            lengths[term] = steps.bit_count()
            if term in last_user:
                behind[term] = steps
        return lengths

    def _function(self, term: Term) -> BitwiseFunction:
        table = self._lift(term)
        leaves: dict[str, tuple[Term, str, int | None]] = {}
        for leaf in table.inputs:
            text, step = self._describe(leaf)
            if step is None and text in leaves:
                text += f"#{len(leaves)}"
            leaves[text if step is None else f"{text}@{step}"] = leaf, text, step
        letters = assign_letters(leaves, by_register=self._has_arguments)
        names = {leaves[key][0]: letter for key, letter in letters.items()}
        table = table.over(list(names))
        formula, ignored = _summary(table.rows, tuple(names.values()))
        return BitwiseFunction(
            tuple([(letter, *leaves[key][1:]) for key, letter in letters.items()]),
            formula or render(term, names, self._lift_for_formula),
            table.rows,
            ignored,
        )

    def _describe(self, leaf: Term) -> tuple[str, int | None]:
        is_named_load = leaf.op is TermOp.LOAD and self._at_entry and not leaf.traits & Trait.OPAQUE
        if leaf.op is TermOp.INPUT or is_named_load or leaf not in self._origins:
            return render(leaf), None
        step, register = self._origins[leaf]
        return register_name(register), step
