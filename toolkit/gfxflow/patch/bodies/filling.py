"""Each text with its scratch registers, and with what saves and restores the state around it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from gfxflow.isa.emitting.texts import INDEXING_OFF, address_of_data, indexing_on, keeping
from gfxflow.isa.hazards.kinds import Kind
from gfxflow.machine import registers as reg
from gfxflow.patch.edits import CALLS, Insertion, Original, Position, Refusal
from gfxflow.patch.registers.scratch import Allocator
from gfxflow.patch.texts.assembling import Assembled
from gfxflow.patch.texts.drafts import Draft, EditedSite, assembled_texts
from gfxflow.patch.texts.placeholders import COUNTER, filled
from gfxflow.semantics.footprint import is_vector
from gfxflow.semantics.modes import INDEX_BITS, INDEX_SHIFT, SKIP_BIT, Mode

_SPECIALS = ((reg.SCC, 1), (reg.VCC_LO, 2), (reg.EXEC_LO, 2), (reg.M0, 1))
_SCC = reg.span(reg.SCC)
_ALLOTTED = reg.SGPRS | reg.VGPRS


class FilledText(NamedTuple):
    insertion: Insertion
    draft: Draft
    mode: Mode
    scratch: int
    counter: int | None
    parts: Sequence[Sequence[Assembled]]
    """What goes ahead of the text, the text, and what goes behind it."""


class _Wrapped(NamedTuple):
    text: FilledText
    sources: tuple[str, str, str]


def fill_sites(
    original: Original, sites: Mapping[int, EditedSite], allocator: Allocator
) -> dict[int, list[FilledText]]:
    counters = count()
    wrapped = [
        w for site in sites.values() for w in _Site(original, site, allocator).fill(counters)
    ]
    assembled = {text.draft.snippet: text.draft.steps for text, _ in wrapped}
    wanted = [
        (text.insertion, snippet)
        for text, sources in wrapped
        for source in filter(None, sources)
        if (snippet := (source, text.draft.snippet[1])) not in assembled
    ]
    assembled.update(assembled_texts(original, wanted))
    found: dict[int, list[FilledText]] = {at: [] for at in sites}
    for text, sources in wrapped:
        parts = [assembled[source, text.draft.snippet[1]] if source else () for source in sources]
        found[text.insertion.at].append(text._replace(parts=parts))
    return found


class _Site:
    def __init__(self, original: Original, site: EditedSite, allocator: Allocator) -> None:
        self._original, self._site, self._allocator = original, site, allocator
        self._taken = 0
        self._places: dict[tuple[str | None, bool, str], tuple[int, int]] = {}
        at = site.at
        self._is_call = original.controls[at] in CALLS and original.has_next(at)

    def fill(self, counters: Iterator[int]) -> Iterator[_Wrapped]:
        original, at = self._original, self._site.at
        setting = original.setting_at(at)
        for insertion, draft in self._site.texts:
            is_after = insertion.position is Position.AFTER
            mode, before = original.mode_after(at) if is_after else setting.mode, self._taken
            places = {}
            for name, kind in draft.template.scratch.items():
                if (key := (insertion.rule, is_after and self._is_call, name)) not in self._places:
                    width = kind.width(setting.wave_size)
                    first = self._take(insertion, kind.file, width, f"{{{name}}}")
                    self._places[key] = first, width
                places[name] = self._places[key]
            text = draft.snippet[0]
            if places:
                text = filled(draft.template, original.code.at(at), setting.mode, places)
            ahead, behind = self._keep(insertion, draft, mode)
            if COUNTER in places:
                ahead.append(address_of_data(places[COUNTER][0], original.traits))
            scratch = self._taken & ~before | sum(reg.span(*place) for place in places.values())
            named = draft.touches.reads | draft.touches.writes
            self._allocator.in_texts |= scratch | named
            own = self._site.own
            if needed := (scratch | named & ~own.reads & ~own.writes) & _ALLOTTED:
                self._allocator.take(at, needed)
            counter = next(counters) if COUNTER in places else None
            sources = "\n".join(ahead), text, "\n".join(reversed(behind))
            yield _Wrapped(FilledText(insertion, draft, mode, scratch, counter, ()), sources)

    def _keep(self, insertion: Insertion, draft: Draft, mode: Mode) -> tuple[list[str], list[str]]:
        pairs = []
        spoiled = draft.unmeant | _SCC * (COUNTER in draft.template.names)
        if insertion.position is Position.REPLACE:
            spoiled &= ~(self._site.own.writes & draft.touches.writes)
        if spoiled:
            flow, (at, after) = self._allocator.flow(self._site.at), self._point(insertion)
            live = flow.live(at, after).in_any_lane | reg.EXEC
            texts = self._site.texts
            for _, later in texts[[each is insertion for each, _ in texts].index(True) + 1 :]:
                live |= later.touches.reads
            for first, width in _SPECIALS:
                if spoiled & live & reg.span(first, width):
                    purpose = f"keeping {reg.range_name(first, width)}"
                    holder = reg.range_name(self._take(insertion, reg.SGPRS, width, purpose), width)
                    pairs.append(keeping(first, width, holder))
        if mode.possible & (INDEX_BITS | SKIP_BIT):
            pairs += self._plain_vectors(insertion, draft, mode)
        return [save for save, _ in pairs], [restore for _, restore in pairs]

    def _plain_vectors(
        self, insertion: Insertion, draft: Draft, mode: Mode
    ) -> list[tuple[str, str]]:
        """A replacement runs in the mode of its site. Other texts mean the VGPRs that they name."""
        is_replacement, cause = insertion.position is Position.REPLACE, None
        is_indexed = mode.possible & INDEX_BITS and any(
            step.sort.kinds & Kind.VALU for step in draft.steps
        )
        if is_replacement:
            if is_indexed and draft.stand_ins & reg.VGPRS:
                cause = "GPR indexing may be on there, and would displace the scratch VGPRs"
        elif mode.possible & SKIP_BIT and any(is_vector(s.instruction) for s in draft.steps):
            cause = "VSKIP may be on there, and would skip the text's vector instructions"
        elif is_indexed and mode.unknown & INDEX_BITS:
            cause = "GPR indexing differs between the paths to it"
        if cause:
            raise self._original.refusal(Refusal.BAD_SITE, cause, insertion.at)
        pair = INDEXING_OFF, indexing_on((mode.value & INDEX_BITS) >> INDEX_SHIFT)
        return [pair] if is_indexed and not is_replacement else []

    def _point(self, insertion: Insertion) -> tuple[int, bool]:
        """Return the instruction that control goes on to from a text, or that it has passed."""
        if insertion.position is Position.AFTER and self._is_call:
            return insertion.at + 1, False
        return insertion.at, insertion.position is not Position.BEFORE

    def _take(self, insertion: Insertion, file: int, width: int, purpose: str) -> int:
        site, allocator = self._site, self._allocator
        at, after = self._point(insertion)
        if at == site.at:  # a later text may share the register
            after |= site.texts[-1][0].position is not Position.BEFORE and not self._is_call
        any_lane = any(draft.needs_idle_lanes for _, draft in site.texts)
        busy = self._taken | site.named | allocator.busy(at, False, any_lane)
        busy |= allocator.busy(at, True, any_lane) if after else 0
        if (first := allocator.choose(at, file & ~busy, width, after)) is None:
            what = f"{'SGPR' if file == reg.SGPRS else 'VGPR'}{' pair' * (width > 1)}"
            cause = f"no {what} is free for {purpose}"
            if any_lane and file == reg.VGPRS and allocator.supply(at).is_outside:
                cause += ": the text may write idle lanes, which are an outside caller's"
            raise self._original.refusal(Refusal.NO_REGISTER, cause, site.at)
        self._taken |= reg.span(first, width)
        return first
