"""Modifiers as numbers.

A flag is 1, and a field has its value. One with a bit for each source, such as ``neg`` or
``op_sel``, is a mask in the order of its text: bit 0 for the first source. A modifier that is not
printed is left out, and has its default: 0, but all ones for a packed ``op_sel_hi``.
"""

from enum import IntEnum

CACHE_POLICY = frozenset({"glc", "slc", "dlc", "scc", "sc0", "sc1", "nt", "nv", "th", "scope"})
SDWA = frozenset({"sdwa", "dst_sel", "dst_unused", "src0_sel", "src1_sel"})


class Selector(IntEnum):
    """The part of a register that SDWA reads or writes."""

    BYTE_0 = 0
    BYTE_1 = 1
    BYTE_2 = 2
    BYTE_3 = 3
    WORD_0 = 4
    WORD_1 = 5
    DWORD = 6

    @property
    def bits(self) -> range:
        if self < Selector.WORD_0:
            return range(8 * self, 8 * self + 8)
        return range(32) if self is Selector.DWORD else range(16 * (self - 4), 16 * (self - 3))


class Unused(IntEnum):
    """What SDWA puts in the rest of its destination."""

    UNUSED_PAD = 0
    UNUSED_SEXT = 1
    UNUSED_PRESERVE = 2


_NAMED = {**Selector.__members__, **Unused.__members__}


def modifier_value(name: str, word: str, field: int) -> int:
    """Return a printed modifier's number. ``field`` holds the bits that the text was chosen by.

    >>> modifier_value("op_sel", "op_sel:[0,1,1]", 0), modifier_value("omod", "mul:4", 2)
    (6, 2)
    """
    if word == name:
        return 1
    value = word.removeprefix(f"{name}:")
    if value[:2] in ("[0", "[1") and name != "dpp":
        return int(value[-2:0:-2], 2)
    return int(value, 0) if value[:1].isdigit() else _NAMED.get(value, field)
