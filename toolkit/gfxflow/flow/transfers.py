"""What a proof tells the flow layer about calls, returns and indirect jumps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

CALLER = "caller"


class SiteKind(StrEnum):
    CALL = "call"
    RETURN = "return"
    JUMP = "jump"


class Transfer(NamedTuple):
    """Where one site sends control."""

    kind: SiteKind
    targets: tuple[int, ...] = ()
    """Destinations inside executable sections, sorted."""
    external: tuple[int | str, ...] = ()
    """The other destinations: an address, an imported symbol's name or `CALLER`."""
    resolved: bool = True
    """Whether the destinations are complete."""
    continues: bool = True
    """For a call, whether control can come back to the next instruction."""


@dataclass(frozen=True)
class Transfers:
    """The transfers of one code object. A site that is not listed was never reached."""

    sites: Mapping[int, Transfer] = field(default_factory=dict)
    entries: tuple[int, ...] = ()
    """Kernel entries, exported functions, escaped addresses and call targets."""
    decided: Mapping[int, bool] = field(default_factory=dict)
    """The conditional branches that have one arm, and whether they are taken."""
