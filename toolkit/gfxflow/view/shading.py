"""Ways to colour code: each is a named series with a value for some instructions."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from gfxflow.view.scene import Hue

Value = TypeVar("Value", int, str)

_CLASS_HUES = {
    "valu": Hue.BLUE,
    "salu": Hue.AMBER,
    "matrix": Hue.GREEN,
    "branch": Hue.PURPLE,
    "wait": Hue.GREY,
    "other": Hue.GREY,
}


class Tint(NamedTuple):
    """A colour, with the figure that it stands for. ``strength`` runs from 0 to 1."""

    label: str
    hue: Hue
    strength: float


@dataclass(frozen=True)
class Shading(ABC, Generic[Value]):
    """``name`` is for ``Explorer.shade``, and ``title`` for its menu. ``values`` go by address."""

    name: str
    title: str
    values: Mapping[int, Value]

    @abstractmethod
    def _tint(self, values: Sequence[Value]) -> Tint: ...

    def tint(self, addresses: Iterable[int]) -> Tint | None:
        """Return the colour of a box, if any of its instructions has a value."""
        values = [self.values[address] for address in addresses if address in self.values]
        return self._tint(values) if values else None

    def column(self, addresses: Iterable[int]) -> dict[str, Any]:
        """Return a tint for each distinct value, and which of them each instruction has."""
        levels = {value: level for level, value in enumerate(sorted(set(self.values.values())))}
        return {
            "name": self.name,
            "title": self.title,
            "tints": [self._tint([value])._replace(label=str(value)) for value in levels],
            "levels": [levels[self.values[a]] if a in self.values else None for a in addresses],
        }


@dataclass(frozen=True)
class Amounts(Shading[int]):
    """A box shows its greatest number, against the greatest of the whole series."""

    label: str  # a format, such as "{} live"
    hue: Hue
    contrast: float = 1  # above 1, only numbers near the greatest stand out

    @cached_property
    def _greatest(self) -> int:
        return max([1, *self.values.values()])

    def _tint(self, values: Sequence[int]) -> Tint:
        most = max(values)
        strength = (most / self._greatest) ** self.contrast
        return Tint(self.label.format(most), self.hue, round(strength, 2))


class Classes(Shading[str]):
    """A box shows its commonest class of instruction, waits aside."""

    def _tint(self, values: Sequence[str]) -> Tint:
        mix = Counter(values).most_common()
        working = [item for item in mix if _CLASS_HUES.get(item[0]) is not Hue.GREY]
        name, number = (working or mix)[0]
        share = number / len(values)
        return Tint(f"{share:.0%} {name}", _CLASS_HUES.get(name, Hue.RED), round(share, 2))
