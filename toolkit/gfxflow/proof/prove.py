"""The proof of one code object: solve its equations, then give each site its verdict."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from gfxflow.binary.elf.image import SymbolKind
from gfxflow.flow.program import Program
from gfxflow.machine.abi import RETURN_ADDRESS
from gfxflow.proof.escapes import following as escapes
from gfxflow.proof.escapes import sinks
from gfxflow.proof.result import (
    ProofResult,
)
from gfxflow.proof.sites import NO_LINK
from gfxflow.proof.solver.analysis import Analysis
from gfxflow.proof.solver.discovery import enter
from gfxflow.proof.solver.domain.values import Low
from gfxflow.proof.solver.engine import Key, Rows
from gfxflow.proof.solver.inert import inert_entries
from gfxflow.proof.solver.verdicts import conclude

Exposed = int | sinks.Continuation


def prove(program: Program) -> ProofResult:
    """Bound the destinations of every call, return and indirect jump, as docs/proofs.md says."""
    with _collector_paused():
        analysis = Analysis(program)
        _solve(program, analysis)
        return conclude(analysis)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The equations are millions of live objects, which the collector would scan in vain."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _solve(program: Program, analysis: Analysis) -> None:
    image, solver, memory = analysis.image, analysis.solver, analysis.memory
    kernels = {kernel.entry for kernel in image.kernels}
    preloading = {k.preload_entry for k in image.kernels if k.preload_entry is not None}
    analysis.inert = inert_entries(program, analysis, sorted(kernels | preloading))
    for address in sorted((kernels | preloading).difference(analysis.inert)):
        enter(analysis, address, None)
        solver.run()
    exposed: list[Exposed] = [*memory.exposed_by_data()]
    exposed += [
        symbol.address
        for symbol in image.symbols
        if symbol.exported
        and symbol.kind is not SymbolKind.OBJECT
        and symbol.address not in kernels
        and image.is_code(symbol.address)
    ]
    entered: set[Exposed] = set()
    while True:
        for place in dict.fromkeys(place for place in exposed if place not in entered):
            if isinstance(place, sinks.Continuation):
                enter(analysis, place.address, NO_LINK)
            else:
                enter(analysis, place, RETURN_ADDRESS)
            solver.run()
        entered.update(exposed)
        # All other procedures are followed on behalf of their callers.
        while analysis.entered:
            procedure = analysis.entered.popleft()
            if procedure.link is not None or procedure.sites or analysis.formed:
                solver.solve((escapes.sources, procedure))
        exposed = list(_escaped(analysis))
        if entered.issuperset(exposed):
            return


def _exposed_at(analysis: Analysis, keys: list[Key]) -> Rows:
    found: Rows = {}
    # A sink is read only once it has settled, since a later row can void it.
    for key in dict.fromkeys(keys):
        rows = analysis.solver.solve(key).rows
        if sinks.UNCERTAIN not in rows:
            found |= rows
    return found


def _escaped(analysis: Analysis) -> Iterator[Exposed]:
    # A variable on the stack, such as an object's vtable pointer, can be read through its address.
    # So a slot counts as a spill only if it is reloaded, and all who could read it are known.
    variables = [
        key
        for key, slot in analysis.stack_sinks.items()
        if analysis.leaves or slot not in analysis.reloaded
    ]
    found = _exposed_at(analysis, analysis.sinks + variables)
    if sinks.LOST in found:
        found |= _exposed_at(analysis, analysis.changing_sinks)
    yield from (place for place in found if place != sinks.LOST)
    for low in analysis.dropped:
        exposed = sinks.exposed_code(analysis.memory, Low(low))
        yield from (address for address in exposed if analysis.code.index_of(address) is not None)
