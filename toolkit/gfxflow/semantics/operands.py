"""An instruction's operands as expressions and places, with modifiers and banks applied."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeAlias

from gfxflow.isa.instruction import Instruction
from gfxflow.isa.modifiers import SDWA, Selector, Unused
from gfxflow.machine.registers import EXEC_LO, SCC, VCC_LO, VGPR0
from gfxflow.semantics.assignments import Assignment, LaneMask, Registers
from gfxflow.semantics.expressions import Expr, Op, constant, read, unknown
from gfxflow.semantics.footprint import banked
from gfxflow.semantics.modes import Setting

SOURCES = ("src0", "src1", "src2")
_APERTURES = ("src_private_", "src_shared_", "src_flat_scratch_")
_SIGN = 1 << 31


class NoRule(Exception):
    """The instruction's rule does not cover these operands or modifiers."""


class Operands:
    """Every register must be known: the bank is, and nothing is indexed.

    A rule that leaves a modifier in ``unapplied`` does not hold.
    """

    def __init__(self, instruction: Instruction, setting: Setting) -> None:
        self.instruction, self.setting = instruction, setting
        self.unapplied = set(instruction.modifiers)

    def __contains__(self, role: str) -> bool:
        return role in self.instruction.operands

    def modifier(self, name: str, default: int = 0) -> int:
        """Return a modifier's value, to a caller that applies it."""
        self.unapplied.discard(name)
        return self.instruction.modifiers.get(name, default)

    def register(self, role: str) -> int | None:
        operand = self.instruction.operands[role]
        if operand.register is None:
            return None
        first, *others = banked(operand.register, operand.bank_shift, self.setting.mode)
        if others:
            raise NoRule
        return first

    def width(self, role: str) -> int:
        return 32 * self.instruction.operands[role].count

    def whole(self, role: str) -> Expr:
        """Return an operand with no modifier applied."""
        operand = self.instruction.operands[role]
        if (register := self.register(role)) is not None:
            return read(register, operand.count)
        if operand.value is not None:
            return constant(operand.value, 32 * operand.count)
        if operand.name and operand.name.startswith(_APERTURES):
            return Expr(Op.HARDWARE, 32 * operand.count, (), operand.name)
        return unknown(32 * operand.count)

    def immediate(self) -> Expr:
        return self.whole("imm").bits(0, 16)

    def sources(self) -> list[Expr]:
        """Return the integer sources: under SDWA, the part that each selects."""
        found = [self.whole(role) for role in SOURCES if role in self]
        if self.modifier("sdwa"):
            for n, source in enumerate(found[:2]):
                bits = Selector(self.modifier(f"src{n}_sel", Selector.DWORD)).bits
                part = source.bits(bits.start, len(bits))
                found[n] = part.sext(32) if self.modifier("sext") >> n & 1 else part.zext(32)
        return found

    def half_sources(self) -> list[Expr]:
        """Return the 16-bit sources. ``op_sel`` picks the upper half of an SGPR too."""
        found, picked = [], self.modifier("op_sel")
        for n, role in enumerate(filter(self.__contains__, SOURCES)):
            operand = self.instruction.operands[role]
            half = picked >> n & 1 if operand.half is None else operand.half
            if half and operand.register is None:
                raise NoRule  # what a constant has there depends on its kind and the target
            found.append(self.whole(role).bits(16 * half, 16))
        return found

    def with_sign(self, source: Expr, position: int) -> Expr:
        """Apply ``abs`` and ``neg`` to a 32-bit source, as bits."""
        if self.modifier("abs") >> position & 1:
            source &= ~_SIGN
        return source ^ _SIGN if self.modifier("neg") >> position & 1 else source

    def mask_bit(self, role: str) -> Expr:
        """Return this lane's bit of a mask, which is VCC where dual issue does not name it."""
        return Expr(Op.MASK_BIT, 1, (self.whole(role) if role in self else read(VCC_LO),))

    def write(self, value: Expr, role: str = "dst") -> list[Assignment]:
        """Assign a destination. A write to ``null`` is none."""
        if (first := self.register(role)) is None:
            return []
        if value.width == 16:
            value = self._in_half(value, role)
        elif not SDWA.isdisjoint(self.instruction.modifiers):
            value = self._in_selection(value, role)
        return [Assignment(Registers(first, value.width // 32), value, masked=first >= VGPR0)]

    def write_mask(self, bit: Expr, role: str) -> list[Assignment]:
        first = self.register(role) if role in self else None
        if first is None:
            return []
        return [Assignment(LaneMask(first, self.width(role) // 32), bit, masked=True)]

    def write_exec(self, bit: Expr) -> list[Assignment]:
        """Where the wave size is unknown, so is what becomes of the upper word."""
        words = 2 if self.setting.wave_size == 64 else 1
        return [Assignment(LaneMask(EXEC_LO, words), bit, masked=True)]

    def _in_half(self, value: Expr, role: str) -> Expr:
        half = self.instruction.operands[role].half
        if half is None and self.instruction.modifiers.get("op_sel"):
            raise NoRule
        # Whether the upper half survives an operation that names no half depends on the target.
        return (unknown() if half is None else self.whole(role)).with_bits(16 * (half or 0), value)

    def _in_selection(self, value: Expr, role: str) -> Expr:
        bits = Selector(self.modifier("dst_sel", Selector.DWORD)).bits
        unused = self.modifier("dst_unused")
        if len(bits) == 32:
            return value
        part = value.bits(0, len(bits))
        if unused == Unused.UNUSED_PRESERVE:
            return self.whole(role).with_bits(bits.start, part)
        return (part.sext(32) if unused == Unused.UNUSED_SEXT else part.zext(32)) << bits.start


Rule: TypeAlias = Callable[[Operands], list[Assignment]]
Function: TypeAlias = Callable[..., Expr]


def set_scc(bit: Expr) -> Assignment:
    return Assignment(Registers(SCC), bit)


def computing(function: Function) -> Rule:
    """Return the rule of an operation whose destination is a function of its integer sources."""
    return lambda o: o.write(function(*o.sources()))


def rules_of(make: Callable[[Function], Rule], functions: dict[str, Function]) -> dict[str, Rule]:
    """Make a rule of each function, for each of the names in its key."""
    return {op: make(function) for ops, function in functions.items() for op in ops.split()}


def for_each(ops: Iterable[str], rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(ops, rule)
