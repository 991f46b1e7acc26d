"""What a check reports."""

from typing import NamedTuple

from gfxflow.errors import Severity

NOT_CHECKED = "not-checked"


class Finding(NamedTuple):
    """`kernel` is None for the object as a whole. `bits` is (high, low) in the descriptor."""

    kernel: str | None
    code: str
    severity: Severity
    field: str | None
    bits: tuple[int, int] | None
    message: str
