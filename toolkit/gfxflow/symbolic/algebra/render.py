"""Terms as text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from string import ascii_lowercase

from gfxflow.symbolic.algebra.formula import simplest_formula
from gfxflow.symbolic.algebra.normal import summands
from gfxflow.symbolic.algebra.tables import Lifter
from gfxflow.symbolic.algebra.terms import Term, TermOp

_MAX_DEPTH = 8
_MAX_TERMS = 200
_ELLIPSIS = "..."
_VGPR = re.compile(r"v(\d+)")
_INFIX = {TermOp.PRODUCT: "{} * {}", TermOp.SHIFT_BY: "{} >> {}", TermOp.POWER: "1 << {}"}
_INFIX |= {TermOp.SELECT: "{} ? {} : {}", TermOp.IS_ZERO: "{} == 0", TermOp.IS_NEGATIVE: "{} < 0"}


@lru_cache(maxsize=1024)
def natural_order(text: str) -> tuple[tuple[str, int], ...]:
    """Return a sort key under which v2 comes before v10."""
    pairs = re.findall(r"(\D*)(?:(0x[0-9a-f]+|\d+)|$)", text)
    return tuple((word, int(number or "0", 16 if "x" in number else 10)) for word, number in pairs)


def assign_letters(descriptions: Iterable[str], *, by_register: bool = True) -> dict[str, str]:
    """Return a letter for each input, in order. ``by_register`` makes v2 c, even without v1."""
    ordered = sorted(set(descriptions), key=natural_order)
    numbers = [int(match[1]) for text in ordered if (match := _VGPR.fullmatch(text))]
    if not by_register or len(numbers) < len(ordered) or max(numbers, default=0) >= 26:
        numbers = list(range(len(ordered)))
    return {
        text: ascii_lowercase[number] if number < len(ascii_lowercase) else f"x{number}"
        for text, number in zip(ordered, numbers, strict=True)
    }


def render(term: Term, names: Mapping[Term, str] | None = None, lift: Lifter | None = None) -> str:
    """Return a term in C-like notation, with each bitwise chain as its simplest formula.

    Terms with parts in common can share the work in one ``lift``, which names constants.
    """
    return _Renderer(names or {}, lift or Lifter(named_constants=True)).text(term, 0, nested=False)


def render_address(address: Term) -> str:
    return render(_without_wrap(address))


def _without_wrap(address: Term) -> Term:
    """Leave out of an address the corrections for a 32-bit index that overflows."""

    def is_wrap(factor: int, atom: Term) -> bool:
        is_carry = (
            atom.op is TermOp.SHIFT and atom.value >= 30 and atom.args[0].op is not TermOp.INPUT
        )
        return is_carry and factor % 2**32 == 0

    constant, parts = summands(address)
    return address.terms.sum(constant, [part for part in parts if not is_wrap(*part)])


def number_text(number: int) -> str:
    return str(number) if abs(number) < 10 else hex(number)


class _Renderer:
    def __init__(self, names: Mapping[Term, str], lift: Lifter) -> None:
        self._names, self._lift = names, lift
        self._left = _MAX_TERMS

    def text(self, term: Term, depth: int, nested: bool = True) -> str:
        if term in self._names:
            return self._names[term]
        if term.constant is not None:
            return number_text(term.constant)
        if term.op is TermOp.INPUT:
            return str(term.value)
        self._left -= 1
        if depth > _MAX_DEPTH or self._left < 0:
            return _ELLIPSIS
        if term.op is TermOp.LOAD:
            address = self.text(_without_wrap(term.args[0]), depth + 1, nested=False)
            return f"load{8 * term.value}({address})"
        if (call := self._function_name(term)) is not None:
            args = ", ".join(self.text(arg, depth + 1, nested=False) for arg in term.args)
            return f"{call}({args})"
        text = self._operation(term, depth + 1)
        return f"({text})" if nested and " " in text else text

    def _function_name(self, term: Term) -> str | None:
        match term.op:
            case TermOp.LOW:
                return f"u{term.value}"
            case TermOp.APPLY:
                return str(term.value[0])
            case TermOp.BALLOT | TermOp.LANES | TermOp.UNKNOWN:
                return term.op.name.lower()
        return None

    def _operation(self, term: Term, depth: int) -> str:
        if term.op is TermOp.SUM:
            return self._sum(term, depth)
        if term.op is TermOp.SHIFT:
            return f"{self.text(term.args[0], depth)} >> {term.value}"
        if term.op is not TermOp.TABLE:
            return _INFIX[term.op].format(*(self.text(arg, depth) for arg in term.args))
        table = self._lift(term).reduced()
        texts = {part: self.text(part, depth) for part in table.inputs}
        order = sorted(texts, key=lambda p: (p.constant is not None, natural_order(texts[p])))
        bits = sum((row & 1) << index for index, row in enumerate(table.over(order).rows))
        return simplest_formula(bits, [texts[part] for part in order])

    def _sum(self, term: Term, depth: int) -> str:
        constant, factors = term.value
        parts = [(f, self.text(arg, depth)) for f, arg in zip(factors, term.args, strict=True)]
        # Two registers that hold the halves of a pointer read better as a pair.
        for factor, text in list(parts):
            if factor == 1 and (match := re.fullmatch(r"([sv])(\d+)", text)):
                low = int(match[2])
                if (upper := (1 << 32, f"{match[1]}{low + 1}")) in parts:
                    parts.remove(upper)
                    parts[parts.index((1, text))] = 1, f"{match[1]}[{low}:{low + 1}]"
        parts.sort(key=lambda part: part[0] != 1)
        signed = [
            (factor < 0, text if abs(factor) == 1 else f"{number_text(abs(factor))} * {text}")
            for factor, text in parts
        ]
        signed += [(constant < 0, number_text(abs(constant)))] * bool(constant)
        text = " ".join(f"{'-' if minus else '+'} {each}" for minus, each in signed)
        return text[2:] if text[0] == "+" else "-" + text[2:]
