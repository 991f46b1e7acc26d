"""What code objects, functions and proofs show at the end of a notebook's cell."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from gfxflow.api.records import Records
from gfxflow.binary.names import demangle_all
from gfxflow.errors import Error
from gfxflow.proof.sites import Verdict
from gfxflow.view import page
from gfxflow.view.scene import Hue

if TYPE_CHECKING:
    from gfxflow.api.code_object import CodeObject
    from gfxflow.api.function import Function
    from gfxflow.api.proof import Proof

_ROWS = 8
_KERNEL_COLUMNS = (
    "demangled address sgprs vgprs agprs sgpr_spills vgpr_spills lds scratch occupancy"
)


def code_object_card(obj: CodeObject) -> str:
    image = obj._image
    facts: dict[str, object] = {"code object": f"v{image.version}", "bytes": len(image.data)}
    badges = [page.badge(obj.target, Hue.BLUE)]
    try:
        kernels = obj._kernel_records()
        part = kernels.html(_ROWS, _KERNEL_COLUMNS)
        facts = {
            "kernels": len(kernels.rows),
            "functions": len(obj._layout.functions),
            "instructions": len(obj._layout.code),
            **facts,
        }
        badges.append(page.verdict_badge(obj.proof().verdict))
        part = part or obj._function_records().html(_ROWS, "demangled address size kind")
    except Error as error:
        part = page.paragraphs([str(error)])
    hint = "obj.kernels()  ·  obj.function(name)  ·  obj.proof()  ·  obj.explore()"
    return page.card("code object", obj.source, part, badges=badges, facts=facts, hint=hint)


def function_card(function: Function) -> str:
    graph = function._plain_cfg()
    blocks = [data for _, data in graph.nodes(data=True) if data["kind"] == "block"]
    mix = Counter(category for block in blocks for category in block["categories"])
    callees = [
        data["demangled"]
        for node, data in graph.nodes(data=True)
        if any(edge["kind"] == "call" for edge in graph.pred[node].values()) and data["label"]
    ]
    facts = {
        "address": hex(function.address),
        "bytes": function.size,
        "instructions": mix.total(),
        "blocks": len(blocks),
        "loops": len(graph.graph["loops"]),
        "calls": sum(block["site_kind"] == "call" for block in blocks),
    }
    calls = ", ".join(page.name(callee, 40) for callee in callees[:_ROWS])
    more = f" and {len(callees) - _ROWS:,} more" if len(callees) > _ROWS else ""
    return page.card(
        function.kind if function.kind == "kernel" else f"{function.kind} function",
        function.demangled,
        page.shares(mix),
        f"Calls {calls}{more}" if calls else "",
        badges=[page.badge(function._owner.target, Hue.BLUE)],
        facts=facts,
        hint="fn.cfg()  ·  fn.instructions()  ·  fn.pressure()  ·  fn.loops()  ·  fn.explore()",
    )


def proof_card(proof: Proof) -> str:
    counts = Counter(site.verdict for site in proof._result.sites)
    facts: dict[str, object] = {f"{verdict} sites": counts[verdict] or None for verdict in Verdict}
    facts["confirmed"] = proof._confirmed() or None
    facts["problems"] = len(proof._result.problems) or None
    facts["protected addresses"] = len(proof._result.protected)
    weakest_first = ["unresolved", "assumed", "proven", "unreachable"]
    rows = proof._sites.rows
    if len(rows) > 2 * _ROWS:
        rows = sorted(rows, key=lambda row: (weakest_first.index(row["verdict"]), row["confirmed"]))
    names = demangle_all(row["function"] or "" for row in rows)
    rows = [{**row, "function": name} for row, name in zip(rows, names, strict=True)]
    sites = Records([name for name in proof._sites.columns if name != "text"], rows)
    return page.card(
        "proof",
        proof._owner.source,
        sites.html(2 * _ROWS) or page.paragraphs(["No calls, returns or indirect jumps."]),
        proof._problems.html(_ROWS),
        badges=[page.verdict_badge(proof.verdict)],
        facts=facts,
        hint="proof.sites  ·  proof.explain(address)  ·  proof.value_graph()  ·  "
        "proof.can_relocate(start, end)",
    )
