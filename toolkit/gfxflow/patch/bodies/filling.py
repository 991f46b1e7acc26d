"""Each text with its scratch registers, and with what saves and restores the state around it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple, TypeAlias

from gfxflow.isa.emitting.texts import (
    INDEXING_OFF,
    address_of_data,
    indexing_on,
    keeping,
    lane_moves,
)
from gfxflow.isa.hazards.kinds import Kind
from gfxflow.isa.instruction import CALLS
from gfxflow.machine import registers as reg
from gfxflow.patch.edits import Insertion, Original, Position, Refusal
from gfxflow.patch.registers.scratch import FRAME, Allocator
from gfxflow.patch.texts.assembling import Assembled
from gfxflow.patch.texts.drafts import Draft, EditedSite, assembled_texts, lowest_free
from gfxflow.patch.texts.placeholders import COUNTER, ScratchKind, filled
from gfxflow.semantics.footprint import is_vector
from gfxflow.semantics.modes import INDEX_BITS, INDEX_SHIFT, SKIP_BIT, Mode

_SPECIALS = ((reg.SCC, 1), (reg.VCC_LO, 2), (reg.EXEC_LO, 2), (reg.M0, 1))
_SCC = reg.span(reg.SCC)
_FEWEST_LANES = 32
_ALLOTTED = reg.SGPRS | reg.VECTORS | reg.VCC

_Pairs: TypeAlias = list[tuple[str, str]]
"""Texts that go ahead of a patch, each with the one that undoes it."""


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
        self._taken = self._lent = 0
        self._keeper: int | None = None
        """The VGPR whose lanes hold the SGPRs that are lent."""
        self._places: dict[tuple[str | None, bool, str], tuple[int, int]] = {}
        self._is_call = original.controls[site.at] in CALLS and original.has_next(site.at)

    def fill(self, counters: Iterator[int]) -> Iterator[_Wrapped]:
        original, at, own = self._original, self._site.at, self._site.own
        setting = original.setting_at(at)
        for insertion, draft in self._site.texts:
            is_after = insertion.position is Position.AFTER
            mode, earlier = original.mode_after(at) if is_after else setting.mode, self._taken
            places = {
                name: self._place(insertion, name, kind, kind.width(setting.wave_size))
                for name, kind in draft.template.scratch.items()
            }
            text = draft.snippet[0]
            if places:
                text = filled(draft.template, original.code.at(at), setting.mode, places)
            used = sum(reg.span(*place) for place in places.values())
            pairs = [
                *self._plain_vectors(insertion, draft, mode),
                *self._counter_address(insertion, draft, places.get(COUNTER)),
                *self._keep_lanes(insertion, used & self._lent & reg.VGPRS),
                *self._keep_specials(insertion, draft),
            ]
            pairs = [*self._keep_scalars(insertion), *pairs]
            scratch = (self._taken & ~earlier | used) & ~self._lent
            named = draft.touches.reads | draft.touches.writes | used
            self._allocator.in_texts |= scratch | named
            if needed := (scratch | named & ~own.reads & ~own.writes) & _ALLOTTED:
                self._allocator.take(at, needed)
            counter = next(counters) if COUNTER in places else None
            ahead, behind = ("\n".join(p[n] for p in pairs[:: 1 - 2 * n] if p[n]) for n in (0, 1))
            made = FilledText(insertion, draft, mode, scratch, counter, ())
            yield _Wrapped(made, (ahead, text, behind))

    def _place(
        self, insertion: Insertion, name: str, kind: ScratchKind, width: int
    ) -> tuple[int, int]:
        key = insertion.rule, insertion.position is Position.AFTER and self._is_call, name
        if key not in self._places:
            first = self._free(insertion, kind.file, width)
            if first is None and kind is ScratchKind.LANE_PAIR:
                first = lowest_free(reg.VGPRS & ~self._taken & ~self._site.named, width)
                self._lent |= reg.span(first or 0, width)
            self._places[key] = self._take(insertion, first, kind.file, width, f"{{{name}}}"), width
        return self._places[key]

    def _counter_address(
        self, insertion: Insertion, draft: Draft, place: tuple[int, int] | None
    ) -> _Pairs:
        """The additions write SCC, which the text must find as it was."""
        if place is None:
            return []
        lines = [address_of_data(place[0], self._original.traits)]
        is_ended = self._results(insertion, draft) & draft.touches.kills & _SCC
        if draft.touches.reads & _SCC or (not is_ended and self._live_after(insertion) & _SCC):
            save, restore = keeping(reg.SCC, 1, self._holder(insertion, reg.SCC, 1))
            lines = [save, *lines, restore]
        return [("\n".join(lines), "")]

    def _keep_lanes(self, insertion: Insertion, lent: int) -> _Pairs:
        return [
            lane_moves(self._holder(insertion, register, 1), reg.register_name(register), 0)
            for register in self._with_values(insertion, lent)
        ]

    def _keep_scalars(self, insertion: Insertion) -> _Pairs:
        keeper = reg.register_name(self._keeper or 0)
        return [
            lane_moves(reg.register_name(register), keeper, lane)[::-1]
            for lane, register in enumerate(self._with_values(insertion, self._lent & reg.SGPRS))
        ]

    def _with_values(self, insertion: Insertion, lent: int) -> Iterable[int]:
        """To save a register that is unset would be an error of the code check."""
        at, _ = self._point(insertion)
        return reg.members(lent and lent & ~self._allocator.flow(at).unset(at))

    def _borrow_scalars(self, width: int) -> int | None:
        """Take live SGPRs for a text that stands alone, and that control leaves only at its end."""
        (insertion, draft), *others = self._site.texts
        if others or insertion.position is Position.REPLACE or not draft.is_plain:
            return None
        modes = (
            self._original.setting_at(insertion.at).mode,
            self._original.mode_after(insertion.at),
        )
        if any(mode.possible & (INDEX_BITS | SKIP_BIT) for mode in modes):
            return None
        if self._keeper is None:
            self._keeper = self._free(insertion, reg.VGPRS, 1, in_any_lane=True)
        if self._keeper is None or (self._lent & reg.SGPRS).bit_count() + width > _FEWEST_LANES:
            return None
        (at, after), busy = self._point(insertion), self._taken | self._site.named | FRAME
        first = self._allocator.choose(at, reg.SGPRS & ~busy, width, after)
        if first is not None:
            self._taken |= 1 << self._keeper
            self._lent |= reg.span(first, width)
        return first

    def _keep_specials(self, insertion: Insertion, draft: Draft) -> _Pairs:
        spoiled = draft.unmeant & ~self._results(insertion, draft)
        spoiled &= self._live_after(insertion) if spoiled else 0
        return [
            keeping(first, width, self._holder(insertion, first, width))
            for first, width in _SPECIALS
            if spoiled & reg.span(first, width)
        ]

    def _results(self, insertion: Insertion, draft: Draft) -> int:
        """Return the registers that a replacement writes in its instruction's stead."""
        return self._site.own.writes & draft.touches.writes * (
            insertion.position is Position.REPLACE
        )

    def _live_after(self, insertion: Insertion) -> int:
        (at, after), texts = self._point(insertion), self._site.texts
        live = self._allocator.flow(at).live(at, after).in_any_lane | reg.EXEC
        for _, later in texts[[each is insertion for each, _ in texts].index(True) + 1 :]:
            live |= later.touches.reads
        return live

    def _plain_vectors(self, insertion: Insertion, draft: Draft, mode: Mode) -> _Pairs:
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

    def _holder(self, insertion: Insertion, kept: int, width: int) -> str:
        first, purpose = (
            self._free(insertion, reg.SGPRS, width),
            f"keeping {reg.range_name(kept, width)}",
        )
        return reg.range_name(self._take(insertion, first, reg.SGPRS, width, purpose), width)

    def _free(
        self, insertion: Insertion, file: int, width: int, in_any_lane: bool = False
    ) -> int | None:
        site, allocator = self._site, self._allocator
        at, after = self._point(insertion)
        if at == site.at:  # a later text may share the register
            after |= site.texts[-1][0].position is not Position.BEFORE and not self._is_call
        any_lane = in_any_lane or any(draft.needs_idle_lanes for _, draft in site.texts)
        busy = self._taken | site.named
        for is_after in {False, after}:
            if file == reg.VGPRS and allocator.has_callers_lanes(at, is_after, any_lane):
                return None
            busy |= allocator.busy(at, is_after, any_lane)
        return allocator.choose(at, file & ~busy, width, after)

    def _take(
        self, insertion: Insertion, first: int | None, file: int, width: int, purpose: str
    ) -> int:
        if first is None and file == reg.SGPRS:
            first = self._borrow_scalars(width)
        if first is None:
            what = f"{'SGPR' if file == reg.SGPRS else 'VGPR'}{' pair' * (width > 1)}"
            cause = f"no {what} is free for {purpose}"
            if file == reg.VGPRS and self._allocator.supply(insertion.at).is_outside:
                cause += ": the text may write idle lanes, which are an outside caller's"
            elif file == reg.SGPRS:
                cause += "; only a lone before or after text can borrow one, and that takes a VGPR"
            raise self._original.refusal(Refusal.NO_REGISTER, cause, insertion.at)
        self._taken |= reg.span(first, width)
        return first
