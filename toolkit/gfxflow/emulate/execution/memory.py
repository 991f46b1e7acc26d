"""Global memory: a few arrays, each at an address of its own with nothing in between."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gfxflow.emulate.arithmetic.integers import Array

LDS_APERTURE = 0x1000 << 48
SCRATCH_APERTURE = 0x2000 << 48
STACK_WINDOW = 0x7F << 40
"""Where every wave finds its own scratch memory, with the lanes' words side by side."""
OBJECT_BASE = 0x12_3400_0000
MOST_OBJECT_BYTES = 1 << 32

_FIRST_BUFFER = 0x100 << 32
_GAP = 1 << 34  # past any 32-bit offset, so that an overrun lands in no other buffer
_NEAR = _GAP // 2
# A buffer soon crosses a multiple of 4 GiB, so that a lost carry shows.
_BELOW_CARRY = 256


def is_own_address(values: Array) -> Array:
    """Tell which 64-bit values point into the object, LDS or scratch memory."""
    in_apertures = np.isin(values >> 58, (LDS_APERTURE >> 58, SCRATCH_APERTURE >> 58))
    in_apertures &= values >> 32 & 0xFFFFF == 0  # the bits above may hold a lane's number
    found: Array = in_apertures | (values - OBJECT_BASE < MOST_OBJECT_BYTES)
    return found


@dataclass
class InstructionFault(Exception):
    """An instruction cannot go on."""

    cause: str
    position: int | None = None
    """Counts the lanes of the waves that ran it."""
    address: int | None = None
    """Of an access outside every buffer."""
    destination: int | None = None
    """Of a jump outside the code."""


class Allocation(NamedTuple):
    name: str
    address: int
    data: Array
    """Its bytes. The kernel may write them if the array allows it."""


class GlobalMemory:
    def __init__(self) -> None:
        self._regions: list[Allocation] = []
        self._starts: list[int] = []
        self._free = _FIRST_BUFFER

    def place(self, region: Allocation) -> None:
        at = bisect_right(self._starts, region.address)
        self._regions.insert(at, region)
        self._starts.insert(at, region.address)

    def add(self, name: str, data: Array) -> int:
        """Give some bytes an address, and return it."""
        address = self._free - _BELOW_CARRY
        self.place(Allocation(name, address, data))
        self._free += (len(data) // _GAP + 2) * _GAP
        return address

    def regions_of(self, addresses: Array) -> Iterator[tuple[Allocation, Array | slice]]:
        """Group addresses by the last region that starts at or before each, or else the first."""
        first, last = (
            bisect_right(self._starts, int(end)) for end in (addresses.min(), addresses.max())
        )
        if first == last:
            yield self._regions[max(first - 1, 0)], slice(None)
            return
        numbers = np.searchsorted(np.array(self._starts, np.uint64), addresses, "right")
        for number in np.unique(numbers).tolist():
            yield self._regions[max(number - 1, 0)], np.flatnonzero(numbers == number)

    def nearest(self, address: int) -> Allocation | None:
        """Return the region that a wild address was most likely meant for."""

        def distance(region: Allocation) -> int:
            return max(region.address - address, address - region.address - len(region.data) + 1, 0)

        region = min(self._regions, key=distance)
        return region if distance(region) < _NEAR else None

    def describe(self, address: int) -> str:
        if (region := self.nearest(address)) is None:
            return f"at {address:#x}, which is in no buffer"
        offset = address - region.address
        return f"at offset {offset:,} of {region.name}, which has {len(region.data):,} bytes"
