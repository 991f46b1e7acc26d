"""The registers and memory of a concrete wave, and how an operand's text names them."""

import re
import struct
from collections import defaultdict
from functools import cache, lru_cache

WORD = 0xFFFFFFFF
FLAT_SCRATCH, VCC, TTMP, M0, EXEC = 102, 106, 108, 124, 126
NAMED = {"vcc": VCC, "vcc_lo": VCC, "vcc_hi": VCC + 1, "m0": M0, "flat_scratch_lo": FLAT_SCRATCH}
NAMED |= {"exec": EXEC, "exec_lo": EXEC, "exec_hi": EXEC + 1}
# An operand's role is its bit among those of m0 that turn indexing on.
SRC0, SRC1, SRC2, DST = range(4)
BANK_FIELD = {DST: 12, SRC0: 14, SRC1: 16, SRC2: 18}  # in MODE
INDEXING, VSKIP = 27, 28  # in gfx9's MODE


class Stop(Exception):
    """The run ends, or does what the manuals leave undefined."""


@lru_cache(4096)
def parse_operand(text):
    """Return "s" or "v" and a register's number, "constant" and its value, or "sum" and terms."""
    if text in NAMED:
        return "s", NAMED[text]
    if match := re.fullmatch(r"(s|v|ttmp)\[?(\d+)(:\d+\])?", text):
        return ("s", TTMP + int(match[2])) if match[1] == "ttmp" else (match[1], int(match[2]))
    if re.fullmatch(r"-?\d\w*", text):
        return "constant", int(text, 0)
    return "sum", re.findall(r"([-+]?)(\w+)(?:@rel32@(\w+))?", text)


@cache
def _words(count):
    return struct.Struct(f"<{count}I")


@lru_cache(256)
def lanes_of(mask):
    return [lane for lane in range(mask.bit_length()) if mask >> lane & 1]


def with_field(word, offset, size, value):
    mask = (1 << size) - 1 << offset
    return word & ~mask | value << offset & mask


class Wave:
    """A VGPR or a stack slot is a sequence of lanes that is replaced, and never changed."""

    def __init__(self, built, random, given_stack):
        self.built, self.machine, self.random = built, built.draft.machine, random
        self.lanes = self.machine.lanes
        self.all_lanes = (1 << self.lanes) - 1
        # A 4 GiB boundary lies inside the code, so that some additions carry.
        high = random.randrange(1 << 8, 1 << self.machine.pc_bits - 34)
        self.base = (high << 32) - random.randrange(built.start, built.labels["text_end"], 4)
        self.pc = None
        self.sgpr = list(self.noise(128))
        self.unset = set()  # the words that VGPRs started with
        self.vgpr = defaultdict(self._unset_lanes)
        self.stack = defaultdict(self.noise)
        self.shared = {}  # the words of buffers that are no stack
        self.pointers = dict(built.pointers)
        self.rewritten = set()  # the places of pointers that the host has changed
        self.scc, self.mode = random.getrandbits(1), 0
        self.broken = {"link-address"}  # the named assumptions that this run has broken
        self.sgpr[32] = 0x4000
        if self.machine.generation in (9, 11):  # elsewhere they can be read
            self.sgpr[TTMP:M0] = [0] * 16
        self.stack_format = None
        if given_stack:
            self.sgpr[1] = 0x8000_0000 | random.getrandbits(12)
            self.stack_format = self.buffer_format()
        self.write("exec", random.choice([-1, random.getrandbits(64) | 1]), self.lanes)

    def noise(self, count=None):
        count = count or self.lanes
        return _words(count).unpack(self.random.randbytes(4 * count))

    def _unset_lanes(self):
        self.unset.update(lanes := self.noise())
        return lanes

    @property
    def exec(self):
        return (self.sgpr[EXEC] | self.sgpr[EXEC + 1] << 32) & self.all_lanes

    def buffer_format(self):
        """All of the resource in s[0:3] but its base, and with that whether lanes stay apart."""
        return self.sgpr[1] >> 16, self.sgpr[2], self.sgpr[3]

    def read(self, operand, bits=32):
        kind, value = parse_operand(operand)
        if kind == "s":
            return self.sgpr[value] | self.sgpr[value + 1] << 32 if bits == 64 else self.sgpr[value]
        return (self._sum(value) if kind == "sum" else value) % (1 << bits)

    def _sum(self, terms):
        total = 0
        for sign, name, _ in terms:
            value = int(name) if name.isdigit() else self.built.labels[name]
            total += -value if sign == "-" else value
        if half := terms[0][2]:
            return total - (self.pc + 4) >> 32 * (half == "hi")
        return total

    def write(self, operand, value, bits=32):
        first = parse_operand(operand)[1]
        if TTMP <= first < M0:  # only the trap handler may
            return
        self.sgpr[first] = value & WORD
        if bits == 64:
            self.sgpr[first + 1] = value >> 32 & WORD

    def register(self, operand, role, alu=True):
        """The VGPR that an operand names, under the banks or gfx9's indexing."""
        number = parse_operand(operand)[1]
        if self.machine.banked:
            return number + 256 * (self.mode >> BANK_FIELD[role] & 3)
        if alu and self.gfx9_mode(INDEXING) and self.sgpr[M0] >> 12 + role & 1:
            number += self.sgpr[M0] & 0xFF
            if number >= self.machine.vgprs:
                raise Stop
        return number

    def gfx9_mode(self, bit):
        return self.mode >> bit & 1 and self.machine.generation == 9

    def source(self, operand, role):
        if parse_operand(operand)[0] == "v":
            return self.vgpr[self.register(operand, role)]
        return [self.read(operand)] * self.lanes

    def merge(self, store, key, values, mask):
        """Write the lanes of a mask, in `vgpr` or `stack`."""
        if mask != self.all_lanes:
            merged = list(store[key])
            for lane in lanes_of(mask):
                merged[lane] = values[lane]
            values = merged
        store[key] = values

    def load(self, address):
        """A word of the object, or else of memory that anyone may have written."""
        at = address - self.base
        if (place := at & ~7) in self.pointers and at % 4 == 0:
            if place in self.rewritten:
                self.broken.add("fixed-symbols")
            return self.base + self.pointers[place] >> 8 * (at & 4) & WORD
        if 0 <= (at := at - self.built.start) <= len(self.built.contents) - 4:
            return int.from_bytes(self.built.contents[at : at + 4], "little")
        return self.random.getrandbits(32)
