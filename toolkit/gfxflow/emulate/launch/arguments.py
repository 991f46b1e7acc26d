"""Python values as the bytes of a kernel's arguments, as CuPy's RawKernel passes them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gfxflow.binary.elf.image import Kernel
from gfxflow.binary.elf.relocations import POINTER_SIZE
from gfxflow.binary.records import align_up
from gfxflow.emulate.arithmetic.integers import Array
from gfxflow.emulate.execution.memory import GlobalMemory
from gfxflow.emulate.launch.signatures import parameter_types

MOST_ARGUMENT_BYTES = 1 << 24
BUFFER, LDS_POINTER = "global_buffer", "dynamic_shared_pointer"

_HIDDEN = "hidden_"
_FLOAT_TYPES = ("half", "_Float16", "__half", "float", "double")
_MOST_NESTING = 32
_SEGMENT_ALIGNMENT = 64
_LDS_ALIGNMENT = 16

Placer = Callable[[np.ndarray, str], int]
"""Gives an array an address."""


class BadLaunch(Exception):
    """What was asked for does not fit the kernel."""


class Parameter(NamedTuple):
    offset: int
    size: int
    kind: str
    name: str | None = None
    type: str | None = None


def parameters_of(kernel: Kernel) -> list[Parameter] | None:
    """Return all that the metadata lists, hidden ones too, or None if it has no list."""
    listed = kernel.metadata.get(".args")
    if listed is None:
        return None
    found = []
    for entry in listed if isinstance(listed, list | tuple) else [None]:
        entry = entry if isinstance(entry, Mapping) else {}
        offset, size = entry.get(".offset"), entry.get(".size")
        if not (isinstance(offset, int) and isinstance(size, int)) or min(offset, size) < 0:
            raise BadLaunch("its metadata has an argument with no offset or size")
        name, type = (
            v if isinstance(v := entry.get(k), str) else None for k in (".name", ".type_name")
        )
        found.append(Parameter(offset, size, str(entry.get(".value_kind")), name, type))
    # HIP's metadata has no types, but a mangled name has.
    if len(types := parameter_types(kernel.name)) == len(own := explicit(found)):
        known = dict(zip(own, types, strict=True))
        return [each._replace(type=each.type or known.get(each)) for each in found]
    return found


def explicit(parameters: Sequence[Parameter]) -> list[Parameter]:
    return [each for each in parameters if not each.kind.startswith(_HIDDEN)]


def array_bytes(array: Array, what: str) -> Array:
    """Return an array's own memory."""
    if array.dtype.hasobject or array.dtype.byteorder == ">":
        raise BadLaunch(f"{what} is an array of {array.dtype}, which a GPU cannot read")
    if not (array.flags.c_contiguous or array.flags.f_contiguous):
        raise BadLaunch(f"{what} is not contiguous, so it cannot be changed in place: pass a copy")
    return np.asarray(array).reshape(-1, order="A").view(np.uint8)


class Buffers:
    """The arrays of one run. One that is passed twice has one address."""

    def __init__(self, memory: GlobalMemory) -> None:
        self._memory = memory
        self.addresses: dict[tuple[int, int], int] = {}

    def address_of(self, array: Array, what: str) -> int:
        data = array_bytes(array, what)
        key = data.ctypes.data, len(data)
        if key not in self.addresses:
            self.addresses[key] = self._memory.add(what, data)
        return self.addresses[key]


def by_value(
    value: object, size: int | None, what: str, place: Placer | None, type: str | None = None
) -> bytes:
    """Return a value's bytes. ``size`` is what they must come to, if that is known."""
    if isinstance(value, int | float) and not isinstance(value, np.generic):
        return _number(value, size, what, type)
    data, _ = _packed(value, what, place, 0)
    if size is not None and len(data) != size:
        given = "a pointer" if value is None or isinstance(value, np.ndarray) else "a value"
        raise BadLaunch(f"{what} takes {size:,} bytes, and was given {given} of {len(data):,}")
    return data


def _number(value: float, size: int | None, what: str, type: str | None) -> bytes:
    if size is None:
        raise BadLaunch(f"nothing says what size {what} has: give it as, say, numpy.int32({value})")
    if isinstance(value, float) or type in _FLOAT_TYPES:
        if size not in (2, 4, 8) or type not in (None, *_FLOAT_TYPES):
            raise BadLaunch(f"{what} takes {type or f'{size:,} bytes'}, and was given a float")
        with np.errstate(over="ignore"):
            return np.array(value, f"<f{size}").tobytes()
    if size > 2 * POINTER_SIZE or not size or not -(1 << 8 * size - 1) <= value < 1 << 8 * size:
        raise BadLaunch(f"{what} takes {size:,} bytes, and was given the number {value}")
    return (int(value) % (1 << 8 * size)).to_bytes(size, "little")


def _packed(value: object, what: str, place: Placer | None, depth: int) -> tuple[bytes, int]:
    """Return a value's bytes and their alignment."""
    if value is None:
        return bytes(POINTER_SIZE), POINTER_SIZE
    if isinstance(value, np.ndarray) and place is not None:
        return place(value, what).to_bytes(POINTER_SIZE, "little"), POINTER_SIZE
    if isinstance(value, bytes | bytearray):
        return bytes(value), 1
    if isinstance(value, np.generic) and value.dtype.kind not in "OU":
        return value.tobytes(), value.dtype.alignment
    if isinstance(value, bool):
        return bytes([value]), 1
    if isinstance(value, int | float):
        _number(value, None, what, None)
    if not isinstance(value, tuple):
        raise BadLaunch(
            f"{what} is a {type(value).__name__}: give a NumPy array or scalar, a number, bytes, "
            "a tuple or None"
        )
    if depth == _MOST_NESTING:
        raise BadLaunch(f"{what} has tuples within tuples more than {_MOST_NESTING} deep")
    data, widest = b"", 1
    for number, member in enumerate(value):
        part, alignment = _packed(member, f"{what}[{number}]", place, depth + 1)
        data, widest = (
            data.ljust(align_up(len(data), alignment), b"\0") + part,
            max(widest, alignment),
        )
    return data.ljust(align_up(len(data), widest), b"\0"), widest


class ArgumentSegment:
    """A kernel's argument segment. ``lds`` grows by what pointers into LDS are given."""

    def __init__(self, kernel: Kernel, args: Sequence[object], place: Placer, lds: int) -> None:
        self.lds = lds
        self._parameters = parameters_of(kernel)
        declared = kernel.segment_size
        if self._parameters is None:
            parts = [(0, self._unlisted(args, place, declared))]
        else:
            parts = self._listed(explicit(self._parameters), args, place)
        ends = [offset + size for offset, size, *_ in self._parameters or ()]
        size = max(declared or 0, *ends, *(offset + len(data) for offset, data in parts), 1)
        if size > MOST_ARGUMENT_BYTES:
            raise BadLaunch(
                f"its arguments take {size:,} bytes; the limit is {MOST_ARGUMENT_BYTES:,}"
            )
        self.data = bytearray(align_up(size, _SEGMENT_ALIGNMENT))
        for offset, data in parts:
            self.data[offset : offset + len(data)] = data

    def has_hidden(self, kind: str) -> bool:
        return any(each.kind == _HIDDEN + kind for each in self._parameters or ())

    def set_hidden(self, values: Mapping[str, int]) -> None:
        """Fill in the hidden arguments, by their kinds. Any other stays 0."""
        for offset, size, kind, *_ in self._parameters or ():
            if kind.startswith(_HIDDEN) and (value := values.get(kind.removeprefix(_HIDDEN))):
                self.data[offset : offset + size] = (value % (1 << 8 * size)).to_bytes(
                    size, "little"
                )

    @staticmethod
    def _unlisted(args: Sequence[object], place: Placer, declared: int | None) -> bytes:
        data = b""
        for number, value in enumerate(args):
            part, alignment = _packed(value, f"argument {number}", place, 0)
            data = data.ljust(align_up(len(data), alignment), b"\0") + part
        if declared is not None and len(data) > declared:
            raise BadLaunch(f"its arguments take {declared:,} bytes, and were given {len(data):,}")
        return data

    def _listed(
        self, parameters: list[Parameter], args: Sequence[object], place: Placer
    ) -> list[tuple[int, bytes]]:
        if len(args) != len(parameters):
            wanted = ", ".join(
                "pointer" if p.kind == BUFFER else f"{p.size} bytes" for p in parameters
            )
            raise BadLaunch(
                f"it takes {len(parameters)} argument{'s' * (len(parameters) != 1)} "
                f"({wanted or 'none'}), and was given {len(args)}"
            )
        parts = []
        for number, (parameter, value) in enumerate(zip(parameters, args, strict=True)):
            what = f"argument {number}" + (f" ({parameter.name})" if parameter.name else "")
            if parameter.kind == BUFFER and not (
                value is None or isinstance(value, np.ndarray | tuple | bytes)
            ):
                raise BadLaunch(f"{what} is a pointer: give a NumPy array, or None")
            if parameter.kind == LDS_POINTER:
                if not isinstance(value, int | np.integer) or value < 0:
                    raise BadLaunch(f"{what} points into LDS: give the number of bytes")
                start = align_up(self.lds, _LDS_ALIGNMENT)
                value, self.lds = start, start + int(value)
            parts.append(
                (parameter.offset, by_value(value, parameter.size, what, place, parameter.type))
            )
        return parts
