"""The registers and memory of one work-item, as terms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from gfxflow.isa.instruction import Operand
from gfxflow.machine.registers import EXEC_LO, SCC, VGPR0, VGPR_BANK_SIZE, VGPR_COUNT, register_name
from gfxflow.machine.traits import PROCESSORS
from gfxflow.semantics.modes import Mode, Setting
from gfxflow.symbolic.algebra.normal import Normalizer
from gfxflow.symbolic.algebra.terms import WORD, Op, Term, Terms, Trait
from gfxflow.symbolic.evaluation.entry import POINTER, PRIVATE_BASE, Arguments, private_base
from gfxflow.symbolic.evaluation.lanes import Masks, without_lanes
from gfxflow.symbolic.evaluation.memory import GlobalMemory, Stack
from gfxflow.symbolic.evaluation.semantics import LOGIC

FLAT_SCRATCH_BASE = "src_flat_scratch_base_lo"


class State:
    """Registers that have not been written hold what ``initial`` gives for them.

    ``active`` is whether this lane runs at the start: 1, or an unknown bit in mid-function.
    """

    def __init__(
        self, normal: Normalizer, wave_size: int, initial: Callable[[int], Term], active: Term
    ) -> None:
        self.terms: Terms = active.terms
        self.normal, self.wave_size, self._initial = normal, wave_size, initial
        self.masks = Masks(self.terms, normal)
        self.stack = Stack(self.terms, normal)
        self.memory = GlobalMemory(self.terms, normal)
        self.arguments: Arguments | None = None
        self.version = (0, 0, 0)
        self.any_frame = active.constant is None
        self.float_mode: tuple[object, ...] = ()
        self.mode = Mode()
        self.assumptions: list[str] = []
        self._entry_exec = self.masks.ballot(active, wave_size // 32)
        self.registers: dict[int, Term] = dict(enumerate(self._entry_exec, EXEC_LO))

    @property
    def setting(self) -> Setting:
        return Setting(PROCESSORS["gfx1250"].traits, self.wave_size, self.mode)

    def get(self, register: int) -> Term:
        if register not in self.registers:
            self.registers[register] = self._initial(register)
        return self.registers[register]

    @property
    def exec(self) -> list[Term]:
        return [self.get(EXEC_LO + half) for half in range(self.wave_size // 32)]

    @property
    def active(self) -> Term:
        return self.masks.bit(self.exec)

    @property
    def is_gfx125(self) -> bool:
        return self.version >= (12, 5, 0)

    def runs_entry_lanes(self) -> bool:
        pairs = zip(self.exec, self._entry_exec, strict=True)
        return all(self.normal(now) is self.normal(then) for now, then in pairs)

    def forget_memory(self) -> None:
        """Go on past an instruction that may have stored anywhere."""
        self.stack.forget()
        self.memory.is_known = False

    def numbers(self, operand: Operand) -> range:
        """Return the registers that an operand names under the current VGPR banks."""
        if operand.register is None:
            return range(0)
        first = operand.register
        if operand.bank_shift is not None and VGPR0 <= first < VGPR0 + VGPR_COUNT:
            first += (self.mode.value >> operand.bank_shift & 3) * VGPR_BANK_SIZE
        return range(first, first + operand.count)

    def words(self, operand: Operand) -> list[Term]:
        """Return an operand's 32-bit words, as an instruction that runs in this lane reads them."""
        if operand.register is not None:
            return [self.while_active(self.get(register)) for register in self.numbers(operand)]
        if operand.value is not None:
            return split(self.terms.of(operand.value), operand.count)
        if operand.count == 2 and operand.name == PRIVATE_BASE:
            return [self.terms.of(0), private_base(self.terms)]
        if operand.count == 2 and operand.name == FLAT_SCRATCH_BASE:
            return split(self.terms.input(FLAT_SCRATCH_BASE, POINTER, Trait.PRIVATE), 2)
        return [
            self.terms.unknown(operand.name or "a hardware value") for _ in range(operand.count)
        ]

    def value(self, operand: Operand) -> Term:
        return join(self.words(operand))

    def while_active(self, value: Term) -> Term:
        """Drop the alternative of a masked write that was made under the present exec."""
        return value.args[1] if value.op is Op.SELECT and value.args[0] is self.active else value

    def masked(self, value: Term, old: Callable[[], Term]) -> Term:
        """Return what a vector register or stack slot holds after a write that obeys exec."""
        if value.op is Op.LANES and all(word.constant == WORD for word in self.exec):
            return value
        value, active = without_lanes(value), self.active
        return value if active.constant == 1 else active.select(value, without_lanes(old()))

    def assign(self, operand: Operand, words: Sequence[Term]) -> dict[int, Term]:
        """Return the new contents of a destination."""
        return {
            register: self.masked(word, partial(self.get, register)) if register >= VGPR0 else word
            for register, word in zip(self.numbers(operand), words, strict=False)
        }


def with_half(old: Term, value: Term, *, high: bool) -> Term:
    """Return a word, one half of which is replaced by the low half of a value."""
    mask, placed = (0xFFFF0000, (value << 16).low()) if high else (0xFFFF, value)
    return old.terms.table(LOGIC["bfi"], [old.terms.of(mask), placed, old])


def join(words: Sequence[Term]) -> Term:
    """Return the value that some words make, the lowest first."""
    return words[0].terms.sum(0, [(1 << 32 * n, word) for n, word in enumerate(words)])


def split(value: Term, count: int) -> list[Term]:
    """Return the low ``count`` words of a value."""
    return [(value >> 32 * n).low() for n in range(count)]


def register_input(terms: Terms, register: int) -> Term:
    traits = Trait.VARYING if register >= VGPR0 else Trait.NONE
    return terms.input(register_name(register), 1 if register == SCC else WORD, traits)
