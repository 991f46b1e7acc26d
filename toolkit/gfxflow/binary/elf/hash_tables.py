"""Hash tables for a dynamic symbol table that has grown.

Each has one bucket, so that no symbol has to move. ROCm's loader does not use them.
"""

import struct
from collections.abc import Sequence
from functools import reduce


def sysv_table(names: Sequence[bytes], _old: bytearray) -> bytes:
    chain = [0, *range(len(names) - 1)]
    return struct.pack(f"<{3 + len(chain)}I", 1, len(names), len(names) - 1, *chain)


def gnu_table(names: Sequence[bytes], old: bytearray) -> bytes:
    first = min(int.from_bytes(old[4:8], "little"), len(names) - 1)
    chain = [
        reduce(lambda h, c: h * 33 + c & 0xFFFFFFFF, name, 5381) & ~1 for name in names[first:]
    ]
    chain[-1] |= 1
    return struct.pack(f"<4Iq{1 + len(chain)}I", 1, first, 1, 0, -1, first, *chain)
