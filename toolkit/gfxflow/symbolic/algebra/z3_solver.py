"""Terms put to the Z3 solver, where the ``solver`` extra is installed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from gfxflow.errors import missing_extra
from gfxflow.symbolic.algebra.terms import Term, TermOp, apply_table, parts_of

EFFORT = 2_000_000
"""Z3's resource limit for one question. Unlike a timeout, it gives every run the same answer."""
MAX_TERMS = 3000
_ARGUMENT_BITS = 66


class SolverGaveUp(Exception):
    """The solver is missing, or ran into its limit."""


def find_inequality(
    pairs: Sequence[tuple[Term, Term]], pinned: Mapping[Term, int]
) -> dict[Term, int] | None:
    """Return values of the inputs and loads that make some pair unequal; ``None`` if none do."""
    if find_spec("z3") is None:
        raise SolverGaveUp(str(missing_extra("a proof of this", "solver")))
    import z3

    parts = parts_of([*(term for pair in pairs for term in pair), *pinned])
    if len(parts) > MAX_TERMS:
        raise SolverGaveUp("it is too large for the solver")
    translation = _Translation(z3, parts)
    solver = z3.Solver(ctx=translation.context)
    solver.set("rlimit", EFFORT)
    vectors = translation.vectors
    free = [part for part in parts if part.op in (TermOp.INPUT, TermOp.LOAD)]
    solver.add(*(z3.ULE(vectors[part], part.most) for part in free))
    solver.add(*(vectors[part] == value for part, value in pinned.items()))
    solver.add(z3.Or(*(translation.differ(*pair) for pair in pairs), translation.context))
    answer = solver.check()
    if answer == z3.unsat:
        return None
    if answer != z3.sat:
        raise SolverGaveUp("the solver ran into its limit")
    model = solver.model()
    return {part: model.eval(vectors[part], model_completion=True).as_long() for part in free}


def _width(term: Term) -> int:
    return max(term.least.bit_length(), term.most.bit_length()) + 1


class _Translation:
    """Each term as a signed bit vector that is just wide enough for its bounds."""

    def __init__(self, z3: Any, parts: Sequence[Term]) -> None:
        self._z3, self.context = z3, z3.Context()
        self._functions: dict[object, Any] = {}
        self.vectors: dict[Term, Any] = {}
        for term in parts:
            self.vectors[term] = self._fit(self._vector(term), _width(term))

    def differ(self, left: Term, right: Term) -> Any:
        width = max(_width(left), _width(right))
        return self._at(left, width) != self._at(right, width)

    def _fit(self, vector: Any, width: int) -> Any:
        extra = width - vector.size()
        if extra < 0:
            return self._z3.Extract(width - 1, 0, vector)
        return self._z3.SignExt(extra, vector) if extra else vector

    def _at(self, term: Term, width: int) -> Any:
        return self._fit(self.vectors[term], width)

    def _number(self, value: int, width: int) -> Any:
        return self._z3.BitVecVal(value, width, self.context)

    def _call(self, name: object, args: Sequence[Any], width: int) -> Any:
        key = name, len(args)
        if key not in self._functions:
            sorts = [*(arg.sort() for arg in args), self._z3.BitVecSort(width, self.context)]
            self._functions[key] = self._z3.Function(f"f{len(self._functions)}", *sorts)
        return self._functions[key](*args)

    def _vector(self, term: Term) -> Any:
        z3, args, width = self._z3, term.args, _width(term)
        widest = max([width, *map(_width, args)])
        match term.op:
            case TermOp.CONSTANT:
                return self._number(term.least, width)
            case TermOp.INPUT | TermOp.UNKNOWN | TermOp.BALLOT | TermOp.LANES:
                return z3.BitVec(f"x{term.number}", width, self.context)
            case TermOp.SUM:
                total = self._number(term.value[0], width)
                for factor, arg in zip(term.value[1], args, strict=True):
                    total += self._at(arg, width) * factor
                return total
            case TermOp.PRODUCT:
                return self._at(args[0], width) * self._at(args[1], width)
            case TermOp.SHIFT:
                return self._at(args[0], widest) >> min(term.value, widest - 1)
            case TermOp.LOW:
                return z3.ZeroExt(1, self._at(args[0], term.value))
            case TermOp.POWER:
                return self._number(1, widest) << self._at(args[0], widest)
            case TermOp.SHIFT_BY:
                return self._at(args[0], widest) >> self._at(args[1], widest)
            case TermOp.TABLE:
                rows = [self._number(row, 32) for row in term.value]
                return z3.ZeroExt(1, apply_table(rows, [self._at(arg, 32) for arg in args]))
            case TermOp.SELECT:
                return z3.If(self.vectors[args[0]] != 0, *(self._at(a, widest) for a in args[1:]))
            case TermOp.IS_ZERO | TermOp.IS_NEGATIVE:
                vector = self.vectors[args[0]]
                holds = vector == 0 if term.op is TermOp.IS_ZERO else vector < 0
                return z3.If(holds, self._number(1, 2), self._number(0, 2))
            case TermOp.LOAD:
                address = self._at(args[0], 64)
                found = [self._call("memory", [address + n], 8) for n in range(term.value)]
                return z3.Concat(self._number(0, 1), *reversed(found))
            case TermOp.APPLY:
                operands = [self._at(arg, _ARGUMENT_BITS) for arg in args]
                return z3.ZeroExt(1, self._call(term.value, operands, width - 1))
