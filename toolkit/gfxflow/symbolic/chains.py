"""The chains of bitwise instructions in a function, and checks of them against a formula."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from gfxflow.errors import UnsupportedError
from gfxflow.flow.structure.body import function_body
from gfxflow.isa.instruction import Instruction
from gfxflow.machine.registers import EXEC_HI, EXEC_LO, SCC, members, register_name
from gfxflow.semantics.footprint import footprint
from gfxflow.symbolic.algebra.formula import parse_formula
from gfxflow.symbolic.algebra.normal import Normalizer
from gfxflow.symbolic.algebra.render import assign_letters, render
from gfxflow.symbolic.algebra.tables import ALL_BUT_TABLES, MAX_INPUTS, Lifter, TruthTable
from gfxflow.symbolic.algebra.terms import WORD, Op, Term, Terms, Trait, parts_of, row_inputs
from gfxflow.symbolic.evaluation import entry
from gfxflow.symbolic.evaluation.machine import bitwise_rows, execute, forget
from gfxflow.symbolic.evaluation.memory import Undecided
from gfxflow.symbolic.evaluation.outcome import Subject, initial_state
from gfxflow.symbolic.evaluation.semantics import ON_HALVES
from gfxflow.symbolic.evaluation.state import State, register_input


@dataclass(frozen=True)
class Chain:
    """What the bitwise instruction at ``address`` writes to a register, over the chain's inputs."""

    address: int
    register: str
    instructions: tuple[int, ...]
    """The addresses of the bitwise instructions that lead to it, its own included."""
    inputs: Mapping[str, str]
    """What each letter stands for."""
    formula: str
    table: TruthTable = field(repr=False)
    """Its inputs are in the order of the letters."""
    is_last: bool
    """Whether no other bitwise instruction takes it up."""

    @property
    def ignored(self) -> tuple[str, ...]:
        """The letters of the inputs that are read to no effect."""
        pairs = zip(self.inputs, self.table.inputs, strict=True)
        return tuple(letter for letter, term in pairs if not self.table.depends_on(term))

    @property
    def is_constant(self) -> bool:
        return len(set(self.table.rows)) == 1

    @property
    def bits(self) -> int | None:
        """The truth table as a number; ``None`` if a constant makes the bit positions differ."""
        if any(row not in (0, WORD) for row in self.table.rows):
            return None
        return sum((row & 1) << index for index, row in enumerate(self.table.rows))


def find_chains(subject: Subject) -> list[Chain]:
    """Return a chain for every reachable bitwise instruction, by address.

    A chain goes through copies and spills, and starts at its block's start at the earliest.
    """
    code = subject.layout.code
    body = function_body(subject.layout, subject.function)
    reentered = {successor for block in body.blocks.values() for successor in block.successors}
    chains: list[Chain] = []
    for number, block in sorted(body.blocks.items()):
        indices = range(block.start, block.stop)
        parts = (part for i in indices for part in code.at(i).parts or (code.at(i),))
        if any(map(_can_end_a_chain, parts)):
            at_entry = number in body.roots and number not in reentered
            is_own = subject.kernel is not None or block.start == subject.function.start
            chains += _Block(subject, indices, at_entry=at_entry and is_own).chains()
    return chains


def _can_end_a_chain(instruction: Instruction) -> bool:
    is_bitwise = instruction.op in ON_HALVES or bitwise_rows(instruction)
    if "_saveexec_" in instruction.op or not is_bitwise:
        return False
    return instruction.operands["dst"].register not in (EXEC_LO, EXEC_HI)


class _Block:
    """A run through one block that notes where each value was first written."""

    def __init__(self, subject: Subject, indices: range, *, at_entry: bool) -> None:
        self._subject, self._terms = subject, Terms()
        self._normal = Normalizer(self._terms)
        self._has_arguments = at_entry and subject.kernel is None
        self._at_entry = at_entry
        self._origins: dict[Term, tuple[int, int]] = {}
        self._results: list[tuple[int, int, Term]] = []
        code, state = subject.layout.code, self._start()
        for index in indices:
            instruction, address = code.at(index), int(code.address[index])
            state.mode = subject.mode_at(index)
            try:
                execute(state, instruction)
            except Undecided:
                forget(state, instruction)
                state.forget_memory()
            written = footprint(instruction, state.setting).writes
            for register in members(written):
                value = state.while_active(state.get(register))
                is_new = value not in self._origins
                self._origins.setdefault(value, (address, register))
                if is_new and value.op is Op.TABLE and register not in (EXEC_LO, EXEC_HI, SCC):
                    self._results.append((address, register, value))

    def _start(self) -> State:
        subject, terms = self._subject, self._terms
        if not self._at_entry:
            active = terms.unknown("whether the lane is active").low(1)
            return State(self._normal, subject.wave_size, partial(register_input, terms), active)
        limits = entry.workgroup_limits(subject.kernel) if subject.kernel else ()
        return initial_state(subject, terms, self._normal, limits)

    def chains(self) -> Iterator[Chain]:
        lift = Lifter()
        # A chain that had too many inputs to go on is an input of the next, and ends there.
        taken_up = {
            arg for _, _, term in self._results for arg in term.args if arg not in lift(term).inputs
        }
        for address, register, term in self._results:
            table = lift(term)
            if any(leaf.op is Op.BALLOT for leaf in table.inputs):
                continue
            texts = {self._describe(leaf): leaf for leaf in table.inputs}
            letters = assign_letters(texts, by_register=self._has_arguments)
            names = {texts[text]: letter for text, letter in letters.items()}
            steps = parts_of([term], done=names, closed=ALL_BUT_TABLES)
            addresses = {
                self._origins[s][0] for s in steps if s.op is Op.TABLE and s in self._origins
            }
            table = table.over(list(names))
            yield Chain(
                address,
                register_name(register),
                tuple(sorted(addresses)),
                {letter: text for text, letter in letters.items()},
                render(self._terms.of(table.rows[0]) if len(set(table.rows)) == 1 else term, names),
                table,
                term not in taken_up,
            )

    def _describe(self, leaf: Term) -> str:
        if leaf.op is Op.INPUT or (
            leaf.op is Op.LOAD and self._at_entry and not leaf.traits & Trait.OPAQUE
        ):
            return render(leaf)
        if leaf in self._origins:
            address, register = self._origins[leaf]
            return f"{register_name(register)}@{address:#x}"
        return f"{render(leaf)}#{leaf.number}"


@dataclass(frozen=True)
class Disagreement:
    """Inputs on which a chain and a formula differ."""

    inputs: Mapping[str, int]
    chain_value: int
    formula_value: int


def check_chain(chain: Chain, formula: str) -> Disagreement | None:
    """Compare a chain with a formula over its letters or input registers, on all inputs.

    Any other name in the formula is one more input, which the chain does not read.
    """
    terms = Terms()
    letters = {text: letter for letter, text in chain.inputs.items()}
    variables = {letter: terms.input(letter) for letter in chain.inputs}
    own = TruthTable(tuple(variables.values()), chain.table.rows)

    def variable(name: str) -> Term:
        name = name if name in variables else letters.get(name, name)
        return variables.setdefault(name, terms.input(name))

    parsed = parse_formula(formula, terms, variable)
    if len(variables) > MAX_INPUTS:
        raise UnsupportedError(
            f"formula {formula!r} and the chain have more than {MAX_INPUTS} inputs between them"
        )
    names = sorted(variables)
    inputs = [variables[name] for name in names]
    rows = zip(own.over(inputs).rows, Lifter()(parsed).over(inputs).rows, strict=True)
    for row, (actual, wanted) in enumerate(rows):
        if actual != wanted:
            values = dict(zip(names, row_inputs(row, len(names)), strict=True))
            return Disagreement(values, actual, wanted)
    return None
