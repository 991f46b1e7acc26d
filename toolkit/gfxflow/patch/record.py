"""What a patched object says of its own patches, in a section that is not loaded."""

from __future__ import annotations

from typing import Any, NamedTuple

from gfxflow.binary.elf.image import Image
from gfxflow.binary.elf.metadata import unpack_map
from gfxflow.binary.records import located
from gfxflow.errors import FormatError

SECTION = ".gfxflow.patches"

_FORMAT = 1


class PatchRow(NamedTuple):
    address: int
    rule: str | None
    route: str
    trampoline: int | None
    registers: tuple[str, ...]
    via: str | None
    """What made room for a far jump."""
    counter: int | None


class RaisedRow(NamedTuple):
    kernel: str
    sgprs_before: int
    sgprs_after: int
    vgprs_before: int
    vgprs_after: int
    occupancy_before: int
    occupancy_after: int


class Patching(NamedTuple):
    """One pass of the patcher. ``rules`` has a digest of each rule that it applied."""

    rules: tuple[str, ...]
    assumptions: tuple[str, ...]
    variable: str | None
    rows: tuple[PatchRow, ...]
    raised: tuple[RaisedRow, ...]

    @property
    def lost(self) -> list[RaisedRow]:
        """The kernels whose new registers cost them occupancy."""
        return [row for row in self.raised if row.occupancy_after < row.occupancy_before]


def packed(patchings: list[Patching]) -> bytes:
    import msgpack

    return bytes(msgpack.packb({"format": _FORMAT, "patchings": patchings}))


def patchings_of(image: Image) -> list[Patching]:
    with located(image.source):
        if (section := image.elf.named(SECTION)) is None:
            return []
        record = unpack_map(image.elf.contents(section), SECTION)
        if record.get("format") != _FORMAT:
            raise FormatError(f"{SECTION} is of a later format, or is damaged")
        try:
            return [_patching(*each) for each in record["patchings"]]
        except (KeyError, TypeError, ValueError):
            raise FormatError(f"{SECTION} is damaged") from None


def _patching(rules: Any, assumptions: Any, variable: Any, rows: Any, raised: Any) -> Patching:
    return Patching(
        _texts(rules),
        _texts(assumptions),
        _text(variable),
        tuple(_row(*row) for row in rows),
        tuple(RaisedRow(str(name), *map(int, counts)) for name, *counts in raised),
    )


def _row(*values: Any) -> PatchRow:
    address, rule, route, trampoline, registers, via, counter = values
    numbers = [None if each is None else int(each) for each in (trampoline, counter)]
    return PatchRow(
        int(address), _text(rule), str(route), numbers[0], _texts(registers), _text(via), numbers[1]
    )


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _texts(values: Any) -> tuple[str, ...]:
    return tuple(map(str, values))
