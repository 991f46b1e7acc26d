"""Gives each site a route, and each piece of code its address.

New code goes into a *pool* above all that is loaded. First come the pieces that a branch must
reach, and then the trampolines of far jumps.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

from gfxflow.binary.elf.trampolines import Detour
from gfxflow.errors import PatchError
from gfxflow.isa.emitting.words import REACH, WORD, aimed
from gfxflow.isa.hazards.kinds import MEMORY
from gfxflow.patch.bodies.building import Bodies
from gfxflow.patch.edits import PatchRoute, Refusal
from gfxflow.patch.pieces import CodePiece
from gfxflow.patch.routes.jumps import far_jump, jump_size
from gfxflow.patch.routes.spaces import Spaces, padding
from gfxflow.patch.routes.windows import Mobility

_MOST_NEIGHBOURS = 16  # on either side of a site
_MOST_MERGED = 48
_MOST_MERGED_BYTES = 1 << 14
_NEAR_ROOM = REACH * 3 // 4  # an island must be able to pass the near trampolines
_BANK_SPACING = REACH // 4
_MOST_BANK_WORDS = REACH // 4 // WORD
_DONOR_SEARCH = 4096  # instructions


class PlacedPiece(NamedTuple):
    address: int
    piece: CodePiece
    kind: Detour | None = None
    origin: int = 0


@dataclass(slots=True)
class Window:
    """The instructions ``[first, stop)``, which one trampoline stands for."""

    first: int
    stop: int
    route: PatchRoute
    trampoline: int | None = None
    gateway: int | None = None
    registers: int = 0
    """Those that its jumps use."""


class Plan:
    """``may_stay`` says whether a text that fits may take its instruction's place."""

    def __init__(self, bodies: Bodies, pool: int, forced: PatchRoute | None, may_stay: bool):
        self._bodies, self._original, self._forced = bodies, bodies.original, forced
        self._emitter, self._addresses = bodies.original.emitter, bodies.original.addresses
        self._mobility, self._sites = Mobility(bodies.original), list(bodies.sites)
        self.pool = self.end = pool
        self.windows: list[Window] = []
        self.placed: list[PlacedPiece] = []
        self.landings: set[int] = set()
        """Where its jumps and returns lead."""
        self._is_moved = bytearray(len(bodies.original.code) + 1)
        self._spaces = Spaces(self._emitter.reaches)
        self._jump_registers = bodies.allocator.jump_registers
        self._cancelled = self._mobility.cut_hints(range(at, at + 1) for at in self._sites)

        in_place = {at: piece for at in self._sites if may_stay and (piece := self._fitting(at))}
        self._leaving = [at for at in self._sites if at not in in_place]
        for at in self._leaving:
            if not self._is_moved[at]:
                self._route(at)
        for at, piece in in_place.items():
            if not self._is_moved[at]:
                self.windows.append(Window(at, at + 1, PatchRoute.IN_PLACE))
                self._overwrite(self.windows[-1], piece)
        self._connect()
        for at in sorted(self._cancelled):
            if not self._is_moved[at] and at not in bodies.sites:
                self.placed.append(PlacedPiece(self._addresses[at], self._filler(WORD)))
        self.windows.sort(key=lambda window: window.first)

    def _fitting(self, at: int) -> CodePiece | None:
        """Return a site's body, aimed, if it fits where the instruction was."""
        if self._mobility.why_fixed(at):
            return None
        texts, size = self._bodies.texts[at], self._original.code.size_at(at)
        steps = [step for text in texts for part in text.parts for step in part]
        if sum(len(step.data) for step in steps) > size * bool(self._bodies.sites[at].replacement):
            return None
        if self._emitter.around_branch and any(step.sort.kinds & MEMORY for step in steps):
            return None
        self._bodies.add_to(piece := CodePiece(), at, False, at in self._cancelled)
        return piece if piece.size <= size and self._aim(piece, self._addresses[at]) else None

    def _route(self, at: int) -> None:
        if why := self._mobility.why_immovable(at):
            raise self._original.refusal(Refusal.BAD_SITE, f"it cannot move: {why}", at)
        if self._forced in (None, PatchRoute.NEAR) and self._go_near(at):
            return
        if self._forced is PatchRoute.NEAR:
            raise self._no_route(at, "a near trampoline is out of a branch's reach")
        run = None if self._forced is PatchRoute.ISLAND else self._far_run(at)
        if run is None and self._forced is PatchRoute.FAR:
            cause = "no SGPR pair is free for a far jump"
            raise self._original.refusal(Refusal.NO_REGISTER, cause, at)
        self._open(run or range(at, at + 1), PatchRoute.FAR if run else PatchRoute.ISLAND)

    def _open(self, run: range, route: PatchRoute) -> Window:
        self._is_moved[run.start : run.stop] = b"\1" * len(run)
        self._cancelled |= self._mobility.cut_hints([run])
        self.windows.append(Window(run.start, run.stop, route))
        return self.windows[-1]

    def _go_near(self, at: int) -> bool:
        address = self._addresses[at]
        is_full = self.end - self.pool > _NEAR_ROOM and not self._forced
        if is_full or not self._emitter.reaches(address, self.end):
            return False
        piece = self._contents(range(at, at + 1))
        if not self._aim(piece, self.end):
            return False
        window = self._open(range(at, at + 1), PatchRoute.NEAR)
        window.trampoline = self._append(piece, Detour.TRAMPOLINE, window)
        self._overwrite(window, self._branch(address, window.trampoline))
        return True

    def _far_run(self, at: int) -> range | None:
        """Return the instructions to move: enough for a far jump if possible, and few branches."""
        attempts = (
            self._runs_around(at, is_plain=True, must_fit=True),
            self._runs_around(at, is_plain=False, must_fit=True),
            self._runs_around(at, is_plain=False, must_fit=False),
        )
        run = next(filter(self._can_return, chain(*attempts)), None)
        return run and self._merged(run)

    def _room(self, run: range) -> int:
        """Return the bytes that a far jump would leave."""
        return self._size(run) - self._way_out_size(run.start)

    def _runs_around(self, at: int, is_plain: bool, must_fit: bool) -> Iterator[range]:
        """A plain run takes in no branch and no get-PC, and has SCC dead at both ends."""
        end_of, reach = self._original.end_of, at
        for first in range(at, at - _MOST_NEIGHBOURS, -1):
            if first < at and not self._may_take(first, first + 1, not is_plain):
                return
            if not self._suits_jump(first, is_plain):
                continue
            needed = self._addresses[first] + self._way_out_size(first) * must_fit
            for last in range(at, at + _MOST_NEIGHBOURS):
                if last > reach and not self._may_take(last, last, not is_plain):
                    break
                reach = max(reach, last)
                is_open = self._original.has_next(last)
                if end_of(last) >= needed and (not is_open or self._suits_jump(last + 1, is_plain)):
                    yield range(first, last + 1)

    def _suits_jump(self, at: int, is_plain: bool) -> bool:
        using = self._jump_registers(at)
        return using is not None and not (is_plain and using.scc_holder is not None)

    def _may_take(self, at: int, seam: int, branches: bool) -> bool:
        if not self._mobility.is_joined(seam) or self._is_moved[at]:
            return False
        if at in self._bodies.sites:
            return not self._mobility.why_immovable(at)
        return self._mobility.may_join(at, branches)

    def _merged(self, run: range) -> range:
        """Take in the sites that follow closely, as that is quicker than a trip of their own."""
        stop, size = run.stop, 0
        while (position := bisect_left(self._leaving, stop)) < len(self._leaving):
            site = self._leaving[position]
            if site - stop > _MOST_NEIGHBOURS // 3 or site - run.start > _MOST_MERGED:
                break
            parts = (part for text in self._bodies.texts[site] for part in text.parts)
            size += sum(len(step.data) for part in parts for step in part)
            if size > _MOST_MERGED_BYTES:
                break
            if not all(self._may_take(at, at, False) for at in range(stop, site + 1)):
                break
            if self._can_return(range(run.start, stop := site + 1)):
                run = range(run.start, stop)
        return run

    def _can_return(self, run: range) -> bool:
        original = self._original
        targets = (original.target_of(at) for at in run if original.controls[at])
        ways = [original.code.index_of(target) for target in targets if target is not None]
        ways += [run.stop] * original.has_next(run.stop - 1)
        return all(way is not None and self._jump_registers(way) for way in ways)

    def _way_out_size(self, at: int) -> int:
        using = self._jump_registers(at)
        assert using
        return jump_size(self._emitter, using)

    def _size(self, run: range | Window) -> int:
        first = run.start if isinstance(run, range) else run.first
        return self._original.end_of(run.stop - 1) - self._addresses[first]

    def _connect(self) -> None:
        far = [window for window in self.windows if window.route is PatchRoute.FAR]
        cramped = [w for w in far if self._size(w) < self._way_out_size(w.first)]
        if cramped or any(window.route is PatchRoute.ISLAND for window in self.windows):
            self._gather_spaces()
        for window in cramped:
            self._find_gateway(window)
        self._connect_islands([w for w in self.windows if w.route is PatchRoute.ISLAND])
        for window in self.windows:
            if window.route is PatchRoute.FAR:
                self._connect_far(window)
        self.placed.sort(key=lambda placed: placed.kind is not None)  # some lie in a dead tail

    def _gather_spaces(self) -> None:
        def is_busy(at: int) -> bool:
            return at in self._bodies.sites or bool(
                self._is_moved[at] or self._mobility.why_fixed(at)
            )

        for span in padding(self._original, is_busy):
            self._spaces.add(*span)
        for window in self.windows:
            self._free_tail(window)

    def _free_tail(self, window: Window) -> None:
        used = self._size(window) if window.route is PatchRoute.IN_PLACE else WORD
        if window.route is PatchRoute.FAR and self._size(window) >= self._way_out_size(
            window.first
        ):
            used = self._way_out_size(window.first)
        start = self._addresses[window.first]
        self._spaces.add(start + used, start + self._size(window))

    def _find_gateway(self, window: Window) -> None:
        origin, size = self._addresses[window.first], self._way_out_size(window.first)
        window.gateway = self._spaces.take_near(origin, size)
        if window.gateway is None and self._emitter.reaches(origin, self.end):
            window.gateway, self.end = self.end, self.end + size
        if window.gateway is None and self._donate(window.first, size):
            window.gateway = self._spaces.take_near(origin, size)
        if window.gateway is None:
            if self._forced:
                raise self._no_route(window.first, "there is no room in reach for a far jump")
            window.route = PatchRoute.ISLAND

    def _donate(self, near: int, size: int) -> bool:
        """Move a run that nothing is asked of, for the room that it leaves."""
        count = len(self._original.code)
        for low, high in ((near, near + _DONOR_SEARCH), (near - _DONOR_SEARCH, near)):
            first = None
            for at in range(max(low, 0), min(high, count)):
                if (
                    self._is_moved[at]
                    or at in self._bodies.sites
                    or not self._mobility.may_join(at, False)
                    or not self._original.is_reachable(at)
                ):
                    first = None
                elif first is None or not self._mobility.is_joined(at):
                    first = at if self._jump_registers(at) else None
                elif self._room(run := range(first, at + 1)) >= size and self._can_return(run):
                    self._free_tail(self._open(run, PatchRoute.FAR))
                    return True
        return False

    def _connect_islands(self, windows: list[Window]) -> None:
        pieces = [self._contents(range(window.first, window.stop)) for window in windows]
        chains, bank = sum(len(piece.exits) + 1 for piece in pieces), None
        for window, piece in zip(windows, pieces, strict=True):
            if bank is None or self.end - bank > _BANK_SPACING:
                bank = self.end + WORD * min(chains, _MOST_BANK_WORDS)
                self._spaces.add(self.end, bank)
                self.end = bank
            chains -= len(piece.exits) + 1
            address = window.trampoline = self._append(piece, Detour.TRAMPOLINE, window)
            origin = self._addresses[window.first]
            self._overwrite(window, self._branch(origin, self._hop(window, origin, address, True)))
            for offset, target in piece.exits:
                hop = self._hop(window, address + offset, self._addresses[target], False)
                _aim_word(piece, offset, address, hop)
                self.landings.add(hop)

    def _hop(self, window: Window, origin: int, destination: int, needs_island: bool) -> int:
        """Lay a chain of branches, and return where it starts."""
        hops = [origin]
        while not self._emitter.reaches(hops[-1], destination) or len(hops) == needs_island:
            word = self._spaces.take_towards(hops[-1], destination)
            if word is None:
                step = REACH // 2 if origin < destination else -REACH // 2
                if self._donate(bisect_left(self._addresses, hops[-1] + step), 16 * WORD):
                    word = self._spaces.take_towards(hops[-1], destination)
            if word is None:
                cause = f"there is no free word for an island in reach of {hops[-1]:#x}"
                lead = "" if self._forced else "a far jump has no free SGPR pair or no room, and "
                raise self._no_route(window.first, lead + cause)
            hops.append(word)
        hops.append(destination)
        for here, there in pairwise(hops[1:]):
            self._place(here, self._branch(here, there), Detour.ISLAND, window)
        return hops[1]

    def _connect_far(self, window: Window) -> None:
        piece = self._contents(range(window.first, window.stop), goes_back=False)
        exits, piece.exits = piece.exits, []
        if piece.falls_through and self._original.has_next(window.stop - 1):
            piece.extend(self._far_jump(window, window.stop, None))
        for offset, target in exits:
            if not self._emitter.reaches(offset, piece.size):
                piece.add(self._emitter.nop)
            if not self._emitter.reaches(offset, piece.size):
                raise self._no_route(window.first, "its trampoline is too long for a branch")
            _aim_word(piece, offset, 0, piece.size)
            piece.landings.append(piece.size)
            piece.add(self._emitter.around_branch)
            piece.extend(self._far_jump(window, target, None))
        window.trampoline = self._append(piece, Detour.TRAMPOLINE, window)
        way_out = self._far_jump(window, window.first, window.trampoline)
        if window.gateway is not None:
            self._place(window.gateway, way_out, Detour.GATEWAY, window)
            way_out = self._branch(self._addresses[window.first], window.gateway)
        self._overwrite(window, way_out)

    def _far_jump(self, window: Window, at: int, trampoline: int | None) -> CodePiece:
        """Jump from just before an instruction to a trampoline, or else to that instruction."""
        using = self._jump_registers(at)
        assert using
        self._bodies.allocator.take(at, using.registers)
        window.registers |= using.registers
        self.landings.add(destination := trampoline or self._addresses[at])
        return far_jump(self._emitter, using, destination, is_back=trampoline is None)

    def _contents(self, run: range, goes_back: bool = True) -> CodePiece:
        guard = self._emitter.around_branch
        piece, cancelled = CodePiece(), self._cancelled
        piece.add(guard)
        for at in run:
            self._bodies.add_to(piece, at, is_cancelled=at in cancelled)
        if piece.falls_through:
            piece.add(guard)
            if not self._original.has_next(run.stop - 1):
                piece.add(self._emitter.filler)  # no control comes here, as the proof shows
            elif goes_back:
                piece.add_exit(self._emitter.branch, run.stop)
        return piece

    def _aim(self, piece: CodePiece, address: int) -> bool:
        """Aim all of a piece's branches, if they reach from this address."""
        ways = [(offset, self._addresses[target]) for offset, target in piece.exits]
        if not all(self._emitter.reaches(address + offset, to) for offset, to in ways):
            return False
        for offset, to in ways:
            _aim_word(piece, offset, address, to)
        return True

    def _branch(self, origin: int, destination: int) -> CodePiece:
        return CodePiece(bytearray(aimed(self._emitter.branch, origin, destination)))

    def _filler(self, size: int) -> CodePiece:
        return CodePiece(bytearray(self._emitter.nop * (size // WORD)))

    def _overwrite(self, window: Window, piece: CodePiece) -> None:
        piece.add(self._emitter.nop * ((self._size(window) - piece.size) // WORD))
        self._place(self._addresses[window.first], piece, None, window)

    def _append(self, piece: CodePiece, kind: Detour, window: Window) -> int:
        address, self.end = self.end, self.end + piece.size
        self._place(address, piece, kind, window)
        return address

    def _place(self, address: int, piece: CodePiece, kind: Detour | None, window: Window) -> None:
        piece.origins.insert(0, (0, window.first))
        self.landings.update(address + offset for offset in piece.landings)
        self.placed.append(PlacedPiece(address, piece, kind, self._addresses[window.first]))

    def _no_route(self, at: int, cause: str) -> PatchError:
        site = self._sites[min(bisect_left(self._sites, at), len(self._sites) - 1)]
        return self._original.refusal(Refusal.NO_ROUTE, f"it has no route: {cause}", site)


def _aim_word(piece: CodePiece, offset: int, address: int, destination: int) -> None:
    word = bytes(piece.data[offset : offset + WORD])
    piece.data[offset : offset + WORD] = aimed(word, address + offset, destination)
