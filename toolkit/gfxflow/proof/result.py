"""What a proof says."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntFlag, StrEnum
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

from gfxflow.flow.transfers import SiteKind, Transfers

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from gfxflow.proof.analysis import Analysis


class Verdict(StrEnum):
    PROVEN = "proven"
    ASSUMED = "assumed"
    UNRESOLVED = "unresolved"
    UNREACHABLE = "unreachable"


class Assumption(IntFlag):
    ACTIVE_LANES = 1
    CALLING_CONVENTION = 2
    LINK_ADDRESS = 4
    OPEN_OBJECT = 8
    PRIVATE_STACK = 16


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


@dataclass(frozen=True, slots=True, order=True)
class Problem:
    address: int
    code: ProblemCode
    message: str


@dataclass(frozen=True, eq=False)
class ProofResult:
    verdict: Verdict
    sites: tuple[Site, ...]
    problems: tuple[Problem, ...]
    transfers: Transfers
    assumptions: tuple[str, ...]
    """All that the reachable sites assume."""
    analysis: Analysis = field(repr=False)
    """The solved equations, from which evidence is read."""

    @cached_property
    def protected(self) -> NDArray[np.int64]:
        from gfxflow.proof.verdicts import protected_addresses

        return protected_addresses(self.analysis, self.transfers)
