"""Target IDs: a processor and the features that code was built for."""

import re
from dataclasses import dataclass
from typing import Self

# EF_AMDGPU_MACH values, from LLVM's AMDGPUUsage. LLVM has retired gfx940 and gfx941.
PROCESSORS = {
    0x20: "gfx600", 0x21: "gfx601", 0x22: "gfx700", 0x23: "gfx701", 0x24: "gfx702",
    0x25: "gfx703", 0x26: "gfx704", 0x28: "gfx801", 0x29: "gfx802", 0x2A: "gfx803",
    0x2B: "gfx810", 0x2C: "gfx900", 0x2D: "gfx902", 0x2E: "gfx904", 0x2F: "gfx906",
    0x30: "gfx908", 0x31: "gfx909", 0x32: "gfx90c", 0x33: "gfx1010", 0x34: "gfx1011",
    0x35: "gfx1012", 0x36: "gfx1030", 0x37: "gfx1031", 0x38: "gfx1032", 0x39: "gfx1033",
    0x3A: "gfx602", 0x3B: "gfx705", 0x3C: "gfx805", 0x3D: "gfx1035", 0x3E: "gfx1034",
    0x3F: "gfx90a", 0x40: "gfx940", 0x41: "gfx1100", 0x42: "gfx1013", 0x43: "gfx1150",
    0x44: "gfx1103", 0x45: "gfx1036", 0x46: "gfx1101", 0x47: "gfx1102", 0x48: "gfx1200",
    0x49: "gfx1250", 0x4A: "gfx1151", 0x4B: "gfx941", 0x4C: "gfx942", 0x4E: "gfx1201",
    0x4F: "gfx950", 0x51: "gfx9-generic", 0x52: "gfx10-1-generic", 0x53: "gfx10-3-generic",
    0x54: "gfx11-generic", 0x55: "gfx1152", 0x58: "gfx1153", 0x59: "gfx12-generic",
    0x5A: "gfx1251", 0x5F: "gfx9-4-generic",
}  # fmt: skip

_MACH_MASK = 0xFF
_FEATURE_SHIFTS_V4 = {"sramecc": 10, "xnack": 8}
_FEATURE_SIGNS_V4 = {2: "-", 3: "+"}  # 0 is "unsupported" and 1 is "any"
_FEATURE_BITS_V3 = {"sramecc": 0x200, "xnack": 0x100}
_VERSION = re.compile(r"gfx(\d{1,2})(\d)([0-9a-f])|gfx(\d{1,2})(?:-(\d))?-generic")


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
        return cls(PROCESSORS.get(mach, f"unknown-{mach:#04x}"), tuple(features))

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
        """(major, minor, stepping). A generic target has that of its oldest member."""
        match = _VERSION.fullmatch(self.processor)
        if match is None:
            return None
        if match[1]:
            return int(match[1]), int(match[2]), int(match[3], 16)
        return int(match[4]), int(match[5] or 0), 0

    @property
    def only_wave_size(self) -> int | None:
        """The wave size of a processor that is known to have no other."""
        version = self.isa_version
        if version is None:
            return None
        return 64 if version < (10,) else 32 if version[:2] == (12, 5) else None
