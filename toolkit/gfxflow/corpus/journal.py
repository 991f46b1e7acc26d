"""A running scan's work, on disk: it survives a kill, and the corpus need not fit in memory."""

import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from gfxflow.corpus.results import (
    NO_EXTRAS,
    Extras,
    Result,
    ResultTable,
    analyser_id,
    pack,
    unpack,
    unsqueezed,
)

_SET_UP = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS results
    (sha256 TEXT PRIMARY KEY, analyser TEXT, transient INTEGER, facts BLOB, details BLOB);
DROP TABLE IF EXISTS places;
DROP TABLE IF EXISTS files;
CREATE TABLE places (source BLOB PRIMARY KEY, name BLOB, sha256 TEXT, facts BLOB);
CREATE TABLE files (input BLOB, name BLOB, sha256 TEXT);
CREATE INDEX files_by_input ON files (input, name);
"""


def raw(text: str) -> bytes:
    """The bytes of a path, which need not be UTF-8."""
    return text.encode(errors="surrogateescape")


class Journal:
    """Only results outlive a run. The files are read again, since they may have changed.

    It stays locked until it is closed, or its process ends.
    """

    def __init__(self, path: Path, extras: Extras = NO_EXTRAS) -> None:
        # A result of the other kind is as useless as one of another version.
        self._analyser = f"{analyser_id()} {extras}"
        try:
            self._open(path)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise
            for file in path.parent.glob(f"{path.name}*"):
                file.unlink()
            self._open(path)

    def _open(self, path: Path) -> None:
        self._db = sqlite3.connect(path, timeout=0.5)
        try:
            self._db.executescript(_SET_UP)
            self._db.execute(
                "DELETE FROM results WHERE transient OR analyser != ?", [self._analyser]
            )
            self._db.commit()
        except sqlite3.Error:
            self._db.close()
            raise

    def close(self) -> None:
        self._db.close()

    def __len__(self) -> int:
        """How many objects have a result."""
        return int(self._db.execute("SELECT count(*) FROM results").fetchone()[0])

    def __contains__(self, sha256: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM results WHERE sha256 = ?", [sha256]).fetchone())

    def add_results(self, results: Mapping[str, Result]) -> None:
        rows = [
            (k, self._analyser, r.transient, pack(r.facts), r.details) for k, r in results.items()
        ]
        self._db.executemany("INSERT INTO results VALUES (?, ?, ?, ?, ?)", rows)
        self._db.commit()

    def add_place(self, source: str, name: str, facts: Mapping[str, Any]) -> None:
        """Note a row of `objects`. Unless it has an outcome, the rest is its sha256's result."""
        sha256 = None if "outcome" in facts else facts["sha256"]
        row = raw(source), raw(name), sha256, pack(facts)
        self._db.execute("INSERT OR IGNORE INTO places VALUES (?, ?, ?, ?)", row)

    def add_file(self, input_source: str, name: str, sha256: str | None) -> None:
        row = raw(input_source), raw(name), sha256
        self._db.execute("INSERT INTO files VALUES (?, ?, ?)", row)

    def files(self, input_source: str | None = None) -> Iterator[tuple[bytes, str | None]]:
        """The name and hash of the files that gave a row, of one input or of all, sorted."""
        if input_source is None:
            return self._db.execute("SELECT name, sha256 FROM files ORDER BY 1, 2")
        query = "SELECT name, sha256 FROM files WHERE input = ? ORDER BY 1"
        return self._db.execute(query, [raw(input_source)])

    def objects(self) -> Iterator[tuple[bytes, bytes, dict[str, Any]]]:
        """The source, name and other facts of each row of `objects`, by source."""
        query = """SELECT source, name, places.facts, results.facts
                   FROM places LEFT JOIN results USING (sha256) ORDER BY source"""
        for source, name, facts, found in self._db.execute(query):
            yield source, name, unpack(facts) | (unpack(found) if found else {})

    def details(self) -> Iterator[tuple[str, dict[str, ResultTable], int]]:
        """The other tables' rows for each distinct object, by sha256, and their bytes."""
        query = """SELECT sha256, details FROM results
                   WHERE sha256 IN (SELECT sha256 FROM places) ORDER BY sha256"""
        for sha256, details in self._db.execute(query):
            packed = unsqueezed(details)
            yield sha256, {name: ResultTable(*t) for name, t in unpack(packed).items()}, len(packed)
