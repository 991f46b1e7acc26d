"""One lane's registers, as LLVM values within a block and as stack slots between blocks.

All the lanes of a wave run the IR together, and exec is a number like any other. Code that only
active lanes may run goes under a branch on the lane's bit, a *guard*. A guard stays open until an
instruction needs the whole wave, and the scalar instructions that it meets go ahead of it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from gfxflow.machine import registers as reg
from gfxflow.raising.ir import IrValue, IrWriter, number, pointer_type
from gfxflow.raising.paths.effects import RaisedEffects, Runners
from gfxflow.raising.paths.steps import Constants
from gfxflow.semantics.assignments import LaneMask

PRIVATE = pointer_type(5)
_JUNK = IrValue("i32", "undef")


class _Guard(NamedTuple):
    outside: list[str]
    before: str
    flag: IrValue
    written: dict[int, IrValue]
    """The vectors, each with what its idle lanes are to hold."""
    masks: set[LaneMask]
    joined: dict[tuple[str, ...], IrValue]


def slot_of(register: int) -> IrValue:
    return IrValue(PRIVATE, f"%{reg.register_name(register)}")


def type_of(register: int) -> str:
    return "i1" if register == reg.SCC else "i32"


class BlockRegisters:
    def __init__(self, ir: IrWriter, wave_size: int, constants: Constants) -> None:
        self._ir, self._wave_size = ir, wave_size
        self._words = {
            r: number(value, 1 if r == reg.SCC else 32) for r, value in constants.items()
        }
        self._changed: set[int] = set()
        self._loads_at, self._loads = len(ir.lines), list[str]()
        self._unmerged: dict[int, IrValue] = {}  # the old value, which idle lanes still have
        self._bits: dict[LaneMask, IrValue] = {}  # masks that are only each lane's bit so far
        self._joined: dict[tuple[str, ...], IrValue] = {}
        self._lane_bits: dict[tuple[str, ...], IrValue] = {}
        self._guard: _Guard | None = None
        self.merging = 0
        """The vectors whose writes must keep the idle lanes."""

    def word(self, register: int) -> IrValue:
        if (word := self._words.get(register)) is None:
            name = self._ir.name(f"{reg.register_name(register)}.in")
            word = self._words[register] = IrValue(type_of(register), f"%{name}")
            self._loads.append(f"  {word.text} = load {word.type}, {slot_of(register)}")
        return word

    def words(self, first: int, count: int) -> list[IrValue]:
        return [self.word(first + n) for n in range(count)]

    def joined(self, parts: Sequence[IrValue]) -> IrValue:
        """Return integers side by side, the first lowest."""
        key = tuple(map(str, parts))
        if (whole := parts[0] if len(parts) == 1 else self._joined.get(key)) is None:
            ir, width, low, bits = self._ir, sum(part.width for part in parts), 0, 0
            for part in parts:
                if part.constant is None:
                    piece = ir.resized(part, width)
                    piece = ir.binary("shl", piece, number(low, width)) if low else piece
                    whole = ir.binary("or", whole, piece) if whole else piece
                bits, low = bits | (part.constant or 0) << low, low + part.width
            if bits or whole is None:
                whole = (
                    ir.binary("or", whole, number(bits, width)) if whole else number(bits, width)
                )
            self._joined[key] = whole
        return whole

    def split(self, whole: IrValue) -> list[IrValue]:
        if whole.width <= 32:
            return [whole]
        ir, lows = self._ir, range(0, whole.width, 32)
        if whole.constant is not None:
            return [number(whole.constant >> low) for low in lows]
        shifted = (ir.binary("lshr", whole, number(n, whole.width)) if n else whole for n in lows)
        words = [ir.resized(each, 32) for each in shifted]
        self._joined[tuple(map(str, words))] = whole
        return words

    def own_bit(self, mask: LaneMask) -> IrValue:
        """Return a mask's bit in an active lane."""
        return self._bits.get(mask) or self.lane_bit(self.words(mask.first, mask.count))

    def lane_bit(self, words: list[IrValue]) -> IrValue:
        """Return each lane's bit of a mask, whose words were not made under the guard."""
        words = [*words, number(0)][: self._wave_size // 32]
        if (bit := self._lane_bits.get(key := tuple(map(str, words)))) is None:
            with self._ahead_of_guard():
                mask = self.joined(words)
                if mask.constant in (0, (1 << mask.width) - 1):
                    bit = number(mask.constant, 1)
                else:
                    bit = self._ir.call("i1", f"amdgcn.inverse.ballot.{mask.type}", mask)
            self._lane_bits[key] = bit
        return bit

    def exec_mask(self) -> IrValue:
        return self.joined(self.words(reg.EXEC_LO, self._wave_size // 32))

    def write(self, register: int, word: IrValue, is_masked: bool) -> None:
        if not is_masked:
            self._unmerged.pop(register, None)
        elif self._guard is None:
            if self.merging >> register & 1 and register not in self._unmerged:
                self._unmerged[register] = self.word(register)
        elif register not in self._guard.written:
            idle = self._unmerged.pop(register, None)
            idle = idle or (self.word(register) if self.merging >> register & 1 else _JUNK)
            self._guard.written[register] = idle
        self._words[register] = word
        self._changed.add(register)

    def write_mask(self, mask: LaneMask, bit: IrValue) -> None:
        self._bits[mask] = bit
        if self._guard:
            self._guard.masks.add(mask)

    def prepare(self, effects: RaisedEffects) -> None:
        """Get the right lanes running, and the registers whole that an instruction takes so."""
        if effects.runners is Runners.ALL or effects.writes & reg.EXEC:
            self._close_guard()
        for mask in list(self._bits):
            span = reg.span(mask.first, mask.count)
            is_cut = effects.writes & span not in (0, span) or any(
                each != mask and reg.span(each.first, each.count) & span
                for each in effects.bit_reads
            )
            if effects.reads & span or is_cut:
                self._gather(mask)
        self._merge(effects.wide_reads)
        if effects.writes & reg.EXEC:
            self.settle()

    @contextmanager
    def running(self, effects: RaisedEffects) -> Iterator[None]:
        if effects.runners is Runners.ACTIVE and self._guard is None:
            self._open_guard()
        if effects.is_scalar and effects.assignments:
            with self._ahead_of_guard():
                yield
        else:
            yield

    def overwrite(self, registers: int) -> None:
        """Drop the masks that an instruction is about to replace."""
        for mask in [each for each in self._bits if registers >> each.first & 1]:
            del self._bits[mask]

    def settle(self) -> None:
        """Finish all that depends on the present exec, and exec itself last."""
        self._close_guard()
        self._merge(reg.VECTORS)
        for mask in sorted(self._bits, key=lambda each: each.first == reg.EXEC_LO):
            self._gather(mask)

    def leave(self) -> None:
        """End the block, but for its last branch. No register may be read after this."""
        self.settle()
        for register in sorted(self._changed):
            self._ir.do(f"store {self._words[register]}, {slot_of(register)}")
        self._ir.lines[self._loads_at : self._loads_at] = self._loads

    def _active(self) -> IrValue:
        return self.lane_bit(self.words(reg.EXEC_LO, self._wave_size // 32))

    def _merge(self, registers: int) -> None:
        for register in [each for each in self._unmerged if registers >> each & 1]:
            old = self._unmerged.pop(register)
            with self._naming(register):
                self._words[register] = self._ir.select(self._active(), self._words[register], old)

    def _gather(self, mask: LaneMask) -> None:
        if self._guard and mask in self._guard.masks:
            self._close_guard()
        with self._ahead_of_guard(), self._naming(mask.first):
            lanes = self.exec_mask()
            bits = self._ir.call(lanes.type, f"amdgcn.ballot.{lanes.type}", self._bits.pop(mask))
            words = [*self.split(self._ir.binary("and", bits, lanes)), number(0)]
        for register, word in enumerate(words[: mask.count], mask.first):
            self.write(register, word, False)

    def _open_guard(self) -> None:
        ir, flag = self._ir, self._active()
        self._guard = _Guard(ir.lines, ir.label, flag, {}, set(), dict(self._joined))
        ir.lines = []
        ir.start(ir.name("active"))

    def _close_guard(self) -> None:
        if (guard := self._guard) is None:
            return
        ir, inside, last, after = self._ir, self._ir.lines, self._ir.label, self._ir.name("all")
        self._guard, self._joined, ir.lines = None, guard.joined, guard.outside
        ir.do(f"br {guard.flag}, label %{inside[0].removesuffix(':')}, label %{after}")
        ir.lines += inside
        ir.do(f"br label %{after}")
        ir.start(after)
        for register, idle in guard.written.items():
            with self._naming(register):
                self._words[register] = ir.phi((self._words[register], last), (idle, guard.before))
        for mask in sorted(guard.masks & self._bits.keys(), key=lambda each: each.first):
            with self._naming(mask.first):
                self._bits[mask] = ir.phi((self._bits[mask], last), (number(0, 1), guard.before))
        # Without this, LLVM may fold the block away, and let idle lanes run on ahead.
        ir.call("void", "amdgcn.wave.barrier")

    @contextmanager
    def _naming(self, register: int) -> Iterator[None]:
        stem = self._ir.stem
        self._ir.stem = f"{reg.register_name(register)}.all"
        yield
        self._ir.stem = stem

    @contextmanager
    def _ahead_of_guard(self) -> Iterator[None]:
        if (guard := self._guard) is None:
            yield
            return
        inside, joined = self._ir.lines, self._joined
        self._guard, self._ir.lines, self._joined = None, guard.outside, guard.joined
        yield
        self._guard, self._ir.lines, self._joined = guard, inside, joined
