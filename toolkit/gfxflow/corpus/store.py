"""The folder of a scan: replacing one result by the next in a single step, and reading it.

A result is written to `.gfxflow/staged`. Renaming that to `.gfxflow/ready` commits it. Its files
then move up, the manifest last; until that has moved, a reader looks in `ready` first.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from gfxflow.binary.records import locate, located, printable
from gfxflow.corpus import manifest
from gfxflow.corpus.journal import Journal
from gfxflow.corpus.results import NO_EXTRAS, Extras
from gfxflow.corpus.schema import ADDED_COLUMNS, OUTCOMES, TABLES, arrow_schema, file_name
from gfxflow.errors import Error, FormatError

if TYPE_CHECKING:
    import pyarrow as pa

WORK = ".gfxflow"
_JOURNAL = "journal"
FILE_NAMES = (*map(file_name, TABLES), manifest.FILE_NAME)


class ScanFolder:
    """A folder that a scan is being made in."""

    def __init__(self, folder: Path, journal: Journal) -> None:
        self.folder, self.journal = folder, journal
        self.committed = False
        self._real = os.path.realpath(folder)

    def holds(self, path: str) -> bool:
        """Whether a file is one of the scan's own, which must not be scanned."""
        if WORK not in path and not path.endswith(FILE_NAMES):
            return False
        first = os.path.relpath(os.path.realpath(path), self._real).partition(os.sep)[0]
        return first == WORK or first in FILE_NAMES

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Give an empty folder, whose files replace the result if nothing is raised."""
        staged = self.folder / WORK / "staged"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        try:
            yield staged
            staged.rename(staged.with_name("ready"))
        finally:
            shutil.rmtree(staged, ignore_errors=True)
        _move_up(self.folder)
        self.committed = True


@contextmanager
def destination(path: str | os.PathLike[str], extras: Extras = NO_EXTRAS) -> Iterator[ScanFolder]:
    """Take a folder for one scan. Its journal is kept unless a result is committed."""
    folder = Path(path)
    try:
        if not os.fspath(path):
            raise Error("the name of the output folder is empty")
        if folder.exists() and not folder.is_dir():
            raise locate(Error("cannot write a scan here: it is not a folder"), str(folder))
        _refuse_foreign_files(folder)
        (folder / WORK).mkdir(parents=True, exist_ok=True)
        place = ScanFolder(folder, Journal(folder / WORK / _JOURNAL, extras))
        try:
            _move_up(folder)
            yield place
        finally:
            place.journal.close()
            if place.committed:
                with suppress(OSError):
                    (folder / WORK / _JOURNAL).unlink()
                    (folder / WORK).rmdir()
    except (OSError, sqlite3.Error) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise locate(Error("another scan is writing here"), str(folder)) from None
        cause = getattr(error, "strerror", None) or error
        raise locate(Error(f"cannot write: {cause}"), str(folder)) from None


def _refuse_foreign_files(folder: Path) -> None:
    present = [name for name in FILE_NAMES if os.path.lexists(folder / name)]
    if not present:
        return
    path = _paths(folder)[manifest.FILE_NAME]
    try:
        if not os.path.lexists(path):
            path = folder / present[0]
            raise FormatError("no manifest says that it is part of a scan")
        manifest.recognized(path)
    except Error as error:
        raise type(error)(printable(f"{path}: will not replace it: {error}")) from None


def _move_up(folder: Path) -> None:
    ready = folder / WORK / "ready"
    if ready.is_dir():
        for name in FILE_NAMES:
            with suppress(FileNotFoundError):
                os.replace(ready / name, folder / name)
        shutil.rmtree(ready)


def _paths(folder: Path) -> dict[str, Path]:
    ready = folder / WORK / "ready"
    return {name: (ready if (ready / name).exists() else folder) / name for name in FILE_NAMES}


@dataclass(frozen=True)
class Scan:
    """A verified scan. It holds its files' bytes, so a later scan of the folder changes nothing."""

    label: str
    manifest: Mapping[str, Any]
    files: Mapping[str, bytes]

    def table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        """The columns that this release knows, or some of them."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        wanted = pa.schema(map(arrow_schema(name).field, columns or TABLES[name]))
        with located(os.path.join(self.label, file_name(name))):
            try:
                file = pq.ParquetFile(pa.BufferReader(self.files[file_name(name)]))
                table = file.read(wanted.names, use_threads=False)
            except (pa.ArrowException, OSError) as error:
                raise FormatError(f"not a Parquet file that can be read: {error}") from None
            for added in ADDED_COLUMNS.get(name, ()):
                if added in wanted.names and added not in table.schema.names:
                    field = wanted.field(added)
                    nulls = pa.nulls(file.metadata.num_rows, field.type)
                    table = table.add_column(
                        min(wanted.names.index(added), table.num_columns), field, nulls
                    )
            if not table.schema.equals(wanted):
                raise FormatError(f"it does not have the columns of the {name} table")
            if "outcome" in wanted.names and set(table["outcome"].to_pylist()) - set(OUTCOMES):
                raise FormatError("it has an outcome that the format does not")
        return table


def read_scan(path: str | os.PathLike[str]) -> Scan:
    """Read a scan's folder, and check every file against the manifest."""
    folder, label = Path(path), os.fspath(path)
    with _reading(label or "''"):
        if not os.fspath(path) or not folder.exists():
            raise Error("No such file or directory")
        if not folder.is_dir():
            raise FormatError("not a scan, which is a folder that `gfxflow scan` has written")
        paths = _paths(folder)
        if not paths[manifest.FILE_NAME].exists():
            if (folder / WORK).exists():
                raise FormatError("the scan has not finished: run it again, and it will resume")
            raise FormatError(f"not a scan: there is no {manifest.FILE_NAME}")
    with _reading(os.path.join(label, manifest.FILE_NAME)):
        content, data = manifest.recognized(paths[manifest.FILE_NAME])
        manifest.verify(content)
    files = {manifest.FILE_NAME: data}
    for table in TABLES:
        name, record = file_name(table), content["tables"][table]
        with _reading(os.path.join(label, name)):
            fits = paths[name].stat().st_size == record["size"] and paths[name].is_file()
            files[name] = paths[name].read_bytes() if fits else b""
            if hashlib.sha256(files[name]).hexdigest() != record["sha256"]:
                raise FormatError("damaged or edited: its SHA-256 is not the one in the manifest")
    return Scan(label, content, files)


def save_scan(scan: Scan, path: str | os.PathLike[str]) -> None:
    with destination(path) as place, place.staging() as staged:
        for name, data in scan.files.items():
            with synced(staged / name) as stream:
                stream.write(data)


@contextmanager
def synced(path: Path) -> Iterator[BinaryIO]:
    """Open a file for writing, and close it only once its content is on the disk."""
    with open(path, "wb") as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())


@contextmanager
def _reading(name: str) -> Iterator[None]:
    with located(name):
        try:
            yield
        except OSError as error:
            raise Error(f"cannot read: {error.strerror}") from None
