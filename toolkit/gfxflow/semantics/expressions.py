"""Expressions over what a wave holds before an instruction.

A value is a number of bits with no sign or type: the operator says how they are read. An
expression that reads a VGPR or a mask's bit speaks of one lane, and holds for each.

>>> total = read(4) + read(5).bits(0, 8).zext(32)
>>> total, total.width
(add(s4, zext(extract(s5, 0))), 32)
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum, auto
from typing import Any

from gfxflow.binary.records import signed
from gfxflow.machine.registers import SCC, range_name


class Op(StrEnum):
    """The comments give the meaning, in terms of an expression's ``args`` and ``value``."""

    CONSTANT = auto()  # value
    READ = auto()  # the registers from value on
    PC = auto()  # the address of the next instruction
    LANE = auto()  # this lane's number
    HARDWARE = auto()  # the aperture or clock that value names, or the `HardwareField` that it is
    UNKNOWN = auto()  # anything; but args[0], if there is one and a value must be picked
    ARGUMENT = auto()  # number value of an atomic's function

    EXTRACT = auto()  # the bits of args[0] from bit value on
    INSERT = auto()  # args[0] with args[1] in it from bit value on
    CONCAT = auto()  # the args side by side, the first lowest
    ZEXT = auto()
    SEXT = auto()

    ADD = auto()
    SUB = auto()
    MUL = auto()
    ADDC = auto()  # args[0] + args[1] + the bit args[2]
    SUBB = auto()
    CARRY = auto()  # out of the sum of its two or three args
    BORROW = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    NOT = auto()
    TABLE = auto()  # each bit is that of value whose index the args' bits spell, the first on top
    SHL = auto()  # a count is taken modulo the width
    SHR = auto()
    SAR = auto()
    COUNT_ONES = auto()
    LEADING_ZEROS = auto()  # the width, for 0
    REVERSE = auto()
    UMIN = auto()
    UMAX = auto()
    SMIN = auto()
    SMAX = auto()
    EQ = auto()
    ULT = auto()
    SLT = auto()
    SELECT = auto()  # args[1] if args[0] else args[2]

    FLOAT = auto()  # value, a `FloatOperation`, under the wave's floating-point mode
    APPLY = auto()  # a function of the args and the floating-point mode that has only a name, value
    LOAD = auto()  # from value, an `Address`, of which the args are the parts

    MASK_BIT = auto()  # this lane's bit of the mask args[0]
    IN_LANE = auto()  # args[0] in lane args[1], modulo the wave size, whatever exec is
    FIRST_LANE = auto()  # args[0] in the first active lane, or in lane 0 if there is none
    COUNT_BELOW = auto()  # the lanes below this one with a bit in args[0], word value of a mask
    FROM_LANE = auto()  # like IN_LANE, but each lane names another
    TO_LANE = auto()  # args[0] of the last active lane whose args[1] names this one, or else 0
    MATRIX = auto()  # value, a `MatrixProduct`, of the three args in all lanes


class Expr:
    """An int among an operator's operands is a constant as wide as the other one."""

    __slots__ = ("args", "op", "value", "width")

    def __init__(self, op: Op, width: int, args: tuple[Expr, ...] = (), value: Any = None) -> None:
        self.op, self.width, self.args, self.value = op, width, args, value

    def __repr__(self) -> str:
        if self.op is Op.READ:
            return range_name(self.value, max(self.width // 32, 1))
        if self.op is Op.CONSTANT:
            return hex(self.value)
        shown = [*self.args, *[self.value] * (self.value is not None)]
        return f"{self.op}({', '.join(map(str, shown))})"

    @property
    def constant(self) -> int | None:
        return self.value if self.op is Op.CONSTANT else None

    def parts(self) -> Iterator[Expr]:
        """Yield the expression and all that it is made of."""
        yield self
        for arg in self.args:
            yield from arg.parts()

    def with_(self, op: Op, other: Expr | int, width: int | None = None) -> Expr:
        right = other if isinstance(other, Expr) else constant(other, self.width)
        return Expr(op, width or self.width, (self, right))

    def __add__(self, other: Expr | int) -> Expr:
        return self.with_(Op.ADD, other)

    def __sub__(self, other: Expr | int) -> Expr:
        return self.with_(Op.SUB, other)

    def __mul__(self, other: Expr | int) -> Expr:
        return self.with_(Op.MUL, other)

    def __and__(self, other: Expr | int) -> Expr:
        return self.with_(Op.AND, other)

    def __or__(self, other: Expr | int) -> Expr:
        return self.with_(Op.OR, other)

    def __xor__(self, other: Expr | int) -> Expr:
        return self.with_(Op.XOR, other)

    def __invert__(self) -> Expr:
        return Expr(Op.NOT, self.width, (self,))

    def __lshift__(self, count: Expr | int) -> Expr:
        return self.with_(Op.SHL, count)

    def __rshift__(self, count: Expr | int) -> Expr:
        return self.with_(Op.SHR, count)

    def sar(self, count: Expr | int) -> Expr:
        return self.with_(Op.SAR, count)

    def eq(self, other: Expr | int) -> Expr:
        return self.with_(Op.EQ, other, 1)

    def ult(self, other: Expr | int) -> Expr:
        return self.with_(Op.ULT, other, 1)

    def slt(self, other: Expr | int) -> Expr:
        return self.with_(Op.SLT, other, 1)

    def select(self, then: Expr, otherwise: Expr) -> Expr:
        return Expr(Op.SELECT, then.width, (self, then, otherwise))

    def bits(self, low: int, width: int) -> Expr:
        if width == self.width:
            return self
        if self.op is Op.CONSTANT:
            return constant(self.value >> low, width)
        if self.op is Op.READ and not (low | width) % 32:
            return read(self.value + low // 32, width // 32)
        if self.op is Op.READ and self.width > 64 and low % 32 + width <= 32:
            return read(self.value + low // 32).bits(low % 32, width)
        return Expr(Op.EXTRACT, width, (self,), low)

    def fields(self, width: int) -> list[Expr]:
        """Cut the value into equal parts, the lowest first."""
        return [self.bits(low, width) for low in range(0, self.width, width)]

    def from_lane(self, lane: Expr) -> Expr:
        return Expr(Op.FROM_LANE, self.width, (self, lane))

    def with_bits(self, low: int, part: Expr) -> Expr:
        return Expr(Op.INSERT, self.width, (self, part), low)

    def zext(self, width: int) -> Expr:
        if self.op is Op.CONSTANT:
            return constant(self.value, width)
        return self if width == self.width else Expr(Op.ZEXT, width, (self,))

    def sext(self, width: int) -> Expr:
        if self.op is Op.CONSTANT:
            return constant(signed(self.value, self.width), width)
        return self if width == self.width else Expr(Op.SEXT, width, (self,))


def constant(value: int, width: int = 32) -> Expr:
    return Expr(Op.CONSTANT, width, (), value & (1 << width) - 1)


def read(register: int, count: int = 1) -> Expr:
    return Expr(Op.READ, 1 if register == SCC else 32 * count, (), register)


def unknown(width: int = 32) -> Expr:
    return Expr(Op.UNKNOWN, width)


def unsure(likely: Expr) -> Expr:
    """Return a value that the manuals leave open. No proof may rest on the likely one."""
    return Expr(Op.UNKNOWN, likely.width, (likely,))


def concat(*parts: Expr) -> Expr:
    return Expr(Op.CONCAT, sum(part.width for part in parts), parts)


NEXT_PC = Expr(Op.PC, 64)
LANE = Expr(Op.LANE, 32)
