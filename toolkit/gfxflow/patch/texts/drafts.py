"""Each text as it would be with any scratch registers: what it reads, writes and leads to."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain

from gfxflow.errors import FormatError, PatchError
from gfxflow.flow.structure.blocks import FALLS_THROUGH
from gfxflow.isa.instruction import CALLS, Control
from gfxflow.machine import registers as reg
from gfxflow.machine.operations import Lanes, Role, operation
from gfxflow.machine.register_names import registers_in_text
from gfxflow.patch.edits import Insertion, Original, Position, Refusal
from gfxflow.patch.texts.assembling import TO_TARGET, Assembled, BadText, Snippet, assemble_all
from gfxflow.patch.texts.placeholders import Template, filled, template_of
from gfxflow.semantics.footprint import Footprint, footprint
from gfxflow.semantics.modes import mode_change

_STAND_INS = reg.span(0, 96) | reg.span(reg.VGPR0, reg.VGPR_BANK_SIZE)
_SPECIALS = {"vcc": reg.VCC, "exec": reg.EXEC, "m0": reg.span(reg.M0)}
_SPECIAL_NAME = re.compile(rf"\b({'|'.join(_SPECIALS)})(?:_lo|_hi)?\b")
_INDIRECT = (Control.JUMP, Control.INDIRECT_CALL, Control.OTHER_JUMP)


@dataclass(eq=False)
class Draft:
    """Sites share one where their text, their instruction and their setting are the same."""

    template: Template
    snippet: Snippet
    stand_ins: int
    steps: Sequence[Assembled] = ()
    touches: Footprint = field(default_factory=Footprint)
    """Without the scratch registers."""
    needs_idle_lanes: bool = False
    """Whether it may write lanes that are not active at its site."""
    leaves: bool = False
    """Whether control can leave it other than at its end."""
    falls_through: bool = True
    reads_scratch: bool = False
    """Whether it reads a scratch register that it has not written."""
    unmeant: int = 0
    """The special registers that it writes and does not name."""

    def complete(self, steps: Sequence[Assembled]) -> None:
        whole = reduce(Footprint.then, (step.touches for step in steps), Footprint())
        controls = {step.instruction.control for step in steps} - {Control.NONE}
        if controls or whole.writes & reg.EXEC:
            whole = Footprint(
                _needed(steps, ends_vectors=not whole.writes & reg.EXEC), whole.writes
            )
        names = _SPECIAL_NAME.findall(self.template.text)
        results = (s.instruction.operands.get(role) for s in steps for role in ("dst", "sdst"))
        written = sum({1 << o.register for o in results if o and o.register is not None})
        names += [n for n in _SPECIAL_NAME.findall(self.snippet[0]) if _SPECIALS[n] & written]
        unnamed = (registers for name, registers in _SPECIALS.items() if name not in names)
        self.unmeant = whole.writes & sum(unnamed, reg.span(reg.SCC))
        self.reads_scratch = bool(whole.reads & self.stand_ins)
        self.steps, self.touches = steps, Footprint(*(each & ~self.stand_ins for each in whole))
        self.needs_idle_lanes = bool(whole.writes & reg.EXEC) or any(
            operation(step.instruction.op).writes_lanes is Lanes.ANY for step in steps
        )
        branches = {step.branch for step in steps}
        self.leaves = TO_TARGET in branches or not controls.isdisjoint(_INDIRECT)
        is_final = steps and steps[-1].instruction.control not in FALLS_THROUGH
        self.falls_through = not is_final or len(steps) in branches

    @property
    def is_plain(self) -> bool:
        """Whether control stays in it until its end."""
        return self.falls_through and not self.leaves


def _needed(steps: Sequence[Assembled], ends_vectors: bool) -> int:
    """Return the registers that some path through a text reads before it writes them."""
    live, earlier = [0] * (len(steps) + 1), None
    ending = reg.EVERYTHING if ends_vectors else ~reg.VECTORS
    while live != earlier:
        earlier = live.copy()
        for number, step in reversed(list(enumerate(steps))):
            later = live[number + 1] * (step.instruction.control in FALLS_THROUGH)
            later |= 0 if step.branch is None else live[step.branch]
            live[number] = later & ~(step.touches.kills & ending) | step.touches.reads
    return live[0]


@dataclass(eq=False, slots=True)
class EditedSite:
    at: int
    own: Footprint
    """The instruction's."""
    texts: list[tuple[Insertion, Draft]]
    """In the order in which they run."""

    def drafts(self, position: Position) -> list[Draft]:
        return [draft for insertion, draft in self.texts if insertion.position is position]

    @property
    def replacement(self) -> Draft | None:
        return next(iter(self.drafts(Position.REPLACE)), None)

    @property
    def named(self) -> int:
        """The registers that the instruction or a text touches, scratch aside."""
        named = self.own.reads | self.own.writes
        for _, draft in self.texts:
            named |= draft.touches.reads | draft.touches.writes
        return named

    def touches(self) -> Footprint:
        """Only what the instruction kills counts as killed, since a text's SCC may be restored."""
        middle = self.own
        if replacement := self.replacement:
            middle = replacement.touches._replace(kills=replacement.touches.kills & middle.kills)
        before, after = (
            [draft.touches._replace(kills=0) for draft in self.drafts(position)]
            for position in (Position.BEFORE, Position.AFTER)
        )
        whole = reduce(Footprint.then, [*before, middle, *after])
        if whole.writes & reg.EXEC:
            reads = reduce(Footprint.either, [*before, middle, *after]).reads
            return Footprint(reads, whole.writes, whole.kills & ~reg.VECTORS)
        return whole


def draft_sites(original: Original, insertions: Iterable[Insertion]) -> dict[int, EditedSite]:
    """Return the sites by ascending index."""
    sites: dict[int, EditedSite] = {}
    drafts: dict[Hashable, Draft] = {}
    footprints: dict[Hashable, Footprint] = {}
    order = list(Position)
    for insertion in sorted(insertions, key=lambda each: (each.at, order.index(each.position))):
        instruction, setting = original.code.at(insertion.at), original.setting_at(insertion.at)
        if (own := footprints.get(case := (instruction, setting))) is None:
            own = footprints[case] = footprint(instruction, setting, in_range=True)
        try:
            template = template_of(insertion.text)
            key = insertion.text, case if template.is_about_site else setting.wave_size
            if key not in drafts:
                drafts[key] = _draft(original, insertion.at, template)
        except FormatError as error:
            raise bad_text(original, insertion, str(error)) from None
        site = sites.setdefault(insertion.at, EditedSite(insertion.at, own, []))
        site.texts.append((insertion, drafts[key]))
    texts = list(chain.from_iterable(site.texts for site in sites.values()))
    assembled = assembled_texts(original, [(each, draft.snippet) for each, draft in texts])
    for draft in drafts.values():
        draft.complete(assembled[draft.snippet])
    for site in sites.values():
        _check_site(original, site)
    return sites


def assembled_texts(
    original: Original, texts: Sequence[tuple[Insertion, Snippet]]
) -> Mapping[Snippet, Sequence[Assembled]]:
    try:
        return assemble_all((snippet for _, snippet in texts), original.image.target)
    except BadText as error:
        culprit = next(insertion for insertion, snippet in texts if snippet == error.snippet)
        raise bad_text(original, culprit, str(error)) from None


def bad_text(original: Original, insertion: Insertion, cause: str) -> PatchError:
    owner = f"rule {insertion.rule}, " if insertion.rule else ""
    return original.refusal(
        Refusal.BAD_TEXT, f"{owner}`{insertion.position}` text: {cause}", insertion.at
    )


def lowest_free(free: int, width: int) -> int | None:
    """Return the first of one register, or of an aligned pair."""
    starts = free if width == 1 else free & free >> 1 & reg.EVERYTHING // 3
    return (starts & -starts).bit_length() - 1 if starts else None


def _draft(original: Original, at: int, template: Template) -> Draft:
    instruction, setting = original.code.at(at), original.setting_at(at)
    places, stand_ins = {}, 0
    if template.scratch:
        blanks = dict.fromkeys(template.scratch, (reg.TTMP0, 2))
        free = _STAND_INS & ~registers_in_text(filled(template, instruction, setting.mode, blanks))
        for name, kind in template.scratch.items():
            width = kind.width(setting.wave_size)
            if (first := lowest_free(free & ~stand_ins & kind.file, width)) is None:
                raise FormatError("it asks for more scratch registers than a wave has")
            places[name], stand_ins = (first, width), stand_ins | reg.span(first, width)
    text = filled(template, instruction, setting.mode, places)
    return Draft(template, (text, setting.wave_size), stand_ins)


def _check_site(original: Original, site: EditedSite) -> None:
    replacements, control = site.drafts(Position.REPLACE), original.controls[site.at]
    if len(replacements) > 1:
        rules = [each.rule for each, _ in site.texts if each.position is Position.REPLACE]
        by = f", by {' and '.join(map(str, rules))}" if all(rules) else ""
        raise original.refusal(Refusal.OVERLAP, f"edits overlap: it is replaced twice{by}", site.at)
    goes_on = replacements[0].falls_through if replacements else control in FALLS_THROUGH
    if site.drafts(Position.AFTER) and not goes_on:
        cause = "control never passes it, so code after it would not run"
        raise original.refusal(Refusal.BAD_SITE, cause, site.at)
    for insertion, draft in site.texts:
        steps = [step for step in draft.steps if step.instruction.control or step.branch]
        if any(s.branch == TO_TARGET for s in steps) and original.target_of(site.at) is None:
            raise bad_text(original, insertion, "only a direct branch or call has a {target}")
        calls = {step.instruction.control for step in steps} & {*_INDIRECT, Control.CALL}
        if (draft.leaves or calls) and not (insertion.position is Position.REPLACE and control):
            cause = "only the replacement of a branch, a call or a jump may lead elsewhere"
            raise bad_text(original, insertion, cause)
        if calls and any(step.instruction.control in CALLS for step in draft.steps[:-1]):
            raise bad_text(original, insertion, "a call must be its last instruction")
        if draft.reads_scratch and insertion.position is Position.AFTER and control in CALLS:
            raise bad_text(original, insertion, "no scratch register lasts through a call")
        replaced = [original.code.at(site.at)] * (insertion.position is Position.REPLACE)
        instructions = [*replaced, *(step.instruction for step in draft.steps)]
        if any(mode_change(each, original.traits) for each in instructions):
            hint = "; name v300, and it gets its bank" * original.traits.vgpr_banks
            raise bad_text(
                original, insertion, f"a patch cannot change how VGPRs are numbered{hint}"
            )
        if draft.stand_ins and any(operation(i.op).role is Role.INDEXED_MOVE for i in instructions):
            raise bad_text(original, insertion, "an indexed move could reach its scratch registers")
