"""What listings and pictures say beside an instruction about its cost."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from gfxflow.view.scene import Glyph, Hue
from gfxflow.view.text import listed

_MOST_LOADS = 3  # that a comment names


class CostMark(Enum):
    SPILL = Glyph("▼", "spill", Hue.RED)
    RELOAD = Glyph("▲", "reload", Hue.RED)
    DIVERGENT = Glyph("◆", "divergent branch", Hue.PURPLE)


class Annotation(NamedTuple):
    live: int
    """The VGPRs and AGPRs that are live before the instruction."""
    mark: CostMark | None = None
    awaited: tuple[tuple[int, int], ...] = ()
    """For a wait, each load's address and the fewest instructions between them, nearest first."""

    @property
    def comment(self) -> str:
        """Say all but the live registers.

        >>> Annotation(8, awaited=((0x1a28, 2), (0x1a20, 3))).comment
        'waits for 0x1a28, 0x1a20 (distance 2)'
        """
        if self.awaited:
            loads = listed((hex(address) for address, _ in self.awaited), _MOST_LOADS)
            return f"waits for {loads} (distance {self.awaited[0][1]:,})"
        return self.mark.value.name if self.mark else ""


@dataclass(frozen=True)
class Annotations:
    """Those of a function's reachable instructions. ``notes`` say what is left out, and why."""

    by_address: Mapping[int, Annotation] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def among(self, addresses: Iterable[int]) -> list[Annotation]:
        return [self.by_address[address] for address in addresses if address in self.by_address]


def annotations_of(graph: object) -> Annotations:
    """Return those that a control-flow graph carries. A plain networkx graph has none."""
    found: Annotations = getattr(graph, "_annotations", Annotations())
    return found
