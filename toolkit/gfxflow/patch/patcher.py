"""From edits to a checked object."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Sequence

from gfxflow.binary.elf.growing import GrowingElf
from gfxflow.checks.descriptor import KernelDescriptor
from gfxflow.checks.resources import resources
from gfxflow.collector import collector_paused
from gfxflow.errors import FormatError, Severity, UnsupportedError
from gfxflow.machine import registers as reg
from gfxflow.machine.descriptor import Descriptor
from gfxflow.patch.bodies.building import Bodies
from gfxflow.patch.edits import Insertion, Original, PatchRoute, Refusal
from gfxflow.patch.record import Patching, PatchRow, RaisedRow, patchings_of
from gfxflow.patch.routes.planning import Plan, Window
from gfxflow.patch.texts.drafts import draft_sites
from gfxflow.patch.verification import Patched, PlanSummary
from gfxflow.patch.writing import write_code, write_metadata, write_record
from gfxflow.proof.sites import Verdict

COUNTERS = "gfxflow_counters"

_MOST_ADDRESS = 1 << 30  # a far jump's literal holds distances of twice that


@collector_paused()
def patch(
    original: Original,
    insertions: Sequence[Insertion],
    route: PatchRoute | None = None,
    rules: Sequence[str] = (),
    checks_code: bool = True,
) -> Patched:
    """``rules`` are the digests to record. Raises `PatchError`, and then nothing has changed."""
    _refuse_unfit(original)
    sites = draft_sites(original, insertions)
    # A text in place has no padding, so whether it needs any is left to the check.
    for may_stay in (route is None and not original.is_expert, False):
        try:
            placement, data = _write(Bodies(original, sites), route, rules, may_stay)
        except (FormatError, UnsupportedError) as error:
            raise original.refusal(Refusal.UNSUPPORTED, str(error)) from None
        gc.collect(0)  # the planner's cycles are as large as the proofs to come
        patched = Patched(original, placement, data)
        patched.check_kernels()
        is_bare = placement.has_texts_in_place
        if not (mistakes := patched.new_mistakes(is_bare) if checks_code else []):
            return patched
        if not is_bare:
            break
    at, mistake = min(mistakes, key=lambda m: (m.mistake.severity is not Severity.ERROR, m.at))
    raise patched.failure(f"{mistake.code}: {mistake.message()}", at)


def _refuse_unfit(original: Original) -> None:
    image, proof = original.image, original.proof
    if image.relocatable:
        raise original.refusal(Refusal.UNSUPPORTED, "it is not linked; link it with ld.lld -shared")
    if image.faults:
        raise original.refusal(Refusal.UNSUPPORTED, f"it is damaged: {image.faults[0].message}")
    if proof.verdict is Verdict.UNRESOLVED:
        sites = [(s.address, str(s.reason)) for s in proof.sites if s.verdict is Verdict.UNRESOLVED]
        address, why = [*sites, *((p.address, p.message) for p in proof.problems)][0]
        cause = f"the object is unresolved ({why}), so control may land anywhere"
        raise original.refusal(Refusal.UNRESOLVED, cause, original.code.index_of(address))


def _write(
    bodies: Bodies, route: PatchRoute | None, rules: Sequence[str], may_stay: bool
) -> tuple[PlanSummary, bytes]:
    original = bodies.original
    file, earlier = GrowingElf(original.image.elf), patchings_of(original.image)
    if file.next_address > _MOST_ADDRESS:
        raise UnsupportedError(f"it takes over {_MOST_ADDRESS >> 30} GiB of memory, the limit")
    plan = Plan(bodies, file.next_address, route, may_stay)
    counters = sum(text.counter is not None for texts in bodies.texts.values() for text in texts)
    number = 1 + sum(patching.variable is not None for patching in earlier)
    variable = COUNTERS if number == 1 else f"{COUNTERS}_{number}"
    write_code(file, original, plan, counters, variable)
    raised = tuple(_raise_kernels(file, bodies))
    assumptions = tuple(sorted({*original.proof.assumptions, *bodies.allocator.assumptions}))
    rows = tuple(row for window in plan.windows for row in _rows(bodies, window))
    patching = Patching(tuple(rules), assumptions, variable if counters else None, rows, raised)
    write_record(file, original, [*earlier, patching])
    return PlanSummary.of(plan), file.finish()


def _raise_kernels(file: GrowingElf, bodies: Bodies) -> Iterator[RaisedRow]:
    values = {}
    for grant in bodies.allocator.grants():
        old, (data, counts) = grant.kernel, grant.raised()
        if counts:
            values[old.metadata[".symbol"]] = counts
        if counts or data != old.descriptor.data:
            file.write(old.descriptor_address, data)
            descriptor = Descriptor(data, old.descriptor.traits)
            new = old._replace(descriptor=descriptor, metadata={**old.metadata, **counts})
            both = [resources(KernelDescriptor(kernel)) for kernel in (old, new)]
            names = ("sgprs", "vgprs", "occupancy")
            yield RaisedRow(old.name, *(getattr(side, name) for name in names for side in both))
    write_metadata(file, values)


def _rows(bodies: Bodies, window: Window) -> Iterator[PatchRow]:
    sites = [at for at in range(window.first, window.stop) if at in bodies.sites]
    via = "merged" if len(sites) > 1 else None
    via = "neighbours" if len(sites) < window.stop - window.first else via
    via = "gateway" if window.gateway is not None else via
    for at in sites:
        for rule in dict.fromkeys(text.insertion.rule for text in bodies.texts[at]):
            texts = [text for text in bodies.texts[at] if text.insertion.rule == rule]
            registers = window.registers | bodies.holders.get(at, 0)
            for text in texts:
                registers |= text.scratch
            names = tuple(map(reg.register_name, reg.members(registers)))
            counter = next((text.counter for text in texts if text.counter is not None), None)
            address, route = bodies.original.addresses[at], window.route.value
            yield PatchRow(address, rule, route, window.trampoline, names, via, counter)
