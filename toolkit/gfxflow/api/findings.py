"""The table of `check`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gfxflow.api.kernels import descriptors, dynamic_lds, launch_faults
from gfxflow.api.records import Records
from gfxflow.checks.diagnostics import check, unchecked_code
from gfxflow.checks.findings import NOT_CHECKED, Finding
from gfxflow.errors import Error, Severity

if TYPE_CHECKING:
    from gfxflow.api.code_object import CodeObject


def finding_records(
    obj: CodeObject, wanted: str | int | None = None, lds: int | None = None, code: bool = False
) -> Records:
    findings = check(obj._image, lambda: obj._layout, dynamic_lds=dynamic_lds(obj, lds))
    findings[:0] = (
        Finding(None, NOT_CHECKED, Severity.WARNING, None, None, message)
        for message in launch_faults(obj, lds)
    )
    columns = list(Finding._fields)
    rows: Sequence[tuple[Finding, tuple[object, ...]]] = [(each, ()) for each in findings]
    if code:
        from gfxflow.checks.code.placing import CodePlace, with_places

        try:
            found = obj._checker.findings
        except Error as error:
            findings, found = [*findings, unchecked_code(obj._image, error)], []
        columns += CodePlace._fields
        rows = with_places(findings, found, lambda: obj._layout, lambda: obj._lines)
    if wanted is not None:
        kept = {None, *selected(obj, wanted, code)}
        rows = [row for row in rows if row[0].kernel in kept]
    values = [(*f[:2], f.severity.value, *f[3:], *place) for f, place in rows]
    return Records.of(" ".join(columns), values)


def selected(obj: CodeObject, wanted: str | int | None, code: bool) -> set[str]:
    """Return the kernels that match; with ``code``, any functions that do, and their callees."""
    if not (code and obj._image.target.traits and obj._image.target.traits.tables):
        return {descriptor.kernel.name for descriptor in descriptors(obj, wanted)}
    if wanted is None:
        return {function.name for function in obj._layout.functions}
    import networkx as nx

    from gfxflow.flow.structure.calls import call_graph

    graph, functions = call_graph(obj._layout), obj._matches(wanted)
    reached = {
        name for layer in nx.bfs_layers(graph, [f.name for f in functions]) for name in layer
    }
    return reached.union(*(function.aliases for function in functions))
