"""Fingerprints of functions that do not depend on where anything is placed."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gfxflow.binary.elf.image import Image, Kernel
from gfxflow.binary.elf.metadata import KERNELS
from gfxflow.diffing.data import Data, Pointee, digest
from gfxflow.diffing.resources import FunctionCost, function_resources
from gfxflow.diffing.setup import setup_key
from gfxflow.flow.arrays import end_address, with_control
from gfxflow.flow.structure.blocks import FALLS_THROUGH
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.isa.instruction import DIRECT
from gfxflow.isa.padding import padding_start
from gfxflow.semantics.pc_relative import PcRelative, long_jumps, pc_references

if TYPE_CHECKING:
    from gfxflow.checks.code.checker import CodeChecker

_COMPARED_ELSEWHERE = (KERNELS, "amdhsa.target")


class Link(NamedTuple):
    """A place in code: the position of a function in its object, and an offset into it."""

    function: int
    offset: int


@dataclass(frozen=True)
class Fingerprint:
    """Two functions are the same if their digests are, and their links lead to like places."""

    function: FunctionSpan
    code: bytes
    """The instructions, less the constants that say where something is."""
    data: bytes
    """The data that it points at."""
    setup: bytes
    """Its descriptor and metadata."""
    links: tuple[Link, ...]
    resources: FunctionCost
    is_straight: bool
    ops: bytes
    """Its operations alone."""
    kernels: tuple[Kernel, ...]
    dynamic_lds: int | None = None
    """The bytes of LDS that its launch adds, where that is known."""

    @property
    def digests(self) -> tuple[bytes, ...]:
        return self.code, self.data, self.setup


class DataPrint(NamedTuple):
    label: str
    digest: bytes
    links: tuple[Link, ...]


@dataclass(frozen=True)
class ObjectPrint:
    sha256: str
    functions: tuple[Fingerprint, ...]
    data: tuple[DataPrint, ...]
    is_decoded: bool = True

    def launched_with(self, dynamic_lds: Mapping[str, int]) -> ObjectPrint:
        """Add what the file does not hold: the LDS that a launch adds, by the kernel's name."""
        if not dynamic_lds:
            return self
        if not self.is_decoded:
            launch = DataPrint("the LDS that a launch adds", digest(*dynamic_lds.items()), ())
            return replace(self, data=(*self.data, launch))

        def launched(each: Fingerprint) -> Fingerprint:
            sizes = (dynamic_lds[k.name] for k in each.kernels if k.name in dynamic_lds)
            return replace(each, dynamic_lds=max(sizes, default=None))

        return replace(self, functions=tuple(map(launched, self.functions)))


class Placement:
    """The instructions of an object whose constants depend on where things are."""

    def __init__(self, layout: Layout, checker: Callable[[], CodeChecker]) -> None:
        self.layout, self.checker = layout, checker
        self._addresses = [function.address for function in layout.functions]
        self.references: list[PcRelative] = [r for r in pc_references(layout.code) if r.additions]
        self.data = Data(layout.program.image, (reference.target for reference in self.references))

    @cached_property
    def targets(self) -> Mapping[int, int]:
        """By index, the address that an instruction helps to name; a local branch is not here."""
        code = self.layout.code
        direct = with_control(code, *DIRECT)
        reached = code.branch_targets(direct)
        homes = np.searchsorted(self._addresses, [code.address[direct], reached], side="right")
        leaving = homes[0] != homes[1]
        targets = dict(zip(direct[leaving].tolist(), reached[leaving].tolist(), strict=True))
        for reference in self.references:
            targets.update(dict.fromkeys(reference.additions, reference.target))
        for index, target in long_jumps(code):
            targets[index] = (*self.layout.sites[index].targets, target)[0]
        return dict(sorted(targets.items()))

    def link(self, address: int) -> Link:
        position = bisect_right(self._addresses, address) - 1
        return Link(position, address - (self._addresses[position] if position >= 0 else 0))

    def label(self, address: int) -> str:
        """Return a name for what an address leads to."""
        pointee = self.data.pointee(address)
        if pointee.label or not pointee.code:
            return pointee.label
        position, offset = self.link(pointee.code[0])
        name = self.layout.functions[position].name if position >= 0 else ""
        return f"{name}+{offset:#x}" if offset else name

    def pointers(self, function: FunctionSpan) -> dict[int, tuple[int, object]]:
        """Return what ``Subject.pointers`` needs. An address of code matches no other build's."""
        low, high = (
            bisect_left(self.references, index, key=lambda reference: reference.origin)
            for index in (function.start, function.stop)
        )
        pointees = ((r, self.data.pointee(r.target)) for r in self.references[low:high])
        return {
            r.additions[-1]: (r.register, object() if p.code else p.digest)
            for r, p in pointees
            if r.register is not None
        }


def fingerprint(placement: Placement) -> ObjectPrint:
    """Describe each function, from its entry up to the padding before the next, and all data."""
    layout = placement.layout
    image, code, functions = layout.program.image, layout.code, layout.functions
    kernels: dict[int, list[Kernel]] = {}
    for kernel in image.kernels:
        kernels.setdefault(kernel.entry, []).append(kernel)
    section_bounds = [(s.address, s.address + s.size) for s in image.code_sections]
    bounds = code.address.searchsorted(np.array(section_bounds, dtype=np.int64).reshape(-1, 2))
    limits = sorted({*(function.start for function in functions), *bounds[:, 1].tolist()})
    placed = list(placement.targets)
    changes = code.flow_changes

    prints = []
    for function, resources in zip(functions, function_resources(layout), strict=True):
        limit = limits[bisect_right(limits, function.start)]
        stop = max(padding_start(code, function.start, limit), function.start + 1)
        own = placed[bisect_left(placed, function.start) : bisect_left(placed, stop)]
        pointees = [placement.data.pointee(placement.targets[index]) for index in own]
        reached = [address for pointee in pointees for address in pointee.code]
        if _falls_out(layout, stop, limit) and limit not in bounds[:, 1]:
            reached.append(int(code.address[limit]))
        # What the loader writes into code cannot be compared, so only the same file is the same.
        end = end_address(code, stop - 1)
        is_patched = bisect_left(image.opaque, (function.address,)) < bisect_left(
            image.opaque, (end,)
        )
        flow = changes[changes.searchsorted(function.start) : changes.searchsorted(stop)]
        entered = tuple(kernels.get(function.address, ()))
        prints.append(
            Fingerprint(
                function,
                digest(*_masked_code(layout, function.start, stop, own)),
                digest(is_patched and image.sha256, *(pointee.digest for pointee in pointees)),
                digest(*setup_key(function.name, entered)),
                tuple(map(placement.link, reached)),
                resources,
                # A kernel that preloads its arguments has a branch over its second entry.
                is_straight=len(flow) <= 2,
                ops=digest(code.op[function.start : function.stop].tobytes()),
                kernels=entered,
            )
        )
    loose = [*placement.data.contents(), *_code_before_functions(layout, bounds.tolist(), limits)]
    loose += _object_metadata(image)
    data = (DataPrint(p.label, p.digest, tuple(map(placement.link, p.code))) for p in loose)
    return ObjectPrint(image.sha256, tuple(prints), tuple(data))


def _falls_out(layout: Layout, stop: int, limit: int) -> bool:
    site = layout.sites.get(stop - 1) if layout.code.control[stop - 1] else None
    controls = set(layout.code.control[stop - 1 : limit].tolist())
    return controls.issubset(FALLS_THROUGH) and (site is None or site.continues)


def _masked_code(layout: Layout, start: int, stop: int, placed: list[int]) -> Iterator[object]:
    code, image = layout.code, layout.program.image
    position = int(code.address[start])
    for index in placed:
        instruction = code.at(index)
        yield image.read(position, int(code.address[index]) - position) or b""
        registers = [operand.register for operand in instruction.operands.values()]
        yield instruction.op, instruction.size, registers
        position = end_address(code, index)
    yield image.read(position, end_address(code, stop - 1) - position) or b""


def _object_metadata(image: Image) -> Iterator[Pointee]:
    """Yield what belongs to no kernel, such as the format strings of OpenCL's printf."""
    for key, value in image.metadata.items():
        if key not in _COMPARED_ELSEWHERE:
            yield Pointee(f"the metadata's {key}", digest(key, value))


def _code_before_functions(
    layout: Layout, bounds: list[list[int]], limits: list[int]
) -> Iterator[Pointee]:
    starts = {function.start for function in layout.functions}
    for section, (start, _) in zip(layout.program.image.code_sections, bounds, strict=True):
        if start not in starts and start < len(layout.code):
            stop = padding_start(layout.code, start, limits[bisect_right(limits, start)])
            if stop > start:
                yield Pointee(section.name, digest(*_masked_code(layout, start, stop, [])))
