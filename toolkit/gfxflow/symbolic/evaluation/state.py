"""The registers and memory of one work-item, as terms."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from gfxflow.machine.registers import EXEC_HI, EXEC_LO, SCC, VGPR0, register_name
from gfxflow.machine.traits import Traits
from gfxflow.symbolic.algebra.normal import Normalizer
from gfxflow.symbolic.algebra.terms import WORD, Term, TermOp, Terms, Trait
from gfxflow.symbolic.evaluation.entry import Arguments
from gfxflow.symbolic.evaluation.lanes import Masks, without_lanes
from gfxflow.symbolic.evaluation.memory import Stack, StoreHistory


class State:
    """Registers that have not been written hold what ``initial`` gives for them.

    ``active`` is whether this lane runs at the start: 1, or an unknown bit in mid-function.
    """

    def __init__(
        self,
        normal: Normalizer,
        traits: Traits,
        wave_size: int,
        initial: Callable[[int], Term],
        active: Term,
    ) -> None:
        self.terms: Terms = active.terms
        self.normal, self.traits, self.wave_size, self._initial = normal, traits, wave_size, initial
        self.is_from_entry = active.constant is not None
        self.masks = Masks(self.terms, normal, thorough=self.is_from_entry)
        self.stack = Stack(self.terms, normal)
        self.memory = StoreHistory(self.terms, normal)
        self.arguments: Arguments | None = None
        self.float_mode: tuple[object, ...] = ()
        self.assumptions: list[str] = []
        self.scalar_pointers: dict[tuple[Term, int], None] = {}
        """What scalar loads went through that may have low bits, with the alignment of each."""
        self.trusts_alignment = False
        """Whether those are taken to have none."""
        self._entry_exec = self.masks.ballot(active, wave_size // 32)
        self._registers: dict[int, Term] = dict(enumerate(self._entry_exec, EXEC_LO))
        self._active: Term | None = active

    def get(self, register: int) -> Term:
        if (value := self._registers.get(register)) is None:
            value = self._registers[register] = self._initial(register)
        return value

    def read(self, register: int) -> Term:
        """Return a register as an instruction that runs in this lane sees it."""
        return self.while_active(self.get(register))

    def write(self, registers: Mapping[int, Term]) -> None:
        self._registers.update(registers)
        if EXEC_LO in registers or EXEC_HI in registers:
            self._active = None

    @property
    def exec(self) -> list[Term]:
        return [self.get(EXEC_LO + half) for half in range(self.wave_size // 32)]

    @property
    def active(self) -> Term:
        if self._active is None:
            self._active = self.masks.bit(self.exec)
        return self._active

    def runs_entry_lanes(self) -> bool:
        pairs = zip(self.exec, self._entry_exec, strict=True)
        return all(self.normal(now) is self.normal(then) for now, then in pairs)

    def forget_memory(self) -> None:
        """Go on past an instruction that may have stored anywhere."""
        self.stack.forget()
        self.memory.is_known = False

    def while_active(self, value: Term) -> Term:
        """Drop the alternative of a masked write that was made under the present exec."""
        return (
            value.args[1] if value.op is TermOp.SELECT and value.args[0] is self.active else value
        )

    def masked(self, value: Term, old: Term) -> Term:
        """Return what a vector register or stack slot holds after a write that obeys exec."""
        if value.op is TermOp.LANES and all(word.constant == WORD for word in self.exec):
            return value
        value, active = without_lanes(value), self.active
        return value if active.constant == 1 else active.select(value, without_lanes(old))


def join(words: Sequence[Term]) -> Term:
    """Return the value that some words make, the lowest first."""
    if len(words) == 1:
        return words[0]
    return words[0].terms.sum(0, [(1 << 32 * n, word) for n, word in enumerate(words)])


def split(value: Term, count: int) -> list[Term]:
    """Return the low ``count`` words of a value."""
    return [value.low(), *[(value >> 32 * n).low() for n in range(1, count)]]


def register_input(terms: Terms, register: int) -> Term:
    traits = Trait.VARYING if register >= VGPR0 else Trait.NONE
    return terms.input(register_name(register), 1 if register == SCC else WORD, traits)
