"""What can be said of one function in two builds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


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
    launch: Callable[[], dict[str, Any]] | None = field(default=None, repr=False, compare=False)
    """If a run found it: gives the arguments of ``fn.run`` or ``fn.call``, in new arrays."""
    stores: tuple[str | None, str | None] | None = None
    """If a run found it in a buffer: the instruction that wrote it in each build, if any did."""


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
    runs: int | None = None
    reached: float | None = None
    """The share of its blocks that the runs reached, in the build where that is less."""
