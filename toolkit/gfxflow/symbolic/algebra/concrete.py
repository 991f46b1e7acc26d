"""Terms evaluated on chosen inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gfxflow.symbolic.algebra.terms import Op, Term, apply_table

ADDRESSES = 2**64


class Run:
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
            case Op.CONSTANT:
                return term.least
            case Op.INPUT:
                return self._choose(term)
            case Op.SUM:
                constant: int = term.value[0]
                return constant + sum(map(int.__mul__, term.value[1], args))
            case Op.PRODUCT:
                return args[0] * args[1]
            case Op.SHIFT:
                return args[0] >> int(term.value)
            case Op.LOW:
                return args[0] & (1 << int(term.value)) - 1
            case Op.POWER:
                return 1 << args[0]
            case Op.SHIFT_BY:
                return args[0] >> args[1]
            case Op.TABLE:
                return int(apply_table(term.value, args))
            case Op.SELECT:
                return args[1] if args[0] else args[2]
            case Op.IS_ZERO:
                return int(args[0] == 0)
            case Op.IS_NEGATIVE:
                return int(args[0] < 0)
            case Op.LOAD:
                fresh = self._choose(term).to_bytes(term.value, "little")
                found = [
                    self.memory.setdefault((args[0] + offset) % ADDRESSES, byte)
                    for offset, byte in enumerate(fresh)
                ]
                return int.from_bytes(bytes(found), "little")
        raise ValueError(f"{term.op} has no value")
