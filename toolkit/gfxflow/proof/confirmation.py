"""Holding the solver's result against the derivation on networkx, as docs/confirmation.md says."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

from gfxflow.collector import collector_paused
from gfxflow.flow.program import Program
from gfxflow.flow.transfers import SiteKind, Transfer
from gfxflow.proof.result import ProofResult
from gfxflow.proof.sites import Assumption, Reason, Site, Verdict, assumption_names

if TYPE_CHECKING:
    from gfxflow.proof.graph.destinations import Derivation, Witness

Places: TypeAlias = set[int | str]


@collector_paused()
def confirm(program: Program, result: ProofResult) -> ProofResult:
    """Return the result with ``confirmed`` set for each site, and contradicted sites unresolved."""
    if not result.sites:
        return result
    from gfxflow.proof.graph.budget import GivenUp

    confirmed: set[int] = set()
    disputed: dict[int, Places] = {}
    try:
        witness = witness_of(program, result)
        possible = witness.possible()
        confirmed = {site.address for site in result.sites if _agrees(site, possible)}
        if differing := [site for site in result.sites if site.address not in confirmed]:
            disputed = _invented(differing, possible)
            disputed |= _missed(differing, possible, witness)
    except GivenUp:
        pass
    sites = tuple(site._replace(confirmed=site.address in confirmed) for site in result.sites)
    result = replace(result, sites=sites)
    return _reopened(program, result, disputed) if disputed else result


def witness_of(program: Program, result: ProofResult, slices_all: bool = False) -> Witness:
    """Return the second analysis, with the little that it takes from the solver."""
    from gfxflow.proof.graph.destinations import Witness

    claims = {site.address: site for site in result.sites}
    return Witness(program, result.entries, claims.__getitem__, slices_all)


def _places(values: Collection[object]) -> Places:
    from gfxflow.proof.graph.slices import Destination

    return {value.place for value in values if isinstance(value, Destination)}


def _claimed(site: Site) -> Places:
    return {*site.targets, *site.external}


def _agrees(site: Site, possible: Derivation) -> bool:
    if (values := possible.values.get(site.address)) is None:
        return site.verdict is Verdict.UNREACHABLE
    return (
        site.verdict in (Verdict.PROVEN, Verdict.ASSUMED)
        and site.address not in possible.unsettled
        and _places(values) == _claimed(site)
    )


def _missed(differing: list[Site], possible: Derivation, witness: Witness) -> dict[int, Places]:
    """Return the sites at which the solver lacks something that is certain."""
    from gfxflow.proof.graph.terms import Mark

    def lacking(sites: list[Site], found: Mapping[int, Collection[object]]) -> list[Site]:
        return [
            site
            for site in sites
            if (values := found.get(site.address)) is not None
            and site.verdict is not Verdict.UNRESOLVED
            and (
                site.verdict is Verdict.UNREACHABLE
                or Mark.ARBITRARY in values
                or not _places(values) <= _claimed(site)
            )
        ]

    suspects = lacking(differing, possible.values)
    culprits = lacking(suspects, witness.certain(possible)) if suspects else []
    return {site.address: _places(possible.values[site.address]) for site in culprits}


def _invented(differing: list[Site], possible: Derivation) -> dict[int, Places]:
    """Return the sites at which the solver has a destination that no path gives.

    A set that is too large may only be less exact, and then so are all that follow from it. So this
    counts only if both analyses followed the same paths, wherever they differ.
    """
    from gfxflow.proof.graph.terms import Mark

    invented = {}
    for site in differing:
        values = possible.values.get(site.address)
        if values is None or possible.has_dead_arms:
            return {}
        if site.address in possible.unsettled:
            if site.kind is not SiteKind.CALL:
                return {}
        elif Mark.GUARDED in values or site.verdict is Verdict.UNRESOLVED:
            return {}
        elif not _claimed(site) <= _places(values):
            invented[site.address] = _places(values)
    return invented


def _reopened(program: Program, result: ProofResult, disputed: dict[int, Places]) -> ProofResult:
    """Make the disputed sites unresolved, and so the object, and weaken all other sites."""
    sites, transfers = [], dict(result.transfers.sites)
    for site in result.sites:
        if site.address in disputed:
            site = _unresolved(program, site, disputed[site.address])
            continues = site.address in transfers and transfers[site.address].continues
            transfers[site.address] = Transfer(
                site.kind, site.targets, site.external, resolved=False, continues=continues
            )
        elif site.verdict in (Verdict.PROVEN, Verdict.ASSUMED):
            names = sorted({*site.assumptions, *assumption_names(Assumption.OPEN_OBJECT)})
            site = site._replace(verdict=Verdict.ASSUMED, assumptions=tuple(names))
        sites.append(site)
    return replace(
        result,
        verdict=Verdict.UNRESOLVED,
        sites=tuple(sites),
        transfers=replace(result.transfers, sites=transfers),
        assumptions=tuple(sorted({name for site in sites for name in site.assumptions})),
    )


def _unresolved(program: Program, site: Site, derived: Places) -> Site:
    places = derived | _claimed(site)
    targets = {at for at in places if isinstance(at, int) and program.image.is_code(at)}
    return site._replace(
        verdict=Verdict.UNRESOLVED,
        targets=tuple(sorted(targets)),
        external=tuple(sorted(places - targets, key=lambda to: (isinstance(to, str), to))),
        assumptions=(),
        reason=Reason.DISAGREEMENT,
        blocker=site.address,
    )
