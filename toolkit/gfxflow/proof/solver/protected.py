"""The addresses that must stay enterable."""

from __future__ import annotations

from bisect import bisect_left

import numpy as np

from gfxflow.flow.arrays import Indices
from gfxflow.flow.transfers import Transfers
from gfxflow.proof.solver.analysis import Analysis
from gfxflow.proof.solver.inert import follow_inert


def protected_addresses(analysis: Analysis, transfers: Transfers) -> Indices:
    """Return the entries, the targets of branches and sites, and the continuations, sorted."""
    paths = analysis.facts.paths
    if analysis.inert:
        follow_inert(analysis, 0, len(analysis.facts.code) - 1)
    places = [*transfers.entries]
    for address, transfer in transfers.sites.items():
        places += transfer.targets
        if transfer.continues:
            places.append(paths.address[bisect_left(paths.address, address) + 1])
    targets = paths.branch_targets_in(analysis.runs())
    found = np.sort(np.concatenate([targets, np.array(places, np.int64)]))
    is_new = np.ones(len(found), np.bool_)
    is_new[1:] = found[1:] != found[:-1]
    return found[is_new]
