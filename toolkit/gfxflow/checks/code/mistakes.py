"""What each check of the code yields."""

from collections.abc import Callable
from typing import NamedTuple

from gfxflow.errors import Severity


class Mistake(NamedTuple):
    """``at`` is an instruction of the region. Few of a flood are shown, so a message waits."""

    at: int
    code: str
    severity: Severity
    message: Callable[[], str]
