"""`not-checked`: what a binary does not show, or the checks do not model."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from gfxflow.checks.code.mistakes import Mistake
from gfxflow.checks.code.region import Marks, Region
from gfxflow.checks.findings import NOT_CHECKED
from gfxflow.errors import Severity
from gfxflow.isa.hazards.kinds import Kind, sets_expert_mode
from gfxflow.isa.hazards.rules import Touch
from gfxflow.isa.instruction import AccessKind
from gfxflow.proof.sites import Site, Verdict
from gfxflow.semantics.modes import BANK_BITS, INDEX_BITS

_KINDS = {
    Kind.UNDECODABLE: "it cannot be decoded",
    Kind.UNKNOWN_MATRIX: "its wait states are not known",
    Kind.COUNTS_EXPORT: "the export counter is not followed",
    Kind.ANSWERS_LATE: "the wait for its answer is not followed",
}


def gaps(region: Region, sites: Mapping[int, Site]) -> Iterator[Mistake]:
    """Each sort is named once for each function."""
    for why, marks in _reasons(region, sites):
        indices = np.flatnonzero(marks & region.is_reachable)
        owners = np.searchsorted(region.layout.function_starts, indices + region.first, "right")
        _, firsts, counts = np.unique(owners, return_index=True, return_counts=True)
        for index, count in zip(indices[firsts].tolist(), counts.tolist(), strict=True):
            yield Mistake(
                index, NOT_CHECKED, Severity.WARNING, partial(_message, region, index, count, why)
            )


def _reasons(region: Region, sites: Mapping[int, Site]) -> Iterator[tuple[str, Marks]]:
    marked = {why: region.of_kind(kind) for kind, why in _KINDS.items()}
    if region.traits.global_is_flat and region.of_kind(Kind.DS).any():
        marked["it is taken to reach global memory, and not LDS"] = region.of_kind(Kind.FLAT)
    beyond = "it writes LDS, and a binary does not show which bytes other waves read"
    marked[beyond] = region.of_kind(Kind.LOADS_TO_LDS)
    marked["it reads LDS later, and a binary does not show which bytes"] = region.of_kind(
        Kind.COUNTS_ASYNC | Kind.COUNTS_TENSOR, unless=Kind.LOADS_TO_LDS
    )
    expert = marked["the waits of expert scheduling are not followed"] = region.of_kind(
        Kind.SETS_REGISTER
    )
    for case in np.flatnonzero(expert).tolist():
        expert[case] = sets_expert_mode(region.at(region.examples.item(case)), region.traits)
    indexing = "its registers depend on an index, which is taken to be 0"
    indexed = marked[indexing] = np.zeros(len(region.examples), np.bool_)
    for ranges in map(region.ranges, (Touch.READS, Touch.WRITES)):
        indexed[ranges.owner[ranges.kind == AccessKind.INDEXED]] = True
    for why, cases in marked.items():
        if cases.any():
            yield why, cases[region.cases]

    if (modes := region.layout.modes) is not None:
        here, is_vector = (
            slice(region.first, region.first + region.size),
            Kind.VALU | Kind.VMEM | Kind.DS,
        )
        vector = region.of_kind(is_vector)[region.cases]
        yield indexing, vector & ((modes.value[here] | modes.unknown[here]) & INDEX_BITS != 0)
        yield "its VGPR banks differ between paths", vector & (modes.unknown[here] & BANK_BITS != 0)
    if len(ends := region.stops[region.leaves] - 1):
        lost = np.zeros(region.size, np.bool_)
        for index in ends.tolist():
            site = sites.get(region.address(index))
            lost[index] = site is None or site.verdict is Verdict.UNRESOLVED
        yield "it is unresolved, so the code that it leads to is not known", lost


def _message(region: Region, index: int, count: int, why: str) -> str:
    more = f" (and {count - 1:,} more in this function)" if count > 1 else ""
    return f"`{region.text(index)}`{more} is not fully checked: {why}"
