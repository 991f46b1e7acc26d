"""Bounds-checked reads from a buffer. Callers add the file's name with `located`."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gfxflow.errors import Error, FormatError

Buffer = bytes | memoryview

NOT_ZERO = re.compile(rb"[^\0]")


def check_span(offset: int, size: int, total: int, what: str) -> None:
    """Raise unless `size` bytes at `offset` lie within `total` bytes."""
    if offset < 0 or size < 0 or offset + size > total:
        raise FormatError(
            f"{what} is truncated: it needs {size} bytes at offset {offset:#x}, "
            f"but the data ends at {total:#x}"
        )


def span(data: Buffer, offset: int, size: int, what: str) -> memoryview:
    check_span(offset, size, len(data), what)
    return memoryview(data)[offset : offset + size]


def fields(layout: str, data: Buffer, offset: int, what: str) -> tuple[Any, ...]:
    return struct.unpack(layout, span(data, offset, struct.calcsize(layout), what))


def text(raw: Buffer) -> str:
    """A name from a file, with bytes that are not UTF-8 spelled as escapes."""
    return str(raw, "utf-8", "backslashreplace")


def printable(name: str) -> str:
    """A name from a file, safe to put in a one-line message."""
    return name if name.isprintable() else repr(name)[1:-1]


def align_up(value: int, alignment: int) -> int:
    return -(-value // alignment) * alignment


def signed(value: int, bits: int = 32) -> int:
    sign = 1 << (bits - 1)
    return (value + sign) % (1 << bits) - sign


def locate(error: Error, source: str) -> Error:
    """The error, with a message that starts with `source` unless it has a place already."""
    if getattr(error, "_located", False):
        return error
    placed = type(error)(printable(f"{source}: {error}"))
    vars(placed)["_located"] = True
    return placed


@contextmanager
def located(source: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise locate(error, source) from None
