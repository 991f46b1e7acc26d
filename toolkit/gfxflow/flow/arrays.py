"""Column types and lookups shared by the flow analyses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gfxflow.isa.instruction import Control
from gfxflow.isa.instructions import Instructions

Indices: TypeAlias = NDArray[np.int64]


def indices_at(code: Instructions, addresses: Sequence[int] | Indices) -> Indices:
    """Return the index of the instruction that starts at each address, or -1."""
    wanted = np.asarray(addresses, dtype=np.int64)
    if not len(code):
        return np.full(len(wanted), -1, dtype=np.int64)
    found = np.minimum(np.searchsorted(code.address, wanted), len(code) - 1)
    return np.where(code.address[found] == wanted, found, -1).astype(np.int64)


def with_control(code: Instructions, *controls: Control) -> Indices:
    """Return the indices of the instructions of the given control classes."""
    wanted = np.zeros(len(Control), np.bool_)
    wanted[[control.value for control in controls]] = True
    changing = (code.control != 0).nonzero()[0]
    chosen: Indices = changing[wanted.take(code.control[changing])]
    return chosen


def end_address(code: Instructions, index: int) -> int:
    """Return the address just past an instruction."""
    return code.address.item(index) + code.size_at(index)
