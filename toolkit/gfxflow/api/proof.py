"""A code object's proof, as tables and explanations."""

from __future__ import annotations

from bisect import bisect_left
from functools import cached_property
from typing import TYPE_CHECKING

from gfxflow.api.records import Records
from gfxflow.api.selection import parse_address
from gfxflow.proof.sites import Verdict
from gfxflow.view.text import count

if TYPE_CHECKING:
    import pandas as pd

    from gfxflow.api.code_object import CodeObject
    from gfxflow.api.graphs import Explanation, ValueGraph
    from gfxflow.proof.relocation import Relocation

_SITE_COLUMNS = (
    "address function text kind verdict targets external assumptions reason blocker confirmed"
)


class Proof:
    """Where control can land in a code object, site by site."""

    def __init__(self, owner: CodeObject) -> None:
        self._owner = owner
        self._result = owner._confirmed

    @property
    def verdict(self) -> str:
        """The weakest verdict of a reachable site: ``proven``, ``assumed`` or ``unresolved``.

        Any problem makes it ``unresolved`` too.
        """
        return self._result.verdict.value

    @property
    def assumptions(self) -> tuple[str, ...]:
        """The names of all that the reachable sites assume."""
        return self._result.assumptions

    @property
    def sites(self) -> pd.DataFrame:
        """A row for each call, return and indirect jump."""
        return self._sites.frame()

    @property
    def problems(self) -> pd.DataFrame:
        """A row for each reachable fault that is no site, such as an undecodable word."""
        return self._problems.frame()

    @cached_property
    def protected(self) -> tuple[int, ...]:
        """The sorted addresses that must stay enterable."""
        return tuple(self._result.protected.tolist())

    def explain(self, address: int | str) -> Explanation:
        """Return the graph of the values that reach a site, with a few sentences about it."""
        from gfxflow.api.graphs import explanation

        address = parse_address(address, self._owner.source)
        return explanation(self._owner._layout, self._result, address)

    def value_graph(self) -> ValueGraph:
        """Return a new graph of the definitions that feed all sites, as networkx derives it."""
        from gfxflow.api.graphs import value_graph

        return value_graph(self._owner._layout, self._owner._result, self._result)

    def can_relocate(self, start: int | str, end: int | str) -> Relocation:
        """Tell whether the instructions in ``[start, end)`` may move to a trampoline.

        The answer is truthy or falsy, and has a ``reason`` and ``assumptions``.
        """
        from gfxflow.proof.relocation import can_relocate

        start, end = (parse_address(bound, self._owner.source) for bound in (start, end))
        return can_relocate(self._owner._program, self._result, start, end)

    def __repr__(self) -> str:
        return f"<Proof {self.verdict}: {self._summary()}>"

    def _repr_html_(self) -> str:
        from gfxflow.api.cards import proof_card

        return proof_card(self)

    def _summary(self) -> str:
        """Return, say, "16 calls, 4 returns (19 proven, 1 assumed)"."""
        sites = self._result.sites
        kinds = [site.kind.value for site in sites]
        verdicts = [site.verdict for site in sites]
        counted = [count(kinds.count(k), k) for k in ("call", "return", "jump") if k in kinds]
        text = ", ".join(counted) or "no calls, returns or indirect jumps"
        if set(verdicts) - {self._result.verdict}:
            text += (
                f" ({', '.join(f'{verdicts.count(v):,} {v}' for v in Verdict if v in verdicts)})"
            )
        problems = len(self._result.problems)
        return f"{text}; {count(problems, 'problem')}" if problems else text

    def _confirmed(self) -> str:
        """Return, say, "19 of 20"."""
        sites = self._result.sites
        return f"{sum(bool(site.confirmed) for site in sites):,} of {len(sites):,}" if sites else ""

    @cached_property
    def _sites(self) -> Records:
        code = self._owner._program.instructions
        addresses = code.address.data
        rows = [
            (
                *(site.address, self._owner._layout.function_name_at(site.address)),
                code.at(bisect_left(addresses, site.address)).text,
                *(site.kind.value, site.verdict.value, site.targets, site.external),
                *(site.assumptions, site.reason and site.reason.value, site.blocker),
                site.confirmed,
            )
            for site in self._result.sites
        ]
        return Records.of(_SITE_COLUMNS, rows)

    @cached_property
    def _problems(self) -> Records:
        rows = [
            (p.address, self._owner._layout.function_name_at(p.address), p.code.value, p.message)
            for p in self._result.problems
        ]
        return Records.of("address function code message", rows)
