"""The bytes that do an instruction's work somewhere else, with its edits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

from gfxflow.flow.structure.blocks import FALLS_THROUGH
from gfxflow.isa.emitting.texts import ADDRESS_MARK
from gfxflow.isa.emitting.words import WORD, aimed
from gfxflow.isa.hazards.kinds import MEMORY, Kind
from gfxflow.isa.hazards.sorts import sort_at
from gfxflow.isa.instruction import CALLS, Control, Instruction
from gfxflow.machine import registers as reg
from gfxflow.machine.operations import Counter, Role, operation
from gfxflow.patch.bodies.filling import FilledText, fill_sites
from gfxflow.patch.bodies.spacing import Spacing
from gfxflow.patch.bodies.waiting import LOADING, covered_loads, left_behind
from gfxflow.patch.edits import Original, Position, Refusal
from gfxflow.patch.pieces import CodePiece, Pointer
from gfxflow.patch.registers.scratch import Allocator
from gfxflow.patch.texts.assembling import TO_TARGET, Assembled
from gfxflow.patch.texts.drafts import EditedSite
from gfxflow.semantics.footprint import Footprint
from gfxflow.semantics.modes import BANK_BITS

_SCALARS = reg.SGPRS | reg.VCC
_ACCESSES = (MEMORY | Kind.SMEM).value
_SCC = reg.span(reg.SCC)


class Bodies:
    def __init__(self, original: Original, sites: Mapping[int, EditedSite]) -> None:
        self.original, self.sites, self._emitter = original, sites, original.emitter
        self.allocator = Allocator(original, sites)
        self.texts = fill_sites(original, sites, self.allocator)
        parts = {id(p): p for texts in self.texts.values() for text in texts for p in text.parts}
        self.spacing = Spacing(original.code, parts.values())
        self._made: dict[tuple[object, ...], CodePiece] = {}
        self.scc_wait = self._emitter.wait([Counter.SCALAR] * original.has_late_answers)
        self._with_fixed_link = {at for at in sites if self._needs_own_link(at)}
        self.holders: dict[int, int] = {}
        """By instruction, the register that keeps SCC while its PC is made."""

    def _needs_own_link(self, at: int) -> bool:
        """A call from a trampoline leaves another link. If that matters, it must become a jump."""
        control = self.original.controls[at]
        if control not in CALLS or not self.allocator.computes_with_link(at):
            return False
        positions = {insertion.position for insertion, _ in self.sites[at].texts}
        if control != Control.CALL or positions != {Position.BEFORE}:
            cause = "its callee uses the return address as data, so the call cannot move"
            raise self.original.refusal(Refusal.BAD_SITE, cause, at)
        return True

    def add_to(
        self, piece: CodePiece, at: int, is_guarded: bool = True, is_cancelled: bool = False
    ) -> None:
        """A body that is not guarded has no padding for hazards. A cancelled hint is a nop."""
        piece.origins.append((piece.size, at))
        texts = self.texts.get(at, ())
        is_placed = bool(texts) and any(t.insertion.position is Position.REPLACE for t in texts)
        for text in (*texts, None):
            if not is_placed and (text is None or text.insertion.position is Position.AFTER):
                is_placed = True
                if is_cancelled:
                    piece.add(self._emitter.nop)
                else:
                    self._add_moved(piece, at)
            if text:
                piece.extend(self._text(text, is_guarded))

    def _add_moved(self, piece: CodePiece, at: int) -> None:
        original = self.original
        address, control = original.addresses[at], original.controls[at]
        data = original.image.read(address, original.code.size_at(at)) or b""
        piece.falls_through = control in FALLS_THROUGH
        target = original.target_of(at)
        index = None if target is None else original.code.index_of(target)
        if original.gets_pc(at):
            self.add_pc(piece, at, original.code.at(at))
        elif index is None:
            piece.add(data)
        elif at in self._with_fixed_link:
            self.add_pc(piece, at, original.code.at(at))
            piece.add_exit(self._emitter.branch, index)
            piece.falls_through = False
        else:
            piece.add_exit(self._emitter.branch if control == Control.JUMP else data, index)
        if control in CALLS and piece.falls_through:
            piece.landings.append(piece.size)

    def add_pc(
        self, piece: CodePiece, at: int, asking: Instruction, keeps_scc: bool = False
    ) -> None:
        """Put the address after an instruction of the original into a pair."""
        emitter, allocator, pair = self._emitter, self.allocator, asking.operands["dst"].register
        if pair is None or pair > reg.VCC_LO:
            cause = "the PC goes to a register that it cannot be corrected in"
            raise self.original.refusal(Refusal.BAD_SITE, cause, at)
        settle = emitter.after_scalar_write(self.original.code.wave_size.item(at))
        named = self.sites[at].named if at in self.sites else 0
        busy = allocator.busy(at) | allocator.busy(at, True) | named | reg.span(pair, 2)
        holder = None
        if keeps_scc or busy & _SCC:
            for text in self.texts.get(at, ()):
                busy |= text.scratch
            if (holder := allocator.choose(at, reg.SGPRS & ~busy, 1, True)) is None:
                raise self.original.refusal(Refusal.NO_REGISTER, "no SGPR is free to keep SCC", at)
            allocator.take(at, 1 << holder)
            self.holders[at] = 1 << holder
            piece.add(self.scc_wait + emitter.before_scalar_write)
            piece.add(emitter.save_scc(holder))
        piece.add(emitter.get_pc(pair))
        base = piece.size
        piece.add(settle + emitter.add_low(pair))
        piece.add_literal(base, self.original.end_of(at))
        piece.add(emitter.add_high(pair, is_negative=True) + settle)
        piece.add(b"" if holder is None else emitter.restore_scc(holder))

    def _text(self, text: FilledText, is_guarded: bool) -> CodePiece:
        original, at = self.original, text.insertion.at
        is_shared = not (text.counter is not None or text.draft.leaves or original.gets_pc(at))
        key = (*map(id, text.parts), text.mode, original.code.at(at), text.insertion.position)
        if is_shared and (known := self._made.get((*key, is_guarded))):
            return known
        writer = _TextWriter(self, text, is_guarded)
        piece = writer.write()
        if is_shared and not writer.looked_around:
            self._made[*key, is_guarded] = piece
        return piece


class _TextWriter:
    def __init__(self, bodies: Bodies, text: FilledText, is_guarded: bool) -> None:
        self._bodies, self._text, self._is_guarded = bodies, text, is_guarded
        original = self._original = bodies.original
        at = self._at = text.insertion.at
        self._emitter, self._own = original.emitter, bodies.sites[at].own
        self._steps = [step for part in text.parts for step in part]
        self._whole = reduce(Footprint.either, (s.touches for s in self._steps), Footprint())
        self._kinds = reduce(int.__or__, (step.sort.kinds.value for step in self._steps), 0)
        self._replaced = None
        if text.insertion.position is Position.REPLACE:
            self._replaced = sort_at(original.code, at, original.code.form_at(at))
        self._covered = covered_loads(self._steps, self._replaced, self._own.writes)
        self.looked_around = False
        """Whether its bytes depend on the code around it."""

    def write(self) -> CodePiece:
        emitter, text, steps = self._emitter, self._text, self._steps
        is_foreign = self._is_guarded and not self._is_like_site()
        around = None
        if is_foreign and self._kinds & ~Kind.PAUSE.value:
            self.looked_around = True
            around = self._bodies.spacing.around(self._bodies.allocator.flow(self._at).region)
        gaps = [0] * (len(steps) + 1)
        if self._is_guarded:
            gaps = self._bodies.spacing.gaps(steps, around)
        fence = b""
        if around and (self._whole.reads or self._whole.writes):
            fence = emitter.translated + emitter.settle
        for gap, step in ((0, steps[0]), (-1, steps[-1])) if around else ():
            # A page fault would replay a run of accesses as one, so the text must not lengthen it.
            gaps[gap] = max(gaps[gap], bool(step.sort.kinds & (Kind.VMEM | Kind.SMEM)))
        codes = self._codes(gaps)
        first, stop = len(text.parts[0]), len(steps) - len(text.parts[2])
        waits = left_behind(steps, self._replaced, self._covered, self._original.traits)
        closing = emitter.wait(waits) + b"".join(codes[stop:]) + emitter.pause(gaps[-1]) + fence
        if is_foreign:
            closing += self._undo_side_effects()

        piece = CodePiece(
            bytearray(self._waits_ahead() + fence), falls_through=text.draft.falls_through
        )
        for step, code in zip(steps[:first], codes, strict=False):
            self._add_prologue(piece, step, code)
        self._add_own(piece, steps[first:stop], codes[first:stop], closing)
        return piece

    def _is_like_site(self) -> bool:
        """Then it is as far from every hazard as the instruction was."""
        own, site = self._own, self._replaced
        return (
            site is not None
            and not site.kinds & Kind.MATRIX
            and {step.sort.kinds for step in self._steps} == {site.kinds}
            and not (self._whole.reads & ~own.reads or self._whole.writes & ~own.writes)
        )

    def _waits_ahead(self) -> bytes:
        at, whole, own = self._at, self._whole, self._own
        touched = (whole.reads | whole.writes) & ~self._text.scratch
        if self._replaced:
            touched = (whole.reads & ~own.reads | whole.writes & ~self._covered) & touched
            touched &= ~(own.writes * (not self._replaced.counters))
        if not touched:
            return b""
        self.looked_around = True
        flow, is_after = (
            self._bodies.allocator.flow(at),
            self._text.insertion.position is Position.AFTER,
        )
        if is_after and self._original.controls[at] in CALLS and self._original.has_next(at):
            flow, at, is_after = self._bodies.allocator.flow(at + 1), at + 1, False
        if touched & flow.loaded and touched & flow.in_flight(at, is_after):
            return self._emitter.wait(LOADING)
        return self._bodies.scc_wait * bool(touched & _SCC)

    def _codes(self, gaps: Sequence[int]) -> list[bytes]:
        """Return each step with what must go before it."""
        emitter, codes, sources, previous = self._emitter, [], 0, None
        for step, gap in zip(self._steps, gaps, strict=False):
            code, kinds = emitter.pause(gap), step.sort.kinds.value
            if self._is_guarded:
                if previous and self._original.is_expert:
                    code += emitter.translated + emitter.settle
                elif step.touches.writes & sources and not kinds & _ACCESSES:
                    code, sources = code + emitter.before_scalar_write, 0
                elif (previous and previous.touches.writes & (_SCALARS | reg.EXEC)) or (
                    previous and previous.sort.kinds & Kind.TRANSCENDENTAL
                ):
                    code += emitter.settle
                sources |= step.touches.reads * bool(kinds & _ACCESSES)
            codes.append(code + self._in_banks(step))
            previous = step
        return codes

    def _in_banks(self, step: Assembled) -> bytes:
        mode, fields = self._text.mode, step.bank_fields
        old = mode.value & BANK_BITS
        if not (step.banks ^ old | mode.unknown) & fields:
            return step.data
        if mode.unknown & BANK_BITS:
            cause = "the VGPR banks differ between the paths to it"
            raise self._original.refusal(Refusal.BAD_SITE, cause, self._at)
        new, switch = old & ~fields | step.banks, self._emitter.set_banks
        return switch(new, old) + step.data + switch(old, new)

    def _undo_side_effects(self) -> bytes:
        emitter, site, found = self._emitter, self._replaced, b""
        if site and site.kinds & Kind.VALU and not self._kinds & Kind.VALU.value:
            found += emitter.pause(1)  # it may have kept two others apart
        if any(s.sort.kinds & Kind.VALU and s.touches.reads & _SCALARS for s in self._steps):
            found += emitter.forget_reads(self._text.draft.snippet[1])
        return found

    def _add_prologue(self, piece: CodePiece, step: Assembled, code: bytes) -> None:
        piece.add(code)
        if operation(step.instruction.op).role is Role.GET_PC:
            self._base = piece.size
        elif step.data[WORD:] == ADDRESS_MARK.to_bytes(WORD, "little"):
            piece.pointers.append(
                Pointer(piece.size - WORD, self._base, self._text.counter or 0, True)
            )

    def _add_own(
        self, piece: CodePiece, steps: Sequence[Assembled], codes: Sequence[bytes], closing: bytes
    ) -> None:
        """Every way out of the text passes a copy of ``closing``."""
        original, emitter, at = self._original, self._emitter, self._at
        target = original.code.index_of(original.target_of(at) or 0) or 0
        starts, branches, is_closed = [], [], False
        text_reads, written = self._text.draft.touches.reads, 0
        for step, code in zip(steps, codes, strict=True):
            starts.append(piece.size)
            control = step.instruction.control
            written |= step.touches.writes
            if self._replaced and original.gets_pc(at) and _gets_pc(step):
                piece.add(code[: -len(step.data)])
                self._bodies.add_pc(
                    piece, at, step.instruction, keeps_scc=bool((text_reads | written) & _SCC)
                )
                continue
            is_last_step = control in (*CALLS, Control.JUMP, Control.END)
            is_closed = is_last_step or (step.branch == TO_TARGET and control == Control.BRANCH)
            piece.add(closing * is_closed + code)
            if step.branch == TO_TARGET and (is_closed or not closing):
                piece.exits.append((piece.size - WORD, target))
            elif step.branch is not None:
                branches.append((piece.size - WORD, step.branch))
            if control in CALLS:
                piece.landings.append(piece.size)
        starts.append(piece.size)
        leads_to = {number for _, number in branches}
        if len(steps) in leads_to or not is_closed:
            piece.add(closing)
        if TO_TARGET in leads_to:
            passing = [(piece.size, len(starts))] * piece.falls_through
            piece.add(emitter.branch * piece.falls_through)
            aside = piece.size
            piece.add(closing)
            piece.add_exit(emitter.branch, target)
            branches, starts = branches + passing, [*starts, piece.size, aside]
        for offset, number in branches:
            if not emitter.reaches(offset, starts[number]):
                raise original.refusal(Refusal.BAD_TEXT, "a branch cannot reach its label", at)
            word = piece.data[offset : offset + WORD]
            piece.data[offset : offset + WORD] = aimed(bytes(word), offset, starts[number])


def _gets_pc(step: Assembled) -> bool:
    return operation(step.instruction.op).role is Role.GET_PC
