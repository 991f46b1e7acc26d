"""The symbols that name a patcher's code after the place that it serves."""

import re
from enum import StrEnum

_PREFIX = "gfxflow."


class Detour(StrEnum):
    TRAMPOLINE = "trampoline"
    GATEWAY = "gateway"
    ISLAND = "island"


_NAME = re.compile(rf"{re.escape(_PREFIX)}(?:{'|'.join(Detour)})\.([0-9a-f]{{1,15}})")


def detour_name(kind: Detour, origin: int) -> str:
    return f"{_PREFIX}{kind}.{origin:x}"


def origin_in(name: str) -> int | None:
    """Return the address that a symbol's code serves, if it is a patcher's.

    >>> hex(origin_in(detour_name(Detour.GATEWAY, 0x1a04))), origin_in("main")
    ('0x1a04', None)
    """
    found = name.startswith(_PREFIX) and _NAME.fullmatch(name)
    return int(found[1], 16) if found else None
