"""What a proof says."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from gfxflow.flow.transfers import Transfers
from gfxflow.proof.sites import OutsideEntry, Problem, Site, Verdict

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from gfxflow.proof.solver.analysis import Analysis


@dataclass(frozen=True, eq=False)
class ProofResult:
    verdict: Verdict
    sites: tuple[Site, ...]
    problems: tuple[Problem, ...]
    transfers: Transfers
    assumptions: tuple[str, ...]
    """All that the reachable sites assume."""
    entries: tuple[OutsideEntry, ...]
    """Kernel entries, exported code and addresses that escape."""
    analysis: Analysis = field(repr=False)
    """The solved equations, from which evidence is read."""

    @cached_property
    def protected(self) -> NDArray[np.int64]:
        from gfxflow.proof.solver.verdicts import protected_addresses

        return protected_addresses(self.analysis, self.transfers)
