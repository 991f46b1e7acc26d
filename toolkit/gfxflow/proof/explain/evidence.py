"""The reaching-value graph behind a site's verdict, read back from the solved equations."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from gfxflow.errors import SelectionError
from gfxflow.flow.program import Program
from gfxflow.flow.transfers import CALLER, SiteKind
from gfxflow.proof.explain.wording import ASSUMPTIONS, REASONS, listed, locations_text, row_text
from gfxflow.proof.result import ProofResult
from gfxflow.proof.sites import Reason, Site, Verdict
from gfxflow.proof.solver.analysis import Analysis
from gfxflow.proof.solver.code.paths import CALLS
from gfxflow.proof.solver.discovery import BACK_TO_CALLER, destinations
from gfxflow.proof.solver.domain.values import Entry, Location, Row, halves_of
from gfxflow.proof.solver.engine import Node, Rows, Steps, key_of
from gfxflow.proof.solver.equations import calls, context, reaching
from gfxflow.proof.solver.procedures import Procedure

if TYPE_CHECKING:
    import networkx as nx

Vertex: TypeAlias = int | str

MAX_EVALUATIONS = 400_000


@dataclass(frozen=True)
class Evidence:
    """``graph`` leads from where the values are made to the site.

    A vertex is an instruction's address, or ``entry:0x…`` or ``join:0x…``, with the attributes
    ``address``, ``text``, ``values`` and ``role`` (source, step, call, entry, join, site or
    blocker). An edge has the ``locations`` that carry the values, and ``blamed`` on the path from
    the blocker.
    """

    graph: nx.DiGraph[Vertex]
    sentences: tuple[str, ...]


def explain(program: Program, result: ProofResult, address: int) -> Evidence:
    """Return the evidence for the site at an address."""
    import networkx as nx

    site = next((site for site in result.sites if site.address == address), None)
    index = program.instructions.index_of(address)
    if site is None or index is None:
        nearest = sorted(result.sites, key=lambda site: abs(site.address - address))[:4]
        choices = ", ".join(f"{a:#x}" for a in sorted(site.address for site in nearest))
        raise SelectionError(
            f"{program.image.source}: no call, return or indirect jump at {address:#x}; "
            + (f"the nearest: {choices}" if choices else "the object has none")
        )
    graph: nx.DiGraph[Vertex] = nx.DiGraph(site=address)
    with (
        result.equations.borrowed() as analysis,
        analysis.further_questions(MAX_EVALUATIONS, tracing=True),
    ):
        _Tracer(analysis, graph).trace(index)
    graph.nodes[address].update(role="site", values=_destinations_text(site))
    path = _blame(graph, site)
    return Evidence(graph, tuple(_sentences(graph, site, path)))


class _Tracer:
    def __init__(self, analysis: Analysis, graph: nx.DiGraph[Vertex]) -> None:
        self._analysis = analysis
        self._graph = graph
        self._rows: dict[Vertex, Rows[Row]] = defaultdict(dict)
        self._pending: list[tuple[Node, Vertex]] = []
        self._seen: set[tuple[Node, Vertex]] = set()

    def trace(self, index: int) -> None:
        analysis = self._analysis
        site = self._instruction(index)
        for procedure in analysis.procedures.values():
            if node := analysis.solver.nodes.get(key_of(destinations, analysis, procedure, index)):
                self._pending.append((node, site))
                if BACK_TO_CALLER in node.rows:
                    self._add_links(procedure)
        while self._pending:
            if (item := self._pending.pop()) not in self._seen:
                self._seen.add(item)
                self._expand(*item)
        for vertex, rows in self._rows.items():
            self._graph.nodes[vertex]["values"] = listed(map(row_text, rows), " | ")
        self._mark_sources_and_joins(site)

    def _expand(self, node: Node, user: Vertex) -> None:
        for needed in self._analysis.solver.inputs(node):
            equation, procedure, *rest = needed.key
            if not needed.rows or needed.rows.keys() == {()}:
                continue
            if equation is reaching.after and not self._changes_any(needed):
                self._pending.append((needed, user))
            elif equation is reaching.after:
                self._connect(self._instruction(rest[0]), user, rest[1], needed)
            elif equation is reaching.at_entry:
                self._connect(self._entry(procedure), user, rest[0], needed)
            elif equation is calls.passed_by:
                self._connect(self._instruction(rest[0]), user, rest[2], needed)
            elif equation is calls.arguments:
                self._pending.append((needed, self._entry(procedure)))
            elif equation is reaching.before or (
                equation is calls.summary and needed.rows.keys() != {tuple(map(Entry, rest[0]))}
            ):
                self._pending.append((needed, user))

    def _changes_any(self, node: Node) -> bool:
        """Whether an instruction was stopped at for its values, rather than for a lane's mask."""
        _, procedure, index, locations, _ = node.key
        return bool(self._analysis.facts.paths.control[index]) or bool(
            self._analysis.solver.solve(key_of(_changed, procedure, index, locations)).rows
        )

    def _connect(
        self, maker: Vertex, user: Vertex, places: tuple[Location, ...], node: Node
    ) -> None:
        if maker != user:
            self._graph.add_edge(maker, user, locations=locations_text(places), blamed=False)
        self._rows[maker].update(node.rows)
        self._pending.append((node, maker))

    def _add_links(self, procedure: Procedure) -> None:
        link = procedure.link or 0
        for caller in procedure.callers.rows:
            if caller is not None:
                call = self._instruction(caller[1])
                continuation = self._analysis.facts.paths.address_after(caller[1])
                self._rows[call][halves_of(continuation)] = None
                locations = locations_text((link, link + 1))
                self._graph.add_edge(
                    call, self._entry(procedure), locations=locations, blamed=False
                )

    def _instruction(self, index: int) -> int:
        analysis = self._analysis
        address: int = analysis.facts.paths.address[index]
        role = "call" if analysis.facts.paths.control[index] in CALLS else "step"
        text = analysis.facts.code.at(index).text
        self._graph.add_node(address, address=address, text=text, role=role, values="")
        return address

    def _entry(self, procedure: Procedure) -> str:
        address = self._analysis.facts.paths.address[procedure.entry]
        text = "kernel entry" if procedure.link is None else "function entry"
        if procedure.link is not None and None in procedure.callers.rows:
            text += ", open to outside code"
        vertex = f"entry:{address:#x}"
        self._graph.add_node(vertex, address=address, text=text, role="entry", values="")
        return vertex

    def _mark_sources_and_joins(self, site: int) -> None:
        graph = self._graph
        for vertex in list(graph):
            attributes = graph.nodes[vertex]
            edges = list(graph.in_edges(vertex, data=True))
            if not edges and attributes["role"] in ("step", "call"):
                attributes["role"] = "source"
            elif len(edges) > 1 and (attributes["role"] == "step" or vertex == site):
                address = attributes["address"]
                join = f"join:{address:#x}"
                graph.add_node(join, address=address, text="paths meet", role="join", values="")
                graph.add_edges_from((maker, join, data) for maker, _, data in edges)
                graph.remove_edges_from((maker, vertex) for maker, _, _ in edges)
                graph.add_edge(join, vertex, **edges[0][2])


def _changed(
    procedure: Procedure, index: int, places: tuple[Location, ...]
) -> Steps[list[Location]]:
    effects = yield from context.effects_at(procedure, index)
    return [place for place in places if any(effect.rule(place) for effect in effects)]


def _blame(graph: nx.DiGraph[Vertex], site: Site) -> list[Vertex]:
    """Mark the blocker and the path from it to the site, and return that path."""
    import networkx as nx

    if site.blocker is None:
        return []
    entry = f"entry:{site.blocker:#x}"
    from_entry = site.reason in (Reason.UNSET, Reason.OUTSIDE_ARGUMENT) and entry in graph
    blocker: Vertex = site.blocker if site.blocker in graph and not from_entry else entry
    if (
        blocker not in graph
        or blocker == site.address
        or not nx.has_path(graph, blocker, site.address)
    ):
        return []
    graph.nodes[blocker]["role"] = "blocker"
    path: list[Vertex] = nx.bidirectional_shortest_path(graph, blocker, site.address)
    for edge in nx.utils.pairwise(path):
        graph.edges[edge]["blamed"] = True
    return path


def _destinations_text(site: Site) -> str:
    places = [f"{target:#x}" for target in site.targets]
    for place in site.external:
        if place == CALLER:
            places.append("a caller outside the object")
        else:
            places.append(
                f"{place:#x} (outside)" if isinstance(place, int) else f"{place} (imported)"
            )
    return listed(places)


def _sentences(graph: nx.DiGraph[Vertex], site: Site, path: list[Vertex]) -> Iterator[str]:
    def named(vertex: Vertex) -> str:
        attributes = graph.nodes[vertex]
        text = attributes["text"]
        name = text.split()[0] if isinstance(vertex, int) else f"the {text.split(',')[0]}"
        return f"{name} at {attributes['address']:#x}"

    def having(*roles: str) -> list[Vertex]:
        found = [vertex for vertex in graph if graph.nodes[vertex]["role"] in roles]
        return sorted(found, key=lambda vertex: graph.nodes[vertex]["address"])

    subject = f"The {site.kind} at {site.address:#x}"
    if site.verdict is Verdict.UNREACHABLE:
        yield f"{subject} is unreachable: no entry leads to it."
        return
    places = _destinations_text(site)
    if site.reason is not None:
        yield f"{subject} is unresolved ({site.reason}): {REASONS[site.reason]}."
        if path:
            steps = [vertex for vertex in path[1:-1] if graph.nodes[vertex]["role"] != "join"]
            by_way = f", by way of {listed(map(named, steps))}" if steps else ""
            yield f"The unknown value comes from {named(path[0])}{by_way}."
        if places:
            yield f"Its known destinations are {places}."
        return
    yield f"{subject} is {site.verdict}: it goes only to {places}."
    if sources := having("source"):
        noun = "link" if site.kind is SiteKind.RETURN else "target"
        yield f"The {noun} is made by {listed(map(named, sources))}."
    if steps := having("step", "call"):
        yield f"It passes through {listed(map(named, steps))}."
    if site.assumptions:
        yield (
            "This assumes that "
            + "; and that ".join(f"{ASSUMPTIONS[name]} ({name})" for name in site.assumptions)
            + "."
        )
