"""What can be said of one function in two builds."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    IDENTICAL = "identical"
    EQUIVALENT = "equivalent"
    DIFFERENT = "different"
    CHANGED = "changed"
    ADDED = "added"
    REMOVED = "removed"


@dataclass(frozen=True)
class Counterexample:
    """Inputs on which one result differs. A value is ``None`` where a build stores nothing."""

    result: str
    inputs: Mapping[str, int]
    values: tuple[int | None, int | None]
    formulas: tuple[str | None, str | None]
    legend: Mapping[str, str]
    """What each letter of the formulas stands for: a key of ``inputs``."""


@dataclass(frozen=True)
class Judgement:
    status: Status
    reason: str | None = None
    """Why nothing was decided."""
    results: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    counterexample: Counterexample | None = None
    only: str | None = None
    """All that the instructions differ in, where that is little. It proves nothing."""
