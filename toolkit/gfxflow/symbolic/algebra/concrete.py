"""Terms evaluated on chosen inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gfxflow.symbolic.algebra.terms import Term, TermOp, apply_table

ADDRESSES = 2**64


class TermValues:
    """The values of some terms, given in the order of ``parts_of``.

    ``choose`` gives a value to each input, and to each load of bytes that no other load has read.
    """

    def __init__(self, parts: Sequence[Term], choose: Callable[[Term], int]) -> None:
        self.values: dict[Term, int] = {}
        self.memory: dict[int, int] = {}
        self._choose = choose
        for term in parts:
            self.values[term] = self._value(term, [self.values[arg] for arg in term.args])

    def _value(self, term: Term, args: list[int]) -> int:
        match term.op:
            case TermOp.CONSTANT:
                return term.least
            case TermOp.INPUT:
                return self._choose(term)
            case TermOp.SUM:
                constant: int = term.value[0]
                return constant + sum(map(int.__mul__, term.value[1], args))
            case TermOp.PRODUCT:
                return args[0] * args[1]
            case TermOp.SHIFT:
                return args[0] >> int(term.value)
            case TermOp.LOW:
                return args[0] & (1 << int(term.value)) - 1
            case TermOp.POWER:
                return 1 << args[0]
            case TermOp.SHIFT_BY:
                return args[0] >> args[1]
            case TermOp.TABLE:
                return int(apply_table(term.value, args))
            case TermOp.SELECT:
                return args[1] if args[0] else args[2]
            case TermOp.IS_ZERO:
                return int(args[0] == 0)
            case TermOp.IS_NEGATIVE:
                return int(args[0] < 0)
            case TermOp.LOAD:
                fresh = self._choose(term).to_bytes(term.value, "little")
                found = [
                    self.memory.setdefault((args[0] + offset) % ADDRESSES, byte)
                    for offset, byte in enumerate(fresh)
                ]
                return int.from_bytes(bytes(found), "little")
        raise ValueError(f"{term.op} has no value")
