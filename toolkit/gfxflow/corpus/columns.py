"""Arrow arrays from lists. `pyarrow.array` would import pandas, half a second of every scan."""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa


def arrow_array(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """`kind` is int64, bool, string, binary or a list of one of those. None is null.

    >>> arrow_array([["é"], None, []], pa.list_(pa.string())).to_pylist()
    [['é'], None, []]
    """
    valid, children = None, None
    if None in values:
        valid = _bits([value is not None for value in values])
        blank = {pa.int64(): 0, pa.string(): ""}.get(kind, b"")
        values = [blank if value is None else value for value in values]
    if kind == pa.int64():
        buffers = [pa.py_buffer(np.array(values, np.int64))]
    elif kind == pa.bool_():
        buffers = [_bits(list(map(bool, values)))]
    elif pa.types.is_list(kind):
        buffers = [_offsets(values)]
        children = [arrow_array(list(chain.from_iterable(values)), kind.value_type)]
    else:
        values = list(map(str.encode, values)) if kind == pa.string() else values
        buffers = [_offsets(values), pa.py_buffer(b"".join(values))]
    return pa.Array.from_buffers(kind, len(values), [valid, *buffers], children=children)


def _bits(flags: Sequence[bool]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(np.array(flags, np.bool_), bitorder="little"))


def _offsets(values: Sequence[Any]) -> pa.Buffer:
    return pa.py_buffer(np.fromiter(accumulate(map(len, values), initial=0), np.int32))
