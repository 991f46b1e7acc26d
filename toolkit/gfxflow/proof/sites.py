"""The words of a proof: sites, their verdicts, assumptions and reasons, and problems."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntFlag, StrEnum
from functools import cache
from typing import NamedTuple

from gfxflow.flow.transfers import SiteKind

NO_LINK = -2  # the link of a call that discards its continuation: no register's number


class Verdict(StrEnum):
    PROVEN = "proven"
    ASSUMED = "assumed"
    UNRESOLVED = "unresolved"
    UNREACHABLE = "unreachable"


class Assumption(IntFlag):
    ACTIVE_LANES = 1
    CALLING_CONVENTION = 2
    FIXED_SYMBOLS = 4
    LINK_ADDRESS = 8
    OPEN_OBJECT = 16
    PRIVATE_STACK = 32


@cache
def assumption_names(flags: int) -> tuple[str, ...]:
    """Return the public names of a set of assumptions, sorted.

    >>> assumption_names(Assumption.PRIVATE_STACK | Assumption.OPEN_OBJECT)
    ('open-object', 'private-stack')
    """
    return tuple(str(flag.name).lower().replace("_", "-") for flag in Assumption(flags))


class Reason(StrEnum):
    """Why a site is unresolved. The codes are stable."""

    UNSET = "unset-register"
    OUTSIDE_ARGUMENT = "outside-argument"
    OUTSIDE_CLOBBER = "outside-clobber"
    OVERWRITTEN = "overwritten"
    ARITHMETIC = "unknown-arithmetic"
    MEMORY = "unknown-memory"
    INDEXED = "indexed-register"
    UNDECODABLE = "undecodable-word"
    TOO_MANY = "too-many-values"
    MISMATCHED = "mismatched-halves"
    MISALIGNED = "misaligned-target"
    CONTINUATION = "bad-continuation"
    UNSUPPORTED = "unsupported-transfer"
    DISAGREEMENT = "analyses-disagree"


class ProblemCode(StrEnum):
    UNDECODABLE = "undecodable-word"
    BRANCH = "bad-branch-target"
    ENTRY = "bad-entry"
    TOO_COMPLEX = "too-complex"
    SECTION_END = "runs-off-section"


class Site(NamedTuple):
    address: int
    kind: SiteKind
    verdict: Verdict
    targets: tuple[int, ...] = ()
    external: tuple[int | str, ...] = ()
    assumptions: tuple[str, ...] = ()
    reason: Reason | None = None
    blocker: int | None = None
    confirmed: bool | None = None
    """Whether the analysis on networkx derives the same; None until it has run."""


@dataclass(frozen=True, slots=True, order=True)
class Problem:
    address: int
    code: ProblemCode
    message: str


class OutsideEntry(NamedTuple):
    """A place where control comes in from outside the object.

    ``link`` is the first register of the return address: None for a kernel, and `NO_LINK` where
    outside code returns rather than calls.
    """

    address: int
    link: int | None
