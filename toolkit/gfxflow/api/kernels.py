"""The tables of a code object's kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gfxflow.api.records import Records
from gfxflow.api.selection import best_matches, is_address, name_choices, parse_address
from gfxflow.binary.names import demangle_all
from gfxflow.checks.descriptor import KernelDescriptor
from gfxflow.checks.findings import Finding
from gfxflow.checks.resources import Argument, Resources, arguments, resources
from gfxflow.errors import UnsupportedError

if TYPE_CHECKING:
    from gfxflow.api.code_object import CodeObject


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


def kernel_records(obj: CodeObject, wanted: str | int | None = None) -> Records:
    from gfxflow.flow.structure.mix import CATEGORIES

    chosen = descriptors(obj, wanted)
    names = demangle_all(descriptor.kernel.name for descriptor in chosen)
    code, unknown = _code_columns(obj) if chosen else {}, (None,) * (2 + len(CATEGORIES))
    rows = [
        (d.kernel.name, name, d.kernel.entry, *resources(d), *code.get(d.kernel.entry, unknown))
        for d, name in zip(chosen, names, strict=True)
    ]
    mix = (f"{category}_count" for category in CATEGORIES)
    columns = ["name demangled address", *Resources._fields, "code_size instructions", *mix]
    return Records.of(" ".join(columns), rows)


def _code_columns(obj: CodeObject) -> dict[int, tuple[int, ...]]:
    """Return each function's size, instruction count and mix; none for an undecodable target."""
    from gfxflow.flow.structure.layout import Layout
    from gfxflow.flow.structure.mix import mix_table

    sized = {symbol.address for symbol in obj._image.symbols if symbol.size}
    try:
        # Only a kernel without a size needs the proof, to tell it from helpers without symbols.
        layout = Layout(obj._program)
        if layout.sites and any(kernel.entry not in sized for kernel in obj._image.kernels):
            layout = obj._layout
    except UnsupportedError:
        return {}
    functions = layout.functions
    mixes = mix_table(layout.code, [f.start for f in functions], [f.stop for f in functions])
    return {
        f.address: (f.size, f.stop - f.start, *mix)
        for f, mix in zip(functions, mixes.tolist(), strict=True)
    }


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


def finding_records(obj: CodeObject, wanted: str | int | None = None) -> Records:
    from gfxflow.checks.diagnostics import check

    findings = check(obj._image, lambda: obj._layout)
    if wanted is not None:
        kept = {None, *(descriptor.kernel.name for descriptor in descriptors(obj, wanted))}
        findings = [finding for finding in findings if finding.kernel in kept]
    rows = [(*finding[:2], finding.severity.value, *finding[3:]) for finding in findings]
    return Records.of(" ".join(Finding._fields), rows)
