"""A program together with what is known about its indirect transfers."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gfxflow.binary.elf.image import Kernel, SymbolKind
from gfxflow.flow.arrays import Indices, indices_at, with_control
from gfxflow.flow.program import Program
from gfxflow.flow.structure.blocks import Blocks, find_blocks
from gfxflow.flow.structure.functions import (
    FunctionKind,
    FunctionSpan,
    find_functions,
)
from gfxflow.flow.structure.modes import Modes, find_modes
from gfxflow.flow.transfers import SiteKind, Transfer, Transfers
from gfxflow.isa.instruction import Control
from gfxflow.isa.instructions import Instructions
from gfxflow.semantics.modes import Mode, Setting

_MOST_PATCHINGS = 16  # a trampoline may serve a place in an earlier one


class Layout:
    """The functions, blocks and sites of a code object, each found when first needed.

    Without ``transfers`` only symbols and direct calls are known, and every other site is
    unresolved.
    """

    def __init__(self, program: Program, transfers: Transfers | None = None) -> None:
        self.program = program
        self.transfers = transfers or Transfers()

    @property
    def code(self) -> Instructions:
        return self.program.instructions

    @cached_property
    def functions(self) -> tuple[FunctionSpan, ...]:
        return find_functions(self.program, self.transfers)

    @cached_property
    def function_starting(self) -> Mapping[int, FunctionSpan]:
        """The functions by entry address."""
        return {function.address: function for function in self.functions}

    @cached_property
    def function_starts(self) -> Indices:
        return np.array([function.start for function in self.functions], np.int64)

    def function_at(self, address: int) -> FunctionSpan | None:
        """Return the innermost function whose listing holds an address, or a trampoline's site."""
        for _ in range(_MOST_PATCHINGS):
            if (origin := self.program.detour_origin(address)) is None:
                break
            address = origin
        position = bisect_right(self._function_addresses, address) - 1
        if position < 0:
            return None
        if address < (inner := self.functions[position]).address + inner.size:
            return inner
        named = self.program.named_entries
        outer = bisect_right(named, address) - 1
        enclosing = self.function_starting.get(named[outer]) if outer >= 0 else None
        return enclosing if enclosing and address < enclosing.address + enclosing.size else None

    def kernel_of(self, function: FunctionSpan) -> Kernel | None:
        return next(iter(self.program.image.kernels_at(function.address)), None)

    def function_name_at(self, address: int) -> str | None:
        function = self.function_at(address)
        return function.name if function else None

    @cached_property
    def labels(self) -> Mapping[int, str]:
        """The name of each address in code that has a symbol."""
        symbols = self.program.image.symbols
        names = {s.address: s.name for s in symbols if s.kind is not SymbolKind.OBJECT}
        names.update((f.address, f.name) for f in self.functions if f.kind != FunctionKind.UNNAMED)
        return names

    @cached_property
    def entries(self) -> tuple[int, ...]:
        """The sorted addresses where control may arrive other than by a branch or a return."""
        kernels = self.program.image.kernels
        preloaded = (k.preload_entry for k in kernels if k.preload_entry is not None)
        return tuple(sorted({*self._function_addresses, *self.transfers.entries, *preloaded}))

    @cached_property
    def blocks(self) -> Blocks:
        return find_blocks(self.program, self.transfers, self.entries)

    @cached_property
    def sites(self) -> Mapping[int, Transfer]:
        """The transfer of every call, return and indirect jump, by instruction index."""
        code = self.code
        indices = with_control(
            code, Control.CALL, Control.INDIRECT_CALL, Control.JUMP, Control.OTHER_JUMP
        )
        known = self.transfers.sites
        return {
            index: known.get(address) or self._unproved_site(index)
            for index, address in zip(indices.tolist(), code.address[indices].tolist(), strict=True)
        }

    def block_at(self, address: int) -> int | None:
        """Return the block of the instruction that starts at an address."""
        index = self.code.index_of(address)
        return None if index is None else self.blocks.block_of(index)

    @cached_property
    def modes(self) -> Modes | None:
        """How vector operands are read at each instruction; ``None`` if always as encoded."""
        return find_modes(self)

    @cached_property
    def banks(self) -> NDArray[np.uint8] | None:
        """The VGPR banks at each instruction, in ``s_set_vgpr_msb``'s layout; 0 where unknown."""
        if not self.code.traits.vgpr_banks or self.modes is None:
            return None
        return self.modes.value.astype(np.uint8)

    def settings(self, start: int, stop: int) -> list[Setting]:
        """Return the setting of each instruction in ``[start, stop)``."""
        code, here = self.code, slice(start, stop)
        columns = [code.wave_size[here].tolist()]
        if self.modes is not None:
            columns += [self.modes.value[here].tolist(), self.modes.unknown[here].tolist()]
        rows = list(zip(*columns, strict=True))
        made = {row: Setting(code.traits, row[0], Mode(*row[1:])) for row in set(rows)}
        return [made[row] for row in rows]

    def texts(self, start: int, stop: int) -> list[str]:
        """Return the text of the instructions ``[start, stop)``, with labels and VGPR banks."""
        return list(self.code.texts(start, stop, labels=self._branch_labels, banks=self.banks))

    def texts_at(self, indices: list[int]) -> list[str]:
        """Return the text of some ascending indices, made a contiguous run at a time."""
        runs = np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1)
        return [text for run in runs for text in self.texts(int(run[0]), int(run[-1]) + 1)]

    @cached_property
    def _branch_labels(self) -> Mapping[int, str]:
        """llvm-objdump names a branch's target by its first label, and never by a function."""
        symbols = reversed(self.program.image.symbols)
        return {s.address: s.name for s in symbols if s.kind is SymbolKind.LABEL}

    @cached_property
    def _function_addresses(self) -> list[int]:
        return [function.address for function in self.functions]

    def _unproved_site(self, index: int) -> Transfer:
        control = self.code.control[index]
        if control != Control.CALL:
            kind = SiteKind.CALL if control == Control.INDIRECT_CALL else SiteKind.JUMP
            return Transfer(kind, resolved=False)
        target = self.code.branch_targets(np.array([index]))
        if indices_at(self.code, target)[0] < 0:
            return Transfer(SiteKind.CALL, external=(int(target[0]),))
        return Transfer(SiteKind.CALL, targets=(int(target[0]),))
