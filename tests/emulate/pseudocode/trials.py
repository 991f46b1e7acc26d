"""One instruction, run on random registers by the emulator and by the text."""

import re

import numpy as np

from gfxflow.emulate.execution.memory import GlobalMemory
from gfxflow.emulate.execution.steps import Step
from gfxflow.emulate.execution.waves import Batch, Cohort, Order, WaveShape
from gfxflow.isa.tables.loading import load_tables
from tests.emulate.pseudocode.encodings import span_of
from tests.emulate.pseudocode.texts import opcode_of, text_of
from tests.emulate.pseudocode.values import FORMATS, decoded
from tests.emulate.pseudocode.wave import EXEC, M0, MODE, PC, SCC, VCC, VGPR0, WORD, Memory, Wave
from tests.emulate.random_c.values import Type, number

_SLOTS, _SLOT_BYTES = 24, 64
_LDS_BYTES, _BUFFER_BYTES = 1 << 18, 4096
_APPROXIMATE = re.compile(r"v_(s_)?(exp|log|rcp|rsq|sqrt|sin|cos)_")
_RAW_BUFFER = {"gfx950": 0x00020000, "gfx1151": 0x31016FAC, "gfx1201": 0x31016FAC}


class _Drawer:
    """Values that sit on the edges of the types in a text."""

    def __init__(self, rng, text):
        self._rng, self._last = rng, 0
        kinds = re.findall(r"\.(b?f16|f32|f64|[iub](?:8|16|32|64))\b", text) or ["u32"]
        self._kinds = sorted(set(kinds))
        self._own = dict(reversed(re.findall(r"\bS(\d)(?:\[[^\]]*\])?\.(\w+)", text)))

    def bits(self, count, role=""):
        rng, kind = self._rng, self._own.get(role[3:])
        kind = kind if kind in self._kinds and rng.random() < 0.9 else rng.choice(self._kinds)
        if (choice := rng.random()) < 0.15:
            return self._last % (1 << 32 * count) ^ (choice < 0.04) << 32 * count - 1
        width = int(re.search(r"\d+", kind)[0])
        self._last = sum(self._item(kind, width) << at for at in range(0, 32 * count, width))
        self._last %= 1 << 32 * count
        return self._last

    def _item(self, kind, width):
        rng = self._rng
        if kind in FORMATS and rng.random() < 0.08:  # a NaN, often one that signals
            return FORMATS[kind].largest + 1 + rng.randrange(1, 1 << FORMATS[kind].fraction)
        if kind == "bf16":
            return self._item("f32", 32) >> 16
        type = Type("f" if kind in FORMATS else "u", width)
        return int(number(rng, type).view(type.unsigned.dtype))


class Trial:
    """A wave's state, twice."""

    def __init__(self, target, lanes, instruction, rng):
        self._instruction, self._rng = instruction, rng
        parts = instruction.parts or [instruction]
        self._text = "".join(text_of(target, opcode_of(part)) for part in parts)
        self._draw = _Drawer(rng, self._text)
        self._wave = wave = Wave(target, lanes, {n: [0] for n in range(VGPR0)}, [], [])
        self._traits = load_tables(target).traits
        for first in VCC, EXEC:
            mask = rng.choice([0, -1, *[rng.getrandbits(64) & rng.getrandbits(64)] * 6])
            wave.put(first, 2, 0, mask if mask or instruction.op.startswith("s_") else 1)
        if "permlane" in instruction.op:  # only the prose speaks of idle lanes
            wave.put(EXEC, 2, 0, -1)
        if "write2" in instruction.op:  # lanes could overlap, in an order that nothing states
            wave.put(EXEC, 2, 0, 1 << rng.randrange(lanes))
        is_indexed = "rel" in instruction.op or "addtid" in instruction.op
        wave.put(M0, 1, 0, rng.choice([0, 4, 8]) if is_indexed else rng.getrandbits(32))
        wave.put(SCC, 1, 0, rng.getrandbits(1))
        mode = rng.choice([0, rng.getrandbits(4)]) | rng.choice([0, 3, 12, 15, 15]) << 4
        wave.put(MODE, 1, 0, mode | rng.getrandbits(2) << 8 * (target != "gfx1201") & 0x300)
        if "MEM[" in self._text and target != "gfx1201":  # where a signalling NaN always wins
            wave.put(MODE, 1, 0, wave.get(MODE) | 0x200)
        for role, operand in (item for part in parts for item in part.operands.items()):
            if operand.register is not None:
                self._fill(operand.register, operand.count + 8 * is_indexed, role)
        self._memory = GlobalMemory()
        is_scratch, is_lds = instruction.op.startswith("scratch"), instruction.op.startswith("ds_")
        shape = WaveShape(self._traits, lanes, 1, _LDS_BYTES * is_lds, _BUFFER_BYTES * is_scratch)
        self._batch = Batch(shape, self._memory, range(1), Order.TOGETHER)
        self._bytes = self._copy = np.zeros(0, np.uint8)
        if "MEM[" in self._text or "LDS[" in self._text:
            self._point_at_memory(is_lds, is_scratch)

    def _fill(self, first, count, role):
        wave = self._wave
        if first >= VGPR0:
            wave.registers |= {first + n: [0] * wave.lanes for n in range(count)}
        active = wave.get(EXEC, 2) if first >= VGPR0 else 1
        for lane in range(wave.lanes if first >= VGPR0 else 1):
            is_used = active >> lane & 1
            wave.put(
                first,
                count,
                lane,
                self._draw.bits(count, role) if is_used else self._rng.getrandbits(32 * count),
            )

    def _point_at_memory(self, is_lds, is_scratch):
        """Give the address's registers values that add up to a slot. Some lanes share one."""
        wave, rng, instruction = self._wave, self._rng, self._instruction
        operands, offset = instruction.operands, instruction.offset
        self._bytes = np.zeros(_BUFFER_BYTES, np.uint8)
        if is_lds or is_scratch:
            self._bytes = self._batch.lds if is_lds else self._batch.scratch
        pool = b"".join(self._draw.bits(2).to_bytes(8, "little") for _ in range(17))
        self._bytes[:] = np.frombuffer(
            pool * (len(self._bytes) // len(pool) + 1), np.uint8, len(self._bytes)
        )
        start = 0 if is_lds or is_scratch else self._memory.add("a buffer", self._bytes)
        self._copy = memoryview(bytearray(self._bytes))
        wave.memories = [
            Memory(self._copy[n * _BUFFER_BYTES :] if is_scratch else self._copy, start)
            for n in range(wave.lanes)
        ]
        first = start + (-(-offset // _SLOT_BYTES) * _SLOT_BYTES if is_lds else 0)
        slots = [_SLOT_BYTES * rng.randrange(_SLOTS) * ("vaddr" in operands) for _ in wave.memories]
        wave.addresses = [first + slot for slot in slots]
        rest = first - offset
        if (part := operands.get("soffset")) is not None:
            if part.register is not None:
                wave.put(part.register, 1, 0, 4 * rng.randrange(1 << 16))
            rest -= part.value if part.register is None else wave.get(part.register)
        for role in "saddr", "base", "resource":
            if (base := operands.get(role)) is not None:
                resource = _RAW_BUFFER[wave.target] << 96 | WORD << 64
                wave.put(base.register, base.count, 0, rest % (1 << 64) | resource)
                rest = 0
        if (vaddr := operands.get("vaddr")) is not None:
            for lane, slot in enumerate(slots):
                wave.put(vaddr.register, vaddr.count, lane, rest + slot)
        if (data := operands.get("data")) and "cmp" in instruction.op and data.register >= VGPR0:
            self._plant_matches(data, operands.get("data1"))

    def _plant_matches(self, data, second):
        """Let a compare-and-swap often find what it expects, in either of its operands."""
        wave = self._wave
        count = data.count if second else data.count // 2
        places = data.register, second.register if second else data.register + count
        for lane, address in enumerate(wave.addresses):
            held = wave.memories[lane].load(address, 32 * count)
            wave.put(self._rng.choice(places), count, lane, held)

    def difference(self):
        """Run both, and describe the first thing that differs."""
        wave, batch, instruction = self._wave, self._batch, self._instruction
        before = {register: list(words) for register, words in wave.registers.items()}
        for register, words in before.items():
            (batch.vector(register) if register >= VGPR0 else batch.scalars[register])[:] = words
        step = Step(instruction, self._traits, wave.lanes, wave.get(MODE), wave.get(M0))
        cohort = Cohort(batch, np.arange(1), PC, wave.get(MODE))
        pc = cohort.next_pc = PC + instruction.size
        with np.errstate(all="ignore"):
            pc = pc if step.target is None else step.target(cohort).item()
            step.finish(cohort, *step.evaluate(cohort))
        wave.execute(instruction)
        if pc != wave.pc:
            return f"the PC is {pc:#x}, and not {wave.pc:#x}"
        if stray := set(batch.vectors_used()) - before.keys():
            return f"it touches the registers {stray}"
        found = Wave(wave.target, wave.lanes, {}, [], [])
        for register in before:
            words = batch.vector(register) if register >= VGPR0 else batch.scalars[register]
            found.registers[register] = words[0].tolist()
        return self._in_registers(found, before) or self._in_memory()

    def _in_registers(self, found, before):
        wave, destination = self._wave, self._instruction.operands.get("dst")
        for register, words in wave.registers.items():
            for lane in (n for n, word in enumerate(words) if word != found.registers[register][n]):
                first, count = register, 1
                if (
                    destination
                    and destination.register is not None
                    and register in span_of(destination)
                ):
                    first, count = destination.register, destination.count
                ours, theirs = found.get(first, count, lane), wave.get(first, count, lane)
                if not self._is_alike(ours, theirs, 32 * count):
                    old = Wave(wave.target, wave.lanes, before, [], [])
                    operands = self._instruction.operands.items()
                    given = [
                        f"{role} {old.get(o.register, o.count, lane):#x}"
                        for role, o in operands
                        if o.register is not None
                    ]
                    return (
                        f"register {first}, lane {lane}, is {ours:#x} and not {theirs:#x}; "
                        f"mode {old.get(MODE):#x}, {', '.join(given)}"
                    )
        return None

    def _in_memory(self):
        ours, theirs = self._bytes.view("<u8"), np.frombuffer(self._copy, "<u8")
        for at in np.flatnonzero(ours != theirs).tolist():
            if not self._is_alike(int(ours[at]), int(theirs[at]), 64):
                return f"memory at {8 * at} is {ours[at]:#x}, and not {theirs[at]:#x}"
        return None

    def _is_alike(self, ours, theirs, width):
        """NaNs are alike, and so are neighbours where the hardware only approximates."""
        slack = bool(_APPROXIMATE.match(self._instruction.op))
        for name in set(re.findall("|".join(FORMATS), self._instruction.text)):
            format = FORMATS[name]
            pairs = [
                [decoded(x >> at, format) for x in (ours, theirs)]
                for at in range(0, width, format.width)
            ]
            if all(abs(a.bits - b.bits) <= slack or (a.is_nan and b.is_nan) for a, b in pairs):
                return True
        return False
