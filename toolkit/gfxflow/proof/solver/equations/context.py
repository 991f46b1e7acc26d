"""An instruction's effect where it depends on values: the mode, m0, a lane or a frame."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from gfxflow.isa.instruction import Instruction
from gfxflow.machine.operations import Role, operation
from gfxflow.machine.registers import M0
from gfxflow.proof.solver.domain.arithmetic import mode_after, unpacked_mode
from gfxflow.proof.solver.domain.effects import INDEXED, LOADED, OVERWRITTEN, Effect
from gfxflow.proof.solver.domain.lowering import Lookups, lane_register, lower, stack_address
from gfxflow.proof.solver.domain.values import WAVE_MODE, Location, Row
from gfxflow.proof.solver.engine import Steps, ask
from gfxflow.proof.solver.equations import calls, frames, reaching
from gfxflow.proof.solver.procedures import Procedure
from gfxflow.semantics.assignments import Meaning
from gfxflow.semantics.footprint import is_vector
from gfxflow.semantics.meaning import opaque_meaning, plain_meaning
from gfxflow.semantics.modes import INDEX_BITS, Mode, Setting, When

_NO_LOOKUPS = (Lookups(),)


def effects_at(procedure: Procedure, index: int) -> Steps[Sequence[Effect]]:
    """Return the effects that an instruction may have in a procedure."""
    facts = procedure.facts
    instruction = facts.code.at(index)
    change, is_patched = facts.mode_changes.get(index), facts.is_patched(index)
    if not (change or is_patched) and (known := facts.effects.get(instruction)) is not None:
        return (known,)
    has_mode = facts.any_mode.unknown and is_vector(instruction)
    is_indexed = operation(instruction.op).role is Role.INDEXED_MOVE
    modes = (yield from possible_modes(procedure, index)) if has_mode else (None,)
    steps = (yield from _constants(procedure, index, M0)) if is_indexed else (None,)
    effects = []
    for setting in (facts.setting(index, mode, m0) for mode in modes for m0 in steps):
        meaning = (opaque_meaning if is_patched else plain_meaning)(instruction, setting)
        options = yield from _lookups(procedure, index, meaning, setting)
        is_alone = options is _NO_LOOKUPS and not (has_mode or is_indexed or change or is_patched)
        for lookups in options:
            key = instruction if is_alone else (instruction, setting, lookups, change, is_patched)
            if (effect := facts.effects.get(key)) is None:
                effect = _effect(instruction, meaning, setting, lookups)
                if change:
                    effect.scalars[WAVE_MODE] = mode_after(change, facts.any_mode)
                    starts = change.when is not When.WHILE_INDEXING
                    effect.starts_indexing = starts and bool(change.mode.possible & INDEX_BITS)
                facts.effects[key] = effect
            effects.append(effect)
    return effects


def possible_modes(procedure: Procedure, index: int) -> Steps[list[Mode]]:
    found = yield from _constants(procedure, index, WAVE_MODE)
    return [procedure.facts.any_mode if bits is None else unpacked_mode(bits) for bits in found]


def possible_values(procedure: Procedure, index: int, location: Location) -> Steps[Iterable[Row]]:
    """The values of a location before an instruction, over all callers."""
    rows = yield from reaching.before(procedure, index, (location,), None)
    return (yield from calls.concrete(procedure, rows))


def _constants(procedure: Procedure, index: int, location: Location) -> Steps[list[int | None]]:
    rows = yield from ask(possible_values, procedure, index, location)
    return list(dict.fromkeys(value if type(value) is int else None for (value,) in rows))


def _lookups(
    procedure: Procedure, index: int, meaning: Meaning, setting: Setting
) -> Steps[Sequence[Lookups]]:
    facts = procedure.facts
    if index in facts.pc_relative:
        return (Lookups(next_pc=facts.paths.address_after(index)),)
    if (register := lane_register(meaning)) is not None:
        return [Lookups(lane=lane) for lane in (yield from _constants(procedure, index, register))]
    if (address := stack_address(meaning)) is not None:
        places = yield from frames.places_of(procedure, index, address, setting)
        return [Lookups(frame=place) for place in places]
    return _NO_LOOKUPS


def _effect(
    instruction: Instruction, meaning: Meaning, setting: Setting, lookups: Lookups
) -> Effect:
    facts = operation(instruction.op)
    is_indexed = facts.role is Role.INDEXED_MOVE or setting.mode.possible & INDEX_BITS
    blank = INDEXED if is_indexed else LOADED if facts.loads else OVERWRITTEN
    return lower(meaning, setting, lookups, blank)
