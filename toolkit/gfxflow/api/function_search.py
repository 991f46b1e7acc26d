"""What the explorer's search box offers for some text."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from gfxflow.api.selection import best_matches
from gfxflow.binary.names import demangle, demangle_all
from gfxflow.view.labels import name_labels
from gfxflow.view.text import clip, count, printable, shorten

if TYPE_CHECKING:
    from gfxflow.flow.structure.functions import FunctionSpan
    from gfxflow.flow.structure.layout import Layout

MOST_RESULTS = 60

_NAME_WIDTH = 80
_TIP_LENGTH = 2_000


class FunctionSearch:
    """Ranks an exact name, an address, what `CodeObject.function` would take, then any words.

    Within a rank the longest function comes first.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._functions = sorted(layout.functions, key=lambda f: f.start - f.stop)
        self._symbols = [
            (s, n) for n, f in enumerate(self._functions) for s in (f.name, *f.aliases)
        ]
        plain = demangle_all(symbol for symbol, _ in self._symbols)
        self._names: list[set[str]] = [set() for _ in self._functions]
        for (symbol, number), name in zip(self._symbols, plain, strict=True):
            self._names[number] |= {printable(symbol), printable(name)}
        self._texts = ["\n".join(names).lower() for names in self._names]

    def find(self, query: str) -> dict[str, Any]:
        query = query.strip()
        words = query.lower().split()
        exact = [n for n, names in enumerate(self._names) if query in names]
        best = best_matches(query, self._symbols) if query else []
        loose = [n for n, text in enumerate(self._texts) if all(word in text for word in words)]
        found = list(dict.fromkeys([*exact, *best, *loose]))
        shown = [self._functions[number] for number in found[:MOST_RESULTS]]
        labels = name_labels(demangle_all(function.name for function in shown), _NAME_WIDTH)
        options = list(map(_option, shown, labels))
        options[len(exact) : len(exact)] = self._places(query)
        return {"options": options, "more": max(len(found) - MOST_RESULTS, 0)}

    def _places(self, query: str) -> list[dict[str, Any]]:
        """Read an address as a listing prints it, and digits alone also as Python does."""
        if not re.fullmatch(r"(0[xX])?[0-9a-fA-F]{1,16}", query):
            return []
        places = []
        for address in dict.fromkeys([int(query, 16), *([int(query)] if query.isdigit() else [])]):
            function = self._layout.function_at(address) if address < 1 << 63 else None
            if function is not None:
                starts = self._layout.code.address[function.start : function.stop]
                start = int(starts[starts.searchsorted(address, "right") - 1])
                detail = f"in {shorten(demangle(function.name))}"
                places.append({"text": f"Go to {start:#x}", "detail": detail, "address": start})
        return places


def _option(function: FunctionSpan, label: str) -> dict[str, Any]:
    name = printable(demangle(function.name))
    size = count(function.stop - function.start, "instruction")
    return {
        "text": label,
        "tip": clip(name, _TIP_LENGTH),
        "detail": f"{function.address:#x} · {function.kind.value} · {size}",
        "entry": function.address,
    }
