"""Finding instructions. An object is proved and laid out only once it may have a match."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gfxflow.api.records import Records
from gfxflow.api.selection import ExactName
from gfxflow.binary.elf.image import SymbolKind
from gfxflow.binary.names import demangle_all
from gfxflow.errors import SelectionError
from gfxflow.flow.structure.calls import UNKNOWN_CALLEE, call_graph
from gfxflow.flow.structure.cfg import control_flow_graph
from gfxflow.flow.structure.loops import Loop, loops
from gfxflow.flow.structure.mix import CATEGORIES, categories
from gfxflow.isa.marking import with_op
from gfxflow.isa.padding import padding_start
from gfxflow.view.labels import labelled
from gfxflow.view.text import bare_name, printable

if TYPE_CHECKING:
    from gfxflow.api.code_object import CodeObject
    from gfxflow.flow.structure.functions import FunctionSpan
    from gfxflow.flow.structure.layout import Layout

COLUMNS = ("function", "address", "loop", "depth", "op", "category", "text", "callees")

# A glob that may fit the name made up for a callee without a symbol: sub_1a00, 0x1a00.
_MADE_UP = re.compile(r"(?:[sub_x0-9a-f*?]|\[[^]]*\])+")


@dataclass(frozen=True)
class InstructionSearch:
    op: str | None = None
    calls: str | None = None
    category: str | None = None
    in_loop: bool = False
    function: str | None = None

    def __post_init__(self) -> None:
        for glob in (self.op, self.calls):
            if not isinstance(glob, str | None):
                raise TypeError(f"a glob is text, not {type(glob).__name__}")
        if self.category not in (None, *CATEGORIES):
            message = f"no category {self.category!r}; choose from {', '.join(CATEGORIES)}"
            raise SelectionError(printable(message))

    def records(self, obj: CodeObject) -> Records:
        return Records.of(" ".join(COLUMNS), list(self._rows(obj)))

    def counts(self, obj: CodeObject) -> Records:
        return Records.of("function count", [*Counter(row[0] for row in self._rows(obj)).items()])

    def _rows(self, obj: CodeObject) -> Iterator[tuple[object, ...]]:
        if self.calls is not None and not _may_call(obj, self.calls):
            return
        code = obj._program.instructions
        marked = np.ones(len(code), np.bool_) if self.op is None else with_op(code, self.op)
        if self.category is not None:
            marked &= categories(code) == CATEGORIES.index(self.category)
        if not marked.any():
            return
        layout = obj._layout
        _unmark_padding(layout, marked)
        indices = np.flatnonzero(marked)
        callees = _callees(layout) if code.control[indices].any() else {}
        if self.calls is not None:
            wanted = _fitting(self.calls, {name for names in callees.values() for name in names})
            sites = [site for site, names in callees.items() if wanted.intersection(names)]
            indices = indices[np.isin(code.address[indices], sites)]
        kept = None if self.function is None else obj._matches(self.function)
        loops_of = cache(lambda function: _innermost_loops(layout, function))
        columns = indices, code.address[indices], categories(code, indices)
        for index, address, category in zip(*(column.tolist() for column in columns), strict=True):
            function = layout.function_at(address)
            if kept is not None and function not in kept:
                continue
            loop = loops_of(function).get(layout.blocks.block_of(index)) if function else None
            if loop or not self.in_loop:
                place = function and function.name, address, *_place(loop)
                what = code.op_names[code.op[index]], CATEGORIES[category], _text(layout, index)
                yield *place, *what, tuple(callees.get(address, ()))


def _place(loop: Loop | None) -> tuple[int | None, int]:
    return (loop.header, loop.depth) if loop else (None, 0)


def _text(layout: Layout, index: int) -> str:
    if layout.banks is None and not layout.code.control[index]:
        return layout.code.at(index).text  # much quicker, where no bank or label can change it
    return layout.texts(index, index + 1)[0]


def _unmark_padding(layout: Layout, marked: NDArray[np.bool_]) -> None:
    listed, code = 0, layout.code
    for start, stop in [*((f.start, f.stop) for f in layout.functions), (len(code), 0)]:
        if marked[listed:start].any():
            marked[padding_start(code, listed, start) : start] = False
        listed = max(listed, stop)


def _innermost_loops(layout: Layout, function: FunctionSpan) -> dict[int | None, Loop]:
    """Return each block's loop, by the block's number."""
    found = loops(layout, control_flow_graph(layout, function))
    return {layout.block_at(block): loop for loop in found for block in loop.blocks}


def _callees(layout: Layout) -> dict[int, list[str]]:
    """Return what each call or tail call may enter, by its address."""
    graph = call_graph(layout)
    callees: dict[int, list[str]] = defaultdict(list)
    for _, callee, edge in graph.edges(data=True):
        for site in edge["sites"]:
            if (name := graph.nodes[callee]["label"]) not in callees[site]:
                callees[site].append(name)
    return callees


def _may_call(obj: CodeObject, glob: str) -> bool:
    """Judge by the symbols alone."""
    if _MADE_UP.fullmatch(glob) or fnmatchcase(UNKNOWN_CALLEE, glob):
        return True
    image = obj._image
    names = {symbol.name for symbol in image.symbols if symbol.kind is not SymbolKind.OBJECT}
    names.update(name for name in image.pointers.values() if isinstance(name, str))
    return bool(_fitting(glob, {*names, *image.imports.values()}))


def _fitting(glob: str, symbols: Iterable[str]) -> set[str]:
    if isinstance(glob, ExactName):
        return {symbol for symbol in symbols if symbol == glob}
    symbols = sorted(symbols)
    return {
        s for s, name in zip(symbols, demangle_all(symbols), strict=True) if _fits(glob, s, name)
    }


@lru_cache(maxsize=1 << 14)  # a library has the same functions for each target
def _fits(glob: str, symbol: str, demangled: str) -> bool:
    if glob == demangled or labelled(glob, demangled):
        return True
    bare = bare_name(demangled)
    spellings = symbol, demangled, bare
    return any(fnmatchcase(name, glob) for name in spellings) or fnmatchcase(bare, f"*::{glob}")
