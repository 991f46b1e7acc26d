"""Edits and rules, applied to a code object."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Self

from gfxflow.api.code_object import CodeObject
from gfxflow.api.records import Records
from gfxflow.api.selection import parse_address
from gfxflow.errors import PatchError, SelectionError
from gfxflow.patch.edits import Insertion, Original, PatchRoute, Position, Refusal
from gfxflow.patch.patcher import patch
from gfxflow.patch.record import PatchRow, RaisedRow, patchings_of
from gfxflow.patch.rules import PatchRule
from gfxflow.patch.sites import apply_rules
from gfxflow.patch.verification import Patched
from gfxflow.view.text import count, printable, shorten

PATCH_COLUMNS = (*PatchRow._fields, "variable", "function", "assumptions")


class Edit:
    """Edits of one code object, which `apply` makes together.

    A text is assembly. In it ``{dst}`` and ``{src0}`` are the instruction's operands, and ``{s0}``,
    ``{v0}`` and ``{pair0}``, with any number, are scratch registers that the patcher finds.
    """

    def __init__(self, owner: CodeObject) -> None:
        self._owner = owner
        self._insertions: list[Insertion] = []

    def before(self, address: int | str, text: str) -> Self:
        """Run a text ahead of an instruction, however control reaches it."""
        return self._add(address, Position.BEFORE, text)

    def after(self, address: int | str, text: str) -> Self:
        """Run a text when control goes on from an instruction to the next."""
        return self._add(address, Position.AFTER, text)

    def replace(self, address: int | str, text: str) -> Self:
        """Run a text instead of an instruction. An empty one deletes it."""
        return self._add(address, Position.REPLACE, text)

    def apply(self, route: str | None = None) -> CodeObject:
        """Return the patched object, once it has been proved and checked, or raise `PatchError`.

        ``route`` forces ``"near"``, ``"far"`` or ``"island"`` on every site.
        """
        forced, owner = _route(route), self._owner
        if not self._insertions:
            return owner
        return _result(owner, patch(original_of(owner), self._insertions, forced))

    def __repr__(self) -> str:
        return f"<Edit of {printable(self._owner.source)}: {count(len(self._insertions), 'text')}>"

    def _add(self, address: int | str, position: Position, text: str) -> Self:
        if not isinstance(text, str):
            raise TypeError(f"a patch's text is a str, not {type(text).__name__}")
        source = self._owner.source
        address = parse_address(address, source)
        if (index := self._owner._program.instructions.index_of(address)) is None:
            message = printable(f"{source}: no instruction starts at {address:#x}")
            raise PatchError(message, Refusal.BAD_SITE.value)
        self._insertions.append(Insertion(index, position, text))
        return self


def patch_by_rules(obj: CodeObject, rules: Sequence[PatchRule], route: str | None) -> CodeObject:
    patched = apply_rules(obj._program, partial(original_of, obj), rules, _route(route))
    return _result(obj, patched) if patched else obj


def original_of(obj: CodeObject) -> Original:
    return Original(obj._layout, obj._confirmed, obj._checker)


def patch_records(obj: CodeObject, first: int = 0) -> Records:
    """``first`` is the number of the first pass of the patcher to list."""
    rows = [
        (*row, each.variable, obj._layout.function_name_at(row.address), each.assumptions)
        for each in patchings_of(obj._image)[first:]
        for row in each.rows
    ]
    return Records.of(" ".join(PATCH_COLUMNS), rows)


def raised_records(obj: CodeObject) -> Records:
    rows = [row for each in patchings_of(obj._image) for row in each.raised]
    return Records.of(" ".join(RaisedRow._fields), rows)


def _route(name: str | None) -> PatchRoute | None:
    choices = (None, PatchRoute.NEAR, PatchRoute.FAR, PatchRoute.ISLAND)
    if name not in choices:
        raise SelectionError(f"no route {name!r} can be forced; choose from near, far and island")
    return PatchRoute(name) if name else None


def _result(old: CodeObject, patched: Patched) -> CodeObject:
    new = CodeObject(patched.program.image, old._inputs, old._triton)
    vars(new).update(_program=patched.program, _result=patched.solved, _layout=patched.layout)
    vars(new).update(_confirmed=patched.proof, _checker=patched.checker)
    if lost := patchings_of(new._image)[-1].lost:
        worst = min(lost, key=lambda row: row.occupancy_after / row.occupancy_before)
        message = (
            f"{old.source}: the patches cost {count(len(lost), 'kernel')} occupancy: "
            f"{shorten(worst.kernel)} goes from {worst.occupancy_before} waves per SIMD "
            f"to {worst.occupancy_after}"
        )
        warnings.warn(printable(message), stacklevel=3)
    return new
