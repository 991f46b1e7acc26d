"""Answers that carry over from one procedure to another.

The functions of a library save their links and stack pointers in a few ways only. An equation
learns about a procedure from the procedure's queries, the instructions that those lead to, and
equations about its callees. Where all of these answer as they did for another procedure, the
result is the same too, and checking that is far cheaper than working it out again.

For each question the queries form a decision tree. A path is added by solving the question once
more, apart, for a stand-in that notes each query and refuses anything else, such as a load from
the object's data or the report of an escape.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeAlias, TypeVar

from gfxflow.proof.marks import MarkSet
from gfxflow.proof.paths import ENTRY
from gfxflow.proof.procedures import Procedure, Way
from gfxflow.proof.solver import Key, Node, Rows, Solver, Steps
from gfxflow.proof.values import Carry, Deferred, High, Low, Unknown

if TYPE_CHECKING:
    from gfxflow.isa.instruction import Instruction

_T = TypeVar("_T")
Equation: TypeAlias = Callable[..., Steps[Iterable[_T]]]

MIN_MISSES = 4
"""How often a question must be worked out, after the same answers, before that is recorded."""
_MAX_EVALUATIONS = 2000
_MAX_ROWS = 16


class _Query(NamedTuple):
    """A procedure's method or an equation about a callee. Places are given by number."""

    function: Callable[..., Any]
    is_equation: bool
    place: int | None
    arguments: tuple[Any, ...]
    also: tuple[int, ...] = ()


class _Result(NamedTuple):
    rows: tuple[Any, ...]
    assumptions: int
    """Apart from those that the queries' answers bring with them."""


class _Fork:
    """``step`` is None where no path has been recorded yet."""

    __slots__ = ("branches", "misses", "step")

    def __init__(self) -> None:
        self.step: _Query | _Result | None = None
        self.branches: dict[Hashable, _Fork] = defaultdict(_Fork)
        self.misses = 0


Precedents: TypeAlias = dict[Hashable, _Fork]


class _Places(list[Any]):
    """The instructions and callees that queries have led to, in the order of their appearance."""

    def described(self, found: Iterable[Any], at: Callable[[int], Instruction]) -> Hashable:
        """Return an answer in terms that hold for any procedure, and note its new places."""
        terms: list[Hashable] = []
        for place in found:
            if place is None or type(place) is Way:
                terms.append(place)
            elif place in self:
                terms.append(self.index(place))
            else:
                self.append(place)
                terms.append(at(place) if type(place) is int else (place.link,))
        return tuple(terms)


def shared(
    equation: Equation[_T], procedure: Procedure, index: int, *question: Hashable
) -> Steps[Iterable[_T]]:
    """Evaluate an equation about an instruction or `ENTRY`. Its rows must name no instruction."""
    analysis = procedure.analysis
    solver, at = analysis.solver, analysis.code.at
    # What is evaluated again may be growing, which only the equation itself can bound.
    if solver.current.rank or analysis.tracing or analysis.image.opaque:
        return (yield from equation(procedure, index, *question))
    case = (equation, procedure.link, None if index == ENTRY else at(index), question)
    root = fork = analysis.precedents.get(case) or analysis.precedents.setdefault(case, _Fork())
    places = _Places((ENTRY, index))
    while type(step := fork.step) is _Query:
        function, is_equation, place, arguments, also = step
        if place is None:
            answer = places.described(function(procedure, *arguments), at)
        elif is_equation:
            answer = tuple((yield (function, places[place], *arguments)))
        else:
            if also:
                arguments += (sorted([places[number] for number in also]),)
            answer = places.described(function(procedure, places[place], *arguments), at)
        fork = fork.branches[answer]
    if type(step) is _Result:
        solver.assumed |= step.assumptions
        return step.rows
    rows = yield from equation(procedure, index, *question)
    fork.misses += 1
    # Attempts thin out, since some questions can never be recorded.
    if fork.misses >= MIN_MISSES and fork.misses.bit_count() == 1:
        _record(root, equation, procedure, index, question)
    return rows


class _Peculiar(Exception):
    """An answer rests on something that queries do not show."""


def _record(
    fork: _Fork, equation: Equation[Any], procedure: Procedure, index: int, question: Key
) -> None:
    witness = _Witness(procedure, index)
    try:
        node = witness.solver.solve((equation, witness, index, *question))
    except _Peculiar:
        return
    if not _is_portable(tuple(node.rows)):
        return
    for query, answer in witness.answers.items():
        if fork.step not in (None, query):
            return
        fork.step = query
        fork = fork.branches[answer]
    fork.step = fork.step or _Result(tuple(node.rows), node.assumptions)


def _is_portable(value: object) -> bool:
    """Whether a value is free of addresses, and of instructions to blame."""
    if type(value) in (Low, High, Carry, Unknown) or (
        type(value) is Deferred and value.op == "load"
    ):
        return False
    return not isinstance(value, tuple) or all(map(_is_portable, value))


class _Only:
    """An object's stand-in, with some of its attributes. Any other is peculiar."""

    def __init__(self, original: object, names: str, **others: object) -> None:
        vars(self).update({name: getattr(original, name) for name in names.split()}, **others)

    def __getattr__(self, name: str) -> NoReturn:
        raise _Peculiar(name)


class _Witness(_Only):
    """A procedure's stand-in, with a solver of its own, which notes all that it is asked."""

    def __init__(self, procedure: Procedure, index: int) -> None:
        real = procedure.analysis
        self.answers: dict[_Query, Hashable] = {}
        self.solver = Solver(self._widen, _MAX_ROWS)
        self.solver.nodes = _Nodes(self)
        self._procedure, self._places = procedure, _Places((ENTRY, index))
        # Without the data, addresses cannot be told apart, so they may be handed out.
        analysis = _Only(
            real,
            "effects has_banks has_indexing is_exhausted mask_halves tracing wave_size",
            solver=self.solver,
            admits=lambda *_: True,
            code=_Only(real.code, "at"),
            image=_Only(real.image, "opaque target"),
            marks=_Only(real.marks, "stack_writes touching writing"),
            memory=_Only(real.memory, "has_pointers"),
            paths=_Only(real.paths, "address address_after control"),
        )
        super().__init__(procedure, "entry link", analysis=analysis)

    def _widen(self, node: Node, gained: Rows) -> Rows:
        if len(node.rows) + len(gained) > _MAX_ROWS:
            raise _Peculiar
        return gained

    def _note(self, query: _Query, found: Iterable[_T]) -> Sequence[_T]:
        found = tuple(found)
        if query not in self.answers:
            self.answers[query] = self._places.described(found, self._procedure.analysis.code.at)
        return found

    def _ask(self, method: Callable[..., Iterable[_T]], index: int, *more: Any) -> Sequence[_T]:
        query = _Query(method, False, self._places.index(index), more)
        return self._note(query, method(self._procedure, index, *more))

    def walk_back(
        self,
        point: int,
        marks: MarkSet,
        also: Sequence[int] = (),
        idle: Rows | None = None,
        rest: object = None,
    ) -> Sequence[int]:
        if idle is not None:
            raise _Peculiar
        number = self._places.index
        query = _Query(Procedure.walk_back, False, number(point), (marks,), (*map(number, also),))
        return self._note(query, self._procedure.walk_back(point, marks, also))

    def walk_on(self, origin: int, marks: MarkSet, covered: object = None) -> Sequence[int]:
        if covered is not None:
            raise _Peculiar
        return self._ask(Procedure.walk_on, origin, marks)

    def callees(self, call: int) -> Sequence[Procedure | None]:
        return self._ask(Procedure.callees, call)

    def returning_callees(self, call: int) -> Sequence[Procedure | None]:
        return self._ask(Procedure.returning_callees, call)

    def ways_out(self, jump: int) -> Sequence[Way]:
        return self._ask(Procedure.ways_out, jump)

    def marked(self, marks: MarkSet) -> Sequence[int]:
        query = _Query(Procedure.marked, False, None, (marks,))
        return self._note(query, self._procedure.marked(marks))

    def calls(self) -> Sequence[int]:
        return self._note(_Query(Procedure.calls, False, None, ()), self._procedure.calls())

    def exit_jumps(self) -> Sequence[int]:
        query = _Query(Procedure.exit_jumps, False, None, ())
        return self._note(query, self._procedure.exit_jumps())

    def about_callee(self, key: Key) -> Node:
        """Return a callee's answer as the real solver has it, less its assumptions."""
        equation, callee, *question = key
        solved = self._procedure.analysis.solver.nodes.get(key)
        if solved is None or not _is_portable(tuple(question)):
            raise _Peculiar
        query = _Query(equation, True, self._places.index(callee), tuple(question))
        self.answers[query] = tuple(solved.rows)
        node = Node()
        node.rows = solved.rows
        return node


class _Nodes(dict[Key, Node]):
    """A witness's equations. Those about callees are not solved again."""

    def __init__(self, witness: _Witness) -> None:
        self._witness = witness

    def get(self, key: Key, _: object = None, /) -> Node | None:  # type: ignore[override]
        witness = self._witness
        if witness.solver.evaluations + len(self) > _MAX_EVALUATIONS:
            raise _Peculiar
        return super().get(key) if key[1] is witness else witness.about_callee(key)
