"""Finding what a user means by a name or an address."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar, overload

from gfxflow.binary.names import demangle_all
from gfxflow.errors import SelectionError
from gfxflow.view.labels import labelled, name_labels
from gfxflow.view.text import bare_name, listed, printable

if TYPE_CHECKING:
    from gfxflow.api.code_object import CodeObject
    from gfxflow.api.function import Function
    from gfxflow.flow.structure.functions import FunctionSpan

Item = TypeVar("Item")

MOST_SOURCES = 4
_MOST_NAMES = 12
_NAME_WIDTH = 72


class ExactName(str):
    """A symbol that stands for itself, and never for a part of a longer name."""

    def __str__(self) -> str:
        return self


@overload
def selector(wanted: Function | Item) -> Item | str: ...
@overload
def selector(wanted: Function | Item, obj: CodeObject) -> Item | str | int: ...
def selector(wanted: Function | Item, obj: CodeObject | None = None) -> Item | str | int:
    """Return what selects a `Function`: its address in its own object, and elsewhere its symbol."""
    from gfxflow.api.function import Function

    if not isinstance(wanted, Function):
        return wanted
    return wanted.address if obj and obj.sha256 == wanted._owner.sha256 else ExactName(wanted.name)


def parse_address(value: object, where: str) -> int:
    """Return an address given as an integer, or as text in hexadecimal."""
    try:
        return int(value, 16) if isinstance(value, str) else operator.index(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        message = f"{where}: {value!r} is not an address; write one as 0x1a00"
        raise SelectionError(printable(message)) from None


def is_address(wanted: object) -> bool:
    return not isinstance(wanted, str) or bool(re.fullmatch(r"0[xX][0-9a-fA-F]+", wanted))


def best_matches(wanted: str, named: Sequence[tuple[str, Item]]) -> list[Item]:
    """Return the items, once each, whose symbols fit ``wanted`` in the closest way that any does.

    In order: the symbol itself, the demangled name, that name without its parameters and perhaps
    its scopes, a part of the demangled name, a part of the symbol, a name as it was shortened.
    """
    exact = [item for name, item in named if name == wanted]
    if exact or isinstance(wanted, ExactName):
        return list(dict.fromkeys(exact))
    texts = demangle_all(name for name, _ in named)
    partial = [(text, item) for text, (_, item) in zip(texts, named, strict=True) if wanted in text]
    tests: tuple[Callable[[str], bool], ...] = (
        lambda text: text == wanted,
        lambda text: f"::{bare_name(text)}".endswith(f"::{wanted}"),
        lambda text: True,
    )
    for test in tests:
        if found := [item for text, item in partial if test(text)]:
            return list(dict.fromkeys(found))
    found = [item for name, item in named if wanted in name] or [
        item for text, (_, item) in zip(texts, named, strict=True) if labelled(wanted, text)
    ]
    return list(dict.fromkeys(found))


def name_choices(symbols: Sequence[str]) -> str:
    """List symbols by their demangled names."""
    shown = _MOST_NAMES + 1  # `listed` never leaves out just one
    names = [*name_labels(demangle_all(symbols[:shown]), _NAME_WIDTH), *symbols[shown:]]
    return listed(names, _MOST_NAMES, "; ") or "none"


def function_choices(functions: Sequence[FunctionSpan]) -> str:
    """List functions by name and address, either of which selects one."""
    first = functions[:_MOST_NAMES]
    names = name_labels(demangle_all(function.name for function in first), _NAME_WIDTH)
    text = "; ".join(f"{n} at {f.address:#x}" for n, f in zip(names, first, strict=True))
    return text if first == functions else f"{text} and {len(functions) - len(first):,} more"
