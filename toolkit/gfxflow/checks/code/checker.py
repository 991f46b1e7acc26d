"""Runs all checks of the instructions, a region at a time."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from gfxflow.binary.elf.image import Kernel
from gfxflow.checks.code.gaps import gaps
from gfxflow.checks.code.links import clobbered_links
from gfxflow.checks.code.mistakes import Mistake
from gfxflow.checks.code.patterns import uncured_patterns
from gfxflow.checks.code.pipelines import forwarded_results
from gfxflow.checks.code.region import Region
from gfxflow.checks.code.registers import Written
from gfxflow.checks.code.replays import spoiled_replays
from gfxflow.checks.code.segments import overflows
from gfxflow.checks.code.spacing import short_distances
from gfxflow.checks.code.translations import overwritten_sources
from gfxflow.checks.code.waits import missing_waits
from gfxflow.checks.findings import NOT_CHECKED
from gfxflow.collector import collector_paused
from gfxflow.errors import Severity
from gfxflow.flow.structure.functions import FunctionSpan
from gfxflow.flow.structure.layout import Layout
from gfxflow.flow.structure.supergraph import Supergraph
from gfxflow.proof.result import ProofResult

MOST_ALIKE = {Severity.ERROR: 100, Severity.WARNING: 10, Severity.NOTE: 10}
"""Findings of one code in a function. The rest are counted."""
REGION_SIZE = 200_000
_QUICK = 400_000


class CodeFinding(NamedTuple):
    address: int
    code: str
    severity: Severity
    message: str


class CodeChecker:
    def __init__(self, layout: Layout, proof: ProofResult) -> None:
        self._layout, self._proof = layout, proof
        self._sites = {site.address: site for site in proof.sites}
        self._found: dict[range, list[CodeFinding]] = {}

    @cached_property
    def graph(self) -> Supergraph:
        return Supergraph(self._layout)

    @cached_property
    def findings(self) -> list[CodeFinding]:
        """Those of the whole object, by address."""
        found = [
            CodeFinding(
                p.address, NOT_CHECKED, Severity.WARNING, f"control is not followed: {p.message}"
            )
            for p in self._proof.problems
        ]
        if len(self._layout.code):
            for blocks in self.graph.closed_runs(REGION_SIZE):
                found += self._check(blocks)
            found += self._never_reached()
        return sorted(found)

    def findings_in(self, function: FunctionSpan) -> list[CodeFinding]:
        """Check no more than the code that is connected with a function."""
        found = vars(self).get("findings")
        if found is None:
            blocks = self.blocks_around(function)
            if blocks not in self._found:
                self._found[blocks] = sorted(self._check(blocks))
            found = self._found[blocks]
        return [
            finding
            for finding in found
            if 0 <= finding.address - function.address < function.size
            or self._layout.function_at(finding.address) is function
        ]

    @collector_paused()
    def every_mistake(self, blocks: range) -> list[tuple[int, Mistake]]:
        """Return what is wrong in a closed run of blocks, with addresses, however much it is."""
        region = Region(self._layout, self.graph, blocks)
        return [(region.address(mistake.at), mistake) for mistake in self._mistakes(region)]

    def is_quick_for(self, function: FunctionSpan) -> bool:
        """Whether `findings_in` takes no more than about a second."""
        blocks, run = self._layout.blocks, self.blocks_around(function)
        return (
            "findings" in vars(self)
            or blocks.stop[run.stop - 1] - blocks.start[run.start] <= _QUICK
        )

    def blocks_around(self, function: FunctionSpan) -> range:
        block_of = self._layout.blocks.block_of
        return self.graph.closed_around(block_of(function.start), block_of(function.stop - 1))

    def _never_reached(self) -> Iterator[CodeFinding]:
        blocks = self._layout.blocks
        for function in self._layout.functions:
            if not self.graph.is_reachable[blocks.block_of(function.start)]:
                message = "nothing is seen to lead to this function, so it is not checked"
                yield CodeFinding(function.address, NOT_CHECKED, Severity.WARNING, message)

    @cached_property
    def entries(self) -> list[tuple[int, Kernel | None]]:
        """Each block that is entered from outside, with its kernel if it is one's entry."""
        kernels = self._layout.program.image.kernels
        entries: list[tuple[int, Kernel | None]] = [(at, k) for k in kernels for at in k.entries]
        entries += [(at, None) for at, link in self._proof.entries if link is not None]
        blocks = self.graph.blocks_at([at for at, _ in entries]).tolist()
        return [(block, kernel) for block, (_, kernel) in zip(blocks, entries, strict=True)]

    @collector_paused()
    def _check(self, blocks: range) -> list[CodeFinding]:
        region = Region(self._layout, self.graph, blocks)
        found: list[CodeFinding] = []
        counts = Counter[tuple[FunctionSpan | None, str, Severity]]()
        lasts = {}
        for at, code, severity, message in sorted(self._mistakes(region), key=lambda m: m[:3]):
            address = region.address(at)
            counts[sort := (self._layout.function_at(address), code, severity)] += 1
            if counts[sort] <= MOST_ALIKE[severity]:
                lasts[sort] = len(found)
                found.append(CodeFinding(address, code, severity, message()))
        for sort, count in counts.items():
            if (left := count - MOST_ALIKE[sort[2]]) > 0:
                last = found[lasts[sort]]
                more = f" ({left:,} more follow in this function)"
                found[lasts[sort]] = last._replace(message=last.message + more)
        return found

    def _mistakes(self, region: Region) -> Iterator[Mistake]:
        entries = [(b - region.blocks.start, k) for b, k in self.entries if b in region.blocks]
        written = Written(region, entries)
        yield from missing_waits(region, [block for block, kernel in entries if kernel is None])
        yield from overwritten_sources(region)
        yield from short_distances(region)
        yield from spoiled_replays(region)
        yield from uncured_patterns(region)
        yield from forwarded_results(region)
        yield from written.unset_reads()
        yield from overflows(region, written, list({k.entry: k for _, k in entries if k}.values()))
        yield from clobbered_links(region, self._sites)
        yield from gaps(region, self._sites)
