"""How long names and sources are shown in a table, and ``--wide``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from gfxflow.view.text import printable

if TYPE_CHECKING:
    from gfxflow.api.binary import Binary

_WIDE = "gfxflow.wide"
_NAME_WIDTH = 64
_SOURCE_WIDTH = 36

wide = click.option(
    "--wide",
    is_flag=True,
    expose_value=False,
    callback=lambda ctx, _, given: ctx.meta.update({_WIDE: given}),
    help="Print names and sources whole.",
)


def is_wide() -> bool:
    ctx = click.get_current_context(silent=True)
    return bool(ctx and ctx.meta.get(_WIDE))


def fitted(names: Sequence[str], width: int = _NAME_WIDTH) -> list[str]:
    """Return a column of demangled names as text."""
    from gfxflow.view.labels import name_labels

    return list(map(printable, names)) if is_wide() else name_labels(names, width)


def placed(rows: Sequence[Mapping[str, Any]], binary: Binary) -> tuple[list[dict[str, Any]], str]:
    """Return rows whose ``source`` is short, and a line to print below them.

    A source that all rows share is null, and in that line unless the binary has no other.
    """
    from gfxflow.view.labels import source_labels

    places = list(map(_place, rows))
    if is_wide():
        return [dict(row) for row in rows], ""
    if len(set(places)) > 1:
        labels = source_labels(places, _SOURCE_WIDTH)
        return [{**row, "source": label} for row, label in zip(rows, labels, strict=True)], ""
    several = len(set(map(_place, binary._records().rows))) > 1
    note = f"all in {printable(places[0])}\n" if several else ""
    return [{**row, "source": None} for row in rows], note


def _place(row: Mapping[str, Any]) -> str:
    from gfxflow.view.labels import without_target

    return without_target(row["source"], row["target"])
