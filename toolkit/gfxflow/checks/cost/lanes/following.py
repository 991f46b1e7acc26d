"""Follows a function until it is known which values, branches and addresses are regular."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache

from gfxflow.checks.cost.accesses import DataAccess
from gfxflow.checks.cost.lanes.cases import ExecCases, outcomes, without_lanes
from gfxflow.checks.cost.lanes.entry import work_item_ids
from gfxflow.checks.cost.lanes.patterns import Irregular, LanePattern, Value, uniform, worst
from gfxflow.checks.cost.lanes.wave import LAST_SPLIT, Activity, Places, StackPlace, Wave, WaveState
from gfxflow.flow.fixpoint import in_sweeps
from gfxflow.flow.registers.masks import fact
from gfxflow.flow.registers.segments import Segments
from gfxflow.flow.registers.stack import StackSlot
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.isa.instruction import CALLS, Control, Instruction
from gfxflow.machine import registers as reg
from gfxflow.machine.operations import Role, Space, Unit, operation
from gfxflow.semantics.assignments import Address, Assignment, Atomic, Registers
from gfxflow.semantics.expressions import unknown
from gfxflow.semantics.footprint import Footprint
from gfxflow.semantics.meaning import meaning_of, opaque_meaning
from gfxflow.semantics.modes import Setting

_ADDRESSING = reg.EVERYTHING & ~reg.VECTORS & ~reg.EXEC
_ON_EXEC = (Role.BRANCH_IF_IDLE, Role.BRANCH_IF_ACTIVE)


class LaneFacts:
    """By instruction index. Only the last visit of a segment counts, since its state is final."""

    def __init__(
        self,
        layout: Layout,
        function: FunctionSpan,
        segments: Segments,
        stack: Mapping[int, StackSlot | None],
        accesses: Mapping[int, DataAccess],
        live: Mapping[int, int],
    ) -> None:
        self._layout, self._stack, self._accesses = layout, stack, accesses
        self._live = live
        self._places, self._size = Places(), layout.code.wave_size.item(function.start)
        self._members = cache(lambda registers: tuple(reg.members(registers)))
        self._assignments = cache(_assignments)
        self.uniform: dict[int, bool | None] = {}
        self.addresses: dict[int, Sequence[Value]] = {}

        outside = WaveState({}, reg.VECTORS, {LAST_SPLIT: Irregular.UNKNOWN}, {}, {})
        states = dict.fromkeys(segments.roots, outside)
        kernels = layout.program.image.kernels_at(function.address)
        if len(kernels) == 1:  # several may require different workgroups
            ids = work_item_ids(kernels[0], layout.code.traits)
            masks = {reg.EXEC_LO + half: sum(fact(r, half) for r in ids) for half in (0, 1)}
            for root in segments.roots:
                address = layout.code.address.item(segments.items[root].start)
                if address in kernels[0].entries:
                    states[root] = WaveState(ids, 0, {LAST_SPLIT: uniform(1)}, masks, {})
        self._segments = segments.items
        starts = {root: ExecCases(state) for root, state in states.items()}
        successors = [segment.successors for segment in segments.items]
        in_sweeps(starts, successors, self._through, ExecCases.join, self._along)

    def _along(self, origin: int, destination: int, cases: ExecCases) -> ExecCases:
        segment = self._segments[origin]
        if len(set(segment.successors)) != 2:
            return cases
        stop = segment.start + len(segment.steps)
        if (role := operation(self._layout.code.at(stop - 1).op).role) not in _ON_EXEC:
            return cases
        is_taken = self._segments[destination].start != stop
        return cases.given(is_idle=is_taken == (role is Role.BRANCH_IF_IDLE))

    def _waves(self, cases: ExecCases) -> list[Wave]:
        return [Wave(state, self._places, self._size) for state in cases if state]

    def _through(self, position: int, cases: ExecCases) -> ExecCases:
        segment, code = self._segments[position], self._layout.code
        live = self._live[segment.start]
        if not (waves := self._waves(ExecCases(*(s and s.among(live) for s in cases)))):
            return cases
        settings = self._layout.settings(segment.start, segment.start + len(segment.steps))
        for index, step in enumerate(segment.steps, segment.start):
            instruction, setting = code.at(index), settings[index - segment.start]
            if (access := self._accesses.get(index)) and access.space is not Space.SCALAR:
                self._access(waves[0], index, access)
            if instruction.control in CALLS or (instruction.control and segment.callee.writes):
                for wave in waves:
                    wave.call(step.writes | step.kills)
            elif step.writes & reg.EXEC:
                waves = self._write_exec(waves, index, self._assignments(instruction, setting))
            elif step.writes or index in self._stack:
                written = [v for wave in waves for v in self._run(wave, index, step, setting)]
                self.uniform[index] = _verdict(written) if step.writes else None
            if instruction.control == Control.CONDITIONAL:
                is_on_exec = operation(instruction.op).role in _ON_EXEC
                self.uniform[index] = _verdict([wave.last_split for wave in waves] * is_on_exec)
        return ExecCases.of(wave.state() for wave in waves)

    def _access(self, wave: Wave, index: int, access: DataAccess) -> None:
        if wave.activity is Activity.NONE:
            return
        self.addresses[index] = [_address(wave, each) for each in access.addresses]
        is_private = access.space in (Space.FLAT, Space.SCRATCH) and access.stores
        if is_private and (access.loads or not (self._stack.get(index) and access.addresses)):
            wave.forget_stack()

    def _write_exec(
        self, waves: list[Wave], index: int, assignments: Sequence[Assignment]
    ) -> list[Wave]:
        written: list[Value] = []
        after = []
        for before in waves:
            was_idle = before.activity is Activity.NONE
            for wave, effects, activity in outcomes(before, assignments):
                values = wave.run(effects, None)
                if was_idle or activity is Activity.NONE or len(effects) < len(assignments):
                    wave.stay_together()
                written += [] if was_idle else values
                wave.activity = activity
                after.append(wave)
        self.uniform[index] = _verdict(written)
        return after if len(after) == 1 else self._waves(ExecCases.of(w.state() for w in after))

    def _run(self, wave: Wave, index: int, step: Footprint, setting: Setting) -> Sequence[Value]:
        """Most instructions need no look at their meaning, which takes the time."""
        instruction = self._layout.code.at(index)
        facts, written = operation(instruction.op), self._members(step.writes)
        if wave.activity is Activity.NONE:
            return wave.run(
                without_lanes(self._assignments(instruction, setting), wave.halves), None
            )
        if facts.unit is Unit.SMEM and not step.writes & reg.EXEC:
            wave.forget_scalars(written)
            return ()
        is_plain = len(written) == 1 and not facts.crosses_lanes
        is_plain |= facts.unit is Unit.MATRIX or facts.loads
        if is_plain and not step.writes & ~reg.VECTORS and index not in self._stack:
            sources = [wave.register(r) for r in self._members(step.reads & reg.VECTORS)]
            if irregular := (Irregular.VARYING if facts.unit is Unit.MATRIX else worst(sources)):
                for register in written:
                    wave.set_vector(register, irregular)
                return (irregular,)
        slot = None if facts.loads and facts.stores else self._stack.get(index)
        place = slot and StackPlace(step.reads & _ADDRESSING, slot.offset, slot.size)
        return wave.run(self._assignments(instruction, setting), place)


def _assignments(instruction: Instruction, setting: Setting) -> Sequence[Assignment]:
    """SCC is one bit for the whole wave, which is all that needs to be known of it."""
    is_known = setting.wave_size and not setting.mode.unknown
    meaning = (meaning_of if is_known else opaque_meaning)(instruction, setting)
    returned = [a.place.old for a in meaning.assignments if isinstance(a.place, Atomic)]
    olds = (old for old in returned if isinstance(old, Registers))
    kept = (each for each in meaning.assignments if each.place != Registers(reg.SCC))
    return [*kept, *(Assignment(r, unknown(32 * r.count), r.first >= reg.VGPR0) for r in olds)]


def _address(wave: Wave, address: Address) -> Value:
    if address.record and not _verdict([wave.evaluate(address.record)]):
        return Irregular.UNKNOWN  # the resource has the size of a record
    return wave.evaluate(address.total())


def _verdict(values: Sequence[Value]) -> bool | None:
    if all(isinstance(value, LanePattern) and value.is_uniform for value in values):
        return True
    is_open = (
        v is Irregular.UNKNOWN or (isinstance(v, LanePattern) and v.is_uniform) for v in values
    )
    return None if all(is_open) else False
