"""The failures that gfxflow expects, and how grave a fault is."""

from enum import StrEnum


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


class Error(Exception):
    """Bad input or a request that cannot be met. The message names the file, place and cause."""

    def _render_traceback_(self) -> list[str]:
        """Have IPython show the message alone, as the command line does."""
        return [f"gfxflow: {self}"]


class FormatError(Error):
    """A file is damaged, or is not what it has to be."""


class UnsupportedError(Error):
    """The input is well formed, but of a kind that gfxflow does not handle."""


class SelectionError(Error):
    """A target, function or address matches nothing, or more than one thing."""


class RunError(Error):
    """A kernel cannot be run as asked, or has gone wrong on the emulator."""


class PatchError(Error):
    """A patch is refused. ``reason`` is a stable code for the cause."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class LiftError(UnsupportedError):
    """Code cannot be raised or retargeted. ``reason`` is a stable code for the cause."""

    def __init__(
        self,
        message: str,
        reason: str = "",
        address: int | None = None,
        instruction: str | None = None,
    ) -> None:
        super().__init__(message)
        self.reason, self.address, self.instruction = reason, address, instruction


def missing_extra(feature: str, extra: str) -> UnsupportedError:
    """Return the error for a feature whose optional dependencies are not installed."""
    return UnsupportedError(
        f"{feature} needs gfxflow's `{extra}` extra: in its clone, run pip install '.[{extra}]'"
    )
