"""Which runs of instructions may move to a trampoline."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable

from gfxflow.binary.elf.image import SymbolKind
from gfxflow.isa.emitting.words import WORD
from gfxflow.isa.groups import LONGEST_GROUP, group_end, group_heads, group_length
from gfxflow.isa.instruction import Control
from gfxflow.patch.edits import Original
from gfxflow.semantics.pc_relative import is_relative_jump


class Mobility:
    def __init__(self, original: Original) -> None:
        self._original, code = original, original.code
        self._hints, tied = group_heads(code)
        self._fixed = {at + n: "its wait must follow it at once" for at in tied for n in (0, 1)}
        words = [(at, WORD, "it is read as data") for at in original.proof.code_read_as_data]
        words += [(at, size, "the loader changes it") for at, size in original.image.opaque]
        objects = (s for s in original.image.symbols if s.size and s.kind is SymbolKind.OBJECT)
        words += [(each.address, each.size, "it is part of a variable") for each in objects]
        for address, size, why in words:
            if original.image.is_code(address):
                low, high = code.address.searchsorted([address, address + size - 1], "right")
                self._fixed.update(dict.fromkeys(range(low - 1, high), why))
        self._reading_pc = frozenset(original.reading_pc)
        self._is_entered = original.is_entered.data

    def why_fixed(self, at: int) -> str | None:
        """Return why an instruction's bytes must stay as they are."""
        return self._fixed.get(at)

    def why_immovable(self, at: int) -> str | None:
        original, control = self._original, self._original.controls[at]
        if not control or at in self._fixed:
            return self._fixed.get(at)
        if control in (Control.INVALID, Control.OTHER_JUMP):
            return "where it leads is not known"
        if (target := original.target_of(at)) is not None:
            return None if original.code.index_of(target) is not None else "it leads to no code"
        if control == Control.JUMP and is_relative_jump(original.code.at(at)):
            return "it jumps by a distance in a register"
        return None

    def may_join(self, at: int, branches: bool) -> bool:
        """Whether an instruction may move though nothing is asked of it."""
        control = self._original.controls[at]
        if not control:
            is_plain = at not in self._fixed and at not in self._reading_pc
            return is_plain and (branches or not self._original.gets_pc(at))
        return branches and control <= Control.CONDITIONAL and not self.why_immovable(at)

    def is_joined(self, at: int) -> bool:
        """Whether control comes to an instruction only from the one before."""
        original = self._original
        return (
            at > 0
            and original.has_next(at - 1)
            and not self._is_entered[at]
            and original.controls[at - 1] in (Control.NONE, Control.CONDITIONAL)
        )

    def cut_hints(self, changed: Iterable[range]) -> set[int]:
        """Return the hints that speak of an instruction which moves or changes."""
        code, blocks, cut = self._original.code, self._original.layout.blocks, set()
        for run in changed if self._hints else ():
            low, high = (
                bisect_left(self._hints, n) for n in (run.start - 2 * LONGEST_GROUP, run.stop)
            )
            for head in self._hints[low:high]:
                if length := group_length(code.at(head)):
                    end = group_end(code, head, length)
                else:
                    end = blocks.stop.item(blocks.block_of(head))
                if end > run.start:
                    cut.add(head)
        return cut
