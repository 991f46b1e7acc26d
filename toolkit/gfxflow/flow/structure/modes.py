"""The mode at each instruction: VGPR banks, GPR indexing and VSKIP along the control flow."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gfxflow.flow.fixpoint import forward
from gfxflow.flow.structure.blocks import NO_BLOCK
from gfxflow.flow.structure.functions import FunctionKind
from gfxflow.flow.transfers import SiteKind
from gfxflow.semantics.modes import BANK_BITS, INDEX_BITS, Mode, ModeChange, mode_changes

if TYPE_CHECKING:
    from gfxflow.flow.structure.layout import Layout


@dataclass(frozen=True, eq=False)
class Modes:
    """The mode before each instruction. A bit that is ``unknown`` is 0 in ``value``."""

    value: NDArray[np.uint16]
    unknown: NDArray[np.uint16]

    def displaced(self, here: slice = slice(None)) -> NDArray[np.bool_]:
        """Return where an index, or a bank that is not known, hides which VGPRs are meant."""
        hidden = self.value[here] & INDEX_BITS | self.unknown[here] & (INDEX_BITS | BANK_BITS)
        return hidden.astype(np.bool_)


def find_modes(layout: Layout) -> Modes | None:
    """Return the mode at each instruction, or ``None`` if no instruction changes it.

    The mode is 0 at an entry and after outside code, and follows branches, calls and returns.
    Where paths disagree about a bit it is unknown.
    """
    code = layout.code
    changes: dict[int, list[tuple[int, ModeChange]]] = defaultdict(list)
    if not (found := list(mode_changes(code).items())):
        return None
    blocks = layout.blocks
    owners = blocks.start.searchsorted([index for index, _ in found], side="right") - 1
    for block, setter in zip(owners.tolist(), found, strict=True):
        changes[block].append(setter)

    positions, modes = [], []
    for block, (start, mode) in enumerate(
        zip(blocks.start.tolist(), _modes_on_entry(layout, changes), strict=True)
    ):
        positions.append(start)
        modes.append(mode)
        for index, change in changes.get(block, ()):
            mode = change.apply(mode)
            positions.append(index + 1)
            modes.append(mode)
    lengths = np.diff(positions, append=len(code))
    value, unknown = np.array(modes, dtype=np.uint16).T
    return Modes(np.repeat(value, lengths), np.repeat(unknown, lengths))


def _modes_on_entry(layout: Layout, changes: dict[int, list[tuple[int, ModeChange]]]) -> list[Mode]:
    blocks, clear = layout.blocks, Mode()
    taken, following, stops = blocks.taken.tolist(), blocks.next.tolist(), blocks.stop.tolist()
    sites = layout.sites

    modes: dict[int, Mode] = {}

    def step(block: int, mode: Mode) -> list[tuple[int, Mode]]:
        for _, change in changes.get(block, ()):
            mode = change.apply(mode)
        ways: list[tuple[int | None, Mode]] = [(taken[block], mode), (following[block], mode)]
        if (site := sites.get(stops[block] - 1)) is not None:
            ways = [(layout.block_at(target), mode) for target in site.targets]
            if site.kind is SiteKind.CALL and (site.external or not site.resolved):
                ways.append((following[block], clear))
        return [
            (to, new) for to, new in ways if to is not None and to != NO_BLOCK and to not in reached
        ]

    outside = (FunctionKind.KERNEL, FunctionKind.EXPORTED)
    called = {t for site in sites.values() if site.kind is SiteKind.CALL for t in site.targets}
    entries = [f.address for f in layout.functions if f.kind in outside]
    entries += [address for address in layout.transfers.entries if address not in called]

    roots = [block for address in entries if (block := layout.block_at(address)) is not None]
    reached: dict[int, Mode] = {}
    reached = forward([(block, clear) for block in roots], step, Mode.join)
    # Code that no entry leads to starts at 0, and never disturbs the code that one does lead to.
    seeds = (
        (block, clear)
        for block in range(len(blocks))
        if block not in reached and block not in modes
    )
    forward(seeds, step, Mode.join, modes)
    return [reached.get(block) or modes[block] for block in range(len(blocks))]
