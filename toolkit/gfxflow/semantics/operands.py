"""An instruction's operands as expressions and places, with modifiers and banks applied."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeAlias

from gfxflow.isa.instruction import AccessKind, Instruction
from gfxflow.isa.modifiers import SDWA, Selector, Unused
from gfxflow.machine.operations import Unit, unit_of
from gfxflow.machine.registers import EXEC_LO, SCC, VCC_LO, VGPR0
from gfxflow.semantics.assignments import Assignment, LaneMask, Registers
from gfxflow.semantics.dpp import LaneShuffle, lane_shuffle
from gfxflow.semantics.expressions import Expr, Op, constant, read, unknown
from gfxflow.semantics.floats import FloatFormat, FloatFunction, Floats
from gfxflow.semantics.footprint import banked
from gfxflow.semantics.modes import INDEX_BITS, INDEX_SHIFT, INDEXED_ROLES, Setting

SOURCES = ("src0", "src1", "src2")
Kind: TypeAlias = FloatFormat | int
"""What an operand is read as: a float, or an integer of this width."""

_APERTURES = ("src_private_", "src_shared_", "src_flat_scratch_")
_EMPTY_MASKS = {"src_vccz": VCC_LO, "src_execz": EXEC_LO}
_OUTPUT_EXPONENTS = (0, 1, 2, -1)


class NoRule(Exception):
    """The instruction's rule does not cover these operands or modifiers."""


def width_of(kind: Kind) -> int:
    return kind if isinstance(kind, int) else kind.width


class Operands:
    """Every register must be known: the bank is, and so is any index.

    A rule that leaves a modifier in ``unapplied`` does not hold.
    """

    def __init__(self, instruction: Instruction, setting: Setting) -> None:
        self.instruction, self.setting = instruction, setting
        self.unapplied = set(instruction.modifiers)
        self._shuffle: LaneShuffle | None = None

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
        is_indexing = self.setting.mode.value & INDEX_BITS
        return first + self._index(role) if is_indexing and first >= VGPR0 else first

    def width(self, role: str) -> int:
        return 32 * self.instruction.operands[role].count

    def whole(self, role: str) -> Expr:
        """Return an operand with no modifier applied."""
        operand = self.instruction.operands[role]
        width, name = 32 * operand.count, operand.name or ""
        if (register := self.register(role)) is not None:
            return read(register, operand.count)
        if operand.value is not None:
            return constant(operand.value, width)
        if name.startswith(_APERTURES):
            return Expr(Op.HARDWARE, width, (), name)
        if name in _EMPTY_MASKS and self.setting.wave_size:
            return self.wave_mask(_EMPTY_MASKS[name]).eq(0).zext(width)
        return read(SCC).zext(width) if name == "src_scc" else unknown(width)

    def immediate(self) -> Expr:
        return self.whole("imm").bits(0, 16)

    def wave_mask(self, register: int) -> Expr:
        """Return exec or VCC, with a bit for each lane."""
        if not self.setting.wave_size:
            raise NoRule
        return read(register, self.setting.wave_size // 32)

    def is_active(self) -> Expr:
        return Expr(Op.MASK_BIT, 1, (self.wave_mask(EXEC_LO),))

    def mask_bit(self, role: str) -> Expr:
        """Return this lane's bit of a mask, which is VCC where dual issue does not name it."""
        if role in self and (self.register(role) or 0) >= VGPR0:
            raise NoRule
        return Expr(Op.MASK_BIT, 1, (self.whole(role) if role in self else read(VCC_LO),))

    def sources(self) -> list[Expr]:
        """Return every source as an integer as wide as its registers."""
        return [self._selected(n) for n, role in enumerate(SOURCES) if role in self]

    def source(self, position: int, kind: Kind) -> Expr:
        value = self._selected(position)
        if width_of(kind) == 16:
            # op_sel picks the upper half of an SGPR too.
            operand, picked = self.instruction.operands[SOURCES[position]], self.modifier("op_sel")
            half = picked >> position & 1 if operand.half is None else operand.half
            if half and operand.register is None:
                raise NoRule  # what a constant has there depends on its kind and the target
            value = value.bits(16 * half, 16)
        return value if isinstance(kind, int) else self.with_sign(value, position)

    def packed_source(self, position: int, kind: Kind) -> tuple[Expr, Expr]:
        """Return what a source gives to the lower and to the upper half of a packed operation."""
        value, width = self._selected(position), width_of(kind)
        is_scalar = (self.register(SOURCES[position]) or 0) < VGPR0
        repeats = width == 32 and is_scalar and self.setting.traits.packed_scalars_repeat
        picked = self.modifier("op_sel"), self.modifier("op_sel_hi", 0b111)
        low, high = (
            value.bits(0 if repeats else width * (p >> position & 1), width) for p in picked
        )
        if isinstance(kind, int):
            return low, high
        return (
            low ^ kind.sign if self.modifier("neg_lo") >> position & 1 else low,
            high ^ kind.sign if self.modifier("neg_hi") >> position & 1 else high,
        )

    def with_sign(self, source: Expr, position: int) -> Expr:
        """Apply ``abs`` and ``neg`` to a source, as bits."""
        sign = 1 << source.width - 1
        if self.modifier("abs") >> position & 1:
            source &= ~sign
        return source ^ sign if self.modifier("neg") >> position & 1 else source

    def finished(self, value: Expr, format: FloatFormat) -> Expr:
        """Apply ``omod`` and ``clamp`` to a result."""
        if scale := self.modifier("omod"):
            exponent = constant(_OUTPUT_EXPONENTS[scale])
            value = Floats(format)(FloatFunction.SCALE_OUTPUT, value, exponent)
        return Floats(format)(FloatFunction.CLAMP, value) if self.modifier("clamp") else value

    def write(self, value: Expr, role: str = "dst") -> list[Assignment]:
        """Assign a destination. A write to ``null`` is none."""
        if (first := self.register(role)) is None:
            return []
        if not SDWA.isdisjoint(self.instruction.modifiers):
            value = self._in_selection(value.zext(max(value.width, 32)), role)
        elif value.width == 16:
            value = self._in_half(value, role)
        if self._shuffle and self._shuffle.writes:
            value = self._shuffle.writes.select(value, self.whole(role))
        return [Assignment(Registers(first, value.width // 32), value, masked=first >= VGPR0)]

    def write_mask(self, bit: Expr, role: str) -> list[Assignment]:
        first = self.register(role) if role in self else None
        return [] if first is None else self._mask(first, self.width(role) // 32, bit)

    def write_exec(self, bit: Expr) -> list[Assignment]:
        """Where the wave size is unknown, so is what becomes of the upper word."""
        return self._mask(EXEC_LO, 2 if self.setting.wave_size == 64 else 1, bit)

    def _mask(self, first: int, count: int, bit: Expr) -> list[Assignment]:
        if self._shuffle and self._shuffle.writes:
            bit &= self._shuffle.writes
        return [Assignment(LaneMask(first, count), bit, masked=True)]

    def _index(self, role: str) -> int:
        """Return what GPR indexing adds to a vector operand."""
        operands = self.instruction.operands
        if role == "src2" and operands[role] is operands.get("dst"):
            role = "dst"
        if role not in INDEXED_ROLES or unit_of(self.instruction.op) is not Unit.VALU:
            return 0
        if self.setting.m0 is None:
            raise NoRule
        applies = self.setting.mode.value >> INDEX_SHIFT + INDEXED_ROLES.index(role) & 1
        return self.setting.m0 & 0xFF if applies else 0

    def _selected(self, position: int) -> Expr:
        """Return a source from the lane that DPP names, or the part of it that SDWA does."""
        value = self.whole(SOURCES[position])
        if position == 0 and "dpp" in self.instruction.modifiers:
            self._shuffle = lane_shuffle(self.modifier, self.is_active(), self.setting.wave_size)
            if self._shuffle is None:
                raise NoRule
            return self._shuffle.fetch(value)
        if position < 2 and self.modifier("sdwa"):
            bits = Selector(self.modifier(f"src{position}_sel", Selector.DWORD)).bits
            part = value.bits(bits.start, len(bits))
            return part.sext(32) if self.modifier("sext") >> position & 1 else part.zext(32)
        return value

    def _in_half(self, value: Expr, role: str) -> Expr:
        operand = self.instruction.operands[role]
        picked = self.modifier("op_sel") >> sum(source in self for source in SOURCES) & 1
        half = picked if operand.half is None else operand.half
        keeps_the_rest = any(
            write.register == operand.register and write.kind is AccessKind.PARTIAL
            for write in self.instruction.writes
        )
        return self.whole(role).with_bits(16 * half, value) if keeps_the_rest else value.zext(32)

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


def typed(function: Function, result: Kind, *sources: Kind) -> Rule:
    """Return the rule of an operation whose operands are of these kinds."""

    def rule(o: Operands) -> list[Assignment]:
        value = function(*[o.source(n, kind) for n, kind in enumerate(sources)])
        return o.write(value if isinstance(result, int) else o.finished(value, result))

    return rule


def rules_of(make: Callable[[Function], Rule], functions: dict[str, Function]) -> dict[str, Rule]:
    """Make a rule of each function, for each of the names in its key."""
    return {op: make(function) for ops, function in functions.items() for op in ops.split()}


def for_each(ops: Iterable[str], rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(ops, rule)
