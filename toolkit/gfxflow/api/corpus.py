"""Scanning many files, and the stored scan as tables and statistics."""

from __future__ import annotations

import copy
import os
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa

from gfxflow.api.scanning import Folder, extras_of, scan_into, tally
from gfxflow.api.summary import Summary, summary
from gfxflow.binary.names import demangle_all
from gfxflow.corpus import summaries
from gfxflow.corpus.scanning import DEFAULT_TIMEOUT
from gfxflow.corpus.schema import TABLES
from gfxflow.corpus.store import Scan, read_scan, save_scan
from gfxflow.errors import SelectionError
from gfxflow.view import page
from gfxflow.view.table import Table, to_html, with_addresses
from gfxflow.view.text import listed, printable

_WITH_GAPS = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


class Corpus:
    """A scan. `objects` has a row for each path; the other tables join it on ``sha256``."""

    def __init__(self, scan: Scan) -> None:
        self._scan = scan

    @classmethod
    def read(cls, folder: Folder) -> Corpus:
        """Open a stored scan, and verify each file against the manifest."""
        return cls(read_scan(folder))

    def save(self, folder: Folder) -> None:
        """Store the scan, as ``out`` would have."""
        save_scan(self._scan, folder)

    @property
    def manifest(self) -> dict[str, Any]:
        """The content of ``manifest.json``: counts, inputs and hashes."""
        return copy.deepcopy(dict(self._scan.manifest))

    @cached_property
    def objects(self) -> pd.DataFrame:
        """A row for each path to a code object, with its outcome, sizes and counts."""
        return self._table("objects")

    @cached_property
    def functions(self) -> pd.DataFrame:
        """A row for each function of each distinct object."""
        return self._table("functions", "name")

    @cached_property
    def kernels(self) -> pd.DataFrame:
        """A row for each kernel, with its resources and occupancy."""
        return self._table("kernels", "name")

    @cached_property
    def sites(self) -> pd.DataFrame:
        """A row for each call, return and indirect jump."""
        return self._table("sites", "function")

    @cached_property
    def problems(self) -> pd.DataFrame:
        """A row for each reachable fault that is no site, such as an undecodable word."""
        return self._table("problems", "function")

    @cached_property
    def opcodes(self) -> pd.DataFrame:
        """How often each object has each operation."""
        return self._table("opcodes")

    @cached_property
    def findings(self) -> pd.DataFrame:
        """What ``check()`` finds in each object."""
        return self._table("findings", "kernel")

    def outcomes(self, by: str = "target") -> Summary:
        """Count the objects of each outcome, by ``"target"`` or ``"package"``."""
        table = summaries.outcomes(self.objects, _grouping(by))
        return summary(table, "outcomes", f"Outcomes by {by}")

    def reasons(self) -> Summary:
        """Rank the reasons why objects are unresolved, unsupported or in error."""
        table = summaries.reasons(self.objects, self._table("sites"), self._table("problems"))
        return summary(table, "reasons", "Why objects fail")

    def instruction_mix(self, by: str = "target") -> Summary:
        """Count the instructions of each category, by ``"target"`` or ``"package"``."""
        table = summaries.instruction_mix(self.objects, self.opcodes, _grouping(by))
        return summary(table, "shares", f"Instruction mix by {by}")

    def resources(self, resource: str = "vgprs", by: str = "target") -> Summary:
        """Give the quantiles of a resource over the kernels, such as ``"lds"`` or ``"scratch"``."""
        _choose("resource", resource, summaries.RESOURCES)
        table = summaries.resources(self.objects, self._table("kernels"), resource, _grouping(by))
        return summary(table, "spread", f"Kernels' {resource} by {by}")

    def occupancy(self, by: str = "target") -> Summary:
        """Count the kernels at each number of waves per SIMD."""
        table = summaries.occupancy(self.objects, self._table("kernels"), _grouping(by))
        return summary(table, "grid", f"Kernels by waves per SIMD and {by}")

    def largest_kernels(self, n: int = 10) -> Summary:
        """List the kernels with the most bytes of code."""
        table = summaries.largest_kernels(self.objects, self._table("kernels"), n)
        return summary(table, "kernels", "The largest kernels")

    def coverage(self) -> Summary:
        """Count each package's objects for each target."""
        return summary(summaries.coverage(self.objects), "grid", "Code objects by target")

    def sizes(self, by: str = "target") -> Summary:
        """Tell where the bytes go: to code, data, metadata, symbols, debug information or other."""
        table = summaries.sizes(self.objects, _grouping(by))
        return summary(table, "sizes", f"Where the bytes go, by {by}")

    def __repr__(self) -> str:
        return f"<Corpus {printable(self._scan.label)}: {tally(self._scan)}>"

    def _repr_html_(self) -> str:
        manifest = self._scan.manifest
        counts, tables = manifest["counts"], manifest["tables"]
        facts = {
            "code objects": counts["objects"],
            "distinct": counts["distinct_objects"],
            "targets": int(self.objects["target"].nunique()),
            "kernels": tables["kernels"]["rows"],
            "sites": tables["sites"]["rows"],
            "findings": tables["findings"]["rows"],
            "files passed over": counts["passed_over"] or None,
        }
        return page.card(
            "corpus",
            self._scan.label,
            to_html(self.outcomes("package"), 8),
            facts=facts,
            hint="corpus.objects  ·  corpus.outcomes()  ·  corpus.reasons()  ·  corpus.sizes()",
        )

    def _table(self, name: str, symbols: str = "") -> pd.DataFrame:
        """Return a stored table, with the demangled names of its column ``symbols`` at the end."""
        stored, columns = self._scan.table(name), {}
        for column, spelled in TABLES[name].items():
            values = stored[column]
            if "[]" in spelled:
                tuples = [None if value is None else tuple(value) for value in values.to_pylist()]
                columns[column] = pd.Series(tuples, dtype=object)
            else:
                gaps = _WITH_GAPS if spelled.endswith("?") else {}
                columns[column] = values.to_pandas(types_mapper=gaps.get)
        if symbols:
            distinct = columns[symbols].dropna().unique()
            names = columns[symbols].map(dict(zip(distinct, demangle_all(distinct), strict=True)))
            columns["demangled"] = names.astype(columns[symbols].dtype)
        return with_addresses(Table(columns))


def scan(
    paths: Folder | Iterable[Folder],
    out: Folder | None = None,
    jobs: int | None = None,
    *,
    timeout: float | None = DEFAULT_TIMEOUT,
    scheduler: Any = None,
    progress: bool = True,
    verify: bool = False,
    code: bool = False,
    target: str | None = None,
    rules: Folder | None = None,
) -> Corpus:
    """Prove, check and count every code object in some files, folders and packages.

    ``out`` is the folder to store the scan in; a scan that was stopped there resumes. ``jobs``
    is the number of processes, by default one a core. An object that takes over ``timeout``
    seconds becomes an error. ``scheduler`` is the address of a Dask scheduler, or a client.
    With ``verify`` each site is derived on networkx too, as `CodeObject.proof` does it.
    With ``code`` the findings cover the instructions, as those of `CodeObject.check` do.
    ``target``, such as ``gfx942``, keeps the code for that one alone.
    With ``rules``, as `CodeObject.patch` takes them, it records whether each object can be patched.
    """
    extras = extras_of(verify, code, rules)
    if out is not None:
        scan_into(paths, out, jobs, timeout, scheduler, progress, extras, target)
        return Corpus.read(out)
    with tempfile.TemporaryDirectory(prefix="gfxflow-") as folder:
        scan_into(paths, folder, jobs, timeout, scheduler, progress, extras, target)
        made = read_scan(folder)
    names = [os.path.basename(given["source"]) for given in made.manifest["inputs"]]
    return Corpus(replace(made, label=listed(names, 2)))


def _choose(what: str, given: str, choices: Sequence[str]) -> str:
    if given not in choices:
        raise SelectionError(f"no {what} {given!r}; choose from {', '.join(choices)}")
    return given


def _grouping(by: str) -> str:
    return _choose("grouping", by, summaries.GROUPINGS)
