"""Calls a device function on one wave, as the calling convention has it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from gfxflow.emulate.arithmetic.integers import Array
from gfxflow.emulate.execution.memory import OBJECT_BASE, STACK_WINDOW
from gfxflow.emulate.execution.scheduler import Scheduler
from gfxflow.emulate.execution.waves import Batch, WaveShape
from gfxflow.emulate.launch.arguments import BadLaunch, Placer, by_value
from gfxflow.emulate.launch.runs import (
    Conditions,
    RunState,
    refusing,
)
from gfxflow.errors import SelectionError
from gfxflow.flow.program import Program
from gfxflow.machine import abi
from gfxflow.machine import registers as reg
from gfxflow.machine.register_names import parse_registers
from gfxflow.semantics.buffers import stack_resource

_CALLER = 0xCA11 << 24


def call(
    program: Program,
    address: int,
    given: Mapping[str, object],
    variables: Mapping[str, object],
    conditions: Conditions,
    title: str,
) -> tuple[Batch, RunState]:
    """Return the wave and the run's state after the function has returned, or ended the wave."""
    traits, lanes = program.instructions.traits, program.lanes_at(address)
    shape = WaveShape(traits, lanes, 1, traits.lds_per_workgroup, abi.DYNAMIC_STACK_BYTES)
    kernels = program.image.kernels
    with refusing(title):
        state = RunState(program, lanes, variables, conditions)
        batch = Batch(shape, state.memory, range(1), conditions.order, conditions.fill)
        start = {reg.EXEC_LO: (1 << lanes) - 1, abi.RETURN_ADDRESS: _CALLER}
        for register, pair in (start | {reg.FLAT_SCRATCH_LO: STACK_WINDOW}).items():
            batch.scalars[register], batch.scalars[register + 1] = pair & 0xFFFFFFFF, pair >> 32
        batch.scalars[abi.STACK_POINTER] = 0
        resource = stack_resource(STACK_WINDOW, lanes, traits)
        for register in abi.calling_convention(traits).stack_resource:
            batch.scalars[register] = resource[register]
        for text, value in given.items():
            for register, word in _assigned(text, value, lanes, state.buffers.address_of):
                file = batch.vector(register) if register >= reg.VGPR0 else batch.scalars[register]
                file[:] = word
    with state.explaining(title, lambda _, lane: f"lane {lane}"):
        scheduler = Scheduler(batch, state.progress, late=conditions.late_loads, exit=_CALLER)
        mode = kernels[0].descriptor.mode_register if kernels else abi.DEFAULT_MODE
        scheduler.run(OBJECT_BASE + address, conditions.mode(mode))
    state.loaded.read_variables(variables)
    return batch, state


def _assigned(text: str, value: object, lanes: int, place: Placer) -> Iterator[tuple[int, Array]]:
    """Yield registers and their words. A wider value goes on into the registers that follow."""
    try:
        named = parse_registers(text)
    except SelectionError as error:
        raise BadLaunch(str(error)) from None
    first, is_vector = named[0], named[0] >= reg.VGPR0
    if is_vector and isinstance(value, np.ndarray | list | range):
        words = _by_lane(text, value, lanes)
    else:
        size = (
            4 * len(named)
            if isinstance(value, int | float) and not isinstance(value, np.generic)
            else None
        )
        data = by_value(value, size, text, place)
        words = np.frombuffer(data + bytes(-len(data) % 4), "<u4")[:, None]
    file = next(
        (f for f in (reg.SGPRS, reg.VGPRS, reg.AGPRS) if f >> first & 1),
        reg.span(first, len(named)),
    )
    if reg.span(first, len(words)) & ~file:
        raise BadLaunch(f"{text} was given {4 * len(words)} bytes, which do not fit from there on")
    yield from enumerate(words & 1 if first == reg.SCC else words, first)


def _by_lane(text: str, value: object, lanes: int) -> Array:
    """Python numbers take a word each. So does a narrower item, extended as its type says."""
    array = np.asarray(value)
    is_float = array.dtype.kind == "f" or array.dtype.name == "bfloat16"
    if array.shape != (lanes,) or not (is_float or array.dtype.kind in "biu"):
        raise BadLaunch(
            f"{text} takes a number for each of {lanes} lanes. For a pointer, give (array,)"
        )
    if not is_float and (array.itemsize < 4 or not isinstance(value, np.ndarray)):
        array = array.astype(np.uint32)
    elif not isinstance(value, np.ndarray):
        array = array.astype(np.float32)
    elif array.itemsize < 4:
        array = array.view(np.uint16).astype(np.uint32)
    return np.ascontiguousarray(array).view("<u4").reshape(lanes, -1).T
