"""A concrete wave that runs assembly text. It shares nothing with the decoder or the analysis."""

import re
from collections import defaultdict

WORD = 0xFFFFFFFF
OUTSIDE = 1 << 32
CALLER = 0x7ABC_0000_1230
NAMED = {"vcc": 106, "vcc_lo": 106, "m0": 124, "exec": 126, "exec_lo": 126, "exec_hi": 127}
LOGIC = {
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "andn2": lambda a, b: a & ~b,
}


class Stop(Exception):
    """The run ends, or has left what the analysis claims anything about."""


def number(operand):
    return NAMED.get(operand) or int(re.search(r"\d+", operand)[0])


class Wave:
    """``lines`` maps addresses to (text, next address), ``data`` addresses to pointed-at ones."""

    def __init__(self, lines, labels, data, wave_size, random):
        self.lines, self.labels, self.random, self.lanes = lines, labels, random, wave_size
        # Most bases put a 4 GiB boundary inside the code, so that some additions carry.
        self.base = (random.getrandbits(14) + 1 << 32) - random.randrange(min(lines), max(lines), 4)
        self.memory = {self.base + at: self.base + to for at, to in data.items()}
        self.sgpr = defaultdict(self.noise)
        self.vgpr = defaultdict(self.noise)  # by register and lane
        self.stack = defaultdict(self.noise)  # by address and lane
        self.scc, self.banks = random.getrandbits(1), 0
        self.stored = set()
        self.sgpr[32] = 0x4000
        self.write("exec", random.choice([-1, random.getrandbits(64) | 1]), wave_size)

    def noise(self):
        return self.random.getrandbits(32)

    def read(self, operand, bits=32, lane=None, position=0):
        if match := re.fullmatch(r"(\w+)@rel32@(lo|hi)\+(\d+)", operand):
            offset = self.labels[match[1]] + int(match[3]) - (self.pc + 4)
            return offset >> 32 * (match[2] == "hi") & WORD
        if operand[0] in "-0123456789":
            return int(operand, 0) % (1 << bits)
        if operand[0] == "v" and operand not in NAMED:
            first = self.banked(operand, position)
            return sum(self.vgpr[first + w, lane] << 32 * w for w in range(bits // 32))
        return sum(self.sgpr[number(operand) + w] << 32 * w for w in range(bits // 32))

    def banked(self, operand, position):
        return number(operand) + 256 * (self.banks >> 2 * position & 3)

    def write(self, operand, value, bits=32):
        for word in range(bits // 32):
            self.sgpr[number(operand) + word] = value >> 32 * word & WORD

    def active(self):
        mask = self.read("exec", self.lanes)
        return [lane for lane in range(self.lanes) if mask >> lane & 1]

    def write_lanes(self, operand, value_in):
        for lane, value in [(lane, value_in(lane)) for lane in self.active()]:
            self.vgpr[self.banked(operand, 3), lane] = value & WORD

    def run_outside_code(self):
        """Clobber all that the calling convention allows."""
        for register in [*range(4, 32), *range(40, 48), 106, 107, 124]:
            self.sgpr[register] = self.noise()
        active = set(self.active())
        for register, lane in list(self.vgpr):
            if lane in active and not 40 <= register < 48:
                self.vgpr[register, lane] = self.noise()
        self.scc, self.banks = self.random.getrandbits(1), 0

    def transfers(self, entry, steps):
        """Run, and yield (site, destination) with both relative to the load base."""
        self.pc = entry
        for _ in range(steps):
            if self.pc not in self.lines:
                return
            text, self.next = self.lines[self.pc]
            op, *operands = text.replace(",", "").split()
            try:
                target = self.step(op, operands)
            except Stop:
                return
            if target is not None:
                yield self.pc, "caller" if target == CALLER else target - self.base
                if target - self.base >= OUTSIDE and op == "s_swappc_b64" and target != CALLER:
                    self.run_outside_code()
                else:
                    self.next = target - self.base
            self.pc = self.next

    def step(self, op, operands):
        bits = 64 if op.endswith("b64") else 32
        if op.startswith(("v_", "scratch_", "buffer_", "global_")):
            return self.vector_step(op, operands)
        if op == "s_endpgm":
            raise Stop
        if op.startswith(("s_branch", "s_cbranch")):
            idle = not self.active()
            taken = {"branch": True, "scc1": self.scc, "execz": idle, "execnz": not idle}
            if taken[op.split("_")[-1]]:
                self.next = self.labels[operands[0]]
        elif op == "s_setpc_b64":
            return self.read(operands[0], 64)
        elif op in ("s_swappc_b64", "s_call_b64", "s_getpc_b64"):
            target = None
            if op == "s_call_b64":
                target = self.base + self.labels[operands[1]]
            elif op == "s_swappc_b64":
                target = self.read(operands[1], 64)
            self.write(operands[0], self.base + self.next, 64)
            return target
        elif op == "s_set_vgpr_msb":
            self.banks = int(operands[0], 0)
        elif op == "s_cmp_lt_u32":
            self.scc = int(self.read(operands[0]) < self.read(operands[1]))
        elif op == "s_load_dwordx2":
            address = self.read(operands[1], 64) + self.read(operands[2])
            self.write(operands[0], self.memory.get(address) or self.random.getrandbits(64), 64)
        else:
            self.scalar_step(op, operands[0], [self.read(o, bits) for o in operands[1:]], bits)
        return None

    def scalar_step(self, op, destination, sources, bits):
        name, a, b = op.split("_")[1], sources[0], sources[-1]
        if "saveexec" in op:
            result = self.read("exec", bits)
            self.write("exec", LOGIC[name](a, result), bits)
            self.scc = int(self.read("exec", bits) != 0)
        elif name in LOGIC or name == "lshl":
            result = (a << b if name == "lshl" else LOGIC[name](a, b)) % (1 << bits)
            self.scc = int(result != 0)
        elif name in ("add", "addc"):
            result = a + b + (self.scc if name == "addc" else 0)
            self.scc = result >> 32
        elif name in ("sub", "subb"):
            result = a - b - (self.scc if name == "subb" else 0)
            self.scc = int(result < 0)
        else:
            old = self.read(destination, bits)
            result = {"mov": a, "cselect": a if self.scc else b, "cmov": a if self.scc else old}[
                name
            ]
        self.write(destination, result, bits)

    def vector_step(self, op, operands):
        first, *rest = operands

        def source(position, lane):
            return self.read(rest[position], lane=lane, position=position)

        if op == "v_writelane_b32":
            self.vgpr[self.banked(first, 3), int(rest[1])] = self.read(rest[0])
        elif op == "v_readlane_b32":
            self.write(first, source(0, int(rest[1])))
        elif op == "v_readfirstlane_b32":
            if not self.active():
                raise Stop  # the active-lanes assumption does not hold
            self.write(first, source(0, self.active()[0]))
        elif op == "v_mov_b32":
            self.write_lanes(first, lambda lane: source(0, lane))
        elif op == "v_cndmask_b32":
            mask = self.read(rest[2], self.lanes)
            self.write_lanes(first, lambda lane: source(mask >> lane & 1, lane))
        elif op.startswith("v_cmp"):
            test = int.__lt__ if "lt" in op else int.__eq__
            mask = sum(test(source(0, lane), source(1, lane)) << lane for lane in self.active())
            self.write(first, mask, self.lanes)
        elif op == "global_store_dwordx2":
            self.stored.update(
                self.read(rest[0], 64, lane, 1) - self.base for lane in self.active()
            )
        else:
            self.stack_step(op, operands)

    def stack_step(self, op, operands):
        pointer, offset = self.read(operands[-2]), int(operands[-1].removeprefix("offset:"))
        address = offset + (pointer // self.lanes if op.startswith("buffer") else pointer)
        register = next(operand for operand in operands if operand[0] == "v")
        if "load" in op:
            self.write_lanes(register, lambda lane: self.stack[address, lane])
        else:
            for lane in self.active():
                self.stack[address, lane] = self.read(register, lane=lane, position=1)
