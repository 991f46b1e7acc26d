"""How much a file may make gfxflow unpack and list. docs/inputs.md states the same figures."""

from gfxflow.errors import FormatError

MAX_DEPTH = 16
MAX_RATIO = 250
ANY_RATIO_SIZE = 512 << 20
MAX_STREAM_SIZE = 32 << 30
BASE_TOTAL_SIZE = 4 << 30
BASE_ITEMS = 50_000
BYTES_PER_ITEM = 32
MAX_ASSEMBLY_SIZE = 512 << 20
MAX_DAMAGED_HEADERS = 32  # telling that one is damaged can take a pass over all the data


class BudgetError(FormatError):
    """A whole file is over its limits, so none of what is left in it is read."""


def stream_limit(packed_size: int) -> int:
    """The most that one compressed stream may unpack to."""
    return min(max(ANY_RATIO_SIZE, MAX_RATIO * packed_size), MAX_STREAM_SIZE)


class Budget:
    """What one file, with all that is nested in it, has used of its limits."""

    def __init__(self, file_size: int) -> None:
        self._max_size = BASE_TOTAL_SIZE + MAX_RATIO * file_size
        self._max_items = BASE_ITEMS + file_size // BYTES_PER_ITEM
        self._size = self._items = 0

    def spend(self, size: int = 0, items: int = 0) -> None:
        self._size += size
        self._items += items
        if self._size > self._max_size:
            raise BudgetError(
                f"the file unpacks to over {self._max_size >> 20} MiB in all, "
                "the limit for its size"
            )
        if self._items > self._max_items:
            raise BudgetError(f"the file has over {self._max_items} items, the limit for its size")
