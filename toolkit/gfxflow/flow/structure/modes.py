"""VGPR banks and GPR indexing along the control flow.

Both change which register a vector operand names. A mode holds the four banks in bits 7:0, as
``s_set_vgpr_msb`` lays them out, and in bits 11:8 whether src0, src1, src2 and dst are indexed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gfxflow.flow.structure.blocks import NO_BLOCK
from gfxflow.flow.structure.functions import FunctionKind
from gfxflow.flow.transfers import SiteKind
from gfxflow.isa.instruction import Instruction
from gfxflow.isa.instructions import Instructions
from gfxflow.machine.registers import M0

if TYPE_CHECKING:
    from gfxflow.flow.structure.layout import Layout

BANK_BITS = 0xFF
INDEX_SHIFT = 8
INDEX_BITS = 0xF << INDEX_SHIFT
INDEXED_ROLES = ("src0", "src1", "src2", "dst")

MODE_REGISTER = 1
_MODE_BANK_SHIFT = 12
_MODE_INDEXING = 1 << 27
_SETTERS = (
    "s_set_vgpr_msb",
    "s_set_gpr_idx_on",
    "s_set_gpr_idx_off",
    "s_setreg_b32",
    "s_setreg_imm32_b32",
)


@dataclass(frozen=True, eq=False)
class Modes:
    """The mode before each instruction. A bit that is ``unknown`` is 0 in ``value``."""

    value: NDArray[np.uint16]
    unknown: NDArray[np.uint16]


class Mode(NamedTuple):
    value: int = 0
    unknown: int = 0

    def join(self, other: Mode) -> Mode:
        unknown = self.unknown | other.unknown | (self.value ^ other.value)
        return Mode(self.value & ~unknown, unknown)


class ModeChange(NamedTuple):
    """The ``written`` bits become those of ``mode``."""

    written: int
    mode: Mode
    only_while_indexing: bool = False

    def apply(self, old: Mode) -> Mode:
        if self.only_while_indexing and not (old.value | old.unknown) & INDEX_BITS:
            return old
        kept = ~self.written
        return Mode(old.value & kept | self.mode.value, old.unknown & kept | self.mode.unknown)


def mode_change(instruction: Instruction, processor: str) -> ModeChange | None:
    """Return what an instruction does to the banks and to indexing, if anything."""
    operands = instruction.operands
    match instruction.op:
        case "s_set_vgpr_msb":
            return ModeChange(BANK_BITS, Mode((operands["imm"].value or 0) & BANK_BITS))
        case "s_set_gpr_idx_on":
            if (enabled := operands["src1"].value) is None:
                return ModeChange(INDEX_BITS, Mode(0, INDEX_BITS))
            return ModeChange(INDEX_BITS, Mode(enabled << INDEX_SHIFT & INDEX_BITS))
        case "s_set_gpr_idx_off":
            return ModeChange(INDEX_BITS, Mode())
        case "s_setreg_b32" | "s_setreg_imm32_b32":
            return _setreg_change(operands["imm"].value or 0, operands["src0"].value, processor)
    return None


def _setreg_change(hwreg: int, source: int | None, processor: str) -> ModeChange | None:
    if hwreg & 0x3F != MODE_REGISTER:
        return None
    offset, width = hwreg >> 6 & 0x1F, (hwreg >> 11 & 0x1F) + 1
    field = (1 << width) - 1 << offset
    bits = None if source is None else source << offset & field
    if processor.startswith(("gfx125", "gfx12-5")) and (written := _banks_in(field)):
        return ModeChange(written, Mode(0, written) if bits is None else Mode(_banks_in(bits)))
    if processor.startswith(("gfx8", "gfx9")) and field & _MODE_INDEXING:
        off = bits is not None and not bits & _MODE_INDEXING
        return ModeChange(INDEX_BITS, Mode(0, 0 if off else INDEX_BITS))
    return None


def _banks_in(mode_register: int) -> int:
    """MODE has the destination's bank first, where ``s_set_vgpr_msb`` has it last."""
    banks = mode_register >> _MODE_BANK_SHIFT & BANK_BITS
    return banks >> 2 | (banks & 3) << 6


def find_modes(layout: Layout) -> Modes | None:
    """Return the mode at each instruction, or ``None`` if no instruction changes it.

    The mode is 0 at an entry and after outside code, and follows branches, calls and returns.
    Where paths disagree about a bit it is unknown.
    """
    code, processor = layout.code, layout.program.image.target.processor
    changes: dict[int, list[tuple[int, ModeChange]]] = defaultdict(list)
    setters = code.with_op(*_SETTERS)
    found = [(i, c) for i in setters if (c := mode_change(code.at(i), processor))]
    if not found:
        return None
    if any(change.written & INDEX_BITS for _, change in found):
        found = sorted({**dict(found), **dict(_role_changes(code))}.items())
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


def _role_changes(code: Instructions) -> Iterator[tuple[int, ModeChange]]:
    """While indexing is on, m0 says which operands it applies to."""
    accesses, unknown = code.accesses(0, len(code)), Mode(0, INDEX_BITS)
    for index in accesses.owners_writing(M0).take(accesses.ids).nonzero()[0].tolist():
        instruction = code.at(index)
        if instruction.op == "s_set_gpr_idx_on":
            if instruction.operands["src1"].value == 0:  # on, though for no operand yet
                yield index, ModeChange(INDEX_BITS, unknown)
        elif instruction.op != "s_set_gpr_idx_idx":
            yield index, ModeChange(INDEX_BITS, unknown, only_while_indexing=True)


def _modes_on_entry(layout: Layout, changes: dict[int, list[tuple[int, ModeChange]]]) -> list[Mode]:
    blocks, clear = layout.blocks, Mode()
    taken, following, stops = blocks.taken.tolist(), blocks.next.tolist(), blocks.stop.tolist()
    sites = layout.sites

    def successors(block: int, mode: Mode) -> Iterator[tuple[int | None, Mode]]:
        site = sites.get(stops[block] - 1)
        if site is None:
            yield from ((taken[block], mode), (following[block], mode))
            return
        yield from ((layout.block_at(target), mode) for target in site.targets)
        if site.kind is SiteKind.CALL and (site.external or not site.resolved):
            yield following[block], clear

    outside = (FunctionKind.KERNEL, FunctionKind.EXPORTED)
    called = {t for site in sites.values() if site.kind is SiteKind.CALL for t in site.targets}
    entries = [f.address for f in layout.functions if f.kind in outside]
    entries += [address for address in layout.transfers.entries if address not in called]

    state: list[Mode | None] = [None] * len(blocks)
    settled: list[bool] = []
    roots = [layout.block_at(address) for address in entries]
    # Code that no entry leads to starts at 0, and never disturbs the code that one does lead to.
    unreached = ([block] for block in range(len(blocks)) if state[block] is None)
    for seeds in chain[Sequence[int | None]]([roots], unreached):
        work: list[tuple[int | None, Mode]] = [(block, clear) for block in seeds]
        while work:
            block, mode = work.pop()
            if block is None or block == NO_BLOCK or (settled and settled[block]):
                continue
            if (old := state[block]) is not None and (
                old == mode or (mode := old.join(mode)) == old
            ):
                continue
            state[block] = mode
            for _, change in changes.get(block, ()):
                mode = change.apply(mode)
            work += successors(block, mode)
        settled = settled or [mode is not None for mode in state]
    return [mode or clear for mode in state]
