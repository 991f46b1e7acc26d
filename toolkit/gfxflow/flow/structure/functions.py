"""The functions of a code object, from its kernels, symbols and call targets."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from gfxflow.binary.elf.image import Symbol, SymbolKind
from gfxflow.flow.arrays import end_address, indices_at, with_control
from gfxflow.flow.program import Program
from gfxflow.flow.transfers import SiteKind, Transfers
from gfxflow.isa.instruction import Control
from gfxflow.isa.padding import padding_start


class FunctionKind(StrEnum):
    KERNEL = "kernel"
    EXPORTED = "exported"
    LOCAL = "local"
    UNNAMED = "unnamed"


class FunctionSpan(NamedTuple):
    """An entry, and the instructions ``[start, stop)`` that are listed under its name.

    The listing says nothing about flow, which may leave it anywhere.
    """

    name: str
    address: int
    size: int
    kind: FunctionKind
    start: int
    stop: int
    aliases: tuple[str, ...] = ()


def find_functions(program: Program, transfers: Transfers) -> tuple[FunctionSpan, ...]:
    """Return the functions by address.

    One starts at each kernel entry, function symbol and call target, and at any other entry or
    jump target that lies outside the size of every symbol. A label only lends its name, and a
    trampoline starts none. A function without a usable size is listed up to the next one, less the
    padding between them.
    """
    image, code = program.image, program.instructions
    symbols: dict[int, list[Symbol]] = defaultdict(list)
    for symbol in image.symbols:
        if symbol.kind is not SymbolKind.OBJECT:
            symbols[symbol.address].append(symbol)
    kernels: dict[int, list[str]] = defaultdict(list)
    for kernel in image.kernels:
        kernels[kernel.entry].append(kernel.name)

    named = program.named_entries
    section_ends = [section.address + section.size for section in image.code_sections]
    named_limits = sorted({*named, *section_ends})
    declared_ends = {
        address: min(address + size, named_limits[bisect_right(named_limits, address)])
        for address in named
        if (size := max((symbol.size for symbol in symbols[address]), default=0))
    }
    addresses = sorted({*named, *_unnamed_entries(program, transfers, declared_ends)})
    limits = sorted({*addresses, *section_ends})

    functions = []
    ends = [declared_ends.get(a) or limits[bisect_right(limits, a)] for a in addresses]
    starts, stops = indices_at(code, addresses).tolist(), code.address.searchsorted(ends).tolist()
    for address, start, stop in zip(addresses, starts, stops, strict=True):
        if start < 0:
            continue
        if address not in declared_ends:
            stop = max(padding_start(code, start, stop), start + 1)
        kind, (name, *aliases) = _identify(address, kernels.get(address, []), symbols[address])
        size = end_address(code, stop - 1) - address
        functions.append(FunctionSpan(name, address, size, kind, start, stop, tuple(aliases)))
    return tuple(functions)


def _unnamed_entries(program: Program, transfers: Transfers, ends: dict[int, int]) -> list[int]:
    code, named = program.instructions, program.named_entries
    called = set(code.branch_targets(with_control(code, Control.CALL)).tolist())
    entered, jumped = set(transfers.entries), set[int]()
    for transfer in transfers.sites.values():
        if transfer.kind is not SiteKind.RETURN:
            (called if transfer.kind is SiteKind.CALL else jumped).update(transfer.targets)
    entered -= {k.preload_entry for k in program.image.kernels if k.preload_entry is not None}
    entered -= {t for s in transfers.sites.values() if s.kind is SiteKind.RETURN for t in s.targets}

    def past_declared_end(address: int, without_size: bool) -> bool:
        position = bisect_right(named, address) - 1
        if position < 0:
            return True
        return address >= ends[named[position]] if named[position] in ends else without_size

    found = (
        called
        | {address for address in entered if past_declared_end(address, without_size=True)}
        | {address for address in jumped if past_declared_end(address, without_size=False)}
    )
    candidates = sorted(address for address in found if program.detour_origin(address) is None)
    aligned = indices_at(code, candidates) >= 0
    return [candidates[position] for position in np.flatnonzero(aligned)]


def _identify(
    address: int, kernels: list[str], symbols: list[Symbol]
) -> tuple[FunctionKind, list[str]]:
    """Return a function's kind and its names, the best first."""
    if len(symbols) == 1 and kernels == [symbols[0].name]:
        return FunctionKind.KERNEL, kernels
    proper = [symbol for symbol in symbols if symbol.kind is SymbolKind.FUNCTION]
    ranked = sorted(proper or symbols, key=lambda symbol: (not symbol.exported, symbol.name))
    names = list(dict.fromkeys([*kernels, *(symbol.name for symbol in ranked)]))
    if kernels:
        return FunctionKind.KERNEL, names
    if not names:
        return FunctionKind.UNNAMED, [f"sub_{address:x}"]
    return FunctionKind.EXPORTED if ranked[0].exported else FunctionKind.LOCAL, names
