"""Indexed moves, and the hardware's own state: modes, clocks and the barrier between workgroups."""

from functools import partial

from gfxflow.machine import registers as reg
from gfxflow.machine.hardware_registers import (
    MODE_REGISTER,
    SCHEDULING_REGISTER,
    SCRATCH_BASE_REGISTERS,
)
from gfxflow.semantics.assignments import CLOCK, Assignment, GridBarrier, HardwareField, Registers
from gfxflow.semantics.expressions import Expr, Op, concat, constant, read
from gfxflow.semantics.modes import (
    BANK_FIELD,
    INDEXED_ROLES_SHIFT,
    INDEXING_FIELD,
    VSKIP_FIELD,
)
from gfxflow.semantics.operands import NoRule, Operands, Rule, for_each
from gfxflow.semantics.rules.lane.scalar import set_hardware_field

_M0 = Registers(reg.M0)


def _displaced(o: Operands, role: str, field: slice) -> Registers | None:
    """Return where an operand leads under some bits of m0, or None if that is out of its file."""
    first, m0, count = o.register(role), o.setting.m0, o.width(role) // 32
    if first is None or m0 is None:
        raise NoRule
    place = first + (m0 >> field.start & (1 << field.stop - field.start) - 1)
    end = reg.AGPR0 if first >= reg.VGPR0 else reg.VCC_HI + 1
    return Registers(place, count) if place + count <= end else None


def _indexed_move(
    source: slice | None, destination: slice, swaps: bool, o: Operands
) -> list[Assignment]:
    """Out of range, a source is its file's first register, and a write is dropped."""
    is_vector = o.instruction.op.startswith("v_")
    if source is None:
        origin, value = None, o.whole("src0")
    else:
        origin = _displaced(o, "src0", source)
        value = read(origin.first if origin else reg.VGPR0 * is_vector, o.width("src0") // 32)
    if (place := _displaced(o, "dst", destination)) is None:
        return []
    back = [Assignment(origin, read(place.first), is_vector)] if swaps and origin else []
    return [Assignment(place, value, is_vector), *back]


def _start_indexing(o: Operands) -> list[Assignment]:
    m0 = read(reg.M0).with_bits(0, o.whole("src0").bits(0, 8))
    m0 = m0.with_bits(INDEXED_ROLES_SHIFT, o.whole("src1").bits(0, 4))
    return [Assignment(_M0, m0), Assignment(INDEXING_FIELD, constant(1, 1))]


def _set_banks(o: Operands) -> list[Assignment]:
    """The destination's bank moves from the last place to the first."""
    banks = o.immediate()
    return [Assignment(BANK_FIELD, concat(banks.bits(6, 2), banks.bits(0, 6)))]


def _set_register(o: Operands) -> list[Assignment]:
    field, source = HardwareField.named_by(o.immediate().value), o.whole("src0")
    if field.register in SCRATCH_BASE_REGISTERS and field.width == 32:
        half = SCRATCH_BASE_REGISTERS.index(field.register)
        return [Assignment(Registers(reg.FLAT_SCRATCH_LO + half), source)]
    if field.register == SCHEDULING_REGISTER and o.setting.traits.has_scheduling_register:
        return []
    if field.register != MODE_REGISTER or not o.setting.traits.mode_write_sets_banks:
        raise NoRule
    return [Assignment(BANK_FIELD, source.bits(BANK_FIELD.low, 8)), *set_hardware_field(o)]


def _grid_barrier(o: Operands) -> list[Assignment]:
    o.unapplied.discard("gds")
    number = (read(reg.M0) >> 16) + o.instruction.offset & 0x3F
    others = Expr(Op.FIRST_LANE, 32, (o.whole("vaddr"),))
    return [Assignment(GridBarrier(), concat(number, others))]


_NONE, _WHOLE, _LOW, _HIGH = slice(0, 0), slice(0, 32), slice(0, 10), slice(16, 26)

RULES: dict[str, Rule] = {
    **for_each(
        ("s_movrels_b32", "s_movrels_b64", "v_movrels_b32"),
        partial(_indexed_move, _WHOLE, _NONE, False),
    ),
    **for_each(
        ("s_movreld_b32", "s_movreld_b64", "v_movreld_b32"),
        partial(_indexed_move, None, _WHOLE, False),
    ),
    **for_each(
        ("s_movrelsd_2_b32", "v_movrelsd_2_b32"), partial(_indexed_move, _LOW, _HIGH, False)
    ),
    **for_each(("s_setreg_b32", "s_setreg_imm32_b32"), _set_register),
    **for_each(
        ("s_memtime", "s_memrealtime", "s_get_shader_cycles_u64"),
        lambda o: o.write(Expr(Op.HARDWARE, 64, (), CLOCK)),
    ),
    "v_movrelsd_b32": partial(_indexed_move, _WHOLE, _WHOLE, False),
    "v_swaprel_b32": partial(_indexed_move, _LOW, _HIGH, True),
    "s_set_gpr_idx_on": _start_indexing,
    "s_set_gpr_idx_off": lambda _: [Assignment(INDEXING_FIELD, constant(0, 1))],
    "s_set_gpr_idx_idx": lambda o: [
        Assignment(_M0, read(reg.M0).with_bits(0, o.whole("src0").bits(0, 8)))
    ],
    "s_set_gpr_idx_mode": lambda o: [
        Assignment(_M0, read(reg.M0).with_bits(INDEXED_ROLES_SHIFT, o.immediate().bits(0, 4)))
    ],
    "s_setvskip": lambda o: [
        Assignment(VSKIP_FIELD, (o.whole("src0") >> o.whole("src1")).bits(0, 1))
    ],
    "ds_gws_barrier": _grid_barrier,
    "s_set_vgpr_msb": _set_banks,
}
