"""Runs assembly text on a concrete wave. It shares nothing with the decoder or the analysis."""

import operator
import re
from functools import lru_cache
from typing import NamedTuple

from tests.proof import vector_unit
from tests.proof.wave import (
    BANK_FIELD,
    EXEC,
    FLAT_SCRATCH,
    INDEXING,
    M0,
    SRC0,
    TTMP,
    VCC,
    VSKIP,
    WORD,
    Stop,
    Wave,
    lanes_of,
    parse_operand,
    with_field,
)

CALLER = 0x7ABC_0000_1230
KEPT_SGPRS = {*range(32, 40), *range(48, 56), *range(64, 72), *range(80, 88), *range(96, 106)}
KEPT_SGPRS |= {*range(TTMP, M0), EXEC, EXEC + 1}
KEPT_VGPRS = {number for number in range(40, 256) if number & 8}
LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
LOGIC |= {"andn2": lambda a, b: a & ~b, "not": lambda a, _: ~a}
LOGIC |= {"lshl": lambda a, b: a << b % 32, "abs": lambda a, _: abs(signed(a))}
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "lt", "le", "gt", "ge")}
COMPARISONS["lg"] = operator.ne


class Event(NamedTuple):
    """A `transfer`, a taken `branch` or a `leak`. Addresses are relative to the load base."""

    kind: str
    address: int
    destination: int | str


def signed(value, bits=32):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


@lru_cache(8192)
def parse(text):
    """Return an instruction's op, its operands and its `offset:`."""
    op, *words = re.sub(r"hwreg|gpr_idx\(|[(),]|th:\w+", " ", text).split()
    if words and words[-1].startswith("offset:"):
        return op, words[:-1], int(words[-1].removeprefix("offset:"))
    return op, words, 0


class Run:
    """One wave's way from an entry: the kernel's, or else as the callee of outside code."""

    def __init__(self, built, entry, random):
        draft, outside = built.draft, entry != built.labels["main"]
        given_stack = not draft.machine.architected and (outside or draft.asks_for_resource)
        self.built, self.wave = built, Wave(built, random, given_stack)
        self.wave.pc = self.next = entry
        self.frames = [(None, self.wave.exec)]  # the link of each open call, and exec at it
        self.excused = {entry}  # addresses whose escape the model may miss
        self.wrote_mode, self.is_kernel = False, not outside
        self.low_halves = {self.wave.base + at & WORD: at for at in built.functions}
        if outside:
            self.wave.write("s30", CALLER, 64)
        for place in built.exported_pointers:
            if random.getrandbits(1):
                self.wave.pointers[place] = random.choice(built.functions)
                self.wave.rewritten.add(place)

    def events(self, steps):
        wave, listing = self.wave, self.built.listing
        for _ in range(steps):
            if wave.pc not in listing:
                return
            text, self.next = listing[wave.pc]
            op, operands, offset = parse(text)
            try:
                if op in ("s_setpc_b64", "s_swappc_b64", "s_call_b64"):
                    yield from self.transfer(op, operands)
                elif op.startswith(("s_branch", "s_cbranch")):
                    if self.is_taken(op.split("_")[-1]):
                        self.next = self.built.labels[operands[0]]
                        yield Event("branch", wave.pc, self.next)
                elif op.startswith("s_"):
                    self.scalar(op, operands, offset)
                elif not wave.gfx9_mode(VSKIP):
                    yield from self.vector(op, operands, offset)
            except Stop:
                return
            self.wrote_mode = op.startswith("s_setreg") and operands[0].endswith("MODE")
            wave.pc = self.next

    def is_taken(self, condition):
        scc, active = self.wave.scc, self.wave.exec
        taken = {"branch": True, "scc1": scc, "scc0": not scc}
        return (taken | {"execz": not active, "execnz": active})[condition]

    def transfer(self, op, operands):
        wave, call = self.wave, op != "s_setpc_b64"
        if op == "s_call_b64":
            target = wave.base + self.built.labels[operands[1]]
        else:
            target = wave.read(operands[-1], 64) % (1 << wave.machine.pc_bits) & ~3
        destination = target - wave.base
        yield Event("transfer", wave.pc, "caller" if target == CALLER else destination)
        if call:
            wave.write(operands[0], wave.base + self.next, 64)
            self.excused.add(self.next)
        if destination not in self.built.listing:
            if not call or target == CALLER or operands[0] != "s[30:31]":
                raise Stop
            self.run_outside_code()
            return
        self.excused.add(destination)
        if call or destination in self.built.functions:
            self.excuse_idle_lanes()
        if call:
            self.frames.append((self.next, wave.exec))
        elif destination == self.frames[-1][0]:
            self.frames.pop()
        self.next = destination

    def excuse_idle_lanes(self):
        wave = self.wave
        if idle := lanes_of(wave.all_lanes & ~wave.exec):
            for values in (*wave.vgpr.values(), *wave.stack.values()):
                if not self.low_halves.keys().isdisjoint(values):
                    self.excused.update(self.low_halves.get(values[lane]) for lane in idle)

    def run_outside_code(self):
        """Clobber all that the calling convention allows."""
        wave = self.wave
        if wave.gfx9_mode(VSKIP):  # it could not keep to the convention
            raise Stop
        noise = wave.noise(128)
        for number in range(0 if wave.machine.architected else 4, 128):
            if number not in KEPT_SGPRS:
                wave.sgpr[number] = noise[number]
        for number in sorted(wave.vgpr.keys() - KEPT_VGPRS):
            wave.merge(wave.vgpr, number, wave.noise(), wave.exec)
        wave.scc, wave.mode = wave.random.getrandbits(1), 0

    def vector(self, op, operands, offset):
        wave = self.wave
        if op == "v_readfirstlane_b32":
            trusted = wave.exec & self.frames[-1][1]
            lane = vector_unit.first_lane(wave)
            is_unset = self.is_kernel and wave.source(operands[1], SRC0)[lane] in wave.unset
            if is_unset or not trusted >> lane & 1:
                wave.broken.add("active-lanes")
        if op.startswith("v_"):
            vector_unit.compute(wave, op, operands)
            return
        for value in sorted(vector_unit.access(wave, op, operands, offset)):
            address = value - wave.base
            # Near the boundary, a small constant can pass for the low half of an address.
            plain = abs(signed(value & WORD)) <= 64
            if address in self.built.functions and address not in self.excused and not plain:
                yield Event("leak", wave.pc, address)

    def scalar(self, op, operands, offset):
        wave, name = self.wave, op.split("_")[1]
        if name == "endpgm":
            raise Stop
        if name == "getpc":
            wave.write(operands[0], wave.base + self.next, 64)
        elif name == "cmp":
            a, b = (signed(wave.read(o)) if op.endswith("i32") else wave.read(o) for o in operands)
            wave.scc = int(COMPARISONS[op.split("_")[2]](a, b))
        elif name in ("bitcmp0", "bitcmp1"):
            bit = wave.read(operands[0]) >> wave.read(operands[1]) % 32 & 1
            wave.scc = int(bit == int(name[-1]))
        elif name == "load":
            parts = wave.read(operands[1], 64), wave.read(operands[2]), offset
            address = sum(part & ~3 for part in parts)
            wave.write(operands[0], wave.load(address) | wave.load(address + 4) << 32, 64)
        elif name == "movrels":
            self.indexed_read(*operands)
        elif name in ("set", "setvskip", "setreg", "getreg"):
            self.set_mode(op, operands)
        elif name != "nop":
            scc = wave.scc
            self.arithmetic(op, name, operands)
            if operands[0].startswith("ttmp") and wave.machine.generation >= 11:
                wave.scc = scc

    def indexed_read(self, destination, source):
        wave = self.wave
        if wave.sgpr[M0] > 0xFF:  # the manuals do not say how many bits count
            raise Stop
        first = parse_operand(source)[1] + (wave.sgpr[M0] & ~1)
        wave.write(destination, wave.read(f"s{first if first <= VCC else 0}", 64), 64)

    def set_mode(self, op, operands):
        wave, quirky = self.wave, self.wave.machine.name == "gfx1250"
        if op == "s_set_vgpr_msb":
            if not (quirky and self.wrote_mode and wave.random.getrandbits(1)):
                for role, field in BANK_FIELD.items():
                    wave.mode = with_field(wave.mode, field, 2, wave.read(operands[0]) >> 2 * role)
        elif op == "s_setvskip":
            bit = wave.read(operands[0]) >> wave.read(operands[1]) % 32
            wave.mode = with_field(wave.mode, VSKIP, 1, bit)
        elif op == "s_set_gpr_idx_off":
            wave.mode = with_field(wave.mode, INDEXING, 1, 0)
        elif op == "s_set_gpr_idx_on":
            wave.mode = with_field(wave.mode, INDEXING, 1, 1)
            roles = 1 << ["SRC0", "SRC1", "SRC2", "DST"].index(operands[1])
            index = with_field(wave.sgpr[M0], 0, 8, wave.read(operands[0]))
            wave.sgpr[M0] = with_field(index, 12, 4, roles)
        elif op == "s_getreg_b32" and operands[1] == "HW_REG_FLAT_SCR_LO":
            wave.write(operands[0], wave.sgpr[FLAT_SCRATCH])
        elif operands[0] == "HW_REG_FLAT_SCR_LO":
            wave.sgpr[FLAT_SCRATCH] = wave.read(operands[1])  # programs leave s102 alone
        elif op.startswith("s_setreg") and operands[0].endswith("MODE"):
            value = wave.read(operands[3])
            wave.mode = with_field(wave.mode, int(operands[1]), int(operands[2]), value)
            if quirky:
                wave.mode = with_field(wave.mode, 12, 8, value >> 12)
        else:
            raise NotImplementedError(op)

    def arithmetic(self, op, name, operands):
        wave, bits = self.wave, 64 if op.endswith("b64") else 32
        a, b = wave.read(operands[1], bits), wave.read(operands[-1], bits)
        if "saveexec" in op:
            result = wave.read("exec", bits)
            wave.write("exec", LOGIC[name](a, result), bits)
            wave.scc = int(wave.read("exec", bits) != 0)
        elif name in LOGIC:
            result = LOGIC[name](a, b) % (1 << bits)
            wave.scc = int(result != 0)
        elif op in ("s_add_i32", "s_sub_i32"):
            result = signed(a) + signed(b) if name == "add" else signed(a) - signed(b)
            wave.scc = int(result != signed(result))
        elif name in ("add", "addc"):
            result = a + b + (wave.scc if name == "addc" else 0)
            wave.scc = result >> 32
        elif name in ("sub", "subb"):
            result = a - b - (wave.scc if name == "subb" else 0)
            wave.scc = int(result < 0)
        elif op == "s_sext_i32_i16":
            result = signed(a, 16)
        elif name == "ff1":
            result, bits = (a & -a).bit_length() - 1, 32
        elif name == "cmov":
            result = a if wave.scc else wave.read(operands[0], bits)
        else:
            result = {"mov": a, "cselect": a if wave.scc else b}[name]
        wave.write(operands[0], result, bits)
