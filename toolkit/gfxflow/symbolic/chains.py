"""The chains of bitwise instructions in a function, and checks of them against a formula."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gfxflow.errors import UnsupportedError
from gfxflow.flow.structure.body import function_body
from gfxflow.symbolic.algebra.formula import parse_formula
from gfxflow.symbolic.algebra.tables import MAX_INPUTS, Lifter, TruthTable
from gfxflow.symbolic.algebra.terms import Term, Terms, row_inputs
from gfxflow.symbolic.evaluation.outcome import Subject
from gfxflow.symbolic.lifting import BitwiseFunction, BlockRun, LiftedResult
from gfxflow.symbolic.slices import Slicer, SliceStep


class Chain(NamedTuple):
    """A bitwise result, in a block whose steps are at ``addresses``."""

    result: LiftedResult
    addresses: Sequence[int]

    @property
    def address(self) -> int:
        return self.addresses[self.result.step]

    @property
    def function(self) -> BitwiseFunction:
        function = self.result.function
        return function if isinstance(function, BitwiseFunction) else function()

    @property
    def inputs(self) -> dict[str, str]:
        """What each letter stands for."""
        return {
            letter: text if step is None else f"{text}@{self.addresses[step]:#x}"
            for letter, text, step in self.function.inputs
        }


def find_chains(subject: Subject) -> list[Chain]:
    """Return a chain for every reachable bitwise instruction, by address.

    A chain goes through copies and spills, and starts at its block's start at the earliest.
    """
    return next(chains_of([subject], only_last=False))


def chains_of(subjects: Sequence[Subject], *, only_last: bool) -> Iterator[list[Chain]]:
    """Yield the chains of some functions of one object. Blocks that do the same are run once."""
    bodies = [list(_blocks(subject)) for subject in subjects]
    edges = [edge for body in bodies for start, stop, _ in body for edge in (start, stop)]
    if not edges:
        yield from ([] for _ in subjects)
        return
    layout = subjects[0].layout
    slicer = Slicer(layout, min(edges), max(edges))
    by_block: dict[object, tuple[list[int], list[LiftedResult]]] = {}
    by_slice: dict[object, list[LiftedResult]] = {}

    def lift(subject: Subject, steps: list[SliceStep], entry: range | None) -> list[LiftedResult]:
        if not steps:
            return []
        if (key := (entry, subject.wave_size, *steps)) not in by_slice:
            run = BlockRun(subject, steps, at_entry=entry is not None)
            by_slice[key] = run.results(only_last=only_last)
        return by_slice[key]

    for subject, body in zip(subjects, bodies, strict=True):
        chains: list[Chain] = []
        for start, stop, at_entry in body:
            if block := slicer.trimmed(start, stop):
                entry = block if at_entry else None  # what a function's entry holds is its own
                if (key := (entry, slicer.key(subject, block))) not in by_block:
                    steps = slicer.slice(subject, block)
                    by_block[key] = list(steps), lift(subject, list(steps.values()), entry)
                offsets, results = by_block[key]
                if results:
                    addresses = layout.code.address[start:stop][offsets].tolist()
                    chains += [Chain(result, addresses) for result in results]
        yield chains


def _blocks(subject: Subject) -> Iterator[tuple[int, int, bool]]:
    """Yield each reachable block's start and stop, and whether only the entry leads there."""
    body = function_body(subject.layout, subject.function)
    reentered = {successor for block in body.blocks.values() for successor in block.successors}
    for number, block in sorted(body.blocks.items()):
        at_entry = number in body.roots and number not in reentered
        is_own = subject.kernel is not None or block.start == subject.function.start
        yield block.start, block.stop, at_entry and is_own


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
    own = TruthTable(tuple(variables.values()), chain.function.rows)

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
