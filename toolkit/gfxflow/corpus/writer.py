"""From a finished journal to Parquet files and their manifest."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gfxflow.binary.records import text
from gfxflow.corpus import manifest
from gfxflow.corpus.columns import arrow_array
from gfxflow.corpus.hashing import listing_hash, rows_hash, set_hash, value_hash
from gfxflow.corpus.inputs import Input
from gfxflow.corpus.journal import Journal, raw
from gfxflow.corpus.results import Extras
from gfxflow.corpus.schema import (
    DETAIL_TABLES,
    FAILURES,
    FORMAT,
    FORMAT_VERSION,
    OUTCOMES,
    PATCH_COLUMNS,
    PATCH_OUTCOMES,
    TABLES,
    PatchOutcome,
    arrow_schema,
    file_name,
)
from gfxflow.corpus.store import synced

# A row group is held in memory. Names can be long, so the tables that have them take fewer rows.
_GROUP_ROWS = {"opcodes": 16_384}
_DEFAULT_GROUP_ROWS = 2_048
_MOST_BYTES_HELD = 32 << 20
# These tell where the inputs lay.
_UNHASHED = frozenset({"source", "source_bytes", "package", "message", "patch_message"})


class _TableWriter:
    def __init__(self, table: str, writer: pq.ParquetWriter) -> None:
        self._writer = writer
        self._group_rows = _GROUP_ROWS.get(table, _DEFAULT_GROUP_ROWS)
        self._columns: list[list[Any]] = [[] for _ in TABLES[table]]
        self.rows = 0

    def add(self, key: str, columns: Sequence[Sequence[Any]]) -> None:
        """Add rows that lack their first column, which is `key` in all, and perhaps their last."""
        self.rows += len(columns[0])
        self._columns[0] += [key] * len(columns[0])
        nulls = [[None] * len(columns[0])] * (len(self._columns) - 1 - len(columns))
        for column, values in zip(self._columns[1:], [*columns, *nulls], strict=True):
            column += values
        if len(self._columns[0]) >= self._group_rows:
            self.flush()

    def flush(self) -> None:
        if self._columns[0]:
            schema = self._writer.schema
            arrays = list(map(arrow_array, self._columns, schema.types))
            self._writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=schema))
            self._columns = [[] for _ in self._columns]


@contextmanager
def _table_writer(folder: Path, table: str) -> Iterator[_TableWriter]:
    with (
        synced(folder / file_name(table)) as stream,
        pq.ParquetWriter(stream, arrow_schema(table), compression="zstd") as parquet,
    ):
        writer = _TableWriter(table, parquet)
        yield writer
        writer.flush()


def write_scan(
    folder: Path,
    journal: Journal,
    inputs: Sequence[Input],
    passed_over: int,
    extras: Extras,
    target: str | None,
) -> None:
    results: list[str] = []
    failures: list[str] = []
    outcomes: Counter[str] = Counter()
    patched: Counter[str] = Counter()
    distinct: set[str] = set()
    # A scan without rules keeps the hash that it has always had.
    unhashed = _UNHASHED.union(() if extras.rules else PATCH_COLUMNS)
    with ExitStack() as stack:
        writers = {table: stack.enter_context(_table_writer(folder, table)) for table in TABLES}
        for row in _object_rows(journal, bool(extras.rules)):
            writers["objects"].add(row["source"], [[value] for value in row.values()][1:])
            outcomes[row["outcome"]] += 1
            distinct.add(row["sha256"])
            results.append(value_hash({k: v for k, v in row.items() if k not in unhashed}))
            patched[row["patch_outcome"]] += 1
            if row["outcome"] in FAILURES:
                failures.append(value_hash([row[k] for k in ("name", "outcome", "reason")]))
        held = 0
        for sha256, tables, size in journal.details():
            if (held := held + size) > _MOST_BYTES_HELD:
                held = size
                for writer in writers.values():
                    writer.flush()
            for table in DETAIL_TABLES:
                if found := tables.get(table):
                    writers[table].add(sha256, found.columns)
                    results.append(rows_hash(table, sha256, found.compact_rows))
    content = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "gfxflow": import_module("gfxflow").__version__,
        "verified": extras.verify,
        **({"code_checked": True} if extras.code else {}),
        **({"rules": value_hash(extras.rules)} if extras.rules else {}),
        **({"patch_outcomes": {o: patched[o] for o in PATCH_OUTCOMES}} if extras.rules else {}),
        **({} if target is None else {"target": text(raw(target))}),
        "counts": {
            "files": sum(1 for _ in journal.files()),
            "passed_over": passed_over,
            "objects": outcomes.total(),
            "distinct_objects": len(distinct - {None}),
        },
        "outcomes": {outcome: outcomes[outcome] for outcome in OUTCOMES},
        "sha256": {
            "inputs": listing_hash(journal.files()),
            "results": set_hash(results),
            "failures": set_hash(failures),
        },
        "inputs": [_input_record(journal, given) for given in inputs],
        "tables": {table: _table_record(folder, table, writers[table].rows) for table in TABLES},
    }
    with synced(folder / manifest.FILE_NAME) as stream:
        stream.write(manifest.sealed(content))


def _object_rows(journal: Journal, has_rules: bool) -> Iterator[dict[str, Any]]:
    blank: dict[str, Any] = dict.fromkeys(TABLES["objects"]) | {"assumptions": []}
    for source, name, facts in journal.objects():
        row = blank | facts | {"source": text(source), "name": text(name)}
        if row["source"].encode() != source:
            row["source_bytes"] = source
        if has_rules and row["patch_outcome"] is None:  # it could not be read
            row["patch_outcome"] = PatchOutcome.REFUSED.value
            row["patch_reason"], row["patch_message"] = row["reason"], row["message"]
        yield row


def _input_record(journal: Journal, given: Input) -> dict[str, Any]:
    files = journal.files(given.source)
    sha256 = listing_hash(files) if given.is_folder else next(files, (None, None))[1]
    kind = "folder" if given.is_folder else "file"
    return {"source": text(raw(given.source)), "kind": kind, "sha256": sha256}


def _table_record(folder: Path, table: str, rows: int) -> dict[str, Any]:
    with open(folder / file_name(table), "rb") as stream:
        sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
        return {"rows": rows, "size": stream.tell(), "sha256": sha256}
