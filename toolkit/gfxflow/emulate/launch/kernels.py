"""Launches a kernel: sets each wave up from the descriptor, and runs the grid in batches."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from gfxflow.binary.elf.image import Kernel
from gfxflow.binary.records import align_up
from gfxflow.emulate.arithmetic.integers import Array
from gfxflow.emulate.execution.memory import (
    LDS_APERTURE,
    OBJECT_BASE,
    SCRATCH_APERTURE,
    STACK_WINDOW,
)
from gfxflow.emulate.execution.scheduler import Scheduler
from gfxflow.emulate.execution.waves import Batch, Order, WaveShape, mask_words
from gfxflow.emulate.launch.arguments import ArgumentSegment, BadLaunch
from gfxflow.emulate.launch.runs import (
    Conditions,
    Executed,
    RunState,
    refusing,
)
from gfxflow.flow.program import Program
from gfxflow.machine import registers as reg
from gfxflow.machine.abi import (
    DYNAMIC_STACK_BYTES,
    GROUP_X,
    GROUP_YZ,
    QUEUE_APERTURES,
    WAVE_INFO,
    WORK_ITEM_ID_BITS,
)
from gfxflow.semantics.buffers import stack_resource

Triple: TypeAlias = tuple[int, int, int]

MOST_SCRATCH_BYTES = 256 << 10  # of a lane; no GPU has more
_BATCH_LANES = 1 << 15  # a register of these stays in the processor's cache
_BATCH_BYTES = 128 << 20
_AXES = "xyz"
_GRID_SYNC = "multigrid_sync_arg"  # a kernel with this argument may wait for all its workgroups


class Launch(NamedTuple):
    grid: Triple
    block: Triple
    args: Sequence[object] = ()
    lds: int = 0
    variables: Mapping[str, object] = {}


class KernelRun:
    """A launch that is ready to go, once, and to change its arrays. ``title`` starts an error."""

    def __init__(
        self, program: Program, kernel: Kernel, launch: Launch, conditions: Conditions, title: str
    ) -> None:
        self._kernel, self._launch, self._conditions = kernel, launch, conditions
        self._title = title
        with refusing(self._title):
            _check_sizes(kernel, launch)
            self.state = RunState(program, kernel.wave_size, launch.variables, conditions)
            fixed = kernel.descriptor["GROUP_SEGMENT_FIXED_SIZE"]
            self._segment = ArgumentSegment(
                kernel, launch.args, self.state.buffers.address_of, fixed + launch.lds
            )
            self._shape = _wave_shape(program, kernel, launch, self._segment.lds)
        self._user_sgprs = self._place_packets()

    def run(self) -> dict[int, Executed]:
        """Return the profile."""
        kernel, state, conditions = self._kernel, self.state, self._conditions
        entry = kernel.entries[-1]
        with state.explaining(self._title, self.work_item):
            for groups in self._batches():
                batch = Batch(self._shape, state.memory, groups, conditions.order, conditions.fill)
                batch.log = state.log
                self._set_up(batch)
                scheduler = Scheduler(batch, state.progress, late=conditions.late_loads)
                scheduler.run(OBJECT_BASE + entry, conditions.mode(kernel.descriptor.mode_register))
        state.loaded.read_variables(self._launch.variables)
        return state.profile()

    def work_item(self, wave: int, lane: int) -> str:
        """Name a work-item by its wave's number in the whole grid, and its lane."""

        def shown(number: int, sizes: Triple) -> str:
            place = [int(part) for part in _coordinates(np.array(number), sizes)]
            return str(place[0]) if sizes[1:] == (1, 1) else str(tuple(place))

        group, wave = divmod(wave, self._shape.per_group)
        item = shown(wave * self._shape.lanes + lane, self._launch.block)
        return f"work-item {item} of workgroup {shown(group, self._launch.grid)}"

    def _batches(self) -> Iterator[range]:
        shape, total = self._shape, math.prod(self._launch.grid)
        lanes = shape.per_group * shape.lanes
        size = lanes * (4 * shape.granted.bit_count() + shape.scratch_bytes) + shape.lds_bytes
        most = total if self._segment.has_hidden(_GRID_SYNC) else _BATCH_LANES // lanes
        count = max(1, min(most, _BATCH_BYTES // size))
        starts = range(0, total, count)
        for start in starts[:: -1 if self._conditions.order is Order.LAST_TO_FIRST else 1]:
            yield range(start, min(start + count, total))

    def _place_packets(self) -> list[int]:
        """Put what the runtime would in memory, and return the user SGPRs."""
        (grid, block, _, lds, _), shape = self._launch, self._shape
        descriptor, segment = self._kernel.descriptor, self._segment

        def place(name: str, data: bytes | bytearray) -> int:
            return self.state.memory.add(name, np.frombuffer(bytes(data), np.uint8))

        apertures = struct.pack("<II", LDS_APERTURE >> 32, SCRATCH_APERTURE >> 32)
        queue = place("the queue", (bytes(QUEUE_APERTURES) + apertures).ljust(256, b"\0"))
        dimensions = max([1] + [n + 1 for n in range(3) if grid[n] * block[n] > 1])
        # ROCm's record of a cooperative launch: one grid, its barrier, and its workgroups.
        groups = math.prod(grid)
        record = struct.pack("<12xI8xQ8xQ", 1, groups * math.prod(block), groups)
        sync = self.state.memory.add(
            "the grid's barrier", np.frombuffer(bytearray(record), np.uint8)
        )
        segment.set_hidden(
            {f"block_count_{axis}": count for axis, count in zip(_AXES, grid, strict=True)}
            | {f"group_size_{axis}": size for axis, size in zip(_AXES, block, strict=True)}
            | {
                "grid_dims": dimensions,
                "dynamic_lds_size": lds,
                "queue_ptr": queue,
                _GRID_SYNC: sync,
            }
            | {"shared_base": LDS_APERTURE >> 32, "private_base": SCRATCH_APERTURE >> 32}
        )
        arguments = place("the argument segment", segment.data)
        packet = struct.pack(
            "<2xH3H2x3IIIQQ16x",
            *(dimensions, *block, *(g * b for g, b in zip(grid, block, strict=True))),
            *(
                shape.scratch_bytes,
                segment.lds,
                OBJECT_BASE + self._kernel.descriptor_address,
                arguments,
            ),
        )
        resource = stack_resource(STACK_WINDOW, shape.lanes, shape.traits)
        values = {
            "private_segment_buffer": sum(word << 32 * n for n, word in enumerate(resource)),
            "dispatch_ptr": place("the dispatch packet", packet),
            "queue_ptr": queue,
            "kernarg_segment_ptr": arguments,
            "dispatch_id": 0,
            "flat_scratch_init": STACK_WINDOW,
            "private_segment_size": shape.scratch_bytes,
        }
        words = [
            values[name] >> 32 * n & 0xFFFFFFFF
            for name, count in descriptor.user_sgprs.items()
            for n in range(count)
        ]
        preloaded = np.frombuffer(segment.data, "<u4")[descriptor["KERNARG_PRELOAD_SPEC_OFFSET"] :]
        return [*words, *preloaded[: descriptor["KERNARG_PRELOAD_SPEC_LENGTH"]].tolist()]

    def _set_up(self, batch: Batch) -> None:
        shape, descriptor, scalars = self._shape, self._kernel.descriptor, batch.scalars
        group, wave = np.divmod(np.arange(batch.size)[:, None], shape.per_group)
        x, y, z = _coordinates(group + batch.groups.start, self._launch.grid)
        for register, word in enumerate(self._user_sgprs):
            scalars[register] = word
        if shape.traits.workgroup_ids_in_ttmps:
            scalars[GROUP_YZ], scalars[GROUP_X] = z << 16 | y, x
            scalars[WAVE_INFO] = 1 << 30 | wave << 25
        else:
            values = {"workgroup_id_x": x, "workgroup_id_y": y, "workgroup_id_z": z}
            values["workgroup_info"] = (wave == 0) << 31 | wave << 20 | shape.per_group
            for register, name in enumerate(descriptor.system_sgprs, descriptor["USER_SGPR_COUNT"]):
                scalars[register] = values.get(name, 0)  # each wave's stack has the same address

        items = wave * shape.lanes + np.arange(shape.lanes)
        scalars[reg.EXEC_HI] = 0
        exists = items < math.prod(self._launch.block)
        for register, mask in enumerate(mask_words(exists, exists.shape), reg.EXEC_LO):
            scalars[register] = mask
        ids = _coordinates(items[: shape.per_group], self._launch.block)
        ids = ids[: descriptor["ENABLE_VGPR_WORKITEM_ID"] + 1]
        if shape.traits.packed_workitem_ids:
            ids = [
                np.bitwise_or.reduce([part << WORK_ITEM_ID_BITS * n for n, part in enumerate(ids)])
            ]
        for register, part in enumerate(ids, reg.VGPR0):
            batch.vector(register).reshape(-1, *part.shape)[:] = part


def _coordinates(number: Array, sizes: Triple) -> list[Array]:
    return [number % sizes[0], number // sizes[0] % sizes[1], number // (sizes[0] * sizes[1])]


def _check_sizes(kernel: Kernel, launch: Launch) -> None:
    size, most = math.prod(launch.block), kernel.largest_block
    if size > most:
        raise BadLaunch(f"a block of {size:,} work-items is more than the {most:,} that it allows")
    if (required := kernel.required_block) and required != launch.block:
        raise BadLaunch(f"it needs a block of {required}, and was given {launch.block}")
    too_long = any(g * b >> 32 for g, b in zip(launch.grid, launch.block, strict=True))
    if too_long or max(launch.grid[1:]) >> 16 or math.prod(launch.grid) >> 48:
        raise BadLaunch(f"a grid of {launch.grid} is more than a GPU can launch")


def _wave_shape(program: Program, kernel: Kernel, launch: Launch, lds: int) -> WaveShape:
    descriptor, traits, lanes = kernel.descriptor, program.instructions.traits, kernel.wave_size
    if lds > traits.lds_per_workgroup:
        raise BadLaunch(
            f"{lds:,} bytes of LDS are more than the {traits.lds_per_workgroup:,} there are"
        )
    scratch = descriptor["PRIVATE_SEGMENT_FIXED_SIZE"]
    if scratch > MOST_SCRATCH_BYTES:
        raise BadLaunch(
            f"it asks for {scratch:,} bytes of scratch; the limit is {MOST_SCRATCH_BYTES:,}"
        )
    if kernel.has_dynamic_stack:
        scratch += DYNAMIC_STACK_BYTES
    first_agpr = descriptor.first_agpr if traits.unified_vgprs else None
    agprs = max(descriptor.vgprs - (first_agpr or 0), 0) * traits.agprs
    return WaveShape(
        traits,
        lanes,
        per_group=-(-math.prod(launch.block) // lanes),
        lds_bytes=align_up(lds, traits.lds_block),
        scratch_bytes=align_up(scratch, 16) * descriptor["ENABLE_PRIVATE_SEGMENT"],
        granted=reg.span(reg.VGPR0, descriptor.vgprs) | reg.span(reg.AGPR0, agprs),
        first_agpr=first_agpr,
    )
