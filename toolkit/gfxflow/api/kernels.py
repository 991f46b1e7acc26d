"""The tables of a code object's kernels."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

from gfxflow.api.jobs import with_place
from gfxflow.api.records import Records
from gfxflow.api.selection import best_matches, is_address, name_choices, parse_address
from gfxflow.binary.containers.entry import InputWarning
from gfxflow.binary.containers.triton import TritonLaunch
from gfxflow.binary.names import demangle_all
from gfxflow.checks.descriptor import KernelDescriptor
from gfxflow.checks.resources import Argument, Resources, arguments, resources
from gfxflow.errors import Error, UnsupportedError
from gfxflow.machine.operations import Unit
from gfxflow.view.text import printable

if TYPE_CHECKING:
    from gfxflow.api.code_object import CodeObject

_TEXT_COLUMNS = ("name", "demangled", "occupancy_limit")
_CODE_COLUMNS = ("code_size", "instructions", *(f"{unit}_count" for unit in Unit))


def descriptors(obj: CodeObject, wanted: str | int | None = None) -> list[KernelDescriptor]:
    """Return those of the kernels that best match a name or an address, or all."""
    kernels = list(obj._image.kernels)
    if wanted is not None:
        if is_address(wanted):
            address = parse_address(wanted, obj.source)
            found = [k for k in kernels if address in (k.entry, k.descriptor_address)]
            found = found or [
                k for f in obj._matches(wanted) for k in kernels if k.entry == f.address
            ]
        else:
            numbered = [(kernel.name, n) for n, kernel in enumerate(kernels)]
            found = [kernels[n] for n in best_matches(str(wanted), numbered)]
        if not found:
            choices = name_choices([kernel.name for kernel in kernels])
            raise obj._refusal(f"no kernel matches {wanted!r}; choose from {choices}")
        kernels = found
    return [KernelDescriptor(kernel) for kernel in kernels]


def kernel_columns() -> dict[str, type]:
    """Return the columns of the kernel table, each with `str` or `int` for what it holds."""
    added = "spills dynamic_lds sgprs_granted vgprs_granted sgprs_used vgprs_used"
    names = ["name", "demangled", "address", *Resources._fields, *_CODE_COLUMNS, *added.split()]
    return {name: str if name in _TEXT_COLUMNS else int for name in names}


def checked_lds(lds: object) -> int | None:
    if lds is None:
        return None
    if not isinstance(lds, Integral) or not 0 <= int(lds) < 1 << 32:
        raise Error(f"lds must be a whole number of bytes, from 0 to under 4 GiB, not {lds!r}")
    return int(lds)


def dynamic_lds(obj: CodeObject, lds: int | None) -> dict[str, int]:
    """Return the bytes of LDS that a launch adds, for the kernels of which that is known."""
    if (lds := checked_lds(lds)) is None:
        launch = obj._triton
        return {launch.kernel: launch.lds} if isinstance(launch, TritonLaunch) else {}
    return dict.fromkeys((kernel.name for kernel in obj._image.kernels), lds)


def unread(obj: CodeObject, lds: int | None) -> list[str]:
    """Say what an object's rows lack because it is damaged: a kernel, metadata or dynamic LDS."""
    faults = [*(fault.message for fault in obj._image.faults), *launch_faults(obj, lds)]
    return [printable(f"{obj.source}: {fault}") for fault in faults]


def warn_of(faults: Iterable[str]) -> None:
    for fault in faults:
        warnings.warn(fault, InputWarning, stacklevel=3)


def launch_faults(obj: CodeObject, lds: int | None) -> list[str]:
    is_lost = lds is None and isinstance(obj._triton, Error)
    return [f"the LDS that a launch adds is not counted, as {obj._triton}"] if is_lost else []


def declared_rows(
    obj: CodeObject, wanted: str | int | None = None, lds: int | None = None
) -> list[dict[str, Any]]:
    """Return the columns of each kernel that need neither decoding nor demangling."""
    rows, added = [], dynamic_lds(obj, lds)
    for descriptor in descriptors(obj, wanted):
        kernel, is_known = descriptor.kernel, descriptor.traits is not None
        cost = resources(descriptor, added.get(kernel.name, 0))
        spills = [n for n in (cost.sgpr_spills, cost.vgpr_spills) if n is not None]
        rows.append(
            {
                "name": kernel.name,
                "address": kernel.entry,
                **cost._asdict(),
                # One count alone can show that there are spills, but not that there are none.
                "spills": sum(spills) if len(spills) == 2 or any(spills) else None,
                "dynamic_lds": added.get(kernel.name),
                "sgprs_granted": descriptor.sgprs if is_known else None,
                "vgprs_granted": descriptor.vgprs if is_known else None,
            }
        )
    return rows


def kernel_records(
    obj: CodeObject, wanted: str | int | None = None, lds: int | None = None
) -> Records:
    rows, columns = declared_rows(obj, wanted, lds), list(kernel_columns())
    names = demangle_all(row["name"] for row in rows)
    code, empty = _code_columns(obj) if rows else {}, dict.fromkeys(columns)
    return Records(
        columns,
        [
            empty | row | code.get(row["address"], {}) | {"demangled": name}
            for row, name in zip(rows, names, strict=True)
        ],
    )


def placed_kernels(
    obj: CodeObject, wanted: str | int | None = None, lds: int | None = None
) -> tuple[Records, list[str]]:
    """Return the rows, each after its source and target, and what they lack."""
    return with_place(partial(kernel_records, wanted=wanted, lds=lds), obj), unread(obj, lds)


def _code_columns(obj: CodeObject) -> dict[int, dict[str, int]]:
    """Return what each function's code shows, by address; nothing for an undecodable target."""
    from gfxflow.checks.usage import registers_used
    from gfxflow.flow.structure.layout import Layout
    from gfxflow.flow.structure.mix import mix_table

    try:
        layout = Layout(obj._program)
        if layout.sites:  # only then is there anything for a proof to add
            layout = obj._layout
    except UnsupportedError:
        return {}
    functions = layout.functions
    mixes = mix_table(layout.code, [f.start for f in functions], [f.stop for f in functions])
    found = {
        f.address: dict(zip(_CODE_COLUMNS, (f.size, f.stop - f.start, *mix), strict=True))
        for f, mix in zip(functions, mixes.tolist(), strict=True)
    }
    for entry, (sgprs, vgprs) in registers_used(layout).items():
        found.setdefault(entry, {}).update(sgprs_used=sgprs, vgprs_used=vgprs)
    return found


def descriptor_records(obj: CodeObject, wanted: str | int | None = None) -> Records:
    rows = [
        (d.kernel.name, field.name, field.bits, d.value(field), d.directive(field), field.rule)
        for d in descriptors(obj, wanted)
        for field in d.fields
        if field.rule is None or d.value(field)
    ]
    return Records.of("kernel field bits value directive rule", rows)


def directives(obj: CodeObject, wanted: str | int | None = None) -> str:
    return "\n".join(descriptor.directives() for descriptor in descriptors(obj, wanted))


def argument_records(obj: CodeObject, wanted: str | int | None = None) -> Records:
    kernels = [descriptor.kernel for descriptor in descriptors(obj, wanted)]
    rows = [(k.name, *argument) for k in kernels for argument in arguments(k.metadata)]
    return Records.of(" ".join(["kernel", *Argument._fields]), rows)
