"""The facts about one object that every equation shares. None depends on another's answer."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Mapping
from functools import cached_property, reduce
from operator import or_

from gfxflow.flow.program import Program
from gfxflow.isa.instruction import Control
from gfxflow.machine.operations import Role
from gfxflow.proof.solver.code.def_use import DefUseIndex, MarkSet
from gfxflow.proof.solver.code.paths import Paths, Stretch
from gfxflow.proof.solver.domain.effects import Effect
from gfxflow.proof.solver.domain.memory import Memory
from gfxflow.semantics.modes import INDEX_BITS, Mode, ModeChange, Setting, mode_changes
from gfxflow.semantics.pc_relative import PcRelative, is_relative_jump, pc_references

_MOST_BETWEEN = 4


class CodeFacts:
    def __init__(self, program: Program, memory: Memory) -> None:
        self.image = image = program.image
        self.code = code = program.instructions
        self.memory = memory
        self._section_ends = [section.address + section.size for section in image.code_sections]
        self.paths = Paths(code, self._section_ends, {})
        self.decided: Mapping[int, bool] = {}
        self.def_use = DefUseIndex(code, lambda: self.has_indexing)
        self.effects: dict[Hashable, Effect] = {}
        """By instruction, and whatever else the effect depends on."""
        self.steps_back: dict[MarkSet, dict[int, Stretch]] = {}

    def decide(self, branches: Mapping[int, bool]) -> None:
        """Say of some conditional branches whether they are always taken, before any walk."""
        if branches:
            controls = {
                i: Control.BRANCH if taken else Control.NONE for i, taken in branches.items()
            }
            self.decided, self.paths = branches, Paths(self.code, self._section_ends, controls)

    @cached_property
    def branches_if_idle(self) -> frozenset[int]:
        return frozenset(self.code.with_role(Role.BRANCH_IF_IDLE))

    @cached_property
    def branches_if_active(self) -> frozenset[int]:
        return frozenset(self.code.with_role(Role.BRANCH_IF_ACTIVE))

    @cached_property
    def writing_branches(self) -> frozenset[int]:
        return frozenset(self.code.with_role(Role.WRITING_BRANCH))

    @cached_property
    def mode_changes(self) -> Mapping[int, ModeChange]:
        return mode_changes(self.code)

    @cached_property
    def any_mode(self) -> Mode:
        """The mode in which every bit that some instruction may set is unknown."""
        return Mode(0, reduce(or_, (c.mode.possible for c in self.mode_changes.values()), 0))

    @cached_property
    def has_indexing(self) -> bool:
        return bool(self.any_mode.unknown & INDEX_BITS)

    @cached_property
    def pc_relative(self) -> dict[int, PcRelative]:
        """What each get-PC's result is turned into at once, by the get-PC's index."""
        references = pc_references(self.code)
        if self.image.opaque:  # the loader may patch a constant
            references = (r._replace(additions=()) for r in references)
        return {reference.origin: reference for reference in references}

    @cached_property
    def get_pc_indices(self) -> list[int]:
        return list(self.pc_relative)

    @cached_property
    def pc_relative_by_last(self) -> dict[int, PcRelative]:
        """The same, by the instruction that completes the address."""
        return {r.additions[-1]: r for r in self.pc_relative.values() if r.additions}

    @cached_property
    def formed_jumps(self) -> dict[int, PcRelative]:
        """The jumps through a pair that straight code has just made from the PC, by index."""
        found, paths = {}, self.paths
        for last, made in self.pc_relative_by_last.items():
            jump = paths.interruptions[
                bisect_right(paths.interruptions, last) % len(paths.interruptions)
            ]
            if not last < jump <= last + _MOST_BETWEEN or paths.control[jump] != Control.JUMP:
                continue
            instruction, low = self.code.at(jump), made.register or 0
            if (
                not is_relative_jump(instruction)
                and instruction.operands["src0"].register == low
                and paths.landings.find(1, made.origin + 1, jump + 1) < 0
                and not any(paths.control[last + 1 : jump])
                and self.def_use.last(self.def_use.writing((low, low + 1)), last + 1, jump) <= last
            ):
                found[jump] = made
        return found

    def formed_around(self, index: int) -> PcRelative | None:
        """Return the address that is being made for a jump when control comes to an instruction."""
        interruptions = self.paths.interruptions
        made = self.formed_jumps.get(
            interruptions[bisect_left(interruptions, index) % len(interruptions)]
        )
        return made if made and made.origin < index else None

    def has_stack_resource(self, entry: int) -> bool:
        """Whether no kernel that starts at an instruction is given something else in s[0:3]."""
        address = self.paths.address[entry]
        kernels = (k for k in self.image.kernels if address in k.entries)
        given = (kernel.descriptor.user_sgprs for kernel in kernels)
        return all("private_segment_buffer" in names for names in given if names)

    def is_patched(self, index: int) -> bool:
        """Whether the loader changes an instruction, so that its literal is not what it seems."""
        return bool(self.image.opaque) and self.image.is_opaque(
            self.paths.address[index], self.code.size_at(index)
        )

    def setting(self, index: int, mode: Mode | None = None, m0: int | None = None) -> Setting:
        return Setting(self.code.traits, self.wave_size(index), mode or Mode(), m0)

    def wave_size(self, index: int) -> int:
        """Return an instruction's wave size, or 0 if that is unknown."""
        return int(self.code.wave_size.item(index))

    def mask_halves(self, index: int, lane: int) -> tuple[int, ...]:
        """Return the words of a mask in which a lane's bit may be."""
        if lane >= 0:
            return (lane // 32,)
        return (0,) if self.wave_size(index) == 32 else (0, 1)
