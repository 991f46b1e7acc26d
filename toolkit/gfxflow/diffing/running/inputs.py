"""Seeded inputs for a function: small counts, and buffers that grow to fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from gfxflow.binary.elf.image import Kernel
from gfxflow.binary.elf.relocations import POINTER_SIZE
from gfxflow.emulate.arithmetic.integers import Array
from gfxflow.emulate.arithmetic.rounding import dtype_named
from gfxflow.emulate.launch.arguments import (
    BUFFER,
    LDS_POINTER,
    explicit,
    parameters_of,
)
from gfxflow.emulate.launch.signatures import declared, parameter_types

MOST_BUFFER_BYTES = 1 << 22
_FIRST_BUFFER_BYTES = 1 << 12
_LDS_BYTES = 1 << 12
_UNSIZED_ARGUMENT_BYTES = 64
_ARGUMENT_VGPRS = 32


class Filling(Enum):
    """What a buffer or a register holds where nothing gives its type."""

    COUNTS = auto()
    SINGLES = auto()
    BITS = auto()


class Style(NamedTuple):
    counts: range
    """Those of a run are drawn from here."""
    data: Filling


STYLES = (
    Style(range(3, 9), Filling.COUNTS),
    Style(range(5, 6), Filling.SINGLES),
    Style(range(1, 4), Filling.BITS),
    Style(range(20, 160), Filling.COUNTS),
    Style(range(8, 24), Filling.SINGLES),
    Style(range(70, 71), Filling.BITS),
)
"""One for each run. Equal counts suit sizes that must agree, as a matrix's and its stride."""


class Field(NamedTuple):
    """An argument, or 8 bytes of one that may be a struct."""

    argument: int
    offset: int
    size: int
    dtype: str | None = None
    kind: str = ""
    is_opaque: bool = False
    """Whether nothing says if it is a pointer."""

    @property
    def name(self) -> str:
        return f"arg{self.argument}" + f"+{self.offset}" * bool(self.offset)


def fields_of(kernel: Kernel) -> list[Field]:
    if (listed := parameters_of(kernel)) is None:
        return list(_opaque(0, kernel.segment_size or _UNSIZED_ARGUMENT_BYTES))
    fields: list[Field] = []
    for number, each in enumerate(explicit(listed)):
        dtype, is_pointer = declared(each.type)
        is_number = dtype and not is_pointer and dtype_named(dtype).itemsize == each.size
        if each.kind in (BUFFER, LDS_POINTER) or is_number:
            fields.append(Field(number, 0, each.size, dtype, each.kind))
        else:
            fields += _opaque(number, each.size)
    return fields


def _opaque(argument: int, size: int) -> Iterator[Field]:
    step = 4 if size % POINTER_SIZE else POINTER_SIZE
    for offset in range(0, max(size, 1), step):
        part = min(step, size - offset)
        yield Field(argument, offset, part, is_opaque=part == POINTER_SIZE)


def _numbers(rng: np.random.Generator, dtype: str | None, data: Filling, size: int) -> Array:
    """Signed numbers stay small, since a compiler may assume that they do not overflow."""
    if dtype is None:
        dtype = "float32" if data is Filling.SINGLES else "uint32"
    count = size // dtype_named(dtype).itemsize
    if "float" in dtype:
        least = -4 if data is Filling.BITS else 0.25
        return rng.uniform(least, 4, count).astype(dtype_named(dtype))
    if data is Filling.BITS and dtype.startswith("u"):
        return np.frombuffer(bytearray(rng.bytes(size)), dtype)
    bounds = (0, 2) if dtype == "bool" else (-100, 100) if data is Filling.BITS else (0, 8)
    return rng.integers(*bounds, count).astype(dtype)


@dataclass(frozen=True)
class KernelInputs:
    fields: Sequence[Field]
    seed: int
    block: tuple[int, ...]
    lds: int
    buffer_bytes: int = _FIRST_BUFFER_BYTES
    grid: int = 2

    @property
    def has_any_bits(self) -> bool:
        """Whether a buffer of no known type may hold NaNs and infinities."""
        is_untyped = any(f.kind == BUFFER and f.dtype is None for f in self.fields)
        return is_untyped and STYLES[self.seed].data is Filling.BITS

    def with_pointer(self, field: Field) -> KernelInputs:
        pointer = field._replace(kind=BUFFER, is_opaque=False)
        return replace(self, fields=[pointer if each == field else each for each in self.fields])

    def values(self) -> dict[Field, Any]:
        """Return the same values, in new arrays, each time."""
        return {field: self._value(field) for field in self.fields}

    def launch(self, values: dict[Field, Any] | None = None) -> dict[str, Any]:
        """Return the arguments of ``fn.run``."""
        parts: dict[int, list[Any]] = {}
        for field, value in (values or self.values()).items():
            parts.setdefault(field.argument, []).append(value)
        args = tuple(each[0] if len(each) == 1 else tuple(each) for each in parts.values())
        return {"grid": self.grid, "block": self.block, "args": args, "lds": self.lds}

    def whole_numbers(self) -> dict[str, int]:
        found = {"grid": self.grid, "block": int(np.prod(self.block))}
        return found | {
            f.name: int(v) for f, v in self.values().items() if isinstance(v, np.integer)
        }

    def _value(self, field: Field) -> Any:
        style = STYLES[self.seed]
        rng = np.random.default_rng([self.seed, field.argument, field.offset])
        if field.kind == BUFFER:
            return _numbers(rng, field.dtype, style.data, self.buffer_bytes)
        if field.kind == LDS_POINTER:
            return _LDS_BYTES
        if "float" in (field.dtype or ""):
            return _numbers(rng, field.dtype, style.data, field.size)[0]
        # A lone byte may be a bool, of which only 0 and 1 are values.
        is_flag = field.size == 1 and field.dtype in (None, "bool")
        count = int(rng.choice(range(2) if is_flag else style.counts)) % (1 << 8 * field.size)
        if field.size in (1, 2, 4, 8):
            return np.dtype(f"u{field.size}").type(count)
        return count.to_bytes(field.size, "little")


@dataclass(frozen=True)
class CallInputs:
    """The VGPRs in which a device function may take its arguments."""

    symbol: str
    seed: int
    lanes: int

    @property
    def has_any_bits(self) -> bool:
        return STYLES[self.seed].data is Filling.BITS

    def launch(self) -> dict[str, Any]:
        """Return the arguments of ``fn.call``."""
        rng, data = np.random.default_rng(self.seed), STYLES[self.seed].data
        types = [declared(text) for text in parameter_types(self.symbol)]
        registers: dict[str, Any] = {}
        number = 0
        while number < _ARGUMENT_VGPRS:
            dtype, is_pointer = types.pop(0) if types else (None, False)
            dtype = None if is_pointer else dtype
            size = dtype_named(dtype).itemsize if dtype else 4
            registers[f"v{number}"] = _numbers(rng, dtype, data, size * self.lanes)
            number += 2 if size == POINTER_SIZE else 1
        return registers

    def whole_numbers(self) -> dict[str, int]:
        return {"lanes": self.lanes}
