"""Target IDs: a processor and the features that code was built for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from gfxflow.machine.traits import PROCESSORS, Traits

_NAMES = {processor.machine: name for name, processor in PROCESSORS.items()}
_MACH_MASK = 0xFF
_FIRST_GENERIC_VERSION = 1 << 24
_FEATURE_SHIFTS_V4 = {"sramecc": 10, "xnack": 8}
_FEATURE_SIGNS_V4 = {2: "-", 3: "+"}  # 0 is "unsupported" and 1 is "any"
FEATURES = {name + sign for name in _FEATURE_SHIFTS_V4 for sign in _FEATURE_SIGNS_V4.values()}
_FEATURE_BITS_V3 = {"sramecc": 0x200, "xnack": 0x100}
_VERSION = re.compile(r"gfx(\d{1,2})(\d)([0-9a-f])(?:-strict)?|gfx(\d{1,2})(?:-(\d))?-generic")


@dataclass(frozen=True, order=True)
class TargetId:
    """A target as clang spells it.

    >>> str(TargetId.parse("amdgcn-amd-amdhsa--gfx90a:xnack-:sramecc+"))
    'gfx90a:sramecc+:xnack-'
    """

    processor: str
    features: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ":".join((self.processor, *self.features))

    @classmethod
    def from_flags(cls, e_flags: int, version: int) -> Self:
        """The target in the ELF header of a code object of the given version."""
        mach = e_flags & _MACH_MASK
        if version <= 3:
            # A clear bit means "off" or "unsupported" alike, so only a set one is shown.
            features = [f"{name}+" for name, bit in _FEATURE_BITS_V3.items() if e_flags & bit]
        else:
            features = [
                name + sign
                for name, shift in _FEATURE_SHIFTS_V4.items()
                if (sign := _FEATURE_SIGNS_V4.get(e_flags >> shift & 3))
            ]
        return cls(_NAMES.get(mach, f"unknown-{mach:#04x}"), tuple(features))

    def into_flags(self, e_flags: int) -> int:
        """The flags of an ELF header, changed to name this processor."""
        generic = _FIRST_GENERIC_VERSION * self.processor.endswith("-generic")
        return e_flags & ~_MACH_MASK | PROCESSORS[self.processor].machine | generic

    @classmethod
    def parse(cls, name: str) -> Self:
        """Read a target ID, alone or at the end of a triple or of a bundle entry's ID."""
        name = name.strip().lower()
        head, *features = name[max(name.find("gfx"), 0) :].split(":")
        processor, *features_v3 = head.split("+")
        features += [feature.replace("-", "") + "+" for feature in features_v3]
        return cls(processor, tuple(sorted(filter(None, features))))

    def matches(self, wanted: str) -> bool:
        """Whether this is the wanted processor, with every feature that `wanted` names."""
        other = self.parse(wanted)
        return other.processor == self.processor and set(other.features) <= set(self.features)

    @property
    def isa_version(self) -> tuple[int, int, int] | None:
        """(major, minor, stepping), to sort by. A generic target has its oldest member's."""
        match = _VERSION.fullmatch(self.processor)
        if match is None:
            return None
        if match[1]:
            return int(match[1]), int(match[2]), int(match[3], 16)
        return int(match[4]), int(match[5] or 0), 0

    @property
    def age_order(self) -> tuple[tuple[int, ...], str]:
        """A key that sorts the oldest first."""
        return self.isa_version or (), str(self)

    @property
    def traits(self) -> Traits | None:
        """None for a processor whose traits are not known. Nothing is guessed from its name."""
        known = PROCESSORS.get(self.processor)
        return known.traits if known else None

    @property
    def only_wave_size(self) -> int | None:
        """The wave size of a processor that is known to have no other."""
        sizes = self.traits.wave_sizes if self.traits else ()
        return sizes[0] if len(sizes) == 1 else None


def oldest_first(targets: Iterable[TargetId]) -> list[str]:
    """Return the names of some targets, once each."""
    return [str(target) for target in sorted(set(targets), key=lambda each: each.age_order)]
