"""The meaning of each instruction on a function's paths, under the constants that reach it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from gfxflow.flow.fixpoint import in_sweeps
from gfxflow.flow.structure.layout import Layout
from gfxflow.isa.instruction import Instruction
from gfxflow.isa.instructions import Instructions
from gfxflow.machine import registers as reg
from gfxflow.machine.hardware_registers import MODE_REGISTER
from gfxflow.machine.operations import Role, Unit, operation
from gfxflow.raising.paths.effects import RaisedEffects, by_any_index
from gfxflow.raising.paths.reach import TO_CALLER
from gfxflow.raising.refusals import LiftReason, Unraisable
from gfxflow.semantics.assignments import Event, HardwareField, Registers
from gfxflow.semantics.expressions import Expr, Op
from gfxflow.semantics.folding import fold
from gfxflow.semantics.footprint import is_vector
from gfxflow.semantics.meaning import meaning_of
from gfxflow.semantics.modes import INDEX_BITS, Mode, Setting

Constants = dict[int, int]
"""The scalar registers whose values are known, MODE among them."""

_SCALARS = reg.span(0, reg.VGPR0)
_WORD = 0xFFFFFFFF


class RaisedStep(NamedTuple):
    position: int
    instruction: Instruction
    effects: RaisedEffects
    known_mode: int | None

    @property
    def mode(self) -> int:
        if self.known_mode is None:
            raise Unraisable(LiftReason.MODE, "what the MODE register holds there is not known")
        return self.known_mode


class RaisedBlock(NamedTuple):
    steps: list[RaisedStep]
    constants: Constants
    successors: list[int]


class StepFinder:
    """Serves all the functions of one wave size in an object, which share most encodings."""

    def __init__(self, layout: Layout, wave_size: int) -> None:
        self._layout, self._wave_size = layout, wave_size
        self._code: Instructions = layout.code.with_wave_sizes(wave_size)
        self._known: dict[tuple[Instruction, Mode, int | None], RaisedEffects] = {}

    def blocks(
        self, successors: Mapping[int, list[int]], start: Constants, granted: int
    ) -> dict[int, RaisedBlock]:
        """``successors`` starts at the entry. ``granted`` is the set of usable registers."""
        order, found = list(successors), {}
        position = {block: n for n, block in enumerate(order)}

        def through(n: int, constants: Constants) -> Constants:
            block, after = order[n], dict(constants)
            found[block] = RaisedBlock(
                self._steps(block, after, granted), constants, successors[block]
            )
            return after

        edges = [[position[to] for to in ways if to != TO_CALLER] for ways in successors.values()]
        in_sweeps({0: start}, edges, through, lambda a, b: dict(a.items() & b.items()))
        return {block: found[block] for block in order}

    def _steps(self, block: int, constants: Constants, granted: int) -> list[RaisedStep]:
        start, stop = self._layout.blocks.start.item(block), self._layout.blocks.stop.item(block)
        steps = []
        for index, setting in enumerate(self._layout.settings(start, stop), start):
            instruction, mode = self._code.at(index), constants.get(reg.MODE)
            try:
                effects = self._effects(instruction, setting.mode, constants.get(reg.M0), granted)
                _carry(effects, constants)
            except Unraisable as refusal:
                raise refusal.at(index) from None
            steps.append(RaisedStep(index, instruction, effects, mode))
            if Event.TRAP in effects.events:
                break
        return steps

    def _effects(
        self, instruction: Instruction, mode: Mode, m0: int | None, granted: int
    ) -> RaisedEffects:
        if mode != Mode() and not is_vector(instruction):
            mode = Mode()
        if mode.unknown:
            raise Unraisable(LiftReason.MODE, "which registers it names is not known")
        facts = operation(instruction.op)
        is_indexed = facts.role is Role.INDEXED_MOVE
        is_indexed |= bool(mode.value & INDEX_BITS) and facts.unit is Unit.VALU
        key = instruction, mode, m0 if is_indexed else None
        if (effects := self._known.get(key)) is None:
            setting = Setting(self._code.traits, self._wave_size, *key[1:])
            if is_indexed and m0 is None:
                return RaisedEffects(
                    instruction, setting, by_any_index(instruction, setting, granted)
                )
            effects = RaisedEffects(instruction, setting, meaning_of(instruction, setting))
            self._known[key] = effects
        return effects


def _carry(effects: RaisedEffects, constants: Constants) -> None:
    def leaf(expr: Expr) -> int | None:
        if expr.op is Op.HARDWARE and is_mode(expr.value) and reg.MODE in constants:
            return constants[reg.MODE] >> int(expr.value.low) & (1 << expr.width) - 1
        if expr.op is not Op.READ:
            return None
        words = range(expr.value, expr.value + max(expr.width // 32, 1))
        if all(word in constants for word in words):
            return sum(constants[word] << 32 * n for n, word in enumerate(words))
        return None

    changes: Constants = {}
    for place, value, _ in effects.assignments if effects.is_scalar else ():
        if type(place) is HardwareField:
            if not is_mode(place):
                raise Unraisable(LiftReason.HARDWARE, "it sets a register of the hardware's own")
            if (bits := fold(value, leaf)) is None:
                raise Unraisable(LiftReason.MODE, "what it puts in the MODE register is not known")
            if reg.MODE not in constants:
                continue
            kept = changes.get(reg.MODE, constants[reg.MODE]) & ~(
                (1 << place.width) - 1 << place.low
            )
            changes[reg.MODE] = (kept | bits << place.low) & _WORD
        elif type(place) is Registers and place.first < reg.VGPR0:
            bits = fold(value, leaf)
            for n in range(place.count if bits is not None else 0):
                changes[place.first + n] = (bits or 0) >> 32 * n & _WORD
    for register in reg.members(effects.writes & _SCALARS):
        constants.pop(register, None)
    constants |= changes


def is_mode(name: object) -> bool:
    return isinstance(name, HardwareField) and name.register == MODE_REGISTER
