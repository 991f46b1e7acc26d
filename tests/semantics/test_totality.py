"""Every instruction has a well-typed meaning, over the registers that the decoder lists."""

import random

import pytest

from gfxflow.isa.decoder import decode
from gfxflow.isa.instruction import AccessKind, Control
from gfxflow.machine import registers as reg
from gfxflow.machine.hardware_registers import MODE_REGISTER
from gfxflow.machine.operations import Space
from gfxflow.machine.registers import span
from gfxflow.semantics import assignments as places
from gfxflow.semantics.expressions import Op
from gfxflow.semantics.meaning import plain_meaning
from gfxflow.semantics.modes import INDEX_BITS, SKIP_BIT, Mode, Setting
from tests.isa.test_vectors import VECTORS

# Operands as wide as the result; the same but for a last one, a bit; the same but for a count.
UNIFORM = {Op.ADD, Op.SUB, Op.MUL, Op.AND, Op.OR, Op.XOR, Op.NOT, Op.TABLE, Op.FIRST_LANE}
UNIFORM |= {Op.UMIN, Op.UMAX, Op.SMIN, Op.SMAX}
WITH_CARRY = {Op.ADDC, Op.SUBB}
COUNTED = {Op.SHL, Op.SHR, Op.SAR, Op.IN_LANE}


def instructions(processor, wave_size, read_as):
    """Return the traits, the recorded encodings, and those again with a bit or two flipped."""
    rng = random.Random(processor)
    rows = [row for row in VECTORS[processor, wave_size] if row[1]]
    blobs = [b"".join(bytes.fromhex(word)[::-1] for word in row[0].split()) for row in rows]
    for blob in blobs[:] * 4:
        flips = sum({1 << rng.randrange(8 * len(blob)) for _ in range(2)})
        blobs.append((int.from_bytes(blob, "little") ^ flips).to_bytes(len(blob), "little"))
    code = decode(processor, [(32 * n, blob) for n, blob in enumerate(blobs)])
    code = code.with_wave_sizes(read_as)
    found = (code.at(code.index_of(32 * n)) for n in range(len(blobs)))
    return code.traits, [each for each in found if each.control is not Control.INVALID]


def is_well_typed(expr):
    width, widths = expr.width, [arg.width for arg in expr.args]
    match expr.op:
        case op if op in UNIFORM:
            return set(widths) == {width}
        case op if op in WITH_CARRY:
            return widths == [width, width, 1]
        case op if op in COUNTED:
            return widths[0] == width and widths[1] >= 32
        case Op.CARRY | Op.BORROW | Op.EQ | Op.ULT | Op.SLT:
            return width == 1 and widths[0] == widths[1] and widths[2:] in ([], [1])
        case Op.SELECT:
            return widths == [1, width, width]
        case Op.CONSTANT:
            return 0 <= expr.value < 1 << width
        case Op.READ:
            return width == 1 if expr.value == reg.SCC else width % 32 == 0
        case Op.EXTRACT:
            return expr.value + width <= widths[0]
        case Op.INSERT:
            return widths[0] == width >= expr.value + widths[1]
        case Op.CONCAT:
            return sum(widths) == width
        case Op.ZEXT | Op.SEXT:
            return widths[0] < width
        case Op.MASK_BIT:
            return width == 1 and widths[0] in (32, 64)
        case Op.COUNT_BELOW:
            return widths == [32] == [width]
        case Op.LOAD:
            return width % 8 == 0 and is_address(expr.value)
    return width > 0


def is_address(address):
    width = 32 if address.space in (Space.SCRATCH, Space.BUFFER) else 64
    return address.base.width == width and (address.index is None or address.index.width == 32)


def describe(place, value):
    """Return the registers of a place, its own expressions, and whether a value fits it."""
    match place:
        case places.Registers(first, count):
            return span(first, count), [], value.width == (1 if first == reg.SCC else 32 * count)
        case places.LaneMask(first, count):
            return span(first, count), [], value.width == 1 and count in (1, 2)
        case places.OneLane(register, lane):
            return span(register), [lane], value.width == 32 and register >= reg.VGPR0
        case places.SomeOf(registers):
            return registers, [], value.op is Op.UNKNOWN
        case places.Bytes(address):
            return 0, address.parts, value.width % 8 == 0 and is_address(address)
        case places.HardwareField(register, _, width):
            return span(reg.MODE) * (register == MODE_REGISTER), [], value.width == width
    return 0, [], value.width == 64


def touched(instruction, setting):
    """Check the types in a meaning, and return the registers that it reads and writes."""
    meaning = plain_meaning(instruction, setting)
    reads, writes = meaning.opaque_reads, 0
    for place, value, _ in meaning.assignments:
        registers, own, fits = describe(place, value)
        assert fits, (instruction.text, place, value)
        writes |= registers
        for part in (part for expr in (value, *own) for part in expr.parts()):
            assert is_well_typed(part), (instruction.text, part)
            reads |= span(part.value, max(part.width // 32, 1)) if part.op is Op.READ else 0
    return reads, writes


def listed(accesses, banks=(0,)):
    registers = 0
    for access in accesses:
        for bank in banks if access.bank_shift is not None else [None]:
            step = 0 if bank is None else 256 * (bank >> access.bank_shift & 3)
            registers |= span(access.register + step, access.count)
    return registers


def compare(instruction, setting, banks=(0,)):
    reads, writes = touched(instruction, setting)
    may_read, may_write = listed(instruction.reads, banks), listed(instruction.writes, banks)
    # What a write may leave of its destination is passed on, and the decoder lists no read for it.
    may_read |= listed([w for w in instruction.writes if w.kind is not AccessKind.FULL], banks)
    if any(each.kind is AccessKind.INDEXED for each in (*instruction.reads, *instruction.writes)):
        assert writes & may_write == may_write, instruction.text
        return
    if instruction.op.startswith("s_setreg"):
        # The decoder goes by the operation, and the meaning by the register that it names.
        hardware = span(reg.MODE) | span(reg.FLAT_SCRATCH_LO, 2)
        writes, may_write = writes & ~hardware, may_write & ~hardware
    if instruction.op == "s_set_vgpr_msb":  # its effect is in later instructions' settings
        may_write = 0
    if instruction.parts and setting.wave_size == 64:  # dual issue is skipped
        may_write = 0
    assert list(reg.members(writes)) == list(reg.members(may_write)), instruction.text
    assert not list(reg.members(reads & ~may_read)), instruction.text


@pytest.mark.parametrize(("processor", "wave_size"), VECTORS)
@pytest.mark.parametrize("is_known", [True, False])
def test_a_meaning_touches_what_the_decoder_lists(processor, wave_size, is_known):
    traits, found = instructions(processor, wave_size, wave_size * is_known)
    is_known |= len(traits.wave_sizes) == 1
    for instruction in found:
        compare(instruction, Setting(traits, wave_size * is_known))


@pytest.mark.parametrize("mode", [Mode(0b11100100), Mode(0b01001110), Mode(0, 0xFF), Mode(1, 0xC2)])
def test_under_banks(mode):
    traits, found = instructions("gfx1250", 32, 32)
    banks = [bits for bits in range(256) if bits & ~mode.unknown == mode.value]
    for instruction in found:
        compare(instruction, Setting(traits, 32, mode), banks)


def test_under_vskip_no_vector_instruction_surely_writes():
    traits, found = instructions("gfx950", 64, 64)
    setting = Setting(traits, 64, Mode(0, SKIP_BIT))
    for instruction in found:
        compare(instruction, setting)
        if not instruction.op.startswith("s_"):
            for place, value, _ in plain_meaning(instruction, setting).assignments:
                assert isinstance(place, places.SomeOf | places.Bytes), instruction.text
                assert value.op is Op.UNKNOWN


@pytest.mark.parametrize("mode", [Mode(INDEX_BITS), Mode(0, INDEX_BITS)])
def test_under_indexing_a_destination_may_be_any_vgpr(mode):
    traits, found = instructions("gfx950", 64, 64)
    setting, indexed = Setting(traits, 64, mode), 0
    for instruction in found:
        _, writes = touched(instruction, setting)
        destination = instruction.operands["dst"].register if "dst" in instruction.operands else 0
        if instruction.op.startswith("s_"):
            compare(instruction, setting)
        elif instruction.op.startswith("v_") and (destination or 0) >= reg.VGPR0:
            assert writes & reg.VGPRS == reg.VGPRS, instruction.text
            indexed += 1
        else:
            assert not listed(instruction.writes) & ~writes, instruction.text
    assert indexed > 50
