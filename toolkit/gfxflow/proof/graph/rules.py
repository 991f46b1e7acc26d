"""What an instruction leaves in a location that it may write. Without a rule that is unknown."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property

from gfxflow.binary.elf.image import Image
from gfxflow.binary.records import signed
from gfxflow.flow.arrays import end_address
from gfxflow.flow.program import Program
from gfxflow.isa.instruction import AccessKind, Control, Instruction
from gfxflow.isa.modifiers import CACHE_POLICY
from gfxflow.machine import registers as reg
from gfxflow.machine.abi import calling_convention
from gfxflow.machine.operations import Lanes, Role, Space, operation
from gfxflow.proof.graph.terms import (
    NO_BASE,
    NO_LANE,
    WORD,
    Apply,
    Bit,
    Either,
    Half,
    Location,
    Mark,
    Register,
    StackWord,
    Term,
    fold,
    halves,
)

MODE = Register(reg.MODE)
"""Its value is the VGPR banks. It is unknown wherever GPR indexing or VSKIP may be on."""
RESOURCE = Register(reg.REGISTER_COUNT)
"""Its value is 0 while ``s[0:3]`` has the layout of the buffer that the wave was given."""
SCC = Register(reg.SCC)

_DST_BANK_SHIFT = 6
_MODE_ID, _MODE_BANKS, _MODE_INDEXING_AND_VSKIP = 1, 0xFF << 12, 3 << 27
_COPIES = re.compile(r"[sv]_mov_b(32|64)|v_accvgpr_(read|write|mov)_b32")
_LOGIC = re.compile(r"s_(and|or|xor)(n[12])?(_saveexec)?_b(32|64)")
_COMPARISON = re.compile(r"s_cmp_(eq|lg|lt|le|gt|ge)(_[iu]32)")
_WHOLE_WORDS = re.compile(r"(s|scratch|buffer)_(load|store)_dword(x\d+)?")


@dataclass(frozen=True)
class Reading:
    """One instruction. ``ask`` gives the values of a term before it, in those at the entry."""

    program: Program
    index: int
    ask: Callable[[Term], Collection[object]]
    is_patched: bool = False

    @cached_property
    def _instruction(self) -> Instruction:
        return self.program.instructions.at(self.index)

    @cached_property
    def _op(self) -> str:
        """The operation, unless something keeps the instruction from meaning just that."""
        instruction = self._instruction
        is_plain = CACHE_POLICY.issuperset(instruction.modifiers) and not instruction.parts
        return instruction.op if is_plain and not self.is_patched else ""

    @cached_property
    def _wave_size(self) -> int:
        return int(self.program.instructions.wave_size[self.index])

    @cached_property
    def _banks(self) -> int | None:
        banks, *others = self.ask(MODE) or [None]
        return banks if isinstance(banks, int) and not others else None

    def value_after(self, location: Location) -> Term | Either:
        """Return what a location holds after the instruction, in terms of what held before.

        >>> import gfxflow
        >>> program = Program(gfxflow.assemble("s_addk_i32 s32, 16", "gfx942")._image)
        >>> Reading(program, 0, lambda term: ()).value_after(Register(32))
        Apply(op='add', arguments=(Register(number=32, lane=-1), 16))
        """
        writes = self._instruction.writes
        if self._instruction.control == Control.INVALID:
            return Mark.UNKNOWN
        if any(access.kind is AccessKind.INDEXED for access in writes):
            return Mark.UNKNOWN
        if isinstance(location, StackWord):
            return self._slot(location)
        if location == RESOURCE:
            return Mark.UNKNOWN if self._changes(self._resource[2:]) else location
        if location == MODE:
            return self._mode()
        return self._scalar(location) if location.lane == NO_LANE else self._lane(location)

    def source(self, role: str, word: int = 0, lane: int = NO_LANE) -> Term:
        """Return 32 bits of an operand."""
        operand = self._instruction.operands[role]
        if operand.register is None:
            is_known = operand.value is not None and not self.is_patched
            return (operand.value or 0) >> 32 * word & WORD if is_known else Mark.UNKNOWN
        number = operand.register + word
        if number < reg.VGPR0:
            is_volatile = number >= reg.SCC or 0 <= number - reg.TTMP0 < reg.TTMP_COUNT
            return Mark.UNKNOWN if is_volatile else Register(number)
        if lane == NO_LANE or self._banks is None:
            return Mark.UNKNOWN
        return Register(self._banked(number, operand.bank_shift), lane)

    def _banked(self, number: int, shift: int | None) -> int:
        return number if shift is None else reg.in_bank(number, (self._banks or 0) >> shift & 3)

    def _named_lane(self) -> int:
        lane = self.source("src1")
        return lane if isinstance(lane, int) and lane < (self._wave_size or 32) else NO_LANE

    def _scalar(self, location: Register) -> Term | Either:
        op, source, operands = self._op, self.source, self._instruction.operands
        if op.startswith(("v_cmp_", "v_cmpx_")) and self._banks is not None:
            word = min(
                location.number - access.register
                for access in self._instruction.writes
                if access.register <= location.number
            )
            if word == 0 or self._wave_size == 64:  # idle lanes get 0
                return fold("and", Register(reg.EXEC_LO + word), Mark.UNKNOWN)
        if location == SCC:
            return self._condition_code()
        if "dst" not in operands or (first := operands["dst"].register) is None:
            return Mark.UNKNOWN
        word, count = location.number - first, operands["dst"].count
        logic = _LOGIC.fullmatch(op)
        if logic and logic[3] and 0 <= location.number - reg.EXEC_LO < count:
            word = location.number - reg.EXEC_LO
            return Mark.UNKNOWN if first >= reg.EXEC_LO else self._logic(logic, word)
        if not 0 <= word < count:
            return Mark.UNKNOWN
        if logic:
            return Register(reg.EXEC_LO + word) if logic[3] else self._logic(logic, word)
        if _COPIES.fullmatch(op):
            return source("src0", word)
        immediate = signed(operands["imm"].value or 0, 16) & WORD if "imm" in operands else 0
        match op:
            case "s_getpc_b64":
                return halves(end_address(self.program.instructions, self.index))[word]
            case "s_movk_i32":
                return immediate
            case "s_addk_i32":
                return fold("add", source("dst"), immediate)
            case "s_add_u32" | "s_add_i32" | "s_sub_u32" | "s_sub_i32":
                return fold(op[2:5], source("src0"), source("src1"))
            case "s_addc_u32" | "s_subb_u32":
                return fold(op[2:6], source("src0"), source("src1"), SCC)
            case "s_add_u64":
                return self.sum_with("src1", source("src0"), source("src0", 1))[word]
            case "s_abs_i32":
                return fold("abs", source("src0"))
            case "s_sext_i32_i16" if self.program.instructions.traits.pc_bits == 48:
                return fold("sext", source("src0"))
            case "s_cselect_b32" | "s_cselect_b64":
                return Either(Bit(SCC, 0), source("src0", word), source("src1", word))
            case "v_readlane_b32":
                return source("src0", lane=self._named_lane())
        offset = self._instruction.offset
        is_fixed = "soffset" not in operands or source("soffset") == 0
        if _WHOLE_WORDS.fullmatch(op) and is_fixed and offset >= 0 and offset % 4 == 0:
            return fold("load", source("base"), source("base", 1), offset + 4 * word)
        return Mark.UNKNOWN

    def sum_with(self, role: str, low: Term, high: Term) -> tuple[Term, Term]:
        """Return the sum of a pair of words and a 64-bit operand."""
        near, far = self.source(role), self.source(role, 1)
        return fold("add", low, near), fold("addc", high, far, fold("carry", low, near))

    def _logic(self, name: re.Match[str], word: int) -> Term:
        first = self.source("src0", word)
        second = Register(reg.EXEC_LO + word) if name[3] else self.source("src1", word)
        first = fold("xor", first, WORD) if name[2] == "n1" else first
        return fold(name[1], first, fold("xor", second, WORD) if name[2] == "n2" else second)

    def _condition_code(self) -> Term:
        if self._op in ("s_add_u32", "s_sub_u32"):
            flag = "carry" if self._op == "s_add_u32" else "borrow"
            return fold(flag, self.source("src0"), self.source("src1"))
        if not (name := _COMPARISON.fullmatch(self._op)):
            return Mark.UNKNOWN
        a, b = self.source("src0"), self.source("src1")
        if name[1] in ("eq", "lg"):
            return fold(name[1], a, b)
        return fold(f"l{name[1][1]}{name[2]}", *((a, b) if name[1][0] == "l" else (b, a)))

    def _mode(self) -> Term:
        code, instruction = self.program.instructions, self._instruction
        traits = code.traits
        if self._op == "s_set_vgpr_msb":
            follows_write = self.index and _mode_field(code.at(self.index - 1))
            may_be_dropped = follows_write and traits.mode_write_sets_banks
            return (
                Mark.UNKNOWN if may_be_dropped else (instruction.operands["imm"].value or 0) & 255
            )
        if operation(instruction.op).role is not Role.SETS_MODE:
            return MODE
        field = _mode_field(instruction)
        watched = _MODE_BANKS if traits.vgpr_banks else _MODE_INDEXING_AND_VSKIP * traits.vskip
        if not self._op.startswith("s_setreg") or field & watched:
            return Mark.UNKNOWN
        if field and traits.mode_write_sets_banks:
            value = self.source("src0")
            return 0 if isinstance(value, int) and not value & _MODE_BANKS else Mark.UNKNOWN
        return MODE

    def _lane(self, location: Register) -> Term | Either:
        instruction, lane = self._instruction, location.lane
        if operation(instruction.op).role is Role.SETS_MODE:
            return location if self._mode() == MODE else Mark.UNKNOWN
        if self._banks is None:
            return Mark.UNKNOWN
        # A load writes in the destination's bank. Another write may, whichever bank it names.
        loads = operation(instruction.op).loads
        words = [
            word
            for access in instruction.writes
            for shift in {_DST_BANK_SHIFT, _DST_BANK_SHIFT if loads else access.bank_shift}
            if access.register >= reg.VGPR0
            and 0 <= (word := location.number - self._banked(access.register, shift)) < access.count
        ]
        if not words:
            return location
        op = self._op
        if op == "v_writelane_b32" and (named := self._named_lane()) != NO_LANE:
            return self.source("src0") if named == lane else location
        if operation(instruction.op).writes_lanes is not Lanes.OWN:
            return Mark.UNKNOWN
        value: Term = Mark.UNKNOWN
        if _COPIES.fullmatch(op):
            value = self.source("src0", words[0], lane)
        elif _WHOLE_WORDS.fullmatch(op) and self._wave_size and (slots := self._slots()):
            slot, *others = slots
            if slot and not others and slot.offset % (4 * slot.scale) == 0:
                value = replace(slot, offset=slot.offset + 4 * slot.scale * words[0], lane=lane)
        return Either(_is_active(lane), value, location)

    def _slots(self) -> list[StackWord | None]:
        """Return where the instruction may access the stack, with None for no known offset."""
        instruction = self._instruction
        operands, space = instruction.operands, operation(instruction.op).space
        if "vaddr" in operands:
            return []
        if space is Space.SCRATCH:
            base, scale = self.source("saddr") if "saddr" in operands else 0, 1
        elif space is Space.BUFFER and "resource" in operands and self._resource:
            if operands["resource"].register != self._resource.start:
                return []
            base, scale = self.source("soffset"), self._wave_size or 32
        else:
            return []
        offset = instruction.offset * scale
        return [slot_at(address, offset, scale) for address in self.ask(base)]

    @property
    def _resource(self) -> range:
        return calling_convention(self.program.instructions.traits).stack_resource

    def _changes(self, numbers: Collection[int]) -> bool:
        """Whether one of some registers may get another value. -O0 copies the resource back."""
        return any(
            isinstance(new := self._scalar(old := Register(number)), Either)
            or self.ask(fold("xor", new, old)) != {0}
            for access in self._instruction.writes
            for number in range(access.register, access.register + access.count)
            if number in numbers
        )

    def _slot(self, slot: StackWord) -> Term | Either:
        instruction = self._instruction
        moving = {reg.FLAT_SCRATCH_LO, reg.FLAT_SCRATCH_HI} if slot.scale == 1 else self._resource
        if self._changes(moving):
            return Mark.UNKNOWN
        if instruction.op.startswith("s_setreg") and not _mode_field(instruction):
            return Mark.UNKNOWN  # the stack's base is a hardware register on some targets
        if not operation(instruction.op).stores:
            return slot
        # A store to no known offset misses the spill slots: that is the model's `private-stack`.
        stores = self._slots()
        count = instruction.operands["data"].count if "data" in instruction.operands else 4
        size = 4 * slot.scale
        for store in filter(None, stores):
            if (store.base, store.scale) != (slot.base, slot.scale):
                return Mark.UNKNOWN
            distance = store.least_distance_to(slot)
            if slot.least_distance_to(store) >= (0 if slot.lane == NO_LANE else size):
                continue
            if slot.lane != NO_LANE and distance >= size * count:
                continue
            is_exact = replace(store, offset=slot.offset, lane=slot.lane) == slot
            if not (is_exact and len(stores) == 1 and _WHOLE_WORDS.fullmatch(self._op)):
                return Mark.UNKNOWN
            if (
                slot.lane == NO_LANE
                or distance % size
                or (slot.scale > 1 and self.ask(RESOURCE) != {0})
            ):
                return Mark.UNKNOWN
            return Either(
                _is_active(slot.lane), self.source("data", distance // size, slot.lane), slot
            )
        return slot


def slot_at(address: object, offset: int, scale: int) -> StackWord | None:
    """Return the slot at an offset from a scalar address, if that has the form of a frame's."""
    bias, alignment = 0, 1
    match address:
        case int():
            return StackWord(NO_BASE, 0, 1, signed(address) + offset, scale)
        case Apply("add", (inner, int(step))):
            address, offset = inner, offset + signed(step)
    match address:
        case Apply("and", (Apply("add", (inner, int(bias))), int(mask))) if mask | bias == WORD:
            address, alignment = inner, bias + 1
            if mask & bias or bias & alignment:
                return None
    if not isinstance(address, Register) or address.lane != NO_LANE:
        return None
    return StackWord(address.number, bias, alignment, offset, scale)


def constant_word(image: Image, address: int) -> Term:
    """Return the word that the loader leaves at an address, if it is half of a fixed pointer."""
    section = image.section_at(address)
    if section is not None and section.read_only and address % 4 == 0:
        for word in (0, 1):
            if (pointer := image.pointers.get(address - 4 * word)) is not None:
                half: Half = halves(pointer)[word]
                return half
    return Mark.UNKNOWN


def _is_active(lane: int) -> Bit:
    return Bit(Register(reg.EXEC_LO + lane // 32), lane % 32)


def _mode_field(instruction: Instruction) -> int:
    """Return the bits of MODE that an instruction names, if it is an ``s_setreg``."""
    if not instruction.op.startswith("s_setreg"):
        return 0
    name = instruction.operands["imm"].value or 0
    return reg.span(name >> 6 & 31, (name >> 11 & 31) + 1) * (name & 0x3F == _MODE_ID)
