"""Machine code as LLVM IR, and compiled again for another GPU."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from gfxflow.api.code_object import CodeObject
from gfxflow.api.kernels import dynamic_lds
from gfxflow.api.records import Records
from gfxflow.binary.elf.image import Image, Kernel, SymbolKind
from gfxflow.binary.names import demangle
from gfxflow.errors import LiftError
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.raising.carrying import Carried, Liftable, compile_all, raise_each, taken, try_each
from gfxflow.raising.compiling import module_text
from gfxflow.raising.functions import Raiser
from gfxflow.raising.machines import Gpu, gpu_named
from gfxflow.raising.refusals import LiftReason, Unraisable
from gfxflow.view.text import count, printable, shorten

LIFT_COLUMNS = "kernel reason address instruction cause old_size new_size runs outcome"

Chosen = Sequence[FunctionSpan] | None
"""None stands for all the kernels."""


class Lifted:
    """A module of LLVM IR. `str` gives its text, and a notebook shows the machine code too."""

    def __init__(self, owner: CodeObject, text: str, names: Sequence[str]) -> None:
        self._owner, self._text, self._names = owner, text, names

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the text, whole or not at all."""
        self._owner._write(path, self._text.encode())

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<Lifted {self._title}, {count(self._text.count(chr(10)), 'line')} of LLVM IR>"

    def _repr_html_(self) -> str:
        from gfxflow.view.lifted import lifted_card

        return lifted_card(self._title, self._owner.target, self._text)

    @property
    def _title(self) -> str:
        first, *others = self._names
        return count(len(self._names), "function") if others else shorten(demangle(first))


class Retargeted(NamedTuple):
    image: Image | None
    carried: list[Carried]


def lift(obj: CodeObject, chosen: Chosen) -> Lifted:
    text, carried = lift_what_can_be(obj, chosen)
    _require_all(obj, carried)
    return Lifted(obj, text, [each.name for each in carried])


def retarget(obj: CodeObject, chosen: Chosen, target: str) -> CodeObject:
    raiser, carried = _raised_for(obj, chosen, gpu_named(target))
    if not carried:
        raise LiftError(printable(f"{obj.source}: holds no kernel"), LiftReason.NO_KERNEL.value)
    _require_all(obj, carried)
    image = compile_all(raiser, carried, f"{obj.source} for {raiser.gpu.target}")
    _require_all(obj, carried)
    assert image
    return CodeObject(image, obj._inputs, obj._triton)


def lift_what_can_be(obj: CodeObject, chosen: Chosen) -> tuple[str, list[Carried]]:
    if not (wanted := _wanted(obj, chosen) or obj._layout.functions):
        raise obj._refusal("holds no function")
    raiser = _raiser(obj, None)
    carried = raise_each(raiser, wanted)
    return module_text(raiser, taken(carried)), carried


def retarget_what_can_be(obj: CodeObject, chosen: Chosen, gpu: Gpu, *, runs: bool) -> Retargeted:
    raiser, carried = _raised_for(obj, chosen, gpu)
    image = compile_all(raiser, carried, obj.source)
    if image and runs:
        try_each(obj._layout, image, carried, dynamic_lds(obj, None))
        if len(taken(carried)) < len(image.kernels):
            image = compile_all(raiser, carried, obj.source)
    return Retargeted(image, carried)


def lift_records(obj: CodeObject, carried: Sequence[Carried], image: Image | None) -> Records:
    symbols = image.symbols if image else ()
    sizes = {each.name: each.size for each in symbols if each.kind is SymbolKind.FUNCTION}
    rows = []
    for each in carried:
        refusal, old = each.refusal, each.raised.size if each.raised else None
        why = (
            (refusal.reason.value, *_place(obj, refusal), refusal.cause) if refusal else (None,) * 4
        )
        rows.append((each.name, *why, old, sizes.get(each.name), each.runs, each.outcome))
    return Records.of(LIFT_COLUMNS, rows)


def lift_error(obj: CodeObject, name: str, refusal: Unraisable, others: int = 0) -> LiftError:
    address, text = _place(obj, refusal)
    place = "" if address is None else f" at {address:#x}, {text}"
    more = f"; {count(others, 'other function')} cannot be taken either" * bool(others)
    message = (
        f"{obj.source}: {shorten(demangle(name))}{place}: {refusal.cause} ({refusal.reason}){more}"
    )
    return LiftError(printable(message), refusal.reason.value, address, text)


def _raiser(obj: CodeObject, gpu: Gpu | None) -> Raiser:
    layout = obj._layout
    return Raiser(layout, gpu or Gpu.of(obj._image.target), obj._result.code_read_as_data)


def _wanted(obj: CodeObject, chosen: Chosen) -> list[Liftable]:
    kernels = obj._image.kernels
    if chosen is None:
        if faults := obj._image.faults:
            raise LiftError(printable(f"{obj.source}: {faults[0].message}"), faults[0].code)
        return list(kernels)
    at = {kernel.entry for kernel in kernels}
    entries = {function.address for function in chosen}
    return [
        *(k for k in kernels if k.entry in entries),
        *(f for f in chosen if f.address not in at),
    ]


def _raised_for(obj: CodeObject, chosen: Chosen, gpu: Gpu) -> tuple[Raiser, list[Carried]]:
    wanted, raiser = _wanted(obj, chosen), _raiser(obj, gpu)
    refusal = Unraisable(
        LiftReason.NO_KERNEL, "only a kernel can be launched; retarget its callers"
    )
    others = [
        Carried(each.name, refusal=refusal) for each in wanted if not isinstance(each, Kernel)
    ]
    return raiser, raise_each(
        raiser, [each for each in wanted if isinstance(each, Kernel)]
    ) + others


def _place(obj: CodeObject, refusal: Unraisable) -> tuple[int | None, str | None]:
    if (index := refusal.index) is None:
        return None, None
    return obj._layout.code.address.item(index), obj._layout.texts(index, index + 1)[0]


def _require_all(obj: CodeObject, carried: Sequence[Carried]) -> None:
    if refused := [(each.name, each.refusal) for each in carried if each.refusal]:
        raise lift_error(obj, *refused[0], len(refused) - 1)
