"""What a kernel is set up with: the fields of its descriptor and the keys of its metadata."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from gfxflow.binary.elf.image import Kernel
from gfxflow.machine.descriptor import ENTRY_OFFSET

_OWN_NAMES = (".name", ".symbol")
_ARGUMENTS = ".args"
_VALUE_WIDTH = 40
# What the figures of a function tell already.
_FIGURES = (
    *("_SEGMENT_FIXED_SIZE", "GPR_COUNT", "ACCUM_OFFSET", "INST_PREF_SIZE"),
    *("_segment_fixed_size", "gpr_count", "_spill_count"),
)


class SettingChange(NamedTuple):
    field: str
    before: str
    after: str

    @property
    def is_figure(self) -> bool:
        return self.field.endswith(_FIGURES)

    def __str__(self) -> str:
        return f"{self.field} {self.before} → {self.after}"


def setup_key(function: str, kernels: Sequence[Kernel]) -> list[object]:
    """Return values that are equal for two functions if their kernels are set up alike."""
    return [
        (prefix, kernel.descriptor.settings, sorted(map(repr, _metadata(kernel).items())))
        for prefix, kernel in _by_prefix(function, kernels)
    ]


def setting_changes(
    before: tuple[str, Sequence[Kernel]], after: tuple[str, Sequence[Kernel]]
) -> list[SettingChange]:
    """Name what differs between two functions, each given by its name and its kernels."""
    old, new = (dict(_settings(*side)) for side in (before, after))
    return [
        SettingChange(field, _shown(old.get(field)), _shown(new.get(field)))
        for field in old | new
        if old.get(field) != new.get(field)
    ]


def _by_prefix(function: str, kernels: Sequence[Kernel]) -> Iterator[tuple[str, Kernel]]:
    """A linker may fold several kernels into one function. The others go by their names."""
    for kernel in kernels:
        yield "" if kernel.name == function else f"{kernel.name}: ", kernel


def _metadata(kernel: Kernel) -> Mapping[Any, Any]:
    """Without the kernel's name, which may have changed in a pair."""
    metadata = dict(kernel.metadata)
    for key in _OWN_NAMES:
        if isinstance(value := metadata.get(key), str):
            metadata[key] = value.replace(kernel.name, "…", 1)
    return metadata


def _settings(function: str, kernels: Sequence[Kernel]) -> Iterator[tuple[str, str]]:
    for prefix, kernel in _by_prefix(function, kernels):
        for field in kernel.descriptor.fields:
            if field.name != ENTRY_OFFSET:
                bits = f"[{field.high}:{field.low}]" if field.rule else ""
                yield prefix + field.name + bits, str(kernel.descriptor.value(field))
        for key, value in _metadata(kernel).items():
            if key == _ARGUMENTS and isinstance(value, list):
                for position, argument in enumerate(value):
                    entries = argument.items() if isinstance(argument, dict) else [("", argument)]
                    yield from ((f"{prefix}{key}[{position}]{k}", repr(v)) for k, v in entries)
            else:
                yield f"{prefix}{key}", repr(value)


def _shown(value: str | None) -> str:
    if value is None:
        return "none"
    return value if len(value) <= _VALUE_WIDTH else f"{value[: _VALUE_WIDTH - 1]}…"
