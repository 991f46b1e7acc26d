"""What a patched object must pass before anyone sees it."""

from __future__ import annotations

import io
from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxflow.binary.elf import structures as elf
from gfxflow.binary.elf.image import Image
from gfxflow.checks.code.checker import REGION_SIZE, CodeChecker
from gfxflow.checks.code.mistakes import Mistake
from gfxflow.checks.diagnostics import check
from gfxflow.checks.findings import NOT_CHECKED
from gfxflow.errors import PatchError, Severity
from gfxflow.flow.arrays import indices_at
from gfxflow.flow.program import Program
from gfxflow.flow.structure.layout import Layout
from gfxflow.patch.edits import Original, PatchRoute, Refusal
from gfxflow.patch.routes.planning import Plan
from gfxflow.proof.confirmation import confirm
from gfxflow.proof.prove import prove
from gfxflow.proof.sites import Verdict

_STRONGEST_FIRST = (Verdict.PROVEN, Verdict.ASSUMED, Verdict.UNRESOLVED)


class NewMistake(NamedTuple):
    at: int
    """The instruction of the original that it stands at, or for."""
    mistake: Mistake


class PlanSummary(NamedTuple):
    """All that the checks need of a plan."""

    landings: set[int]
    origins: NDArray[np.int64]
    """Rows of where new code starts and ends, and of the instruction that it stands for."""
    has_texts_in_place: bool

    @classmethod
    def of(cls, plan: Plan) -> PlanSummary:
        spans = (
            (address + offset, address + piece.size, at)
            for address, piece, _, _ in plan.placed
            for offset, at in piece.origins
        )
        origins = np.fromiter(chain.from_iterable(spans), np.int64).reshape(-1, 3)
        in_place = any(window.route is PatchRoute.IN_PLACE for window in plan.windows)
        return cls(plan.landings, origins[origins[:, 0].argsort(kind="stable")].T, in_place)


class Patched:
    """The new object, with the analyses that checking it has needed."""

    def __init__(self, original: Original, placement: PlanSummary, data: bytes) -> None:
        self._original, self._placement = original, placement
        self._check_file(data)
        self.program = Program(Image(data, original.image.source))
        self.solved = prove(self.program)
        self.proof = confirm(self.program, self.solved)
        self.layout = Layout(self.program, self.solved.transfers)
        self.checker = CodeChecker(self.layout, self.solved)
        self._check_proof()

    def _check_file(self, data: bytes) -> None:
        from elftools.elf.elffile import ELFFile

        file, image = ELFFile(io.BytesIO(data)), self._original.image
        sections = list(file.iter_sections())
        loads = [segment.header for segment in file.iter_segments("PT_LOAD")]
        for old, new in zip(image.elf.sections, sections, strict=False):
            place = new["sh_addr"], new["sh_offset"], new["sh_size"]
            if old.sh_flags & elf.SHF_ALLOC and place != (old.sh_addr, old.sh_offset, old.sh_size):
                raise self.failure(f"section {old.name} has moved")
        for new in sections[len(image.elf.sections) :]:
            shift, end = new["sh_addr"] - new["sh_offset"], new["sh_addr"] + new["sh_size"]
            homes = [
                s for s in loads if s.p_vaddr <= new["sh_addr"] and end <= s.p_vaddr + s.p_filesz
            ]
            if new["sh_flags"] & elf.SHF_ALLOC and [s.p_vaddr - s.p_offset for s in homes] != [
                shift
            ]:
                raise self.failure(f"section {new.name} is not loaded at its address")
        if max(s.p_vaddr + s.p_memsz for s in loads) != loads[-1].p_vaddr + loads[-1].p_memsz:
            raise self.failure("its last segment is not the highest")

    def _check_proof(self) -> None:
        old, new = self._original.proof, self.proof
        if _STRONGEST_FIRST.index(new.verdict) > _STRONGEST_FIRST.index(old.verdict):
            weak = [
                (s.address, s.reason or ", ".join(s.assumptions))
                for s in new.sites
                if s.verdict is new.verdict
            ]
            address, cause = [*((p.address, p.message) for p in new.problems), *weak][0]
            raise self.failure(f"its proof would be {new.verdict} ({cause})", self._origin(address))
        entered = self._original.code.address[self._original.is_entered[:-1]]
        if len(lost := entered[indices_at(self.program.instructions, entered) < 0]):
            raise self.failure(f"no instruction would start at {lost[0]:#x}, where control enters")
        meant = self._placement.landings

        def was_entered(address: int) -> bool:
            index = self._original.code.index_of(address)
            return index is not None and bool(self._original.is_entered[index])

        for site in new.sites:
            if strays := [
                target for target in site.targets if target not in meant and not was_entered(target)
            ]:
                cause = f"control would land at {strays[0]:#x}, which it could not before"
                raise self.failure(cause, self._origin(site.address))

    def check_kernels(self) -> None:
        def errors(layout: Layout) -> dict[tuple[str | None, str, str | None], str]:
            found = check(layout.program.image, lambda: layout)
            return {
                (f.kernel, f.code, f.field): f.message
                for f in found
                if f.severity is Severity.ERROR
            }

        if new := errors(self.layout):
            for key in new.keys() & errors(self._original.layout):
                del new[key]
        for (kernel, code, _), message in new.items():
            entry = next((k.entry for k in self.program.image.kernels if k.name == kernel), -1)
            raise self.failure(f"{code}: {message}", self._original.code.index_of(entry))

    def new_mistakes(self, with_warnings: bool) -> list[NewMistake]:
        """Return those that the original does not have at the same instruction."""
        found = [
            NewMistake(self._origin(address), mistake)
            for address, mistake in _mistakes(self.checker)
            if mistake.severity is Severity.ERROR or with_warnings
        ]
        if not found:
            return []
        index_of = self._original.code.index_of
        old = {(index_of(address), m.code) for address, m in _mistakes(self._original.checker)}
        return [each for each in found if (each.at, each.mistake.code) not in old]

    def failure(self, cause: str, at: int | None = None) -> PatchError:
        return self._original.refusal(
            Refusal.FAILED_CHECK, f"the result fails its check: {cause}", at
        )

    def _origin(self, address: int) -> int:
        starts, ends, origins = self._placement.origins
        if (position := int(starts.searchsorted(address, "right")) - 1) >= 0 and address < ends[
            position
        ]:
            return int(origins[position])
        return max(bisect_right(self._original.addresses, address) - 1, 0)


def _mistakes(checker: CodeChecker) -> Iterator[tuple[int, Mistake]]:
    for blocks in checker.graph.closed_runs(REGION_SIZE):
        for address, mistake in checker.every_mistake(blocks):
            if mistake.severity is not Severity.NOTE and mistake.code != NOT_CHECKED:
                yield address, mistake
