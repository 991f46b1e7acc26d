"""One wave, on which a text is run: operands and modifiers are bound here, from the manuals."""

import re
from dataclasses import dataclass
from functools import partial

from tests.emulate.pseudocode.functions import scaled, truth
from tests.emulate.pseudocode.interpreter import Scope, assigned_names, compiled
from tests.emulate.pseudocode.texts import called_text, opcode_of, text_of
from tests.emulate.pseudocode.values import FORMATS, Arithmetic, Int, decoded, flushed

VCC, M0, EXEC, SCC, MODE, VGPR0 = 106, 124, 126, 128, 129, 256
WORD = 0xFFFFFFFF
PC = 0x12_FFFF_FFF8
SOURCES = ("src0", "src1", "src2")

_FLUSHING = re.compile(
    r"v_(s_)?(exp|log|rcp|rcp_iflag|rsq|sqrt)_f32|v_ma(d|c|dak|dmk)(_legacy)?_f16"
)
_KEEPING = re.compile(
    r"(flat|global|buffer)_atomic.*|v_cvt_(pk_)?f32_[fb][pf]8|v_cmpx?_class.*|ds_.*bf16"
)
_TO_NEAREST = re.compile(r"(flat|global|buffer)_atomic.*|ds_.*|v_(dual_)?dot.*")
# In gfx9, the other 16-bit operations clear the upper half of their destination.
_GFX9_KEEPS_HALF = re.compile(
    r"v_(mad|fma|div_fixup|m(in|ax|ed)3)_[fiu]16|v_(add|sub)_i16|v_(bitop3_b16|ashr_pk.*)"
)


class Memory:
    """Bytes that start at an address."""

    def __init__(self, data, start=0):
        self._data, self._start = data, start

    def _span(self, address, width):
        at = address - self._start
        assert 0 <= at <= len(self._data) - width // 8, hex(address)
        return slice(at, at + width // 8)

    def load(self, address, width):
        return int.from_bytes(self._data[self._span(address, width)], "little")

    def store(self, address, width, bits):
        self._data[self._span(address, width)] = bits.to_bytes(width // 8, "little")


class _File:
    """Registers as the text sees them: ``SGPR[n]``, or one lane of ``VGPR[lane][n]``."""

    def __init__(self, wave, first, lane, count=1):
        self._wave, self._first, self._lane, self._count = wave, first, lane, count

    def __getitem__(self, n):
        return Int(self._wave.get(self._first + n, self._count, self._lane), 32 * self._count)

    def __setitem__(self, n, x):
        self._wave.put(self._first + n, self._count, self._lane, x.bits)


@dataclass
class Wave:
    """A vector register is a list with an item for each lane, and a scalar one has one item."""

    target: str
    lanes: int
    registers: dict[int, list[int]]
    memories: list[Memory]
    """What each lane reaches."""
    addresses: list[int]
    """Each lane's, with the instruction's offset. The manuals give their sums in prose."""
    pc: int = PC

    def get(self, first, count=1, lane=0):
        at = lane if first >= VGPR0 else 0
        return sum(self.registers[first + n][at] << 32 * n for n in range(count))

    def put(self, first, count, lane, bits):
        for n in range(count):
            self.registers[first + n][lane if first >= VGPR0 else 0] = bits >> 32 * n & WORD

    def execute(self, instruction):
        """Both halves of a dual instruction read before either writes."""
        self.pc = PC + instruction.size
        writes = []
        for part in instruction.parts or [instruction]:
            writes += _Binding(self, part).run()
        for write in writes:
            self.put(*write)


class _Binding:
    def __init__(self, wave, instruction):
        self._wave, self._instruction = wave, instruction
        self._operands, self._opcode = dict(instruction.operands), opcode_of(instruction)
        self._text = text_of(wave.target, self._opcode)
        self._is_packed = instruction.format == "VOP3P" and "OPSEL" not in self._text
        self._masks = {}

    def _flag(self, name, position=0, default=0):
        return self._instruction.modifiers.get(name, default) >> position & 1

    def _assigns(self, name):
        return name in assigned_names(self._text)

    def _type(self, name):
        """Return the type of an operand that the text reads whole."""
        found = re.search(rf"\b{name}\.(\w+)", self._text)
        return found[1] if found else "b32"

    def run(self):
        """Return the writes."""
        wave, text = self._wave, self._text
        exec = wave.get(EXEC, wave.lanes // 32)
        is_whole = "VGPR[" in text and "laneId" not in text
        is_once = is_whole or self._opcode.startswith(("s_", "v_s_"))
        is_compare = self._opcode.startswith("v_cmp")
        if self._opcode.startswith("v_cmpx"):
            self._masks[EXEC] = 0
        if (mask := self._operands.get("dst" if is_compare else "sdst")) is not None:
            self._masks[mask.register] = 0
        writes = []
        for lane in [0] if is_once else [n for n in range(wave.lanes) if exec >> n & 1]:
            scope = self._scope(lane)
            compiled(text)(scope)
            if is_compare:
                bit = scope["EXEC" if "EXEC" in text else "D0"].value >> lane & 1
            else:
                bit = scope["D1"].value & 1 if "D1" in text else scope["VCC"].value >> lane & 1
                writes += self._results(scope, lane)
            self._masks = {first: bits | bit << lane for first, bits in self._masks.items()}
        return writes + [(first, wave.lanes // 32, 0, bits) for first, bits in self._masks.items()]

    def _arithmetic(self):
        mode = self._wave.get(MODE)
        if _FLUSHING.fullmatch(self._opcode):
            mode &= ~0xF0
        if _KEEPING.fullmatch(self._opcode):
            mode |= 0xF0
        if "dot" in self._opcode:
            mode = mode & ~0x30 | 0xC0
        if _TO_NEAREST.fullmatch(self._opcode):
            mode &= ~0xF
        return Arithmetic(mode, saturates=bool(self._flag("clamp")))

    def _scope(self, lane):
        wave, operands, instruction = self._wave, self._operands, self._instruction
        words, offset = wave.lanes // 32, instruction.offset
        mask = operands.get("src2") if "VCC" in self._text and "S2" not in self._text else None
        exec, vcc = wave.get(EXEC, words), wave.get(mask.register if mask else VCC, words)
        mode = wave.get(MODE)
        found = {
            "laneId": Int(lane, signed=True),
            "laneID": Int(lane, signed=True),
            "WAVE32": truth(wave.lanes == 32),
            "wave32": truth(wave.lanes == 32),
            "TTBL": Int(instruction.modifiers.get("bitop3", 0), 8),
            "WAVE64": truth(wave.lanes == 64),
            "EXEC": Int(wave.get(EXEC, 2) if self._opcode.startswith("s_") else exec, 64),
            "EXEC_LO": Int(exec & WORD),
            "EXECZ": truth(not exec),
            "VCC": Int(vcc, 64),
            "VCCZ": truth(not vcc),
            "SCC": truth(wave.get(SCC)),
            "M0": Int(wave.get(M0)),
            "PC": Int(PC, 64, True),
            "WAVE_MODE.IEEE": truth(mode >> 9 & 1),
            "WAVE_STATUS.PRIV": truth(0),
            "HW_REGISTERS": {1: Int(mode)},
            "VGPR": [_File(wave, VGPR0, n) for n in range(wave.lanes)],
            "SGPR": _File(wave, 0, 0, operands["dst"].count if "dst" in operands else 1),
            "MEM": wave.memories[lane] if wave.memories else None,
            "OFFSET": Int(offset, 16),
            "OFFSET0": Int(instruction.modifiers.get("offset0", offset & 0xFF), 8),
            "OFFSET1": Int(instruction.modifiers.get("offset1", offset >> 8), 8),
        }
        for name, modifier in ("OPSEL", "op_sel"), ("OPSEL_HI", "op_sel_hi"), ("NEG", "neg_lo"):
            found[name] = Int(instruction.modifiers.get(modifier, 0), 4)
        if "byte_sel" in instruction.modifiers:
            found["OPSEL"] = Int((0, 2, 1, 3)[instruction.modifiers["byte_sel"]], 4)
        elif "OPSEL[3]" in self._text:  # a listing leaves out the bit of the third source
            found["OPSEL"] = Int(self._flag("op_sel", len(operands) - 1) << 3, 4)
        elif "OPSEL[0]" in self._text and operands["src0"].half:
            found["OPSEL"] = Int(1, 4)
        if wave.addresses:
            adds_offset = "OFFSET" in re.sub(r"Calc\w+\(.*?\)", "", self._text)
            found["ADDR"] = found["ADDR_BASE"] = Int(
                wave.addresses[lane] - offset * adds_offset, 64
            )
        numbers = {"SRC0": "src0", "SRC1": "src1", "SRC2": "src2", "DST": "dst", "VDST": "dst"}
        if "permute" in self._opcode:
            numbers |= {"ADDR": "vaddr", "DATA0": "data"}
        for name, role in numbers.items():
            if operand := operands.get(role):
                found[name] = Int((operand.register or operand.value or 0) % VGPR0)
        for name, role in self._names().items():
            found[name] = self._operand(name, role, lane)
        found["S"] = {n: found.get(f"S{n}") for n in range(3)}
        return Scope(found, self._arithmetic(), partial(called_text, wave.target))

    def _names(self):
        """Return the role of each operand, by what the text calls it."""
        operands, text = self._operands, self._text
        sources = [role for role in SOURCES if role in operands]
        names = {"D0": "dst", "RETURN_DATA": "dst", "DATA": "data", "DATA0": "data"}
        names |= {"DATA2": "data1", "SIMM16": "imm"}
        names |= dict.fromkeys(("VDATA", "SDATA"), "data" if "data" in operands else "dst")
        if "permute" in self._opcode:
            del names["DATA0"]
        if "SIMM32" in text:
            names["SIMM32"] = sources.pop(1 if "mk_" in self._opcode else -1)
        if "imm" in operands and "SIMM16" not in text:
            sources = [*sources * ("S1" in text), "imm"]
        names |= {f"S{n}": role for n, role in enumerate(sources)}
        return {name: role for name, role in names.items() if role in operands}

    def _half(self, name, role):
        """Return which half a 16-bit operand has, or None for any other."""
        operand = self._operands[role]
        if operand.half is not None:
            return 0 if "VGPR[" in self._text else operand.half
        if not self._type(name).endswith("16") or self._instruction.format == "VOP3P":
            return None
        count = sum(each in self._operands for each in SOURCES)
        return self._flag("op_sel", SOURCES.index(role) if role in SOURCES else count)

    def _operand(self, name, role, lane):
        operand = self._operands[role]
        width, bits = 32 * operand.count, operand.value
        if bits is None:
            bits = self._wave.get(operand.register, operand.count, lane)
        if role not in SOURCES and role != "dst":
            return Int(bits, width)
        if self._half(name, role) is not None and not self._opcode.startswith("s_"):
            bits, width = bits >> 16 * self._half(name, role) & 0xFFFF, 16
        if role == "dst":
            if self._operands.get("src2") is not operand:
                return Int(bits, width)
            role = "src2"
        n = SOURCES.index(role)
        if self._is_packed:
            return Int(self._packed(bits, width // 2, n), width)
        sign = 1 << width - 1
        is_pair = "dot2" in self._opcode and n < 2
        if is_pair or ("OPSEL_HI" in self._text and self._flag("op_sel_hi", n)):
            sign = 0x80008000
        return Int(bits & ~(sign * self._flag("abs", n)) ^ sign * self._flag("neg", n), width)

    def _packed(self, bits, width, n):
        if re.match(r"v_dot[48]", self._opcode) or ("dot" in self._opcode and n == 2):
            is_float = "f32" in self._opcode
            return bits ^ (is_float and self._flag("neg_lo", n)) << 31
        halves = divmod(bits, 1 << width)[::-1]
        low, high = halves[self._flag("op_sel", n)], halves[self._flag("op_sel_hi", n, 7)]
        low ^= self._flag("neg_lo", n) << width - 1
        high ^= self._flag("neg_hi", n) << width - 1
        return high << width | low

    def _results(self, scope, lane):
        wave, operands = self._wave, self._operands
        for name, role in self._names().items():
            if name.startswith(("D0", "S0", "RETURN", "VDATA", "SDATA")) and self._assigns(name):
                operand = operands[role]
                bits = self._finished(scope, scope[name].bits) if name == "D0" else scope[name].bits
                if (half := self._half(name, role)) is not None:
                    bits = self._in_half(bits & 0xFFFF, half, operand, lane)
                yield operand.register, operand.count, lane, bits
        for name, first, count in ("SCC", SCC, 1), ("M0", M0, 1), ("EXEC", EXEC, 2):
            if self._assigns(name):
                yield first, count, 0, scope[name].bits
        mode = scope["HW_REGISTERS"][1].bits
        for name, bit in ("WAVE_MODE.GPR_IDX_EN", 27), ("VSKIP", 28):
            if name in scope:
                mode = mode & ~(1 << bit) | scope[name].value << bit
        yield MODE, 1, 0, mode
        if self._assigns("PC"):
            wave.pc = scope["PC"].bits

    def _in_half(self, bits, half, operand, lane):
        is_gfx9 = self._wave.target == "gfx950"
        if operand.register < VGPR0 or (is_gfx9 and not _GFX9_KEEPS_HALF.fullmatch(self._opcode)):
            return bits
        old = self._wave.get(operand.register, 1, lane)
        return old & 0xFFFF0000 >> 16 * half | bits << 16 * half

    def _finished(self, scope, bits):
        """Apply ``omod`` and ``clamp`` to each float of a result."""
        modifiers, mode = self._instruction.modifiers, self._wave.get(MODE)
        kind = re.search(r"_(b?f16|f32|f64|[iub]\d+|[fb][pf]8)", self._opcode)
        format = FORMATS.get(kind[1]) if kind else None
        if format is None or "dot" in self._opcode or not {"omod", "clamp"} & modifiers.keys():
            return bits
        has_ieee_mode = self._wave.target != "gfx1201"
        lows = (
            [16] if "mixhi" in self._opcode else [0, format.width][: 1 + ("v_pk_" in self._opcode)]
        )
        for low in lows:
            x = decoded(bits >> low, format)
            is_ignored = has_ieee_mode and (mode >> 9 & 1 or Arithmetic(mode).denormals(format) & 2)
            if modifiers.get("omod") and not is_ignored:
                power = Int((0, 1, 2, -1)[modifiers["omod"]])
                x = flushed(scaled(scope.arithmetic, flushed(x), power))
                x = x if x.value else decoded(0, format)
            if modifiers.get("clamp") and not (x.is_nan and has_ieee_mode and not mode >> 8 & 1):
                x = Arithmetic().exactly(min(x.value, 1) if x.value > 0 else 0, format)
            bits = bits & ~((1 << format.width) - 1 << low) | x.bits << low
        return bits
