"""An instruction's effect where it depends on values: banks, indexing, lanes and frames."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from gfxflow.isa.instruction import AccessKind, Instruction
from gfxflow.machine.registers import FLAT_SCRATCH_LO, M0, VGPR0
from gfxflow.proof.solver.analysis import Analysis
from gfxflow.proof.solver.def_use import STACK_LOADS, STACK_STORES
from gfxflow.proof.solver.domain.arithmetic import compute
from gfxflow.proof.solver.domain.effects import OVERWRITTEN, Effect, Operands, unknown_effect
from gfxflow.proof.solver.domain.lowering import TRAP_REGISTERS, effect_of
from gfxflow.proof.solver.domain.values import (
    BANK,
    INDEXING,
    WORD,
    Entry,
    Lane,
    Location,
    Value,
    halves_of,
)
from gfxflow.proof.solver.engine import Steps
from gfxflow.proof.solver.equations import calls, frames, reaching
from gfxflow.proof.solver.procedures import Procedure
from gfxflow.semantics.modes import BANK_BITS, INDEX_BITS, INDEX_SHIFT, _change

INDEXED_DESTINATION = 8
_ALL_INDEXED = INDEX_BITS >> INDEX_SHIFT
_LANE_OPS = ("v_readlane_b32", "v_writelane_b32")
_STACK_OPS = STACK_LOADS + STACK_STORES
_SCRATCH_BASE_REGISTERS = (20, 21)  # as s_setreg numbers them


def effects_at(procedure: Procedure, index: int) -> Steps[Sequence[Effect]]:
    """Return the effects that an instruction may have in a procedure."""
    analysis = procedure.analysis
    instruction = analysis.code.at(index)
    if analysis.image.opaque and analysis.memory.is_opaque(
        analysis.paths.address[index], instruction.size
    ):
        return (unknown_effect(Operands(instruction, None, 0)),)
    if (known := analysis.effects.get(instruction)) is not None:
        return (known,)
    if instruction.op == "s_getpc_b64":
        return (_get_pc(analysis, index, instruction),)

    vector = any(access.register >= VGPR0 for access in instruction.reads + instruction.writes)
    settings: Iterable[int | None] = (0,)
    indexed = False
    if vector and analysis.has_banks:
        settings = _constants((yield (possible_values, procedure, index, BANK)))
    if vector and analysis.has_indexing:
        indexed = any(row != (0,) for row in (yield (possible_values, procedure, index, INDEXING)))
    effects: list[Effect] = []
    for banks in settings:
        operands = Operands(instruction, banks, analysis.wave_size(index))
        if banks is None or indexed:
            stores = instruction.op.startswith(STACK_STORES) and (
                yield from frames.stack_effects(procedure, index, operands, exact=False)
            )
            effects += stores if isinstance(stores, list) else [unknown_effect(operands)]
        elif (found := (yield from _looked_up(procedure, index, operands))) is not None:
            effects += found
        else:
            moded = vector and (analysis.has_banks or analysis.has_indexing)
            key = (instruction, banks) if moded else instruction
            if key not in analysis.effects:
                analysis.effects[key] = _plain(analysis, operands)
            effects.append(analysis.effects[key])
    return effects


def possible_values(
    procedure: Procedure, index: int, location: Location
) -> Steps[Iterable[object]]:
    """The values of a location before an instruction, over all callers."""
    rows = yield from reaching.before(procedure, index, (location,), None)
    return (yield from calls.concrete(procedure, rows))


def _constants(rows: Iterable[tuple[Value]]) -> list[int | None]:
    return list(dict.fromkeys(value if type(value) is int else None for (value,) in rows))


def _get_pc(analysis: Analysis, index: int, instruction: Instruction) -> Effect:
    register = instruction.operands["dst"].register
    halves = halves_of(analysis.paths.address[index] + instruction.size)
    if register is None or register in TRAP_REGISTERS:
        return unknown_effect(Operands(instruction, 0, 0))
    return Effect(dict(enumerate(halves, register)))


def _looked_up(procedure: Procedure, index: int, o: Operands) -> Steps[list[Effect] | None]:
    """Return the effects of an instruction that has a register operand to look up, else None."""
    instruction = o.instruction
    if instruction.op in _LANE_OPS and (register := o.register("src1")) is not None:
        lanes = _constants((yield (possible_values, procedure, index, register)))
        return [_lane_effect(o, lane) for lane in lanes]
    if instruction.op.startswith(_STACK_OPS):
        return (yield from frames.stack_effects(procedure, index, o))
    if any(a.kind is AccessKind.INDEXED for a in instruction.reads + instruction.writes):
        steps = _constants((yield (possible_values, procedure, index, M0)))
        # The _2 forms pack two displacements into m0.
        known = None not in steps and "_2_" not in instruction.op and "swap" not in instruction.op
        reach = tuple(step for step in steps if step is not None) if known else None
        return [unknown_effect(o, reach)] if steps else []
    return None


def _lane_effect(o: Operands, selector: Value | None) -> Effect:
    effect = unknown_effect(o)
    if type(selector) is not int or (selector & 32 and not o.wave_size):
        return effect
    lane = selector & (31 if o.wave_size == 32 else 63)
    target = o.register("dst")
    if target is None:
        return Effect()
    if o.instruction.op == "v_readlane_b32":
        return Effect(scalars={target: o.word("src0", lane=lane)})
    return Effect(lanes={Lane(target, lane): o.word("src0")})


def _plain(analysis: Analysis, o: Operands) -> Effect:
    instruction = o.instruction
    if instruction.op in _LANE_OPS:
        return _lane_effect(o, o.word("src1"))
    effect = effect_of(o)
    if change := instruction.op != "s_setvskip" and _change(instruction, analysis.code.traits):
        if written := change.written & BANK_BITS:
            kept = compute("and", (Entry(BANK), ~written & WORD if written != BANK_BITS else 0))
            new = compute("or", (kept, change.mode.value))
            effect.scalars[BANK] = OVERWRITTEN if change.mode.unknown else new
        if change.written & INDEX_BITS:
            roles = (change.mode.value | change.mode.unknown) >> INDEX_SHIFT
            # Indexing that is on for no operand yet must still count as on.
            effect.scalars[INDEXING] = roles or int(instruction.op == "s_set_gpr_idx_on")
    elif instruction.op == "s_setvskip":  # from here on a vector write may do nothing
        effect.scalars[INDEXING] = _ALL_INDEXED
    elif M0 in effect.scalars and instruction.op != "s_set_gpr_idx_idx":
        # While indexing is on, m0 says which operands it applies to.
        effect.scalars[INDEXING] = compute("select", (Entry(INDEXING), _ALL_INDEXED, 0))
    if instruction.op.startswith("s_setreg"):
        written = (instruction.operands["imm"].value or 0) & 0x3F
        if written in _SCRATCH_BASE_REGISTERS:
            effect.scalars[FLAT_SCRATCH_LO] = OVERWRITTEN
    return effect
