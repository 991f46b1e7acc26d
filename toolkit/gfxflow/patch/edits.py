"""What is asked of the patcher, the object that it is asked of, and why it may refuse."""

from __future__ import annotations

from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxflow.binary.records import printable, signed
from gfxflow.checks.code.checker import CodeChecker
from gfxflow.errors import PatchError
from gfxflow.flow.arrays import indices_at, with_control
from gfxflow.flow.structure.layout import Layout
from gfxflow.isa.emitting.words import WORD, emitter
from gfxflow.isa.hazards.kinds import Kind, ops_of_kind, sets_expert_mode
from gfxflow.isa.instruction import CALLS, DIRECT
from gfxflow.machine.operations import Role
from gfxflow.proof.result import ProofResult
from gfxflow.semantics.modes import INDEX_BITS, Mode, Setting, mode_change
from gfxflow.semantics.pc_relative import long_jumps

_NAME_WIDTH = 80


class Position(StrEnum):
    BEFORE = "before"
    REPLACE = "replace"
    AFTER = "after"


class PatchRoute(StrEnum):
    IN_PLACE = "in-place"
    NEAR = "near"
    FAR = "far"
    ISLAND = "island"


class Refusal(StrEnum):
    """The codes are stable."""

    BAD_TEXT = "bad-text"
    BAD_SITE = "bad-site"
    OVERLAP = "overlap"
    NO_REGISTER = "no-register"
    NO_ROUTE = "no-route"
    UNRESOLVED = "unresolved"
    UNSUPPORTED = "unsupported"
    FAILED_CHECK = "failed-check"
    DIFFERENT = "different-results"


class Insertion(NamedTuple):
    """A text for the instruction of this index. The texts of one rule share their scratch."""

    at: int
    position: Position
    text: str
    rule: str | None = None


class Original:
    """A code object with its proof, as both analyses give it."""

    def __init__(self, layout: Layout, proof: ProofResult, checker: CodeChecker) -> None:
        self.layout, self.proof, self.checker = layout, proof, checker
        self.image, self.code = layout.program.image, layout.code
        self.traits = self.code.traits
        setters = map(
            self.code.at, self.code.with_op(*ops_of_kind(self.code.op_names, Kind.SETS_REGISTER))
        )
        self.is_expert = any(sets_expert_mode(each, self.traits) for each in setters)
        """Whether some code turns off interlocks, so that every dependency needs a wait."""
        self.emitter = emitter(self.code.processor, self.is_expert)
        self.addresses, self.controls = self.code.address.data, self.code.control.data
        ends = [section.address + section.size for section in self.image.code_sections]
        self._section_lasts = frozenset((self.code.address.searchsorted(ends) - 1).tolist())

    def setting_at(self, index: int) -> Setting:
        modes = self.layout.modes
        mode = Mode(modes.value.item(index), modes.unknown.item(index)) if modes else Mode()
        return Setting(self.traits, self.code.wave_size.item(index), mode)

    def mode_after(self, index: int) -> Mode:
        instruction, mode = self.code.at(index), self.setting_at(index).mode
        if change := mode_change(instruction, self.traits):
            return change.apply(mode)
        if self.has_next(index) and (instruction.control in CALLS or mode.possible & INDEX_BITS):
            return self.setting_at(index + 1).mode
        return mode

    def is_reachable(self, index: int) -> bool:
        return bool(self.checker.graph.is_reachable[self.layout.blocks.block_of(index)])

    def end_of(self, index: int) -> int:
        return self.addresses[index] + self.code.size_at(index)

    def has_next(self, index: int) -> bool:
        """Whether another instruction follows in its section."""
        return index not in self._section_lasts

    def target_of(self, index: int) -> int | None:
        """Return the address that a branch, a call or a jump holds the distance to."""
        if self.controls[index] in DIRECT:
            return (
                self.addresses[index]
                + WORD
                + WORD * signed(self.code.words_at(index)[0] & 0xFFFF, 16)
            )
        return self._long_jumps.get(index) if self.controls[index] else None

    @cached_property
    def has_late_answers(self) -> bool:
        """Whether SCC may be written some time after the instruction that asked for it."""
        return bool(self.code.with_op(*ops_of_kind(self.code.op_names, Kind.ANSWERS_LATE)))

    @cached_property
    def has_indexed_moves(self) -> bool:
        return bool(self.code.with_role(Role.INDEXED_MOVE))

    def gets_pc(self, index: int) -> bool:
        return index in self._getting_pc

    @cached_property
    def _getting_pc(self) -> frozenset[int]:
        return frozenset(self.code.with_role(Role.GET_PC))

    @cached_property
    def reading_pc(self) -> list[int]:
        """The instructions that hand their own address to the hardware, as a trap does."""
        return self.code.with_role(Role.READS_PC)

    @cached_property
    def _long_jumps(self) -> dict[int, int]:
        return dict(long_jumps(self.code))

    @cached_property
    def is_entered(self) -> NDArray[np.bool_]:
        """The protected instructions, and those that unreachable code or a symbol leads to."""
        code, transfers = self.code, self.layout.transfers
        marks = np.zeros(len(code) + 1, np.bool_)  # the spare one is for what is no instruction
        marks[indices_at(code, code.branch_targets(with_control(code, *DIRECT)))] = True
        marks[with_control(code, *CALLS) + 1] = True
        landings = [target for site in transfers.sites.values() for target in site.targets]
        sections = [section.address for section in self.image.code_sections]
        places = [*self.layout.entries, *landings, *self._long_jumps.values(), *sections]
        marks[indices_at(code, [at for at in places if at >> 62 == 0])] = True
        return marks

    def refusal(self, reason: Refusal, cause: str, at: int | None = None) -> PatchError:
        place = ""
        if at is not None:
            name = self.layout.function_name_at(address := self.addresses[at])
            inside = f" in {name[:_NAME_WIDTH]}" if name else ""
            place = f"at {address:#x}{inside} ({self.layout.texts(at, at + 1)[0]}): "
        return PatchError(printable(f"{self.image.source}: {place}{cause}"), reason.value)
