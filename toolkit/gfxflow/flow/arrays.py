"""Column types and lookups shared by the flow analyses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gfxflow.isa.instruction import Control
from gfxflow.isa.instructions import Instructions

Indices: TypeAlias = NDArray[np.int64]

_FEW = 8
_SEARCH_STEP = 1024


def indices_at(code: Instructions, addresses: Sequence[int] | Indices) -> Indices:
    """Return the index of the instruction that starts at each address, or -1."""
    if len(addresses) <= _FEW:
        indices = (code.index_of(int(address)) for address in addresses)
        return np.array([-1 if index is None else index for index in indices], np.int64)
    wanted = np.asarray(addresses, dtype=np.int64)
    if not len(code):
        return np.full(len(wanted), -1, dtype=np.int64)
    found = np.empty(len(wanted), np.int64)
    # Neighbours are mostly near each other, and a search of their part stays in the cache.
    for start in range(0, len(wanted), _SEARCH_STEP):
        some, among, first = wanted[start : start + _SEARCH_STEP], code.address, 0
        if len(some) == _SEARCH_STEP:
            first, last = among.searchsorted([some.min(), some.max()]).tolist()
            first = min(first, len(code) - 1)
            among = among[first : last + 1]
        places = among.searchsorted(some)
        exact = among.take(places, mode="clip") == some
        found[start : start + _SEARCH_STEP] = np.where(exact, places + first, -1)
    return found


def with_control(code: Instructions, *controls: Control) -> Indices:
    """Return the indices of the instructions of the given control classes."""
    wanted = np.zeros(len(Control), np.bool_)
    wanted[[control.value for control in controls]] = True
    changing = code.flow_changes
    chosen: Indices = changing[wanted.take(code.control[changing])]
    return chosen


def runs_from(starts: Indices, stops: Indices) -> tuple[Indices, Indices]:
    """Return all numbers of some runs, after the run that each is of.

    >>> runs_from(np.array([5, 0, 8]), np.array([7, 0, 9]))
    (array([0, 0, 2]), array([5, 6, 8]))
    """
    lengths = np.maximum(stops - starts, 0)
    runs = np.arange(len(starts)).repeat(lengths)
    return runs, np.arange(len(runs)) + (starts - lengths.cumsum() + lengths)[runs]


def end_address(code: Instructions, index: int) -> int:
    """Return the address just past an instruction."""
    return code.address.item(index) + code.size_at(index)
