"""`link-clobbered`: a return that can land where no call to its function put it."""

from collections.abc import Iterator, Mapping
from functools import partial

from gfxflow.checks.code.mistakes import Mistake
from gfxflow.checks.code.region import Region
from gfxflow.errors import Severity
from gfxflow.flow.structure.blocks import NO_BLOCK
from gfxflow.flow.structure.functions import FunctionKind
from gfxflow.flow.transfers import SiteKind
from gfxflow.isa.hazards.kinds import Kind
from gfxflow.machine.abi import LINK
from gfxflow.proof.sites import Reason, Site

_LOST = (Reason.OVERWRITTEN, Reason.OUTSIDE_CLOBBER, Reason.MISMATCHED, Reason.UNSET)


def clobbered_links(region: Region, sites: Mapping[int, Site]) -> Iterator[Mistake]:
    for index in region.where(region.of_kind(Kind.JUMP)).tolist():
        site = sites.get(region.address(index))
        if site is None or not _is_meant_to_return(region, index, site):
            continue
        block = region.blocks_of([index])[0]
        if strays := [to for to in site.targets if not _follows_its_call(region, block, to)]:
            fault = f"can land at {strays[0]:#x}, where no call to its function put it"
            yield Mistake(
                index, "link-clobbered", Severity.ERROR, partial(_message, region, index, fault)
            )
        elif site.reason in _LOST:
            fault = f"goes through an address that is lost at {site.blocker:#x} ({site.reason})"
            yield Mistake(
                index, "link-clobbered", Severity.WARNING, partial(_message, region, index, fault)
            )


def _is_meant_to_return(region: Region, index: int, site: Site) -> bool:
    """A long branch may use the link's pair too, but makes its address on the spot."""
    if site.kind is SiteKind.RETURN:
        return True
    function = region.layout.function_at(site.address)
    start = region.starts[region.blocks_of([index])[0]]
    return (
        not (function is None or function.kind is FunctionKind.KERNEL)
        and region.reads[region.cases[index]] & LINK == LINK
        and not (region.writes[region.cases[start:index]] & LINK).any()
    )


def _follows_its_call(region: Region, returning: int, target: int) -> bool:
    landing, function_at = region.block_at(target), region.layout.function_at
    if not landing or region.continuation[landing - 1] != landing:
        return False
    if function_at(target) != function_at(region.address(region.starts.item(returning))):
        return True
    # The call may be its own function's, whose link it has overwritten.
    pending = [*region.successors[landing - 1]]
    seen = set(pending)
    while pending and returning not in seen:
        block = pending.pop()
        after = region.continuation.item(block)
        onward = [] if region.returns[block] else region.successors[block]
        pending += (news := {*(onward if after == NO_BLOCK else [after])} - seen)
        seen |= news
    return returning in seen


def _message(region: Region, index: int, fault: str) -> str:
    return f"the return `{region.text(index)}` {fault}"
